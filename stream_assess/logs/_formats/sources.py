"""From paths, globs and standard input to sources of cells. Contents decide the format."""

import bz2
import contextlib
import functools
import glob
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import duckdb
import pyarrow as pa

from ..._values.words import printable
from .. import _database
from .._blocks import Cells, Choose, Source
from .._cells.labels import matches, tidy
from .._request import Request
from .._tally import LogError
from .encoding import decode, detect_encoding
from .json_lines import is_json_document
from .text_files import BLOCK_BYTES, read_text
from .typed_files import read_excel, read_parquet

STANDARD_INPUT = "standard input"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}
_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


class _Context(NamedTuple):
    request: Request
    scratch: Path
    note: Callable[[str], None]


def is_plain_text(head: bytes) -> bool:
    return not head.startswith((*_DECOMPRESSORS, _PARQUET, _ZIP, _OLD_EXCEL))


def _in_natural_order(path: Path) -> list[Any]:
    """So that part-2 comes before part-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def expand(patterns: Sequence[str]) -> list[Path]:
    """Every file meant, once. A name that exists is never taken for a glob."""
    files: dict[Path, Path] = {}
    for pattern in patterns:
        path = Path(pattern).expanduser()
        if pattern == "-" or (path.exists() and not path.is_dir()):
            found = [path]
        elif path.is_dir():
            inside = (file for file in path.rglob("*") if not _is_hidden(file.relative_to(path)))
            found = [file for file in inside if file.is_file()]
        else:
            globbed = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
            found = [file for file in globbed if file.is_file()]
        if not found:
            raise FileNotFoundError(f"no file matches {printable(pattern)}")
        for file in sorted(found, key=_in_natural_order):
            files.setdefault(file.resolve(), file)
    return list(files.values())


def open_sources(
    files: Sequence[Path], request: Request, scratch: Path, note: Callable[[str], None]
) -> list[Source]:
    """Whatever can be read only once, or only from a file, is first copied to `scratch`."""
    context, sources = _Context(request, scratch, note), []
    for file in files:
        name = STANDARD_INPUT if str(file) == "-" else str(file)
        with _naming_damage(name):
            if str(file) == "-":
                path = _copied(sys.stdin.buffer, scratch)
            elif file.is_file():
                path = file
            else:
                with file.open("rb") as pipe:
                    path = _copied(pipe, scratch)
            for source in _sources_in(path, name, context):
                sources.append(source._replace(read=functools.partial(_with_folders, source, file)))
    return sources


@contextlib.contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except _DAMAGE as error:
        raise LogError(f"cannot read {printable(name)}: {printable(str(error))}") from error


def _copied(stream: IO[bytes], scratch: Path) -> Path:
    descriptor, path = tempfile.mkstemp(dir=scratch)
    with os.fdopen(descriptor, "wb") as copy:
        shutil.copyfileobj(stream, copy, BLOCK_BYTES)
    return Path(path)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """A file's contents, decompressed, and the file itself."""
    with path.open("rb") as file:
        head = file.read(8)
        file.seek(0)
        opener = next((o for magic, o in _DECOMPRESSORS.items() if head.startswith(magic)), None)
        with opener(file) if opener else contextlib.nullcontext(file) as stream:
            yield stream, file


def _sources_in(path: Path, name: str, context: _Context, *, zipped: bool = False) -> list[Source]:
    request, scratch, note = context
    with _opened(path) as (stream, file):
        head, compressed = stream.read(65536), stream is not file
    if head.startswith((_PARQUET, _ZIP, _OLD_EXCEL)) and compressed:
        with _opened(path) as (stream, _):
            path = _copied(stream, scratch)
    if head.startswith(_PARQUET):
        return [Source(name, functools.partial(read_parquet, path, name))]
    if head.startswith(_ZIP):
        with zipfile.ZipFile(path) as archive:
            if not {"[Content_Types].xml", "content.xml"}.intersection(archive.namelist()):
                if zipped:
                    raise LogError(f"{printable(name)} is an archive within one; unpack it first")
                return _sources_in_archive(archive, name, context)
    if head.startswith((_ZIP, _OLD_EXCEL)):
        return [Source(name, lambda choose: read_excel(path, name, request, choose, note))]
    encoding = detect_encoding(head, request.encoding)
    if is_json_document(decode(head, encoding).text):
        path = _as_json_lines(path, encoding, name, scratch)
    return [Source(name, functools.partial(_read_text_file, path, name, context))]


def _sources_in_archive(archive: zipfile.ZipFile, name: str, context: _Context) -> list[Source]:
    sources = []
    for member in sorted(archive.infolist(), key=lambda m: _in_natural_order(Path(m.filename))):
        if not member.is_dir() and not _is_hidden(Path(member.filename)):
            try:
                with archive.open(member) as stream:
                    path = _copied(stream, context.scratch)
            except RuntimeError as error:  # a password, or an unknown kind of compression
                raise zipfile.BadZipFile(error) from error
            sources += _sources_in(path, f"{name}/{member.filename}", context, zipped=True)
    return sources


def _as_json_lines(path: Path, encoding: str, name: str, scratch: Path) -> Path:
    """A JSON array, or indented objects, written again with an object on each line."""
    with _opened(path) as (stream, _):
        copy = _copied(stream, scratch)
    with copy.open("rb") as file:
        plain = encoding == "utf-8" and file.read(1) != b"\xef"
    if not plain:
        copy.write_bytes(decode(copy.read_bytes(), encoding).text)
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


def _read_text_file(path: Path, name: str, context: _Context, choose: Choose) -> Iterator[Cells]:
    with _naming_damage(name), _opened(path) as (stream, file):
        size = path.stat().st_size
        for cells in read_text(stream, name, context.request, choose, context.note):
            yield cells._replace(progress=1.0 if file.closed else file.tell() / size)


def _with_folders(source: Source, file: Path, choose: Choose) -> Iterator[Cells]:
    """Add the columns that folders such as `day=2024-01-05` stand for, as Spark writes them."""
    pairs = (part.split("=", 1) for part in file.parts[:-1] if "=" in part)
    folders = {tidy(unquote(key)): unquote(value) for key, value in pairs}
    for cells in source.read(choose):
        for key, value in folders.items():
            if not matches(key, cells.names):
                text = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                column = pa.repeat(pa.scalar(text, pa.string()), len(cells.rows))
                cells = cells._replace(
                    names=[*cells.names, key],
                    columns={**cells.columns, len(cells.names): column},
                    only_if_named=(*cells.only_if_named, key),
                )
        yield cells
