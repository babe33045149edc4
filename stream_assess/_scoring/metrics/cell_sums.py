"""One model's sums by period and cell, from which its metric over any window follows."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.cells import COUNTED, WEIGHTED, cell_kernels
from ..._kernels.layout import NO_TIME, Floats, Integers

_ONLY_THE_MIDDLE = np.array([[0.0, 1.0, 0.0]] * 2)


class Totals(NamedTuple):
    cells: Floats  # in order, each once
    sums: Floats  # weighted tops and bottoms, then counted ones, by cells
    weight: float
    samples: float

    @property
    def counted(self) -> tuple[Floats, Floats, Floats]:
        return self.cells, self.sums[2], self.sums[3]

    def where(self, chosen: Any) -> "Totals":
        """The other cells keep their weight, but add nothing to the metric."""
        return self._replace(cells=self.cells[chosen], sums=self.sums[:, chosen])


class CellSums(NamedTuple):
    """Entries in order of their cells. None is ever changed in place."""

    keys: Integers  # of their periods
    cells: Floats
    sums: Floats  # entries by (weighted, counted) by (top, bottom, samples)

    def at(self, places: Any) -> "CellSums":
        return CellSums(self.keys[places], self.cells[places], self.sums.take(places, axis=0))

    def where(self, chosen: Any) -> "CellSums":
        return self if chosen.all() else self.at(chosen.nonzero()[0])

    def between(self, first_key: int, last_key: int) -> Totals:
        return self.weighted(np.array([NO_TIME, first_key, last_key + 1]), _ONLY_THE_MIDDLE)

    def weighted(self, first_keys: Integers, factors: Floats) -> Totals:
        """`factors` are for the weighted and the counted sums, from each of `first_keys` on."""
        out, room = np.empty((5, len(self.keys))), np.empty_like(self.keys)
        count, weight, samples = cell_kernels().add_up(self, first_keys, factors, room, out)
        return Totals(out[0, :count], out[1:, :count], weight, samples)


def _room(entries: int) -> CellSums:
    return CellSums(np.empty(entries, np.int64), np.empty(entries), np.empty((entries, 2, 3)))


NO_SUMS = _room(0)


def with_samples(
    sums: Sequence[CellSums], terms: Floats, keys: Integers, weights: Floats
) -> tuple[CellSums, ...]:
    """Each model's entries, and those of some samples, whose weights are models by samples."""
    merged = []
    for model, old in enumerate(sums):
        own = terms[:, model].reshape(3, -1)
        out = _room(len(old.keys) + np.count_nonzero(weights[model] > 0) * terms.shape[2])
        cell_kernels().fold(old, own, own[0].argsort(), keys, weights[model], out)
        merged.append(out)
    return tuple(merged)


def regrouped(entries: CellSums, first_keys: Integers, most_scores: int) -> CellSums:
    """One entry for each block and cell. Scores are thinned to about `most_scores` a block."""
    out = _room(len(entries.keys))
    room = np.empty_like(entries.keys), np.zeros((6, 2 * len(first_keys)))
    count = cell_kernels().regroup(entries, first_keys, _edges(most_scores // 2), room, out)
    if not most_scores:
        return out.at(out.cells[:count].argsort())
    # A run takes the score at its mean rank, which keeps it above as many others as its samples
    # were. Its median would not, and the error would grow each time that blocks merge.
    ranks = out.cells[:count] / out.sums[:count, WEIGHTED, 2]
    order = ranks.argsort()
    places = entries.sums[:-1, COUNTED, 2].cumsum().searchsorted(ranks[order])
    return out.at(order)._replace(cells=entries.cells[places])


@functools.cache
def _edges(runs: int) -> Floats:
    """The shares at which runs of one label's scores end.

    Runs are shortest at the ends: the lowest positives decide the AUC, and a few of the highest
    negatives the precision.
    """
    even = np.arange(1, runs + 1) / max(runs, 1)
    return even**3 * (10 - 15 * even + 6 * even**2)
