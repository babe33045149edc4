"""The buffer between single samples and the kernels.

A call into a kernel costs more than a sample should, so rows are packed here and handed over when
a period ends or the buffer fills. A sample counts from the moment that its bytes are appended.
"""

import struct
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._kernels.layout import NO_TIME, STAGE_ROWS
from .._kernels.stepping import WAIT
from .._values.inputs import as_row, as_weight
from .engine import Engine, Rows
from .guard import Guard
from .periodizer import Periodizer
from .segments import Segments

UNIT_WEIGHT = 1.0  # the default for `w`; this very object needs no checking

# A row begins with its weight, key, time and segment's number, and its losses follow.
_pack_head = struct.Struct("dqqq").pack
_PLAIN_HEAD = _pack_head(UNIT_WEIGHT, 0, NO_TIME, 0)
_FLOATS = (float, np.float64)


class Intake:
    """For one list of models. Every method needs the core's lock."""

    def __init__(
        self, engine: Engine, periodizer: Periodizer, segments: Segments, guard: Guard
    ) -> None:
        self._engine, self._periodizer, self._segments = engine, periodizer, segments
        self._guard, self._timed, self._names = guard, periodizer.timed, engine.names
        self._by_name, columns = itemgetter(*engine.names), len(engine.names) + engine.labelled
        self._pack = struct.Struct(f"{columns}d").pack
        # Its unit and further measures come last, once there can be any.
        extras = engine.width - columns if engine.measures or len(engine.state.clusters) else 0
        self._pack_extras, columns = struct.Struct(f"{extras}d").pack, columns + extras
        self._no_extras = self._pack_extras(*[0.0, *[np.nan] * extras][:extras])
        self.waiting: list[bytes] = []
        self._most = 0  # rows that may wait; 0 until the engine is known to have room
        # A flush copies the packed rows into this table, of which `_rows` are the columns.
        floats = np.zeros((STAGE_ROWS, 4 + columns))
        keys, times, self._numbers = floats[:, 1:4].view(np.int64).T
        self._rows = Rows(floats[:, 4:], floats[:, 0], keys, times)
        self._buffer = floats.data.cast("B")

    def add(self, losses: Any, t: Any, w: Any, segment: Any, extras: Any = None) -> None:
        """Take one sample as a user gave it, or raise and take nothing."""
        if len(self.waiting) >= self._most:
            self._make_room()
        try:
            row = self._pack(*(losses if type(losses) is list else self.values_of(losses)))
        except (struct.error, OverflowError):  # a None, a huge integer, or a mistake to name
            row = self._pack(*as_row(losses, self._engine.positions))
        row += self._pack_extras(*extras) if extras else self._no_extras
        if t is None and w is UNIT_WEIGHT and segment is None and not self._timed:
            self.waiting.append(_PLAIN_HEAD + row)
        else:
            time = self._periodizer.time_of(t, losses)
            self.waiting.append(self._head(time, as_weight(w), segment) + row)
        if len(self.waiting) >= self._most:
            self.flush()

    def prepared(
        self, losses: list[float], time: int, weight: float, segment: Any, extras: Any = None
    ) -> bytes:
        """The first half of `add`, which may refuse. Append this, and then `flush_if_due`."""
        if len(self.waiting) >= self._most:
            self._make_room()
        row = self._pack(*losses) + (self._pack_extras(*extras) if extras else self._no_extras)
        if time == NO_TIME and weight == UNIT_WEIGHT and segment is None:
            return _PLAIN_HEAD + row
        return self._head(time, weight, segment) + row

    def flush_if_due(self) -> None:
        if len(self.waiting) >= self._most:
            self.flush()

    def values_of(self, row: Any) -> Sequence[Any]:
        """As `as_row`, but quicker for a tuple, or a dict of all the models."""
        if type(row) is tuple:
            return row
        if type(row) is dict and len(row) == len(self._names):
            try:
                # Their sum is the quickest proof that they are real numbers.
                if type(sum(values := self._by_name(row), 0.0)) in _FLOATS:
                    return values  # type: ignore[no-any-return]
            except (KeyError, OverflowError, RuntimeWarning, TypeError, ValueError):
                pass
        return as_row(row, self._engine.positions)

    def _head(self, time: int, weight: float, segment: Any) -> bytes:
        periodizer = self._periodizer
        number = 0 if segment is None else self._segments.known_number(segment)
        key = periodizer.place(time)
        if self._timed and key != periodizer.open_key:  # it may begin a period, new or past
            if len(self.waiting) >= self._engine.room:
                self._make_room()
            if periodizer.moves_on(key, len(self.waiting)):
                self._most = len(self.waiting) + 1  # so that this row is handed over at once
        if number is None:  # a new segment
            with self._guard:
                number = self._segments.admit_one(segment)
        return _pack_head(weight, key, time, number)

    def _make_room(self) -> None:
        """Refuse now if need be, so that handing rows over never has to."""
        self.flush()
        self._engine.reserve(1)
        self.resume()

    def flush(self, order: int = WAIT) -> None:
        """Hand over the rows that wait, and then carry out `order`."""
        with self._guard:
            count, packed = len(self.waiting), b"".join(self.waiting)
            self.waiting.clear()
            if self._names is not self._engine.names:
                return  # a signal's handler changed the models while this row was being packed
            self._buffer[: len(packed)] = packed
            self._segments.feed(self._rows, count, self._numbers, order)
            self.resume()

    def resume(self) -> None:
        """Take up from wherever the engine now is."""
        periodizer = self._periodizer
        periodizer.catch_up()
        until_close = periodizer.count - periodizer.filled if periodizer.count else STAGE_ROWS
        self._most = min(until_close, STAGE_ROWS) if self._engine.room > 0 else 0
