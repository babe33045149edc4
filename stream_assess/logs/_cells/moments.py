"""A log's time column, as microseconds. Besides dates it may hold epoch times or mere steps."""

import contextlib
import datetime as dt
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._kernels.layout import NO_TIME, Floats, Integers
from ..._values.times import (
    DAY,
    EARLIEST,
    LATEST,
    SECOND,
    as_micros,
    as_micros_array,
    latest_believable,
)
from .._tally import LogError, quoted
from .dates import UnknownZoneError, parse_time, pattern_parser
from .numbers import Parsed, as_mask, factorised, is_text, is_truth, means_missing

UNITS = {"s": SECOND, "ms": 1000, "us": 1, "ns": 0.001, "excel": DAY, "step": SECOND}
_EXCEL_1970 = 25569
_SAMPLE = 200  # numbers that are enough to judge a column by
_SMALLEST_EPOCH = 1e8  # seconds, in 1973; each finer unit begins a thousand times higher
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_STEPS = r"(step|iter|iteration|sample|example|frame)s?[\W_]*"  # names that times may have too
_COUNTER = re.compile(rf"((token|flop)s?[\W_]*(seen|count)?|{_STEPS}(seen|count))$", re.IGNORECASE)
# Steps beyond this go on by one for each float, so that counts of tokens keep their order.
_LAST_PLAIN_STEP = np.float64(LATEST // SECOND + 1)
_STEP_SHIFT = int(_LAST_PLAIN_STEP.view(np.int64)) - int(_LAST_PLAIN_STEP) * SECOND


class Moments(NamedTuple):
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
    numbering: str | None = None  # "epoch", a key of UNITS, or a compact date's pattern
    has_dates: bool = False

    @property
    def stepped(self) -> bool:
        """Whether the times only put rows in order, and say nothing of the calendar."""
        return (self.time_format or self.numbering) == "step"

    def read(
        self, cells: pa.Array, numbers: Callable[[pa.Array], Parsed], order: Callable[[], str]
    ) -> Moments:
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
        values, wordy = numbers(cells) if _may_hold_numbers(cells) else _no_numbers(cells)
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
            hint = f"; if the column was misread, --time-format takes {other}"
        return Moments(micros, bad, hint)

    def _from_timestamps(self, stamps: pa.Array) -> Moments:
        wall = stamps.cast(pa.int64()).fill_null(NO_TIME).to_numpy()
        valid = (wall >= EARLIEST) & (wall <= LATEST)
        micros = np.where(valid, wall, NO_TIME)
        if stamps.type.tz is None and self.zone is not dt.UTC:
            micros[valid] = as_micros_array(wall[valid].view("M8[us]"), self.zone)
        self.has_dates |= bool(valid.any())
        return Moments(micros, ~valid & as_mask(stamps.is_valid()))

    def _from_text(self, cells: pa.Array, parse: Callable[[str], dt.datetime]) -> Moments:
        texts, codes = factorised(cells)
        micros, bad, hint = np.full(len(texts), NO_TIME), np.zeros(len(texts), bool), ""
        for index, text in enumerate(texts):
            try:
                micros[index] = as_micros(parse(text), self.zone)
                self.has_dates = True
            except (ValueError, OverflowError) as error:
                bad[index] = not means_missing(text)
                if isinstance(error, UnknownZoneError) and bad.argmax() == index:
                    hint = f"; name the zone that uses {quoted(error)} with --timezone"
        return Moments(micros[codes], bad[codes], hint)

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
            raise LogError(
                f"the time column holds numbers such as {middle:.10g}, which are not clearly "
                "dates, so a duration cannot be the period. Say what they are with --time-format "
                "(s or ms since 1970, excel for a spreadsheet's day numbers, or a pattern such "
                "as %Y%m), or leave out --period to make each distinct number a period"
            )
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


def _may_hold_numbers(cells: pa.Array) -> bool:
    if not is_text(cells):
        return True
    dates = as_mask(pc.match_substring_regex(cells, r"\d[-/:]\d"))
    others = cells.filter(~dates).drop_null()
    return any(not means_missing(text) and not is_truth(text) for text in map(str, others))


def _no_numbers(cells: pa.Array) -> Parsed:
    return Parsed(np.full(len(cells), np.nan), as_mask(cells.is_valid()))
