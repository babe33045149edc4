"""The slow, obvious reference. It keeps every sample and shares no code with the package.

A series is a list of periods, oldest first, and a period is a list of (value, weight) pairs.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np


class Answer(NamedTuple):
    value: float
    window: int
    samples: int
    bias: float
    noise: float


NO_ANSWER = Answer(math.nan, 0, 0, math.nan, math.nan)


def series_of(losses, sizes, weights, first, second=None):
    """One model's losses, or a pair's differences, cut into periods."""
    columns = np.where(np.abs(losses) <= 1e100, losses, np.nan)
    values = columns[:, first] - (0 if second is None else columns[:, second])
    ends = np.cumsum(sizes)
    return [
        [(values[i], weights[i]) for i in range(end - size, end) if not np.isnan(values[i])]
        for size, end in zip(sizes, ends, strict=True)
    ]


def newest(series, periods):
    """The values and weights of the newest periods."""
    samples = [sample for period in series[len(series) - periods :] for sample in period]
    return np.array(samples).reshape(-1, 2).T


def mean_and_variance(values, weights):
    if np.ptp(values) == 0:
        return values[0], 0.0
    mean = np.average(values, weights=weights)
    return mean, np.average((values - mean) ** 2, weights=weights)


def size_of(weights):
    return weights.sum() ** 2 / (weights**2).sum()


def paper_candidates(series, delta, bound, limit):
    found = []
    for k in range(1, min(len(series), limit or len(series)) + 1):
        if not series[-k]:
            continue
        values, weights = newest(series, k)
        (mean, variance), n, noise = mean_and_variance(values, weights), size_of(weights), bound
        if len(values) > 1:
            log = math.log(2 / delta)
            noise = math.sqrt(variance / (n - 1) * 2 * log) + 8 * bound * log / (3 * (n - 1))
        bias = max([0, *(abs(mean - shorter.value) - noise - shorter.noise for shorter in found)])
        found.append(Answer(mean, k, len(values), bias, noise))
    return found


def paper_rule(series, delta=0.1, bound=0.0, max_window=None):
    candidates = paper_candidates(series, delta, bound, max_window)
    return min(candidates, key=lambda c: c.bias + c.noise, default=NO_ANSWER)


def fixed_window(series, k):
    return [NO_ANSWER, *paper_candidates(series, 0.1, 0.0, k)][-1]


def block_spans(periods):
    """The lengths of the default rule's blocks, newest first."""
    spans = []
    for _ in range(periods):
        spans.insert(0, 1)
        index = 0
        while index + 1 < len(spans):
            if spans[index] + spans[index + 1] <= sum(spans[:index]):
                spans[index] += spans.pop(index + 1)
            else:
                index += 1
    return spans


def split_test(windows):
    """The regime's mean, variance and weight, each window's share in it, and the weights of the
    samples that the spike guard has left."""
    values, weights = windows[-1]
    left = weights
    (mean, variance), total = mean_and_variance(values, weights), weights.sum()
    older_range, older_weight = np.ptp(values), np.average(weights, weights=weights)
    shares = np.eye(len(windows))[-1]
    for index in reversed(range(len(windows) - 1)):
        values, weights = windows[index]
        own_mean, own_variance = mean_and_variance(values, weights)
        step, part, change = own_mean - mean, weights.sum() / total, 0.0
        typical = (1 - part) * np.average(weights, weights=weights) + part * older_weight
        chance = (1 / weights.sum() - 1 / total) * typical
        ratio = older_range / np.ptp(values) if np.ptp(values) else 0
        heavier = older_weight / np.average(weights, weights=weights)
        ratio = max(ratio if ratio >= 100 else 1, heavier if heavier >= 1e4 else 1)
        if len(values) * math.log10(ratio) >= 1000:
            change, older_range, left = 1.0, np.ptp(values), weights
            older_weight = np.average(weights, weights=weights)
        elif part < 1 and step**2 > 2.5**2 * variance * chance:
            without_step = max(variance - step**2 * part / (1 - part), 0)
            z2 = step**2 / (0.8 * without_step + 0.2 * (own_variance + step**2)) / chance
            change = 1 / (1 + math.exp(-2 / 3 * (z2 - 9)) / part)
        mean = (1 - change) * mean + change * own_mean
        variance = (1 - change) * variance + change * own_variance
        total = 1 / ((1 - change**2) / total + change**2 / weights.sum())
        shares = (1 - change) * shares + change * np.eye(len(windows))[index]
    return mean, variance, total, shares, left


def forecasts_at(series, scales):
    """Each scale's forecast, its shares in the windows, the windows' lengths, the variance, and
    the weights that still count."""
    ends, ages, age_of_sample = [], [], []
    spans = block_spans(len(series))
    for span, end in zip(spans, np.cumsum(spans), strict=True):
        count = newest(series, end).shape[1] - len(age_of_sample)
        if count:
            ends.append(end)
            ages.append(end - span / 2)
            age_of_sample[:0] = [ages[-1] - ages[0]] * count
    windows = [newest(series, end) for end in ends]
    mean, variance, total, regime_shares, left = split_test(windows)
    values, weights = windows[-1]
    forecasts, shares = np.full(scales, mean), np.tile(regime_shares, (scales, 1))
    for scale in range(scales - 1):
        fade = np.maximum(2**scale - np.array(age_of_sample), 0)
        if weights[fade > 0].sum() < total * (1 - 1e-9):
            forecasts[scale] = mean_and_variance(values[fade > 0], (weights * fade)[fade > 0])[0]
            shares[scale] = np.eye(len(ends))[sum(age - ages[0] < 2**scale for age in ages) - 1]
    return forecasts, shares, ends, variance, left


def default_rule(series):
    """The answer after every period."""
    return [answer for answer, _ in default_steps(series)]


def default_steps(series):
    """The answer after every period, each with the variance of one sample."""
    made, experts, variance, seen = {}, np.ones(1), 0.0, np.zeros(0)
    for periods, period in enumerate(series, 1):
        history = series[:periods]
        if not any(history):
            yield NO_ANSWER, None
            continue
        if period and (due := periods - 1) in made:
            values, weights = np.array(period).T
            value, forecasts = made[due]
            miss = np.average(values, weights=weights) - value
            apart = np.pad(forecasts, (0, len(experts) - len(forecasts)), "edge") - value
            if variance > 0:
                seen = np.append(seen, weights)
                size = weights.sum() / np.average(seen, weights=seen)
                gain = 2 * miss * apart - apart**2
                gain = np.clip(0.4 * size / variance * gain, -3, 3)
            else:
                gain = -0.4 / 2.0 ** np.arange(len(experts))
            experts = experts * (1 + abs(gain) + gain**2 / 2) ** np.sign(gain)
            experts = (1 - 1e-5) * experts / experts.sum() + 1e-5 / len(experts)
        while 2 ** (len(experts) - 1) < 2 * forecasts_at(history, 1)[2][-1]:
            experts = np.append(experts[:-1], [0.1 * experts[-1], 0.9 * experts[-1]])
        forecasts, shares, ends, variance, seen = forecasts_at(history, len(experts))
        value, share = experts @ forecasts, experts @ shares
        made[periods] = value, forecasts
        means = [mean_and_variance(*newest(history, end))[0] for end in ends]
        window = ends[np.argmax(np.cumsum(share) >= 0.5)]
        _, weights = newest(history, window)
        bias, noise = share @ abs(means - value), math.sqrt(variance / size_of(weights))
        yield Answer(value, window, len(weights), bias, noise), variance


def recent_count(series, sizes, samples=128, periods=2):
    """A series' number of samples, fading over so many samples or periods, whichever is longer."""
    kept = 1 - np.minimum(np.asarray(sizes[: len(series)]) / samples, 1 / periods)
    return sum(len(period) * kept[index + 1 :].prod() for index, period in enumerate(series))


def coverage(series, sizes):
    everything = [[None] * size for size in sizes[: len(series)]]
    return recent_count(series, sizes, 1000, 10) / recent_count(everything, sizes, 1000, 10)


def pooled(own, pairs):
    """The least-squares values of models that score every sample, from (value, variance, count)
    by model and by pair (earlier minus later)."""
    unit = np.eye(len(own))
    equations = [(unit[m], value, variance / n) for m, (value, variance, n) in enumerate(own)]
    for (i, j), (value, variance, n) in pairs.items():
        luck = 2 * min(own[i][1], own[j][1]) / n
        equations.append((unit[i] - unit[j], value, (variance + luck) / n))
    rows, targets, errors = map(np.array, zip(*equations, strict=True))
    scale = errors**-0.5
    return np.linalg.lstsq(rows * scale[:, None], targets * scale)[0]


def stretches(first, second):
    """The (difference, weight) of each run of one arm and the run of the other that follows it."""
    runs = [list(run) for _, run in itertools.groupby(range(len(first)), np.isnan(first).item)]
    found, usual = [], 0.0
    for rows in map(np.concatenate, zip(runs[:-2:2], runs[1::2], strict=False)):
        a, b = (arm[rows][~np.isnan(arm[rows])] for arm in (first, second))
        size = len(a) * len(b) / len(rows)
        usual += (size - usual) / min(len(found) + 1, 32)
        found.append((a.mean() - b.mean(), min(size, usual)))
    return found


def tournament(own, gap):
    """The winner, given each model's estimate and gap(a, b), the estimate of a − b."""
    seeds = sorted((m for m in range(len(own)) if not math.isnan(own[m])), key=own.__getitem__)
    while len(seeds) > 1:
        through = [seeds.pop(0)] if len(seeds) % 2 else []
        while seeds:
            high, low = seeds.pop(0), seeds.pop()
            through.append(low if gap(high, low) > 0 else high)
        seeds = through
    return seeds[0] if seeds else None
