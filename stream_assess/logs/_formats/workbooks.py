"""Excel workbooks."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._values.checks import require
from ..._values.names import printable, tidy
from .._blocks import Cells, Choose
from .._cells.labels import matches, suggestions
from .._cells.numbers import unmistakable
from .._request import Request
from .._tally import LogError, as_log_error, quoted
from .header import HEAD_ROWS, Header, NumberedRow, find_header, header_names
from .rows import as_columns
from .text_files import note_header


def read_excel(
    path: Path, name: str, request: Request, choose: Choose, note: Callable[[str], None]
) -> Iterator[Cells]:
    fastexcel = require("fastexcel", "reading Excel", extra="excel")
    with as_log_error(f"cannot read {name} as a workbook", fastexcel.FastExcelError):
        workbook = fastexcel.read_excel(path.read_bytes())
        sheet, header = _find_sheet(workbook, name, request)
        if header is None:
            return
        records = [record for record in _records(workbook, sheet) if record.row > header.row]
    if len(workbook.sheet_names) > 1 and request.sheet is None:
        note(f"read the sheet {quoted(sheet)} of {printable(name)}; --sheet picks another")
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
