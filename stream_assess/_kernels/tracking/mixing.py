"""A blend's weights: the best ones over each of several spans, combined by their regrets."""

import math

from ..attendance import note_reach
from ..jit import inlined, kernel
from ..layout import HANDFUL, LARGEST_LOSS, Floats
from .quantiles import take_value
from .state import BLENDED, RESERVE, SPANS, TrackerState

_RIDGE = 0.7  # samples' worth of pull toward weights in inverse proportion to squared error
_LEAST_RIDGE, _LEAST_SQUARE = 1e-9, 1e-18  # shares of a model's own, and of all models'
_USUAL_FADE, _OWN_FADE = 0.98, 0.98
WILD = 100.0  # times both the usual error and the sample's smallest
_BENCHED = 8  # closes
# A sample with one prediction says nothing of how errors go together, and every blend would serve
# it alike. So that the better models lead under split traffic, it counts for this much of each
# model's own mean square.
_UNSHARED = 0.01


_TOLERANCE = 1e-9


@inlined
def _served_error(mixes: Floats, errors: Floats, present: Floats) -> float:
    total = weight = reserve_total = reserve_weight = 0.0
    for model in range(len(errors)):
        if present[model] > 0:
            total += mixes[BLENDED, model] * errors[model]
            weight += mixes[BLENDED, model]
            reserve_total += mixes[RESERVE, model] * errors[model]
            reserve_weight += mixes[RESERVE, model]
    return total / weight if weight > 0 else reserve_total / reserve_weight


@inlined
def _note_unshared(state: TrackerState, weight: float, error: float) -> None:
    for model in range(len(state.members)):
        member = state.members[model]
        own = member["squares"] / member["weight"] if member["weight"] else error * error
        state.products[BLENDED, model, model] += _UNSHARED * weight * own


@kernel
def take_errors(state: TrackerState, due: int) -> None:
    """Add the staged rows to the open period. `due` is the set of weights that was served."""
    mixer, products, errors = state.mixer[0], state.products[BLENDED], state.vectors[0]
    models, usual = len(errors), math.sqrt(mixer["usual"])
    for row in range(state.header[0]["staged"]):
        label, present, used = state.labels[row], state.vectors[1], state.vectors[2]
        weight, least, most, count = 0.0, math.inf, 0.0, 0
        for model in range(models):
            present[model] = state.stage[1, model, row]
            errors[model] = state.stage[0, model, row] - label
            if present[model] > 0:
                weight, size = present[model], abs(errors[model])
                least, most, count = min(least, size), max(most, size), count + 1
        if weight == 0:
            continue
        # An error in a probability is never wild, however rare. Nor is any before there is a usual.
        probability = most <= 1 and (label == 0 or label == 1)
        tame = probability or usual == 0
        limit = math.inf if tame else WILD * max(usual, least)
        if tame or least <= WILD * usual:
            seen = mixer["label_range"]
            seen[0] = min(seen[0], 0.0 if probability else label)
            seen[1] = max(seen[1], 1.0 if probability else label)
        for model in range(models):
            plausible = mixer["plausible"][0] <= state.stage[0, model, row] <= mixer["plausible"][1]
            used[model] = present[model] if plausible or abs(errors[model]) <= limit else 0.0
        served = _served_error(state.mixes[max(due, 0)], errors, used)
        take_value(state, min(abs(served), LARGEST_LOSS))
        served = min(max(served, -limit), limit)
        # Where all are wild the label is to blame, and the sample counts as a large one would.
        weight *= 1.0 if tame or least <= WILD * usual else (WILD * usual / least) ** 2
        for model in range(models):
            member = state.members[model]
            if present[model] == 0:  # its weight went to the others, so it erred as they did
                errors[model] = served
                continue
            note_reach(state, model)
            if abs(errors[model]) > limit:
                errors[model], member["benched"] = math.copysign(limit, errors[model]), _BENCHED + 1
            member["squares"] += weight * errors[model] ** 2
            member["weight"] += weight
        for first in range(models):
            for second in range(models):
                products[first, second] += weight * errors[first] * errors[second]
        if count == 1:
            _note_unshared(state, weight, served)
        mixer["weight"] += weight
        mixer["weight_squares"] += weight * weight
        mixer["squares"] += weight * served * served


@inlined
def _note_regrets(state: TrackerState, then: Floats, scale: float) -> None:
    """How much lower each span's weights would have made the squared error, to first order."""
    mixer, products, slopes = state.mixer[0], state.products[BLENDED], state.vectors[0]
    for model in range(len(slopes)):
        slopes[model] = 0.0
        for other in range(len(slopes)):
            slopes[model] += scale * products[model, other] * then[BLENDED, other]
    for span in range(BLENDED):
        regret = 0.0
        for model in range(len(slopes)):
            regret += slopes[model] * (then[BLENDED, model] - then[span, model])
        mixer["regret"][span] += regret
        mixer["regret_squares"][span] += min(regret * regret, 1e290)


@kernel
def show_errors(state: TrackerState, due: int) -> None:
    """Learn from the errors since the last close. `due` is the set that was served, or −1."""
    mixer, news, models = state.mixer[0], state.products[BLENDED], len(state.members)
    if mixer["weight"] == 0:
        return
    square, least = mixer["squares"] / mixer["weight"], math.inf
    for model in range(models):
        least = min(least, news[model, model] / mixer["weight"] or math.inf)
    if mixer["usual_weight"] == 0:  # equal weights say nothing of what a blend can do
        square = min(square, least)
    elif mixer["usual"] > 0:  # or one corrupt label would set it for thousands of periods
        square = min(square, WILD * WILD * mixer["usual"])
    mixer["usual_weight"] = mixer["usual_weight"] * _USUAL_FADE + 1
    mixer["usual"] += (square - mixer["usual"]) / mixer["usual_weight"]
    lowest, highest = mixer["label_range"][0], mixer["label_range"][1]
    if lowest <= highest and state.track[0]["count"] >= HANDFUL:
        slack = highest - lowest + WILD * math.sqrt(mixer["usual"])
        mixer["plausible"][0], mixer["plausible"][1] = lowest - slack, highest + slack
    # A stormy stretch counts for less, but not so little that rare large errors are forgiven.
    scale = 1 / math.sqrt(max(mixer["usual"], least / 100, 1e-160))
    if due >= 0:
        _note_regrets(state, state.mixes[due], scale)
    for span in range(BLENDED):
        fade, products = 1 - 1 / SPANS[span], state.products[span]
        mixer["weights"][span] = mixer["weights"][span] * fade + scale * mixer["weight"]
        squared = mixer["weights_squared"][span] * fade * fade
        mixer["weights_squared"][span] = squared + scale**2 * mixer["weight_squares"]
        for first in range(models):
            for second in range(models):
                products[first, second] *= fade
                products[first, second] += scale * news[first, second]
    for model in range(models):
        member = state.members[model]
        member["benched"] = max(member["benched"] - 1, 0)
        if member["weight"] > 1e-200:
            member["squares"] *= _OWN_FADE
            member["weight"] *= _OWN_FADE
        for other in range(models):
            news[model, other] = 0.0
    mixer["weight"] = mixer["weight_squares"] = mixer["squares"] = 0.0
    choose_weights(state)


@inlined
def _allow(state: TrackerState, span: float, allowed: Floats) -> bool:
    """Mark the models that have been scored within a span, and of those the least benched."""
    highest = 0.0
    for index in range(len(allowed)):
        model = state.models[index]
        known = model["scored_periods"] > 0 and model["missed_periods"] <= span
        standing = _BENCHED + 2 - state.members[index]["benched"]
        allowed[index] = standing if known and not model["silent"] else 0
        highest = max(highest, allowed[index])
    for index in range(len(allowed)):
        allowed[index] = allowed[index] == highest
    return highest > 0


@inlined
def _fit_span(state: TrackerState, span: int, allowed: Floats) -> None:
    mixer, products, ridged = state.mixer[0], state.products[span], state.products[-1]
    samples = mixer["weights"][span] ** 2 / mixer["weights_squared"][span]
    ridge = _RIDGE * math.sqrt(state.header[0]["horizon"]) / samples + _LEAST_RIDGE
    largest = 1e-250
    for model in range(len(allowed)):
        largest = max(largest, products[model, model] * allowed[model])
    scale = 1 / largest
    for first in range(len(allowed)):
        for second in range(len(allowed)):
            ridged[first, second] = products[first, second] * scale
        ridged[first, first] = ridged[first, first] * (1 + ridge) + _LEAST_SQUARE
    _least_squares(ridged, allowed, state.mixes[0, span], state.products[-2], state.vectors)


@inlined
def _set_reserve(state: TrackerState, reserve: Floats) -> None:
    """In inverse proportion to the square of each model's recent mean square, and never 0."""
    least = math.inf
    for model in range(len(reserve)):
        member = state.members[model]
        reserve[model] = member["squares"] / member["weight"] if member["weight"] else math.inf
        least = min(least, reserve[model])
    for model in range(len(reserve)):
        share = least / reserve[model] if reserve[model] > least else 1.0
        reserve[model] = max(share * share, 1e-100)


@kernel
def choose_weights(state: TrackerState) -> None:
    """Fit each span, and combine them by Gaillard, Stoltz and van Erven's MLpol."""
    mixer, now, allowed, says = state.mixer[0], state.mixes[0], state.vectors[2], 0.0
    blended, even = now[BLENDED], state.vectors[3]
    _set_reserve(state, now[RESERVE])
    for model in range(len(blended)):
        blended[model] = even[model] = 0.0
    for span in range(BLENDED):
        if _allow(state, SPANS[span], allowed) and mixer["weights_squared"][span] > 0:
            _fit_span(state, span, allowed)
        say = max(mixer["regret"][span], 0.0) / (mixer["regret_squares"][span] + 1e-290)
        says += say
        for model in range(len(blended)):
            blended[model] += say * now[span, model]
            even[model] += now[span, model] / BLENDED
    for model in range(len(blended)):
        blended[model] = blended[model] / says if says > 0 else even[model]


@inlined
def _solve_among(products: Floats, chosen: Floats, count: int, lower: Floats, out: Floats) -> None:
    """Solve G·out = 1 among the chosen models. `lower` takes G's factors L·D·L'."""
    for row in range(count):
        line, remainder = products[int(chosen[row])], 1.0
        for column in range(row + 1):
            entry = line[int(chosen[column])]
            for earlier in range(column):
                entry -= lower[earlier, row] * lower[column, earlier]
            if column < row:  # L·D goes above the diagonal, L below it, and 1/D on it
                lower[column, row], lower[row, column] = entry, entry * lower[column, column]
                remainder -= lower[row, column] * out[column]
            else:
                lower[row, row] = 1 / max(entry, _TOLERANCE * line[int(chosen[row])] / 2)
        out[row] = remainder
    for row in range(count - 1, -1, -1):
        out[row] *= lower[row, row]
        for later in range(row + 1, count):
            out[row] -= lower[later, row] * out[later]


@inlined
def _step_toward(target: Floats, chosen: Floats, count: int, weights: Floats) -> int:
    """Go as far as no weight falls below 0, and return how many models are still chosen."""
    reach, blocking = 1.0, -1
    for place in range(count):
        weight = weights[int(chosen[place])]
        if target[place] <= 0 and weight <= reach * (weight - target[place]):
            reach, blocking = weight / (weight - target[place]) if weight else 0.0, place
    for place in range(count):
        weight = weights[int(chosen[place])]
        moved = target[place] if blocking < 0 else weight + reach * (target[place] - weight)
        weights[int(chosen[place])] = 0.0 if place == blocking else max(moved, 0.0)
    if blocking >= 0:
        chosen[blocking] = chosen[count - 1]
    return count - (blocking >= 0)


@kernel
def _least_squares(
    products: Floats, allowed: Floats, weights: Floats, lower: Floats, vectors: Floats
) -> None:
    """Move `weights` to the best ones among the `allowed` models, of which there must be one.

    With G the products of the errors, they are v / Σv for the v ≥ 0 that minimises ½v'Gv − Σv. That
    is found by Lawson and Hanson's active sets, from the last answer, which seldom moves far.
    """
    chosen, target, count, models = vectors[0], vectors[1], 0, len(weights)
    for model in range(models):
        weights[model] *= allowed[model]
        chosen[count] = model
        count += weights[model] > 0
    for _ in range(4 * models):  # rounding could make it cycle
        _solve_among(products, chosen, count, lower, target)
        before, count = count, _step_toward(target, chosen, count, weights)
        if count < before:
            continue
        steepest, entrant = _TOLERANCE, -1
        for model in range(models):
            if allowed[model] and weights[model] == 0:
                slope = 1.0
                for other in range(models):
                    slope -= products[model, other] * weights[other]
                if slope > steepest:
                    steepest, entrant = slope, model
        if entrant < 0 or count == models:
            break
        chosen[count], count = entrant, count + 1
    total = 0.0
    for model in range(models):
        total += weights[model]
    for model in range(models):
        weights[model] /= total
