"""A blend of a log's models, as it would have been served."""

import collections
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._engine.engine import Rows
from .._engine.segments import MOST_SEGMENTS
from .._engine.tracker_engine import add_blended, tracker_core
from .._kernels.layout import LARGEST_LOSS, Floats, Integers
from .._kernels.tracking.entries import series_at
from .._monitors.blend import averages
from .._monitors.following import Cost
from .._scoring.losses import Loss
from .._values.config import MonitorConfig
from .._values.inputs import Segmented, as_weights
from .._values.trace import Trace
from .._views.accounts import Blended, BlendLead, SeriesBlend
from ..logs._blocks import Samples
from ..logs._monitoring import as_rows

MOST_KEPT = 500  # closes, evenly spaced, besides the last
_LEAST_LEAD = 1e-4  # less may be rounding, and is not worth a word
_BATCHES = 16  # of periods, at most, in the test of its lead


class Blending:
    """Takes samples in order of time. Each is served by the weights of `horizon` periods before."""

    def __init__(self, models: tuple[str, ...], config: MonitorConfig, loss: Loss) -> None:
        self._models, self._horizon, self._loss = models, config.horizon or 1, loss
        self._core: Any = tracker_core(models, config.clock, None)
        self._core.fix_horizon(config.horizon or 1)
        self._core.record(self._note)
        fields = [("period", "i8"), ("time", "M8[us]"), ("weights", "f8", (len(models),))]
        self._kept, self._stride = np.zeros(0, fields), 1  # evenly spaced closes, and the last
        # For each close that may yet be served, its weights, reserve weights and plausible range.
        self._recent = [np.zeros((0, 4, len(models)))]
        self._closes = 0  # so far
        self._total = self._weight = 0.0  # of the losses served
        # By batch, each model's losses and the blend's on the same samples. A batch outlasts the
        # horizon, within which errors are alike.
        self._paired, self._batch = np.zeros((_BATCHES, 2, len(models))), 2 * self._horizon - 1
        self._series = collections.deque[Floats](maxlen=self._horizon + 1)  # after the last closes
        self._held = np.zeros((MOST_SEGMENTS + 1, 2), np.int64)  # labels held, and finite intervals

    def add(self, samples: Samples, *, stepped: bool) -> Samples:
        """Takes predictions and labels, and returns the same samples as the models' losses."""
        predictions, labels = samples.losses, samples.labels
        losses = np.column_stack([self._loss.column(p, labels) for p in predictions.T])
        # A model that failed, as with a probability above 1, counts as absent.
        usable = np.maximum(abs(losses), abs(predictions)) <= LARGEST_LOSS
        sound = samples._replace(losses=np.where(usable, predictions, np.nan))
        rows, periodizer = as_rows(self._core, sound, stepped=stepped), self._core.periodizer
        first_key, _, open_keys = periodizer.retrace(rows.keys, periodizer.position)
        opens = np.diff(open_keys, prepend=first_key) > 0
        closes = self._closes + 1 + np.cumsum(opens) - self._horizon
        # A trace has no room for series, so they are read after each close, a period at a time.
        cuts = [] if samples.segments is None else np.flatnonzero(opens).tolist()
        for part in map(slice, [0, *cuts], [*cuts, None]):
            some = sound.take(part)
            named = None if some.segments is None else self._named(some.segments)
            fed = Rows._make(column[part] for column in rows)
            self._core.transact(add_blended, self._core, fed, named)
            self._serve(some, losses[part], closes[part])
        return samples._replace(losses=losses, labels=None)

    def _named(self, codes: Integers) -> Segmented:
        """The blend knows a series by its place among the log's segments."""
        names, places = np.unique(codes, return_inverse=True)
        known = names >= 0
        return Segmented(names[known].tolist(), places - np.count_nonzero(~known))

    def _serve(self, samples: Samples, singly: Floats, closes: Integers) -> None:
        """Score each sample under the weights after that close, if there had been one."""
        recent = np.concatenate(self._recent)
        self._recent = [recent[-self._horizon :]]
        served = np.flatnonzero((closes > 0) & ~np.isnan(samples.losses).all(axis=1))
        if not len(served):
            return
        samples, back = samples.take(served), closes[served] - self._closes - 1  # from the newest
        (weights, reserve), plausible = recent[back, :2].swapaxes(0, 1), recent[back, 2:, 0]
        if samples.segments is not None:
            table = self._series[back[0]]  # whose last row is for a series that was unknown then
            numbers = self._core.engine.numbers_of(samples.segments.tolist(), 0)
            theirs = table[numbers.clip(max=len(table) - 1)]
            weights = theirs[:, :-2]
        blended = averages(samples.losses, weights, reserve, plausible)
        losses = self._loss.column(blended, samples.labels)
        importance = as_weights(samples.weights, len(losses))
        self._total += float(losses @ importance)
        self._weight += float(importance.sum())
        scored = ~np.isnan(samples.losses)
        paired = np.where(scored, [singly[served], scored * losses[:, None]], 0)
        self._add_paired(closes[served], (paired * importance[:, None]).swapaxes(0, 1))
        if samples.segments is not None:
            reach, floor = theirs[:, -2:].T
            low, high = np.maximum([blended - reach, blended + reach], floor)
            finite = np.isfinite(reach)
            held = finite & (low <= samples.labels) & (samples.labels <= high)
            np.add.at(self._held, numbers, np.column_stack([held, finite]))

    def _add_paired(self, closes: Integers, paired: Floats) -> None:
        while closes.max() > _BATCHES * self._batch:
            merged = self._paired[::2] + self._paired[1::2]
            self._paired, self._batch = np.concatenate([merged, 0 * merged]), 2 * self._batch
        np.add.at(self._paired, (closes - 1) // self._batch, paired)

    def _note(self, segment: object, trace: Trace) -> None:
        self._recent.append(np.stack([trace.value, trace.weight, trace.low, trace.high], axis=1))
        self._closes, engine = int(trace.period[-1]), self._core.engine
        if len(engine.state.parts):
            self._series.append(series_at(engine.state, np.r_[: len(engine.numbers), -1]))
        else:
            self._series.append(np.r_[trace.value[-1], np.inf, -np.inf][None])
        while self._closes > MOST_KEPT * self._stride:
            self._stride *= 2
        new = np.zeros(len(trace), self._kept.dtype)
        new["period"], new["time"], new["weights"] = trace.period, trace.time, trace.value
        kept = np.concatenate([self._kept, new])
        on_stride = (kept["period"] - 1) % self._stride == 0
        self._kept = kept[on_stride | (kept["period"] == self._closes)]

    def close(self, segments: Sequence[Any], rival: Cost) -> Blended:
        """The `rival` is the cost of following the best model, overall or in each segment."""
        self._core.transact(self._core.close_period)
        # It serves every sample that any model scored, which is all that coverage counts.
        cost = Cost(self._total / self._weight, 1.0) if self._weight else Cost(math.nan, 0)
        series, kept = {}, self._kept
        for code, number in list(self._core.engine.numbers.items())[1:]:
            *weights, reach, _ = self._series[-1][number].tolist()
            held, intervals = self._held[number].tolist()
            coverage = held / intervals if intervals else math.nan
            series[segments[code]] = SeriesBlend(weights, reach, coverage, intervals)
        lead = self._lead() if cost.loss < rival.loss else None
        return Blended(
            self._models, kept["period"], kept["time"], kept["weights"], cost, series, lead
        )

    def _lead(self) -> BlendLead | None:
        """If it beat each model on that one's samples."""
        totals = enumerate(self._paired.sum(axis=0).T.tolist())
        saved = {at: 1 - ours / own if own else 0.0 for at, (own, ours) in totals if own or ours}
        nearest = min(saved, key=saved.__getitem__, default=None)
        if nearest is None or saved[nearest] <= _LEAST_LEAD:
            return None
        own, ours = self._paired[..., nearest].T
        return BlendLead(self._models[nearest], saved[nearest], _is_beyond_chance(own - ours))


def _is_beyond_chance(gains: Floats) -> bool:
    """Fisher's test: whether random signs would give so large a sum under 5% of the time."""
    flipped = np.array(list(itertools.product((False, True), repeat=len(gains))))
    return bool(np.mean(flipped @ gains <= 0) < 0.05)
