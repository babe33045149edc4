"""Which files a log's paths mean, which of them are live, and the columns that paths stand for."""

import glob
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ..._values.names import counted, folded, printable, tidy
from .._blocks import Cells
from .._cells.names import listing, matches
from .._request import Request
from .._tally import LogError

STANDARD_INPUT = "standard input"
_SUFFIX = re.compile(r"(?<=.)(\.[a-z]+)?(\.(gz|bz2|xz|zstd?|lz4|zip))?$", re.IGNORECASE)

_DELTA, _SINK = "_delta_log", "_spark_metadata"
_COLUMNAR = (".parquet", ".orc", ".avro")
_DELTA_ENTRY = re.compile(r"(\d{20})\.(json|checkpoint(?:\.\d+\.(\d+))?\.parquet)")
# Tables whose rows are not told apart here: what marks one, and how to export the live ones.
_MARKS = {"Iceberg": "metadata/[v0-9]*.metadata.json*", "Hudi": ".hoodie/*"}
_EXPORTS = {
    "Delta": "deltalake.DeltaTable(FOLDER).to_pandas().to_parquet('live.parquet')",
    "Iceberg": "pyiceberg's catalog.load_table(NAME).scan().to_pandas().to_parquet('live.parquet')",
    "Hudi": "spark.read.format('hudi').load(FOLDER).write.parquet('live')",
}


def in_natural_order(path: Path) -> list[Any]:
    """So that part-2 comes before part-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def is_hidden(path: Path) -> bool:
    """As in Spark, for which `_SUCCESS` is no data but `_day=2024-01-05` is."""
    return any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in path.parts)


def expand(patterns: Sequence[str]) -> list[Path]:
    """Every file meant, once. A name that exists is never taken for a glob."""
    files: dict[Path, Path] = {}
    for pattern in patterns:
        path = Path(pattern).expanduser()
        if pattern == "-" or (path.exists() and not path.is_dir()):
            found = [path]
        elif path.is_dir():
            inside = (file for file in path.rglob("*") if not is_hidden(file.relative_to(path)))
            found = [file for file in inside if file.is_file()]
        else:
            globbed = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
            found = [file for file in globbed if file.is_file()]
        if not found:
            raise FileNotFoundError(f"no file matches {printable(pattern)}")
        for file in sorted(found, key=in_natural_order):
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
    if kept_apart or not overlap or (request.time is None and len(models) > 1):
        return None
    places = [_places(name) for name in names]
    column = max(places[0], key=lambda key: len({place[key] for place in places}))
    labels = dict.fromkeys(place[column] for place in places)
    merged = f"the rows of {len(spans):,} files were merged under {listing(models)}"
    if len(labels) == 1:
        return merged
    return (
        f"{merged}; if {listing(labels)} are models, compare them with --model-column {column} "
        "and --value-column in place of --models"
    )


def _refusal(folder: object, kind: str) -> LogError:
    return LogError(
        f"{printable(str(folder))} is a table of {kind}, whose files do not show its rows as they "
        "are now. Export its live rows to another folder and read those; in Python, use "
        f"{_EXPORTS[kind]}"
    )


def refuse_tables(files: Iterable[Path]) -> None:
    """Stop if one of these is such a table's own record."""
    for file, (kind, mark) in itertools.product(files, _MARKS.items()):
        if file.match(mark):
            raise _refusal(file.parents[1], kind)


def _folders_above(files: Iterable[Path]) -> list[Path]:
    folders = {file.parent for file in files}
    return sorted(folders.union(*(folder.parents for folder in folders)))


def refuse_tables_around(files: Iterable[Path]) -> None:
    for folder in _folders_above(file for file in files if file.suffix in _COLUMNAR):
        for mark in _MARKS.values():
            refuse_tables(itertools.islice(folder.glob(mark), 1))


def dead_files(
    files: Sequence[Path], opened: Callable[[Path], Traversable], note: Callable[[str], None]
) -> set[Path]:
    """Those that the record of their folder does not list as live."""
    dead: set[Path] = set()
    for record, list_live in ((_DELTA, _live_in_delta), (_SINK, _committed_to_sink)):
        data = [file for file in files if _could_be_listed(file, record)]
        for folder in _folders_above(data):
            if not (log := opened(folder) / record).is_dir():
                continue
            try:
                live = list_live(log)
            except (ValueError, KeyError, TypeError) as error:
                raise LogError(f"cannot read {printable(str(log))}: {error!r}") from error
            if live is None:
                raise _refusal(opened(folder), "Delta")
            inside = (file for file in data if folder in file.parents and record not in file.parts)
            if unlisted := {file for file in inside if file.name not in live}:
                count = counted(len(unlisted), "file")
                note(f"left out {count} that {printable(str(log))} does not list as live")
            dead |= unlisted.union(file for file in files if folder / record in file.parents)
    if dead.issuperset(files) and dead:
        raise LogError(f"{printable(str(files[0]))} is no live part of the table that holds it")
    return dead


def _could_be_listed(file: Path, record: str) -> bool:
    return file.suffix == ".parquet" if record == _DELTA else file.name.startswith("part-")


def _file_name(address: str) -> str:
    """Which is unique, and holds though the folder has been moved."""
    return unquote(address).rpartition("/")[2]


def _committed_to_sink(log: Traversable) -> set[str]:
    batches = (each for each in log.iterdir() if each.name.removesuffix(".compact").isdecimal())
    lines = (line for batch in batches for line in batch.read_bytes().splitlines()[1:])
    return {_file_name(json.loads(line)["path"]) for line in lines}


def _delta_entries(log: Traversable) -> list[Traversable] | None:
    """The newest whole checkpoint and the commits after it; None if some are missing."""
    commits: dict[int, Traversable] = {}
    checkpoints: dict[tuple[int, int], list[Traversable]] = {}  # by version and number of parts
    for entry in log.iterdir():
        if (found := _DELTA_ENTRY.fullmatch(entry.name)) and found[2] == "json":
            commits[int(found[1])] = entry
        elif found:
            checkpoints.setdefault((int(found[1]), int(found[3] or 1)), []).append(entry)
    newest = max((key for key in checkpoints if len(checkpoints[key]) == key[1]), default=(-1, 0))
    later = sorted(version for version in commits if version > newest[0])
    if later and later[-1] != newest[0] + len(later):
        return None
    return [*checkpoints.get(newest, ()), *(commits[version] for version in later)]


def _actions(entry: Traversable) -> Iterator[dict[str, Any]]:
    if entry.name.endswith(".json"):
        actions = map(json.loads, filter(bytes.strip, entry.read_bytes().splitlines()))
        # A commit has no order, and may both remove a file and add it anew.
        yield from sorted(actions, key=lambda action: "add" in action)
        return
    import pyarrow.parquet  # which spares other runs the time to load it

    wanted = ["add.path", "add.deletionVector", "metaData", "sidecar"]
    checkpoint = pyarrow.parquet.ParquetFile(io.BytesIO(entry.read_bytes()))
    for batch in checkpoint.iter_batches(columns=wanted):
        yield from batch.to_pylist()


def _live_in_delta(log: Traversable) -> set[str] | None:
    """None unless the live files hold just the table's rows, under its columns' names."""
    live: dict[str, Any] = {}
    table = None
    for action in itertools.chain.from_iterable(map(_actions, _delta_entries(log) or ())):
        if action.get("sidecar"):
            return None
        if removed := action.get("remove"):
            live.pop(removed["path"], None)
        if added := action.get("add"):
            live[added["path"]] = added.get("deletionVector")
        table = action.get("metaData") or table
    if table is None or any(live.values()):
        return None
    renamed = dict(table.get("configuration") or {}).get("delta.columnMapping.mode", "none")
    elsewhere = any(path.startswith("/") or ":/" in path for path in live)  # as in a shallow clone
    return None if renamed != "none" or elsewhere else set(map(_file_name, live))
