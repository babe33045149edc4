"""The interval around an estimate, for the average loss over its window."""

import math

from .jit import inlined, kernel
from .long_run_variance import wandering, window_variance_ratio
from .state import State
from .stats import Stats, load, merge, nothing, variance

STANDARD_ERRORS = 2.25  # more than 1.96, since the window was chosen from the same samples
UNSEEN_EXTREMES = 3.0  # a window may lack this many samples like the most extreme one seen
ENOUGH_SAMPLES = 30  # to judge the spread from
HARMLESS = 1.1  # a variance ratio that the margins above already cover
LARGEST_RATIO = 1e12  # rounding in a constant series can pass for any amount
CAUTION, CAUTION_PERIODS = 2.0, 60.0  # the excess is underestimated, most of all in a short history
ASTRAY = 0.5  # of the recent range; a recent mean further than this from the old one is a change


@kernel
def set_interval(state: State, series: int, is_gap: bool) -> None:
    header, estimate = state.header[0], state.series[series]["estimate"]
    # A short or constant window says little about the spread, so look further back for that.
    seen, periods = nothing(), 0
    for position in range(header["blocks"] - 1, -1, -1):
        informative = seen.count >= ENOUGH_SAMPLES and seen.low < seen.high
        if periods >= header["limit"] or (periods >= estimate["window"] and informative):
            break
        periods += state.blocks[position]["periods"]
        seen = merge(seen, load(state.summaries[state.blocks[position]["slot"], series]))

    centre, size = estimate["centre"], estimate["size"]
    least, most = (seen.low, seen.high) if seen.low < seen.high else _guess_range(seen.low, is_gap)
    low, high = -math.inf, math.inf
    spread, count = variance(seen), seen.count
    inflated, wanders = _dependence(state, series)
    if inflated > 1:
        spread = inflated * max(spread, estimate["spread"] ** 2)
    if seen.count > 1:
        few_samples = 1 + 4 / (seen.count - 1) ** 2  # follows Student's t
        reach = STANDARD_ERRORS * few_samples * math.sqrt(spread / size)
        low = centre - reach - UNSEEN_EXTREMES * (centre - least) / size
        high = centre + reach + UNSEEN_EXTREMES * (most - centre) / size
    if inflated > 1 or wanders > 0:
        whole, extent = _all_history(state, series), most - least
        # Dependent extremes come in runs, which matters on the side of the longer tail.
        runs = max(size / inflated, min(size, UNSEEN_EXTREMES))
        skew = UNSEEN_EXTREMES * ((most - centre) - (centre - least)) * (1 / runs - 1 / size)
        low, high = low + min(skew, 0.0), high + max(skew, 0.0)
        back = 0.0  # towards the mean that a wandering series will return to
        if abs(whole.mean - seen.mean) <= ASTRAY * extent:
            back = wanders * min(max(whole.mean - centre, (low - high) / 2), (high - low) / 2)
        low, high = low + min(back, 0.0), high + max(back, 0.0)
        # Recent samples may all lie to one side of the mean, so older ones loosen the bounds.
        slack = extent * (1 - 1 / inflated)
        least = min(least, max(least - slack + min(back, 0.0), whole.low))
        most = max(most, min(most + slack + max(back, 0.0), whole.high))
        zero_one = most == 1 and least == (-1 if is_gap else 0)  # and so their whole range is known
        count = whole.count if zero_one else whole.count / inflated
    if count >= ENOUGH_SAMPLES:
        low, high = max(low, least), min(high, most)
    elif seen.low >= 0 and not is_gap and (inflated == 1 or least >= 0):
        low = max(low, 0.0)
    estimate["low"], estimate["high"] = min(low, estimate["value"]), max(high, estimate["value"])


@inlined
def _dependence(state: State, series: int) -> tuple[float, float]:
    """The factor to allow on the variance, and how clearly the series wanders."""
    header, record = state.header[0], state.series[series]
    if not header["pooled"]:
        return 1.0, 0.0
    blocks, summaries = state.blocks[: header["blocks"]], state.summaries[:, series]
    found = window_variance_ratio(
        record, blocks, summaries, record["estimate"]["window"], header["periods"]
    )
    found = found if found < LARGEST_RATIO else LARGEST_RATIO
    excess = max(found - HARMLESS, 0.0) * (CAUTION + CAUTION_PERIODS / header["periods"])
    return float(1 + excess), wandering(record, blocks, summaries)


@inlined
def _all_history(state: State, series: int) -> Stats:
    whole = nothing()
    for position in range(state.header[0]["blocks"]):
        whole = merge(whole, load(state.summaries[state.blocks[position]["slot"], series]))
    return whole


@inlined
def _guess_range(constant: float, is_gap: bool) -> tuple[float, float]:
    """What a series that has never varied may yet do: a run without errors is no certainty."""
    if constant == 0 or (constant == 1 and not is_gap):
        return -1.0 if is_gap else 0.0, 1.0
    return constant - abs(constant), constant + abs(constant)
