"""Working a metric out at a close, over the window that the rule has chosen for its values."""

import math
from typing import Any

import numpy as np

from ..._kernels.layout import Records
from ..._kernels.state import State
from .cell_sums import Totals
from .influence import (
    NO_INFLUENCE,
    Influence,
    divisor_of,
    evaluated,
    influence_at,
    scale_of,
    support_of,
)
from .metric_state import ENOUGH_SUPPORT, MOST_FRESH, MetricState, tidied
from .past import Past

_LEEWAY = 3.0  # standard errors that an estimate may move before its influence function is renewed
_STALE_SHARE = 0.5  # of an influence function's samples that may pass before then
_MOST_WHILE_SUPPORT_IS_LOW = 64  # samples, likewise
_MOST_WHILE_BLIND = 500  # likewise, if values cannot show a class come or go, or errors cancel
_REACH = 0.4  # of the metric's scale, beyond which an influence function is no guide
_FORFEIT_SUPPORT = 100  # that a rival must gather while the champion's metric is undefined
_OTHER_TIMES = 1.3  # times more or fewer positives or flags
_UNSEEN = 3.0  # contrary samples that an interval allows for


@np.errstate(all="ignore")
def reviewed(
    metric_state: MetricState, state: State, aside: list[int]
) -> tuple[MetricState, Records]:
    """New influence functions, and each model's MEASURE."""
    metric_state, measures = tidied(metric_state, state, aside), np.zeros_like(state.measures)
    pasts = [
        Past(metric_state.metric, sums, state, model)
        for model, sums in enumerate(metric_state.sums)
    ]
    header = state.header[0]
    windows = [past.window(pooled=header["pooled"]) for past in pasts]
    if metric_state.metric.shares_window and header["pooled"]:
        used = min(blocks for blocks, _ in windows)
        windows = [past.supported(used, past.totals(used)) for past in pasts]
    if header["pooled"] and metric_state.metric.support:
        starts = map(_start_of_other_times, pasts, windows, metric_state.influences)
        metric_state = metric_state._replace(floor=max(metric_state.floor, *starts))
    influences = [
        _measure(past, *window, header, metric_state.floor, measure)
        for past, window, measure in zip(pasts, windows, measures, strict=True)
    ]
    for past, measure in zip(pasts, measures, strict=True):
        if (
            metric_state.metric.can_be_dodged
            and math.isnan(measure["exact"])
            and len(past.sums.keys)
        ):
            since = max(past.sums.keys.min(), past.first_key(len(past.blocks)))
            theirs = (rival.sums.between(since, rival.last_key) for rival in pasts)
            most = max(support_of(metric_state.metric, totals) for totals in theirs)
            measure["forfeit"] = most >= _FORFEIT_SUPPORT
    return metric_state._replace(
        sums=tuple(p.sums for p in pasts), influences=tuple(influences)
    ), measures


def _start_of_other_times(past: Past, window: tuple[int, Totals], before: Influence) -> int:
    """Where a newly cut window begins, if positives or flags are far rarer or commoner in it.

    The other models' slopes then probably misjudge samples too, and must not pass for a gap.
    """
    used, totals = window
    if before.support < ENOUGH_SUPPORT or past.first_key(used) <= before.since:
        return NO_INFLUENCE.since
    ratio = divisor_of(past.metric, totals) / before.divisor
    changed = ratio > _OTHER_TIMES or ratio < 1 / _OTHER_TIMES
    return past.first_key(used) if changed else NO_INFLUENCE.since


def _measure(
    past: Past, used: int, totals: Totals, header: Any, floor: int, measure: Any
) -> Influence:
    """Fill in one model's measure, and give its new influence function."""
    metric, estimate, patience = past.metric, past.estimate, float(MOST_FRESH)
    influence = influence_at(metric, totals, past.first_key(used))
    if metric.can_be_dodged and header["pooled"] and influence.support:
        # Once it flags nothing its values never change, so the rule would keep the old metric.
        recent = past.totals(dry := past.dry_spell(influence))
        patience = min(patience, _STALE_SHARE * recent.samples or patience)
        if recent.samples and not support_of(metric, recent):
            past.sums = past.sums.where(past.sums.keys >= past.first_key(dry))
            totals, influence = recent, influence_at(metric, recent, influence.since)

    measure["seen"] = estimate["value"]
    measure["level"] = past.level(used) if header["pooled"] else estimate["value"]
    window = past.covering(estimate["window"])  # which other rules promise the very metric of
    chosen = totals if header["pooled"] or used == window else past.totals(window)
    same = chosen is totals and metric.cells != "classes"
    measure["exact"] = influence.value if same else evaluated(metric, chosen)[0]
    reach = math.inf if metric.is_mean else _REACH * scale_of(metric, measure["exact"])
    measure["reach"] = reach if abs(measure["level"] - measure["exact"]) <= reach else 0.0
    if influence.since < floor:
        newer = influence_at(metric, past.sums.between(floor, past.last_key), floor)
        influence = newer if newer.support >= ENOUGH_SUPPORT else influence
    if influence.support and metric.support:
        measure["wait"] = ENOUGH_SUPPORT * influence.samples / influence.support
    unsettled = influence.support < ENOUGH_SUPPORT or influence.since < floor
    measure["low_support"] = unsettled and not metric.is_mean
    if math.isfinite(metric.most - metric.least) and not metric.is_mean:
        # What had to be fetched from before the rule's window says little of the present.
        present = past.totals(window) if used > window else totals
        measure["slack"] = _UNSEEN / max(support_of(metric, present), 1)
        if used > window:
            patience = min(
                patience, max(_MOST_WHILE_SUPPORT_IS_LOW, _STALE_SHARE * present.samples)
            )
    if metric.cells == "classes" or metric.cancels:
        patience = min(patience, max(_MOST_WHILE_BLIND, len(past.sums.keys) // 10))
    measure["leeway"], measure["reviewed"] = _LEEWAY * estimate["noise"], header["samples"]
    measure["start"] = header["periods"] - estimate["window"]
    if measure["low_support"] or (measure["reach"] == 0 and measure["level"] != measure["exact"]):
        patience = min(patience, _MOST_WHILE_SUPPORT_IS_LOW)
    measure["due"] = header["samples"] + min(_STALE_SHARE * influence.samples, patience)
    return influence
