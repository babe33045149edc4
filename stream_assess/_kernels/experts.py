"""Exponential weights over experts, with a fixed share, for the default rule and the trackers.

An expert is judged by what it said `horizon` periods ago, so a few old forecasts are kept.
"""

import math

from .jit import inlined
from .layout import Floats, Record
from .state import KEPT
from .stats import catoni

LEARNING_RATE = 0.4  # 0.5 would be Bayes' rule for normal losses
LARGEST_GAIN = 3.0  # for one period, in nats
FIXED_SHARE = 1e-5  # trust shared out afresh each period, so that no scale is written off
HANDED_ON = 0.9  # of the longest scale's trust, to a new and longer one


@inlined
def learning_rate(header: Record) -> float:
    """Forecasts far ahead miss alike, and more so those of the same dates, so each teaches less."""
    return LEARNING_RATE / math.sqrt(header["horizon"] * max(header["overlap"], 1))


@inlined
def reward(gain: float) -> float:
    """What a period's gain multiplies trust by."""
    gain = gain if gain < LARGEST_GAIN else LARGEST_GAIN
    return catoni(gain if gain > -LARGEST_GAIN else -LARGEST_GAIN)


@inlined
def share_out(expert_weights: Floats, count: int, fixed_share: float) -> None:
    """Make the first `count` sum to 1, of which `fixed_share` goes to all alike."""
    total = 0.0
    for index in range(count):
        total += expert_weights[index]
    kept, shared = (1 - fixed_share) / total, fixed_share / count
    for index in range(count):
        expert_weights[index] = expert_weights[index] * kept + shared


@inlined
def due_forecasts(header: Record) -> int:
    """Which kept forecasts are nearest to the horizon in age, or −1 if none is within twofold."""
    horizon, due, least = header["horizon"], -1, 0
    for place in range(KEPT):
        age = header["periods"] - header["kept_at"][place]
        usable = header["kept_at"][place] > 0 and horizon <= 2 * age and age // 2 <= horizon
        if usable and (due < 0 or abs(age - horizon) < least):
            due, least = place, abs(age - horizon)
    return due


@inlined
def take_kept_place(header: Record) -> int:
    """The place of the oldest set, just often enough for the rest to span the horizon; else −1."""
    kept_at, oldest, newest = header["kept_at"], 0, 0
    for place in range(KEPT):
        oldest = place if kept_at[place] < kept_at[oldest] else oldest
        newest = max(newest, kept_at[place])
    if newest > 0 and (header["periods"] - newest) * KEPT < header["horizon"]:
        return -1
    kept_at[oldest] = header["periods"]
    return oldest
