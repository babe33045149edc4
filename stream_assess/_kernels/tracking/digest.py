"""A bounded summary of a distribution: weighted points in order, merged least in the tails.

This is the merging form of Dunning's t-digest, but equal values stay one exact point.
"""

import math

from ..jit import inlined, kernel, unsigned
from ..layout import Floats, Record
from .state import POINTS

# A merged point spans at most this share of sqrt(q(1 − q)), which leaves under 2π / it of them.
_COARSENESS = 0.05
_TAIL_COARSENESS = 0.7  # and at most this share of q(1 − q), which is less in the far tails
_NEGLIGIBLE = 1e-12  # the square of a share that may be merged even at the very end
MOST_SETTLED = POINTS // 2 - 1  # twice over, that leaves a place to mark the end
# So that one vast value moves no quantile that it does not reach:
_FADED = 1e-3  # a point this light is dropped
_FAR_OUT = 100.0  # one this many times the bulk's range from its neighbour is not merged
_NEIGHBOURS = 8  # and a point spreads no further to one side than so many others do to the other


@inlined
def _set_point(digest: Record, index: int, value: float, weight: float, tied: int) -> None:
    place = unsigned(index)
    digest["values"][place], digest["weights"][place], digest["tied"][place] = value, weight, tied


@inlined
def add_point(digest: Record, value: float, weight: float, tied: int) -> None:
    """Let a point wait. The digest must have room."""
    _set_point(digest, digest["length"], value, weight, tied)
    digest["length"] += 1
    digest["waiting"] += weight


@inlined
def add_digest(digest: Record, news: Record, centre: float, scale: float, farthest: float) -> None:
    """Likewise a settled digest's points, less a centre, scaled, and held within ±`farthest`."""
    start = digest["length"]
    for index in range(news["settled"]):
        value = min(max((news["values"][index] - centre) * scale, -farthest), farthest)
        _set_point(digest, start + index, value, news["weights"][index], news["tied"][index])
    digest["length"] += news["settled"]
    digest["waiting"] += news["total"]


@inlined
def _copy_points(source: Record, start: int, stop: int, out: Record) -> None:
    for index in range(stop - start):
        here = unsigned(start + index)
        _set_point(
            out, index, source["values"][here], source["weights"][here], source["tied"][here]
        )


@inlined
def _sort_waiting(digest: Record, out: Record) -> int:
    """Put the points that wait in `out`, in order and with no two equal. Returns their number."""
    start, stop = digest["settled"], digest["length"]
    values, weights = digest["values"][start:stop], digest["weights"][start:stop]
    ordered = True
    for index in range(len(values) - 1):
        ordered &= values[unsigned(index)] < values[unsigned(index + 1)]
    if ordered:
        _copy_points(digest, start, stop, out)
        return len(values)
    for index in range(len(values)):
        out["weights"][index] = 0.0
    for index in range(len(values)):
        # Counting the smaller values takes no branches, and at these lengths beats other sorts.
        value, rank = values[index], 0
        for other in range(len(values)):
            rank += values[other] < value
        equal = out["weights"][unsigned(rank)]
        tied = digest["tied"][unsigned(start + index)] | (equal > 0)
        _set_point(out, rank, value, equal + weights[index], tied)
    count = 0
    for index in range(len(values)):
        _set_point(out, count, out["values"][index], out["weights"][index], out["tied"][index])
        count += out["weights"][index] > 0
    return count


@kernel
def settle(digest: Record, fade: float, news: Record, merged: Record) -> None:
    """Fade the points that are in order, and merge in those that wait, working in the others."""
    fresh = _sort_waiting(digest, news)
    olds = digest["settled"] if fade * digest["total"] > _FADED**2 else 0  # or none would be left
    digest["values"][olds] = news["values"][fresh] = math.inf
    old, new, count, total = 0, 0, 0, 0.0
    while old + new < olds + fresh:
        here, there = unsigned(old), unsigned(new)
        mine, theirs = digest["values"][here], news["values"][there]
        if mine < theirs:
            weight, tied, old = fade * digest["weights"][here], digest["tied"][here] > 0, old + 1
        elif theirs < mine:
            weight, tied, new = news["weights"][there], news["tied"][there] > 0, new + 1
        else:
            weight, tied = fade * digest["weights"][here] + news["weights"][there], True
            old, new = old + 1, new + 1
        if weight > _FADED:
            _set_point(merged, count, min(mine, theirs), weight, tied)
            count, total = count + 1, total + weight
    digest["total"], digest["waiting"] = total, 0.0
    if count > MOST_SETTLED:
        count = _compress(merged, count, digest)
    else:
        _copy_points(merged, 0, count, digest)
    digest["settled"] = digest["length"] = count


@inlined
def _compress(points: Record, length: int, out: Record) -> int:
    values, total, count, below = points["values"], out["total"], 0, 0.0
    tail_scale = (_TAIL_COARSENESS / total) ** 2
    farthest = _FAR_OUT * (values[length - length // 8] - values[length // 8])
    first, weight, offsets, tied = values[0], points["weights"][0], 0.0, points["tied"][0]
    for index in range(1, length):
        here = unsigned(index)
        more, step = points["weights"][here], values[here] - first
        joined = weight + more
        middle = below + joined / 2
        product = middle * (total - middle)
        room = min(_COARSENESS**2, tail_scale * product) * product + _NEGLIGIBLE * total * total
        if (joined * joined <= room and step <= farthest) or count == MOST_SETTLED - 1:
            weight, offsets, tied = joined, offsets + step * more, 0
        else:
            _set_point(out, count, first + offsets / weight, weight, tied)
            count, below = count + 1, below + weight
            first, weight, offsets, tied = values[here], more, 0.0, points["tied"][here]
    _set_point(out, count, first + offsets / weight, weight, tied)
    return count + 1


@kernel
def find_quantiles(digest: Record, levels: Floats, out: Floats) -> None:
    """At rising levels. A point stands at the middle of its weight, or over all of it if tied."""
    values, weights, last = digest["values"], digest["weights"], digest["settled"] - 1
    index, below = 0, 0.0
    for place in range(len(levels)):
        target = levels[place] * digest["total"]
        while index < last and below + weights[unsigned(index)] < target:
            below, index = below + weights[unsigned(index)], index + 1
        past_middle = target - below - weights[index] / 2
        side = 1 if past_middle > 0 else -1
        other = min(max(index + side, 0), last)
        behind = min(max(index - side * _NEIGHBOURS, 0), last)
        step = min(abs(values[other] - values[index]), abs(values[index] - values[behind]))
        distance = (weights[index] + (0.0 if digest["tied"][other] else weights[other])) / 2
        share = 0.0 if digest["tied"][index] else min(abs(past_middle) / distance, 1.0)
        out[place] = values[index] + side * step * share


@inlined
def nearest_point(digest: Record, value: float) -> int:
    values, low, length = digest["values"], 0, digest["settled"]
    while length > 1:
        half = length >> 1
        low += half * (values[unsigned(low + half)] <= value)
        length -= half
    high: int = min(low + 1, digest["settled"] - 1)
    return high if values[high] - value < value - values[low] else low
