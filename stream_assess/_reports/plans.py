"""Flags or keywords, as what to read and how to assess it."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._values.checks import Message, OptionError
from .._values.config import MonitorConfig
from .._values.rules import DefaultRule, FixedWindow
from .._values.times import MICROSECOND, as_clock
from ..logs._log import ScoredLog
from ..logs._monitoring import SUFFIXES
from ..logs._request import Request, as_request

_TOO_MANY, _ENOUGH = 2000, 1000  # periods
_FULLEST = 0.03  # the share of a log that one period may hold
_ROUND_DURATIONS = "1ms 5ms 20ms 100ms 500ms 1s 5s 15s 1min 5min 15min 1h 6h 1d 1w 1mo 3mo 1y 10y"
_ROUND_SIZES = [digit * 10**zeros for zeros in range(16) for digit in (1, 2, 5)]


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
    limits = [name for name, _ in config.limits]
    request = as_request({**options, "limits": limits}, config.clock.zone, needs_dates=needs_dates)
    request = dataclasses.replace(request, default_period=period is None)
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


def with_order(
    config: MonitorConfig, request: Request, log: ScoredLog, reach: int
) -> MonitorConfig:
    """Settle what the order of a log means, and its period if it was given none."""
    if request.time is None and config.rule != FixedWindow(None):
        said = "with no {time=}, the order of the rows counts as time; for a fixed test set, pass "
        log.tally.plain_choices.append(Message(said + "{rule=:all}"))
    if is_unordered(config):
        log.sort_models()
    if not request.default_period or reach > 1:
        return config
    if is_unordered(config) and not request.blend:
        # A metric's interval rests on its slopes so far, which sorted rows would mislead.
        if request.metric and not log.dated:
            log.shuffle()
        return dataclasses.replace(config, period=log.length)
    return _with_round_period(config, log)


def is_unordered(config: MonitorConfig) -> bool:
    """Whether the log is a fixed test set, on which nothing came first or was deployed."""
    return config.rule == FixedWindow(None) and config.champion is None


def _with_round_period(config: MonitorConfig, log: ScoredLog) -> MonitorConfig:
    """For a log that was given no period: some hundreds of them, where it would have thousands.

    A fixed window, a horizon and the paper's rule count periods, so those stay as they are.
    """
    timed = config.clock.timed
    periods = len(log.period_sizes(config.clock, _TOO_MANY)) if timed else log.length
    if periods < _TOO_MANY or (config.horizon or 1) > 1 or config.rule != DefaultRule():
        return config
    duration = _round_duration(config, log) if timed and not log.stepped else None
    period = duration or next(size for size in _ROUND_SIZES if log.length < size * _ENOUGH)
    log.tally.note(
        Message(
            "a period is {}, since each {} would give thousands; pass {period=} for another",
            period if isinstance(period, str) else f"{period:,} samples",
            "distinct time" if timed else "row",
        )
    )
    return dataclasses.replace(config, period=period)


def _round_duration(config: MonitorConfig, log: ScoredLog) -> str | None:
    """None if the samples come in bursts, since a change within one period cannot be seen."""
    for duration in _ROUND_DURATIONS.split():
        sizes = log.period_sizes(as_clock(duration, config.timezone), _ENOUGH)
        if len(sizes) < _ENOUGH:
            return duration if max(sizes) <= _FULLEST * log.length else None
    return None


def check_destinations(destinations: Iterable[Path | None], logs: Iterable[Path]) -> None:
    """Refuse to write into a missing folder, over a log, or twice to one file."""
    taken = {log.resolve() for log in logs}
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise OptionError(f"{str(path)!r} is a log or another output; not overwriting it")
        if not path.resolve().parent.is_dir():
            raise OptionError(f"cannot write {str(path)!r}: its folder does not exist")
        taken.add(path.resolve())
