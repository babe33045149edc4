"""One named monitor's ledger, with its ids on disk."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from .._engine.extras import extras_of_one
from .._kernels.layout import NO_TIME
from .._monitors.ledger_core import RECORDED_AGAIN, Changes, LedgerCore, ScoredRows
from .._monitors.pace import Pace, Shortfall, as_age
from .._monitors.pending import Label
from .._values.checks import BadRowsError, Message, for_each
from .._values.config import OverBudgetError
from .._values.inputs import as_row, as_segments
from .._values.results import Event
from .bodies import Posted, models_with
from .config import ServiceConfig
from .sqlite_store import SqliteStore
from .store import Store, StoredMonitor


class StoredLedger:
    """Each verb runs in a transaction. Before a `BadRowsError` it changes only its `models`."""

    _ledger: LedgerCore[SqliteStore]

    def __init__(self, store: Store, config: ServiceConfig, name: str) -> None:
        self._store, self._config, self.name = store, config, name
        self._number, fields = store.ledger(name)
        limits = config.max_pending, as_age(config.max_age)
        self._ids = SqliteStore(store.database, self._number, *limits, fields)
        self.events: list[Event] = []  # since they were last taken
        # Labels may come before any model has. A blank monitor then stands in, and gets no row.
        self.stored: StoredMonitor | None = None
        if "pace" in fields:
            stored = StoredMonitor(store, self._number, config)
            self._adopt(stored, self._ledger_of(stored))
            self._ledger.pace = Pace(**fields["pace"])
            self._ledger.scorer.recall(fields["learnt"])
        else:
            blank = config.monitor(config.first_models or ["any"])
            self._ledger = LedgerCore(blank, config.loss, self._ids, config.classes_of_loss)
        self._ledger.counts.update(fields.get("counts", {}))
        self._ledger.shortfall = Shortfall(*fields.get("shortfall", ()))

    def _ledger_of(self, stored: StoredMonitor) -> LedgerCore[SqliteStore]:
        ledger = LedgerCore(
            stored.monitor, self._config.loss, self._ids, self._config.classes_of_loss
        )
        ledger.deliver, ledger.revise = stored.add, stored.revise
        stored.core.shortfalls = ledger.shortfalls
        return ledger

    def _adopt(self, stored: StoredMonitor, ledger: LedgerCore[SqliteStore]) -> None:
        self.stored, self._ledger, stored.monitor.on_event = stored, ledger, self.events.append

    def save(self) -> None:
        ledger = self._ledger
        fields = self._ids.fields() | {"counts": ledger.counts}
        fields["shortfall"] = dataclasses.astuple(ledger.shortfall)
        if self.stored:
            fields |= {"pace": dataclasses.asdict(ledger.pace), "learnt": ledger.scorer.findings()}
        self._store.keep_ledger(self._number, self.name, fields)

    @property
    def models(self) -> tuple[Any, ...]:
        return self.stored.core.engine.names if self.stored else ()

    def tally(self) -> dict[str, int]:
        return self._ledger.tally()

    def standing(self) -> dict[str, Any]:
        stored, tally = self.stored, self.tally()
        return {
            "best": stored and stored.monitor.best,
            "champion": stored and stored.monitor.champion,
            **tally,
            "unknown": tally["unmatched"],  # as `Ledger` calls it
        }

    def record(self, rows: Posted) -> int:
        """Returns how many of the rows are new, as the other verbs do."""
        stored, ledger, positions = self._with_models(rows, "predictions")
        predictions = ledger.scorer.reader.rows(rows.values, positions)
        self._adopt(stored, ledger)
        stored.set_models(list(positions))
        extras: Any = self._extras(rows) or [None] * len(rows.ids)
        changes = ledger.recording(rows.ids, stored.core.serials, predictions, *rows[2:5], extras)
        return self._commit("predictions", rows, changes)

    def _extras(self, rows: Posted) -> list[list[float]]:
        """Each row's, once the monitor has their models. It is empty if no row has any."""
        if not any(rows.buckets) and not any(rows.measures):
            return []
        read = partial(extras_of_one, self._ledger.core.engine)
        return for_each("measures", read, rows.buckets, rows.measures)

    def label(self, rows: Posted) -> int:
        changes, _ = self._ledger.labelling(rows.ids, list(map(Label, *rows[1:6])))
        return self._commit("y", rows, changes)

    def _commit(self, field: str, rows: Posted, changes: Changes) -> int:
        after: Any = changes.after
        new = ((at, after[each].segment) for at, each in enumerate(rows.ids) if each in changes.new)
        with self._within_budget(field, new):
            self._ledger.core.transact(self._ledger.commit, changes)
        return len(rows.ids) - changes.ignored

    @contextlib.contextmanager
    def _within_budget(self, field: str, new: Iterable[tuple[int, Any]]) -> Iterator[None]:
        """A full monitor stays full, so rows that add samples are bad. Each has its segment."""
        try:
            yield
        except OverBudgetError as error:
            segments = dict(new)
            crowding = [place for place, segment in segments.items() if segment is not None]
            bad = crowding if crowding and self._ledger.core.segments.overgrown else list(segments)
            raise BadRowsError(field, bad, Message("the monitor is full: {}", error)) from None

    def update(self, rows: Posted) -> int:
        stored, ledger, positions = self._with_models(rows, "losses")
        losses = for_each("losses", lambda values: as_row(values, positions), rows.values)
        default = stored.core.periodizer.time_of(None)
        times = [default if time == NO_TIME else time for time in rows.times]
        firsts = _are_fresh(rows.ids, self._ids.known_losses(list(filter(None, rows.ids))))
        fresh = [first or each is None for each, first in zip(rows.ids, firsts, strict=True)]

        self._adopt(stored, ledger)
        stored.set_models(list(positions))
        if extras := self._extras(rows):
            losses = [[*row, *more] for row, more in zip(losses, extras, strict=True)]
        if count := sum(fresh):
            table, weights, moments = (np.array(c)[fresh] for c in (losses, rows.weights, times))
            segments = as_segments(list(compress(rows.segments, fresh)), count)
            with self._within_budget("losses", compress(enumerate(rows.segments), fresh)):
                stored.add(ScoredRows(table, weights, moments, segments))
            self._ids.remember_losses(filter(None, compress(rows.ids, fresh)))
            ledger.counts["scored"] += count
        repeats = [each for each, new in zip(rows.ids, fresh, strict=True) if not new]
        ledger.counts.note_each("repeated", RECORDED_AGAIN, repeats)
        ledger.expire()
        return count

    def _with_models(
        self, rows: Posted, field: str
    ) -> tuple[StoredMonitor, LedgerCore[SqliteStore], dict[Any, int]]:
        """The monitor and ledger, or new ones, and the positions that the models will have."""
        stored, ledger = self.stored, self._ledger
        known = self.models or self._config.first_models
        models = models_with(known, rows, field)
        if stored is None:
            stored = StoredMonitor(self._store, self._number, self._config, models)
            ledger = self._ledger_of(stored)
            ledger.counts, ledger.shortfall = self._ledger.counts, self._ledger.shortfall
        return stored, ledger, {name: position for position, name in enumerate(models)}


def _are_fresh(ids: list[Any], known: set[Any]) -> list[bool]:
    """Whether each is the first of its kind, and not known."""
    firsts = dict(zip(reversed(ids), range(len(ids) - 1, -1, -1), strict=True))
    return [firsts[each] == place and each not in known for place, each in enumerate(ids)]
