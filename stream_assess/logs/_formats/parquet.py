"""Parquet files. DuckDB reads the cells, and Arrow the schema, of which DuckDB loses some."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ..._values.names import tidy
from .. import _database
from .._blocks import Cells, Choose
from .._request import Request
from .._tally import as_log_error
from .columnar import Columnar, read_columnar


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

        def batches(columns: list[int], size: int) -> Iterable[pa.RecordBatch]:
            yield from file.project(", ".join(f"#{at + 1}" for at in columns)).to_arrow_reader(size)

        table = Columnar(fields, empty, batches, footer.num_rows, in_utc=_times_in_utc(footer))
        yield from read_columnar(table, request, choose)
