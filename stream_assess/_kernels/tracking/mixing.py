"""A blend's weights: the best ones over each of several spans, combined by their regrets."""

import math

from ..attendance import note_reach
from ..jit import inlined, kernel
from ..layout import HANDFUL, LARGEST_LOSS, STAGE_ROWS, Floats
from .panel import add_products, serve_series, show_series
from .quantiles import take_value
from .simplex import fit, served_error
from .state import BLENDED, RESERVE, SPANS, WILD, TrackerState

_USUAL_FADE, _OWN_FADE = 0.98, 0.98
_BENCHED = 8  # closes
# A sample with one prediction says nothing of how errors go together, and every blend would serve
# it alike. So that the better models lead under split traffic, it counts for this much of each
# model's own mean square.
_UNSHARED = 0.01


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
    models, usual, then = len(errors), math.sqrt(mixer["usual"]), state.mixes[max(due, 0)]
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
        number = int(state.labels[STAGE_ROWS + row])
        if len(state.parts):
            usual = math.sqrt(state.parts[number]["square"])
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
        if len(state.parts):  # its errors come back bounded, so one series benches no model
            served, limit = serve_series(state, number, due, label, weight), math.inf
        else:
            served = served_error(then[BLENDED], then[RESERVE], errors, used)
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
        add_products(products, errors, weight)
        if len(state.parts):
            add_products(state.part_products[number, -1], errors, weight)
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
    if len(state.parts):
        _allow(state, math.inf, state.vectors[2])
        show_series(state, state.vectors[2])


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
            samples = mixer["weights"][span] ** 2 / mixer["weights_squared"][span]
            fit(state, state.products[span], samples, allowed, now[span])
        say = max(mixer["regret"][span], 0.0) / (mixer["regret_squares"][span] + 1e-290)
        says += say
        for model in range(len(blended)):
            blended[model] += say * now[span, model]
            even[model] += now[span, model] / BLENDED
    for model in range(len(blended)):
        blended[model] = blended[model] / says if says > 0 else even[model]
