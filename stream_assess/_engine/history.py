"""A bounded record of what a monitor has said: a row of POINTs for some of its closes.

Rows lie a power of two apart, which grows with their age. So thinning now and thinning later
leave the same rows, and it does not matter when the array happens to fill.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from .._kernels.entries import write_present
from .._kernels.layout import Records
from .._kernels.state import POINT, State

MOST_ROWS, MOST_SEGMENT_ROWS, FEWEST_ROWS = 4096, 256, 48
FIRST_ROWS = 8
_SPACED_SHARE, _CHANGES_SHARE = 5 / 8, 1 / 4  # of the most rows; the rest is room for new ones


def thinned(rows: Records, most: int, stride: int) -> Records:
    """Rows that are coarser with age, and those in which the champion changed."""
    if not len(rows):
        return rows
    periods, champions = rows["period"][:, 0], rows["champion"][:, 0]
    density = _density(int(periods[-1]) // stride, int(most * _SPACED_SHARE))
    ages = (periods[-1] - periods) // (stride * density)
    spacing = stride << np.log2(np.maximum(ages, 1)).astype(np.int64)
    kept = np.append(True, periods[1:] // spacing[1:] != periods[:-1] // spacing[1:])
    changes = np.flatnonzero(champions[1:] != champions[:-1]) + 1
    kept[changes[-int(most * _CHANGES_SHARE) :]] = kept[-1] = True
    return rows.compress(kept, axis=0)


def _density(life: int, rows: int) -> int:
    """The most rows to each doubling of age, for `life` to take no more than `rows`."""
    density = 1 << rows.bit_length()
    while density > 1 and life > rows:
        density //= 2
        if life > 2 * density and density * (math.ceil(math.log2(life / density)) + 1) < rows - 32:
            break
    return density


def with_room(state: State, most: int) -> State:
    """The same state with room in its history for another row, and for at most `most`."""
    used, stride, led = state.header[["recorded", "stride", "led"]].item()
    rows = state.history[:used].reshape(-1, len(state.models))
    if used >= most:
        rows = thinned(rows, most, stride)[-(most - 1) :]
    wanted = max(2 * len(rows), FEWEST_ROWS if led else FIRST_ROWS)
    history = np.zeros((min(wanted, most), len(state.models)), POINT)
    history[: len(rows)] = rows
    header = state.header.copy()
    header["recorded"] = len(rows)
    return dataclasses.replace(state, header=header, history=history)


def up_to_date(state: State, most: int) -> Records:
    """The rows to show, of which the last is the present."""
    used, stride, periods = state.header[["recorded", "stride", "periods"]].item()
    if not used:
        return state.history[:0]
    write_present(state)
    rows = state.history[: used + 1]
    if rows[used - 1, 0]["period"] == periods:
        rows = np.delete(rows, used - 1, axis=0)
    rows = thinned(rows, most, stride)
    for role in ("best", "champion"):
        rows[role] = np.maximum(rows[role], -1)
    return rows


def for_models(history: Records, origins: Sequence[int]) -> Records:
    """For models that were at `origins`, or −1 if new. Those that left get numbers below 0."""
    moved, new = history[:, origins].copy(), np.array(origins) < 0
    for field, nothing in ("value low high mean", np.nan), ("window weight", 0):
        for name in field.split():
            moved[name][:, new] = nothing
    for role in ("best", "champion"):
        # Each keeps a number of its own, so that a change between two of them is still a change.
        places = moved[role].min(initial=0) - 1 - np.arange(history.shape[1])
        places[np.array(origins)[~new]] = np.flatnonzero(~new)
        moved[role] = np.where(moved[role] < 0, moved[role], places[moved[role].clip(0)])
    return moved
