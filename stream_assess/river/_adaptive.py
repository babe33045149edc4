"""A metric and a statistic over a window that chooses its own size."""

import datetime as dt
import math
from collections.abc import Iterator
from typing import Any, NoReturn

from river import metrics, stats

from .._monitors.monitor import Monitor
from .._scoring.scorer import Scorer
from .._values.clock import Period
from .._values.results import Estimate
from .._values.rules import Rule
from ._per_sample import PerSample, as_metric


class _OneSeries:
    """A monitor of one series, with the options kept where river's `clone` looks for them."""

    def __init__(
        self,
        name: str,
        period: Period,
        rule: Rule | None,
        timezone: str | dt.tzinfo,
        higher_is_better: bool = False,
    ) -> None:
        self.period, self.rule, self.timezone = period, rule, timezone
        self.monitor = Monitor(
            [name], period=period, rule=rule, timezone=timezone, higher_is_better=higher_is_better
        )

    @property
    def estimate(self) -> Estimate:
        """The mean of the per-sample values, with its window and interval."""
        return self.monitor.estimate(self.monitor.models[0])

    def revert(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} forgets by itself; do not roll it")


class AdaptiveMetric(_OneSeries, metrics.base.WrapperMetric):
    """A metric's current value: `utils.Rolling` with no window size to choose.

    It is NaN until a period has closed.

    >>> from river import metrics
    >>> from stream_assess.river import AdaptiveMetric
    >>> metric = AdaptiveMetric(metrics.RMSE())
    >>> for error in [9, -9] * 200 + [2, -2] * 200:
    ...     metric.update(y_true=0, y_pred=error)
    >>> round(metric.get())
    2

    Args:
        metric: A river metric that is a mean of per-sample values. It is not updated.
        period, rule, timezone: As for `Monitor`.
    """

    def __init__(
        self,
        metric: metrics.base.Metric | type[metrics.base.Metric],
        *,
        period: Period = 1,
        rule: Rule | None = None,
        timezone: str | dt.tzinfo = "UTC",
    ) -> None:
        self._metric = as_metric(metric)
        self._per_sample = PerSample(self._metric)
        self._scorer = Scorer(self._per_sample)
        name = type(self._metric).__name__
        super().__init__(name, period, rule, timezone, self._metric.bigger_is_better)

    @property
    def metric(self) -> Any:
        return self._metric

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0, *, t: Any = None) -> None:
        """Add one sample. A prediction of None, NaN or `{}` is left unscored."""
        prediction = None if isinstance(y_pred, dict) and not y_pred else y_pred
        self.monitor.update(self._scorer.losses([prediction], y_true), t=t, w=w)

    def get(self) -> float:
        return self._per_sample.reported(self.estimate.value)

    def is_better_than(self, other: Any) -> bool:
        if math.isnan(other.get()):
            return not math.isnan(self.get())
        return bool(super().is_better_than(other))

    def __add__(self, other: metrics.base.Metric) -> metrics.base.Metrics:
        return metrics.base.Metrics([self, other])

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"metric": metrics.MAE()}


class AdaptiveMean(_OneSeries, stats.base.Univariate):
    """The current mean of a stream: a rolling mean with no window size to choose.

    It is None until a period has closed.

    >>> from stream_assess.river import AdaptiveMean
    >>> mean = AdaptiveMean()
    >>> for x in [0, 2] * 200 + [10, 12] * 200:
    ...     mean.update(x)
    >>> round(mean.get())
    11

    Args:
        period, rule, timezone: As for `Monitor`.
    """

    def __init__(
        self, *, period: Period = 1, rule: Rule | None = None, timezone: str | dt.tzinfo = "UTC"
    ) -> None:
        super().__init__("mean", period, rule, timezone)

    def update(self, x: float, w: float = 1.0, *, t: Any = None) -> None:
        """Add one value. None and NaN are skipped."""
        self.monitor.update([x], t=t, w=w)

    def get(self) -> float | None:
        estimate = self.estimate
        return estimate.value if estimate.samples else None
