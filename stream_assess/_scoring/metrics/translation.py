"""Turning staged predictions into values, and noticing when the tangents no longer hold."""

import math
from itertools import compress

import numpy as np

from ..._kernels.layout import Floats, State
from .formulas import Metric
from .gauge import (
    ENOUGH_SUPPORT,
    MOST_FRESH,
    Fresh,
    Gauge,
    joined_samples,
    terms_of,
    tidied,
    totals_of,
)
from .tangents import Tangent, divisor_of, sample_values, scale_of, support_of, tangent_at

_FEWEST_TO_JUDGE = 20  # samples
_SURPRISE, _SURPRISE_SHARE = 4.0, 0.2  # standard errors; and of the metric's scale
_REVIVAL = 7  # where less than one was due
_PROBE_SAMPLES, _PROBE_SUPPORT, _PROBE_FACTOR = 512, 30, 1.5


@np.errstate(all="ignore")
def translated(gauge: Gauge, state: State, aside: list[int]) -> tuple[Gauge, Floats]:
    """Take in the staged rows, and give their values, models by samples."""
    header, metric = state.header[0], gauge.metric
    rows, key = int(header["staged"]), int(header["stage_key"])
    predictions, weights = state.stage[:, :-1, :rows].copy()
    samples = Fresh(np.full(rows, key), state.labels[:rows].copy(), predictions, weights)
    gauge = gauge._replace(
        fresh=(*gauge.fresh, samples),
        waiting=gauge.waiting + rows,
        origin=float(np.median(samples.labels)) if gauge.origin is None else gauge.origin,
    )
    terms = terms_of(gauge, samples)
    values = sample_values(metric, gauge.tangents, terms)
    if gauge.waiting % _PROBE_SAMPLES < rows and (metric.support or metric.divisor):
        gauge = _probed(gauge)
    if gauge.waiting >= MOST_FRESH:
        gauge = tidied(gauge, state, aside)
    if rows < _FEWEST_TO_JUDGE or metric.is_mean:
        return gauge, values
    if _is_surprising(metric, gauge.tangents, values, weights) or _revives(gauge, samples):
        gauge = gauge._replace(floor=max(gauge.floor, key))
        stale = [True] * len(values)  # all, or the pairs' values would jump
    else:
        stale = [
            each.support < ENOUGH_SUPPORT or each.samples < 2 * rows or each.since < gauge.floor
            for each in gauge.tangents
        ]
    if not any(stale):
        return gauge, values
    # A tangent that rests on little, or on other times, would give these samples wild values.
    gauge, tangents = tidied(gauge, state, aside), list(gauge.tangents)
    for model in np.flatnonzero(stale):
        since = max(tangents[model].since, gauge.floor)
        found = tangent_at(metric, gauge.sums[model].between(since, header["open_key"]), since)
        if found.support >= min(tangents[model].support, _REVIVAL):
            tangents[model] = found
    return gauge._replace(tangents=tuple(tangents)), sample_values(metric, tangents, terms)


def _is_surprising(
    metric: Metric, tangents: tuple[Tangent, ...], values: Floats, weights: Floats
) -> bool:
    """Whether some model's values lie far from its tangent's, and not by chance."""
    means = np.vecdot(values, weights) / weights.sum(axis=1)
    for model, (mean, tangent) in enumerate(zip(means.tolist(), tangents, strict=True)):
        if abs(mean - tangent.value) > _SURPRISE_SHARE * scale_of(metric, tangent.value):
            departures = (values[model] - tangent.value) * weights[model]
            if abs(departures.sum()) > _SURPRISE * math.sqrt(departures @ departures):
                return True
    return False


def _revives(gauge: Gauge, samples: Fresh) -> bool:
    """Whether some model has far more positives or flags here than its long dearth foretold."""
    starved = [each.support * len(samples.keys) < each.samples for each in gauge.tangents]
    if not any(starved):
        return False
    theirs = compress(totals_of(gauge, samples, len(starved)), starved)
    return any(support_of(gauge.metric, totals) >= _REVIVAL for totals in theirs)


def _probed(gauge: Gauge) -> Gauge:
    """With a new floor if positives, say, have lately been far rarer or commoner than before."""
    steady = [each for each in gauge.tangents if each.support >= ENOUGH_SUPPORT]
    rarity = max((each.samples / each.support for each in steady), default=0)
    samples, wanted = joined_samples(gauge.fresh), int(max(_PROBE_SAMPLES, _PROBE_SUPPORT * rarity))
    recent = Fresh._make(array[..., -wanted:] for array in samples)
    floor = int(np.partition(recent.keys, middle := len(recent.keys) // 2)[middle])
    # What ranks rest on is the labels alone, so one model will do if it has scored them all.
    alike = gauge.metric.cells == "scores" and recent.weights.all()
    found = totals_of(gauge, recent, 1 if alike else len(gauge.tangents))
    for totals, tangent in zip(found, gauge.tangents, strict=False):
        if tangent.support >= ENOUGH_SUPPORT and tangent.since >= gauge.floor and len(totals.cells):
            expected = totals.samples * tangent.support / tangent.samples
            factor = _PROBE_FACTOR + _SURPRISE / math.sqrt(expected)
            ratio = divisor_of(gauge.metric, totals) / tangent.divisor
            if ratio > factor or (ratio < 1 / factor and expected >= ENOUGH_SUPPORT):
                return gauge._replace(fresh=(samples,), floor=max(gauge.floor, floor))
    return gauge._replace(fresh=(samples,))
