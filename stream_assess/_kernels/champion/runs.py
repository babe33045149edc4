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
    """Learn from the swing to a full run. Correlation has `explained` a swing of so much."""
    length, mean = runs["periods"], runs["total"] / runs["size"]
    variance = (runs["steps"] + runs["last_steps"]) / (2 * length)
    if runs["last_size"] > 0 and variance > 0:
        swing = (mean - runs["last_mean"]) ** 2 / (1 / runs["size"] + 1 / runs["last_size"])
        _note_swing(runs, swing / variance * (1 - 1.5 / length))  # the variance is an estimate
    if runs["seen"] > 2:
        runs["error"], runs["explained"] = math.sqrt(2 / (runs["seen"] - 2)), explained
    runs["last_size"], runs["last_mean"], runs["last_steps"] = runs["size"], mean, runs["steps"]
    runs["periods"] = runs["size"] = runs["total"] = runs["steps"] = 0.0


@inlined
def break_runs(runs: Record) -> None:
    """Compare no later run with an earlier one."""
    runs["periods"] = runs["size"] = runs["total"] = runs["steps"] = runs["last_size"] = 0.0
    runs["swings"][0] = runs["swings"][1] = 0.0


@inlined
def slow_persistence(runs: Record, length: int, errors: float) -> float:
    """The long-run variance over that of the steps, from the usual swing less some errors."""
    usual: float = runs["usual"] / (1 + errors * runs["error"])
    if usual <= runs["explained"]:
        return usual
    # Noise that has grown with the length of a run is taken to go on growing.
    return usual * min(float(usual / runs["explained"]) ** 2, length / 2)


@inlined
def _note_swing(runs: Record, swing: float) -> None:
    # One change of level moves two swings in a row, and so never both this and the last but one.
    # The first few are held tighter, or that change would be most of their mean.
    limit = min(runs["seen"], LARGEST_SWING) * max(runs["swings"][1], runs["usual"], 1.0)
    runs["swings"][1], runs["swings"][0] = runs["swings"][0], swing
    runs["seen"] = min(runs["seen"] + 1, LONG_MEMORY + 2)
    if runs["seen"] > 2:
        runs["usual"] += (min(swing, limit) - runs["usual"]) / (runs["seen"] - 2)
