"""How good each model is right now, and which is best, while the data drifts."""

from . import _old_paths, _views  # noqa: F401  (each registers what it holds)
from ._engine import warm_up
from ._monitors.batch import assess, compare, replay, select
from ._monitors.ledger import Ledger
from ._monitors.metric_monitor import MetricMonitor
from ._monitors.monitor import Monitor
from ._monitors.summary import Summary
from ._reports.one_call import report
from ._serve import serve
from ._values.results import Estimate, Event, Match, Snapshot, Trace
from ._values.rules import DefaultRule, FixedWindow, PaperRule

__all__ = [
    "DefaultRule",
    "Estimate",
    "Event",
    "FixedWindow",
    "Ledger",
    "Match",
    "MetricMonitor",
    "Monitor",
    "PaperRule",
    "Snapshot",
    "Summary",
    "Trace",
    "assess",
    "compare",
    "replay",
    "report",
    "select",
    "serve",
    "warm_up",
]
