"""Summaries of weighted samples. Windows are merged from them, and never subtracted."""

from typing import NamedTuple

from .jit import inlined
from .layout import Record

NORMAL = 1.959964  # the 97.5% point


class Stats(NamedTuple):
    count: float  # type: ignore[assignment]
    weight: float
    weight_squares: float
    mean: float
    squares: float  # weighted, about the mean
    low: float
    high: float


@inlined
def nothing() -> Stats:
    return Stats(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@inlined
def one_sample(value: float, weight: float) -> Stats:
    return Stats(1.0, weight, weight * weight, value, 0.0, value, value)


@inlined
def load(record: Record) -> Stats:
    return Stats(
        record["count"],
        record["weight"],
        record["weight_squares"],
        record["mean"],
        record["squares"],
        record["low"],
        record["high"],
    )


@inlined
def store(record: Record, stats: Stats) -> None:
    record["count"] = stats.count
    record["weight"] = stats.weight
    record["weight_squares"] = stats.weight_squares
    record["mean"] = stats.mean
    record["squares"] = stats.squares
    record["low"] = stats.low
    record["high"] = stats.high


@inlined
def centred(rough: Stats, total: float) -> Stats:
    """Correct a summary whose `mean` is merely near the mean, given the weighted sum about it."""
    count, weight, weight_squares, origin, squares, low, high = rough
    if count == 0:
        return nothing()
    mean = (origin * weight + total) / weight if low < high else low
    squares = max(squares - total / weight * total, 0.0)
    return Stats(count, weight, weight_squares, mean, squares, low, high)


@inlined
def merge(a: Stats, b: Stats) -> Stats:
    if b.count == 0:
        return a
    if a.count == 0:
        return b
    weight = a.weight + b.weight
    share = b.weight / weight
    step = b.mean - a.mean
    return Stats(
        a.count + b.count,
        weight,
        a.weight_squares + b.weight_squares,
        a.mean + step * share,
        a.squares + b.squares + step * step * a.weight * share,
        min(a.low, b.low),
        max(a.high, b.high),
    )


@inlined
def merge_into(record: Record, stats: Stats) -> None:
    store(record, merge(load(record), stats))


@inlined
def effective_size(stats: Stats) -> float:
    """The number of unweighted samples that would give as precise a mean."""
    return stats.weight * stats.weight / stats.weight_squares


@inlined
def variance(stats: Stats) -> float:
    """The unbiased variance of one sample, or 0 where there is only one."""
    freedom = stats.weight - stats.weight_squares / stats.weight
    return stats.squares / freedom if stats.count > 1 and freedom > 0 else 0.0


@inlined
def student(freedom: float) -> float:
    """The 97.5% point of Student's t: exact for 1 and 2, and by Fisher's expansion from 3 on."""
    if freedom < 2.5:
        return 12.706205 if freedom < 1.5 else 4.302653
    x = 1 / freedom
    return NORMAL + x * (2.372271 + x * (2.822499 + x * (2.555850 + x * (1.589534 + x * 0.732898))))


@inlined
def catoni(x: float) -> float:
    """Like exp(x) near 0, and only quadratic far from it, so that no outlier decides."""
    factor = 1 + abs(x) + x * x / 2
    return factor if x > 0 else 1 / factor
