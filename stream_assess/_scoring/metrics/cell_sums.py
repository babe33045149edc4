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

    def at(self, places: Any) -> "CellSums":
        return CellSums(self.keys[places], self.cells[places], self.sums.take(places, axis=0))

    def where(self, chosen: Any) -> "CellSums":
        return self if chosen.all() else self.at(chosen.nonzero()[0])

    def between(self, first_key: int, last_key: int) -> Totals:
        places = ((self.keys >= first_key) & (self.keys <= last_key)).nonzero()[0]
        _, cells, sums = self.at(places[self.cells[places].argsort()])
        starts = _starts(cells)
        return Totals(cells[starts], _added_up(sums, starts))


NO_SUMS = CellSums(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 2, 3)))


def _starts(*columns: Any) -> Integers:
    """Where each run of equal rows begins."""
    new = np.zeros(len(columns[0]), bool)
    new[:1] = True
    for column in columns:
        new[1:] |= column[1:] != column[:-1]
    return new.nonzero()[0]


def _added_up(sums: Floats, starts: Integers) -> Floats:
    """The total of each run. Scores seldom repeat, and `reduceat` is slow on short runs."""
    if 2 * len(starts) < len(sums):
        return np.add.reduceat(sums, starts)
    totals, repeats = sums.take(starts, axis=0), np.ones(len(sums), bool)
    repeats[starts] = False
    places = repeats.nonzero()[0]
    np.add.at(totals, places - np.arange(1, len(places) + 1), sums[places])
    return totals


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
    """One entry for each block and cell. Scores are thinned to about `most_scores` a block."""
    order = entries.cells.argsort()
    blocks = first_keys.searchsorted(entries.keys, "right") - 1
    # An entry of scores holds one label's alone, so that each label can be thinned on its own.
    groups = 2 * blocks + (entries.sums[:, COUNTED, 0] > 0 if most_scores else 0)
    groups = groups.astype(np.min_scalar_type(2 * len(first_keys)))[order]  # small ones sort fast
    within = groups.argsort(kind="stable")
    groups, (_, cells, sums) = groups[within], entries.at(order[within])
    starts = places = _starts(groups, cells)
    if most_scores and len(starts):
        starts, places = _thinned(groups, sums[:, WEIGHTED, 2], starts, most_scores // 2)
    return CellSums(first_keys[groups[starts] // 2], cells[places], _added_up(sums, starts))


def _thinned(
    groups: Any, weights: Floats, starts: Integers, most: int
) -> tuple[Integers, Integers]:
    """Where runs of neighbouring scores begin, about `most` to a group, and each one's median.

    The runs are shortest at the top, where a few negatives decide the precision.
    """
    group, weights = groups[starts].astype(int), np.add.reduceat(weights, starts)
    shares = weights / np.bincount(group, weights)[group]
    upto = shares.cumsum()
    above = -(upto - shares / 2) % 1  # each group's shares add up to 1
    level = (most * (above + np.sqrt(np.sqrt(above))) / 2).astype(int)
    runs = _starts(group, np.where(np.bincount(group)[group] > most, level, starts))
    lasts = np.append(runs[1:], len(starts)) - 1
    medians = upto.searchsorted((upto[runs] - shares[runs] + upto[lasts]) / 2)
    return starts[runs], starts[medians.clip(runs, lasts)]
