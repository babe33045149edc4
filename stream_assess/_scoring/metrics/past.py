"""How far back a metric reaches: the rule's window, adjusted where that would mislead."""

import math

import numpy as np

from ..._kernels.state import State
from .cell_sums import CellSums, Totals
from .formulas import Metric
from .influence import RARE_CLASS, Influence, evaluated, support_of
from .metric_state import ENOUGH_SUPPORT, blocks_in_view

_TELLING_SUPPORT = 40  # for a shorter window to overrule a longer one
_DRY_PERIODS, _DRY_FLAGS = 18, 50  # that must both be missed, for a model to have stopped flagging
_DRY_SHARE = 0.75  # of its window, which will do in place of those flags
_CHANCE_EXCESS = 5.0  # standard errors, more than chance adds to the calibration of few samples
_FEWEST_TO_CALIBRATE = 200  # samples
_MISSED = 50  # samples of a class that were due and did not come, for it to have lapsed
_STRAY_WAIT, _STRAY_WAIT_A_CLASS = 1000, 50  # samples of any class, likewise, if it was always rare


class Past:
    """One model's history, by the number of its newest blocks."""

    def __init__(self, metric: Metric, sums: CellSums, state: State, model: int) -> None:
        series = model * (model + 3) // 2
        self.metric, self.sums, self.estimate = metric, sums, state.series[series]["estimate"]
        self.blocks, self.last_key = blocks_in_view(state)[::-1], state.header[0]["open_key"] - 1
        self.spans = self.blocks["periods"].cumsum()
        self.values = state.summaries[self.blocks["slot"], series]

    def covering(self, periods: float) -> int:
        return min(int(self.spans.searchsorted(periods)) + 1, len(self.blocks))

    def first_key(self, blocks: int) -> int:
        return int(self.blocks[blocks - 1]["first_key"])

    def totals(self, blocks: int) -> Totals:
        return self.sums.between(self.first_key(blocks), self.last_key)

    def level(self, blocks: int) -> float:
        """The mean of the samples' values."""
        weights = self.values["weight"][:blocks]
        return float(weights @ self.values["mean"][:blocks] / weights.sum())

    def window(self, *, pooled: bool) -> tuple[int, Totals]:
        """The blocks that the rule has chosen, as far as a metric can rest on them."""
        blocks = self.covering(self.estimate["window"])
        found = self.supported(blocks, self.totals(blocks))
        if pooled and self.metric.cancels:
            return self.uncancelled(*found)
        if pooled and self.metric.cells == "classes":
            return self.without_lapsed(*found)
        return self.unmixed(*found) if self.metric.mixes_badly and pooled else found

    def supported(self, blocks: int, totals: Totals) -> tuple[int, Totals]:
        """Reach further back, if the window is too short for the metric to mean anything."""
        while support_of(self.metric, totals) < ENOUGH_SUPPORT and blocks < len(self.blocks):
            totals = self.totals(blocks := self.covering(2 * self.spans[blocks - 1]))
        return blocks, totals

    def unmixed(self, blocks: int, totals: Totals) -> tuple[int, Totals]:
        """Reach less far, if mixing older samples in is what makes the metric what it is.

        Two stretches with the same AUC but scores on different scales have a lower AUC together.
        """
        offset = evaluated(self.metric, totals)[0] - self.level(blocks)
        shorter, support = blocks, support_of(self.metric, totals)
        while support > 2 * _TELLING_SUPPORT and shorter > 1:
            shorter = min(self.covering(self.spans[shorter - 1] / 4), shorter - 1)
            support = support_of(self.metric, part := self.totals(shorter))
            if support < _TELLING_SUPPORT:
                break
            own = evaluated(self.metric, part)[0] - self.level(shorter)
            values = self.values[:shorter]
            error = math.sqrt(values["squares"].sum() / values["weight"].sum() / part.samples)
            if abs(own - offset) > error:
                blocks, totals, offset = shorter, part, own
        return blocks, totals

    def uncancelled(self, blocks: int, totals: Totals) -> tuple[int, Totals]:
        """Reach less far, if scores that were too high once hide that they are too low now.

        Or if an old score that was no probability leaves the metric undefined.
        """
        values, shorter = self.values[:blocks], blocks
        variance = values["squares"].sum() / values["weight"].sum()
        while shorter > 1:
            shorter = min(self.covering(self.spans[shorter - 1] / 2), shorter - 1)
            if (size := (part := self.totals(shorter)).samples) < _FEWEST_TO_CALIBRATE:
                break
            newer, whole = evaluated(self.metric, part)[0], evaluated(self.metric, totals)[0]
            cleared = math.isnan(whole) and not math.isnan(newer)
            if cleared or newer - whole > _CHANCE_EXCESS * math.sqrt(variance / size):
                blocks, totals = shorter, part
        return blocks, totals

    def without_lapsed(self, blocks: int, totals: Totals) -> tuple[int, Totals]:
        """Reach less far, if a class has stopped occurring. It would count as much as any other."""
        classes, _, counts = totals.counted
        keys, cells, _ = self.sums
        inside = (keys >= self.first_key(blocks)) & (keys <= self.last_key)
        latest = np.full(len(classes), self.first_key(blocks))
        np.maximum.at(latest, classes.searchsorted(cells[inside]), keys[inside])
        absent = (-self.blocks["first_key"]).searchsorted(-latest)  # blocks, for each class
        since = np.append(0, self.values["count"].cumsum())[absent]
        missed = counts * since / (totals.samples - since) >= _MISSED
        wait = max(_STRAY_WAIT, _STRAY_WAIT_A_CLASS * len(classes))
        lapsed = missed | ((counts < RARE_CLASS) & (since >= wait))
        if not lapsed.any():
            return blocks, totals
        part = self.totals(shorter := int(absent[lapsed].min()))
        enough = support_of(self.metric, part) >= ENOUGH_SUPPORT  # which one class alone is not
        return (shorter, part) if enough else (blocks, totals)

    def dry_spell(self, influence: Influence) -> int:
        """The blocks in which a model must have flagged nothing to be taken to have stopped."""
        marks = _DRY_FLAGS * influence.samples / influence.support, _DRY_SHARE * influence.samples
        due, most, least = self.values["count"].cumsum().searchsorted((*marks, _STRAY_WAIT))
        # One that only ever flagged a few would never have that many due. Its share of the window
        # is rounded down, or it would mostly take in the oldest block, which holds those few.
        needed = int(min(due + 1, max(most, least + 1)))
        return min(max(self.covering(_DRY_PERIODS), needed), len(self.blocks))
