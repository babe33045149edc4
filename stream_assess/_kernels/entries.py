"""The kernels that Python calls."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from .closing import close
from .folding import deposit, drain, is_usable, stage_rows
from .history import compact, insert_period
from .jit import compile_entry, inlined, kernel
from .knockout import decide
from .layout import (
    MAKE_ROOM,
    PUT_BACK,
    REVIEW,
    SET_ASIDE,
    SMALLEST_WEIGHT,
    STAGE_ROWS,
    TRANSLATE,
    Floats,
    Integers,
    State,
)
from .misdating import note_opening, shows_mistake
from .noting import note_present
from .pinning import ARRAYS_TYPE, STATE_TYPE, TABLE_LENGTH, write_table
from .pooling.reported import Reported, reported
from .stats import Stats, merge, nothing, store

# What `advance` is to do after the rows, or in place of them.
WAIT, DRAIN, CLOSE, SUMMARY, _DESCRIBE, _ARCHIVE, _PRESENT = range(7)

# Hand control back about this often, in series closed, so that Ctrl-C and other threads get a turn.
_WORK_PER_CALL = 200_000
_NO_LOSSES, _NO_WEIGHTS, _NO_KEYS = np.zeros((0, 0)), np.zeros(0), np.zeros(0, np.int64)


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


def advance(
    state: State,
    losses: Floats,
    weights: Floats,
    keys: Integers,
    times: Integers,
    start: int,
    stop: int,
    order: int,
) -> tuple[int, int, bool]:
    """Fold rows start..stop into their periods, closing those that end, then carry out `order`.

    Under SUMMARY the rows come already summarised in `incoming`, and share one key and time.
    Returns the row to go on from, the best model, and whether the caller must first collect
    events or trace points, or run an errand.
    """
    # These three are orders, since as entries each would compile its own copy of the kernels.
    if order == _DESCRIBE:
        _describe_pairs(state, keys, times, losses)
        return stop, 0, False
    if order == _ARCHIVE:
        _archive_periods(state, losses, weights, keys)
        return stop, 0, False
    if order == _PRESENT:
        note_present(state)
        return stop, 0, False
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
            return row, header["best"], True
        if closing or moving:
            if len(state.measures) and header["staged"] and not header["translated"]:
                header["errand"] = TRANSLATE
                return row, header["best"], True
            drain(state)
        if closing:
            close(state)
            if header["reviewing"]:
                header["errand"] = REVIEW
                return row, header["best"], True
            work += len(state.series)
            if 0 < len(state.chronicle) == header["chronicled"]:
                header["errand"] = MAKE_ROOM
                return row, header["best"], True
        collect = header["events"] > 0 or 0 < len(state.trace) == header["traced"]
        if row == stop or collect or work > _WORK_PER_CALL:
            decide(state)
            return row, header["best"], header["events"] + header["traced"] > 0
        if closing:
            continue

        if key < header["open_key"] and shows_mistake(header, key, times[row]):
            header["errand"] = SET_ASIDE
            decide(state)
            return row, header["best"], True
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
            header["crept_time"] = max(header["crept_time"], latest)
        header["newest_time"] = max(header["newest_time"], latest)
        row = end


@inlined
def _describe_pairs(state: State, firsts: Integers, seconds: Integers, out: Floats) -> None:
    for pair in range(len(firsts)):
        found = reported(state, firsts[pair], seconds[pair])
        out[pair, 0], out[pair, 1], out[pair, 2] = found.value, found.window, found.samples
        out[pair, 3], out[pair, 4] = found.bias, found.noise
        out[pair, 5], out[pair, 6] = found.low, found.high


@kernel
def _archive_periods(state: State, losses: Floats, weights: Floats, sizes: Integers) -> None:
    end = 0
    for size in sizes:
        period, end = nothing(), end + size
        for row in range(end - size, end):
            loss, weight = losses[row, 0], weights[row]
            if is_usable(loss) and weight >= SMALLEST_WEIGHT:
                period = merge(period, Stats(1.0, weight, weight * weight, loss, 0.0, loss, loss))
        if size:
            store(state.summaries[insert_period(state, state.header[0]["blocks"], end), 0], period)
            compact(state)


class Compiled(NamedTuple):
    advance: Callable[..., tuple[int, int, bool]]  # of a state that is `pinned`
    write_table: Callable[[Any, Integers], int]


@functools.cache
def compiled() -> Compiled:
    """Every entry, compiled once, for arrays of any layout."""

    def array(element: Any, dimensions: int) -> Any:
        return numba.types.Array(element, dimensions, "A", readonly=True)

    real, integer = numba.float64, numba.int64
    # Losses are only read, but describing writes its answers in their place.
    rows = numba.types.Array(real, 2, "A"), array(real, 1), array(integer, 1), array(integer, 1)
    return Compiled(
        compile_entry(advance, STATE_TYPE, *rows, integer, integer, integer),
        compile_entry(write_table, ARRAYS_TYPE, integer[::1]),
    )


def pinned(state: State) -> Any:
    """A state as entries take it: the address of its table, and all that must stay alive."""
    if numba.config.DISABLE_JIT:
        return state
    if state.pin is None:
        arrays, table = state.arrays, np.empty(TABLE_LENGTH, np.int64)
        state.pin = compiled().write_table(arrays, table), table, arrays
    return state.pin


def describe_pairs(state: State, pairs: Integers) -> Floats:
    """The fields of what is `Reported` for each pair of models, a pair to a row."""
    out = np.empty((len(pairs), len(Reported._fields)))
    compiled().advance(pinned(state), out, _NO_WEIGHTS, pairs[:, 0], pairs[:, 1], 0, 0, _DESCRIBE)
    return out


def archive_periods(state: State, losses: Floats, weights: Floats, sizes: Integers) -> None:
    """Fill one model's empty history directly, for a rule that needs nothing from the closes."""
    compiled().advance(pinned(state), losses, weights, sizes, sizes, 0, 0, _ARCHIVE)


def write_present(state: State) -> None:
    compiled().advance(pinned(state), _NO_LOSSES, _NO_WEIGHTS, _NO_KEYS, _NO_KEYS, 0, 0, _PRESENT)
