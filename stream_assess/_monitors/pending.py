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


class Label(NamedTuple):
    y: Any
    time: int = NO_TIME  # used only if the predictions had none, as is the segment
    weight: float | None = None  # replaces theirs
    segment: SegmentName | None = None


class Finished(enum.Enum):
    """Only the id is left, to recognise it."""

    LABELLED = enum.auto()
    EXPIRED = enum.auto()


Held: TypeAlias = Entry | Label | Finished


class Dropped(NamedTuple):
    kind: type[Entry] | type[Label]
    number: int
    limit: str  # as its user spells it


class PendingStore(Protocol):
    """Ids, with what waits under each. It has its own bounds."""

    max_age: int  # in microseconds; 0 for no limit
    keeps_early_labels: bool

    @property
    def pending(self) -> int:
        """The predictions that wait."""

    @property
    def early(self) -> int:
        """The labels that wait."""

    def find(self, ids: Sequence[Any]) -> dict[Any, Held]:
        """Those that it knows."""

    def hold(self, entries: Mapping[Any, Entry]) -> None:
        """Take in the predictions of ids that are new, or whose labels were just found."""

    def hold_early(self, labels: Mapping[Any, Label], born: int) -> None:
        """Take in the labels of new ids."""

    def retire(self, ids: Sequence[Any]) -> None:
        """These, which were just found, have been scored."""

    def expire(self, present: int) -> Iterable[Dropped]:
        """Drop whatever is too old or too many."""


class MemoryStore:
    """It remembers as many labelled ids as may be pending, and forgets those that expire."""

    keeps_early_labels, early = False, 0

    def __init__(self, max_pending: int = MAX_PENDING, max_age: int = 0) -> None:
        self.max_pending = whole_number("max_pending", max_pending)
        self.max_age = whole_number("max_age", max_age, least=0)
        self.entries = collections.OrderedDict[Hashable, Entry]()
        self.labelled = collections.OrderedDict[Hashable, None]()
        # A heap of (born, serial, id), since times may come in any order. Ids that are no longer
        # pending are skipped when they surface.
        self._births: list[tuple[int, int, Hashable]] = []
        self._serial = 0

    @property
    def pending(self) -> int:
        return len(self.entries)

    def find(self, ids: Sequence[Hashable]) -> dict[Hashable, Held]:
        known = (each for each in ids if each in self.entries or each in self.labelled)
        return {each: self.entries.get(each, Finished.LABELLED) for each in known}

    def hold(self, entries: Mapping[Hashable, Entry]) -> None:
        for sample_id, entry in entries.items():
            self.hold_one(sample_id, entry)

    def hold_one(self, sample_id: Hashable, entry: Entry) -> None:
        if self.max_age:
            self._serial += 1
            heapq.heappush(self._births, (entry.born, self._serial, sample_id))
        self.entries[sample_id] = entry

    def hold_early(self, labels: Mapping[Hashable, Label], born: int) -> None:
        raise TypeError("labels cannot wait in memory")

    def retire(self, ids: Sequence[Hashable]) -> None:
        for sample_id in ids:
            self.remove(sample_id)
            self.remember(sample_id)

    def remove(self, sample_id: Hashable) -> None:
        del self.entries[sample_id]

    def remember(self, sample_id: Hashable) -> None:
        self.labelled[sample_id] = None
        if len(self.labelled) > self.max_pending:
            self.labelled.popitem(last=False)

    def expire(self, present: int) -> Iterator[Dropped]:
        while self._births and self._births[0][0] < present - self.max_age:
            born, _, sample_id = heapq.heappop(self._births)
            if sample_id in self.entries and self.entries[sample_id].born == born:
                self.remove(sample_id)
                yield Dropped(Entry, 1, "max_age")
        if len(self._births) > 2 * len(self.entries) + 64:
            entries = enumerate(self.entries.items())
            self._births = sorted((entry.born, n, each) for n, (each, entry) in entries)
            self._serial = len(self._births)
        while len(self.entries) > self.max_pending:
            self.remove(next(iter(self.entries)))
            yield Dropped(Entry, 1, "max_pending")
