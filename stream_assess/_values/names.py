"""Names of models and of segments, and how names and numbers are written in messages."""

import difflib
import functools
import itertools
import math
import numbers
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

Name: TypeAlias = str | int
SegmentName: TypeAlias = str | int | tuple[str | int, ...]
MOST_LISTED = 100  # models, in a table or a chart
_LONGEST = 1000  # characters
_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\0\ufeff\u200b\u00ad")


class UnknownModelError(KeyError, ValueError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


def as_name(name: object) -> Name:
    if isinstance(name, str):
        return "".join(name)  # a plain str, also from numpy strings and enums
    if isinstance(name, numbers.Integral) and not isinstance(name, bool):
        return int(name)
    raise TypeError(f"a model's name must be text or a whole number, not {name!r}")


def as_names(models: Iterable[object]) -> tuple[Name, ...]:
    if isinstance(models, str | bytes | set | frozenset) or not isinstance(models, Iterable):
        raise TypeError(f"models must be a list of names, such as ['a', 'b'], not {models!r}")
    names = tuple(as_name(name) for name in models)
    if not names:
        raise ValueError("there must be at least one model")
    seen = set()
    for name in map(str, names):  # 1 and "1" would collide in JSON
        if name in seen:
            raise ValueError(f"two models are named {name!r}")
        seen.add(name)
    return names


def position_of(name: object, positions: Mapping[Name, int]) -> int:
    if isinstance(name, str | numbers.Integral) and name in positions:
        return positions[name]  # type: ignore[index]
    raise UnknownModelError(f"no model is named {name!r}; {expected(name, positions)}")


def expected(wrong: object, names: Iterable[object]) -> str:
    """The end of a message about a wrong name: those near it, or else the first few."""
    known = [str(each) for each in names]
    near = difflib.get_close_matches(str(wrong), known) or known
    return "expected one such as: " + ", ".join(near[:10]) + (", ..." if len(near) > 10 else "")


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


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE).strip())


@functools.lru_cache(2**14)
def folded(name: str) -> str:
    """What is left of a name when letter case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", tidy(name)).casefold().split())


def printable(name: Name) -> str:
    """A name on one line, with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def number(value: float, digits: int = 4, *, signed: bool = False) -> str:
    """So many significant digits, without an exponent for everyday sizes."""
    if math.isnan(value):
        return "-"
    sign = "+" if signed and value else ""
    if 1e4 <= abs(value) < 1e9:
        return f"{value:{sign},.{max(digits - len(str(int(abs(value)))), 0)}f}"
    return f"{value:{sign}.{digits}g}"


def digits_for(values: Iterable[float]) -> int:
    """Enough for `number` to tell the first few apart, unless they are all but equal."""
    few = list(itertools.islice(values, 8))
    return max(
        range(4, 10), key=lambda digits: len({float(f"{v:.{digits}g}") for v in few if v == v})
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.category(c) in ("Mn", "Me", "Cf") for c in text)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    """A line for each row. `sides` has a "<" or a ">" for each column."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, gaps, sides, strict=True)
        yield "  ".join(c + gap if side == "<" else gap + c for c, gap, side in cells).rstrip()
