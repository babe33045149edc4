"""A waiting prediction or label as one value, since SQLite charges for each column."""

import functools
import json
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .._monitors.grading import Entry
from .._values.segment_names import SegmentName, segment_from_json

# The roster, weight, time, time recorded, number and periods closed; then how many floats follow.
_HEAD = "<IdqqqqB"
_COUNT_AT = struct.calcsize(_HEAD) - 1


class EarlyLabel(NamedTuple):
    y: Any
    time: int
    weight: float | None
    segment: SegmentName | None


@functools.cache
def _layout(floats: int) -> struct.Struct:
    return struct.Struct(f"{_HEAD}{floats}d")


@functools.lru_cache(2**14, typed=True)
def _segment_text(segment: SegmentName) -> bytes:
    return json.dumps([segment]).encode()


@functools.lru_cache(2**14)
def _segment_from(text: bytes) -> SegmentName | None:
    return segment_from_json(json.loads(text)[0])


def packed_entries(entries: Iterable[Entry], roster: int) -> list[bytes]:
    """JSON follows the numbers: a segment if there is one, and predictions that are not floats."""
    found = []
    for _, row, weight, time, recorded, _, number, closed, segment, _ in entries:
        rest = b"" if segment is None else _segment_text(segment)
        for prediction in row:
            if type(prediction) is not float:
                row, rest = [], json.dumps([segment, *row]).encode()
                break
        pack = _layout(len(row)).pack
        found.append(pack(roster, weight, time, recorded, number, closed, len(row), *row) + rest)
    return found


def unpacked_entry(packed: bytes, rosters: Sequence[tuple[int, ...]]) -> Entry:
    """`rosters` are the lists of models that entries go by. Its birth is kept apart."""
    layout, segment = _layout(packed[_COUNT_AT]), None
    roster, weight, time, recorded, number, closed, _, *row = layout.unpack_from(packed)
    if not row:
        segment, *row = json.loads(packed[layout.size :])
        segment = segment_from_json(segment)
    elif len(packed) > layout.size:
        segment = _segment_from(packed[layout.size :])
    return Entry(rosters[roster], row, weight, time, recorded, time, number, closed, segment)


def packed_label(label: EarlyLabel) -> str:
    return json.dumps(label)


def unpacked_label(text: str) -> EarlyLabel:
    y, time, weight, segment = json.loads(text)
    return EarlyLabel(y, time, weight, segment_from_json(segment))
