"""From cells to labels and predictions."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._kernels.layout import LARGEST_LOSS, Floats, Integers
from ..._scoring.classes import LABELS, Classes, class_key, class_number
from .._cells.labels import distinct
from .._cells.numbers import means_missing
from .._cells.roles import ColumnRoles
from .._cells.shares import probability_of_one, unpacked
from .._request import Request
from .._tally import Tally, quoted
from .metric_codes import MetricCoder
from .sieve import Sieve

_MOST_STRAYS = 15  # unknown labels in a block with no negative one, if bad rows are skipped
_UNLISTED = (
    "a list with a place for the label",
    "; a list is indexed by class, from 0, and other classes need a mapping",
)


class Predicted(NamedTuple):
    """A block's values, with NaN for the missing. A class is given by its `class_number`.

    Where a column has probabilities of several classes it holds objects, which are then mappings.
    For a metric, all are as its scorer codes them, and for a blend all are numbers.
    """

    labels: Floats  # NaN in rows that are left out
    predictions: list[NDArray[Any]]  # for each column of values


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

    def read(self, sieve: Sieve) -> Predicted:
        target, names = self._request.target, self._columns.values
        if target is None or self._takes == "numbers":
            values = [sieve.numbers(name) for name in names]
            if target is None:  # then the values are losses, or errors: prediction minus truth
                return Predicted(np.zeros(len(sieve.kept)), values)
            labels = sieve.numbers(target)
            if self.coder:
                huge = np.isfinite(labels) & (np.abs(labels) > LARGEST_LOSS)
                sieve.refuse(huge, target, f"a label must lie within ±{LARGEST_LOSS:g}")
        elif self.coder:
            labels, values = self._coded(self.coder, target, sieve)
        else:
            labels = self._class_numbers(*self._label_cells(target, sieve), LABELS)
            values = [self._predictions(name, labels, sieve) for name in names]
        sieve.skip(np.isinf(labels), "an infinite target")
        sieve.skip(np.isnan(labels), "no target")
        self._rows += len(labels)
        self.classes.review(self._rows)
        labels = labels if sieve.kept.all() else np.where(sieve.kept, labels, np.nan)
        if self._request.blend and self._takes == "probabilities":
            return self._of_two_classes(labels, values, sieve)
        return Predicted(labels, values)

    def _of_two_classes(self, labels: Floats, values: list[Any], sieve: Sieve) -> Predicted:
        """Labels of 0 to 1, and each model's probability of 1, which a blend can average.

        Where classes have names, each sample's own stands for 1: no loss can tell the difference.
        """
        for name, column in zip(self._columns.values, values, strict=True):
            for row in np.flatnonzero(_holding(column, dict)) if column.dtype == object else ():
                try:
                    kept = sieve.kept[row]
                    column[row] = probability_of_one(column[row], labels[row]) if kept else np.nan
                except ValueError as error:
                    raise sieve.error(row, name, error) from None
        named = (labels < 0) | (labels > 1)
        return Predicted(np.where(named, 1.0, labels), [each.astype(float) for each in values])

    def _split(
        self, name: str, sieve: Sieve, *, classes: bool
    ) -> tuple[Floats, NDArray[np.object_]]:
        """A column's numbers, and what its other cells hold. Rows left out have neither."""
        column = self._columns.values_in(name, sieve.cells)
        numbers, is_other = sieve.parsed(column, classes=classes)
        others = np.empty(len(column), object)
        if (rows := is_other & sieve.kept).any():
            texts, codes = distinct(column.filter(rows))
            others[rows] = np.fromiter((self._other(text, name) for text in texts), object)[codes]
        return np.where(is_other | ~sieve.kept, np.nan, numbers), others

    def _other(self, text: str, name: str) -> Any:
        if self._request.missing is not None or not means_missing(text):
            return unpacked(text) if text else None
        if text.isalpha() and text.lower() not in ("nan", "null"):
            self._tally.note(
                f"{quoted(text)} in the column {quoted(name)} was read as a missing value. If it "
                'is a class, list what does mean missing with --missing, or pass --missing ""'
            )
        return None

    def _label_cells(self, name: str, sieve: Sieve) -> tuple[Floats, NDArray[np.object_]]:
        numbers, others = self._split(name, sieve, classes=True)
        several = _holding(others, dict, list)
        sieve.reject(several, name, "one class")
        return numbers, np.where(several, None, others)  # type: ignore[call-overload]

    def _owners(self, name: str, sieve: Sieve) -> tuple[list[str], Integers]:
        """The models that a column of values holds, and which of them each row is of."""
        if self._request.long:
            return distinct(sieve.column(self._request.model_column))
        return [name], np.zeros(len(sieve.kept), np.int64)

    def _coded(self, coder: MetricCoder, target: str, sieve: Sieve) -> tuple[Floats, list[Floats]]:
        numbers, given = self._label_cells(target, sieve)
        sieve.skip(np.isinf(numbers), "an infinite target")
        different, places = np.unique(numbers[known := np.isfinite(numbers)], return_inverse=True)
        given[known] = np.fromiter(map(class_key, different.tolist()), object)[places]
        labels, refused, why = coder.labels(given.tolist())
        if coder.scorer.negative is None and refused.sum() > _MOST_STRAYS * self._tally.lenient:
            self._insist(refused, target, why, sieve)
        sieve.refuse(refused, target, why)
        sieve.skip(np.isnan(labels), "no target")
        names = self._columns.values
        return labels, [self._codes(coder, name, given, sieve) for name in names]

    def _codes(
        self, coder: MetricCoder, name: str, labels: NDArray[np.object_], sieve: Sieve
    ) -> Floats:
        numbers, others = self._split(name, sieve, classes=True)
        unlisted = np.zeros(len(numbers), bool)
        for row in np.flatnonzero(_holding(others, list)).tolist():
            others[row] = dict(enumerate(others[row]))
            unlisted[row] = class_key(labels[row]) not in (-1, *others[row])
        sieve.reject(unlisted, name, *_UNLISTED)
        is_number = np.equal(others, None)  # type: ignore[call-overload]
        models, owners = self._owners(name, sieve)
        for owner in np.unique(owners[sieve.kept]):
            rows = sieve.kept & (owners == owner) & ~(is_number & np.isnan(numbers))
            column = numbers[rows]
            if not is_number[rows].all():
                column = np.where(is_number[rows], column, others[rows])
            refused = np.zeros(len(rows), bool)
            numbers[rows], refused[rows], why = coder.predictions(column, models[owner])
            if 2 * refused.sum() > len(column) and not self._tally.lenient:
                self._insist(refused, name, why, sieve)
            sieve.refuse(refused, name, why)
        return numbers

    def _insist(self, rows: NDArray[np.bool_], name: str, why: str, sieve: Sieve) -> None:
        """Stop if an option is wanting. To skip such rows, a whole class perhaps, would mislead."""
        if "--positive" in why:
            raise sieve.error(rows.argmax(), name, why)

    def _class_numbers(
        self, numbers: Floats, others: NDArray[np.object_], model: Hashable
    ) -> Floats:
        rows = np.flatnonzero(np.not_equal(others, None))  # type: ignore[call-overload]
        self.classes.meet(dict.fromkeys(others[rows]), model)
        found = self.classes.of_numbers(numbers, model)
        found[rows] = self.classes.of_values(others[rows], model)
        return found

    def _predictions(self, name: str, labels: Floats, sieve: Sieve) -> NDArray[Any]:
        of_classes = self._takes == "classes"
        numbers, others = self._split(name, sieve, classes=of_classes)
        has_shares = _holding(others, dict, list)
        singles = np.where(has_shares, None, others)  # type: ignore[call-overload]
        models, owners = self._owners(name, sieve)
        if of_classes:
            for owner in np.unique(owners[sieve.kept]):
                rows = owners == owner
                numbers[rows] = self._class_numbers(numbers[rows], singles[rows], models[owner])
        else:
            sieve.reject(np.not_equal(singles, None), name, "a number")  # type: ignore[call-overload]
            odd = ((labels < 0) | (labels > 1)) & np.isfinite(labels) & ~np.isnan(numbers)
            sieve.reject(odd, str(self._request.target), "between 0 and 1")
        if not has_shares.any():
            return numbers
        found, unlisted = numbers.astype(object), np.zeros(len(numbers), bool)
        for row in np.flatnonzero(has_shares & np.isfinite(labels)).tolist():
            shares, label = others[row], labels[row].item()
            if isinstance(shares, list):
                shares = dict(enumerate(shares))
                unlisted[row] = label not in shares
            found[row] = self.classes.keyed(shares, label, models[owners[row]], class_number)
        sieve.reject(unlisted, name, *_UNLISTED)
        return found


def _holding(cells: NDArray[np.object_], *kinds: type) -> NDArray[np.bool_]:
    if not cells.any():
        return np.zeros(len(cells), bool)
    return np.fromiter((isinstance(cell, kinds) for cell in cells), bool)
