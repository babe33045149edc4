"""Every estimator on every window, fitted and scored."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline
from sklearn.utils.parallel import Parallel, delayed

from .._kernels.layout import LARGEST_LOSS, Floats
from .._scoring.losses import Loss
from .._values.checks import whole_number
from .._values.names import as_names
from ._kept import KeptSamples

Window = int | None


class Fitted(NamedTuple):
    estimator: Any
    window: Window
    losses: Floats


def is_named(estimators: Any) -> bool:
    """Whether this is a mapping, or a list of (name, estimator) pairs."""
    return isinstance(estimators, Mapping) or (
        isinstance(estimators, list | tuple)
        and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in estimators)
    )


def named_estimators(estimators: Any) -> list[tuple[str, Any]]:
    """Names and estimators, unchecked. Those without a name are named after their class."""
    if is_named(estimators):
        return list(estimators.items() if isinstance(estimators, Mapping) else estimators)
    listed = estimators if isinstance(estimators, list | tuple) else [estimators]
    return list(make_pipeline(*listed).steps)


def checked_estimators(estimators: Any, reserved: Iterable[str]) -> dict[str, Any]:
    pairs = named_estimators(estimators)
    as_names(name for name, _ in pairs)
    for name, estimator in pairs:
        if not isinstance(name, str) or "__" in name or name in reserved:
            raise ValueError(
                f"an estimator's name must be text, without '__' and unlike any of the "
                f"selector's parameters, not {name!r}"
            )
        methods = all(hasattr(estimator, method) for method in ("fit", "predict"))
        if not methods or isinstance(estimator, type):
            raise TypeError(f"an estimator must be an object with fit and predict: {estimator!r}")
    return dict(pairs)


def checked_windows(windows: Any) -> list[Window]:
    if not isinstance(windows, Iterable):
        raise TypeError(f"windows must be a list of numbers of periods, not {windows!r}")
    checked = [None if window is None else whole_number("a window", window) for window in windows]
    if not checked:
        raise ValueError("there must be at least one window")
    return list(dict.fromkeys(checked))


def retrain(
    estimators: Mapping[str, Any],
    windows: Iterable[Window],
    history: KeptSamples,
    validation: KeptSamples,
    loss: Loss,
    n_jobs: int | None,
    *,
    classifying: bool,
) -> dict[str, Fitted]:
    """The candidates that work, by name. If none does, the first one's error is raised."""
    # Windows that reach past the first period hold the same rows, and share one fit.
    spans = {window: min(window or history.periods, history.periods) for window in windows}
    jobs = [(name, span) for name in estimators for span in dict.fromkeys(spans.values())]
    results = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_score)(
            estimators[name],
            history.rows(history.recent(span) & ~history.held_out),
            validation,
            loss,
            classifying,
        )
        for name, span in jobs
    )
    outcomes = dict(zip(jobs, results, strict=True))
    candidates, failures = {}, {}
    for name in estimators:
        for window, span in spans.items():
            label, outcome = f"{name}@{window or 'all'}", outcomes[name, span]
            if isinstance(outcome, Exception):
                failures[label] = outcome
            else:
                candidates[label] = Fitted(outcome[0], window, outcome[1])
    if not candidates:
        label, error = next(iter(failures.items()))
        error.add_note(f"Every candidate failed; this is the error of {label}.")
        raise error
    for label, error in failures.items():
        message = f"{label} is left out of this period's tournament: {error!r}"
        warnings.warn(message, FitFailedWarning, stacklevel=4)
    return candidates


def _fit_and_score(
    estimator: Any,
    training: KeptSamples,
    validation: KeptSamples,
    loss: Loss,
    classifying: bool,
) -> tuple[Any, Floats] | Exception:
    try:
        fitted = clone(estimator, safe=False)
        fitted.fit(training.X, training.y)
        if not len(validation.y):
            return fitted, np.zeros(0)
        # A copy, since some estimators transform their input in place.
        X, y, *_ = validation.rows(validation.held_out)
        if loss.takes == "probabilities" and classifying:
            classes, rows = fitted.classes_.tolist(), fitted.predict_proba(X).tolist()
            predictions = np.array([dict(zip(classes, row, strict=True)) for row in rows])
        else:  # a column set against a row would broadcast to a square
            predictions = np.asarray(fitted.predict(X)).reshape(y.shape)
        losses = loss.column(predictions, y)
        # Were these merely unscored, a candidate could win by failing on the hard samples.
        if unusable := np.count_nonzero(~(np.abs(losses) <= LARGEST_LOSS)):
            raise ValueError(f"{unusable} of {len(y)} validation losses are NaN or overflow")
    except Exception as error:  # a short window may hold too few samples, or only one class
        return error
    return fitted, losses
