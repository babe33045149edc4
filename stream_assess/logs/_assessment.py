"""The monitor of a log."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._engine.core import Core
from .._engine.engine import Rows
from .._kernels.layout import NO_TIME
from .._monitors.base import BaseMonitor, core_of, monitor_around, new_core
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._scoring.metrics.coding import MetricScorer
from .._values.config import DEFAULT_BUDGET, MonitorConfig
from .._values.inputs import as_weights, constant
from .._values.results import Trace
from .._values.rules import Rule
from .._values.times import Period
from ._cells.labels import Label, matches, suggestions
from ._samples.scored import Samples
from ._tally import LogError, quoted

# Is passed a segment's name (None for the whole log) and some periods.
SegmentRecorder: TypeAlias = Callable[[Label | None, Trace], None]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of the monitor."""

    period: Period
    rule: Rule
    zone: dt.tzinfo
    scorer: MetricScorer | None = None  # names the metrics; samples come coded already
    higher_is_better: bool = False
    champion: str | None = None
    margin: float = 0.0
    tolerance: float | None = None
    horizon: int = 1
    memory_budget: int = DEFAULT_BUDGET


def as_rows(core: Core, samples: Samples, *, stepped: bool) -> Rows:
    """Times are taken as the reader has checked them. Steps are no times."""
    table, count = samples.losses, len(samples.micros)
    if samples.labels is not None:
        table = np.column_stack([table, samples.labels])
    times = constant(NO_TIME, count) if stepped else samples.micros
    return Rows(table, as_weights(samples.weights, count), core.keys(samples.micros), times)


class Assessment:
    """Keeps a monitor in step with a log's models, and feeds it the log's samples."""

    overall: BaseMonitor  # once it has started

    def __init__(self, settings: Settings, *, brief: bool = False) -> None:
        """`brief` says that no recorder reads the estimates."""
        self.settings, self._brief, self.started = settings, brief, False
        self.recorders: list[SegmentRecorder] = []

    def adopt(self, core: Core) -> None:
        core.fix_horizon(self.settings.horizon)
        core.record(self._record, brief=self._brief)
        self.overall = monitor_around(core, MetricMonitor if self.settings.scorer else Monitor)
        self.started = True

    def _record(self, segment: Any, trace: Trace) -> None:
        for recorder in self.recorders:
            recorder(segment, trace)

    def prepare(self, models: Sequence[str]) -> None:
        """Take on whichever of these models are new."""
        if not self.started:
            self.adopt(self._new_core(models))
        for model in models[len(self.overall.models) :]:
            self.overall.add(model)

    def _new_core(self, models: Sequence[str]) -> Core:
        settings, champion = self.settings, self.settings.champion
        if champion is not None:
            if not (found := matches(champion, models)):
                advice = suggestions(champion, models)
                raise LogError(f"the champion {quoted(champion)} is not among the models; {advice}")
            champion = models[found[0]]
        for metric in settings.scorer.metrics if settings.scorer else ():
            if metric.baseline is not None and metric.baseline not in models:
                raise LogError(
                    f"the baseline {quoted(metric.baseline)} of --metric is not among the models; "
                    f"{suggestions(metric.baseline, models)} (name a late one with --models)"
                )
        return new_core(
            models,
            MonitorConfig.of(
                vars(settings)
                | {
                    "timezone": settings.zone,
                    "champion": champion,
                    "higher_is_better": settings.higher_is_better or None,
                }
            ),
            settings.scorer,
        )

    def feed(self, samples: Samples, segments: Sequence[Label], *, stepped: bool) -> None:
        core = core_of(self.overall)
        parts = None if samples.segments is None else (segments, samples.segments)
        core.transact(core.add_rows, as_rows(core, samples, stepped=stepped), parts)

    def close(self) -> None:
        if self.started:
            self.overall.close_period()
