"""Dates and times, however they are spelled."""

import contextlib
import datetime as dt
import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._values.times import as_zone
from .numbers import is_text

_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    spelling: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for spelling in (name, name[:3], name[:4])
}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b", re.IGNORECASE)
_CLOCK = re.compile(
    r"""(?<!\d) (?P<hour>\d{1,2}) (?= :\d\d | \s*[ap]\.?m\b )
    (?: :(?P<minute>\d\d) (?: :(?P<second>\d\d) (?: [.,](?P<fraction>\d+) )? )? )? (?!\d)
    (?: \s* (?P<half>[ap]) \.?m\b\.? )?
    \s* (?: (?:gmt|utc)? (?P<offset>[-+]\d\d?(?::?\d\d)?) (?: \s*[a-z]+ | \s*\(.*\) | \[.*\] )?
          | (?P<zone>[a-z][a-z_/]*) )?""",
    re.IGNORECASE | re.VERBOSE,
)
_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th|t)\b|\b(?:at|of)\b")
_NUMERIC_DATE = r"^\s*(?:\pL+[.,]?\s+)?(?P<a>\d\d?)[-/. ]+(?P<b>\d\d?)[-/. ]+(?P<c>\d\d(?:\d\d)?)"
_FIRST_TWO_DIGIT_YEAR = 1969  # as in POSIX
_RANGE = re.compile(r"[\[(]?(.+?)(?:(?:/|, )(?=\d{4}-\d\d)| - | ?– ?| to )(.+?)[])]?")


class UnknownZoneError(ValueError):
    """An abbreviation such as CST, which several zones share."""


def parse_time(text: str, order: str, zone: dt.tzinfo) -> dt.datetime:
    """One date, with or without a time of day, or the start of a range of them.

    `order` is "dmy", "mdy" or "ymd".
    """
    text = text.strip()
    with contextlib.suppress(ValueError):
        return dt.datetime.fromisoformat(text)
    if (ends := _RANGE.fullmatch(text)) and is_time(ends[1]) and is_time(ends[2]):
        return parse_time(ends[1], order, zone)
    text = _WEEKDAY.sub("", unicodedata.normalize("NFKC", text))
    clock = _CLOCK.search(text)
    if clock is None:
        return _parse_date(text, order)
    day = _parse_date(f"{text[: clock.start()]} {text[clock.end() :]}", order)
    hour = int(clock["hour"])
    if clock["half"]:
        if hour > 12:
            raise ValueError(text)
        hour = hour % 12 + 12 * (clock["half"] in "pP")
    minute, second = int(clock["minute"] or 0), int(clock["second"] or 0)
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 60:
        raise ValueError(text)
    micros = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    wall = day + dt.timedelta(0, hour * 3600 + minute * 60 + second, micros)
    if offset := clock["offset"]:
        digits = offset[1:].replace(":", "")
        digits = digits.zfill(4) if len(digits) > 2 else digits.zfill(2) + "00"
        return wall.replace(tzinfo=as_zone(offset[0] + digits))
    return _in_named_zone(wall, clock["zone"], zone) if clock["zone"] else wall


def pattern_parser(pattern: str) -> Callable[[str], dt.datetime]:
    """As `strptime`, which would ignore or refuse a week's number that has no weekday."""
    pattern = pattern.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    codes, first_day = set(re.findall("%(.)", pattern)), ""
    if codes & set("UVW") and not codes & set("dj"):
        pattern = pattern.replace("%Y", "%G") if "V" in codes else pattern.replace("%G", "%Y")
        if not codes & set("aAuw"):
            pattern, first_day = pattern + "|%u", "|7" if "U" in codes else "|1"
    return lambda text: dt.datetime.strptime(text.strip() + first_day, pattern)


def _in_named_zone(wall: dt.datetime, name: str, zone: dt.tzinfo) -> dt.datetime:
    if name.upper() in ("Z", "UTC", "GMT"):
        return wall.replace(tzinfo=dt.UTC)
    if "/" in name:
        return wall.replace(tzinfo=as_zone(name))
    for fold in (0, 1):
        local = wall.replace(tzinfo=zone, fold=fold)
        if local.tzname() == name.upper():
            return local
    raise UnknownZoneError(name)


@functools.lru_cache(4096)
def _parse_date(text: str, order: str) -> dt.datetime:
    text = _FILLER.sub(" ", text.lower())
    if re.search(r"[^-a-z\d\s/.,:_'年月日]", text):
        raise ValueError(text)
    parts = re.findall(r"\d+|[a-z]+", text)
    numbers = [part for part in parts if part.isdigit()]
    words = [part for part in parts if not part.isdigit()]
    year_first = bool(numbers) and (len(numbers[0]) == 4 or order == "ymd")
    match words, numbers:
        case [], [year, month, day] if year_first:
            pass
        case [], [first, second, year]:
            day, month = (first, second) if order == "dmy" else (second, first)
        case [] | ["m"], [first, second] if 4 in (len(first), len(second)):
            (year, month), day = (first, second) if len(first) == 4 else (second, first), "1"
        case ["q"], [first, second] if 4 in (len(first), len(second)):
            year, quarter = (first, second) if len(first) == 4 else (second, first)
            month, day = str(3 * int(quarter) - 2), "1"
        case ["w" | "wk" | "week"], [first, second] if 4 in (len(first), len(second)):
            year, week = (first, second) if len(first) == 4 else (second, first)
            return dt.datetime.fromisocalendar(int(year), int(week), 1)
        case [name], [year] if name in _MONTHS and len(year) == 4:
            month, day = str(_MONTHS[name]), "1"
        case [name], [first, second] if name in _MONTHS:
            year, day = (first, second) if year_first else (second, first)
            month = str(_MONTHS[name])
        case _:
            raise ValueError(text)
    if len(year) == 2:
        year = str(_FIRST_TWO_DIGIT_YEAR + (int(year) - _FIRST_TWO_DIGIT_YEAR) % 100)
    if len(year) != 4 or max(len(month), len(day)) > 2:
        raise ValueError(text)
    return dt.datetime(int(year), int(month), int(day))


def is_time(text: str) -> bool:
    for order in ("dmy", "mdy"):
        try:
            parse_time(text, order, dt.UTC)
        except UnknownZoneError:
            pass
        except (ValueError, OverflowError):
            continue
        return True
    return False


def _numeric_dates(columns: Sequence[pa.Array]) -> tuple[pa.Array, np.ndarray]:
    """The cells that begin like 31/01/2024, and their three numbers."""
    texts = [column.cast(pa.string()) for column in columns if is_text(column)]
    cells = pa.concat_arrays([pa.array([], pa.string()), *texts])
    cells = cells.filter(pc.match_substring_regex(cells, _NUMERIC_DATE))
    fields = pc.extract_regex(cells, _NUMERIC_DATE).flatten()
    return cells, np.array([field.cast(pa.int64()).to_numpy() for field in fields])


def order_evidence(columns: Sequence[pa.Array]) -> str | None:
    """The order of day and month that most dates need, if any can be read in only one."""
    _, (first, second, third) = _numeric_dates(columns)
    day_first = np.count_nonzero((first > 12) & (first <= 31) & (second <= 12))
    month_first = np.count_nonzero((second > 12) & (second <= 31) & (first <= 12))
    if day_first == month_first == 0:
        return None
    if month_first > day_first:
        return "mdy"
    # In 24/01/05, 24/01/06, ... what varies least is more likely the year than the day.
    return None if third.max() <= 31 and len(set(third)) > len(set(first)) else "dmy"


def doubtful_date(columns: Sequence[pa.Array]) -> str | None:
    """A date that depends on the order of its numbers."""
    cells, (first, second, _) = _numeric_dates(columns)
    doubtful = cells.filter((first != second) & (np.minimum(first, second) <= 12))
    return next((text for text in map(str, doubtful) if is_time(text)), None)
