"""A blend of a log's models, as it would have been served."""

import math

import numpy as np

from .._engine.tracker_engine import are_wild, tracker_core
from .._kernels.layout import LARGEST_LOSS, Integers
from .._monitors.following import Cost
from .._scoring.losses import Loss
from .._scoring.predictions import shares_of
from .._values.config import MonitorConfig
from .._values.inputs import as_weights
from .._values.trace import Trace
from .._views.accounts import Blended
from ..logs._blocks import Samples
from ..logs._monitoring import as_rows

MOST_KEPT = 500  # closes, evenly spaced, besides the last


class Blending:
    """Takes samples in order of time. Each is served by the weights of `horizon` periods before."""

    def __init__(self, models: tuple[str, ...], config: MonitorConfig, loss: Loss) -> None:
        self._models, self._horizon, self._loss = models, config.horizon or 1, loss
        self._core = tracker_core(models, config.clock, None)
        self._core.fix_horizon(config.horizon or 1)
        self._core.record(self._note)
        fields = [("period", "i8"), ("time", "M8[us]"), ("weights", "f8", (len(models),))]
        self._kept, self._stride = np.zeros(0, fields), 1  # evenly spaced closes, and the last
        # For each close that may yet be served, its weights, reserve weights and plausible range.
        self._recent = [np.zeros((0, 4, len(models)))]
        self._closes = 0  # so far
        self._total = self._weight = 0.0  # of the losses served

    def add(self, samples: Samples, *, stepped: bool) -> Samples:
        """Takes predictions and labels, and returns the same samples as the models' losses."""
        predictions, labels = samples.losses, samples.labels
        losses = np.column_stack([self._loss.column(p, labels) for p in predictions.T])
        # A model that failed, as with a probability above 1, counts as absent.
        usable = np.maximum(abs(losses), abs(predictions)) <= LARGEST_LOSS
        sound = samples._replace(losses=np.where(usable, predictions, np.nan))
        rows = as_rows(self._core, sound, stepped=stepped)
        periodizer = self._core.periodizer
        before, closed = periodizer.position, self._closes
        self._core.transact(self._core.add_rows, rows)
        first_key, _, open_keys = periodizer.retrace(rows.keys, before)
        periods = closed + 1 + np.cumsum(np.diff(open_keys, prepend=first_key) > 0)
        self._serve(sound, periods - self._horizon)
        return samples._replace(losses=losses, labels=None)

    def _serve(self, samples: Samples, closes: Integers) -> None:
        """Score each sample under the weights after that close, if there had been one."""
        recent, present = np.concatenate(self._recent), ~np.isnan(samples.losses)
        self._recent = [recent[-self._horizon :]]
        served = np.flatnonzero((closes > 0) & present.any(axis=1))
        samples = samples.take(served)
        then = recent[closes[served] - self._closes - 1]  # counted back from the newest
        wild = are_wild(samples.losses, then[:, 2:, 0], then[:, 1])
        shares = shares_of(present[served] & ~wild, then[:, 0], then[:, 1])
        averages = (shares * np.nan_to_num(samples.losses)).sum(axis=1)
        losses = self._loss.column(averages, samples.labels)
        importance = as_weights(samples.weights, len(losses))
        self._total += float(losses @ importance)
        self._weight += float(importance.sum())

    def _note(self, segment: object, trace: Trace) -> None:
        self._recent.append(np.stack([trace.value, trace.weight, trace.low, trace.high], axis=1))
        self._closes = int(trace.period[-1])
        while self._closes > MOST_KEPT * self._stride:
            self._stride *= 2
        new = np.zeros(len(trace), self._kept.dtype)
        new["period"], new["time"], new["weights"] = trace.period, trace.time, trace.value
        kept = np.concatenate([self._kept, new])
        on_stride = (kept["period"] - 1) % self._stride == 0
        self._kept = kept[on_stride | (kept["period"] == self._closes)]

    def close(self) -> Blended:
        self._core.transact(self._core.close_period)
        # It serves every sample that any model scored, which is all that coverage counts.
        cost = Cost(self._total / self._weight, 1.0) if self._weight else Cost(math.nan, 0)
        kept = self._kept
        return Blended(self._models, kept["period"], kept["time"], kept["weights"], cost)
