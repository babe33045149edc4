"""What one period says of a gap, or of a loss against the tolerance."""

import math
from typing import NamedTuple

from ..jit import inlined, kernel
from ..layout import Record, Records, series_index
from ..stats import Stats, effective_size, load, merge, store, variance

LEAST_OVERLAP = 0.25  # of the less scored model's samples, for the shared ones to be the test
OVERLAP_MEMORY = 32  # samples of that model
LARGEST_VALUE = 1e140  # so that sums of squares stay finite


class Clue(NamedTuple):
    size: float  # samples; 0 where there is nothing to go on
    value: float  # the mean of weight × gap, or a heavy period would count no more than a light one
    weight: float  # of an average sample
    within: float  # the variance of one sample's weight × gap
    worth: float  # the number of unweighted samples that it is as good as


@inlined
def load_clue(record: Record) -> Clue:
    return Clue(
        record["size"], record["value"], record["weight"], record["within"], record["worth"]
    )


@inlined
def store_clue(record: Record, clue: Clue) -> None:
    record["size"], record["value"], record["weight"] = clue.size, clue.value, clue.weight
    record["within"], record["worth"] = clue.within, clue.worth


@inlined
def no_clue() -> Clue:
    return Clue(0.0, 0.0, 0.0, 0.0, 0.0)


@inlined
def _weighted(weight: float, gap: float) -> float:
    return min(max(weight * gap, -LARGEST_VALUE), LARGEST_VALUE)


@inlined
def plain_clue(samples: Stats, centre: float) -> Clue:
    """How far the samples of one series lie above `centre`."""
    if samples.count == 0:
        return no_clue()
    if samples.count == 1:  # spares the divisions, where periods are shortest
        return Clue(1.0, _weighted(samples.weight, samples.mean - centre), samples.weight, 0.0, 1.0)
    weight = samples.weight / samples.count
    within = variance(samples) * (samples.weight_squares / samples.count)
    value = _weighted(weight, samples.mean - centre)
    return Clue(samples.count, value, weight, within, effective_size(samples))


@inlined
def split_clue(first: Stats, second: Stats, centre: float) -> Clue:
    """The difference of two models' means on different samples.

    `centre` is a typical loss. It keeps a chance difference in weights from passing for a gap.
    """
    if first.count == 0 or second.count == 0:
        return no_clue()
    a, b = plain_clue(first, centre), plain_clue(second, centre)
    size = 2 / (1 / a.size + 1 / b.size)
    within = size * (a.within / a.size + b.within / b.size)
    worth = 2 / (1 / a.worth + 1 / b.worth)
    return Clue(size, a.value - b.value, (a.weight + b.weight) / 2, within, worth)


@inlined
def is_split(pairing: Record) -> bool:
    """Whether two models have lately shared too few samples to be compared on those alone."""
    return bool(pairing["unshared"] > 1 - LEAST_OVERLAP)


@inlined
def pair_clue(pairing: Record, shared: Stats, first: Stats, second: Stats) -> Clue:
    """The clue in a pair's news. One model's samples wait until the other has some too."""
    first, second = merge(load(pairing["first"]), first), merge(load(pairing["second"]), second)
    fewer = min(first.count, second.count)
    if fewer == 0:
        store(pairing["first"], first)
        store(pairing["second"], second)
        return no_clue()
    pairing["first"]["count"] = pairing["second"]["count"] = 0
    # Taken from the lighter samples, the centre is not thrown by one huge weight. Taken from
    # earlier ones, it is independent of these.
    lighter = first.weight * second.count < second.weight * first.count
    latest = first.mean if lighter else second.mean
    centre, pairing["centre"] = pairing["centre"] if pairing["samples"] else latest, latest

    pairing["samples"] = min(pairing["samples"] + fewer, OVERLAP_MEMORY)
    unshared = fewer - shared.count - fewer * pairing["unshared"]
    pairing["unshared"] += unshared / max(pairing["samples"], fewer)
    return split_clue(first, second, centre) if is_split(pairing) else plain_clue(shared, 0.0)


@kernel
def find_clues(series: Records, models: int, tolerance: float) -> None:
    for second in range(models):
        own = series[series_index(second, second)]
        if not math.isnan(tolerance):
            store_clue(own["clue"], plain_clue(load(own["news"]), tolerance))
        for first in range(second):
            pair, other = series[series_index(first, second)], series[series_index(first, first)]
            news = load(pair["news"]), load(other["news"]), load(own["news"])
            store_clue(pair["clue"], pair_clue(pair["pairing"], *news))
