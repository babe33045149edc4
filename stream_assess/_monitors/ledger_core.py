"""Matching labels to predictions by id and scoring them, wherever the predictions wait."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._engine.core import Core
from .._engine.engine import Rows
from .._kernels.layout import NO_TIME, Floats, Integers
from .._scoring.losses import Loss, LossFunction
from .._scoring.metrics.metric_engine import MetricEngine
from .._scoring.metrics.samples import MetricScorer
from .._scoring.predictions import is_missing
from .._values.checks import Notices, for_each
from .._values.inputs import Segmented, as_floats, as_row, as_segments, as_weight
from .._values.names import SegmentName
from .._values.times import as_micros, now
from .base import core_of
from .pace import Pace
from .pending import Entry, Finished, Label, MemoryStore, PendingStore

DEFAULT_LOSS = "squared"
COUNTS = ("expired", "repeated", "unknown")
RECORDED_AGAIN = "the id %r was recorded again, to no effect"
_LABELLED_AGAIN = "the id %r was labelled again, to no effect"
_UNKNOWN_ID = "a label came for the unknown id %r"
_EXPIRIES = {
    Entry: ("expired", "a prediction expired with no label, past %s"),
    Label: ("unknown", "a label expired with no prediction, past %s"),
}

_Store = TypeVar("_Store", bound=PendingStore)
ScoredRow: TypeAlias = tuple[list[float], float, int]  # losses, a weight and a time


class ScoredRows(NamedTuple):
    """Many rows for a core, with what their predictions showed."""

    losses: Floats
    weights: Floats
    times: Integers
    segments: Segmented | None
    watermark: int | None = None  # the time that predictions have got to
    delay: int = 0


def add_scored(core: Core, scored: ScoredRows) -> None:
    """Give the core these rows, or raise and give it none."""
    keys = core.periodizer.keys(scored.times)
    with core.guard:
        core.make_room(keys, scored.segments)
        if scored.delay:
            core.note_delay(scored.delay)
        if scored.watermark is not None:
            core.periodizer.note_watermark(scored.watermark)
        core.add_rows(Rows(scored.losses, scored.weights, keys, scored.times), scored.segments)


class Admission(NamedTuple):
    """Predictions that have been checked and dated, and that nothing can now refuse."""

    entries: dict[Hashable, Entry]
    early: dict[Hashable, Label]  # of those entries
    repeats: list[Hashable]
    pace: Pace


class LedgerCore(Generic[_Store]):
    """Every method needs the core's lock, which guards the store too, so both are saved in step."""

    def __init__(
        self,
        monitor: Any,
        loss: str | LossFunction,
        store: _Store,
        classes: Iterable[Any] | None = None,
    ) -> None:
        self.monitor, self.core = monitor, core_of(monitor)
        self.scorer: Loss | MetricScorer
        if isinstance(self.core.engine, MetricEngine):
            if Loss(loss).name != DEFAULT_LOSS:
                raise ValueError("a MetricMonitor scores by its own metric; leave loss out")
            if classes is not None:
                raise ValueError("give classes= to the MetricMonitor, which does the scoring")
            self.scorer = self.core.engine.scorer
        else:
            self.scorer = Loss(loss, classes=classes)
        self.loss = self.scorer.spec if isinstance(self.scorer, Loss) else DEFAULT_LOSS
        self.store, self.pace, self.counts = store, Pace(), Notices()
        self.deliver: Callable[[ScoredRows], None] = partial(add_scored, self.core)

    def tally(self) -> dict[str, int]:
        """What waits, and what has become of the rest. This alone needs no lock."""
        totals = ("scored", "corrected", "expired", "repeated", "refused")
        return {
            "pending": self.store.pending,
            "early": self.store.early,
            "unmatched": self.counts["unknown"],
            **{name: self.counts[name] for name in totals},
        }

    def admission(
        self, ids: Sequence[Hashable], serials: tuple[int, ...], *columns: Sequence[Any]
    ) -> Admission:
        """Check columns of predictions, times, weights and segments. Nothing changes yet."""
        known, pace = self.store.find(ids), dataclasses.replace(self.pace)
        early = {each: held for each, held in known.items() if isinstance(held, Label)}
        fresh = are_fresh(ids, known.keys() - early.keys())

        def dated(counts: bool, row: list[Any], time: int, w: float, segment: Any) -> Entry:
            entry = self.entry(pace, serials, row, time, w, segment)
            if counts:
                pending = self.store.pending + pace.recorded - self.pace.recorded
                pace.note_entry(entry, self.store.max_age, pending)
            return entry

        entries = zip(ids, for_each("t", dated, fresh, *columns), strict=True)
        repeats = [each for each, is_fresh in zip(ids, fresh, strict=True) if not is_fresh]
        return Admission(dict(compress(entries, fresh)), early, repeats, pace)

    def admit(self, admission: Admission) -> None:
        with self.core.guard:
            self.store.hold(admission.entries)
            self.pace = admission.pace
            if admission.early:
                self._score_early(admission.early)
            self.counts.note_each("repeated", RECORDED_AGAIN, admission.repeats)
            self.expire()

    def _score_early(self, labels: dict[Hashable, Label]) -> None:
        """A label that proves not to fit its predictions is not their sender's fault."""
        entries: Any = self.store.find(list(labels))
        scored = {}
        for sample_id in sorted(entries, key=lambda each: entries[each].number):
            try:
                scored[sample_id] = self._scored_row(entries[sample_id], labels[sample_id])
            except (OverflowError, TypeError, ValueError) as error:
                self.counts.note("refused", "the label of %r was dropped: %s", sample_id, error)
        self._settle(scored)

    def label_many(self, ids: Sequence[Hashable], labels: Sequence[Label]) -> list[bool]:
        """Whether each was scored or now waits. If any is refused, all are."""
        known, scored, early = self.store.find(ids), {}, {}
        unknown, repeated = list[Hashable](), list[Hashable]()

        def take(sample_id: Hashable, label: Label) -> bool:
            held = known.get(sample_id)
            if isinstance(held, Entry):
                scored[sample_id] = self._scored_row(held, label)
            elif held is None and self.store.keeps_early_labels:
                self.scorer.check_label(label.y)
                early[sample_id] = label
            else:
                (unknown if held in (None, Finished.EXPIRED) else repeated).append(sample_id)
                return False
            known[sample_id] = Finished.LABELLED
            return True

        with self.scorer.encoder.audit.tentatively():
            taken = for_each("y", take, ids, labels)
        with self.core.guard:
            self._settle(scored)
            if early:
                self.store.hold_early(early, self.pace.present)
            self.counts.note_each("unknown", _UNKNOWN_ID, unknown)
            self.counts.note_each("repeated", _LABELLED_AGAIN, repeated)
            self.expire()
        return taken

    def expire(self) -> None:
        for kind, number, limit in self.store.expire(self.pace.present):
            count, message = _EXPIRIES[kind]
            self.counts.note_many(count, number, message, limit)

    def entry(
        self,
        pace: Pace,
        serials: tuple[int, ...],
        row: list[Any],
        time: int,
        w: float,
        segment: SegmentName | None,
    ) -> Entry:
        """Predictions, with the dates and the number that they would have if held next."""
        core, recorded = self.core, NO_TIME
        if time != NO_TIME:
            born = time
        elif core.timed or self.store.max_age:
            present = now()
            recorded = present if core.timed else NO_TIME
            # Beside times that are given, the wall clock says nothing of age.
            born = present if pace.newest_time == NO_TIME else pace.newest_time
        else:
            born = pace.newest_time
        number, closed = pace.recorded + 1, core.engine.periods
        fields = serials, row, w, time, recorded, born, number, closed, segment, None
        return tuple.__new__(Entry, fields)  # in half the time of Entry(*fields)

    def aligned(self, serials: tuple[int, ...], row: list[Any]) -> list[Any]:
        """The predictions of these models, as a row for those that the monitor has now."""
        if serials == self.core.serials:
            return row
        return list(map(dict(zip(serials, row, strict=True)).get, self.core.serials))

    def _time_of(self, entry: Entry, label_time: int) -> int:
        """For an entry that was given none: its label's, or else when it was recorded."""
        time = entry.recorded if label_time == NO_TIME else label_time
        return self.core.periodizer.time_of(None) if time == NO_TIME else time

    def _scored_row(self, entry: Entry, label: Label) -> tuple[Entry, ScoredRow]:
        if label.segment is not None and entry.segment is None:
            entry = entry._replace(segment=label.segment)
        row = self.aligned(entry.serials, entry.predictions)
        losses = self.scorer.score(row, label.y, self.core.serials)
        time = self._time_of(entry, label.time) if entry.time == NO_TIME else entry.time
        return entry, (losses, entry.weight if label.weight is None else label.weight, time)

    def _settle(self, scored: dict[Hashable, tuple[Entry, ScoredRow]]) -> None:
        """Give the monitor these rows and retire their ids, or raise and do neither."""
        if not scored:
            return
        core, pace = self.core, dataclasses.replace(self.pace)
        entries, rows = zip(*scored.values(), strict=True)
        losses, weights, moments = zip(*rows, strict=True)
        table, times = as_floats(losses, "what loss returns"), np.array(moments, np.int64)
        core.intake.flush()
        closes, sizes = core.periodizer.progress_over(times)
        count, filled = core.clock.count, core.periodizer.filled
        for entry, periods, size in zip(entries, closes.tolist(), sizes.tolist(), strict=True):
            if entry.number and pace.measures(count, filled, periods):
                pace.note_delay(pace.delay_of(entry, periods, size), count)
            filled += 1
        segments = as_segments([entry.segment for entry in entries], len(entries))
        watermark = pace.latest_time if core.timed else None
        self.deliver(ScoredRows(table, np.array(weights), times, segments, watermark, pace.delay))
        self.store.retire(list(scored))
        self.pace = pace
        self.counts["scored"] += len(scored)


class MemoryLedger(LedgerCore[MemoryStore]):
    """It also takes one sample at a time, which as a batch would cost twenty times as much."""

    def hold(self, sample_id: Hashable, entry: Entry) -> None:
        store = self.store
        if sample_id in store.entries or sample_id in store.labelled:
            self.counts.note("repeated", RECORDED_AGAIN, sample_id)
            return
        self.pace.note_entry(entry, store.max_age, len(store.entries))
        if store.max_age or len(store.entries) >= store.max_pending:
            store.hold_one(sample_id, entry)
            self.expire()
        else:  # nothing can expire
            store.entries[sample_id] = entry

    def note_stray(self, sample_id: Hashable) -> None:
        if sample_id in self.store.labelled:
            self.counts.note("repeated", _LABELLED_AGAIN, sample_id)
        else:
            self.counts.note("unknown", _UNKNOWN_ID, sample_id)

    def score(
        self, entry: Entry, y: Any, t: Any, w: float | None, ids: Sequence[Hashable] = ()
    ) -> ScoredRow:
        """Give the monitor one row and retire these ids, or raise and do neither."""
        core, pace, store = self.core, self.pace, self.store
        intake, periodizer = core.intake, core.periodizer
        predictions, time = entry.predictions, entry.time
        if entry.serials is not core.serials:
            predictions = self.aligned(entry.serials, predictions)
        losses = self.scorer.score(predictions, y, core.serials)
        if (t is not None or core.timed) and time == NO_TIME:
            time = self._time_of(entry, NO_TIME if t is None else as_micros(t, core.clock.zone))
        if callable(self.loss):  # a user's function may return anything
            losses = as_row(losses, core.engine.positions)
        weight = entry.weight if w is None else as_weight(w)
        row = intake.prepared(losses, time, weight, entry.segment)
        # Holding signals back would double the cost. In this order Ctrl-C can only lose the sample.
        core.guard.depth += 1  # so that a handler's save is refused
        try:
            for sample_id in ids:
                store.remove(sample_id)
                store.remember(sample_id)
            filled = periodizer.filled + len(intake.waiting)
            if pace.measures(periodizer.count, filled, core.engine.periods) and entry.number:
                delay = pace.delay_of(entry, core.engine.periods, periodizer.usual_size())
                pace.note_delay(delay, core.clock.count)
                if pace.log_delay > 0:
                    core.note_delay(pace.delay)
            if core.timed:
                periodizer.note_watermark(pace.latest_time)
            intake.waiting.append(row)
        finally:
            core.guard.depth -= 1
        intake.flush_if_due()
        return losses, weight, time

    def capture(self) -> dict[str, Any]:
        """A copy of all but the monitor and the loss."""
        self.core.guard.refuse_half_a_change()
        pace, store = self.pace, self.store
        return {
            "max_pending": store.max_pending,
            "max_age": store.max_age,
            "newest_time": pace.newest_time,
            "latest_time": pace.latest_time,
            "present": [pace.present, pace.strays],
            "delay": [pace.log_delay, pace.delays, pace.recorded],
            "counts": {name: self.counts[name] for name in COUNTS},
            "pending": [(sample_id, *entry) for sample_id, entry in store.entries.items()],
            "labelled": list(store.labelled)[-store.max_pending :],
            "classes": self.scorer.encoder.classes,
            "learnt": self.scorer.findings(),
        }

    def restore(self, fields: dict[str, Any]) -> None:
        self.store = type(self.store)(fields["max_pending"], fields["max_age"])
        self.store.hold({sample_id: Entry(*entry) for sample_id, *entry in fields["pending"]})
        self.store.labelled.update(dict.fromkeys(fields["labelled"]))
        log_delay, delays, recorded = fields["delay"]
        whole = recorded, fields["newest_time"], fields["latest_time"], *fields["present"], delays
        self.pace = Pace(*map(int, whole), log_delay=float(log_delay))  # type: ignore[misc]
        self.counts.update({name: int(fields["counts"][name]) for name in COUNTS})
        if isinstance(self.scorer, Loss):  # a metric's scorer is saved with its monitor
            self.scorer = Loss(self.loss, classes=fields["classes"])
            self.scorer.recall(fields["learnt"])


class Counted:
    """What has become of the predictions and labels that a ledger or a tournament was given."""

    _ledger: MemoryLedger

    @property
    def pending(self) -> int:
        """How many predictions wait for a label."""
        with self._ledger.core.lock:
            return len(self._ledger.store.entries)

    @property
    def expired(self) -> int:
        """How many predictions were dropped unscored, for `max_pending` or `max_age`."""
        return self._ledger.counts["expired"]

    @property
    def repeated(self) -> int:
        """How many times an id was recorded or labelled again, to no effect."""
        return self._ledger.counts["repeated"]

    @property
    def unknown(self) -> int:
        """How many labels came for an id that was never recorded, or has expired."""
        return self._ledger.counts["unknown"]


def check_id(sample_id: Hashable) -> None:
    try:
        hash(sample_id)
    except TypeError:
        raise TypeError(f"an id must be hashable, such as text, not {sample_id!r}") from None
    if not isinstance(sample_id, (str, int, tuple)) and is_missing(sample_id):
        raise ValueError(f"the id is missing ({sample_id!r})")


def are_fresh(ids: Sequence[Hashable], known: set[Any]) -> list[bool]:
    """Whether each is the first of its kind, and not known."""
    firsts = dict(zip(reversed(ids), range(len(ids) - 1, -1, -1), strict=True))
    return [firsts[each] == place and each not in known for place, each in enumerate(ids)]
