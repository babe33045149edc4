"""A metric and statistics over a window that chooses its own size."""

import abc
import datetime as dt
import functools
import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, Self

from river import metrics, stats

from .._engine.history import FEWEST_ROWS
from .._kernels.layout import LARGEST_LOSS
from .._monitors.base import Holder, core_of, core_of_holder
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._monitors.quantile import Quantile
from .._scoring.losses import Loss
from .._values.inputs import as_loss
from .._values.results import Estimate
from .._values.rules import FixedWindow, Rule
from .._values.times import Period
from ._metrics import PerSample, as_metric, objective_of_metric
from ._migrations import Versioned

NO_TIME_GIVEN = (
    "the periods are of time, but a sample came with none, so it is dated now, and no period of "
    "a replayed stream will close. River's evaluation passes no time, even with moment=. "
)
_PREVIEWED = 100  # samples, at most


class _Statistic(Versioned):
    """Keeps the options where river's `clone` looks for them."""

    _plain: tuple[str, ...] = ("warned",)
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


class _OneSeries(_Statistic):
    monitor: Monitor | MetricMonitor

    @property
    def estimate(self) -> Estimate:
        """The mean of the per-sample values, or a metric that is no mean, with its interval."""
        return self.monitor.estimate(self.monitor.models[0])


class AdaptiveMetric(_OneSeries, metrics.base.WrapperMetric):
    """A metric's current value: `utils.Rolling` with no window size to choose.

    Until a period has closed, `get` gives the plain metric so far. Where there is no value it
    gives 0, as river's metrics do, and `estimate.value` is NaN.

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
        classes: As for `Ledger`.
    """

    _parts = ("_objective", "_loss")
    _plain = ("metric", "preview", "previewed", "names_in_sum")
    label = ""  # which tells it from other adaptive metrics that it was joined with

    def __init__(
        self,
        metric: metrics.base.Metric | type[metrics.base.Metric],
        *,
        period: Period = 1,
        rule: Rule | None = None,
        timezone: str | dt.tzinfo = "UTC",
        classes: Iterable[Any] | None = None,
    ) -> None:
        super().__init__(period, rule, timezone)
        self.classes = classes
        self._adopt(as_metric(metric))
        new_monitor = functools.partial(self._objective.monitor, [type(self._metric).__name__])
        self.monitor = new_monitor(period=period, rule=rule, timezone=timezone)
        self._preview = None if period == 1 else new_monitor(rule=FixedWindow(_PREVIEWED))
        self._previewed, self._names_in_sum = 0, list[str]()

    def _adopt(self, metric: Any) -> None:
        self._metric = metric
        self._objective = objective_of_metric(metric)._replace(classes=self.classes)
        self._loss = Loss(self._objective.loss, classes=self._objective.classes_of_loss)

    @property
    def metric(self) -> Any:
        return self._metric

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0, *, t: Any = None) -> None:
        """Add one sample. A prediction of None, NaN or `{}` is left unscored."""
        self._check_time(t, self.monitor)
        prediction = None if isinstance(y_pred, dict) and not y_pred else y_pred
        if self._objective.metric is None:
            sample: tuple[Any, ...] = (self._loss.score([prediction], y_true),)
        elif isinstance(prediction, dict) or getattr(self._metric, "requires_labels", False):
            sample = y_true, [self._objective.to_score(prediction)]
        else:
            sample = y_true, [prediction]
        self.monitor.update(*sample, t=t, w=w)
        if self._preview is not None and self._previewed < _PREVIEWED:
            self._previewed += 1
            self._preview.update(*sample, w=w)

    def get(self) -> float:
        """Never NaN, which river's bandits, forests and selectors cannot take."""
        return 0.0 if math.isnan(value := self._value()) else value

    def _value(self) -> float:
        value = self._value_in(self.monitor)
        if math.isnan(value) and self._preview is not None and not self.estimate.samples:
            return self._value_in(self._preview)
        return value

    def _value_in(self, monitor: Monitor | MetricMonitor) -> float:
        value, loss = monitor.estimate(monitor.models[0]).value, self._objective.loss
        return loss.reported(value) if type(loss) is PerSample and not math.isnan(value) else value

    def is_better_than(self, other: Any) -> bool:
        """A metric that has a value is better than one that has none."""
        mine = self._value()
        theirs = AdaptiveMetric._value(other) if isinstance(other, AdaptiveMetric) else other.get()
        if math.isnan(theirs):
            return not math.isnan(mine)
        return bool(mine > theirs if self.bigger_is_better else mine < theirs)

    def __add__(self, other: metrics.base.Metric) -> metrics.base.Metrics:
        # To extend a sum, river calls this on the newcomer, with the sum's first metric.
        first: Any = self
        last: Any = other
        if isinstance(other, AdaptiveMetric) and other._names_in_sum and not self._names_in_sum:
            first, last = other, self
        else:
            self._names_in_sum = [_full_name(self)]
        if isinstance(last, AdaptiveMetric):
            names, name = first._names_in_sum, _full_name(last)
            names.append(name)
            count = names.count(name)
            first.label, last.label = names[0], f"{name} {count}" if count > 1 else name
        return metrics.base.Metrics([self, other])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """River goes by a metric's class for both its name in reports and what it can score."""
        regression = isinstance(vars(self).get("_metric"), metrics.base.RegressionMetric)
        return _guise(type(self), self.label or type(self).__name__, regression)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), self.__getstate__()  # pickle distrusts a guise

    def __repr__(self) -> str:
        name = self.label or _full_name(self)
        return f"{name}: {self._value_in(self.monitor):{self._fmt}}".rstrip("0")

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        clone = super().clone(new_params, include_attributes)
        if "metric" not in (new_params or {}):
            clone.label = self.label
        return clone

    def _capture(self) -> dict[str, Any]:
        return {"findings": self._loss.findings()}

    def _restore(self, fields: dict[str, Any]) -> None:
        self._adopt(fields["metric"])
        self._loss.recall(fields["findings"])

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"metric": metrics.MAE()}


def _full_name(metric: AdaptiveMetric) -> str:
    return f"{type(metric).__name__}({type(metric.metric).__name__})"


class _Guise(abc.ABCMeta):
    """A subclass that differs only in name and kind: its instances are those of its parent."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.__bases__[0](*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__bases__[0])


@functools.cache
def _guise(real: type, name: str, regression: bool) -> type:
    """`real` under this name, as one of river's regression or classification metrics."""
    kind = metrics.base.RegressionMetric if regression else metrics.base.ClassificationMetric
    members = {"__doc__": real.__doc__, "__module__": real.__module__}
    made: type = _Guise(name, (real,), members)
    kind.register(made)
    return made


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
    _plain = ("weight", "plain_mean")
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


class AdaptiveQuantile(_Statistic, stats.base.Univariate):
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

    _plain = ("preview",)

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
        if preview := self._still_previewing():
            preview.update(x)

    def update_many(self, X: Any, *, t: Any = None) -> None:
        """Add a sequence of values."""
        self._check_time(t, self.tracker)
        values = X if hasattr(X, "__len__") else list(X)
        self.tracker.update_many(values, t=t)
        if preview := self._still_previewing():
            preview.update_many(values)

    def _still_previewing(self) -> Quantile | None:
        if self._preview and not math.isnan(self.tracker.value):
            self._preview = None
        return self._preview

    def get(self) -> float | None:
        value = (self._still_previewing() or self.tracker).value
        return None if math.isnan(value) else value
