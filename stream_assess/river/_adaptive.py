"""A metric and a statistic over a window that chooses its own size."""

import datetime as dt
import functools
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn, Self

from river import metrics, stats

from .._engine.history import FEWEST_ROWS
from .._kernels.layout import LARGEST_LOSS
from .._monitors.base import core_of
from .._monitors.holder import Holder, core_of_holder
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._scoring.scorer import Scorer
from .._values.inputs import as_loss
from .._values.results import Estimate
from .._values.rules import FixedWindow, Rule
from .._values.times import Period
from ._callers import is_read_by_a_chooser, list_being_extended
from ._counterparts import Counterpart, as_shares, counterpart_of, monitor_of
from ._dating import NO_TIME_GIVEN
from ._guise import guise
from ._per_sample import PerSample, as_metric

_PREVIEWED = 100  # samples, at most


class Statistic:
    """Keeps the options where river's `clone` looks for them."""

    _warned = False

    def __init__(self, period: Period, rule: Rule | None, timezone: str | dt.tzinfo) -> None:
        self.period, self.rule, self.timezone = period, rule, timezone

    def _check_time(self, t: Any, holder: Holder) -> None:
        if t is None and not self._warned and core_of_holder(holder).timed:
            self._warned = True
            advice = "Pass t= to update, or give period a number of samples"
            warnings.warn(NO_TIME_GIVEN + advice, stacklevel=3)

    def revert(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} forgets by itself; do not roll it")


class _OneSeries(Statistic):
    monitor: Monitor | MetricMonitor

    @property
    def estimate(self) -> Estimate:
        """The mean of the per-sample values, or a metric that is no mean, with its interval."""
        return self.monitor.estimate(self.monitor.models[0])


class AdaptiveMetric(_OneSeries, metrics.base.WrapperMetric):
    """A metric's current value: `utils.Rolling` with no window size to choose.

    It is NaN until a period has closed, and while it is undefined.

    >>> from river import metrics
    >>> from stream_assess.river import AdaptiveMetric
    >>> metric = AdaptiveMetric(metrics.RMSE())
    >>> for error in [9, -9] * 200 + [2, -2] * 200:
    ...     metric.update(y_true=0, y_pred=error)
    >>> round(metric.get())
    2

    Args:
        metric: A river metric, such as MAE, F1 or ROCAUC. It is not updated.
        period, rule, timezone: As for `Monitor`.
    """

    label = ""  # which tells it from other adaptive metrics that it was joined with
    _counterpart: Counterpart | None = None
    # The plain metric so far, for river's bandits and forests until the first period closes.
    _preview: Monitor | MetricMonitor | None = None
    _previewed = 0

    def __init__(
        self,
        metric: metrics.base.Metric | type[metrics.base.Metric],
        *,
        period: Period = 1,
        rule: Rule | None = None,
        timezone: str | dt.tzinfo = "UTC",
    ) -> None:
        self._metric = as_metric(metric)
        self._counterpart = counterpart_of(self._metric)
        if self._counterpart is None:
            self._per_sample = PerSample(self._metric)
            self._scorer = Scorer(self._per_sample)
        super().__init__(period, rule, timezone)
        new_monitor = functools.partial(
            monitor_of,
            [type(self._metric).__name__],
            self._counterpart,
            higher_is_better=self._metric.bigger_is_better,
        )
        self.monitor = new_monitor(period=period, rule=rule, timezone=timezone)
        if period != 1:
            self._preview = new_monitor(rule=FixedWindow(_PREVIEWED))

    @property
    def metric(self) -> Any:
        return self._metric

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0, *, t: Any = None) -> None:
        """Add one sample. A prediction of None, NaN or `{}` is left unscored."""
        self._check_time(t, self.monitor)
        prediction = None if isinstance(y_pred, dict) and not y_pred else y_pred
        sample = self._sample(y_true, prediction)
        self.monitor.update(*sample, t=t, w=w)
        if self._preview is not None and self._previewed < _PREVIEWED:
            self._previewed += 1
            self._preview.update(*sample, w=w)

    def _sample(self, y_true: Any, prediction: Any) -> tuple[Any, ...]:
        """What the monitor's `update` takes."""
        if self._counterpart is None:
            return (self._scorer.losses([prediction], y_true),)
        if isinstance(prediction, dict) or getattr(self._metric, "requires_labels", False):
            prediction = as_shares(prediction, self._counterpart.positive)
        return y_true, [prediction]

    def get(self) -> float:
        value = self._value_in(self.monitor)
        if not math.isnan(value) or not is_read_by_a_chooser():
            return value
        # They cannot take NaN, so they get what river's own metric would give: 0 if nothing else.
        if self._preview is not None and not self.estimate.samples:
            value = self._value_in(self._preview)
        return 0.0 if math.isnan(value) else value

    def _value_in(self, monitor: Monitor | MetricMonitor) -> float:
        value = monitor.estimate(monitor.models[0]).value
        return value if self._counterpart else self._per_sample.reported(value)

    def is_better_than(self, other: Any) -> bool:
        if math.isnan(other.get()):
            return not math.isnan(self.get())
        return bool(super().is_better_than(other))

    def __add__(self, other: metrics.base.Metric) -> metrics.base.Metrics:
        earlier = list_being_extended()
        joined = [*earlier, self] if earlier else [self, other]
        adaptive = [each for each in joined if isinstance(each, AdaptiveMetric)]
        if len(adaptive) > 1:
            _tell_apart(adaptive)
        return metrics.base.Metrics([self, other])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """River goes by a metric's class for both its name in reports and what it can score."""
        regression = isinstance(vars(self).get("_metric"), metrics.base.RegressionMetric)
        return guise(type(self), self.label or type(self).__name__, regression)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), self.__getstate__()  # pickle distrusts a guise

    def __repr__(self) -> str:
        name = self.label or _full_name(self)
        return f"{name}: {self.get():{self._fmt}}".rstrip("0")

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        clone = super().clone(new_params, include_attributes)
        if "metric" not in (new_params or {}):
            clone.label = self.label
        return clone

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"metric": metrics.MAE()}


def _full_name(metric: AdaptiveMetric) -> str:
    return f"{type(metric).__name__}({type(metric.metric).__name__})"


def _tell_apart(joined: list[AdaptiveMetric]) -> None:
    """Label each by its metric, and number any further ones of the same metric from 2."""
    for name, alike in itertools.groupby(sorted(joined, key=_full_name), _full_name):
        for number, each in enumerate(alike, 1):
            each.label = name if number == 1 else f"{name} {number}"


class AdaptiveMean(_OneSeries, stats.base.Univariate):
    """The current mean of a stream: a rolling mean with no window size to choose.

    Until a period has closed it is the plain mean so far, which starts at 0, as river's does.

    >>> from stream_assess.river import AdaptiveMean
    >>> mean = AdaptiveMean()
    >>> for x in [0, 2] * 200 + [10, 12] * 200:
    ...     mean.update(x)
    >>> round(mean.get())
    11

    Args:
        period, rule, timezone: As for `Monitor`.
    """

    monitor: Monitor
    _weight = _plain_mean = 0.0

    def __init__(
        self, *, period: Period = 1, rule: Rule | None = None, timezone: str | dt.tzinfo = "UTC"
    ) -> None:
        super().__init__(period, rule, timezone)
        self.monitor = Monitor(["mean"], period=period, rule=rule, timezone=timezone)
        # river's aggregates keep one of these for every group, so its history must be small.
        core_of(self.monitor).engine.most_rows = FEWEST_ROWS

    def update(self, x: float, w: float = 1.0, *, t: Any = None) -> None:
        """Add one value. None and NaN are skipped."""
        self._check_time(t, self.monitor)
        self.monitor.update([x], t=t, w=w)
        self._add_to_plain_mean(x, w)

    def update_many(self, X: Any, *, t: Any = None) -> None:
        """Add a sequence of values."""
        self._check_time(t, self.monitor)
        values = list(X)
        self.monitor.update_many({"mean": values}, t=t)
        for x in values:
            self._add_to_plain_mean(x, 1.0)

    def _add_to_plain_mean(self, x: Any, w: float) -> None:
        value = as_loss(x, "a value")
        if abs(value) <= LARGEST_LOSS and w > 0:
            self._weight += float(w)
            self._plain_mean += (value - self._plain_mean) * float(w) / self._weight

    def get(self) -> float:
        estimate = self.estimate
        return estimate.value if estimate.samples else self._plain_mean
