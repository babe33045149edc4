"""Monitors as Prometheus metrics."""

import dataclasses
import math
import re
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from ._engine.core import Core, Counts
from ._engine.engine import Engine
from ._monitors.base import Readable, core_of, engine_of
from ._monitors.served import (
    Monitors,
    ServedLog,
    exported,
    failing_writes,
    named,
    segment_texts,
    tallies_of,
    targets,
)
from ._values.checks import require
from ._values.names import Name
from ._values.results import Snapshot

if TYPE_CHECKING:
    from prometheus_client import Metric

__all__ = ["MonitorCollector"]

_client = require("prometheus_client", "stream_assess.prometheus", extra="dashboard")

# Each metric's name, its help and how to read it.
_OF_MONITOR: dict[str, tuple[str, Callable[[Snapshot], float]]] = {
    "periods_total": ("Periods closed.", lambda s: s.periods),
    "samples_total": ("Samples in closed periods.", lambda s: s.samples),
    "misdated_samples": ("Samples set aside as dated far ahead.", lambda s: s.misdated),
    "last_sample_timestamp_seconds": (
        "Time of the newest sample in a closed period.",
        lambda s: s.last_time.timestamp() if s.last_time else math.nan,
    ),
    "higher_is_better": ("1 if estimates are scores, 0 if losses.", lambda s: s.higher_is_better),
}
_OF_MODEL: dict[str, tuple[str, Callable[[Snapshot, Name], float]]] = {
    "estimate": ("Current loss or score.", lambda s, m: s.models[m].value),
    "estimate_low": (
        "Lower end of the 95% interval for the average over the window.",
        lambda s, m: s.models[m].low,
    ),
    "estimate_high": (
        "Upper end of the 95% interval for the average over the window.",
        lambda s, m: s.models[m].high,
    ),
    "estimate_bias": ("How far drift may have moved the estimate.", lambda s, m: s.models[m].bias),
    "estimate_noise": (
        "How far chance may have moved the estimate.",
        lambda s, m: s.models[m].noise,
    ),
    "window_periods": ("Periods that the estimate rests on.", lambda s, m: s.models[m].window),
    "window_samples": ("Scored samples in the window.", lambda s, m: s.models[m].samples),
    "gap": ("The model minus the best.", lambda s, m: s.gaps[m].value),
    "gap_low": ("Lower end of the gap's 95% interval.", lambda s, m: s.gaps[m].low),
    "gap_high": ("Upper end of the gap's 95% interval.", lambda s, m: s.gaps[m].high),
    "best": ("1 for the tournament's winner, else 0.", lambda s, m: m == s.best),
    "champion": ("1 for the model to deploy, else 0.", lambda s, m: m == s.champion),
    "tied": ("1 if the model cannot be told from the best, else 0.", lambda s, m: m in s.tied),
    "coverage": ("Share of recent samples that the model scored.", lambda s, m: s.coverage[m]),
    "silent": ("1 if the model has stopped being scored.", lambda s, m: m in s.silent),
    "failing": ("1 if the model fails more than a rival.", lambda s, m: m in s.failing),
    "exceeding": ("1 if the model is beyond the tolerance.", lambda s, m: m in s.exceeding),
    "barred": ("1 if the model clearly breaks a limit.", lambda s, m: m in s.barred),
    "unscored_samples_total": (
        "Samples with no usable loss, failed ones included.",
        lambda s, m: s.unscored[m],
    ),
    "failed_samples_total": (
        "Samples whose loss was infinite or overflowing.",
        lambda s, m: s.failed[m],
    ),
}
# Of each metric that a MetricMonitor tracks, and each further measure.
_OF_METRIC = {
    "metric": ("Current value of the metric or measure.", "value"),
    "metric_low": ("Lower end of the metric's 95% interval.", "low"),
    "metric_high": ("Upper end of the metric's 95% interval.", "high"),
}
# Each has a series for every key of a mapping, which the label names.
_OF_KEY: dict[str, tuple[str, str, Callable[[Snapshot], Mapping[str, float]]]] = {
    "limit": ("Worst acceptable value of the metric or measure.", "metric", lambda s: s.limits),
    "warning": (
        "1 for each kind of warning that the answer carries.",
        "kind",
        lambda s: dict.fromkeys(s.warnings, 1.0),
    ),
}
# Of the service alone.
_OF_LEDGER = {
    "ledger_pending": "Predictions that wait for a label.",
    "ledger_early": "Labels that wait for a prediction.",
    "ledger_scored_total": "Samples given to the monitor.",
    "ledger_corrected_total": "Labels that replaced an earlier one.",
    "ledger_expired_total": "Predictions that were dropped with no label.",
    "ledger_unmatched_total": "Labels whose prediction had expired, or never came.",
    "ledger_repeated_total": "Rows that came again, to no effect.",
    "ledger_refused_total": "Early labels that could not be scored against their predictions.",
    "ledger_rejected_total": "Bad rows, for which a request was refused.",
    "ledger_writes_failing": "1 if the store has lately failed to take a change.",
}
# Each one's totals at the last scrape, and the counters that were given for them.
_scraped = weakref.WeakKeyDictionary[Engine, tuple[Counts, Counts]]()


class MonitorCollector:
    """A collector for prometheus_client that takes a snapshot of each monitor at scrape time.

    A loaded monitor's counters begin again at 0, as Prometheus expects after a restart.

    >>> import stream_assess as sa
    >>> from prometheus_client import CollectorRegistry
    >>> from stream_assess.prometheus import MonitorCollector
    >>> monitor = sa.Monitor(["old", "new"])
    >>> registry = CollectorRegistry()
    >>> registry.register(MonitorCollector({"churn": monitor}))
    >>> monitor.update([0.5, 0.25])
    >>> registry.get_sample_value("stream_assess_estimate", {"monitor": "churn", "model": "new"})
    0.25

    Args:
        monitors: A monitor, whose `monitor` label is then "default", or a mapping of names to
            monitors, which is read at each scrape.
        namespace: What the metrics' names begin with. Collectors in one registry need one each.
    """

    def __init__(self, monitors: Monitors, *, namespace: str = "stream_assess") -> None:
        named(monitors)
        if not isinstance(namespace, str) or not re.fullmatch(r"[a-zA-Z]\w*", namespace, re.ASCII):
            raise ValueError(
                f"namespace must be a letter, then letters, digits or _, not {namespace!r}"
            )
        self._monitors, self._namespace = monitors, namespace

    def describe(self) -> "list[Metric]":
        """The metrics without their series, by which a registry notices a clash of names."""
        return list(self._families([]))

    def collect(self) -> "list[Metric]":
        """The metrics as they are now."""
        snapshots = []
        for name, (_, monitor, _, part) in targets(self._monitors).items():
            core = core_of(monitor)
            snapshots.append(({"monitor": name}, _since_load(core, part)))
            if not isinstance(self._monitors, ServedLog):  # whose segments pass for monitors
                for segment, text in segment_texts(monitor).items():
                    labels = {"monitor": name, "segment": text}
                    snapshots.append((labels, _since_load(core, monitor.segments[segment])))
        return [*self._families(snapshots), *self._ledger_families()]

    def _family(self, metric: str, description: str) -> "Metric":
        kind = "counter" if metric.endswith("_total") else "gauge"
        name = f"{self._namespace}_{metric.removesuffix('_total')}"
        return _client.Metric(name, description, kind)  # type: ignore[no-any-return]

    def _ledger_families(self) -> "Iterator[Metric]":
        tallies, failing = tallies_of(self._monitors), failing_writes(self._monitors)
        for metric, description in _OF_LEDGER.items() if tallies else ():
            family = self._family(metric, description)
            count = metric.removeprefix("ledger_").removesuffix("_total")
            for monitor, tally in tallies.items():
                value = monitor in failing if count == "writes_failing" else tally[count]
                family.add_sample(f"{self._namespace}_{metric}", {"monitor": monitor}, float(value))
            yield family

    def _families(self, snapshots: list[tuple[dict[str, str], Snapshot]]) -> "Iterator[Metric]":
        for metric, (description, *_) in (_OF_MONITOR | _OF_MODEL | _OF_METRIC | _OF_KEY).items():
            name, family = f"{self._namespace}_{metric}", self._family(metric, description)
            for owner, snapshot in snapshots:
                for labels, value in _series(metric, snapshot):
                    if not math.isnan(value):  # one NaN would spoil every sum and average
                        family.add_sample(name, owner | labels, float(value))
            yield family


def _since_load(core: Core, monitor: Readable) -> Snapshot:
    """A snapshot whose counts are what they have grown by, from scrape to scrape, since a load.

    Prometheus takes any fall for a reset to 0, and so would count all that is left as new.
    Totals do fall: a save is older than the last scrape, and a ledger can mend a sample.
    """
    engine = engine_of(monitor)
    with core.lock:
        snapshot, counts = monitor.snapshot(), core.counts(engine)
        serials = dict(zip(monitor.models, core.serials, strict=True))
        last, old = _scraped.get(engine, (core.loaded_counts.get(engine.segment, {}), {}))
        new = {key: old.get(key, 0) + max(counts[key] - last.get(key, 0), 0) for key in counts}
        _scraped[engine] = counts, new
    return dataclasses.replace(
        snapshot,
        periods=new["periods", None],
        samples=new["samples", None],
        unscored={model: new["unscored", serial] for model, serial in serials.items()},
        failed={model: new["failed", serial] for model, serial in serials.items()},
    )


def _series(metric: str, snapshot: Snapshot) -> list[tuple[dict[str, str], float]]:
    if metric in _OF_MONITOR:
        return [({}, _OF_MONITOR[metric][1](snapshot))]
    if metric in _OF_KEY:
        _, label, values = _OF_KEY[metric]
        return [({label: exported(key)}, value) for key, value in values(snapshot).items()]
    if metric in _OF_METRIC:
        tracked = {snapshot.metric: snapshot.models} if snapshot.metric else {}
        return [
            (
                {"model": exported(model), "metric": exported(name)},
                getattr(found, _OF_METRIC[metric][1]),
            )
            for name, estimates in {**tracked, **snapshot.also}.items()
            for model, found in estimates.items()
        ]
    _, read = _OF_MODEL[metric]
    return [({"model": exported(model)}, read(snapshot, model)) for model in snapshot.models]
