"""Labels and predictions as users give them: checked, put in the models' order, and averaged."""

import collections
import contextlib
import copy
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._kernels.layout import Floats
from .._values.checks import Message, for_each
from .._values.inputs import aligned_rows, as_loss, by_fields, is_labelled_row, rows_of_cells
from .._values.names import Name, position_of

Takes: TypeAlias = Literal["numbers", "classes", "probabilities"]

_SCALARS = frozenset({float, int, bool, str, np.str_})
_ROUNDING = 1e-9  # by which an average of probabilities may pass 1
_CLASS_KEYS, _SCORE_KEYS = ("label", "class"), ("score", "probability", "confidence")
SEVERAL_LABELS = (
    "a sample has several labels, and multi-label data cannot be scored; assess each tag on its "
    "own, or give each sample's loss"
)


class Reader(NamedTuple):
    takes: Takes | None  # None for a user's function, which gets its values untouched
    classes: Sequence[Any] | None = None  # the order of lists of probabilities

    def row(self, predictions: Any, positions: Mapping[Name, int]) -> list[Any]:
        """Checked copies of the predictions in the models' order, with None for the missing."""
        if type(predictions) is dict and [*predictions] == [*positions]:
            row = [*predictions.values()]
        elif type(predictions) is list and len(predictions) == len(positions):
            row = predictions.copy()
        else:
            row = _in_order(predictions, positions)
        for value in row:
            if type(value) is not float:
                return list(map(self.prediction, row, positions))
        return row

    def rows(self, table: Any, positions: Mapping[Name, int]) -> list[list[Any]]:
        """Such a row for each of many samples."""
        table = list(table) if isinstance(table, Iterator) else table
        if self.takes == "numbers":
            with contextlib.suppress(TypeError, ValueError):  # a row will show what is amiss
                return aligned_rows(table, positions).tolist()  # type: ignore[no-any-return]
        return for_each("predictions", lambda row: self.row(row, positions), rows_of_cells(table))

    def prediction(self, value: Any, model: Any) -> Any:
        """One of them. A list of probabilities becomes a mapping."""
        if type(value) is float or (self.takes == "classes" and type(value) in _SCALARS):
            return value
        if is_missing(value):
            return None
        if self.takes is None:
            return copy.deepcopy(value)  # the caller may reuse its buffer
        owner = f"the prediction of {model!r}"
        value = from_records(value)
        if isinstance(value, np.ndarray | list):
            cells = np.ravel(value)
            if len(cells) == 1:  # from predicting a batch of one
                return self.prediction(cells[0], model)
            if self.classes and len(cells) not in (0, len(self.classes)):
                problem = "{} has {} probabilities, but {classes=} lists {}"
                raise ValueError(Message(problem, owner, len(cells), len(self.classes)))
            if self.takes != "numbers":
                value = dict(zip(self.classes or range(len(cells)), cells, strict=False))
        if self.takes != "numbers" and isinstance(value, Mapping):
            return {name: as_loss(share, owner) for name, share in value.items()}
        return value if self.takes == "classes" else float(as_loss(value, owner))

    def label(self, y: Any) -> Any:
        """Refuses one that no prediction could be scored against."""
        if self.takes is not None and isinstance(y, np.ndarray):
            if y.size != 1:
                raise ValueError(f"expected one label, not an array of shape {y.shape}")
            y = y.item()
        if self.takes is not None and isinstance(y, list) and len(y) != 1:
            raise ValueError(SEVERAL_LABELS)
        known_label(y)
        if self.takes == "numbers":
            return finite_label(y)
        if isinstance(y, float | np.floating):
            finite_label(y)
        return y


def record_keys(keys: Collection[Any]) -> tuple[str, str] | None:
    """Those of its class and its score, if a record with these keys has both."""
    pairs = ((name, score) for name in _CLASS_KEYS if name in keys for score in _SCORE_KEYS)
    return next((pair for pair in pairs if pair[1] in keys), None)


def from_records(value: Any) -> Any:
    """A class with its score, or a list of such, as a mapping. Anything else stays as it is.

    >>> from_records([{"label": "spam", "score": 0.75}, {"label": "ham", "score": 0.25}])
    {'spam': 0.75, 'ham': 0.25}
    """
    shares = {}
    for record in value if isinstance(value, list) else [value]:
        keys = record_keys(record) if isinstance(record, dict) else None
        if not keys or not isinstance(record[keys[0]], Hashable):
            return value
        shares[record[keys[0]]] = record[keys[1]]
    return shares or value


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, pandas' NA, or the `{}` of a classifier that knows no class."""
    if isinstance(value, float):
        return value != value
    if isinstance(value, int | str):
        return False
    if isinstance(value, Mapping):
        return not value
    try:
        return np.ndim(value) == 0 and math.isnan(as_loss(value, "a value"))
    except (TypeError, ValueError):
        return False


def is_mapping(value: Any) -> bool:
    """Quick for the usual types, since asking an abstract class is slow."""
    return type(value) is dict or (type(value) not in _SCALARS and isinstance(value, Mapping))


def likeliest(probabilities: Mapping[Any, float]) -> Any:
    return max(probabilities, key=probabilities.__getitem__)


def are_probabilities(prediction: Mapping[Any, float]) -> bool:
    return bool(prediction) and all(
        p is not None and 0 <= p <= 1 + _ROUNDING for p in prediction.values()
    )


def unusable_loss(prediction: Mapping[Any, float]) -> float:
    """Of a mapping that holds no probabilities: unscored if they are missing, and else failed."""
    return math.nan if not prediction or any(map(is_missing, prediction.values())) else math.inf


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


def known_label(y: Any) -> Any:
    if is_missing(y):
        raise ValueError(f"the label is missing ({y!r}); give it once it is known")
    return y


def finite_label(y: Any) -> float:
    number = y if type(y) is float else float(as_loss(y, "the label"))
    if not math.isfinite(number):
        raise ValueError(f"the label must be a finite number, not {y!r}")
    return number


def _in_order(predictions: Any, positions: Mapping[Name, int]) -> list[Any]:
    """As a new list."""
    predictions = by_fields(predictions, positions)
    if is_mapping(predictions) or is_labelled_row(predictions, positions):
        row = [None] * len(positions)
        for name, value in predictions.items():
            row[positions[name] if name in positions else position_of(name, positions)] = value
        return row
    if isinstance(predictions, set | frozenset):
        raise TypeError(f"predictions must be named, or in the models' order, not {predictions!r}")
    single = isinstance(predictions, str | bytes) or getattr(predictions, "ndim", 1) == 0
    row = [predictions] if single or not isinstance(predictions, Iterable) else list(predictions)
    if len(row) != len(positions):
        raise ValueError(
            f"expected {len(positions)} predictions, one for each model, not {len(row)}"
        )
    return row
