"""One named monitor's ledger, with its ids on disk."""

import dataclasses
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from .._kernels.layout import NO_TIME
from .._monitors.backlog import LABELLED_AGAIN, NO_LABEL, RECORDED_AGAIN, UNKNOWN_ID, firsts
from .._monitors.grading import Entry, Grade, Graded, Pace
from .._values.checks import for_each
from .._values.clock import now
from .._values.inputs import as_row
from .._values.notices import Notices
from .._values.results import Event
from .._values.segment_names import as_segments
from .._values.times import as_datetime
from .bodies import Posted, models_with
from .changes import change_of_rows
from .kept_monitor import KeptMonitor
from .packing import EarlyLabel, packed_entries, packed_label, unpacked_entry, unpacked_label
from .queues import Queue, Queues
from .store import Store
from .terms import Terms

_FEWEST_REMEMBERED = 100_000  # ids, so that a retry is recognised however low max_pending is
_COUNTS = ("scored", "expired", "repeated", "unknown", "refused")


class Book:
    """Each verb runs in a transaction. It raises `BadRowsError` only before it changes anything."""

    def __init__(self, store: Store, terms: Terms, name: str) -> None:
        self._store, self._terms, self.name = store, terms, name
        self._number, fields = store.book(name)
        self.queues, self.counts = Queues(store.database, self._number), Notices()
        self.events: list[Event] = []  # since they were last taken
        self.kept: KeptMonitor | None = None  # labels may come before any model has
        self._rosters = [tuple(serials) for serials in fields.get("rosters", ())]
        if fields:
            self.queues.sizes, self.queues.turn = fields["sizes"], fields["turn"]
            self.counts.update(fields["counts"])
        if "pace" in fields:
            kept = self._adopt(KeptMonitor(store, self._number, terms))
            kept.pace = Pace(**fields["pace"])
            kept.scorer.recall(fields["learnt"])

    def _adopt(self, kept: KeptMonitor) -> KeptMonitor:
        self.kept, kept.monitor.on_event = kept, self.events.append
        return kept

    def save(self) -> None:
        fields: dict[str, Any] = {"sizes": self.queues.sizes, "turn": self.queues.turn}
        fields |= {"counts": self.counts, "rosters": self._rosters}
        if kept := self.kept:
            fields |= {"pace": dataclasses.asdict(kept.pace), "learnt": kept.scorer.learnt()}
        self._store.keep_book(self._number, self.name, fields)

    def standing(self) -> dict[str, Any]:
        kept, sizes = self.kept, self.queues.sizes
        return {
            "best": kept and kept.monitor.best,
            "champion": kept and kept.monitor.champion,
            "pending": sizes[Queue.PENDING],
            "early": sizes[Queue.EARLY],
            **{name: self.counts[name] for name in _COUNTS},
        }

    def record(self, rows: Posted) -> int:
        """Returns how many of the rows are new, as the other verbs do."""
        kept, positions = self._with_models(rows, "predictions")
        predictions = kept.scorer.rows(rows.values, positions)
        known = self.queues.find(rows.ids)
        early = [known.pop(i) for i, _, queue, _ in [*known.values()] if queue == Queue.EARLY]
        fresh, pace = _fresh(rows.ids, known), dataclasses.replace(kept.pace)
        serials = kept.core.serials_of(positions)
        entries = kept.dated_many(pace, serials, fresh, predictions, *rows[2:])

        self._adopt(kept).set_models(list(positions))
        kept.pace = pace
        if self._rosters[-1:] != [serials]:
            self._rosters.append(serials)
        ids, new, moment = list(compress(rows.ids, fresh)), list(compress(entries, fresh)), now()
        # A limit on age may be set later, so each has a birth.
        births = [moment if entry.born == NO_TIME else entry.born for entry in new]
        values = packed_entries(new, len(self._rosters) - 1)
        self.queues.move([place for _, place, _, _ in early], Queue.EARLY, None)
        self.queues.add(Queue.PENDING, zip(ids, births, values, strict=True))
        if early:
            self._settle_early(kept, {i: unpacked_label(value) for i, _, _, value in early})
        self._note_others("repeated", RECORDED_AGAIN, rows.ids, fresh)
        self._expire()
        return len(new)

    def _settle_early(self, kept: KeptMonitor, labels: dict[str, EarlyLabel]) -> None:
        """A label that proves not to fit its predictions is not their sender's fault."""
        pending, settled = self.queues.find(list(labels)), []
        for sample_id, place, _, value in sorted(pending.values(), key=lambda held: held[1]):
            try:
                settled.append((place, *self._graded(kept, value, *labels[sample_id])))
            except (OverflowError, TypeError, ValueError) as error:
                self.counts.note("refused", "the label of %r was dropped: %s", sample_id, error)
        self._settle(kept, settled)

    def label(self, rows: Posted) -> int:
        known, kept = self.queues.find(rows.ids), self.kept
        scorer = kept.scorer if kept else self._terms.scorer()
        done = {i: queue for i, _, queue, _ in known.values() if queue != Queue.PENDING}
        fresh, early, settled = _fresh(rows.ids, done), {}, []

        def take(is_fresh: bool, sample_id: str, y: Any, *rest: Any) -> None:
            if is_fresh and kept and (held := known.get(sample_id)):
                settled.append((held[1], *self._graded(kept, held[3], y, *rest)))
            elif is_fresh:
                scorer.check_label(y)
                early[sample_id] = packed_label(EarlyLabel(y, *rest))

        with scorer.tentatively():
            for_each("y", take, fresh, *rows)

        born = kept.pace.present if kept and kept.pace.present != NO_TIME else None
        self.queues.add(Queue.EARLY, ((i, born, label) for i, label in early.items()))
        if kept:
            self._settle(kept, settled)
        if not all(fresh):
            late = [done.get(i) == Queue.EXPIRED for i in rows.ids]
            self._note_others("unknown", UNKNOWN_ID, rows.ids, [not each for each in late])
            self._note_others("repeated", LABELLED_AGAIN, rows.ids, list(map(max, fresh, late)))
        self._expire()
        return sum(fresh)

    def _graded(
        self, kept: KeptMonitor, packed: bytes, y: Any, time: int, w: float | None, segment: Any
    ) -> tuple[Entry, Grade]:
        entry = unpacked_entry(packed, self._rosters)
        if segment is not None and entry.segment is None:
            entry = entry._replace(segment=segment)
        t = None if time == NO_TIME else as_datetime(time, kept.core.clock.zone)
        return entry, kept.grade(entry, y, t, w)

    def _settle(self, kept: KeptMonitor, settled: Sequence[tuple[int, Entry, Grade]]) -> None:
        if settled:
            places, entries, grades = zip(*settled, strict=True)
            kept.change(change_of_rows(kept.gathered(kept.pace, entries, grades)))
            self.counts["scored"] += self.queues.move(places, Queue.PENDING, Queue.LABELLED)

    def update(self, rows: Posted) -> int:
        kept, positions = self._with_models(rows, "losses")
        core, newest, default = kept.core, NO_TIME, kept.core.time_of(None)
        losses = for_each("losses", lambda values: as_row(values, positions), rows.values)

        def believed(time: int) -> int:
            nonlocal newest
            core.intake.check_time(time := default if time == NO_TIME else time, newest)
            newest = max(newest, time)
            return time

        times = for_each("t", believed, rows.times)
        known = self.queues.find(list(filter(None, rows.ids)), Queue.LOSSES)
        fresh = [new or i is None for i, new in zip(rows.ids, _fresh(rows.ids, known), strict=True)]

        self._adopt(kept).set_models(list(positions))
        if count := sum(fresh):
            table, weights, moments = (np.array(c)[fresh] for c in (losses, rows.weights, times))
            segments = as_segments(list(compress(rows.segments, fresh)), count)
            kept.change(change_of_rows(Graded(table, weights, moments, segments)))
            self.queues.add(Queue.LOSSES, ((i, None, None) for i in compress(rows.ids, fresh) if i))
            self.counts["scored"] += count
        self._note_others("repeated", RECORDED_AGAIN, rows.ids, fresh)
        self._expire()
        return count

    def _with_models(self, rows: Posted, field: str) -> tuple[KeptMonitor, dict[Any, int]]:
        """The monitor, or a new one, and the positions that its models are about to have."""
        known = self.kept.core.engine.names if self.kept else self._terms.first_models
        models = models_with(known, rows, field)
        kept = self.kept or KeptMonitor(self._store, self._number, self._terms, models)
        return kept, {name: position for position, name in enumerate(models)}

    def _note_others(self, kind: str, message: str, ids: Sequence[str], fine: list[bool]) -> None:
        if others := fine.count(False):
            self.counts.note_many(kind, others, message, ids[fine.index(False)])

    def _expire(self) -> None:
        queues, most, kept = self.queues, self._terms.max_pending, self.kept
        if kept and kept.max_age and kept.pace.present != NO_TIME:
            oldest = kept.pace.present - kept.max_age
            for queue in (Queue.PENDING, Queue.EARLY):
                self._give_up(queue, queues.born_before(queue, oldest), "--max-age")
        for queue in (Queue.PENDING, Queue.EARLY):
            self._give_up(queue, queues.beyond(queue, most), "--max-pending")
        for queue in (Queue.LABELLED, Queue.EXPIRED, Queue.LOSSES):
            queues.move(queues.beyond(queue, max(most, _FEWEST_REMEMBERED)), queue, None)

    def _give_up(self, queue: Queue, places: Sequence[int], limit: str) -> None:
        if queue is Queue.PENDING:
            kind, message, target = "expired", NO_LABEL, Queue.EXPIRED
        else:
            kind, message, target = "unknown", "a label expired with no prediction, past %s", None
        self.counts.note_many(kind, self.queues.move(places, queue, target), message, limit)


def _fresh(ids: Sequence[str], known: Any) -> list[bool]:
    if not known:
        return firsts(ids)
    return [first and each not in known for each, first in zip(ids, firsts(ids), strict=True)]
