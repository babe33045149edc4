"""One monitor or several named ones, as the dashboard and the collector take them."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from .base import BaseMonitor

Monitors: TypeAlias = BaseMonitor | Mapping[Any, BaseMonitor]

_LONE_NAME = "default"


def exported(name: object) -> str:
    """A name as text that UTF-8 can hold, which a badly decoded file name is not."""
    return str(name).encode(errors="backslashreplace").decode()


def named(monitors: Monitors) -> dict[str, BaseMonitor]:
    """The monitors that there are at this moment, by name."""
    if isinstance(monitors, BaseMonitor):
        return {_LONE_NAME: monitors}
    if not isinstance(monitors, Mapping):
        raise TypeError(
            f"expected a Monitor or a mapping of names to monitors, not {type(monitors).__name__}"
        )
    found: dict[str, BaseMonitor] = {}
    for key, monitor in dict(monitors).items():  # a copy, since another thread may add to it
        name = exported(key)
        if not isinstance(monitor, BaseMonitor):
            raise TypeError(f"{name!r} must be a Monitor, not {type(monitor).__name__}")
        if found.setdefault(name, monitor) is not monitor:
            raise ValueError(f"two monitors are named {name!r}")
    return found
