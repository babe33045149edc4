"""From cells to labels and predictions."""

import collections
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.layout import LARGEST_LOSS, Floats, Integers
from .._scoring.classes import LABELS, Classes, class_key, class_number
from .._scoring.metrics.coding import MetricScorer
from ._cells.columns import ColumnRoles, RowMask
from ._cells.names import distinct, suggestions
from ._cells.numbers import means_missing, probability_of_one, unpacked
from ._request import Request
from ._tally import Tally, quoted

_MOST_STRAYS = 15  # unknown labels in a block with no negative one, if bad rows are skipped
_UNLISTED = (
    "a list with a place for the label",
    "; a list is indexed by class, from 0, and other classes need a mapping",
)

_MOST_SUGGESTED = 100


class Predicted(NamedTuple):
    """A block's values, with NaN for the missing. A class is given by its `class_number`.

    Where a column has probabilities of several classes it holds objects, which are then mappings.
    For a metric, all are as its scorer codes them, and for a blend all are numbers.
    """

    labels: Floats  # NaN in rows that are left out
    predictions: list[NDArray[Any]]  # for each column of values


class Coded(NamedTuple):
    codes: Floats  # NaN where missing or refused
    refused: NDArray[np.bool_]
    why: str = ""  # of the first that was


class MetricCoder:
    def __init__(self, scorer: MetricScorer, positive: str | None, tally: Tally) -> None:
        self.scorer, self._positive, self._tally = scorer, positive, tally
        # The labels so far, while none of them is the positive class.
        self.negatives: list[str] | None = None if positive is None else []

    def labels(self, labels: list[Any]) -> Coded:
        """Missing labels are None."""
        counts = collections.Counter(label for label in labels if label is not None)
        # The commonest go first, so that a stray is refused and not taken for one of two classes.
        # All go twice, since a letter's meaning may depend on those that come after it.
        codes, reasons = {}, {}
        for label, _ in counts.most_common() * 2:
            try:
                codes[label] = self.scorer.label_code(label)
            except (TypeError, ValueError) as error:
                reasons[label] = self._with_flags(error)
        self._look_for_positive(codes)
        coded = np.fromiter((codes.get(label, math.nan) for label in labels), np.float64)
        refused = np.fromiter(map(reasons.__contains__, labels), bool)
        return Coded(coded, refused, reasons[labels[refused.argmax()]] if reasons else "")

    def _look_for_positive(self, codes: dict[Any, float]) -> None:
        """Against a misspelt class every label is negative, which nothing else would refuse."""
        if self.negatives is None or 1 in codes.values():
            self.negatives = None
            return
        met = list(dict.fromkeys([*self.negatives, *map(str, codes)]))
        self.negatives = met[:_MOST_SUGGESTED]
        if len(set(map(class_key, met))) > 1:
            self._tally.note(
                f"none of the first labels is {quoted(self._positive)}, which --positive names; "
                f"{suggestions(str(self._positive), self.negatives)}"
            )
            self.negatives = None

    def predictions(self, column: NDArray[Any], model: Hashable) -> Coded:
        """The scorer refuses a column whole, so halve it until the rows to blame are found."""
        try:
            codes = np.asarray(self.scorer.coded_column(column, model), np.float64)
        except (TypeError, ValueError) as error:
            if len(column) == 1:
                return Coded(np.array([math.nan]), np.array([True]), self._with_flags(error))
            halves = [self.predictions(half, model) for half in np.array_split(column, 2)]
            parts, refusals, reasons = zip(*halves, strict=True)
            return Coded(np.concatenate(parts), np.concatenate(refusals), reasons[0] or reasons[1])
        return Coded(codes, np.zeros(len(column), bool))

    def _with_flags(self, error: Exception) -> str:
        """The scorer's advice, for the command line."""
        text = str(error).replace(
            "say which is positive",
            "say which is positive with --positive, and for logits pass --threshold 0",
        )
        problem, advice, _ = text.partition("; say which class is positive")
        if not advice or problem.startswith("the prediction"):  # whose labels are true and false
            return problem
        if self.scorer.negative is None:
            return f"{text} with --positive"
        return f"{problem}; if it is another negative class, name the positive one with --positive"

    def learnt(self) -> dict[str, Any]:
        return self.scorer.learnt() | {"negatives": self.negatives}

    def recall(self, learnt: dict[str, Any]) -> None:
        self.scorer.recall(learnt)
        self.negatives = learnt["negatives"]


class PredictionReader:
    """Reads the target and the columns of values as what the request `takes`."""

    def __init__(self, request: Request, columns: ColumnRoles, tally: Tally) -> None:
        self._request, self._columns, self._tally = request, columns, tally
        self._takes = request.takes
        self._rows = 0
        self.classes = Classes(tally.note, careless=True)
        self.coder = None
        if scorer := request.metric_scorer:
            scorer.classes = self.classes
            self.coder = MetricCoder(scorer, request.positive, tally)

    def read(self, mask: RowMask) -> Predicted:
        target, names = self._request.target, self._columns.values
        if target is None or self._takes == "numbers":
            values = [mask.numbers(name) for name in names]
            if target is None:  # then the values are losses, or errors: prediction minus truth
                return Predicted(np.zeros(len(mask.kept)), values)
            labels = mask.numbers(target)
            if self.coder:
                huge = np.isfinite(labels) & (np.abs(labels) > LARGEST_LOSS)
                mask.refuse(huge, target, f"a label must lie within ±{LARGEST_LOSS:g}")
        elif self.coder:
            labels, values = self._coded(self.coder, target, mask)
        else:
            labels = self._class_numbers(*self._label_cells(target, mask), LABELS)
            values = [self._predictions(name, labels, mask) for name in names]
        mask.skip(np.isinf(labels), "an infinite target")
        mask.skip(np.isnan(labels), "no target")
        self._rows += len(labels)
        self.classes.review(self._rows)
        labels = labels if mask.kept.all() else np.where(mask.kept, labels, np.nan)
        if self._request.blend and self._takes == "probabilities":
            return self._of_two_classes(labels, values, mask)
        return Predicted(labels, values)

    def _of_two_classes(self, labels: Floats, values: list[Any], mask: RowMask) -> Predicted:
        """Labels of 0 to 1, and each model's probability of 1, which a blend can average.

        Where classes have names, each sample's own stands for 1: no loss can tell the difference.
        """
        for name, column in zip(self._columns.values, values, strict=True):
            for row in np.flatnonzero(_holding(column, dict)) if column.dtype == object else ():
                try:
                    kept = mask.kept[row]
                    column[row] = probability_of_one(column[row], labels[row]) if kept else np.nan
                except ValueError as error:
                    raise mask.error(row, name, error) from None
        named = (labels < 0) | (labels > 1)
        return Predicted(np.where(named, 1.0, labels), [each.astype(float) for each in values])

    def _split(
        self, name: str, mask: RowMask, *, classes: bool
    ) -> tuple[Floats, NDArray[np.object_]]:
        """A column's numbers, and what its other cells hold. Rows left out have neither."""
        column = self._columns.values_in(name, mask.cells)
        numbers, is_other = mask.parsed(column, classes=classes)
        others = np.empty(len(column), object)
        if (rows := is_other & mask.kept).any():
            texts, codes = distinct(column.filter(rows))
            others[rows] = np.fromiter((self._other(text, name) for text in texts), object)[codes]
        return np.where(is_other | ~mask.kept, np.nan, numbers), others

    def _other(self, text: str, name: str) -> Any:
        if self._request.missing is not None or not means_missing(text):
            return unpacked(text) if text else None
        if text.isalpha() and text.lower() not in ("nan", "null"):
            self._tally.note(
                f"{quoted(text)} in the column {quoted(name)} was read as a missing value. If it "
                'is a class, list what does mean missing with --missing, or pass --missing ""'
            )
        return None

    def _label_cells(self, name: str, mask: RowMask) -> tuple[Floats, NDArray[np.object_]]:
        numbers, others = self._split(name, mask, classes=True)
        several = _holding(others, dict, list)
        mask.reject(several, name, "one class")
        return numbers, np.where(several, None, others)  # type: ignore[call-overload]

    def _owners(self, name: str, mask: RowMask) -> tuple[list[str], Integers]:
        """The models that a column of values holds, and which of them each row is of."""
        if self._request.long:
            return distinct(mask.column(self._request.model_column))
        return [name], np.zeros(len(mask.kept), np.int64)

    def _coded(self, coder: MetricCoder, target: str, mask: RowMask) -> tuple[Floats, list[Floats]]:
        numbers, given = self._label_cells(target, mask)
        mask.skip(np.isinf(numbers), "an infinite target")
        different, places = np.unique(numbers[known := np.isfinite(numbers)], return_inverse=True)
        given[known] = np.fromiter(map(class_key, different.tolist()), object)[places]
        labels, refused, why = coder.labels(given.tolist())
        if coder.scorer.negative is None and refused.sum() > _MOST_STRAYS * self._tally.lenient:
            self._insist(refused, target, why, mask)
        mask.refuse(refused, target, why)
        mask.skip(np.isnan(labels), "no target")
        names = self._columns.values
        return labels, [self._codes(coder, name, given, mask) for name in names]

    def _codes(
        self, coder: MetricCoder, name: str, labels: NDArray[np.object_], mask: RowMask
    ) -> Floats:
        numbers, others = self._split(name, mask, classes=True)
        unlisted = np.zeros(len(numbers), bool)
        for row in np.flatnonzero(_holding(others, list)).tolist():
            others[row] = dict(enumerate(others[row]))
            unlisted[row] = class_key(labels[row]) not in (-1, *others[row])
        mask.reject(unlisted, name, *_UNLISTED)
        is_number = np.equal(others, None)  # type: ignore[call-overload]
        models, owners = self._owners(name, mask)
        for owner in np.unique(owners[mask.kept]):
            rows = mask.kept & (owners == owner) & ~(is_number & np.isnan(numbers))
            column = numbers[rows]
            if not is_number[rows].all():
                column = np.where(is_number[rows], column, others[rows])
            refused = np.zeros(len(rows), bool)
            numbers[rows], refused[rows], why = coder.predictions(column, models[owner])
            if 2 * refused.sum() > len(column) and not self._tally.lenient:
                self._insist(refused, name, why, mask)
            mask.refuse(refused, name, why)
        return numbers

    def _insist(self, rows: NDArray[np.bool_], name: str, why: str, mask: RowMask) -> None:
        """Stop if an option is wanting. To skip such rows, a whole class perhaps, would mislead."""
        if "--positive" in why:
            raise mask.error(rows.argmax(), name, why)

    def _class_numbers(
        self, numbers: Floats, others: NDArray[np.object_], model: Hashable
    ) -> Floats:
        rows = np.flatnonzero(np.not_equal(others, None))  # type: ignore[call-overload]
        self.classes.meet(dict.fromkeys(others[rows]), model)
        found = self.classes.of_numbers(numbers, model)
        found[rows] = self.classes.of_values(others[rows], model)
        return found

    def _predictions(self, name: str, labels: Floats, mask: RowMask) -> NDArray[Any]:
        of_classes = self._takes == "classes"
        numbers, others = self._split(name, mask, classes=of_classes)
        has_shares = _holding(others, dict, list)
        singles = np.where(has_shares, None, others)  # type: ignore[call-overload]
        models, owners = self._owners(name, mask)
        if of_classes:
            for owner in np.unique(owners[mask.kept]):
                rows = owners == owner
                numbers[rows] = self._class_numbers(numbers[rows], singles[rows], models[owner])
        else:
            mask.reject(np.not_equal(singles, None), name, "a number")  # type: ignore[call-overload]
            odd = ((labels < 0) | (labels > 1)) & np.isfinite(labels) & ~np.isnan(numbers)
            mask.reject(odd, str(self._request.target), "between 0 and 1")
        if not has_shares.any():
            return numbers
        found, unlisted = numbers.astype(object), np.zeros(len(numbers), bool)
        for row in np.flatnonzero(has_shares & np.isfinite(labels)).tolist():
            shares, label = others[row], labels[row].item()
            if isinstance(shares, list):
                shares = dict(enumerate(shares))
                unlisted[row] = label not in shares
            found[row] = self.classes.keyed(shares, label, models[owners[row]], class_number)
        mask.reject(unlisted, name, *_UNLISTED)
        return found


def _holding(cells: NDArray[np.object_], *kinds: type) -> NDArray[np.bool_]:
    if not cells.any():
        return np.zeros(len(cells), bool)
    return np.fromiter((isinstance(cell, kinds) for cell in cells), bool)
