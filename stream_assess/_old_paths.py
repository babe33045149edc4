"""Where the classes and functions that released pickles name have gone."""

import pkgutil
import sys
import types
from typing import Any, Self

_MOVED_MODULES = {
    "_batch": "_monitors.batch",
    "_ledger": "_monitors.ledger",
    "_ledger_notices": "_values.checks",
    "_losses": "_scoring.losses",
    "_monitor": "_monitors.monitor",
    "_names": "_values.names",
    "_results": "_values.results",
    "_rules": "_values.rules",
    "_storage": "_monitors.saving.migrations",
    "_summary": "_monitors.summary",
    "_values.notices": "_values.checks",
}
# Whatever needs river or an extra goes here, since pickle may ask every module for any name.
_MOVED_NAMES = {
    "_ledger.Entry": "_monitors.pending.Entry",
    "_monitors.backlog.Backlog": "_old_paths.StandIn",
    "_monitors.backlog.Entry": "_monitors.pending.Entry",
    "_monitors.grading.Entry": "_monitors.pending.Entry",
    "river._adaptive_quantile.AdaptiveQuantile": "river.AdaptiveQuantile",
    "river._combining._Sizes": "Quantile",
    "river._forecaster.TournamentForecaster": "river.TournamentForecaster",
    "river._frozen.Frozen": "river.Frozen",
    "_ledger_scoring.Scorer": "_scoring.losses.Loss",
    "_scoring.scorer.Scorer": "_scoring.losses.Loss",
    "_reports.returned.Report": "_reports.answers.Report",
    "_scoring.metrics.coding.MetricScorer": "_old_paths.StandIn",
    "_views.choices.Blended": "_views.accounts.Blended",
    "logs._assessment.Settings": "_old_paths.ReportSettings",
    "sklearn._history.History": "sklearn._kept.KeptSamples",
}
# The private objects in the pickles of river's wrappers, up to format 5.
_RIVERS_PARTS = """
    _candidate.Candidate _cold_start.ColdStart _combining.Blender _combining.ServedErrors
    _counterparts.Counterpart _forecaster._AsModel _matcher.Matcher _matcher._Call
    _matching.MatchingLedger _matching._Call _panel.Panel _per_sample.PerSample
    _per_sample._binary_log_loss _per_sample._cross_entropy _per_sample._hit
"""
_MOVED_NAMES |= {f"river.{part}": "_old_paths.StandIn" for part in _RIVERS_PARTS.split()}


class StandIn:
    """A private object in an old pickle. It only collects the state, for a migration to read."""

    state: Any = None
    _through_update = None  # a method that such pickles name

    def __new__(cls, *arguments: Any) -> Self:
        return super().__new__(cls)

    def __call__(self, *arguments: Any) -> Any:
        """Some were losses, which a scorer in the same pickle wants to be callable."""
        raise NotImplementedError

    def __getstate__(self) -> Any:
        return self.state

    def __setstate__(self, state: Any) -> None:
        self.state = state


class ReportSettings:
    """The options in a report's pickle up to format 5, which open as a `MonitorConfig`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind = pkgutil.resolve_name(f"{__package__}._values.config.MonitorConfig")
        vars(self).update(vars(kind.of(state | {"timezone": state["zone"]})))
        self.__class__ = kind


class _OldModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        old = self.__name__.partition(".")[2]
        if f"{old}.{name}" in _MOVED_NAMES:
            return pkgutil.resolve_name(f"{__package__}.{_MOVED_NAMES[f'{old}.{name}']}")
        if old in _MOVED_MODULES and not name.startswith("__"):
            return getattr(pkgutil.resolve_name(f"{__package__}.{_MOVED_MODULES[old]}"), name)
        raise AttributeError(name)


for _old in (*_MOVED_MODULES, *(path.rpartition(".")[0] for path in _MOVED_NAMES)):
    sys.modules[f"{__package__}.{_old}"] = _OldModule(f"{__package__}.{_old}")
