"""A metric near its current value, as a mean: each sample gets a value that moves as it does."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.layout import LARGEST_LOSS, Floats
from .cell_sums import COUNTED, WEIGHTED, Totals
from .formulas import Metric, Term

_RARE_CLASS = 5  # samples; with fewer, one lucky hit would pass for a lasting lead


class Tangent(NamedTuple):
    since: int  # the key of the first period that it rests on
    samples: float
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


def tangent_at(metric: Metric, totals: Totals, since: int) -> Tangent:
    samples, support = totals.size(COUNTED), support_of(metric, totals)
    if metric.cells == "classes" and (common := totals.sums[:, COUNTED, 1] >= _RARE_CLASS).any():
        # The rare ones keep their weight, but add nothing to the metric.
        sums = totals.sums[common]
        sums[0, :, 2] += totals.sums[~common, :, 2].sum(axis=0)
        totals = Totals(totals.cells[common], sums)
    cells, (value, slopes) = totals.cells, evaluated(metric, totals)
    if math.isnan(value):
        return NO_TANGENT._replace(since=since, samples=samples)
    if metric.cells != "scores":  # a cell that has not been met has no slope, so fence each in
        cells = np.column_stack([np.nextafter(cells, -np.inf), cells, np.nextafter(cells, np.inf)])
        slopes = np.stack([0 * slopes, slopes, 0 * slopes], axis=1)
    return Tangent(since, samples, support, value, cells.ravel(), slopes.reshape(-1, 2).copy())


NO_TANGENT = Tangent(-(2**63), 0.0, 0.0, math.nan, np.zeros(1), np.zeros((1, 2)))


def sample_values(metric: Metric, tangents: list[Tangent], terms: list[Term]) -> Floats:
    """The metric plus each sample's influence on it, models by samples."""
    if metric.is_mean:  # the same, but for rounding
        values: Floats = terms[0][1]
    else:
        values = np.array([[0.0 if math.isnan(each.value) else each.value] for each in tangents])
        for cells, top, bottom in terms:
            slopes = np.array([_slopes_at(each, cells, m) for m, each in enumerate(tangents)])
            values = values + (slopes.real * top + slopes.imag * bottom)
    return np.fmax(np.fmin(values, LARGEST_LOSS), -LARGEST_LOSS)


def _slopes_at(tangent: Tangent, cells: Any, model: int) -> Any:
    """As the two parts of complex numbers, so that both are looked up at once."""
    met = [cells] if type(cells) is int else cells[model] if cells.ndim == 2 else cells
    return np.interp(met, tangent.cells, tangent.slopes.view(complex)[:, 0])
