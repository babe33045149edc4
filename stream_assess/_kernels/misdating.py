"""Telling a mistaken time, far ahead, from a true gap in the stream.

Either opens a new period. After a true gap the stream goes on from there. After a mistake it
creeps on from where it was, and all its samples would be late until that time came.
"""

from .jit import inlined
from .layout import Record

MOST_MISDATED = 10  # samples in the open period; more are not taken for a mistake
CREEP = 3  # steps from period to period, that show the stream's pace
FAR = 24  # steps at that pace
LEAST_LEAP = 86_400 * 10**6  # a day, since clocks and workers often differ by less


@inlined
def note_opening(header: Record) -> None:
    """Call this before a row opens a period."""
    header["crept_key"] = header["open_key"] - 2  # so that the period just closed counts too
    header["crept"], header["crept_time"] = 0, header["newest_time"]


@inlined
def shows_mistake(header: Record, key: int, time: int) -> bool:
    """Whether a late row shows that the open period lies too far ahead to be believed."""
    if header["led"] or key <= header["crept_key"] or not 0 < header["open_rows"] <= MOST_MISDATED:
        return False
    if header["crept"] == 0:
        header["crept_from"] = key
    header["crept"] += 1
    header["crept_key"] = key
    steps, crept = header["crept"] - 1, float(key - header["crept_from"])
    far = float(header["open_key"] - key) * steps > FAR * crept
    unvouched = header["newest_time"] - max(time, header["vouched_time"]) > LEAST_LEAP
    return bool(steps >= CREEP and far and unvouched)
