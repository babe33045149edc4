"""Which period each sample belongs to, and where the stream is."""

import datetime as dt
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.layout import NO_TIME, UNLIMITED, Floats, Integers
from .._kernels.watermark import CREEP, FAR, GO_BACK, IN_ORDER, SHOW_LATE, backlog_size
from .._values.inputs import Segmented, constant, index_times, row_time
from .._values.times import LATEST, Clock, as_datetime, as_micros, now, times_of_samples
from .engine import Engine, Rows

_PROBES = 16  # times in a batch, that tell which way it runs
_backlog_size = getattr(backlog_size, "py_func", backlog_size)


class Position(NamedTuple):
    """How far an engine has got."""

    key: int  # of the open period
    filled: int  # rows in it
    samples: int  # in closed periods


class Periodizer:
    """Gives each sample a time and a key, which grows from period to period.

    The kernels close a period when a row has a greater key, or when a counted period is full.
    They also keep the watermark, and stop at a row where it calls for a turn.
    """

    def __init__(self, clock: Clock, engine: Engine) -> None:
        self.clock, self.timed, self.count = clock, clock.timed, clock.count
        self._engine, self._stretch = engine, (0, 0, 0)  # a key, and times known to have it
        self._far = FAR * int(clock.keys(clock.micros) - clock.keys(0)) if clock.micros else FAR
        for follower in engine.followers:
            follower.state.header["led"] = 1
        self.catch_up()

    def catch_up(self) -> None:
        """Take up from wherever the engine now is."""
        header = self._engine.state.header[0]
        self.filled, key = int(header["open_rows"]), int(header["open_key"])
        self.present_key = key  # which the next row gets, unless periods are timed
        self._newest_key = key if self.filled else key - 1
        self.open_key = key if self.filled else None  # whose rows cannot change the answer
        self._looked = False
        if self.timed and (header["late_rows"] or header["streak"]):
            self._look_ahead()

    def _look_ahead(self) -> None:
        """The fewest moves, forward steps or rows after which a turn or a warning may be due."""
        header, self._looked = self._engine.state.header[0], True
        backlog = _backlog_size(int(header["samples"]), int(header["periods"]))
        self._room, self._run_end = backlog - int(header["late_rows"]), 0
        self._moves = IN_ORDER - abs(int(header["streak"]))
        self._steps = CREEP - int(header["watermark_steps"])
        self._last_key, self._watermark = int(header["stage_key"]), int(header["watermark_key"])
        if self._moves <= 0 or self._room <= 0:  # at the next move, even to the open period
            self.open_key, self._moves, self._room = None, 0, UNLIMITED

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

    def place(self, time: int) -> int:
        """One sample's key."""
        key, start, end = self._stretch
        if self.timed and not start <= time < end:
            key, _, _ = self._stretch = self.clock.stretch(time)
        return key

    def place_many(self, t: Any, samples: int) -> tuple[Integers, Integers]:
        """Keys and times, from no time, one for all samples, or one for each."""
        if isinstance(t, str) or not isinstance(t, Iterable):
            time = self.time_of(t)
            key = int(self.clock.keys(time)) if self.timed else 0
            return constant(key, samples), constant(time, samples)
        times = times_of_samples(t, samples, self.clock.zone)
        return self.keys(times), times

    def keys(self, times: Integers) -> Integers:
        return self.clock.keys(times) if self.timed else constant(0, len(times))  # type: ignore[no-any-return]

    def moves_on(self, key: int, waiting: int) -> bool:
        """Whether a row may change the answer, if it comes after so many that have yet to."""
        if key > self._newest_key:
            return True
        if not self._looked:
            self._look_ahead()
        if waiting > self._run_end:  # rows of the open period came between, and ended any streak
            self._moves, self._last_key = IN_ORDER, self._newest_key
        moved, stepped = (
            key != self._last_key,
            self._watermark < key <= self._newest_key - self._far,
        )
        self._last_key, self._watermark, self._run_end = key, key, waiting + 1
        self._moves -= moved
        self._steps -= stepped
        due = (moved and self._moves <= 0) or (stepped and self._steps <= 0)
        return due or waiting + 1 >= self._room

    def turn_at(self, key: int, time: int) -> tuple[bool, bool]:
        """At a row where the engine stopped: whether to show late rows, and to go back to it."""
        header = self._engine.state.header[0]
        turn, header["turn"] = header["turn"], 0
        if turn & GO_BACK and self._is_present(key, time):
            header["streak"] = header["watermark_steps"] = header["late_majority"] = 0
            return True, True
        return bool(turn & SHOW_LATE), False

    def _is_present(self, key: int, time: int) -> bool:
        """Whether the stream has been here for longer than it was ahead."""
        fields = ["watermark_steps", "newest_time", "ledger_watermark"]
        steps, newest, watermark = self._engine.state.header[fields].item()
        predicted_ahead = watermark - time > newest - watermark
        return not predicted_ahead and steps >= CREEP + self._engine.periods_from(key)

    def end_backlog(self) -> None:
        """After a close by hand, which leaves nothing waiting."""
        header = self._engine.state.header[0]
        if self.timed and header["streak"] > 0:
            header["streak"] = 0

    def note_watermark(self, time: int) -> None:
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
        key, filled, _ = before
        if not self.timed:
            keys = key + (filled + np.arange(len(keys))) // (self.count or filled + len(keys) + 1)
            return key, keys, keys
        if not filled and len(opening := keys[keys >= key]):
            key = int(opening[0])
        return key, keys, np.maximum.accumulate(np.maximum(keys, key))

    def open_period_end(self) -> dt.datetime | None:
        header = self._engine.state.header[0]
        if not (self.timed and header["open_rows"]) or header["newest_time"] == NO_TIME:  # steps
            return None
        end = self.clock.end_after(int(header["newest_time"]))
        return as_datetime(min(end, LATEST), self.clock.zone)


def oldest_first(rows: Rows, segmented: Segmented | None) -> tuple[Rows, Segmented | None]:
    """A batch as it is, unless it runs from newest to oldest, as a query or an export may."""
    times = rows.times
    if len(times) < _PROBES or times[0] <= times[-1]:
        return rows, segmented
    steps = np.diff(times[np.linspace(0, len(times) - 1, _PROBES, dtype=int)])
    if (steps > 0).any() or np.count_nonzero(steps) < 2:  # one step back may follow a stray batch
        return rows, segmented
    order = times.argsort(kind="stable")
    rows = Rows._make(column[order] for column in rows)
    return rows, segmented and segmented._replace(codes=segmented.codes[order])
