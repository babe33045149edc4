"""What a tournament scores its candidates by."""

from typing import Any, NamedTuple

from river import base, metrics

from .._scoring.scorer import LossFunction, Scorer
from ._adaptive import AdaptiveMetric
from ._per_sample import PerSample, as_metric


class Objective(NamedTuple):
    metric: Any  # None where a loss is used
    loss: str | LossFunction
    method: str  # the one that gives the predictions to score
    higher_is_better: bool


def as_objective(metric: Any, loss: Any, kind: type) -> Objective:
    classifies = kind is base.Classifier
    if metric is not None and loss is not None:
        raise ValueError("give a metric or a loss, not both")
    if loss is not None:
        return _of_loss(None, loss, classifies)
    if isinstance(metric, str) or (callable(metric) and not isinstance(metric, type)):
        return _of_loss(metric, metric, classifies)
    if metric is None and not classifies:
        return _of_loss(None, "squared", classifies)
    if isinstance(metric, AdaptiveMetric):
        metric = metric.metric
    metric = as_metric(metrics.Accuracy if metric is None else metric)
    if isinstance(metric, metrics.base.RegressionMetric) == classifies:
        raise ValueError(f"{type(metric).__name__} cannot score a {kind.__name__.lower()}")
    value = PerSample(metric)
    return Objective(metric, value, _method(value.requires_labels), metric.bigger_is_better)


def _of_loss(metric: Any, loss: Any, classifies: bool) -> Objective:
    scorer = Scorer(loss)
    if scorer.name is not None and scorer.of_classes != classifies:
        raise ValueError(
            f"{scorer.name} loss cannot score a {'classifier' if classifies else 'regressor'}"
        )
    labels = not scorer.of_probabilities and getattr(loss, "requires_labels", True)
    return Objective(metric, loss, _method(labels or not classifies), False)


def _method(requires_labels: bool) -> str:
    return "predict_one" if requires_labels else "predict_proba_one"
