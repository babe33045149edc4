"""River's metrics in our terms: a mean of per-sample values, or a `MetricMonitor`'s metric."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from river import metrics, stats

from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._scoring.losses import Loss, named_loss
from .._scoring.metrics.formulas import named_metric
from .._scoring.predictions import is_missing
from .._values.names import Name

_NAMES = {
    metrics.Precision: "precision",
    metrics.Recall: "recall",
    metrics.FBeta: "fbeta",
    metrics.MCC: "mcc",
    metrics.ROCAUC: "roc_auc",
    metrics.RollingROCAUC: "roc_auc",
    metrics.RollingPRAUC: "average_precision",
    metrics.BalancedAccuracy: "balanced_accuracy",
    metrics.MacroFBeta: "macro_fbeta",
    metrics.R2: "r2",
}
_OF_PROBABILITIES = ("roc_auc", "average_precision", "calibration")
# With one class to a sample, each of these is the share of right answers.
_ACCURACIES = metrics.Accuracy, metrics.MicroPrecision, metrics.MicroFBeta, metrics.WeightedRecall
_zero_one_loss = named_loss("zero-one")


class Objective(NamedTuple):
    """What predictions are scored by: a loss, or else a metric that is no mean."""

    loss: Any = "squared"
    higher_is_better: bool = False
    of_probabilities: bool = False
    metric: str | None = None  # as `MetricMonitor` names it
    positive: Any = None  # that metric's positive class; None for 1 or true
    classes: Any = None

    @property
    def needs_true_or_false(self) -> bool:
        binary = self.metric is not None and named_metric(self.metric).of == "two classes"
        return binary and self.positive is None

    @property
    def classes_of_loss(self) -> Any:
        """A monitor of a metric reads the classes itself."""
        return None if self.metric else self.classes

    def monitor(self, models: Iterable[Name], **options: Any) -> Monitor | MetricMonitor:
        options["higher_is_better"] = self.higher_is_better
        if self.metric is None:
            return Monitor(models, **options)
        return MetricMonitor(
            models, self.metric, positive=self.positive, classes=self.classes, **options
        )

    def to_score(self, prediction: Any) -> Any:
        """A class or probabilities, in the one form that a monitor cannot take for anything else.

        It would read the class 2 as a score, and doubt a young model that has not met `positive`.
        """
        if self.positive is None or is_missing(prediction) or prediction is math.inf:
            return prediction
        shares = prediction if isinstance(prediction, Mapping) else {prediction: 1.0}
        return {self.positive: 0.0, **shares}


def objective_of(metric: Any, loss: Any, classes: Any, *, classifies: bool) -> Objective:
    """From a tournament's arguments. A river metric must have passed `as_metric`."""
    if metric is not None and loss is not None:
        raise ValueError("give a metric or a loss, not both")
    given = next((each for each in (metric, loss) if each is not None), "squared")
    if isinstance(metric, metrics.base.Metric):
        objective, name = objective_of_metric(metric), type(metric).__name__
        of_classes = not isinstance(metric, metrics.base.RegressionMetric)
    elif isinstance(metric, str) and (name := _metric_called(metric)):
        objective, of_classes = _of_name(name), named_metric(name).of != "numbers"
    else:
        scorer = Loss(given)
        labels = scorer.takes != "probabilities" and getattr(given, "requires_labels", True)
        objective, name = Objective(given, False, classifies and not labels), f"{scorer.name} loss"
        of_classes = classifies if scorer.name is None else scorer.takes != "numbers"
    if of_classes != classifies:
        raise ValueError(f"{name} cannot score a {'classifier' if classifies else 'regressor'}")
    return objective._replace(classes=classes)


def _metric_called(name: str) -> str:
    """The metric's own name, or "" for the name of a loss."""
    try:
        named_loss(name)
    except ValueError as no_loss:
        try:
            return named_metric(name).name
        except ValueError as no_metric:
            raise ValueError(f"{no_metric}. Nor is it a loss: {no_loss}") from None
    return ""


def _of_name(name: str, positive: Any = None) -> Objective:
    higher_is_better = named_metric(name).higher_is_better
    return Objective("squared", higher_is_better, name in _OF_PROBABILITIES, name, positive)


def objective_of_metric(metric: Any) -> Objective:
    if name := _name_of(metric):
        # River's default says nothing of the labels, so others than true and false are refused.
        positive = getattr(metric, "pos_val", True)
        return _of_name(name, None if positive is True else positive)
    if isinstance(metric, _ACCURACIES):  # an old pickle may hold a subclass that is now refused
        return Objective(_hit, higher_is_better=True)
    if type(metric) in (metrics.CrossEntropy, metrics.LogLoss):
        # River's own gives 0, a perfect score, to a model that has never seen the true class.
        return Objective("log", of_probabilities=True)
    of_probabilities = not getattr(metric, "requires_labels", True)
    return Objective(PerSample(metric), metric.bigger_is_better, of_probabilities)


def as_metric(metric: Any) -> Any:
    """A metric, or its class, provided that it can be tracked."""
    if isinstance(metric, type) and issubclass(metric, metrics.base.Metric):
        metric = metric()
    if isinstance(metric, metrics.base.MeanMetric) or _is_accuracy(metric) or _name_of(metric):
        return metric
    name = type(metric).__name__
    if name in ("Rolling", "TimeRolling"):
        raise TypeError(f"pass the metric itself, without {name}: the window is chosen for you")
    is_metric = isinstance(metric, metrics.base.Metric | metrics.base.ClusteringMetric)
    if not is_metric or isinstance(metric, metrics.base.Metrics):
        raise TypeError(f"expected one river metric such as metrics.MAE(), not {metric!r}")
    raise ValueError(
        f"{name} cannot be tracked. For numbers, use MAE, MSE, RMSE, MAPE, SMAPE, RMSLE or R2. "
        "For two classes, use Precision, Recall, F1, FBeta, MCC, ROCAUC, RollingROCAUC, "
        "RollingPRAUC or LogLoss. For any classes, use Accuracy, BalancedAccuracy, MacroF1, "
        "MicroPrecision, MicroRecall, MicroF1, MicroFBeta, WeightedRecall or CrossEntropy. "
        "A MeanMetric of your own also works"
    )


def _is_accuracy(metric: Any) -> bool:
    return any(_behaves_as(metric, kind) for kind in _ACCURACIES)


def _behaves_as(metric: Any, kind: Any) -> bool:
    """A subclass that counts or reports in its own way is another metric."""
    own = type(metric)
    return isinstance(metric, kind) and own.get is kind.get and own.update is kind.update


def _name_of(metric: Any) -> str | None:
    name = next((name for kind, name in _NAMES.items() if _behaves_as(metric, kind)), None)
    if name == "fbeta":
        return "f1" if metric.beta == 1 else f"fbeta:{metric.beta}"
    if name == "macro_fbeta":
        return "macro_f1" if metric.beta == 1 else None
    return name


class PerSample(NamedTuple):
    """The value that a `MeanMetric` averages, as a function of (y_true, y_pred)."""

    metric: Any

    def __call__(self, y_true: Any, y_pred: Any) -> Any:
        try:
            if type(self.metric).update is metrics.base.MeanMetric.update:
                return self.metric._eval(y_true, y_pred)  # noqa: SLF001  (river's hook)
            # Its `update` may transform the arguments, as RMSLE's did in river 0.26.
            metric, running = self._blank()
            metric.update(y_true, y_pred)
        except (ArithmeticError, ValueError):  # an overflow, or RMSLE's log of a negative number
            return math.inf
        return float(running.get()) if running.n else math.nan

    def reported(self, mean: float) -> float:
        """What the metric says of this mean: its root for RMSE, a percentage for MAPE."""
        metric, running = self._blank()
        running.update(mean)
        return float(metric.get())

    def _blank(self) -> tuple[Any, Any]:
        """An empty copy of the metric, and the mean that it keeps."""
        metric = copy.copy(self.metric)
        running = metric._mean = stats.Mean()  # noqa: SLF001  (river has no other way to set it)
        return metric, running


def _hit(y_true: Any, y_pred: Any) -> float:
    return abs(1 - float(_zero_one_loss(y_pred, y_true)))  # a failure stays infinite


_hit.scorer_takes = "classes"  # type: ignore[attr-defined]  # so that `Loss` matches them
