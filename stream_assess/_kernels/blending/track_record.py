"""The track record: how far to trust each time scale, from how well it foretold each period."""

import math

from ..growth import catoni
from ..intrinsics import narrow_vectors
from ..jit import inlined
from ..layout import SCALES, Floats, Record
from ..stats import load

LEARNING_RATE = 0.4  # 0.5 would be Bayes' rule for normal losses
LARGEST_GAIN = 3.0  # for one period, in nats
SECOND_CHANCE = 1e-5  # trust shared out afresh each period, so that no scale is written off
HANDED_ON = 0.9  # of the longest scale's trust, to a new and longer one
HANDED_ON_EARLY = 0.99  # the same within the horizon, where trust takes long to correct


@inlined
def reward(gain: float) -> float:
    """What a period's gain multiplies trust by."""
    gain = gain if gain < LARGEST_GAIN else LARGEST_GAIN
    return catoni(gain if gain > -LARGEST_GAIN else -LARGEST_GAIN)


@inlined
def share_out(trust: Floats, count: int, second_chance: float) -> None:
    """Make the first `count` sum to 1, of which `second_chance` goes to all alike."""
    total = 0.0
    for index in range(count):
        total += trust[index]
    kept, shared = (1 - second_chance) / total, second_chance / count
    for index in range(count):
        trust[index] = trust[index] * kept + shared


@inlined
def score_forecasts(series: Record, value: float, forecasts: Floats, horizon: int) -> None:
    """Move trust to the scales whose forecasts, given less `value`, were nearest to the news."""
    narrow_vectors()
    news, estimate, scales = load(series["news"]), series["estimate"], series["scales"]
    variance = estimate["spread"] ** 2
    if news.count == 0 or scales == 0:
        return
    trust, miss = series["trust"], news.mean - value
    weight = series["seen_weight"] + news.weight
    weight_squares = series["seen_weight_squares"] + news.weight_squares
    size = news.weight * weight / weight_squares  # in typical samples
    # Overlapping forecasts miss alike, so each teaches less.
    rate = min(LEARNING_RATE / math.sqrt(horizon) * size / variance, 1e300)
    # Far ahead, a passing error has partly faded, and a mix of scales beats any one. Halving the
    # charge for straying from the blend lets trust settle on that mix.
    straying = 1.0 if horizon == 1 else 0.5
    if variance > 0:
        for scale in range(scales):
            gain = rate * (forecasts[scale] * (2 * miss - straying * forecasts[scale]))
            trust[scale] *= reward(gain)
    else:  # all were right, so charge each what its noise would have cost
        for scale in range(scales):
            trust[scale] *= catoni(-LEARNING_RATE / (1 << scale))
    share_out(trust, scales, SECOND_CHANCE)


@inlined
def extend_scales(series: Record, periods: int, horizon: int) -> None:
    """Keep scales of 1, 2, 4, ... periods, the last of which outlasts the history."""
    trust = series["trust"]
    if series["scales"] == 0:
        series["scales"], trust[0] = 1, 1.0
    while series["scales"] < SCALES and 1 << (series["scales"] - 1) < 2 * periods:
        longest = series["scales"] - 1
        early = horizon > 1 and 1 << longest <= horizon
        trust[longest + 1] = (HANDED_ON_EARLY if early else HANDED_ON) * trust[longest]
        trust[longest] -= trust[longest + 1]
        series["scales"] += 1
