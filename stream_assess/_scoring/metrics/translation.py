"""Turning staged predictions into values, and noticing when their slopes no longer hold."""

import math
from itertools import compress

import numpy as np

from ..._kernels.layout import Floats
from ..._kernels.state import State
from .formulas import Metric
from .influence import Influence, divisor_of, influence_at, sample_values, scale_of, support_of
from .metric_state import (
    ENOUGH_SUPPORT,
    MOST_FRESH,
    Fresh,
    MetricState,
    joined_samples,
    terms_of,
    tidied,
    totals_of,
)

_FEWEST_TO_JUDGE = 20  # samples
_SURPRISE, _SURPRISE_SHARE = 4.0, 0.2  # standard errors; and of the metric's scale
_REVIVAL = 7  # where less than one was due
_PROBE_SAMPLES, _PROBE_SUPPORT, _PROBE_FACTOR = 512, 30, 1.5


@np.errstate(all="ignore")
def translated(
    metric_state: MetricState, state: State, aside: list[int]
) -> tuple[MetricState, Floats]:
    """Take in the staged rows, and give their values, models by samples."""
    header, metric = state.header[0], metric_state.metric
    rows, key = int(header["staged"]), int(header["stage_key"])
    predictions, weights = state.stage[:, :-1, :rows].copy()
    samples = Fresh(np.full(rows, key), state.labels[:rows].copy(), predictions, weights)
    metric_state = metric_state._replace(
        fresh=(*metric_state.fresh, samples),
        waiting=metric_state.waiting + rows,
        origin=float(np.median(samples.labels))
        if metric_state.origin is None
        else metric_state.origin,
    )
    terms = terms_of(metric_state, samples)
    values = sample_values(metric, metric_state.influences, terms)
    if metric_state.waiting % _PROBE_SAMPLES < rows and (metric.support or metric.divisor):
        metric_state = _probed(metric_state)
    if metric_state.waiting >= MOST_FRESH:
        metric_state = tidied(metric_state, state, aside)
    if rows < _FEWEST_TO_JUDGE or metric.is_mean:
        return metric_state, values
    if _is_surprising(metric, metric_state.influences, values, weights) or _revives(
        metric_state, samples
    ):
        metric_state = metric_state._replace(floor=max(metric_state.floor, key))
        stale = [True] * len(values)  # all, or the pairs' values would jump
    else:
        stale = [
            each.support < ENOUGH_SUPPORT
            or each.samples < 2 * rows
            or each.since < metric_state.floor
            for each in metric_state.influences
        ]
    if not any(stale):
        return metric_state, values
    # Slopes that rest on little, or on other times, would give these samples wild values.
    metric_state, influences = tidied(metric_state, state, aside), list(metric_state.influences)
    for model in np.flatnonzero(stale):
        since = max(influences[model].since, metric_state.floor)
        found = influence_at(
            metric, metric_state.sums[model].between(since, header["open_key"]), since
        )
        if found.support >= min(influences[model].support, _REVIVAL):
            influences[model] = found
    return metric_state._replace(influences=tuple(influences)), sample_values(
        metric, influences, terms
    )


def _is_surprising(
    metric: Metric, influences: tuple[Influence, ...], values: Floats, weights: Floats
) -> bool:
    """Whether some model's values lie far from its influence function's, and not by chance."""
    means = np.vecdot(values, weights) / weights.sum(axis=1)
    for model, (mean, influence) in enumerate(zip(means.tolist(), influences, strict=True)):
        if abs(mean - influence.value) > _SURPRISE_SHARE * scale_of(metric, influence.value):
            departures = (values[model] - influence.value) * weights[model]
            if abs(departures.sum()) > _SURPRISE * math.sqrt(departures @ departures):
                return True
    return False


def _revives(metric_state: MetricState, samples: Fresh) -> bool:
    """Whether some model has far more positives or flags here than its long dearth foretold."""
    starved = [each.support * len(samples.keys) < each.samples for each in metric_state.influences]
    if not any(starved):
        return False
    theirs = compress(totals_of(metric_state, samples, len(starved)), starved)
    return any(support_of(metric_state.metric, totals) >= _REVIVAL for totals in theirs)


def _probed(metric_state: MetricState) -> MetricState:
    """With a new floor if positives, say, have lately been far rarer or commoner than before."""
    steady = [each for each in metric_state.influences if each.support >= ENOUGH_SUPPORT]
    rarity = max((each.samples / each.support for each in steady), default=0)
    samples, wanted = (
        joined_samples(metric_state.fresh),
        int(max(_PROBE_SAMPLES, _PROBE_SUPPORT * rarity)),
    )
    recent = Fresh._make(array[..., -wanted:] for array in samples)
    floor = int(np.partition(recent.keys, middle := len(recent.keys) // 2)[middle])
    # What ranks rest on is the labels alone, so one model will do if it has scored them all.
    alike = metric_state.metric.cells == "scores" and recent.weights.all()
    found = totals_of(metric_state, recent, 1 if alike else len(metric_state.influences))
    for totals, influence in zip(found, metric_state.influences, strict=False):
        if (
            influence.support >= ENOUGH_SUPPORT
            and influence.since >= metric_state.floor
            and len(totals.cells)
        ):
            expected = totals.samples * influence.support / influence.samples
            factor = _PROBE_FACTOR + _SURPRISE / math.sqrt(expected)
            ratio = divisor_of(metric_state.metric, totals) / influence.divisor
            if ratio > factor or (ratio < 1 / factor and expected >= ENOUGH_SUPPORT):
                return metric_state._replace(fresh=(samples,), floor=max(metric_state.floor, floor))
    return metric_state._replace(fresh=(samples,))
