"""Recording what the monitor says at a close: every close for a trace, and some for the history."""

import math

from .jit import inlined, kernel
from .knockout import decide
from .layout import Records
from .pinning import peers
from .reported import reported
from .state import State, has_metric, own_series

# Recording a close costs more than closing does, so where periods are small the history skips some.
AMPLE_SAMPLES = 512  # that pay for a row
DENSE_IN_ALL = 4096  # periods that segments may have between them before their histories skip any


@inlined
def record_close(state: State) -> None:
    header = state.header[0]
    if len(state.trace):
        _write_points(state, state.trace[header["traced"]], header["brief"] != 0)
        header["traced"] += 1
    if header["recorded"] < len(state.history) and _is_row_due(state):
        _write_points(state, state.history[header["recorded"]], False)
        header["recorded"] += 1


@inlined
def _is_row_due(state: State) -> bool:
    header = state.header[0]
    periods, stride = header["periods"], header["stride"]
    if header["recorded"] == 0:
        return True
    dense = min(header["dense_periods"], DENSE_IN_ALL // peers(state))
    long_lived = periods >= stride * dense and stride < header["most_stride"]
    if long_lived and stride * header["samples"] < AMPLE_SAMPLES * periods:
        stride = header["stride"] = 2 * stride
    last = state.history[header["recorded"] - 1, 0]
    crowned = header["champion"] != last["champion"]
    return bool(crowned or periods // stride > last["period"] // stride)


@kernel
def _write_points(state: State, points: Records, brief: bool) -> None:
    header = state.header[0]
    decide(state)
    for model in range(len(state.models)):
        point, news = points[model], own_series(state, model)["news"]
        if not brief:
            found = reported(state, model, model)
            point["value"], point["window"] = found.value, found.window
            point["low"], point["high"] = found.low, found.high
        has_mean = news["count"] > 0 and (header["mean_error"] != 0 or not has_metric(state))
        point["mean"] = news["mean"] ** (0.5 if header["root"] else 1.0) if has_mean else math.nan
        point["weight"] = news["weight"]
        point["best"], point["champion"] = header["best"], header["champion"]
        point["time"], point["period"] = header["last_time"], header["periods"]


@inlined
def record_present(state: State) -> None:
    """Fill the row after the history's last, without counting it."""
    _write_points(state, state.history[state.header[0]["recorded"]], False)
