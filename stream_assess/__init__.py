"""How good each model is right now, and which is best, while the data drifts."""

import importlib
import typing

from . import _old_paths  # noqa: F401  (registers the names that old pickles use)

__all__ = [
    "Blend",
    "DefaultRule",
    "Estimate",
    "Event",
    "FixedWindow",
    "Ledger",
    "Match",
    "MetricMonitor",
    "Monitor",
    "PaperRule",
    "Quantile",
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

if typing.TYPE_CHECKING:
    from ._engine.engine import warm_up
    from ._monitors.batch import assess, compare, replay, select
    from ._monitors.blend import Blend
    from ._monitors.ledger import Ledger
    from ._monitors.metric_monitor import MetricMonitor
    from ._monitors.monitor import Monitor
    from ._monitors.quantile import Quantile
    from ._monitors.summary import Summary
    from ._reports import report
    from ._serve import serve
    from ._values.results import Estimate, Event, Match, Snapshot
    from ._values.rules import DefaultRule, FixedWindow, PaperRule
    from ._values.trace import Trace
else:  # imported at first use, so that `client` can do without numba
    _HOMES = (
        "._engine.engine",
        "._monitors.batch",
        "._monitors.blend",
        "._monitors.ledger",
        "._monitors.metric_monitor",
        "._monitors.monitor",
        "._monitors.quantile",
        "._monitors.summary",
        "._reports",
        "._serve",
        "._values.results",
        "._values.rules",
        "._values.trace",
    )

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        for home in _HOMES:
            members = vars(importlib.import_module(home, __name__))
            globals().update({each: members[each] for each in __all__ if each in members})
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
