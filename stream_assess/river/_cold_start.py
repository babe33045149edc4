"""Whom to serve while the first late labels can tell the candidates nothing."""

from typing import Any

from .._monitors.backlog import Backlog
from .._monitors.grading import Entry
from .._monitors.metric_monitor import MetricMonitor
from .._values.names import Name
from ._counterparts import monitor_of
from ._panel import Panel

_PATIENCE = 3  # first delays, after which candidates that are still level are taken to be alike


class ColdStart:
    """Learners that have seen no label all predict alike, so the labels of those predictions tie.

    Predicting those samples again shows who has learned most since. That flatters quick learners,
    so it goes to a monitor of its own, which has a say only while the real one is level.
    """

    def __init__(self, backlog: Backlog, panel: Panel) -> None:
        self._cold_predictions, self._labels = backlog.pace.recorded, 0
        self._rehearsal = monitor_of(
            backlog.monitor.models,
            panel.counterpart,
            higher_is_better=backlog.core.higher_is_better,
            horizon=max(backlog.pace.recorded, 1),
        )

    @property
    def best(self) -> Name:
        return self._rehearsal.best

    def goes_on(self, backlog: Backlog, panel: Panel, entry: Entry, x: Any, y: Any, t: Any) -> bool:
        """Learn from a label that has just been scored, unless the tie is over."""
        self._labels += 1
        level = not any(abs(gap.value) > 0 for gap in backlog.monitor.snapshot().gaps.values())
        if not level or panel.names != self._rehearsal.models:
            return False
        if entry.number <= self._cold_predictions:
            made = [prediction for prediction in entry.predictions if prediction is not None]
            if any(prediction != made[0] for prediction in made):  # they were not cold
                return False
            if self._labels > 1:
                row = panel.to_score(panel.predict(x, t))
                if isinstance(self._rehearsal, MetricMonitor):
                    self._rehearsal.update(y, row)
                else:
                    self._rehearsal.update(backlog.scorer.losses(row, y, backlog.core.serials))
        return self._labels < _PATIENCE * self._cold_predictions
