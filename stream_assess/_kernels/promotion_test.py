"""Sequential evidence that a series' mean has risen above a level.

This is a Shiryaev–Roberts detector. Every period stakes a little on each of several sizes of
change. Catoni's payoff is fair or worse for any noise of the assumed variance, however skewed, so
while nothing changes the total is unlikely to reach many times the stakes. The variance assumed is
the long-run one, since neighbouring periods may say the same thing twice.
"""

import math

from .comparisons import PeriodStatistic
from .jit import inlined, kernel
from .layout import UNLIMITED, Floats, Record, record_of
from .long_run_variance import (
    LATELY,
    caution_of,
    is_warm,
    largest_step,
    squared_step,
    step_variance,
    step_variance_ratio,
    within_variance,
)
from .stats import catoni

BETS = 8  # sizes of change that it looks for
FALSE_ALARMS = 0.05  # at most this chance of one ...
ALARM_SAMPLES = 10_000  # ... in this many samples,
LARGEST_STAKE = 100  # a period counting as no more samples than this.
LARGEST_BET = 4.0  # in standard errors of one period; each next bet is half the last
LARGEST_TOTAL = 1e12
LARGEST_PAYOFF = 4.0  # roughly, for one piece of a period, so that no spike decides

PIECE_SAMPLES, MOST_PIECES = 10, 4
LEEWAY = 1.5  # times the usual, that a variance or a period's size may be without counting as more

PROMOTION_TEST = record_of(
    bets=("f8", BETS),
    since="i8",  # the open key when it last began afresh, counted from before the first
)


@inlined
def weigh_news(
    test: Record,
    noise: Record,
    statistic: PeriodStatistic,
    direction: float,
    margin: float,
    late: bool,
) -> float:
    """Settle the bets on the last close. Late samples may be the backlog of many periods."""
    if not late:
        noise["between_blocks"] *= 1 - 1 / LATELY
    periods = max(statistic.size / noise["usual_size"], 1.0) if late and is_warm(noise) else 1.0
    return weigh(test, noise, statistic, direction, margin, periods)


@kernel
def weigh(
    test: Record,
    noise: Record,
    statistic: PeriodStatistic,
    direction: float,
    margin: float,
    periods: float,
) -> float:
    """Settle the bets that direction × gap > margin on a statistic that spans some periods.

    Returns their total. `noise` must not have learnt from the statistic yet.
    """
    if statistic.size == 0 or not is_warm(noise):
        return 0.0
    excess, variance = direction * statistic.value - margin * statistic.weight, step_variance(noise)
    if noise["jumped"] and squared_step(noise, statistic) > largest_step(noise, variance):
        excess = min(excess, 0.0)  # two jumps in a row are a new scale, not a new level
    caution, within = caution_of(noise, direction), within_variance(noise)
    variance = within + caution * max(variance - within, 0.0)
    # A series that is constant so far has only its size to go by.
    samples = noise["recent"]["samples"] + noise["older"]["samples"]
    variance = max(variance, excess * excess / samples, 1e-300)
    # An unusually large period may owe as much to one shock as any other.
    size = min(statistic.size, LEEWAY * noise["usual_size"] * periods)
    long_run = max(variance * step_variance_ratio(noise, caution), noise["between_blocks"])
    score = excess * math.sqrt(size) / math.sqrt(long_run)

    # Samples of one period may share a shock, which the steps show and their own spread does not.
    # Without much of one, a large period is worth several bets, each on a piece of it.
    shock = caution * (variance - within)
    depth = periods * variance / shock if shock > 0 else math.inf
    pieces = max(min(statistic.worth / PIECE_SAMPLES, MOST_PIECES * periods, depth), 1.0)
    # Big steps overshoot the threshold, which leaves room for a higher stake on them.
    room = math.sqrt(min(pieces, MOST_PIECES))
    stake = min(statistic.worth, LARGEST_STAKE * periods, depth) * room / ALARM_SAMPLES / BETS

    # Extra variance raises the price of the bets. Were it to shrink the score instead, rare large
    # losses would be discounted, and a model that has them would seem to lead.
    price = max(1.0, max(noise["lately"], statistic.within) / (LEEWAY * variance))
    if score > 0:
        price = max(price, score * score / (LARGEST_PAYOFF * pieces))
    return _settle(test["bets"], stake, score / pieces, price / pieces, pieces)


@inlined
def _settle(bets: Floats, stake: float, score: float, variance: float, pieces: float) -> float:
    """Bet on each of some equal pieces in turn."""
    total, bet = 0.0, LARGEST_BET
    for index in range(BETS):
        payoff = catoni(bet * score) / (1 + bet * bet * variance / 2)
        if pieces == 4:  # as for all large periods, and far quicker than a power
            payoff = (payoff * payoff) ** 2
        elif pieces > 1:
            payoff **= pieces
        bets[index] = min((bets[index] + stake) * payoff, LARGEST_TOTAL)
        total += bets[index]
        bet /= 2
    return total


@inlined
def restart(test: Record, open_key: int) -> None:
    test["since"] = open_key + UNLIMITED
    for index in range(BETS):
        test["bets"][index] = 0.0
