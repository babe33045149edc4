"""Columns that have Arrow's types, as in Parquet and in data frames, as cells."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._values.names import folded, tidy
from .._blocks import BLOCK_ROWS, Cells, Choose
from .._cells.ordinals import period_starts
from .._database import sql_of_each
from .._request import Request
from .._tally import LogError, quoted
from .json_lines import MOST_KEYS

_CELLS_AT_A_TIME = 2**21
_ROWS_OF_MAPS = 2**12  # at a time, since each key becomes a column
_SPARK_VECTOR = ["type", "size", "indices", "values"]


class Columnar(NamedTuple):
    fields: Sequence[pa.Field]
    empty: Sequence[pa.Array]  # each column as batches will have it, but with no rows
    batches: Callable[[list[int], int], Iterable[pa.RecordBatch]]  # of these columns, this long
    rows: int
    first_row: int = 1  # its number, for messages
    in_utc: frozenset[str] = frozenset()  # columns of times that name no zone, but have one


class _Leaf(NamedTuple):
    """A column of the log. Only those that are chosen are worked out."""

    name: str
    cells: Callable[[], pa.Array]
    is_map: bool = False  # whether it stands for keys, which only the rows can show


class _Reading(NamedTuple):
    whole: frozenset[str]  # the names of models, whose nested values are classes' probabilities
    in_utc: frozenset[str]
    may_be_whole: bool  # whether models are yet to be found, and could hold such values

    def leaves(self, name: str, field: pa.Field, column: pa.Array) -> Iterator[_Leaf]:
        """Nested values get names such as `predictions.a`, as in JSON.

        `field` has the true names: DuckDB changes those that differ only in letter case.
        """
        kind, opened = column.type, folded(name) not in self.whole
        if pa.types.is_struct(kind) and kind.names == _SPARK_VECTOR:
            yield _Leaf(name, lambda: _vectors(column))
        elif pa.types.is_struct(kind) and opened:
            if self.may_be_whole and all(_is_real(inner.type) for inner in kind):
                yield _Leaf(name, lambda: column)
            true = getattr(field.type, "storage_type", field.type)
            fields = true if pa.types.is_struct(true) else kind
            for inner, cells in zip(fields, column.flatten(), strict=True):
                yield from self.leaves(f"{name}.{tidy(inner.name)}", inner, cells)
        elif pa.types.is_map(kind) and opened:
            yield _Leaf(name, lambda: column, is_map=True)
        else:
            yield _Leaf(name, lambda: self._plain(name, field, column))

    def by_key(self, leaf: _Leaf) -> Iterator[_Leaf]:
        """A leaf, or if it is a map, the leaves of each key that these rows have."""
        if not leaf.is_map:
            yield leaf
            return
        column = leaf.cells()
        keys, item = column.keys.unique(), column.type.item_field
        if len(keys) > MOST_KEYS:
            raise LogError(
                f"the column {quoted(leaf.name)} has more than {MOST_KEYS:,} different keys, the "
                "limit; if they are not models, name those with --models"
            )
        if self.may_be_whole and _is_real(item.type):
            yield _Leaf(leaf.name, leaf.cells)
        for key, text in zip(keys, _as_plain(keys).cast(pa.string()).to_pylist(), strict=True):
            name = f"{leaf.name}.{tidy(text)}"
            look_up = functools.partial(pc.map_lookup, column, key, "last")
            if pa.types.is_nested(item.type):
                for inner in self.leaves(name, item, look_up()):
                    yield from self.by_key(inner)
            else:
                yield _Leaf(name, look_up)

    def _plain(self, name: str, field: pa.Field, column: pa.Array) -> pa.Array:
        if frequency := _pandas_frequency(field):
            return period_starts(column, frequency)
        if name in self.in_utc:
            return column.cast(pa.timestamp("us", "UTC"), safe=False)
        return column


def _is_real(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _pandas_frequency(field: pa.Field) -> str | None:
    """If a column holds pandas' periods. Arrow knows their type only once pandas has told it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return None


def _vectors(column: pa.Array) -> pa.Array:
    """Spark ML's vectors, of which the dense ones, such as `probability`, are plain lists."""
    kinds, _, _, values = column.flatten()
    return pc.if_else(pc.equal(kinds, 1), _as_plain(values), _as_plain(column))


def _as_plain(column: pa.Array) -> pa.Array:
    """A column as numbers, times or text; nested values as the text of JSON."""
    kind = column.type
    checks = ("integer", "floating", "decimal", "boolean", "timestamp", "date", "string")
    if any(getattr(pa.types, f"is_{check}")(kind) for check in checks):
        return column
    if pa.types.is_nested(kind):
        return sql_of_each("to_json(cell)::VARCHAR", column)
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        return pa.array([v if v is None else str(v) for v in column.to_pylist()], pa.string())


def read_columnar(table: Columnar, request: Request, choose: Choose) -> Iterator[Cells]:
    models, fields = frozenset(map(folded, request.value_columns)), table.fields
    reading = _Reading(models, table.in_utc, request.takes != "numbers" and not models)

    def leaves(top: int, column: pa.Array) -> Iterator[_Leaf]:
        return reading.leaves(tidy(fields[top].name), fields[top], column)

    found = [(top, leaf) for top, column in enumerate(table.empty) for leaf in leaves(top, column)]
    fixed = [(top, leaf.name) for top, leaf in found if not leaf.is_map]
    maps = {
        leaf.name: top for top, leaf in found if leaf.is_map and _may_matter(leaf.name, request)
    }
    names = [name for _, name in fixed]
    chosen = choose(names)
    tops = {*(fixed[position][0] for position in chosen), *maps.values()} or {0}
    needed = sorted(tops)
    places = [position for position, (top, _) in enumerate(fixed) if top in tops]
    size = min(_ROWS_OF_MAPS if maps else BLOCK_ROWS, _CELLS_AT_A_TIME // (len(places) or 1))
    columns, done = {position: pa.array([], pa.string()) for position in chosen}, 0
    yield Cells(names, columns, np.arange(0), "typed", whole_header=not maps)
    for batch in table.batches(needed, size):
        read = [leaf for at, top in enumerate(needed) for leaf in leaves(top, batch.column(at))]
        keyed = [
            inner
            for leaf in read
            if leaf.is_map and leaf.name in maps
            for inner in reading.by_key(leaf)
        ]
        by_place = dict(zip(places, (leaf for leaf in read if not leaf.is_map), strict=True))
        by_place |= enumerate(keyed, len(names))
        every = names + [leaf.name for leaf in keyed]
        wanted = by_place.keys() & (choose(every) if maps else chosen)
        columns = {position: _as_plain(by_place[position].cells()) for position in wanted}
        rows = np.arange(done, done := done + len(batch)) + table.first_row
        share = done / table.rows
        yield Cells(every, columns, rows, "typed", progress=share, whole_header=not maps)


def _may_matter(name: str, request: Request) -> bool:
    """Whether any key of a map could be a column that is needed."""
    within = any(wanted.startswith(f"{folded(name)}.") for wanted in request.header_names)
    return within or not request.value_columns
