"""Slow noise, which neighbouring periods hardly show, seen between the means of runs of them.

A *swing* is the squared step from one run's mean to the next, over what the steps within the two
would lead one to expect. It is about 1 for independent periods, whatever their scale or spikes.
"""

import math

from ..jit import inlined, kernel
from ..layout import Record
from .clues import Clue

LONG_MEMORY = 128  # runs
LARGEST_SWING = 6.0  # times the usual


@inlined
def extend_run(runs: Record, length: int, clue: Clue, step: float) -> bool:
    """Add a period and the squared step to it. Returns whether the run is full."""
    runs["periods"] += 1
    runs["size"] += clue.size
    runs["total"] += clue.size * clue.value
    runs["steps"] += step
    return bool(runs["periods"] >= length)


@kernel
def end_run(runs: Record, explained: float) -> None:
    """Judge the long-run variance again, of which correlation has `explained` so much."""
    length, mean = runs["periods"], runs["total"] / runs["size"]
    variance = (runs["steps"] + runs["last_steps"]) / (2 * length)
    if runs["last_size"] > 0 and variance > 0:
        swing = (mean - runs["last_mean"]) ** 2 / (1 / runs["size"] + 1 / runs["last_size"])
        _note_swing(runs, swing / variance * (1 - 1.5 / length))  # the variance is an estimate
    if runs["seen"] > 2:
        usual = runs["usual"] / (1 + math.sqrt(0.5 / (runs["seen"] - 2)))  # half a standard error
        # Noise that has grown with the length of a run is taken to go on growing.
        runs["persistence"] = usual * min(max(usual / explained, 1.0) ** 2, length / 2)
    runs["last_size"], runs["last_mean"], runs["last_steps"] = runs["size"], mean, runs["steps"]
    runs["periods"] = runs["size"] = runs["total"] = runs["steps"] = 0.0


@inlined
def _note_swing(runs: Record, swing: float) -> None:
    # One change of level moves two swings in a row, and so never both this and the last but one.
    # The first few are held tighter, or that change would be most of their mean.
    limit = min(runs["seen"], LARGEST_SWING) * max(runs["swings"][1], runs["usual"], 1.0)
    runs["swings"][1], runs["swings"][0] = runs["swings"][0], swing
    runs["seen"] = min(runs["seen"] + 1, LONG_MEMORY + 2)
    if runs["seen"] > 2:
        runs["usual"] += (min(swing, limit) - runs["usual"]) / (runs["seen"] - 2)
