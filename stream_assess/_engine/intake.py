"""The buffer between single samples and the kernels.

A call into a kernel costs more than a sample should, so rows are packed here and handed over when
a period ends or the buffer fills.
"""

import struct
from typing import Any

import numpy as np

from .._kernels.entries import WAIT
from .._kernels.layout import NO_TIME, STAGE_ROWS, UNLIMITED
from .._kernels.misdating import MOST_MISDATED
from .._values.clock import Clock
from .._values.inputs import as_row
from .engine import Engine, Rows

UNPACKABLE = (struct.error, OverflowError)  # a None, a huge integer, or a mistake to name


class Intake:
    """Any row can go through `add`. But while `spare` is above 0, an untimed row with no weight
    need only be packed, appended to `waiting` and taken off `spare`; at 0, `flush` is due."""

    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine, self._count, self._timed = engine, clock.count, clock.timed
        models = len(engine.names)
        self.pack = struct.Struct(f"{models}d").pack
        self.waiting: list[bytes] = []
        self._buffer = bytearray(STAGE_ROWS * models * 8)
        self._rows = Rows(
            np.frombuffer(self._buffer).reshape(STAGE_ROWS, models),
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
        self._room = self.spare = 0

    def _catch_up(self) -> None:
        header = self._engine.state.header[0]
        self.newest_time, rows = int(header["newest_time"]), header["open_rows"]
        self._newest_key = self._crept_key = int(header["open_key"]) - (not rows)
        if 0 < rows <= MOST_MISDATED:
            self._crept_key = int(header["crept_key"])

    def add(self, losses: Any, w: float, key: int, time: int) -> bool:
        """Take one row, or raise and take nothing. Returns whether the engine has moved on."""
        if not self.spare:
            self._room = self._engine.reserve(1)
            self._plan()
        row, kind = len(self.waiting), type(losses)
        if kind is not list and kind is not tuple:
            losses = as_row(losses, self._engine.positions)
        try:
            self.waiting.append(self.pack(*losses))
        except UNPACKABLE:
            self.waiting.append(self.pack(*as_row(losses, self._engine.positions)))
        self.spare -= 1
        if w != 1:
            self._weights[row], self._weighted = w, True  # type: ignore[call-overload]
        if time != NO_TIME:  # an earlier row's time may stay behind: only the newest counts
            self._keys[row], self._times[row] = key, time
            if time > self.newest_time:
                self.newest_time = time
        # A row that opens a period must close the last, and one that creeps up on the open period
        # may show that its time was a mistake.
        moving = self._timed and key > self._crept_key and key != self._newest_key
        if self.spare and not moving:
            return False
        self.flush()
        return True

    def _plan(self) -> None:
        """Decide how many rows may wait, such that handing them over cannot be refused."""
        # Any timed row may be the first of some past period.
        limit = self._room if self._timed else self._until_close
        self.spare = 0 if self._room < 1 else limit if limit < STAGE_ROWS else STAGE_ROWS

    def flush(self, order: int = WAIT) -> None:
        packed, rows = b"".join(self.waiting), len(self.waiting)
        self._buffer[: len(packed)] = packed
        self.waiting.clear()
        self._room -= rows if self._timed else 1
        self._until_close = self._until_close - rows or self._count
        self._plan()
        try:
            self._engine.run(self._rows, rows, order)
        finally:
            if self._weighted:
                self._rows.weights[:rows], self._weighted = 1.0, False
            if self._timed:
                self._catch_up()
