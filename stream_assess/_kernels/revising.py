"""Replacing samples in one block's summaries. Only ledgers need this, so it is compiled apart.

Samples come as a stage holds them. To take one out loses digits if it dwarfs the rest, and leaves
the extremes as they were. So those show when a summary is *spoilt*, and must be made again.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numba

from .borrowing import FADES, SCALE_FADE
from .comparisons import COMPARISON, add_stretches, is_gap, is_split, note_shared
from .folding import staged_sample
from .jit import compile_entry, inlined
from .layout import ROUNDING, STATS, Floats, Record, Records
from .state import CLUSTERS, HEADER, MODEL, SERIES
from .stats import Stats, load, merge, merge_into, nothing, store
from .units import note_units

_STALE = 4.0  # times the summary's squares, that one of its extremes would add
_LOST = 1e9  # times the size of the other samples, for one to leave their mean in doubt


@inlined
def _without(whole: Stats, sample: Stats) -> Stats:
    if whole.count <= 1:
        return nothing()
    weight = max(whole.weight - sample.weight, ROUNDING * whole.weight)
    weight_squares = max(whole.weight_squares - sample.weight_squares, weight**2 / whole.count)
    mean = whole.mean + (whole.mean - sample.mean) * (sample.weight / weight)
    squares = whole.squares - sample.weight * (sample.mean - whole.mean) * (sample.mean - mean)
    return Stats(
        whole.count - 1, weight, weight_squares, mean, max(squares, 0.0), whole.low, whole.high
    )


@inlined
def _reach(stats: Stats) -> float:
    return max(stats.high - stats.mean, stats.mean - stats.low)


@inlined
def _is_spoilt(stats: Stats) -> bool:
    return _reach(stats) ** 2 * stats.weight_squares > _STALE * stats.squares * stats.weight


@inlined
def _move_stretches(
    pair: Record, stretches: Record, block: Records, old: Floats, new: Floats
) -> bool:
    """Stretches are not kept, but a sample of one arm moves their mean as it does that arm's.

    Says whether one has moved so far that their spread must be wrong.
    """
    first, second, far = pair["first"], pair["second"], False
    for model, other, sign in ((first, second, 1.0), (second, first, -1.0)):
        arm = load(block[pair["of_first"] if sign > 0 else pair["of_second"]])
        for row in range(old.shape[2] if arm.count and stretches["count"] else 0):
            step, weight = new[0, model, row] - old[0, model, row], old[1, model, row]
            if new[1, other, row] == 0:
                stretches["mean"] += sign * step * (weight / arm.weight)
                far |= step * step * weight > _STALE * arm.squares
    if far:  # it may also be in the stretch that is still open
        pair["pairing"]["first"]["count"] = pair["pairing"]["second"]["count"] = 0
    return far


def replace(comparisons: Records, block: Records, news: Records, old: Floats, new: Floats) -> bool:
    """Put `new` samples in place of `old` ones, and say whether that has spoilt the block.

    A sample that a series did not have before goes to `news` too.
    """
    spoilt = False
    for index in range(len(comparisons)):
        comparison, stats, added = comparisons[index], load(block[index]), nothing()
        first, second, taken = comparison["first"], comparison["second"], False
        for row in range(old.shape[2]):
            was = staged_sample(old, first, second, row)
            now = staged_sample(new, first, second, row)
            if was.weight == now.weight and was.mean == now.mean:
                continue
            added = merge(added, now)
            if was.count:
                stats, taken = _without(stats, was), True
            else:
                merge_into(news[index], now)
                note_shared(comparison["pairing"])
        store(block[index], merge(stats, added))
        spoilt |= taken and _is_spoilt(load(block[index]))
    for index in range(len(comparisons)):
        if is_split(comparisons[index]["pairing"]):
            spoilt |= _move_stretches(comparisons[index], block[index], block, old, new)
    return spoilt


def remake(comparisons: Records, block: Records, samples: Floats) -> int:
    """Summarise a block again, from those of its samples that are remembered.

    Where some are not, the rest stand for their spread. This changes `comparisons`.
    """
    for index in range(len(comparisons)):
        comparison, kept, found = comparisons[index], load(block[index]), nothing()
        for row in range(samples.shape[2]):
            sample = staged_sample(samples, comparison["first"], comparison["second"], row)
            found = merge(found, sample)
        if found.count == kept.count:
            store(block[index], found)
        elif is_gap(comparison) and comparison["pairing"]["stretches"]:
            store(block[index], found)
            comparison["pairing"]["sharing"] = 0
            add_stretches(comparison, samples, samples.shape[2], True, block[index])
        elif found.count and _is_spoilt(kept):
            lost = 0 < _LOST * max(found.high, -found.low) < _reach(kept)
            mean = found.mean if lost else kept.mean
            squares = found.squares * (kept.weight / found.weight)
            low, high = min(found.low, mean), max(found.high, mean)
            store(block[index], Stats(*kept[:3], mean, squares, low, high))
    return 0


@inlined
def _move_test(test: Record, amount: float, age: float) -> None:
    """Squares only grow, so a window that held a spike is no evidence, and younger ones are."""
    for window in range(len(test["periods"])):
        if test["periods"][window] >= age:
            test["totals"][window] += amount
            test["squares"][window] += amount * amount


@inlined
def _move_offset(offset: Record, amount: float, age: float) -> None:
    offset["own"] += amount * SCALE_FADE ** (age - 1)
    for fade in range(len(FADES)):
        offset["totals"][fade] += amount * FADES[fade] ** (age - 1)


@inlined
def _change_in_total(pair: Record, models: Records, old: Floats, new: Floats, row: int) -> float:
    first, second = pair["first"], pair["second"]
    was, now = staged_sample(old, first, second, row), staged_sample(new, first, second, row)
    if was.count or now.count or not is_split(pair["pairing"]):
        return (now.weight * now.mean - was.weight * was.mean) * was.count
    # In a stretch, a sample of one arm weighs as much as the other arm's share of the traffic.
    a, b = models[first]["recent_scored"], models[second]["recent_scored"]
    of_first = (new[0, first, row] - old[0, first, row]) * old[1, first, row]
    of_second = (new[0, second, row] - old[0, second, row]) * old[1, second, row]
    return float((b * of_first - a * of_second) / (a + b or 1.0))


def move_evidence(
    parts: tuple[Records, Records, Records, Records],
    old: Floats,
    new: Floats,
    ages: Floats,
    reign: int,
) -> int:
    """Correct the sums behind the champion and the tolerance, for samples so many periods old.

    `parts` are a state's header, models, comparisons and series. The last promotion was `reign`
    periods ago.
    """
    header, (_, models, comparisons, series) = parts[0][0], parts
    for index in range(len(comparisons)):
        pair, standing = comparisons[index], series[index]["standing"]
        first, second, announced = pair["first"], pair["second"], header["announced"]
        for row in range(len(ages)):
            change = _change_in_total(pair, models, old, new, row)
            if change == 0:
                continue
            worse = header["sign"] * change  # for the first model
            if not is_gap(pair):
                beyond = -worse if models[first]["exceeding"] else worse
                _move_test(models[first]["crossing"], beyond, ages[row])
                _move_offset(models[first]["offset"], change, ages[row])
                continue
            for model, rival, gain in ((first, second, -worse), (second, first, worse)):
                if rival == (header["champion"] if model == announced else announced):
                    _move_test(models[model]["challenge"], gain, ages[row])
            if standing["count"] and ages[row] <= reign:
                standing["mean"] += change / standing["weight"]
                standing["squares"] += change**2 * standing["weight"] / standing["weight_squares"]
    return 0


def note_gains(
    parts: tuple[Records, Records, Records, Records], clusters: Records, old: Floats, new: Floats
) -> int:
    """Count the units of those samples that a series did not have before."""
    header, _, comparisons, series = parts
    for index in range(len(clusters)):
        pair, estimate, gained = comparisons[index], series[index]["estimate"], nothing()
        first, second, pooled = pair["first"], pair["second"], header[0]["pooled"] != 0
        for row in range(new.shape[2]):
            if staged_sample(old, first, second, row).count == 0:
                gained = merge(gained, staged_sample(new, first, second, row))
        for row in range(new.shape[2]):
            if staged_sample(old, first, second, row).count == 0:
                one = new[:, :, row : row + 1]
                note_units(clusters[index], pair, estimate, one, gained, pooled)
    return 0


class RevisionKernels(NamedTuple):
    replace: Callable[..., bool]
    remake: Callable[..., int]
    move_evidence: Callable[..., int]
    note_gains: Callable[..., int]


@functools.cache
def revision_kernels() -> RevisionKernels:
    comparisons, block = numba.from_dtype(COMPARISON)[::1], numba.from_dtype(STATS)[:]
    parts = [numba.from_dtype(each)[::1] for each in (HEADER, MODEL, COMPARISON, SERIES)]
    samples, ages = numba.float64[:, :, :], numba.float64[:]
    return RevisionKernels(
        compile_entry(replace, comparisons, block, block, samples, samples),
        compile_entry(remake, comparisons, block, samples),
        compile_entry(move_evidence, numba.types.Tuple(parts), samples, samples, ages, numba.int64),
        compile_entry(
            note_gains, numba.types.Tuple(parts), numba.from_dtype(CLUSTERS)[::1], samples, samples
        ),
    )
