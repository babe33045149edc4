"""A monitor whose every change is in the store's journal, and whose periods close by the clock.

Rows are kept as they were scored. A live change and a replayed one take the same path.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._engine.core import Core
from .._monitors.base import core_of, monitor_around
from .._monitors.ledger_core import Graded, add_graded
from .._monitors.saving.cores import capture, restore
from .._values.inputs import Segmented
from .._values.names import segment_from_json
from .store import Change, Store
from .terms import Terms

_SECONDS_A_BYTE = 2 / 2**25  # so that the journal stays short, however cheap its changes are


class StoredMonitor:
    """Changes are made within a transaction of the store. If that fails, load it anew."""

    def __init__(self, store: Store, book: int, terms: Terms, models: Sequence[str] = ()) -> None:
        """New if `models` are given, and otherwise as the store has it."""
        self._store, self._book, self._grace = store, book, terms.seconds_of_grace
        self.debt = 0.0  # seconds that a restart would spend on its journal
        self._stored = not models
        if contents := self._stored and store.checkpoint(book, 2 * terms.memory_budget):
            self.monitor = monitor_around(restore(contents, terms.memory_budget), terms.kind)
        else:
            self.monitor = terms.monitor(models)
        self.core, self._stirred = core_of(self.monitor), time.time()
        for change in store.changes(book):
            self._make(change)

    def set_models(self, models: Sequence[Any]) -> None:
        if not self._stored:
            self.keep_checkpoint()
        if tuple(models) != self.core.engine.names:
            self._change(Change({"kind": "models", "models": list(models)}))

    def close_period(self) -> None:
        self._change(Change({"kind": "close"}))

    def add(self, graded: Graded) -> None:
        rows = np.empty(len(graded.times), _row_type(graded.losses.shape[1]))
        rows["losses"], rows["weight"], rows["time"] = graded.losses, graded.weights, graded.times
        names, rows["segment"] = graded.segments or ((), -1)
        fields = {"segments": list(names), "vouched": graded.vouched, "delay": graded.delay}
        self._change(Change({"kind": "rows", **fields}, rows.tobytes()))

    def _change(self, change: Change) -> None:
        before, waiting = self.core.periodizer.position[:2], self.core.waiting()[0]
        self._make(change)
        self._store.keep_change(self._book, change)
        if self.core.periodizer.position[:2] != before or not waiting:
            self._stirred = time.time()

    def _make(self, change: Change) -> None:
        start = time.perf_counter()
        self.core.transact(_make_change, self.core, change)
        self.debt += time.perf_counter() - start + _SECONDS_A_BYTE * len(change.numbers)

    def keep_checkpoint(self) -> None:
        self._store.keep_checkpoint(self._book, capture(self.core))
        self._stored = True

    @property
    def overdue(self) -> bool:
        """Whether samples wait in a period that has been over, and quiet, for the grace."""
        if not self.core.timed:
            return False
        with self.core.lock:
            samples, _, end = self.core.waiting()
            over = end.timestamp() if end and not self.core.periodizer.blocks_late_rows() else 0
        return samples > 0 and time.time() >= max(self._stirred, over) + self._grace


def _row_type(columns: int) -> Any:
    fields = ("weight", "<f8"), ("time", "<i8"), ("segment", "<i8")
    return np.dtype([("losses", "<f8", (columns,)), *fields])


def _make_change(core: Core, change: Change) -> None:
    fields = change.fields
    if fields["kind"] == "close":
        core.close_period()
    elif fields["kind"] == "models":
        core.set_models(fields["models"])
    else:
        columns = len(core.engine.names) + core.engine.labelled
        rows = np.frombuffer(change.numbers, _row_type(columns))
        losses, weights, times, codes = (rows[name].copy() for name in rows.dtype.names or ())
        names: Any = list(map(segment_from_json, fields["segments"]))
        segments = Segmented(names, codes) if names else None
        graded = Graded(losses, weights, times, segments, fields["vouched"], fields["delay"])
        add_graded(core, graded)
