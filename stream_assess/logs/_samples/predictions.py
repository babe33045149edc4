"""From cells to labels and predictions."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._kernels.layout import Floats
from ..._scoring.classes import LABELS, Classes, class_number
from .._blocks import Cells
from .._cells.labels import distinct
from .._cells.numbers import as_mask, is_text, means_missing, parse_numbers
from .._cells.roles import ColumnRoles
from .._cells.shares import unpacked
from .._request import Request
from .._tally import Tally, quoted
from .sieve import Sieve


class Predicted(NamedTuple):
    """A block's values, with NaN for the missing. A class is given by its `class_number`.

    Where a column has probabilities of several classes it holds objects, which are then mappings.
    """

    labels: Floats | None  # NaN in rows that are left out
    predictions: list[NDArray[Any]]  # for each column of values


class PredictionReader:
    """Reads the target and the columns of values as what the request `takes`."""

    def __init__(self, request: Request, columns: ColumnRoles, tally: Tally) -> None:
        self._request, self._takes, self._columns, self._tally = (
            request,
            request.takes,
            columns,
            tally,
        )
        self._rows = 0
        self.classes = Classes(tally.note)

    def read(self, cells: Cells, decimal: str, sieve: Sieve) -> Predicted:
        target, names = self._request.target, self._columns.values
        if target is None or self._takes == "numbers":
            values = [self.numbers(name, cells, decimal, sieve) for name in names]
            if target is None:
                return Predicted(None, values)
            labels = self.numbers(target, cells, decimal, sieve)
        else:
            labels = self._labels(target, cells, decimal, sieve)
            values = [self._predictions(name, labels, cells, decimal, sieve) for name in names]
        sieve.skip(np.isinf(labels), "an infinite target")
        sieve.skip(np.isnan(labels), "no target")
        self._rows += len(labels)
        self.classes.review(self._rows)
        labels = labels if sieve.kept.all() else np.where(sieve.kept, labels, np.nan)
        return Predicted(labels, values)

    def numbers(self, name: str, cells: Cells, decimal: str, sieve: Sieve) -> Floats:
        column = self._columns.values_in(name, cells)
        values, bad = parse_numbers(column, decimal, or_point=cells.style == "typed")
        sieve.reject(bad, name, column, "a number")
        return values

    def _split(
        self, name: str, cells: Cells, decimal: str, sieve: Sieve, *, classes: bool
    ) -> tuple[Floats, NDArray[np.object_]]:
        """A column's numbers, and what its other cells hold. Rows left out have neither."""
        column = self._columns.values_in(name, cells)
        numbers, is_other = parse_numbers(column, decimal, or_point=cells.style == "typed")
        if classes:  # a float would merge long ids, and a class may be called None
            is_other |= np.isfinite(numbers) & (np.abs(numbers) >= 2**53)
            is_other |= np.isnan(numbers) & as_mask(column.is_valid()) & is_text(column)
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

    def _labels(self, name: str, cells: Cells, decimal: str, sieve: Sieve) -> Floats:
        numbers, others = self._split(name, cells, decimal, sieve, classes=True)
        several = _holding(others, dict, list)
        sieve.reject(several, name, self._columns.get(name, cells), "one class")
        return self._class_numbers(numbers, np.where(several, None, others), LABELS)  # type: ignore[call-overload]

    def _class_numbers(
        self, numbers: Floats, others: NDArray[np.object_], model: Hashable
    ) -> Floats:
        rows = np.flatnonzero(np.not_equal(others, None))  # type: ignore[call-overload]
        self.classes.meet(dict.fromkeys(others[rows]), model)
        found = self.classes.of_numbers(numbers, model)
        found[rows] = self.classes.of_values(others[rows], model)
        return found

    def _predictions(
        self, name: str, labels: Floats, cells: Cells, decimal: str, sieve: Sieve
    ) -> NDArray[Any]:
        of_classes, column = self._takes == "classes", self._columns.get(name, cells)
        numbers, others = self._split(name, cells, decimal, sieve, classes=of_classes)
        has_shares = _holding(others, dict, list)
        singles = np.where(has_shares, None, others)  # type: ignore[call-overload]
        models, owners = [name], np.zeros(len(numbers), np.int64)
        if self._request.long:
            models, owners = distinct(self._columns.get(self._request.model_column, cells))
        if of_classes:
            for owner in np.unique(owners[sieve.kept]):
                rows = owners == owner
                numbers[rows] = self._class_numbers(numbers[rows], singles[rows], models[owner])
        else:
            sieve.reject(np.not_equal(singles, None), name, column, "a number")  # type: ignore[call-overload]
            odd = ((labels < 0) | (labels > 1)) & np.isfinite(labels) & ~np.isnan(numbers)
            target = str(self._request.target)
            sieve.reject(odd, target, self._columns.get(target, cells), "between 0 and 1")
        if not has_shares.any():
            return numbers
        found, unlisted = numbers.astype(object), np.zeros(len(numbers), bool)
        for row in np.flatnonzero(has_shares & np.isfinite(labels)).tolist():
            shares, label = others[row], labels[row].item()
            if isinstance(shares, list):
                shares = dict(enumerate(shares))
                unlisted[row] = label not in shares
            found[row] = self.classes.keyed(shares, label, models[owners[row]], class_number)
        hint = "; a list is indexed by class, from 0, and other classes need a mapping"
        sieve.reject(unlisted, name, column, "a list with a place for the label", hint)
        return found


def _holding(cells: NDArray[np.object_], *kinds: type) -> NDArray[np.bool_]:
    if not cells.any():
        return np.zeros(len(cells), bool)
    return np.fromiter((isinstance(cell, kinds) for cell in cells), bool)
