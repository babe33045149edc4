"""What a log of forecasts adds to a report: its horizon, and the scores that are tracked apart."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._kernels.layout import NO_TIME, Integers
from .._values.checks import Message
from .._values.config import MonitorConfig
from .._values.names import counted
from .._values.times import Clock
from ..logs._blocks import SCALES, Samples
from ..logs._log import ScoredLog
from ..logs._request import Request

_UNEVEN = 0.2  # of a period, by which months and the like differ from their mean


def in_periods(log: ScoredLog, clock: Clock) -> Iterator[tuple[Samples, Integers]]:
    """The log's samples, with the number of each one's period, from 0."""
    done, last_key, period = 0, NO_TIME, -1
    for samples in log.samples():
        rows = np.arange(done, done := done + len(samples.micros))
        keys = clock.keys(samples.micros) if clock.timed else rows // (clock.count or log.length)
        periods = period + np.cumsum(keys != np.append(last_key, keys[:-1]))
        last_key, period = keys[-1], periods[-1]
        yield samples, periods


def reach_of(log: ScoredLog, clock: Clock) -> int:
    """The most periods from one, to the first whose forecasts are made with all its labels known.

    It is 0 for a log that does not say when its forecasts were made.
    """
    parts = []
    for samples, periods in in_periods(log, clock) if log.dated else ():
        made, due = np.asarray(samples.dates).T
        if (known := (made != NO_TIME) & (due != NO_TIME)).any():
            parts.append(_extremes(periods[known], made[known], due[known]))
    if not parts:
        return 0
    periods, made, due = _extremes(*map(np.concatenate, zip(*parts, strict=True)))
    made = np.minimum.accumulate(made[::-1])[::-1]
    served = made.searchsorted(due)
    reach = (np.append(periods, periods[-1] + 1)[served] - periods).max()
    if served[0] == len(made) and made[-1] > made[0]:  # the log ends first, so go on at its pace
        reach = math.ceil((due[0] - made[0]) / (made[-1] - made[0]) * np.ptp(periods) - _UNEVEN)
    return max(int(reach), 1)


def _extremes(periods: Integers, made: Integers, due: Integers) -> tuple[Integers, ...]:
    """Each period, with its first cutoff and the last date that it forecasts."""
    periods, starts = np.unique(periods, return_index=True)
    return periods, np.minimum.reduceat(made, starts), np.maximum.reduceat(due, starts)


def with_horizon(config: MonitorConfig, reach: int, log: ScoredLog) -> MonitorConfig:
    """That of the log's own dates, unless one was given."""
    if reach <= 1:
        return config
    said = f"by 'ds' and 'cutoff', forecasts reach {counted(reach, 'period')} ahead, so "
    if config.horizon is None:
        log.tally.note(Message(said + "that is the horizon; pass {horizon=} for another"))
    elif config.horizon < reach:
        log.tally.note(Message(said + "under this {horizon=}, choices use labels that came later"))
    return dataclasses.replace(config, horizon=config.horizon or reach)


class Score(NamedTuple):
    """What one monitor tracks."""

    name: str
    request: Request
    of: Callable[[Samples], Samples]


def scores_of(request: Request, log: ScoredLog) -> list[Score]:
    """The first decides. The others cannot be told from its samples, so each needs a monitor."""
    if request.scaled and (scorer := request.metric_scorer):
        return [
            Score(name, dataclasses.replace(request, metric=(name,)), _scaled_for(name))
            for name in (metric.name for metric in scorer.metrics)
        ]
    coverages = [
        Score(name, request, functools.partial(_coverage, at))
        for at, name in enumerate(log.quantiles.intervals if log.quantiles else ())
    ]
    return [Score("", request, lambda samples: samples), *coverages]


def _scaled_for(metric: str) -> Callable[[Samples], Samples]:
    @np.errstate(over="ignore")
    def scaled(samples: Samples) -> Samples:
        labels, scales = np.asarray(samples.labels), np.asarray(samples.scales)
        errors = (samples.losses - labels[:, None]) / scales[:, [SCALES.index(metric)]]
        return samples._replace(losses=errors, labels=np.zeros(len(labels)))

    return scaled if metric in SCALES else lambda samples: samples


def _coverage(interval: int, samples: Samples) -> Samples:
    return samples._replace(losses=np.asarray(samples.covered)[..., interval].copy())
