"""`as_micros` and `Clock.keys` in Spark SQL.

Zones enter a query as the offsets that Python knows. Spark's own functions would bring in the
session's zone, and the JVM's zone database, which may be older than the monitor's.
"""

import bisect
import datetime as dt
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from .._values.times import (
    DAY,
    EARLIEST,
    FIRST_MONDAY,
    HOUR,
    LATEST,
    MICROSECOND,
    NAIVE_EPOCH,
    SECOND,
    WEEK,
    Clock,
    utc_offsets,
)
from ._columns import NUMBERS, TEXT

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Steps = Sequence[tuple[int, int]]

_ISO_8601 = (
    "^([0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]+)?)?)?)"
    "((?<=:[0-9.]{2,20})(?:Z|([+-])([01][0-9]|2[0-3])(?::?([0-5][0-9]))?))?$"
)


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
        found = rows.where(usable).selectExpr(_floor("reading", DAY)).distinct().collect()
        # An instant and its time on the wall may fall on neighbouring days.
        days = sorted({day + step for (day,) in found for step in (-1, 0, 1)}) or [0]

    offsets = _steps(lambda micros: utc_offsets(micros, zone), days)
    wall_offsets = _steps(lambda micros: _wall_offset(micros, zone), days)
    setbacks = [at for at, _ in offsets[1:] if clock.timed and clock.keys(at) < clock.keys(at - 1)]
    eras = [(at, era) for era, at in enumerate([EARLIEST, *setbacks])]
    time = f"if({usable}, reading - if(naive, {_lookup('reading', wall_offsets)}, 0), null)"
    key = _key(clock, wall=f"(time + {_lookup('time', offsets)})")
    return rows.selectExpr("*", f"{time} AS time").selectExpr(
        "*", f"{key} AS key", f"{_lookup('time', eras)} AS era"
    )


def _reading(kind: str) -> tuple[str, str]:
    """The microseconds that `stamp` shows, and whether they are a wall clock's and not UTC's."""
    if kind == "timestamp":
        return "unix_micros(stamp)", "false"
    if kind in NUMBERS:
        return f"try_cast(rint(double(stamp) * {SECOND}) AS bigint)", "false"
    if kind not in TEXT:
        return _on_the_wall("stamp"), "true"
    wall, suffix, sign, hours, minutes = (
        f"regexp_extract(stamp, '{_ISO_8601}', {group})" for group in range(1, 6)
    )
    shift = f"bigint({sign} || '1') * (bigint('0' || {hours}) * 60 + bigint('0' || {minutes}))"
    return f"{_on_the_wall(wall)} - {shift} * {60 * SECOND}", f"{suffix} = ''"


def _on_the_wall(stamp: str) -> str:
    since_1970 = f"try_cast({stamp} AS timestamp_ntz) - TIMESTAMP_NTZ '1970-01-01 00:00:00'"
    return f"bigint(cast({since_1970} AS decimal(19, 6)) * {SECOND})"


def _key(clock: Clock, wall: str) -> str:
    length = clock.micros
    if clock.months:
        date = f"date_from_unix_date(int({_floor(wall, DAY)}))"
        return _floor(f"((year({date}) - 1970) * 12 + month({date}) - 1)", clock.months)
    if not length:
        return "time"
    if length <= SECOND or (length < HOUR and HOUR % length):
        return _floor("time", length)
    if length <= HOUR:
        return f"time - pmod({wall}, {length})"
    return _floor(f"({wall} - {FIRST_MONDAY})" if length % WEEK == 0 else wall, length)


def _floor(number: str, divisor: int) -> str:
    return f"(({number} - pmod({number}, {divisor})) div {divisor})"  # div alone rounds toward 0


def _wall_offset(wall: int, zone: dt.tzinfo) -> int:
    return (zone.utcoffset(NAIVE_EPOCH + wall * MICROSECOND) or dt.timedelta()) // MICROSECOND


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
