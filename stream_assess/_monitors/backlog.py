"""The ledger as river's matcher subclasses it."""

from collections.abc import Hashable
from typing import Any

from .._scoring.scorer import LossFunction
from .ledger_core import Counted as _Counted
from .ledger_core import MemoryLedger, check_id
from .pace import Age, as_age
from .pending import MAX_PENDING as MAX_PENDING
from .pending import Entry, MemoryStore
from .saving.ledgers import pickled_fields
from .saving.migrations import Contents, pickled


class Backlog(MemoryLedger):
    _own_ids: tuple[type, ...] = ()

    def __init__(
        self,
        monitor: Any,
        loss: str | LossFunction,
        max_pending: int = MAX_PENDING,
        max_age: Age = None,
    ) -> None:
        super().__init__(monitor, loss, MemoryStore(max_pending, as_age(max_age)))
        self._link()

    def _link(self) -> None:
        store = self.store
        self.entries, self.labelled = store.entries, store.labelled
        self.max_pending, self.max_age = store.max_pending, store.max_age
        store.remove = self.release  # type: ignore[method-assign]

    @property
    def pending(self) -> int:
        return len(self.entries)

    def hold(self, sample_id: Hashable, entry: Entry) -> None:
        if not isinstance(sample_id, self._own_ids):
            check_id(sample_id)
        super().hold(sample_id, entry)

    def settle(self, sample_id: Hashable, y: Any, t: Any, w: float | None) -> None:
        self.label(sample_id, y, t, w)

    def release(self, sample_id: Hashable) -> None:
        del self.entries[sample_id]

    def remember(self, sample_id: Hashable) -> None:
        self.store.remember(sample_id)

    def restore(self, fields: dict[str, Any]) -> None:
        super().restore(fields)
        self._link()

    def __getstate__(self) -> tuple[Any, ...]:
        with self.core.lock:
            fields = self.capture() | {"monitor": self.monitor, "loss": self.loss}
        return pickled(Contents(fields, {}))

    def __setstate__(self, state: tuple[Any, ...] | dict[str, Any]) -> None:
        fields = pickled_fields(state)
        type(self).__init__(self, fields["monitor"], fields["loss"])
        self.restore(fields)


class Counted(_Counted):
    _ledger: Backlog

    @property
    def pending(self) -> int:
        """How many predictions wait for a label."""
        return self._ledger.pending
