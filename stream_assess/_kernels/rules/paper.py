"""The adaptive rolling window of Han, Huang and Wang."""

import math

from ..jit import inlined, kernel, unsigned
from ..layout import ROUNDING
from ..state import State
from ..stats import Stats, effective_size, load, merge, nothing, variance

COARSENED = False


@inlined
def estimate(state: State, index: int) -> None:
    walk_windows(state, index, True)


@inlined
def _noise(window: Stats, log_term: float, bound: float) -> float:
    """The paper's V, arranged to need few divisions."""
    size = effective_size(window)
    if window.count == 1 or size <= 1:
        return bound
    sampling = math.sqrt(window.squares * 2 * log_term / (window.weight * (size - 1)))
    return sampling + 8 * bound * log_term / (3 * (size - 1)) if bound else sampling


@kernel
def walk_windows(state: State, series: int, adaptive: bool) -> None:
    """Set a series' estimate from the window with the least error, or else from the longest."""
    header, estimate = state.header[0], state.series[series]["estimate"]
    delta, bound = header["options"][0], header["options"][1]
    log_term = math.log(2) - math.log(delta)
    blocks, history = state.blocks[: header["blocks"]], state.summaries[:, series]
    window = chosen = nothing()
    # B(k) compares window k with every shorter one, but only two of them can give the maximum.
    lowest_top, highest_bottom = math.inf, -math.inf
    least_error = math.inf
    for periods in range(1, min(len(blocks), header["limit"]) + 1):
        block = load(history[unsigned(blocks[unsigned(len(blocks) - periods)]["slot"])])
        if block.count == 0:
            continue
        window = merge(window, block)
        noise = _noise(window, log_term, bound)
        top, bottom = window.mean + noise, window.mean - noise
        lowest_top, highest_bottom = min(lowest_top, top), max(highest_bottom, bottom)
        bias = max(0.0, bottom - lowest_top, highest_bottom - top)
        if not adaptive or bias + noise < least_error * (1 - ROUNDING):
            least_error, chosen = bias + noise, window
            estimate["window"], estimate["bias"], estimate["noise"] = periods, bias, noise
        if periods <= len(state.curve):
            candidate = state.curve[periods - 1]
            candidate["window"], candidate["mean"] = periods, window.mean
            candidate["bias"], candidate["noise"] = bias, noise
    estimate["samples"] = chosen.count
    if chosen.count > 0:
        if estimate["window"] <= len(state.curve):
            state.curve[estimate["window"] - 1]["weight"] = 1.0
        estimate["value"] = estimate["centre"] = chosen.mean
        estimate["spread"], estimate["size"] = math.sqrt(variance(chosen)), effective_size(chosen)
