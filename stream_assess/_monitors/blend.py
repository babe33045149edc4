"""A weighted average of models, and an interval around it."""

import contextlib
import datetime as dt
import math
from collections.abc import Iterable, Iterator, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from .._engine.intake import UNIT_WEIGHT
from .._engine.tracker_engine import added_error, are_wild, error_bound, tracker_core
from .._kernels.layout import LARGEST_LOSS, Floats
from .._kernels.tracking.state import BLENDED, RESERVE
from .._scoring.losses import Loss
from .._scoring.predictions import are_probabilities, finite_label, shares_of, weighted_average
from .._values.checks import for_each, proportion
from .._values.inputs import aligned_rows, as_floats, cells_of, row_time, rows_of_cells
from .._values.names import Name, as_names
from .._values.results import ByModel
from .._values.times import Period, as_clock
from .base import ModelHolder
from .saving.migrations import Contents
from .saving.trackers import capture_tracker, restore_tracker


class Blend(ModelHolder):
    """Weights that give an average of models the least squared error now, as the data drifts.

    Reads reflect the last closed period and change nothing. Any thread may update or read.

    >>> import stream_assess as sa
    >>> blend = sa.Blend(["low", "high"])
    >>> for y in range(500):
    ...     blend.update(y, {"low": y - 1, "high": y + 3})
    >>> round(blend.weights["low"], 2), round(blend.predict({"low": 99, "high": 103}), 1)
    (0.75, 100.0)

    Args:
        models: The models' names, as text or whole numbers.
        period, timezone: As for `Monitor`.
        horizon: The periods from the newest labelled one to the one being served; 1 if None.
        classes: As for `Ledger`.
    """

    _saved_as = "blend"

    def __init__(
        self,
        models: Iterable[Name],
        *,
        period: Period = 1,
        timezone: str | dt.tzinfo = "UTC",
        horizon: int | None = None,
        classes: Iterable[Any] | None = None,
    ) -> None:
        self._core = tracker_core(as_names(models), as_clock(period, timezone), None)
        self._core.fix_horizon(horizon)
        self._brier = Loss("brier", classes=classes)

    def update(self, y: Any, predictions: Any, *, t: Any = None, w: float = UNIT_WEIGHT) -> None:
        """Add one sample's label and predictions, which are a mapping or a sequence.

        A prediction is a number, the probability of the label 1, or a mapping from classes to
        probabilities. NaN, None, infinity, `{}` and absence mean that a model made none.
        """
        core = self._core

        def change() -> None:
            row = self._labelled(y, predictions)
            core.intake.add(row, row_time(predictions) if t is None and core.timed else t, w, None)

        core.transact(change)

    def update_many(self, y: Any, predictions: Any, *, t: Any = None, w: Any = None) -> None:
        """Add labels, and predictions as samples by models. If any is refused, all are.

        Frames and mappings of columns are matched by name. The rest is as for `Monitor`.
        """
        core = self._core
        core.transact(lambda: core.add_table(self._table(y, predictions), predictions, t, w))

    @property
    def weights(self) -> Mapping[Name, float]:
        """Each model's weight, in the models' order. They are equal until a period has closed."""
        engine: Any = self._core.engine
        with self._core.lock:
            return ByModel(zip(engine.names, engine.state.mixes[0, BLENDED].tolist(), strict=True))

    def predict(self, predictions: Any) -> Any:
        """Their weighted average, in which an absent model's weight is shared among the rest.

        A wild prediction, far from both the labels so far and the other models, counts as absent.
        Mappings of probabilities give such a mapping. With no prediction at all it is NaN.
        """
        with self._core.lock:
            return weighted_average(*self._shared(predictions))

    def _shared(self, predictions: Any) -> tuple[list[Any], Floats]:
        engine: Any = self._core.engine
        row = self._checked(predictions)
        weights, reserve = engine.state.mixes[0, BLENDED : RESERVE + 1]
        low, high = plausible = engine.state.mixer["plausible"][0]
        if any(isinstance(each, float) and not low <= each <= high for each in row):
            wild = are_wild(np.array(row, float), plausible, reserve)
            row = [None if is_wild else each for each, is_wild in zip(row, wild, strict=True)]
        if None in row:
            weights = shares_of([each is not None for each in row], weights, reserve)
        return row, weights

    def interval(self, predictions: Any, *, level: float = 0.9) -> tuple[float, float]:
        """The range around `predict` that should hold the label in this share of samples.

        It is infinite until enough errors have been seen: 9 for a level of 0.9, and 99 for 0.99.
        It is wider where a model that has weight is absent.
        """
        level = proportion("level", level)
        engine: Any = self._core.engine
        with self._core.lock:
            row, shares = self._shared(predictions)
            centre = weighted_average(row, shares)
            if isinstance(centre, dict):
                raise TypeError("an interval needs numbers, not mappings of probabilities")
            reach = error_bound(engine.state, level)
            if None in row:
                added = math.sqrt(added_error(engine.state, shares))
                reach = math.hypot(reach, NormalDist().inv_cdf((1 - level) / 2) * added)
            return centre - reach, centre + reach

    def __repr__(self) -> str:
        shares = ", ".join(f"{name!r}: {np.round(w, 3):g}" for name, w in self.weights.items())
        return f"Blend({shares})"

    def _contents(self) -> Contents:
        with self._core.lock:
            classes = self._brier.encoder.classes
            return capture_tracker(self._core, classes=classes, learnt=self._brier.findings())

    def _restore(self, contents: Contents) -> None:
        self._core = restore_tracker(contents)
        self._brier = Loss("brier", classes=contents.fields.get("classes"))
        self._brier.recall(contents.fields["learnt"])

    def _checked(self, predictions: Any) -> list[Any]:
        """Floats or else mappings, in the models' order, with None for what cannot be used."""
        given = self._brier.reader.row(predictions, self._core.engine.positions)
        row = [each if _is_sound(each) else None for each in given]
        if {dict, float} <= set(map(type, row)):
            raise TypeError("predictions must all be numbers, or all be mappings of probabilities")
        return row

    def _labelled(self, y: Any, predictions: Any) -> list[Any]:
        """A row for the engine: the predictions, then the label.

        Mappings of probabilities become the roots of their Brier scores, with a label of 0. With
        two classes those are the errors, all of one sign. With more, no blend errs more than they
        imply.
        """
        row = self._checked(predictions)
        if row.count(None) == len(row):  # so nothing shows what kind of label this should be
            self._brier.check_label(y)
            return [math.nan] * (len(row) + 1)
        if dict not in map(type, row):
            label = _bounded_label(y.item() if isinstance(y, np.ndarray) else y)
            return [*(math.nan if each is None else each for each in row), label]
        return [*map(math.sqrt, self._brier.score(row, y, self._core.serials)), 0.0]

    def _table(self, y: Any, predictions: Any) -> Floats:
        """Such a row for each of many samples."""
        positions = self._core.engine.positions
        y, predictions = (list(x) if isinstance(x, Iterator) else x for x in (y, predictions))
        with contextlib.suppress(TypeError, ValueError):  # a row will show what is amiss
            labels, values = as_floats(y, "y"), aligned_rows(predictions, positions)
            if labels.shape == values.shape[:1] and (np.abs(labels) <= LARGEST_LOSS).all():
                return np.column_stack([values, labels])
        cells, rows = cells_of(y, "y"), rows_of_cells(predictions)
        if len(cells) != len(rows):
            raise ValueError(f"there are {len(cells)} labels, but predictions for {len(rows)}")
        with self._brier.encoder.audit.tentatively():
            table = for_each("", self._labelled, cells, rows)
        return np.array(table, np.float64).reshape(len(rows), len(positions) + 1)


def _bounded_label(y: Any) -> float:
    if abs(label := finite_label(y)) > LARGEST_LOSS:
        raise ValueError(f"the label must lie within ±{LARGEST_LOSS:g}, not {label:g}")
    return label


def _is_sound(prediction: Any) -> bool:
    if isinstance(prediction, dict):
        return are_probabilities(prediction)
    return prediction is not None and abs(prediction) <= LARGEST_LOSS
