"""Working a metric out at a close, from its sums under the rule's weights."""

import math

import numpy as np

from ..._engine.references import own_series
from ..._kernels.attendance import PATIENCE
from ..._kernels.layout import NO_TIME, Floats, Record
from ..._kernels.state import State
from .cell_sums import CellSums, Totals
from .formulas import Metric
from .influence import ENOUGH_SUPPORT, RARE_CLASS, Influence, evaluated, influence_at, support_of
from .metric_state import MetricState, blocks_in_view, tidied
from .weights import median_windows, shared_weights

LONG = 1000  # samples between two looks for distortion, or that a rarity is waited for
_STRIDE = 32  # samples between reviews, once there have been LONG periods of fewer
_LEEWAY = 0.5  # standard errors that an estimate may move in between
_DISTORTED = 5.0  # standard errors, more than chance adds to the calibration of few samples
_TELLING = 50  # positives, say, for a short window to overrule a long one, or their absence to tell
_UNSEEN = 3.0  # contrary samples that an interval allows for


class Past:
    """The closed blocks, newest first. A window is a number of them."""

    def __init__(self, metric: Metric, state: State) -> None:
        self.metric, self.blocks = metric, blocks_in_view(state)[::-1]
        self.spans, self.first_keys = self.blocks["periods"].cumsum(), self.blocks["first_key"]
        self._end = int(state.header[0]["open_key"])
        self._edges = np.concatenate(([NO_TIME], self.first_keys[::-1], [self._end]))

    def covering(self, periods: float) -> int:
        return min(int(self.spans.searchsorted(periods)) + 1, len(self.blocks))

    def totals(self, sums: CellSums, window: int, weights: Floats | None = None) -> Totals:
        """Summed under `weights`, if there are any, and counted within the window."""
        if weights is None:
            return sums.between(self.first_keys[window - 1], self._end - 1)
        factors = np.zeros((2, len(self._edges)))
        factors[0, -2:0:-1], factors[1, -1 - window : -1] = weights, 1.0
        totals = sums.weighted(self._edges, factors)
        # A class counts in full however little weight it has, so it must be in the window.
        return totals.where(totals.sums[3] > 0) if self.metric.cells == "classes" else totals

    def supported(
        self, sums: CellSums, window: int, weights: Floats | None, enough: float
    ) -> tuple[int, Totals]:
        """Reach further back, if the window is too short for the metric to mean anything."""
        totals = self.totals(sums, window, weights)
        while support_of(self.metric, totals) < enough and window < len(self.blocks):
            totals = self.totals(sums, window := self.covering(2 * self.spans[window - 1]))
        return window, totals

    def measure(
        self, sums: CellSums, window: int, weights: Floats | None, enough: float, out: Record
    ) -> Influence:
        """Fill in one model's MEASURE, and give its new influence function."""
        metric, (used, totals) = self.metric, self.supported(sums, window, weights, enough)
        influence = influence_at(metric, totals, int(self.first_keys[used - 1]))
        value = evaluated(metric, totals)[0] if metric.cells == "classes" else influence.value
        out["value"], out["samples"] = math.sqrt(value) if metric.root else value, totals.samples
        out["window"] = self.spans[min(used, self.held(sums)) - 1]
        if metric.is_mean:
            return influence
        if math.isfinite(metric.most - metric.least):
            # What had to be fetched from before the rule's window says little of the present.
            present = totals if used == window else self.totals(sums, window)
            out["slack"] = _UNSEEN / max(support_of(metric, present), 1)
        if influence.support < ENOUGH_SUPPORT:
            used, totals = self.supported(sums, used, None, ENOUGH_SUPPORT)
            influence = influence_at(metric, totals, int(self.first_keys[used - 1]))
        out["low_support"] = influence.support < ENOUGH_SUPPORT
        if influence.support and metric.support:
            out["wait"] = ENOUGH_SUPPORT * influence.samples / influence.support
        return influence

    def held(self, sums: CellSums) -> int:
        """The window that holds all of them."""
        oldest = sums.keys.min(initial=self._end)
        return min(int(np.count_nonzero(self.first_keys > oldest)) + 1, len(self.blocks))

    def newest(self, sums: CellSums, window: int) -> CellSums:
        whole = window == len(self.blocks)
        return sums if whole else sums.where(sums.keys >= self.first_keys[window - 1])

    def undistorted(self, sums: CellSums, window: int, weights: Floats, values: Record) -> int:
        """How many blocks are worth keeping. `values` summarises each one's samples."""
        if self.metric.cells == "classes":
            return self._without_lapsed(sums, values)
        kept = self._unmixed(sums, window, weights, values) if self.metric.mixes_badly else None
        return kept or self._dry_spell(sums, values) or len(self.blocks)

    def _unmixed(self, sums: CellSums, window: int, weights: Floats, values: Record) -> int | None:
        """The newest blocks, if mixing older ones in is what makes the metric what it is.

        Two stretches with the same AUC but scores on different scales have a lower AUC together,
        and scores that were too high once hide that they are too low now.
        """
        whole, kept = evaluated(self.metric, self.totals(sums, window, weights))[0], None
        variance = 0.0
        while window and support_of(self.metric, part := self.totals(sums, window)) >= _TELLING:
            newer = evaluated(self.metric, part)[0]
            own = values["squares"][:window].sum() / values["weight"][:window].sum()
            variance = max(variance, own)
            error = _DISTORTED * math.sqrt(variance / part.samples)
            if not math.isnan(newer) and not abs(newer - whole) <= error:
                whole, kept = newer, window
            window = min(self.covering(self.spans[window - 1] / 4), window - 1)
        return kept

    def _without_lapsed(self, sums: CellSums, values: Record) -> int:
        """The blocks since a class stopped occurring, which would count as much as any other."""
        everything, oldest = len(self.blocks), self.first_keys[-1]
        totals = self.totals(sums, everything)
        classes, _, counts = totals.counted
        inside = (sums.keys >= oldest) & (sums.keys < self._end)
        latest = np.full(len(classes), oldest)
        np.maximum.at(latest, classes.searchsorted(sums.cells[inside]), sums.keys[inside])
        absent = (-self.first_keys).searchsorted(-latest)  # blocks, for each class
        since = np.append(0, values["count"].cumsum())[absent]
        missed = counts * since / (totals.samples - since) >= _TELLING
        lapsed = missed | ((counts < RARE_CLASS) & (since >= max(LONG, _TELLING * len(classes))))
        if not lapsed.any():
            return everything
        kept = int(absent[lapsed].min())
        enough = support_of(self.metric, self.totals(sums, kept)) >= ENOUGH_SUPPORT
        return kept if enough else everything  # one class alone is not enough

    def _dry_spell(self, sums: CellSums, values: Record) -> int | None:
        """The blocks since a model stopped flagging. Its values cannot show that it has."""
        if not self.metric.can_be_dodged:
            return None
        whole, counts = self.totals(sums, len(self.blocks)), values["count"].cumsum()
        if not (flags := support_of(self.metric, whole)):
            return None
        # One that only ever flagged a few would never have that many due.
        wait = min(_TELLING * whole.samples / flags, max(whole.samples / 2, LONG))
        dry = max(int(counts.searchsorted(wait)) + 1, self.covering(PATIENCE))
        stopped = dry < len(counts) and not support_of(self.metric, self.totals(sums, dry))
        return dry if stopped else None


@np.errstate(all="ignore")
def reviewed(metric_state: MetricState, state: State, aside: list[int]) -> MetricState:
    """With new influence functions. This also fills in each model's MEASURE."""
    metric_state, header = tidied(metric_state, state, aside), state.header[0]
    metric, sums, measures = metric_state.metric, metric_state.sums, state.measures
    past, own = Past(metric, state), own_series(state)
    estimates, samples = state.series["estimate"][own], int(header["samples"])
    if header["pooled"]:
        weights = shared_weights(state, past.blocks["periods"], by_all=metric.shares_window)
        windows = median_windows(weights, past.spans).tolist()
        moved = abs(estimates["value"] - measures["seen"]) > _DISTORTED * measures["leeway"]
        if moved.any() or samples // LONG > measures[0]["reviewed"] // LONG:
            values = state.summaries[past.blocks["slot"], own[:, None]]
            kept = list(map(past.undistorted, sums, windows, weights, values))
            kept = [min(kept)] * len(kept) if metric.shares_window else kept
            sums = tuple(map(past.newest, sums, kept))
        # A model with less of the traffic must not reach further back than its rivals for that.
        traffic = state.models["recent_scored"] / state.models["recent_scored"].max()
        enough = np.fmax(traffic * ENOUGH_SUPPORT * (not metric.is_mean), 1).tolist()
        influences = tuple(map(past.measure, sums, windows, weights, enough, measures))
    else:  # such a rule promises the very metric of its window
        influences = tuple(
            past.measure(each, past.covering(periods), None, 0, measure)
            for each, periods, measure in zip(sums, estimates["window"], measures, strict=True)
        )
    measures["forfeit"] = False
    for model in np.flatnonzero(np.isnan(measures["value"])) if metric.can_be_dodged else ():
        window = past.held(sums[model])
        rivals = max(support_of(metric, past.totals(each, window)) for each in sums)
        measures["forfeit"][model] = len(sums[model].keys) and rivals >= 2 * _TELLING
    measures["seen"], measures["leeway"] = estimates["value"], _LEEWAY * estimates["noise"]
    hurried = header["pooled"] and header["period_size"] and header["periods"] > LONG
    measures["reviewed"], measures["due"] = samples, samples + _STRIDE if hurried else 0
    return metric_state._replace(sums=sums, influences=influences)
