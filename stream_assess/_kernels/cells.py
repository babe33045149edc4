"""Loops over a metric's sums, which are kept in order of their cells.

Only metrics need these, so they are compiled apart from the other kernels.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numba

from .jit import compile_entry, inlined, unsigned
from .layout import LARGEST_LOSS, Floats, Integers

# Keys, cells, and sums by (WEIGHTED, COUNTED) by (top, bottom, samples).
Entries: TypeAlias = tuple[Integers, Floats, Floats]
WEIGHTED, COUNTED = 0, 1


@inlined
def _find(ordered: Any, values: Any, places: Integers) -> None:
    """For each value, the last item that is at most that, or else the first.

    Halving all the ranges in step is ten times quicker than one search after another.
    """
    for index in range(len(values)):
        places[index] = 0
    length = len(ordered)
    while length > 1:
        half = length >> 1
        for index in range(len(values)):
            places[index] += half * (ordered[unsigned(places[index] + half)] <= values[index])
        length -= half


@inlined
def _put(entries: Entries, source: int, out: Entries, target: int) -> None:
    here, there = unsigned(source), unsigned(target)
    out[0][there], out[1][there] = entries[0][here], entries[1][here]
    for kind in range(2):
        for part in range(3):
            out[2][there, kind, part] = entries[2][here, kind, part]


def linearise(
    terms: Floats,
    model: int,
    influence: tuple[float, Floats, Floats],
    places: Integers,
    out: Floats,
) -> int:
    """Set a model's row of `out` to the metric, plus each term times its slope there."""
    (value, cells, slopes), row = influence, out[model]
    for sample in range(len(row)):
        row[sample] = 0.0 if math.isnan(value) else value
    for term in range(terms.shape[2]):
        _find(cells, terms[0, model, term], places)
        for sample in range(len(row)):
            cell, left, total = terms[0, model, term, sample], places[sample], row[sample]
            right, share = min(left + 1, len(cells) - 1), 0.0
            if cells[left] < cell < cells[right]:
                share = (cell - cells[left]) / (cells[right] - cells[left])
            for part in range(2):
                slope = slopes[left, part] + share * (slopes[right, part] - slopes[left, part])
                total += slope * terms[1 + part, model, term, sample]
            row[sample] = max(total, -LARGEST_LOSS) if total < LARGEST_LOSS else LARGEST_LOSS
    return 0


def fold(
    old: Entries, terms: Floats, order: Integers, keys: Integers, weights: Floats, out: Entries
) -> int:
    """Merge one model's scored terms, taken in `order`, with its entries into `out`."""
    taken = count = 0
    for index in order:
        sample = index
        while sample >= len(keys):
            sample -= len(keys)
        if weights[sample] > 0:
            while taken < len(old[1]) and old[1][taken] <= terms[0, index]:
                _put(old, taken, out, count)
                taken, count = taken + 1, count + 1
            out[0][count], out[1][count] = keys[sample], terms[0, index]
            for part in range(3):
                amount = terms[1 + part, index] if part < 2 else 1.0 * (index == sample)
                out[2][count, COUNTED, part] = amount
                out[2][count, WEIGHTED, part] = amount * weights[sample]
            count += 1
    for rest in range(taken, len(old[1])):
        _put(old, rest, out, count + rest - taken)
    return 0


def add_up(
    entries: Entries, first_keys: Integers, factors: Floats, places: Integers, out: Floats
) -> tuple[int, float, float]:
    """Write the cells in `out`'s first row, and their tops and bottoms in the next four.

    From each of `first_keys` on, the WEIGHTED and the COUNTED sums are multiplied by their
    `factors`. Gives how many cells have weight, and the samples' weight and number.
    """
    (keys, cells, sums), count, weight, samples = entries, 0, 0.0, 0.0
    _find(first_keys, keys, places)
    for index in range(len(keys)):
        block = unsigned(places[index])
        if factors[WEIGHTED, block] > 0:
            new = count == 0 or cells[index] != out[0, unsigned(count - 1)]
            count += new
            place = unsigned(count - 1)
            out[0, place] = cells[index]
            for row in range(4):
                amount = factors[row >> 1, block] * sums[index, row >> 1, row & 1]
                out[1 + row, place] = amount if new else out[1 + row, place] + amount
            weight += factors[WEIGHTED, block] * sums[index, WEIGHTED, 2]
            samples += factors[COUNTED, block] * sums[index, COUNTED, 2]
    return count, weight, samples


def regroup(
    entries: Entries,
    first_keys: Integers,
    edges: Floats,
    room: tuple[Integers, Floats],
    out: Entries,
) -> int:
    """Add up the entries of each block and cell into `out`, in no order. Gives how many result.

    If there are `edges`, cells are scores. Where a block has more scores of one label than there
    are edges, those between two edges, which are shares of their weight, are added up too. In
    place of its score, each result then has the total of its samples' weights times their ranks.
    `room` holds an item for each entry, and six rows of two zeros for each block.
    """
    (keys, cells, sums), (groups, work) = entries, room
    whole, different, last = work[0], work[1], work[2]  # weight, cells and latest cell, by group
    passed, edge, newest = work[3], work[4], work[5]  # weight so far; next edge; 1 + its open run
    _find(first_keys, keys, groups)
    for index in range(len(keys)):
        label = len(edges) > 0 and sums[index, COUNTED, 0] > 0
        group = groups[index] = 2 * groups[index] + label
        different[group] += different[group] == 0 or cells[index] != last[group]
        whole[group], last[group] = whole[group] + sums[index, WEIGHTED, 2], cells[index]
    count, below = 0, 0.0
    for index in range(len(keys)):
        group, weight, samples = groups[index], sums[index, WEIGHTED, 2], sums[index, COUNTED, 2]
        reached, run = int(edge[group]), int(newest[group]) - 1
        while reached < len(edges) and edges[reached] * whole[group] < passed[group] + weight / 2:
            reached += 1
        apart = reached > edge[group] or not 0 < len(edges) < different[group]
        if run < 0 or (apart and cells[index] != last[group]):
            run, count = count, count + 1
            _put(entries, index, out, run)
            out[0][run], out[1][run] = first_keys[group >> 1], 0.0 if len(edges) else cells[index]
            edge[group], newest[group] = reached, count
        else:
            for kind in range(2):
                for part in range(3):
                    out[2][run, kind, part] += sums[index, kind, part]
        if len(edges):
            out[1][run] += weight * (below + samples / 2)
        last[group], passed[group], below = cells[index], passed[group] + weight, below + samples
    return count


class CellKernels(NamedTuple):
    linearise: Callable[..., int]
    fold: Callable[..., int]
    add_up: Callable[..., tuple[int, float, float]]
    regroup: Callable[..., int]


@functools.cache
def cell_kernels() -> CellKernels:
    real, whole = numba.float64, numba.int64
    row, table, keys = real[::1], real[:, ::1], whole[::1]
    entries = numba.types.Tuple((keys, row, real[:, :, ::1]))
    influence = numba.types.Tuple((real, row, table))
    return CellKernels(
        compile_entry(linearise, real[:, :, :, ::1], whole, influence, keys, table),
        compile_entry(fold, entries, real[:, :], keys, keys, real[:], entries),
        compile_entry(add_up, entries, keys, table, keys, table),
        compile_entry(regroup, entries, keys, row, numba.types.Tuple((keys, table)), entries),
    )
