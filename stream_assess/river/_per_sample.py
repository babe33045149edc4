"""River's metrics as one value for each sample."""

import copy
import math
from collections.abc import Callable
from typing import Any

from river import metrics, stats

from .._scoring.losses import likeliest, named_loss, same_class

_log_loss = named_loss("log")


def as_metric(metric: Any) -> Any:
    """A metric, or its class, provided that it is a mean of per-sample values."""
    if isinstance(metric, type) and issubclass(metric, metrics.base.Metric):
        metric = metric()
    if isinstance(metric, metrics.base.MeanMetric) or _is_accuracy(metric):
        return metric
    name = type(metric).__name__
    if isinstance(metric, metrics.base.Metrics):
        raise TypeError("expected one metric, not several added together")
    if name in ("Rolling", "TimeRolling"):
        raise TypeError(f"pass the metric itself, without {name}: the window is chosen for you")
    if not isinstance(metric, metrics.base.Metric | metrics.base.ClusteringMetric):
        raise TypeError(f"expected a river metric such as metrics.MAE(), not {metric!r}")
    raise ValueError(
        f"{name} is not a mean of per-sample values, and a window is chosen by comparing such "
        "means. Use MAE, MSE, RMSE, MAPE, SMAPE, RMSLE, LogLoss, CrossEntropy or Accuracy"
    )


def _is_accuracy(metric: Any) -> bool:
    return isinstance(metric, metrics.Accuracy) and type(metric).get is metrics.Accuracy.get


class PerSample:
    """The value that a metric averages, as a function of (y_true, y_pred)."""

    def __init__(self, metric: Any) -> None:
        self._metric = metric
        self.requires_labels: bool = getattr(metric, "requires_labels", True)
        self._value: Callable[[Any, Any], float]
        if _is_accuracy(metric):
            self._value = _hit
        elif type(metric).update is not metrics.base.MeanMetric.update:
            self._value = self._through_update
        else:
            self._value = _OWN_VALUES.get(type(metric), metric._eval)  # noqa: SLF001  (river's hook)

    def __call__(self, y_true: Any, y_pred: Any) -> float:
        try:
            return self._value(y_true, y_pred)
        except (ArithmeticError, ValueError):  # an overflow, or RMSLE's log of a negative number
            return math.inf

    def reported(self, mean: float) -> float:
        """What the metric says of this mean: its root for RMSE, a percentage for MAPE."""
        if _is_accuracy(self._metric) or math.isnan(mean):
            return mean
        metric, running = self._blank()
        running.update(mean)
        return float(metric.get())

    def _through_update(self, y_true: Any, y_pred: Any) -> float:
        """For a metric whose `update` transforms its arguments, as RMSLE's did in river 0.26."""
        metric, running = self._blank()
        metric.update(y_true, y_pred)
        return float(running.get()) if running.n else math.nan

    def _blank(self) -> tuple[Any, Any]:
        """An empty copy of the metric, and the mean that it keeps."""
        metric = copy.copy(self._metric)
        running = metric._mean = stats.Mean()  # noqa: SLF001  (river has no other way to set it)
        return metric, running


def _hit(y_true: Any, y_pred: Any) -> float:
    return float(same_class(likeliest(y_pred) if isinstance(y_pred, dict) else y_pred, y_true))


def _cross_entropy(y_true: Any, y_pred: Any) -> float:
    # River's own gives 0, a perfect score, to a model that has never seen the true class.
    return float(_log_loss(y_pred, y_true))


def _binary_log_loss(y_true: Any, y_pred: Any) -> float:
    if isinstance(y_pred, dict) and y_pred.keys() == {True} and y_true in (False, True):
        y_pred = y_pred[True]  # river lets the probability of False go unsaid
    return _cross_entropy(y_true, y_pred)


_OWN_VALUES = {metrics.CrossEntropy: _cross_entropy, metrics.LogLoss: _binary_log_loss}
