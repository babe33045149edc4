"""JSON Lines, parsed by DuckDB. Nested keys become names such as `predictions.a`."""

import collections
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._scoring.predictions import record_keys
from ..._values.names import tidy
from .._blocks import Cells, Choose
from .._cells.numbers import as_mask, factorised, unmistakable
from .._database import sql_of_each
from .._tally import LogError, Remark

MOST_KEYS = 10_000
_NOT_DATA = r"^(//|#|```|[\[\]]?$)"
_NUMERIC = {"DOUBLE", "BIGINT", "UBIGINT", "NULL"}


class _Key(NamedTuple):
    pointers: dict[str, None]  # several, if it is spelled with stray spaces
    types: set[str]
    real_in: list[int]  # the shapes in which it is a floating-point number


def is_json(text: bytes) -> bool:
    """Whether text begins with an object, or an array of them, comments aside."""
    lines = (line.strip() for line in text[:65536].splitlines())
    start = b"".join(line for line in lines if not line.startswith((b"//", b"#", b"```")))
    return start.removeprefix(b"[").lstrip().startswith((b'{"', b"{ ", b"{}", b"{'"))


def is_json_document(text: bytes) -> bool:
    """Whether text is an array of objects, or indented ones, as opposed to one on each line."""
    text = text.lstrip()
    opens = text.startswith(b"[") or text.partition(b"\n")[0].strip() == b"{"
    return is_json(text) and (opens or _spans_lines(text[:65536].decode(errors="replace")))


def _spans_lines(text: str) -> bool:
    """Whether the first value does. A line that was cut short may swallow the next, but no more."""
    try:
        return "\n" in text[: json.JSONDecoder().raw_decode(text)[1]]
    except json.JSONDecodeError as error:
        return len(text[: error.pos].rstrip().splitlines()) > 2
    except (ValueError, RecursionError):
        return False


def _leaves(shape: Any, name: str = "", pointer: str = "") -> Iterator[tuple[str, str, Any]]:
    """The name, JSON pointer and type of each value in an object.

    An object of numbers, or of a class and its score, is a value too: it may be a prediction.
    """
    for key, inner in shape.items() if isinstance(shape, dict) else ():
        inner_pointer = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
        if isinstance(inner, dict):
            if record_keys(inner) or all(str(kind) in _NUMERIC for kind in inner.values()):
                yield name + tidy(key), inner_pointer, "OBJECT"
            yield from _leaves(inner, f"{name}{tidy(key)}.", inner_pointer)
        else:
            yield name + tidy(key), inner_pointer, inner


def parse_json_lines(text: bytes, choose: Choose) -> Cells:
    """A block's cells, with rows numbered from 1."""
    lines = pc.split_pattern(pa.array([text], pa.string()), "\n").flatten()
    lines = pc.utf8_trim(lines, " \t,\ufeff\0")
    is_data = ~as_mask(pc.match_substring_regex(lines, _NOT_DATA))
    lines, rows = lines.filter(is_data), np.flatnonzero(is_data) + 1

    texts, shape_of = factorised(sql_of_each("coalesce(try(json_structure(cell)), 'null')", lines))
    shapes = [json.loads(shape) for shape in texts]
    valid = np.array([isinstance(shape, dict) for shape in shapes], bool)[shape_of]
    remarks = []
    if not valid.all():
        remarks.append(Remark("bad", "not a JSON object", int((~valid).sum()), rows[~valid][0]))

    keys = _keys(shapes)
    names = list(keys)
    wanted = [(p, pointer) for p in choose(names) for pointer in keys[names[p]].pointers]
    columns: dict[int, pa.Array] = {}
    if wanted:
        paths = [pointer for _, pointer in wanted]
        found = sql_of_each("json_extract_string(cell, ?)", lines.filter(valid), paths)
        for index, (position, _) in enumerate(wanted):
            column = pc.list_element(found, index)
            columns[position] = pc.coalesce(columns.get(position, column), column)
    for position, column in columns.items():
        if (key := keys[names[position]]).real_in and key.types <= _NUMERIC:
            columns[position] = column.cast(pa.float64())
        elif key.real_in:
            real = np.isin(shape_of[valid], key.real_in)
            columns[position] = pc.if_else(real, unmistakable(column), column)
    return Cells(names, columns, rows[valid], "typed", remarks, whole_header=False)


def _keys(shapes: list[Any]) -> dict[str, _Key]:
    keys: dict[str, _Key] = collections.defaultdict(lambda: _Key({}, set(), []))
    for index, shape in enumerate(shapes):
        for name, pointer, kind in _leaves(shape):
            keys[name].pointers[pointer] = None
            keys[name].types.add(str(kind))
            if kind == "DOUBLE":
                keys[name].real_in.append(index)
        if len(keys) > MOST_KEYS:
            raise LogError(f"the log has more than {MOST_KEYS:,} different keys, the limit")
    return keys
