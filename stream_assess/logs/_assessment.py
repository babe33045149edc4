"""A monitor for a whole log, and one for each of its segments."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._engine import reading
from .._engine.capacity import DEFAULT_BUDGET
from .._engine.engine import Rows
from .._kernels.layout import NO_TIME
from .._monitors.base import BaseMonitor, core_of, monitor_around, new_core
from .._scoring.metrics.coding import MetricScorer
from .._scoring.metrics.metric_engine import MetricEngine
from .._values.clock import Period
from .._values.inputs import as_weights, constant
from .._values.results import Trace
from .._values.rules import Rule
from .._values.verdict import Moment
from ._cells.labels import matches, suggestions
from ._samples.gathering import Samples
from ._tally import LogError, quoted

# Is passed a segment's name (None for the whole log), some periods, and the first one's number.
SegmentRecorder: TypeAlias = Callable[[str | None, Trace, int], None]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of every monitor."""

    period: Period
    rule: Rule
    zone: dt.tzinfo
    scorer: MetricScorer | None = None  # names the metrics; samples come coded already
    higher_is_better: bool = False
    champion: str | None = None
    margin: float = 0.0
    tolerance: float | None = None
    horizon: int = 1
    memory_budget: int = DEFAULT_BUDGET  # for all of them together


class LogMonitor(BaseMonitor):
    """A monitor that takes times as the reader has checked them, and steps, which are no times."""

    closes = 0

    def feed(self, samples: Samples, *, stepped: bool) -> None:
        core, rows = core_of(self), len(samples.micros)
        times = constant(NO_TIME, rows) if stepped else samples.micros
        weights = as_weights(samples.weights, rows)
        table = samples.losses
        if samples.labels is not None:
            table = np.column_stack([table, samples.labels])
        with core.lock:
            core.add_rows(Rows(table, weights, core.keys(samples.micros), times))
        core.announce()

    @property
    def lead(self) -> Moment | None:
        """Since when the best model has been best."""
        core = core_of(self)
        with core.lock:
            return reading.lead(core.engine.state, core.clock.zone)

    @property
    def size(self) -> int:
        """Bytes of state. The trace's buffer is left out, since only what is used takes memory."""
        first, size = core_of(self).engine, 0
        for engine in (first, *first.followers):
            size += sum(array.nbytes for array in engine.state.arrays) - engine.state.trace.nbytes
            if isinstance(engine, MetricEngine):
                size += engine.gauge.nbytes
        return size


class Assessment:
    """Keeps monitors in step with a log's models and segments, and feeds them its samples."""

    def __init__(self, settings: Settings, recorders: Sequence[SegmentRecorder] = ()) -> None:
        self.settings, self._recorders = settings, recorders
        self.monitors: dict[str | None, LogMonitor] = {}  # the whole log's is under None

    @property
    def overall(self) -> LogMonitor:
        return self.monitors[None]

    @property
    def segments(self) -> dict[str, LogMonitor]:
        return {name: monitor for name, monitor in self.monitors.items() if name is not None}

    def adopt(self, segment: str | None, monitor: LogMonitor) -> None:
        core_of(monitor).fix_horizon(self.settings.horizon)
        core_of(monitor).record(lambda _, trace: self._record(segment, trace))
        self.monitors[segment] = monitor

    def _record(self, segment: str | None, trace: Trace) -> None:
        monitor = self.monitors[segment]
        for recorder in self._recorders:
            recorder(segment, trace, monitor.closes + 1)
        monitor.closes += len(trace)

    def prepare(self, models: Sequence[str], segments: Sequence[str]) -> None:
        """Take on whichever of these models and segments are new."""
        if not self.monitors:
            self.adopt(None, self._new_monitor(models))
        if len(models) > len(self.overall.models):
            for monitor in self.monitors.values():
                for model in models[len(monitor.models) :]:
                    monitor.add(model)
        for segment in segments[len(self.monitors) - 1 :]:
            self.adopt(segment, monitor := self._new_monitor(models))
            self._check_size(monitor.size * len(segments), len(segments))

    def _new_monitor(self, models: Sequence[str]) -> LogMonitor:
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
        core = new_core(
            models,
            period=settings.period,
            rule=settings.rule,
            timezone=settings.zone,
            higher_is_better=None if settings.scorer else settings.higher_is_better,
            champion=champion,
            margin=settings.margin,
            tolerance=settings.tolerance,
            horizon=settings.horizon,
            memory_budget=settings.memory_budget,
            scorer=settings.scorer,
        )
        return monitor_around(core, LogMonitor)

    def _check_size(self, size: int, segments: int) -> None:
        if size > self.settings.memory_budget:
            raise LogError(
                f"{segments:,} segments of {len(self.overall.models):,} models need over "
                f"{self.settings.memory_budget >> 20:,} MiB; take fewer with --where or --models, "
                "or raise --memory-budget"
            )

    def feed(self, samples: Samples, *, stepped: bool) -> None:
        self.overall.feed(samples, stepped=stepped)
        if samples.segments is None:
            return
        monitors = list(self.segments.values())
        order = np.argsort(samples.segments, kind="stable")
        codes, starts = np.unique(samples.segments[order], return_index=True)
        size = sum(monitor.size for monitor in monitors)
        for code, rows in zip(codes, np.split(order, starts[1:]), strict=True):
            size -= monitors[code].size
            monitors[code].feed(samples.take(rows), stepped=stepped)
            size += monitors[code].size
            self._check_size(size, len(monitors))

    def close(self) -> None:
        for monitor in self.monitors.values():
            monitor.close_period()
