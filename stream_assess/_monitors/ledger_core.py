"""Matching labels to predictions by id and scoring them, wherever the predictions wait."""

import copy
import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .._engine.cautions import Caution
from .._engine.core import Core
from .._engine.engine import Rows
from .._engine.extras import NO_UNIT, extras_of_one
from .._engine.revising import Revision, Span, revise
from .._kernels.layout import NO_TIME, Floats, Integers
from .._scoring.losses import Loss, LossFunction
from .._scoring.metrics.metric_engine import MetricEngine
from .._scoring.metrics.samples import MetricScorer
from .._scoring.predictions import is_missing
from .._values.checks import Notices, for_each, whole_number
from .._values.inputs import Segmented, as_row, as_segments, as_weight
from .._values.names import SegmentName
from .._values.times import as_micros, now
from .base import core_of
from .pace import Pace, Shortfall
from .pending import NO_VERSION, Entry, Finished, Held, Label, MemoryStore, PendingStore, Scored

DEFAULT_LOSS = "squared"
COUNTS = ("corrected", "expired", "repeated", "unknown")
RECORDED_AGAIN = "the id %r was recorded again, to no effect"
_NOTICES = {
    "corrected": "the label of %r was corrected",
    "repeated": "the id %r came again, to no effect",
    "unknown": "a label came for %r, whose prediction had expired",
}
_EXPIRIES = {
    Entry: ("expired", "a prediction expired with no label, past %s"),
    Label: ("unknown", "a label expired with no prediction, past %s"),
}
_MOST_REREAD = 200_000  # samples of a spoilt block
_IMMUTABLE = (float, int, str, np.generic)

_Store = TypeVar("_Store", bound=PendingStore)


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


@dataclasses.dataclass
class Changes:
    """What some predictions or labels will do, once they are all checked."""

    serials: tuple[int, ...]  # of the models that the monitor will then have
    before: dict[Hashable, Held]
    pace: Pace
    after: dict[Hashable, Held] = dataclasses.field(default_factory=dict)
    # The samples that the monitor has yet to get: each one's predictions, and its time.
    new: dict[Hashable, tuple[Entry, int]] = dataclasses.field(default_factory=dict)
    # The ids of the rows that count under each of `_NOTICES`.
    noted: dict[str, list[Hashable]] = dataclasses.field(default_factory=lambda: defaultdict(list))
    refused: list[tuple[Hashable, Exception]] = dataclasses.field(default_factory=list)

    def held(self, sample_id: Hashable) -> Held | None:
        return self.after.get(sample_id) or self.before.get(sample_id)

    @property
    def ignored(self) -> int:
        return len(self.noted["repeated"]) + len(self.noted["unknown"])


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
        self.revise: Callable[[Revision], set[Span]] = partial(revise, self.core)
        self.shortfall = Shortfall()

    def tally(self) -> dict[str, int]:
        """What waits, and what has become of the rest. This alone needs no lock."""
        totals = ("scored", "corrected", "expired", "repeated", "refused")
        return {
            "pending": self.store.pending,
            "early": self.store.early,
            "unmatched": self.counts["unknown"],
            **{name: self.counts[name] for name in totals},
        }

    def shortfalls(self) -> list[Caution]:
        return self.shortfall.warnings(self.tally(), self.core.periodizer.usual_size())

    def recording(
        self, ids: Sequence[Hashable], serials: tuple[int, ...], *columns: Sequence[Any]
    ) -> Changes:
        """Check columns of predictions, times, weights, segments and extras. Nothing changes."""
        changes = Changes(serials, self.store.find(ids), dataclasses.replace(self.pace))

        def take(sample_id: Hashable, *cells: Any) -> None:
            self._record(changes, sample_id, self.entry(changes.pace, serials, *cells))

        for_each("t", take, ids, *columns)
        return changes

    def _record(self, changes: Changes, sample_id: Hashable, entry: Entry) -> None:
        held = changes.held(sample_id)
        if held is None or isinstance(held, Label):
            pending = self.store.pending + changes.pace.recorded - self.pace.recorded
            changes.pace.note_entry(entry, self.store.max_age, pending)
            changes.after[sample_id] = entry
        elif not isinstance(held, Finished) and (merged := self._merged(held, entry)):
            entry = merged
        else:
            changes.noted["repeated"].append(sample_id)
            return
        try:
            if isinstance(held, Label):
                changes.after[sample_id] = self._scored(changes, sample_id, entry, held)
            elif isinstance(held, Scored):
                changes.after[sample_id] = self._rescored(
                    held, entry.serials, entry.predictions, entry.extras
                )
            else:
                changes.after[sample_id] = entry
        except (OverflowError, TypeError, ValueError) as error:  # which is not the sender's fault
            changes.refused.append((sample_id, error))

    def _merged(self, held: Entry | Scored, entry: Entry) -> Entry | None:
        """With the predictions and extras of both, if `entry` adds any. A model's first stand.

        While they wait, it may also bring a time or a segment that was lacking.
        """
        had = aligned(held.serials, held.predictions, entry.serials)
        row, extras = _filled(had, entry.predictions), self._extras(held, entry.serials)
        both = extras
        if entry.extras:
            both = _filled(extras, entry.extras) if extras else entry.extras
            if both[0] == NO_UNIT != entry.extras[0]:
                both = [entry.extras[0], *both[1:]]
        first = held if isinstance(held, Entry) else entry
        time = entry.time if first.time == NO_TIME else first.time
        segment = entry.segment if first.segment is None else first.segment
        merged = first._replace(serials=entry.serials, predictions=row, time=time, segment=segment)
        return None if row is had and both is extras else merged._replace(extras=both)

    def _extras(self, held: Entry | Scored, wanted: tuple[int, ...]) -> list[float]:
        """For these models. They are empty if it has none."""
        models = len(held.serials)
        if isinstance(held, Scored):
            extras = held.losses[models + self.core.engine.labelled :]
        else:
            extras = held.extras or []
        if held.serials == wanted:
            return extras
        measures = (extras[at : at + models] for at in range(1, len(extras), models))
        values = (value for each in measures for value in aligned(held.serials, each, wanted))
        return extras[:1] + [math.nan if value is None else value for value in values]

    def labelling(
        self, ids: Sequence[Hashable], labels: Sequence[Label]
    ) -> tuple[Changes, list[bool]]:
        """Check labels, and say of each whether it will be scored. Nothing changes yet."""
        changes = Changes(self.core.serials, self.store.find(ids), dataclasses.replace(self.pace))
        with self.scorer.encoder.audit.tentatively():
            return changes, for_each("y", partial(self._label, changes), ids, labels)

    def _label(self, changes: Changes, sample_id: Hashable, label: Label) -> bool:
        held = changes.held(sample_id)
        if not isinstance(label.y, _IMMUTABLE):  # the caller may reuse its buffer
            label = label._replace(y=copy.deepcopy(label.y))
        if isinstance(held, Entry):
            changes.after[sample_id] = self._scored(changes, sample_id, held, label)
            return True
        if isinstance(held, Finished) or (held and NO_VERSION < label.version <= held.version):
            changes.noted["unknown" if held is Finished.EXPIRED else "repeated"].append(sample_id)
            return False
        self.scorer.check_label(label.y)
        if held is None:
            changes.after[sample_id] = label._replace(born=self.pace.present)
            return False
        weight: Any = held.weight if label.weight is None else label.weight
        differs = weight != held.weight or not np.array_equal(label.y, held.y)
        if differs or label.version > held.version:
            held = held._replace(y=label.y, weight=weight, version=max(label.version, held.version))
            if differs and isinstance(held, Scored):
                row = aligned(held.serials, held.predictions, changes.serials)
                extras = self._extras(held, changes.serials)
                held = self._rescored(held, changes.serials, row, extras)
            changes.after[sample_id] = held
        changes.noted["corrected" if differs else "repeated"].append(sample_id)
        return differs and isinstance(held, Scored)

    def _losses(self, row: list[Any], y: Any, serials: tuple[int, ...]) -> list[float]:
        losses = self.scorer.score(row, y, serials)
        if callable(self.loss):  # a user's function may return anything
            return as_row(losses, self.core.engine.positions)
        return losses

    def _rescored(
        self, sample: Scored, serials: tuple[int, ...], row: list[Any], extras: list[float] | None
    ) -> Scored:
        losses = [*self._losses(row, sample.y, serials), *(extras or ())]
        return Scored(serials, row, losses, *sample[3:])

    def _scored(self, changes: Changes, sample_id: Hashable, entry: Entry, label: Label) -> Scored:
        """A new sample, which has yet to be given its period."""
        serials, row = changes.serials, aligned(entry.serials, entry.predictions, changes.serials)
        losses = self._losses(row, label.y, serials)
        if entry.extras:
            losses = [*losses, *self._extras(entry, serials)]
        time = self._time_of(entry, label.time) if entry.time == NO_TIME else entry.time
        changes.new[sample_id] = entry, time
        weight = entry.weight if label.weight is None else label.weight
        segment = label.segment if entry.segment is None else entry.segment
        fields = serials, row, losses, weight, label.y, label.version, segment, 0, 0
        return tuple.__new__(Scored, fields)

    def commit(self, changes: Changes) -> None:
        """Make them, or raise and make none."""
        before, after, early = changes.before, changes.after, self.store.early
        revised = [
            (old, new)
            for sample_id, old in before.items()
            if type(old) is Scored and type(new := after.get(sample_id)) is Scored
            if new.losses is not old.losses
        ]
        with self.core.guard:
            if changes.new:
                self._settle(changes)
            self.store.keep(after)
            self.pace = changes.pace
            if revised:
                self._revise(*zip(*revised, strict=True))
            for kind, message in _NOTICES.items():
                self.counts.note_each(kind, message, changes.noted[kind])
            for refusal in changes.refused:
                self.counts.note("refused", "the label of %r does not fit: %s", *refusal)
            self._note_shortfall(0, len(changes.noted["unknown"]), self.store.early - early)
            self.expire()

    def _settle(self, changes: Changes) -> None:
        """Give the monitor the new samples, and note the period of each."""
        core, periodizer, pace = self.core, self.core.periodizer, changes.pace
        samples: list[Any] = [changes.after[each] for each in changes.new]
        entries, moments = zip(*changes.new.values(), strict=True)
        rows, times = self._table(samples), np.array(moments, np.int64)
        core.intake.flush()
        closes, sizes = (each.tolist() for each in periodizer.progress_over(times))
        count, filled = core.clock.count, periodizer.filled
        for entry, periods, size in zip(entries, closes, sizes, strict=True):
            if entry.number and pace.measures(count, filled, periods):
                pace.note_delay(pace.delay_of(entry, periods, size), count)
            filled += 1
        keys = periodizer.retrace(periodizer.keys(times), periodizer.position)[1].tolist()
        segments = as_segments([each.segment for each in samples], len(samples))
        watermark = pace.latest_time if core.timed else None
        self.deliver(ScoredRows(rows[:, :-1], rows[:, -1], times, segments, watermark, pace.delay))
        for sample_id, sample, key, closed in zip(changes.new, samples, keys, closes, strict=True):
            changes.after[sample_id] = tuple.__new__(Scored, (*sample[:-2], key, closed))
        self.counts["scored"] += len(samples)

    def _revise(self, old: Sequence[Scored] | None, new: Sequence[Scored]) -> None:
        keys, closed = np.array([(each.key, each.closed) for each in new], np.int64).T
        segments = as_segments([each.segment for each in new], len(new))
        table = self._table([*(old or ()), *new])  # one, so that both have the same columns
        rows = table[: len(old)] if old else None, table[-len(new) :]
        for span in sorted(self.revise(Revision(*rows, keys, closed, segments))):
            if samples := self.store.scored_between(*span, _MOST_REREAD):
                self._revise(None, samples)

    def _table(self, samples: Sequence[Scored]) -> Floats:
        """A row for each, for today's models: the losses, any label, any extras, the weight."""
        serials, engine, rows = self.core.serials, self.core.engine, []
        for each in samples:
            losses, models = each.losses, len(each.serials)
            if each.serials != serials:
                rest = losses[models : models + engine.labelled] + self._extras(each, serials)
                losses = aligned(each.serials, losses[:models], serials) + rest
            rows.append([*losses, each.weight])
        if len(widths := set(map(len, rows))) > 1:  # only some have extras
            blank, widest = extras_of_one(engine, NO_UNIT, None), max(widths)
            rows = [row if len(row) == widest else row[:-1] + blank + row[-1:] for row in rows]
        return np.array(rows, float)

    def _note_shortfall(self, expired: int, unmatched: int = 0, waiting: int = 0) -> None:
        if expired or unmatched or waiting:
            size = self.core.periodizer.usual_size()
            self.shortfall.note(self.tally(), size, expired, unmatched, waiting)

    def expire(self) -> None:
        for kind, number, limit in self.store.expire(self.pace.present):
            count, message = _EXPIRIES[kind]
            self.counts.note_many(count, number, message, limit)
            self._note_shortfall(number if kind is Entry else 0)

    def entry(
        self,
        pace: Pace,
        serials: tuple[int, ...],
        row: list[Any],
        time: int,
        w: float,
        segment: SegmentName | None,
        extras: list[float] | None = None,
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
        fields = serials, row, w, time, recorded, born, number, closed, segment, None, extras
        return tuple.__new__(Entry, fields)  # in half the time of Entry(*fields)

    def _time_of(self, entry: Entry, label_time: int) -> int:
        """For an entry that was given none: its label's, or else when it was recorded."""
        time = entry.recorded if label_time == NO_TIME else label_time
        return self.core.periodizer.time_of(None) if time == NO_TIME else time


class MemoryLedger(LedgerCore[MemoryStore]):
    """It also takes one sample at a time, which as a batch would cost twenty times as much."""

    def hold(self, sample_id: Hashable, entry: Entry) -> None:
        store = self.store
        if (
            sample_id in store.entries
            or sample_id in store.labelled
            or sample_id in store.labels
            or sample_id in store.expired
        ):
            changes = Changes(
                entry.serials, store.find([sample_id]), dataclasses.replace(self.pace)
            )
            self._record(changes, sample_id, entry)
            self.commit(changes)
            return
        self.pace.note_entry(entry, store.max_age, len(store.entries))
        if store.max_age or len(store.entries) >= store.max_pending:
            store.hold_one(sample_id, entry)
            self.expire()
        else:  # nothing can expire
            store.entries[sample_id] = entry

    def note_stray(self, sample_id: Hashable) -> None:
        """For a tournament, whose candidates cannot unlearn a label or have it in advance."""
        if sample_id in self.store.labelled:
            self.counts.note("repeated", _NOTICES["repeated"], sample_id)
        else:
            self.counts.note("unknown", "a label came for the unknown id %r", sample_id)

    def label_stray(self, sample_id: Hashable, label: Label) -> bool:
        """Take a label for which no predictions wait, and say whether it corrected a sample."""
        changes = Changes(self.core.serials, self.store.find([sample_id]), self.pace)
        corrected = self._label(changes, sample_id, label)
        self.commit(changes)
        return corrected

    def score(
        self,
        entry: Entry,
        y: Any,
        t: Any,
        w: float | None,
        ids: Sequence[Hashable] = (),
        version: int = NO_VERSION,
    ) -> tuple[list[float], float, int]:
        """Give the monitor one row and retire these ids, or raise and do neither.

        Gives the row's losses, weight and time.
        """
        core, pace, store = self.core, self.pace, self.store
        intake, periodizer, serials = core.intake, core.periodizer, core.serials
        predictions, time, segment = entry.predictions, entry.time, entry.segment
        if entry.serials is not serials:
            predictions = aligned(entry.serials, predictions, serials)
        losses = self.scorer.score(predictions, y, serials)
        if (t is not None or core.timed) and time == NO_TIME:
            time = self._time_of(entry, NO_TIME if t is None else as_micros(t, core.clock.zone))
        if callable(self.loss):
            losses = as_row(losses, core.engine.positions)
        if not isinstance(y, _IMMUTABLE):
            y = copy.deepcopy(y)
        weight = entry.weight if w is None else as_weight(w)
        kept, extras = losses, None
        if entry.extras and core.extras(int(entry.extras[0]), None):  # it may replace the intake
            extras, intake = self._extras(entry, serials), core.intake
            kept = [*losses, *extras]
        row, periods = intake.prepared(losses, time, weight, segment, extras), core.engine.periods
        key = periodizer.place(time) if core.timed else periodizer.present_key
        fields = serials, predictions, kept, weight, y, version, segment, key, periods
        # Holding signals back would double the cost. In this order Ctrl-C can only lose the sample.
        core.guard.depth += 1  # so that a handler's save is refused
        try:
            for sample_id in ids:
                store.remove(sample_id)
                store.remember(sample_id, tuple.__new__(Scored, fields))
            filled = periodizer.filled + len(intake.waiting)
            if pace.measures(periodizer.count, filled, periods) and entry.number:
                delay = pace.delay_of(entry, periods, periodizer.usual_size())
                pace.note_delay(delay, core.clock.count)
                if pace.log_delay > 0:
                    core.note_delay(pace.delay)
            if core.timed:
                periodizer.note_watermark(pace.latest_time)
            intake.waiting.append(row)
            self.counts["scored"] += 1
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
            "remembered": store.remembered,
            "newest_time": pace.newest_time,
            "latest_time": pace.latest_time,
            "present": [pace.present, pace.strays],
            "delay": [pace.log_delay, pace.delays, pace.recorded],
            "counts": {name: self.counts[name] for name in (*COUNTS, "scored")},
            "shortfall": dataclasses.astuple(self.shortfall),
            "pending": [(sample_id, *entry) for sample_id, entry in store.entries.items()],
            "early": [(sample_id, *label) for sample_id, label in store.labels.items()],
            "labelled": list(store.labelled),
            "scored": [tuple(s) if type(s) is Scored else None for s in store.labelled.values()],
            "expired": list(store.expired),
            "classes": self.scorer.encoder.classes,
            "learnt": self.scorer.findings(),
        }

    def restore(self, fields: dict[str, Any]) -> None:
        bounds = fields["max_pending"], fields["max_age"], fields["remembered"]
        store = self.store = type(self.store)(*bounds)
        store.keep({sample_id: Entry(*entry) for sample_id, *entry in fields["pending"]})
        store.keep({sample_id: Label(*label) for sample_id, *label in fields["early"]})
        for sample_id, sample in zip(fields["labelled"], fields["scored"], strict=True):
            store.remember(sample_id, Scored(*sample) if sample else Finished.LABELLED)
        store.expired.update(dict.fromkeys(fields["expired"], Finished.EXPIRED))
        log_delay, delays, recorded = fields["delay"]
        whole = recorded, fields["newest_time"], fields["latest_time"], *fields["present"], delays
        self.pace = Pace(*map(int, whole), log_delay=float(log_delay))  # type: ignore[misc]
        self.counts.update({name: int(fields["counts"][name]) for name in (*COUNTS, "scored")})
        self.shortfall = Shortfall(*map(float, fields["shortfall"]))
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
        """How many labels came for an expired id, or expired as they waited for predictions."""
        return self._ledger.counts["unknown"]


def check_id(sample_id: Hashable) -> None:
    try:
        hash(sample_id)
    except TypeError:
        raise TypeError(f"an id must be hashable, such as text, not {sample_id!r}") from None
    if not isinstance(sample_id, (str, int, tuple)) and is_missing(sample_id):
        raise ValueError(f"the id is missing ({sample_id!r})")


def as_version(version: Any) -> int:
    return NO_VERSION if version is None else whole_number("version", version, least=0)


def aligned(serials: tuple[int, ...], row: list[Any], wanted: tuple[int, ...]) -> list[Any]:
    """The predictions of some models, as a row for others."""
    if serials == wanted:
        return row
    return list(map(dict(zip(serials, row, strict=True)).get, wanted))


def _filled(row: list[Any], others: list[Any]) -> list[Any]:
    """With `others` in its gaps. It is the same list if they fill none."""
    gaps = [at for at, other in enumerate(others) if is_missing(row[at]) and not is_missing(other)]
    row = row.copy() if gaps else row
    for at in gaps:
        row[at] = others[at]
    return row
