"""From the cells of labels and predictions to losses, or to what a metric or a blend takes."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._kernels.layout import LARGEST_LOSS, Floats, Integers
from .._scoring.encoder import (
    TRUTH,
    TRUTHS,
    AmbiguousClassesError,
    Audit,
    class_code,
    class_key,
    each_distinct,
    same_class,
)
from .._scoring.losses import Loss
from .._scoring.metrics.samples import MetricScorer
from .._scoring.predictions import SEVERAL_LABELS, are_probabilities, unusable_loss
from .._values.checks import Message
from ._cells.columns import ColumnRoles, RowMask
from ._cells.names import distinct
from ._cells.numbers import as_mask, is_text, means_missing, unpacked
from ._request import Request
from ._tally import LogError, Tally, quoted

# Floats, or objects: numbers, names of classes, and lists or mappings of probabilities.
_Values: TypeAlias = NDArray[Any]
_Refusals: TypeAlias = Iterable[tuple[Integers, Exception]]  # rows, and why

# Ambiguous rows up to this many, or this share of a block, are strays and not a whole class.
_MOST_STRAYS, _SHARE_OF_STRAYS = 15, 0.05
_ROUNDED = 0.001  # by which the probabilities of two classes may miss 1


class PredictionReader:
    """Reads the target and the columns of values, and hands them to the request's scorer.

    `implied` is what an earlier pass through the whole log showed of its classes.
    """

    def __init__(
        self, request: Request, columns: ColumnRoles, tally: Tally, implied: Mapping[str, Any]
    ) -> None:
        self._request, self._columns, self._tally = request, columns, tally
        self.scorer = request.new_scorer(warn=tally.note, **implied)
        self._listed = pa.array([str(name).strip() for name in request.classes or ()], pa.string())
        self._unreviewed = 0  # rows

    def read(self, mask: RowMask) -> tuple[Floats, list[Floats]]:
        """Labels and each column's losses; for a metric or a blend, its predictions as numbers."""
        request, scorer, target = self._request, self.scorer, self._request.target
        if scorer is not None and target is not None and request.takes != "numbers":
            return self._read_classes(scorer, target, mask)
        values = [mask.numbers(name) for name in self._columns.values]
        # With no target the values are losses, or errors: prediction minus truth.
        labels = np.zeros(len(mask.kept)) if target is None else mask.numbers(target)
        mask.skip(np.isinf(labels), "an infinite target")
        mask.skip(np.isnan(labels), "no target")
        if request.metric:
            mask.reject(abs(labels) > LARGEST_LOSS, str(target), f"within ±{LARGEST_LOSS:g}")
        elif scorer and not request.keeps_predictions:
            values = [scorer.column(column, labels, 0) for column in values]
        return labels, values

    def _read_classes(
        self, scorer: Loss | MetricScorer, target: str, mask: RowMask
    ) -> tuple[Floats, list[Floats]]:
        given = self._labels(scorer, target, mask)
        labels = np.full(len(given), np.nan)
        if isinstance(scorer, MetricScorer):
            labels[mask.kept] = scorer.labels(given[mask.kept])
        elif self._request.blend:
            labels[mask.kept] = each_distinct(functools.partial(_chance, scorer), given[mask.kept])
        elif self._request.long:
            key = scorer.encoder.key
            labels[mask.kept] = each_distinct(lambda y: class_code(key(y)), given[mask.kept])
        self._unreviewed += int(mask.kept.sum())
        return labels, [self._column(scorer, name, given, mask) for name in self._columns.values]

    def _labels(self, scorer: Loss | MetricScorer, target: str, mask: RowMask) -> _Values:
        labels, present = self._values(target, mask, classes=True, truths=True)
        if len(several := np.flatnonzero(_holding(labels, list))):
            self._refuse([(several, AmbiguousClassesError(SEVERAL_LABELS))], target, mask)
        mask.reject(_holding(labels, dict), target, "one class")
        mask.skip((labels == np.inf) | (labels == -np.inf), "an infinite target")
        mask.skip(~present, "no target")
        refusals = []
        # The commonest go first, so that a stray is refused and not taken for one of two classes.
        for label, _ in collections.Counter(labels[mask.kept].tolist()).most_common():
            try:
                scorer.check_label(class_key(label) if type(label) is float else label)
            except (TypeError, ValueError) as error:
                refusals.append((np.flatnonzero((labels == label) & mask.kept), error))
        self._refuse(sorted(refusals, key=lambda refusal: refusal[0][0]), target, mask)
        return labels

    def _column(
        self, scorer: Loss | MetricScorer, name: str, labels: _Values, mask: RowMask
    ) -> Floats:
        request, of_classes = self._request, self._request.takes == "classes"
        truths = of_classes and not request.takes_scores
        values, present = self._values(name, mask, classes=of_classes, truths=truths)
        if not of_classes:
            mask.reject(_holding(values, str), name, "a number")
        scored = np.full(len(values), np.nan)

        def score(model: str, rows: Integers) -> None:
            if not request.classes:
                _check_lists(values[rows], labels[rows], scorer.encoder.audit)
            scored[rows] = scorer.column(values[rows], labels[rows], model)

        models, owners = [name], np.zeros(len(values), np.int64)
        if request.long:
            models, owners = distinct(mask.column(request.model_column))
        for owner in np.unique(owners[mask.kept]):
            rows = np.flatnonzero(mask.kept & present & (owners == owner))
            self._refuse(_by_halves(functools.partial(score, models[owner]), rows), name, mask)
        if isinstance(scorer, Loss) and request.blend:
            for row in np.flatnonzero(mask.kept & _holding(values, dict, list)):
                try:
                    values[row] = _probability_of_one(scorer, values[row], labels[row])
                except ValueError as error:
                    raise mask.error(row, name, error) from None
            return np.where(mask.kept & present, values, np.nan).astype(float)
        return scored

    def _values(
        self, name: str, mask: RowMask, *, classes: bool, truths: bool
    ) -> tuple[_Values, NDArray[np.bool_]]:
        """A column, and where it has a value. `truths` stay words, since false may be 0 or -1."""
        column = self._columns.values_in(name, mask.cells)
        column = column.cast(pa.string()) if pa.types.is_boolean(column.type) else column
        numbers, is_other = mask.parsed(column, classes=classes)
        if classes and is_text(column):
            texts = pc.utf8_trim_whitespace(column)
            is_other |= as_mask(pc.is_in(texts, self._listed))
            if truths:
                is_other |= as_mask(pc.is_in(pc.utf8_lower(texts), pa.array(TRUTHS.keys())))
        present = ~np.isnan(numbers) & mask.kept
        if not (rows := is_other & mask.kept).any():
            return numbers, present
        texts, codes = distinct(column.filter(rows))
        others = np.fromiter((self._other(text, name) for text in texts), object)
        present[rows] = np.array([other is not None for other in others])[codes]
        values = numbers.astype(object)
        values[rows] = others[codes]
        return values, present

    def _other(self, text: str, name: str) -> Any:
        request = self._request
        if request.missing is not None or not means_missing(text) or text in self._listed.tolist():
            return unpacked(text) if text else None
        if text.isalpha() and text.lower() not in ("nan", "null"):
            doubt = (
                "{} in the column {} was read as a missing value. If it is a class, list what "
                'does mean missing with {missing=}, or pass {missing=:""}'
            )
            self._tally.note(doubt, quoted(text), quoted(name))
        return None

    def _refuse(self, refusals: _Refusals, name: str, mask: RowMask) -> None:
        """Such rows are bad, unless an option is wanting: to skip a whole class would mislead."""
        strays = max(_MOST_STRAYS, _SHARE_OF_STRAYS * len(mask.kept)) if self._tally.lenient else 0
        option = "--metric" if self._request.metric else "--loss"
        for rows, error in refusals:
            if isinstance(error, AmbiguousClassesError) and (strays := strays - len(rows)) < 0:
                raise mask.error(rows[0], name, error)
            refused = np.bincount(rows, minlength=len(mask.kept)) > 0
            problem = Message(", column {}: {}", quoted(name), error)
            mask.skip(refused, f"{quoted(name)} does not fit {option}", problem)
            if not self._tally.lenient:  # only the first will be told
                return

    def review(self) -> None:
        """Warn or refuse, if the rows so far show that classes are probably being misread."""
        if self.scorer is None:
            return
        try:
            self.scorer.review(self._unreviewed)
        except AmbiguousClassesError as error:
            raise LogError(*error.args) from None
        self._unreviewed, labels = 0, self.scorer.encoder.audit.labels
        for name, group in self._columns.by_class.items():
            classes = list(map(self.scorer.encoder.key, group))
            if odd := [y for y in labels if not any(same_class(y, each) for each in classes)]:
                said = f"{quoted(name)} has no column for the label {quoted(odd[0])}"
                self._tally.note(f"{said}, so it gives that class a probability of 0")


def _holding(values: _Values, *kinds: type) -> NDArray[np.bool_]:
    if values.dtype != object or set(map(type, values)).isdisjoint(kinds):
        return np.zeros(len(values), bool)
    return np.fromiter((isinstance(value, kinds) for value in values), bool)


def _by_halves(
    score: Callable[[Integers], None], rows: Integers
) -> Iterator[tuple[Integers, Exception]]:
    """A scorer refuses a column whole, so halve it until the rows to blame are found."""
    try:
        score(rows)
    except (TypeError, ValueError) as error:
        if len(rows) == 1:
            yield rows, error
        elif len(rows):
            for half in np.array_split(rows, 2):
                yield from _by_halves(score, half)


def _check_lists(values: _Values, labels: _Values, audit: Audit) -> None:
    for row in np.flatnonzero(_holding(values, list)):
        if type(label := class_key(labels[row])) is int and label >= len(values[row]):
            raise audit.unplaced(label, len(values[row]))


def _chance(loss: Loss, label: Any) -> float:
    """A label as 0 to 1. A class with a name stands for 1: no loss can tell the difference."""
    key = loss.encoder.key(label)
    return float(TRUTH.get(key, key if type(key) is float and 0 < key < 1 else 1))


def _probability_of_one(loss: Loss, prediction: Any, label: Any) -> float:
    """Which a blend can average, from the probabilities of two classes."""
    given, key = loss.reader.prediction(prediction, "a model"), loss.encoder.key(label)
    if not are_probabilities(given):
        return unusable_loss(given)
    shares = loss.encoder.paired_shares(given, key, 0)
    if (classes := len({*shares, key})) > 2:
        problem = "{blend=:True} takes the probabilities of two classes, and here are {}"
        raise ValueError(Message(problem, classes))
    if abs((total := sum(shares.values())) - 1) > _ROUNDED:
        problem = "{blend=:True} takes two probabilities that add up to 1, not to {:g}"
        raise ValueError(Message(problem, total))
    share = min(float(shares.get(key, 0.0)), 1.0)
    return share if _chance(loss, label) else 1 - share
