"""The buffer between single samples and the kernels.

A call into a kernel costs more than a sample should, so rows are packed here and handed over when
a period ends or the buffer fills.
"""

import struct
from functools import partial
from typing import Any

import numpy as np

from .._kernels.entries import WAIT
from .._kernels.layout import NO_TIME, STAGE_ROWS, UNLIMITED
from .._kernels.misdating import MOST_MISDATED
from .._values.clock import Clock
from .._values.inputs import as_row
from .engine import Engine, Rows
from .journal import Plan

UNPACKABLE = (struct.error, OverflowError)  # a None, a huge integer, or a mistake to name


class Intake:
    """Any row can go through `adding`. But while `most_plain` is above 0 and `steps` is empty, an
    untimed row with no weight need only be packed, and appended to `waiting`; or passed to
    `flush`, if it makes `most_plain` rows."""

    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine, self._count, self._timed = engine, clock.count, clock.timed
        columns = len(engine.names) + engine.labelled
        self.steps, self._width = engine.journal.steps, columns * 8
        self.pack = struct.Struct(f"{columns}d").pack
        self.waiting: list[bytes] = []
        self._buffer = memoryview(bytearray(STAGE_ROWS * self._width))  # quicker to write to
        self._rows = Rows(
            np.frombuffer(self._buffer).reshape(STAGE_ROWS, columns),
            np.ones(STAGE_ROWS),
            np.zeros(STAGE_ROWS, np.int64),
            np.full(STAGE_ROWS, NO_TIME),
        )
        self._weights, self._keys, self._times = (column.data for column in self._rows[1:])
        self._weighted = False
        self.resume()

    def resume(self) -> None:
        """Take up from wherever the engine now is."""
        header = self._engine.state.header[0]
        self._catch_up()
        self._until_close = self._count - int(header["open_rows"]) if self._count else UNLIMITED
        self._room = self._most = self.most_plain = 0

    def _catch_up(self) -> None:
        header = self._engine.state.header[0]
        self.newest_time, rows = int(header["newest_time"]), header["open_rows"]
        self._newest_key = self._crept_key = int(header["open_key"]) - (not rows)
        if 0 < rows <= MOST_MISDATED:
            self._crept_key = int(header["crept_key"])

    def adding(self, losses: Any, w: float, key: int, time: int) -> Plan:
        """The steps that take one row, unless it is refused."""
        if not self._most:
            self._plan(self._engine.reserve(1), self._until_close)
        if type(losses) is not list and type(losses) is not tuple:
            losses = as_row(losses, self._engine.positions)
        try:
            packed = self.pack(*losses)
        except UNPACKABLE:
            packed = self.pack(*as_row(losses, self._engine.positions))
        row = len(self.waiting)
        put = partial(self._put, row, packed, w, key, time)
        # A row that opens a period must close the last, and one that creeps up on the open period
        # may show that its time was a mistake.
        moving = self._timed and key > self._crept_key and key != self._newest_key
        return (put, self.flushing) if moving or row + 1 >= self._most else (put,)

    def _put(self, row: int, packed: bytes, w: float, key: int, time: int) -> None:
        self.waiting[row:] = (packed,)
        if w != 1:
            self._weights[row], self._weighted = w, True  # type: ignore[call-overload]
        if time != NO_TIME:  # an earlier row's time may stay behind: only the newest counts
            self._keys[row], self._times[row] = key, time
            if time > self.newest_time:
                self.newest_time = time

    def _plan(self, room: int, until_close: int) -> None:
        """Decide how many rows may wait, such that handing them over cannot be refused."""
        self._room, self._until_close = room, until_close
        # Any timed row may be the first of some past period.
        limit = room if self._timed else until_close
        most = 0 if room < 1 else limit if limit < STAGE_ROWS else STAGE_ROWS
        self.most_plain, self._most = 0 if self._timed else most, most

    def flush(self, last: bytes = b"") -> None:
        """Hand over the rows that wait, and then this packed one."""
        steps = self.steps
        if steps:
            self._engine.journal.finish()
        # This is `commit(*flushing())` spelled out, since a period may hold a single sample.
        packed = b"".join(self.waiting) + last if self.waiting else last
        step = partial(self._hand_over, [], packed, WAIT, self._room, self._until_close)
        steps.append(step)
        if not step() and steps:
            del steps[0]
        else:
            self._engine.journal.finish()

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
        return (*following, self._tidy) if self._weighted or self._timed else following

    def _tidy(self) -> None:
        if self._weighted:
            self._rows.weights[:], self._weighted = 1.0, False
        if self._timed:
            self._catch_up()
