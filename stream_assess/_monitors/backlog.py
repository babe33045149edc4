"""Predictions that wait for their labels, for ledgers and for river's tournaments."""

import collections
import dataclasses
import heapq
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.journal import Plan, Step
from .._kernels.layout import NO_TIME
from .._scoring.losses import is_missing
from .._scoring.scorer import LossFunction
from .._values.checks import for_each, whole_number
from .._values.frames import row_time
from .._values.inputs import as_weights, cells_of
from .._values.notices import Notices
from .._values.segment_names import as_segment, segment_of_each
from .._values.times import as_micros, micros_of_each
from .grading import (
    DELAY_MEMORY,
    Age,
    Entry,
    Grade,
    Grader,
    Pace,
    add_graded,
    as_entry,
)
from .saving.migrations import Contents, migrated, pickled, unpickled

MAX_PENDING = 100_000
COUNTS = ("expired", "repeated", "unknown")
RECORDED_AGAIN = "the id %r was recorded again, to no effect"
LABELLED_AGAIN = "the id %r was labelled again, to no effect"
UNKNOWN_ID = "a label came for the unknown id %r"
NO_LABEL = "a prediction expired with no label, past %s"


class Backlog(Grader):
    """Entries by id. The core's lock guards it too, so that the two are saved in step.

    Its changes go through the core's journal, so each method that is a step can be called twice.
    """

    _own_ids: tuple[type, ...] = ()  # kinds that a subclass makes up, and that need no check

    def __init__(
        self,
        monitor: Any,
        loss: str | LossFunction,
        max_pending: int = MAX_PENDING,
        max_age: Age = None,
    ) -> None:
        super().__init__(monitor, loss, max_age)
        if self.scorer.name and self.core.higher_is_better and not self.core.engine.labelled:
            raise ValueError(
                f"{loss!r} is a loss, but the monitor has higher_is_better=True and would pick "
                "the worst model; drop that option, or pass a function that gives a score"
            )
        self.max_pending = whole_number("max_pending", max_pending)
        self.entries: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()
        self.labelled: collections.OrderedDict[Hashable, None] = collections.OrderedDict()
        self.counts = Notices()
        # A heap of (born, serial, id), since times may come in any order. Ids that are no longer
        # pending are skipped when they surface.
        self._births: list[tuple[int, int, Hashable]] = []
        self._serial = 0
        # Whether a ledger may take the usual samples with no lock.
        unusual = self.max_age or self.core.timed or self.core.engine.labelled
        self.plain = self.scorer.of_numbers and not unusual

    @property
    def pending(self) -> int:
        return len(self.entries)

    def record(self, sample_id: Hashable, predictions: Any, t: Any, w: float, segment: Any) -> None:
        core = self.core
        row = self.scorer.row(predictions, core.engine.positions)
        t = row_time(predictions) if t is None and core.timed else t
        self.hold(sample_id, self.entry(core.serials, row, t, w, segment))
        self._offer_places()

    def label(self, sample_id: Hashable, y: Any, t: Any, w: float | None) -> bool:
        check_id(sample_id)
        if sample_id not in self.entries:
            self.note_stray(sample_id)
            return False
        self.settle(sample_id, y, t, w)
        self._offer_places()
        return True

    def _offer_places(self) -> None:
        if self.plain:
            intake = self.core.intake
            if intake.loss is None and self.pace.skips_delays(self.core.clock.count):
                intake.loss = self.scorer.formula
            intake.offer_places(self._labels_to_skip())

    def record_many(self, ids: Any, predictions: Any, t: Any, w: Any, segment: Any) -> None:
        core, ids, pace = self.core, _as_ids(ids), dataclasses.replace(self.pace)
        rows = self.scorer.rows(predictions, core.engine.positions)
        if len(rows) != len(ids):
            raise ValueError(f"there are {len(ids)} ids, but predictions for {len(rows)}")
        times = micros_of_each(core.times_of(predictions, t), len(ids), core.clock.zone)
        rest = as_weights(w, len(ids)).tolist(), segment_of_each(segment, len(ids))
        fresh = [first and not self._knows(i) for i, first in zip(ids, firsts(ids), strict=True)]
        entries = self.dated_many(pace, core.serials, fresh, rows, times, *rest)
        new = dict(compress(zip(ids, entries, strict=True), fresh))
        repeats = [each for each, is_fresh in zip(ids, fresh, strict=True) if not is_fresh]
        noting = self._noting("repeated", RECORDED_AGAIN, repeats)
        core.journal.commit(partial(self._enter_many, new, pace), *noting, self._expiring)

    def label_many(self, ids: Any, y: Any) -> NDArray[np.bool_]:
        ids, labels, pace = _as_ids(ids), cells_of(y, "y"), dataclasses.replace(self.pace)
        if len(labels) != len(ids):
            raise ValueError(f"there are {len(ids)} ids, but {len(labels)} labels")
        pairs = zip(ids, firsts(ids), strict=True)
        found = [as_entry(self.entries.get(each)) if first else None for each, first in pairs]
        strays = [each for each, entry in zip(ids, found, strict=True) if not entry]
        unknown = [each for each in strays if not self._knows(each)]
        noting = (
            *self._noting("unknown", UNKNOWN_ID, unknown),
            *self._noting("repeated", LABELLED_AGAIN, list(filter(self._knows, strays))),
        )
        if entries := list(filter(None, found)):
            self.core.intake.flush()
            with self.scorer.tentatively():
                grades = for_each(
                    "y", lambda e, y: e and self.grade(e, y, None, None), found, labels
                )
                graded = self.gathered(pace, entries, list(filter(None, grades)))
            retire = partial(self._retire_many, list(compress(ids, found)), pace)
            add_graded(self.core, graded, retire, *noting)
        else:
            self.core.journal.commit(*noting)
        return np.array(list(map(bool, found)), bool)

    def _knows(self, sample_id: Hashable) -> bool:
        return sample_id in self.entries or sample_id in self.labelled

    def _noting(self, kind: str, message: str, ids: Sequence[Hashable]) -> Plan:
        total = self.counts[kind] + len(ids)
        return [partial(self.counts.reach, kind, total, message, ids[0])] if ids else []

    def entry(
        self, serials: tuple[int, ...], row: list[Any], t: Any, w: float, segment: Any = None
    ) -> Entry:
        time = NO_TIME if t is None else as_micros(t, self.core.clock.zone)
        segment = None if segment is None else as_segment(segment)
        return self.dated(self.pace, serials, row, time, w, segment, self.core.engine.periods)

    def hold(self, sample_id: Hashable, entry: Entry) -> None:
        if not isinstance(sample_id, self._own_ids):
            check_id(sample_id)
        if sample_id in self.entries or sample_id in self.labelled:
            self.counts.note("repeated", RECORDED_AGAIN, sample_id)
            return
        enter = partial(self._enter, sample_id, entry, self.pace.recorded + 1)
        if self.max_age:
            present = self.pace.present_after(entry.born, self.max_age)
            age = partial(self._note_birth, sample_id, entry.born, *present)
            self.core.journal.commit(enter, age, self._expiring)
        elif len(self.entries) >= self.max_pending:
            self.core.journal.commit(enter, self._expiring)
        else:
            self.core.journal.commit(enter)

    def _enter(self, sample_id: Hashable, entry: Entry, recorded: int) -> None:
        self.entries[sample_id] = entry
        self.pace.note_entry(entry, recorded)

    def _enter_many(self, entries: dict[Hashable, Entry], pace: Pace) -> None:
        self.entries.update(entries)
        self.pace = pace
        for sample_id, entry in entries.items() if self.max_age else ():
            self._note_birth(sample_id, entry.born, pace.present, pace.strays)

    def _note_birth(self, sample_id: Hashable, born: int, present: int, strays: int) -> None:
        self.pace.present, self.pace.strays = present, strays
        self._serial += 1
        heapq.heappush(self._births, (born, self._serial, sample_id))

    def _expiring(self) -> Plan:
        """Drop one entry that is too old or too many, and look again."""
        expired = self.counts["expired"]
        while self._births and self._births[0][0] < self.pace.present - self.max_age:
            born, _, sample_id = self._births[0]
            if sample_id in self.entries and self.entries[sample_id].born == born:
                return partial(self._expire, sample_id, "max_age", expired), self._expiring
            heapq.heappop(self._births)
        if len(self._births) > 2 * len(self.entries) + 64:
            self._sort_births()
        if len(self.entries) > self.max_pending:
            oldest = next(iter(self.entries))
            return partial(self._expire, oldest, "max_pending", expired), self._expiring
        return ()

    def _sort_births(self) -> None:
        entries = self.entries.items() if self.max_age else ()
        self._births = sorted((e.born, n, sample_id) for n, (sample_id, e) in enumerate(entries))
        self._serial = len(self._births)

    def _expire(self, sample_id: Hashable, limit: str, expired_before: int) -> None:
        if sample_id in self.entries:
            self.release(sample_id)
        if self.counts["expired"] == expired_before:
            self.counts.note("expired", NO_LABEL, limit)

    def settle(self, sample_id: Hashable, y: Any, t: Any, w: float | None) -> None:
        self.score(as_entry(self.entries[sample_id]), y, t, w, partial(self._retire, sample_id))

    def _retire(self, sample_id: Hashable) -> None:
        if sample_id in self.entries:
            self.release(sample_id)
        self.remember(sample_id)

    def _retire_many(self, ids: Sequence[Hashable], pace: Pace) -> None:
        for sample_id in ids:
            if sample_id in self.entries:
                self.remember(sample_id)
                self.release(sample_id)
        self.pace = pace

    def release(self, sample_id: Hashable) -> None:
        del self.entries[sample_id]

    def remember(self, sample_id: Hashable) -> None:
        self.labelled[sample_id] = None
        while len(self.labelled) > self.max_pending:
            self.labelled.popitem(last=False)

    def note_stray(self, sample_id: Hashable) -> None:
        if sample_id in self.labelled:
            self.counts.note("repeated", LABELLED_AGAIN, sample_id)
        else:
            self.counts.note("unknown", UNKNOWN_ID, sample_id)

    def score(self, entry: Entry, y: Any, t: Any, w: float | None, *steps: Step) -> Grade:
        """Give the core one row and take these steps with it, or raise and do neither."""
        core, pace = self.core, self.pace
        losses, weight, time = grade = self.grade(entry, y, t, w, alone=True)
        if entry.number and not self._labels_to_skip():
            delay = 1.0 if entry.number >= pace.recorded else pace.delay_of(entry, *self.progress())
            steps += (partial(self._set_delay, *pace.delay_after(delay, core.clock.count)),)
        if core.timed:
            steps += (partial(core.vouch, pace.latest_time),)
        core.intake.add(losses, weight, time, steps, entry.segment)
        return grade

    def note_prompt_label(self) -> None:
        pace = self.pace
        if (pace.log_delay or pace.delays < DELAY_MEMORY) and not self._labels_to_skip():
            self._set_delay(*pace.delay_after(1.0, self.core.clock.count))

    def _labels_to_skip(self) -> int:
        core = self.core
        return self.pace.labels_to_skip(core.clock.count, core.intake.filled, core.engine.periods)

    def _set_delay(self, delays: int, log_delay: float) -> None:
        self.pace.delays, self.pace.log_delay = delays, log_delay
        if log_delay > 0:
            self.core.note_delay(self.pace.delay)

    def capture(self) -> dict[str, Any]:
        """A copy of all but the monitor and the loss."""
        pace = self.pace
        return {
            "max_pending": self.max_pending,
            "max_age": self.max_age,
            "newest_time": pace.newest_time,
            "latest_time": pace.latest_time,
            "present": [pace.present, pace.strays],
            "delay": [pace.log_delay, pace.delays, pace.recorded],
            "counts": {name: self.counts[name] for name in COUNTS},
            "pending": [(sample_id, *as_entry(held)) for sample_id, held in self.entries.items()],
            "labelled": list(self.labelled)[-self.max_pending :],
            "classes": self.scorer.classes.learnt(),
        }

    def restore(self, fields: dict[str, Any]) -> None:
        self.max_pending = whole_number("max_pending", fields["max_pending"])
        self.max_age = whole_number("max_age", fields["max_age"], least=0)
        self.plain &= not self.max_age
        log_delay, delays, recorded = fields["delay"]
        whole = recorded, fields["newest_time"], fields["latest_time"], *fields["present"], delays
        self.pace = Pace(*map(int, whole), log_delay=float(log_delay))  # type: ignore[misc]
        self.counts.update({name: int(fields["counts"][name]) for name in COUNTS})
        self.entries.update((sample_id, Entry(*entry)) for sample_id, *entry in fields["pending"])
        self.labelled.update(dict.fromkeys(fields["labelled"]))
        self.scorer.classes.recall(fields["classes"])
        self._sort_births()

    def __getstate__(self) -> tuple[Any, ...]:
        fields = self.core.locked(self.capture) | {
            "monitor": self.monitor,
            "loss": self.loss,
        }
        return pickled(Contents(fields, {}))

    def __setstate__(self, state: tuple[Any, ...] | dict[str, Any]) -> None:
        contents = unpickled(state) if isinstance(state, tuple) else _from_attributes(state)
        fields = migrated("backlog", contents).fields
        type(self).__init__(self, fields["monitor"], fields["loss"])
        self.restore(fields)


def _from_attributes(attributes: dict[str, Any]) -> Contents:
    """Format 1 pickled a ledger's attributes as they were."""
    fields = {name.removeprefix("_"): value for name, value in attributes.items()}
    fields["pending"] = [(sample_id, *entry) for sample_id, entry in fields["pending"].items()]
    return Contents(fields | {"loss": fields["scorer"].loss}, {}, 1)


class Counted:
    """What has become of the predictions and labels that a ledger or a tournament was given."""

    _ledger: Backlog

    @property
    def _caught_up(self) -> Backlog:
        self._ledger.core.catch_up()
        return self._ledger

    @property
    def pending(self) -> int:
        """How many predictions wait for a label."""
        return self._caught_up.pending

    @property
    def expired(self) -> int:
        """How many predictions were dropped unscored, for `max_pending` or `max_age`."""
        return self._caught_up.counts["expired"]

    @property
    def repeated(self) -> int:
        """How many times an id was recorded or labelled again, to no effect."""
        return self._ledger.counts["repeated"]

    @property
    def unknown(self) -> int:
        """How many labels came for an id that was never recorded, or has expired."""
        return self._ledger.counts["unknown"]


def check_id(sample_id: Hashable) -> None:
    if type(sample_id) is str or type(sample_id) is int:
        return
    try:
        hash(sample_id)
    except TypeError:
        raise TypeError(f"an id must be hashable, such as text, not {sample_id!r}") from None
    if not isinstance(sample_id, tuple) and is_missing(sample_id):
        raise ValueError(f"the id is missing ({sample_id!r})")


def _as_ids(column: Any) -> list[Hashable]:
    ids = cells_of(column, "ids")
    for_each("ids", check_id, ids)
    return ids


def firsts(ids: Sequence[Hashable]) -> list[bool]:
    """Whether each is the first of its kind."""
    if len(set(ids)) == len(ids):
        return [True] * len(ids)
    places = dict(zip(reversed(ids), range(len(ids) - 1, -1, -1), strict=True))
    return [places[each] == place for place, each in enumerate(ids)]
