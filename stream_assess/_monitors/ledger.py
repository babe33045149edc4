"""Scoring predictions when their labels come."""

import functools
import os
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._engine.intake import REAL, UNUSUAL
from .._kernels.layout import LARGEST_LOSS
from .._scoring.scorer import LossFunction
from .._values.inputs import as_weight
from .._values.results import Event
from .backlog import COUNTS, MAX_PENDING, Backlog, Counted
from .base import monitor_around
from .grading import DEFAULT_LOSS, Age
from .metric_monitor import MetricMonitor
from .monitor import UNIT_WEIGHT, Monitor
from .saving import storage
from .saving.cores import capture, restore
from .saving.literals import backlog_as_json, backlog_from_json
from .saving.migrations import Contents, migrated

_FORMAT_1 = "monitor scorer max_pending max_age pending labelled newest_time counts"
_PLAIN_IDS, _PLAIN_LABELS = (int, str), (float, int)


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
        max_pending: The most predictions that may wait; the first recorded expires first. As
            many labelled ids are remembered, to recognise repeats.
        max_age: How much older than the newest prediction another may be before it expires: a
            duration such as "30d", a timedelta, or seconds.
    """

    def __init__(
        self,
        monitor: Monitor | MetricMonitor,
        *,
        loss: str | LossFunction = DEFAULT_LOSS,
        max_pending: int = MAX_PENDING,
        max_age: Age = None,
    ) -> None:
        self._ledger = Backlog(monitor, loss, max_pending, max_age)

    def record(
        self,
        sample_id: Hashable,
        predictions: Any,
        *,
        t: Any = None,
        w: float = UNIT_WEIGHT,
        segment: Any = None,
    ) -> None:
        """Hold one sample's predictions: a mapping or sequence, or a lone one for one model.

        NaN, None, `{}` and absence mean that a model made none. `t` is the sample's time, which
        timed periods take to be now if it is left out, and `w` and `segment` are as for
        `Monitor.update`. For an id that is pending or labelled already, the first record stands.
        """
        # The usual case is spelled out as `Intake` says, which makes it several times quicker.
        # fmt: off
        backlog = self._ledger
        core, entries = backlog.core, backlog.entries
        intake, serials, row = core.intake, core.serials, None
        if t is None and w is UNIT_WEIGHT and segment is None and backlog.plain:
            try:
                named = type(predictions) is dict and len(predictions) == intake.width
                values = intake.by_name(predictions) if named else predictions
                if (named or type(values) is list) and type(sum(values, 0.0)) in REAL:
                    row = intake.pack(*values)
            except UNUSUAL:
                pass
        if row is not None and type(sample_id) in _PLAIN_IDS and len(entries) < backlog.max_pending:
            pace = backlog.pace
            held = serials, row, pace.recorded + 1, core.engine.periods
            if intake.idle and sample_id not in entries and sample_id not in backlog.labelled: entries[sample_id] = held; pace.recorded += 1; return
        # fmt: on
        backlog.core.transact(backlog.record, sample_id, predictions, t, as_weight(w), segment)

    def label(self, sample_id: Hashable, y: Any, *, t: Any = None, w: float | None = None) -> bool:
        """Score an id's predictions. Returns False, and counts why, if none are pending.

        `t` is used only if the predictions had no time; `w` replaces their weight. If this raises,
        they are still pending.
        """
        # fmt: off
        backlog = self._ledger
        if t is None and w is None and type(sample_id) in _PLAIN_IDS and type(y) in _PLAIN_LABELS:
            core, entries, labelled = backlog.core, backlog.entries, backlog.labelled
            intake, held = core.intake, entries.get(sample_id, False)
            usual = type(held) is tuple and held[0] is core.serials and abs(y) < LARGEST_LOSS
            usual, taken = usual and intake.loss is backlog.scorer.formula, False
            if usual and intake.idle and intake.free > 0 and sample_id in entries: intake.labels[intake.last - intake.free] = y; intake.free -= 1; labelled[sample_id] = None; del entries[sample_id]; taken = True; intake.waiting.append(held[1])
            if taken:
                if len(labelled) > backlog.max_pending:
                    labelled.popitem(last=False)
                return True
        # fmt: on
        return backlog.core.transact(backlog.label, sample_id, y, t, w)

    def record_many(
        self, ids: Any, predictions: Any, *, t: Any = None, w: Any = None, segment: Any = None
    ) -> None:
        """Hold many samples' predictions, as samples by models. If any is refused, all are.

        `ids` is a column, or a frame of several, which make tuples. The rest is as for
        `Monitor.update_many`.
        """
        self._ledger.core.transact(self._ledger.record_many, ids, predictions, t, w, segment)

    def label_many(self, ids: Any, y: Any) -> NDArray[np.bool_]:
        """Score many ids, and say of each whether it was pending. If any is refused, all are."""
        return self._ledger.core.transact(self._ledger.label_many, ids, y)

    @property
    def monitor(self) -> Any:
        """Where the losses go."""
        return self._ledger.monitor

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={getattr(self, name)}" for name in ("pending", *COUNTS))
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
            own = Contents(backlog_from_json(contents.fields["ledger"]), {}, contents.version)
            fields = migrated("backlog", own).fields
            name = fields["loss"]
        if loss is None and name is None:
            raise TypeError(f"{path} was saved with a loss function; pass it again as loss=")
        kind: Any = MetricMonitor if core.engine.labelled else Monitor
        monitor = monitor_around(core, kind, on_event)
        ledger = cls(monitor, loss=name if loss is None else loss)
        with storage.damage_to(path, "ledger"):
            ledger._ledger.restore(fields)
        return ledger

    def _contents(self) -> Contents:
        backlog = self._ledger
        # Only copy under the lock: writing the entries out takes far longer.
        contents, own = backlog.core.locked(lambda: (capture(backlog.core), backlog.capture()))
        name = backlog.loss if isinstance(backlog.loss, str) else None
        contents.fields["ledger"] = backlog_as_json(own | {"loss": name})
        return contents

    @functools.cached_property
    def _ledger(self) -> Backlog:  # type: ignore[override]
        """Only a ledger from a pickle of format 1 lacks one: it has the backlog's attributes."""
        backlog = Backlog.__new__(Backlog)
        backlog.__setstate__({name: vars(self).pop(f"_{name}") for name in _FORMAT_1.split()})
        return backlog
