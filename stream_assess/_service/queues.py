"""One monitor's ids, on disk. Each is in one queue, which it leaves oldest first."""

import enum
import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

_MOST_AT_ONCE = 50_000  # that expire, so that a lowered limit holds up no request for long

Queued: TypeAlias = tuple[str, int, int, Any]  # an id, its place, its queue and its value


class Queue(enum.IntEnum):
    PENDING = 0  # predictions that wait for a label
    EARLY = 1  # labels that wait for a prediction
    LABELLED = 2  # from here on only the id is kept, to recognise it
    EXPIRED = 3
    LOSSES = 4  # whose ids are apart from the others'


def index_births(database: sqlite3.Connection) -> None:
    """Only an age limit needs this, and it slows every write."""
    database.execute(
        "CREATE INDEX IF NOT EXISTS samples_by_birth ON samples (space, queue, born) "
        "WHERE born IS NOT NULL"
    )


class Queues:
    """`sizes` and `turn` are saved by their owner, in the same transaction."""

    def __init__(self, database: sqlite3.Connection, book: int) -> None:
        self._database, self._book = database, book
        self.sizes, self.turn = [0] * len(Queue), 0

    def _space(self, queue: Queue) -> int:
        return 2 * self._book + (queue is Queue.LOSSES)

    def find(self, ids: Sequence[str], among: Queue = Queue.PENDING) -> dict[str, Queued]:
        """Those that are in any queue of the same space."""
        among_ids = f"space = ? AND id IN ({','.join('?' * len(ids))})"
        query = f"SELECT id, place, queue, value FROM samples WHERE {among_ids}"
        return {row[0]: row for row in self._database.execute(query, (self._space(among), *ids))}

    def add(self, queue: Queue, rows: Iterable[tuple[str, int | None, Any]]) -> None:
        """Each row is an id, what its age counts from, and a value."""
        self.turn += 1
        values = f"{self._space(queue)}, {queue:d}, {self.turn}, ?, ?, ?"
        query = f"INSERT INTO samples (space, queue, turn, id, born, value) VALUES ({values})"
        self.sizes[queue] += self._database.executemany(query, rows).rowcount

    def move(self, places: Sequence[int], source: Queue, target: Queue | None) -> int:
        """Keep only their ids, in `target`, or else nothing. Returns how many they are."""
        if places:
            action = "DELETE FROM samples"
            if target is not None:
                self.turn += 1
                changes = f"queue = {target:d}, turn = {self.turn}, born = NULL, value = NULL"
                action = f"UPDATE samples SET {changes}"
                self.sizes[target] += len(places)
            listed = "place IN (SELECT value FROM json_each(?))"
            self._database.execute(f"{action} WHERE {listed}", (json.dumps(places),))
            self.sizes[source] -= len(places)
        return len(places)

    def beyond(self, queue: Queue, most: int) -> list[int]:
        """The places of the oldest, where there are too many."""
        over = self.sizes[queue] - most
        return self._places(queue, "ORDER BY turn, place", over) if over > 0 else []

    def born_before(self, queue: Queue, time: int) -> list[int]:
        return self._places(queue, f"AND born < {time:d} ORDER BY born", _MOST_AT_ONCE)

    def _places(self, queue: Queue, which: str, most: int) -> list[int]:
        query = f"SELECT place FROM samples WHERE space = ? AND queue = ? {which} LIMIT ?"
        values = self._space(queue), int(queue), min(most, _MOST_AT_ONCE)
        return [place for (place,) in self._database.execute(query, values)]
