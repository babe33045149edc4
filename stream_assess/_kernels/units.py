"""The noise that samples share because they are of one unit, such as a user.

Units are hashed into buckets, each of which sums its residuals. The buckets give a cluster-robust
variance of the mean. What that exceeds the plain one by does not shrink as the same units come
back, so intervals and tests add it to the variance of every window.
"""

import math

from .comparisons import is_gap, is_split, series_index
from .jit import inlined, kernel
from .layout import HANDFUL, UNLIMITED, Record
from .state import BUCKETS, State
from .stats import load

CAUTION = 1.25  # since buckets measure the variance less well than the units themselves would


@kernel
def note_units(state: State, index: int, rows: int) -> None:
    """Add the staged rows, whose summary is in `incoming`, to a series' buckets."""
    header, stage, clusters = state.header[0], state.stage, state.clusters[index]
    first, second = state.comparisons[index]["first"], state.comparisons[index]["second"]
    chunk, estimate = load(state.incoming[index]), state.series[index]["estimate"]
    if chunk.count == 0:
        return
    if clusters["squares"] == 0 and clusters["weight_squares"] == 0:
        clusters["origin"] = chunk.mean
    centre, scale = clusters["origin"], 1.0
    if header["pooled"]:  # so that neither a spike nor an era of large losses outweighs the rest
        known = estimate["samples"] > 0
        centre, usual = estimate["value"] if known else chunk.mean, estimate["spread"] * known
        own = chunk.squares / chunk.weight + (chunk.mean - centre) ** 2
        share = chunk.count / (chunk.count + HANDFUL * known)
        scale = math.sqrt(share * own + (1 - share) * usual * usual) or 1.0
    for row in range(rows):
        weight, unit = min(stage[1, first, row], stage[1, second, row]), int(stage[1, -1, row])
        value = stage[0, first, row] - (stage[0, second, row] if first != second else 0.0)
        residual = weight * (value - centre) / scale
        if unit == 0:  # a sample with no unit is one of its own
            unit = clusters["strays"] = clusters["strays"] % BUCKETS + 1
        clusters["weights"][unit - 1] += weight
        clusters["totals"][unit - 1] += residual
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


@inlined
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
def _excess(clusters: Record) -> float:
    """The variance of the mean beyond the plain one, as a share of one sample's."""
    weight, concentration = _sums(clusters)[0], 0.0
    if weight == 0:
        return 0.0
    for bucket in range(BUCKETS):
        concentration += (clusters["weights"][bucket] / weight) ** 2
    freedom = 1 / concentration - 1
    if freedom < 1:  # all but one unit, so its samples count as one
        return 1.0
    as_student = (1 + 1.2 / freedom + 2 / freedom**2) ** 2
    robust = _covariance(clusters, clusters) / (1 - concentration) * as_student * CAUTION
    return min(max(float(robust - clusters["weight_squares"] / weight / weight), 0.0), 1.0)


@kernel
def publish_units(state: State) -> None:
    """At a close. Under a fixed window, older samples then fade."""
    header, clusters = state.header[0], state.clusters
    # It costs as much as a hundred samples, and changes little with a few.
    if header["pooled"] and header["samples"] < header["units_due"]:
        return
    header["units_due"] = header["samples"] + min(header["samples"] // 8, BUCKETS)
    for index in range(len(clusters)):
        first, second = state.comparisons[index]["first"], state.comparisons[index]["second"]
        clusters[index]["excess"] = _excess(clusters[index])
        if first != second:
            own = clusters[series_index(first, first)], clusters[series_index(second, second)]
            clusters[index]["across"] = _covariance(own[0], own[1])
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
def _own_part(state: State, index: int) -> float:
    return float(state.clusters[index]["excess"] * state.series[index]["estimate"]["spread"] ** 2)


@kernel
def unit_variance(state: State, index: int) -> float:
    """What units add to the variance of a valued series' mean. Under split traffic, the arms'."""
    if not len(state.clusters):
        return 0.0
    comparison = state.comparisons[index]
    if not (is_gap(comparison) and is_split(comparison["pairing"])):
        return _own_part(state, index)
    a = series_index(comparison["first"], comparison["first"])
    b = series_index(comparison["second"], comparison["second"])
    spreads = state.series[a]["estimate"]["spread"] * state.series[b]["estimate"]["spread"]
    cancelled = 2 * state.clusters[index]["across"] * spreads  # where units meet both models
    return max(_own_part(state, a) + _own_part(state, b) - float(cancelled), 0.0)
