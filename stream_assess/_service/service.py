"""The ledgers of one store. One thread does all their work, in the order that it was asked for."""

import bisect
import concurrent.futures
import contextlib
import contextvars
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._monitors.base import core_of
from .._monitors.saving.files import claimed
from .._monitors.saving.migrations import StateFileError
from .._monitors.saving.storage import damage_to
from .._monitors.served import ServedLedgers
from .._values.checks import BadRowsError, Message, Notices, flagged
from .._values.names import expected
from .bodies import (
    LONGEST_NAME,
    MOST_MONITORS,
    Posted,
    RefusalError,
    check_size,
    models_with,
    posted,
)
from .config import ServiceConfig, agreed
from .misspellings import misspellings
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
_MOST_NAMED = 10  # of a request's new models, in the log
_PAUSE = 5.0  # seconds before chores that failed are tried again
FAILURES = (sqlite3.Error, MemoryError, OSError, ValueError)  # of a full or damaged disk
_log = logging.getLogger("stream_assess")
_at_work_on = contextvars.ContextVar[str | None]("monitor", default=None)


def _name_the_monitor(record: logging.LogRecord) -> bool:
    """In every line that a job logs, from whichever layer."""
    if (name := _at_work_on.get()) is not None:
        record.msg, record.args = "monitor %r: %s", (name, record.getMessage())
    return True


_log.addFilter(_name_the_monitor)


class Service:
    """Call the methods that use the store through `submit`."""

    def __init__(self, store: Store, config: ServiceConfig, *, posting: bool) -> None:
        self.store, self.config, self._posting = store, config, posting
        self.monitors = ServedLedgers()  # for readers
        # Each is None until it is loaded.
        self._ledgers: dict[str, StoredLedger | None] = dict.fromkeys(store.names())
        self._worker = concurrent.futures.ThreadPoolExecutor(1, "stream_assess store")
        self._zone, self._notices, self._most_debt = config.clock.zone, Notices(), _MOST_DEBT
        for name in self._ledgers:
            with self._job(name, "load"):
                self._ledger(name)

    def submit(
        self, job: Callable[..., _Result], *arguments: Any
    ) -> concurrent.futures.Future[_Result]:
        return self._worker.submit(job, *arguments)

    @contextlib.contextmanager
    def _job(self, name: str, kind: str) -> Iterator[None]:
        """Log lines name the monitor. A failure shows to readers until such a job succeeds."""
        token = _at_work_on.set(name)
        try:
            yield
            self.monitors.failed_at.pop((name, kind), None)
        except BadRowsError as error:
            key = name if name in self._ledgers else None  # or names alone could fill the memory
            message = "rows were rejected, as for %s"
            self._notices.note_many((key, "rejected"), len(error.rows), message, flagged(error))
            if ledger := self._ledgers.get(name):
                self._publish(ledger)
            raise
        except FAILURES as error:
            self.monitors.failed_at[name, kind] = time.monotonic()
            message = "the store could not take a change: %s"
            self._notices.note((name, type(error).__name__), message, flagged(error))
            raise
        finally:
            _at_work_on.reset(token)

    def _ledger(self, name: str) -> StoredLedger:
        if ledger := self._ledgers.get(name):
            return ledger
        ledger = StoredLedger(self.store, self.config, name)
        if name in self._ledgers:
            self._publish(ledger)
        return ledger

    def _publish(self, ledger: StoredLedger) -> None:
        """Only what is committed, or a kill could make a total fall."""
        name, rejected = ledger.name, self._notices[ledger.name, "rejected"]
        self._ledgers[name] = ledger
        self.monitors.tallies[name] = ledger.tally() | {"rejected": rejected}
        if ledger.stored:
            ledger.stored.core.doubts = misspellings(ledger.stored.core.engine)
            self.monitors[name] = ledger.stored.monitor

    def write(self, name: str, field: str, body: bytes) -> dict[str, int]:
        """Take a request's rows for good, or raise and take none."""
        self._check(name, field)
        with self._job(name, field):
            rows = posted(body, field, self._zone)
            if not rows.ids:
                return {"taken": 0, "ignored": 0}
            stored = (ledger := self._ledger(name)).stored
            newcomers = [] if field == "y" else self._newcomers(stored, rows, field)
            check_size(rows, len(ledger.models) + len(newcomers))
            with self._changing(ledger):
                taken = _VERBS[field](ledger, rows)
            if stored:
                for model in newcomers[:_MOST_NAMED]:
                    _log.warning("rows name a new model, %r; if it is misspelt, remove it", model)
                if others := newcomers[_MOST_NAMED:]:
                    _log.warning("rows name %d more new models", len(others))
            elif ledger.stored:
                self._warn_of_absent_models(ledger.stored)
        return {"taken": taken, "ignored": len(rows.ids) - taken}

    def _warn_of_absent_models(self, stored: StoredMonitor) -> None:
        """Those that options name may yet come, or may be misspelt."""
        if self.config.champion and not stored.core.engine.incumbent:
            _log.warning("it has no incumbent, as no row has named %r", self.config.champion)
        for model in self.config.threshold if isinstance(self.config.threshold, dict) else ():
            if model and model not in stored.monitor.models:
                _log.warning("--threshold names %r, but no row has; check its spelling", model)

    def _newcomers(self, stored: StoredMonitor | None, rows: Posted, field: str) -> list[str]:
        """The models that rows bring. The rows of those that do not fit the budget are bad."""
        known = list(map(str, stored.monitor.models)) if stored else self.config.first_models
        models = models_with(known, rows, field)
        core = stored.core if stored else core_of(self.config.monitor(known or ["any"]))

        def refusal(last: int) -> ValueError | None:
            try:
                core.check_models(models[: last + 1])
            except ValueError as error:
                return error
            return None

        if len(models) > len(known) and refusal(len(models) - 1):
            first = bisect.bisect(
                range(len(models)), False, len(known), key=lambda last: bool(refusal(last))
            )
            over = set(models[first:])
            bad = [place for place, row in enumerate(rows.values) if not over.isdisjoint(row)]
            cause = "there is no room for the model {!r}: {}"
            raise BadRowsError(field, bad, Message(cause, models[first], refusal(first)))
        return models[len(known) :]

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
    def _changing(self, *ledgers: StoredLedger) -> Iterator[None]:
        """Memory changes first, so that events are committed with their cause."""
        models = [ledger.models for ledger in ledgers]
        try:
            with self.store.transaction():
                yield
                for ledger in ledgers:
                    ledger.save()
                    self._keep_events(ledger)
        except BaseException as error:
            if isinstance(error, BadRowsError) and models == [each.models for each in ledgers]:
                raise
            stale = [ledger.name for ledger in ledgers if ledger.name in self._ledgers]
            self._ledgers |= dict.fromkeys(stale)  # memory may be ahead of the store
            for name in stale:
                self._ledger(name)
            raise
        for ledger in ledgers:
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
        self._check_known(name)
        return self._ledger(name).standing()

    def _check_known(self, name: str) -> None:
        if name not in self._ledgers:
            raise RefusalError(404, f"no monitor is named {name!r}")

    def _having(self, name: str, model: str) -> tuple[StoredLedger, StoredMonitor]:
        self._check_known(name)
        stored = (ledger := self._ledger(name)).stored
        if not stored or model not in stored.monitor.models:
            hint = expected(model, stored.monitor.models) if stored else "it has only labels"
            raise RefusalError(404, f"{name!r} has no model {model!r:.220}; {hint}")
        return ledger, stored

    def deploy(self, name: str, model: str) -> dict[str, Any]:
        with self._job(name, "repair"):
            ledger, stored = self._having(name, model)
            with self._changing(ledger):
                stored.deploy(model)
            _log.warning("the model %r was named as deployed", model)
            return self.standing(name)

    def remove(self, name: str, model: str) -> dict[str, Any]:
        with self._job(name, "repair"):
            self.remove_from([name], model)
            _log.warning("the model %r was removed", model)
            return self.standing(name)

    def remove_from(self, names: Sequence[str], model: str) -> None:
        """From all of these monitors, or from none."""
        found = dict(self._having(name, model) for name in names)
        others = {}
        for ledger, stored in found.items():
            others[stored] = [each for each in stored.monitor.models if each != model]
            if not others[stored]:
                raise RefusalError(409, f"{model!r} is the only model of {ledger.name!r}")
            try:
                stored.core.check_models(others[stored])
            except ValueError as error:  # it is a metric's baseline
                raise RefusalError(409, flagged(error)) from None
        with self._changing(*found):
            for stored, models in others.items():
                stored.set_models(models)

    def delete(self, name: str) -> dict[str, str]:
        """Its ids go too, so that the same rows can be sent again."""
        self._check_known(name)
        with self._job(name, "repair"):
            with self.store.transaction():
                self.store.forget_ledger(name)
            del self._ledgers[name], self._notices[name, "rejected"]
            self.monitors.forget(name)
            _log.warning("it was deleted")
        return {"deleted": name}

    def do_chores(self) -> None:
        """Close the periods that are over, and keep the journal short."""
        debts = {name: each.stored.debt for name, each in self._loaded() if each.stored}
        over = sum(debts.values()) > self._most_debt
        owing = max(debts, key=debts.__getitem__) if over else None
        for name in self._ledgers:
            if time.monotonic() - self.monitors.failed_at.get((name, "chores"), -math.inf) < _PAUSE:
                continue
            with contextlib.suppress(*FAILURES), self._job(name, "chores"):
                stored = (ledger := self._ledger(name)).stored
                if stored and (kind := stored.overdue):
                    with self._changing(ledger):
                        stored.close(kind)
                if stored and name == owing:
                    self._keep_checkpoint(stored)

    def _loaded(self) -> list[tuple[str, StoredLedger]]:
        return [(name, ledger) for name, ledger in self._ledgers.items() if ledger]

    def _keep_checkpoint(self, stored: StoredMonitor) -> None:
        start = time.perf_counter()
        with self.store.transaction():
            stored.keep_checkpoint()
        # A very large monitor is not to spend most of its time on being saved.
        stored.debt, self._most_debt = 0.0, max(_MOST_DEBT, 3 * (time.perf_counter() - start))

    def stop(self) -> None:
        """Finish what was asked. Then save each monitor, so that the next start replays nothing."""
        self._worker.shutdown()
        for name, ledger in self._loaded():
            if ledger.stored and ledger.stored.debt:
                # If this fails, the journal still holds it all.
                with contextlib.suppress(*FAILURES), self._job(name, "chores"):
                    self._keep_checkpoint(ledger.stored)


@contextlib.contextmanager
def opened_service(path: Path, given: Mapping[str, Any], *, posting: bool) -> Iterator[Service]:
    """`given` are the options that the user has set."""
    with claimed(path, "store", "serve"), contextlib.ExitStack() as stack:
        try:
            store = stack.enter_context(contextlib.closing(Store(path)))
            stored = store.options()
        except (sqlite3.Error, StateFileError) as error:
            raise StateFileError(f"cannot open {path} as a store: {error}") from None
        try:
            config = agreed(stored, given)
        except ValueError:
            if store.names():
                raise
            config = agreed({}, given)  # with no monitor, there are no old rows to bind it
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
