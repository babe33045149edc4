"""A weighted average of models, and an interval around it."""

import contextlib
import datetime as dt
import math
from collections.abc import Iterable, Iterator, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from .._engine.engine import Rows
from .._engine.intake import UNIT_WEIGHT
from .._engine.periodizer import oldest_first
from .._engine.tracker_engine import (
    add_blended,
    added_error,
    admit_series,
    are_wild,
    error_bound,
    tracker_core,
)
from .._kernels.layout import LARGEST_LOSS, Floats
from .._kernels.tracking.entries import series_at
from .._kernels.tracking.state import BLENDED, RESERVE
from .._scoring.losses import Loss
from .._scoring.predictions import are_probabilities, finite_label, shares_of, weighted_average
from .._values.checks import for_each, proportion
from .._values.inputs import (
    aligned_rows,
    as_floats,
    as_segments,
    as_weight,
    as_weights,
    cells_of,
    row_time,
    rows_of_cells,
    segment_of_each,
)
from .._values.names import Name, as_names, as_segment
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

    def update(
        self,
        y: Any,
        predictions: Any,
        *,
        t: Any = None,
        w: float = UNIT_WEIGHT,
        segment: Any = None,
    ) -> None:
        """Add one sample's label and predictions, which are a mapping or a sequence.

        A prediction is a number, the probability of the label 1, or a mapping from classes to
        probabilities. NaN, None, infinity, `{}` and absence mean that a model made none.
        `segment` names the sample's series, which gets weights and intervals of its own.
        """
        core: Any = self._core

        def change() -> None:
            name = None if segment is None else as_segment(segment)
            row = self._labelled(y, predictions)
            time = row_time(predictions) if t is None and core.timed else t
            if name not in core.engine.numbers:
                as_weight(w)  # a sample that is refused leaves no series behind
                core.periodizer.time_of(time)
                admit_series(core, [name])
            core.intake.add([*row, core.engine.numbers.get(name, 0)], time, w, None)

        core.transact(change)

    def update_many(
        self, y: Any, predictions: Any, *, t: Any = None, w: Any = None, segment: Any = None
    ) -> None:
        """Add labels, and predictions as samples by models. If any is refused, all are.

        Frames and mappings of columns are matched by name. The rest is as for `Monitor`.
        """
        core = self._core

        def change() -> None:
            table, times = self._table(y, predictions), core.periodizer.times_of(predictions, t)
            count = len(table)
            rows = Rows(table, as_weights(w, count), *core.periodizer.place_many(times, count))
            add_blended(core, *oldest_first(rows, as_segments(segment, count)))

        core.transact(change)

    @property
    def weights(self) -> Mapping[Name, float]:
        """Each model's weight, in the models' order. They are equal until a period has closed."""
        engine: Any = self._core.engine
        with self._core.lock:
            return ByModel(zip(engine.names, engine.state.mixes[0, BLENDED].tolist(), strict=True))

    def predict(self, predictions: Any, *, segment: Any = None) -> Any:
        """Their weighted average, in which an absent model's weight is shared among the rest.

        A wild prediction, far from both the labels so far and the other models, counts as absent.
        Mappings of probabilities give such a mapping. With no prediction at all it is NaN.
        """
        with self._core.lock:
            return weighted_average(*self._shared(predictions, self._weights_of(segment)))

    def predict_many(self, predictions: Any, segment: Any = None) -> Any:
        """`predict` for samples by models, with one segment for all or one for each.

        Numbers give an array, and mappings of probabilities a list.
        """
        predictions = list(predictions) if isinstance(predictions, Iterator) else predictions
        engine: Any = self._core.engine
        with self._core.lock:
            try:
                table = aligned_rows(predictions, engine.positions)
            except (TypeError, ValueError):  # a row will show what is amiss
                rows = rows_of_cells(predictions)
                names = segment_of_each(segment, len(rows))
                found = for_each("", lambda row, name: self.predict(row, segment=name), rows, names)
                return found if dict in map(type, found) else np.array(found, float)
            weights, reserve = engine.state.mixes[0, BLENDED : RESERVE + 1]
            if (segmented := as_segments(segment, len(table))) and len(engine.state.parts):
                numbers = engine.numbers_of([*segmented.names, None], -1)
                weights = series_at(engine.state, numbers)[segmented.codes, :-2]
            table = np.where(np.abs(table) <= LARGEST_LOSS, table, np.nan)
            return averages(table, weights, reserve[None], engine.state.mixer["plausible"])

    def _weights_of(self, segment: Any) -> Any:
        engine: Any = self._core.engine
        if segment is None or (name := as_segment(segment)) not in engine.numbers or name is None:
            return engine.state.mixes[0, BLENDED]
        return series_at(engine.state, engine.numbers_of([name], -1))[0, :-2]

    def _shared(self, predictions: Any, weights: Floats) -> tuple[list[Any], Floats]:
        engine: Any = self._core.engine
        row, reserve = self._checked(predictions), engine.state.mixes[0, RESERVE]
        low, high = plausible = engine.state.mixer["plausible"][0]
        if any(isinstance(each, float) and not low <= each <= high for each in row):
            wild = are_wild(np.array(row, float), plausible, reserve)
            row = [None if is_wild else each for each, is_wild in zip(row, wild, strict=True)]
        if None in row:
            weights = shares_of([each is not None for each in row], weights, reserve)
        return row, weights

    def interval(
        self, predictions: Any, *, level: float = 0.9, segment: Any = None
    ) -> tuple[float, float]:
        """The range around `predict` that should hold the label in this share of samples.

        It is infinite until enough errors have been seen: 9 for a level of 0.9, and 99 for 0.99.
        A series needs one of its own besides. It is wider where a model that has weight is absent.
        """
        level, name = proportion("level", level), None if segment is None else as_segment(segment)
        engine: Any = self._core.engine
        with self._core.lock:
            state, number, floor = engine.state, engine.numbers.get(name, -1), -math.inf
            if len(state.parts):
                [found] = series_at(state, np.array([number], np.int64), level)
                weights, (reach, floor) = found[:-2], found[-2:].tolist()
            else:
                weights = state.mixes[0, BLENDED]
                reach = error_bound(state, level) if name is None else math.inf
            row, shares = self._shared(predictions, weights)
            centre = weighted_average(row, shares)
            if isinstance(centre, dict):
                raise TypeError("an interval needs numbers, not mappings of probabilities")
            if None in row and reach < math.inf:
                added = math.sqrt(added_error(state, shares, weights, number))
                reach = math.hypot(reach, NormalDist().inv_cdf((1 - level) / 2) * added)
            return max(centre - reach, floor), max(centre + reach, floor)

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
        try:
            given = self._brier.reader.row(predictions, self._core.engine.positions)
        except (TypeError, ValueError):
            if len(getattr(predictions, "shape", ())) != 2:
                raise
            raise TypeError(
                "expected one sample's predictions, not a table; use predict_many or update_many"
            ) from None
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


def averages(predictions: Floats, weights: Floats, reserve: Floats, plausible: Floats) -> Floats:
    """As `Blend.predict`, for samples by models, among which an absent prediction is NaN."""
    present = ~np.isnan(predictions) & ~are_wild(predictions, plausible, reserve)
    means = (shares_of(present, weights, reserve) * np.nan_to_num(predictions)).sum(axis=1)
    return np.asarray(means.clip(np.fmin.reduce(predictions, 1), np.fmax.reduce(predictions, 1)))


def _bounded_label(y: Any) -> float:
    if abs(label := finite_label(y)) > LARGEST_LOSS:
        raise ValueError(f"the label must lie within ±{LARGEST_LOSS:g}, not {label:g}")
    return label


def _is_sound(prediction: Any) -> bool:
    if isinstance(prediction, dict):
        return are_probabilities(prediction)
    return prediction is not None and abs(prediction) <= LARGEST_LOSS
