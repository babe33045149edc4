"""The spike guard: a spike is forgotten while it stands alone, and spikes that recur are the loss.

A huge outlier would otherwise inflate the variance, and so hide from the split test for ever.
"""

import math

from ...jit import inlined, kernel, unsigned
from ...layout import Record, Records
from ...stats import Stats, load, merge, nothing
from .windows import typical_weight

SPIKE = 100.0  # times the range of everything since
ALIKE = 10.0  # times smaller, that another spike may be and count as the same again
HEAVY = 1e4  # times the typical weight since; weights that balance classes stay below it
PATIENCE = 1000.0  # samples, divided by the spike's number of digits
GONE = 18  # times the longest calm that spikes have come back after


@inlined
def _reach(samples: Stats, centre: float) -> float:
    return max(samples.high - centre, centre - samples.low) if samples.count else 0.0


@inlined
def note_spikes(series: Record, blocks: Records, summaries: Records, least_range: float) -> None:
    """Before a series is valued again. If the news holds a spike, look for the one before."""
    centre, spread = series["estimate"]["value"], series["estimate"]["spread"]
    size = _reach(load(series["news"]), centre)
    if size > ALIKE * spread:
        calm = _calm_before(blocks, summaries, centre, size, least_range)
        if calm > series["spikes"]["calm"]:
            series["spikes"]["size"], series["spikes"]["calm"] = size, calm


@kernel
def _calm_before(
    blocks: Records, summaries: Records, centre: float, size: float, least_range: float
) -> float:
    """About how many samples lie between the newest two spikes of a size, if there are two."""
    calm, newest = nothing(), 0.0
    for position in range(len(blocks) - 1, -1, -1):
        block = load(summaries[blocks[position]["slot"]])
        if ALIKE * _reach(block, centre) < size:
            calm = merge(calm, block) if newest else calm
        elif newest:
            dwarfed = size * ALIKE >= SPIKE * (calm.high - calm.low or least_range)
            return newest + calm.count if dwarfed else 0.0
        else:
            newest = block.count
    return 0.0


@inlined
def _is_outlived(ratio: float, least: float, samples: float) -> bool:
    # No float has more than 308 digits, which spares most windows the logarithm.
    return ratio >= least and samples > 3 and samples * math.log10(ratio) >= PATIENCE


@inlined
def longest_calm(series: Record, windows: Records, found: int, unit: float, wait: float) -> int:
    """The longest window that holds nothing to be forgotten.

    `unit` stands in for the range of a constant. No window is trusted before `wait` samples, where
    large values may be a metric's rare positives.
    """
    longest, spikes = found - 1, series["spikes"]
    weighted = windows[longest]["weight"] != windows[longest]["count"]
    for index in range(found - 2, -1, -1):
        window, older = windows[unsigned(index)], windows[unsigned(longest)]
        count, extent = window["count"], window["range"] or unit
        if 0 < SPIKE * extent <= older["range"] and count >= wait:
            awaited = ALIKE * extent < spikes["size"] and count < GONE * spikes["calm"]
            if not awaited and _is_outlived(older["range"] / extent, SPIKE, count):
                longest = index
        if weighted and _is_outlived(typical_weight(older) / typical_weight(window), HEAVY, count):
            longest = index
    return longest
