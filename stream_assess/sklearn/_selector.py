"""Every estimator on every window, fitted, scored and chosen from."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import (
    ClassifierTags,
    RegressorTags,
    _safe_indexing,
    check_random_state,
    get_tags,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from .._kernels.layout import LARGEST_LOSS, Floats
from .._monitors.batch import select
from .._scoring.losses import Loss
from .._values.checks import proportion, whole_number
from .._values.names import as_names
from .._values.rules import Rule, as_rule
from ._kept import KeptSamples, as_features, draw_held_out, period_numbers

Window = int | None


class Fitted(NamedTuple):
    estimator: Any
    window: Window
    losses: Floats


def _all_have(method: str) -> Callable[["RetrainingSelector"], bool]:
    """Any estimator may win, so a method is offered only if all of them have it."""
    return lambda selector: all(
        hasattr(estimator, method) for _, estimator in named_estimators(selector.estimators)
    )


class RetrainingSelector(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Refit every estimator on every window of recent periods, and predict with the best.

    Each period is split into training and validation samples. After each call the candidates are
    fitted anew, scored afresh on all past validation samples, and set against each other in a
    tournament. It is a classifier if the estimators are, and otherwise a regressor.

    Memory grows with the samples kept: the training samples of the longest window, and the
    validation samples of `max_history` periods. A call takes one fit for each estimator and
    window, and each fit's predictions for those validation samples.

    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from stream_assess.sklearn import RetrainingSelector
    >>> selector = RetrainingSelector({"line": LinearRegression()}, windows=[2, 50], random_state=0)
    >>> X = np.linspace(-1, 1, 100).reshape(-1, 1)
    >>> for slope in [1, 1, 1, 1, -3, -3]:
    ...     selector = selector.partial_fit(X, slope * X[:, 0])
    >>> selector.best_name_, selector.predict([[2.0]]).round(6).tolist()
    ('line@2', [-6.0])

    Args:
        estimators: One estimator, a list of them, (name, estimator) pairs or a mapping.
        windows: Training windows, in periods; None stands for all history.
        validation_size: The share of each period that is held out.
        shuffle: Whether that share is drawn at random, or is the period's last rows.
        loss: "squared", "absolute", "pinball:Q", "zero-one", "log", "brier", or a function of
            (y_true, y_pred) that gives one loss a sample. By default squared or zero-one.
        rule: How each comparison chooses its validation window; None means `DefaultRule()`.
        max_history: How many periods of validation samples to keep; None keeps all.
        n_jobs: How many fits run at once, as elsewhere in scikit-learn.
        random_state: Seeds the split. The estimators have their own.

    Attributes:
        best_name_, best_estimator_, best_window_: The winner, named as "estimator@window".
        estimators_: Every fitted candidate by name, less those that failed.
        snapshot_: The tournament, and each candidate's current loss.
        validation_losses_, validation_sizes_: What `stream_assess.select` was given.
        n_periods_: How many periods there have been.
        classes_: The classes seen so far, for a classifier.
    """

    def __init__(
        self,
        estimators: Any,
        *,
        windows: Sequence[int | None] = (1, 4, 16, 64, 256),
        validation_size: float = 0.25,
        shuffle: bool = True,
        loss: str | Callable[[Any, Any], Any] | None = None,
        rule: Rule | None = None,
        max_history: int | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimators = estimators
        self.windows = windows
        self.validation_size = validation_size
        self.shuffle = shuffle
        self.loss = loss
        self.rule = rule
        self.max_history = max_history
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, periods: Any = None) -> Self:
        """Start afresh from a whole history, retraining only once.

        `periods` labels each row with its period, and labels sort from oldest to newest: an
        ordered categorical in its own order. Without it, all rows are one period.
        """
        return self._learn(X, y, periods, None, reset=True)

    def partial_fit(self, X: Any, y: Any, *, periods: Any = None, classes: Any = None) -> Self:
        """Add one new period, or several if `periods` labels the rows, and retrain.

        `classes` may list classes that have yet to appear. If this raises, nothing has changed.
        """
        return self._learn(X, y, periods, classes, reset=not self.__sklearn_is_fitted__())

    def predict(self, X: Any) -> Any:
        """The winner's predictions."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    @available_if(_all_have("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The winner's probabilities of `classes_`; 0 for a class that its window lacks."""
        check_is_fitted(self)
        known = self.best_estimator_.predict_proba(X)
        probabilities = np.zeros((len(known), len(self.classes_)), known.dtype)
        probabilities[:, np.searchsorted(self.classes_, self.best_estimator_.classes_)] = known
        return probabilities

    @available_if(_all_have("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """The winner's scores, which exist only if its window holds every class."""
        check_is_fitted(self)
        if self._classifying() and len(self.best_estimator_.classes_) < len(self.classes_):
            raise ValueError(
                f"the window of {self.best_name_} lacks some classes, so its scores do not line "
                "up with classes_; use predict_proba, or best_estimator_.decision_function"
            )
        return self.best_estimator_.decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The winner's accuracy for a classifier, and its R² for a regressor."""
        metric = accuracy_score if self._classifying() else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, also each named estimator and its `name__parameter`s."""
        params: dict[str, Any] = super().get_params(deep=deep)
        if deep and is_named(self.estimators):
            for name, estimator in named_estimators(self.estimators):
                inner = estimator.get_params() if hasattr(estimator, "get_params") else {}
                params |= {name: estimator} | {f"{name}__{key}": inner[key] for key in inner}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set anything that `get_params` lists."""
        self.estimators = params.pop("estimators", self.estimators)
        pairs = named_estimators(self.estimators) if is_named(self.estimators) else []
        if any(name in params for name, _ in pairs):
            pairs = [(name, params.pop(name, estimator)) for name, estimator in pairs]
            self.estimators = dict(pairs) if isinstance(self.estimators, Mapping) else pairs
        super().set_params(**params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), self._inner_tags()
        tags.target_tags.required = True
        for accepted in ("allow_nan", "sparse"):  # those that refuse them are left out
            setattr(tags.input_tags, accepted, any(getattr(t.input_tags, accepted) for t in inner))
        if any(each.estimator_type == "classifier" for each in inner):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = all(each.target_tags.multi_output for each in inner)
        return tags

    def _inner_tags(self) -> list[Any]:
        estimators = (estimator for _, estimator in named_estimators(self.estimators))
        return [get_tags(each) for each in estimators if hasattr(each, "__sklearn_tags__")]

    def _classifying(self) -> bool:
        return bool(get_tags(self).estimator_type == "classifier")

    def _learn(self, X: Any, y: Any, periods: Any, classes: Any, *, reset: bool) -> Self:
        estimators = checked_estimators(self.estimators, self.get_params(deep=False))
        if {"classifier", "regressor"} <= {tags.estimator_type for tags in self._inner_tags()}:
            raise ValueError("the estimators must be all classifiers or all regressors")
        windows, rule = checked_windows(self.windows), as_rule(self.rule)
        classifying = self._classifying()
        usual = "zero-one" if classifying else "squared"
        loss = Loss(usual if self.loss is None else self.loss)
        kept = None if self.max_history is None else whole_number("max_history", self.max_history)
        seed: int = (
            check_random_state(self.random_state).randint(2**31 - 1) if reset else self._seed
        )

        X, y = as_features(X), self._checked_targets(y)
        history = self._split(X, y, periods, 0 if reset else self.n_periods_, seed)
        if not reset:
            validate_data(self, X, reset=False, skip_check_array=True)
            if y.shape[1:] != self._history.y.shape[1:]:
                raise ValueError(f"y has shape {y.shape}, unlike the y of earlier periods")
            history = self._history.followed_by(history)
        if classifying:
            earlier = [] if reset else [self.classes_]
            classes = unique_labels(y, *earlier, *([] if classes is None else [classes]))
            loss.encoder.know(classes.tolist())
        longest = max(window or history.periods for window in windows)
        history = history.rows(
            np.where(history.held_out, history.recent(kept), history.recent(longest))
        )

        candidates = self._retrain(estimators, windows, history, loss)
        losses = {name: candidate.losses for name, candidate in candidates.items()}
        sizes = np.unique(history.period[history.held_out], return_counts=True)[1]
        if not len(sizes):
            message = "no period has two samples, so nothing validates and the first candidate wins"
            warnings.warn(message, stacklevel=3)
        snapshot = select(losses, sizes, rule=rule)

        # Only now, so that a refused period leaves the selector as it was.
        if reset:
            self.__dict__.pop("n_features_in_", None)  # or it would outlive a change to text
            validate_data(self, X, skip_check_array=True)
        if classifying:
            self.classes_: NDArray[Any] = classes
        self._history: KeptSamples = history
        self._seed: int = seed
        self.n_periods_: int = history.periods
        self.validation_losses_, self.validation_sizes_, self.snapshot_ = losses, sizes, snapshot
        self.estimators_ = {name: candidate.estimator for name, candidate in candidates.items()}
        self.best_name_ = str(snapshot.best)
        self.best_estimator_, self.best_window_, _ = candidates[self.best_name_]
        return self

    def _checked_targets(self, y: Any) -> Any:
        if y is None:
            raise ValueError("RetrainingSelector requires y to be passed, but the target y is None")
        dtype = None if self._classifying() else "numeric"
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        if y.ndim == 2 and (y.shape[1] == 1 or self._classifying()):
            y = column_or_1d(y, warn=not get_tags(self).target_tags.multi_output)
        if self._classifying():
            check_classification_targets(y)
        return y

    def _split(self, X: Any, y: Any, periods: Any, first_period: int, seed: int) -> KeptSamples:
        """New samples in the order of their periods, each marked to train or to validate."""
        share = proportion("validation_size", self.validation_size)
        check_consistent_length(X, y)
        period = first_period + period_numbers(periods, len(y))
        order = np.argsort(period, kind="stable")
        held_out = draw_held_out(period[order], share, seed if self.shuffle else None)
        return KeptSamples(_safe_indexing(X, order), y[order], period[order], held_out)

    def _retrain(
        self, estimators: Mapping[str, Any], windows: list[Window], kept: KeptSamples, loss: Loss
    ) -> dict[str, Fitted]:
        """The candidates that work, by name. If none does, the first one's error is raised."""
        # Windows that reach past the first period hold the same rows, and share one fit.
        spans = {window: min(window or kept.periods, kept.periods) for window in windows}
        jobs = list(itertools.product(estimators, dict.fromkeys(spans.values())))
        fit = delayed(_fit_and_score)
        scoring = kept.rows(kept.held_out), loss, self._classifying()
        results = Parallel(n_jobs=self.n_jobs)(
            fit(estimators[name], kept.rows(kept.recent(span) & ~kept.held_out), *scoring)
            for name, span in jobs
        )
        outcomes = dict(zip(jobs, results, strict=True))
        candidates, failures = {}, {}
        for name, window in itertools.product(estimators, windows):
            label, outcome = f"{name}@{window or 'all'}", outcomes[name, spans[window]]
            if isinstance(outcome, Exception):
                failures[label] = outcome
            else:
                candidates[label] = Fitted(outcome[0], window, outcome[1])
        for label, error in failures.items():
            if not candidates:
                error.add_note(f"Every candidate failed; this is the error of {label}.")
                raise error
            message = f"{label} is left out of this period's tournament: {error!r}"
            warnings.warn(message, FitFailedWarning, stacklevel=4)
        return candidates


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
