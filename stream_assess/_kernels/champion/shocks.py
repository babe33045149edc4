"""Whether periods stray further than the spread of their own samples explains.

Only the excess, a *shock*, can last from one period to the next. Periods that show none may be
taken as independent until they prove otherwise. A real change strays too, but only to one side of
the recent level, so each side has its own record and a change is judged by the other's.
"""

import math

from ..jit import inlined, kernel
from ..layout import Record
from .clues import Clue

LEVEL_MEMORY, SIDE_MEMORY = 16, 128  # periods
JUMP = 16.0  # times the usual squared step: four standard deviations
TRUSTED_AFTER = 30  # periods; fewer could hide a large shock
SIDE_SLACK, STEP_SLACK = 1.0, 2.5  # over √periods, the excess that is put down to chance
FULL_CAUTION = 1 / 3  # of the variance in shocks


@kernel
def note_shock(noise: Record, clue: Clue, variance: float) -> None:
    """Squares are kept as multiples of the steps' `variance`, so that no scale outweighs others."""
    offset, settled = clue.value - noise["level"], noise["settled"]
    if settled > 0 and variance > 0:
        side = noise["above"] if offset > 0 else noise["below"]
        square = offset * offset * clue.size * settled / (settled + 1)
        side["periods"] = min(side["periods"] + 1, SIDE_MEMORY)
        side["squares"] += (min(square / variance, JUMP) - side["squares"]) / side["periods"]
        side["within"] += (min(clue.within / variance, JUMP) - side["within"]) / side["periods"]
    noise["settled"] = 1 if noise["jumped"] else min(settled + 1, LEVEL_MEMORY)
    noise["level"] += offset / noise["settled"]


@inlined
def _shock_share(squares: float, within: float, slack: float, periods: float) -> float:
    return 1 - within * (1 + slack / math.sqrt(periods)) / squares if squares > 0 else 1.0


@inlined
def caution_of(noise: Record, direction: float) -> float:
    """From 0, if no shocks are seen, to 1, if they are plain or the periods cannot show them."""
    side = noise["below"] if direction > 0 else noise["above"]
    if side["within"] == 0 or noise["periods"] < TRUSTED_AFTER:
        return 1.0
    recent, older = noise["recent"], noise["older"]
    steps, within = recent["steps"] + older["steps"], recent["within"] + older["within"]
    share = max(
        _shock_share(side["squares"], side["within"], SIDE_SLACK, side["periods"]),
        _shock_share(steps, within, STEP_SLACK, recent["periods"] + older["periods"]),
    )
    return min(max(share / FULL_CAUTION, 0.0), 1.0)


@inlined
def forget_side(noise: Record, direction: float) -> None:
    """Start the level afresh, and give the side that it moved to the other's record."""
    moved = noise["above"] if direction > 0 else noise["below"]
    other = noise["below"] if direction > 0 else noise["above"]
    moved["periods"], moved["squares"] = other["periods"], other["squares"]
    moved["within"], noise["settled"] = other["within"], 0.0
