"""One value for each model, from its own estimate and those of its gaps to the others.

The values minimise Σ (value − own)²/v + Σ (difference of values − gap)²/v, where v is the variance
of a series' mean. docs/window.md explains what adds to that.
"""

import math

from .attendance import skipped_share
from .comparisons import index_at
from .jit import inlined, kernel, narrow_vectors, unsigned
from .layout import ROUNDING, Floats, Record
from .state import State, model_at, own_series, series_of

ALIKE = 4.0  # times the variance of a model, that its gap to a rival may have
_SUREST, _LEAST_SURE = 1e12, 1e-250  # weights, where the least variance above 0 gets 1
_LAST_DIGITS = 2.0**-51


@kernel
def pool(state: State) -> None:
    """Set each model's `value`, and each series' `mean_variance`."""
    network = state.network
    for index in range(len(state.series)):
        first, second = state.comparisons[index]["first"], state.comparisons[index]["second"]
        found = _own_error(state, first) if first == second else _pair_error(state, first, second)
        state.series[index]["mean_variance"] = found
    _wire(state, network[0], network[1])
    _solve(network[0], network[1])
    _publish(state, network[1, :, -1])


@inlined
def _variance(series: Record) -> float:
    return float(series["estimate"]["spread"] ** 2)


@inlined
def _own_error(state: State, model: int) -> float:
    """A model that skips samples may skip hard ones, or meet other times than its rivals.

    That bias does not shrink with more samples, so such a model comes to be judged by its gaps.
    """
    own, skipped = own_series(state, model), skipped_share(state.models[model])
    count, variance, unseen = own["extent"]["count"], _variance(own), 0.0
    if count == 0:
        return math.inf
    for place in range(state.header[0]["references"] if skipped else 0):
        other = model_at(state, place)
        pair, theirs = series_of(state, model, other), _variance(own_series(state, other))
        if other != model and pair["extent"]["count"] and not state.models[other]["silent"]:
            # A rival shows how the skipped samples vary, unless it is far noisier on the same ones.
            usual = ALIKE * (variance or theirs / count)
            alike = usual / _variance(pair) if _variance(pair) > usual else 1.0
            unseen = max(unseen, theirs * alike * alike)
    return float(variance / count + skipped * skipped * unseen)


@inlined
def _pair_error(state: State, first: int, second: int) -> float:
    pair = series_of(state, first, second)
    count = pair["extent"]["count"]
    if count == 0 or state.models[first]["silent"] or state.models[second]["silent"]:
        return math.inf
    # A few samples may agree by luck, so add one sample's worth of an unpaired variance.
    a, b = _variance(own_series(state, first)), _variance(own_series(state, second))
    return float((_variance(pair) + 2 * (min(a, b) or max(a, b)) / count) / count)


@inlined
def _wire(state: State, weights: Floats, pulls: Floats) -> None:
    """Pose the problem in departures from the own estimates, which an offset leaves alone."""
    unit = 1e250
    for index in range(len(state.series)):
        if 0 < state.series[index]["mean_variance"] < unit:
            unit = state.series[index]["mean_variance"]
    references = state.header[0]["references"]
    for later in range(len(weights) - 1):
        own = state.series[index_at(later, later, references)]
        weights[later + 1, 0] = max(_weight(own, unit), _LEAST_SURE)
        pulls[later + 1, 0] = 0.0
        for earlier in range(min(later, references)):
            index = index_at(earlier, later, references)
            pair, other = state.series[index], state.series[index_at(earlier, earlier, references)]
            weight, gap = _weight(pair, unit), pair["estimate"]["value"]
            gap = gap if state.places[state.comparisons[index]["first"]] == earlier else -gap
            apart = other["estimate"]["value"] - own["estimate"]["value"]
            pull = weight * (apart - gap) if weight > 0 else 0.0
            weights[later + 1, earlier + 1], pulls[later + 1, earlier + 1] = weight, pull


@inlined
def _weight(series: Record, unit: float) -> float:
    return min(float(unit / series["mean_variance"]), _SUREST)


@inlined
def _publish(state: State, departures: Floats) -> None:
    models, least, most = state.models, math.inf, -math.inf
    for model in range(len(models)):
        extent = own_series(state, model)["extent"]
        if extent["count"]:
            least, most = min(least, extent["low"]), max(most, extent["high"])
    for place in range(len(models)):
        second = model_at(state, place)
        own = own_series(state, second)
        if own["extent"]["count"] == 0:
            models[second]["value"] = math.nan
            continue
        value = own["estimate"]["value"] + departures[place + 1]
        low, high = own["extent"]["low"], own["extent"]["high"]
        if skipped_share(models[second]):  # on those samples it may have done as any model did
            low, high = least, most
        value = low if value < low else high if value > high else value
        # Make ties exact, so that rounding does not choose the best.
        for earlier in range(min(place, state.header[0]["references"])):
            first = model_at(state, earlier)
            spread = min(own["estimate"]["spread"], own_series(state, first)["estimate"]["spread"])
            if abs(value - models[first]["value"]) <= ROUNDING * spread + _LAST_DIGITS * abs(value):
                value = models[first]["value"]
                break
        models[second]["value"] = value


@inlined
def _solve(weights: Floats, pulls: Floats) -> None:
    """Weighted least squares on differences, solved as a network of resistors.

    Node 0 is the ground, held at 0. For each node, and for the ground and each lower reference,
    `weights` holds the weight of the claim that the first exceeds the second by some amount, and
    `pulls` holds weight × amount. This leaves each node's level in the last column of `pulls`.
    Every node must have some weight to the ground.

    Removing a node joins its neighbours directly. Unlike Cholesky's method this never subtracts
    weights, so they may differ by any factor.
    """
    narrow_vectors()
    end = unsigned(weights.shape[1] - 1)
    for node in range(len(weights) - 1, 0, -1):
        last, total, links = unsigned(node), 0.0, min(node, weights.shape[1] - 1)
        for lower in range(links):
            total += weights[last, unsigned(lower)]
        per_total = weights[last, end] = 1 / total
        for upper in range(1, links):
            row = unsigned(upper)
            share, pull = weights[last, row] * per_total, pulls[last, row] * per_total
            for lower in range(upper if share > 0 else 0):
                column = unsigned(lower)
                weights[row, column] += share * weights[last, column]
                pulls[row, column] += share * pulls[last, column] - pull * weights[last, column]
    pulls[0, end] = 0.0
    for node in range(1, len(weights)):
        row, total = unsigned(node), 0.0
        for lower in range(min(node, weights.shape[1] - 1)):
            column = unsigned(lower)
            total += pulls[row, column] + weights[row, column] * pulls[column, end]
        pulls[row, end] = total * weights[row, end]
