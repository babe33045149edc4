"""Where the classes and functions that released pickles name have gone."""

import pkgutil
import sys
import types
from typing import Any

_MOVED_MODULES = {
    "_batch": "_monitors.batch",
    "_ledger": "_monitors.ledger",
    "_ledger_notices": "_values.checks",
    "_ledger_scoring": "_scoring.scorer",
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
    "_ledger.Entry": "_monitors.grading.Entry",
    "river._matching.MatchingLedger": "river._matcher.Matcher",
    "river._matching._Call": "river._matcher._Call",
    "sklearn._history.History": "sklearn._kept.KeptSamples",
}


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
