"""A ledger's `PendingStore` in SQLite. Each id is in one queue, which it leaves oldest first."""

import enum
import json
import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .._kernels.layout import NO_TIME
from .._monitors.pending import Dropped, Entry, Finished, Held, Label
from .._values.names import segment_from_json
from .._values.times import now

_MOST_AT_ONCE = 50_000  # that expire, so that a lowered limit holds up no request for long
_FEWEST_REMEMBERED = 100_000  # ids, so that a retry is recognised however low max_pending is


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


class SqliteStore:
    """Its owner saves its `fields` in the same transaction."""

    keeps_early_labels = True

    def __init__(
        self,
        database: sqlite3.Connection,
        ledger_id: int,
        max_pending: int,
        max_age: int,
        fields: Mapping[str, Any],
    ) -> None:
        self._database, self._ledger_id = database, ledger_id
        self._max_pending, self.max_age = max_pending, max_age
        self.sizes: list[int] = fields.get("sizes", [0] * len(Queue))
        self._turn: int = fields.get("turn", 0)
        self._rosters = [tuple(serials) for serials in fields.get("rosters", ())]  # of models
        self._places: dict[str, int] = {}  # of the ids that were last found

    def fields(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "turn": self._turn, "rosters": self._rosters}

    @property
    def pending(self) -> int:
        return self.sizes[Queue.PENDING]

    @property
    def early(self) -> int:
        return self.sizes[Queue.EARLY]

    def find(self, ids: Sequence[str]) -> dict[str, Held]:
        rows = self._select(Queue.PENDING, ids)
        self._places = {sample_id: place for sample_id, place, _, _ in rows}
        return {sample_id: self._unpacked(queue, value) for sample_id, _, queue, value in rows}

    def _unpacked(self, queue: int, value: Any) -> Held:
        if queue == Queue.PENDING:
            return _unpacked_entry(value, self._rosters)
        if queue == Queue.EARLY:
            y, time, weight, segment = json.loads(value)
            return Label(y, time, weight, segment_from_json(segment))
        return Finished.LABELLED if queue == Queue.LABELLED else Finished.EXPIRED

    def hold(self, entries: Mapping[str, Entry]) -> None:
        if not entries:
            return
        serials, moment = next(iter(entries.values())).serials, now()
        if self._rosters[-1:] != [serials]:
            self._rosters.append(serials)
        # A limit on age may be set later, so each has a birth.
        births = [moment if entry.born == NO_TIME else entry.born for entry in entries.values()]
        values = [_packed_entry(entry, len(self._rosters) - 1) for entry in entries.values()]
        early = [place for sample_id, place in self._places.items() if sample_id in entries]
        self._move(early, Queue.EARLY, None)
        self._add(Queue.PENDING, zip(entries, births, values, strict=True))

    def hold_early(self, labels: Mapping[str, Label], born: int) -> None:
        birth = None if born == NO_TIME else born
        self._add(Queue.EARLY, ((each, birth, json.dumps(labels[each])) for each in labels))

    def retire(self, ids: Sequence[str]) -> None:
        self._move([self._places[each] for each in ids], Queue.PENDING, Queue.LABELLED)

    def known_losses(self, ids: Sequence[str]) -> set[str]:
        return {row[0] for row in self._select(Queue.LOSSES, ids)}

    def remember_losses(self, ids: Iterable[str]) -> None:
        self._add(Queue.LOSSES, ((each, None, None) for each in ids))

    def expire(self, present: int) -> Iterator[Dropped]:
        waiting: Any = (Entry, Queue.PENDING, Queue.EXPIRED), (Label, Queue.EARLY, None)
        for kind, queue, target in waiting:
            if self.max_age and present != NO_TIME:
                old = f"AND born < {present - self.max_age:d} ORDER BY born"
                places = self._oldest(queue, old, _MOST_AT_ONCE)
                yield Dropped(kind, self._move(places, queue, target), "--max-age")
            places = self._beyond(queue, self._max_pending)
            yield Dropped(kind, self._move(places, queue, target), "--max-pending")
        for queue in (Queue.LABELLED, Queue.EXPIRED, Queue.LOSSES):
            self._move(self._beyond(queue, max(self._max_pending, _FEWEST_REMEMBERED)), queue, None)

    def _space(self, queue: Queue) -> int:
        return 2 * self._ledger_id + (queue is Queue.LOSSES)

    def _select(self, among: Queue, ids: Sequence[str]) -> list[tuple[str, int, int, Any]]:
        """Those that are in any queue of the same space."""
        among_ids = f"space = ? AND id IN ({','.join('?' * len(ids))})"
        query = f"SELECT id, place, queue, value FROM samples WHERE {among_ids}"
        return self._database.execute(query, (self._space(among), *ids)).fetchall()

    def _add(self, queue: Queue, rows: Iterable[tuple[str, int | None, Any]]) -> None:
        """Each row is an id, what its age counts from, and a value."""
        self._turn += 1
        values = f"{self._space(queue)}, {queue:d}, {self._turn}, ?, ?, ?"
        query = f"INSERT INTO samples (space, queue, turn, id, born, value) VALUES ({values})"
        self.sizes[queue] += self._database.executemany(query, rows).rowcount

    def _move(self, places: Sequence[int], source: Queue, target: Queue | None) -> int:
        """Keep only their ids, in `target`, or else nothing. Returns how many they are."""
        if places:
            action = "DELETE FROM samples"
            if target is not None:
                self._turn += 1
                changes = f"queue = {target:d}, turn = {self._turn}, born = NULL, value = NULL"
                action = f"UPDATE samples SET {changes}"
                self.sizes[target] += len(places)
            listed = "place IN (SELECT value FROM json_each(?))"
            self._database.execute(f"{action} WHERE {listed}", (json.dumps(places),))
            self.sizes[source] -= len(places)
        return len(places)

    def _beyond(self, queue: Queue, most: int) -> list[int]:
        """The places of the oldest, where there are too many."""
        over = self.sizes[queue] - most
        return self._oldest(queue, "ORDER BY turn, place", over) if over > 0 else []

    def _oldest(self, queue: Queue, which: str, most: int) -> list[int]:
        query = f"SELECT place FROM samples WHERE space = ? AND queue = ? {which} LIMIT ?"
        values = self._space(queue), int(queue), min(most, _MOST_AT_ONCE)
        return [place for (place,) in self._database.execute(query, values)]


# An entry is one value, since SQLite charges for each column. It begins with the roster, weight,
# time, time recorded, number and periods closed; then comes how many floats follow.
_HEAD = struct.Struct("<IdqqqqB")


def _packed_entry(entry: Entry, roster: int) -> bytes:
    """JSON follows the numbers: a segment if there is one, and predictions that are not floats."""
    _, row, weight, time, recorded, _, number, closed, segment, _ = entry
    floats, others = (row, []) if set(map(type, row)) == {float} else ([], row)
    head = _HEAD.pack(roster, weight, time, recorded, number, closed, len(floats))
    rest = json.dumps([segment, *others]) if others or segment is not None else ""
    return head + struct.pack(f"<{len(floats)}d", *floats) + rest.encode()


def _unpacked_entry(packed: bytes, rosters: Sequence[tuple[int, ...]]) -> Entry:
    """`rosters` are the lists of models that entries go by. Its birth is kept apart."""
    roster, weight, time, recorded, number, closed, count = _HEAD.unpack_from(packed)
    floats = struct.unpack_from(f"<{count}d", packed, _HEAD.size)
    rest = packed[_HEAD.size + 8 * count :]
    segment, *others = json.loads(rest) if rest else [None]
    row, segment = [*floats, *others], segment_from_json(segment)
    return Entry(rosters[roster], row, weight, time, recorded, time, number, closed, segment)
