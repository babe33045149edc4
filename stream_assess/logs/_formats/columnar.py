"""Columns that have Arrow's types, as in Parquet and in data frames, as cells."""

import contextlib
import glob
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..._kernels.layout import Integers
from ..._scoring.predictions import record_keys
from ..._values.inputs import columns_of, holds_times, is_pandas, library_of
from ..._values.names import folded, tidy
from .. import _database
from .._blocks import BLOCK_ROWS, Cells, Choose
from .._cells.columns import BACKTEST_COLUMNS, BACKTEST_ROLES
from .._cells.names import listing
from .._cells.numbers import as_mask
from .._database import sql_of_each
from .._request import Request
from .._tally import LogError, as_log_error, log_error, quoted
from .json_lines import MOST_KEYS

_CELLS_AT_A_TIME = 2**21
_ROWS_OF_MAPS = 2**12  # at a time, since each key becomes a column
_SPARK_VECTOR = ["type", "size", "indices", "values"]

_LAST_MONTHS = ("DEC", "NOV", "OCT", "SEP", "AUG", "JUL", "JUN", "MAY", "APR", "MAR", "FEB", "JAN")
_LAST_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_OLD_NAMES = {"H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}  # before pandas 2.2
_UNITS = {"D": "D", "min": "m", **_OLD_NAMES, **{unit: unit for unit in _OLD_NAMES.values()}}

_UTC = pa.timestamp("us", "UTC")

FRAME = "the frame"


class Columnar(NamedTuple):
    fields: Sequence[pa.Field]
    empty: Sequence[pa.Array]  # each column as batches will have it, but with no rows
    batches: Callable[[list[int], int], Iterable[Sequence[pa.Array]]]  # these columns, this long
    rows: int
    first_row: int = 1  # its number, for messages
    in_utc: frozenset[str] = frozenset()  # columns of times that name no zone, but have one


def _leaves(
    name: str, field: pa.Field, column: pa.Array, request: Request
) -> Iterator[tuple[str, pa.Array]]:
    """A column, or the values nested in it, which get names such as `predictions.a` as in JSON.

    `field` has the true names: DuckDB changes those that differ only in letter case.
    """
    kind = column.type
    is_model = folded(name) in map(folded, request.value_columns)  # then its keys are classes
    may_be_model = request.takes != "numbers" and not request.value_columns
    true = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if interval := _pandas_type(field, true, "interval"):
        yield name, _intervals(column, interval["closed"])
    elif pa.types.is_duration(true) and folded(name) in map(folded, request.by):
        yield name, _durations(column.cast(true))
    elif pa.types.is_duration(kind):
        yield name, pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    elif pa.types.is_struct(kind) and kind.names == _SPARK_VECTOR:
        yield name, _vectors(column)
    elif pa.types.is_struct(kind) and not is_model:
        if may_be_model and (record_keys(kind.names) or all(_is_real(f.type) for f in kind)):
            yield name, column
        true = getattr(true, "storage_type", true)
        fields = true if pa.types.is_struct(true) else kind
        for inner, cells in zip(fields, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{tidy(inner.name)}", inner, cells, request)
    elif pa.types.is_map(kind) and not is_model:
        if may_be_model and _is_real(kind.item_type):
            yield name, column
        for inner, key in _keys(name, column, request):
            yield from _leaves(inner, kind.item_field, pc.map_lookup(column, key, "last"), request)
    elif period := _pandas_type(field, true, "period"):
        yield name, period_starts(column, period["freq"])
    else:
        yield name, column


def _keys(name: str, maps: pa.Array, request: Request) -> list[tuple[str, pa.Scalar]]:
    """Those that these rows have and that may be needed, each with its column's name."""
    keys = maps.keys.unique()
    names = [f"{name}.{tidy(text)}" for text in _as_plain(keys).cast(pa.string()).to_pylist()]
    found = [pair for pair in zip(names, keys, strict=True) if _may_matter(pair[0], request)]
    if len(found) > MOST_KEYS:
        raise log_error(
            "the column {} has more than {:,} different keys, the limit; if they are "
            "not models, name those with {models=}",
            quoted(name),
            MOST_KEYS,
        )
    return found


def _may_matter(name: str, request: Request) -> bool:
    """Whether a column, or one that is nested in it, could be needed."""
    named = (f"{wanted}.".startswith(f"{folded(name)}.") for wanted in request.header_names)
    return not request.value_columns or any(named) or folded(name) in request.forecast_columns


def _holds_map(kind: pa.DataType) -> bool:
    inner = kind if pa.types.is_struct(kind) else ()
    return pa.types.is_map(kind) or any(_holds_map(field.type) for field in inner)


def _is_real(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _pandas_type(field: pa.Field, kind: pa.DataType, name: str) -> Any:
    """Its settings, if a column is of that type. Arrow knows it only once pandas has told it."""
    if getattr(kind, "extension_name", None) == f"pandas.{name}":
        return json.loads(kind.__arrow_ext_serialize__())
    notes = field.metadata or {}
    is_named = notes.get(b"ARROW:extension:name") == f"pandas.{name}".encode()
    return is_named and json.loads(notes[b"ARROW:extension:metadata"])


def _intervals(column: pa.Array, closed: str) -> pa.Array:
    left, right = (_as_plain(end).cast(pa.string()) for end in column.flatten())
    ends = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}[closed]
    return pc.binary_join_element_wise(ends[0], left, ", ", right, ends[1], "")


def _durations(column: pa.Array) -> pa.Array:
    coded = column.cast(pa.duration("us"), safe=False).dictionary_encode()
    texts = [str(each).removesuffix(", 0:00:00") for each in coded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(coded.indices)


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
    tops = [tidy(field.name) for field in table.fields]
    needed = [top for top, name in enumerate(tops) if _may_matter(name, request)] or [0]
    keyed = any(_holds_map(table.empty[top].type) for top in needed)  # only rows show the keys

    def as_cells(read: Mapping[int, pa.Array], rows: Integers) -> Cells:
        names, columns = [], []
        for top, field in enumerate(table.fields):
            for name, column in _leaves(tops[top], field, read.get(top, table.empty[top]), request):
                names.append(name)
                columns.append(column.cast(_UTC, safe=False) if name in table.in_utc else column)
        chosen = {position: _as_plain(columns[position]) for position in choose(names)}
        return Cells(names, chosen, rows + table.first_row, "typed", whole_header=not keyed)

    yield (header := as_cells({}, np.arange(0)))
    chosen = [f"{header.names[position]}." for position in header.columns]
    asked = (top for top, name in enumerate(tops) if any(c.startswith(f"{name}.") for c in chosen))
    needed = sorted({*needed, *asked})  # the search for a unit goes beyond the request
    width = max(sum(_may_matter(name, request) for name in header.names), len(chosen))
    size, done = min(_ROWS_OF_MAPS if keyed else BLOCK_ROWS, _CELLS_AT_A_TIME // (width or 1)), 0
    for columns in table.batches(needed, size):
        rows = np.arange(done, done := done + len(columns[0]))
        cells = as_cells(dict(zip(needed, columns, strict=True)), rows)
        yield cells._replace(progress=done / table.rows)


def period_starts(ordinals: pa.Array, frequency: str) -> pa.Array:
    """When each period begins, for a frequency such as `15min`, `W-SUN` or `Q-MAR`."""
    unit, _, last = re.sub(r"^\d+", "", frequency).partition("-")  # 15min counts single minutes
    counts = ordinals.fill_null(0).to_numpy()
    if months := _MONTHS_IN.get(unit.removesuffix("E")):
        starts = (counts * months - _LAST_MONTHS.index(last or "DEC")).astype("M8[M]")
    elif unit == "W":  # week 0 of those that end on Sunday began ten days before 1970
        starts = (counts * 7 - 10 + _LAST_DAYS.index(last or "SUN")).astype("M8[D]")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    elif unit in _UNITS:
        starts = counts.astype(f"M8[{_UNITS[unit]}]")
    else:
        raise LogError(f"periods of {quoted(frequency)} cannot be read; use pandas' to_timestamp")
    return pa.array(starts.astype("M8[us]"), mask=as_mask(ordinals.is_null()))


def _times_in_utc(footer: pq.FileMetaData) -> frozenset[str]:
    """INT96 times name no zone. Spark and Hive write them in UTC, and Impala as they come."""
    if (footer.created_by or "").startswith("impala"):
        return frozenset()
    return frozenset(tidy(c.path) for c in footer.schema if c.physical_type == "INT96")


def read_parquet(path: Path, name: str, request: Request, choose: Choose) -> Iterator[Cells]:
    with (
        as_log_error(f"cannot read {name} as Parquet", duckdb.Error, pa.ArrowException, OSError),
        _database.connect(threads=min(_database.THREADS, 4)) as database,
    ):
        file = database.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False)
        footer = pq.read_metadata(path)
        fields = list(footer.schema.to_arrow_schema())
        empty = [pa.nulls(0, field.type) for field in file.limit(0).to_arrow_table().schema]

        def batches(columns: list[int], size: int) -> Iterator[list[pa.Array]]:
            projected = file.project(", ".join(f"#{at + 1}" for at in columns))
            return (batch.columns for batch in projected.to_arrow_reader(size))

        table = Columnar(fields, empty, batches, footer.num_rows, in_utc=_times_in_utc(footer))
        yield from read_columnar(table, request, choose)


class Frame(NamedTuple):
    table: pa.Table
    only_if_named: tuple[str, ...]  # pandas' index, and durations: no models by default
    implied: Mapping[str, str]  # columns for the options that the user left out
    name: str = FRAME

    def read(self, request: Request, choose: Choose) -> Iterator[Cells]:
        table = self.table

        def batches(columns: list[int], size: int) -> Iterator[list[pa.Array]]:
            for start in range(0, len(table), size):
                yield [_decoded(table.column(at).slice(start, size)) for at in columns]

        empty = [_decoded(column[:0]) for column in table.columns]
        columnar = Columnar(list(table.schema), empty, batches, len(table), first_row=0)
        for cells in read_columnar(columnar, request, choose):
            yield cells._replace(only_if_named=self.only_if_named)


def as_frame(given: Any, options: Mapping[str, Any]) -> Frame | None:
    """None unless this is a frame, or a mapping of names to columns."""
    columns = list(given.items()) if isinstance(given, Mapping) else columns_of(given)
    if columns is None:
        return None
    if not columns:
        raise LogError(f"{FRAME} has no columns")
    for name, column in columns:
        if isinstance(column, str) or not isinstance(column, Sized):
            raise TypeError(f"{quoted(name)} is not a column, but one {type(column).__name__}")
    names, cells = [_as_name(name) for name, _ in columns], [column for _, column in columns]
    index, timed = {}, []
    for depth in range(given.index.nlevels if is_pandas(given) else 0):
        level = given.index.get_level_values(depth)
        name = f"level_{depth}" if level.name is None else _as_name(level.name)
        if name in names:  # a column of that name comes first
            name = f"level_{depth}"
        if holds_times(level):
            timed.append(name)
        if holds_times(level) or level.name is not None:
            index[name] = level
    names, cells = [*names, *index], [*cells, *index.values()]
    if len(lengths := set(map(len, cells))) > 1:
        raise LogError(f"the columns differ in length, from {min(lengths):,} to {max(lengths):,}")
    table = pa.Table.from_arrays([_as_arrow(column) for column in cells], names)

    implied = {}
    if BACKTEST_COLUMNS.issubset(names) and not options.get("higher_is_better"):
        implied = BACKTEST_ROLES
    elif timed and options["time"] is None:
        if len(timed) > 1:
            raise log_error("the index holds the times {}; name one with {time=}", listing(timed))
        implied = {"time": timed[0]}
    implied = {option: column for option, column in implied.items() if options[option] is None}
    durations = [field.name for field in table.schema if pa.types.is_duration(field.type)]
    return Frame(table, (*index, *durations), implied)


def _as_name(name: object) -> str:
    """Columns of several levels are named as nested values are."""
    parts = map(str, name if isinstance(name, tuple) else [name])
    return tidy(".".join(filter(None, parts)))


def _as_arrow(column: Any) -> Any:
    """Python's objects go as text wherever Arrow would refuse them, or guess at their times."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    objects = str(getattr(column, "dtype", "object")).lower() == "object"
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
        polars = library_of(column) is not None and not is_pandas(column)
        cells = column.to_arrow() if polars and not objects else pa.array(column, from_pandas=True)
        if not (objects and pa.types.is_temporal(cells.type)):
            return cells
    return pa.array([None if cell is None else str(cell) for cell in column], pa.string())


def _decoded(column: pa.ChunkedArray) -> pa.Array:
    cells = column.combine_chunks()
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    return cells.storage if isinstance(cells, pa.ExtensionArray) else cells
