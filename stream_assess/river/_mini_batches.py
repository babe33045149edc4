"""Mini-batches, as pandas or polars frames, to rows and back."""

from collections.abc import Iterable
from typing import Any

from .._values.inputs import is_pandas, library_of


def rows_of(frame: Any) -> list[dict[Any, Any]]:
    if library_of(frame) is None or len(frame.shape) != 2:
        raise TypeError(f"X must be a pandas or polars frame, not {type(frame).__name__}")
    if is_pandas(frame):  # narwhals' rows would hold pandas' NA, where these hold None
        return list(frame.to_dict("records")) or [{} for _ in range(len(frame))]
    return list(frame.to_dicts())


def index_of(frame: Any) -> list[Any]:
    return list(frame.index) if is_pandas(frame) else []


def one_each(values: Any, rows: int, name: str) -> list[Any]:
    """A value for each row, from one for all or one for each."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values] * rows
    # A list of numpy's times would turn nanoseconds into bare integers.
    plain = hasattr(values, "tolist") and getattr(getattr(values, "dtype", 0), "kind", "") != "M"
    each = list(values.tolist() if plain else values)  # type: ignore[attr-defined]
    if len(each) != rows:
        raise ValueError(f"{name} must have {rows} values, one for each row, not {len(each)}")
    return each


def series_like(frame: Any, values: list[Any]) -> Any:
    library = library_of(frame)
    if is_pandas(frame):
        return library.Series(values, index=frame.index)
    return library.Series(values, strict=False)


def probabilities_like(frame: Any, rows: list[dict[Any, float]]) -> Any:
    """A column for each class that any row names; polars can name columns only with text."""
    classes = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [float(row.get(name, 0.0)) for row in rows] for name in classes}
    library = library_of(frame)
    if is_pandas(frame):
        return library.DataFrame(columns, index=frame.index)
    return library.DataFrame({str(name): column for name, column in columns.items()})
