"""One monitor's ids, on disk. Each is in one queue, which it leaves oldest first."""

import enum
import functools
import json
import sqlite3
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .._kernels.layout import NO_TIME
from .._monitors.grading import Entry
from .._values.segment_names import SegmentName, segment_from_json

_MOST_AT_ONCE = 50_000  # that expire, so that a lowered limit holds up no request for long
_FIELDS = "roster, value, weight, time, recorded, born, number, closed, segment"
_CLEARED = ", ".join(f"{field} = NULL" for field in _FIELDS.split(", "))
_segment_text = functools.lru_cache(2**14, typed=True)(json.dumps)


class Queue(enum.IntEnum):
    PENDING = 0  # predictions that wait for a label
    EARLY = 1  # labels that wait for a prediction
    LABELLED = 2  # from here on only the id is kept, to recognise it
    EXPIRED = 3
    LOSSES = 4  # whose ids are apart from the others'


class Label(NamedTuple):
    y: Any
    time: int
    weight: float | None
    segment: SegmentName | None


class Held(NamedTuple):
    """A row of the table."""

    place: int
    queue: int
    roster: int  # the number of the list of models that `value` goes by
    value: Any
    weight: Any
    time: int
    recorded: int
    born: int
    number: int
    closed: int
    segment: str | None

    def entry(self, rosters: Sequence[tuple[int, ...]]) -> Entry:
        _, _, roster, value, weight, time, recorded, born, number, closed, segment = self
        row, name = _unpacked(value), segment and _segment_from(segment)
        return Entry(rosters[roster], row, weight, time, recorded, born, number, closed, name)

    def label(self) -> Label:
        segment = None if self.segment is None else _segment_from(self.segment)
        return Label(json.loads(self.value), self.time, self.weight, segment)


@functools.lru_cache(2**14)
def _segment_from(text: str) -> Any:
    return segment_from_json(json.loads(text))


@functools.cache
def _floats(count: int) -> struct.Struct:
    return struct.Struct(f"<{count}d")


def _packed(predictions: list[Any]) -> bytes | str:
    for prediction in predictions:
        if type(prediction) is not float:
            return json.dumps(predictions)
    return _floats(len(predictions)).pack(*predictions)


def _unpacked(value: bytes | str) -> Any:
    return [*_floats(len(value) // 8).unpack(value)] if type(value) is bytes else json.loads(value)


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

    def find(self, ids: Sequence[str], among: Queue = Queue.PENDING) -> dict[str, Held]:
        """Those that are in any queue of the same space."""
        among_ids = f"space = ? AND id IN ({','.join('?' * len(ids))})"
        query = f"SELECT id, place, queue, {_FIELDS} FROM samples WHERE {among_ids}"
        found = self._database.execute(query, (self._space(among), *ids))
        return {row[0]: Held._make(row[1:]) for row in found}

    def add_entries(self, entries: dict[str, Entry], roster: int, now: int) -> None:
        rows = (
            (
                sample_id,
                roster,
                _packed(row),
                weight,
                time,
                recorded,
                now if born == NO_TIME else born,  # in case an age limit is set later
                number,
                closed,
                None if segment is None else _segment_text(segment),
            )
            for sample_id, (_, row, weight, time, recorded, born, number, closed, segment) in (
                entries.items()
            )
        )
        self._add(Queue.PENDING, _FIELDS, rows)

    def add_labels(self, labels: dict[str, Label], born: int | None) -> None:
        rows = (
            (sample_id, json.dumps(y), weight, time, born, _segment_text(segment))
            for sample_id, (y, time, weight, segment) in labels.items()
        )
        self._add(Queue.EARLY, "value, weight, time, born, segment", rows)

    def add_losses(self, ids: Iterable[str]) -> None:
        self._add(Queue.LOSSES, "value", ((sample_id, None) for sample_id in ids))

    def _add(self, queue: Queue, fields: str, rows: Iterable[tuple[Any, ...]]) -> None:
        self.turn += 1
        values = f"{self._space(queue)}, {queue:d}, {self.turn}, ?, ?" + ", ?" * fields.count(",")
        query = f"INSERT INTO samples (space, queue, turn, id, {fields}) VALUES ({values})"
        self.sizes[queue] += self._database.executemany(query, rows).rowcount

    def move(self, places: Sequence[int], source: Queue, target: Queue | None) -> int:
        """Keep only their ids, in `target`, or else nothing. Returns how many they are."""
        if places:
            action = "DELETE FROM samples"
            if target is not None:
                self.turn += 1
                action = f"UPDATE samples SET queue = {target:d}, turn = {self.turn}, {_CLEARED}"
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
