"""Barring the models that clearly break a limit on a further measure or metric.

That is tracked by a follower, whose `tolerance` is the limit. It closes before its leader.
"""

import math

from .estimates import value_of
from .jit import inlined, kernel
from .knockout import decide
from .pinning import whole_of
from .reported import reported
from .state import State

FIRST_LOOK = 1.96  # standard errors, which is as far as an interval reaches
LATER_LOOKS = 6.0  # times log log of the periods, that their square grows by


@inlined
def _breaks(state: State, model: int) -> bool:
    """A bar is lifted once the value is back within the limit."""
    header = state.header[0]
    excess = header["sign"] * (value_of(state, model) - header["tolerance"])
    if not excess > 0:
        return False
    if state.models[model]["exceeding"] and not header["exhaustive"]:
        return True
    whole = whole_of(state) if len(state.seats) else state
    if header["pooled"] and whole.models[model]["exceeding"]:  # a segment need not prove it again
        return True
    found = reported(state, model, model)
    reach = found.value - found.low if header["sign"] > 0 else found.high - found.value
    looks = 1 if header["exhaustive"] else header["periods"]
    errors = math.sqrt(FIRST_LOOK**2 + LATER_LOOKS * math.log(1 + math.log(looks)))
    return bool(excess > reach * errors / FIRST_LOOK)


@kernel
def review_limit(state: State) -> None:
    decide(state)
    bit = state.header[0]["limit_bit"]
    for model in range(len(state.models)):
        state.models[model]["exceeding"] = broken = _breaks(state, model)
        leading = state.leading[model]
        leading["breaks"] = leading["breaks"] | bit if broken else leading["breaks"] & ~bit
