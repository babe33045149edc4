"""River model selectors that serve the tournament's winner."""

import datetime as dt
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Literal, Self

from river import base, dummy, linear_model, metrics, optim, preprocessing, tree
from river.model_selection.base import ModelSelectionClassifier, ModelSelectionRegressor

from .._monitors.backlog import MAX_PENDING
from .._monitors.grading import Age, Entry
from .._scoring.losses import likeliest
from .._scoring.scorer import LossFunction, finite_label, known_label
from .._values.checks import proportion
from .._values.clock import Period
from .._values.inputs import as_weight
from .._values.names import Name
from .._values.results import ByModel, Event
from .._values.rules import Rule
from .._values.times import as_micros
from . import _mini_batches
from ._candidate import Candidate
from ._combining import Blender, ServedErrors
from ._counterparts import monitor_of
from ._dating import TimeSource, as_moment, time_of
from ._matcher import Matcher
from ._model_list import ModelList, by_name, cloned
from ._objective import as_objective
from ._panel import FAILED, Panel


class _Tournament(ModelList, base.Estimator):
    # For pickles that lack them.
    horizon: int | None = None
    moment: TimeSource = None
    _blender: Blender | None = None

    def __init__(
        self,
        models: Iterable[Any] | Mapping[Any, Any],
        metric: metrics.base.Metric | str | None = None,
        *,
        loss: str | LossFunction | None = None,
        period: Period = 1,
        rule: Rule | None = None,
        serve: Literal["best", "champion", "blend"] = "best",
        champion: Name | None = None,
        margin: float = 0.0,
        tolerance: float | None = None,
        horizon: int | None = None,
        timezone: str | dt.tzinfo = "UTC",
        on_event: Callable[[Event], object] | None = None,
        max_pending: int = MAX_PENDING,
        max_age: Age = None,
        moment: TimeSource = None,
    ) -> None:
        if serve not in ("best", "champion", "blend"):
            raise ValueError(f"serve must be 'best', 'champion' or 'blend', not {serve!r}")
        named, objective = by_name(models), as_objective(metric, loss, self._kind)
        monitor = monitor_of(
            named,
            objective.counterpart,
            period=period,
            rule=rule,
            timezone=timezone,
            higher_is_better=objective.higher_is_better,
            champion=champion,
            margin=margin,
            tolerance=tolerance,
            horizon=horizon,
            on_event=on_event,
        )
        candidates: list[Candidate] = []
        for name, model in zip(monitor.models, named.values(), strict=True):
            candidates.append(self._admit(name, model, candidates))
        numeric = self._kind is base.Regressor
        self._panel = Panel(candidates, objective.method, objective.counterpart, numeric=numeric)
        self._ledger = Matcher(monitor, objective.loss, max_pending, max_age)
        # River's `clone` looks for each argument under its own name.
        self.metric, self.loss = objective.metric, loss
        self.period, self.rule, self.timezone = period, rule, timezone
        self.serve, self.margin, self.tolerance = serve, margin, tolerance
        self._first_champion, self.moment = champion, as_moment(moment)
        self.max_pending, self.max_age, self.horizon = max_pending, max_age, horizon
        self._blender = Blender(self._ledger) if serve == "blend" else None

    @property
    def best_model(self) -> Any:
        """The tournament's winner, or the next best while that is set aside."""
        return next(self._in_turn(self._best())).model

    @property
    def champion(self) -> Name:
        """The champion's name."""
        return self.monitor.champion

    @property
    def champion_model(self) -> Any:
        """The monitor's champion, or the next best while that is set aside."""
        return next(self._in_turn(self.monitor.champion)).model

    @property
    def weights(self) -> Mapping[Name, float]:
        """Each candidate's share in what is served: all or nothing, unless that is a blend."""
        names = self.monitor.models
        if self.serve == "blend":
            weights = self._blending().in_step(self._ledger).weights
            return ByModel(zip(names, weights.values(), strict=True))
        served = next(self._in_turn(self._first())).name
        return ByModel((name, float(name == served)) for name in names)

    @property
    def set_aside(self) -> Mapping[Name, str]:
        """Why each candidate that is failing now is neither served nor scored."""
        return self._panel.faults

    @property
    def repredicted(self) -> int:
        """How many labels matched no prediction, and were scored by predicting again."""
        return self._ledger.repredicted

    @property
    def on_event(self) -> Callable[[Event], object] | None:
        """The monitor's callback. Pickling drops it."""
        return self.monitor.on_event

    @on_event.setter
    def on_event(self, callback: Callable[[Event], object] | None) -> None:
        self.monitor.on_event = callback

    def predict_one(self, x: Any, *, sample_id: Hashable = None, t: Any = None) -> Any:
        """What is served. Every candidate's prediction is kept until the label comes."""
        return self._predict("predict_one", x, sample_id, t)

    def learn_one(
        self, x: Any, y: Any, w: float | None = None, *, sample_id: Hashable = None, t: Any = None
    ) -> None:
        """Score the predictions that were made for this sample, then train every candidate."""
        y = self._target(y)
        time = t if self.moment is None else self._time_of(x, t)
        if scored := self._ledger.match_label(x, y, self._panel, sample_id, time, w, self._serve):
            self._learn_from(y, *scored)
        self._panel.learn(x, y, t, w)

    def predict_many(self, X: Any, *, sample_id: Any = None, t: Any = None) -> Any:
        """`predict_one` for each row of a pandas or polars frame."""
        return _mini_batches.series_like(X, self._predict_rows("predict_one", X, sample_id, t))

    def learn_many(
        self, X: Any, y: Any, w: Any = None, *, sample_id: Any = None, t: Any = None
    ) -> None:
        """`learn_one` for each row of a pandas or polars frame."""
        rows, ids, times = self._batch(X, sample_id, t)
        targets = [self._target(each) for each in _mini_batches.one_each(y, len(rows), "y")]
        weights = [
            None if each is None else as_weight(each)
            for each in _mini_batches.one_each(w, len(rows), "w")
        ]
        index = _mini_batches.index_of(X) or [None] * len(rows)
        lost = 0
        for x, target, weight, each_id, time, name in zip(
            rows, targets, weights, ids, times, index, strict=True
        ):
            known_id = self._ledger.id_in_batch(x, each_id, name)
            self.learn_one(x, target, weight, sample_id=known_id, t=time)
            lost += known_id is not each_id
        if 2 * lost > len(rows):
            self._ledger.give_up_last_batch(len(rows))

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """An untrained tournament with the same options. Frozen candidates stay trained."""
        clone: Self = cloned(self, self._get_params(), new_params or {}, include_attributes)
        return clone

    def _get_params(self) -> dict[str, Any]:
        listed = self._panel.names == tuple(range(len(self)))
        models = self.data if listed else dict(self.candidates)
        params = base.Base._get_params(self)  # noqa: SLF001  (river's hook, past UserList's)
        return params | {"models": models, "champion": self._first_champion}

    def _target(self, y: Any) -> Any:
        return known_label(y)

    def _time_of(self, x: Any, t: Any) -> Any:
        """For the monitor alone: as in river's evaluation, no candidate is handed a moment."""
        return time_of(x, self.moment) if t is None and self.moment is not None else t

    def _best(self) -> Name:
        return (self._ledger.cold_start or self._ledger.monitor).best

    def _first(self) -> Name:
        return self.champion if self.serve == "champion" else self._best()

    def _blending(self) -> Blender:
        if self._blender is None:  # `serve` has been changed
            self._blender = Blender(self._ledger)
        return self._blender

    def _predict(
        self, method: str, x: Any, sample_id: Hashable, t: Any, *, again: bool = False
    ) -> Any:
        """With `again`, the predictions for this sample are waiting already."""
        panel = self._panel
        time = t if self.moment is None else self._time_of(x, t)
        row = panel.predict(x, t)
        answer, served = self._serve(row, x, t, method)
        if not again:
            self._ledger.predicted(x, panel.names, panel.to_score(row), sample_id, time, served)
        return answer

    def _serve(self, row: list[Any], x: Any, t: Any, method: str = "") -> tuple[Any, Any]:
        """The answer from the candidates' predictions, and what `_learn_from` is to be given."""
        raise NotImplementedError

    def _learn_from(self, y: Any, entry: Entry, weight: float, time: int) -> None:
        raise NotImplementedError

    def _of_one(self, row: list[Any], x: Any, t: Any, method: str) -> Any:
        panel, first = self._panel, self._first()
        if method == panel.method and first in panel.candidates:
            prediction = row[panel.names.index(first)]
            if prediction is not None and prediction is not FAILED:
                return prediction.copy() if type(prediction) is dict else prediction
        return panel.ask(self._in_turn(first), method, x, t)

    def _of_all(self, row: list[Any]) -> Any:
        ledger = self._ledger
        return self._blending().predict(ledger, ledger.serials_of(self._panel.names), row)

    def _predict_rows(self, method: str, frame: Any, sample_id: Any, t: Any) -> list[Any]:
        rows, ids, times = self._batch(frame, sample_id, t)
        index = _mini_batches.index_of(frame)
        again = sample_id is None and not self._ledger.is_new_batch(rows, times, index)
        samples = zip(rows, ids, times, strict=True)
        return [self._predict(method, *each, again=again) for each in samples]

    def _batch(self, frame: Any, sample_id: Any, t: Any) -> tuple[list[Any], list[Any], list[Any]]:
        rows = _mini_batches.rows_of(frame)
        if isinstance(sample_id, str | int):
            raise TypeError(f"sample_id must hold an id for each row, not {sample_id!r}")
        t = t if self.moment else self._ledger.core.times_of(frame, t)
        times = _mini_batches.one_each(t, len(rows), "t")
        for time in map(self._time_of, rows, times) if t is not None or self.moment else ():
            as_micros(time, self._ledger.core.clock.zone)  # refuse before any row has counted
        return rows, _mini_batches.one_each(sample_id, len(rows), "sample_id"), times

    def _in_turn(self, first: Name) -> Iterator[Candidate]:
        return self._panel.in_turn(first, self.monitor)


class TournamentRegressor(_Tournament, ModelSelectionRegressor, base.MiniBatchRegressor):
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

    def _learn_from(self, y: Any, entry: Entry, weight: float, time: int) -> None:
        if entry.served is not None and weight:
            since = self._ledger.pace.recorded - entry.number if entry.number else 0
            self._errors.note(abs(entry.served - y), max(since + 1, 1))
        if self._blender:
            self._blender.learn(self._ledger, entry.serials, entry.predictions, y, weight, time)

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
    _Tournament, ModelSelectionClassifier, base.MiniBatchClassifier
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

    def _learn_from(self, y: Any, entry: Entry, weight: float, time: int) -> None:
        if self._blender and entry.served:
            self._blender.learn(self._ledger, entry.serials, entry.served, y, weight, time)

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
