"""What a tournament scores its candidates by."""

from typing import Any, NamedTuple

from river import base, metrics

from .._monitors.grading import DEFAULT_LOSS
from .._scoring.losses import named_loss
from .._scoring.metrics.formulas import named_metric
from .._scoring.scorer import LossFunction, Scorer
from ._adaptive import AdaptiveMetric
from ._counterparts import Counterpart, counterpart_of
from ._per_sample import PerSample, as_metric

_OF_PROBABILITIES = ("roc_auc", "average_precision", "calibration")


class Objective(NamedTuple):
    metric: Any  # None where a loss is used
    loss: str | LossFunction
    method: str  # the one that gives the predictions to score
    higher_is_better: bool
    counterpart: Counterpart | None = None  # which then scores in place of the loss


def as_objective(metric: Any, loss: Any, kind: type) -> Objective:
    classifies = kind is base.Classifier
    if metric is not None and loss is not None:
        raise ValueError("give a metric or a loss, not both")
    if loss is not None:
        return _of_loss(None, loss, classifies)
    if isinstance(metric, str):
        return _of_name(metric, classifies)
    if callable(metric) and not isinstance(metric, type):
        return _of_loss(metric, metric, classifies)
    if metric is None and not classifies:
        return _of_loss(None, "squared", classifies)
    if isinstance(metric, AdaptiveMetric):
        metric = metric.metric
    metric = as_metric(metrics.Accuracy if metric is None else metric)
    if isinstance(metric, metrics.base.RegressionMetric) == classifies:
        raise _unfit(type(metric).__name__, classifies)
    if counterpart := counterpart_of(metric):
        return _of_counterpart(metric, counterpart, classifies)
    value = PerSample(metric)
    return Objective(metric, value, _method(value.requires_labels), metric.bigger_is_better)


def _of_name(name: str, classifies: bool) -> Objective:
    try:
        named_loss(name)
    except ValueError as no_loss:
        try:
            counterpart = Counterpart(named_metric(name).name)
        except ValueError as no_metric:
            raise ValueError(f"{no_metric}. Nor is it a loss: {no_loss}") from None
    else:
        return _of_loss(name, name, classifies)
    return _of_counterpart(name, counterpart, classifies)


def _of_counterpart(metric: Any, counterpart: Counterpart, classifies: bool) -> Objective:
    ours = named_metric(counterpart.name)
    if (ours.of == "numbers") == classifies:
        raise _unfit(ours.name, classifies)
    method = _method(ours.name not in _OF_PROBABILITIES)
    return Objective(metric, DEFAULT_LOSS, method, ours.higher_is_better, counterpart)


def _of_loss(metric: Any, loss: Any, classifies: bool) -> Objective:
    scorer = Scorer(loss)
    if scorer.name is not None and scorer.of_classes != classifies:
        raise _unfit(f"{scorer.name} loss", classifies)
    labels = not scorer.of_probabilities and getattr(loss, "requires_labels", True)
    return Objective(metric, loss, _method(labels or not classifies), False)


def _unfit(name: str, classifies: bool) -> ValueError:
    return ValueError(f"{name} cannot score a {'classifier' if classifies else 'regressor'}")


def _method(requires_labels: bool) -> str:
    return "predict_one" if requires_labels else "predict_proba_one"
