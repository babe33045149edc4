"""A log's time column, as microseconds: dates in any spelling, epoch times or mere steps."""

import contextlib
import datetime as dt
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._kernels.layout import NO_TIME, Floats, Integers
from ..._values.checks import Message
from ..._values.times import (
    DAY,
    EARLIEST,
    LATEST,
    SECOND,
    as_micros,
    as_micros_array,
    as_zone,
    latest_believable,
)
from .._tally import log_error, quoted
from .numbers import Parsed, as_mask, factorised, is_text, means_missing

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

UNITS = {"s": SECOND, "ms": 1000, "us": 1, "ns": 0.001, "excel": DAY, "step": SECOND}
_EXCEL_1970, _EXCEL_2100 = 25569, 73051
_SAMPLE = 200  # numbers that are enough to judge a column by
_SMALLEST_EPOCH = 1e8  # seconds, in 1973; each finer unit begins a thousand times higher
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_STEPS = r"(step|iter|iteration|sample|example|frame)s?[\W_]*"  # names that times may have too
_COUNTER = re.compile(rf"((token|flop)s?[\W_]*(seen|count)?|{_STEPS}(seen|count))$", re.IGNORECASE)
# Steps beyond this go on by one for each float, so that counts of tokens keep their order.
_LAST_PLAIN_STEP = np.float64(LATEST // SECOND + 1)
_STEP_SHIFT = int(_LAST_PLAIN_STEP.view(np.int64)) - int(_LAST_PLAIN_STEP) * SECOND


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


class ParsedTimes(NamedTuple):
    micros: Integers  # NO_TIME where missing or bad
    bad: NDArray[np.bool_]
    hint: str = ""  # about the first bad one


@dataclass
class TimeReader:
    """Reads one log's times. What its numbers mean is settled by the first that it meets."""

    zone: dt.tzinfo
    time_format: str | None
    needs_dates: bool
    name: str = ""  # of the column
    note: Callable[..., None] = lambda *said: None
    numbering: str | None = None  # "epoch", a key of UNITS, or a compact date's pattern
    has_dates: bool = False

    @property
    def stepped(self) -> bool:
        """Whether the times only put rows in order, and say nothing of the calendar."""
        return (self.time_format or self.numbering) == "step"

    def read(
        self, cells: pa.Array, numbers: Callable[[pa.Array], Parsed], order: Callable[[], str]
    ) -> ParsedTimes:
        """`numbers` parses a column and `order` finds the order of dates, should they be needed."""
        if pa.types.is_temporal(cells.type) or (is_text(cells) and not self.time_format):
            stamps = _as_timestamps(cells)
            if stamps is not None and not self.stepped:
                return self._from_timestamps(stamps)
        if self.time_format and self.time_format not in UNITS:
            found = self._from_text(cells, pattern_parser(self.time_format))
            return found._replace(hint=f" of the form {quoted(self.time_format)}")

        if pa.types.is_temporal(cells.type) or pa.types.is_boolean(cells.type):
            cells = cells.cast(pa.string())
        # Dates are kept from `numbers`, which would take long to refuse each.
        dates = as_mask(pc.match_substring_regex(cells, r"\d[-/:]\d")) if is_text(cells) else False
        values, wordy = numbers(pc.if_else(dates, None, cells))
        wordy |= dates
        micros, bad, hint = np.full(len(cells), NO_TIME), wordy.copy(), ""
        if wordy.any() and not self.stepped:
            day_order = order()
            micros[wordy], bad[wordy], hint = self._from_text(
                cells.filter(wordy), lambda text: parse_time(text, day_order, self.zone)
            )
        numeric = ~np.isnan(values)
        if numeric.any():
            micros[numeric] = self._from_numbers(values[numeric])
            bad[numeric] = micros[numeric] == NO_TIME
        if not (hint or self.stepped) and bad.any():
            other = "their pattern, such as %Y-W%W" if wordy[bad.argmax()] else "s, ms or step"
            hint = Message("; if the column was misread, {time_format=} takes {}", other)
        return ParsedTimes(micros, bad, hint)

    def _from_timestamps(self, stamps: pa.Array) -> ParsedTimes:
        wall = stamps.cast(pa.int64()).fill_null(NO_TIME).to_numpy()
        valid = (wall >= EARLIEST) & (wall <= LATEST)
        micros = np.where(valid, wall, NO_TIME)
        if stamps.type.tz is None and self.zone is not dt.UTC:
            micros[valid] = as_micros_array(wall[valid].view("M8[us]"), self.zone)
        self.has_dates |= bool(valid.any())
        return ParsedTimes(micros, ~valid & as_mask(stamps.is_valid()))

    def _from_text(self, cells: pa.Array, parse: Callable[[str], dt.datetime]) -> ParsedTimes:
        texts, codes = factorised(cells)
        micros, bad, hint = np.full(len(texts), NO_TIME), np.zeros(len(texts), bool), ""
        for index, text in enumerate(texts):
            try:
                micros[index] = as_micros(parse(text), self.zone)
                self.has_dates = True
            except (ValueError, OverflowError) as error:
                bad[index] = not means_missing(text)
                if isinstance(error, UnknownZoneError) and bad.argmax() == index:
                    hint = Message("; name the zone that uses {} with {timezone=}", quoted(error))
        return ParsedTimes(micros[codes], bad[codes], hint)

    def _from_numbers(self, values: Floats) -> Integers:
        numbering = self.time_format or self.numbering or self._guess_numbering(values)
        self.numbering = numbering
        if numbering in _COMPACT.values():
            digits = pa.array(values).cast(pa.decimal128(38, 0), safe=False)
            whole = self._from_text(digits, lambda text: _compact_date(text, numbering)).micros
            return np.where(values == np.floor(values), whole, NO_TIME)
        with np.errstate(all="ignore"):
            if numbering == "epoch":
                micros = values * _epoch_units(values)
            elif numbering == "excel":  # whose floats are good to about a millisecond
                micros = np.round((values - _EXCEL_1970) * DAY, -3)
            else:
                micros = values * UNITS[numbering]
        valid = (micros >= EARLIEST) & (micros <= LATEST)
        whole = np.full(len(values), NO_TIME)
        whole[valid] = np.rint(micros[valid])
        if numbering == "excel":
            whole[valid] = as_micros_array(whole[valid].view("M8[us]"), self.zone)
        elif numbering == "step":
            large = (values >= _LAST_PLAIN_STEP) & np.isfinite(values)
            whole[large] = values[large].view(np.int64) - _STEP_SHIFT
        return whole

    def _guess_numbering(self, values: Floats) -> str:
        may_count = not (self.needs_dates or self.has_dates)
        if may_count and _COUNTER.search(self.name):
            return "step"
        middle = np.sort(values)[len(values) // 2]
        some = np.unique(values)
        some = some[:: len(some) // _SAMPLE + 1]
        pattern = _COMPACT.get(len(f"{middle:.0f}"))
        if pattern and np.mean([_is_compact(value, pattern) for value in (middle, *some)]) > 0.5:
            return pattern
        named = may_count and bool(re.search(f"{_STEPS}$", self.name, re.IGNORECASE))
        if self.has_dates or (
            middle >= _SMALLEST_EPOCH and not _are_counts(some, may_count, named)
        ):
            return "epoch"
        if self.needs_dates:
            raise log_error(
                "the time column holds numbers such as {:.10g}, which are not clearly "
                "dates, so a duration cannot be the period. Say what they are with "
                "{time_format=} (s or ms since 1970, excel for a spreadsheet's day "
                "numbers, or a pattern such as %Y%m), or leave out {period=} to make each "
                "distinct number a period",
                middle,
            )
        if not named and some[0] >= _EXCEL_1970 and some[-1] < _EXCEL_2100:
            said = "times such as {:.10g} were read as steps; for a spreadsheet's dates, pass "
            self.note(said + "{time_format=:excel}", middle)
        return "step"


def as_numbers(micros: Integers) -> Floats:
    """Seconds since 1970, or the numbers of steps."""
    large = micros >= int(_LAST_PLAIN_STEP) * SECOND
    return np.where(large, (micros + _STEP_SHIFT).view(np.float64), micros / SECOND)


def _epoch_units(values: Floats) -> Floats:
    """The microseconds in each epoch time's unit; NaN if it is too small to be one."""
    finer = np.searchsorted(_SMALLEST_EPOCH * 1000.0 ** np.arange(4), values, "right")
    return np.array([math.nan, SECOND, 1000, 1, 0.001])[finer]


def _are_counts(values: Floats, may_count: bool, named_so: bool) -> bool:
    """Whether large, sorted numbers are no epoch times, which lie together but for a few strays."""
    units = _epoch_units(values)
    with np.errstate(over="ignore"):
        micros = np.nan_to_num(values * units, posinf=LATEST)
    middle, latest = np.sort(micros)[len(micros) // 2], latest_believable(NO_TIME)
    scattered = np.mean((micros < middle / 1.5) | (micros > middle * 1.5)) > 0.5
    misfit = named_so or units[0] != units[-1] or micros.max() > latest
    return bool((scattered and misfit) or (may_count and middle > latest))


def _is_compact(value: float, pattern: str) -> bool:
    with contextlib.suppress(ValueError):
        return 1900 <= _compact_date(f"{value:.0f}", pattern).year < 2100
    return False


def _compact_date(digits: str, pattern: str) -> dt.datetime:
    if _COMPACT.get(len(digits)) != pattern:
        raise ValueError(digits)
    return dt.datetime.fromisoformat(f"{digits[:8]}T{digits[8:].ljust(6, '0')}")


def _as_timestamps(cells: pa.Array) -> pa.Array | None:
    """The fast way: typed times, or text that is all ISO 8601, with offsets or without."""
    if not is_text(cells):
        if not (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
            return None
        return cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False)
    for unit, zone in (("us", None), ("us", "UTC"), ("ns", None), ("ns", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:16].cast(pa.timestamp(unit, zone))  # failing on every cell is slow
            return cells.cast(pa.timestamp(unit, zone)).cast(pa.timestamp("us", zone), safe=False)
    return None
