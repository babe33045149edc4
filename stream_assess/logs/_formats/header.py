"""Finding a table's header among titles and other things that people put above it."""

import functools
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..._values.names import folded, tidy
from .._cells.dates import is_time
from .._cells.numbers import is_number, is_truth, means_missing

HEAD_ROWS = 500  # the header must be among these
_UNNAMED_HEAD_ROWS = 50  # or among these, if no name is known to look for
_WIDE, _WIDE_HEAD_ROWS = 1000, 4  # so many rows of more than so many cells end the search too
ROW_NAMES = "Unnamed: row names"  # the column for which R's header has no cell
_LINE_BREAK = re.compile(r"\s*\n\s*")


class NumberedRow(NamedTuple):
    row: int
    cells: Sequence[str]


class Header(NamedTuple):
    names: tuple[str, ...]
    row: int  # 0 if the table has no header
    hits: int  # how many of the wanted names it has
    rows_below: int  # in the head of the file
    fits: bool  # whether most of its own rows have about as many cells
    replaced: bool  # whether another header follows among those
    breaks: int = 0  # line breaks within its cells


@functools.lru_cache(2**14)
def _is_value(cell: str) -> bool:
    return any(c.isdigit() for c in cell) and (is_number(cell) or is_time(cell))


def is_word(cell: str) -> bool:
    return not (means_missing(cell) or is_truth(cell) or _is_value(cell))


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell and not cell.isspace()]


def header_names(cells: Sequence[str]) -> tuple[str, ...]:
    names = [_LINE_BREAK.sub(" ", tidy(cell)) for cell in cells]
    return (names[0].removeprefix("# "), *names[1:])  # as numpy.savetxt begins a header


def _is_data(cells: Sequence[str], below: Sequence[str], wanted: frozenset[str]) -> bool:
    """Whether a row has values, and no name above a value of the next."""
    named = [folded(cell) in wanted for cell in cells]
    values = [cell.strip() for cell, hit in zip(cells, named, strict=True) if not hit]
    values = [cell for cell in values if _is_value(cell)]
    numbered = values == [str(n) for n in range(len(values))]  # as pandas names an array's columns
    if numbered and (len(values) > 2 or any("." in cell for cell in below)):
        return False
    pairs = zip(cells, below, strict=False)
    return bool(values) and not any(is_word(a) and _is_value(b) for a, b in pairs)


def replaces(
    cells: Sequence[str], names: Sequence[str], roles: frozenset[str] = frozenset()
) -> bool:
    """Whether a row is a new header for a table of these `names`, as when a model is added.

    It must have the `roles`, or a row of classes that are named like columns would pass for one.
    """
    if any(map(_is_value, cells)):
        return False
    new, old = (
        {position: folded(name) for position, name in enumerate(each) if name}
        for each in (header_names(cells), names)
    )
    distinct = set(new.values())
    kept = distinct.intersection(old.values())
    related = len(kept) >= 2 and roles.intersection(old.values()) <= kept  # paths give the others
    return related and new != old and len(distinct) == len(new)


def _head(records: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    wide = 0
    for record in records:
        if count := len(filled(record.cells)):
            yield record
            if (wide := wide + (count > _WIDE)) == _WIDE_HEAD_ROWS:
                return


def find_header(records: Iterable[NumberedRow], wanted: frozenset[str]) -> Header | None:
    """The row with the most of the `wanted` names, or else with the most names of any kind."""
    rows = list(_head(records))
    if not rows:
        return None

    def is_data(index: int) -> bool:
        below = rows[index + 1].cells if index + 1 < len(rows) else ()
        return _is_data(rows[index].cells, below, wanted)

    def is_comment(index: int) -> bool:
        marked = rows[index].cells[0].startswith("#")
        return marked and not (index + 1 < len(rows) and is_data(index + 1))

    def words(index: int) -> int:
        return len({cell for cell in rows[index].cells if is_word(cell)})

    hits = [len(wanted.intersection(map(folded, header_names(row.cells)))) for row in rows]
    most = max(hits)
    likely = [i for i, hit in enumerate(hits) if 0 < hit == most][:_UNNAMED_HEAD_ROWS]
    if not (likely := [index for index in likely if not is_data(index)]):
        least = min(2, statistics.median_high(len(filled(row.cells)) for row in rows))
        likely = [i for i, row in enumerate(rows) if len(filled(row.cells)) >= least]
        likely = [index for index in likely if not is_comment(index)] or likely
    best = max(likely[:_UNNAMED_HEAD_ROWS], key=lambda i: (len(rows[i].cells) > 1, words(i)))
    fullest = best
    for index in range(fullest):  # it may only replace an earlier header, with rows of its own
        has_rows = is_data(index + 1) and not is_data(index)
        if has_rows and replaces(rows[fullest].cells, header_names(rows[index].cells)):
            best = index
            break
    if is_data(best):
        width = statistics.mode(len(row.cells) for row in rows)
        names, row, below = tuple(f"column{n + 1}" for n in range(width)), 0, rows
    else:
        names, row, below = header_names(rows[best].cells), rows[best].row, rows[best + 1 :]
    own = list(itertools.takewhile(lambda r: not replaces(r.cells, names), below))
    fitting = sum(
        len(cells) >= min(2, len(names)) and not filled(cells[len(names) :]) for _, cells in own
    )
    return Header(
        names,
        row,
        hits[fullest] if row else 0,
        len(below),
        2 * fitting >= len(own),
        len(own) < len(below),
        "".join(rows[best].cells).count("\n") if row else 0,
    )
