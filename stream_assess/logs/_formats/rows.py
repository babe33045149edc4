"""The rows under a header, as columns, less the totals and footnotes among them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._kernels.layout import Integers
from .._blocks import Choose
from .._tally import Remark
from .header import NumberedRow, filled, header_names, is_word, replaces

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_ROWS_AT_A_TIME = 4096  # as Python lists, which take far more memory than columns


class RowsUnderHeader(NamedTuple):
    columns: dict[int, pa.Array]  # the chosen ones, by position
    rows: Integers
    remarks: list[Remark]
    next_header: NumberedRow | None  # a different one, at which the table ended


def is_prose(cells: Sequence[str], width: int) -> bool:
    """Whether a row is a comment, a code fence or a footnote."""
    first = cells[0].lstrip() if cells else ""
    if first.startswith(("# ", "```")):
        return len(cells) != width or len(filled(cells)) == 1
    return width > 2 and bool(first) and len(filled(cells)) == 1 and is_word(first)


def total_label(cells: Sequence[str]) -> str | None:
    """The word by which a row says that it sums up the others."""
    first = next(iter(filled(cells)), "").strip()
    return first if _TOTAL.fullmatch(first) else None


def _samples(
    records: Iterable[NumberedRow], names: Sequence[str], final: bool, remarks: list[Remark]
) -> Iterator[NumberedRow]:
    """The records that are rows of the table, with remarks on the others."""
    width, counts = len(names), Counter[tuple[str, str]]()
    examples: dict[tuple[str, str], int] = {}
    named = max((position + 1 for position, name in enumerate(names) if name), default=0)
    totals, last = 0, None

    def remark(kind: str, reason: str, row: int) -> None:
        counts[kind, reason] += 1
        examples.setdefault((kind, reason), row)

    for record in records:
        row, cells = record
        if not any(map(str.strip, cells)):
            continue
        if (len(cells) < 2 or not cells[1] or "#" in cells[0]) and is_prose(cells, width):
            remark("skipped", "a line of text, not a row of the table", row)
            continue
        if cells[0].strip("\ufeff #") == names[0].strip(" #") and _repeats(cells, names):
            remark("skipped", "the header again", row)
            continue
        if len(cells) < named:
            remark("odd", "fewer cells than the header, so the last were read as empty", row)
        elif len(cells) > width and filled(cells[width:]):
            remark("odd", "more cells than the header, so the last were ignored", row)
        totals += final and total_label(cells[:2]) is not None
        if last:
            yield last
        last = record
    if last and totals == 1 and total_label(last.cells[:2]):
        remark("skipped", "a row of totals", last.row)
    elif last:
        yield last
    for (kind, reason), rows in counts.items():
        first = examples[kind, reason]
        remarks.append(Remark("odd" if kind == "odd" else "skipped", reason, rows, first))


def _repeats(cells: Sequence[str], names: Sequence[str]) -> bool:
    found = filled(header_names(cells))
    return found == filled(names) and any(map(is_word, found))


def as_columns(
    records: Iterable[NumberedRow],
    names: Sequence[str],
    roles: frozenset[str],
    choose: Choose,
    *,
    final: bool,
) -> RowsUnderHeader:
    """RowsUnderHeader of any length, up to the end or to a header with other names."""
    remarks: list[Remark] = []
    next_header, known = None, frozenset(filled(names))
    pieces: dict[int, list[pa.Array]] = {position: [] for position in choose(names)}
    numbers: list[int] = []
    waiting: list[Sequence[str]] = []

    def under_header() -> Iterator[NumberedRow]:
        nonlocal next_header
        for record in records:
            if not known.isdisjoint(map(str.strip, record.cells)) and replaces(
                record.cells, names, roles
            ):
                next_header = record
                remarks.append(
                    Remark("odd", "a new header, which holds from there on", 1, record.row)
                )
                return
            yield record

    def flush() -> None:
        for position, piece in pieces.items():
            column = [
                cells[position] or None if position < len(cells) else None for cells in waiting
            ]
            piece.append(pa.array(column, pa.string()))
        waiting.clear()

    for row, cells in _samples(under_header(), names, final, remarks):
        numbers.append(row)
        waiting.append(cells)
        if len(waiting) == _ROWS_AT_A_TIME:
            flush()
    flush()
    columns = {position: pa.concat_arrays(piece) for position, piece in pieces.items()}
    return RowsUnderHeader(columns, np.array(numbers, np.int64), remarks, next_header)
