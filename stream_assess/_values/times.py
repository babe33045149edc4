"""Times, as whole microseconds since 1970 in UTC, and the periods that they belong to."""

import bisect
import datetime as dt
import math
import numbers
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from .._kernels.layout import NO_TIME, Integers
from .checks import Message, whole_number
from .inputs import zoned_column_in_utc

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
MICROSECOND = dt.timedelta(microseconds=1)
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
NAIVE_EPOCH = dt.datetime(1970, 1, 1)
# Two days short of what datetime can hold, so that any zone can show them.
EARLIEST = (dt.datetime(1, 1, 3) - NAIVE_EPOCH) // MICROSECOND
LATEST = (dt.datetime(9999, 12, 29) - NAIVE_EPOCH) // MICROSECOND
_NO_OFFSET = dt.timedelta()
_NUMBERS, _NOT_SECONDS = (float, int, numbers.Real), (bool, np.timedelta64)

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


def as_zone(timezone: object) -> dt.tzinfo:
    """A zone from its name, such as "Europe/Paris" or "+05:30", or from a tzinfo."""
    name = getattr(timezone, "key", None) or getattr(timezone, "zone", timezone)
    if isinstance(name, dt.timezone):
        return name
    if not isinstance(name, str):
        raise TypeError(f"timezone must be a name such as 'Europe/Paris', not {timezone!r}")
    try:
        if name.upper() == "UTC":
            return dt.UTC
        if name.startswith(("+", "-")):
            return dt.datetime.strptime(name, "%z").tzinfo or dt.UTC
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown timezone {name!r}; use a name such as 'Europe/Paris'") from None


def zone_name(zone: dt.tzinfo) -> str:
    if isinstance(zone, ZoneInfo):
        return zone.key
    return "UTC" if zone == dt.UTC else EPOCH.astimezone(zone).strftime("%z")


def as_datetime(micros: int, zone: dt.tzinfo) -> dt.datetime | None:
    return None if micros == NO_TIME else (EPOCH + micros * MICROSECOND).astimezone(zone)


def as_micros(t: Any, zone: dt.tzinfo) -> int:
    """One time. Numbers are seconds since 1970; a time without a zone is in `zone`."""
    if type(t) is dt.datetime:
        since = t - EPOCH if t.tzinfo else t - NAIVE_EPOCH - (zone.utcoffset(t) or _NO_OFFSET)
        micros = since.days * DAY + since.seconds * SECOND + since.microseconds
        if not EARLIEST <= micros <= LATEST:
            raise ValueError(_out_of_range(t))
        return micros
    if type(t) is float or (isinstance(t, _NUMBERS) and not isinstance(t, _NOT_SECONDS)):
        if not EARLIEST // SECOND <= t <= LATEST // SECOND:  # type: ignore[operator]
            raise ValueError(_out_of_range(t))
        return round(float(t) * SECOND)
    if isinstance(t, np.datetime64):
        return int(as_micros_array(np.array([t]), zone)[0])
    if isinstance(t, str):
        try:
            t = dt.datetime.fromisoformat(t)
        except ValueError:
            raise ValueError(f"the time {t!r} is not in ISO 8601 form") from None
    if not isinstance(t, dt.date) and not isinstance(t := _start_of(t), dt.date):
        raise TypeError(f"a time must be a datetime or seconds since 1970, not {t!r}")
    if t != t:  # pandas' NaT
        raise ValueError("a time is missing (NaT)")
    if hasattr(t, "to_pydatetime"):
        t = t.to_pydatetime(warn=False)
    time_of_day = t.timetz() if isinstance(t, dt.datetime) else dt.time()
    return as_micros(dt.datetime.combine(t, time_of_day), zone)  # which is of no subclass


def _start_of(t: Any) -> Any:
    """pandas' periods, one or an index of them, stand for the times at which they begin."""
    return getattr(t, "start_time", t)


def _out_of_range(t: object) -> str:
    hint = "; numbers are read as seconds since 1970" if isinstance(t, numbers.Real) else ""
    return f"the time {t} is missing or out of range{hint}"


def as_micros_array(times: Any, zone: dt.tzinfo) -> Integers:
    """Many times, read as `as_micros` reads one."""
    times = _start_of(times)
    in_utc = zoned_column_in_utc(times)
    array = np.asarray(times if in_utc is None else in_utc)
    if array.ndim != 1:
        raise ValueError(f"times must be one for each sample, not of shape {array.shape}")
    if array.dtype.kind in "fiu":
        micros = np.rint(array.astype(np.float64) * SECOND)
        _check_range(micros, array)
        return micros.astype(np.int64)
    if array.dtype.kind != "M":
        return np.array([as_micros(t, zone) for t in times], dtype=np.int64)
    if np.datetime_data(array.dtype)[0] not in ("us", "ns"):  # which a cast might overflow
        _check_range(array.astype("M8[s]").view(np.int64) * float(SECOND), array)
    wall = array.astype("M8[us]", copy=False).view(np.int64)
    _check_range(wall, array)
    if in_utc is not None:
        return np.require(wall, requirements="A")
    offsets: Integers = utc_offsets(wall, zone, offset_on_the_wall)
    return wall - offsets


def micros_of_each(t: Any, samples: int, zone: dt.tzinfo) -> list[int]:
    """From no time, one for all samples, or a column."""
    if isinstance(t, str) or not isinstance(t, Iterable):
        return [NO_TIME if t is None else as_micros(t, zone)] * samples
    return times_of_samples(t, samples, zone).tolist()  # type: ignore[no-any-return]


def times_of_samples(column: Any, samples: int, zone: dt.tzinfo) -> Integers:
    times = as_micros_array(column, zone)
    if len(times) != samples:
        raise ValueError(f"expected {samples} times, one for each sample, not {len(times)}")
    return times


def _check_range(micros: Any, originals: Any) -> None:
    valid = (micros >= EARLIEST) & (micros <= LATEST)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(f"row {row}: {_out_of_range(originals[row])}")


def offset_at(micros: int, zone: dt.tzinfo) -> int:
    """How far the zone's clocks are ahead of UTC at an instant."""
    shift = (EPOCH + micros * MICROSECOND).astimezone(zone).utcoffset()
    return (shift or _NO_OFFSET) // MICROSECOND


def offset_on_the_wall(wall: int, zone: dt.tzinfo) -> int:
    """The same, when its clocks show `wall`."""
    return (zone.utcoffset(NAIVE_EPOCH + wall * MICROSECOND) or _NO_OFFSET) // MICROSECOND


def utc_offsets(micros: Any, zone: dt.tzinfo, offset: Callable[..., int] = offset_at) -> Any:
    """One of those, for one time or an array of them."""
    if isinstance(zone, dt.timezone):
        return zone.utcoffset(None) // MICROSECOND
    if type(micros) is int:
        return offset(micros, zone)

    def at_each(times: Integers) -> Integers:
        distinct, places = np.unique(times, return_inverse=True)
        return np.array([offset(each, zone) for each in distinct.tolist()], np.int64)[places]

    # Ask the zone about each day's two ends, and about single times only where these differ.
    days, day_of = np.unique(micros // DAY, return_inverse=True)
    at_start, at_end = at_each(days * DAY), at_each((days + 1) * DAY)
    offsets, changing = at_start[day_of], (at_start != at_end)[day_of]
    offsets[changing] = at_each(micros[changing] // SECOND * SECOND)
    return offsets


def _months_since_1970(wall: Any) -> Any:
    return np.asarray(wall).astype("M8[us]").astype("M8[M]").view(np.int64)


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
        wall = micros if self._ignores_zone else micros + utc_offsets(micros, self.zone)
        return self.keys_by_wall(micros, wall)

    def stretch(self, micros: int) -> tuple[int, int, int]:
        """An instant's key, and the start and end of a stretch around it that shares the key."""
        if self._ignores_zone:
            key = micros // self.micros
            return key, key * self.micros, (key + 1) * self.micros
        offset, grain = utc_offsets(micros, self.zone), math.gcd(self.micros, HOUR)
        end = micros - (micros + offset) % grain + grain
        steady = utc_offsets(end - 1, self.zone) == offset  # no zone changes twice in an hour
        key = int(self.keys_by_wall(micros, micros + offset))
        return key, micros, end if steady else micros + 1

    def end_after(self, micros: int) -> int:
        """When the period that holds this instant ends."""
        span = range(micros, micros + 2 * (self.micros or self.months * 31 * DAY) + DAY)
        return span[bisect.bisect_right(span, self.keys(micros), key=self.keys)]

    @property
    def _ignores_zone(self) -> bool:
        """Whether periods have no clock face to line up with."""
        length = self.micros
        return 0 < length <= SECOND or (0 < length < HOUR and HOUR % length > 0)

    def keys_by_wall(
        self, micros: Any, wall: Any, months: Callable[[Any], Any] = _months_since_1970
    ) -> Any:
        """`keys`, given what the zone's clocks show. Spark passes SQL through this arithmetic."""
        length = self.micros
        if self.months:
            return months(wall) // self.months
        if self._ignores_zone:
            return micros // length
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
        return Clock(zone, micros=_length(period // MICROSECOND))
    if isinstance(period, str):
        return _parse_duration(period, zone)
    return Clock(zone, count=whole_number("period", period))


def _length(units: int) -> int:
    if not 0 < units < 2**62:
        raise ValueError(Message("{period} must be at least 1 microsecond, and below 2**62"))
    return units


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
        _length(int(length))
        return Clock(zone, micros=int(micros), months=int(months))
    hint = "; write 'min' for minutes or 'mo' for months" if re.search(r"\d\s*m\b", spelt) else ""
    raise ValueError(
        f"period must be a number of samples or a duration such as '30s', '15min', '1h', '1d', "
        f"'1w' or '1mo', not {text!r}{hint}"
    )


def now() -> int:
    return time.time_ns() // 1000


def latest_believable(newest: int) -> int:
    """The latest time that a log may hold: ten years past both today and the newest so far."""
    return max(newest, now()) + TEN_YEARS
