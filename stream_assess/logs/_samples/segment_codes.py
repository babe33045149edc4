"""Which segment each row is of."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._engine.segments import MOST_SEGMENTS
from ..._kernels.layout import Integers
from .._cells.labels import Label, distinct, lookalikes
from .._tally import Tally

_EMPTY = "(none)"


class SegmentBook:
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
        labels: list[tuple[str, ...]] = [()]
        rows = np.zeros(int(kept.sum()), np.int64)
        for texts, codes in map(distinct, columns):
            pairs = pc.dictionary_encode(pa.array(rows * len(texts) + codes[kept]))
            met = (divmod(pair, len(texts)) for pair in pairs.dictionary.to_pylist())
            labels = [(*labels[earlier], texts[code] or _EMPTY) for earlier, code in met]
            rows = pairs.indices.to_numpy().astype(np.int64)
        numbers = [self._code(label if len(label) > 1 else label[0]) for label in labels]
        found = np.full(len(kept), -1)
        found[kept] = np.array(numbers, np.int64)[rows]
        return found

    def _code(self, label: Label) -> int:
        if label not in self._codes and len(self._codes) == MOST_SEGMENTS:
            self._tally.note(
                f"there are more than {MOST_SEGMENTS:,} segments, which is the limit, so the rows "
                "of later ones count only overall; take fewer with --where or another --by"
            )
            # They still tell the samples of a long log apart.
            digest = hashlib.blake2b(ascii(label).encode(), digest_size=7).digest()
            return -1 - int.from_bytes(digest)
        return self._codes.setdefault(label, len(self._codes))

    def lookalikes(self) -> list[list[str]]:
        parts = [(label,) if isinstance(label, str) else label for label in self._codes]
        return [group for column in zip(*parts, strict=True) for group in lookalikes(column)]
