"""Data frames and their columns, through narwhals. Lists and arrays never load it."""

import datetime as dt
from typing import Any

import numpy as np

_PLAIN = (list, tuple, dict, range, int, float, np.ndarray, np.generic)


def library_of(value: Any) -> Any:
    """The module pandas or polars, if this is one of their frames or series; else None."""
    if isinstance(value, _PLAIN):
        return None
    import narwhals.stable.v2 as nw

    known = nw.dependencies
    if nw.to_native(value, pass_through=True) is not value:  # one of narwhals' own
        return None
    if known.is_pandas_like_series(value) or known.is_pandas_like_dataframe(value):
        return known.get_pandas()
    is_polars = known.is_polars_dataframe(value) or known.is_polars_series(value)
    return known.get_polars() if is_polars else None


def is_pandas(value: object) -> bool:
    library = library_of(value)
    return library is not None and library.__name__ == "pandas"


def columns_of(table: Any) -> list[tuple[Any, Any]] | None:
    """The name and the cells of each column, if this is a frame."""
    if isinstance(table, _PLAIN):
        return None
    if is_pandas(table):  # narwhals refuses duplicate names, and takes three times as long
        return list(table.items()) if table.ndim == 2 else None
    import narwhals.stable.v2 as nw

    frame = _wrapped(table)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if not isinstance(frame, nw.DataFrame):  # a look-alike's columns are matched by name too
        names = getattr(table, "column_names", getattr(table, "columns", None))
        return None if names is None else [(name, table[name]) for name in names]
    return [(name, frame.get_column(name).to_native()) for name in frame.columns]


def index_times(table: Any) -> Any:
    """The times that index a pandas frame, a series or a dict of series; None if it has none."""
    if isinstance(table, dict):
        found = [times for times in map(index_times, table.values()) if times is not None]
        if not all(times.equals(found[0]) for times in found):
            raise ValueError("the columns are indexed by different times; join them in a frame")
        return found[0] if found else None
    if not is_pandas(table):
        return None
    levels = map(table.index.get_level_values, range(table.index.nlevels))
    timed = [level for level in levels if holds_times(level)]
    if len(timed) > 1:
        names = " and ".join(repr(level.name) for level in timed)
        raise ValueError(f"the index holds more than one time, {names}; pass one of them as t=")
    return timed[0] if timed else None


def holds_times(index: Any) -> bool:
    return bool(index.dtype.kind == "M" or index.inferred_type in ("period", "date", "datetime"))


def row_time(row: Any) -> Any:
    """The time of a row that was taken from such a frame, which pandas keeps as its name."""
    if isinstance(row, _PLAIN) or not is_pandas(row):
        return None
    name = getattr(row, "name", None)
    labels = name if isinstance(name, tuple) else (name,)
    times = [each for each in labels if isinstance(each, dt.date) or hasattr(each, "start_time")]
    if len(times) > 1:
        raise ValueError(f"the row is labelled with more than one time, {name}; pass one as t=")
    return times[0] if times else None


def zoned_column_in_utc(times: Any) -> Any:
    """numpy's times in UTC, if this is a column that has a zone; else None."""
    if isinstance(times, _PLAIN):
        return None
    if getattr(getattr(times, "dtype", None), "tz", None):
        # pandas' own times: narwhals takes neither an index nor a zone from dateutil.
        return np.asarray(times, times.dtype.base)
    import narwhals.stable.v2 as nw

    column = _wrapped(times)
    if isinstance(column, nw.Series) and getattr(column.dtype, "time_zone", None):
        return np.asarray(column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_native())
    return None


def _wrapped(value: Any) -> Any:
    """narwhals' view of a frame or a column, which it takes from Arrow only in chunks."""
    import narwhals.stable.v2 as nw

    arrow = nw.dependencies.get_pyarrow()
    if arrow and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    native = nw.to_native(value, pass_through=True)
    return nw.from_native(native, pass_through=True, allow_series=True)
