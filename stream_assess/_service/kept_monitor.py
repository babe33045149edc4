"""A monitor whose every change is in the store's journal, and whose periods close by the clock."""

import time
from collections.abc import Sequence

from .._kernels.misdating import FAR, LEAST_LEAP, MOST_MISDATED
from .._monitors.base import monitor_around
from .._monitors.grading import Grader
from .._monitors.saving.cores import capture, restore
from .._values.times import SECOND
from .changes import Change, change_of_models, make_change
from .store import Store
from .terms import Terms

_SECONDS_A_BYTE = 2 / 2**25  # so that the journal stays short, however cheap its changes are


class KeptMonitor(Grader):
    """Changes are made within a transaction of the store. If that fails, load it anew."""

    def __init__(self, store: Store, book: int, terms: Terms, models: Sequence[str] = ()) -> None:
        """New if `models` are given, and otherwise as the store has it."""
        self._store, self._book, self._grace = store, book, terms.seconds_of_grace
        self._length = terms.seconds_of_period
        self.debt = 0.0  # seconds that a restart would spend on its journal
        self._stored = not models
        if contents := self._stored and store.checkpoint(book, 2 * terms.memory_budget):
            monitor = monitor_around(restore(contents, terms.memory_budget), terms.kind)
        else:
            monitor = terms.monitor(models)
        super().__init__(monitor, terms.loss, terms.max_age)
        self._stirred = time.time()
        for change in store.changes(book):
            self._make(change)

    def set_models(self, models: Sequence[str]) -> None:
        if not self._stored:
            self.keep_checkpoint()
        if tuple(models) != self.core.engine.names:
            self.change(change_of_models(models))

    def change(self, change: Change) -> None:
        before, waiting = self._open_period(), self.core.waiting()[0]
        self._make(change)
        self._store.keep_change(self._book, change)
        if self._open_period() != before or not waiting:
            self._stirred = time.time()

    def _make(self, change: Change) -> None:
        start = time.perf_counter()
        self.core.transact(make_change, self.core, change)
        self.debt += time.perf_counter() - start + _SECONDS_A_BYTE * len(change.numbers)

    def keep_checkpoint(self) -> None:
        self._store.keep_checkpoint(self._book, capture(self.core))
        self._stored = True

    def _open_period(self) -> object:
        return self.core.engine.state.header[["open_key", "open_rows"]].item()

    @property
    def overdue(self) -> bool:
        """Whether samples wait in a period that has been over, and quiet, for the grace."""
        if not self.core.timed:
            return False
        samples, _, end = self.core.locked(self.core.waiting)
        over = end.timestamp() if end and not self._blocks(end.timestamp() - time.time()) else 0
        return samples > 0 and time.time() >= max(self._stirred, over) + self._grace

    def _blocks(self, ahead: float) -> bool:
        """Whether samples wait behind a period of the future that the monitor will not doubt."""
        rows, late = self.core.engine.state.header[["open_rows", "late_rows"]].item()
        doubted = rows <= MOST_MISDATED and ahead > max(LEAST_LEAP / SECOND, FAR * self._length)
        return late > 0 and ahead > 2 * self._length and not doubted
