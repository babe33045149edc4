"""Which files a log's paths mean, which of them are live, and the columns that paths stand for."""

import glob
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ..._values.checks import Message, require
from ..._values.names import counted, folded, printable, tidy
from .._blocks import Cells
from .._cells.names import listing, matches
from .._request import Request
from .._tally import LogError, as_log_error

STANDARD_INPUT = "standard input"
_SUFFIX = re.compile(r"(?<=.)(\.[a-z]+)?(\.(gz|bz2|xz|zstd?|lz4|zip))?$", re.IGNORECASE)

_DELTA, _SINK = "_delta_log", "_spark_metadata"
_COLUMNAR = (".parquet", ".orc", ".avro")
# Tables whose rows are not told apart here: what marks one, and how to export the live ones.
_MARKS = {"Iceberg": "metadata/[v0-9]*.metadata.json*", "Hudi": ".hoodie/*"}
_EXPORTS = {
    "Delta": "deltalake.DeltaTable(FOLDER).to_pandas().to_parquet('live.parquet')",
    "Iceberg": "pyiceberg's catalog.load_table(NAME).scan().to_pandas().to_parquet('live.parquet')",
    "Hudi": "spark.read.format('hudi').load(FOLDER).write.parquet('live')",
}


def _in_natural_order(path: Path) -> list[Any]:
    """So that part-2 comes before part-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def _is_hidden(path: Path) -> bool:
    """As in Spark, for which `_SUCCESS` is no data but `_day=2024-01-05` is."""
    return any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in path.parts)


def files_within(folder: Path) -> list[Path]:
    inside = (file for file in folder.rglob("*") if not _is_hidden(file.relative_to(folder)))
    return sorted((file for file in inside if file.is_file()), key=_in_natural_order)


def expand(patterns: Sequence[str]) -> list[Path]:
    """Every file meant, once. A name that exists is never taken for a glob."""
    files: dict[Path, Path] = {}
    for pattern in patterns:
        path = Path(pattern).expanduser()
        if pattern == "-" or (path.exists() and not path.is_dir()):
            found = [path]
        elif path.is_dir():
            found = files_within(path)
        else:
            globbed = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
            found = [file for file in globbed if file.is_file()]
        if not found:
            raise FileNotFoundError(f"no file matches {printable(pattern)}")
        for file in sorted(found, key=_in_natural_order):
            files.setdefault(file.resolve(), file)
    return list(files.values())


def several_files(names: Sequence[str]) -> str:
    others = f" and {counted(len(names) - 1, 'other file')}" if len(names) > 1 else ""
    return printable(names[0]) + others if names else "the log"


def _places(name: str) -> dict[str, str]:
    path = Path(os.path.abspath(name))  # noqa: PTH100, since a link goes by its own name
    folder = "" if name == STANDARD_INPUT else path.parent.name
    return {"filename": _SUFFIX.sub("", path.name, count=1), "folder": folder}


def _partitions(name: str) -> dict[str, str | None]:
    """What folders such as `day=2024-01-05` stand for, as Spark writes them."""
    pairs = (part.split("=", 1) for part in Path(name).parts[:-1] if "=" in part)
    return {
        tidy(unquote(key)): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def with_path_columns(cells: Cells, name: str, request: Request) -> Cells:
    """Add the columns that the path of the source `name` gives, unless it has its own."""
    places = [(key, text) for key, text in _places(name).items() if key in request.role_names]
    for key, text in (*_partitions(name).items(), *places):
        if not matches(key, cells.names):
            column = pa.repeat(pa.scalar(text, pa.string()), len(cells.rows))
            cells = cells._replace(
                names=[*cells.names, key],
                columns={**cells.columns, len(cells.names): column},
                only_if_named=(*cells.only_if_named, key),
            )
    return cells


def describe_merge(
    spans: Mapping[str, tuple[int, int]], models: Sequence[str], request: Request
) -> str | None:
    """A warning if files may each be one model's; `spans` has their first and last times."""
    names = [name for name in spans if not Path(name).name.startswith("part-")]
    pairs = itertools.pairwise(sorted(spans[name] for name in names))
    overlap = any(later[0] < earlier[1] or later[0] == earlier[0] for earlier, later in pairs)
    kept_apart = request.long or any(folded(by) in ("filename", "folder") for by in request.by)
    if kept_apart or not overlap or ((request.time is None or request.on) and len(models) > 1):
        return None
    return Message(
        "the rows of {:,} files were merged under {}; if each is a model's, compare them with "
        "{model_column=:filename} or {model_column=:folder}, and {value_column=} in place of "
        "{models=}",
        len(spans),
        listing(models),
    )


def _refusal(folder: Path, kind: str) -> LogError:
    return LogError(
        f"{printable(folder.name)} is a table of {kind}, whose files do not show its rows as they "
        "are now. Export its live rows to another folder and read those; in Python, use "
        f"{_EXPORTS[kind]}"
    )


def _folders_above(files: Iterable[Path]) -> list[Path]:
    folders = {file.parent for file in files}
    return sorted(folders.union(*(folder.parents for folder in folders)))


def live_files(files: Sequence[Path], note: Callable[[str], None]) -> list[Path]:
    """Without those that the record of their table does not list as live."""
    real = [file.resolve() for file in files]
    for folder in _folders_above(file for file in real if file.suffix in _COLUMNAR):
        for kind, mark in _MARKS.items():
            if any(folder.glob(mark)):
                raise _refusal(folder, kind)
    dead: set[Path] = set()
    for record, pattern, list_live in (
        (_DELTA, "*.parquet", _live_in_delta),
        (_SINK, "part-*", _committed_to_sink),
    ):
        data = [file for file in real if file.match(pattern) and record not in file.parts]
        for folder in _folders_above(data):
            if not (folder / record).is_dir():
                continue
            inside = {file for file in data if folder in file.parents}
            if unlisted := inside - list_live(folder, inside):
                log = printable(f"{folder.name}/{record}")
                note(f"left out {counted(len(unlisted), 'file')} that {log} does not list as live")
            dead |= unlisted.union(file for file in real if folder / record in file.parents)
    if dead and dead.issuperset(real):
        raise LogError(f"{printable(files[0].name)} is no live part of the table that holds it")
    return [file for file, resolved in zip(files, real, strict=True) if resolved not in dead]


def _committed_to_sink(folder: Path, files: set[Path]) -> set[Path]:
    """By their names, which are unique there, and hold though the folder has been moved."""
    log = folder / _SINK
    batches = (each for each in log.iterdir() if each.name.removesuffix(".compact").isdecimal())
    lines = (line for batch in batches for line in batch.read_bytes().splitlines()[1:])
    with as_log_error(f"cannot read {log}", ValueError, KeyError, TypeError):
        names = {unquote(json.loads(line)["path"]).rpartition("/")[2] for line in lines}
    return {file for file in files if file.name in names}


def _live_in_delta(folder: Path, files: set[Path]) -> set[Path]:
    """Refuses a table whose live files do not hold just its rows, under its columns' names."""
    deltalake = require("deltalake", "reading a Delta table", extra="delta")
    with as_log_error(f"cannot read {folder / _DELTA}", deltalake.exceptions.DeltaError, OSError):
        table = deltalake.DeltaTable(folder)
        live: list[str] = pa.table(table.get_add_actions())["path"].to_pylist()
        renamed = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        elsewhere = any(path.startswith("/") or ":/" in path for path in live)  # a shallow clone
        if renamed or elsewhere or table.deletion_vectors().read_all().num_rows:
            raise _refusal(folder, "Delta")
    return files.intersection(folder / unquote(path) for path in live)
