"""DuckDB, set up to stay off the network, and rows that wait on disk to be sorted by it."""

import contextlib
import functools
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence

import duckdb
import numpy as np
import pyarrow as pa

from ._tally import as_log_error

# More threads than this add memory, and little speed.
THREADS = min(os.cpu_count() or 1, 8)
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_SPILLING_THREADS = min(THREADS, 2)  # for a sort or a join; each needs 128 MiB to spill to disk
_MEMORY_LIMIT = 2**28  # bytes
_ROWS_HELD = 3 * 2**17  # beyond that limit: each thread of a sort merges 122,880 at a time
_SPOOLED_IN_MEMORY = 2**24  # bytes
_CELLS_AT_A_TIME = 2**20
_CELLS_FOR_A_THREAD = 2**12


def connect(*, threads: int = 1, **config: str) -> duckdb.DuckDBPyConnection:
    """A new database in memory."""
    settings = {**_OFFLINE, "threads": threads, "temp_directory": "", **config}
    database = duckdb.connect(config=settings)  # type: ignore[arg-type]
    database.execute("SET enable_progress_bar = false")
    return database


@functools.cache
def _shared(process: int) -> duckdb.DuckDBPyConnection:
    return connect(threads=THREADS)


def cursor() -> duckdb.DuckDBPyConnection:
    """A connection for one small query."""
    return _shared(os.getpid()).cursor()


def sql_of_each(expression: str, cells: pa.Array, *parameters: object) -> pa.Array:
    """An expression of SQL for each of the cells, which it calls `cell`."""
    with cursor() as database:
        pieces = pa.table({"cell": cells}).to_reader(_CELLS_FOR_A_THREAD)
        database.register("cells", pieces.read_all())
        result = database.sql(f"SELECT {expression} FROM cells", params=parameters or None)
        return result.to_arrow_table()[0].combine_chunks()


@contextlib.contextmanager
def spilling_database(row_bytes: int = 0) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database of bounded memory, which keeps the rest in a temporary folder."""
    limit = f"{_MEMORY_LIMIT + _ROWS_HELD * row_bytes}B"
    with (
        tempfile.TemporaryDirectory(prefix="stream-assess-") as folder,
        as_log_error(f"cannot sort or join the log in {folder}", duckdb.Error),
        connect(threads=_SPILLING_THREADS, temp_directory=folder, memory_limit=limit) as database,
    ):
        yield database


class Spool:
    """Batches of rows, kept in a temporary file. Later ones may add columns of floats.

    They are not a table of DuckDB's, so that a log in order costs only a write and a read.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._batches: list[tuple[int, int, pa.Schema]] = []  # each one's offset and size
        self._schema = pa.schema([])
        self.rows = 0

    def add(self, rows: pa.RecordBatch) -> None:
        if not len(rows):
            return
        self.rows += len(rows)
        if not rows.schema.equals(self._schema):
            self._schema = rows.schema
        offset = self._file.seek(0, os.SEEK_END)
        self._batches.append((offset, self._file.write(rows.serialize()), self._schema))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """As they came, with NaN in the columns that came later."""
        for offset, size, schema in self._batches:
            self._file.seek(offset)
            rows = pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), schema)
            for name in set(self._schema.names).difference(schema.names):
                rows = rows.append_column(name, pa.array(np.full(len(rows), np.nan)))
            yield rows.select(self._schema.names)

    @property
    def names(self) -> list[str]:
        return list(self._schema.names)

    def copy_to(self, database: duckdb.DuckDBPyConnection, table: str) -> None:
        database.from_arrow(self._schema.empty_table()).create(table)
        for batch in self:  # one by one, since DuckDB takes Ctrl-C in a reader for an error
            database.from_arrow(batch).insert_into(table)

    def sorted_by(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if not self._batches:
            return
        row_bytes = max(8 * len(self._schema), self._file.seek(0, os.SEEK_END) // self.rows)
        with spilling_database(row_bytes) as database:
            self.copy_to(database, "spooled")
            rows = database.table("spooled").order(", ".join(columns))
            yield from rows.to_arrow_reader(_CELLS_AT_A_TIME // len(self._schema))
