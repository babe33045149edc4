"""Where a ledger keeps its ids: the interface, and the store in memory."""

import collections
import enum
import heapq
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from .._kernels.layout import NO_TIME
from .._values.checks import whole_number
from .._values.names import SegmentName

MAX_PENDING = 100_000
NO_VERSION = -(2**63)


class Entry(NamedTuple):
    """One sample's predictions, which wait for its label."""

    serials: tuple[int, ...]  # of the models that made the predictions
    predictions: list[Any]
    weight: float
    time: int  # as given, or NO_TIME
    recorded: int  # by the wall clock, where periods need a time and none was given
    born: int  # what its age counts from, where there is a max_age
    number: int = 0  # among the predictions, from 1; 0 if that is not known
    closed: int = 0  # periods, when it was made
    segment: SegmentName | None = None
    served: Any = None  # what a tournament needs to judge what it served
    extras: list[float] | None = None  # its unit's bucket, then each measure's values by model


class Label(NamedTuple):
    y: Any
    time: int = NO_TIME  # used only if the predictions had none, as is the segment
    weight: float | None = None  # replaces theirs
    segment: SegmentName | None = None
    version: int = NO_VERSION
    born: int = NO_TIME  # what its age counts from, while it waits


class Scored(NamedTuple):
    """A sample as the monitor has it, kept so that it can be revised."""

    serials: tuple[int, ...]
    predictions: list[Any]
    losses: list[float]  # a core's row, so any label and any extras follow them
    weight: float
    y: Any
    version: int
    segment: SegmentName | None
    key: int  # of its period
    closed: int  # periods, when it was scored


class Finished(enum.Enum):
    """Only the id is left, to recognise it."""

    LABELLED = enum.auto()
    EXPIRED = enum.auto()


Held: TypeAlias = Entry | Label | Scored | Finished


class Dropped(NamedTuple):
    kind: type[Entry] | type[Label]
    number: int
    limit: str  # as its user spells it


class PendingStore(Protocol):
    """Ids, with what waits under each. It has its own bounds."""

    max_age: int  # in microseconds; 0 for no limit

    @property
    def pending(self) -> int:
        """The predictions that wait."""

    @property
    def early(self) -> int:
        """The labels that wait."""

    def find(self, ids: Sequence[Any]) -> dict[Any, Held]:
        """Those that it knows."""

    def keep(self, changes: Mapping[Any, Held]) -> None:
        """What is now held under ids that were just looked for."""

    def scored_between(self, first_key: int, last_key: int, most: int) -> list[Scored]:
        """The newest samples of these periods, oldest first."""

    def expire(self, present: int) -> Iterable[Dropped]:
        """Drop whatever is too old or too many."""


class MemoryStore:
    """It keeps the newest `remembered` scored samples, and as many expired ids.

    With 0, as for river, it keeps only the ids of scored samples, as many as may be pending.
    """

    def __init__(
        self, max_pending: int = MAX_PENDING, max_age: int = 0, remembered: int = 0
    ) -> None:
        self.max_pending = whole_number("max_pending", max_pending)
        self.max_age = whole_number("max_age", max_age, least=0)
        self.remembered = whole_number("remembered", remembered, least=0)
        self.entries = collections.OrderedDict[Hashable, Entry]()
        self.labels = collections.OrderedDict[Hashable, Label]()
        self.labelled = collections.OrderedDict[Hashable, Scored | Finished]()
        self.expired = collections.OrderedDict[Hashable, Finished]()
        # A heap of (born, serial, id), since times may come in any order. Ids that no longer
        # wait are skipped when they surface.
        self._births: list[tuple[int, int, Hashable]] = []
        self._serial = 0

    @property
    def pending(self) -> int:
        return len(self.entries)

    @property
    def early(self) -> int:
        return len(self.labels)

    def find(self, ids: Sequence[Hashable]) -> dict[Hashable, Held]:
        tables: Any = self.entries, self.labels, self.labelled, self.expired
        return {each: table[each] for table in tables if table for each in ids if each in table}

    def keep(self, changes: Mapping[Hashable, Held]) -> None:
        for sample_id, held in changes.items():
            self.labels.pop(sample_id, None)
            if isinstance(held, Entry | Label):
                self.hold_one(sample_id, held)
            else:
                self.entries.pop(sample_id, None)
                self.remember(sample_id, held)

    def hold_one(self, sample_id: Hashable, held: Entry | Label) -> None:
        if self.max_age:
            self._serial += 1
            heapq.heappush(self._births, (held.born, self._serial, sample_id))
        if isinstance(held, Entry):
            self.entries[sample_id] = held
        else:
            self.labels[sample_id] = held

    def remove(self, sample_id: Hashable) -> None:
        del self.entries[sample_id]

    def remember(self, sample_id: Hashable, held: Scored | Finished = Finished.LABELLED) -> None:
        self.labelled[sample_id] = held if self.remembered else Finished.LABELLED
        if len(self.labelled) > (self.remembered or self.max_pending):
            self.labelled.popitem(last=False)

    def scored_between(self, first_key: int, last_key: int, most: int) -> list[Scored]:
        samples = dict.values(self.labelled)  # in the same order, and far quicker
        return [s for s in samples if type(s) is Scored and first_key <= s.key <= last_key][-most:]

    def expire(self, present: int) -> Iterator[Dropped]:
        while self._births and self._births[0][0] < present - self.max_age:
            born, _, sample_id = heapq.heappop(self._births)
            held = self.entries.get(sample_id) or self.labels.get(sample_id)
            if held and held.born == born != NO_TIME:
                yield self._drop(sample_id, "max_age")
        if len(self._births) > 2 * (self.pending + self.early) + 64:
            waiting: Any = enumerate([*self.entries.items(), *self.labels.items()])
            self._births = sorted((held.born, n, each) for n, (each, held) in waiting)
            self._serial = len(self._births)
        for table in (self.entries, self.labels):
            while len(table) > self.max_pending:
                yield self._drop(next(iter(table)), "max_pending")

    def _drop(self, sample_id: Hashable, limit: str) -> Dropped:
        if self.labels.pop(sample_id, None):
            return Dropped(Label, 1, limit)
        self.remove(sample_id)
        self.expired[sample_id] = Finished.EXPIRED
        if len(self.expired) > self.remembered:
            self.expired.popitem(last=False)
        return Dropped(Entry, 1, limit)
