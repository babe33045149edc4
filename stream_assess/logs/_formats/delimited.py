"""CSV and its relatives. Arrow parses regular blocks, and Python's csv module the others."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._blocks import Cells, Choose, Separation
from .._cells.names import matches
from .._cells.numbers import as_mask, is_text
from .._cells.times import is_time
from .._request import Request
from .._tally import Remark
from .sheets import (
    HEAD_ROWS,
    ROW_NAMES,
    Header,
    NumberedRow,
    as_columns,
    filled,
    find_header,
    header_names,
    is_prose,
    is_word,
    total_label,
)

LONGEST_LINE = 2**24  # bytes
_PLAINLY_ROWS = 10
_DELIMITERS = ",;\t|"
_STYLES: dict[str, Separation] = {",": "commas", ";": "semicolons"}


class _Records:
    """The records among some lines. One whose quote is still open at the end is left unread."""

    def __init__(self, lines: Sequence[str], delimiter: str, *, width: int, final: bool) -> None:
        self._lines, self._delimiter, self._width, self._final = lines, delimiter, width, final
        self.unread = 0  # lines
        self.broken: list[int] = []  # rows that open a quote and never close it
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))

    def _reader(self, start: int, stop: int, *, strict: bool) -> Any:
        lines = (self._lines[index] + "\n" for index in range(start, stop))
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=strict)

    def _may_go_on(self, start: int) -> bool:
        """Whether an open quote may yet close. It will not if what follows is plainly rows."""
        later = self._lines[start + 1 : start + 1 + _PLAINLY_ROWS]
        rows = sum(line.count(self._delimiter) == self._width - 1 > 0 for line in later)
        return not self._final and rows < _PLAINLY_ROWS

    def __iter__(self) -> Iterator[NumberedRow]:
        done, total = 0, len(self._lines)
        while done < total:
            start, reader = done, self._reader(done, total, strict=True)
            try:
                for cells in reader:
                    yield NumberedRow(done + 1, cells)
                    done = start + reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and self._may_go_on(done):
                    self.unread = total - done
                    return
                # Text after a closing quote is harmless; a quote left open would swallow rows.
                cells = next(self._reader(done, done + 1, strict=False), [""])
                done += 1
                if cells[-1].endswith("\n"):
                    self.broken.append(done)
                else:
                    yield NumberedRow(done, cells)


def find_table(text: bytes, request: Request) -> tuple[str, Header] | None:
    """The delimiter and the header, from the first lines of a file."""
    wanted, given = request.header_names, request.delimiter
    lines = [line.decode() for line in text.split(b"\n", HEAD_ROWS)[:HEAD_ROWS]]
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE):  # a hint for Excel
        given, lines[0] = given or declared[1], ""

    def headers(delimiters: Sequence[str]) -> Iterator[tuple[str, Header]]:
        for delimiter in delimiters:
            if header := find_header(_Records(lines, delimiter, width=0, final=True), wanted):
                if _has_row_names(lines, delimiter, header, request.time):
                    header = header._replace(names=(ROW_NAMES, *header.names), fits=True)
                yield delimiter, header

    def merit(candidate: tuple[str, Header]) -> tuple[int, bool, bool, bool, int]:
        delimiter, header = candidate
        foreign = set(";\t|").difference(delimiter).intersection("".join(header.names))
        return header.hits, not foreign, header.fits, header.row > 0, len(header.names)

    if given:
        return next(headers(given), None)
    present = [d for d in _DELIMITERS if d == "," or any(d in line for line in lines)]
    best = max(headers(present), key=merit, default=None)
    if best and (len(best[1].names) == 1 or not (best[1].row and best[1].fits)):
        # One column of decimal commas, or columns set apart by spaces.
        others = (c for c in headers("; ") if c[1].fits or c[1].hits > 1)
        others = (c for c in others if "," not in "".join(c[1].names))
        best = max([best, *(c for c in others if c[1].row or len(c[1].names) > 1)], key=merit)
    return best


def _has_row_names(lines: Sequence[str], delimiter: str, header: Header, time: str | None) -> bool:
    """Whether each row begins with a cell that the header lacks, as R writes tables.

    The odd cell could as well be the last, so the times must show it, or R's way of quoting.
    """
    below, names = lines[header.row + header.breaks :], header.names
    records = _Records(below, delimiter, width=0, final=True)
    rows = (r for r in records if filled(r.cells) and header_names(r.cells) != names)
    some = list(itertools.islice(rows, _PLAINLY_ROWS))
    if not header.row or {len(cells) for _, cells in some} != {len(names) + 1}:
        return False

    def timeliness(position: int) -> int:
        return sum(is_time(c[position]) - is_word(c[position]) for _, c in some)

    found = matches(time, names) if time else []
    if found and (gain := timeliness(found[0] + 1) - timeliness(found[0])):
        return gain > 0
    texts = ((below[row - 1], len(cells)) for row, cells in some)
    quoted = all(text.startswith('"') and text.count('"') < 2 * count for text, count in texts)
    return quoted and not header.fits


class ParsedBlock(NamedTuple):
    cells: Cells  # with rows numbered from 1
    unread: int = 0  # lines at the end: an unfinished row, or a new header and all after it
    new_names: tuple[str, ...] | None = None


def parse_delimited(
    text: bytes,
    lines: int,
    delimiter: str,
    names: Sequence[str],
    roles: frozenset[str],
    choose: Choose,
    *,
    final: bool,
) -> ParsedBlock:
    style = _STYLES.get(delimiter, "other")
    if lines and _looks_regular(text, delimiter, names):
        chosen = choose(names)
        for numeric in dict.fromkeys([tuple(p for p in chosen if chosen[p]), ()]):
            if columns := _parse_regular(text, delimiter, len(names), list(chosen), numeric):
                found = list(columns.values())
                if _are_all_samples(found, lines) and (numeric or not _hold_any(found, names)):
                    return ParsedBlock(Cells(names, columns, np.arange(1, lines + 1), style))
                break
    records = _Records(text.decode().split("\n")[:-1], delimiter, width=len(names), final=final)
    cells, header = as_columns(records, names, roles, choose, style, final=final)
    if broken := records.broken:
        remark = Remark("bad", "a quote that is never closed", len(broken), broken[0])
        cells = cells._replace(remarks=[*cells.remarks, remark])
    if header:
        return ParsedBlock(cells, lines - header.row + 1, header_names(header.cells))
    return ParsedBlock(cells, records.unread)


def _hold_any(columns: Sequence[pa.Array], names: Sequence[str]) -> bool:
    """Whether a cell is a column's name, and so perhaps part of a new header."""
    words = pa.array(filter(is_word, names), pa.string())
    return bool(pc.any(pc.is_in(pa.chunked_array(columns), words)).as_py())


def _looks_regular(text: bytes, delimiter: str, names: Sequence[str]) -> bool:
    """Whether there is no sign of a second header, a footer or a row of totals."""
    last = text[text.rfind(b"\n", 0, -1) + 1 :].decode().replace('"', "").split(delimiter)
    if delimiter == " " or is_prose(last, len(names)) or total_label(last[:2]):
        return False
    # Searching for one rare byte is far quicker than searching for a word.
    words = [name.encode() for name in itertools.islice(filter(None, names), 8)]
    return not all(word[:1] in text for word in words) or not all(word in text for word in words)


def _parse_regular(
    text: bytes, delimiter: str, width: int, chosen: Sequence[int], numeric: Sequence[int]
) -> dict[int, pa.Array] | None:
    """The chosen columns, unless a row has the wrong length or a number is not plain."""
    if not chosen or not delimiter.isascii() or (b'"' in text and text.count(b'"') % 2):
        return None
    # Arrow parses a block in memory in half the time that DuckDB takes to read it from a file.
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width)))),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in text),
            pyarrow.csv.ConvertOptions(
                include_columns=list(map(str, chosen)),
                column_types={
                    str(p): pa.float64() if p in numeric else pa.string() for p in chosen
                },
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return dict(zip(chosen, (column.combine_chunks() for column in table.columns), strict=True))


def _are_all_samples(columns: Sequence[pa.Array], lines: int) -> bool:
    """Whether there is a row for each line, and none of them may be empty."""
    if len(columns[0]) != lines:
        return False
    blank = np.ones(lines, bool)
    for column in sorted(columns, key=is_text):
        if blank.any():
            empty = (
                pc.utf8_is_space(column).fill_null(True) if is_text(column) else column.is_null()
            )
            blank &= as_mask(empty)
    return not blank.any()
