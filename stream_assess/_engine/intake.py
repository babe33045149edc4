"""The buffer between single samples and the kernels.

A call into a kernel costs more than a sample should, so rows are packed here and handed over when
a period ends or the buffer fills.
"""

import struct
import sysconfig
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from .._kernels.layout import NO_TIME, STAGE_ROWS, UNLIMITED
from .._kernels.misdating import MOST_MISDATED
from .._kernels.stepping import WAIT
from .._values.clock import TEN_YEARS, Clock, refuse_leap
from .._values.inputs import as_row
from .._values.segment_names import SegmentName
from .engine import Engine, Rows
from .journal import Plan, storing
from .segments import Segments

UNPACKABLE = (struct.error, OverflowError)  # a None, a huge integer, or a mistake to name
UNUSUAL = (*UNPACKABLE, KeyError, TypeError, ValueError, RuntimeWarning)
REAL = (float, np.float64)  # a sum of these kinds is the quickest proof that its terms are numbers
_ONE_THREAD_AT_A_TIME = not sysconfig.get_config_var("Py_GIL_DISABLED")


class Intake:
    """Any row can go through `add`, under the lock. But the usual row costs less than the lock.

    So a call may end with `offer_places`. Until the lock is next taken, `idle` is then true, and a
    row with no weight need only be packed and appended to `waiting`, if it takes one from `free`.
    A timed row must lie from `since` to before `until`, and put its time in `times[last - free]`.
    A row of predictions puts its label in `labels` likewise, and will be scored by `loss`.
    The test and those changes must be one line, in which no call returns before the end. Neither
    a thread, a signal nor a debugger can split that. A `with` of the lock is one line too, or a
    debugger could raise between the block and the lock's release.
    """

    def __init__(self, engine: Engine, clock: Clock, segments: Segments) -> None:
        self._segments, self.packers = segments, segments.packers
        self._engine, self._count, self._timed = engine, clock.count, clock.timed
        self._clock, self._stretch = clock, (0, 0, 0)  # a key, and times known to have it
        self.positions, self.by_name = engine.positions, itemgetter(*engine.names)
        # The length of a dict that `by_name` can read. With one name it would give no tuple.
        self.width = len(engine.names) if engine.names[1:] else -1
        columns = len(engine.names) + engine.labelled
        self.steps, self._row_bytes = engine.journal.steps, 8 + columns * 8
        # Each row begins with its segment's number.
        self.pack = struct.Struct(f"8x{columns}d").pack
        self._pack_numbered = struct.Struct(f"q{columns}d").pack
        self.waiting: list[bytes] = []
        self._buffer = memoryview(bytearray(STAGE_ROWS * self._row_bytes))  # quicker to write to
        self._numbers = np.frombuffer(self._buffer, np.int64)[:: 1 + columns]
        self._rows = Rows(
            np.frombuffer(self._buffer).reshape(STAGE_ROWS, 1 + columns)[:, 1:],
            np.ones(STAGE_ROWS),
            np.zeros(STAGE_ROWS, np.int64),
            np.full(STAGE_ROWS, NO_TIME),
        )
        self._weights, self._keys, self.times = (column.data for column in self._rows[1:])
        self.loss: Callable[[Any, Any], Any] | None = None  # of predictions and labels
        self._labels = np.full((STAGE_ROWS, 1), np.nan)
        self.labels: Any = self._labels.ravel().data
        self._marked = self._timed  # whether every row must give its weight and time
        self.idle: bool | None = False
        self.free = self.last = self.since = self.until = 0
        self.resume()

    def resume(self) -> None:
        """Take up from wherever the engine now is."""
        header = self._engine.state.header[0]
        self._catch_up()
        self._until_close = self._count - int(header["open_rows"]) if self._count else UNLIMITED
        self._room = self._most = self.most_plain = 0

    def _catch_up(self) -> None:
        header = self._engine.state.header[0]
        self._handed_time, rows = int(header["newest_time"]), int(header["open_rows"])
        self._safe_time = self._handed_time + TEN_YEARS
        self._open_key = int(header["open_key"]) if rows else None
        self._newest_key = self._crept_key = int(header["open_key"]) - (not rows)
        if 0 < rows <= MOST_MISDATED:
            self._crept_key = int(header["crept_key"])

    @property
    def newest_time(self) -> int:
        return max([self._handed_time, *self.times[: len(self.waiting)]])

    @property
    def filled(self) -> int:
        """The rows that a counted period holds so far."""
        return self._count - self._until_close + len(self.waiting)

    def check_time(self, time: int, newest: int = NO_TIME) -> None:
        """Refuse a leap past both the rows so far and `newest`."""
        if time > self._safe_time and time > newest + TEN_YEARS:
            refuse_leap(time, max(newest, self.newest_time))

    def values_of(self, row: Any) -> Sequence[Any]:
        """As `as_row`, but quicker for a dict of all the models."""
        try:
            named = type(row) is dict and len(row) == self.width
            if named and type(sum(values := self.by_name(row), 0.0)) in REAL:
                return values  # type: ignore[no-any-return]
        except UNUSUAL:
            pass
        return as_row(row, self.positions)

    def add(
        self, losses: Any, w: float, time: int, steps: Plan = (), segment: SegmentName | None = None
    ) -> None:
        """Take one row and these steps with it, or raise and do neither."""
        self.idle = False
        if time > self._safe_time:
            self.check_time(time)
        if not self._most:
            self._plan(self._engine.reserve(1), self._until_close)
        if type(losses) is not list and type(losses) is not tuple:
            losses = self.values_of(losses)
        pack = self.pack if segment is None else self.packers.get(segment)
        if pack is None:
            pack, admitting = self._packing(segment)
            steps = *steps, *admitting
        try:
            packed = pack(*losses)
        except UNPACKABLE:
            packed = pack(*as_row(losses, self.positions))
        # What is written beside the row counts only once the row waits. If it never does, the
        # next row overwrites it.
        row = len(self.waiting)
        last = row + 1 >= self._most
        if self._timed:
            key, start, end = self._stretch
            if not start <= time < end:
                key, _, _ = self._stretch = self._clock.stretch(time)
            self._keys[row] = key
            if key != self._open_key:
                # A row that opens a period must close the last, and one that creeps up on the open
                # period may show that its time was a mistake. Any other may begin a past period.
                moving = key > self._crept_key and key != self._newest_key
                last = last or moving or row + 1 >= self._room
        elif not self._marked and (w != 1.0 or time != NO_TIME):
            self._marked, self.most_plain = True, 0
        if self._marked:
            self._weights[row], self.times[row] = w, time  # type: ignore[call-overload]
        if steps:
            put = storing(self.waiting, slice(row, None), (packed,))
            self._engine.journal.commit(*steps, *((put, self.flushing) if last else (put,)))
        elif last:
            self.flush(packed)
        else:
            self.waiting.append(packed)

    def add_packed(self, packed: bytes) -> bool:
        """Take a row with no time or weight, unless that needs `add`. Returns whether it did."""
        self.idle, steps = False, self.steps
        most = 0 if steps else self.most_plain
        alone = not (self._segments.engines or self._engine.followers)
        if most == 1 == self._count and self._room > 1 and alone:
            # The row is a period, so this is most of its cost: `commit`, spelled out.
            self._buffer[: self._row_bytes], self._room = packed, self._room - 1
            step = partial(self._engine.advance, [], self._rows, 0, 1, WAIT)
            steps.append(step)
            following = step()
            if steps:  # a signal's handler may have finished it
                steps[:1] = following
            if steps:
                self._engine.journal.finish()
            return True
        if 0 < most <= len(self.waiting) + 1:
            self.flush(packed)
        elif most:
            self.waiting.append(packed)
        if most > 1:
            self.offer_places()
        return most > 0

    def offer_places(self, most: int = STAGE_ROWS) -> None:
        """This must be the last thing that is done under the lock."""
        self.idle = None  # unless a signal's handler comes between, and makes the offer stale
        (key, self.since, until), taken = self._stretch, len(self.waiting)
        full = self._most if self._timed and key == self._open_key else self.most_plain
        self.last = min(full - 1, taken + most)
        self.free, self.until = max(self.last - taken, 0), min(until, self._safe_time)
        if self._timed and self.free:
            self._rows.keys[taken:], self._rows.weights[taken:] = key, 1.0
        self.idle = self.idle is None and _ONE_THREAD_AT_A_TIME

    def _packing(self, segment: Any) -> tuple[Callable[..., bytes], Plan]:
        [number], steps = self._segments.numbering([segment])
        pack = partial(self._pack_numbered, number)
        return pack, (*steps, storing(self.packers, segment, pack)) if number else ()

    def _plan(self, room: int, until_close: int) -> None:
        """Decide how many rows may wait, such that handing them over cannot be refused."""
        self._room, self._until_close = room, until_close
        most = 0 if room < 1 else until_close if until_close < STAGE_ROWS else STAGE_ROWS
        self.most_plain, self._most = 0 if self._marked else most, most

    def flush(self, last: bytes = b"") -> None:
        """Hand over the rows that wait, and then this packed one."""
        journal = self._engine.journal
        journal.finish()
        journal.commit(*self.flushing(WAIT, last))

    def flushing(self, order: int = WAIT, last: bytes = b"") -> Plan:
        packed = b"".join(self.waiting) + last
        return (partial(self._hand_over, [], packed, order, self._room, self._until_close),)

    def _hand_over(
        self, outcome: list[Any], packed: bytes, order: int, room: int, until_close: int
    ) -> Plan:
        size = len(packed)
        rows = size // self._row_bytes
        self._buffer[:size] = packed
        self.waiting.clear()
        if self.loss:
            table, labels = self._rows.losses[:rows], self._labels[:rows]
            np.copyto(table, self.loss(table, labels), where=labels == labels)
        if rows == self._count == self._most and room > 1:  # the plan holds for the next period
            self._room = room - 1
        else:
            self._plan(room - (rows if self._timed else 1), until_close - rows or self._count)
        following = self._engine.advance(outcome, self._rows, 0, rows, order)
        if self._engine.followers:
            following = *following, *self._engine.passing_on(self._rows, rows, order)
        if (segments := self._segments).engines:
            if rows == 1 == self._count:
                taking = partial(segments.taking_one, self._rows, self._numbers.item(0))
            else:
                taking = partial(segments.taking, self._rows, rows, self._numbers)
            following = *following, taking
        return (*following, self._tidy) if self._marked or self.loss else following

    def _tidy(self) -> None:
        if self.loss:
            self._labels.fill(np.nan)
        if self._marked:
            self._catch_up()
        if self._marked and not self._timed:
            self._rows.weights.fill(1.0)
            self._rows.times.fill(NO_TIME)
            self._marked, self.most_plain = False, self._most
