"""Segment names: text, whole numbers, or tuples of them."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._kernels.layout import Integers
from .inputs import cells_of, constant

SegmentName: TypeAlias = str | int | tuple[str | int, ...]
_LONGEST = 1000  # characters
_MOST_PARTS = 8  # of a tuple that is taken for a name, though it has one for each sample


class Segmented(NamedTuple):
    """The segments of some samples."""

    names: Sequence[SegmentName]
    codes: Integers  # a place in `names` for each sample, or −1 if it has no segment


def as_segment(name: object) -> SegmentName | None:
    """A missing value, or a tuple with one, is no segment."""
    if not isinstance(name, tuple) or not name:
        return _as_part(name)
    parts = tuple(part for part in map(_as_part, name) if part is not None)
    return parts if len(parts) == len(name) else None


def _as_part(name: Any) -> str | int | None:
    if isinstance(name, str):
        if len(name) > _LONGEST:
            raise ValueError(f"the segment {name!r:.40}... is over {_LONGEST:,} characters long")
        return "".join(name)  # a plain str, also from numpy strings and enums
    if isinstance(name, bool | np.bool_):
        return bool(name)
    if name is None or type(name).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(name, numbers.Real) and (name != name or name % 1 == 0):
        return None if name != name else int(name)  # type: ignore[call-overload]  # gaps make floats
    raise TypeError(f"a segment must be text, a whole number or a tuple of them, not {name!r:.60}")


def as_segments(column: Any, samples: int) -> Segmented | None:
    """From one name for all samples, a column of names, or several columns, which make tuples."""
    if isinstance(column, np.ndarray) and not column.ndim:
        column = column.item()
    if isinstance(column, tuple) and len(column) == samples > _MOST_PARTS:
        raise TypeError("a tuple names one segment; for a segment for each sample, pass a list")
    if isinstance(column, str | bytes | tuple) or not isinstance(column, Iterable):
        name = as_segment(column)
        return None if name is None else Segmented([name], constant(0, samples))
    cells = cells_of(column, "segment")
    if len(cells) != samples:
        raise ValueError(f"expected {samples} segments, one for each sample, not {len(cells)}")
    try:
        different = dict.fromkeys(cells)
    except TypeError:  # `as_segment` will name the one that cannot be hashed
        different = dict.fromkeys(map(as_segment, cells))
    places: dict[SegmentName, int] = {}
    for cell in different:
        name = as_segment(cell)
        different[cell] = -1 if name is None else places.setdefault(name, len(places))
    return Segmented(list(places), np.fromiter(map(different.get, cells), np.int64, samples))


def segment_of_each(column: Any, samples: int) -> list[SegmentName | None]:
    if (segmented := as_segments(column, samples)) is None:
        return [None] * samples
    names = [*segmented.names, None]
    return [names[code] for code in segmented.codes.tolist()]


def segment_from_json(saved: Any) -> SegmentName | None:
    name = tuple(saved) if isinstance(saved, list) else saved
    parts = name if isinstance(name, tuple) else [name]
    of_a_log = parts and all(isinstance(part, str) for part in parts)  # which may be of any length
    return name if of_a_log else as_segment(name)


def texts_of(names: Iterable[SegmentName]) -> list[str]:
    """How to show each. No two are alike or empty, and later names leave earlier texts alone."""
    taken = {"": None}
    for name in names:
        text = ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)
        if text in taken:
            text = repr(name)
        while text in taken:
            text += "'"
        taken[text] = None
    return list(taken)[1:]
