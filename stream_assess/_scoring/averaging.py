"""Labels and predictions as a blend's rows, and weighted averages of predictions."""

import collections
import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._kernels.layout import LARGEST_LOSS, Floats
from .._values.checks import for_each
from .._values.inputs import aligned_rows, as_floats, cells_of, rows_of_cells
from .._values.names import Name
from .losses import Loss
from .predictions import are_probabilities, finite_label


class BlendScorer:
    """A row is the predictions, then the label.

    Mappings of probabilities become the roots of their Brier scores, with a label of 0. With two
    classes those are the errors, all of one sign. With more, no blend errs more than they imply.
    """

    def __init__(self, classes: Iterable[Any] | None) -> None:
        self.brier = Loss("brier", classes=classes)

    @staticmethod
    def in_order(predictions: Any, names: tuple[Name, ...]) -> Any:
        """The usual cases, quickly and unchecked; otherwise None."""
        if type(predictions) is dict:
            return predictions.values() if tuple(predictions) == names else None
        return predictions if type(predictions) is list else None

    def plain(self, y: Any, predictions: Any, names: tuple[Name, ...]) -> list[float] | None:
        """The row, if all are floats in the models' order."""
        values = self.in_order(predictions, names)
        if values and len(values) == len(names) and isinstance(y, float) and abs(y) < LARGEST_LOSS:
            for value in values:
                if not isinstance(value, float):
                    return None
            return [*values, y]
        return None

    def checked(self, predictions: Any, positions: Mapping[Name, int]) -> list[Any]:
        """Floats or else mappings, in the models' order, with None for what cannot be used."""
        given = self.brier.reader.row(predictions, positions)
        row = [each if _is_sound(each) else None for each in given]
        if {dict, float} <= set(map(type, row)):
            raise TypeError("predictions must all be numbers, or all be mappings of probabilities")
        return row

    def labelled(
        self, y: Any, predictions: Any, positions: Mapping[Name, int], serials: Sequence[int]
    ) -> list[Any]:
        row = self.checked(predictions, positions)
        if row.count(None) == len(row):  # so nothing shows what kind of label this should be
            self.brier.check_label(y)
            return [math.nan] * (len(row) + 1)
        if dict not in map(type, row):
            label = _bounded_label(y.item() if isinstance(y, np.ndarray) else y)
            return [*(math.nan if each is None else each for each in row), label]
        return [*map(math.sqrt, self.brier.score(row, y, serials)), 0.0]

    def table(
        self, y: Any, predictions: Any, positions: Mapping[Name, int], serials: Sequence[int]
    ) -> Floats:
        y, predictions = (list(x) if isinstance(x, Iterator) else x for x in (y, predictions))
        with contextlib.suppress(TypeError, ValueError):  # a row will show what is amiss
            labels, values = as_floats(y, "y"), aligned_rows(predictions, positions)
            if labels.shape == values.shape[:1] and (np.abs(labels) <= LARGEST_LOSS).all():
                return np.column_stack([values, labels])
        cells, rows = cells_of(y, "y"), rows_of_cells(predictions)
        if len(cells) != len(rows):
            raise ValueError(f"there are {len(cells)} labels, but predictions for {len(rows)}")
        with self.brier.encoder.audit.tentatively():
            table = for_each(
                "", lambda y, row: self.labelled(y, row, positions, serials), cells, rows
            )
        return np.array(table, np.float64).reshape(len(rows), len(positions) + 1)


def _bounded_label(y: Any) -> float:
    if abs(label := finite_label(y)) > LARGEST_LOSS:
        raise ValueError(f"the label must lie within ±{LARGEST_LOSS:g}, not {label:g}")
    return label


def _is_sound(prediction: Any) -> bool:
    if isinstance(prediction, dict):
        return are_probabilities(prediction)
    return prediction is not None and abs(prediction) <= LARGEST_LOSS


def shares_of(present: Any, weights: Floats, reserve: Floats) -> Floats:
    """An absent model's weight goes to the rest: by their `reserve`, if none of them has any.

    The last axis is the models'. The shares are NaN where none is present.
    """
    shares = weights * present
    shares = np.where(shares.any(axis=-1, keepdims=True), shares, reserve * present)
    with np.errstate(invalid="ignore"):
        return shares / shares.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]


def weighted_average(row: Sequence[Any], shares: Floats) -> Any:
    """Of those that are not None. Rounding never takes it outside them."""
    pairs = [pair for pair in zip(shares.tolist(), row, strict=True) if pair[1] is not None]
    if not pairs:
        return math.nan
    if not isinstance(pairs[0][1], dict):
        values = [value for _, value in pairs]
        return min(max(sum(share * value for share, value in pairs), min(values)), max(values))
    average = collections.defaultdict[Any, float](float)
    for share, probabilities in pairs:
        for label, probability in probabilities.items():
            average[label] += share * probability
    return {label: min(probability, 1.0) for label, probability in average.items()}
