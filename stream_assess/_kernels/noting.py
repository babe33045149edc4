"""Noting what the monitor says at a close: every close for a trace, and some for the chronicle."""

import math

from .jit import inlined, kernel
from .knockout import decide
from .layout import Records, State, series_index
from .pooling.reported import reported

# Noting a close costs more than closing does, so where periods are small the chronicle skips some.
AMPLE_SAMPLES = 512  # that pay for a row


@inlined
def note_close(state: State) -> None:
    header = state.header[0]
    if len(state.trace):
        _write_points(state, state.trace[header["traced"]], header["brief"] != 0)
        header["traced"] += 1
    if header["chronicled"] < len(state.chronicle) and _is_row_due(state):
        _write_points(state, state.chronicle[header["chronicled"]], False)
        header["chronicled"] += 1


@inlined
def _is_row_due(state: State) -> bool:
    header = state.header[0]
    periods, stride = header["periods"], header["stride"]
    if header["chronicled"] == 0:
        return True
    long_lived = periods >= stride * header["dense_periods"] and stride < header["most_stride"]
    if long_lived and stride * header["samples"] < AMPLE_SAMPLES * periods:
        stride = header["stride"] = 2 * stride
    last = state.chronicle[header["chronicled"] - 1, 0]
    crowned = header["champion"] != last["champion"]
    return bool(crowned or periods // stride > last["period"] // stride)


@kernel
def _write_points(state: State, points: Records, brief: bool) -> None:
    header = state.header[0]
    decide(state)
    for model in range(len(state.models)):
        point, news = points[model], state.series[series_index(model, model)]["news"]
        if not brief:
            found = reported(state, model, model)
            point["value"], point["window"] = found.value, found.window
            point["low"], point["high"] = found.low, found.high
        point["mean"] = news["mean"] if news["count"] and not len(state.measures) else math.nan
        point["weight"] = news["weight"]
        point["best"], point["champion"] = header["best"], header["champion"]
        point["time"], point["period"] = header["last_time"], header["periods"]


@inlined
def note_present(state: State) -> None:
    """Fill the row after the chronicle's last, without counting it."""
    _write_points(state, state.chronicle[state.header[0]["chronicled"]], False)
