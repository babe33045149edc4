"""Summaries of part of a period, for samples that are reduced elsewhere."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._engine.engine import Engine, untimed
from .._engine.headers import new_header, state_with
from .._engine.rearranging import Sums
from .._kernels.layout import NO_TIME, STATS, Integers, Records
from .._kernels.stepping import DRAIN
from .._values.config import DEFAULT_BUDGET
from .._values.inputs import aligned_rows, as_weights, named_rows
from .._values.names import Name, as_names
from .._values.rules import FixedWindow
from .._values.times import as_datetime, as_micros, as_zone
from .saving.migrations import Contents, migrated, pickled, unpickled
from .saving.schema import SCHEMA, as_saved, copy_fields


@dataclass(frozen=True, eq=False)
class Summary:
    """Samples of one period, reduced to a size that does not depend on their number.

    Make one with `of`, and pass it to `Monitor.update_summary`. Summaries pickle, and merge in
    any order.

    >>> import stream_assess as sa
    >>> monitor = sa.Monitor(["a"], period=None)
    >>> monitor.update_summary(sa.Summary.of({"a": [1, 2]}).merge(sa.Summary.of({"a": [3]})))
    >>> monitor.close_period()
    >>> monitor.estimate("a").value
    2.0

    Attributes:
        models: The models it covers.
        samples: How many rows it stands for.
        time: The time of the newest of them, if they have times.
    """

    models: tuple[Name, ...]
    samples: int
    time: dt.datetime | None
    _stats: Records = field(repr=False)  # these are as in `Sums`
    _unscored: Integers = field(repr=False)
    _failed: Integers = field(repr=False)

    @classmethod
    def of(
        cls,
        losses: Any,
        *,
        models: Iterable[Name] | None = None,
        t: Any = None,
        w: Any = None,
        timezone: str | dt.tzinfo = "UTC",
    ) -> Self:
        """Summarise samples by models. `models` names an array's columns, and `t` is one time."""
        if models is None:
            names, rows = named_rows(losses)
            engine = _accumulator(names)
        else:
            engine = _accumulator(as_names(models))
            rows = aligned_rows(losses, engine.positions)
        zone = as_zone(timezone)
        time = None if t is None else as_datetime(as_micros(t, zone), zone)
        engine.run(untimed(rows, as_weights(w, len(rows))), len(rows), DRAIN)
        return cls._from(engine, time)

    def merge(self, other: "Summary") -> Self:
        """The summary of both sets of samples, which must be of the same period."""
        engine = _accumulator(as_names(dict.fromkeys(self.models + other.models)))
        for part in (self, other):
            engine.absorb(sums_of(part).arranged_for(engine.positions), 0, NO_TIME)
        times = [part.time for part in (self, other) if part.time]
        return self._from(engine, max(times, key=dt.datetime.timestamp, default=None))

    @classmethod
    def _from(cls, engine: Engine, time: dt.datetime | None) -> Self:
        state = engine.state
        return cls(
            engine.names,
            int(state.header[0]["open_rows"]),
            time,
            state.series["open"].copy(),
            state.models["new_unscored"].copy(),
            state.models["new_failed"].copy(),
        )

    def __getstate__(self) -> tuple[Any, ...]:
        stats = as_saved(self._stats, SCHEMA["summaries"])
        return pickled(Contents(vars(self) | {"_stats": stats}, {}))

    def __setstate__(self, state: tuple[Any, ...] | dict[str, Any]) -> None:
        contents = unpickled(state) if isinstance(state, tuple) else Contents(state, {}, 1)
        fields = migrated("summary", contents).fields
        stats = np.zeros(len(fields["_stats"]), STATS)
        vars(self).update(fields, _stats=copy_fields(fields["_stats"], stats, SCHEMA["summaries"]))


def _accumulator(names: tuple[Name, ...]) -> Engine:
    """An engine whose one period never closes."""
    state = state_with(new_header(FixedWindow(1)), len(names), DEFAULT_BUDGET)
    return Engine(names, state, DEFAULT_BUDGET)


def sums_of(summary: Summary) -> Sums:
    hidden = summary._stats, summary._unscored, summary._failed  # noqa: SLF001  (only from users)
    return Sums(summary.models, summary.samples, summary.time, *hidden)
