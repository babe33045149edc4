"""River's metrics as one value for each sample."""

import copy
import math
from collections.abc import Callable
from typing import Any

from river import metrics, stats

from .._scoring.losses import named_loss
from .._scoring.scorer import Takes
from ._counterparts import behaves_as, counterpart_of

_log_loss, _zero_one_loss = named_loss("log"), named_loss("zero-one")
# With one class to a sample, each of these is the share of right answers.
_ACCURACIES = metrics.MicroPrecision, metrics.MicroFBeta, metrics.WeightedRecall


def as_metric(metric: Any) -> Any:
    """A metric, or its class, provided that it is a mean or has a counterpart."""
    if isinstance(metric, type) and issubclass(metric, metrics.base.Metric):
        metric = metric()
    if (
        isinstance(metric, metrics.base.MeanMetric)
        or _is_accuracy(metric)
        or counterpart_of(metric)
    ):
        return metric
    name = type(metric).__name__
    if isinstance(metric, metrics.base.Metrics):
        raise TypeError("expected one metric, not several added together")
    if name in ("Rolling", "TimeRolling"):
        raise TypeError(f"pass the metric itself, without {name}: the window is chosen for you")
    if not isinstance(metric, metrics.base.Metric | metrics.base.ClusteringMetric):
        raise TypeError(f"expected a river metric such as metrics.MAE(), not {metric!r}")
    raise ValueError(
        f"{name} cannot be tracked. For numbers, use MAE, MSE, RMSE, MAPE, SMAPE, RMSLE or R2. "
        "For two classes, use Precision, Recall, F1, FBeta, MCC, ROCAUC, RollingROCAUC, "
        "RollingPRAUC or LogLoss. For any classes, use Accuracy, BalancedAccuracy, MacroF1, "
        "MicroPrecision, MicroRecall, MicroF1, MicroFBeta, WeightedRecall or CrossEntropy. "
        "A MeanMetric of your own also works"
    )


def _is_accuracy(metric: Any) -> bool:
    if any(behaves_as(metric, kind) for kind in _ACCURACIES):
        return True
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
        elif type(metric) in (metrics.CrossEntropy, metrics.LogLoss):
            self._value = _cross_entropy
        else:
            self._value = metric._eval  # noqa: SLF001  (river's hook)

    @property
    def scorer_takes(self) -> Takes | None:
        """For the metrics that are also named losses, so that `Scorer` matches their classes."""
        if self._value is _hit:
            return "classes"
        return "probabilities" if self._value is _cross_entropy else None

    def __call__(self, y_true: Any, y_pred: Any) -> float:
        try:
            return self._value(y_true, y_pred)
        except (ArithmeticError, ValueError):  # an overflow, or RMSLE's log of a negative number
            return math.inf

    def reported(self, mean: float) -> float:
        """What the metric says of this mean: its root for RMSE, a percentage for MAPE."""
        if self._value is _hit or math.isnan(mean):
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
    return abs(1 - float(_zero_one_loss(y_pred, y_true)))  # a failure stays infinite


def _cross_entropy(y_true: Any, y_pred: Any) -> float:
    # River's own gives 0, a perfect score, to a model that has never seen the true class.
    return float(_log_loss(y_pred, y_true))


_binary_log_loss = _cross_entropy  # pickles name it
