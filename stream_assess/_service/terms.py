"""The options of a service, which its store remembers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from .._monitors.base import BaseMonitor, monitor_around, new_core
from .._monitors.ledger_core import DEFAULT_LOSS
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._scoring.losses import Loss
from .._scoring.metrics.samples import EVEN_THRESHOLD, MetricScorer
from .._values.checks import OptionError
from .._values.config import DEFAULT_BUDGET, MonitorConfig
from .._values.times import DAY, SECOND, Clock, as_clock

_CHANGEABLE = ("max_pending", "max_age", "memory_budget", "grace")
_LEAST_GRACE, _MOST_GRACE = 2.0, 300.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Terms:
    """Each is plain JSON, in the one spelling by which it is compared."""

    period: int | str = 1
    timezone: str = "UTC"
    rule: str = "default"
    loss: str = DEFAULT_LOSS
    metric: list[str] = dataclasses.field(default_factory=list)
    threshold: float = EVEN_THRESHOLD
    positive: str | None = None
    classes: list[str] | None = None
    higher_is_better: bool = False
    champion: str | None = None
    margin: float = 0.0
    tolerance: float | None = None
    horizon: int | None = None
    max_pending: int = 10_000_000
    max_age: float | None = None  # seconds
    memory_budget: int = DEFAULT_BUDGET
    grace: float | None = None  # seconds

    def check(self) -> None:
        """Refuse now what the first row would be refused for."""
        if not self.metric and (self.threshold != EVEN_THRESHOLD or self.positive is not None):
            raise OptionError("--threshold and --positive go with --metric, such as --metric f1")
        if self.metric and self.loss != DEFAULT_LOSS:
            raise OptionError("--metric cannot go with --loss; keep the one that should decide")
        if self.higher_is_better and (self.metric or self.loss != DEFAULT_LOSS):
            raise OptionError("--higher-is-better is for scores, not for a --loss or a --metric")
        Loss(self.loss, classes=self.classes_of_loss)
        self.monitor(self.first_models or ["any"])

    @property
    def clock(self) -> Clock:
        return as_clock(self.period, self.timezone)

    @property
    def seconds_of_period(self) -> float:
        return (self.clock.micros or self.clock.months * 30 * DAY) / SECOND

    @property
    def seconds_of_grace(self) -> float:
        tenth = self.seconds_of_period / 10
        return min(max(tenth, _LEAST_GRACE), _MOST_GRACE) if self.grace is None else self.grace

    @property
    def first_models(self) -> list[str]:
        """Those that the options name, and that every monitor therefore begins with."""
        metrics = scorer.metrics if (scorer := self._metric_scorer()) else ()
        named = self.champion, *(each.baseline for each in metrics)
        return list(dict.fromkeys(name for name in named if name is not None))

    def _metric_scorer(self) -> MetricScorer | None:
        if not self.metric:
            return None
        return MetricScorer(self.metric, self.threshold, self.positive, classes=self.classes)

    @property
    def classes_of_loss(self) -> list[str] | None:
        return None if self.metric else self.classes

    def monitor(self, models: Sequence[str]) -> BaseMonitor:
        config = MonitorConfig.parse(
            vars(self) | {"higher_is_better": self.higher_is_better or None}
        )
        core = new_core(models, config, self._metric_scorer())
        return monitor_around(core, self.kind)

    @property
    def kind(self) -> type[BaseMonitor]:
        return MetricMonitor if self.metric else Monitor


def agreed(stored: Mapping[str, Any], given: Mapping[str, Any]) -> Terms:
    """What is not given is as it was. What would change the meaning of old rows is refused."""
    stored = {"classes": None, **stored} if stored else stored  # store 1 had none
    for name, value in given.items():
        if name not in _CHANGEABLE and stored.get(name, value) != value:
            raise ValueError(
                f"the store was begun {_spelt(name, stored[name])}, so it cannot go on "
                f"{_spelt(name, value)}; leave that option out, or start another store"
            )
    terms = Terms(**{**stored, **given})
    terms.check()
    return terms


def _spelt(name: str, value: Any) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is False or value == []:
        return f"without {flag}"
    shown = ",".join(value) if isinstance(value, list) else value
    return f"with {flag}" if value is True else f"with {flag} {shown}"
