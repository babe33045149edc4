"""How much more a mean varies than it would if its samples were independent.

Periods are gathered into batches of 1, 2, 4, ... An *Allan ratio* is the squared step between two
adjacent batches, over what the fine variance within them would give: that within periods and from
one period to the next. So it is free of the losses' scale, and about 1 for independent samples.
How the ratios grow with the batch gives a posterior over kinds of noise, and so the variance of a
mean of any length. Intervals, ties and the promotion test all go by it.
"""

import itertools
import math

import numpy as np

from .jit import inlined, kernel
from .layout import ROUNDING, Floats, Record, record_of
from .stats import Stats, effective_size

LEVELS = 12
MEMORY = 256  # steps of each level, and degrees of freedom within periods
MOST_STEPS = 64  # that a level counts for, or the misfit of short batches would outvote long ones
OVERLAP = 0.7  # of an independent step, since adjacent ones share a batch
CHANGES = 3  # at each level, that may be put down to drift and not to noise
CHANGE = 7.0  # times the usual ratio, for the first of those; the next must be three times that
LASTING = 16  # periods; noise is taken to grow at most as many times over past batches this long
NO_SHOCKS = 2.5  # for periods that vary just as their own samples say, the log of the odds gained
KNOWN_OVERLAP = 1.5  # the log of the odds lost by a kind of noise, for each e-fold that it is off
OVERLAP_CAUTION = 0.6  # further deviations, as overlapping periods show little of their noise
LATE_MEMORY = 32  # closes, over which the ratios that late samples show are averaged
LATE_ERROR = 0.25  # the deviation of that average's logarithm

LONG_RUN_VARIANCE = record_of(
    periods="i8",  # that brought samples
    overlap="i8",  # how many in a row are known to share their noise
    size="f8",  # of a usual period
    within="f8",  # the variance within periods, as a share of the fine variance
    within_periods="f8",
    late=("f8", 2),  # recent samples, and the sum of the log ratios that the late ones showed
    lowest="f8",  # of the periods' means
    highest="f8",
    # By level: the newest batch, and the steps so far.
    sizes=("f8", LEVELS),
    means=("f8", LEVELS),
    squares=("f8", LEVELS),  # its size times its fine variance
    steps=("f8", LEVELS),
    totals=("f8", LEVELS),  # of their Allan ratios
    rising=("f8", LEVELS),  # the last one
    # Runs of steps in one direction: the present one, and then the largest of the others.
    run_steps=("f8", (LEVELS, 1 + CHANGES)),
    run_totals=("f8", (LEVELS, 1 + CHANGES)),
    # What the posterior rests on. It is renewed eight times while the history doubles.
    counts=("f8", LEVELS),
    ratios=("f8", LEVELS),
    published=("f8", 3),  # `size`, `within` and its degrees of freedom
    # The posterior mean and deviation of the variance ratio's logarithm, found when first needed.
    fitted="i8",
    log_ratio=("f8", LEVELS + 1),
    log_error=("f8", LEVELS + 1),
)


def _kinds_of_noise() -> tuple[Floats, Floats]:
    """The prior of each, and its variance ratio for means of 1, 2, 4, ... periods.

    Half the prior is on white noise. The rest adds shocks of some variance that last some time.
    """
    k = 2.0 ** np.arange(LEVELS + 1)
    priors, ratios = [], [np.ones(len(k))]
    for time, variance in itertools.product(3.0 ** np.arange(6), [*4.0 ** np.arange(-3, 3), 256]):
        rho = math.exp(-1 / time)
        autoregressive = 1 + 2 * rho / (1 - rho) * (1 - (1 - rho**k) / (k * (1 - rho)))
        long_memory, cyclic = k / (1 + k / time) ** 0.6, k / (1 + (k / time) ** 2)
        ratios += [1 + variance * shocks for shocks in (autoregressive, long_memory, cyclic)]
        priors += [time**-0.75] * 3
    return np.array([sum(priors), *priors]), np.array(ratios)


_PRIORS, _RATIOS = _kinds_of_noise()
_ALLAN = 2 * _RATIOS[:, :-1] - _RATIOS[:, 1:]
_LOG_PRIORS, _LOG_RATIOS, _LOG_ALLAN = np.log(_PRIORS), np.log(_RATIOS), np.log(_ALLAN)


@inlined
def level_of(periods: float) -> int:
    level = 0
    while level < LEVELS - 1 and 2 << level <= periods:
        level += 1
    return level


@kernel
def learn(variance: Record, period: Stats) -> None:
    """Take in one period's samples."""
    size, mean = effective_size(period), period.mean
    within = period.squares * (size / period.weight)
    step, last = mean - variance["means"][0], variance["sizes"][0]
    if step * step < ROUNDING**2 * (mean * mean + within / size):
        step, mean = 0.0, mean - step  # or rounding in a constant series would pass for noise
    squares = within + step * step * (size * last / (size + last))
    periods = variance["periods"] = variance["periods"] + 1
    variance["lowest"] = min(variance["lowest"], mean) if periods > 1 else mean
    variance["highest"] = max(variance["highest"], mean) if periods > 1 else mean
    variance["size"] += (size - variance["size"]) / min(periods, MEMORY)
    if size > 1 and squares > 0:
        seen = variance["within_periods"] = min(variance["within_periods"] + 1, MEMORY)
        variance["within"] += (within / (size - 1) / (squares / size) - variance["within"]) / seen
    for level in range(LEVELS):
        last, step = variance["sizes"][level], mean - variance["means"][level]
        both, both_squares = size + last, squares + variance["squares"][level]
        variance["sizes"][level], variance["means"][level] = size, mean
        variance["squares"][level] = squares
        if last > 0 and both_squares > 0:
            _note_step(variance, level, step, step * step / both_squares * size * last)
        if periods >> level & 1:  # the first of a pair
            break
        size, mean, squares = both, mean - step * (last / both), both_squares
    if periods & (max((1 << level_of(periods)) >> 3, 1) - 1) == 0:
        _publish(variance)


@inlined
def learn_late(variance: Record, samples: float, late: float, ratio: float) -> None:
    """Take in the variance ratio of the periods that the `late` among a close's samples went to.

    Late samples spread a period's shock over many closes, where `learn` can hardly see it. The mean
    is geometric, so that the few closes that see a change count for little.
    """
    sums, kept = variance["late"], 1 - 1 / LATE_MEMORY
    sums[0] = kept * sums[0] + samples
    sums[1] = kept * sums[1] + late * math.log(max(ratio, 1 / math.e))


@inlined
def _note_step(variance: Record, level: int, step: float, ratio: float) -> None:
    steps, totals = variance["run_steps"][level], variance["run_totals"][level]
    if variance["steps"][level] >= MEMORY:
        variance["steps"][level] -= 1
        variance["totals"][level] *= 1 - 1 / MEMORY
        for run in range(1 + CHANGES):
            totals[run] *= 1 - 1 / MEMORY
    if step * variance["rising"][level] <= 0:
        least = 1
        for run in range(2, 1 + CHANGES):
            least = run if totals[run] < totals[least] else least
        if totals[0] > totals[least]:
            steps[least], totals[least] = steps[0], totals[0]
        steps[0] = totals[0] = 0.0
    variance["rising"][level] = step
    variance["steps"][level] += 1
    variance["totals"][level] += ratio
    steps[0] += 1
    totals[0] += ratio


@kernel
def _publish(variance: Record) -> None:
    """A step or a trend is one run at each level, where noise raises all the steps alike."""
    below = 0.0
    for level in range(LEVELS):
        steps, totals = variance["run_steps"][level], variance["run_totals"][level]
        count = rest = variance["steps"][level]
        total = rest_total = variance["totals"][level]
        ceiling = math.inf
        for change in range(CHANGES):
            largest = _largest_under(totals, ceiling)
            if largest < 0:
                break
            ceiling = totals[largest]
            rest, rest_total = rest - steps[largest], rest_total - ceiling
            usual = max(rest_total / rest if rest > 0 else 0.0, below)
            if 0 < usual * (CHANGE * (1 + 2 * change) + steps[largest]) < ceiling:
                count, total = max(rest, 0.0), max(rest_total, 0.0)
        below = total / count if count else below
        variance["counts"][level] = 1 / (1 / (OVERLAP * count) + 1 / MOST_STEPS) if count else 0.0
        variance["ratios"][level] = below
    published, size = variance["published"], variance["size"]
    published[0], published[1] = size, variance["within"]
    published[2] = min(variance["within_periods"] * (size - 1), MEMORY) if published[1] else 0.0
    variance["fitted"] = 0


@inlined
def _largest_under(totals: Floats, ceiling: float) -> int:
    largest, most = -1, 0.0
    for run in range(len(totals)):
        if most < totals[run] < ceiling:
            largest, most = run, totals[run]
    return largest


@kernel
def _fit(variance: Record) -> None:
    """Each kind's scale is free, and is judged with and without the variance within periods."""
    counts, ratios = variance["counts"], variance["ratios"]
    means, squares = variance["log_ratio"], variance["log_error"]
    within, freedom = variance["published"][1], variance["published"][2]
    count, top, weights, overlap = 0.0, -math.inf, 0.0, variance["overlap"]
    for level in range(LEVELS):
        count += counts[level]
    for level in range(LEVELS + 1):
        means[level] = squares[level] = 0.0
    for kind in range(len(_LOG_PRIORS)):
        total, shape = 1e-100, _LOG_PRIORS[kind]
        if overlap > 1:
            # A moving sum of k periods has a long-run variance of k² times its Allan variance.
            growth = _LOG_RATIOS[kind, level_of(4.0 * overlap)] - _LOG_ALLAN[kind, 0]
            shape -= KNOWN_OVERLAP * abs(growth - 2 * math.log(overlap))
        for level in range(LEVELS):
            total += counts[level] * ratios[level] / _ALLAN[kind, level]
            shape -= counts[level] * _LOG_ALLAN[kind, level] / 2
        for linked in range(2 if freedom else 1):
            scale = math.log((total + linked * freedom * within) / (count + linked * freedom))
            chance = shape - count * scale / 2
            if linked:
                chance += NO_SHOCKS + freedom * (math.log(within) - scale) / 2
            if chance < top - 12:  # too unlikely to matter
                continue
            kept, weight = math.exp(min(top - chance, 0.0)), math.exp(min(chance - top, 0.0))
            top, weights = max(top, chance), weights * kept + weight
            for level in range(LEVELS + 1):
                found = scale + _LOG_RATIOS[kind, level]
                means[level] = means[level] * kept + weight * found
                squares[level] = squares[level] * kept + weight * found * found
    for level in range(LEVELS + 1):
        mean = means[level] / weights
        squares[level] = math.sqrt(max(squares[level] / weights - mean * mean, 0.0) + 2 / count)
        means[level] = mean - math.log(total_over_fine(variance, 1 << level))
    variance["fitted"] = 1


@inlined
def recent_variance(variance: Record) -> float:
    """The fine variance of the last few hundred periods."""
    level = level_of(min(variance["periods"], MEMORY))
    return float(variance["squares"][level] / (variance["sizes"][level] or 1.0))


@kernel
def total_over_fine(variance: Record, periods: float) -> float:
    """The variance of samples from so many periods, or from 32 samples, over the fine variance."""
    size, within = max(variance["published"][0], 1.0), variance["published"][1]
    total, level = (1 - 1 / size) * within, 0
    while level < LEVELS and 1 << level < max(periods, 32 / size):
        total += variance["ratios"][level] / size / (2 << level)
        level += 1
    return float(total) if total > 0 else 1.0


@kernel
def variance_ratio(variance: Record, periods: float, caution: float) -> float:
    """For a mean of so many periods, raised by `caution` deviations of the posterior."""
    ratio, (samples, logs) = _learnt_ratio(variance, periods, caution), variance["late"]
    if logs <= 0:
        return ratio
    # The periods that showed it were about half full.
    return max(ratio, 1 + 2 * math.expm1(logs / samples) * math.exp(caution * LATE_ERROR))


@inlined
def _learnt_ratio(variance: Record, periods: float, caution: float) -> float:
    repeats = min(periods, float(variance["overlap"]))  # of each date that is forecast
    if variance["ratios"][0] == 0:  # nothing has varied yet
        return max(repeats, 1.0)
    if not variance["fitted"]:
        _fit(variance)
    level, caution = level_of(periods), caution + OVERLAP_CAUTION * (variance["overlap"] > 1)
    low = variance["log_ratio"][level] + caution * variance["log_error"][level]
    high = variance["log_ratio"][level + 1] + caution * variance["log_error"][level + 1]
    ratio = math.exp(low + (high - low) * min(math.log2(periods) - level, 1.0))
    if repeats > 1:  # periods that overlap count as one
        one = variance["log_ratio"][0] + caution * variance["log_error"][0]
        return max(ratio, repeats * math.exp(max(one, 0.0)))
    if variance["periods"] < LASTING * LASTING:
        return ratio
    # Large shifts that last for hundreds of periods are changes, however many there have been.
    return min(ratio, LASTING * largest_allan_ratio(variance, level_of(LASTING), False))


@kernel
def largest_allan_ratio(variance: Record, last_level: int, with_changes: bool) -> float:
    """Over the total variance. It is a rough stand-in for `variance_ratio` that needs no fit.

    Steps that were put down to drift count `with_changes`, up to a point: they too upset a
    forecast far ahead.
    """
    largest = 0.0
    for level in range(min(last_level + 1, LEVELS)):
        ratio, steps = variance["ratios"][level], variance["steps"][level]
        if with_changes and steps > 1:
            ratio = min(variance["totals"][level] / steps, CHANGE * ratio)
        largest = max(largest, ratio)
    return max(largest / total_over_fine(variance, 2 << last_level), 1.0)
