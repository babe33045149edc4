"""What tournaments of regressors and of classifiers share: predicting, scoring and learning."""

import datetime as dt
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Literal, Self

from river import base, metrics

from .._monitors.backlog import MAX_PENDING
from .._monitors.grading import Age
from .._scoring.scorer import LossFunction, known_label
from .._values.inputs import as_weight
from .._values.names import Name
from .._values.results import ByModel, Event
from .._values.rules import Rule
from .._values.times import Period, as_micros
from . import _mini_batches
from ._candidate import Candidate
from ._combining import Blender
from ._counterparts import monitor_of
from ._dating import TimeSource, as_moment, time_of
from ._matcher import Matcher, Scored
from ._model_list import ModelList, by_name, cloned
from ._objective import as_objective
from ._panel import FAILED, Judged, Panel


class Tournament(ModelList, Judged, base.Estimator):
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
    def repredicted(self) -> int:
        """How many labels matched no prediction, and were scored by predicting again."""
        return self._ledger.repredicted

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
            self._learn_from(y, scored)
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

    def _learn_from(self, y: Any, scored: Scored) -> None:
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
