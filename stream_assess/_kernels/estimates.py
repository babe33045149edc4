"""Each series' estimate under the monitor's rule, worked out when first needed after a close."""

import math

from .comparisons import ENOUGH_SHARED, is_gap
from .interval import set_interval
from .jit import inlined, kernel
from .layout import ROUNDING, Record
from .pinning import borrows
from .rules import close_by_rule, estimate_by_rule
from .state import BOUNDED, DESCRIBED, STALE, State, has_metric, series_index


@inlined
def _finish(estimate: Record, of_gap: bool) -> None:
    if estimate["samples"] == 0:
        estimate["window"] = 0
        estimate["value"] = estimate["low"] = estimate["high"] = math.nan
    elif of_gap and abs(estimate["value"]) <= ROUNDING * estimate["spread"]:
        estimate["value"] = 0.0


@inlined
def show_close_to_rule(state: State) -> None:
    close_by_rule(state.header[0]["rule"], (state,))
    for index in range(len(state.series)):
        if state.series[index]["freshness"] != STALE:
            _finish(state.series[index]["estimate"], is_gap(state.comparisons[index]))


@kernel
def evaluate(state: State, index: int) -> None:
    series = state.series[index]
    series["freshness"] = DESCRIBED
    estimate_by_rule(state.header[0]["rule"], (state, index))
    _finish(series["estimate"], is_gap(state.comparisons[index]))


@inlined
def estimate_of(state: State, first: int, second: int) -> Record:
    """A series' estimate, with its value up to date."""
    index = series_index(state, first, second)
    if state.series[index]["freshness"] == STALE:
        evaluate(state, index)
    return state.series[index]["estimate"]


@inlined
def value_all(state: State) -> None:
    for index in range(len(state.series)):
        if state.series[index]["freshness"] == STALE:
            evaluate(state, index)


@inlined
def value_of(state: State, model: int) -> float:
    """A model's loss as it is reported."""
    return float(state.models[model]["answer"]) if borrows(state) else unborrowed(state, model)


@inlined
def is_pooled_as_loss(state: State) -> bool:
    """So is a mean error of forecasts, among which pairs choose better than shared weights do."""
    header = state.header[0]
    of_forecasts = header["mean_error"] and header["overlap"]
    return bool(header["pooled"] and (of_forecasts or not has_metric(state)))


@inlined
def unborrowed(state: State, model: int) -> float:
    if is_pooled_as_loss(state):
        value: float = state.models[model]["value"]
        return math.sqrt(max(value, 0.0)) if state.header[0]["root"] else value
    if has_metric(state):
        return float(state.measures[model]["value"])
    return float(estimate_of(state, model, model)["value"])


@inlined
def are_apart(state: State, first: int, second: int) -> bool:
    """Whether all history counts, and the two share too little of it to be compared as a pair."""
    if not state.header[0]["exhaustive"]:
        return False
    a = estimate_of(state, first, first)["samples"]
    b = estimate_of(state, second, second)["samples"]
    return bool(estimate_of(state, first, second)["samples"] < ENOUGH_SHARED * min(a, b))


@inlined
def advantage(state: State, first: int, second: int) -> float:
    """By how much `first` is better than `second`; NaN if they cannot be compared."""
    if has_metric(state) or state.header[0]["pooled"]:
        lead = value_of(state, second) - value_of(state, first)
    elif are_apart(state, first, second):
        lead = math.nan
    else:
        gap = estimate_of(state, first, second)["value"]
        lead = -gap if first < second else gap
    return float(lead * state.header[0]["sign"])


@kernel
def describe(state: State, first: int, second: int) -> None:
    """Bring the whole of a series' estimate up to date."""
    index = series_index(state, first, second)
    series = state.series[index]
    if series["freshness"] < DESCRIBED:
        evaluate(state, index)
    if series["freshness"] < BOUNDED and series["estimate"]["samples"] > 0:
        set_interval(state, index)
    series["freshness"] = BOUNDED
