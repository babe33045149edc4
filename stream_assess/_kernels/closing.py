"""What happens when a period closes."""

import math

from .attendance import is_out, note_attendance, note_coverage, note_failures
from .blocks import compact, insert_period, ratio_while_filling
from .borrowing import keep_forecasts, note_residuals, weigh_offsets
from .champion import review_champion, review_tolerance
from .comparisons import close_stretch
from .estimates import show_close_to_rule
from .jit import inlined, kernel
from .knockout import date_lead, decide, is_decided_at_every_close
from .layout import Record
from .limits import review_limit
from .long_run_variance import learn, learn_late
from .metrics import is_news, is_review_due
from .pinning import borrows
from .recording import record_close
from .state import REFER, STALE, UNSETTLED, State, model_at, own_series
from .stats import load, merge, nothing, store
from .units import publish_units

LONGEST_REST = 128  # periods


@kernel
def close(state: State) -> None:
    """Publish what has been deposited since the last close, late samples included.

    If this leaves `reviewing` set, call it again once Python has reviewed the metric.
    """
    header = state.header[0]
    if not header["reviewing"]:
        if header["open_rows"] + header["late_rows"] == 0:
            return
        if not header["exhaustive"]:
            note_attendance(header, state.models)
        _archive(state)
        _publish_counts(state)
        if len(state.clusters):
            publish_units(state)
        show_close_to_rule(state)
        if is_review_due(state):
            header["reviewing"] = 1
            return
    header["reviewing"] = 0
    if borrows(state):
        note_residuals(state)
        decide(state)
        date_lead(state)
        keep_forecasts(state)
    elif is_decided_at_every_close(state):
        if header["segments"]:
            weigh_offsets(header)
        decide(state)
    review_champion(state)
    if header["limit_bit"]:
        review_limit(state)
    elif not math.isnan(header["tolerance"]):
        review_tolerance(state)
    record_close(state)
    if _are_references_due(state):
        header["errand"] = REFER


@inlined
def _are_references_due(state: State) -> bool:
    """A champion must be one. Other changes wait a while, since each costs several closes."""
    header, places = state.header[0], state.places
    announced = header["champion"] if header["announced"] == UNSETTLED else header["announced"]
    if max(places[header["champion"]], places[announced]) >= header["references"]:
        return True
    rested = header["periods"] - header["referred_at"] > min(header["periods"] // 2, LONGEST_REST)
    if not rested or header["references"] == len(places):
        return False
    due = places[header["best"]] >= header["references"]
    for place in range(header["references"]):
        due |= is_out(state.models[model_at(state, place)])
    return bool(due)


@inlined
def _archive(state: State) -> None:
    header = state.header[0]
    slot = -1
    if header["open_rows"]:
        slot = insert_period(state, header["blocks"], header["open_key"])
    for index in range(len(state.series)):
        series = state.series[index]
        if slot >= 0:
            close_stretch(state.comparisons[index]["pairing"], series["open"])
            store(state.summaries[slot, index], load(series["open"]))
        news = merge(load(series["open"]), load(series["late"]))
        store(series["news"], news)
        if is_news(state, index):
            series["variance"]["overlap"] = header["overlap"]
            learn(series["variance"], news)
            late = series["late"]["count"]
            ratio = ratio_while_filling(state, index) if late else 1.0
            learn_late(series["variance"], news.count, late, ratio)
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
    rows = publish_rows(state.header[0])
    for index in range(len(state.models)):
        model, scored = state.models[index], own_series(state, index)["news"]["count"]
        note_coverage(model, scored, 0 if state.header[0]["exhaustive"] else rows)
        if state.header[0]["exhaustive"]:  # it does not matter when its failures came
            model["clean"] = model["failing"] = 0
    note_failures(state)
