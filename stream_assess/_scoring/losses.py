"""The losses that go by name, for one sample or for arrays of them.

Classes are compared as they come, so `Scorer` gives them their keys first.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._values.inputs import as_floats, as_loss

Loss: TypeAlias = Callable[[Any, Any], Any]

_SMALLEST_PROBABILITY = 1e-15  # as in river, so that one confident miss costs 34.5, not infinity
_SCALARS = frozenset({float, int, bool, str})
_ROUNDING = 1e-9  # by which an average of probabilities may pass 1


def named_loss(spec: str) -> Loss:
    """The function of (prediction, label) that `spec` names. It can be pickled.

    A missing prediction or label gives NaN. "log" and "brier" take the probability of label 1, or
    a mapping from class to probability; what is no probability gives infinity, a failed loss.

    >>> named_loss("squared")(3.0, 1.0), named_loss("pinball:0.75")(np.array([0, 2]), 1)
    (4.0, array([0.75, 0.25]))
    """
    if not isinstance(spec, str):
        raise TypeError(f"a loss must be a name such as 'squared', not {spec!r}")
    name, _, option = spec.strip().lower().partition(":")
    if name == "pinball":
        return functools.partial(_pinball, _as_quantile(option))
    if option or name not in _PLAIN:
        raise ValueError(f"unknown loss {spec!r}; expected {', '.join(_PLAIN)} or pinball:Q")
    return _PLAIN[name]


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


def _numbers(prediction: Any, label: Any) -> tuple[Any, Any]:
    """Two floats, or two arrays of them if either is an array."""
    if isinstance(prediction, np.ndarray) or isinstance(label, np.ndarray):
        return as_floats(prediction, "predictions"), as_floats(label, "labels")
    return float(as_loss(prediction, "a prediction")), float(as_loss(label, "a label"))


def _quietly(loss: Loss, prediction: Any, label: Any) -> Any:
    p, y = _numbers(prediction, label)
    if isinstance(p, float):
        return loss(p, y)
    with np.errstate(all="ignore"):  # the monitor counts what overflows
        return loss(p, y)


def _squared_error(p: Any, y: Any) -> Any:
    error = p - y
    error *= error
    return error


def _squared(prediction: Any, label: Any) -> Any:
    if type(prediction) is float and type(label) is float:
        return (prediction - label) * (prediction - label)
    return _quietly(_squared_error, prediction, label)


def _absolute(prediction: Any, label: Any) -> Any:
    if type(prediction) is float and type(label) is float:
        return abs(prediction - label)
    return _quietly(lambda p, y: abs(p - y), prediction, label)


def _pinball(quantile: float, prediction: Any, label: Any) -> Any:
    if type(prediction) is float and type(label) is float:
        return (label - prediction) * (quantile - (label < prediction))
    return _quietly(lambda p, y: (y - p) * (quantile - (y < p)), prediction, label)


def _zero_one(prediction: Any, label: Any) -> Any:
    if type(prediction) in (int, str) and type(label) in (int, str):
        return float(prediction != label)
    if isinstance(prediction, np.ndarray) or isinstance(label, np.ndarray):
        if not all(np.asarray(side).dtype.kind in "fiub" for side in (prediction, label)):
            return np.frompyfunc(_zero_one, 2, 1)(prediction, label).astype(np.float64)
        return np.where(np.isnan(prediction) | np.isnan(label), np.nan, prediction != label)
    if is_missing(prediction) or is_missing(label):
        return math.nan
    if is_mapping(prediction):
        if not are_probabilities(prediction):
            return unusable_loss(prediction)
        prediction = likeliest(prediction)
    return float(prediction != label)


def _log(prediction: Any, label: Any) -> Any:
    if not is_mapping(prediction):
        return _binary(_binary_log, prediction, label)
    if is_missing(label) or not are_probabilities(prediction):
        return math.nan if is_missing(label) else unusable_loss(prediction)
    return 0.0 - math.log(min(max(prediction.get(label, 0.0), _SMALLEST_PROBABILITY), 1.0))


def _brier(prediction: Any, label: Any) -> Any:
    if not is_mapping(prediction):
        return _binary(_squared_error, prediction, label)
    if is_missing(label) or not are_probabilities(prediction):
        return math.nan if is_missing(label) else unusable_loss(prediction)
    wrong = sum(p * p for name, p in prediction.items() if name != label)
    # Halved, so that two classes score the same as the probability of one of them.
    return float(wrong + (1 - prediction.get(label, 0.0)) ** 2) / 2


def _binary_log(p: Any, y: Any) -> Any:
    log, larger = (math.log, max) if isinstance(p, float) else (np.log, np.maximum)
    of_one, of_zero = larger(p, _SMALLEST_PROBABILITY), larger(1 - p, _SMALLEST_PROBABILITY)
    return 0.0 - y * log(of_one) - (1 - y) * log(of_zero)


def _binary(loss: Loss, prediction: Any, label: Any) -> Any:
    """A loss of the probability of label 1. A label between 0 and 1 is a tie, or a share."""
    p, y = _numbers(prediction, label)
    odd_labels, impossible = ((y < 0) | (y > 1)) & (p == p), ((p < 0) | (p > 1)) & (y == y)
    if odd_labels if isinstance(y, float) else odd_labels.any():
        odd = np.extract(*np.broadcast_arrays(odd_labels, y))[0]
        raise ValueError(f"log and Brier loss need labels between 0 and 1, not {odd:g}")
    if isinstance(p, float):
        return math.inf if impossible else loss(p, y)
    return np.where(impossible, np.inf, _quietly(loss, p, y))


def are_probabilities(prediction: Mapping[Any, float]) -> bool:
    return bool(prediction) and all(
        p is not None and 0 <= p <= 1 + _ROUNDING for p in prediction.values()
    )


def unusable_loss(prediction: Mapping[Any, float]) -> float:
    """Of a mapping that holds no probabilities: unscored if they are missing, and else failed."""
    return math.nan if not prediction or any(map(is_missing, prediction.values())) else math.inf


_PLAIN: dict[str, Loss] = {
    "squared": _squared,
    "absolute": _absolute,
    "zero-one": _zero_one,
    "log": _log,
    "brier": _brier,
}
