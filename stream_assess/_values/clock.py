"""Which period a time belongs to."""

import bisect
import datetime as dt
import math
import re
import time
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from .._kernels.layout import NO_TIME, Integers
from .checks import whole_number
from .times import DAY, HOUR, MICROSECOND, SECOND, as_datetime, as_zone, utc_offsets

Period: TypeAlias = int | str | dt.timedelta | np.timedelta64 | None

WEEK = 7 * DAY
FIRST_MONDAY = 4 * DAY
TEN_YEARS = 3653 * DAY
_MICROS = {"us": 1, "ms": 1000, "s": SECOND, "min": 60 * SECOND, "h": HOUR, "d": DAY, "w": WEEK}
_MONTHS = {"mo": 1, "y": 12}
# Each may also end in s.
_SPELLINGS = {
    "us": "µs μs usec microsecond",
    "ms": "msec milli millisecond",
    "s": "sec second",
    "min": "min minute",
    "h": "hr hour hourly",
    "d": "day daily",
    "w": "wk week weekly",
    "mo": "mo mon mth month monthly",
    "q": "quarter quarterly",
    "y": "yr year yearly annual",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_PART = r"([0-9]+(?:\.[0-9]+)?)?[\s-]*([^\W\d_]+)\s*"


@dataclass(frozen=True)
class Clock:
    """Periods of `count` samples, of `micros` microseconds or of `months`; all 0 means by hand."""

    zone: dt.tzinfo
    count: int = 0
    micros: int = 0
    months: int = 0

    @property
    def timed(self) -> bool:
        return bool(self.micros or self.months)

    @property
    def period(self) -> int | str | None:
        """The shortest way to ask for these periods."""
        length, units = (self.months, _MONTHS) if self.months else (self.micros, _MICROS)
        if not length:
            return self.count or None
        unit = next(unit for unit in reversed(units) if length % units[unit] == 0)
        return f"{length // units[unit]}{unit}"

    def keys(self, micros: Any) -> Any:
        """For one instant or an array of them, a number that grows from period to period."""
        if self._ignores_zone:
            return micros // self.micros
        return self._keys_by_wall(micros, micros + utc_offsets(micros, self.zone))

    def stretch(self, micros: int) -> tuple[int, int, int]:
        """An instant's key, and the start and end of a stretch around it that shares the key."""
        if self._ignores_zone:
            key = micros // self.micros
            return key, key * self.micros, (key + 1) * self.micros
        offset, grain = utc_offsets(micros, self.zone), math.gcd(self.micros, HOUR)
        end = micros - (micros + offset) % grain + grain
        steady = utc_offsets(end - 1, self.zone) == offset  # no zone changes twice in an hour
        return (
            int(self._keys_by_wall(micros, micros + offset)),
            micros,
            end if steady else micros + 1,
        )

    def end_after(self, micros: int) -> int:
        """When the period that holds this instant ends."""
        span = range(micros, micros + 2 * (self.micros or self.months * 31 * DAY) + DAY)
        return span[bisect.bisect_right(span, self.keys(micros), key=self.keys)]

    @property
    def _ignores_zone(self) -> bool:
        """Whether periods have no clock face to line up with."""
        length = self.micros
        return 0 < length <= SECOND or (0 < length < HOUR and HOUR % length > 0)

    def _keys_by_wall(self, micros: Any, wall: Any) -> Any:
        length = self.micros
        if self.months:
            return np.asarray(wall).astype("M8[us]").astype("M8[M]").view(np.int64) // self.months
        if length <= HOUR:
            return micros - wall % length  # the hour that autumn repeats is a period of its own
        return (wall - FIRST_MONDAY if length % WEEK == 0 else wall) // length


def as_clock(period: object, timezone: object) -> Clock:
    zone = as_zone(timezone)
    if period is None:
        return Clock(zone)
    if isinstance(period, np.timedelta64):
        unit = np.datetime_data(period.dtype)[0]
        calendar = {"M": "mo", "Y": "y"}.get(unit)
        period = f"{period.astype(int)}{calendar}" if calendar else period.astype("m8[us]").item()
    if isinstance(period, dt.timedelta):
        return Clock(zone, micros=whole_number("a period's microseconds", period // MICROSECOND))
    if isinstance(period, str):
        return _parse_duration(period, zone)
    return Clock(zone, count=whole_number("period", period))


def _parse_duration(text: str, zone: dt.tzinfo) -> Clock:
    """One length such as "15 mins" or "1.5h", or a sum such as "1h30min"."""
    spelt, micros, months = text.strip().lower(), Fraction(), Fraction()
    parts = list(re.finditer(_PART, spelt))
    # To pandas MS is a month, and to others a millisecond.
    readable = "".join(part[0] for part in parts) == spelt and "MS" not in text
    for part in parts:
        number, unit = Fraction(part[1] or 1), _UNITS.get(part[2].removesuffix("s"), part[2])
        unit = _UNITS.get(unit, unit)
        micros += number * _MICROS.get(unit, 0)
        months += number * (3 if unit == "q" else _MONTHS.get(unit, 0))
        counted = part[1] or (len(parts) == 1 and spelt[0] != "-")
        readable = readable and bool(counted) and unit in _SPELLINGS
    length = micros or months
    if readable and parts and not (micros and months) and length.denominator == 1:
        whole_number("a period's length", int(length))
        return Clock(zone, micros=int(micros), months=int(months))
    hint = "; write 'min' for minutes or 'mo' for months" if re.search(r"\d\s*m\b", spelt) else ""
    raise ValueError(
        f"period must be a number of samples or a duration such as '30s', '15min', '1h', '1d', "
        f"'1w' or '1mo', not {text!r}{hint}"
    )


def now() -> int:
    return time.time_ns() // 1000


def latest_believable(newest: int) -> int:
    """The latest time that a log may hold: ten years past both today and the newest so far.

    A log is read whole and may have long gaps in the past, so this is laxer than `refuse_leap`.
    """
    return max(newest, now()) + TEN_YEARS


def refuse_leap(micros: int, newest: int) -> None:
    """Refuse a time so far ahead that every honest sample after it would be late."""
    if newest == NO_TIME:
        if micros <= now() + 10 * TEN_YEARS:
            return
        distance = "a century from now"
    elif micros <= newest + TEN_YEARS:
        return
    else:
        distance = f"ten years past the newest, {as_datetime(newest, dt.UTC)}"
    raise ValueError(f"the time {as_datetime(micros, dt.UTC)} is more than {distance}")


def refuse_leaps(micros: Integers, newest: int) -> None:
    """`refuse_leap` for each of a batch of times, in order."""
    if len(micros) == 0:
        return
    refuse_leap(int(micros[0]), newest)
    if micros.max() > max(newest, int(micros[0])) + TEN_YEARS:
        so_far = np.maximum(np.maximum.accumulate(micros), newest)
        for row in np.flatnonzero(np.diff(so_far) > TEN_YEARS):
            refuse_leap(int(so_far[row + 1]), int(so_far[row]))
