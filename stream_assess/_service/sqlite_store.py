"""A ledger's `PendingStore` in SQLite. Each id is in one queue, which it leaves oldest first."""

import functools
import json
import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .._kernels.layout import NO_TIME
from .._monitors.pending import Dropped, Entry, Finished, Held, Label, Scored
from .._values.names import segment_from_json
from .._values.times import now

_MOST_AT_ONCE = 50_000  # that expire, so that a lowered limit holds up no request for long
_FEWEST_REMEMBERED = 100_000  # ids, so that a retry is recognised however low max_pending is
_MOST_ASKED = 900  # ids in one query; some builds of SQLite allow only 999 variables

# The queues. They are plain numbers, since an enum's members are slow to look up and to bind.
PENDING = 0  # predictions that wait for a label
EARLY = 1  # labels that wait for a prediction
LABELLED = 2  # by a store of format 1; of this and the next two only the id is kept
EXPIRED = 3
LOSSES = 4  # whose ids are apart from the others'
SCORED = 5  # whose turn is the key of their period


def index_births(database: sqlite3.Connection) -> None:
    """Only an age limit needs this, and it slows every write."""
    database.execute(
        "CREATE INDEX IF NOT EXISTS samples_by_birth ON samples (space, queue, born) "
        "WHERE born IS NOT NULL"
    )


class SqliteStore:
    """Its owner saves its `fields` in the same transaction."""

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
        self.sizes: list[int] = fields.get("sizes", [0] * (SCORED + 1))
        self._turn: int = fields.get("turn", 0)
        self._rosters = [tuple(serials) for serials in fields.get("rosters", ())]  # of models
        self._found: dict[str, tuple[int, int]] = {}  # the place and queue of those last found

    def fields(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "turn": self._turn, "rosters": self._rosters}

    @property
    def pending(self) -> int:
        return self.sizes[PENDING]

    @property
    def early(self) -> int:
        return self.sizes[EARLY]

    def find(self, ids: Sequence[str]) -> dict[str, Held]:
        rows = self._select(PENDING, ids)
        self._found = {sample_id: (place, queue) for sample_id, place, queue, _ in rows}
        return {sample_id: self._unpacked(queue, value) for sample_id, _, queue, value in rows}

    def keep(self, changes: Mapping[str, Held]) -> None:
        self._turn += 1
        added, moved, changed, moment = [], [], [], now()
        for sample_id, held in changes.items():
            queue, turn, born, value = self._packed(held, moment)
            place, source = self._found.get(sample_id, (None, None))
            if source is None:
                added.append((queue, turn, born, value, sample_id))
            elif source == queue:  # so it keeps its turn
                changed.append((value, place))
            else:
                moved.append((queue, turn, born, value, place))
                self.sizes[source] -= 1
            self.sizes[queue] += source != queue
        # sqlite3 is slow to bind None and bytes, so it gets NO_TIME and arrays of bytes.
        columns, values = "queue, turn, born, value", f"?, ?, nullif(?, {NO_TIME}), ?"
        run, space = self._database.executemany, self._space(PENDING)
        run(f"INSERT INTO samples ({columns}, id, space) VALUES ({values}, ?, {space})", added)
        run(f"UPDATE samples SET ({columns}) = ({values}) WHERE place = ?", moved)
        run("UPDATE samples SET value = ? WHERE place = ?", changed)

    def _packed(self, held: Any, moment: int) -> tuple[int, int, int, bytearray | str]:
        """Its queue, turn, birth and value."""
        if type(held) is Label:
            return EARLY, self._turn, held.born, json.dumps(held)
        if held.serials not in self._rosters:
            self._rosters.append(held.serials)
        roster = self._rosters.index(held.serials)
        if type(held) is Scored:
            return SCORED, held.key, NO_TIME, _packed_sample(held, roster)
        born = moment if held.born == NO_TIME else held.born  # a limit on age may be set later
        return PENDING, self._turn, born, _packed_entry(held, roster)

    def _unpacked(self, queue: int, value: Any) -> Held:
        if queue == PENDING:
            return _unpacked_entry(value, self._rosters)
        if queue == SCORED:
            return _unpacked_sample(value, self._rosters)
        if queue == EARLY:
            label = Label(*json.loads(value))
            return label._replace(segment=segment_from_json(label.segment))
        return Finished.LABELLED if queue == LABELLED else Finished.EXPIRED

    def scored_between(self, first_key: int, last_key: int, most: int) -> list[Scored]:
        query = (
            "SELECT value FROM samples WHERE space = ? AND queue = ? AND turn BETWEEN ? AND ? "
            "ORDER BY turn DESC, place DESC LIMIT ?"
        )
        values = self._space(SCORED), SCORED, first_key, last_key, most
        rows = self._database.execute(query, values)
        return [_unpacked_sample(value, self._rosters) for (value,) in rows][::-1]

    def known_losses(self, ids: Sequence[str]) -> set[str]:
        return {row[0] for row in self._select(LOSSES, ids)}

    def remember_losses(self, ids: Iterable[str]) -> None:
        self._turn += 1
        values = f"{self._space(LOSSES)}, {LOSSES}, {self._turn}, ?"
        query = f"INSERT INTO samples (space, queue, turn, id) VALUES ({values})"
        self.sizes[LOSSES] += self._database.executemany(query, zip(ids)).rowcount

    def expire(self, present: int) -> Iterator[Dropped]:
        waiting: Any = (Entry, PENDING, EXPIRED), (Label, EARLY, None)
        for kind, queue, target in waiting:
            if self.max_age and present != NO_TIME:
                old = f"AND born < {present - self.max_age:d} ORDER BY born"
                places = self._oldest(queue, old, _MOST_AT_ONCE)
                yield Dropped(kind, self._move(places, queue, target), "--max-age")
            places = self._beyond(queue, self._max_pending)
            yield Dropped(kind, self._move(places, queue, target), "--max-pending")
        for queue in (SCORED, EXPIRED, LOSSES):
            self._move(self._beyond(queue, max(self._max_pending, _FEWEST_REMEMBERED)), queue, None)

    def _space(self, queue: int) -> int:
        return 2 * self._ledger_id + (queue == LOSSES)

    def _select(self, among: int, ids: Sequence[str]) -> list[tuple[str, int, int, Any]]:
        """Those that are in any queue of the same space."""
        rows = []
        for start in range(0, len(ids), _MOST_ASKED):
            some = ids[start : start + _MOST_ASKED]
            among_ids = f"space = ? AND id IN ({','.join('?' * len(some))})"
            query = f"SELECT id, place, queue, value FROM samples WHERE {among_ids}"
            rows += self._database.execute(query, (self._space(among), *some)).fetchall()
        return rows

    def _move(self, places: Sequence[int], source: int, target: int | None) -> int:
        """Keep only their ids, in `target`, or else nothing. Returns how many they are."""
        if places:
            action = "DELETE FROM samples"
            if target is not None:
                self._turn += 1
                changes = f"queue = {target}, turn = {self._turn}, born = NULL, value = NULL"
                action = f"UPDATE samples SET {changes}"
                self.sizes[target] += len(places)
            listed = "place IN (SELECT value FROM json_each(?))"
            self._database.execute(f"{action} WHERE {listed}", (json.dumps(places),))
            self.sizes[source] -= len(places)
        return len(places)

    def _beyond(self, queue: int, most: int) -> list[int]:
        """The places of the oldest, where there are too many."""
        over = self.sizes[queue] - most
        return self._oldest(queue, "ORDER BY turn, place", over) if over > 0 else []

    def _oldest(self, queue: int, which: str, most: int) -> list[int]:
        query = f"SELECT place FROM samples WHERE space = ? AND queue = ? {which} LIMIT ?"
        values = self._space(queue), queue, min(most, _MOST_AT_ONCE)
        return [place for (place,) in self._database.execute(query, values)]


# An entry or a sample is one value, since SQLite charges for each column. It begins with the
# roster, the weight, four whole numbers and how many floats follow. JSON may follow those.
_HEAD, _MOST_FLOATS = struct.Struct("<IdqqqqB"), 255


def _packed(head: tuple[Any, ...], values: list[Any], segment: Any) -> bytearray:
    """The values from the first that is no float follow the segment, as JSON."""
    count = [*[type(value) is float for value in values[:_MOST_FLOATS]], False].index(False)
    packed = bytearray(_layout(count).pack(*head, count, *values[:count]))
    if count < len(values) or segment is not None:
        packed += json.dumps([segment, *values[count:]]).encode()
    return packed


@functools.cache
def _layout(floats: int) -> struct.Struct:
    return struct.Struct(f"{_HEAD.format}{floats}d")


def _unpacked(packed: bytes) -> tuple[tuple[Any, ...], list[Any], Any]:
    layout = _layout(packed[_HEAD.size - 1])
    numbers, rest = layout.unpack_from(packed), packed[layout.size :]
    segment, *others = json.loads(rest) if rest else [None]
    return numbers[:6], [*numbers[7:], *others], segment and segment_from_json(segment)


def _packed_entry(entry: Entry, roster: int) -> bytearray:
    _, row, weight, time, recorded, _, number, closed, segment, _, extras = entry
    row = [*row, *extras] if extras else row
    return _packed((roster, weight, time, recorded, number, closed), row, segment)


def _unpacked_entry(packed: bytes, rosters: Sequence[tuple[int, ...]]) -> Entry:
    """`rosters` are the lists of models that entries go by. Its birth is kept apart."""
    (roster, weight, time, recorded, number, closed), row, segment = _unpacked(packed)
    serials = rosters[roster]
    row, extras = row[: len(serials)], row[len(serials) :] or None
    fields = serials, row, weight, time, recorded, time, number, closed, segment, None, extras
    return tuple.__new__(Entry, fields)


def _packed_sample(sample: Scored, roster: int) -> bytearray:
    _, row, losses, weight, y, version, segment, key, closed = sample
    return _packed((roster, weight, version, key, closed, len(losses)), [*losses, *row, y], segment)


def _unpacked_sample(packed: bytes, rosters: Sequence[tuple[int, ...]]) -> Scored:
    (roster, weight, version, key, closed, count), values, segment = _unpacked(packed)
    losses, row, y = values[:count], values[count:-1], values[-1]
    return Scored(rosters[roster], row, losses, weight, y, version, segment, key, closed)
