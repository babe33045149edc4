"""What happens when a period closes."""

import math

from .attendance import note_attendance, note_coverage
from .blocks import compact, insert_period
from .champion import review_champion, review_tolerance
from .comparisons import find_statistics, load_statistic, note_sharing
from .estimates import show_close_to_rule
from .jit import inlined, kernel
from .knockout import decide, is_decided_at_every_close
from .layout import Record
from .long_run_variance import note_noise
from .metrics import discard_unsupported, is_review_due
from .recording import record_close
from .state import STALE, State, own_series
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
        if is_review_due(state):
            header["reviewing"] = 1
            return
    header["reviewing"], mostly_late = 0, header["mostly_late"] != 0
    if is_decided_at_every_close(state):
        decide(state)
    find_statistics(state.comparisons, state.series, header["tolerance"])
    discard_unsupported(state)
    if len(state.models) > 1:
        review_champion(state, mostly_late)
    if not math.isnan(header["tolerance"]):
        review_tolerance(state, mostly_late)
    for index in range(len(state.series)):
        statistic = load_statistic(state.comparisons[index]["statistic"])
        if statistic.size > 0:
            note_noise(state.series[index]["variance"]["noise"], statistic)
    record_close(state)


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
        note_coverage(model, own_series(state, index)["news"]["count"], rows)
        model["unscored"] += model["new_unscored"]
        model["failed"] += model["new_failed"]
        model["new_unscored"] = model["new_failed"] = 0
