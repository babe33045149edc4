"""The single-elimination tournament that names the best model."""

import math

from .attendance import is_out
from .borrowing import borrow
from .estimates import advantage, estimate_of, value_all
from .jit import inlined, kernel
from .layout import ROUNDING
from .pinning import borrows, whole_of
from .pooling import pool
from .state import State, has_metric


@inlined
def _ranks_above(state: State, model: int, other: int) -> bool:
    """Whether one model's loss is better than another's, rounding aside."""
    if state.header[0]["pooled"] or has_metric(state):
        return advantage(state, model, other) > 0
    own, others = estimate_of(state, model, model), estimate_of(state, other, other)
    lead = (others["value"] - own["value"]) * state.header[0]["sign"]
    return bool(lead > ROUNDING * min(own["spread"], others["spread"]))


@inlined
def is_seeded_before(state: State, model: int, other: int) -> bool:
    if state.models[model]["rank"] < state.models[other]["rank"]:
        return not _ranks_above(state, other, model)
    return _ranks_above(state, model, other)


@kernel
def _seed(state: State, limited: bool) -> int:
    """List the eligible models in `seeds`, best first, and return how many there are."""
    entrants = 0
    for model in range(len(state.models)):
        own = estimate_of(state, model, model)
        if own["samples"] == 0 or is_out(state.models[model]):
            continue
        if limited and state.models[model]["breaks"]:
            continue
        if has_metric(state) and math.isnan(state.measures[model]["value"]):
            continue
        place, end = 0, entrants
        while place < end:
            middle = (place + end) // 2
            before = is_seeded_before(state, model, state.seeds[middle])
            place, end = (place, middle) if before else (middle + 1, end)
        for later in range(entrants, place, -1):
            state.seeds[later] = state.seeds[later - 1]
        state.seeds[place] = model
        entrants += 1
    return entrants


@inlined
def is_decided_at_every_close(state: State) -> bool:
    """Otherwise a batch is decided once, at its end, and the lead cannot be dated."""
    return bool(state.header[0]["pooled"] or len(state.trace) or has_metric(state))


@kernel
def decide(state: State) -> None:
    """Play the tournament, unless it has been played since the last close."""
    header, seeds = state.header[0], state.seeds
    lent = whole_of(state).header[0]["decisions"] if borrows(state) else header["decisions"]
    if header["decided"] and header["decisions"] == lent:
        return
    if header["pooled"]:
        value_all(state)
        pool(state)
    if borrows(state):
        borrow(state)
    left = _seed(state, True) or _seed(state, False)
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
        if header["exhaustive"] and not header["incumbent"]:
            header["champion"] = seeds[0]
        if not header["borrows"] or len(state.models) == 1:  # else only a close dates it
            date_lead(state)
    header["matches"], header["decided"] = played, 1
    header["decisions"] = lent + (not borrows(state))


@inlined
def date_lead(state: State) -> None:
    header = state.header[0]
    if header["exhaustive"] or not is_decided_at_every_close(state):
        header["best_since"] = 0
    elif header["best"] != header["leader"] or header["best_since"] == 0:
        header["best_since"], header["best_since_time"] = header["periods"], header["last_time"]
    header["leader"] = header["best"]
