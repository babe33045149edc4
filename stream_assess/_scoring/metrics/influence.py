"""A metric near its current value, as a mean: each sample gets a value that moves as it does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._kernels.cells import cell_kernels
from ..._kernels.layout import NO_TIME, Floats
from .cell_sums import Totals
from .formulas import Metric, ratio_of_sums

ENOUGH_SUPPORT = 15  # such as positives, for an influence function to be trusted
RARE_CLASS = 5  # samples; with fewer, one lucky hit would pass for a lasting lead


class Influence(NamedTuple):
    since: int  # the key of the first period that it rests on
    samples: float
    support: float  # those of them that the metric really rests on
    value: float  # NaN if the metric is undefined
    cells: Floats
    slopes: Floats  # by top and by bottom, for each cell


def evaluated(metric: Metric, totals: Totals) -> tuple[float, Floats]:
    """The metric, or NaN, and its slopes for a sample of average weight."""
    if len(totals.cells):
        # By a power of two, which loses nothing and keeps products of sums finite.
        share, power = math.frexp(totals.weight)
        value, *slopes = metric.formula(totals.cells, *(totals.sums[:2] * 2.0**-power))
        if math.isfinite(value):
            return min(max(value, metric.least), metric.most), np.array(slopes).T * share
    return math.nan, np.zeros((len(totals.cells), 2))


def support_of(metric: Metric, totals: Totals) -> float:
    if metric.support is None or not len(totals.cells):
        return totals.samples
    return metric.support(*totals.counted)


def influence_at(metric: Metric, totals: Totals, since: int) -> Influence:
    sizes = since, totals.samples, support_of(metric, totals)
    if metric.cells == "classes" and (common := totals.sums[3] >= RARE_CLASS).any():
        totals = totals.where(common)
    cells, (value, slopes) = totals.cells, evaluated(metric, totals)
    if math.isnan(value):
        return NO_INFLUENCE._replace(since=since, samples=totals.samples)
    if metric.formula is ratio_of_sums:  # the same slopes hold in cells that have not been met
        cells, slopes = cells[:1], slopes[:1]
    elif metric.cells != "scores":  # a cell that has not been met has no slope, so fence each in
        cells = np.column_stack([np.nextafter(cells, -np.inf), cells, np.nextafter(cells, np.inf)])
        slopes = np.stack([0 * slopes, slopes, 0 * slopes], axis=1)
    return Influence(*sizes, value, cells.flatten(), slopes.reshape(-1, 2).copy())


NO_INFLUENCE = Influence(NO_TIME, 0.0, 0.0, math.nan, np.zeros(1), np.zeros((1, 2)))
_OF_A_MEAN = 0.0, np.zeros(1), np.array([[1.0, 0.0]])  # gives the top, with no rounding


def sample_values(metric: Metric, influences: Sequence[Influence], terms: Floats) -> Floats:
    """The metric plus each sample's influence on it, models by samples."""
    values = np.empty((len(influences), terms.shape[-1]))
    places = np.empty(values.shape[1], np.int64)
    for model, each in enumerate(influences):
        influence = _OF_A_MEAN if metric.is_mean else (each.value, each.cells, each.slopes)
        cell_kernels().linearise(terms, model, influence, places, values)
    return values
