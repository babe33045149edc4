"""Flags or keywords, as what to read and how to assess it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._values.checks import Message, OptionError
from .._values.config import MonitorConfig
from .._values.times import MICROSECOND
from ..logs._monitoring import SUFFIXES
from ..logs._request import Request, as_request


def planned(options: Mapping[str, Any]) -> tuple[Request, MonitorConfig]:
    """Check the options now, and not after a long run."""
    period, scores = options["period"], options["higher_is_better"]
    each_time = MICROSECOND if options["time"] else 1
    config = MonitorConfig.parse(
        {
            **options,
            "period": each_time if period is None else period,
            "higher_is_better": bool(scores) or None,  # a metric knows its own direction
        }
    )
    needs_dates = period is not None and config.clock.timed
    request = as_request(options, config.clock.zone, needs_dates=needs_dates)
    if scores and request.loss_name:
        raise OptionError(
            Message("{higher_is_better=:True} is for scores; it cannot go with a loss")
        )
    if scores and request.metric:
        raise OptionError(
            Message("each {metric=} knows its direction; leave out {higher_is_better=:True}")
        )
    if options["trace"] and Path(options["trace"]).suffix.lower() not in SUFFIXES:
        raise OptionError(Message("{trace=} must name a {} file", " or ".join(SUFFIXES)))
    return request, config


def check_destinations(destinations: Iterable[Path | None], logs: Iterable[Path]) -> None:
    """Refuse to write into a missing folder, over a log, or twice to one file."""
    taken = {log.resolve() for log in logs}
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise OptionError(f"{str(path)!r} is a log or another output; not overwriting it")
        if not path.resolve().parent.is_dir():
            raise OptionError(f"cannot write {str(path)!r}: its folder does not exist")
        taken.add(path.resolve())
