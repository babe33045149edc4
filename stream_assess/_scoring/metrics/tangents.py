"""A metric near its current value, as a mean: each sample gets a value that moves as it does."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.layout import LARGEST_LOSS, Floats
from .cell_sums import COUNTED, WEIGHTED, Totals
from .formulas import Metric, Term, ratio_of_sums

RARE_CLASS = 5  # samples; with fewer, one lucky hit would pass for a lasting lead


class Tangent(NamedTuple):
    since: int  # the key of the first period that it rests on
    samples: float
    divisor: float  # for each sample
    support: float  # those of them that the metric really rests on
    value: float  # NaN if the metric is undefined
    cells: Floats
    slopes: Floats  # by top and by bottom, for each cell


def evaluated(metric: Metric, totals: Totals) -> tuple[float, Floats]:
    """The metric, or NaN, and its slopes for a sample of average weight."""
    if len(totals.cells):
        cells, top, bottom = totals.columns(WEIGHTED)
        # By a power of two, which loses nothing and keeps products of sums finite.
        share, power = math.frexp(totals.size(WEIGHTED))
        value, *slopes = metric.formula(cells, np.ldexp(top, -power), np.ldexp(bottom, -power))
        if math.isfinite(value):
            return min(max(value, metric.least), metric.most), np.array(slopes).T * share
    return math.nan, np.zeros((len(totals.cells), 2))


def support_of(metric: Metric, totals: Totals) -> float:
    if metric.support is None or not len(totals.cells):
        return totals.size(COUNTED)
    return metric.support(*totals.columns(COUNTED))


def scale_of(metric: Metric, value: float) -> float:
    """The size of a change that leaves nothing of the metric as it was."""
    if math.isinf(metric.most - metric.least):
        return abs(value - (metric.least if math.isinf(metric.most) else metric.most))
    return 1.0


def divisor_of(metric: Metric, totals: Totals) -> float:
    """For each sample. Once it has changed, a tangent misjudges every sample's influence."""
    if not len(totals.cells):
        return math.nan
    whole = (
        metric.divisor(*totals.columns(COUNTED)) if metric.divisor else support_of(metric, totals)
    )
    return float(whole / totals.size(COUNTED))


def tangent_at(metric: Metric, totals: Totals, since: int) -> Tangent:
    samples, support = totals.size(COUNTED), support_of(metric, totals)
    sizes = since, samples, divisor_of(metric, totals), support
    if metric.cells == "classes" and (common := totals.sums[:, COUNTED, 1] >= RARE_CLASS).any():
        # The rare ones keep their weight, but add nothing to the metric.
        sums = totals.sums[common]
        sums[0, :, 2] += totals.sums[~common, :, 2].sum(axis=0)
        totals = Totals(totals.cells[common], sums)
    cells, (value, slopes) = totals.cells, evaluated(metric, totals)
    if math.isnan(value):
        return NO_TANGENT._replace(since=since, samples=samples)
    if metric.formula is ratio_of_sums:  # the same slopes hold in cells that have not been met
        cells, slopes = cells[:1], slopes[:1]
    elif metric.cells != "scores":  # a cell that has not been met has no slope, so fence each in
        cells = np.column_stack([np.nextafter(cells, -np.inf), cells, np.nextafter(cells, np.inf)])
        slopes = np.stack([0 * slopes, slopes, 0 * slopes], axis=1)
    return Tangent(*sizes, value, cells.ravel(), slopes.reshape(-1, 2).copy())


NO_TANGENT = Tangent(-(2**63), 0.0, 0.0, 0.0, math.nan, np.zeros(1), np.zeros((1, 2)))


def sample_values(metric: Metric, tangents: Sequence[Tangent], terms: list[Term]) -> Floats:
    """The metric plus each sample's influence on it, models by samples."""
    if metric.is_mean:  # the same, but for rounding
        values: Floats = terms[0][1]
    else:
        values = np.array([[0.0 if math.isnan(each.value) else each.value] for each in tangents])
        for cells, top, bottom in terms:
            found = [_slopes_at(each, cells, model) for model, each in enumerate(tangents)]
            slopes = np.array(
                found if len(set(map(len, found))) == 1 else np.broadcast_arrays(*found)
            )
            values = values + (slopes.real * top + slopes.imag * bottom)
    return np.fmax(np.fmin(values, LARGEST_LOSS), -LARGEST_LOSS)


def _slopes_at(tangent: Tangent, cells: Any, model: int) -> Any:
    """As the two parts of complex numbers, so that both are looked up at once."""
    if len(tangent.cells) == 1:
        return tangent.slopes.view(complex)[0]
    met = [cells] if type(cells) is int else cells[model] if cells.ndim == 2 else cells
    return np.interp(met, tangent.cells, tangent.slopes.view(complex)[:, 0])
