"""The kernels that Python calls."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from .blocks import compact, insert_period
from .closing import close
from .estimates import evaluate
from .folding import deposit, drain, is_usable
from .following import close_seats, hand_out
from .jit import compile_entry, inlined, kernel
from .knockout import decide
from .layout import SMALLEST_WEIGHT, Floats, Integers
from .pinning import StateType, write_table
from .recording import record_present
from .reported import Reported, reported
from .rules.default import weigh_blocks
from .state import REVIEW, TRANSLATE, State, blank_state
from .stats import merge, nothing, one_sample, store
from .stepping import OWN_ORDERS, Outcome, step_through

_DESCRIBE, _ARCHIVE, _PRESENT, _WEIGH, HAND_OUT, CLOSE_SEATS = range(OWN_ORDERS, OWN_ORDERS + 6)
_NO_LOSSES, _NO_WEIGHTS, _NO_KEYS = np.zeros((0, 0)), np.zeros(0), np.zeros(0, np.int64)


def advance(
    state: State,
    losses: Floats,
    weights: Floats,
    keys: Integers,
    times: Integers,
    start: int,
    stop: int,
    order: int,
) -> Outcome:
    """Take a monitor through rows, as `step_through` says."""
    row, collect = stop, False
    # These are orders, since as entries each would compile its own copy of the kernels.
    if order == _DESCRIBE:
        _describe_pairs(state, keys, times, losses)
    elif order == _ARCHIVE:
        _archive_periods(state, losses, weights, keys)
    elif order == _PRESENT:
        record_present(state)
    elif order == _WEIGH:
        _weigh_series(state, losses)
    elif order == HAND_OUT:
        row = hand_out(state, losses, weights, keys, times, start, stop, _step)
    elif order == CLOSE_SEATS:
        row = close_seats(state, losses, weights, keys, start, stop, _step)
    else:
        row, collect = _step(state, losses, weights, keys, times, start, stop, order)
        if state.header[0]["errand"] != TRANSLATE and state.header[0]["errand"] != REVIEW:
            decide(state)  # not in `_step`, since a segment is decided only when it is read
    return row, collect, state.header[0]["best"], state.header[0]["periods"]


@kernel
def _step(
    state: State,
    losses: Floats,
    weights: Floats,
    keys: Integers,
    times: Integers,
    start: int,
    stop: int,
    order: int,
) -> tuple[int, bool]:
    return step_through(
        state, losses, weights, keys, times, start, stop, order, drain, deposit, close
    )


@inlined
def _describe_pairs(state: State, firsts: Integers, seconds: Integers, out: Floats) -> None:
    for pair in range(len(firsts)):
        found = reported(state, firsts[pair], seconds[pair])
        out[pair, 0], out[pair, 1], out[pair, 2] = found.value, found.window, found.samples
        out[pair, 3], out[pair, 4] = found.bias, found.noise
        out[pair, 5], out[pair, 6] = found.low, found.high


@inlined
def _weigh_series(state: State, out: Floats) -> None:
    for index in range(len(state.series)):
        evaluate(state, index)
        if state.series[index]["estimate"]["samples"]:
            weigh_blocks(state, index, out[index])


@kernel
def _archive_periods(state: State, losses: Floats, weights: Floats, sizes: Integers) -> None:
    end = 0
    for size in sizes:
        period, end = nothing(), end + size
        for row in range(end - size, end):
            loss, weight = losses[row, 0], weights[row]
            if is_usable(loss) and weight >= SMALLEST_WEIGHT:
                period = merge(period, one_sample(loss, weight))
        if size:
            store(state.summaries[insert_period(state, state.header[0]["blocks"], end), 0], period)
            compact(state)


class Compiled(NamedTuple):
    advance: Callable[..., Outcome]  # of a state that is `pinned`
    write_table: Callable[[Any, Integers], int]
    table_length: int

    def pinned(self, state: State) -> Any:
        """A state as entries take it: the address of its table, and all that must stay alive."""
        if numba.config.DISABLE_JIT:
            return state
        if state.pin is None:
            arrays, table = state.arrays, np.empty(self.table_length, np.int64)
            state.pin = self.write_table(arrays, table), table, arrays
        return state.pin

    def address(self, state: State) -> int:
        """What `state_at` takes."""
        return id(state) if numba.config.DISABLE_JIT else int(self.pinned(state)[0])


def compile_for(example: State, entry: Callable[..., Outcome]) -> Compiled:
    """An entry that takes what `advance` does, for states of one kind and arrays of any layout."""

    def array(element: Any, dimensions: int) -> Any:
        return numba.types.Array(element, dimensions, "A", readonly=True)

    kind, real, integer = StateType(example), numba.float64, numba.int64
    # Losses are only read, but some orders write their answers in their place.
    rows = numba.types.Array(real, 2, "A"), array(real, 1), array(integer, 1), array(integer, 1)
    return Compiled(
        compile_entry(entry, kind, *rows, integer, integer, integer),
        compile_entry(write_table, kind.arrays, integer[::1]),
        kind.table_length,
    )


@functools.cache
def compiled() -> Compiled:
    return compile_for(blank_state(2, 2, 2), advance)


def _ask(state: State, order: int, *rows: Any) -> None:
    kernels = compiled()
    kernels.advance(kernels.pinned(state), *rows, 0, 0, order)


def describe_pairs(state: State, pairs: Integers) -> Floats:
    """The fields of what is `Reported` for each pair of models, a pair to a row."""
    out = np.empty((len(pairs), len(Reported._fields)))
    _ask(state, _DESCRIBE, out, _NO_WEIGHTS, pairs[:, 0], pairs[:, 1])
    return out


def block_weights(state: State) -> Floats:
    """The default rule's weight for a sample, series by blocks, newest first. Ask at a close."""
    out = np.zeros((len(state.series), state.header[0]["blocks"]))
    _ask(state, _WEIGH, out, _NO_WEIGHTS, _NO_KEYS, _NO_KEYS)
    return out


def archive_periods(state: State, losses: Floats, weights: Floats, sizes: Integers) -> None:
    """Fill one model's empty history directly, for a rule that needs nothing from the closes."""
    _ask(state, _ARCHIVE, losses, weights, sizes, sizes)


def write_present(state: State) -> None:
    _ask(state, _PRESENT, _NO_LOSSES, _NO_WEIGHTS, _NO_KEYS, _NO_KEYS)
