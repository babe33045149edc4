"""One value for each model, from its own estimate and those of its gaps to the others.

The values minimise Σ (value − own)²/v + Σ (difference of values − gap)²/v, where v is the variance
of a series' mean. docs/window.md explains what adds to that.
"""

import math

from .comparisons import overlap
from .jit import inlined, kernel, narrow_vectors, unsigned
from .layout import ROUNDING, Floats, Record
from .state import State, own_series, series_of

BY_CHANCE = 4.0  # squared standard errors by which a pair may disagree with its two models
FAIR_OVERLAP = 0.25  # a pair that holds this much of one model's recent samples is not at fault
FEW_SKIPPED = 0.05  # of the other model's samples
TOO_FEW = 30  # samples to show whether a model chooses them
_OVERRULED = 1e18  # so that only its pairs have a say
_SUREST, _LEAST_SURE = 1e12, 1e-250  # weights, where the least variance above 0 gets 1
_LAST_DIGITS = 2.0**-51


@kernel
def pool(state: State) -> None:
    """Set each model's `value` and `anchor`, and each series' `mean_variance`."""
    network, sign = state.network, state.header[0]["sign"]
    _weigh_series(state, sign)
    _wire(state, network[0], network[1])
    _solve(network[0], network[1])
    _publish(state, network[1, 0], sign)


@inlined
def _variance(series: Record) -> float:
    return float(series["estimate"]["spread"] ** 2)


@inlined
def _weigh_series(state: State, sign: float) -> None:
    models = state.models
    for model in range(len(models)):
        models[model]["anchor"], models[model]["suspicion"] = model, 0.0
    for second in range(len(models)):
        for first in range(second):
            pair = series_of(state, first, second)
            pair["mean_variance"] = math.inf
            if pair["recent"] > 0 and not (models[first]["silent"] or models[second]["silent"]):
                pair["mean_variance"] = _pair_variance(state, first, second, sign)
    for model in range(len(models)):
        own, suspicion = own_series(state, model), models[model]["suspicion"]
        count = own["regime"]["count"]
        own["mean_variance"] = (_variance(own) + suspicion) / count if count else math.inf
        if suspicion <= _variance(own):
            models[model]["anchor"] = model


@inlined
def _pair_variance(state: State, first: int, second: int, sign: float) -> float:
    """A pair's variance. Also casts suspicion on a model that seems to choose its samples."""
    pair, a, b = (
        series_of(state, first, second),
        own_series(state, first),
        own_series(state, second),
    )
    count, apart = pair["regime"]["count"], _variance(a) + _variance(b)
    # A few samples may agree by luck, so add one sample's worth of the unpaired variance.
    variance = _variance(pair) + apart / count
    if pair["recent"] < max(a["recent"], b["recent"]):
        of_a, of_b = overlap(pair, a), overlap(pair, b)
        luck = apart / count / count if count < TOO_FEW else 0.0
        conflict = _conflict(pair["regime"], a["regime"], b["regime"], luck)
        conflict *= apart + _variance(pair)
        against_a, against_b = _untested(pair, a) * apart, _untested(pair, b) * apart
        on_a, on_b = _blame(pair, a, of_a, of_b), _blame(pair, b, of_b, of_a)
        # Either model's choice of samples would explain a conflict, and only one is blamed: the
        # one that it flatters, unless that one skipped next to nothing.
        miss = sign * (a["regime"]["mean"] - b["regime"]["mean"] - pair["regime"]["mean"])
        is_a = 1 - of_b >= FEW_SKIPPED if miss < 0 else 1 - of_a < FEW_SKIPPED
        blame = conflict * max(on_a, on_b)
        _suspect(state.models[first], second, against_a * on_a + (blame if is_a else 0.0))
        _suspect(state.models[second], first, against_b * on_b + (0.0 if is_a else blame))
        variance += conflict * max(1 - max(of_a, of_b) / FAIR_OVERLAP, 0.0) ** 2
        count = min(count, max(of_a, of_b) * min(a["regime"]["count"], b["regime"]["count"]))
    return float(variance / count) if count > 0 else math.inf


@inlined
def _conflict(pair: Record, a: Record, b: Record, luck: float) -> float:
    """How far a gap lies from the difference of its models, in squared errors beyond chance.

    Regimes are compared, not blends, since one spike cannot move those by more than their error.
    """
    miss = a["mean"] - b["mean"] - pair["mean"]
    chance = a["error"] + b["error"] + pair["error"] + luck
    return max(float(miss * miss / chance) - BY_CHANCE, 0.0) if chance > 0 else 0.0


@inlined
def _untested(pair: Record, own: Record) -> float:
    """The conflict to assume of a model whose few samples are all shared. None could show yet."""
    return _OVERRULED if pair["regime"]["count"] == own["regime"]["count"] < TOO_FEW else 0.0


@inlined
def _blame(pair: Record, own: Record, of_own: float, of_other: float) -> float:
    """How much of a conflict is due to a model's skipping samples that the other one scored."""
    # What is hard for a far noisier model says little about this one.
    alike = _variance(own) / (_variance(own) + _variance(pair)) if _variance(pair) > 0 else 1.0
    return (1 - of_other) * min(of_own / FAIR_OVERLAP, 1.0) ** 4 * alike


@inlined
def _suspect(model: Record, witness: int, suspicion: float) -> None:
    if suspicion > model["suspicion"]:
        model["anchor"], model["suspicion"] = witness, suspicion


@inlined
def _wire(state: State, weights: Floats, pulls: Floats) -> None:
    """Pose the problem in departures from the own estimates, which an offset leaves alone."""
    unit = 1e250
    for index in range(len(state.series)):
        if 0 < state.series[index]["mean_variance"] < unit:
            unit = state.series[index]["mean_variance"]
    for second in range(len(weights) - 1):
        own = own_series(state, second)
        weights[second + 1, 0] = max(_weight(own, unit), _LEAST_SURE)
        pulls[second + 1, 0] = 0.0
        for first in range(second):
            pair = series_of(state, first, second)
            weight = _weight(pair, unit)
            apart = own_series(state, first)["estimate"]["value"] - own["estimate"]["value"]
            pull = weight * (apart - pair["estimate"]["value"]) if weight > 0 else 0.0
            weights[second + 1, first + 1], pulls[second + 1, first + 1] = weight, pull


@inlined
def _weight(series: Record, unit: float) -> float:
    return min(float(unit / series["mean_variance"]), _SUREST)


@inlined
def _publish(state: State, departures: Floats, sign: float) -> None:
    models = state.models
    for second in range(len(models)):
        own = own_series(state, second)
        if own["regime"]["count"] == 0:
            models[second]["value"] = math.nan
            continue
        value = own["estimate"]["value"] + departures[second + 1]
        low, high = own["regime"]["low"], own["regime"]["high"]
        if models[second]["anchor"] != second:
            # On what it skipped it may be worse than anything seen, unless that was 0/1.
            seen = own_series(state, models[second]["anchor"])["regime"]
            low, high = min(low, seen["low"]), max(high, seen["high"])
            if low != 0 or high != 1:
                low, high = (low, math.inf) if sign > 0 else (-math.inf, high)
        value = low if value < low else high if value > high else value
        # Make ties exact, so that rounding does not choose the best.
        for first in range(second):
            spread = min(own["estimate"]["spread"], own_series(state, first)["estimate"]["spread"])
            if abs(value - models[first]["value"]) <= ROUNDING * spread + _LAST_DIGITS * abs(value):
                value = models[first]["value"]
                break
        models[second]["value"] = value


@inlined
def _solve(weights: Floats, pulls: Floats) -> None:
    """Weighted least squares on differences, solved as a network of resistors.

    Node 0 is the ground, held at 0. For each node and each lower one, `weights` holds the weight of
    the claim that the first exceeds the second by some amount, and `pulls` holds weight × amount.
    This leaves each node's level in `pulls[0]`. Every node must have some weight to the ground.

    Removing a node joins its neighbours directly. Unlike Cholesky's method this never subtracts
    weights, so they may differ by any factor.
    """
    narrow_vectors()
    for node in range(len(weights) - 1, 0, -1):
        last, total = unsigned(node), 0.0
        for lower in range(node):
            total += weights[last, unsigned(lower)]
        per_total = weights[last, last] = 1 / total
        for upper in range(1, node):
            row = unsigned(upper)
            share, pull = weights[last, row] * per_total, pulls[last, row] * per_total
            for lower in range(upper if share > 0 else 0):
                column = unsigned(lower)
                weights[row, column] += share * weights[last, column]
                pulls[row, column] += share * pulls[last, column] - pull * weights[last, column]
    pulls[0, 0] = 0.0
    for node in range(1, len(weights)):
        row, total = unsigned(node), 0.0
        for lower in range(node):
            column = unsigned(lower)
            total += pulls[row, column] + weights[row, column] * pulls[0, column]
        pulls[0, row] = total * weights[row, row]
