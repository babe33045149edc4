"""The history of every close, as a file."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .._values.results import Trace, long_columns
from ._cells.labels import Label

SUFFIXES = (".csv", ".parquet")
_ROW_GROUP = 2**17


def spreadsheet_safe(text: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    risky = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky else text


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


class TraceWriter:
    """Writes a row for each period and model. CSV goes on after whatever the file holds."""

    def __init__(self, file: IO[bytes], *, parquet: bool, by: Sequence[str]) -> None:
        self._file, self._parquet = file, parquet
        self._by = ["segment"] if len(by) == 1 else [f"segment_{column}" for column in by]
        self._writer: Any = None
        self._waiting: list[pa.Table] = []
        self._rows = 0

    def __call__(self, segment: Label | None, trace: Trace) -> None:
        safe = str if self._parquet else spreadsheet_safe
        models = tuple(safe(str(model)) for model in trace.models)
        columns = long_columns(dataclasses.replace(trace, models=models))
        table = pa.table(
            {name: pa.array(cells, from_pandas=True) for name, cells in columns.items()}
        )
        if "time" in columns:
            table = table.set_column(1, "time", table["time"].cast(pa.timestamp("us", "UTC")))
        parts = segment if isinstance(segment, tuple) else [segment] * len(self._by)
        for at, (column, part) in enumerate(zip(self._by, parts, strict=True)):
            name = pa.scalar(part and safe(part), pa.string())
            table = table.add_column(at, column, pa.repeat(name, len(table)))
        self._waiting.append(table)
        self._rows += len(table)
        if self._rows >= _ROW_GROUP or len(self._waiting) >= 1000:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        table = pa.concat_tables(self._waiting)
        self._waiting, self._rows = [], 0
        if self._parquet:
            self._writer = self._writer or pyarrow.parquet.ParquetWriter(self._file, table.schema)
            self._writer.write_table(table)
        else:
            options = pyarrow.csv.WriteOptions(include_header=self._file.tell() == 0)
            pyarrow.csv.write_csv(table, self._file, options)
            self._file.flush()

    def close(self) -> None:
        self.flush()
        if self._writer:
            self._writer.close()
