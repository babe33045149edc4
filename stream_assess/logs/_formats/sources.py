"""From files and standard input to sources of cells. Contents decide the format."""

import bz2
import contextlib
import dataclasses
import functools
import gzip
import io
import itertools
import json
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from ..._values.names import printable
from .._blocks import Cells, Choose, Source
from .._request import Request
from .._tally import LogError
from .encoding import decode, detect_encoding
from .json_documents import as_json_lines, lone_object, records_within
from .json_lines import is_json, is_json_document
from .paths import STANDARD_INPUT, in_natural_order, is_hidden, with_path_columns
from .tables import dead_files, refuse_tables, refuse_tables_around
from .text_files import BLOCK_BYTES, read_text
from .workbooks import read_excel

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


class _Context(NamedTuple):
    request: Request
    scratch: Path
    note: Callable[[str], None]


def is_plain_text(head: bytes) -> bool:
    return not head.startswith((*_DECOMPRESSORS, _PARQUET, _ZIP, _OLD_EXCEL))


def open_sources(
    files: Sequence[Path], request: Request, scratch: Path, note: Callable[[str], None]
) -> list[Source]:
    """Whatever can be read only once, or only from a file, is first copied to `scratch`."""
    context, sources = _Context(request, scratch, note), []
    real = [file.resolve() for file in files]
    refuse_tables_around(real)
    dead = dead_files(real, Path, note)
    for file in itertools.compress(files, (each not in dead for each in real)):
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
                sources.append(source._replace(read=functools.partial(_with_path, source, request)))
    return sources


@contextlib.contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except READ_ERRORS as error:
        raise LogError(f"cannot read {printable(name)}: {printable(str(error))}") from error


def _copied(stream: IO[bytes], scratch: Path) -> Path:
    descriptor, path = tempfile.mkstemp(dir=scratch)
    with os.fdopen(descriptor, "wb") as copy:
        shutil.copyfileobj(stream, copy, BLOCK_BYTES)
    return Path(path)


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
        from .parquet import read_parquet  # which spares other runs the time to load Arrow's reader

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
    refuse_tables(Path(name, member) for member in archive.namelist())
    members = [Path(member) for member in archive.namelist()]
    dead = dead_files(members, lambda at: zipfile.Path(archive).joinpath(*at.parts), context.note)
    sources = []
    for member in sorted(archive.infolist(), key=lambda m: in_natural_order(Path(m.filename))):
        if member.is_dir() or is_hidden(file := Path(member.filename)) or file in dead:
            continue
        try:
            with archive.open(member) as stream:
                path = _copied(stream, context.scratch)
        except RuntimeError as error:  # a password, or an unknown kind of compression
            raise zipfile.BadZipFile(error) from error
        sources += _sources_in(path, f"{name}/{member.filename}", context, zipped=True)
    return sources


def _as_lines(path: Path, head: bytes, name: str, context: _Context) -> Path:
    """A text file itself, unless it is JSON that must first be given a record on each line."""
    request, scratch, note = context
    encoding = detect_encoding(head, request.encoding)
    text = decode(head, encoding).text
    with uncompressed(path) as (stream, _):
        if is_json(text) and (document := lone_object(stream, encoding)):
            records = records_within(document, name, request.header_names, note)
            return _copied(io.BytesIO("\n".join(map(json.dumps, records)).encode()), scratch)
    if not is_json_document(text):
        return path
    with uncompressed(path) as (stream, _):
        return as_json_lines(_copied(stream, scratch), encoding, name)


def _read_text_file(path: Path, name: str, context: _Context, choose: Choose) -> Iterator[Cells]:
    with _naming_damage(name), uncompressed(path) as (stream, file):
        size = path.stat().st_size
        for cells in read_text(stream, name, context.request, choose, context.note):
            yield cells._replace(progress=1.0 if file.closed else file.tell() / size)


def _with_path(source: Source, request: Request, choose: Choose) -> Iterator[Cells]:
    for cells in source.read(choose):
        yield with_path_columns(cells, source.name, request)
