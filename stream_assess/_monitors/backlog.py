"""Predictions that wait for their labels, for ledgers and for river's tournaments."""

import collections
import datetime as dt
import heapq
import math
import numbers
from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._engine.journal import Plan, Step, storing
from .._kernels.layout import NO_TIME
from .._scoring.losses import is_missing
from .._scoring.metrics.metric_engine import MetricEngine
from .._scoring.scorer import LossFunction, Scorer
from .._values.checks import real_number, whole_number
from .._values.clock import as_clock, now
from .._values.frames import row_time
from .._values.inputs import as_weight
from .._values.notices import Notices
from .._values.segment_names import SegmentName, as_segment
from .._values.times import DAY, SECOND, as_micros
from .base import core_of
from .saving.migrations import Contents, migrated, pickled, unpickled

Age = str | dt.timedelta | float | None

DEFAULT_LOSS = "squared"
MAX_PENDING = 100_000
COUNTS = ("expired", "repeated", "unknown")
_DELAY_MEMORY = 128  # labels
_LEAP = 7 * DAY  # past max_age, beyond which one time alone is not believed
_TRUE_GAP, _TRUE_RETURN = 2, 10  # times in a row that far ahead, or too old, that are believed


class Entry(NamedTuple):
    serials: tuple[int, ...]  # of the models that made the predictions
    predictions: list[Any]
    weight: float
    time: int  # as given, or NO_TIME
    recorded: int  # by the wall clock, where periods need a time and none was given
    born: int  # what its age counts from, where there is a max_age
    number: int = 0  # among the predictions, from 1; 0 if that is not known
    closed: int = 0  # periods, when it was made
    segment: SegmentName | None = None


class Backlog:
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
        self.monitor, self.core, self.scorer = monitor, core_of(monitor), Scorer(loss)
        self.loss = loss if self.scorer.name is None else self.scorer.name
        if isinstance(self.core.engine, MetricEngine):
            if self.scorer.name != DEFAULT_LOSS:
                raise ValueError("a MetricMonitor scores by its own metric; leave loss out")
            self.scorer = self.core.engine.scorer
        elif self.scorer.name and self.core.higher_is_better:
            raise ValueError(
                f"{loss!r} is a loss, but the monitor has higher_is_better=True and would pick "
                "the worst model; drop that option, or pass a function that gives a score"
            )
        self.max_pending, self.max_age = whole_number("max_pending", max_pending), _as_age(max_age)
        self.entries: collections.OrderedDict[Hashable, Entry] = collections.OrderedDict()
        self.labelled: collections.OrderedDict[Hashable, None] = collections.OrderedDict()
        self.counts = Notices()
        # A heap of (born, serial, id), since times may come in any order. Ids that are no longer
        # pending are skipped when they surface.
        self._births: list[tuple[int, int, Hashable]] = []
        self._serial = 0
        self._newest_time = self._latest_time = self._present = NO_TIME
        self.recorded = self._delays = self._strays = 0
        self._log_delay = 0.0  # a mean of logarithms, which a few stragglers hardly move

    @property
    def pending(self) -> int:
        return len(self.entries)

    def record(self, sample_id: Hashable, predictions: Any, t: Any, w: float, segment: Any) -> None:
        core = self.core
        row = self.scorer.row(predictions, core.engine.positions)
        t = row_time(predictions) if t is None and core.timed else t
        self.hold(sample_id, self.entry(core.serials, row, t, w, segment))

    def label(self, sample_id: Hashable, y: Any, t: Any, w: float | None) -> bool:
        check_id(sample_id)
        if sample_id not in self.entries:
            self.note_stray(sample_id)
            return False
        self.settle(sample_id, y, t, w)
        return True

    def entry(
        self, serials: tuple[int, ...], row: list[Any], t: Any, w: float, segment: Any = None
    ) -> Entry:
        core = self.core
        time = recorded = born = NO_TIME
        if t is not None:
            time = born = as_micros(t, core.clock.zone)
            core.intake.check_time(time, self._newest_time)
        elif core.timed or self.max_age:
            born = now()
            recorded = born if core.timed else NO_TIME
        if t is None and self._newest_time != NO_TIME:
            born = self._newest_time  # beside times that are given, the wall clock says nothing
        closed = core.engine.state.header["periods"].item()
        segment = None if segment is None else as_segment(segment)
        return Entry(serials, row, w, time, recorded, born, self.recorded + 1, closed, segment)

    def hold(self, sample_id: Hashable, entry: Entry) -> None:
        if not isinstance(sample_id, self._own_ids):
            check_id(sample_id)
        if sample_id in self.entries or sample_id in self.labelled:
            self.counts.note("repeated", "the id %r was recorded again, to no effect", sample_id)
            return
        enter = partial(self._enter, sample_id, entry, self.recorded + 1)
        if self.max_age:
            age = partial(self._note_birth, sample_id, entry.born, *self._present_after(entry.born))
            self.core.journal.commit(enter, age, self._expiring)
        elif len(self.entries) >= self.max_pending:
            self.core.journal.commit(enter, self._expiring)
        else:
            self.core.journal.commit(enter)

    def _enter(self, sample_id: Hashable, entry: Entry, recorded: int) -> None:
        self.entries[sample_id], self.recorded = entry, recorded
        time = entry.time
        self._latest_time = entry.recorded if time == NO_TIME else time
        if time > self._newest_time:
            self._newest_time = time

    def _note_birth(self, sample_id: Hashable, born: int, present: int, strays: int) -> None:
        self._present, self._strays = present, strays
        self._serial += 1
        heapq.heappush(self._births, (born, self._serial, sample_id))

    def _present_after(self, born: int) -> tuple[int, int]:
        """Ages count from the newest time, unless those that follow show it to be a mistake."""
        leaps = self._present != NO_TIME and born > self._present + self.max_age + _LEAP
        strays = self._strays + 1 if leaps or born < self._present - self.max_age else 0
        if strays >= (_TRUE_GAP if leaps else _TRUE_RETURN):
            return born, 0
        return self._present if leaps else max(self._present, born), strays

    def _expiring(self) -> Plan:
        """Drop one entry that is too old or too many, and look again."""
        expired = self.counts["expired"]
        while self._births and self._births[0][0] < self._present - self.max_age:
            born, _, sample_id = self._births[0]
            if sample_id in self.entries and self.entries[sample_id].born == born:
                return partial(self._expire, sample_id, "max_age", expired), self._expiring
            heapq.heappop(self._births)
        if len(self._births) > 2 * len(self.entries) + 64:
            self._sort_births()
        if len(self.entries) > self.max_pending:
            return (partial(self._expire, next(iter(self.entries)), "max_pending", expired),)
        return ()

    def _sort_births(self) -> None:
        entries = self.entries.items() if self.max_age else ()
        self._births = sorted((e.born, n, sample_id) for n, (sample_id, e) in enumerate(entries))
        self._serial = len(self._births)

    def _expire(self, sample_id: Hashable, limit: str, expired_before: int) -> None:
        if sample_id in self.entries:
            self.release(sample_id)
        if self.counts["expired"] == expired_before:
            self.counts.note("expired", "a prediction expired with no label, past %s", limit)

    def settle(self, sample_id: Hashable, y: Any, t: Any, w: float | None) -> None:
        self.score(self.entries[sample_id], y, t, w, partial(self._retire, sample_id))

    def _retire(self, sample_id: Hashable) -> None:
        if sample_id in self.entries:
            self.release(sample_id)
        self.remember(sample_id)

    def release(self, sample_id: Hashable) -> None:
        del self.entries[sample_id]

    def remember(self, sample_id: Hashable) -> None:
        self.labelled[sample_id] = None
        if len(self.labelled) > self.max_pending:
            self.labelled.popitem(last=False)

    def note_stray(self, sample_id: Hashable) -> None:
        if sample_id in self.labelled:
            self.counts.note("repeated", "the id %r was labelled again, to no effect", sample_id)
        else:
            self.counts.note("unknown", "a label came for the unknown id %r", sample_id)

    def score(self, entry: Entry, y: Any, t: Any, w: float | None, *steps: Step) -> None:
        """Give the core one row and take these steps with it, or raise and do neither."""
        core = self.core
        serials, predictions, weight, time, recorded, _, number, _, segment = entry
        if serials is not core.serials and serials != core.serials:
            by_serial = dict(zip(serials, predictions, strict=True))
            predictions = [by_serial.get(serial) for serial in core.serials]
        losses = self.scorer.losses(predictions, y, core.serials)
        if w is not None:
            weight = as_weight(w)
        if time == NO_TIME:
            time = recorded if t is None and recorded != NO_TIME else core.time_of(t)
        if number:
            delays, log_delay = self._delay_after(self._delay_of(entry))
            steps += (partial(self._set_delay, delays, log_delay),)
        if core.timed:  # a label is not far ahead if the predictions have got as far
            steps += (storing(core.engine.state.header, "vouched_time", self._latest_time),)
        core.intake.add(losses, weight, time, steps, segment)

    def _delay_of(self, entry: Entry) -> float:
        """The periods from the newest that was labelled when a prediction was made, to its own."""
        if entry.number >= self.recorded:
            return 1.0
        header, closed = self.core.engine.state.header, entry.closed
        periods: int = header["periods"].item()
        if periods == closed:
            return 1.0
        size: float = self.core.clock.count or header["samples"].item() / periods
        # Either count alone can mislead: some predictions get no label, and some labels are
        # worked off long after the last prediction. The first labels have only one to go by.
        since = (self.recorded - entry.number) / size
        return 1.0 + (periods - closed if closed and periods - closed < since else since)

    def note_delay(self, periods: float) -> None:
        self._set_delay(*self._delay_after(periods))

    def _delay_after(self, periods: float) -> tuple[int, float | None]:
        """The count of delays, and their new mean unless labels have always been prompt."""
        delays = self._delays + 1
        if periods <= 1 and self._log_delay <= 0:
            return delays, None
        step = math.log(periods) - self._log_delay
        return delays, self._log_delay + step / (
            delays if delays < _DELAY_MEMORY else _DELAY_MEMORY
        )

    def _set_delay(self, delays: int, log_delay: float | None) -> None:
        self._delays = delays
        if log_delay is not None:
            self._log_delay = log_delay
            self.core.note_delay(round(math.exp(log_delay)))

    def capture(self) -> dict[str, Any]:
        """A copy of all but the monitor and the loss."""
        return {
            "max_pending": self.max_pending,
            "max_age": self.max_age,
            "newest_time": self._newest_time,
            "latest_time": self._latest_time,
            "present": [self._present, self._strays],
            "delay": [self._log_delay, self._delays, self.recorded],
            "counts": {name: self.counts[name] for name in COUNTS},
            "pending": [(sample_id, *entry) for sample_id, entry in self.entries.items()],
            "labelled": list(self.labelled),
            "classes": self.scorer.classes.learnt(),
        }

    def restore(self, fields: dict[str, Any]) -> None:
        self.max_pending = whole_number("max_pending", fields["max_pending"])
        self.max_age = whole_number("max_age", fields["max_age"], least=0)
        self._newest_time = int(fields["newest_time"])
        self._latest_time = int(fields["latest_time"])
        self._present, self._strays = map(int, fields["present"])
        log_delay, delays, recorded = fields["delay"]
        self._log_delay, self._delays, self.recorded = float(log_delay), int(delays), int(recorded)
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


def _as_age(age: Age) -> int:
    """In microseconds; 0 for no limit."""
    if age is None:
        return 0
    try:
        if isinstance(age, numbers.Real) and not isinstance(age, np.timedelta64):
            micros = round(real_number("max_age", age) * SECOND)
        else:
            micros = as_clock(age, "UTC").micros
    except (TypeError, ValueError):
        micros = 0
    if micros <= 0:
        raise ValueError(
            "max_age must be a positive duration of fixed length, such as '90min', '30d', "
            f"a timedelta or a number of seconds, not {age!r}"
        )
    return min(micros, 2**61)
