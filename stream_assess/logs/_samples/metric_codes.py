"""A block's labels and predictions as a `MetricScorer` codes them. What it refuses is a bad row."""

import collections
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._kernels.layout import Floats
from ..._scoring.classes import class_key
from ..._scoring.metrics.coding import MetricScorer
from .._cells.labels import suggestions
from .._tally import Tally, quoted

_MOST_SUGGESTED = 100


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
