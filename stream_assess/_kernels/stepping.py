"""Walking through rows: which period each belongs to, and when a period closes."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .folding import stage_rows
from .jit import inlined
from .layout import STAGE_ROWS, Floats, Integers
from .state import MAKE_ROOM, PAUSE, PUT_BACK, REVIEW, TRANSLATE, State, has_metric
from .watermark import note_move, note_opening

# What to do after the rows, or in place of them. Each entry numbers its own orders from the last.
WAIT, DRAIN, CLOSE, SUMMARY, LOOK, OWN_ORDERS = range(6)

# Hand control back about this often, in series closed, so that Ctrl-C and other threads get a turn.
_WORK_PER_CALL = 200_000

Outcome: TypeAlias = tuple[int, bool, int, int]  # what `step_through` gives, `best` and `periods`
_Kernel: TypeAlias = Callable[[Any], None]  # of a state


@inlined
def run_end(keys: Integers, start: int, stop: int) -> int:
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
) -> tuple[int, bool]:
    """Fold rows start..stop into their periods, closing those that end, then carry out `order`.

    `drain` empties the stage. Under SUMMARY the rows come already summarised, for `deposit`, and
    share one key and time. LOOK only shows the watermark a row's key. Gives the row to go on from,
    and whether Python must first collect events or trace points, run an errand or take a turn.
    """
    header = state.header[0]
    timed, period_size = header["timed"], header["period_size"]
    row, work = start, 0
    followed = len(state.seats) > 0 and not header["led"]  # by segments, which keep in step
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
        elif closing and not header["paused"] and (header["limited"] or (followed and timed)):
            # Followers with limits close first, and so may a segment that has late rows.
            header["errand"], header["paused"] = PAUSE, 1
            return row, True
        elif closing and header["open_key"] >= header["due_key"]:
            header["errand"] = PUT_BACK
            return row, True
        if closing or moving:
            if has_metric(state) and header["staged"] and not header["translated"]:
                header["errand"] = TRANSLATE
                return row, True
            drain(state)
        if closing:
            close(state)
            header["paused"] = 0
            if header["reviewing"]:
                header["errand"] = REVIEW
                return row, True
            work += len(state.series) + 1
            if 0 < len(state.history) == header["recorded"]:
                header["errand"] = header["errand"] or MAKE_ROOM
            if header["errand"]:
                return row, True
        collect = header["events"] > 0 or 0 < len(state.trace) == header["traced"]
        if row == stop or collect or (closing and followed) or work > _WORK_PER_CALL:
            return row, header["events"] + header["traced"] > 0
        if closing:
            continue

        if timed and key != header["stage_key"] and not header["led"] and order != SUMMARY:
            header["turn"] = note_move(header, key)
            header["stage_key"] = key
            if header["turn"]:
                return row, True
        if order == LOOK:
            row = stop
            continue
        if key >= header["open_key"] and header["open_rows"] == 0:
            note_opening(header, key, times[row])
        header["open_key"] = max(header["open_key"], key)
        header["stage_key"] = key
        end = stop
        if order == SUMMARY:
            deposit(state)
        else:
            end = min(end, row + STAGE_ROWS - header["staged"])
            if period_size > 0:
                end = min(end, row + period_size - header["open_rows"])
            end = run_end(keys, row, end)
            stage_rows(state, losses, weights, row, end)
        latest = _latest(times, row, end)
        if key == header["open_key"]:
            header["open_rows"] += end - row
            header["late_majority"] -= end - row
        else:
            header["late_rows"] += end - row
            header["late_majority"] += end - row
            header["watermark_time"] = max(header["watermark_time"], latest)
        header["newest_time"] = max(header["newest_time"], latest)
        row = end
