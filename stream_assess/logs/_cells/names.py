"""Names of columns, models, segments and samples, which people spell in several ways."""

import collections
import contextlib
import difflib
import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._engine.segments import MOST_SEGMENTS
from ..._kernels.layout import Integers
from ..._values.names import folded, tidy
from .._blocks import firsts_of, numbered
from .._tally import Tally, log_error, quoted
from .numbers import factorised

MOST_MODELS = 5000
_MOST_LISTED = 12

Label: TypeAlias = str | tuple[str, ...]  # of a segment: a tuple if several columns make it

_EMPTY = "(none)"
_SAMPLED_FILES, _SAMPLE = 10, 1000  # and ids from each, to notice a difference of spelling


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` stands among tidy `names`: as it is spelled, or else in any case."""
    alike = _positions(tuple(names)).get(folded(name), [])
    return [position for position in alike if names[position] == tidy(name)] or [*alike]


@functools.lru_cache(16)
def _positions(names: tuple[str, ...]) -> dict[str, list[int]]:
    """By folded name, since each of thousands of columns is looked for in every block."""
    found: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        found.setdefault(folded(name), []).append(position)
    return found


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


def encode_models(
    names: Iterable[str], models: dict[str, int], most: int = MOST_MODELS
) -> list[int]:
    """Their numbers among `models`, which takes on those that are new."""
    codes = [models.setdefault(name, len(models)) for name in names]
    if len(models) > most:
        raise log_error(
            "there are more than {} models, which is the limit: {}. Choose among them with "
            "{models=}",
            most,
            listing(models),
        )
    return codes


def lookalikes(labels: Iterable[str], *, ids: bool = False) -> list[list[str]]:
    """Groups that differ only in case, spacing or a final full stop, or as `ids` in padding."""
    groups: dict[str, list[str]] = {}
    texts = list(dict.fromkeys(labels))
    bare = unpadded(pa.array(texts, pa.string())).to_pylist() if ids else texts
    for label, text in zip(texts, bare, strict=True):
        groups.setdefault(folded(text).rstrip("."), []).append(label)
    return [group for group in groups.values() if len(group) > 1]


class SegmentCodebook:
    """Numbers segments in the order that they first appear. Past the limit, they are below 0."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._codes: dict[Label, int] = {}

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(self._codes)

    def recall(self, labels: Iterable[str | Sequence[str]]) -> None:
        for label in labels:
            self._code(label if isinstance(label, str) else tuple(label))

    def encode(self, columns: Sequence[pa.Array], kept: NDArray[np.bool_]) -> Integers:
        """Only the rows that are kept make new segments."""
        parts = [(texts, codes[kept]) for texts, codes in map(distinct, columns)]
        rows = numbered(*(codes for _, codes in parts))
        labels = [tuple(t[codes[row]] or _EMPTY for t, codes in parts) for row in firsts_of(rows)]
        numbers = [self._code(label if len(label) > 1 else label[0]) for label in labels]
        found = np.full(len(kept), -1)
        found[kept] = np.array(numbers, np.int64)[rows]
        return found

    def _code(self, label: Label) -> int:
        if label not in self._codes and len(self._codes) == MOST_SEGMENTS:
            self._tally.note(
                "there are more than {:,} segments, which is the limit, so the rows of "
                "later ones count only overall; take fewer with {where=} or another {by=}",
                MOST_SEGMENTS,
            )
            # They still tell the samples of a long log apart.
            digest = hashlib.blake2b(ascii(label).encode(), digest_size=7).digest()
            return -1 - int.from_bytes(digest)
        return self._codes.setdefault(label, len(self._codes))

    def lookalikes(self) -> list[list[str]]:
        parts = [(label,) if isinstance(label, str) else label for label in self._codes]
        return [group for column in zip(*parts, strict=True) for group in lookalikes(column)]


def as_id(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):  # as gaps make them; long ones would get an exponent
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    text = column.cast(pa.string()).fill_null("")
    if pc.all(pc.string_is_ascii(text)).as_py():
        return pc.ascii_trim_whitespace(text)
    return pa.array(map(tidy, text.to_pylist()), pa.string())


def unpadded(ids: pa.Array) -> pa.Array:
    padded = pc.starts_with(ids, "0")
    if b"." in bytes(ids.buffers()[2] or b""):  # far quicker than asking each
        padded = pc.or_(padded, pc.ends_with(ids, "0"))
    suspects = ids.filter(padded)
    bare = pc.replace_substring_regex(suspects, r"^0*(\d+)(\.0+)?$", r"\1")
    return ids if bare.equals(suspects) else pc.replace_with_mask(ids, padded, bare)


class SampleKeys:
    """Joins a row's ids into one key, in which 04, 4 and 4.0 are the same.

    They stay apart if, in the first rows, one model has two of them at one time. That is decided
    once, since a sample's rows may lie far apart.
    """

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self.exact: bool | None = None
        self._sampled: set[int] = set()
        self._met = collections.defaultdict[int, list[str]](list)  # by column

    def of(
        self, ids: Sequence[pa.Array], models: pa.Array, times: pa.Array, source: int
    ) -> pa.Array:
        join = functools.partial(pc.binary_join_element_wise, null_handling="replace")
        if self.exact is None and len(models):
            context = models.cast(pa.string()), times.cast(pa.string())
            counts = [
                pc.count_distinct(join(*context, *parts, "\0"))
                for parts in (ids, map(unpadded, ids))
            ]
            self.exact = counts[0] != counts[1]
        ids = ids if self.exact else [unpadded(part) for part in ids]
        if len(models) and source not in self._sampled and len(self._sampled) < _SAMPLED_FILES:
            self._sampled.add(source)
            for column, part in enumerate(ids):
                self._met[column] += part.unique()[:_SAMPLE].to_pylist()
                for group in lookalikes(self._met[column], ids=True)[:1]:
                    self._tally.note(f"the ids {listing(group)} look alike, but were kept apart")
        return join(*ids, "\0") if ids[1:] else ids[0]
