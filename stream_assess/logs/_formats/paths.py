"""Which files a log's paths mean, and the columns that their names and folders stand for."""

import glob
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ..._values.names import counted, folded, printable, tidy
from .._blocks import Cells
from .._cells.labels import listing, matches
from .._request import Request

STANDARD_INPUT = "standard input"
_SUFFIX = re.compile(r"(?<=.)(\.[a-z]+)?(\.(gz|bz2|xz|zstd?|lz4|zip))?$", re.IGNORECASE)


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
