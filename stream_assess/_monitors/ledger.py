"""Scoring predictions when their labels come."""

import os
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._engine.extras import bucket_of, buckets_of, extras_of_one, with_extras
from .._engine.intake import UNIT_WEIGHT
from .._kernels.layout import NO_TIME
from .._scoring.losses import LossFunction
from .._values.checks import for_each
from .._values.inputs import as_weight, as_weights, cells_of, row_time, segment_of_each
from .._values.names import as_segment
from .._values.results import Event
from .._values.times import as_micros, micros_of_each
from .base import core_of, monitor_around
from .ledger_core import COUNTS, DEFAULT_LOSS, Counted, MemoryLedger, as_version, check_id
from .metric_monitor import MetricMonitor
from .monitor import Monitor
from .pace import Age, as_age
from .pending import MAX_PENDING, NO_VERSION, Label, MemoryStore
from .saving import storage
from .saving.cores import capture, restore
from .saving.ledgers import ledger_as_json, ledger_from_json, split_attributes
from .saving.migrations import Contents, migrated, pickled

_PLAIN_IDS = frozenset({str, int})
_ENTRY_BYTES, _PREDICTION_BYTES = 450, 32  # that a waiting sample takes, and each of its numbers
_REMEMBERED = 250_000  # scored samples, unless `max_pending` is given


class Ledger(Counted):
    """Holds predictions by id, and gives their losses to a monitor when the labels come.

    A label is scored against what was predicted before it was known, in the period of the
    prediction. Any thread may record, label or save.

    >>> import stream_assess as sa
    >>> ledger = sa.Ledger(sa.Monitor(["old", "new"]), loss="absolute")
    >>> ledger.record("order-1", {"old": 30.0, "new": 24.0})
    >>> ledger.record("order-2", {"old": 12.0, "new": 11.0})
    >>> ledger.label("order-1", 25.0)
    True
    >>> ledger.monitor.best, ledger.pending
    ('new', 1)

    Args:
        monitor: Where the losses go. A `MetricMonitor` takes no `loss`.
        loss: "squared", "absolute", "zero-one", "log", "brier", "pinball:Q" for the quantile Q,
            or a function of `(y_true, y_pred)`.
        classes: Every class, in the order of lists of probabilities. Other labels are refused.
        max_pending: The most predictions that may wait; the first recorded expires first. As
            many labels may wait, and as many scored samples are remembered. By default as many
            wait as fit half of the monitor's `memory_budget`, and 250,000 are remembered.
        max_age: How much older than the newest prediction another may be before it expires: a
            duration such as "30d", a timedelta, or seconds.
    """

    def __init__(
        self,
        monitor: Monitor | MetricMonitor,
        *,
        loss: str | LossFunction = DEFAULT_LOSS,
        classes: Iterable[Any] | None = None,
        max_pending: int | None = None,
        max_age: Age = None,
    ) -> None:
        core, remembered = core_of(monitor), max_pending or _REMEMBERED
        if max_pending is None:
            numbers = len(core.serials) * (1 + len(core.engine.measures))
            each = _ENTRY_BYTES + _PREDICTION_BYTES * numbers
            max_pending = max(core.engine.budget // 2 // each, MAX_PENDING)
        store = MemoryStore(max_pending, as_age(max_age), remembered)
        self._ledger = MemoryLedger(monitor, loss, store, classes)
        if isinstance(loss, str) and core.higher_is_better and not core.engine.labelled:
            raise ValueError(
                f"{loss!r} is a loss, but the monitor has higher_is_better=True and would pick "
                "the worst model; drop that option, or pass a function that gives a score"
            )
        core.shortfalls = self._ledger.shortfalls

    def record(
        self,
        sample_id: Hashable,
        predictions: Any,
        *,
        t: Any = None,
        w: float = UNIT_WEIGHT,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """Hold one sample's predictions: a mapping or sequence, or a lone one for one model.

        NaN, None, `{}` and absence mean that a model made none. `t` is the sample's time, which
        timed periods take to be now if it is left out, and the rest is as for `Monitor.update`.
        Records of one id make one sample, in which each model's first values stand.
        """
        ledger, core = self._ledger, self._ledger.core
        if type(sample_id) not in _PLAIN_IDS:
            check_id(sample_id)
        t = row_time(predictions) if t is None and core.timed else t
        time = NO_TIME if t is None else as_micros(t, core.clock.zone)
        weight = w if w is UNIT_WEIGHT else as_weight(w)
        segment = None if segment is None else as_segment(segment)
        with core.lock:
            row = ledger.scorer.reader.row(predictions, core.engine.positions)
            extras = None
            if unit is not None or measures is not None:
                extras = extras_of_one(core.engine, bucket_of(unit), measures)
            entry = ledger.entry(ledger.pace, core.serials, row, time, weight, segment, extras)
            ledger.hold(sample_id, entry)
        if core.engine.unannounced:  # from a label that had been waiting
            core.announce()

    def label(
        self,
        sample_id: Hashable,
        y: Any,
        *,
        t: Any = None,
        w: float | None = None,
        version: int | None = None,
    ) -> bool:
        """Score an id's predictions, or correct its label. Returns whether either happened.

        A label that comes before its predictions waits for them. One with a `version` replaces
        only those of lower versions. `t` is used only if the predictions had no time; `w` replaces
        their weight. If this raises, nothing has changed.
        """
        ledger, core = self._ledger, self._ledger.core
        number = NO_VERSION if version is None else as_version(version)
        try:  # as `transact` does, without the cost of its call
            with core.lock:
                if (entry := ledger.store.entries.get(sample_id)) is not None:
                    ledger.score(entry, y, t, w, (sample_id,), number)
                    return True
                check_id(sample_id)
                time = NO_TIME if t is None else as_micros(t, core.clock.zone)
                weight = None if w is None else as_weight(w)
                return ledger.label_stray(sample_id, Label(y, time, weight, None, number))
        except TypeError:
            check_id(sample_id)  # only now, to spare every other label the cost
            raise
        finally:
            if not core.intake.waiting or core.engine.unannounced:
                core.announce()

    def record_many(
        self,
        ids: Any,
        predictions: Any,
        *,
        t: Any = None,
        w: Any = None,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """Hold many samples' predictions, as samples by models. If any is refused, all are.

        `ids` is a column, or a frame of several, which make tuples. The rest is as for
        `Monitor.update_many`.
        """
        ledger, core, ids = self._ledger, self._ledger.core, _as_ids(ids)

        def change() -> None:
            rows = ledger.scorer.reader.rows(predictions, core.engine.positions)
            if len(rows) != len(ids):
                raise ValueError(f"there are {len(ids)} ids, but predictions for {len(rows)}")
            moments, weights = core.periodizer.times_of(predictions, t), as_weights(w, len(ids))
            times = micros_of_each(moments, len(ids), core.clock.zone)
            extras = [None] * len(ids)
            if unit is not None or measures is not None:
                blank, buckets = np.empty((len(ids), 0)), buckets_of(unit, len(ids))
                extras = with_extras(core.engine, blank, buckets, measures).tolist()
            columns = rows, times, weights.tolist(), segment_of_each(segment, len(ids)), extras
            ledger.commit(ledger.recording(ids, core.serials, *columns))

        core.transact(change)

    def label_many(self, ids: Any, y: Any, *, version: Any = None) -> NDArray[np.bool_]:
        """As `label` for each id, with one `version` or a column. If any is refused, all are."""
        ledger, ids, values = self._ledger, _as_ids(ids), cells_of(y, "y")
        versions = cells_of(version, "version") if np.ndim(version) else [version] * len(ids)
        for name, column in (("labels", values), ("versions", versions)):
            if len(column) != len(ids):
                raise ValueError(f"there are {len(ids)} ids, but {len(column)} {name}")
        pairs = zip(values, for_each("version", as_version, versions), strict=True)
        labels = [Label(value, version=number) for value, number in pairs]

        def change() -> NDArray[np.bool_]:
            changes, scored = ledger.labelling(ids, labels)
            ledger.commit(changes)
            return np.array(scored, bool)

        return ledger.core.transact(change)

    @property
    def early(self) -> int:
        """How many labels wait for their predictions."""
        return self._ledger.store.early

    @property
    def corrected(self) -> int:
        """How many labels have been replaced by others."""
        return self._ledger.counts["corrected"]

    @property
    def monitor(self) -> Any:
        """Where the losses go."""
        return self._ledger.monitor

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{name}={getattr(self, name)}" for name in ("pending", "early", *COUNTS)
        )
        return f"Ledger({counts})"

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the ledger and its monitor to one file, as `Monitor.save` does.

        An id or prediction that would not come back the same is refused, and nothing is written.
        """
        storage.write(path, "ledger", self._contents, overwrite=overwrite)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        loss: str | LossFunction | None = None,
        on_event: Callable[[Event], object] | None = None,
        memory_budget: int | None = None,
    ) -> Self:
        """Go on from a saved ledger. Functions are not saved: pass `loss` and `on_event` again."""
        with storage.opened(path, "ledger", memory_budget) as contents:
            core = restore(contents, memory_budget)
            own = Contents(ledger_from_json(contents.fields["ledger"]), {}, contents.version)
            fields = migrated("backlog", own).fields
            name = fields["loss"]
        if loss is None and name is None:
            raise TypeError(f"{path} was saved with a loss function; pass it again as loss=")
        kind: Any = MetricMonitor if core.engine.labelled else Monitor
        monitor = monitor_around(core, kind, on_event)
        ledger = cls(monitor, loss=name if loss is None else loss)
        with storage.damage_to(path, "ledger"):
            ledger._restore(fields)
        return ledger

    def _restore(self, fields: dict[str, Any]) -> None:
        remembered = fields["remembered"] or fields["max_pending"]  # up to format 5, only ids were
        self._ledger.restore(fields | {"remembered": remembered})
        self._ledger.core.shortfalls = self._ledger.shortfalls

    def _contents(self) -> Contents:
        ledger = self._ledger
        with ledger.core.lock:  # only to copy: writing the entries out takes far longer
            contents, own = capture(ledger.core), ledger.capture()
        name = ledger.loss if isinstance(ledger.loss, str) else None
        contents.fields["ledger"] = ledger_as_json(own | {"loss": name})
        return contents

    def __getstate__(self) -> dict[str, Any]:
        ledger = self._ledger
        with ledger.core.lock:
            fields = ledger.capture() | {"monitor": ledger.monitor, "loss": ledger.loss}
        return vars(self) | {"_ledger": pickled(Contents(fields, {}))}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        fields, others = split_attributes(attributes)
        vars(self).update(others)
        self._ledger = MemoryLedger(fields["monitor"], fields["loss"], MemoryStore())
        self._restore(fields)


def _as_ids(column: Any) -> list[Hashable]:
    ids = cells_of(column, "ids")
    for_each("ids", check_id, ids)
    return ids
