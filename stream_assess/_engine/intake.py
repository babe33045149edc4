"""The buffer between single samples and the kernels.

A call into a kernel costs more than a sample should, so rows are packed here and handed over when
a period ends or the buffer fills.
"""

import struct
from collections.abc import Callable
from functools import partial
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


class Intake:
    """Any row can go through `add`. But while `most_plain` is above 0 and `steps` is empty, an
    untimed row with no weight need only be packed, and appended to `waiting`; or passed to
    `flush`, if it makes `most_plain` rows. A segment's row is packed by its own of `packers`."""

    def __init__(self, engine: Engine, clock: Clock, segments: Segments) -> None:
        self._segments, self.packers = segments, segments.packers
        self._engine, self._count, self._timed = engine, clock.count, clock.timed
        self._clock, self._stretch = clock, (0, 0, 0)  # a key, and times known to have it
        self.positions = engine.positions
        columns = len(engine.names) + engine.labelled
        self.steps, self._width = engine.journal.steps, 8 + columns * 8
        # Each row begins with its segment's number.
        self.pack = struct.Struct(f"8x{columns}d").pack
        self._pack_numbered = struct.Struct(f"q{columns}d").pack
        self.waiting: list[bytes] = []
        self._buffer = memoryview(bytearray(STAGE_ROWS * self._width))  # quicker to write to
        self._numbers = np.frombuffer(self._buffer, np.int64)[:: 1 + columns]
        self._rows = Rows(
            np.frombuffer(self._buffer).reshape(STAGE_ROWS, 1 + columns)[:, 1:],
            np.ones(STAGE_ROWS),
            np.zeros(STAGE_ROWS, np.int64),
            np.full(STAGE_ROWS, NO_TIME),
        )
        self._weights, self._keys, self._times = (column.data for column in self._rows[1:])
        self._marked = self._timed  # whether every row must give its weight and time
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
        return max([self._handed_time, *self._times[: len(self.waiting)]])

    def check_time(self, time: int, newest: int = NO_TIME) -> None:
        """Refuse a leap past both the rows so far and `newest`."""
        if time > self._safe_time and time > newest + TEN_YEARS:
            refuse_leap(time, max(newest, self.newest_time))

    def add(
        self, losses: Any, w: float, time: int, steps: Plan = (), segment: SegmentName | None = None
    ) -> None:
        """Take one row and these steps with it, or raise and do neither."""
        if time > self._safe_time:
            self.check_time(time)
        if not self._most:
            self._plan(self._engine.reserve(1), self._until_close)
        if type(losses) is not list and type(losses) is not tuple:
            losses = as_row(losses, self.positions)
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
            self._weights[row], self._times[row] = w, time  # type: ignore[call-overload]
        if steps:
            put = storing(self.waiting, slice(row, None), (packed,))
            self._engine.journal.commit(*steps, *((put, self.flushing) if last else (put,)))
        elif last:
            self.flush(packed)
        else:
            self.waiting.append(packed)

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
        steps = self.steps
        if steps:
            self._engine.journal.finish()
        # This is `commit(*flushing())` spelled out, since a period may hold a single sample.
        packed = b"".join(self.waiting) + last if self.waiting else last
        step = partial(self._hand_over, [], packed, WAIT, self._room, self._until_close)
        steps.append(step)
        following = step()
        if steps and following:
            steps[:1] = following
            self._engine.journal.finish()
        elif steps:  # a signal's handler may have finished it
            del steps[0]

    def flushing(self, order: int = WAIT) -> Plan:
        packed = b"".join(self.waiting)
        return (partial(self._hand_over, [], packed, order, self._room, self._until_close),)

    def _hand_over(
        self, outcome: list[Any], packed: bytes, order: int, room: int, until_close: int
    ) -> Plan:
        size = len(packed)
        rows = size // self._width
        self._buffer[:size] = packed
        self.waiting.clear()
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
        return (*following, self._tidy) if self._marked else following

    def _tidy(self) -> None:
        self._catch_up()
        if not self._timed:
            self._rows.weights.fill(1.0)
            self._rows.times.fill(NO_TIME)
            self._marked, self.most_plain = False, self._most
