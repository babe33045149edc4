"""What monitors, blends and quantiles share: a core, its reads, its models and saving."""

import dataclasses
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypeVar

from .._engine import reading
from .._engine.core import Core
from .._engine.engine import Engine
from .._engine.headers import header_for, state_with
from .._scoring.metrics.formulas import is_metric, named_metric
from .._scoring.metrics.metric_engine import MetricEngine, leading_engine, quantities_of
from .._scoring.metrics.samples import MetricScorer
from .._values.checks import Message
from .._values.config import MonitorConfig
from .._values.names import Name, SegmentName, as_name, as_names, expected
from .._values.results import ByModel, Estimate, Event, Snapshot, as_html
from .._values.trace import Trace
from .saving import storage
from .saving.cores import capture_whole, restore_whole
from .saving.migrations import Contents, StateFileError, pickled, unpickled

_AnyMonitor = TypeVar("_AnyMonitor", bound="BaseMonitor")


class Holder:
    """The owner of a core, whose periods close and which is saved."""

    _core: Core
    _saved_as: ClassVar[str]

    def _contents(self) -> Contents:
        """A copy of the whole state."""
        raise NotImplementedError

    def _restore(self, contents: Contents) -> None:
        raise NotImplementedError

    def close_period(self) -> None:
        """Close the open period now, and show any late samples. With neither, nothing happens."""
        self._core.transact(self._core.close_period)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole state, replacing an earlier save atomically.

        A file that this release cannot load is left alone, unless `overwrite` is true.
        """
        storage.write(path, self._saved_as, self._contents, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, memory_budget: int | None = None) -> Self:
        """Go on from a saved state. `memory_budget` is needed for files over 1 GiB."""
        loaded = cls.__new__(cls)
        with storage.opened(path, cls._saved_as, memory_budget) as contents:
            cls._restore(loaded, contents)
        return loaded

    def __getstate__(self) -> tuple[Any, ...]:
        return pickled(self._contents())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._restore(unpickled(state))


class ModelHolder(Holder):
    @property
    def models(self) -> tuple[Name, ...]:
        """The models' names, in the order that rows follow."""
        with self._core.lock:
            return self._core.engine.names

    def add(self, model: Name, *more: Name) -> None:
        """Take in further models, last in a row. Each call copies the state, so add many in one."""
        self._core.transact(lambda: self._core.set_models(as_names([*self.models, model, *more])))

    def remove(self, model: Name) -> None:
        """Forget a model. If it was a monitor's champion, the best of the others replaces it."""

        def change() -> None:
            self._core.position(model)
            if len(self.models) == 1:
                raise ValueError(f"{model!r} is the only model; add another before removing it")
            self._core.set_models([name for name in self.models if name != as_name(model)])

        self._core.transact(change)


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
        """The model to deploy. Unlike `best`, it stays put among models that are about equal."""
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
        core, segment = self._core, self._engine.segment
        with core.lock:
            doubts = [each for each in core.doubts if each.of_segments or segment is None]
            if isinstance(core.engine, MetricEngine):
                doubts += core.engine.scorer.cautions(core.engine.names)
            found = self._engine.snapshot(doubts=[*doubts, *core.shortfalls()])
        for name, other in core.beside.items():
            engine = other.engine if segment is None else other.segments.engines[segment]
            theirs = Segment(other, engine).snapshot()
            also = ByModel[Any]({**found.also, name: theirs.models})
            undefined = ByModel[Any]({**found.undefined, **theirs.undefined})
            found = dataclasses.replace(found, also=also, undefined=undefined)
        return found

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


class Segment(Readable):
    """Its answer may rest on the whole's, so it is brought up to date when it is read."""

    def __init__(self, core: Core, engine: Engine) -> None:
        self._core, self._unsettled = core, engine

    @property
    def _engine(self) -> Engine:  # type: ignore[override]
        with self._core.lock:
            self._unsettled.settle()
        return self._unsettled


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
        return Segment(self._core, engine)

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


class BaseMonitor(Readable, ModelHolder):
    """Reads reflect the last closed period and change nothing. Any thread may update or read."""

    _saved_as = "monitor"
    _engine_kind: ClassVar[type[Engine]] = Engine

    def _adopt(self, core: Core, on_event: Callable[[Event], object] | None) -> None:
        if on_event is not None and not callable(on_event):
            raise TypeError(f"on_event must be a function, not {on_event!r}")
        Readable.__init__(self, core, core.engine)
        self.on_event, core.owner = on_event, weakref.ref(self)

    @property
    def segments(self) -> Mapping[Any, Readable]:
        """Each segment that a sample has named. They have a monitor's reads, and nothing else."""
        return BySegment(self._core)

    def deploy(self, model: Name) -> None:
        """Say which model is deployed now, in every segment. It is the champion, with no event,
        and the evidence against it starts afresh."""
        self._core.transact(self._core.deploy, model)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        on_event: Callable[[Event], object] | None = None,
        memory_budget: int | None = None,
    ) -> Self:
        """Go on from a saved state. Callbacks are not saved, so pass `on_event` again.

        `memory_budget` replaces the saved one, and is needed for files over 1 GiB.
        """
        with storage.opened(path, "monitor", memory_budget) as contents:
            core = restore_whole(contents, memory_budget)
            if type(core.engine) is not cls._engine_kind:
                kind = "MetricMonitor" if isinstance(core.engine, MetricEngine) else "Monitor"
                raise StateFileError(f"it holds a {kind}, so use {kind}.load")
        return monitor_around(core, cls, on_event)

    def _contents(self) -> Contents:
        return capture_whole(self._core)

    def _restore(self, contents: Contents) -> None:
        self._adopt(restore_whole(contents), None)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return monitor_around(restore_whole(capture_whole(self._core)), type(self), self.on_event)


def new_core(
    models: Iterable[Name],
    config: MonitorConfig,
    scorer: MetricScorer | None = None,
    overlap: int = 0,
) -> Core:
    """An empty core, of losses or of metrics. `overlap` periods in a row forecast one date."""
    names, clock, budget = as_names(models), config.clock, config.memory_budget
    first, deployed = scorer.metrics[0] if scorer else None, config.deployed_among(names)
    if first and config.higher_is_better not in (None, first.higher_is_better):
        better = "higher" if first.higher_is_better else "lower"
        said = Message("{} is better when {}; leave {higher_is_better} out", first.name, better)
        raise ValueError(said)
    header = header_for(
        config.rule,
        clock,
        higher_is_better=config.higher_is_better,
        margin=config.margin,
        tolerance=config.tolerance,
        overlap=overlap,
    )
    limits = {
        named_metric(name).name if scorer and is_metric(name) else name: limit
        for name, limit in config.limits
    }
    if first and first.name in limits:
        said = Message("{} decides, so it can have no limit; use {tolerance=}", first.name)
        raise ValueError(said)
    engines = len(quantities_of(scorer, limits))
    states = [state_with(header, len(names), budget // engines) for _ in range(engines)]
    engine = leading_engine(names, states, budget, clock.zone, scorer, limits)
    if deployed is not None:
        engine.deploy(deployed)
    engine.keep_history()
    core = Core(engine, config.rule, clock, header)
    core.fix_horizon(config.horizon)
    return core


def core_of(monitor: BaseMonitor) -> Core:
    if not isinstance(monitor, BaseMonitor):
        raise TypeError(f"expected a Monitor, not {type(monitor).__name__}")
    return core_of_holder(monitor)


def monitor_around(
    core: Core, kind: type[_AnyMonitor], on_event: Callable[[Event], object] | None = None
) -> _AnyMonitor:
    monitor = kind.__new__(kind)
    monitor._adopt(core, on_event)  # noqa: SLF001  (a constructor that is not promised)
    return monitor


def core_of_holder(holder: Holder) -> Core:
    """The way in for the rest of the package."""
    return holder._core  # noqa: SLF001  (it is private only to users)


def engine_of(readable: Readable) -> Engine:
    """The engine behind a monitor or a segment, for the rest of the package."""
    return readable._engine  # noqa: SLF001  (it is private only to users)
