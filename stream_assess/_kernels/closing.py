"""What happens when a period closes."""

import math

from .estimates import describe, show_close_to_rule
from .evidence import note_noise
from .history import compact, insert_period
from .jit import inlined, kernel
from .knockout import decide
from .layout import STALE, State, series_index
from .promotion import review_champion, review_tolerance
from .silence import note_attendance
from .stats import load, merge, nothing, store


@kernel
def close(state: State) -> None:
    """Publish what has been deposited since the last close, late samples included."""
    header = state.header[0]
    if header["open_rows"] + header["late_rows"] == 0:
        return
    _archive(state)
    _publish_counts(state)
    show_close_to_rule(state)
    note_attendance(state)
    watch_tolerance = not math.isnan(header["tolerance"])
    for second in range(len(state.models)):
        for first in range(second + watch_tolerance):
            centre = header["tolerance"] if first == second else 0.0
            note_noise(state.series[series_index(first, second)], centre)
    if len(state.models) > 1:
        review_champion(state)
    if watch_tolerance:
        review_tolerance(state)
    if len(state.trace):
        _trace(state)


@inlined
def _archive(state: State) -> None:
    header = state.header[0]
    slot = -1
    if header["open_rows"]:
        slot = insert_period(state, header["blocks"], header["open_key"])
        header["periods"] += 1
        header["open_key"] += 1
    for index in range(len(state.series)):
        series = state.series[index]
        if slot >= 0:
            store(state.summaries[slot, index], load(series["open"]))
        store(series["news"], merge(load(series["open"]), load(series["late"])))
        store(series["open"], nothing())
        store(series["late"], nothing())
        series["freshness"] = STALE
    header["decided"] = 0
    compact(state)


@inlined
def _publish_counts(state: State) -> None:
    header = state.header[0]
    header["samples"] += header["open_rows"] + header["late_rows"]
    header["periods"] += header["late_periods"]
    header["open_rows"] = header["late_rows"] = header["late_periods"] = 0
    header["last_time"] = header["newest_time"]
    for index in range(len(state.models)):
        model = state.models[index]
        model["unscored"] += model["new_unscored"]
        model["failed"] += model["new_failed"]
        model["new_unscored"] = model["new_failed"] = 0


@inlined
def _trace(state: State) -> None:
    header = state.header[0]
    decide(state)
    for model in range(len(state.models)):
        describe(state, model, model)
        series = state.series[series_index(model, model)]
        estimate, news = series["estimate"], series["news"]
        point = state.trace[header["traced"], model]
        point["value"], point["window"] = estimate["value"], estimate["window"]
        point["low"], point["high"] = estimate["low"], estimate["high"]
        point["mean"] = news["mean"] if news["count"] else math.nan
        point["weight"] = news["weight"]
        point["best"], point["champion"] = header["best"], header["champion"]
        point["time"] = header["last_time"]
    header["traced"] += 1
