"""Tables that reach the estimators as the kind they came as: array, sparse, frame or list."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing  # documented as public, despite its name

from .._kernels.layout import Integers
from .._values.extras import require
from .._values.frames import is_pandas, library_of


def _is_sparse(table: Any) -> bool:
    return hasattr(table, "tocsr")


def as_features(table: Any) -> Any:
    """Something whose rows can be picked and stacked."""
    if _is_sparse(table):
        return table.tocsr()
    if library_of(table):
        return table
    if isinstance(table, list | tuple) and table and isinstance(table[0], str | bytes | dict):
        return list(table)  # for a vectoriser; numpy would pad every text to the longest
    array = np.asarray(table)
    # numpy turns numbers that stand beside text into text.
    return np.asarray(table, dtype=object) if array.dtype.kind == "U" else array


def take(table: Any, rows: Integers) -> Any:
    """A copy of these rows."""
    return _safe_indexing(table, rows)


def stacked(older: Any, newer: Any) -> Any:
    """The rows of both tables, in order."""
    if _is_sparse(older) or _is_sparse(newer):
        return require("scipy.sparse", "a sparse table").vstack([older, newer], format="csr")
    library = library_of(older)
    if library is None:
        return older + list(newer) if isinstance(older, list) else np.concatenate([older, newer])
    if library is not library_of(newer):
        raise TypeError(
            f"X is of type {type(newer).__name__}, but earlier periods came from {library.__name__}"
        )
    # narwhals' own concat refuses columns whose type has widened since.
    if not is_pandas(older):
        return library.concat([older, newer], how="vertical_relaxed")
    both = library.concat([older, newer], ignore_index=True)
    if both.ndim == 1:
        return both
    # pandas gives up the type of a column whose categories differ between the two.
    return both.astype(dict.fromkeys(older.select_dtypes("category").columns, "category"))
