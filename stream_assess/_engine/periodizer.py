"""Which period each sample belongs to, and which times are believed."""

import datetime as dt
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.layout import NO_TIME, Floats, Integers
from .._kernels.stepping import FAR, LEAST_LEAP, MOST_MISDATED
from .._values.inputs import constant, index_times, row_time
from .._values.times import (
    DAY,
    TEN_YEARS,
    Clock,
    as_datetime,
    as_micros,
    now,
    refuse_leap,
    refuse_leaps,
    times_of_samples,
)
from .engine import Engine


class Position(NamedTuple):
    """How far an engine has got."""

    key: int  # of the open period
    filled: int  # rows in it
    samples: int  # in closed periods


class Periodizer:
    """Gives each sample a time and a key, which grows from period to period.

    The kernels close a period when a row has a greater key, or when a counted period is full. A
    time over ten years past the watermark is refused here. One that is less far ahead opens a
    period, which `misdating` sets aside if the stream then goes on from where it was.
    """

    def __init__(self, clock: Clock, engine: Engine) -> None:
        self.clock, self.timed, self.count = clock, clock.timed, clock.count
        self._engine, self._stretch = engine, (0, 0, 0)  # a key, and times known to have it
        self.catch_up()

    def catch_up(self) -> None:
        """Take up from wherever the engine now is."""
        header = self._engine.state.header[0]
        self.watermark = int(header["newest_time"])  # the newest time that is believed
        self.filled, key = int(header["open_rows"]), int(header["open_key"])
        self.open_key = key if self.filled else None
        self._newest_key = key if self.filled else key - 1
        doubtful = 0 < self.filled <= MOST_MISDATED
        self._settled_key = int(header["watermark_key"]) if doubtful else self._newest_key

    @property
    def position(self) -> Position:
        header = self._engine.state.header[0]
        return Position(int(header["open_key"]), int(header["open_rows"]), int(header["samples"]))

    def time_of(self, t: Any, row: Any = None) -> int:
        """Where periods need a time and none is given, it is that of a pandas row, or else now."""
        if t is None and self.timed:
            t = row_time(row)
        if t is None:
            return now() if self.timed else NO_TIME
        return as_micros(t, self.clock.zone)

    def times_of(self, table: Any, t: Any) -> Any:
        """`t`, or else the times that index a pandas table, where periods need them."""
        return index_times(table) if t is None and self.timed else t

    def check(self, time: int, newest: int = NO_TIME) -> None:
        """Refuse a leap past both the watermark and `newest`."""
        if time > self.watermark + TEN_YEARS and time > newest + TEN_YEARS:
            refuse_leap(time, max(newest, self.watermark))

    def place(self, time: int) -> int:
        """One sample's key. Its time is believed from now on."""
        if time > self.watermark:
            self.check(time)
            self.watermark = time
        key, start, end = self._stretch
        if self.timed and not start <= time < end:
            key, _, _ = self._stretch = self.clock.stretch(time)
        return key

    def place_many(self, t: Any, samples: int) -> tuple[Integers, Integers]:
        """Keys and times, from no time, one for all samples, or one for each."""
        if isinstance(t, str) or not isinstance(t, Iterable):
            self.check(time := self.time_of(t))
            key = int(self.clock.keys(time)) if self.timed else 0
            return constant(key, samples), constant(time, samples)
        times = times_of_samples(t, samples, self.clock.zone)
        refuse_leaps(times, self.watermark)
        return self.keys(times), times

    def keys(self, times: Integers) -> Integers:
        """For times that are checked already."""
        return self.clock.keys(times) if self.timed else constant(0, len(times))  # type: ignore[no-any-return]

    def moves_on(self, key: int) -> bool:
        """Whether a row may change the answer, by closing the open period or setting it aside."""
        return key > self._settled_key and key != self._newest_key

    def vouch(self, time: int) -> None:
        """A label is not far ahead if the predictions have got as far."""
        self._engine.state.header["ledger_watermark"] = time

    def periods_among(self, keys: Integers) -> int:
        """The most periods that rows with these keys can begin."""
        if not self.timed:
            return len(keys) // (self.count or len(keys) + 1) + 1
        steps = np.diff(keys)
        return len(np.unique(keys)) if (steps < 0).any() else int(np.count_nonzero(steps)) + 1

    def usual_size(self) -> float:
        """The samples in a period; 0 if that is not known yet."""
        header = self._engine.state.header
        return self.count or header["samples"].item() / (header["periods"].item() or 1)

    def progress_over(self, times: Integers) -> tuple[Integers, Floats]:
        """Before each of some rows, the periods that will have closed, and their usual size."""
        (key, filled, samples), places = self.position, np.arange(len(times))
        if self.count:
            closes = (filled + places) // self.count
            return self._engine.periods + closes, constant(float(self.count), len(times))
        keys = self.keys(times)
        newest = np.maximum.accumulate(np.r_[key if filled else keys[0], keys])
        closes = np.r_[False, newest[1:-1] != newest[:-2]] & self.timed  # by the row before
        shown = samples + np.maximum.accumulate(closes * (filled + places - 1))
        periods = self._engine.periods + np.cumsum(closes)
        return periods, shown.clip(1) / periods.clip(1)

    def retrace(self, keys: Integers, before: Position) -> tuple[int, Integers, Integers]:
        """How rows that the engine has just run fell into periods.

        Gives the key that was open before them, each one's key, and that open after each.
        """
        (key, filled, _), engine = before, self._engine
        if not self.timed:
            keys = key + (filled + np.arange(len(keys))) // (self.count or filled + len(keys) + 1)
            return key, keys, keys
        # A key beyond the last has been set aside, and the period now open may be another.
        last = min(self.position.key, engine.newest_key + 1) if engine.aside else self.position.key
        believed = np.where(keys > last, min(key, keys.min(initial=last)), keys)
        if key > last or not filled:
            opening = believed if key > last else believed[believed >= key]
            key = int(opening[0]) if len(opening) else min(key, last)
        return key, keys, np.maximum.accumulate(np.maximum(believed, key))

    def open_period_end(self) -> dt.datetime | None:
        header = self._engine.state.header[0]
        if not (self.timed and header["open_rows"]):
            return None
        return as_datetime(self.clock.end_after(int(header["newest_time"])), self.clock.zone)

    def blocks_late_rows(self) -> bool:
        """Whether rows wait behind a period of the future that will never be set aside."""
        header, length = self._engine.state.header[0], self.clock.micros
        length = length or self.clock.months * 30 * DAY
        ahead = self.clock.end_after(int(header["newest_time"])) - now()
        doubted = header["open_rows"] <= MOST_MISDATED and ahead > max(LEAST_LEAP, FAR * length)
        return bool(header["late_rows"] and ahead > 2 * length and not doubted)
