"""Text logs, a block of lines at a time: the same for a finished file and for a growing one."""

import codecs
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

import chardet
import numpy as np

from ..._values.names import counted, printable
from .._blocks import Cells, Choose
from .._request import Request
from .._tally import LogError, log_error
from .delimited import LONGEST_LINE, find_table, parse_delimited
from .json_lines import is_json, parse_json_lines
from .sheets import Header, note_header

BLOCK_BYTES = 2**22

ASCII = "ascii"  # a file's encoding until its first other character shows which it really is
_NARROW = ("utf-8", "cp1252")
_ENCODINGS = (
    *(ASCII, *_NARROW, "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)

_CONTROL = re.compile("[\x01-\x08\x0e-\x1a]")


class Dialect(NamedTuple):
    encoding: str
    delimiter: str | None  # None for JSON Lines
    names: tuple[str, ...] = ()
    header_row: int = 0  # its last line; 0 if there is no header
    changes: bool = False  # whether the file is known to have more than one


class Block(NamedTuple):
    cells: Cells  # with rows numbered from the block's start
    lines: int  # how many it took
    size: int  # how many bytes it took; the rest begin a row that ends later, or a new header
    damaged: bool  # whether some bytes did not fit the encoding
    dialect: Dialect  # of the rest


def find_dialect(raw: bytes, name: str, request: Request) -> tuple[Dialect, Header | None] | None:
    """How a file that begins with these whole lines is laid out; None if they are empty."""
    encoding = find_encoding(raw, request.encoding)
    text = decode(raw, encoding).text
    head = text[:4096].decode(errors="replace")
    if len(_CONTROL.findall(head)) > len(head) / 20:
        raise LogError(f"{printable(name)} is not CSV, JSON Lines, Parquet or Excel")
    if request.delimiter is None and is_json(text):
        return Dialect(encoding, None), None
    table = find_table(text, request)
    if table is None:
        return None
    delimiter, header = table
    if not header.fits:
        raise log_error(
            "{}, row {}: the header has {}, but most rows do not. If the separator is not "
            "{!r}, give it with {delimiter=}; a cell that holds it must be in quotes. If "
            "rows begin with their names, as in R, give that column a name in the header",
            printable(name),
            header.row or 1,
            counted(len(header.names), "column"),
            delimiter,
        )
    last_line = header.row + header.breaks
    return Dialect(encoding, delimiter, header.names, last_line, header.replaced), header


def refuse_long_line(size: int, name: str, row: int) -> None:
    if size > LONGEST_LINE:
        raise LogError(
            f"{printable(name)}, row {row}: the row is longer than {LONGEST_LINE >> 20} MiB, "
            "which is the limit, or it opens a quote that is never closed"
        )


def parse_block(
    raw: bytes, dialect: Dialect, request: Request, choose: Choose, *, first: bool, final: bool
) -> Block:
    """Parse whole lines. The `first` of a file hold its header, and the `final` end it."""
    text, encoding, damaged = decode(raw, dialect.encoding)
    if encoding != dialect.encoding:
        dialect = dialect._replace(encoding=encoding)
    lines = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))  # quicker than count
    if dialect.delimiter is None:
        return Block(parse_json_lines(text, choose), lines, len(raw), damaged, dialect)
    above = dialect.header_row if first else 0
    body, roles = text.split(b"\n", above)[-1], request.role_names
    cells, unread, new_names = parse_delimited(
        body, lines - above, dialect.delimiter, dialect.names, roles, choose, final=final
    )
    if new_names:
        dialect = dialect._replace(names=new_names, changes=True)
    cells = moved_down(cells, above)._replace(whole_header=not dialect.changes)
    size = len(raw) - (size_of_last_lines(raw, dialect.encoding, unread) if unread else 0)
    return Block(cells, lines - unread, size, damaged, dialect)


def moved_down(cells: Cells, rows: int) -> Cells:
    remarks = [remark._replace(first=remark.first + rows) for remark in cells.remarks]
    return cells._replace(rows=cells.rows + rows, remarks=remarks)


def note_encoding(name: str, block: Block, request: Request, note: Callable[..., None]) -> None:
    name, encoding = printable(name), block.dialect.encoding
    if encoding == "cp1252" and request.encoding is None:
        note("{} is not UTF-8, and was read as Windows-1252; see {encoding=}", name)
    if block.damaged:
        note("{} has bytes that are not {}, which were read as �; see {encoding=}", name, encoding)


def read_text(
    stream: IO[bytes],
    name: str,
    request: Request,
    choose: Choose,
    note: Callable[..., None] = lambda *said: None,
    *,
    dialect: Dialect | None = None,
    growing: bool = False,
) -> Iterator[Cells]:
    """A file's cells, a block at a time. Of one that is still `growing`, only complete rows."""
    unread, row, more = b"", 0, stream.read(BLOCK_BYTES)
    while more:
        unread, more = unread + more, stream.read(BLOCK_BYTES)
        final = not (more or growing)
        encoding = dialect.encoding if dialect else find_encoding(unread, request.encoding)
        raw = unread if final else unread[: whole_lines(unread, encoding)]
        if dialect is None and (found := find_dialect(raw, name, request)):
            dialect, header = found
            note_header(name, header, note)
        while raw and dialect:  # once for each header
            block = parse_block(raw, dialect, request, choose, first=row == 0, final=final)
            note_encoding(name, block, request, note)
            yield moved_down(block.cells, row)
            row, unread = row + block.lines, unread[block.size :]
            raw = b"" if block.dialect is dialect else raw[block.size :]
            dialect = block.dialect
        refuse_long_line(len(unread), name, row + 1)


class Decoded(NamedTuple):
    text: bytes  # UTF-8, in which every line ends in a line feed
    encoding: str  # of these bytes, and of those that follow
    damaged: bool


def _detected(raw: bytes, among: Sequence[str]) -> str:
    raw = raw.replace(bytes(4), b"")  # the zeros that a crash leaves say nothing of the text
    found = chardet.detect(raw, include_encodings=among, max_bytes=len(raw) + 1)
    return found["encoding"] or "utf-8"  # chardet names none for text with control characters


def find_encoding(head: bytes, given: str | None) -> str:
    """How to read a file that begins so. The name fits every later block, which has no mark."""
    name = codecs.lookup(given or _detected(head, _ENCODINGS)).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        name += "-be" if head.startswith("\ufeff".encode(f"{name}-be")) else "-le"
    return name


def _settled(encoding: str, raw: bytes) -> str:
    """The encoding of a file that goes on with `raw`, whose first accent may come late."""
    if encoding != ASCII or raw.isascii():
        return encoding
    return codecs.lookup(_detected(raw, _NARROW)).name


def _after_last(raw: bytes, character: str, encoding: str, stop: int) -> int:
    """The offset just past the last `character` before `stop`, or 0."""
    code = character.encode(encoding)
    found = raw.rfind(code, 0, stop)
    while found > 0 and found % len(code):  # halves of two neighbouring characters
        found = raw.rfind(code, 0, found + len(code) - 1)
    return 0 if found < 0 else found + len(code)


def whole_lines(raw: bytes, encoding: str) -> int:
    """How many bytes hold lines that are sure to be complete."""
    # A carriage return at the very end may yet be followed by its line feed.
    settled = len(raw) - len("\r".encode(encoding))
    return _after_last(raw, "\n", encoding, len(raw)) or _after_last(raw, "\r", encoding, settled)


def size_of_last_lines(raw: bytes, encoding: str, lines: int) -> int:
    codec = encoding if encoding.startswith(("utf-16", "utf-32")) else "latin-1"
    last = re.findall(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", raw.decode(codec, "replace"))[-lines:]
    return len("".join(last).encode(codec))


def decode(raw: bytes, encoding: str) -> Decoded:
    encoding, damaged = _settled(encoding, raw), False
    if encoding not in (ASCII, "utf-8") or not raw.isascii():
        text = raw.decode(encoding, "replace")
        raw, damaged = text.encode(), "\ufffd" in text
    if b"\r" in raw:
        while b"\r\n" in raw:  # Python's csv module on Windows leaves two returns in a row
            raw = raw.replace(b"\r\n", b"\n")
        raw = raw.replace(b"\r", b"\n")
    raw = raw.removeprefix(codecs.BOM_UTF8)
    return Decoded(raw if raw.endswith(b"\n") or not raw else raw + b"\n", encoding, damaged)


def as_utf8(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    """In pieces, however long its lines."""
    while (encoding := _settled(encoding, raw := stream.read(BLOCK_BYTES))) == ASCII and raw:
        yield raw
    rest = itertools.chain([raw], iter(functools.partial(stream.read, BLOCK_BYTES), b""))
    for text in codecs.iterdecode(rest, encoding, "replace"):
        yield text.removeprefix("\ufeff").encode()
