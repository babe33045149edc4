"""The single-elimination tournament that names the best model."""

from .estimates import advantage, estimate_of
from .jit import inlined, kernel
from .layout import ROUNDING, Record, State


@inlined
def ranks_above(own: Record, others: Record, sign: float) -> bool:
    """Whether one model's estimate is better than another's, rounding aside."""
    lead = (others["value"] - own["value"]) * sign
    return bool(lead > ROUNDING * min(own["spread"], others["spread"]))


@inlined
def _seed(state: State) -> int:
    """List the eligible models in `seeds`, best first, and return how many there are."""
    entrants = 0
    for model in range(len(state.models)):
        own = estimate_of(state, model, model)
        if own["samples"] == 0 or state.models[model]["silent"]:
            continue
        place = entrants
        while place > 0:
            other = state.seeds[place - 1]
            if not ranks_above(own, estimate_of(state, other, other), state.header[0]["sign"]):
                break
            state.seeds[place] = other
            place -= 1
        state.seeds[place] = model
        entrants += 1
    return entrants


@kernel
def decide(state: State) -> None:
    """Play the tournament, unless it has been played since the last close."""
    header, seeds = state.header[0], state.seeds
    if header["decided"]:
        return
    left = _seed(state)
    played = round_number = 0
    while left > 1:
        round_number += 1
        bye = left % 2  # for the top seed
        for place in range(bye, bye + left // 2):
            first, second = seeds[place], seeds[left - 1 + bye - place]
            if advantage(state, second, first) > 0:
                seeds[place] = second
            match = state.bracket[played]
            match["round"], match["winner"] = round_number, seeds[place]
            match["first"], match["second"] = first, second
            played += 1
        left = bye + left // 2
    if left:  # with no entrant, the last winner stands
        header["best"] = seeds[0]
    header["matches"], header["decided"] = played, 1
