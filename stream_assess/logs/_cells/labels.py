"""Names of columns, models, segments and classes, which people spell in several ways."""

import difflib
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from ..._kernels.layout import Integers
from ..._values.names import folded, tidy
from .._tally import LogError, quoted
from .numbers import factorised

_MOST_LISTED = 12

Label: TypeAlias = str | tuple[str, ...]  # of a segment: a tuple if several columns make it


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` stands among tidy `names`: as it is spelled, or else in any case."""
    exact, loose = tidy(name), folded(name)
    found = [position for position, other in enumerate(names) if other == exact]
    return found or [position for position, other in enumerate(names) if folded(other) == loose]


def listing(names: Iterable[str]) -> str:
    shown = list(names)
    more = f" and {len(shown) - _MOST_LISTED:,} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(map(quoted, shown[:_MOST_LISTED])) + more


def suggestions(name: str, names: Iterable[str]) -> str:
    """The near matches of a name that was not found, or else what there is."""
    known = {folded(other): other for other in names if other}
    near = difflib.get_close_matches(folded(name), known, n=5)
    near += [other for other in known if folded(name) in other and other not in near]
    if near:
        return f"did you mean {listing(known[other] for other in near)}?"
    return f"there are {listing(known.values())}" if known else "there are none"


def distinct(cells: pa.Array) -> tuple[list[str], Integers]:
    """A column's different texts, tidied, and which of them each row has."""
    texts, codes = factorised(cells)
    return [tidy(text) for text in texts], codes


class Codebook:
    """Numbers labels in the order that they first appear, up to a limit."""

    def __init__(self, kind: str, limit: int, labels: Iterable[str] = ()) -> None:
        self._kind, self._limit = kind, limit
        self._codes: dict[str, int] = {}
        self.encode(labels)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._codes)

    def encode(self, labels: Iterable[str]) -> Integers:
        labels = list(labels)
        new = dict.fromkeys(label for label in labels if label not in self._codes)
        if len(self._codes) + len(new) > self._limit:
            raise LogError(
                f"there are more than {self._limit:,} {self._kind}, which is the limit: "
                f"{listing([*self._codes, *new])}"
            )
        self._codes |= {label: code for code, label in enumerate(new, len(self._codes))}
        return np.array([self._codes[label] for label in labels], np.int64)


def lookalikes(labels: Iterable[str]) -> list[list[str]]:
    """Groups of labels that differ only in case, spacing or a final full stop."""
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        groups.setdefault(folded(label).rstrip("."), []).append(label)
    return [group for group in groups.values() if len(group) > 1]
