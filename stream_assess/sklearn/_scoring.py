"""A fitted estimator's loss on each sample."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._kernels.layout import Floats
from .._scoring.losses import Loss, named_loss
from .._values.inputs import as_floats

Scorer: TypeAlias = Callable[[Any, Any, Any], Floats]  # of an estimator, X and y


def as_scorer(loss: str | Loss | None, *, classifying: bool) -> Scorer:
    if callable(loss):
        return functools.partial(_by_function, loss)
    named = named_loss(("zero-one" if classifying else "squared") if loss is None else loss)
    if classifying and named in (named_loss("log"), named_loss("brier")):
        return functools.partial(_of_probabilities, named)
    return functools.partial(_of_predictions, named)


def _predictions(estimator: Any, X: Any, y: Any) -> Any:
    # A column set against a row would otherwise broadcast to a square.
    return np.asarray(estimator.predict(X)).reshape(y.shape)


def _of_predictions(loss: Loss, estimator: Any, X: Any, y: Any) -> Floats:
    by_target = loss(_predictions(estimator, X, y), y).reshape(len(y), -1)
    losses: Floats = by_target.mean(axis=1)
    return losses


def _of_probabilities(loss: Loss, estimator: Any, X: Any, y: Any) -> Floats:
    classes = np.asarray(estimator.classes_).tolist()
    rows = (dict(zip(classes, row, strict=True)) for row in estimator.predict_proba(X).tolist())
    return np.fromiter(map(loss, rows, y.tolist()), np.float64)


def _by_function(loss: Loss, estimator: Any, X: Any, y: Any) -> Floats:
    losses = as_floats(loss(y, _predictions(estimator, X, y)), "what loss returns")
    if losses.shape != (len(y),):
        raise ValueError(
            f"loss must return one value for each of the {len(y)} samples, not shape "
            f"{losses.shape}; a metric that averages them cannot be used"
        )
    return losses
