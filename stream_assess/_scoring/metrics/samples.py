"""Labels and predictions as the numbers that metrics are worked out from."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from ..._engine.cautions import Caution
from ..._kernels.layout import LARGEST_LOSS, Floats
from ..._values.checks import Message, real_number
from ..._values.inputs import aligned_rows, rows_of_cells
from ..._values.names import Name, UnknownModelError, expected
from ..encoder import (
    ENOUGH_TO_REFUSE,
    TRUTH,
    AmbiguousClassesError,
    Encoder,
    class_code,
    class_key,
    each_distinct,
    known_from,
    plain_key,
    same_class,
)
from ..predictions import (
    SEVERAL_LABELS,
    Reader,
    are_probabilities,
    is_mapping,
    is_missing,
    likeliest,
    unusable_loss,
)
from .formulas import Metric, named_metric
from .scores import ScoreCheck

EVEN_THRESHOLD = 0.5
OTHER_MODELS = ""  # among thresholds by model, the key of the one for the rest
Threshold: TypeAlias = float | Mapping[Any, float]
_MOST_CLASSES = 10_000
_LIKE_A_SCORE = re.compile(r"\b0[.,]\d|\d ?%$|^[\[{]")


class MetricScorer:
    """Some metrics, and how they read a sample: as each model's prediction, and then the label.

    These are plain numbers; or the `class_code` of each class; or, where `cut` is set, scores for
    the positive class and a label of 1 or 0.

    Args:
        classes, known, warn: As for `Encoder`.
        scoring: If it was found beforehand, the models whose numbers are all scores. The whole
            numbers of the rest are then classes.
    """

    def __init__(
        self,
        names: Sequence[str],
        threshold: Threshold = EVEN_THRESHOLD,
        positive: Any = None,
        *,
        classes: Iterable[Any] | None = None,
        known: Sequence[Any] = (),
        scoring: Iterable[Hashable] | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.metrics = _as_metrics(names)
        self.by_model = _as_thresholds(threshold)
        cuts = {OTHER_MODELS: EVEN_THRESHOLD} | self.by_model
        # Samples are read as under the highest. The engine then flags each model by its own.
        self.threshold, self._for_others = max(cuts.values()), cuts[OTHER_MODELS]
        self.by_model.pop(OTHER_MODELS, None)
        kinds = {metric.of for metric in self.metrics}
        binary = "two classes" in kinds or positive is not None
        binary |= self.threshold != EVEN_THRESHOLD or bool(self.by_model)
        if "numbers" in kinds and (binary or classes is not None):
            problem = "{} is of numbers, and has no {threshold} or {positive} class, nor {classes}"
            raise ValueError(Message(problem, names[0]))
        self.cut = self.threshold if binary else None
        self.encoder = Encoder(classes, known, warn)
        self.reader = Reader("numbers" if "numbers" in kinds else "classes", self.encoder.classes)
        self.positive = _as_positive(positive, exact=classes is not None)
        self._only_two = "classes" in kinds
        named = not isinstance(self.positive, int | float)
        self._floats_are_scores = binary and self.threshold > (0 if named else 1)
        self._settle(scoring)
        if binary and self.encoder.classes and not any(map(self._is_yes, self.encoder.listed)):
            raise ValueError(
                Message("{positive} must be one of {classes=}, not {!r:.60}", positive)
            )
        # What has come so far. It can lead to a warning or a refusal, but changes no number.
        self._fractional: set[Hashable] = set()  # models that gave a number that is not whole
        self._unsure: dict[Hashable, int] = {}  # how often each gave a float that may be a class
        self._codes: set[float] = set()
        self._reviewed = 0  # samples, while the positive class is awaited
        self.scores, self._lacks_positive = ScoreCheck({}), positive is not None

    def check_unscaled(self) -> Self:
        """For those who score samples as they come, and so know no series' past."""
        if scaled := [metric.name for metric in self.metrics if metric.scaled]:
            raise ValueError(
                f"{scaled[0]} needs each series' past, which only a report has; divide the labels "
                "and the predictions by your scale, and use mae or rmse"
            )
        return self

    def check_models(self, models: Sequence[Name]) -> None:
        texts = list(map(str, models))
        for name in self.by_model:
            if name not in texts:
                problem = "{threshold=} names {!r}, which is not a model; {}"
                raise UnknownModelError(Message(problem, name, expected(name, models)))

    def cuts(self, models: Sequence[Name]) -> Floats | None:
        """Each model's threshold, as a column; None unless predictions are scores."""
        own = [[self.by_model.get(str(model), self._for_others)] for model in models]
        return None if self.cut is None else np.array(own)

    @property
    def given_threshold(self) -> Threshold:
        by_model = {OTHER_MODELS: self._for_others} | dict(sorted(self.by_model.items()))
        return by_model if self.by_model else self.threshold

    def _settle(self, scoring: Iterable[Hashable] | None) -> None:
        self._yes = self.encoder.key(1 if self.positive is None else self.positive)
        self._scoring = None if scoring is None else list(scoring)
        # Whether classes are numbers that the threshold would not sort, as among 0, 1 and 2.
        self._numbered = isinstance(self.positive, int | float) and self.threshold <= 1
        if self.positive == 1 and self.encoder.classes is None and scoring is None:
            self._numbered &= any(metric.flags for metric in self.metrics)  # or points, to rank

    def to_json(self) -> dict[str, Any]:
        return {
            "names": [metric.name for metric in self.metrics],
            "threshold": self.given_threshold,
            "positive": self.positive,
            "classes": self.encoder.classes,
            "learnt": self.findings(),
            "scores": self.scores.sums(),
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        options = fields["names"], fields["threshold"], fields["positive"]
        scorer = cls(*options, classes=fields.get("classes"))
        scorer.recall(fields["learnt"])
        scorer.scores = ScoreCheck(fields.get("scores", {}))
        return scorer

    def findings(self) -> dict[str, Any]:
        """What was found beforehand, and the negative class, as JSON."""
        negative = self.encoder.audit.negative
        return {"known": self.encoder.known, "scoring": self._scoring, "negative": negative}

    def recall(self, findings: Mapping[str, Any]) -> None:
        self.encoder.know(known_from(findings, coded=True))
        self.encoder.audit.negative, self._lacks_positive = findings["negative"], False
        # Up to format 5 `scoring` was always a list, and counted only in these cases.
        counts = findings.get("numbered", True) or self.threshold <= 0
        self._settle(findings["scoring"] if counts else None)

    def score(self, row: Sequence[Any], y: Any, models: Sequence[Hashable] = ()) -> list[float]:
        """One sample's numbers, from a row of the `reader`."""
        label = self.label(y)
        if self.reader.takes == "numbers":
            return [*(math.nan if each is None else each for each in row), label]
        models = models or range(len(row))
        if self.cut is not None and all(type(each) is float and 0 < each < 1 for each in row):
            self._fractional.update(models)  # the usual case, in which none can be a class
        else:
            key, pairs = self.encoder.key(self.reader.label(y)), zip(row, models, strict=True)
            row = [self._prediction(each, key, model) for each, model in pairs]
        self.review()
        return [*row, label]

    def table(
        self, y: Any, predictions: Any, positions: Mapping[Name, int], models: Sequence[Hashable]
    ) -> Floats:
        """Such numbers for each of many samples."""
        y = _as_labels(y)
        with self.encoder.audit.tentatively():
            labels = self.labels(y)
            columns = self._columns(predictions, labels, positions)
            if (count := len(columns[0])) != len(y):
                raise ValueError(f"there are {len(y)} labels, but predictions for {count}")
            coded = list(map(self.column, columns, itertools.repeat(y), models))
            self.review(len(y))
        return np.array([*coded, labels], np.float64).T

    def _columns(self, table: Any, labels: Floats, positions: Mapping[Name, int]) -> list[Any]:
        """As floats, unless that would lose the difference between False, 0 and 0.0."""
        table = list(table) if isinstance(table, Iterator) else table
        with contextlib.suppress(TypeError, ValueError):  # a row will show what is amiss
            floats = aligned_rows(table, positions)
            if type(table) is np.ndarray and table.dtype.kind in "fiub":
                return list(table.reshape(floats.shape).T)
            if self.reader.takes == "numbers" or self._floats_are_scores:
                return list(floats.T)
            if not ((labels == -1) if self.cut is None else (floats == floats.round())).any():
                return list(floats.T)
        rows = [self.reader.row(sample, positions) for sample in rows_of_cells(table)]
        return [np.fromiter((row[m] for row in rows), object) for m in positions.values()]

    def check_label(self, y: Any) -> None:
        self.label(y)

    def label(self, y: Any) -> float:
        y = y if type(y) is int and self.reader.takes == "classes" else self.reader.label(y)
        if self.reader.takes == "numbers":
            if abs(y) > LARGEST_LOSS:
                raise ValueError(f"a label must lie within ±{LARGEST_LOSS:g}, not {y:g}")
            return float(y)
        if isinstance(y, set | frozenset) and not all(each.is_mean for each in self.metrics):
            raise ValueError(SEVERAL_LABELS)
        key = self.encoder.label(y)
        if self.cut is None:
            return self._counted(key)
        if self._is_yes(key):
            return 1.0
        if self.positive is None and key not in TRUTH:
            raise AmbiguousClassesError(
                "the label {!r:.60} is not true or false, nor 1 or 0; say which class is positive "
                "with {positive=}",
                y,
            )
        if self._only_two:
            self._check_negative(key, y)
        return 0.0

    def _check_negative(self, key: Any, y: Any) -> None:
        """Metrics of many classes are read at a threshold only if there are two."""
        audit, name = self.encoder.audit, key if isinstance(key, int | float | str) else repr(key)
        audit.negative = name if audit.negative is None else audit.negative
        if {name, audit.negative} == {-1, 0}:
            audit.warn_of_merging(-1, 0)
        if TRUTH.get(name, name) != TRUTH.get(audit.negative, audit.negative):
            problem = (
                "the label {!r:.60} is a third class, beside {!r} and {!r}; accuracy, "
                "balanced_accuracy and macro_f1 take many classes on their own, and the other "
                "metrics take a positive class against the rest"
            )
            raise ValueError(Message(problem, y, audit.negative, self.positive))

    def labels(self, y: Any) -> Floats:
        """Likewise for an array. None may be missing."""
        numbers = self.reader.takes == "numbers" and y.dtype.kind in "fiub"
        codes = y.astype(float) if numbers else each_distinct(self.label, y)
        for odd in y[~(np.abs(codes) <= (LARGEST_LOSS if numbers else math.inf))][:1].tolist():
            self.label(odd)  # which says why
        return codes

    def column(self, predictions: Any, y: Any, model: Hashable) -> Floats:
        """One model's numbers, from arrays as `Loss.column` takes. Call `review` after the last."""
        if self.reader.takes == "numbers":
            return np.asarray(predictions, float)
        if predictions.dtype == object:

            def code(prediction: Any, label: Any) -> float:
                read = self.reader.prediction(prediction, model)
                return self._prediction(read, self.encoder.key(label), model)

            is_text = set(map(type, predictions)) <= {str, np.str_}
            if any(type(each) is float and each % 1 > 0 for each in predictions):
                self._fractional.add(model)  # so that text is judged alike in any row
            coder = functools.cache(code) if is_text else code
            return np.fromiter(map(coder, predictions.tolist(), y.tolist()), float)
        if self._floats_are_scores:
            return np.asarray(predictions, float)
        fractions = np.isfinite(predictions) & (predictions != np.trunc(predictions.astype(float)))
        if self.cut is None:
            chances = (predictions > 0) & (predictions < 1)
            for odd in (chances, fractions & ~chances):  # one of each kind, against every label
                for label in set(y[odd].tolist()):
                    self._prediction(predictions[odd.argmax()], self.encoder.key(label), model)
            codes = self.encoder.guesses(predictions, model, even_is_true=True)
            self._count(np.unique(codes[np.isfinite(codes)]).tolist())
            return codes
        if fractions.any():
            self._fractional.add(model)
        scores: Floats = predictions.astype(float)
        for value, count in zip(
            *np.unique(predictions[~fractions], return_counts=True), strict=True
        ):
            scores[predictions == value] = self._score(value.item(), model, int(count))
        return scores

    def review(self, samples: int = 1) -> None:
        """Warn or refuse, if the samples so far show that classes are probably being misread."""
        if self.cut is None:
            self.encoder.audit.review(samples)
        elif self._lacks_positive and len(labels := self.encoder.audit.labels) > 1:
            self._reviewed += samples
            self._lacks_positive = samples == 1 and self._reviewed < ENOUGH_TO_REFUSE  # so wait
            if not self._lacks_positive and not any(map(self._is_yes, labels)):
                doubt = "none of the first labels is '{}', which {positive=} names; {}"
                advice = expected(str(self.positive), list(map(str, labels)))
                self.encoder.audit.warn_once("positive", Message(doubt, self.positive, advice))
        for model in self._unsure.keys() - self._fractional:
            doubt = (
                "a model gives only whole floats, which were read as scores; if they are classes, "
                "give them as integers or list them with {classes=}"
            )
            if self._unsure[model] >= ENOUGH_TO_REFUSE:
                raise AmbiguousClassesError(doubt)
            self.encoder.audit.warn_once("whole", Message(doubt))

    def implied(self) -> dict[str, Any]:
        """The keywords, if any, under which the samples so far would have been read better."""
        if self.cut is None:
            return {"known": known} if (known := self.encoder.audit.implied()) else {}
        return {"scoring": self._fractional} if self._unsure.keys() - self._fractional else {}

    def cautions(self, models: Sequence[Name]) -> list[Caution]:
        even = self._for_others == EVEN_THRESHOLD and any(each.flags for each in self.metrics)
        as_chances = {model for model in models if even and str(model) not in self.by_model}
        return [] if self.cut is None else self.scores.cautions(models, as_chances)

    def _is_yes(self, key: Any) -> bool:
        return same_class(self._yes, key)

    def _counted(self, key: Hashable) -> float:
        if (code := class_code(key)) not in self._codes:
            self._count([code])
        return code

    def _count(self, codes: list[float]) -> None:
        if len(self._codes) + len(new := set(codes) - self._codes) > _MOST_CLASSES:
            raise ValueError(f"there are more than {_MOST_CLASSES:,} classes, which is the limit")
        self._codes |= new

    def _prediction(self, prediction: Any, label: Any, model: Hashable) -> float:
        """`label` is the sample's key. It can have a prediction refused, but not rescored."""
        if prediction is None:
            return math.nan
        if is_mapping(prediction):
            if not are_probabilities(prediction):
                return unusable_loss(prediction)
            shares = self.encoder.shares(prediction, label, model)
            return (
                self._counted(likeliest(shares))
                if self.cut is None
                else self._share(shares, label, model)
            )
        if self.cut is not None:
            return self._score(prediction, model)
        key = self.encoder.key(prediction)
        if type(key) is float and key not in self.encoder.listed:
            if not math.isfinite(key):
                return abs(key)
            if type(label) is not float and not (0 < key < 1 and label in TRUTH):
                raise AmbiguousClassesError(
                    "the prediction {!r} is no class; if it is a score for one of two classes, "
                    "say which is positive with {positive=}, and for logits pass {threshold=:0}; "
                    "or else list it with {classes=}",
                    key,
                )
        return self._counted(self.encoder.guess(prediction, model, even_is_true=True))

    def _score(self, prediction: Any, model: Hashable, count: int = 1) -> float:
        """A score, or a class as one that is on its side of the threshold."""
        number = plain_key(class_key(prediction))
        if type(number) is float and number != self.positive:
            if math.isfinite(number):
                self._fractional.add(model)
            return number
        key, below = self.encoder.key(prediction), 0.0 if self.threshold > 0 else self.threshold - 1
        if not isinstance(number, int | float):
            if self.positive is None and key not in TRUTH:
                raise ValueError(
                    f"the prediction {prediction!r:.60} is no score, nor true or false; say which "
                    "class is positive"
                )
            self._check_class(key, model, is_score=model in self._fractional)
            return max(1.0, self.threshold) if self._is_yes(key) else below
        flagged = self._is_yes(key) or (number == 1 and not self._numbered)
        as_class = 1.0 if flagged else min(float(number), below)
        may_be_class = self.threshold <= 1 and (self._numbered or number in (-1, 0, 1))
        if self.positive == 1 and self.threshold <= 1 and number > 1:
            labels = self.encoder.audit.labels
            if len(labels) > 1 and self._numbered == (labels.keys() <= TRUTH.keys()):
                doubt = "{} was read as a {}; for scores, leave out {positive=}, and for classes "
                doubt += "pass {classes=}"
                kind = "class" if self._numbered else "score"
                self.encoder.audit.warn_once("numbered", Message(doubt, number, kind))
        if not may_be_class or as_class == number or model in (self._scoring or ()):
            return float(number)
        settled = self._scoring is not None or self.encoder.classes
        is_float = isinstance(prediction, float | np.floating)
        if is_float and not settled and (0 <= number <= 1 or self.threshold <= 0):
            self._unsure[model] = self._unsure.get(model, 0) + count
            return float(number)
        if self._numbered and model in self._fractional:
            raise AmbiguousClassesError(
                "the prediction {!r} could be a class, but that model also gives scores; give "
                "them in mappings from the positive class, or as floats without {classes=}, with "
                "a threshold on their scale",
                prediction,
            )
        return as_class

    def _check_class(self, key: Any, model: Hashable, *, is_score: bool) -> None:
        """What is not the positive class counts against it, so it must be some other class."""
        audit, listed = self.encoder.audit, self.encoder.listed
        if key in audit.labels or key in listed or key in TRUTH or self._is_yes(key):
            return
        doubt = "the prediction {!r:.60} is no score, and no class of the labels; if it is a "
        doubt += "class, list them all with {classes=}"
        if is_score or self.encoder.classes or _LIKE_A_SCORE.search(str(key)):
            raise ValueError(Message(doubt, key))
        if len(audit.labels) == 2:
            audit.warn_once(("apart", model), Message(doubt, key))

    def _share(self, shares: Mapping[Any, float], label: Any, model: Hashable) -> float:
        if ours := [share for key, share in shares.items() if self._is_yes(key)]:
            return sum(ours)
        if len(shares) == 1 and sum(shares.values()) < 1:
            if len(self.encoder.listed) > 2:  # so the rest is no one class's
                return 0.0
            self.encoder.audit.check_lone_class(shares, model, listed=bool(self.encoder.listed))
            has_both = len(self.encoder.audit.labels) > 1 or self.positive is None
            self._check_class(next(iter(shares)), model, is_score=has_both)
        if len(shares) > 1 and not any(same_class(label, key) for key in (*shares, self._yes)):
            raise ValueError(
                f"the probabilities are of {list(shares)!r:.60}, not of the labels' classes; "
                f"give the probability of {self._yes!r} alone"
            )
        return max(1 - sum(shares.values()), 0.0)


def _as_thresholds(threshold: Threshold) -> dict[str, float]:
    given = threshold if isinstance(threshold, Mapping) else {OTHER_MODELS: threshold}
    return {str(model): real_number("threshold", cut) for model, cut in given.items()}


def _as_positive(positive: Any, *, exact: bool) -> Any:
    key = plain_key(class_key(positive))
    if is_missing(positive or 0) or not isinstance(key, int | float | str | None):
        raise TypeError(f"positive must be a class, as a number or text, not {positive!r}")
    return str(positive) if exact and isinstance(key, str) else key


def _as_metrics(names: Iterable[str]) -> tuple[Metric, ...]:
    metrics = tuple({each.name: each for each in map(named_metric, names)}.values())
    if odd := [each for each in metrics if (each.of == "numbers") != (metrics[0].of == "numbers")]:
        first, other = metrics[0], odd[0]
        raise ValueError(
            f"{first.name} is of {first.of} and {other.name} of {other.of}; "
            "give each a monitor or a run of its own"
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
