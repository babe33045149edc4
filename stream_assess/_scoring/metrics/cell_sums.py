"""One model's sums by period and cell, from which its metric over any window follows."""

from typing import Any, NamedTuple

import numpy as np

from ..._kernels.layout import Floats, Integers
from .formulas import Term

WEIGHTED, COUNTED = 0, 1


class Totals(NamedTuple):
    cells: Floats  # in order, each once
    sums: Floats  # cells by (WEIGHTED, COUNTED) by (top, bottom, samples)

    def columns(self, kind: int) -> tuple[Floats, Floats, Floats]:
        return self.cells, self.sums[:, kind, 0], self.sums[:, kind, 1]

    def size(self, kind: int) -> float:
        return float(self.sums[:, kind, 2].sum())


class CellSums(NamedTuple):
    """Entries in any order. None is ever changed in place."""

    keys: Integers  # of their periods
    cells: Floats
    sums: Floats  # as in `Totals`

    def where(self, chosen: Any) -> "CellSums":
        return CellSums(self.keys[chosen], self.cells[chosen], self.sums[chosen])

    def between(self, first_key: int, last_key: int) -> Totals:
        _, cells, sums = self.where((self.keys >= first_key) & (self.keys <= last_key))
        order = cells.argsort(kind="stable")
        starts = _starts(cells[order])
        return Totals(cells[order[starts]], np.add.reduceat(sums[order], starts))


NO_SUMS = CellSums(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 2, 3)))


def _starts(*columns: Any) -> Integers:
    """Where each run of equal rows begins."""
    new = np.zeros(len(columns[0]), bool)
    new[:1] = True
    for column in columns:
        new[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(new)


def together(*parts: CellSums) -> CellSums:
    return CellSums(*map(np.concatenate, zip(*parts, strict=True)))


def entries_of(terms: list[Term], keys: Integers, weights: Floats) -> list[CellSums]:
    """Each model's entries for some samples, whose weights are models by samples."""
    shape = len(weights), len(terms), len(keys)
    cells, sums = np.empty(shape), np.zeros((*shape, 2, 3))
    for index, term in enumerate(terms):
        cells[:, index], sums[:, index, :, COUNTED, 0], sums[:, index, :, COUNTED, 1] = term
    sums[:, 0, :, COUNTED, 2] = 1
    sums[..., WEIGHTED, :] = sums[..., COUNTED, :] * weights[:, None, :, None]
    every_key, scored = np.tile(keys, len(terms)), np.tile(weights > 0, len(terms))
    return [
        CellSums(every_key, cells[model].ravel(), sums[model].reshape(-1, 2, 3)).where(kept)
        for model, kept in enumerate(scored)
    ]


def regrouped(entries: CellSums, first_keys: Integers, most_scores: int | None) -> CellSums:
    """One entry for each block and cell, and about `most_scores` for a block of scores."""
    keys = first_keys[first_keys.searchsorted(entries.keys, "right") - 1]
    keys, cells, sums = entries._replace(keys=keys).where(np.lexsort((entries.cells, keys)))
    starts = _starts(keys, cells)
    grouped = CellSums(keys[starts], cells[starts], np.add.reduceat(sums, starts))
    blocks, sizes = np.unique(grouped.keys, return_counts=True)
    if most_scores is None or not (crowded := blocks[sizes > most_scores]).size:
        return grouped
    thinned = (
        _thinned(grouped.where(grouped.keys == key), label, most_scores // 2)
        for key in crowded
        for label in (0, 1)
    )
    return together(grouped.where(~np.isin(grouped.keys, crowded)), *thinned)


def _thinned(block: CellSums, label: int, groups: int) -> CellSums:
    """One label's scores in groups, each at its median.

    The groups are smallest at the top, where a few negatives decide the precision.
    """
    keys, scores, sums = block.where(block.sums[:, COUNTED, label] > 0)
    if not len(keys):
        return NO_SUMS
    weights = sums[:, WEIGHTED, label]
    upto = weights.cumsum()
    above = np.maximum(1 - (upto - weights / 2) / upto[-1], 0)
    starts = _starts((groups * (above + above**0.25) / 2).astype(int))
    merged = np.zeros((len(starts), 2, 3))
    merged[:, :, label] = merged[:, :, 2] = np.add.reduceat(sums[:, :, label], starts)
    middles = upto[starts] - weights[starts] + merged[:, WEIGHTED, label] / 2
    return CellSums(keys[starts], scores[upto[:-1].searchsorted(middles)], merged)
