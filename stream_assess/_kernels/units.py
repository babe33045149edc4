"""The noise that samples share because they are of one unit, such as a user.

Units are hashed into buckets, each of which sums its residuals. The buckets give a cluster-robust
variance of the mean. What that exceeds the plain one by does not shrink as the same units come
back, so intervals and tests add it to the variance of every window. They add more to short ones
while recent samples come from fewer units than is usual.
"""

import math

from .comparisons import is_gap, is_split
from .jit import inlined, kernel
from .layout import HANDFUL, UNLIMITED, Floats, Record
from .promotion_test import Shared
from .state import BUCKETS, State
from .stats import NORMAL, Stats, student

CAUTION = 1.25  # since buckets measure the variance less well than the units themselves would
SHORTEST, LONGER = 256, 8  # samples that the first recent weights last, and the next one's factor


@kernel
def note_units(
    clusters: Record, pair: Record, estimate: Record, stage: Floats, chunk: Stats, pooled: bool
) -> None:
    """Add the rows of a stage, of which `chunk` is the summary, to a series' buckets."""
    first, second = pair["first"], pair["second"]
    if chunk.count == 0:
        return
    if clusters["squares"] == 0 and clusters["weight_squares"] == 0:
        clusters["origin"] = chunk.mean
    centre, scale = clusters["origin"], 1.0
    if pooled:  # so that neither a spike nor an era of large losses outweighs the rest
        known = estimate["samples"] > 0
        centre, usual = estimate["value"] if known else chunk.mean, estimate["spread"] * known
        own = chunk.squares / chunk.weight + (chunk.mean - centre) ** 2
        share = chunk.count / (chunk.count + HANDFUL * known)
        scale = math.sqrt(share * own + (1 - share) * usual * usual) or 1.0
    for row in range(stage.shape[2]):
        weight, unit = min(stage[1, first, row], stage[1, second, row]), int(stage[1, -1, row])
        value = stage[0, first, row] - (stage[0, second, row] if first != second else 0.0)
        residual = weight * (value - centre) / scale
        if unit == 0:  # a sample with no unit is one of its own
            unit = clusters["strays"] = clusters["strays"] % BUCKETS + 1
        clusters["weights"][unit - 1] += weight
        clusters["totals"][unit - 1] += residual
        for pace in range(len(clusters["recent"]) if pooled else 0):
            clusters["recent"][pace, unit - 1] += weight
        clusters["squares"] += residual * residual
        clusters["weighted"] += weight * residual
        clusters["weight_squares"] += weight * weight


@inlined
def _sums(clusters: Record) -> tuple[float, float, float]:
    """The weight, the mean residual, and the sum of the samples' squares about it."""
    weight = total = 0.0
    for bucket in range(BUCKETS):
        weight, total = weight + clusters["weights"][bucket], total + clusters["totals"][bucket]
    mean = total / (weight or 1.0)
    squares = clusters["squares"] - mean * (
        2 * clusters["weighted"] - mean * clusters["weight_squares"]
    )
    return weight, mean, max(squares, 0.0)


@kernel
def _covariance(a: Record, b: Record) -> float:
    """Of two series' means, by their buckets, in units of their samples' standard deviations."""
    (a_weight, a_mean, a_squares), (b_weight, b_mean, b_squares) = _sums(a), _sums(b)
    if a_squares == 0 or b_squares == 0:
        return 0.0
    products = 0.0
    for bucket in range(BUCKETS):
        of_a = a["totals"][bucket] - a_mean * a["weights"][bucket]
        products += of_a * (b["totals"][bucket] - b_mean * b["weights"][bucket])
    spreads = math.sqrt(a_squares / a["weight_squares"]) * math.sqrt(
        b_squares / b["weight_squares"]
    )
    return float(products / a_weight / b_weight / spreads)


@inlined
def _concentration(weights: Floats) -> tuple[float, float]:
    """Their total, and the sum of their shares' squares."""
    total = squares = 0.0
    for weight in weights:
        total, squares = total + weight, squares + weight * weight
    return total, squares / total / total


@inlined
def _freedom(clusters: Record, mean: float) -> float:
    """Satterthwaite's degrees of freedom. They are few if a few units have all the errors."""
    squares = fourths = 0.0
    for bucket in range(BUCKETS):
        square = (clusters["totals"][bucket] - mean * clusters["weights"][bucket]) ** 2
        squares, fourths = squares + square, fourths + square * square
    return 3 * squares / fourths * squares if fourths else math.inf


@inlined
def _publish_series(clusters: Record, new: int) -> None:
    """`new` samples have come since the last time."""
    weight, mean, _ = _sums(clusters)
    if weight == 0:
        return
    concentration = _concentration(clusters["weights"])[1]
    plain = clusters["weight_squares"] / weight**2
    freedom = min(1 / concentration - 1, _freedom(clusters, mean))
    robust = _covariance(clusters, clusters) / (1 - concentration) * CAUTION
    robust *= (student(max(freedom, 1.0)) / NORMAL) ** 2
    # With next to one unit, all samples count as one.
    clusters["lasting"] = min(max(robust - plain, 0.0), 1.0) if freedom >= 1 else 1.0
    clusters["collision"] = max(concentration - 1 / BUCKETS - plain, plain)
    correlation = min(clusters["lasting"] / clusters["collision"], 1.0)
    clusters["peak"] = clusters["mass"] = 0.0
    for pace in range(len(clusters["recent"])):
        recent, memory = clusters["recent"][pace], SHORTEST * LONGER**pace
        total, concentration = _concentration(recent)
        # Beyond what hashing gives, and what so few samples would if each had its own unit.
        samples = total * weight / clusters["weight_squares"]
        added = correlation * (concentration - 1 / BUCKETS - 1 / samples)
        if added > 0:
            clusters["peak"] = max(clusters["peak"], added)
            clusters["mass"] = max(clusters["mass"], added * (2 * total / weight) ** 2)
        for bucket in range(BUCKETS):
            recent[bucket] = recent[bucket] * (memory / (memory + new)) * (recent[bucket] > 1e-200)


@inlined
def _cancelled(a: Record, b: Record) -> float:
    """Units that meet both models bring both the same luck."""
    apart = _covariance(a, a) + _covariance(b, b)
    apart -= a["weight_squares"] / _sums(a)[0] ** 2 + b["weight_squares"] / _sums(b)[0] ** 2
    return min(max(2 * _covariance(a, b) / apart, 0.0), 1.0) if apart > 0 else 0.0


@kernel
def publish_units(state: State) -> None:
    """At a close. Under a fixed window, older samples then fade."""
    header, clusters = state.header[0], state.clusters
    # It costs as much as a hundred samples, and changes little with a few.
    new = header["samples"] - header["units_read"]
    if header["pooled"] and new < min(header["samples"] // 8, BUCKETS // 2):
        return
    header["units_read"] = header["samples"]
    for index in range(len(clusters)):
        pair = state.comparisons[index]
        _publish_series(clusters[index], new)
        if is_gap(pair):
            a, b = clusters[pair["of_first"]], clusters[pair["of_second"]]
            clusters[index]["cancelled"] = _cancelled(a, b)
    for index in range(len(clusters) if header["limit"] < UNLIMITED else 0):
        _fade(clusters[index], 1 - 1 / header["limit"])


@inlined
def _fade(clusters: Record, kept: float) -> None:
    for bucket in range(BUCKETS):
        clusters["weights"][bucket] *= kept
        clusters["totals"][bucket] *= kept
    clusters["squares"] *= kept * kept
    clusters["weighted"] *= kept * kept
    clusters["weight_squares"] *= kept * kept


@inlined
def _own_part(state: State, index: int, weight: float) -> Shared:
    """`weight` is that of all history, in the series that it is for."""
    clusters, variance = state.clusters[index], state.series[index]["estimate"]["spread"] ** 2
    mass = clusters["mass"] * weight * weight
    return Shared(clusters["lasting"] * variance, clusters["peak"] * variance, mass * variance)


@kernel
def unit_variance(state: State, index: int) -> Shared:
    """Of a series that has been valued. Under split traffic, it is the two arms'."""
    if not len(state.clusters):
        return Shared(0.0, 0.0, 0.0)
    comparison, weight = state.comparisons[index], state.series[index]["seen_weight"]
    if not (is_gap(comparison) and is_split(comparison["pairing"])):
        return _own_part(state, index, weight)
    first, second = comparison["of_first"], comparison["of_second"]
    a, b = _own_part(state, first, weight), _own_part(state, second, weight)
    lasting = with_unmet(state, first, second) + with_unmet(state, second, first)
    left = 1 - state.clusters[index]["cancelled"]
    return Shared(left * lasting, left * (a.peak + b.peak), left * (a.mass + b.mass))


@kernel
def with_unmet(state: State, own: int, other: int) -> float:
    """An arm's lasting variance. It may not have met the rare kind of unit that the other has."""
    if not len(state.clusters):
        return 0.0
    ours, theirs = _own_part(state, own, 0.0).lasting, _own_part(state, other, 0.0).lasting
    theirs *= state.clusters[own]["collision"] / (state.clusters[other]["collision"] or 1.0)
    return max(ours, (ours + theirs) / 2)
