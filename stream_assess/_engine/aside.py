"""Periods whose time looks like a mistake. They wait here, in case the stream does get there."""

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


def open_period(state: State) -> Held:
    key, time, samples = state.header[["open_key", "newest_time", "open_rows"]].item()
    return Held(key, time, samples, state.series["open"].copy())


def drop_open_period(state: State) -> None:
    """Remove the open period, and open the one that the stream has got to."""
    header = state.header[0]
    state.series["open"] = 0
    header["open_rows"], header["open_key"] = 0, header["watermark_key"]
    header["newest_time"] = header["watermark_time"]
    reach = np.minimum(state.models["reach"], header["open_key"] + UNLIMITED)
    state.models["reach"] = np.maximum(reach, state.models["noted_reach"])
