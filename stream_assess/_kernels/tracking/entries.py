"""The kernel that Python calls for a quantile or a blend. It is compiled when first needed."""

import functools

import numpy as np

from ..attendance import note_attendance
from ..closing import publish_rows
from ..entries import Compiled, compile_for
from ..experts import due_forecasts, take_kept_place
from ..jit import inlined, kernel
from ..layout import Floats, Integers, Record
from ..stepping import OWN_ORDERS, Outcome, step_through
from .mixing import choose_weights, show_errors, take_errors
from .panel import keep_series, read_series
from .quantiles import read_level, show_values, take_any_value
from .state import BLENDED, RESERVE, TrackerState, blank_tracker

_READ, _READ_SERIES, REFIT = range(OWN_ORDERS, OWN_ORDERS + 3)
_NO_KEYS = np.zeros(0, np.int64)


@inlined
def _served(header: Record) -> int:
    """The place of the outlook and weights that were served in the open period, or −1."""
    if header["horizon"] == 1:
        return 0
    header["periods"] += 1  # as it will be when that closes
    kept = due_forecasts(header)
    header["periods"] -= 1
    return kept + 1 if kept >= 0 else -1


@kernel
def _drain(state: TrackerState) -> None:
    header = state.header[0]
    if len(state.mixer):
        take_errors(state, _served(header))
    for row in range(0 if len(state.mixer) else header["staged"]):
        if state.stage[1, 0, row] == 0:
            continue
        if len(state.values):
            kept = state.values[header["values"]]
            kept["key"], kept["value"] = header["stage_key"], state.stage[0, 0, row]
            header["values"] += 1
        else:
            take_any_value(state, state.stage[0, 0, row])
    header["staged"] = header["irregular"] = 0


@inlined
def _keep(state: TrackerState, place: int) -> None:
    state.outlooks[place] = state.outlooks[0]
    for kind in range(RESERVE + 1):
        for model in range(len(state.members)):
            state.mixes[place, kind, model] = state.mixes[0, kind, model]
    if len(state.parts):
        keep_series(state, place)


@kernel
def _close(state: TrackerState) -> None:
    header = state.header[0]
    due = _served(header)
    if header["open_rows"] + header["late_rows"] == 0:
        return
    note_attendance(header, state.models[: len(state.members)])
    publish_rows(header)
    header["shown_values"] = header["values"]
    if len(state.mixer):
        show_errors(state, due)
    show_values(state, due)
    place = take_kept_place(header) if header["horizon"] > 1 else -1
    if place >= 0:
        _keep(state, place + 1)
    if len(state.trace):
        for model in range(len(state.members)):
            point = state.trace[header["traced"], model]
            point["value"], point["period"] = state.mixes[0, BLENDED, model], header["periods"]
            point["weight"], point["time"] = state.mixes[0, RESERVE, model], header["last_time"]
            plausible = state.mixer[0]["plausible"]
            point["low"], point["high"] = plausible[0], plausible[1]
        header["traced"] += 1


@inlined
def _pass(state: TrackerState) -> None:
    """A tracker takes no summaries."""


def advance_tracker(
    state: TrackerState,
    rows: Floats,
    weights: Floats,
    keys: Integers,
    times: Integers,
    start: int,
    stop: int,
    order: int,
) -> Outcome:
    """Take a tracker through rows, as `step_through` says."""
    row, collect = stop, False
    if order == _READ:
        read_level(state, weights, rows[0])
    elif order == _READ_SERIES:
        for index in range(len(keys)):
            read_series(state, keys[index], weights[0], rows[index])
    elif order == REFIT:
        choose_weights(state)
    else:
        row, collect = step_through(
            state, rows, weights, keys, times, start, stop, order, _drain, _pass, _close
        )
    return row, collect, state.header[0]["best"], state.header[0]["periods"]


@functools.cache
def tracker_kernels() -> Compiled:
    return compile_for(blank_tracker(2, blend=True), advance_tracker)


def quantile_at(state: TrackerState, level: float) -> float:
    """The state must have been shown a value."""
    kernels, out = tracker_kernels(), np.array([[level], [level]])
    kernels.advance(kernels.pinned(state), out, out[1], _NO_KEYS, _NO_KEYS, 0, 0, _READ)
    return float(out[0, 0])


def series_at(state: TrackerState, numbers: Integers, level: float = 0.9) -> Floats:
    """A row for each, as `read_series` says. The state must have series."""
    kernels, out = tracker_kernels(), np.zeros((len(numbers), len(state.members) + 2))
    pin = kernels.pinned(state)
    kernels.advance(pin, out, np.array([level]), numbers, _NO_KEYS, 0, 0, _READ_SERIES)
    return out
