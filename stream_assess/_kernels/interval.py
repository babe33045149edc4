"""The interval around an estimate.

It spans two things: where the loss is now, as far as its own samples can say, and the level that
it has kept to for longer, whose error allows for correlation. They differ while a shock lasts.
"""

import math
from typing import NamedTuple

from .blocks import block_back
from .comparisons import is_gap, is_split
from .jit import inlined, kernel
from .layout import HANDFUL
from .long_run_variance import total_over_fine, variance_ratio
from .promotion_test import over_window
from .state import State, own_series
from .stats import NORMAL, Stats, effective_size, merge, nothing, student, variance
from .units import unit_variance

STANDARD_ERRORS = 1.85  # less than 1.96, since the interval spans two of them
OF_ONE_WINDOW = 2.5  # more, under other rules, since the window was chosen from the same samples
CAUTION = 0.5  # posterior deviations that are added to the variance
AGREEMENT = 3.0  # standard errors of a shorter window, within which a longer one is the same level
WORTH_LENGTH = 2.0  # times the least squared error; beyond it, older losses were far noisier
UNSEEN = 4.0  # with n samples, the true range may be wider by this share over n


class Level(NamedTuple):
    samples: Stats  # that its range is taken from
    mean: float
    error: float  # squared
    size: float  # the independent samples that it is worth
    ratio: float  # its variance ratio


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
def _seen(state: State, index: int) -> tuple[Stats, int]:
    """A short or constant window says little about the spread, so this may look further back."""
    header, window = state.header[0], state.series[index]["estimate"]["window"]
    seen, periods = nothing(), 0
    for back in range(header["blocks"]):
        informative = seen.count >= HANDFUL and seen.low < seen.high
        if periods >= header["limit"] or (periods >= window and informative):
            break
        block, length = block_back(state, index, back)
        seen, periods = merge(seen, block), periods + length
    return seen, periods


@inlined
def _range(state: State, index: int, level: Level) -> tuple[float, float]:
    """Where samples may lie, of which only some have been seen."""
    comparison, low, high = state.comparisons[index], level.samples.low, level.samples.high
    if is_gap(comparison):  # either may be the worse by as much, unless its losses never reach it
        a = own_series(state, comparison["first"])["extent"]
        b = own_series(state, comparison["second"])["extent"]
        most = max(-low, high) or 1.0
        # One that has made no error yet may still make one.
        both_vary = state.header[0]["pooled"] and a["low"] < a["high"] and b["low"] < b["high"]
        if both_vary:
            low = min(low, max(-most, a["low"] - b["high"]))
            high = max(high, min(most, a["high"] - b["low"]))
        if low == high or not both_vary:
            low, high = -most, most
    elif low == high:  # a run without errors is no certainty
        low, high = (0.0, 1.0) if low == 0 or low == 1 else (low - abs(low), low + abs(low))
    unseen = UNSEEN / level.samples.count * level.ratio
    mean = min(max(level.mean, low), high)
    least, most = low - unseen * (mean - low), high + unseen * (high - mean)
    if is_gap(comparison) or low < 0:
        return least, most
    return max(least, 0.0), high if high == 1 and low == 0 else most


@kernel
def _bounds(state: State, index: int, level: Level, errors: float) -> tuple[float, float]:
    """Wilson's interval, for samples in any range: their variance grows with the mean's distance
    from its ends. So the interval leans toward the longer tail, and stays within the range."""
    samples, mean, error, size, ratio = level
    least, most = _range(state, index, level)
    mean, extent = min(max(mean, least), most), most - least
    share = (mean - least) / extent
    if 0 < share < 1:
        error = error or (extent / size) ** 2 / 2  # a constant gets about the rule of three
        size = share * (1 - share) * (extent / error * extent)
    pull = (errors * (1 + 4 / (samples.count - 1) ** 2)) ** 2 / size  # as Student's t
    middle = mean + extent * (0.5 - share) * (pull / (1 + pull))
    reach = extent * math.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    # Correlated extremes come in runs, and the window may lack one.
    runs = max(1 - 1 / ratio, 0.0) / level.size
    lean = UNSEEN * runs * ((samples.high - mean) - (mean - samples.low))
    low, high = (
        middle - reach + min(max(lean, -2 * reach), 0),
        middle + reach + min(max(lean, 0), 2 * reach),
    )
    return max(low, least), min(high, most)


@inlined
def _lasting(state: State, index: int, seen: Stats, least: float) -> Level:
    """The longest window, from the rule's on, that agrees with all shorter ones and is as sure."""
    series, window, periods, scored = state.series[index], nothing(), 0, 0.0
    surest, low, high = Level(seen, math.nan, math.inf, 0.0, 1.0), -math.inf, math.inf
    least_error = math.inf
    for back in range(state.header[0]["blocks"]):
        block, length = block_back(state, index, back)
        window, periods = merge(window, block), periods + length
        scored += min(block.count, length)  # periods, as the long-run variance counts them
        if periods < series["estimate"]["window"] or block.count == 0:
            continue
        if not low <= window.mean <= high:
            break
        samples = window if window.count > seen.count else seen
        ratio = variance_ratio(series["variance"], scored, CAUTION)
        size = effective_size(window) / ratio
        error = max(variance(samples), least) / size
        level = Level(samples, window.mean, error, size, ratio)
        least_error = min(least_error, error)
        surest = level if error <= WORTH_LENGTH * least_error else surest
        lowest, highest = _bounds(state, index, level, AGREEMENT)
        low, high = max(low, lowest), min(high, highest)
    return surest


@kernel
def set_interval(state: State, index: int) -> None:
    series, pooled = state.series[index], state.header[0]["pooled"]
    estimate, noise, (seen, periods) = series["estimate"], series["variance"], _seen(state, index)
    value, low, high = estimate["value"], -math.inf, math.inf
    if seen.count > 1:
        least = least_variance(state, index)
        size = estimate["size"] * (max(total_over_fine(noise, periods), 1.0) if pooled else 1.0)
        if noise["overlap"] > 1 and not pooled:
            size /= max(variance_ratio(noise, float(periods), CAUTION), 1.0)
        shared, exhaustive = unit_variance(state, index), state.header[0]["exhaustive"]
        error = max(variance(seen), least) / size + over_window(shared, seen.weight)
        errors = STANDARD_ERRORS if pooled else NORMAL if exhaustive else OF_ONE_WINDOW
        low, high = _bounds(state, index, Level(seen, value, error, size, 1.0), errors)
        if exhaustive and error and is_gap(state.comparisons[index]):  # as a paired t-test has it
            reach = student(max(size - 1, 1.0)) * math.sqrt(error)
            low, high = value - reach, value + reach
        if pooled:
            lasting = _lasting(state, index, seen, least)
            units = over_window(shared, lasting.samples.weight)
            if units > 0:
                # Units that come and go show in the long-run variance too, so they count once.
                error = max(lasting.error, lasting.error / lasting.ratio + units)
                lasting = Level(lasting.samples, lasting.mean, error, lasting.size, lasting.ratio)
            lowest, highest = _bounds(state, index, lasting, STANDARD_ERRORS)
            if noise["periods"] >= HANDFUL and noise["size"] >= 2:
                # Shocks move a period's mean about the lasting level, so that lies among them.
                lowest, highest = max(lowest, noise["lowest"]), min(highest, noise["highest"])
            low, high = min(low, lowest), max(high, highest)
    elif seen.low >= 0 and not is_gap(state.comparisons[index]):
        low = 0.0
    estimate["low"], estimate["high"] = min(low, value), max(high, value)
