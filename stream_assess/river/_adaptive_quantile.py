"""A quantile over a window that chooses its own size."""

import datetime as dt
import math
from typing import Any

from river import stats

from .._monitors.quantile import Quantile
from .._values.rules import Rule
from .._values.times import Period
from ._adaptive import Statistic


class AdaptiveQuantile(Statistic, stats.base.Univariate):
    """The current quantile of a stream: `RollingQuantile` with no window size to choose.

    Until a period has closed it is that of the values so far, and None before the first.

    >>> from stream_assess.river import AdaptiveQuantile
    >>> median = AdaptiveQuantile(0.5)
    >>> for x in [1, 2, 3] * 200 + [11, 12, 13] * 200:
    ...     median.update(x)
    >>> median.get()
    12.0

    Args:
        q: The level, between 0 and 1.
        period, rule, timezone: As for `Quantile`.
    """

    def __init__(
        self,
        q: float = 0.5,
        *,
        period: Period = 1,
        rule: Rule | None = None,
        timezone: str | dt.tzinfo = "UTC",
    ) -> None:
        super().__init__(period, rule, timezone)
        self.q, self.tracker = q, Quantile(q, period=period, rule=rule, timezone=timezone)
        self._preview = None if period == 1 else Quantile(q)

    @property
    def name(self) -> str:
        """With the level, so that two of them in one `Agg` make two features."""
        return f"{super().name}_{self.q:g}"

    def update(self, x: float, *, t: Any = None) -> None:
        """Add one value. None and NaN are skipped."""
        self._check_time(t, self.tracker)
        self.tracker.update(x, t=t)
        if self._preview is not None:
            self._preview.update(x)
            self._drop_preview()

    def _drop_preview(self) -> None:
        if not math.isnan(self.tracker.value):
            self._preview = None

    def update_many(self, X: Any, *, t: Any = None) -> None:
        """Add a sequence of values."""
        self._check_time(t, self.tracker)
        values = X if hasattr(X, "__len__") else list(X)
        self.tracker.update_many(values, t=t)
        if self._preview is not None:
            self._preview.update_many(values)
            self._drop_preview()

    def get(self) -> float | None:
        value = self.tracker.value
        if math.isnan(value) and self._preview is not None:
            value = self._preview.value
        return None if math.isnan(value) else value
