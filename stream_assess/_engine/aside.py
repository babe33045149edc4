"""Periods that lie ahead of the stream. An open one waits aside, in case the stream gets there."""

from typing import NamedTuple

import numpy as np

from .._kernels.layout import UNLIMITED, Records
from .._kernels.state import State

MOST_HELD = 100  # beyond these the furthest is dropped, and stays counted


class Held(NamedTuple):
    key: int
    time: int
    samples: int
    stats: Records  # STATS of every series


def lift_open_period(state: State) -> Held:
    """Take the open period out of a drained state."""
    header = state.header[0]
    key, time, samples = header[["open_key", "newest_time", "open_rows"]].item()
    held = Held(key, time, samples, state.series["open"].copy())
    state.series["open"], header["open_rows"] = 0, 0
    if samples:
        header["newest_time"] = header["watermark_time"]
    return held


def restore_open_period(state: State, held: Held) -> None:
    header = state.header[0]
    _, header["newest_time"], header["open_rows"], state.series["open"] = held


def redate(state: State, key: int, time: int) -> None:
    """Make this the present. Closed periods that lie beyond it count as having just passed."""
    header = state.header
    for array, fields, most in (
        (state.blocks, ("first_key", "last_key"), key - 1),
        (state.models, ("reach", "noted_reach"), key + UNLIMITED),
        (header, ("newest_time", "watermark_time", "last_time", "best_since_time"), time),
        (header, ("open_key",), key),
    ):
        for field in fields:
            np.minimum(array[field], most, out=array[field])


def periods_from(state: State, key: int) -> int:
    """How many of the history's periods, forgotten ones too, may have this key or a later one."""
    header = state.header[0]
    blocks = state.blocks[: header["blocks"]]
    later = blocks["last_key"] >= key
    if header["limit"] <= later.sum():
        return int(header["periods"])
    return int(blocks["periods"][later].sum())
