"""Where the stream is, when that is not in its newest period.

A time far ahead opens a period, as a true gap does. After a gap the stream goes on from there.
After a mistake, or in a backlog, it goes on behind, and the watermark follows it.
"""

from .jit import inlined
from .layout import HANDFUL, NO_TIME, UNLIMITED, Record

SHOW_LATE, GO_BACK = 1, 2  # the bits of a turn, which the periodizer takes for every engine at once

IN_ORDER = 6  # moves the same way, which a shuffled stream makes once in 5,040 times
CREEP = 3  # steps of the watermark, that show the stream's pace
FAR = 8  # times as far as those steps have come


@inlined
def backlog_size(samples: int, periods: int) -> int:
    """How many late samples are worth a close of their own: two usual periods."""
    return max(2 * samples // max(periods, 1), HANDFUL)


@inlined
def _lengthen_streak(header: Record, forward: bool) -> None:
    header["streak"] = max(header["streak"], 0) + 1 if forward else min(header["streak"], 0) - 1


@inlined
def note_move(header: Record, key: int) -> int:
    """Call this when the stream moves to another period. It gives the turn that is due, or 0."""
    backlog = header["late_rows"] >= backlog_size(header["samples"], header["periods"])
    turn = SHOW_LATE if backlog or (header["late_rows"] and header["streak"] >= IN_ORDER) else 0
    if key >= header["open_key"]:
        header["streak"] = 0
        return turn
    _lengthen_streak(header, key > header["stage_key"])
    if header["watermark_from"] <= key <= header["watermark_key"]:
        return turn
    header["watermark_key"] = key
    header["watermark_steps"] += 1
    if not 0 < key - header["watermark_from"] < (header["open_key"] - key) / FAR:
        header["watermark_from"], header["watermark_steps"] = key, 0
    return turn | GO_BACK if header["watermark_steps"] >= CREEP else turn


@inlined
def note_opening(header: Record, key: int, time: int) -> None:
    """Call this before a row opens a period."""
    if header["late_majority"] > 0:  # the last period was a few rows' alone, so it is cancelled
        header["watermark_steps"] += 1
    else:
        header["watermark_from"], header["watermark_steps"] = UNLIMITED, 0
    header["watermark_time"], header["late_majority"] = header["newest_time"], 0
    if header["periods"] > 1:  # the first may be dated anyhow
        header["longest_gap"] = max(header["longest_gap"], key - header["open_key"] + 1)
    if header["timed"] and not header["led"]:
        return
    # Times may go any way in counted periods. The newest is a mistake if the stream goes forward
    # at a pace that would not get there in as long as it has run.
    if NO_TIME != time != header["opening_time"]:
        pace = float(time) - header["opening_time"]
        _lengthen_streak(header, pace > 0)
        header["opening_time"] = time
        if header["streak"] >= IN_ORDER and header["newest_time"] - time > pace * header["periods"]:
            header["newest_time"] = time
