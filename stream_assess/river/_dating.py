"""The time of a sample, which river's evaluation passes to neither models nor metrics."""

from collections.abc import Callable
from typing import Any

TimeSource = str | Callable[[Any], Any] | None

NO_TIME_GIVEN = (
    "the periods are of time, but a sample came with none, so it is dated now, and no period of "
    "a replayed stream will close. River's evaluation passes no time, even with moment=. "
)


def as_moment(moment: TimeSource) -> TimeSource:
    if moment is None or isinstance(moment, str) or callable(moment):
        return moment
    raise TypeError(f"moment must be a feature's name, or a function of x, not {moment!r}")


def time_of(x: Any, moment: str | Callable[[Any], Any]) -> Any:
    if isinstance(moment, str) and moment not in x:
        raise ValueError(
            f"the moment {moment!r} is not among the features. If an earlier step drops it, "
            "move that step inside the candidates"
        )
    time = x[moment] if isinstance(moment, str) else moment(x)
    if time is None:
        raise ValueError("the sample's moment is missing (None)")
    return time
