"""What tells samples apart, in a long log or across two logs."""

import contextlib
import functools
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..._values.names import folded, tidy
from .._cells.labels import listing
from .._tally import Tally

_SAMPLE = 1000  # ids that are enough to notice a difference of spelling


def as_id(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):  # as gaps make them; long ones would get an exponent
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    text = column.cast(pa.string()).fill_null("")
    if pc.all(pc.string_is_ascii(text)).as_py():
        return pc.ascii_trim_whitespace(text)
    return pa.array(map(tidy, text.to_pylist()), pa.string())


def _unpadded(ids: pa.Array) -> pa.Array:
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
        self._first: dict[tuple[int, str], str] = {}  # by column and loose spelling

    def of(
        self, ids: Sequence[pa.Array], models: pa.Array, times: pa.Array, source: int
    ) -> pa.Array:
        join = functools.partial(pc.binary_join_element_wise, null_handling="replace")
        if self.exact is None and len(models):
            context = models.cast(pa.string()), times.cast(pa.string())
            counts = [
                pc.count_distinct(join(*context, *parts, "\0"))
                for parts in (ids, map(_unpadded, ids))
            ]
            self.exact = counts[0] != counts[1]
        ids = ids if self.exact else [_unpadded(part) for part in ids]
        if len(models) and source not in self._sampled and len(self._first) < 100 * _SAMPLE:
            self._sampled.add(source)
            self._note_lookalikes(ids)
        return join(*ids, "\0") if ids[1:] else ids[0]

    def _note_lookalikes(self, ids: Sequence[pa.Array]) -> None:
        for column, part in enumerate(ids):
            texts = part.unique()[:_SAMPLE]
            for text, bare in zip(texts.to_pylist(), _unpadded(texts).to_pylist(), strict=True):
                first = self._first.setdefault((column, folded(bare)), text)
                if first != text:
                    self._tally.note(
                        f"the ids {listing([first, text])} look alike, but were kept apart"
                    )
                    return
