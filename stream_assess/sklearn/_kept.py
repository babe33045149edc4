"""The samples that a selector keeps, each with its period and its role.

Their features reach the estimators as the kind they came as: array, sparse, frame or list.
"""

import enum
import re
import warnings
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse  # type: ignore[import-untyped]
from sklearn.utils import _safe_indexing  # documented as public, despite its name

from .._kernels.layout import Integers
from .._scoring.predictions import is_missing
from .._values.inputs import is_pandas, library_of

_WHOLE_NUMBER = re.compile(r"(?<![\d.])\d+")  # digits after a point already sort as text
_YEAR_FIRST = re.compile(r"\D*\d{4}")

Mask: TypeAlias = NDArray[np.bool_]


class KeptSamples(NamedTuple):
    X: Any
    y: NDArray[Any]
    period: Integers  # counted from 0, and never falling
    held_out: Mask

    @property
    def periods(self) -> int:
        return int(self.period[-1]) + 1

    def recent(self, periods: int | None) -> Mask:
        """Which rows belong to this many newest periods; None means all."""
        return self.period >= (self.periods - periods if periods else 0)

    def rows(self, mask: Mask) -> "KeptSamples":
        """A copy of these rows."""
        return KeptSamples(*(_safe_indexing(column, np.flatnonzero(mask)) for column in self))

    def followed_by(self, newer: "KeptSamples") -> "KeptSamples":
        columns = (np.concatenate(pair) for pair in zip(self[1:], newer[1:], strict=True))
        return KeptSamples(stacked(self.X, newer.X), *columns)


def draw_held_out(period: Integers, share: float, seed: int | None) -> Mask:
    """Which rows validate: a share of each period, at random or, without a seed, its last."""
    held_out = np.zeros(len(period), np.bool_)
    numbers, starts, sizes = np.unique(period, return_index=True, return_counts=True)
    for number, start, size in zip(numbers, starts, sizes, strict=True):
        rows, count = start + np.arange(size), min(max(round(share * size), 1), size - 1)
        # A generator for each period, so that how periods are handed over makes no difference.
        if seed is not None:
            np.random.default_rng([seed, number]).shuffle(rows)
        held_out[rows[size - count :]] = True
    return held_out


def as_features(table: Any) -> Any:
    """Something whose rows can be picked and stacked."""
    if sparse.issparse(table):
        return table.tocsr()
    if library_of(table):
        return table
    if isinstance(table, list | tuple) and table and isinstance(table[0], str | bytes | dict):
        return list(table)  # for a vectoriser; numpy would pad every text to the longest
    array = np.asarray(table)
    # numpy turns numbers that stand beside text into text.
    return np.asarray(table, dtype=object) if array.dtype.kind == "U" else array


def stacked(older: Any, newer: Any) -> Any:
    """The rows of both tables, in order."""
    if sparse.issparse(older) or sparse.issparse(newer):
        return sparse.vstack([older, newer], format="csr")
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


def period_numbers(labels: Any, samples: int) -> Integers:
    """Each row's period, counted from 0 in the order of the labels."""
    if labels is None:
        return np.zeros(samples, np.int64)
    values = np.asarray(labels)
    if values.shape != (samples,):
        raise ValueError(f"expected {samples} periods, one for each sample, not {values.shape}")
    missing = list(map(is_missing, values)) if values.dtype == object else False
    if getattr(labels, "null_count", 0) in range(1, samples + 1):  # Arrow's may not reach numpy
        missing = True
    if np.any(missing) or np.any(values != values):
        raise ValueError("periods must have no missing values")
    places = _declared_places(labels)
    distinct, numbers = np.unique(values if places is None else places, return_inverse=True)
    if all(isinstance(label, str) for label in distinct):
        return _in_reading_order(distinct.tolist(), numbers)
    return numbers


def _declared_places(labels: Any) -> Any:
    """Each label's place among the members of its type, if that type gives them an order."""
    kind: Any = getattr(labels, "dtype", getattr(labels, "type", None))
    if getattr(getattr(kind, "pyarrow_dtype", kind), "ordered", False):
        if hasattr(kind, "categories"):  # pandas
            return getattr(labels, "array", labels).codes
        import pyarrow as pa

        return pa.table([labels], ["period"])[0].combine_chunks().indices
    if type(kind).__name__ == "Enum":  # polars
        return labels.to_physical()
    first = next(iter(labels), None)
    if isinstance(first, enum.Enum) and not isinstance(first, int):
        places = {member: place for place, member in enumerate(type(first))}
        return [places[label] for label in labels]
    return None


def _in_reading_order(texts: list[str], numbers: Integers) -> Integers:
    """Renumber periods so that "week 2" precedes "week 10", and warn if the order is a guess."""
    width = max(map(len, texts), default=0)
    padded = [_WHOLE_NUMBER.sub(lambda number: number[0].zfill(width), text) for text in texts]
    order = np.argsort(padded, kind="stable")
    numbers = np.argsort(order)[numbers]
    if (np.diff(numbers) < 0).any() and not _order_is_evident(texts):
        warnings.warn(
            f"periods are text, taken in the order {', '.join(texts[i] for i in order[:4])}"
            f"{', ...' if len(texts) > 4 else ''}, which is not that of the rows; "
            "give dates, numbers or an ordered categorical to say which is oldest",
            stacklevel=6,  # the caller of fit
        )
    return numbers


def _order_is_evident(texts: list[str]) -> bool:
    """Whether the labels differ only in one count, or in numbers that begin with a year."""
    wording, *others = {tuple(re.split(r"\d+", text)) for text in texts}
    if others or wording[0] == "-":
        return False
    return len(wording) == 2 or all(map(_YEAR_FIRST.match, texts))
