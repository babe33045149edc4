"""What a tournament learns from its scored predictions besides who is best: a blend, and errors."""

import collections
import math
from typing import Any

from .._engine.tracker_engine import error_bound
from .._kernels.layout import LARGEST_LOSS, NO_TIME
from .._monitors.backlog import Backlog
from .._monitors.blend import Blend
from .._monitors.grading import DELAY_MEMORY
from .._monitors.holder import core_of_holder
from .._monitors.quantile import Quantile
from .._values.times import SECOND

_ERRORS_KEPT = 1024


class Blender:
    """A blend that follows a monitor's models, periods and horizon. It knows models by serial."""

    def __init__(self, backlog: Backlog) -> None:
        core = backlog.core
        period, zone = core.clock.period, core.clock.zone
        self._blend = Blend(core.serials, period=period, timezone=zone)
        self._by_hand, self._closes = period is None, backlog.progress()[0]

    def in_step(self, backlog: Backlog) -> Blend:
        blend, core, own = self._blend, backlog.core, core_of_holder(self._blend)
        if own.engine.names != core.serials:
            own.transact(own.set_models, core.serials)
        if own.engine.horizon != core.engine.horizon:
            with own.lock:
                own.fix_horizon(core.engine.horizon)
        if self._by_hand and self._closes != backlog.progress()[0]:
            blend.close_period()
            self._closes = backlog.progress()[0]
        return blend

    def predict(self, backlog: Backlog, serials: tuple[int, ...], row: list[Any]) -> Any:
        return self.in_step(backlog).predict(_aligned(backlog, serials, row))

    def learn(
        self, backlog: Backlog, serials: tuple[int, ...], row: list[Any], *sample: Any
    ) -> None:
        """`sample` is the label, weight and time that the monitor was given."""
        y, weight, time = sample
        if type(y) is not float or abs(y) <= LARGEST_LOSS:
            t = None if time == NO_TIME else time / SECOND
            self.in_step(backlog).update(y, _aligned(backlog, serials, row), t=t, w=weight)


def _aligned(backlog: Backlog, serials: tuple[int, ...], row: list[Any]) -> list[Any]:
    if serials == backlog.core.serials:
        return row
    return list(map(dict(zip(serials, row, strict=True)).get, backlog.core.serials))


class ServedErrors:
    """The sizes of the errors of what was served, each as a period of its own.

    Most tournaments are never asked for an interval, so until one is, only the newest are kept.
    """

    def __init__(self) -> None:
        self._newest = collections.deque[float](maxlen=_ERRORS_KEPT)
        self._tracker: _Sizes | None = None
        self._labels, self._log_delay, self._horizon = 0, 0.0, 1

    def note(self, error: float, delay: float) -> None:
        """`delay` counts the predictions from this one to the newest."""
        if delay > 1 or self._log_delay:
            self._labels = min(self._labels + 1, DELAY_MEMORY)
            self._log_delay += (math.log(delay) - self._log_delay) / self._labels
        if self._tracker is None:
            self._newest.append(error)
            return
        if abs(math.exp(self._log_delay) - self._horizon) > 0.5 + self._horizon / 4:
            self._follow_delay(self._tracker)
        self._tracker.update(error)

    def _follow_delay(self, tracker: "_Sizes") -> None:
        self._horizon = round(math.exp(self._log_delay))
        tracker.fix_horizon(self._horizon)

    def bound(self, level: float) -> float:
        if self._tracker is None:
            self._follow_delay(tracker := _Sizes(level))
            tracker.update_many(list(self._newest))
            self._tracker, self._newest = tracker, collections.deque()
        return self._tracker.bound(level)


class _Sizes(Quantile):
    def fix_horizon(self, horizon: int) -> None:
        self._up_to_date(lambda state: self._core.fix_horizon(horizon))

    def bound(self, level: float) -> float:
        return float(self._up_to_date(lambda state: error_bound(state, level)))
