"""The slow, obvious reference. It keeps every sample and shares no code with the package.

A series is a list of periods, oldest first, and a period is a list of (value, weight) pairs.
"""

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


def split_test(windows, swings=None):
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
        step, part, doubt = own_mean - mean, weights.sum() / total, 0.0
        typical = (1 - part) * np.average(weights, weights=weights) + part * older_weight
        chance = (1 / weights.sum() - 1 / total) * typical
        ratio = older_range / np.ptp(values) if np.ptp(values) else 0
        heavier = older_weight / np.average(weights, weights=weights)
        ratio = max(ratio if ratio >= 100 else 1, heavier if heavier >= 1e4 else 1)
        if len(values) * math.log10(ratio) >= 1000:
            doubt, older_range, left = 1.0, np.ptp(values), weights
            older_weight = np.average(weights, weights=weights)
        elif part < 1 and step**2 > 2.5**2 * variance * chance:
            chance *= min(swings[index], len(values)) if swings else 1
            without_step = max(variance - step**2 * part / (1 - part), 0)
            z2 = step**2 / (0.8 * without_step + 0.2 * (own_variance + step**2)) / chance
            doubt = 1 / (1 + math.exp(-2 / 3 * (z2 - 9)) / part)
        mean = (1 - doubt) * mean + doubt * own_mean
        variance = (1 - doubt) * variance + doubt * own_variance
        total = 1 / ((1 - doubt**2) / total + doubt**2 / weights.sum())
        shares = (1 - doubt) * shares + doubt * np.eye(len(windows))[index]
    return mean, variance, total, shares, left


def forecasts_at(series, scales, largest_swing=None):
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
    swings = largest_swing and [largest_swing(end) for end in ends]
    mean, variance, total, regime_shares, left = split_test(windows, swings)
    values, weights = windows[-1]
    forecasts, shares = np.full(scales, mean), np.tile(regime_shares, (scales, 1))
    for scale in range(scales - 1):
        fade = np.maximum(2**scale - np.array(age_of_sample), 0)
        if weights[fade > 0].sum() < total * (1 - 1e-9):
            forecasts[scale] = mean_and_variance(values[fade > 0], (weights * fade)[fade > 0])[0]
            shares[scale] = np.eye(len(ends))[sum(age - ages[0] < 2**scale for age in ages) - 1]
    return forecasts, shares, ends, variance, left


def default_rule(series, horizon=1):
    """The answer after every period."""
    return [answer for answer, _ in default_steps(series, horizon)]


def forecast_due(now, horizon):
    """The period whose forecasts are tested on period `now`, or None."""
    if horizon == 1:
        return now - 1
    kept = list(enumerate(range(1, now, math.ceil(horizon / 4))))[-4:]
    usable = [(n % 4, then) for n, then in kept if horizon <= 2 * (now - then) <= 4 * horizon + 2]
    return min(usable, key=lambda k: (abs(now - k[1] - horizon), k[0]), default=(0, None))[1]


def default_steps(series, horizon=1):
    """The answer after every period, each with what gives its interval."""
    made, trust, variance, seen, swings = {}, np.ones(1), 0.0, np.zeros(0), Swings()
    for periods, period in enumerate(series, 1):
        history = series[:periods]
        if not any(history):
            yield NO_ANSWER, None
            continue
        swings.learn(history, variance)
        if period and (due := forecast_due(periods, horizon)) in made:
            values, weights = np.array(period).T
            value, forecasts = made[due]
            miss = np.average(values, weights=weights) - value
            apart = np.pad(forecasts, (0, len(trust) - len(forecasts)), "edge") - value
            if variance > 0:
                seen = np.append(seen, weights)
                size = weights.sum() / np.average(seen, weights=seen)
                gain = 2 * miss * apart - (1 if horizon == 1 else 0.5) * apart**2
                gain = np.clip(0.4 / horizon**0.5 * size / variance * gain, -3, 3)
            else:
                gain = -0.4 / 2.0 ** np.arange(len(trust))
            trust = trust * (1 + abs(gain) + gain**2 / 2) ** np.sign(gain)
            trust = (1 - 1e-5) * trust / trust.sum() + 1e-5 / len(trust)
        while 2 ** (len(trust) - 1) < 2 * forecasts_at(history, 1)[2][-1]:
            on = 0.99 if 2 ** (len(trust) - 1) <= horizon != 1 else 0.9
            trust = np.append(trust[:-1], [(1 - on) * trust[-1], on * trust[-1]])
        allowance = swings.largest if horizon > 1 else None
        forecasts, shares, ends, variance, seen = forecasts_at(history, len(trust), allowance)
        value, share = trust @ forecasts, trust @ shares
        made[periods] = value, forecasts
        means = [mean_and_variance(*newest(history, end))[0] for end in ends]
        window = ends[np.argmax(np.cumsum(share) >= 0.5)]
        _, weights = newest(history, window)
        bias, noise = share @ abs(means - value), math.sqrt(variance / size_of(weights))
        basis = history, window, variance, *swings.dependence(history, window, variance)
        yield Answer(value, window, len(weights), bias, noise), basis


def recent_count(series, sizes, samples=128, periods=2):
    """A series' number of samples, fading over so many samples or periods, whichever is longer."""
    kept = 1 - np.minimum(np.asarray(sizes[: len(series)]) / samples, 1 / periods)
    return sum(len(period) * kept[index + 1 :].prod() for index, period in enumerate(series))


def coverage(series, sizes):
    everything = [[None] * size for size in sizes[: len(series)]]
    return recent_count(series, sizes, 1000, 10) / recent_count(everything, sizes, 1000, 10)


class Claim(NamedTuple):
    """What pooling knows of one series."""

    value: float
    mean: float  # of the regime
    error: float  # the variance of that mean
    variance: float
    count: int
    recent: float
    low: float
    high: float


def claim(series, value, sizes):
    if not any(series):
        return None
    ends = np.cumsum(block_spans(len(series)))
    windows = list({newest(series, end).size: newest(series, end) for end in ends}.values())
    mean, variance, total, _, left = split_test([window for window in windows if window.size])
    values, error = windows[-1][0], variance / total * np.average(left, weights=left)
    recent = recent_count(series, sizes)
    return Claim(value, mean, error, variance, len(values), recent, values.min(), values.max())


def pooled(own, pairs):
    """Each model's value, from Claims by model and by pair (earlier minus later). Leave out the
    pairs of silent models."""
    unit, suspicion, equations = np.eye(len(own)), [(0.0, m) for m in range(len(own))], []
    for (i, j), pair in pairs.items():
        if pair is None:
            continue
        a, b = own[i], own[j]
        variance, count = pair.variance + (a.variance + b.variance) / pair.count, pair.count
        if pair.recent < max(a.recent, b.recent):
            shared = {i: pair.recent / a.recent, j: pair.recent / b.recent}
            chance = a.error + b.error + pair.error
            chance += (a.variance + b.variance) / pair.count**2 * (pair.count < 30)
            conflict = max((a.mean - b.mean - pair.mean) ** 2 / chance - 4, 0) if chance else 0
            conflict *= a.variance + b.variance + pair.variance
            blame = {}
            for m, other in [(i, j), (j, i)]:
                alike = own[m].variance / (own[m].variance + pair.variance) if pair.variance else 1
                blame[m] = (1 - shared[other]) * min(4 * shared[m], 1) ** 4 * alike
            flattered, rival = (i, j) if a.mean - b.mean < pair.mean else (j, i)
            culprit = flattered if 1 - shared[rival] >= 0.05 else rival
            for m, other in [(i, j), (j, i)]:
                untested = 1e18 * (a.variance + b.variance) * (pair.count == own[m].count < 30)
                added = untested * blame[m] + conflict * max(blame.values()) * (m == culprit)
                suspicion[m] = max(suspicion[m], (added, other))
            variance += conflict * max(1 - 4 * max(shared.values()), 0) ** 2
            count = min(count, max(shared.values()) * min(a.count, b.count))
        equations.append((unit[i] - unit[j], pair.value, variance / count))
    for m, model in enumerate(own):
        doubt = (model.variance + suspicion[m][0]) / model.count if model else 0
        equations.append((unit[m], model.value if model else 0, doubt))
    rows, targets, doubts = map(np.array, zip(*equations, strict=True))
    least = min(doubts[doubts > 0], default=1)
    scale = np.sqrt(least / np.maximum(doubts, 1e-12 * least))
    values = np.linalg.lstsq(rows * scale[:, None], targets * scale, rcond=1e-15)[0]
    for m, model in enumerate(own):
        if model is None:
            values[m] = math.nan
        elif suspicion[m][0] > model.variance:
            anchor = own[suspicion[m][1]]
            low, high = min(model.low, anchor.low), max(model.high, anchor.high)
            values[m] = np.clip(values[m], low, 1 if (low, high) == (0, 1) else math.inf)
        else:
            values[m] = np.clip(values[m], model.low, model.high)
    return values


class Swings:
    """The mean swing between adjacent blocks of 1, 2, 4, ... periods."""

    def __init__(self):
        self.means, self.counts, self.peaks = np.zeros((3, 16))

    def between(self, series, age, newer, older, variance):
        """The swing between two blocks of these lengths, which `age` periods came after."""
        known, level = series[: len(series) - age], int(math.log2(newer))
        a, b = newest(known, newer), newest(known[: len(known) - newer], older)
        if not (a.size and b.size):
            return []
        variance = max(variance, mean_and_variance(*np.hstack([a, b]))[1])
        if variance == 0:
            return []
        step = mean_and_variance(*a)[0] - mean_and_variance(*b)[0]
        swing = step**2 / variance / (1 / size_of(a[1]) + 1 / size_of(b[1]))
        most = 16 * max(1, *self.means[max(level - 1, 0) : level + 1])
        if swing <= most or (level <= 1 and self.counts[0] < 3):
            return [swing]
        return [most] if level == 0 else []

    def learn(self, series, variance):
        """Take in the blocks that the newest period causes to merge."""
        spans, index = [1, *block_spans(len(series) - 1)], 0
        while index + 1 < len(spans):
            if spans[index] + spans[index + 1] > sum(spans[:index]):
                index += 1
                continue
            level, age = int(math.log2(spans[index])), sum(spans[:index])
            for swing in self.between(series, age, *spans[index : index + 2], variance):
                self.counts[level] = min(self.counts[level] + 1, 256)
                self.means[level] += (swing - self.means[level]) / self.counts[level]
                fading = 255 / 256 if self.counts[level] == 256 else 1
                self.peaks[level] = max(self.peaks[level] * fading, swing)
            spans[index] += spans.pop(index + 1)

    def largest(self, periods):
        levels = slice(int(math.log2(periods)) + 3)
        return max([1, *self.means[levels][self.counts[levels] > 1]])

    def dependence(self, series, window, variance):
        """The inflation of a window's variance, and how clearly the series wanders."""
        counts, totals = self.counts.copy(), self.counts * self.means
        spans, peaks = block_spans(len(series)), self.peaks.copy()
        for index, span in enumerate(spans[:-1]):
            for swing in self.between(series, sum(spans[:index]), span, spans[index + 1], variance):
                counts[int(math.log2(span))] += 1
                totals[int(math.log2(span))] += swing
                peaks[int(math.log2(span))] = max(peaks[int(math.log2(span))], swing)
        odd = peaks > 6.5 * np.maximum((totals - peaks) / np.maximum(counts - 1, 1), 1)
        counts, totals = counts - odd, totals - odd * peaks
        climbs = [
            (totals[level] / counts[level] - 3 * self.means[level - 3]) / 4**level
            for level in range(int(math.log2(max(len(series) // 32, 32))), 16)
            if counts[level] >= 2
        ]
        drift, levels, growth = 2 * max([0, *climbs]), [], 1
        for level, (count, total) in enumerate(zip(counts, totals, strict=True)):
            below = levels[-1] if levels else 1
            total = max(total - count * drift * 4**level, min(total, count * below))
            if level == 0:
                levels.append(total / count if count else 1)
                growth = 2 - 1.5 / max(levels[0], 1.5)
                continue
            levels.append((total + 8 * below * growth) / (count + 8))
            growth = (
                min(levels[-1] / below, 4) ** 0.8
                if (np.diff(levels[-3:]) > 1e-12 * below).all()
                else 1
            )
        above = np.array(levels[int(math.log2(window)) :])
        inflation = above @ 0.5 ** np.arange(1, len(above) + 1) + above[-1] * 0.5 ** len(above)
        closeness = counts[0] / max(totals[0], 1e-9) if counts[0] >= 3 else 0
        return inflation, np.clip(closeness - 1.5, 0, 1)


def interval(value, series, window, variance, inflation, wandering):
    """The interval around the value of a lone model whose losses have varied."""
    ends, whole = np.cumsum(block_spans(len(series))), newest(series, len(series))
    for end in ends[ends >= window]:
        values, weights = newest(series, end)
        if len(values) >= 30 and np.ptp(values) > 0:
            break
    centre, size = mean_and_variance(*newest(series, window))[0], size_of(newest(series, window)[1])
    spread = mean_and_variance(values, weights)[1] / (1 - 1 / size_of(weights))
    inflated = 1 + max(inflation - 1.1, 0) * (2 + 60 / len(series))
    if inflated > 1:
        spread = max(spread, variance)
    reach = 2.25 * (1 + 4 / (len(values) - 1) ** 2) * math.sqrt(inflated * spread / size)
    down, up = centre - values.min(), values.max() - centre
    in_runs = 1 / max(size / inflated, min(size, 3)) - 1 / size
    low = centre - reach - 3 * (down / size + max(down - up, 0) * in_runs)
    high = centre + reach + 3 * (up / size + max(up - down, 0) * in_runs)
    mean, half, back = mean_and_variance(*whole)[0], (high - low) / 2, 0
    if abs(mean - mean_and_variance(values, weights)[0]) <= np.ptp(values) / 2:
        back = wandering * np.clip(mean - centre, -half, half)
    low, high = low + min(back, 0), high + max(back, 0)
    slack = np.ptp(values) * (1 - 1 / inflated)
    least = max(values.min() - slack + min(back, 0), whole[0].min())
    most = min(values.max() + slack + max(back, 0), whole[0].max())
    count = len(whole[0] if inflated > 1 or wandering else values)
    if count >= 30 * (1 if (least, most) == (0, 1) else inflated):
        low, high = max(low, least), min(high, most)
    elif (least if inflated > 1 else values.min()) >= 0:
        low = max(low, 0)
    low, high = min(low, value), max(high, value)
    return (
        min(low, max(value - (centre - low) / 2, whole[0].min())),
        max(high, min(value + (high - centre) / 2, whole[0].max())),
    )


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


class Clue(NamedTuple):
    size: float
    value: float
    weight: float
    within: float
    worth: float


def plain_clue(samples, centre=0.0):
    values, weights = np.array(samples).T
    within = np.cov(values, aweights=weights) * np.mean(weights**2) if len(values) > 1 else 0.0
    value = np.mean(weights * (values - centre))
    return Clue(len(values), value, weights.mean(), float(within), size_of(weights))


def pair_clues(shared, first, second):
    """Each period's clue, or None, from a pair's series and its two models' own."""
    a, b, seen, unshared, centre = [], [], 0, 0.0, None
    for both, more_a, more_b in zip(shared, first, second, strict=True):
        a, b = a + more_a, b + more_b
        if not (fewer := min(len(a), len(b))):
            yield None
            continue
        seen = max(min(seen + fewer, 32), fewer)
        unshared += (1 - len(both) / fewer - unshared) * fewer / seen
        lighter = min(b, a, key=lambda samples: plain_clue(samples).weight)
        latest = mean_and_variance(*np.array(lighter).T)[0]
        x, y = (plain_clue(samples, latest if centre is None else centre) for samples in (a, b))
        a, b, centre = [], [], latest
        if unshared <= 0.75:
            yield plain_clue(both) if both else None
            continue
        size, worth = 2 / (1 / x.size + 1 / y.size), 2 / (1 / x.worth + 1 / y.worth)
        within = size * (x.within / x.size + y.within / y.size)
        yield Clue(size, x.value - y.value, (x.weight + y.weight) / 2, within, worth)


def squared_step(a, b):
    if (a.value - b.value) ** 2 < 1e-24 * (b.value**2 + b.within):
        return 0.0
    return (a.value - b.value) ** 2 / (1 / a.size + 1 / b.size)


def steps_of(clues):
    return [squared_step(clues[i - 1], clues[i]) for i in range(1, len(clues))]


def joined_clue(clues):
    values, sizes = [clue.value for clue in clues], [clue.size for clue in clues]
    return Clue(sum(sizes), np.average(values, weights=sizes), 1, 0, 0)


def fading_mean_of(values, memory):
    mean = 0.0
    for count, value in enumerate(values, 1):
        mean += (value - mean) / min(count, memory)
    return mean


def correlation_in(stretches):
    """The correlation of neighbours, and the number of pairs of them."""
    correlation = pairs = 0
    for stretch in stretches:
        squares = sum(c.size * (c.value - joined_clue(stretch).value) ** 2 for c in stretch)
        own = 1 - sum(steps_of(stretch)) / squares if any(steps_of(stretch)) else 0
        pairs = max(min(pairs, 4096) + len(stretch) - 1, 1)
        correlation += (own - correlation) * (len(stretch) - 1) / pairs
    return correlation, pairs


def autoregressive(correlation):
    correlation = np.clip(correlation, 0, 0.98)
    return (1 + correlation) / (1 - correlation) ** 2


def slow_persistence(clues, length, explained, errors):
    steps, swings, clipped = [0, *steps_of(clues)], [], []
    for end in range(2 * length, len(clues) + 1, length):
        start, middle = end - 2 * length, end - length
        if variance := np.mean(steps[start:end]):
            swing = squared_step(joined_clue(clues[start:middle]), joined_clue(clues[middle:end]))
            swings.append(swing / variance * (1 - 1.5 / length))
    for swing, last_but_one in zip(swings[2:], swings, strict=False):
        limit = min(len(clipped) + 2, 6) * max(last_but_one, fading_mean_of(clipped, 128), 1)
        clipped.append(min(swing, limit))
    usual = fading_mean_of(clipped, 128) / (
        1 + errors * math.sqrt(2 / np.clip(len(clipped), 1, 128))
    )
    return usual * min(max(usual / explained, 1) ** 2, length / 2)


class Noise:
    """What the clues so far say of chance."""

    def __init__(self):
        self.clues, self.stretches, self.explained = [], [[]], 1.0
        self.older, self.recent = [], []  # (step, samples, within); the first clue has no step
        self.sides, self.settled = {-1: [], 1: []}, []  # (square, within); values since a jump
        self.variance = self.within = self.limit = self.lately = 0.0
        self.steps, self.jumped = 0, False

    def learn(self, clue):
        step, within = None, 0.0
        if self.clues:
            step = squared_step(self.clues[-1], clue)
            limit = self.limit if len(self.clues) >= 5 and self.limit else math.inf
            self.jumped = step > limit
            step, within = min(step, limit), min(clue.within, limit)
            self.lately += (step - self.lately) / min(len(self.clues), 8)
            periods = sum(step is not None for step, _, _ in self.recent)
            if periods >= 32 and sum(size for _, size, _ in self.recent) >= 600:
                self.older, self.recent = self.recent, []
        self.recent.append((step, clue.size, within))
        self.clues.append(clue)
        self._judge_steps()
        if clue.size >= 2:
            self._learn_side(clue)
        stretch = self.stretches[-1]
        if len(stretch) == 32 and 0 < 1e4 * np.mean(steps_of(stretch)) < self.variance:
            self.older = [(None, stretch[0].size, 0)]
            self.recent = [(s, stretch[i].size, 0) for i, s in enumerate(steps_of(stretch), 1)]
            self.lately = np.mean(steps_of(stretch))
            self._judge_steps()
        if self.jumped or len(stretch) == 32:
            self.stretches.append([])
        self.stretches[-1].append(clue)
        if len(self.clues) % 32 == 0:
            self.explained = autoregressive(correlation_in(self.stretches)[0])

    def _judge_steps(self):
        steps = [step for step, _, _ in self.older + self.recent if step is not None]
        self.within = sum(within for _, _, within in self.older + self.recent) / max(len(steps), 1)
        self.steps = len(steps)
        self.variance = sum(steps) / max(len(steps), 1)
        self.limit = max(16 * self.variance, 16 * self.lately, sum(steps) / 2)

    def _learn_side(self, clue):
        if self.settled and self.variance:
            offset, count = (
                clue.value - fading_mean_of(self.settled, 16),
                min(len(self.settled), 16),
            )
            square = offset**2 * clue.size / (1 + 1 / count)
            ratios = np.minimum(np.array([square, clue.within]) / self.variance, 16)
            self.sides[1 if offset > 0 else -1].append(ratios)
        self.settled = [clue.value] if self.jumped else [*self.settled, clue.value]

    def caution(self, direction):
        side = self.sides[-direction]
        if len(self.clues) < 30 or not any(within for _, within in side):
            return 1.0
        squares, within = fading_mean_of(side, 128)
        by_side = within / squares * (1 + 1 / math.sqrt(min(len(side), 128)))
        by_steps = self.within / self.variance * (1 + 2.5 / math.sqrt(self.steps))
        return np.clip(3 * (1 - min(by_side, by_steps)), 0, 1)

    def persistence(self, caution):
        rho, pairs = correlation_in(self.stretches)
        hidden = 6 * max(rho, 0) / min(len(self.clues), 32)
        doubt, errors = 1.5 * math.sqrt(max(1 - rho**2, 0) / pairs), 4 - 3.5 * caution
        return max(
            autoregressive(rho + caution * (hidden + doubt) - (1 - caution) * doubt),
            slow_persistence(self.clues, 8, 1, errors),
            slow_persistence(self.clues, 32, self.explained, errors),
        )


def evidence(clues, direction=1, margin=0.0):
    """The total of the bets that direction × gap > margin, after each period of prompt samples."""
    noise, bets, theta = Noise(), np.zeros(8), 4 / 2.0 ** np.arange(8)
    for clue in clues:
        if clue and len(noise.clues) >= 10:
            excess = direction * clue.value - margin * clue.weight
            if noise.jumped and squared_step(noise.clues[-1], clue) > noise.limit:
                excess = min(excess, 0)
            samples = sum(size for _, size, _ in noise.older + noise.recent)
            caution = noise.caution(direction)
            variance = noise.within + caution * max(noise.variance - noise.within, 0)
            variance = max(variance, excess**2 / samples, 1e-300)
            size = min(clue.size, 1.5 * fading_mean_of([c.size for c in noise.clues], 8))
            z = excess * math.sqrt(size / variance / noise.persistence(caution))
            shock = caution * (1 - noise.within / variance)
            depth = 1 / shock if shock > 0 else math.inf
            pieces = max(min(clue.worth / 10, 4, depth), 1)
            stake = min(clue.worth, 100, depth) * math.sqrt(pieces) / 10_000 / 8
            spread = max(noise.lately, clue.within) / (1.5 * variance)
            price, x = max(1, spread, max(z, 0) ** 2 / (4 * pieces)), theta * z / pieces
            payoff = (1 + abs(x) + x**2 / 2) ** np.sign(x) / (1 + theta**2 * price / pieces / 2)
            bets = np.minimum((bets + stake) * payoff**pieces, 1e12)
        if clue:
            noise.learn(clue)
        yield bets.sum()
