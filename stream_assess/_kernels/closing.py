"""What happens when a period closes."""

import math

from .champion.clues import find_clues, load_clue
from .champion.noise import note_noise
from .champion.promotion import review_champion, review_tolerance
from .estimates import show_close_to_rule
from .history import compact, insert_period
from .jit import inlined, kernel
from .knockout import decide, is_decided_at_every_close
from .layout import STALE, Record, State, series_index
from .measuring import is_review_due, is_shaky
from .noting import note_close
from .pooling.sharing import note_coverage, note_sharing
from .silence import note_attendance
from .stats import load, merge, nothing, store


@kernel
def close(state: State) -> None:
    """Publish what has been deposited since the last close, late samples included.

    If this leaves `reviewing` set, call it again once Python has reviewed the metric.
    """
    header = state.header[0]
    if not header["reviewing"]:
        if header["open_rows"] + header["late_rows"] == 0:
            return
        header["mostly_late"] = header["late_rows"] > header["open_rows"]
        _archive(state)
        _publish_counts(state)
        show_close_to_rule(state)
        note_attendance(state)
        if len(state.measures) and is_review_due(state):
            header["reviewing"] = 1
            return
    header["reviewing"], mostly_late = 0, header["mostly_late"] != 0
    if is_decided_at_every_close(state):
        decide(state)
    find_clues(state.series, len(state.models), header["tolerance"])
    for model in range(len(state.measures)):
        for other in range(len(state.models) if is_shaky(state, model) else 0):
            state.series[series_index(model, other)]["clue"]["size"] = 0
    if len(state.models) > 1:
        review_champion(state, mostly_late)
    if not math.isnan(header["tolerance"]):
        review_tolerance(state, mostly_late)
    for index in range(len(state.series)):
        series = state.series[index]
        if series["clue"]["size"] > 0:
            note_noise(series["noise"], load_clue(series["clue"]))
    note_close(state)


@inlined
def _archive(state: State) -> None:
    header = state.header[0]
    slot = -1
    if header["open_rows"]:
        slot = insert_period(state, header["blocks"], header["open_key"])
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
def publish_rows(header: Record) -> int:
    """Count the rows since the last close as shown, and return their number."""
    rows: int = header["open_rows"] + header["late_rows"]
    header["samples"] += rows
    header["periods"] += header["late_periods"] + (header["open_rows"] > 0)
    header["open_key"] += header["open_rows"] > 0
    header["open_rows"] = header["late_rows"] = header["late_periods"] = 0
    header["last_time"] = header["newest_time"]
    return rows


@inlined
def _publish_counts(state: State) -> None:
    header = state.header[0]
    rows = publish_rows(header)
    note_sharing(state.series, rows)
    for index in range(len(state.models)):
        model = state.models[index]
        note_coverage(model, state.series[series_index(index, index)]["news"]["count"], rows)
        model["unscored"] += model["new_unscored"]
        model["failed"] += model["new_failed"]
        model["new_unscored"] = model["new_failed"] = 0
