"""DuckDB, set up to stay off the network."""

import functools
import os

import duckdb
import pyarrow as pa

# More threads than this add memory, and little speed.
THREADS = min(os.cpu_count() or 1, 8)
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def connect(*, threads: int = 1) -> duckdb.DuckDBPyConnection:
    """A new database in memory."""
    database = duckdb.connect(config={**_OFFLINE, "threads": threads, "temp_directory": ""})
    database.execute("SET enable_progress_bar = false")
    return database


@functools.cache
def _shared(process: int) -> duckdb.DuckDBPyConnection:
    return connect()


def cursor() -> duckdb.DuckDBPyConnection:
    """A connection for one small query, which runs on the calling thread."""
    return _shared(os.getpid()).cursor()


def sql_of_each(expression: str, cells: pa.Array, *parameters: object) -> pa.Array:
    """An expression of SQL for each of the cells, which it calls `cell`."""
    with cursor() as database:
        database.register("cells", pa.table({"cell": cells}))
        result = database.sql(f"SELECT {expression} FROM cells", params=parameters or None)
        return result.to_arrow_table()[0].combine_chunks()
