"""The options of a service, which its store remembers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from .._monitors.base import BaseMonitor, monitor_around, new_core
from .._monitors.ledger_core import DEFAULT_LOSS
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._scoring.losses import Loss
from .._scoring.metrics.formulas import is_metric
from .._scoring.metrics.samples import EVEN_THRESHOLD, MetricScorer, Threshold
from .._values.checks import OptionError
from .._values.config import MonitorConfig
from .._values.rules import spelling_of
from .._values.times import DAY, SECOND, zone_name

_CHANGEABLE = ("max_pending", "max_age", "memory_budget", "grace")
_LEAST_GRACE, _MOST_GRACE = 2.0, 300.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServiceConfig(MonitorConfig):
    """Those of its monitors, and of the ledgers that feed them."""

    loss: str = DEFAULT_LOSS
    metric: list[str] = dataclasses.field(default_factory=list)
    threshold: Threshold = EVEN_THRESHOLD
    positive: str | None = None
    classes: list[str] | None = None
    max_pending: int = 10_000_000
    max_age: float | None = None  # seconds
    grace: float | None = None  # seconds

    def __post_init__(self) -> None:
        super().__post_init__()
        # A flag that is not given leaves the direction to the metric.
        object.__setattr__(self, "higher_is_better", self.higher_is_better or None)
        object.__setattr__(self, "limits", tuple(sorted(self.limits)))  # in whatever order given

    def as_json(self) -> dict[str, Any]:
        """Each option in the one spelling by which it is stored and compared."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)} | {
            "rule": spelling_of(self.rule),
            "timezone": zone_name(self.clock.zone),
            "higher_is_better": bool(self.higher_is_better),
            "limits": dict(self.limits),
        }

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
    def seconds_of_grace(self) -> float:
        tenth = (self.clock.micros or self.clock.months * 30 * DAY) / SECOND / 10
        return min(max(tenth, _LEAST_GRACE), _MOST_GRACE) if self.grace is None else self.grace

    @property
    def first_models(self) -> list[str]:
        """The baselines of its metrics, which every monitor begins with."""
        metrics = scorer.metrics if (scorer := self._metric_scorer()) else ()
        return list(dict.fromkeys(each.baseline for each in metrics if each.baseline is not None))

    def _metric_scorer(self) -> MetricScorer | None:
        if not self.metric:
            return None
        names = [*self.metric, *(name for name, _ in self.limits if is_metric(name))]
        scorer = MetricScorer(names, self.threshold, self.positive, classes=self.classes)
        return scorer.check_unscaled()

    @property
    def classes_of_loss(self) -> list[str] | None:
        return None if self.metric else self.classes

    def monitor(self, models: Sequence[str]) -> BaseMonitor:
        """One that lacks the champion has no incumbent."""
        config = self if self.champion in models else dataclasses.replace(self, champion=None)
        return monitor_around(new_core(models, config, self._metric_scorer()), self.kind)

    @property
    def kind(self) -> type[BaseMonitor]:
        return MetricMonitor if self.metric else Monitor


def agreed(stored: Mapping[str, Any], given: Mapping[str, Any]) -> ServiceConfig:
    """What is not given is as it was. What would change the meaning of old rows is refused.

    A store from before an option existed was begun with its default.
    """
    config = ServiceConfig.parse({**stored, **given})
    before, after = ServiceConfig.parse(stored).as_json(), config.as_json()
    for name in given:
        if stored and name not in _CHANGEABLE and before[name] != after[name]:
            raise ValueError(
                f"the store was begun {_spelt(name, before[name])}, so it cannot go on "
                f"{_spelt(name, after[name])}; leave that option out, or start another store"
            )
    config.check()
    return config


def _spelt(name: str, value: Any) -> str:
    if name == "limits":
        flags = " ".join(f"--limit {measure}={limit}" for measure, limit in value.items())
        return f"with {flags}" if flags else "without --limit"
    if name == "threshold" and isinstance(value, Mapping):
        cuts = (f"{model}={cut}" if model else cut for model, cut in value.items())
        return "with " + " ".join(f"--threshold {cut}" for cut in cuts)
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is False or value == []:
        return f"without {flag}"
    shown = ",".join(value) if isinstance(value, list) else value
    return f"with {flag}" if value is True else f"with {flag} {shown}"
