"""One monitor or several named ones, as the dashboard and the collector take them."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._values.names import texts_of
from .base import BaseMonitor, Readable

Monitors: TypeAlias = BaseMonitor | Mapping[Any, BaseMonitor]

LONE_NAME = "default"
_FAILING_FOR = 60.0  # seconds, so that a service that is sent nothing while it is ill gets well


class ServedLog(dict[str, BaseMonitor]):
    """What `watch` serves: the log's monitor once there is one, and what only the log knows."""

    def __init__(self, by: Sequence[str]) -> None:
        self.by = by
        self.skipped: Sequence[tuple[int, str]] = ()  # counts of rows, each with its reason

    def show(self, monitor: BaseMonitor) -> None:
        self["overall" if self.by else LONE_NAME] = monitor


class ServedLedgers(dict[str, BaseMonitor]):
    """What `serve` serves: its monitors, and what only their ledgers and the store know."""

    def __init__(self) -> None:
        self.tallies: dict[str, Mapping[str, int]] = {}  # also of those that have only labels
        self.failed_at: dict[tuple[str, str], float] = {}  # by monitor and kind of job

    def forget(self, name: str) -> None:
        self.pop(name, None)
        del self.tallies[name]
        self.failed_at = {job: when for job, when in self.failed_at.items() if job[0] != name}


def tallies_of(monitors: Monitors) -> dict[str, Mapping[str, int]]:
    return dict(monitors.tallies) if isinstance(monitors, ServedLedgers) else {}


def failing_writes(monitors: Monitors) -> set[str]:
    """The monitors for which the store has lately failed."""
    failed_at = dict(monitors.failed_at) if isinstance(monitors, ServedLedgers) else {}
    return {name for (name, _), at in failed_at.items() if time.monotonic() - at < _FAILING_FOR}


class Target(NamedTuple):
    """A monitor, or a segment of one."""

    name: str  # the monitor's
    monitor: BaseMonitor
    segment: str | None
    part: Readable


def is_lone(monitors: Monitors) -> bool:
    """Whether there is just one monitor for good, which needs no name."""
    return not monitors.by if isinstance(monitors, ServedLog) else isinstance(monitors, BaseMonitor)


def exported(name: object) -> str:
    """A name as text that UTF-8 can hold, which a badly decoded file name is not."""
    return str(name).encode(errors="backslashreplace").decode()


def named(monitors: Monitors) -> dict[str, BaseMonitor]:
    """The monitors that there are at this moment, by name."""
    if isinstance(monitors, BaseMonitor):
        return {LONE_NAME: monitors}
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


def segment_texts(monitor: BaseMonitor) -> dict[Any, str]:
    """The text by which addresses and pages know each segment."""
    names = list(monitor.segments)
    return dict(zip(names, map(exported, texts_of(names)), strict=True))


def segment_called(monitor: BaseMonitor, text: str) -> Readable | None:
    names = {shown: name for name, shown in segment_texts(monitor).items()}
    return monitor.segments[names[text]] if text in names else None


def targets(monitors: Monitors) -> dict[str, Target]:
    """All that answers to a monitor's name. A log's segments do, as COLUMN=VALUE."""
    found = {name: Target(name, each, None, each) for name, each in named(monitors).items()}
    if isinstance(monitors, ServedLog):
        for name, monitor, *_ in list(found.values()):
            for segment, text in segment_texts(monitor).items():
                values = segment if isinstance(segment, tuple) else (segment,)
                alias = ",".join(f"{c}={v}" for c, v in zip(monitors.by, values, strict=False))
                found[exported(alias)] = Target(name, monitor, text, monitor.segments[segment])
    return found
