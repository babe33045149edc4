"""Working a metric out at a close, over the window that the rule has chosen for its values."""

import math
from typing import Any

import numpy as np

from ..._kernels.layout import Records, State
from .cell_sums import CellSums, Totals
from .formulas import Metric
from .gauge import ENOUGH_SUPPORT, MOST_FRESH, Gauge, blocks_in_view, tidied
from .tangents import (
    NO_TANGENT,
    RARE_CLASS,
    Tangent,
    divisor_of,
    evaluated,
    scale_of,
    support_of,
    tangent_at,
)

_LEEWAY = 3.0  # standard errors that an estimate may move before its tangent is renewed
_STALE_SHARE = 0.5  # of a tangent's samples that may pass before then
_MOST_WHILE_SHAKY = 64  # samples, likewise
_MOST_WHILE_BLIND = 500  # likewise, if values cannot show a class come or go, or errors cancel
_REACH = 0.4  # of the metric's scale, beyond which a tangent is no guide
_TELLING_SUPPORT = 40  # for a shorter window to overrule a longer one
_DRY_PERIODS, _DRY_FLAGS = 18, 50  # that must both be missed, for a model to have stopped flagging
_DRY_SHARE = 0.75  # of its window, which will do in place of those flags
_CHANCE_EXCESS = 5.0  # standard errors, more than chance adds to the calibration of few samples
_FEWEST_TO_CALIBRATE = 200  # samples
_MISSED = 50  # samples of a class that were due and did not come, for it to have lapsed
_STRAY_WAIT, _STRAY_WAIT_A_CLASS = 1000, 50  # samples of any class, likewise, if it was always rare
_FORFEIT_SUPPORT = 100  # that a rival must gather while the champion's metric is undefined
_OTHER_TIMES = 1.3  # times more or fewer positives or flags
_UNSEEN = 3.0  # contrary samples that an interval allows for


class _Past:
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

    def dry_spell(self, tangent: Tangent) -> int:
        """The blocks in which a model must have flagged nothing to be taken to have stopped."""
        marks = _DRY_FLAGS * tangent.samples / tangent.support, _DRY_SHARE * tangent.samples
        due, most, least = self.values["count"].cumsum().searchsorted((*marks, _STRAY_WAIT))
        # One that only ever flagged a few would never have that many due. Its share of the window
        # is rounded down, or it would mostly take in the oldest block, which holds those few.
        needed = int(min(due + 1, max(most, least + 1)))
        return min(max(self.covering(_DRY_PERIODS), needed), len(self.blocks))


@np.errstate(all="ignore")
def reviewed(gauge: Gauge, state: State, aside: list[int]) -> tuple[Gauge, Records]:
    """New tangents, and each model's MEASURE."""
    gauge, measures = tidied(gauge, state, aside), np.zeros_like(state.measures)
    pasts = [_Past(gauge.metric, sums, state, model) for model, sums in enumerate(gauge.sums)]
    header = state.header[0]
    windows = [past.window(pooled=header["pooled"]) for past in pasts]
    if gauge.metric.shares_window and header["pooled"]:
        used = min(blocks for blocks, _ in windows)
        windows = [past.supported(used, past.totals(used)) for past in pasts]
    if header["pooled"] and gauge.metric.support:
        starts = map(_start_of_other_times, pasts, windows, gauge.tangents)
        gauge = gauge._replace(floor=max(gauge.floor, *starts))
    tangents = [
        _measure(past, *window, header, gauge.floor, measure)
        for past, window, measure in zip(pasts, windows, measures, strict=True)
    ]
    for past, measure in zip(pasts, measures, strict=True):
        if gauge.metric.can_be_dodged and math.isnan(measure["exact"]) and len(past.sums.keys):
            since = max(past.sums.keys.min(), past.first_key(len(past.blocks)))
            theirs = (rival.sums.between(since, rival.last_key) for rival in pasts)
            most = max(support_of(gauge.metric, totals) for totals in theirs)
            measure["forfeit"] = most >= _FORFEIT_SUPPORT
    return gauge._replace(sums=tuple(p.sums for p in pasts), tangents=tuple(tangents)), measures


def _start_of_other_times(past: _Past, window: tuple[int, Totals], before: Tangent) -> int:
    """Where a newly cut window begins, if positives or flags are far rarer or commoner in it.

    The other models' tangents then probably misjudge samples too, and must not pass for a gap.
    """
    used, totals = window
    if before.support < ENOUGH_SUPPORT or past.first_key(used) <= before.since:
        return NO_TANGENT.since
    ratio = divisor_of(past.metric, totals) / before.divisor
    return (
        past.first_key(used)
        if ratio > _OTHER_TIMES or ratio < 1 / _OTHER_TIMES
        else NO_TANGENT.since
    )


def _measure(
    past: _Past, used: int, totals: Totals, header: Any, floor: int, measure: Any
) -> Tangent:
    """Fill in one model's measure, and give its new tangent."""
    metric, estimate, patience = past.metric, past.estimate, float(MOST_FRESH)
    tangent = tangent_at(metric, totals, past.first_key(used))
    if metric.can_be_dodged and header["pooled"] and tangent.support:
        # Once it flags nothing its values never change, so the rule would keep the old metric.
        recent = past.totals(dry := past.dry_spell(tangent))
        patience = min(patience, _STALE_SHARE * recent.samples or patience)
        if recent.samples and not support_of(metric, recent):
            past.sums = past.sums.where(past.sums.keys >= past.first_key(dry))
            totals, tangent = recent, tangent_at(metric, recent, tangent.since)

    measure["seen"] = estimate["value"]
    measure["level"] = past.level(used) if header["pooled"] else estimate["value"]
    window = past.covering(estimate["window"])  # which other rules promise the very metric of
    chosen = totals if header["pooled"] or used == window else past.totals(window)
    same = chosen is totals and metric.cells != "classes"
    measure["exact"] = tangent.value if same else evaluated(metric, chosen)[0]
    reach = math.inf if metric.is_mean else _REACH * scale_of(metric, measure["exact"])
    measure["reach"] = reach if abs(measure["level"] - measure["exact"]) <= reach else 0.0
    if tangent.since < floor:
        newer = tangent_at(metric, past.sums.between(floor, past.last_key), floor)
        tangent = newer if newer.support >= ENOUGH_SUPPORT else tangent
    if tangent.support and metric.support:
        measure["wait"] = ENOUGH_SUPPORT * tangent.samples / tangent.support
    unsettled = tangent.support < ENOUGH_SUPPORT or tangent.since < floor
    measure["shaky"] = unsettled and not metric.is_mean
    if math.isfinite(metric.most - metric.least) and not metric.is_mean:
        # What had to be fetched from before the rule's window says little of the present.
        present = past.totals(window) if used > window else totals
        measure["slack"] = _UNSEEN / max(support_of(metric, present), 1)
        if used > window:
            patience = min(patience, max(_MOST_WHILE_SHAKY, _STALE_SHARE * present.samples))
    if metric.cells == "classes" or metric.cancels:
        patience = min(patience, max(_MOST_WHILE_BLIND, len(past.sums.keys) // 10))
    measure["leeway"], measure["reviewed"] = _LEEWAY * estimate["noise"], header["samples"]
    measure["start"] = header["periods"] - estimate["window"]
    if measure["shaky"] or (measure["reach"] == 0 and measure["level"] != measure["exact"]):
        patience = min(patience, _MOST_WHILE_SHAKY)
    measure["due"] = header["samples"] + min(_STALE_SHARE * tangent.samples, patience)
    return tangent
