"""Tables as people lay them out, in a text file or a workbook: titles, a header, rows, totals."""

import functools
import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._values.checks import require
from ..._values.names import folded, printable, tidy
from .._blocks import Cells, Choose, Separation
from .._cells.names import matches, suggestions
from .._cells.numbers import is_number, is_truth, means_missing, unmistakable
from .._cells.times import is_time
from .._request import Request
from .._tally import LogError, Remark, as_log_error, quoted

HEAD_ROWS = 500  # the header must be among these
_UNNAMED_HEAD_ROWS = 50  # or among these, if no name is known to look for
ROW_NAMES = "Unnamed: row names"  # the column for which R's header has no cell
_LINE_BREAK = re.compile(r"\s*\n\s*")

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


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


def find_header(records: Iterable[NumberedRow], wanted: frozenset[str]) -> Header | None:
    """The row with the most of the `wanted` names, or else with the most names of any kind."""
    rows = [record for record in records if filled(record.cells)]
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


def note_header(name: str, header: Header | None, note: Callable[..., None]) -> None:
    """Say where the header was found, unless that is the first row."""
    if header and header.row == 0:
        note(f"{printable(name)} has no header, so its columns are column1, column2, ...")
    elif header and header.row > 1:
        note(f"the header of {printable(name)} is row {header.row}; rows above it were ignored")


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
    noted = defaultdict[tuple[Any, str], list[int]](list)  # rows, by a remark's kind and reason
    columns: dict[int, list[str | None]] = {position: [] for position in choose(names)}
    rows, totals, header, known = [], [], None, frozenset(filled(names))
    named = max((position + 1 for position, name in enumerate(names) if name), default=0)
    for row, cells in records:
        if not any(map(str.strip, cells)):
            continue
        if not known.isdisjoint(map(str.strip, cells)) and replaces(cells, names, roles):
            cells = [ROW_NAMES, *cells] if names[0] == ROW_NAMES else cells
            if replaces(cells, names, roles):
                noted["odd", "a new header, which holds from there on"].append(row)
                header = NumberedRow(row, cells)
                break
        if (len(cells) < 2 or not cells[1] or "#" in cells[0]) and is_prose(cells, len(names)):
            noted["skipped", "a line of text, not a row of the table"].append(row)
            continue
        if cells[0].strip("\ufeff #") == names[0].strip(" #") and _repeats(cells, names):
            noted["skipped", "the header again"].append(row)
            continue
        if len(cells) < named:
            noted["odd", "fewer cells than the header, so the last were read as empty"].append(row)
        elif len(cells) > len(names) and filled(cells[len(names) :]):
            noted["odd", "more cells than the header, so the last were ignored"].append(row)
        if final and total_label(cells[:2]):
            totals.append(row)
        rows.append(row)
        for position, column in columns.items():
            column.append(cells[position] or None if position < len(cells) else None)
    if totals and totals == rows[-1:]:
        noted["skipped", "a row of totals"].append(rows.pop())
    arrays = {at: pa.array(column[: len(rows)], pa.string()) for at, column in columns.items()}
    remarks = [Remark(*remark, len(found), found[0]) for remark, found in noted.items()]
    return Cells(names, arrays, np.array(rows, np.int64), style, remarks), header


def read_excel(
    path: Path, name: str, request: Request, choose: Choose, note: Callable[..., None]
) -> Iterator[Cells]:
    fastexcel = require("fastexcel", "reading Excel", extra="excel")
    with as_log_error(f"cannot read {name} as a workbook", fastexcel.FastExcelError):
        workbook = fastexcel.read_excel(path.read_bytes())
        sheet, header = _find_sheet(workbook, name, request)
        if header is None:
            return
        records = [record for record in _records(workbook, sheet) if record.row > header.row]
    if len(workbook.sheet_names) > 1 and request.sheet is None:
        note("read the sheet {} of {}; {sheet=} picks another", quoted(sheet), printable(name))
    note_header(name, header, note)
    names, whole = header.names, not header.replaced
    while True:
        cells, new = as_columns(records, names, request.role_names, choose, "typed", final=True)
        yield cells._replace(whole_header=whole and not new)
        if new is None:
            return
        names, whole = header_names(new.cells), False
        records = [record for record in records if record.row >= new.row]


def _find_sheet(workbook: Any, name: str, request: Request) -> tuple[str, Header | None]:
    """The sheet asked for, or else the first with the most of the columns asked for."""
    sheets = workbook.sheet_names
    if request.sheet is not None:
        found = matches(request.sheet, [tidy(sheet) for sheet in sheets])
        if not found:
            advice = suggestions(request.sheet, sheets)
            raise LogError(f"{printable(name)} has no sheet {quoted(request.sheet)}; {advice}")
        sheets = [sheets[found[0]]]
    headers = [
        (sheet, find_header(_records(workbook, sheet, HEAD_ROWS), request.header_names))
        for sheet in sheets
    ]
    return max(headers, key=lambda s: (s[1].hits, s[1].rows_below > 1) if s[1] else (-1, False))


def _records(workbook: Any, sheet: str, rows: int | None = None) -> Iterator[NumberedRow]:
    """A sheet's rows as text, since any column may mix numbers, dates and words."""

    def load(kind: str) -> Any:
        options = {"header_row": None, "skip_rows": 0, "n_rows": rows, "dtypes": kind}
        return workbook.load_sheet(sheet, **options).to_arrow()

    columns = []
    views = (load(kind).columns for kind in ("string", "float", "boolean"))
    for text, numbers, truths in zip(*views, strict=True):
        # As text, fastexcel rounds numbers to nine decimals; as booleans, it leaves out text.
        real = pc.and_(truths.is_valid(), pc.invert(pc.is_in(text, pa.array(["true", "false"]))))
        whole = pc.and_(pc.equal(pc.round(numbers), numbers), pc.less(pc.abs(numbers), 2.0**53))
        digits = pc.if_else(pc.and_(real, whole), numbers, None).cast(pa.int64())  # no exponent
        exact = unmistakable(pc.if_else(real, numbers, None))
        columns.append(pc.coalesce(digits.cast(pa.string()), exact, text).fill_null("").to_pylist())
    return itertools.starmap(NumberedRow, enumerate(zip(*columns, strict=True), 1))
