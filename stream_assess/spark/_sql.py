"""The query that reduces a DataFrame: columns, then periods, then each series' `STATS`.

Users' columns get names of our own, so that no text of theirs ever enters a query. Zones enter as
the offsets that Python knows: Spark's own functions would bring in the session's zone, and the
JVM's zone database, which may be older than the monitor's.
"""

import bisect
import datetime as dt
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._kernels.layout import LARGEST_LOSS, SMALLEST_WEIGHT, STATS
from .._values.checks import require
from .._values.names import expected
from .._values.times import DAY, EARLIEST, LATEST, SECOND, Clock, offset_at, offset_on_the_wall

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

_NUMBERS = ("byte", "short", "integer", "long", "float", "double", "decimal")
_TEXT = ("string", "varchar", "char")
_CALENDAR = ("timestamp", "timestamp_ntz", "date")
_KINDS = {
    "losses": (*_NUMBERS, "boolean", "void"),
    "weights": (*_NUMBERS, "boolean"),
    "times": (*_NUMBERS, *_TEXT, *_CALENDAR),
    "segments": (*_NUMBERS, *_TEXT, *_CALENDAR, "boolean", "binary", "void"),
}
Steps = Sequence[tuple[int, int]]
_ISO_8601 = (
    "^([0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]+)?)?)?)"
    "((?<=:[0-9.]{2,20})(?:Z|([+-])([01][0-9]|2[0-3])(?::?([0-5][0-9]))?))?$"
)
_PERIOD = ("segment", "key", "era")
_SERIES = (*_PERIOD, "later", "earlier")
_SPLITTER = 2**27 + 1  # Veltkamp's, which cuts a double into two halves of 26 bits


class Columns(NamedTuple):
    """The names of the columns that hold each thing."""

    losses: Sequence[str]
    time: str | None
    weight: str | None
    segment: str | None


def _expr(sql: str) -> "Column":
    column: Column = require("pyspark.sql.functions", "Spark", extra="spark").expr(sql)
    return column


def renamed(frame: "DataFrame", columns: Columns) -> "DataFrame":
    """The columns loss_0, loss_1, ..., stamp, weight and segment."""
    if not hasattr(frame, "selectExpr"):
        raise TypeError(f"expected a Spark DataFrame, not {type(frame)}")
    if frame.isStreaming:
        raise ValueError("a stream has no end to summarize; give a MonitorSink to its foreachBatch")
    names = frame.columns
    kinds = [field.dataType.typeName() for field in frame.schema]

    def source(name: str | None, role: str, default: str = "") -> str:
        if name is None:
            return default
        position = _position(name, names)
        if kinds[position] not in _KINDS[role]:
            raise TypeError(f"the column {name!r} is of type {kinds[position]}, not fit for {role}")
        return f"c{position}"

    return frame.toDF(*(f"c{position}" for position in range(len(names)))).selectExpr(
        *(f"double({source(name, 'losses')}) AS loss_{i}" for i, name in enumerate(columns.losses)),
        f"{source(columns.time, 'times', '0')} AS stamp",
        f"coalesce(double({source(columns.weight, 'weights', '1')}), double('NaN')) AS weight",
        f"{source(columns.segment, 'segments', 'false')} AS segment",
    )


def _position(name: str, names: list[str]) -> int:
    if not isinstance(name, str):
        raise TypeError(f"a column must be given by its name, not as {name!r}")
    if names.count(name) > 1:
        raise ValueError(f"{names.count(name)} columns are named {name!r}")
    if name not in names:
        raise ValueError(f"no column is named {name!r}; {expected(name, names)}")
    return names.index(name)


def with_periods(rows: "DataFrame", clock: Clock) -> "DataFrame":
    """Add `time` in microseconds, null if `stamp` is unusable, and `key` and `era` for its period.

    Without a duration, each distinct time is a period. An era ends where clocks go back into a
    period that has closed, since a monitor takes the samples that follow as late.
    """
    reading, naive = _reading(rows.schema["stamp"].dataType.typeName())
    rows = rows.selectExpr("*", f"{reading} AS reading", f"{naive} AS naive")
    usable = f"reading BETWEEN {EARLIEST} AND {LATEST}"
    zone = clock.zone
    if isinstance(zone, dt.timezone) or (naive == "false" and not clock.timed):
        days = [0]
    else:
        found = rows.where(usable).selectExpr(_Integer("reading") // DAY).distinct().collect()
        # An instant and its time on the wall may fall on neighbouring days.
        days = sorted({day + step for (day,) in found for step in (-1, 0, 1)}) or [0]

    offsets = _steps(lambda micros: offset_at(micros, zone), days)
    wall_offsets = _steps(lambda micros: offset_on_the_wall(micros, zone), days)
    setbacks = [at for at, _ in offsets[1:] if clock.timed and clock.keys(at) < clock.keys(at - 1)]
    eras = [(at, era) for era, at in enumerate([EARLIEST, *setbacks])]
    time = f"if({usable}, reading - if(naive, {_lookup('reading', wall_offsets)}, 0), null)"
    wall = _Integer(f"(time + {_lookup('time', offsets)})")
    key = clock.keys_by_wall(_Integer("time"), wall, _months_since_1970) if clock.timed else "time"
    return rows.selectExpr("*", f"{time} AS time").selectExpr(
        "*", f"{key} AS key", f"{_lookup('time', eras)} AS era"
    )


def _reading(kind: str) -> tuple[str, str]:
    """The microseconds that `stamp` shows, and whether they are a wall clock's and not UTC's."""
    if kind == "timestamp":
        return "unix_micros(stamp)", "false"
    if kind in _NUMBERS:
        return f"try_cast(rint(double(stamp) * {SECOND}) AS bigint)", "false"
    if kind not in _TEXT:
        return _on_the_wall("stamp"), "true"
    wall, suffix, sign, hours, minutes = (
        f"regexp_extract(stamp, '{_ISO_8601}', {group})" for group in range(1, 6)
    )
    shift = f"bigint({sign} || '1') * (bigint('0' || {hours}) * 60 + bigint('0' || {minutes}))"
    return f"{_on_the_wall(wall)} - {shift} * {60 * SECOND}", f"{suffix} = ''"


def _on_the_wall(stamp: str) -> str:
    since_1970 = f"try_cast({stamp} AS timestamp_ntz) - TIMESTAMP_NTZ '1970-01-01 00:00:00'"
    return f"bigint(cast({since_1970} AS decimal(19, 6)) * {SECOND})"


class _Integer(str):
    """SQL with Python's arithmetic, so that the clock's own rule can write a period's key."""

    def __sub__(self, other: object) -> "_Integer":
        return _Integer(f"({self} - {other})")

    def __mod__(self, divisor: Any) -> "_Integer":
        return _Integer(f"pmod({self}, {divisor})")

    def __floordiv__(self, divisor: int) -> "_Integer":
        return _Integer(f"({self - self % divisor} div {divisor})")  # div alone rounds toward 0


def _months_since_1970(wall: _Integer) -> _Integer:
    date = f"date_from_unix_date(int({wall // DAY}))"
    return _Integer(f"((year({date}) - 1970) * 12 + month({date}) - 1)")


def _steps(offset: Callable[[int], int], days: Sequence[int]) -> Steps:
    """Each value that `offset` takes on these days, with the instant from which it holds."""
    midnights = {(day + side) * DAY for day in days for side in (0, 1)}
    edges = sorted({min(max(midnight, EARLIEST), LATEST) for midnight in midnights})
    steps = [(edges[0], offset(edges[0]))]
    for start, stop in itertools.pairwise(edges):
        if (value := offset(stop)) != steps[-1][1]:
            seconds = range(start, stop + 1, SECOND)
            first = bisect.bisect(seconds, False, key=lambda second: offset(second) == value)
            steps.append((seconds[first], value))
    return steps


def _lookup(column: str, steps: Steps) -> str:
    """A binary search for the step that `column` is on. The first reaches back without end."""
    if len(steps) == 1:
        return f"({steps[0][1]}L)"
    earlier, later = steps[: len(steps) // 2], steps[len(steps) // 2 :]
    return f"if({column} < {later[0][0]}, {_lookup(column, earlier)}, {_lookup(column, later)})"


def aggregate(rows: "DataFrame", models: int, *, weighted: bool) -> "DataFrame":
    """A row for each period, whose `series` are listed in the order of `series_pairs`."""
    samples = _by_series(rows, models)
    if weighted:
        samples, moments = _weighted_moments(samples)
    else:
        moments = _plain_moments()
    totals = moments | {
        "count": "double(count(value))",
        "weight": "sum(share)",
        "weight_squares": "sum(share * share)",
        "low": "min(value)",
        "high": "max(value)",
        "unscored": f"count_if(loss IS NULL OR abs(loss) > {LARGEST_LOSS})",  # NaN exceeds all
        "failed": f"count_if(abs(loss) > {LARGEST_LOSS} AND NOT isnan(loss))",
        "samples": "count(*)",
        "time": "max(time)",
        "lightest": "min(weight)",
        "heaviest": "max(weight)",
    }
    series = samples.groupBy(*_SERIES).agg(*(_expr(f"{sql} AS {n}") for n, sql in totals.items()))
    stats = {name: name for name in STATS.names or ()} | {
        "mean": "least(greatest(mean, low), high)",  # exact for a constant
        "squares": "if(low < high, greatest(squares, 0), 0)",
    }
    fields = ", ".join(f"coalesce({sql}, 0) AS {name}" for name, sql in stats.items())
    return series.groupBy(*_PERIOD).agg(
        _expr(
            f"sort_array(collect_list(struct(later, earlier, unscored, failed, {fields}))) series"
        ),
        *(_expr(f"max({name}) AS {name}") for name in ("samples", "time", "lightest", "heaviest")),
    )


def _by_series(rows: "DataFrame", models: int) -> "DataFrame":
    """A row for each sample and series. A column for each would make the query's size quadratic."""
    shared = (*_PERIOD, "time", "weight")
    losses = ", ".join(f"loss_{model}" for model in range(models))
    scored = f"greatest(abs(loss), abs(other)) <= {LARGEST_LOSS} AND weight >= {SMALLEST_WEIGHT}"
    return (
        rows.selectExpr(*shared, f"array({losses}) AS losses")
        .selectExpr("*", "posexplode(losses) AS (later, loss)")
        .selectExpr("*", "posexplode(slice(losses, 1, later + 1)) AS (earlier, other)")
        .selectExpr("*", f"if({scored}, if(earlier = later, loss, other - loss), null) AS value")
        .selectExpr("*", "if(value IS NULL, null, weight) AS share")
    )


def _plain_moments() -> dict[str, str]:
    """One pass: Spark's variance is Welford's, and safe from a large offset."""
    # Its sums are not, but the values' leading halves add up without rounding.
    leading = f"(value * {_SPLITTER} - (value * {_SPLITTER} - value))"
    return {
        "mean": f"avg({leading}) + avg(value - {leading})",
        "squares": "var_pop(value) * count(value)",
    }


def _weighted_moments(samples: "DataFrame") -> tuple["DataFrame", dict[str, str]]:
    """Two passes, as Spark has no weighted variance: a rough centre, then deviations from it."""
    centres = (
        samples.groupBy(*_SERIES)
        .agg(_expr("sum(share * value) / sum(share)"))
        .toDF(*(f"its_{name}" for name in _SERIES), "rough")
    )
    same = " AND ".join(f"{name} <=> its_{name}" for name in _SERIES)
    centred = (
        samples.join(centres.hint("broadcast"), _expr(same), "left")
        .selectExpr("*", "coalesce(rough, 0) AS centre")  # should the source grow between passes
        .selectExpr("*", "value - centre AS deviation")
    )
    total = "sum(share * deviation)"
    return centred, {
        "mean": f"max(centre) + {total} / sum(share)",
        "squares": f"sum(share * deviation * deviation) - {total} / sum(share) * {total}",
    }
