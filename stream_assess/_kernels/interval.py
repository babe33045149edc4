"""The interval around an estimate.

It spans two things: where the loss is now, as far as its own samples can say, and the level that
it has kept to for longer, whose error allows for correlation. They differ while a shock lasts.
"""

import math
from typing import NamedTuple

from .comparisons import is_gap, is_split
from .jit import inlined, kernel
from .long_run_variance import total_over_fine, variance_ratio
from .state import State, own_series
from .stats import Stats, effective_size, load, merge, nothing, variance

STANDARD_ERRORS = 2.0
CAUTION = 0.5  # posterior deviations that are added to the variance
AGREEMENT = 3.0  # standard errors of a shorter window, within which a longer one is the same level
ENOUGH_SAMPLES = 30  # to judge the spread from
UNSEEN = 4.0  # with n samples, the true range may be wider by this share over n


class Level(NamedTuple):
    samples: Stats  # that its range is taken from
    mean: float
    error: float  # squared
    size: float  # the independent samples that it is worth


@kernel
def least_variance(state: State, index: int) -> float:
    """Of one stretch. A small arm may not have met its rare losses yet, but the large one has."""
    comparison = state.comparisons[index]
    if not is_split(comparison["pairing"]):
        return 0.0
    first, second = comparison["first"], comparison["second"]
    larger = state.models[first]["recent_scored"] > state.models[second]["recent_scored"]
    spread = own_series(state, first if larger else second)["estimate"]["spread"]
    return float(spread * spread / comparison["pairing"]["size"])


@inlined
def _block(state: State, index: int, back: int) -> tuple[Stats, int]:
    block = state.blocks[state.header[0]["blocks"] - 1 - back]
    return load(state.summaries[block["slot"], index]), block["periods"]


@inlined
def _seen(state: State, index: int) -> tuple[Stats, int]:
    """A short or constant window says little about the spread, so this may look further back."""
    header, window = state.header[0], state.series[index]["estimate"]["window"]
    seen, periods = nothing(), 0
    for back in range(header["blocks"]):
        informative = seen.count >= ENOUGH_SAMPLES and seen.low < seen.high
        if periods >= header["limit"] or (periods >= window and informative):
            break
        block, length = _block(state, index, back)
        seen, periods = merge(seen, block), periods + length
    return seen, periods


@inlined
def _lasting(state: State, index: int, seen: Stats, least: float) -> Level:
    """The surest of the windows, from the rule's on, that agree with all shorter ones."""
    series, window, periods, scored = state.series[index], nothing(), 0, 0.0
    surest, low, high = Level(seen, math.nan, math.inf, 0.0), -math.inf, math.inf
    for back in range(state.header[0]["blocks"]):
        block, length = _block(state, index, back)
        window, periods = merge(window, block), periods + length
        scored += min(block.count, length)  # periods, as the long-run variance counts them
        if periods < series["estimate"]["window"] or block.count == 0:
            continue
        if not low <= window.mean <= high:
            break
        samples = window if window.count > seen.count else seen
        size = effective_size(window) / variance_ratio(series["variance"], scored, CAUTION)
        error = max(variance(samples), least) / size
        if error <= surest.error:
            surest = Level(samples, window.mean, error, size)
        reach = AGREEMENT * math.sqrt(error)
        low, high = max(low, window.mean - reach), min(high, window.mean + reach)
    return surest


@inlined
def _range(level: Level, of_gap: bool) -> tuple[float, float]:
    """Where samples may lie. Losses are taken to keep to the zero or one that they have kept to."""
    low, high = level.samples.low, level.samples.high
    if low == high:  # a run without errors is no certainty
        binary = low == 0 or (low == 1 and not of_gap)
        low, high = (-1.0 * of_gap, 1.0) if binary else (low - abs(low), low + abs(low))
    beyond = (high - low) * UNSEEN / min(level.size, level.samples.count)
    if of_gap or low < 0:
        return low - beyond, high + beyond
    return max(low - beyond, 0.0), high if high == 1 and low == 0 else high + beyond


@kernel
def _bounds(level: Level, of_gap: bool) -> tuple[float, float]:
    """Wilson's interval, for samples in any range: their variance grows with the mean's distance
    from its ends. So the interval leans toward the longer tail, and stays within the range."""
    samples, mean, error, size = level
    least, most = _range(level, of_gap)
    mean = min(max(mean, least), most)
    if of_gap:  # a few disagreements, all one way, may be luck
        error += 2 * (max(samples.high - mean, mean - samples.low) / samples.count) ** 2
    share, extent = (mean - least) / (most - least), most - least
    if error > 0 and 0 < share < 1:
        size = share * (1 - share) * (extent / error * extent)
    pull = (STANDARD_ERRORS * (1 + 4 / (samples.count - 1) ** 2)) ** 2 / size  # as Student's t
    middle = mean + extent * (0.5 - share) * (pull / (1 + pull))
    reach = extent * math.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return max(middle - reach, least), min(middle + reach, most)


@kernel
def set_interval(state: State, index: int) -> None:
    series, of_gap = state.series[index], is_gap(state.comparisons[index])
    estimate, (seen, periods) = series["estimate"], _seen(state, index)
    value, low, high = estimate["value"], -math.inf, math.inf
    if seen.count > 1:
        least = least_variance(state, index)
        spread, size = max(variance(seen), least), estimate["size"]
        fine = total_over_fine(series["variance"], periods) if state.header[0]["pooled"] else 1.0
        size *= max(fine, 1.0)
        low, high = _bounds(Level(seen, value, spread / size, size), of_gap)
        if state.header[0]["pooled"]:
            lowest, highest = _bounds(_lasting(state, index, seen, least), of_gap)
            low, high = min(low, lowest), max(high, highest)
    elif seen.low >= 0 and not of_gap:
        low = 0.0
    estimate["low"], estimate["high"] = min(low, value), max(high, value)
