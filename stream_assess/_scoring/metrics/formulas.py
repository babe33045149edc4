"""Every metric, as what a sample adds to some cells and a formula of those cells' sums.

Each cell has two sums, `top` and `bottom`. A formula gives the metric and its slope in each sum.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..._kernels.layout import Floats
from ..encoder import paired_codes

_BINS = np.linspace(0, 1, 11)[1:-1]  # of calibration, closed on the right as in scikit-learn
_OUTSIDE = -1.0  # the bin of scores that are no probabilities


class Cases(NamedTuple):
    """Samples, as arrays that broadcast to models by samples. The positive class is 1."""

    y: Floats
    guess: Floats  # the predicted class or number
    score: Floats
    baseline: Floats  # its absolute errors, and NaN where it has none
    origin: float  # an early label, to measure the others from
    logits: Any  # whether each model's scores are

    @property
    def error(self) -> Floats:
        return np.abs(self.guess - self.y)


Term: TypeAlias = tuple[Any, Any, Any]  # a cell, and what is added to its top and bottom
Slopes: TypeAlias = tuple[float, Floats, Floats]
Formula: TypeAlias = Callable[[Floats, Floats, Floats], Slopes]  # of cells, tops and bottoms
Size: TypeAlias = Callable[[Floats, Floats, Floats], float]  # of the same, without weights


def stack_terms(terms: list[Term], shape: tuple[int, ...]) -> Floats:
    """As one array of (cell, top, bottom) by models by terms by samples."""
    out = np.empty((3, shape[0], len(terms), shape[1]))
    for index, term in enumerate(terms):
        out[0, :, index], out[1, :, index], out[2, :, index] = term
    return out


def _mean_ratio(cells: Floats, top: Floats, bottom: Floats) -> Slopes:
    ratio = top / bottom
    return (
        float(ratio.sum() / len(cells)),
        1 / (len(cells) * bottom),
        -ratio / (len(cells) * bottom),
    )


def ratio_of_sums(cells: Floats, top: Floats, bottom: Floats) -> Slopes:
    ratio, per_bottom = top.sum() / bottom.sum(), np.full(len(cells), 1 / bottom.sum())
    return float(ratio), per_bottom, -ratio * per_bottom


def _smooth(value: Callable[[Floats, Any, Any], Any]) -> Formula:
    """Find a formula's slopes by a step along the imaginary axis, which loses no digits."""

    def formula(cells: Floats, top: Floats, bottom: Floats) -> Slopes:
        sums = np.concatenate([top, bottom])
        steps = 1e-20 * np.where(sums == 0, 1.0, np.abs(sums))
        moved = (sums[:, None] + 1j * np.diag(steps)).reshape(2, len(cells), -1)
        by_top, by_bottom = (value(cells, *moved).imag / steps).reshape(2, -1)
        return float(value(cells, top, bottom)), by_top, by_bottom

    return formula


@_smooth
def _explained(cells: Floats, top: Any, bottom: Any) -> Any:
    (errors, labels), (weight, squares) = top, bottom
    spread = squares - labels * labels / weight
    return np.where(spread.real > 1e-13 * squares.real, 1 - errors / spread, np.nan)


@_smooth
def _correlation(flagged: Floats, positives: Any, everyone: Any) -> Any:
    negatives, passed = everyone - positives, 1 - flagged
    agreement = (flagged @ positives) * (passed @ negatives)
    disagreement = (flagged @ negatives) * (passed @ positives)
    margins = positives.sum(0) * negatives.sum(0) * (flagged @ everyone) * (passed @ everyone)
    return (agreement - disagreement) / np.sqrt(margins)


@_smooth
def _miscalibration(bins: Floats, surplus: Any, weight: Any) -> Any:
    size = (surplus * np.sign(surplus.real)).sum(0) / weight.sum(0)
    return size * (np.nan if _OUTSIDE in bins else 1)


def _area(scores: Floats, positives: Floats, negatives: Floats) -> Slopes:
    all_positive, all_negative = positives.sum(), negatives.sum()
    below = (negatives.cumsum() - negatives / 2) / all_negative
    above = 1 - (positives.cumsum() - positives / 2) / all_positive
    area = positives @ below / all_positive
    return float(area), (below - area) / all_positive, (above - area) / all_negative


def _mean_precision(scores: Floats, positives: Floats, negatives: Floats) -> Slopes:
    hits, flagged = (each[::-1].cumsum()[::-1] for each in (positives, positives + negatives))
    precision, mean = hits / flagged, positives @ (hits / flagged) / hits[0]
    diluted = -(positives * precision / flagged).cumsum()
    gained = precision - mean + (positives / flagged).cumsum()
    return float(mean), (gained + diluted) / hits[0], diluted / hits[0]


# How many samples a metric really rests on, from sums without weights.
def _bottoms(cells: Floats, top: Floats, bottom: Floats) -> float:
    return float(bottom.sum())


def _rarer_label(scores: Floats, positives: Floats, negatives: Floats) -> float:
    return float(min(positives.sum(), negatives.sum()))


def _least_margin(flagged: Floats, positives: Floats, everyone: Floats) -> float:
    sides = positives.sum(), flagged @ everyone
    return float(min(*sides, everyone.sum() - max(sides)))


def _rarer_classes(classes: Floats, top: Floats, counts: Floats) -> float:
    runner_up = np.sort(counts)[-2] if len(counts) > 1 else 0.0
    return float(min(len(counts) ** 2 / (1 / counts).sum(), 2 * runner_up))


class Metric(NamedTuple):
    name: str
    of: Literal["two classes", "classes", "numbers"]
    terms: Callable[[Cases], list[Term]]
    formula: Formula = ratio_of_sums
    support: Size | None = None  # otherwise every sample
    undefined: str = ""  # when it is
    least: float = 0.0
    most: float = 1.0
    higher_is_better: bool = True
    cells: Literal["few", "classes", "scores"] = "few"
    is_mean: bool = False  # of its one term's top
    root: bool = False  # of that mean, which is what the engine tracks
    can_be_dodged: bool = False  # by a model that flags nothing
    mixes_badly: bool = False  # since samples are compared with each other, or cancel
    shares_window: bool = False  # or models would be held against the labels of different times
    baseline: str | None = None
    scaled: bool = False  # whether its samples must first be divided by their series' scale

    @property
    def is_mean_error(self) -> bool:
        return self.is_mean and self.of == "numbers"

    @property
    def flags(self) -> bool:
        """Whether it depends on a threshold, where predictions are scores."""
        return self.of != "numbers" and self.cells != "scores" and self.name != "calibration"


def _f_score(name: str, beta: float) -> Metric:
    share = beta**2 / (1 + beta**2)
    return Metric(
        name,
        "two classes",
        lambda c: [(c.y, c.y * c.guess, share * c.y + (1 - share) * c.guess)],
        ratio_of_sums,
        support=lambda y, hits, bottom: float(y @ (bottom - (1 - share) * hits)) / share,
        undefined="no label is positive and nothing is flagged",
    )


def _accuracy_terms(cases: Cases) -> list[Term]:
    return [(0, np.equal(*paired_codes(cases.y, cases.guess)), 1)]


def _class_recall_terms(cases: Cases) -> list[Term]:
    y, guess = paired_codes(cases.y, cases.guess)
    return [(y, y == guess, 1)]


def _class_f1_terms(cases: Cases) -> list[Term]:
    y, guess = paired_codes(cases.y, cases.guess)
    return [(y, y == guess, 0.5), (guess, 0, 0.5)]


def _calibration_terms(cases: Cases) -> list[Term]:
    chance = np.where(cases.logits, (1 + np.tanh(cases.score / 2)) / 2, cases.score)
    bins = np.where(np.abs(chance - 0.5) > 0.5 + 1e-6, _OUTSIDE, _BINS.searchsorted(chance))
    return [(bins, cases.y - chance, 1)]


def _percentage_terms(cases: Cases) -> list[Term]:
    return [(0, np.where(cases.y == 0, 0, cases.error / np.abs(cases.y)), cases.y != 0)]


def _symmetric_terms(cases: Cases) -> list[Term]:
    size = np.abs(cases.y) + np.abs(cases.guess)
    return [(0, cases.error / np.where(size == 0, 1, size), 1)]


def _relative_terms(cases: Cases) -> list[Term]:
    shared = ~np.isnan(cases.baseline)
    return [(0, cases.error * shared, np.where(shared, cases.baseline, 0))]


def _explained_terms(cases: Cases) -> list[Term]:
    return [(0, cases.error**2, 1), (1, cases.y - cases.origin, (cases.y - cases.origin) ** 2)]


_binary = functools.partial(Metric, of="two classes", support=_bottoms)
_by_class = functools.partial(
    Metric, of="classes", formula=_mean_ratio, support=_rarer_classes, cells="classes"
)
_error = functools.partial(Metric, of="numbers", most=math.inf, higher_is_better=False)
_ranking = functools.partial(
    _binary,
    terms=lambda c: [(c.score, c.y, 1 - c.y)],
    support=_rarer_label,
    cells="scores",
    mixes_badly=True,
)
_MAE = _error("mae", terms=lambda c: [(0, c.error, 1)], is_mean=True)
_RMSE = _error("rmse", terms=lambda c: [(0, c.error**2, 1)], is_mean=True, root=True)

_METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "classes", _accuracy_terms, is_mean=True),
        _binary(
            "precision",
            terms=lambda c: [(0, c.y * c.guess, c.guess)],
            undefined="nothing is flagged",
            can_be_dodged=True,
        ),
        _binary(
            "recall", terms=lambda c: [(0, c.y * c.guess, c.y)], undefined="no label is positive"
        ),
        _f_score("f1", 1),
        _by_class("balanced_accuracy", terms=_class_recall_terms),
        _by_class("macro_f1", terms=_class_f1_terms),
        _binary(
            "mcc",
            terms=lambda c: [(c.guess, c.y, 1)],
            formula=_correlation,
            support=_least_margin,
            undefined="the labels, or the predictions, are all of one class",
            least=-1,
            can_be_dodged=True,
        ),
        _ranking("roc_auc", formula=_area, undefined="the labels are all of one class"),
        _ranking("average_precision", formula=_mean_precision, undefined="no label is positive"),
        _binary(
            "calibration",
            terms=_calibration_terms,
            formula=_miscalibration,
            undefined="some scores are not probabilities; for logits, set the threshold to 0",
            higher_is_better=False,
            mixes_badly=True,
        ),
        _MAE,
        _RMSE,
        _MAE._replace(name="mase", scaled=True),
        _RMSE._replace(name="rmsse", scaled=True),
        _error("smape", terms=_symmetric_terms, is_mean=True, most=1.0),
        _error("mape", terms=_percentage_terms, support=_bottoms, undefined="every label is 0"),
        _error(
            "wape",
            terms=lambda c: [(0, c.error, np.abs(c.y))],
            undefined="every label is 0",
        ),
        Metric(
            "r2",
            "numbers",
            _explained_terms,
            _explained,
            undefined="the labels are all the same",
            least=-math.inf,
            shares_window=True,
            mixes_badly=True,
        ),
    )
}


def is_metric(name: str) -> bool:
    try:
        named_metric(name)
    except ValueError:
        return False
    return True


def named_metric(spec: str) -> Metric:
    """The metric that `spec` names, such as "f1", "fbeta:2" or "rmae:naive"."""
    if not isinstance(spec, str):
        raise TypeError(f"a metric must be a name such as 'f1', not {spec!r}")
    name, _, option = (part.strip() for part in spec.partition(":"))
    name = name.lower()
    if name == "fbeta":
        return _f_score(f"fbeta:{option}", _as_beta(option))
    if name == "rmae" and option:
        why = "the baseline has no error on the samples that the two share"
        return _error(
            f"rmae:{option}",
            terms=_relative_terms,
            undefined=why,
            baseline=option,
        )
    if option or name not in _METRICS:
        known = ", ".join(_METRICS)
        raise ValueError(f"unknown metric {spec!r}; expected {known}, fbeta:B or rmae:MODEL")
    return _METRICS[name]


def _as_beta(text: str) -> float:
    try:
        beta = float(text)
    except ValueError:
        beta = math.nan
    if not 1e-6 <= beta <= 1e6:
        raise ValueError(f"fbeta needs a positive beta, as in 'fbeta:2', not {text!r}")
    return beta
