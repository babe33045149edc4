"""A pandas, polars or Arrow frame as a source, and what it says about itself."""

import contextlib
from collections.abc import Iterator, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._values.inputs import columns_of, holds_times, is_pandas, library_of
from ..._values.names import tidy
from .._blocks import Cells, Choose, Source
from .._cells.bookkeeping import BACKTEST_COLUMNS, BACKTEST_ROLES
from .._cells.labels import listing
from .._request import Request
from .._tally import LogError, quoted
from .columnar import Columnar, read_columnar

FRAME = "the frame"


class Frame(NamedTuple):
    table: pa.Table
    only_if_named: tuple[str, ...]  # pandas' index, and durations: no models by default
    implied: Mapping[str, str]  # columns for the options that the user left out
    name: str = FRAME

    def source(self, request: Request) -> Source:
        table = self.table

        def batches(columns: list[int], size: int) -> Iterator[pa.RecordBatch]:
            for start in range(0, len(table), size):
                cells = [_decoded(table.column(at).slice(start, size)) for at in columns]
                yield pa.record_batch(cells, names=list(map(str, columns)))

        def read(choose: Choose) -> Iterator[Cells]:
            empty = [_decoded(column[:0]) for column in table.columns]
            columnar = Columnar(list(table.schema), empty, batches, len(table), first_row=0)
            for cells in read_columnar(columnar, request, choose):
                yield cells._replace(only_if_named=self.only_if_named)

        return Source(self.name, read)

    @property
    def remark(self) -> str | None:
        taken = [f"{quoted(column)} for the {option}" for option, column in self.implied.items()]
        return f"took {' and '.join(taken)}" if taken else None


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
            raise LogError(f"the index holds the times {listing(timed)}; name one with --time")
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
    if isinstance(cells, pa.ExtensionArray):
        return cells.storage
    if pa.types.is_duration(cells.type):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
