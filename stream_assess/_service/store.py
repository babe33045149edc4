"""The SQLite file, and a monitor kept in it as a checkpoint and a journal of the changes since.

Rows are kept as they were scored. A live change and a replayed one take the same path.
"""

import contextlib
import io
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._engine.core import Core
from .._engine.revising import Revision, Span, revise
from .._monitors.base import core_of, monitor_around
from .._monitors.ledger_core import ScoredRows, add_scored
from .._monitors.saving.cores import capture, restore
from .._monitors.saving.migrations import StateFileError
from .._monitors.saving.storage import pack_state, unpack_state
from .._values.inputs import Segmented
from .._values.names import Name, segment_from_json
from .config import ServiceConfig

STORE_FORMAT = 2  # of the tables and their JSON; a checkpoint has a format of its own
MOST_UNSENT = 10_000  # events
_APPLICATION = int.from_bytes(b"StAs")
_PART = 2**24  # bytes; SQLite holds no value of over 1 GB
# The tables keep the names of format 1: a book is a stored ledger, and the terms are its config.
_TABLES = f"""
BEGIN;
CREATE TABLE options (terms TEXT NOT NULL);
INSERT INTO options VALUES ('{{}}');
CREATE TABLE books (book INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, fields TEXT NOT NULL);
CREATE TABLE checkpoints (book INTEGER, part INTEGER, bytes BLOB, PRIMARY KEY (book, part));
CREATE TABLE journal (place INTEGER PRIMARY KEY, book INTEGER, fields TEXT, numbers BLOB);
CREATE INDEX journal_by_book ON journal (book);
CREATE TABLE outbox (place INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
CREATE TABLE samples (
    place INTEGER PRIMARY KEY,
    space INTEGER NOT NULL,
    id TEXT NOT NULL,
    queue INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    born INTEGER,
    value,
    UNIQUE (space, id)
);
CREATE INDEX samples_in_order ON samples (space, queue, turn);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {STORE_FORMAT};
COMMIT;
"""
# Format 2 adds a queue of scored samples, revisions to the journal, and extras to rows. What was
# labelled before stays in its own queue, as ids alone.
_FROM_FORMAT_1 = """
BEGIN;
UPDATE books SET fields = json_insert(fields, '$.sizes[5]', 0);
PRAGMA user_version = 2;
COMMIT;
"""
DURABLE = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA cache_size = -65536;
PRAGMA wal_autocheckpoint = 8192;
PRAGMA journal_size_limit = 67108864;
"""
_SECONDS_A_BYTE = 2 / 2**25  # so that the journal stays short, however cheap its changes are


class Store:
    """One thread at a time may use it."""

    def __init__(self, path: Path) -> None:
        # Statements differ with the number of rows, and a long one takes megabytes.
        self.database = sqlite3.connect(
            path, isolation_level=None, check_same_thread=False, cached_statements=24
        )
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        """Someone else's database is left as it is."""
        empty = not self._one("SELECT count(*) FROM sqlite_master")
        if not empty and self._one("PRAGMA application_id") != _APPLICATION:
            raise StateFileError("it is a database of some other program")
        if (version := self._one("PRAGMA user_version")) > STORE_FORMAT:
            raise StateFileError(
                f"the store has format {version}, from a newer release of stream-assess; "
                f"this one reads up to format {STORE_FORMAT}"
            )
        self.database.executescript(DURABLE + (_TABLES if empty else ""))
        if version == 1:
            self.database.executescript(_FROM_FORMAT_1)

    def _one(self, query: str, *values: object) -> Any:
        row = self.database.execute(query, values).fetchone()
        return row and row[0]

    def close(self) -> None:
        self.database.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.database.execute("BEGIN IMMEDIATE")
        with self.database:
            yield

    def options(self) -> dict[str, Any]:
        return dict(json.loads(self._one("SELECT terms FROM options")))

    def keep_options(self, options: dict[str, Any]) -> None:
        if options != self.options():
            self.database.execute("UPDATE options SET terms = ?", (json.dumps(options),))

    def names(self) -> list[str]:
        return [name for (name,) in self.database.execute("SELECT name FROM books ORDER BY book")]

    def ledger(self, name: str) -> tuple[int, dict[str, Any]]:
        """Its number and fields, or else the next number and none."""
        found = self.database.execute("SELECT book, fields FROM books WHERE name = ?", (name,))
        unused = "SELECT coalesce(max(book) + 1, 0) FROM books"
        number, fields = found.fetchone() or (self._one(unused), "{}")
        return number, json.loads(fields)

    def keep_ledger(self, ledger_id: int, name: str, fields: dict[str, Any]) -> None:
        self.database.execute(
            "INSERT INTO books VALUES (?, ?, ?) "
            "ON CONFLICT (book) DO UPDATE SET fields = excluded.fields",
            (ledger_id, name, json.dumps(fields)),
        )

    def forget_ledger(self, name: str) -> None:
        book, _ = self.ledger(name)
        for table in ("books", "checkpoints", "journal"):
            self.database.execute(f"DELETE FROM {table} WHERE book = ?", (book,))
        self.database.execute("DELETE FROM samples WHERE space IN (?, ?)", (2 * book, 2 * book + 1))

    def keep_unsent(self, bodies: Iterable[str]) -> int:
        """Returns how many of the oldest had to make way."""
        self.database.executemany("INSERT INTO outbox (body) VALUES (?)", zip(bodies))
        oldest = "DELETE FROM outbox WHERE place <= (SELECT max(place) FROM outbox) - ?"
        return self.database.execute(oldest, (MOST_UNSENT,)).rowcount

    def oldest_unsent(self) -> tuple[int, str] | None:
        query = "SELECT place, body FROM outbox ORDER BY place LIMIT 1"
        return self.database.execute(query).fetchone()  # type: ignore[no-any-return]

    def forget_unsent(self, place: int) -> None:
        self.database.execute("DELETE FROM outbox WHERE place = ?", (place,))


class StoredMonitor:
    """Changes are made within a transaction of the store. If that fails, load it anew."""

    def __init__(
        self, store: Store, ledger_id: int, config: ServiceConfig, models: Sequence[str] = ()
    ) -> None:
        """New if `models` are given, and otherwise as the store has it."""
        self._database, self._ledger_id = store.database, ledger_id
        self._grace, self._champion = config.seconds_of_grace, config.champion
        self.debt = 0.0  # seconds that a restart would spend on its journal
        self._stored = not models
        if packed := b"".join(part for (part,) in self._select("bytes FROM checkpoints", "part")):
            contents = unpack_state(io.BytesIO(packed), "monitor", 2 * config.memory_budget)
            self.monitor = monitor_around(restore(contents, config.memory_budget), config.kind)
        else:
            self.monitor = config.monitor(models)
        self.core, self._stirred = core_of(self.monitor), time.time()
        for fields, numbers in self._select("fields, numbers FROM journal", "place"):
            self._make(json.loads(fields), numbers)
        self.core.restart_counts()

    def _select(self, columns: str, order: str) -> sqlite3.Cursor:
        query = f"SELECT {columns} WHERE book = ? ORDER BY {order}"
        return self._database.execute(query, (self._ledger_id,))

    def set_models(self, models: Sequence[Any]) -> None:
        if not self._stored:
            self.keep_checkpoint()
        if tuple(models) != self.core.engine.names:
            self._change({"kind": "models", "models": list(models)})
            if self._champion and self._champion in models and self.core.engine.incumbent is None:
                self.deploy(self._champion)  # a challenger's rows came first

    def deploy(self, model: Name) -> None:
        self._change({"kind": "deploy", "model": model})

    def close(self, kind: str) -> None:
        self._change({"kind": kind})
        self._stirred = time.time()

    def add(self, scored: ScoredRows) -> None:
        rows = np.empty(len(scored.times), _row_type(scored.losses.shape[1]))
        rows["losses"], rows["weight"], rows["time"] = scored.losses, scored.weights, scored.times
        names, rows["segment"] = scored.segments or ((), -1)
        fields = {"segments": list(names), "vouched": scored.watermark, "delay": scored.delay}
        self._change({"kind": "rows", "columns": scored.losses.shape[1], **fields}, rows.tobytes())

    def revise(self, revision: Revision) -> set[Span]:
        old, new, keys, closed, segments = revision
        names, codes = segments or ((), keys[:0])
        fields = {"keys": keys.tolist(), "closed": closed.tolist(), "codes": codes.tolist()}
        fields["columns"] = new.shape[1] - 1
        numbers = new.tobytes() + (b"" if old is None else old.tobytes())
        return set(self._change({"kind": "revision", "segments": list(names), **fields}, numbers))

    def _change(self, fields: dict[str, Any], numbers: bytes = b"") -> Iterable[Span]:
        """Make a change, and keep it in the journal."""
        before, waiting = self.core.periodizer.position[:2], self.core.waiting()[0]
        spoilt = self._make(fields, numbers)
        query = "INSERT INTO journal (book, fields, numbers) VALUES (?, ?, ?)"
        self._database.execute(query, (self._ledger_id, json.dumps(fields), numbers))
        if self.core.periodizer.position[:2] != before or not waiting:
            self._stirred = time.time()
        return spoilt

    def _make(self, fields: dict[str, Any], numbers: bytes) -> Iterable[Span]:
        start = time.perf_counter()
        spoilt = self.core.transact(_make_change, self.core, fields, numbers)
        self.debt += time.perf_counter() - start + _SECONDS_A_BYTE * len(numbers)
        return spoilt

    def keep_checkpoint(self) -> None:
        pack_state(file := io.BytesIO(), "monitor", capture(self.core))
        packed, book = file.getbuffer(), self._ledger_id
        parts = ((book, at, packed[at : at + _PART]) for at in range(0, len(packed), _PART))
        self._database.execute("DELETE FROM journal WHERE book = ?", (book,))
        self._database.execute("DELETE FROM checkpoints WHERE book = ?", (book,))
        self._database.executemany("INSERT INTO checkpoints VALUES (?, ?, ?)", parts)
        self._stored = True

    @property
    def overdue(self) -> str | None:
        """After a grace of quiet: a "close" if the open period is over, or else any "late" rows."""
        if not self.core.timed or time.time() < self._stirred + self._grace:
            return None
        with self.core.lock:
            samples, _, end = self.core.waiting()
            late = samples > self.core.periodizer.filled
        if end and time.time() < end.timestamp() + self._grace:
            return "late" if late else None
        return "close" if samples else None


def _row_type(columns: int) -> Any:
    fields = ("weight", "<f8"), ("time", "<i8"), ("segment", "<i8")
    return np.dtype([("losses", "<f8", (columns,)), *fields])


def _make_change(core: Core, fields: dict[str, Any], numbers: bytes) -> Iterable[Span]:
    """Gives the blocks that it has spoilt."""
    columns = fields.get("columns", len(core.engine.names) + core.engine.labelled)
    names: Any = list(map(segment_from_json, fields.get("segments", ())))
    if fields["kind"] == "revision":
        keys, closed, codes = (np.array(fields[name]) for name in ("keys", "closed", "codes"))
        new, *old = np.frombuffer(numbers).reshape(-1, len(keys), columns + 1)
        segments = Segmented(names, codes) if names else None
        return revise(core, Revision(old[0] if old else None, new, keys, closed, segments))
    if fields["kind"] == "close":
        core.close_period()
    elif fields["kind"] == "late":
        core.show_late()
    elif fields["kind"] == "models":
        core.set_models(fields["models"])
    elif fields["kind"] == "deploy":
        core.deploy(fields["model"])
    else:
        rows = np.frombuffer(numbers, _row_type(columns))
        losses, weights, times, codes = (rows[name].copy() for name in rows.dtype.names or ())
        segments = Segmented(names, codes) if names else None
        scored = ScoredRows(losses, weights, times, segments, fields["vouched"], fields["delay"])
        add_scored(core, scored)
    return ()
