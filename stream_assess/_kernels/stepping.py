"""Walking through rows: which period each belongs to, and when a period closes."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .folding import stage_rows
from .jit import inlined
from .layout import STAGE_ROWS, Floats, Integers, Record
from .state import MAKE_ROOM, PUT_BACK, REVIEW, SET_ASIDE, TRANSLATE, State, has_metric

# What to do after the rows, or in place of them. Each entry numbers its own orders from the last.
WAIT, DRAIN, CLOSE, SUMMARY, OWN_ORDERS = range(5)

# Hand control back about this often, in series closed, so that Ctrl-C and other threads get a turn.
_WORK_PER_CALL = 200_000

Outcome: TypeAlias = tuple[int, bool, int, int]  # what `step_through` gives, `best` and `periods`
_Kernel: TypeAlias = Callable[[Any], None]  # of a state


# A mistaken time far ahead opens a period, as a true gap does. After a gap the stream goes on from
# there. After a mistake it goes on from where it was, and would be late until that time came.
MOST_MISDATED = 10  # samples in the open period; more are not taken for a mistake
CREEP = 3  # steps from period to period, that show the stream's pace
FAR = 24  # steps at that pace
LEAST_LEAP = 86_400 * 10**6  # a day, since clocks and workers often differ by less


@inlined
def _run_end(keys: Integers, start: int, stop: int) -> int:
    """The end of the run of equal keys that begins at `start`."""
    if keys.strides[0] == 0:
        return stop
    end = start + 1
    while end < stop and keys[end] == keys[start]:
        end += 1
    return end


@inlined
def _latest(times: Integers, start: int, stop: int) -> int:
    latest: int = times[start]
    if times.strides[0] != 0:
        for row in range(start + 1, stop):
            latest = max(latest, times[row])
    return latest


@inlined
def step_through(
    state: State,
    losses: Floats,
    weights: Floats,
    keys: Integers,
    times: Integers,
    start: int,
    stop: int,
    order: int,
    drain: _Kernel,
    deposit: _Kernel,
    close: _Kernel,
    decide: _Kernel,
) -> tuple[int, bool]:
    """Fold rows start..stop into their periods, closing those that end, then carry out `order`.

    `drain` empties the stage. Under SUMMARY the rows come already summarised, for `deposit`, and
    share one key and time. `decide` comes before each return to Python. That gets the row to go
    on from, and whether it must first collect events or trace points, or run an errand.
    """
    header = state.header[0]
    timed, period_size = header["timed"], header["period_size"]
    row, work = start, 0
    while True:
        key = keys[row] if timed and row < stop else header["open_key"]
        if row < stop:
            full = period_size > 0 and header["open_rows"] == period_size
            closing = full or (key > header["open_key"] and header["open_rows"] > 0)
            moving = key != header["stage_key"] or header["staged"] == STAGE_ROWS
        else:
            closing = order == CLOSE or 0 < period_size == header["open_rows"]
            moving = order == DRAIN
        if header["reviewing"]:
            closing = True
        elif closing and header["open_key"] >= header["due_key"]:
            header["errand"] = PUT_BACK
            decide(state)
            return row, True
        if closing or moving:
            if has_metric(state) and header["staged"] and not header["translated"]:
                header["errand"] = TRANSLATE
                return row, True
            drain(state)
        if closing:
            close(state)
            if header["reviewing"]:
                header["errand"] = REVIEW
                return row, True
            work += len(state.models) * (len(state.models) + 1) // 2
            if 0 < len(state.history) == header["recorded"]:
                header["errand"] = MAKE_ROOM
                return row, True
        collect = header["events"] > 0 or 0 < len(state.trace) == header["traced"]
        if row == stop or collect or work > _WORK_PER_CALL:
            decide(state)
            return row, header["events"] + header["traced"] > 0
        if closing:
            continue

        if key < header["open_key"] and shows_mistake(header, key, times[row]):
            header["errand"] = SET_ASIDE
            decide(state)
            return row, True
        if key >= header["open_key"] and header["open_rows"] == 0:
            note_opening(header)
        header["open_key"] = max(header["open_key"], key)
        header["stage_key"] = key
        end = stop
        if order == SUMMARY:
            deposit(state)
        else:
            end = min(end, row + STAGE_ROWS - header["staged"])
            if period_size > 0:
                end = min(end, row + period_size - header["open_rows"])
            end = _run_end(keys, row, end)
            stage_rows(state, losses, weights, row, end)
        latest = _latest(times, row, end)
        if key == header["open_key"]:
            header["open_rows"] += end - row
        else:
            header["late_rows"] += end - row
            header["watermark_time"] = max(header["watermark_time"], latest)
        header["newest_time"] = max(header["newest_time"], latest)
        row = end


@inlined
def note_opening(header: Record) -> None:
    """Call this before a row opens a period."""
    header["watermark_key"] = header["open_key"] - 2  # so that the period just closed counts too
    header["watermark_steps"], header["watermark_time"] = 0, header["newest_time"]


@inlined
def shows_mistake(header: Record, key: int, time: int) -> bool:
    """Whether a late row shows that the open period lies too far ahead to be believed."""
    if (
        header["led"]
        or key <= header["watermark_key"]
        or not 0 < header["open_rows"] <= MOST_MISDATED
    ):
        return False
    if header["watermark_steps"] == 0:
        header["watermark_from"] = key
    header["watermark_steps"] += 1
    header["watermark_key"] = key
    steps, covered = header["watermark_steps"] - 1, float(key - header["watermark_from"])
    far = float(header["open_key"] - key) * steps > FAR * covered
    beyond_ledger = header["newest_time"] - max(time, header["ledger_watermark"]) > LEAST_LEAP
    return bool(steps >= CREEP and far and beyond_ledger)
