"""Barring the models that clearly break a limit on a further measure or metric.

That is tracked by a follower, whose `tolerance` is the limit. It closes before its leader.
"""

import math

from .attendance import MORE_FAILURES
from .estimates import value_of
from .jit import inlined, kernel
from .knockout import decide
from .pinning import whole_of
from .reported import reported
from .state import State
from .stats import NORMAL

LATER_LOOKS = 6.0  # times log log of the periods, that the squared standard errors grow by


@inlined
def _excess(state: State, model: int) -> float:
    """How far its value lies beyond the limit. A measure that is often infinite has no mean."""
    header, own = state.header[0], state.models[model]
    often = max(MORE_FAILURES * own["recent_scored"], 1)
    own["failing"] = header["measure"] > 0 and own["recent_failed"] > often
    if own["failing"]:
        return math.inf
    return float(header["sign"] * (value_of(state, model) - header["tolerance"]))


@inlined
def _is_clear(state: State, model: int, excess: float) -> bool:
    """Once it has been, it stays so until the value is back within the limit."""
    header = state.header[0]
    if excess == math.inf:
        return True
    if state.models[model]["exceeding"] and not header["exhaustive"]:
        return True
    whole = whole_of(state) if len(state.seats) else state
    if header["pooled"] and whole.models[model]["exceeding"]:  # a segment need not prove it again
        return True
    found = reported(state, model, model)
    reach = found.value - found.low if header["sign"] > 0 else found.high - found.value
    looks = 1 if header["exhaustive"] else header["periods"]
    errors = math.sqrt(NORMAL**2 + LATER_LOOKS * math.log(1 + math.log(looks)))
    return bool(excess > reach * errors / NORMAL)


@kernel
def review_limit(state: State) -> None:
    decide(state)
    bit = state.header[0]["limit_bit"]
    for model in range(len(state.models)):
        excess, leading = _excess(state, model), state.leading[model]
        broken = state.models[model]["exceeding"] = excess > 0 and _is_clear(state, model, excess)
        leading["strains"] = leading["strains"] & ~bit | bit * (excess > 0)
        leading["breaks"] = leading["breaks"] & ~bit | bit * broken
