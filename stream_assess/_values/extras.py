"""Importing what only some features need."""

import importlib
from types import ModuleType


def require(module: str, feature: str, *, extra: str | None = None) -> ModuleType:
    """Import `module`, or say what to install to get `feature`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        remedy = f"stream-assess with its '{extra}' extra" if extra else "it"
        raise ModuleNotFoundError(
            f"{feature} needs {error.name}: install {remedy}", name=error.name
        ) from error
