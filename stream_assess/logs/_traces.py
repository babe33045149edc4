"""The history of every close: as a file, or thinned for a figure."""

import dataclasses
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .._kernels.layout import Integers
from .._values.results import Trace, long_columns

SUFFIXES = (".csv", ".parquet")
_ROW_GROUP = 2**17
_MOST_DRAWN = 4096  # periods


def spreadsheet_safe(text: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    risky = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky else text


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


class TraceWriter:
    """Writes a row for each period and model. CSV goes on after whatever the file holds."""

    def __init__(self, file: IO[bytes], *, parquet: bool, segmented: bool) -> None:
        self._file, self._parquet, self._segmented = file, parquet, segmented
        self._writer: Any = None
        self._waiting: list[pa.Table] = []
        self._rows = 0

    def __call__(self, segment: str | None, trace: Trace, first_period: int) -> None:
        safe = str if self._parquet else spreadsheet_safe
        models = tuple(safe(str(model)) for model in trace.models)
        columns = long_columns(dataclasses.replace(trace, models=models), first_period)
        table = pa.table(
            {name: pa.array(cells, from_pandas=True) for name, cells in columns.items()}
        )
        if "time" in columns:
            table = table.set_column(1, "time", table["time"].cast(pa.timestamp("us", "UTC")))
        if self._segmented:
            name = pa.scalar(segment and safe(segment), pa.string())
            table = table.add_column(0, "segment", pa.repeat(name, len(table)))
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


class ThinnedTrace:
    """Evenly spaced periods of the whole log's trace, and its last, in bounded memory."""

    def __init__(self) -> None:
        self.trace: Trace | None = None
        self.periods: Integers = np.zeros(0, np.int64)
        self._stride = 1

    def __call__(self, segment: str | None, trace: Trace, first_period: int) -> None:
        if segment is not None:
            return
        periods = np.concatenate([self.periods, first_period + np.arange(len(trace))])
        while (periods[-1] - periods[0]) // self._stride >= _MOST_DRAWN:
            self._stride *= 2
        kept = (periods - periods[0]) % self._stride == 0
        kept[-1] = True
        columns: dict[str, Any] = {}
        for field in dataclasses.fields(Trace)[1:]:
            new = getattr(trace, field.name)
            old = getattr(self.trace, field.name) if self.trace else new[:0]
            if new.ndim == 2:  # models may have joined since
                filler = 0 if field.name in ("window", "weight") else np.nan
                joined = (0, 0), (0, new.shape[1] - old.shape[1])
                old = np.pad(old, joined, constant_values=filler)
            columns[field.name] = np.concatenate([old, new])[kept]
        self.trace, self.periods = Trace(trace.models, **columns), periods[kept]
