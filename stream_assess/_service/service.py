"""The books of one store. One thread does all their work, in the order that it was asked for."""

import concurrent.futures
import contextlib
import dataclasses
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .._monitors.base import BaseMonitor
from .._monitors.saving.claims import claimed
from .._monitors.saving.migrations import StateFileError
from .._monitors.saving.storage import damage_to
from .._values.checks import BadRowsError
from .._values.notices import Notices
from .bodies import LONGEST_NAME, MOST_MONITORS, Posted, RefusalError, posted
from .book import Book
from .changes import CLOSING
from .kept_monitor import KeptMonitor
from .queues import index_births
from .store import MOST_UNSENT, Store
from .terms import Terms, agreed
from .webhook import event_body

_Result = TypeVar("_Result")
_VERBS: dict[str, Callable[[Book, Posted], int]] = {
    "predictions": Book.record,
    "y": Book.label,
    "losses": Book.update,
}
_MOST_DEBT = 2.0  # seconds that a restart may spend on the journal
_PAUSE = 5.0  # seconds before chores that failed are tried again
# What a full disk, or a monitor at its memory budget, raises.
FAILURES = (sqlite3.Error, MemoryError, OSError, ValueError)


class Service:
    """Call the methods that use the store through `submit`."""

    def __init__(self, store: Store, terms: Terms, *, posting: bool) -> None:
        self.store, self.terms, self._posting = store, terms, posting
        self.monitors: dict[str, BaseMonitor] = {}  # for readers
        self._books: dict[str, Book | None] = dict.fromkeys(store.names())  # None until loaded
        self._worker = concurrent.futures.ThreadPoolExecutor(1, "stream_assess store")
        self._zone, self._notices = terms.clock.zone, Notices()
        self._most_debt, self._not_before = _MOST_DEBT, 0.0
        for name in self._books:
            self._book(name)

    def submit(
        self, job: Callable[..., _Result], *arguments: Any
    ) -> concurrent.futures.Future[_Result]:
        return self._worker.submit(job, *arguments)

    def _book(self, name: str) -> Book:
        book = self._books.get(name) or Book(self.store, self.terms, name)
        if name in self._books:
            self._publish(book)
        return book

    def _publish(self, book: Book) -> None:
        self._books[book.name] = book
        if book.kept:
            self.monitors[book.name] = book.kept.monitor

    def write(self, name: str, field: str, body: bytes) -> dict[str, int]:
        """Take a request's rows for good, or raise and take none."""
        self._check(name, field)
        rows = posted(body, field, self._zone)
        if not rows.ids:
            return {"taken": 0, "ignored": 0}
        with self._changing(book := self._book(name)):
            taken = _VERBS[field](book, rows)
        return {"taken": taken, "ignored": len(rows.ids) - taken}

    def _check(self, name: str, field: str) -> None:
        if not 0 < len(name) <= LONGEST_NAME:
            raise RefusalError(422, f"a monitor's name has 1 to {LONGEST_NAME} characters")
        if name not in self._books and len(self._books) >= MOST_MONITORS:
            raise RefusalError(422, f"there would be over {MOST_MONITORS} monitors, the limit")
        if self.terms.metric and field == "losses":
            raise RefusalError(422, "with --metric it takes predictions and labels, not losses")
        if self.terms.higher_is_better and field != "losses":
            raise RefusalError(422, "with --higher-is-better it takes only scores, as losses")

    @contextlib.contextmanager
    def _changing(self, book: Book) -> Iterator[None]:
        """Memory changes first, so that events are committed with their cause."""
        try:
            with self.store.transaction():
                yield
                book.save()
                self._keep_events(book)
        except BadRowsError:
            raise
        except BaseException:
            if book.name in self._books:  # memory may be ahead of the store
                self._books[book.name] = None
                self._book(book.name)
            raise
        self._publish(book)

    def _keep_events(self, book: Book) -> None:
        if book.events and self._posting:
            lost = self.store.keep_unsent(event_body(book.name, event) for event in book.events)
            message = f"the webhook is over {MOST_UNSENT:,} events behind; the oldest was dropped"
            self._notices.note_many("unsent", lost, message)
        book.events.clear()

    def standing(self, name: str | None) -> dict[str, Any]:
        if name is None:
            return {name: self.standing(name) for name in self._books}
        if name not in self._books:
            raise RefusalError(404, f"no monitor is named {name!r}")
        return self._book(name).standing()

    def remove(self, model: str) -> int:
        """From every monitor that has it, whose number this returns."""
        found = [(book, kept) for book, kept in self._monitored() if model in kept.monitor.models]
        for book, kept in found:
            if not (others := [name for name in kept.monitor.models if name != model]):
                raise ValueError(f"{model!r} is the only model of {book.name!r}")
            with self._changing(book):
                kept.set_models(others)
        return len(found)

    def _monitored(self) -> list[tuple[Book, KeptMonitor]]:
        return [(book, book.kept) for book in map(self._book, self._books) if book.kept]

    def do_chores(self) -> None:
        """Close the periods that are over, and keep the journal short."""
        if time.monotonic() < self._not_before:
            return
        try:
            monitored = self._monitored()
            for book, kept in monitored:
                if kept.overdue:
                    with self._changing(book):
                        kept.change(CLOSING)
            if sum(kept.debt for _, kept in monitored) > self._most_debt:
                self._keep_checkpoint(max((kept for _, kept in monitored), key=lambda k: k.debt))
        except FAILURES as error:
            self.note_failure(error)
            self._not_before = time.monotonic() + _PAUSE

    def _keep_checkpoint(self, kept: KeptMonitor) -> None:
        start = time.perf_counter()
        with self.store.transaction():
            kept.keep_checkpoint()
        # A very large monitor is not to spend most of its time on being saved.
        kept.debt, self._most_debt = 0.0, max(_MOST_DEBT, 3 * (time.perf_counter() - start))

    def note_failure(self, error: Exception) -> None:
        self._notices.note(type(error).__name__, "the store could not take a change: %s", error)

    def stop(self) -> None:
        """Finish what was asked. Then save each monitor, so that the next start replays nothing."""
        self._worker.shutdown()
        try:
            for _, kept in self._monitored():
                if kept.debt:
                    self._keep_checkpoint(kept)
        except FAILURES as error:  # the journal still holds it all
            self.note_failure(error)


@contextlib.contextmanager
def opened_service(path: Path, given: Mapping[str, Any], *, posting: bool) -> Iterator[Service]:
    """`given` are the options that the user has set."""
    with claimed(path, "store", "serve"), contextlib.ExitStack() as stack:
        try:
            store = stack.enter_context(contextlib.closing(Store(path)))
            stored = store.terms()
        except (sqlite3.Error, StateFileError) as error:
            raise StateFileError(f"cannot open {path} as a store: {error}") from None
        terms = agreed(stored, given)
        try:
            store.keep_terms(dataclasses.asdict(terms))
            if terms.max_age:
                index_births(store.database)
            with damage_to(path, "store"):
                service = Service(store, terms, posting=posting)
        except sqlite3.Error as error:
            raise StateFileError(f"cannot use {path}: {error}") from None
        stack.callback(service.stop)
        yield service
