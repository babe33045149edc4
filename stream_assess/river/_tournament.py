"""River model selectors that serve the tournament's winner."""

import functools
import math
from collections.abc import Hashable, Iterator
from typing import Any

from river import base, dummy, linear_model, metrics, optim, preprocessing, tree
from river.model_selection.base import ModelSelectionClassifier, ModelSelectionRegressor

from .._scoring.losses import likeliest
from .._scoring.scorer import finite_label
from .._values.checks import proportion
from . import _mini_batches
from ._combining import ServedErrors
from ._matcher import Scored
from ._tournament_base import Tournament


class TournamentRegressor(Tournament, ModelSelectionRegressor, base.MiniBatchRegressor):
    """Trains every candidate, and predicts with the one that is best now.

    >>> from river import dummy, stats
    >>> from stream_assess.river import TournamentRegressor
    >>> model = TournamentRegressor({
    ...     "slow": dummy.StatisticRegressor(stats.Mean()),
    ...     "quick": dummy.StatisticRegressor(stats.EWMean(0.5)),
    ... })
    >>> for step in range(200):
    ...     prediction = model.predict_one({"step": step})
    ...     model.learn_one({"step": step}, step / 10)
    >>> model.monitor.best
    'quick'

    Args:
        models: A mapping from names to models, or a list, whose names are 0, 1, ...
        metric: A river metric, or the name of a `MetricMonitor`'s; by default squared error.
        loss: In place of a metric, a `Ledger`'s loss: a name, or a function of (y_true, y_pred).
        serve: "best"; "champion" to change model only on evidence; or "blend" for a `Blend` of all.
        period, rule, champion, margin, tolerance, horizon, timezone, on_event: As for `Monitor`.
        max_pending, max_age: As for `Ledger`.
        moment: The feature that holds a sample's time, or a function of `x` that gives it.
    """

    _kind = base.Regressor
    _interval_came_first = False

    @functools.cached_property
    def _errors(self) -> ServedErrors:
        return ServedErrors()

    def predict_one(self, x: Any, *, sample_id: Hashable = None, t: Any = None) -> Any:
        """What is served. Every candidate's prediction is kept until the label comes."""
        if not self._interval_came_first:
            return self._predict("predict_one", x, sample_id, t)
        self._interval_came_first = False
        again = sample_id is None and self._ledger.was_last_asked(x, self._time_of(x, t))
        return self._predict("predict_one", x, sample_id, t, again=again)

    def predict_interval_one(
        self, x: Any, *, level: float = 0.9, sample_id: Hashable = None, t: Any = None
    ) -> tuple[float, float]:
        """The range around `predict_one` that should hold the label in this share of samples.

        It comes from the errors of what was served, and is infinite until there are enough.
        Beside `predict_one` for the same sample, it makes one prediction wait and not two.
        """
        reach = self._errors.bound(proportion("level", level))
        again = sample_id is None and self._ledger.was_last_asked(x, self._time_of(x, t))
        centre = self._predict("predict_one", x, sample_id, t, again=again)
        self._interval_came_first |= not again
        return (math.nan, math.nan) if centre is None else (centre - reach, centre + reach)

    def _serve(self, row: list[Any], x: Any, t: Any, method: str = "") -> tuple[Any, Any]:
        answer = self._of_all(row) if self.serve == "blend" else math.nan
        if answer != answer:
            answer = self._of_one(row, x, t, "predict_one")
        return answer, answer

    def _learn_from(self, y: Any, scored: Scored) -> None:
        served, since, weight, time, serials, row = scored
        if served is not None and weight:
            self._errors.note(abs(served - y), since + 1)
        if self._blender:
            self._blender.learn(self._ledger, serials, row, y, weight, time)

    def _target(self, y: Any) -> float:
        return finite_label(y)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {
            "models": [
                preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(rate))
                for rate in (0.001, 0.02)
            ]
        }


class TournamentClassifier(  # type: ignore[misc]
    Tournament, ModelSelectionClassifier, base.MiniBatchClassifier
):
    """Trains every candidate, and predicts with the one that is best now.

    It takes the arguments of `TournamentRegressor`, and scores accuracy by default. A loss function
    is given predicted labels, or probabilities if its attribute `requires_labels` is false.

    >>> from river import dummy
    >>> from stream_assess.river import TournamentClassifier
    >>> model = TournamentClassifier(
    ...     {"commonest": dummy.PriorClassifier(), "latest": dummy.NoChangeClassifier()}
    ... )
    >>> for step, weather in enumerate(["dry"] * 100 + ["wet"] * 60):
    ...     prediction = model.predict_one({"step": step})
    ...     model.learn_one({"step": step}, weather)
    >>> model.monitor.best, model.predict_one({"step": 160})
    ('latest', 'wet')
    """

    _kind = base.Classifier

    def predict_proba_one(  # type: ignore[override]
        self, x: Any, *, sample_id: Hashable = None, t: Any = None
    ) -> dict[Any, float]:
        """The probabilities of the blend or the served model, or of the next best that has any."""
        return self._completed(self._predict("predict_proba_one", x, sample_id, t))

    def predict_proba_many(self, X: Any, *, sample_id: Any = None, t: Any = None) -> Any:
        """`predict_proba_one` for each row of a pandas or polars frame."""
        rows = self._predict_rows("predict_proba_one", X, sample_id, t)
        return _mini_batches.probabilities_like(X, [self._completed(row) for row in rows])

    def _serve(self, row: list[Any], x: Any, t: Any, method: str = "") -> tuple[Any, Any]:
        shares = self._panel.probabilities(row, x, t) if self.serve == "blend" else None
        if not method:
            return None, shares
        if shares and isinstance(blended := self._of_all(shares), dict):
            return likeliest(blended) if method == "predict_one" else blended, shares
        return self._of_one(row, x, t, method), shares

    def _learn_from(self, y: Any, scored: Scored) -> None:
        shares, _, weight, time, serials, _ = scored
        if self._blender and shares:
            self._blender.learn(self._ledger, serials, shares, y, weight, time)

    def _completed(self, probabilities: dict[Any, float] | None) -> dict[Any, float]:
        """River expects both classes of a binary classifier; a young tree names only one."""
        if not probabilities:
            return {False: 0.5, True: 0.5} if self._has_binary_metric else {}
        one_of_two = len(probabilities) == 1 and probabilities.keys() <= {False, True}
        if one_of_two and not self._multiclass:
            return {False: 0.0, True: 0.0} | probabilities
        return probabilities

    @property
    def _has_binary_metric(self) -> bool:
        return bool(self._panel.counterpart and self._panel.counterpart.needs_true_or_false)

    @property
    def _multiclass(self) -> bool:
        if self._has_binary_metric:
            return False
        return all(getattr(model, "_multiclass", True) for model in self.models)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        linear = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        yield {"models": [linear, tree.HoeffdingTreeClassifier()]}
        softmax = preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
        yield {"models": [dummy.PriorClassifier(), softmax], "metric": metrics.CrossEntropy()}
