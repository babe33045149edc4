"""Losses, by name or as a user's function, of one sample or of a column of them."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._kernels.layout import Floats
from .._values.checks import Message, Notices
from .._values.inputs import as_floats, as_loss
from .encoder import (
    TRUTH,
    AmbiguousClassesError,
    Encoder,
    each_distinct,
    known_from,
    paired,
    paired_codes,
)
from .predictions import (
    Reader,
    Takes,
    are_probabilities,
    is_mapping,
    is_missing,
    likeliest,
    unusable_loss,
)

LossFunction = Callable[[Any, Any], float]  # of (y_true, y_pred), as in river and scikit-learn
Formula = Callable[[Any, Any], Any]  # of (prediction, label)

_TAKES: dict[str, Takes] = {"zero-one": "classes", "log": "probabilities", "brier": "probabilities"}
_SMALLEST_PROBABILITY = 1e-15  # as in river, so that one confident miss costs 34.5, not infinity


class Loss:
    """The one way from labels and predictions to losses, for ledgers, river, scikit-learn and logs.

    A missing prediction gives NaN, which is unscored. One that is infinite, or is no probability
    where one is due, gives infinity, which has failed. The keywords are `Encoder`'s.

    >>> Loss("squared").score([3.0, None], 1.0), Loss("zero-one").score([0.2, "yes"], -1)
    ([4.0, nan], [0.0, 1.0])
    >>> Loss("pinball:0.75").column(np.array([0, 2]), np.array([1, 1]))
    array([0.75, 0.25])
    """

    def __init__(
        self,
        spec: str | LossFunction,
        *,
        classes: Iterable[Any] | None = None,
        known: Sequence[Any] = (),
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.name: str | None = None
        self.takes: Takes | None = None
        self.formula: Formula
        if isinstance(spec, str):
            self.name = spec = spec.strip().lower()
            self.takes, self.formula = _TAKES.get(spec, "numbers"), named_loss(spec)
        elif callable(spec):  # it may say what it takes, to have its classes matched
            self.takes = getattr(spec, "scorer_takes", None)
            self.formula = lambda prediction, y: spec(y, prediction)
        else:
            raise TypeError(f"loss must be a name such as 'squared', or a function, not {spec!r}")
        if classes is not None and self.takes in ("numbers", None):
            raise ValueError(Message("{classes=} is for the losses zero-one, log and brier"))
        self.spec, self.encoder = spec, Encoder(classes, known, warn)
        self.reader, self._notices = Reader(self.takes, self.encoder.classes), Notices()

    def __getstate__(self) -> dict[str, Any]:
        options = {"name": self.name, "_loss": self.spec, "listed": self.encoder.classes}
        return options | self.findings()

    def __setstate__(self, state: dict[str, Any]) -> None:
        Loss.__init__(self, state["name"] or state["_loss"], classes=state.get("listed"))
        self.recall(state)

    def findings(self) -> dict[str, Any]:
        """What was found beforehand, as JSON."""
        return {"known": self.encoder.known}

    def recall(self, findings: Mapping[str, Any]) -> None:
        self.encoder.know(known_from(findings))

    def review(self, samples: int = 1) -> None:
        """Warn or refuse, if the samples so far show that classes are probably being misread."""
        self.encoder.audit.review(samples)

    def implied(self) -> dict[str, Any]:
        """The keywords, if any, under which the samples so far would have been read better."""
        return {"known": known} if (known := self.encoder.audit.implied()) else {}

    def check_label(self, y: Any) -> None:
        """Refuse a label that no prediction could be scored against."""
        y = self.reader.label(y)
        if self.encoder.classes:
            self._label(y)

    def score(self, row: Sequence[Any], y: Any, models: Sequence[Hashable] = ()) -> list[float]:
        """Each model's loss on one sample, from a row of the `reader`.

        A loss that cannot be computed has failed. If none can, the label is to blame. `models`
        tells the models apart in warnings.
        """
        if type(y) is not float or not math.isfinite(y):
            y = self.reader.label(y)
        if self.takes != "numbers":
            return self._guarded(row, self._label(y) if self.takes else y, models)
        losses, squared = [], self.formula is _squared
        for each in row:  # these never raise, and pass on what is infinite
            if each is None:
                losses.append(math.nan)
            elif squared:  # the default, in half the time of a call
                losses.append((each - y) * (each - y))
            else:
                losses.append(self.formula(each, y))
        return losses

    def _guarded(self, row: Sequence[Any], label: Any, models: Sequence[Hashable]) -> list[float]:
        losses, errors = [], []
        for prediction, model in zip(row, models or range(len(row)), strict=True):
            try:
                losses.append(self._one(prediction, label, model))
            except AmbiguousClassesError:
                raise
            except Exception as error:
                errors.append(error)
                losses.append(math.inf)
        if errors and not any(map(math.isfinite, losses)):
            raise errors[0]
        if errors:
            self._notices.note("loss", "the loss function raised %r for a model", errors[0])
        self.review()
        return losses

    def _label(self, y: Any) -> Any:
        return self.encoder.label(y, may_be_share=self.takes == "probabilities")

    def _one(self, prediction: Any, label: Any, model: Hashable) -> Any:
        if prediction is None:
            return math.nan
        if isinstance(prediction, float) and not math.isfinite(prediction):
            return abs(prediction)
        if self.takes is None:
            return self.formula(prediction, label)
        if is_mapping(prediction):
            if not are_probabilities(prediction):
                return unusable_loss(prediction)
            return self.formula(self.encoder.paired_shares(prediction, label, model), label)
        if self.takes == "probabilities":
            return self.formula(prediction, _as_chance(label))
        label, guess = paired(label, self.encoder.guess(prediction, model))
        return self.formula(guess, label)

    def column(self, predictions: Any, y: Any, model: Hashable = 0) -> Floats:
        """One model's loss on each of many samples, from two arrays, in which NaN is missing.

        Arrays of objects may hold text, None, and mappings or lists of probabilities. A user's
        function gets both arrays whole. Call `review` after the last column.
        """
        if self.takes is None:
            losses = as_floats(self.formula(predictions, y), "what loss returns")
            if losses.shape != (len(y),):
                raise ValueError(
                    f"loss must return one value for each of the {len(y)} samples, not shape "
                    f"{losses.shape}; a metric that averages them cannot be used"
                )
            return losses
        if y.ndim > 1:  # several targets
            flat = self.column(predictions.ravel(), y.ravel(), model)
            return np.asarray(flat.reshape(len(y), -1).mean(axis=1))
        if self.takes == "numbers":
            numbers = as_floats(predictions, "predictions"), as_floats(y, "labels")
            with np.errstate(all="ignore"):  # the monitor counts what overflows
                return self.formula(*numbers)  # type: ignore[no-any-return]
        encoder, read = self.encoder, self.reader.prediction
        if predictions.dtype == object and {dict, list} & set(map(type, predictions)):
            return np.array(
                [
                    math.nan
                    if is_missing(label)
                    else self._one(read(each, model), self._label(label), model)
                    for each, label in zip(predictions, y.tolist(), strict=True)
                ],
                float,
            )
        if self.takes == "probabilities":
            chances = each_distinct(lambda label: _as_chance(self._label(label)), y)
            return self.formula(predictions, chances)  # type: ignore[no-any-return]
        labels, guesses = paired_codes(encoder.labels(y), encoder.guesses(predictions, model))
        losses = np.where(np.isfinite(guesses), labels != guesses, np.abs(guesses))
        return np.where(np.isnan(labels), np.nan, losses)


def _as_chance(label: Any) -> float:
    """A label's key as 0 or 1, or as the tie or share between them that it is."""
    if not isinstance(chance := TRUTH.get(label, label), int | float):
        problem = "the label {!r:.60} is not true or false, nor 1 or 0"
        advice = "; give each class's probability, in a mapping or in a list with {classes=}"
        raise TypeError(Message(problem + advice, label))
    return float(chance)


def named_loss(spec: str) -> Formula:
    """The function of (prediction, label) that `spec` names, for values that `Loss` has checked.

    "log" and "brier" take the probability of label 1, or a mapping from class to probability.

    >>> named_loss("squared")(3.0, 1.0), named_loss("pinball:0.75")(np.array([0, 2]), 1)
    (4.0, array([0.75, 0.25]))
    """
    name, _, option = spec.strip().lower().partition(":")
    if name == "pinball":
        return functools.partial(_pinball, _as_quantile(option))
    if option or name not in _PLAIN:
        raise ValueError(f"unknown loss {spec!r}; expected {', '.join(_PLAIN)} or pinball:Q")
    return _PLAIN[name]


def _as_quantile(text: str) -> float:
    try:
        quantile = float(text)
    except ValueError:
        quantile = math.nan
    if not 0 < quantile < 1:
        raise ValueError(
            f"pinball loss needs a quantile between 0 and 1, as in 'pinball:0.9', not {text!r}"
        )
    return quantile


def _squared(prediction: Any, label: Any) -> Any:
    error = prediction - label
    return error * error


def _absolute(prediction: Any, label: Any) -> Any:
    return abs(prediction - label)


def _pinball(quantile: float, prediction: Any, label: Any) -> Any:
    return (label - prediction) * (quantile - (label < prediction))


def _zero_one(prediction: Any, label: Any) -> Any:
    return float((likeliest(prediction) if is_mapping(prediction) else prediction) != label)


def _log(prediction: Any, label: Any) -> Any:
    if not is_mapping(prediction):
        return _binary(_binary_log, prediction, label)
    return 0.0 - math.log(min(max(prediction.get(label, 0.0), _SMALLEST_PROBABILITY), 1.0))


def _brier(prediction: Any, label: Any) -> Any:
    if not is_mapping(prediction):
        return _binary(_squared, prediction, label)
    wrong = sum(p * p for name, p in prediction.items() if name != label)
    # Halved, so that two classes score the same as the probability of one of them.
    return float(wrong + (1 - prediction.get(label, 0.0)) ** 2) / 2


def _binary_log(p: Any, y: Any) -> Any:
    log, larger = (math.log, max) if isinstance(p, float) else (np.log, np.maximum)
    of_one, of_zero = larger(p, _SMALLEST_PROBABILITY), larger(1 - p, _SMALLEST_PROBABILITY)
    return 0.0 - y * log(of_one) - (1 - y) * log(of_zero)


def _binary(loss: Formula, p: Any, y: Any) -> Any:
    """A loss of the probability of label 1. A label between 0 and 1 is a tie, or a share."""
    p = as_loss(p, "a prediction") if isinstance(y, float) else as_floats(p, "predictions")
    odd_labels, impossible = ((y < 0) | (y > 1)) & (p == p), ((p < 0) | (p > 1)) & (y == y)
    if odd_labels if isinstance(y, float) else odd_labels.any():
        odd = np.extract(*np.broadcast_arrays(odd_labels, y))[0]
        raise ValueError(f"log and Brier loss need labels between 0 and 1, not {odd:g}")
    if isinstance(y, float):
        return math.inf if impossible else loss(p, y)
    with np.errstate(all="ignore"):
        return np.where(impossible, np.inf, loss(p, y))


_PLAIN: dict[str, Formula] = {
    "squared": _squared,
    "absolute": _absolute,
    "zero-one": _zero_one,
    "log": _log,
    "brier": _brier,
}
