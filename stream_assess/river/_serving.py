"""What a tournament learns from its scored predictions besides who is best."""

import collections
import dataclasses
import math
from typing import Any, Self

from .._engine.tracker_engine import error_bound
from .._kernels.layout import LARGEST_LOSS, NO_TIME
from .._monitors.base import core_of_holder
from .._monitors.blend import Blend
from .._monitors.ledger_core import MemoryLedger, aligned
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._monitors.pending import Entry
from .._monitors.quantile import Quantile
from .._values.times import SECOND

ERRORS_KEPT = 1024
_PATIENCE = 3  # first delays, after which candidates that are still level are taken to be alike


@dataclasses.dataclass
class Blender:
    """A blend that follows a monitor's models, periods and horizon. It knows models by serial."""

    blend: Blend
    closes: int  # the monitor's, when the blend last followed one that was made by hand

    @classmethod
    def beside(cls, ledger: MemoryLedger) -> Self:
        core, classes = ledger.core, ledger.scorer.encoder.classes
        blend = Blend(
            core.serials, period=core.clock.period, timezone=core.clock.zone, classes=classes
        )
        return cls(blend, core.engine.periods)

    def in_step(self, ledger: MemoryLedger) -> Blend:
        core, own = ledger.core, core_of_holder(self.blend)
        if own.engine.names != core.serials:
            own.transact(own.set_models, core.serials)
        if own.engine.horizon != core.engine.horizon:
            own.transact(own.fix_horizon, core.engine.horizon)
        if core.clock.period is None and self.closes != core.engine.periods:
            self.blend.close_period()
            self.closes = core.engine.periods
        return self.blend

    def learn(self, ledger: MemoryLedger, scored: Entry, row: list[Any], y: Any) -> None:
        if type(y) is not float or abs(y) <= LARGEST_LOSS:
            t = None if scored.time == NO_TIME else scored.time / SECOND
            row = aligned(scored.serials, row, ledger.core.serials)
            self.in_step(ledger).update(y, row, t=t, w=scored.weight)


@dataclasses.dataclass
class ServedErrors:
    """The sizes of the errors of what was served, each as a period of its own.

    Most tournaments are never asked for an interval, so until one is, only the newest are kept.
    """

    newest: collections.deque[float]
    tracker: Quantile | None = None

    def note(self, error: float) -> None:
        if self.tracker is None:
            self.newest.append(error)
        else:
            self.tracker.update(error)

    def bound(self, ledger: MemoryLedger, level: float) -> float:
        # The ledger measures its delay in periods, and the tracker needs it in samples.
        size = ledger.core.periodizer.usual_size() or 1
        delay = 1 + math.expm1(ledger.pace.log_delay) * size
        if self.tracker is None:
            self.tracker = Quantile(level, horizon=round(delay))
            self.tracker.update_many(list(self.newest))
            self.newest.clear()
        core = core_of_holder(self.tracker)
        with core.lock:
            state: Any = core.engine.state
            if abs(delay - core.engine.horizon) > 0.5 + core.engine.horizon / 4:
                core.fix_horizon(round(delay))
            return error_bound(state, level)


@dataclasses.dataclass
class ColdStart:
    """Whom to serve while the first late labels can tell the candidates nothing.

    Learners that have seen no label all predict alike, so the labels of those predictions tie.
    Predicting those samples again shows who has learned most since. That flatters quick learners,
    so it goes to a monitor of its own, which has a say only while the real one is level.
    """

    rehearsal: Monitor | MetricMonitor
    cold_predictions: int  # those that were made before the first label
    labels: int = 0

    def goes_on(self, ledger: MemoryLedger, scored: Entry, y: Any, predict_again: Any) -> bool:
        """Learn from a label that has just been scored, unless the tie is over."""
        self.labels += 1
        level = not any(abs(gap.value) > 0 for gap in ledger.monitor.snapshot().gaps.values())
        if not level or ledger.monitor.models != self.rehearsal.models:
            return False
        if scored.number <= self.cold_predictions:
            made = [prediction for prediction in scored.predictions if prediction is not None]
            if any(prediction != made[0] for prediction in made):  # they were not cold
                return False
            if self.labels > 1:
                again = predict_again()
                row = aligned(again.serials, again.predictions, ledger.core.serials)
                if isinstance(self.rehearsal, MetricMonitor):
                    self.rehearsal.update(y, row)
                else:
                    self.rehearsal.update(ledger.scorer.score(row, y, ledger.core.serials))
        return self.labels < _PATIENCE * self.cold_predictions
