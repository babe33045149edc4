"""A blend of many series: each one's scale, and how far its weights leave the overall ones."""

import math

from ..jit import inlined, kernel
from ..layout import HANDFUL, Floats, Record
from .quantiles import read_level, take_value
from .simplex import add_ridge, fit, least_squares, served_error
from .state import (
    ANCHOR_COUNT,
    ANCHORS,
    BLENDED,
    HALF_WAY,
    OWN_SPANS,
    POLICIES,
    RESERVE,
    WILD,
    TrackerState,
)

_SQUARE_MEMORY = 30.0  # samples, and so the most that one counts for
_SIZE_MEMORY = 12.0  # periods
_RANK_MEMORY, _RANK_PRIOR = 1000.0, 30.0  # samples
_POLICY_MEMORY = 8192.0  # samples of all series
_NEGLIGIBLE = 1e-50  # an error this small sets no scale


@inlined
def add_products(products: Floats, errors: Floats, weight: float) -> None:
    for first in range(len(errors)):
        for second in range(len(errors)):
            products[first, second] += weight * errors[first] * errors[second]


@inlined
def _departure(part: Record, place: int, policy: int) -> float:
    evidence: float = part["evidence"][place, policy // len(HALF_WAY)]
    return float(evidence / (evidence + HALF_WAY[policy % len(HALF_WAY)]))


@kernel
def _weights_of(state: TrackerState, number: int, place: int, out: Floats) -> None:
    """A series' weights in one set. Number 0 has the overall ones."""
    overall = state.mixes[place, BLENDED]
    for model in range(len(overall)):
        out[model] = overall[model]
    for policy in range(POLICIES - 1 if number else 0):
        own = state.part_mixes[number, place, policy // len(HALF_WAY)]
        share = state.panel[0]["policies"][place, policy]
        share *= _departure(state.parts[number], place, policy)
        for model in range(len(overall)):
            out[model] = max(out[model] + share * (own[model] - overall[model]), 0.0)


@inlined
def _note_size(state: TrackerState, part: Record, place: int, size: float) -> None:
    if part["scale"][place] > 0:
        scaled, rank = min(size / part["scale"][place], WILD * WILD), 0
        take_value(state, scaled)
        for anchor in range(ANCHOR_COUNT):
            rank += scaled > state.outlooks[place]["bounds"][anchor]
        part["new_ranks"][rank] += state.outlooks[place]["spread"] > 0
    part["new_size"] += min(size, WILD * part["size"]) if part["scale"][0] else size


@inlined
def _to_common_scale(state: TrackerState, part: Record) -> float:
    """Scale the row's errors, so that series count alike. Returns the factor."""
    panel, errors, present = state.panel[0], state.vectors[0], state.vectors[1]
    square = count = 0.0
    for model in range(len(errors)):
        square += errors[model] ** 2 * (present[model] > 0)
        count += present[model] > 0
    square /= count
    part["square_count"] = min(part["square_count"] + 1, _SQUARE_MEMORY)
    clipped = min(square, WILD * part["square"]) if part["square"] else square
    part["square"] += (clipped - part["square"]) / part["square_count"]
    own = max(part["square"], square / _SQUARE_MEMORY)
    if own < _NEGLIGIBLE**2:
        part["square"], factor = 0.0, 0.0
    else:
        panel["square"] = panel["square"] or own
        factor = math.sqrt(panel["square"] / own)
    for model in range(len(errors)):
        errors[model] *= factor
    return factor


@kernel
def serve_series(state: TrackerState, number: int, due: int, label: float, weight: float) -> float:
    """Note the row that `take_errors` has laid out. Returns its error as served, once scaled."""
    part, panel, place = state.parts[number], state.panel[0], max(due, 0)
    errors, used, weights = state.vectors[0], state.vectors[2], state.vectors[3]
    reserve, outcomes = state.mixes[place, RESERVE], panel["work"][0, 0]
    _weights_of(state, number, place, weights)
    served = served_error(weights, reserve, errors, used)
    _note_size(state, part, place, abs(served))
    part["new_count"] += 1
    part["new_weight"] += weight
    part["new_weight_squares"] += weight * weight
    part["new_negatives"] += label < 0
    served *= _to_common_scale(state, part)
    if due >= 0 and number:
        overall = outcomes[-1] = served_error(state.mixes[due, BLENDED], reserve, errors, used)
        for policy in range(POLICIES - 1):
            theirs = state.part_mixes[number, due, policy // len(HALF_WAY)]
            step = served_error(theirs, reserve, errors, used) - overall
            outcomes[policy] = overall + _departure(part, due, policy) * step
        add_products(panel["products"], outcomes, weight)
        panel["new_count"] += 1
    return served


@inlined
def _mean_square(products: Floats, weights: Floats) -> float:
    total = 0.0
    for first in range(len(weights)):
        for second in range(len(weights)):
            total += weights[first] * products[first, second] * weights[second]
    return total


@inlined
def _fit_series(state: TrackerState, number: int, allowed: Floats) -> None:
    part, products = state.parts[number], state.part_products[number]
    for span in range(len(OWN_SPANS)):
        fade, own = 1 - 1 / OWN_SPANS[span], state.part_mixes[number, 0, span]
        part["weights"][span] = part["weights"][span] * fade + part["new_weight"]
        squared = part["weights_squared"][span] * fade * fade + part["new_weight_squares"]
        part["weights_squared"][span], samples = squared, part["weights"][span] ** 2 / squared
        for first in range(len(own)):
            for second in range(len(own)):
                products[span, first, second] *= fade
                products[span, first, second] += products[-1, first, second]
        fit(state, products[span], samples, allowed, own)
        # The F statistic of its own weights against the overall ones, but for a constant.
        ridged = state.products[-1]
        ratio = _mean_square(ridged, state.mixes[0, BLENDED]) / _mean_square(ridged, own)
        part["evidence"][0, span] = samples * min(ratio - 1, 1e12) if ratio > 1 else 0.0
    for first in range(len(allowed)):
        for second in range(len(allowed)):
            products[-1, first, second] = 0.0


@inlined
def _set_scale(part: Record) -> None:
    count = part["size_count"] = part["size_count"] * (1 - 1 / _SIZE_MEMORY) + part["new_count"]
    part["size"] += (part["new_size"] - part["new_count"] * part["size"]) / count
    # A size from few errors is unsure. This is about Student's allowance for that.
    scale = part["size"] * (1 + 1 / count + 1 / count**2)
    part["scale"][0] = scale if scale > _NEGLIGIBLE else 0.0
    fade = math.exp(-part["new_count"] / _RANK_MEMORY)
    for rank in range(ANCHOR_COUNT + 1):
        part["ranks"][rank] = part["ranks"][rank] * fade + part["new_ranks"][rank]
        part["new_ranks"][rank] = 0.0


@kernel
def show_series(state: TrackerState, allowed: Floats) -> None:
    """Learn from each series' errors since the last close, and weigh the policies by them all."""
    panel = state.panel[0]
    for number in range(len(state.parts)):
        part = state.parts[number]
        if part["new_count"]:
            _fit_series(state, number, allowed)
            _set_scale(part)
            part["shown_square"] = part["square"]
            part["count"] += part["new_count"]
            part["negatives"] += part["new_negatives"]
            panel["negatives"] += part["new_negatives"]
            part["new_count"] = part["new_weight"] = part["new_weight_squares"] = 0.0
            part["new_size"] = part["new_negatives"] = 0.0
    vectors, ridged, lower = panel["work"][0], panel["work"][1], panel["work"][2]
    fade, panel["new_count"] = math.exp(-panel["new_count"] / _POLICY_MEMORY), 0.0
    for policy in range(POLICIES):
        vectors[2, policy] = 1.0  # all are allowed
        for other in range(POLICIES):
            panel["products"][policy, other] *= fade
    if panel["products"][-1, -1] > 0:
        add_ridge(panel["products"], 0.0, vectors[2], ridged)
        least_squares(ridged, vectors[2], panel["policies"][0], lower, vectors)


@inlined
def keep_series(state: TrackerState, place: int) -> None:
    for policy in range(POLICIES):
        state.panel[0]["policies"][place, policy] = state.panel[0]["policies"][0, policy]
    for number in range(len(state.parts)):
        part, mixes = state.parts[number], state.part_mixes[number]
        part["scale"][place] = part["scale"][0]
        for span in range(len(OWN_SPANS)):
            part["evidence"][place, span] = part["evidence"][0, span]
            for model in range(len(state.members)):
                mixes[place, span, model] = mixes[0, span, model]


@inlined
def _level_among_all(part: Record, level: float) -> float:
    """The level of all series' scaled errors under which this share of the series' own lie."""
    left, low = level * _RANK_PRIOR, 0.0
    for rank in range(ANCHOR_COUNT + 1):
        left += level * part["ranks"][rank]
    for rank in range(ANCHOR_COUNT + 1):
        high = ANCHORS[rank] if rank < ANCHOR_COUNT else 1.0
        held = part["ranks"][rank] + _RANK_PRIOR * (high - low)
        if left <= held:
            return float(low + (high - low) * left / held)
        left, low = left - held, high
    return 1.0


@kernel
def read_series(state: TrackerState, number: int, level: float, out: Floats) -> None:
    """Its weights, how far its interval reaches, and the least label. At −1 it is unknown."""
    part, work = state.parts[max(number, 0)], state.panel[0]["work"][0]
    _weights_of(state, max(number, 0), 0, out)
    own, scale = (part["count"], part["scale"][0]) if number >= 0 else (0.0, 0.0)
    count = state.track[0]["count"] if scale else own
    out[-2] = 0.0 if count / (count + 1) >= level else math.inf  # as in `error_bound`
    if scale and out[-2] == 0:
        work[0, 0] = _level_among_all(part, level)
        read_level(state, work[0, :1], work[1, :1])
        out[-2] = scale * max(work[1, 0], 0.0)
    negatives = part["negatives"] if own >= HANDFUL else state.panel[0]["negatives"]
    out[-1] = -math.inf if negatives else 0.0
