"""From files and standard input to sources of cells. Contents decide the format."""

import bz2
import contextlib
import dataclasses
import functools
import glob
import gzip
import json
import lzma
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import duckdb
import pyarrow as pa

from ..._values.names import folded, printable
from .. import _database
from .._blocks import Cells, Choose, Source
from .._cells.names import listing
from .._request import Request
from .._tally import LogError, as_log_error, quoted
from .columnar import Frame, read_parquet
from .json_lines import is_json, is_json_document
from .paths import STANDARD_INPUT, files_within, live_files, with_path_columns
from .sheets import read_excel
from .text_files import BLOCK_BYTES, as_utf8, decode, find_encoding, read_text

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    **{b"BZh%d\x17rE" % level: bz2.open for level in range(1, 10)},  # of an empty file
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}
_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)

Logs: TypeAlias = Sequence[Path] | Frame
_Table = list[dict[str, Any]]
_COMMENT = re.compile(r"^ *(//|#|```).*", re.MULTILINE)


class _Context(NamedTuple):
    request: Request
    scratch: Path
    note: Callable[..., None]


def is_plain_text(head: bytes) -> bool:
    return not head.startswith((*_DECOMPRESSORS, _PARQUET, _ZIP, _OLD_EXCEL))


def open_sources(
    logs: Logs, request: Request, scratch: Path, note: Callable[..., None]
) -> list[Source]:
    """Whatever can be read only once, or only from a file, is first copied to `scratch`."""
    if isinstance(logs, Frame):
        if taken := [f"{quoted(name)} for the {option}" for option, name in logs.implied.items()]:
            note(f"took {' and '.join(taken)}")
        return [Source(logs.name, functools.partial(logs.read, request))]
    context, sources = _Context(request, scratch, note), []
    for file in live_files(logs, note):
        name = STANDARD_INPUT if str(file) == "-" else str(file)
        with as_log_error(f"cannot read {name}", *READ_ERRORS):
            path = _copied(sys.stdin.buffer, scratch) if str(file) == "-" else file
            if not path.is_file():
                with file.open("rb") as pipe:
                    path = _copied(pipe, scratch)
            for source in _sources_in(path, name, context):
                sources.append(source._replace(read=functools.partial(_with_path, source, request)))
    return sources


def _written(pieces: Iterable[bytes], scratch: Path) -> Path:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        file.writelines(pieces)
    return Path(file.name)


def _copied(stream: IO[bytes], scratch: Path) -> Path:
    return _written(iter(functools.partial(stream.read, BLOCK_BYTES), b""), scratch)


@contextlib.contextmanager
def uncompressed(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """A file's contents, decompressed, and the file itself."""
    with path.open("rb") as file:
        head = file.read(8)
        file.seek(0)
        opener = next((o for magic, o in _DECOMPRESSORS.items() if head.startswith(magic)), None)
        with opener(file) if opener else contextlib.nullcontext(file) as stream:
            yield stream, file


def _sources_in(path: Path, name: str, context: _Context, *, zipped: bool = False) -> list[Source]:
    request, scratch, note = context
    with uncompressed(path) as (stream, file):
        head, compressed = stream.read(65536), stream is not file
    if head.startswith((_PARQUET, _ZIP, _OLD_EXCEL)) and compressed:
        with uncompressed(path) as (stream, _):
            path = _copied(stream, scratch)
    if head.startswith(_PARQUET):
        return [Source(name, functools.partial(read_parquet, path, name, request))]
    if head.startswith(_ZIP):
        with zipfile.ZipFile(path) as archive:
            if not {"[Content_Types].xml", "content.xml"}.intersection(archive.namelist()):
                if zipped:
                    raise LogError(f"{printable(name)} is an archive within one; unpack it first")
                return _sources_in_archive(archive, name, context)
    if head.startswith((_ZIP, _OLD_EXCEL)):
        return [Source(name, lambda choose: read_excel(path, name, request, choose, note))]
    if (lines := _as_lines(path, head, name, context)) != path:
        path, context = lines, context._replace(request=dataclasses.replace(request, encoding=None))
    return [Source(name, functools.partial(_read_text_file, path, name, context))]


def _sources_in_archive(archive: zipfile.ZipFile, name: str, context: _Context) -> list[Source]:
    folder = Path(tempfile.mkdtemp(dir=context.scratch), Path(name).name)
    try:
        archive.extractall(folder)
    except RuntimeError as error:  # a password, or an unknown kind of compression
        raise zipfile.BadZipFile(error) from error
    sources = []
    for file in live_files(files_within(folder), context.note):
        member = file.relative_to(folder).as_posix()
        sources += _sources_in(file, f"{name}/{member}", context, zipped=True)
    return sources


def _as_lines(path: Path, head: bytes, name: str, context: _Context) -> Path:
    """A text file itself, unless it is JSON that must first be given a record on each line."""
    request, scratch, note = context
    encoding = find_encoding(head, request.encoding)
    text = decode(head, encoding).text
    with uncompressed(path) as (stream, _):
        if is_json(text) and (document := lone_object(stream, encoding)):
            records = records_within(document, name, request.header_names, note)
            return _written((f"{json.dumps(record)}\n".encode() for record in records), scratch)
    if not is_json_document(text):
        return path
    with uncompressed(path) as (stream, _):
        return as_json_lines(_written(as_utf8(stream, encoding), scratch), name)


def _read_text_file(path: Path, name: str, context: _Context, choose: Choose) -> Iterator[Cells]:
    with as_log_error(f"cannot read {name}", *READ_ERRORS), uncompressed(path) as (stream, file):
        size = path.stat().st_size
        for cells in read_text(stream, name, context.request, choose, context.note):
            yield cells._replace(progress=1.0 if file.closed else file.tell() / size)


def _with_path(source: Source, request: Request, choose: Choose) -> Iterator[Cells]:
    for cells in source.read(choose):
        yield with_path_columns(cells, source.name, request)


def as_json_lines(copy: Path, name: str) -> Path:
    """From a scratch copy, in UTF-8, of an array of objects or of indented ones."""
    lines = copy.with_suffix(".jsonl")
    query = "SELECT json(json) FROM read_json_objects(?, format = 'auto')"
    try:
        with _database.cursor() as database, lines.open("wb") as file:
            database.execute(query, [glob.escape(str(copy))])
            while rows := database.fetchmany(4096):
                file.writelines(f"{text}\n".encode() for (text,) in rows)
    except duckdb.Error as error:
        cause = printable(str(error).partition("\n")[0].replace(str(copy), name))
        raise LogError(f"cannot read {printable(name)} as JSON: {cause}") from error
    return lines


def lone_object(stream: IO[bytes], encoding: str) -> Any:
    """The JSON object that is all of a stream, or None. Of anything else, little is read."""
    raw = b""
    while True:
        raw += (more := stream.read(max(3 * len(raw), 65536)))
        text = _COMMENT.sub("", decode(raw, encoding).text.decode()).strip()
        if not text.startswith("{"):
            return None
        try:
            found, end = json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError) as error:
            if not more or getattr(error, "pos", 0) < len(text) / 2:  # not just cut short
                return None
        else:
            if end < len(text) or not more:
                return found if end == len(text) else None


def _as_records(value: Any) -> _Table:
    """A table in any of the shapes that programs give one; empty if `value` is not a table."""
    match value:
        case [*rows] if all(isinstance(row, dict) for row in rows):
            return rows
        case {"columns": [*names], "data": [*rows]} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        case dict() if all(isinstance(column, list) for column in value.values()):
            columns = {name: dict(enumerate(column)) for name, column in value.items()}
        case dict() if all(isinstance(c, dict) and "".join(c).isdigit() for c in value.values()):
            columns = value  # as pandas writes by default
        case _:
            return []
    keys = next(iter(columns.values()), {}).keys()
    nested = any(isinstance(cell, dict) for column in columns.values() for cell in column.values())
    if nested or any(column.keys() != keys for column in columns.values()):
        return []
    return [{name: column[key] for name, column in columns.items()} for key in keys]


def _tables(value: Any, wanted: frozenset[str], path: str = "") -> Iterator[tuple[str, _Table]]:
    """Each table within a value, by its path. Its records get the wanted values around it."""
    if records := _as_records(value):
        yield path, records
    elif isinstance(value, dict):
        around = {k: v for k, v in value.items() if folded(k) in wanted and not _as_records(v)}
        for key, inner in value.items():
            for found, records in _tables(inner, wanted, f"{path}.{key}"):
                yield found, [around | record for record in records]


def records_within(
    document: Any, name: str, wanted: frozenset[str], note: Callable[[str], None]
) -> _Table:
    """The table in a JSON object that has most of the `wanted` names, or else the object."""
    tops = wanted.union(folded(name.partition(".")[0]) for name in wanted)
    tables = dict(_tables(document, wanted))
    hits = {
        path: len(tops.intersection(map(folded, set().union(*records))))
        for path, records in tables.items()
    }
    most = max(hits.values(), default=0)
    best = [path for path in tables if hits[path] == most]
    if not best or (wanted and len(tops.intersection(map(folded, document))) >= most and best[0]):
        return [document]
    if len(best) > 1:
        raise LogError(
            f"{printable(name)} holds several lists of records: {listing(best)}. Write those that "
            f"are the log to files of their own, as jq '{printable(best[0])}' does for the first"
        )
    if best[0]:
        note(f"the rows of {printable(name)} are the records under {listing(best)}")
    return tables[best[0]]
