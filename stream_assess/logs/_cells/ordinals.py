"""pandas' periods, which Parquet holds as their number since 1970."""

import re

import numpy as np
import pyarrow as pa

from .._tally import LogError, quoted
from .numbers import as_mask

_LAST_MONTHS = ("DEC", "NOV", "OCT", "SEP", "AUG", "JUL", "JUN", "MAY", "APR", "MAR", "FEB", "JAN")
_LAST_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_OLD_NAMES = {"H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}  # before pandas 2.2
_UNITS = {"D": "D", "min": "m", **_OLD_NAMES, **{unit: unit for unit in _OLD_NAMES.values()}}


def period_starts(ordinals: pa.Array, frequency: str) -> pa.Array:
    """When each period begins, for a frequency such as `15min`, `W-SUN` or `Q-MAR`."""
    unit, _, last = re.sub(r"^\d+", "", frequency).partition("-")  # 15min counts single minutes
    counts = ordinals.fill_null(0).to_numpy()
    if months := _MONTHS_IN.get(unit.removesuffix("E")):
        starts = (counts * months - _LAST_MONTHS.index(last or "DEC")).astype("M8[M]")
    elif unit == "W":  # week 0 of those that end on Sunday began ten days before 1970
        starts = (counts * 7 - 10 + _LAST_DAYS.index(last or "SUN")).astype("M8[D]")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    elif unit in _UNITS:
        starts = counts.astype(f"M8[{_UNITS[unit]}]")
    else:
        raise LogError(f"periods of {quoted(frequency)} cannot be read; use pandas' to_timestamp")
    return pa.array(starts.astype("M8[us]"), mask=as_mask(ordinals.is_null()))
