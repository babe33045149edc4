"""Two 64-bit numbers that stand for a text, and for up to two numbers that go with it.

DuckDB's `hash` is too weak for ids that differ in a few places, and its MD5 costs more than all the
rest of a join.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._kernels.layout import Integers

_LONGEST = 128  # bytes; a longer text is first shortened by a digest of its own
_MOST_WORDS = _LONGEST // 8 + 2
_FACTORS = np.random.RandomState(0).randint(2**63, size=(_MOST_WORDS, 3), dtype=np.uint64) * 2 + 1


def digests(texts: pa.Array, *numbers: Integers) -> Integers:
    """A row for each half. Zero bytes add nothing, so padding to a common length is harmless."""
    width = pc.max(pc.binary_length(texts)).as_py() or 1
    if width > _LONGEST:
        texts, width = pa.array(map(_shortened, texts.to_pylist()), pa.string()), _LONGEST
    words = -(-width // 8)
    padded = pc.ascii_rpad(texts, 8 * words, "\0").buffers()[2]
    table = np.frombuffer(padded or b"", np.uint64, len(texts) * words).reshape(-1, words)
    sums = np.zeros((2, len(texts)), np.uint64)
    columns = *(each.view(np.uint64) for each in numbers), *table.T
    for word, (first, *others) in zip(columns, _FACTORS, strict=False):
        mixed = word * first
        for total, factor in zip(sums, others, strict=True):
            mixed ^= mixed >> 32
            mixed *= factor
            total += mixed ^ mixed >> 29
    return sums.view(np.int64)


def _shortened(text: str) -> str:
    raw = text.encode()
    return text if len(raw) <= _LONGEST else hashlib.blake2b(raw).hexdigest()
