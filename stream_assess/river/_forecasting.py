"""Choosing among river's forecasters."""

import contextlib
import datetime as dt
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

from river import metrics, time_series

from .._kernels.layout import NO_TIME
from .._monitors.ledger_core import MemoryLedger
from .._monitors.pending import Entry, MemoryStore
from .._scoring.losses import Loss, LossFunction
from .._scoring.predictions import finite_label
from .._values.checks import whole_number
from .._values.inputs import as_loss
from .._values.names import Name
from .._values.results import Event
from .._values.rules import Rule
from .._values.times import Period
from ._candidates import FAILED, Candidate, Panel
from ._selector import Selector


class _Forecaster(Candidate):
    """What it is asked about is a horizon and its features."""

    def ask(self, method: str, x: tuple[int, Any], t: Any) -> tuple[float, ...]:
        horizon, xs = x
        values = tuple(as_loss(v, "a forecast") for v in self.model.forecast(horizon, xs))
        if len(values) != horizon or not all(map(math.isfinite, values)):
            raise ValueError(f"asked for {horizon} finite numbers, it gave {list(values)}")
        return values

    def teach(self, x: Any, y: Any, options: dict[str, Any]) -> None:
        self.model.learn_one(y, x)


def _mean_loss(loss: Loss, y: float, forecasts: dict[int, float]) -> float:
    return sum(loss.score(list(forecasts.values()), y)) / len(forecasts)


class TournamentForecaster(Selector, time_series.base.Forecaster):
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
        serve: "best", or "champion" to change model seldom.
        horizon: As for `Monitor`, in periods. None takes it from the forecasts that are asked for.
        period, rule, champion, margin, tolerance, timezone, on_event: As for `Monitor`.
    """

    _plain = ("learnt",)
    _candidate_class = _Forecaster
    _asked_by = "forecast"
    _ways_to_serve = "best", "champion"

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
        self._begin(locals())

    def _assemble(self, monitor: Any) -> None:
        if name := self._objective.metric:
            raise ValueError(
                f"forecasts are scored by a mean, such as MAE or RMSE, which {name} is not"
            )
        self._panel = Panel("forecast", numeric=False)
        # A value's id is the count of values before it. A model's prediction of it is a mapping
        # from the count at which each forecast was made.
        loss = functools.partial(_mean_loss, Loss(self._objective.loss))
        self._ledger, self._learnt = MemoryLedger(monitor, loss, MemoryStore()), 0

    @property
    def models(self) -> Mapping[Name, Any]:
        """The forecasters by name."""
        return self.candidates

    def forecast(self, horizon: int, xs: list[dict[Any, Any]] | None = None) -> list[float]:
        """The served forecaster's. Every candidate's is kept until its values come."""
        horizon = whole_number("horizon", horizon, least=0)
        made = dict(zip(self._panel.names, self._ask_all(horizon, xs), strict=True))
        if horizon:
            self._note_delay(horizon)
        for candidate in self._panel.in_turn(self._first(), self.monitor):
            if made[candidate.name] is not FAILED:
                return list(made[candidate.name])
        failing = self._panel.candidates.values()
        return list(self._panel.ask(failing, "forecast", (horizon, xs), None))

    def _note_delay(self, horizon: int) -> None:
        """The choice is served, on average, half way through the forecast."""
        core, pace = self._ledger.core, self._ledger.pace
        with core.lock:
            size = core.periodizer.usual_size() or horizon
            pace.note_delay(1 + int((horizon - 1) / 2 / size), core.clock.count)
            core.note_delay(pace.delay or 1)

    def _ask_all(self, horizon: int, xs: Any, *, quietly: bool = False) -> list[Any]:
        answers = self._panel.predict((horizon, xs), None, quietly=quietly)
        made, store = dict(zip(self._serials(), answers, strict=True)), self._ledger.store
        with self._ledger.core.lock:
            for step, value in enumerate(range(self._learnt, self._learnt + horizon)):
                if value not in store.entries:
                    empty: list[Any] = [{} for _ in made]
                    store.hold_one(value, Entry(tuple(made), empty, 1.0, NO_TIME, NO_TIME, NO_TIME))
                # A model that joined since has no mean that compares with the others'.
                entry = store.entries[value]
                for serial, forecasts in zip(entry.serials, entry.predictions, strict=True):
                    answer = made.get(serial, FAILED)
                    forecasts[self._learnt] = answer if answer is FAILED else answer[step]
        return answers

    def learn_one(self, y: float, x: dict[Any, Any] | None = None, *, t: Any = None) -> None:
        """Score the forecasts that were made of this value, then train every candidate."""
        y, ledger = finite_label(y), self._ledger
        if self._learnt not in ledger.store.entries:
            with contextlib.suppress(Exception):  # some or all may be too young
                self._ask_all(1, None if x is None else [x], quietly=True)
        with ledger.core.lock:
            if entry := ledger.store.entries.get(self._learnt):
                ledger.score(entry, y, t, None)
                ledger.store.remove(self._learnt)
            self._learnt += 1
        ledger.core.announce()
        self._panel.learn(x, y, None, None)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"models": [time_series.HoltWinters(0.3), time_series.SNARIMAX(p=1, d=1, q=0)]}
