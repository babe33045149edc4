"""Times, from whatever holds them, as whole microseconds since 1970 in UTC."""

import datetime as dt
import numbers
from collections.abc import Callable, Iterable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._kernels.layout import NO_TIME, Integers
from .frames import zoned_column_in_utc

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
    offsets: Integers = _offsets(wall, zone, lambda naive: naive.replace(tzinfo=zone))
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


def utc_offsets(micros: Any, zone: dt.tzinfo) -> Any:
    """How far the zone's clocks are ahead of UTC, at one instant or at an array of them."""
    if type(micros) is int and not isinstance(zone, dt.timezone):
        shift = (EPOCH + micros * MICROSECOND).astimezone(zone).utcoffset()
        return shift // MICROSECOND if shift else 0
    return _offsets(micros, zone, lambda naive: naive.replace(tzinfo=dt.UTC).astimezone(zone))


def _offsets(micros: Any, zone: dt.tzinfo, place: Callable[[dt.datetime], dt.datetime]) -> Any:
    if isinstance(zone, dt.timezone):
        return zone.utcoffset(None) // MICROSECOND

    def offset(moment: int) -> int:
        shift = place(NAIVE_EPOCH + moment * MICROSECOND).utcoffset()
        return shift // MICROSECOND if shift else 0

    # Ask the zone about each day's two ends, and about single times only where these differ.
    days, day_of = np.unique(micros // DAY, return_inverse=True)
    ends = np.array([(offset(d * DAY), offset((d + 1) * DAY)) for d in days.tolist()], np.int64)
    at_start, at_end = ends.reshape(-1, 2).T
    offsets = at_start[day_of]
    changing = (at_start != at_end)[day_of]
    seconds, second_of = np.unique(micros[changing] // SECOND, return_inverse=True)
    offsets[changing] = np.array([offset(s * SECOND) for s in seconds.tolist()], np.int64)[
        second_of
    ]
    return offsets
