"""Each anchor's quantile: the experts' opinions pooled by track record, then held to its misses."""

import math

import numpy as np

from ..experts import reward, share_out
from ..jit import inlined, kernel, vectorised
from ..layout import Floats, Record
from .digest import nearest_point
from .state import ANCHOR_COUNT, ANCHORS, EXPERTS, MEDIAN, NEWEST, RECENT, TrackerState

_LOG_ODDS = np.log(ANCHORS / (1 - ANCHORS))
_RATE = 0.1  # for an anchor's own gains, and again for their mean over all anchors
_FIXED_SHARE = 1e-4
_IGNORED = 1e-3  # trust below this counts for nothing
_DISSENT = 10.0  # times the leading opinion's distance from the centre; one may be vastly outdated
# Judging an opinion partly by its direction alone lets trust settle on a mix of experts.
_BY_DIRECTION = 0.75
_FARTHEST = 30.0  # in units; an opinion further out is judged as if it were here
_LEAST_UNIT = 0.5  # in spreads
# The correction, in units for each standard error of excess misses beyond the first.
_CORRECTION, _MOST_CORRECTION = 0.1, 3.0
_MOST_COUNTED = 100.0  # samples of a period; with more, the correction would overshoot
_EXCESS_MEMORY = 16384.0
_CENTRAL, _DISPERSION_MEMORY = 2, 50.0  # anchors to each side of the median, and periods
_TRENDING = 1.5  # recent records


@vectorised
def _overshoot(news: Record, bound: float) -> float:
    total = 0.0
    for index in range(news["settled"]):
        total += news["weights"][index] * max(news["values"][index] - bound, 0.0)
    return total


@vectorised
def _surplus(news: Record, bound: float, due: float) -> tuple[float, float]:
    """The misses beyond those due, if values on the bound do not count, and if they do."""
    above = reached = -due
    for index in range(news["settled"]):
        above += news["weights"][index] * (news["values"][index] > bound)
        reached += news["weights"][index] * (news["values"][index] >= bound)
    return above, reached


@kernel
def score_anchors(track: Record, then: Record, news: Record, horizon: int, gains: Floats) -> None:
    """Judge an earlier outlook by its pinball loss and its misses. It works in `gains`."""
    counted = min(1.0, _MOST_COUNTED / horizon / news["total"])
    fade, shared = 1 - counted * news["total"] / _EXCESS_MEMORY, gains[-EXPERTS:]
    track["excess_count"] = track["excess_count"] * fade + counted * news["total"]
    for expert in range(EXPERTS):
        shared[expert] = 0.0
    dispersion = 0.0
    for anchor in range(ANCHOR_COUNT):
        due, pooled = (1 - ANCHORS[anchor]) * news["total"], then["pooled"][anchor]
        least, most = _surplus(news, then["bounds"][anchor], due)
        excess = track["excess"][anchor] * fade
        track["excess"][anchor] = min(max(0.0, excess + counted * least), excess + counted * most)
        upward, downward = _surplus(news, pooled, due)
        if abs(anchor - MEDIAN) <= _CENTRAL:
            surplus = max(upward, 0.0) + min(downward, 0.0)
            dispersion += surplus**2 / (due * ANCHORS[anchor]) / (2 * _CENTRAL + 1)
        missed = _overshoot(news, pooled)
        for expert in range(EXPERTS):
            opinion = then["opinions"][expert, anchor]
            step = opinion - pooled
            saved = missed - _overshoot(news, opinion) - due * step
            saved += _BY_DIRECTION * (step * (upward if step > 0 else downward) - saved)
            gain = saved / max(then["unit"][anchor], abs(step) / _FARTHEST, 1e-300)
            gains[anchor * EXPERTS + expert] = gain
            shared[expert] += gain / ANCHOR_COUNT
    # Samples that miss together, period by period, teach less than their number suggests.
    rate = _RATE / math.sqrt(horizon) / max(track["dispersion"], 1.0)
    track["dispersion"] += (dispersion - track["dispersion"]) / _DISPERSION_MEMORY
    for anchor in range(ANCHOR_COUNT):
        expert_weights = track["expert_weights"][anchor]
        for expert in range(EXPERTS):
            expert_weights[expert] *= reward(
                rate * (gains[anchor * EXPERTS + expert] + shared[expert])
            )
        share_out(expert_weights, EXPERTS, _FIXED_SHARE)


@inlined
def say_of(track: Record, anchor: int, expert: int) -> float:
    return float(max(track["expert_weights"][anchor, expert] - _IGNORED, 0.0))


@inlined
def _pooled(track: Record, now: Record, anchor: int) -> float:
    """The mean of the opinions by trust, with each held near the most trusted."""
    leader, expert_weights = 0, track["expert_weights"][anchor]
    for expert in range(EXPERTS):
        leader = expert if expert_weights[expert] > expert_weights[leader] else leader
    lead: float = now["opinions"][leader, anchor]
    reach, total, say = _DISSENT * max(abs(lead - now["centre"]), now["spread"]), 0.0, 0.0
    for expert in range(EXPERTS):
        dissent = min(max(now["opinions"][expert, anchor] - lead, -reach), reach)
        total += say_of(track, anchor, expert) * dissent
        say += say_of(track, anchor, expert)
    return lead + total / say


@kernel
def snapped(state: TrackerState, value: float) -> float:
    """The nearest recent value in its place, if that one recurs and no trend is passing it."""
    recent, records = state.digests[RECENT], state.track[0]["records"]
    index = nearest_point(recent, value)
    point: float = recent["values"][index]
    if not recent["tied"][index] or (value < point and index == 0 and records[0] > _TRENDING):
        return value
    passed = value > point and index == recent["settled"] - 1 and records[1] > _TRENDING
    return value if passed else point


@inlined
def within_reason(state: TrackerState, value: float, size: float) -> float:
    """Just after a vast change, a trend or an outdated spread can point anywhere.

    So a value may lie beyond all those seen only by their range. If they all have one sign, so
    must it, and at least half of this size.
    """
    track = state.track[0]
    least, most = track["extremes"][0], track["extremes"][1]
    reach = (most - least) * max(state.header[0]["horizon"] / (track["closes"] + 1), 1.0)
    low = size / 2 if least >= 0 else least - reach
    high = -size / 2 if most <= 0 else most + reach
    return float(min(max(value, low), high))


@kernel
def set_bounds(state: TrackerState) -> None:
    """From the present outlook's opinions, the rest of it."""
    track, now = state.track[0], state.outlooks[0]
    pooled, bounds = now["pooled"], now["bounds"]
    for anchor in range(ANCHOR_COUNT):
        pooled[anchor] = _pooled(track, now, anchor)
    for anchor in range(ANCHOR_COUNT):
        # The slope is taken toward the median, since further out it is less sure.
        low, high = anchor - (anchor >= MEDIAN), anchor + (anchor <= MEDIAN)
        slope = (pooled[high] - pooled[low]) / (_LOG_ODDS[high] - _LOG_ODDS[low])
        now["unit"][anchor] = max(slope, _LEAST_UNIT * now["spread"])
        level, excess = ANCHORS[anchor], track["excess"][anchor]
        errors = abs(excess) / math.sqrt(level * (1 - level) * track["excess_count"] + 1)
        units = min(_CORRECTION * max(errors - 1, 0.0), _MOST_CORRECTION)
        bound = pooled[anchor] + (units if excess > 0 else -units) * now["unit"][anchor]
        size = min(abs(now["opinions"][NEWEST, anchor]), abs(now["opinions"][RECENT, anchor]))
        bounds[anchor] = snapped(state, within_reason(state, bound, size))
    for step in range(1, MEDIAN + 1):
        bounds[MEDIAN + step] = max(bounds[MEDIAN + step], bounds[MEDIAN + step - 1])
        bounds[MEDIAN - step] = min(bounds[MEDIAN - step], bounds[MEDIAN - step + 1])
