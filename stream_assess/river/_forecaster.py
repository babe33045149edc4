"""Choosing among river's forecasters."""

import collections
import contextlib
import datetime as dt
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, Self

from river import base, metrics, time_series

from .._monitors.base import core_of
from .._monitors.monitor import Monitor
from .._scoring.scorer import LossFunction, Scorer, finite_label
from .._values.checks import whole_number
from .._values.inputs import as_loss
from .._values.names import Name, as_name
from .._values.results import ByModel, Event
from .._values.rules import Rule
from .._values.times import Period
from ._candidate import Candidate
from ._model_list import by_name, cloned, refuse_twin
from ._objective import as_objective
from ._panel import FAILED, Judged, Panel


class _AsModel:
    """A forecaster as a panel calls it. A request is a horizon and its features."""

    def __init__(self, forecaster: Any) -> None:
        self.forecaster = forecaster

    def forecast(self, request: tuple[int, Any]) -> tuple[float, ...]:
        horizon, xs = request
        values = tuple(as_loss(v, "a forecast") for v in self.forecaster.forecast(horizon, xs))
        if len(values) != horizon or not all(map(math.isfinite, values)):
            raise ValueError(f"asked for {horizon} finite numbers, it gave {list(values)}")
        return values

    def learn_one(self, x: Any, y: float) -> None:
        self.forecaster.learn_one(y, x)


class TournamentForecaster(Judged, time_series.base.Forecaster):
    """Trains every forecaster, and forecasts with the one that is best now.

    Each value that arrives is one sample: its loss is the mean over all the forecasts that were
    made of it. A value that nobody asked about is scored by a forecast of one step.

    >>> from river import time_series
    >>> from stream_assess.river import TournamentForecaster
    >>> model = TournamentForecaster({
    ...     "level": time_series.HoltWinters(alpha=0.5),
    ...     "trend": time_series.HoltWinters(alpha=0.5, beta=0.5),
    ... })
    >>> for step in range(100):
    ...     model.learn_one(2.0 * step)
    >>> model.monitor.best, [round(value) for value in model.forecast(3)]
    ('trend', [200, 202, 204])

    Args:
        models: A mapping from names to forecasters, or a list, whose names are 0, 1, ...
        metric: A river metric that is a mean, such as MAE or RMSE; by default squared error.
        loss: In place of a metric, a `Ledger`'s loss: a name, or a function of (y_true, y_pred).
        serve: "best", or "champion" to change model only on evidence.
        horizon: As for `Monitor`, in periods. None takes it from the forecasts that are asked for.
        period, rule, champion, margin, tolerance, timezone, on_event: As for `Monitor`.
    """

    def __init__(
        self,
        models: Iterable[Any] | Mapping[Any, Any],
        metric: metrics.base.Metric | str | None = None,
        *,
        loss: str | LossFunction | None = None,
        period: Period = 1,
        rule: Rule | None = None,
        serve: Literal["best", "champion"] = "best",
        champion: Name | None = None,
        margin: float = 0.0,
        tolerance: float | None = None,
        horizon: int | None = None,
        timezone: str | dt.tzinfo = "UTC",
        on_event: Callable[[Event], object] | None = None,
    ) -> None:
        if serve not in ("best", "champion"):
            raise ValueError(f"serve must be 'best' or 'champion', not {serve!r}")
        named, objective = by_name(models), as_objective(metric, loss, base.Regressor)
        if objective.counterpart:
            raise ValueError(
                f"forecasts are scored by a mean, such as MAE or RMSE, "
                f"which {objective.counterpart.name} is not"
            )
        self._monitor = Monitor(
            named,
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
        self._panel = Panel([], "forecast", None, numeric=False)
        self._scorer = Scorer(objective.loss)
        for name, model in zip(self.monitor.models, named.values(), strict=True):
            self._panel.seat([*self._panel.candidates.values(), self._admit(name, model)])
        # For each value to come, what the candidates said of it, by the count of values before.
        self._awaited = collections.deque[dict[int, dict[Name, Any]]]()
        self._learnt = 0
        self.metric, self.loss, self.period, self.rule = objective.metric, loss, period, rule
        self.serve, self._first_champion, self.margin = serve, champion, margin
        self.tolerance, self.horizon, self.timezone = tolerance, horizon, timezone

    def _admit(self, name: Name, model: Any) -> Candidate:
        if isinstance(model, type) or not hasattr(model, "forecast"):
            raise TypeError(f"the candidate {name!r} must be a forecaster, not {model!r}")
        refuse_twin(name, model, self.models)
        return Candidate(name, _AsModel(model), base.Regressor, "forecast")

    @property
    def monitor(self) -> Monitor:
        """The forecasters' current losses. Add and remove them here, not through it."""
        return self._monitor

    @property
    def models(self) -> Mapping[Name, Any]:
        """The forecasters by name."""
        return ByModel((name, c.model.forecaster) for name, c in self._panel.candidates.items())

    @property
    def best_model(self) -> Any:
        """The tournament's winner, or the next best while that is set aside."""
        return next(self._panel.in_turn(self.monitor.best, self.monitor)).model.forecaster

    def add(self, name: Name, model: Any) -> None:
        """Enter another forecaster. It is scored on the forecasts that it makes from now on."""
        candidate = self._admit(as_name(name), model)
        self.monitor.add(candidate.name)
        self._panel.seat([*self._panel.candidates.values(), candidate])

    def remove(self, name: Name) -> None:
        """Withdraw a forecaster."""
        self.monitor.remove(name)
        self._panel.seat([c for c in self._panel.candidates.values() if c.name != name])
        for forecasts in self._awaited:
            for row in forecasts.values():
                row.pop(name, None)

    def forecast(self, horizon: int, xs: list[dict[Any, Any]] | None = None) -> list[float]:
        """The served forecaster's. Every candidate's is kept until its values come."""
        horizon = whole_number("horizon", horizon, least=0)
        made = self._ask_all(horizon, xs)
        if horizon > 1:  # the choice is served, on average, half way through the forecast
            core = core_of(self.monitor)
            size = core.usual_size() or horizon
            with core.lock:
                core.note_delay(1 + int((horizon - 1) / 2 / size))
        first = self.monitor.best if self.serve == "best" else self.monitor.champion
        for candidate in self._panel.in_turn(first, self.monitor):
            if made[candidate.name] is not FAILED:
                return list(made[candidate.name])
        failing = self._panel.candidates.values()
        return list(self._panel.ask(failing, "forecast", (horizon, xs), None))

    def _ask_all(self, horizon: int, xs: Any, *, quietly: bool = False) -> dict[Name, Any]:
        answers = self._panel.predict((horizon, xs), None, quietly)
        made = dict(zip(self._panel.names, answers, strict=True))
        self._awaited.extend({} for _ in range(horizon - len(self._awaited)))
        for step, forecasts in zip(range(horizon), self._awaited, strict=False):
            row = {name: each if each is FAILED else each[step] for name, each in made.items()}
            forecasts[self._learnt] = row
        return made

    def learn_one(self, y: float, x: dict[Any, Any] | None = None, *, t: Any = None) -> None:
        """Score the forecasts that were made of this value, then train every candidate."""
        y = finite_label(y)
        if not self._awaited:
            with contextlib.suppress(Exception):  # some or all may be too young
                self._ask_all(1, None if x is None else [x], quietly=True)
        if self._awaited:
            self.monitor.update(self._mean_losses(list(self._awaited[0].values()), y), t=t)
            self._awaited.popleft()
        self._learnt += 1
        self._panel.learn(x, y, None, None)

    def _mean_losses(self, rows: list[dict[Name, Any]], y: float) -> list[float]:
        """A model that missed any of the forecasts has no mean that compares with the others'."""
        names = self.monitor.models
        losses = [self._scorer.losses([row.get(name) for name in names], y) for row in rows]
        return [sum(column) / len(rows) for column in zip(*losses, strict=True)]

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """An untrained tournament with the same options."""
        clone: Self = cloned(self, self._get_params(), new_params or {}, include_attributes)
        return clone

    def _get_params(self) -> dict[str, Any]:
        own = {"models": dict(self.models), "champion": self._first_champion}
        return super()._get_params() | own

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"models": [time_series.HoltWinters(0.3), time_series.SNARIMAX(p=1, d=1, q=0)]}
