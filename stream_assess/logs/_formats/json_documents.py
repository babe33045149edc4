"""JSON that is not one record on each line, written again so that it is."""

import glob
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import duckdb

from ..._values.names import folded, printable
from .. import _database
from .._cells.labels import listing
from .._tally import LogError
from .encoding import decode

_Table = list[dict[str, Any]]
_COMMENT = re.compile(r"^ *(//|#|```).*", re.MULTILINE)


def as_json_lines(copy: Path, encoding: str, name: str) -> Path:
    """From a scratch copy of an array of objects, or of indented ones."""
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
