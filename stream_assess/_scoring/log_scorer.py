"""The one way from labels and predictions to losses, for ledgers, river, scikit-learn and logs."""

import contextlib
import copy
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from math import inf, isfinite, nan
from typing import Any

import numpy as np

from .._kernels.layout import Floats
from .._values.checks import Notices, for_each
from .._values.inputs import (
    aligned_rows,
    as_floats,
    as_loss,
    rows_of_cells,
)
from .._values.names import Name
from .classes import LABELS, Classes
from .losses import named_loss
from .predictions import Takes as Takes
from .predictions import _in_order, is_mapping, is_missing
from .predictions import finite_label as finite_label
from .predictions import known_label as known_label

LossFunction = Callable[[Any, Any], float]  # of (y_true, y_pred), as in river and scikit-learn

_TAKES: dict[str, Takes] = {"zero-one": "classes", "log": "probabilities", "brier": "probabilities"}


class Scorer:
    """A loss, given by name or as a function. It scores by sample, or by model."""

    def __init__(self, loss: str | LossFunction) -> None:
        if not isinstance(loss, str) and not callable(loss):
            raise TypeError(f"loss must be a name such as 'squared', or a function, not {loss!r}")
        self.loss, self.name = loss, loss.strip().lower() if isinstance(loss, str) else None
        self.formula = named_loss(loss) if isinstance(loss, str) else loss
        # What the predictions are. A function gets them untouched, unless it says what it takes.
        self.takes: Takes | None = getattr(loss, "scorer_takes", None)
        if self.name is not None:
            self.takes = _TAKES.get(self.name, "numbers")
        self.of_probabilities = self.takes == "probabilities"
        self.of_classes = self.of_probabilities or self.takes == "classes"
        self.of_numbers = self.takes == "numbers"
        self._notices, self._samples = Notices(), 0
        self.classes = Classes(self._warn)

    def _warn(self, message: str) -> None:
        self._notices.note(message, "%s", message)

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "_loss": self.loss, "classes": self.classes.learnt()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Scorer.__init__(self, state["name"] or state["_loss"])
        self.classes.recall(state.get("classes", [[]]))

    def learnt(self) -> dict[str, Any]:
        """What later scores depend on, as JSON."""
        return {"classes": self.classes.learnt()}

    def recall(self, learnt: dict[str, Any]) -> None:
        self.classes.recall(learnt["classes"])

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Learn nothing from samples that are refused."""
        learnt = self.learnt()
        try:
            yield
        except BaseException:
            self.classes = Classes(self._warn)
            self.recall(learnt)
            raise

    def keyed_column(self, predictions: Any, y: Any) -> Floats:
        """A named loss on many samples, whose classes are given by `class_number`.

        An array of objects may hold mappings from those numbers to probabilities.
        """
        if self.of_classes and predictions.dtype == object:
            return np.fromiter(map(self.formula, predictions, y.tolist()), np.float64)
        losses: Floats = self.formula(predictions, y)  # type: ignore[assignment]
        return losses if losses.ndim == 1 else losses.reshape(len(y), -1).mean(axis=1)

    def column(self, predictions: Any, y: Any, known: Any = ()) -> Floats:
        """One model's loss on each of many samples, averaged over any several targets.

        `known` are classes that labels can have, though these may not.
        """
        if self.of_classes:
            classes = self._classes_among(known)
            y = _numbered(y, classes, LABELS)
            if not self.of_probabilities:
                predictions = _numbered(predictions, classes, 0)
                classes.review(len(y))
        if self.name is not None:
            return self.keyed_column(predictions, y)
        losses = as_floats(self.formula(y, predictions), "what loss returns")
        if losses.shape != (len(y),):
            raise ValueError(
                f"loss must return one value for each of the {len(y)} samples, not shape "
                f"{losses.shape}; a metric that averages them cannot be used"
            )
        return losses

    def column_by_class(self, known: Any, probabilities: Any, y: Any) -> Floats:
        """Likewise, from each sample's probabilities of the `known` classes."""
        classes = self._classes_among(known)
        labels, names = _numbered(y, classes, LABELS), _numbered(known, classes, 0)
        classes.review(len(y))
        names, places = np.unique(names, return_inverse=True)  # two spellings are one class
        merged = np.zeros((len(y), len(names)))
        np.add.at(merged.T, places, probabilities.T)
        rows = map(dict, map(functools.partial(zip, names.tolist()), merged.tolist()))
        return np.fromiter(map(self.formula, rows, labels.tolist()), np.float64)

    def _classes_among(self, known: Any) -> Classes:
        """New for each column, so that no model's score depends on which came before."""
        classes = Classes(self._warn)
        for each in known:  # with several targets, each has a list of them
            classes.meet(np.ravel(each).tolist())
        return classes

    def row(self, predictions: Any, positions: Mapping[Name, int]) -> list[Any]:
        """Checked copies of the predictions in the models' order, with None for the missing."""
        row = _in_order(predictions, positions)
        for value in row:
            if type(value) is not float:
                return list(map(self._kept, row, positions))
        return row

    def rows(self, table: Any, positions: Mapping[Name, int]) -> list[list[Any]]:
        """Such a row for each of many samples."""
        table = list(table) if isinstance(table, Iterator) else table
        if self.of_numbers:
            with contextlib.suppress(TypeError, ValueError):  # a row will show what is amiss
                return aligned_rows(table, positions).tolist()  # type: ignore[no-any-return]
        return for_each("predictions", lambda row: self.row(row, positions), rows_of_cells(table))

    def _kept(self, value: Any, model: Name) -> Any:
        if type(value) is float:
            return value
        if is_missing(value):
            return None
        owner = f"the prediction of {model!r}"
        if self.name is None:
            return copy.deepcopy(value)  # the caller may reuse its buffer
        if isinstance(value, np.ndarray | list) and np.size(value) == 1:
            return self._kept(np.ravel(value)[0], model)  # from predicting a batch of one
        if self.of_classes and isinstance(value, np.ndarray | list):
            value = dict(enumerate(np.ravel(value)))
        if self.of_classes and isinstance(value, Mapping):
            return {label: as_loss(share, owner) for label, share in value.items()}
        return value if self.takes == "classes" else float(as_loss(value, owner))

    def losses(self, predictions: list[Any], y: Any, models: Sequence[int] = ()) -> list[float]:
        """A loss that cannot be computed has failed. If none can, the label is to blame.

        `models` tells the models apart, where their order may change between samples.
        """
        if type(y) is not float or not isfinite(y):
            y = self._label(y)
        if self.of_numbers:  # these never raise, and pass on what is missing or infinite
            return self.of_row(predictions, y)
        label = y
        if self.of_classes:
            predictions, y = self._keyed(predictions, y, models or range(len(predictions)))
        loss, named, row, errors = self.formula, self.name is not None, [], []
        for prediction in predictions:
            if prediction is None:
                row.append(nan)
            elif isinstance(prediction, float) and not isfinite(prediction):
                row.append(abs(prediction))  # unscored if NaN, failed if infinite
            else:
                try:
                    row.append(loss(prediction, y) if named else loss(y, prediction))
                except Exception as error:
                    errors.append(error)
                    row.append(inf)
        if errors:
            if not any(map(isfinite, row)):
                self.classes.forget(label)
                raise errors[0]
            self._notices.note("loss", "the loss function raised %r for a model", errors[0])
        return row

    def of_row(self, predictions: Sequence[Any], y: float) -> list[float]:
        """The losses of numbers, for a label that is checked."""
        if self.name == "squared":
            try:  # the default, in a third of the time that a call for each model takes
                return [(prediction - y) * (prediction - y) for prediction in predictions]
            except TypeError:
                pass
        return [self.formula(prediction, y) for prediction in predictions]

    def deferred(self, predictions: list[Any], y: Any, models: Sequence[int]) -> list[Any]:
        """Refuses what `losses` would, but leaves to `finished` what is quicker for many."""
        if self.of_numbers:
            return [*predictions, y if type(y) is float and isfinite(y) else self._label(y)]
        return self.losses(predictions, y, models)

    def finished(self, rows: Sequence[list[Any]]) -> Floats:
        """The losses, from rows that `deferred` gave."""
        if self.of_numbers:
            table = np.array(rows, np.float64)
            return self.formula(table[:, :-1], table[:, -1:])  # type: ignore[return-value]
        return as_floats(rows, "what loss returns")

    def _keyed(self, row: list[Any], y: Any, models: Sequence[int]) -> tuple[list[Any], Any]:
        classes = self.classes
        keyed: list[Any] = []
        label = classes.key(y)
        for model, value in zip(models, row, strict=True):
            if value is None or (type(value) is float and self.of_probabilities):
                keyed.append(value)
            elif is_mapping(value):
                keyed.append(classes.shares(value, y, model))
            else:
                keyed.append(value if self.of_probabilities else classes.key(value, model))
        self._samples = count = self._samples + 1
        if count & (count - 1) == 0 and count > 2:  # the 4th, the 8th, the 16th and so on
            classes.review(count)
        return keyed, label

    def check_label(self, y: Any) -> None:
        """Refuse a label that no prediction could be scored against."""
        self._label(y)

    def _label(self, y: Any) -> Any:
        if self.name is not None and isinstance(y, np.ndarray):
            if y.size != 1:
                raise ValueError(f"expected one label, not an array of shape {y.shape}")
            y = y.item()
        known_label(y)
        if self.of_numbers:
            return finite_label(y)
        if isinstance(y, float | np.floating):
            finite_label(y)
        return y


def _numbered(values: Any, classes: Classes, model: Hashable) -> Floats:
    return classes.of_values(np.ravel(values).tolist(), model).reshape(np.shape(values))
