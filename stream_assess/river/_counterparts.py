"""River's metrics that are not means, as the metrics of a `MetricMonitor`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from river import metrics

from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._scoring.losses import is_missing
from .._scoring.metrics.formulas import named_metric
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


class Counterpart(NamedTuple):
    name: str
    positive: Any = None  # None for 1 or true

    @property
    def needs_true_or_false(self) -> bool:
        return self.positive is None and named_metric(self.name).of == "two classes"


def behaves_as(metric: Any, kind: Any) -> bool:
    """A subclass that counts or reports in its own way is another metric."""
    own = type(metric)
    return isinstance(metric, kind) and own.get is kind.get and own.update is kind.update


def counterpart_of(metric: Any) -> Counterpart | None:
    name = next((name for kind, name in _NAMES.items() if behaves_as(metric, kind)), None)
    if name == "fbeta":
        name = "f1" if metric.beta == 1 else f"fbeta:{metric.beta}"
    elif name == "macro_fbeta":
        name = "macro_f1" if metric.beta == 1 else None
    # River's default says nothing of the labels, so others than true and false are then refused.
    positive = getattr(metric, "pos_val", True)
    return Counterpart(name, None if positive is True else positive) if name else None


def monitor_of(
    models: Iterable[Name], counterpart: Counterpart | None, **options: Any
) -> Monitor | MetricMonitor:
    if counterpart is None:
        return Monitor(models, **options)
    return MetricMonitor(models, counterpart.name, positive=counterpart.positive, **options)


def as_shares(prediction: Any, positive: Any) -> Any:
    """A class or probabilities, in the one form that a monitor cannot take for anything else.

    It would read the class 2 as a score, and doubt a young model that has not met `positive`.
    """
    if positive is None or is_missing(prediction) or prediction is math.inf:
        return prediction
    return {positive: 0.0, **(prediction if isinstance(prediction, Mapping) else {prediction: 1.0})}
