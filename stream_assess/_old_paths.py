"""Where the classes and functions that released pickles name have gone."""

import importlib
import sys
import types
from typing import Any

# Each old module, and the new one that has its names.
_MOVED = {
    "_ledger": "_monitors.ledger",
    "_ledger_notices": "_values.notices",
    "_ledger_scoring": "_scoring.scorer",
    "_losses": "_scoring.losses",
    "_monitor": "_monitors.monitor",
    "_names": "_values.names",
    "_results": "_values.results",
    "_rules": "_values.rules",
    "_storage": "_monitors.saving.storage",
    "_summary": "_monitors.summary",
    "sklearn._history": "sklearn._kept",
}
_RENAMED = {"History": "KeptSamples"}


class _OldModule(types.ModuleType):
    """Imports its successor only when a pickle asks for a name, since some need river or more."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools look through every module for such as `__file__`
            raise AttributeError(name)
        successor = _MOVED[self.__name__.partition(".")[2]]
        return getattr(
            importlib.import_module(f".{successor}", __package__), _RENAMED.get(name, name)
        )


sys.modules.update({f"{__package__}.{old}": _OldModule(f"{__package__}.{old}") for old in _MOVED})
