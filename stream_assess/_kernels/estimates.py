"""Each series' estimate under the monitor's rule, worked out when first needed after a close."""

import math

from .interval import set_interval
from .jit import inlined, kernel
from .layout import BOUNDED, DESCRIBED, ROUNDING, STALE, Record, State, series_index
from .rules import close_by_rule, estimate_by_rule


@inlined
def _finish(estimate: Record, is_gap: bool) -> None:
    if estimate["samples"] == 0:
        estimate["window"] = 0
        estimate["value"] = estimate["low"] = estimate["high"] = math.nan
    elif is_gap and abs(estimate["value"]) <= ROUNDING * estimate["spread"]:
        estimate["value"] = 0.0


@inlined
def show_close_to_rule(state: State) -> None:
    close_by_rule(state.header[0]["rule"], (state,))
    for second in range(len(state.models)):
        for first in range(second + 1):
            series = state.series[series_index(first, second)]
            if series["freshness"] != STALE:
                _finish(series["estimate"], first != second)


@kernel
def _evaluate(state: State, first: int, second: int) -> None:
    index = series_index(first, second)
    series = state.series[index]
    series["freshness"] = DESCRIBED
    estimate_by_rule(state.header[0]["rule"], (state, index))
    _finish(series["estimate"], first != second)


@inlined
def estimate_of(state: State, first: int, second: int) -> Record:
    """A series' estimate, with its value up to date."""
    series = state.series[series_index(first, second)]
    if series["freshness"] == STALE:
        _evaluate(state, first, second)
    return series["estimate"]


@inlined
def value_all(state: State) -> None:
    for second in range(len(state.models)):
        for first in range(second + 1):
            estimate_of(state, first, second)


@inlined
def value_of(state: State, model: int) -> float:
    """A model's loss as it is reported."""
    if len(state.measures):
        return float(state.measures[model]["value"])
    if state.header[0]["pooled"]:
        return float(state.models[model]["value"])
    return float(estimate_of(state, model, model)["value"])


@inlined
def advantage(state: State, first: int, second: int) -> float:
    """By how much `first` is better than `second`; NaN if they cannot be compared."""
    if len(state.measures):
        lead: float = state.measures[second]["value"] - state.measures[first]["value"]
    elif state.header[0]["pooled"]:
        lead = state.models[second]["value"] - state.models[first]["value"]
    else:
        gap = estimate_of(state, first, second)["value"]
        lead = -gap if first < second else gap
    return float(lead * state.header[0]["sign"])


@kernel
def describe(state: State, first: int, second: int) -> None:
    """Bring the whole of a series' estimate up to date."""
    index = series_index(first, second)
    series = state.series[index]
    if series["freshness"] < DESCRIBED:
        _evaluate(state, first, second)
    if series["freshness"] < BOUNDED and series["estimate"]["samples"] > 0:
        set_interval(state, index, first != second)
    series["freshness"] = BOUNDED
