"""The series that a monitor tracks, and how each is measured.

A comparison is of two models, or of one model with nothing. Each period gives it one *statistic*:
of the samples that the two share if there are enough, or else of the difference of their means.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel
from .layout import STATS, Integers, Record, Records, blank_records, record_of
from .stats import Stats, effective_size, load, merge, store, variance

PERIOD_STATISTIC = record_of(size="f8", value="f8", weight="f8", within="f8", worth="f8")

PAIRING = record_of(
    first=STATS,  # one model's samples that wait for some of the other's
    second=STATS,
    samples="f8",  # that `unshared` rests on
    unshared="f8",  # recent share of the less scored model's samples that the other lacks
    centre="f8",  # a recent loss
)

COMPARISON = record_of(
    first="i8",  # the earlier-listed model
    second="i8",  # the one that is subtracted; for a model's own losses, `first` again
    pairing=PAIRING,
    statistic=PERIOD_STATISTIC,  # of the last close
)


TOO_VAGUE = (
    4.0  # a pair gives the gap's interval unless its variance is this many times its models'
)


# Recent samples are this many, or this many periods where those hold more. That is short, so that
# a split soon ends a shadow test's say.
SHARING_SAMPLES, SHARING_PERIODS = 128, 2
_NEGLIGIBLE = 1e-200  # fading on into subnormal numbers would be slow


LEAST_OVERLAP = 0.25  # of the less scored model's samples, for the shared ones to be the test
OVERLAP_MEMORY = 32  # samples of that model
LARGEST_VALUE = 1e140  # so that sums of squares stay finite


def series_pairs(models: int) -> tuple[Integers, Integers]:
    """The earlier and the later model of every series, in the order of `series_index`."""
    later, earlier = np.tril_indices(models)
    return earlier, later


@functools.lru_cache(maxsize=8)
def _blank_comparisons(models: int) -> bytes:
    comparisons = blank_records(models * (models + 1) // 2, COMPARISON)
    comparisons["first"], comparisons["second"] = series_pairs(models)
    return comparisons.tobytes()


def comparisons_of(models: int) -> Records:
    return np.frombuffer(bytearray(_blank_comparisons(models)), COMPARISON)


@inlined
def series_index(first: int, second: int) -> int:
    """Where a pair's series is. It holds the earlier-listed model minus the later one.

    A model's own series is that of the model paired with itself.
    """
    later = max(first, second)
    return later * (later + 1) // 2 + min(first, second)


@inlined
def is_gap(comparison: Record) -> bool:
    return bool(comparison["first"] != comparison["second"])


@inlined
def faded(count: float, kept: float) -> float:
    return count * kept if count > _NEGLIGIBLE else 0.0


@inlined
def note_sharing(series: Records, rows: int) -> None:
    """Count each series' recent samples, after a close that brought this many rows."""
    kept = 1 - min(rows / SHARING_SAMPLES, 1 / SHARING_PERIODS)
    for index in range(len(series)):
        each = series[index]
        each["recent"] = faded(each["recent"], kept) + each["news"]["count"]


@inlined
def overlap(pair: Record, own: Record) -> float:
    """The share of a model's recent samples that the other model of a pair scored too."""
    return min(float(pair["recent"] / own["recent"]), 1.0) if own["recent"] > 0 else 0.0


@inlined
def is_paired(series: Records, first: int, second: int) -> bool:
    pair = series[series_index(first, second)]
    a, b = series[series_index(first, first)], series[series_index(second, second)]
    return bool(
        pair["mean_variance"] < math.inf
        and pair["mean_variance"] <= TOO_VAGUE * (a["mean_variance"] + b["mean_variance"])
    )


class PeriodStatistic(NamedTuple):
    size: float  # samples; 0 where there is nothing to go on
    value: float  # the mean of weight × gap, or a heavy period would count no more than a light one
    weight: float  # of an average sample
    within: float  # the variance of one sample's weight × gap
    worth: float  # the number of unweighted samples that it is as good as


@inlined
def load_statistic(record: Record) -> PeriodStatistic:
    return PeriodStatistic(
        record["size"], record["value"], record["weight"], record["within"], record["worth"]
    )


@inlined
def store_statistic(record: Record, statistic: PeriodStatistic) -> None:
    record["size"], record["value"], record["weight"] = (
        statistic.size,
        statistic.value,
        statistic.weight,
    )
    record["within"], record["worth"] = statistic.within, statistic.worth


@inlined
def no_statistic() -> PeriodStatistic:
    return PeriodStatistic(0.0, 0.0, 0.0, 0.0, 0.0)


@inlined
def _weighted(weight: float, gap: float) -> float:
    return min(max(weight * gap, -LARGEST_VALUE), LARGEST_VALUE)


@inlined
def plain_statistic(samples: Stats, centre: float) -> PeriodStatistic:
    """How far the samples of one series lie above `centre`."""
    if samples.count == 0:
        return no_statistic()
    if samples.count == 1:  # spares the divisions, where periods are shortest
        return PeriodStatistic(
            1.0, _weighted(samples.weight, samples.mean - centre), samples.weight, 0.0, 1.0
        )
    weight = samples.weight / samples.count
    within = variance(samples) * (samples.weight_squares / samples.count)
    value = _weighted(weight, samples.mean - centre)
    return PeriodStatistic(samples.count, value, weight, within, effective_size(samples))


@inlined
def split_statistic(first: Stats, second: Stats, centre: float) -> PeriodStatistic:
    """The difference of two models' means on different samples.

    `centre` is a typical loss. It keeps a chance difference in weights from passing for a gap.
    """
    if first.count == 0 or second.count == 0:
        return no_statistic()
    a, b = plain_statistic(first, centre), plain_statistic(second, centre)
    size = 2 / (1 / a.size + 1 / b.size)
    within = size * (a.within / a.size + b.within / b.size)
    worth = 2 / (1 / a.worth + 1 / b.worth)
    return PeriodStatistic(size, a.value - b.value, (a.weight + b.weight) / 2, within, worth)


@inlined
def is_split(pairing: Record) -> bool:
    """Whether two models have lately shared too few samples to be compared on those alone."""
    return bool(pairing["unshared"] > 1 - LEAST_OVERLAP)


@inlined
def pair_statistic(pairing: Record, shared: Stats, first: Stats, second: Stats) -> PeriodStatistic:
    """The statistic in a pair's news. One model's samples wait until the other has some too."""
    first, second = merge(load(pairing["first"]), first), merge(load(pairing["second"]), second)
    fewer = min(first.count, second.count)
    if fewer == 0:
        store(pairing["first"], first)
        store(pairing["second"], second)
        return no_statistic()
    pairing["first"]["count"] = pairing["second"]["count"] = 0
    # Taken from the lighter samples, the centre is not thrown by one huge weight. Taken from
    # earlier ones, it is independent of these.
    lighter = first.weight * second.count < second.weight * first.count
    latest = first.mean if lighter else second.mean
    centre, pairing["centre"] = pairing["centre"] if pairing["samples"] else latest, latest

    pairing["samples"] = min(pairing["samples"] + fewer, OVERLAP_MEMORY)
    unshared = fewer - shared.count - fewer * pairing["unshared"]
    pairing["unshared"] += unshared / max(pairing["samples"], fewer)
    return (
        split_statistic(first, second, centre)
        if is_split(pairing)
        else plain_statistic(shared, 0.0)
    )


@kernel
def find_statistics(comparisons: Records, series: Records, tolerance: float) -> None:
    for index in range(len(comparisons)):
        comparison, news = comparisons[index], load(series[index]["news"])
        first, second = comparison["first"], comparison["second"]
        if first != second:
            a = load(series[series_index(first, first)]["news"])
            b = load(series[series_index(second, second)]["news"])
            store_statistic(
                comparison["statistic"], pair_statistic(comparison["pairing"], news, a, b)
            )
        elif not math.isnan(tolerance):
            store_statistic(comparison["statistic"], plain_statistic(news, tolerance))
