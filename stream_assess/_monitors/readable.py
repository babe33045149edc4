"""The reads that a monitor and each of its segments have."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._engine import reading
from .._engine.core import Core
from .._engine.engine import Engine
from .._values.names import Name, SegmentName, expected
from .._values.results import Estimate, Event, Snapshot, as_html
from .._values.trace import Trace


class Readable:
    """Reads reflect the last closed period and change nothing. Any thread may read."""

    def __init__(self, core: Core, engine: Engine) -> None:
        self._core, self._engine = core, engine

    @property
    def models(self) -> tuple[Name, ...]:
        """The models' names, in the order that rows follow."""
        with self._core.lock:
            return self._engine.names

    @property
    def best(self) -> Name:
        """The tournament's winner; the first model until there is data."""
        with self._core.lock:
            return self._engine.best

    @property
    def champion(self) -> Name:
        """The model to deploy. Unlike `best`, it changes only on evidence."""
        with self._core.lock:
            return self._engine.champion

    @property
    def events(self) -> tuple[Event, ...]:
        """The last 1,000 events, oldest first. A monitor's include those of its segments."""
        engine = self._engine
        with self._core.lock:
            return tuple(engine.told if engine.segment is None else engine.recent)

    def estimate(self, model: Name) -> Estimate:
        """A model's current loss, or metric."""
        with self._core.lock:
            return reading.estimate(self._engine.state, self._core.position(model))

    def gap(self, a: Name, b: Name) -> Estimate:
        """The current value of `a` minus that of `b`."""
        with self._core.lock:
            return reading.gap(self._engine.state, *map(self._core.position, (a, b)))

    def snapshot(self) -> Snapshot:
        """Everything known at the last close, as one consistent whole."""
        with self._core.lock:
            return self._engine.snapshot()

    def history(self) -> Trace:
        """What was said over the monitor's whole life, in rows that are coarser with age.

        It holds the newest period and the newest changes of champion, up to 1,024 of them.
        `period` numbers its rows.
        """
        with self._core.lock:
            return self._engine.history()

    def __repr__(self) -> str:
        return repr(self.snapshot())

    def _repr_html_(self) -> str:
        return as_html(self.snapshot())


class BySegment(Mapping[Any, Readable]):
    """A monitor's segments as they are now, in order of first appearance."""

    def __init__(self, core: Core) -> None:
        self._core, self._engines = core, core.segments.engines

    def __getitem__(self, name: SegmentName) -> Readable:
        with self._core.lock:
            engine = self._engines.get(name)
        if engine is None:
            advice = expected(name, self) if self._engines else "no sample has had one yet"
            raise KeyError(f"no segment is named {name!r}; {advice}")
        return Readable(self._core, engine)

    def __contains__(self, name: object) -> bool:
        with self._core.lock:
            return name in self._engines

    def __iter__(self) -> Iterator[SegmentName]:
        with self._core.lock:
            return iter(list(self._engines))

    def __len__(self) -> int:
        with self._core.lock:
            return len(self._engines)

    def __repr__(self) -> str:
        return f"Segments({', '.join(f'{name!r}: {self[name].best!r}' for name in self)})"


def engine_of(readable: Readable) -> Engine:
    """The engine behind a monitor or a segment, for the rest of the package."""
    return vars(readable)["_engine"]  # type: ignore[no-any-return]
