"""Evidence counted again from history, when most samples are late.

Late samples arrive with those from before a change mixed in among those from after it, and any
number of periods' worth may come between two closes. History has them in their proper order.
"""

import math

from ..jit import inlined, kernel
from ..layout import MOST_WINDOWS, UNLIMITED, Record, State, series_index
from ..stats import load
from .clues import Clue, is_split, no_clue, plain_clue, split_clue
from .evidence import weigh, withdraw
from .noise import LATELY

BLOCK_DISCOUNT = 0.5  # history has only a handful of large blocks, so their variance is rough
_MEAN_OF_LESSER = 1 - 2 / math.pi  # of two squared standard normals


@inlined
def _oldest(header: Record) -> int:
    return int(header["blocks"] - min(header["blocks"], header["limit"], MOST_WINDOWS))


@inlined
def _block_clue(state: State, position: int, model: int, other: int) -> Clue:
    block = state.summaries[state.blocks[position]["slot"]]
    first, second = min(model, other), max(model, other)
    pairing = state.series[series_index(first, second)]["pairing"]
    if is_split(pairing):
        own, others = block[series_index(first, first)], block[series_index(second, second)]
        return split_clue(load(own), load(others), pairing["centre"])
    centre = state.header[0]["tolerance"] if first == second else 0.0
    return plain_clue(load(block[series_index(first, second)]), centre)


@inlined
def _block_variance(state: State, model: int, other: int, least_size: float) -> float:
    """The variance of one sample, from the steps between blocks of some size."""
    total = last_step = step_before = 0.0
    last, steps = no_clue(), 0
    for position in range(_oldest(state.header[0]), state.header[0]["blocks"]):
        clue = _block_clue(state, position, model, other)
        if clue.size == 0 or clue.size < least_size:
            continue
        if last.size > 0:
            step = (clue.value - last.value) ** 2 / (1 / clue.size + 1 / last.size)
            total += min(step, step_before)  # which one change of level leaves as it was
            step_before, last_step, steps = last_step, step, steps + 1
        last = clue
    return total / max(steps - 2, 1) / _MEAN_OF_LESSER


@kernel
def recount(
    state: State, model: int, other: int, direction: float, margin: float, since: int
) -> float:
    """The evidence in a series' newest blocks, leaving out those before the last event.

    Also learns of the periods' shocks, which the mixing of late samples hides from the news.
    """
    noise, evidence = state.series[series_index(model, other)]["noise"], 0.0
    variance = _block_variance(state, model, other, noise["usual_size"] / 2)
    noise["between_blocks"] += (BLOCK_DISCOUNT * variance - noise["between_blocks"]) / LATELY
    withdraw(state.recount)
    for position in range(_oldest(state.header[0]), state.header[0]["blocks"]):
        block, clue = state.blocks[position], _block_clue(state, position, model, other)
        if clue.size > 0 and block["first_key"] + UNLIMITED >= since:
            evidence = weigh(state.recount, noise, clue, direction, margin, float(block["periods"]))
    return evidence
