"""Labels and predictions as the numbers that metrics are worked out from."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._kernels.layout import LARGEST_LOSS, Floats
from ..._values.checks import real_number
from ..._values.inputs import aligned_rows, rows_of_cells
from ..._values.names import Name
from ..classes import LABELS, class_key, class_number
from ..log_scorer import Scorer
from ..predictions import are_probabilities, is_missing, likeliest, unusable_loss
from .formulas import Metric, named_metric

EVEN_THRESHOLD = 0.5
_MOST_CLASSES = 10_000
_PLAIN_LABELS = frozenset({int, bool, float, str, np.int64, np.bool_, np.float64})


class MetricScorer(Scorer):
    """In place of losses it gives a row of each model's prediction, and then the label.

    These are plain numbers; or the `class_number` of each class; or, where `cut` is set, scores
    for the positive class and a label of 1 or 0.
    """

    def __init__(self, names: Sequence[str], threshold: float, positive: Any) -> None:
        self.metrics = _as_metrics(names)
        self.threshold = real_number("threshold", threshold)
        kinds = {metric.of for metric in self.metrics}
        super().__init__("absolute" if "numbers" in kinds else "zero-one")
        binary = "two classes" in kinds or positive is not None or threshold != EVEN_THRESHOLD
        if binary and "numbers" in kinds:
            raise ValueError(f"{names[0]} is of numbers, and has no threshold or positive class")
        self.cut = self.threshold if binary else None
        self.positive = None if positive is None else class_key(positive, initials=False)
        if is_missing(positive or 0) or not isinstance(self.positive, int | float | str | None):
            raise TypeError(f"positive must be a class, as a number or text, not {positive!r}")
        # Among the letters A to Z, Y is not T.
        self._initials = not (isinstance(self.positive, str) and len(self.positive) == 1)
        self._yes = 1 if self.positive is None else self.positive
        self._only_two = positive is None or "classes" in kinds
        self.negative: Any = None
        # Whether classes are numbers that a threshold would not sort, as among 0, 1 and 2.
        self._numbered = self._yes != 1 and not isinstance(self._yes, str)
        self.scoring: set[int] = set()  # the models whose numbers are known to be no classes
        self._met: set[float] = set()
        self._plain_labels: dict[Any, float] = {}  # whose samples' floats are taken as they are

    def learnt(self) -> dict[str, Any]:
        known = {"negative": self.negative, "scoring": sorted(self.scoring)}
        return known | {"numbered": self._numbered} | super().learnt()

    def recall(self, learnt: dict[str, Any]) -> None:
        self.negative, self.scoring = learnt["negative"], set(learnt["scoring"])
        super().recall(learnt)
        self._numbered, self._plain_labels = learnt["numbered"], {}

    def plain_row(self, y: Any, predictions: Any) -> list[float] | None:
        """The row, for a sample of floats from which there is nothing to learn or to refuse."""
        if type(predictions) is np.ndarray and predictions.ndim == 1:
            predictions = predictions.tolist()
        if type(predictions) is not list or type(y) not in _PLAIN_LABELS:
            return None
        for prediction in predictions:
            if type(prediction) is not float:
                return None
        if self.of_classes:
            label = self._plain_labels.get(y)
            return None if label is None else [*predictions, label]
        return [*predictions, y] if type(y) is not str and abs(y) <= LARGEST_LOSS else None

    def losses(self, predictions: list[Any], y: Any, models: Sequence[int] = ()) -> list[float]:
        label = self.label_code(y)
        if self._takes_floats_as_they_are and all(type(each) is float for each in predictions):
            if self.of_classes and type(y) in _PLAIN_LABELS and len(self._plain_labels) < 100:
                self._plain_labels[y] = label
            return [*predictions, label]
        code, pairs = self._coder, zip(predictions, models or range(len(predictions)), strict=True)
        return [*(math.nan if each is None else code(each, model) for each, model in pairs), label]

    deferred = losses

    def finished(self, rows: Sequence[list[Any]]) -> Floats:
        return np.array(rows, np.float64)

    def table(
        self, y: Any, predictions: Any, positions: Mapping[Name, int], models: Sequence[int]
    ) -> Floats:
        """Such a row for each of many samples. If any is refused, nothing is learnt from them."""
        with self.tentatively():
            return self._table(_as_labels(y), predictions, positions, models)

    def _table(
        self, y: Any, predictions: Any, positions: Mapping[Name, int], models: Sequence[int]
    ) -> Floats:
        labels = self._label_codes(y)
        predictions = list(predictions) if isinstance(predictions, Iterator) else predictions
        try:
            columns = list(aligned_rows(predictions, positions).T)
        except (TypeError, ValueError):  # not all are numbers, or a row will show what is amiss
            rows = [self.row(sample, positions) for sample in rows_of_cells(predictions)]
            columns = [np.fromiter((row[m] for row in rows), object) for m in positions.values()]
        if len(columns[0]) != len(y):
            raise ValueError(f"there are {len(y)} labels, but predictions for {len(columns[0])}")
        return np.array([*map(self.coded_column, columns, models), labels], np.float64).T

    def _label_codes(self, y: Any) -> Any:
        if self.of_classes:
            different = dict.fromkeys(labels := y.tolist())
            codes = {label: self.label_code(label) for label in different}
            if self.cut is None:  # a letter's meaning may depend on those that came after it
                codes = {label: self.label_code(label) for label in different}
            return list(map(codes.__getitem__, labels))
        if y.dtype.kind in "fiub" and (np.abs(y.astype(float)) <= LARGEST_LOSS).all():
            return y
        return list(map(self.label_code, y.tolist()))

    def coded_column(self, column: Any, model: Any) -> Any:
        """One model's predictions, as floats or objects, once their labels have been coded."""
        if column.dtype == float and self._takes_floats_as_they_are:
            return column
        code = self._coder
        if column.dtype == float and self.cut is None:
            if self.classes.binary:
                column = np.where((column > 0) & (column < 1), column >= self.threshold, column)
            different, places = np.unique(column, return_inverse=True)
            return np.array([code(each, model) for each in different.tolist()])[places]
        return [math.nan if each is None else code(each, model) for each in column.tolist()]

    @property
    def _coder(self) -> Callable[[Any, int], float]:
        if self.cut is None:
            return self._class if self.of_classes else self._number
        return self._score

    @property
    def _takes_floats_as_they_are(self) -> bool:
        if self.cut is None:
            return not self.of_classes
        return self.cut > 1 or (self.cut > 0 and not self._numbered)

    def check_label(self, y: Any) -> None:
        self.label_code(y)

    def label_code(self, y: Any) -> float:
        y = y if type(y) is int and self.of_classes else self._label(y)
        if not self.of_classes:
            if abs(y) > LARGEST_LOSS:
                raise ValueError(f"a label must lie within ±{LARGEST_LOSS:g}, not {y:g}")
            return float(y)
        if self.cut is None:
            return self._counted(self.classes.key(y, LABELS))
        key = class_key(y, initials=self._initials)
        if key == self._yes or key == self.negative:
            return float(key == self._yes)
        if self.positive is None and key not in (0, -1):
            raise ValueError(
                f"the label {y!r:.60} is not true or false, nor 1 or 0; say which class is positive"
            )
        if self.negative is None and isinstance(key, int | float | str):
            self.negative = key
        elif self._only_two:
            raise ValueError(
                f"the label {y!r:.60} is a third class, beside {self.negative!r} and "
                f"{self._yes!r}; accuracy, balanced_accuracy and macro_f1 take many classes on "
                "their own, and the other metrics take a positive class against the rest"
            )
        if isinstance(key, int | float) and key > 0 and not self._numbered:
            self._numbered, self._plain_labels = True, {}
        return 0.0

    def doubt_scale(self, scores: Floats) -> None:
        """Warn, once, if scores that are no probabilities meet the threshold of a probability."""
        if self.cut == EVEN_THRESHOLD and not self._notices["scale"]:
            odd = scores[(np.abs(scores - 0.5) > 0.501) & (scores != scores.round())]
            if len(odd):
                advice = "a score of %g is no probability; for logits, set the threshold to 0"
                self._notices.note("scale", advice, odd[0])

    def _counted(self, key: Hashable) -> float:
        if (number := class_number(key)) not in self._met:
            if len(self._met) >= _MOST_CLASSES:
                raise ValueError(
                    f"there are more than {_MOST_CLASSES:,} classes, which is the limit"
                )
            self._met.add(number)
        return number

    def _number(self, prediction: Any, model: int) -> float:
        return float(prediction)

    def _class(self, prediction: Any, model: int) -> float:
        if isinstance(prediction, Mapping):
            if not are_probabilities(prediction):
                return unusable_loss(prediction)
            self.classes.meet(prediction, model)
            prediction = likeliest(prediction)
        elif isinstance(number := class_key(prediction), float):
            if not math.isfinite(number):
                return abs(number)
            if self.classes.binary and 0 < number < 1:
                prediction = int(number >= self.threshold)
            elif all(label.is_integer() for label in self._met):
                raise ValueError(
                    f"the prediction {prediction!r} is no class; if it is a score for one of two "
                    "classes, say which is positive"
                )
        return self._counted(self.classes.key(prediction, model))

    def _score(self, prediction: Any, model: int) -> float:
        if isinstance(prediction, Mapping):
            return self._share(prediction)
        key = class_key(prediction, initials=self._initials)
        if isinstance(key, float) and key != self._yes:
            if math.isfinite(key):
                self.scoring.add(model)
            return key
        flagged = key == self._yes or (key == 1 and isinstance(self._yes, str))
        below = 0.0 if self.threshold > 0 else self.threshold - 1
        if isinstance(key, int | float):
            if model in self.scoring or self.threshold > 1:
                return float(key)
            if not self._numbered and key not in (-1, 0, 1):
                return float(key)
            return 1.0 if flagged else min(float(key), below)
        if self.positive is None:
            raise ValueError(
                f"the prediction {prediction!r:.60} is no score, nor true or false; say which "
                "class is positive"
            )
        return max(1.0, self.threshold) if flagged else below

    def _share(self, shares: Mapping[Any, float]) -> float:
        if not are_probabilities(shares):
            return unusable_loss(shares)
        keys = [class_key(name, initials=self._initials) for name in shares]
        if self._yes in keys:
            return sum(p for key, p in zip(keys, shares.values(), strict=True) if key == self._yes)
        if len(keys) > 1 and self.negative is not None and self.negative not in keys:
            raise ValueError(
                f"the probabilities are of {list(shares)!r:.60}, not of the labels' classes; "
                f"give the probability of {self._yes!r} alone"
            )
        return max(1 - sum(shares.values()), 0.0)


def _as_metrics(names: Iterable[str]) -> tuple[Metric, ...]:
    metrics = tuple({each.name: each for each in map(named_metric, names)}.values())
    if odd := [each for each in metrics if (each.of == "numbers") != (metrics[0].of == "numbers")]:
        first, other = metrics[0], odd[0]
        raise ValueError(
            f"{first.name} is of {first.of} and {other.name} of {other.of}; "
            "track them in separate monitors"
        )
    return metrics


def _as_labels(y: Any) -> Any:
    labels = np.asarray(list(y) if isinstance(y, Iterator) else y)
    labels = labels if labels.dtype.kind in "fiubO" else np.asarray(y, object)
    if labels.ndim == 2 and labels.shape[1] == 1:
        return labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"expected one label for each sample, not an array of shape {labels.shape}"
        )
    return labels
