"""The SQLite file. A monitor is kept as a checkpoint, and a journal of the changes since."""

import contextlib
import io
import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._monitors.saving.migrations import Contents, StateFileError
from .._monitors.saving.storage import pack_state, unpack_state

STORE_FORMAT = 1  # of the tables and their JSON; a checkpoint has a format of its own
MOST_UNSENT = 10_000  # events
_APPLICATION = int.from_bytes(b"StAs")
_PART = 2**24  # bytes; SQLite holds no value of over 1 GB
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
DURABLE = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA cache_size = -65536;
PRAGMA wal_autocheckpoint = 8192;
PRAGMA journal_size_limit = 67108864;
"""


class Change(NamedTuple):
    """Something that was done to a monitor, as the journal keeps it."""

    fields: dict[str, Any]
    numbers: bytes = b""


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

    def terms(self) -> dict[str, Any]:
        """None bind a store that holds nothing."""
        return dict(json.loads(self._one("SELECT terms FROM options"))) if self.names() else {}

    def keep_terms(self, terms: dict[str, Any]) -> None:
        if (text := json.dumps(terms)) != self._one("SELECT terms FROM options"):
            self.database.execute("UPDATE options SET terms = ?", (text,))

    def names(self) -> list[str]:
        return [name for (name,) in self.database.execute("SELECT name FROM books ORDER BY book")]

    def book(self, name: str) -> tuple[int, dict[str, Any]]:
        """Its number and fields, or else the next number and none."""
        found = self.database.execute("SELECT book, fields FROM books WHERE name = ?", (name,))
        number, fields = found.fetchone() or (self._one("SELECT count(*) FROM books"), "{}")
        return number, json.loads(fields)

    def keep_book(self, book: int, name: str, fields: dict[str, Any]) -> None:
        self.database.execute(
            "INSERT INTO books VALUES (?, ?, ?) "
            "ON CONFLICT (book) DO UPDATE SET fields = excluded.fields",
            (book, name, json.dumps(fields)),
        )

    def checkpoint(self, book: int, budget: int) -> Contents | None:
        query = "SELECT bytes FROM checkpoints WHERE book = ? ORDER BY part"
        packed = b"".join(part for (part,) in self.database.execute(query, (book,)))
        return unpack_state(io.BytesIO(packed), "monitor", budget) if packed else None

    def keep_checkpoint(self, book: int, contents: Contents) -> None:
        pack_state(file := io.BytesIO(), "monitor", contents)
        packed = file.getbuffer()
        parts = ((book, at, packed[at : at + _PART]) for at in range(0, len(packed), _PART))
        self.database.execute("DELETE FROM journal WHERE book = ?", (book,))
        self.database.execute("DELETE FROM checkpoints WHERE book = ?", (book,))
        self.database.executemany("INSERT INTO checkpoints VALUES (?, ?, ?)", parts)

    def changes(self, book: int) -> Iterator[Change]:
        query = "SELECT fields, numbers FROM journal WHERE book = ? ORDER BY place"
        for fields, numbers in self.database.execute(query, (book,)):
            yield Change(json.loads(fields), numbers)

    def keep_change(self, book: int, change: Change) -> None:
        self.database.execute(
            "INSERT INTO journal (book, fields, numbers) VALUES (?, ?, ?)",
            (book, json.dumps(change.fields), change.numbers),
        )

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
