"""The ledgers of one store. One thread does all their work, in the order that it was asked for."""

import concurrent.futures
import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .._monitors.base import BaseMonitor
from .._monitors.saving.files import claimed
from .._monitors.saving.migrations import StateFileError
from .._monitors.saving.storage import damage_to
from .._values.checks import BadRowsError, Notices
from .bodies import LONGEST_NAME, MOST_MONITORS, Posted, RefusalError, posted
from .config import ServiceConfig, agreed
from .sqlite_store import index_births
from .store import MOST_UNSENT, Store, StoredMonitor
from .stored_ledger import StoredLedger
from .webhook import event_body

_Result = TypeVar("_Result")
_VERBS: dict[str, Callable[[StoredLedger, Posted], int]] = {
    "predictions": StoredLedger.record,
    "y": StoredLedger.label,
    "losses": StoredLedger.update,
}
_MOST_DEBT = 2.0  # seconds that a restart may spend on the journal
_PAUSE = 5.0  # seconds before chores that failed are tried again
# What a full disk, or a monitor at its memory budget, raises.
FAILURES = (sqlite3.Error, MemoryError, OSError, ValueError)


class Service:
    """Call the methods that use the store through `submit`."""

    def __init__(self, store: Store, config: ServiceConfig, *, posting: bool) -> None:
        self.store, self.config, self._posting = store, config, posting
        self.monitors: dict[str, BaseMonitor] = {}  # for readers
        # Each is None until it is loaded.
        self._ledgers: dict[str, StoredLedger | None] = dict.fromkeys(store.names())
        self._worker = concurrent.futures.ThreadPoolExecutor(1, "stream_assess store")
        self._zone, self._notices = config.clock.zone, Notices()
        self._most_debt, self._not_before = _MOST_DEBT, 0.0
        for name in self._ledgers:
            self._ledger(name)

    def submit(
        self, job: Callable[..., _Result], *arguments: Any
    ) -> concurrent.futures.Future[_Result]:
        return self._worker.submit(job, *arguments)

    def _ledger(self, name: str) -> StoredLedger:
        ledger = self._ledgers.get(name) or StoredLedger(self.store, self.config, name)
        if name in self._ledgers:
            self._publish(ledger)
        return ledger

    def _publish(self, ledger: StoredLedger) -> None:
        self._ledgers[ledger.name] = ledger
        if ledger.stored:
            self.monitors[ledger.name] = ledger.stored.monitor

    def write(self, name: str, field: str, body: bytes) -> dict[str, int]:
        """Take a request's rows for good, or raise and take none."""
        self._check(name, field)
        rows = posted(body, field, self._zone)
        if not rows.ids:
            return {"taken": 0, "ignored": 0}
        with self._changing(ledger := self._ledger(name)):
            taken = _VERBS[field](ledger, rows)
        return {"taken": taken, "ignored": len(rows.ids) - taken}

    def _check(self, name: str, field: str) -> None:
        if not 0 < len(name) <= LONGEST_NAME:
            raise RefusalError(422, f"a monitor's name has 1 to {LONGEST_NAME} characters")
        if name not in self._ledgers and len(self._ledgers) >= MOST_MONITORS:
            raise RefusalError(422, f"there would be over {MOST_MONITORS} monitors, the limit")
        if self.config.metric and field == "losses":
            raise RefusalError(422, "with --metric it takes predictions and labels, not losses")
        if self.config.higher_is_better and field != "losses":
            raise RefusalError(422, "with --higher-is-better it takes only scores, as losses")

    @contextlib.contextmanager
    def _changing(self, ledger: StoredLedger) -> Iterator[None]:
        """Memory changes first, so that events are committed with their cause."""
        try:
            with self.store.transaction():
                yield
                ledger.save()
                self._keep_events(ledger)
        except BadRowsError:
            raise
        except BaseException:
            if ledger.name in self._ledgers:  # memory may be ahead of the store
                self._ledgers[ledger.name] = None
                self._ledger(ledger.name)
            raise
        self._publish(ledger)

    def _keep_events(self, ledger: StoredLedger) -> None:
        if ledger.events and self._posting:
            lost = self.store.keep_unsent(event_body(ledger.name, event) for event in ledger.events)
            message = f"the webhook is over {MOST_UNSENT:,} events behind; the oldest was dropped"
            self._notices.note_many("unsent", lost, message)
        ledger.events.clear()

    def standing(self, name: str | None) -> dict[str, Any]:
        if name is None:
            return {name: self.standing(name) for name in self._ledgers}
        if name not in self._ledgers:
            raise RefusalError(404, f"no monitor is named {name!r}")
        return self._ledger(name).standing()

    def remove(self, model: str) -> int:
        """From every monitor that has it, whose number this returns."""
        found = [pair for pair in self._monitored() if model in pair[1].monitor.models]
        for ledger, stored in found:
            if not (others := [name for name in stored.monitor.models if name != model]):
                raise ValueError(f"{model!r} is the only model of {ledger.name!r}")
            with self._changing(ledger):
                stored.set_models(others)
        return len(found)

    def _monitored(self) -> list[tuple[StoredLedger, StoredMonitor]]:
        return [
            (ledger, ledger.stored) for ledger in map(self._ledger, self._ledgers) if ledger.stored
        ]

    def do_chores(self) -> None:
        """Close the periods that are over, and keep the journal short."""
        if time.monotonic() < self._not_before:
            return
        try:
            monitored = self._monitored()
            for ledger, stored in monitored:
                if kind := stored.overdue:
                    with self._changing(ledger):
                        stored.close(kind)
            if sum(stored.debt for _, stored in monitored) > self._most_debt:
                self._keep_checkpoint(max(monitored, key=lambda pair: pair[1].debt)[1])
        except FAILURES as error:
            self.note_failure(error)
            self._not_before = time.monotonic() + _PAUSE

    def _keep_checkpoint(self, stored: StoredMonitor) -> None:
        start = time.perf_counter()
        with self.store.transaction():
            stored.keep_checkpoint()
        # A very large monitor is not to spend most of its time on being saved.
        stored.debt, self._most_debt = 0.0, max(_MOST_DEBT, 3 * (time.perf_counter() - start))

    def note_failure(self, error: Exception) -> None:
        self._notices.note(type(error).__name__, "the store could not take a change: %s", error)

    def stop(self) -> None:
        """Finish what was asked. Then save each monitor, so that the next start replays nothing."""
        self._worker.shutdown()
        try:
            for _, stored in self._monitored():
                if stored.debt:
                    self._keep_checkpoint(stored)
        except FAILURES as error:  # the journal still holds it all
            self.note_failure(error)


@contextlib.contextmanager
def opened_service(path: Path, given: Mapping[str, Any], *, posting: bool) -> Iterator[Service]:
    """`given` are the options that the user has set."""
    with claimed(path, "store", "serve"), contextlib.ExitStack() as stack:
        try:
            store = stack.enter_context(contextlib.closing(Store(path)))
            stored = store.options()
        except (sqlite3.Error, StateFileError) as error:
            raise StateFileError(f"cannot open {path} as a store: {error}") from None
        config = agreed(stored, given)
        try:
            store.keep_options(config.as_json())
            if config.max_age:
                index_births(store.database)
            with damage_to(path, "store"):
                service = Service(store, config, posting=posting)
        except sqlite3.Error as error:
            raise StateFileError(f"cannot use {path}: {error}") from None
        stack.callback(service.stop)
        yield service
