"""Knowing rows again in a log that was written anew, as loggers do to add a column.

Bytes cannot tell, since columns, quotes and the spelling of numbers may all have changed. Cells
are compared instead, each as a number.
"""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ..._kernels.layout import Floats
from .._blocks import Cells, Choose
from .._cells.numbers import factorised
from .._formats.delimited import LONGEST_LINE
from .._formats.encoding import whole_lines
from .._formats.text_files import Dialect, parse_block
from .._request import Request

_KEPT = 32  # rows, at each end
_ROUNDING = 1e-13  # pandas reads a number, and writes its neighbour

_Row: TypeAlias = dict[str, float]  # its cells that are in use and not empty


def _as_number(text: str) -> float:
    text = text.strip().lower()
    try:
        return float(text)
    except ValueError:
        return math.nan if text in ("", "na", "n/a", "null", "none") else zlib.crc32(text.encode())


def _as_numbers(column: pa.Array) -> Floats:
    if pa.types.is_floating(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False), float)
    texts, codes = factorised(column)
    return np.array([_as_number(text) for text in texts], float)[codes]


def _rows(cells: Cells, start: int, stop: int) -> list[_Row]:
    columns = {cells.names[p]: _as_numbers(c[start:stop]) for p, c in cells.columns.items()}
    return [
        {name: float(column[row]) for name, column in columns.items() if math.isfinite(column[row])}
        for row in range(stop - start)
    ]


class Seen(NamedTuple):
    """What has been read of one file."""

    rows: int = 0
    names: Sequence[str] = ()
    first: Sequence[_Row] = ()
    last: Sequence[_Row] = ()

    def extended(self, cells: Cells) -> "Seen":
        if not (size := len(cells.rows)):
            return self
        wanted = min(size, _KEPT - self.rows)
        first = [*self.first, *_rows(cells, 0, wanted)] if wanted > 0 else self.first
        last = [*self.last, *_rows(cells, max(size - _KEPT, 0), size)][-_KEPT:]
        return Seen(self.rows + size, list(cells.names), first, last)


class Overlap(NamedTuple):
    rows: int  # at the top of the new file
    exact: bool = True


def without_first(cells: Cells, rows: int) -> Cells:
    if not rows:
        return cells
    return cells._replace(
        columns={position: column[rows:] for position, column in cells.columns.items()},
        rows=cells.rows[rows:],
        remarks=[remark for remark in cells.remarks if remark.first > cells.rows[rows - 1]],
    )


def blocks_ahead(
    read: Callable[[int, int], bytes],
    dialect: Dialect,
    request: Request,
    choose: Choose,
    *,
    last: bool,
) -> Iterator[Cells]:
    """The complete rows of a file that may still be growing."""
    offset = 0
    while raw := read(offset, LONGEST_LINE):
        final = last and len(raw) < LONGEST_LINE
        raw = raw if final else raw[: whole_lines(raw, dialect.encoding)]
        block = parse_block(raw, dialect, request, choose, first=offset == 0, final=final)
        if block.size == 0 and block.dialect is dialect:
            return
        yield block.cells
        offset, dialect = offset + block.size, block.dialect


def _table(rows: Sequence[_Row], names: Sequence[str]) -> Floats:
    return np.array([[row.get(name, np.nan) for name in names] for row in rows])


def _agree(new: Floats, old: Floats) -> np.ndarray:
    """For each row. A cell that was empty may have been filled since."""
    return np.asarray((np.isclose(new, old, _ROUNDING, 0) | np.isnan(old)).all(axis=-1))


def find_overlap(
    seen: Seen, blocks: Callable[[Choose], Iterator[Cells]], *, rotated: bool, final: bool
) -> Overlap | None:
    """How many rows of a new file were read in the old one; None if it is too short to tell."""
    names = sorted({name for row in (*seen.first, *seen.last) for name in row})
    if not names:
        return Overlap(0)
    first, last = _table(seen.first, names), _table(seen.last, names)
    kinds = len({row.tobytes() for row in last})
    # Rows that differ from each other, as timed ones do, will not come again by chance.
    telling = kinds > 0.9 * len(last) and bool(seen.last[-1])
    done, begins_alike, reshaped = 0, True, False
    table = np.zeros((0, len(names)))
    for cells in blocks(lambda found: {p: False for p, n in enumerate(found) if n in names}):
        if not (size := len(cells.rows)):
            continue
        columns = {cells.names[p]: _as_numbers(column) for p, column in cells.columns.items()}
        if done == 0:
            reshaped = cells.whole_header and list(cells.names) != list(seen.names)
            if not reshaped and (rotated or kinds == 1 < len(last)):
                return Overlap(0)
            if cells.whole_header and 2 * len(columns) > len(names):  # a few may have been dropped
                dropped = [name not in columns for name in names]
                first[:, dropped] = last[:, dropped] = np.nan
        new = np.column_stack([columns.get(name, np.full(size, np.nan)) for name in names])
        top = first[done : done + size]
        begins_alike &= bool(_agree(new[: len(top)], top).all())
        table, done = np.concatenate([table[-_KEPT:], new]), done + size
        ends = _ends_of(last, table) + done - len(table)
        ends = ends[ends > done - size]
        if begins_alike and seen.rows in ends:
            return Overlap(seen.rows)
        # Old rows may have been dropped from the top, or ragged ones made whole.
        if telling and len(ends) and ends[0] <= seen.rows + _KEPT and len(last) > 2:
            return Overlap(int(ends[0]))
        if done >= seen.rows:
            alike = begins_alike and (telling or reshaped) and seen.rows > _KEPT
            return Overlap(seen.rows if alike else 0, exact=False)
        if not (begins_alike or telling):
            break
    if begins_alike and not final:
        return None
    return Overlap(done if begins_alike and (telling or reshaped) else 0, exact=False)


def _ends_of(last: Floats, table: Floats) -> np.ndarray:
    """The rows of `table` with which the `last` rows end, as many of them as fit. From 1."""
    ends = np.arange(1, len(table) + 1)
    for back, row in enumerate(last[::-1], 1):
        ends = ends[(ends < back) | _agree(table[np.maximum(ends - back, 0)], row)]
    return ends
