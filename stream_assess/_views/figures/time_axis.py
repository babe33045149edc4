"""What the figures over time share: their axis, and a model's line along it."""

import datetime as dt
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._kernels.layout import Floats, Integers
from ..._values.names import Name
from ..._values.times import utc_offsets, zone_name
from .styles import Figure, Looks, literal


class Timeline(NamedTuple):
    """Where the rows go on the horizontal axis."""

    title: str
    kind: str
    places: NDArray[Any]
    numbers: Floats  # in the unit that plotly measures bars in


def timeline_of(periods: Integers, time: NDArray[np.datetime64], zone: dt.tzinfo) -> Timeline:
    if not len(time) or np.isnat(time).any() or (len(time) > 1 and time[0] == time[-1]):
        numbers = periods.astype(float)
        return Timeline("period", "linear", numbers, numbers)
    micros = time.astype("M8[us]").astype(np.int64)
    # The axis stands still through the hour that autumn repeats.
    wall = np.maximum.accumulate(micros + utc_offsets(micros, zone)) // 1000
    # As text, since plotly would shift numbers to the browser's time zone.
    places = np.datetime_as_string(wall.astype("M8[ms]"), "auto")
    name = re.sub(r"^([+-]\d\d)", r"UTC\1:", zone_name(zone))
    return Timeline(f"time, {name}", "date", places, wall.astype(float))


def series(name: Name, looks: Looks, part: str, x: NDArray[Any], y: Floats) -> Figure:
    key = str(name).encode(errors="backslashreplace").hex()  # plotly puts it in CSS selectors
    return {
        "type": "scatter",
        "mode": "lines",
        "uid": f"{part}-{key}",
        "name": literal(looks.labels[name]),
        "legendgroup": f"model-{key}",
        "showlegend": False,
        "x": x,
        "y": y,
    }
