"""Taking many segments through the whole's rows and closes, in one call from Python.

Each loop stops where a segment needs Python, which sees to that one and then has the loop go on.
"""

from collections.abc import Callable

from .jit import inlined
from .layout import Floats, Integers
from .pinning import state_at
from .state import State
from .stepping import CLOSE, WAIT, run_end

SPARE_SLOTS = 2  # for the period being added, and for late rows still on the stage
_Step = Callable[..., tuple[int, bool]]


@inlined
def _is_ready(segment: State, whole: State) -> bool:
    header, slots = segment.header[0], len(segment.blocks)
    roomy = slots - header["blocks"] > SPARE_SLOTS or slots > header["limit"]
    return bool(roomy and header["horizon"] == whole.header[0]["horizon"])


@inlined
def hand_out(
    whole: State,
    losses: Floats,
    weights: Floats,
    routes: Integers,
    times: Integers,
    start: int,
    stop: int,
    step: _Step,
) -> int:
    """`routes` are every row's segment, and then every row's key. Gives the row that it got to."""
    numbers, keys, row = routes[: len(routes) // 2], routes[len(routes) // 2 :], start
    while row < stop:
        end, seat = run_end(keys, row, run_end(numbers, row, stop)), whole.seats[numbers[row]]
        if numbers[row]:
            seat["open"], segment = 1, state_at(whole, seat["pin"])
            if not _is_ready(segment, whole):
                return row
            end, collect = step(segment, losses, weights, keys, times, row, end, WAIT)
            if collect:  # at a close or a drain, which come before a row is staged
                return end
        row = end
    return stop


@inlined
def close_seats(
    whole: State,
    losses: Floats,
    weights: Floats,
    keys: Integers,
    start: int,
    stop: int,
    step: _Step,
) -> int:
    """Close those that have rows. Gives the seat that it got to."""
    for number in range(start, stop):
        seat = whole.seats[number]
        if seat["open"]:
            seat["open"], segment = 0, state_at(whole, seat["pin"])
            if not _is_ready(segment, whole):
                return number
            if step(segment, losses, weights, keys, keys, 0, 0, CLOSE)[1]:
                return number
    return stop
