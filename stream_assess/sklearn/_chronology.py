"""Putting the labels of periods in order, from oldest to newest."""

import enum
import re
import warnings
from typing import Any

import numpy as np

from .._kernels.layout import Integers
from .._scoring.predictions import is_missing

_WHOLE_NUMBER = re.compile(r"(?<![\d.])\d+")  # digits after a point already sort as text
_YEAR_FIRST = re.compile(r"\D*\d{4}")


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
