"""The default rule for quantiles: taking values in, and reading any level out."""

import math

from ..jit import inlined, kernel
from ..layout import LARGEST_LOSS, Floats, Record
from .anchors import say_of, score_anchors, set_bounds, snapped, within_reason
from .digest import MOST_SETTLED, add_digest, add_point, find_quantiles, settle
from .paces import follow_paces, score_paces
from .state import (
    ABOVE,
    ANCHOR_COUNT,
    ANCHORS,
    BELOW,
    EXPERTS,
    FINITE,
    KINDS,
    MEMORIES,
    RECENT,
    RECENT_SHAPE,
    TAIL_MEMORIES,
    UNSHOWN,
    WHOLE_SHAPE,
    TrackerState,
)

# A digest is put in order once what waits weighs this much, or this share of the whole.
_MOST_WAITING, _MOST_STALE = 32.0, 1 / 16
_FEW_POINTS = 32
_FARTHEST_SHAPE = 1e12  # in spreads
_RECORD_FADE = 0.98
_LEAP, _BULK = 30.0, 4  # in spreads, and the samples that it takes to show one
_MOST_DEFICIT = 12.0  # so that a memory can regain the lead, which chance alone seldom gives it


@inlined
def _settle(state: TrackerState, index: int, fade: float) -> None:
    settle(state.digests[index], fade, state.digests[-2], state.digests[-1])


@inlined
def take_value(state: TrackerState, value: float) -> None:
    if state.digests[UNSHOWN]["length"] >= 2 * MOST_SETTLED:
        _settle(state, UNSHOWN, 1.0)
    add_point(state.digests[UNSHOWN], value, 1.0, 0)


@inlined
def take_any_value(state: TrackerState, value: float) -> None:
    """One that may be infinite, which the stage holds as ±LARGEST_LOSS."""
    if abs(value) < LARGEST_LOSS:
        take_value(state, value)
    else:
        state.track[0]["new_kinds"][ABOVE if value > 0 else BELOW] += 1


@kernel
def _count_kinds(track: Record, finite: float) -> None:
    """Judge each memory by how well it foretold the infinite values, and add them to it."""
    new, deficits = track["new_kinds"], track["deficits"]
    begun = track["kinds"][0, BELOW] + track["kinds"][0, ABOVE] > 0
    if not begun and new[BELOW] + new[ABOVE] == 0:
        return
    new[FINITE], least = finite, math.inf
    for memory in range(len(deficits)):
        counts = track["kinds"][memory]
        if not begun:
            counts[FINITE] = min(track["count"], TAIL_MEMORIES[memory])
            deficits[memory] = _MOST_DEFICIT if memory else 0.0
        total = counts[BELOW] + counts[FINITE] + counts[ABOVE]
        fade = math.exp(-(new[BELOW] + finite + new[ABOVE]) / TAIL_MEMORIES[memory])
        for kind in range(KINDS):  # by Krichevsky and Trofimov's estimate
            deficits[memory] -= new[kind] * math.log((counts[kind] + 0.5) / (total + KINDS / 2))
            counts[kind] = counts[kind] * fade + new[kind]
        least = min(least, deficits[memory])
    for memory in range(len(deficits)):
        deficits[memory] = min(deficits[memory] - least, _MOST_DEFICIT)
    new[BELOW] = new[ABOVE] = 0.0


@kernel
def _tell(state: TrackerState, expert: int, centre: float, spread: float, urgent: bool) -> None:
    """Give an expert the news, less a centre and over a spread."""
    digest, news = state.digests[expert], state.digests[UNSHOWN]
    farthest = _FARTHEST_SHAPE if expert >= RECENT_SHAPE else math.inf
    add_digest(digest, news, centre, 1 / spread, farthest)
    stale = digest["waiting"] >= min(_MOST_WAITING, _MOST_STALE * digest["total"])
    if urgent or stale or digest["length"] > MOST_SETTLED:
        _settle(state, expert, math.exp(-digest["waiting"] / MEMORIES[expert]))
        find_quantiles(digest, ANCHORS, digest["quantiles"])


@inlined
def _note_records(track: Record, recent: Record, news: Record) -> bool:
    """Count, and say, whether the news lies beyond all recent values."""
    known, least, most = (
        recent["settled"] > 0,
        news["values"][0],
        news["values"][news["settled"] - 1],
    )
    lower = known and least < recent["values"][0]
    higher = known and most > recent["values"][recent["settled"] - 1]
    track["extremes"][0] = min(track["extremes"][0], least)
    track["extremes"][1] = max(track["extremes"][1], most)
    track["records"][0] = track["records"][0] * _RECORD_FADE + lower
    track["records"][1] = track["records"][1] * _RECORD_FADE + higher
    return bool(lower or higher)


@inlined
def _has_leapt(then: Record, now: Record, news: Record, horizon: int) -> bool:
    """Whether the news shows a vast change since an outlook, which is no part of the shape."""
    farthest, beyond = _LEAP * math.sqrt(horizon) * then["spread"], 0.0
    for index in range(news["settled"]):
        beyond += news["weights"][index] * (abs(news["values"][index] - then["centre"]) > farthest)
    return bool(beyond >= max(_BULK, news["total"] / 2) or now["spread"] > _LEAP * then["spread"])


@inlined
def _opinion(state: TrackerState, expert: int, quantile: float) -> float:
    now = state.outlooks[0]
    return float(now["centre"] + now["spread"] * quantile if expert >= RECENT_SHAPE else quantile)


@inlined
def _speaker(state: TrackerState, expert: int) -> int:
    """Until there is a shape to speak from, the plain values stand in."""
    return expert if state.digests[expert]["settled"] else RECENT


@kernel
def show_values(state: TrackerState, due: int) -> None:
    """Learn from the values since the last close. `due` is the outlook that was served, or −1."""
    track, now, news = state.track[0], state.outlooks[0], state.digests[UNSHOWN]
    _count_kinds(track, news["total"] + news["waiting"])
    if news["length"] == 0:
        return
    _settle(state, UNSHOWN, 1.0)
    then, horizon = state.outlooks[max(due, 0)], state.header[0]["horizon"]
    if due >= 0 and then["spread"] > 0:
        gains = state.digests[-1]["values"][: (ANCHOR_COUNT + 1) * EXPERTS]
        score_anchors(track, then, news, horizon, gains)
        score_paces(track, then, news, horizon)
        if not _has_leapt(then, now, news, horizon):
            _tell(state, RECENT_SHAPE, then["centre"], then["spread"], False)
            _tell(state, WHOLE_SHAPE, then["centre"], then["spread"], False)
    # Values are snapped to the recent ones, so these must not lack one that matters.
    urgent = _note_records(track, state.digests[RECENT], news)
    urgent |= state.digests[RECENT]["settled"] < _FEW_POINTS
    for expert in range(RECENT_SHAPE):
        _tell(state, expert, 0.0, 1.0, urgent and expert == RECENT)
    follow_paces(track, now, news, horizon)
    for expert in range(EXPERTS):
        speaker = _speaker(state, expert)
        for anchor in range(ANCHOR_COUNT):
            quantile = state.digests[speaker]["quantiles"][anchor]
            now["opinions"][expert, anchor] = _opinion(state, speaker, quantile)
    set_bounds(state)
    track["closes"] += 1
    track["count"] += news["total"]
    news["settled"] = news["length"] = 0
    news["total"] = 0.0


@inlined
def _between(state: TrackerState, level: Floats, high: int, out: Floats) -> float:
    """Between two anchors, it rises as their experts say it does."""
    track, now, low = state.track[0], state.outlooks[0], high - 1
    risen = rise = 0.0
    for expert in range(EXPERTS):
        speaker, opinions = _speaker(state, expert), now["opinions"][expert]
        find_quantiles(state.digests[speaker], level, out)
        say = say_of(track, low, expert) + say_of(track, high, expert)
        risen += say * (_opinion(state, speaker, out[0]) - opinions[low])
        rise += say * (opinions[high] - opinions[low])
    least, most, share = now["bounds"][low], now["bounds"][high], risen / rise if rise > 0 else 0.0
    return float(min(max(snapped(state, least + share * (most - least)), least), most))


@inlined
def _beyond(state: TrackerState, level: Floats, anchor: int, out: Floats) -> float:
    """Past the last anchor, only the longest memory of the shape has seen enough."""
    now, speaker = state.outlooks[0], _speaker(state, WHOLE_SHAPE)
    find_quantiles(state.digests[speaker], level, out)
    last, extremes = now["bounds"][anchor], state.track[0]["extremes"]
    value = last + _opinion(state, speaker, out[0]) - now["opinions"][WHOLE_SHAPE, anchor]
    value = snapped(state, within_reason(state, value, min(abs(extremes[0]), abs(extremes[1]))))
    return float(max(value, last) if anchor else min(value, last))


@kernel
def read_level(state: TrackerState, level: Floats, out: Floats) -> None:
    """The quantile at one level."""
    high = 0
    while high < ANCHOR_COUNT - 1 and ANCHORS[high] < level[0]:
        high += 1
    if ANCHORS[high] == level[0]:
        out[0] = state.outlooks[0]["bounds"][high]
    elif high and ANCHORS[high] > level[0]:
        out[0] = _between(state, level, high, out)
    else:
        out[0] = _beyond(state, level, high, out)
