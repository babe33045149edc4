"""Folders that keep a record of which of their files count: tables, and Spark's streaming sinks."""

import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..._values.names import counted, printable
from .._tally import LogError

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
