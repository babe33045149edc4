"""The rows under a header, as columns, less the totals and footnotes among them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from .._blocks import Cells, Choose, Separation
from .._tally import Remark
from .header import ROW_NAMES, NumberedRow, filled, header_names, is_word, replaces

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_ROWS_AT_A_TIME = 4096  # as Python lists, which take far more memory than columns

_Noted: TypeAlias = defaultdict[tuple[Any, str], list[int]]  # rows, by a remark's kind and reason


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
    records: Iterable[NumberedRow], names: Sequence[str], final: bool, noted: _Noted
) -> Iterator[NumberedRow]:
    """The records that are rows of the table, while the others are noted."""
    width, totals, last = len(names), 0, None
    named = max((position + 1 for position, name in enumerate(names) if name), default=0)

    for record in records:
        row, cells = record
        if not any(map(str.strip, cells)):
            continue
        if (len(cells) < 2 or not cells[1] or "#" in cells[0]) and is_prose(cells, width):
            noted["skipped", "a line of text, not a row of the table"].append(row)
            continue
        if cells[0].strip("\ufeff #") == names[0].strip(" #") and _repeats(cells, names):
            noted["skipped", "the header again"].append(row)
            continue
        if len(cells) < named:
            noted["odd", "fewer cells than the header, so the last were read as empty"].append(row)
        elif len(cells) > width and filled(cells[width:]):
            noted["odd", "more cells than the header, so the last were ignored"].append(row)
        totals += final and total_label(cells[:2]) is not None
        if last:
            yield last
        last = record
    if last and totals == 1 and total_label(last.cells[:2]):
        noted["skipped", "a row of totals"].append(last.row)
    elif last:
        yield last


def _repeats(cells: Sequence[str], names: Sequence[str]) -> bool:
    found = filled(header_names(cells))
    return found == filled(names) and any(map(is_word, found))


def as_columns(
    records: Iterable[NumberedRow],
    names: Sequence[str],
    roles: frozenset[str],
    choose: Choose,
    style: Separation,
    *,
    final: bool,
) -> tuple[Cells, NumberedRow | None]:
    """Rows of any length, up to the end or to a header with other names; and that header."""
    noted: _Noted = defaultdict(list)
    next_header, known = None, frozenset(filled(names))

    def under_header() -> Iterator[NumberedRow]:
        nonlocal next_header
        for record in records:
            has_name = not known.isdisjoint(map(str.strip, record.cells))
            if has_name and names[0] == ROW_NAMES and replaces(record.cells, names, roles):
                record = record._replace(cells=[ROW_NAMES, *record.cells])
            if has_name and replaces(record.cells, names, roles):
                next_header = record
                noted["odd", "a new header, which holds from there on"].append(record.row)
                return
            yield record

    samples, numbers = _samples(under_header(), names, final, noted), []
    pieces = {position: [pa.array([], pa.string())] for position in choose(names)}
    while some := list(itertools.islice(samples, _ROWS_AT_A_TIME)):
        numbers += [record.row for record in some]
        rows = [record.cells for record in some]
        for position, piece in pieces.items():
            column = [cells[position] or None if position < len(cells) else None for cells in rows]
            piece.append(pa.array(column, pa.string()))
    columns = {position: pa.concat_arrays(piece) for position, piece in pieces.items()}
    remarks = [Remark(*remark, len(found), found[0]) for remark, found in noted.items()]
    return Cells(names, columns, np.array(numbers, np.int64), style, remarks), next_header
