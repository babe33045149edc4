"""One value for each model, from its own estimate and those of its gaps to the others.

The values minimise Σ (value − own)²/doubt + Σ (difference of values − gap)²/doubt, where a series'
doubt is its variance over its number of samples. docs/window.md explains what adds to that.
"""

import math

from ..jit import inlined, kernel
from ..layout import ROUNDING, Floats, Record, Records, series_index
from .network import solve_network
from .sharing import overlap

BY_CHANCE = 4.0  # squared standard errors by which a pair may disagree with its two models
FAIR_OVERLAP = 0.25  # a pair that holds this much of one model's recent samples is not at fault
FEW_SKIPPED = 0.05  # of the other model's samples
TOO_FEW = 30  # samples to show whether a model chooses them
_OVERRULED = 1e18  # so that only its pairs have a say
_SUREST, _LEAST_SURE = 1e12, 1e-250  # weights, where the least doubt above 0 gets 1
_LAST_DIGITS = 2.0**-51


@kernel
def pool(models: Records, batch: Records, network: Floats, sign: float) -> None:
    """Set each model's `value` and `anchor`, and each series' `doubt`."""
    _doubt_series(models, batch, sign)
    _wire(batch, network[0], network[1])
    solve_network(network[0], network[1])
    _publish(models, batch, network[1, 0], sign)


@inlined
def _own(batch: Records, model: int) -> Record:
    return batch[series_index(model, model)]


@inlined
def _variance(series: Record) -> float:
    return float(series["estimate"]["spread"] ** 2)


@inlined
def _doubt_series(models: Records, batch: Records, sign: float) -> None:
    for model in range(len(models)):
        models[model]["anchor"], models[model]["suspicion"] = model, 0.0
    for second in range(len(models)):
        for first in range(second):
            pair = batch[series_index(first, second)]
            pair["doubt"] = math.inf
            if pair["recent"] > 0 and not (models[first]["silent"] or models[second]["silent"]):
                pair["doubt"] = _doubt_pair(models, batch, first, second, sign)
    for model in range(len(models)):
        own, suspicion = _own(batch, model), models[model]["suspicion"]
        count = own["regime"]["count"]
        own["doubt"] = (_variance(own) + suspicion) / count if count else math.inf
        if suspicion <= _variance(own):
            models[model]["anchor"] = model


@inlined
def _doubt_pair(models: Records, batch: Records, first: int, second: int, sign: float) -> float:
    """A pair's doubt. Also casts suspicion on a model that seems to choose its samples."""
    pair, a, b = batch[series_index(first, second)], _own(batch, first), _own(batch, second)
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
        _suspect(models[first], second, against_a * on_a + (blame if is_a else 0.0))
        _suspect(models[second], first, against_b * on_b + (0.0 if is_a else blame))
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
def _wire(batch: Records, weights: Floats, pulls: Floats) -> None:
    """Pose the problem in departures from the own estimates, which an offset leaves alone."""
    unit = 1e250
    for index in range(len(batch)):
        if 0 < batch[index]["doubt"] < unit:
            unit = batch[index]["doubt"]
    for second in range(len(weights) - 1):
        own = _own(batch, second)
        weights[second + 1, 0] = max(_weight(own, unit), _LEAST_SURE)
        pulls[second + 1, 0] = 0.0
        for first in range(second):
            pair = batch[series_index(first, second)]
            weight = _weight(pair, unit)
            apart = _own(batch, first)["estimate"]["value"] - own["estimate"]["value"]
            pull = weight * (apart - pair["estimate"]["value"]) if weight > 0 else 0.0
            weights[second + 1, first + 1], pulls[second + 1, first + 1] = weight, pull


@inlined
def _weight(series: Record, unit: float) -> float:
    return min(float(unit / series["doubt"]), _SUREST)


@inlined
def _publish(models: Records, batch: Records, departures: Floats, sign: float) -> None:
    for second in range(len(models)):
        own = _own(batch, second)
        if own["regime"]["count"] == 0:
            models[second]["value"] = math.nan
            continue
        value = own["estimate"]["value"] + departures[second + 1]
        low, high = own["regime"]["low"], own["regime"]["high"]
        if models[second]["anchor"] != second:
            # On what it skipped it may be worse than anything seen, unless that was 0/1.
            seen = _own(batch, models[second]["anchor"])["regime"]
            low, high = min(low, seen["low"]), max(high, seen["high"])
            if low != 0 or high != 1:
                low, high = (low, math.inf) if sign > 0 else (-math.inf, high)
        value = low if value < low else high if value > high else value
        # Make ties exact, so that rounding does not choose the best.
        for first in range(second):
            spread = min(own["estimate"]["spread"], _own(batch, first)["estimate"]["spread"])
            if abs(value - models[first]["value"]) <= ROUNDING * spread + _LAST_DIGITS * abs(value):
                value = models[first]["value"]
                break
        models[second]["value"] = value
