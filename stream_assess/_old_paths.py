"""Where the classes and functions that released pickles name have gone."""

import importlib
import sys
import types
from typing import Any

# Each old module, with the new one that has its names, and then any name that went elsewhere.
_MOVED = {
    "_ledger": "_monitors.ledger",
    "_ledger.Entry": "_monitors.backlog.Entry",
    "_ledger_notices": "_values.notices",
    "_ledger_scoring": "_scoring.scorer",
    "_losses": "_scoring.losses",
    "_monitor": "_monitors.monitor",
    "_names": "_values.names",
    "_results": "_values.results",
    "_rules": "_values.rules",
    "_storage": "_monitors.saving.migrations",
    "_summary": "_monitors.summary",
    "river._matching": "river._matcher",
    "river._matching.MatchingLedger": "river._matcher.Matcher",
    "sklearn._history": "sklearn._kept",
    "sklearn._history.History": "sklearn._kept.KeptSamples",
}


class _OldModule(types.ModuleType):
    """Imports its successor only when a pickle asks for a name, since some need river or more."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools look through every module for such as `__file__`
            raise AttributeError(name)
        old = self.__name__.partition(".")[2]
        module, _, name = _MOVED.get(f"{old}.{name}", f"{_MOVED[old]}.{name}").rpartition(".")
        return getattr(importlib.import_module(f".{module}", __package__), name)


for _old in (f"{__package__}.{old}" for old in _MOVED if old.islower()):
    sys.modules[_old] = _OldModule(_old)
