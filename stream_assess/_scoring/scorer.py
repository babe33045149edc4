"""The one way from labels and predictions to losses, for ledgers, river, scikit-learn and logs."""

import copy
from collections.abc import Callable, Iterable, Mapping
from math import inf, isfinite, nan
from typing import Any

import numpy as np

from .._kernels.layout import Floats
from .._values.inputs import as_floats, as_loss, is_labelled_row
from .._values.names import Name, position_of
from .._values.notices import Notices
from .losses import is_missing, named_loss

LossFunction = Callable[[Any, Any], float]  # of (y_true, y_pred), as in river and scikit-learn


class Scorer:
    """A loss, given by name or as a function. It scores by sample, or by model."""

    def __init__(self, loss: str | LossFunction) -> None:
        if not isinstance(loss, str) and not callable(loss):
            raise TypeError(f"loss must be a name such as 'squared', or a function, not {loss!r}")
        self.loss, self.name = loss, loss.strip().lower() if isinstance(loss, str) else None
        self.of_probabilities = self.name in ("log", "brier")
        self.of_classes = self.of_probabilities or self.name == "zero-one"
        self._of_numbers = self.name is not None and not self.of_classes
        self._loss = named_loss(loss) if isinstance(loss, str) else loss
        self._notices = Notices()

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "_loss": self.loss}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Scorer.__init__(self, state["name"] or state["_loss"])

    def column(self, predictions: Any, y: Any) -> Floats:
        """One model's loss on each of many samples, averaged over any several targets."""
        if self.name is not None:
            losses: Floats = self._loss(predictions, y)  # type: ignore[assignment]
            return losses if losses.ndim == 1 else losses.reshape(len(y), -1).mean(axis=1)
        losses = as_floats(self._loss(y, predictions), "what loss returns")
        if losses.shape != (len(y),):
            raise ValueError(
                f"loss must return one value for each of the {len(y)} samples, not shape "
                f"{losses.shape}; a metric that averages them cannot be used"
            )
        return losses

    def column_by_class(self, classes: Any, probabilities: Any, y: Any) -> Floats:
        """Likewise, from each sample's probabilities of the classes."""
        names = np.asarray(classes).tolist()
        rows = (dict(zip(names, row, strict=True)) for row in probabilities.tolist())
        return np.fromiter(map(self._loss, rows, y.tolist()), np.float64)

    def row(self, predictions: Any, positions: Mapping[Name, int]) -> list[Any]:
        """Checked copies of the predictions in the models' order, with None for the missing."""
        return [
            value if type(value) is float else self._kept(value, name)
            for name, value in zip(positions, _in_order(predictions, positions), strict=True)
        ]

    def _kept(self, value: Any, model: Name) -> Any:
        owner = f"the prediction of {model!r}"
        if is_missing(value):
            return None
        if self.name is None:
            return copy.deepcopy(value)  # the caller may reuse its buffer
        if isinstance(value, np.ndarray | list) and np.size(value) == 1:
            return self._kept(np.ravel(value)[0], model)  # from predicting a batch of one
        if self.of_classes and isinstance(value, np.ndarray | list):
            value = dict(enumerate(np.ravel(value)))
        if self.of_classes and isinstance(value, Mapping):
            return {label: as_loss(share, owner) for label, share in value.items()}
        return value if self.name == "zero-one" else float(as_loss(value, owner))

    def losses(self, predictions: list[Any], y: Any) -> list[float]:
        """A loss that cannot be computed has failed. If none can, the label is to blame."""
        if type(y) is not float or not isfinite(y):
            y = self._label(y)
        if self._of_numbers:  # these never raise, and pass on what is missing or infinite
            return [self._loss(prediction, y) for prediction in predictions]
        loss, named, row, errors = self._loss, self.name is not None, [], []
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
                raise errors[0]
            self._notices.note("loss", "the loss function raised %r for a model", errors[0])
        return row

    def _label(self, y: Any) -> Any:
        if self.name is not None and isinstance(y, np.ndarray):
            if y.size != 1:
                raise ValueError(f"expected one label, not an array of shape {y.shape}")
            y = y.item()
        known_label(y)
        if self._of_numbers:
            return finite_label(y)
        if isinstance(y, float | np.floating):
            finite_label(y)
        return y


def known_label(y: Any) -> Any:
    if is_missing(y):
        raise ValueError(f"the label is missing ({y!r}); give it once it is known")
    return y


def finite_label(y: Any) -> float:
    number = y if type(y) is float else float(as_loss(y, "the label"))
    if not isfinite(number):
        raise ValueError(f"the label must be a finite number, not {y!r}")
    return number


def _in_order(predictions: Any, positions: Mapping[Name, int]) -> list[Any]:
    if is_labelled_row(predictions, positions):
        predictions = dict(predictions.items())
    if isinstance(predictions, Mapping):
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
