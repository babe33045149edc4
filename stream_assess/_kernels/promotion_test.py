"""Sequential evidence that a series' mean lies above zero.

Windows of every length end at the present. Each one's sum is judged against its own long-run
variance, and charged for all the other windows that a life of this length has offered. So false
alarms stay rare however long the stream runs.
"""

import math
from typing import NamedTuple

from .jit import inlined, kernel
from .layout import HANDFUL, Record, record_of
from .long_run_variance import variance_ratio
from .stats import Stats

WINDOWS = 41  # all since the start, and two for each doubling of length
WARM_UP = 6  # periods, before which the noise is not known
FALSE_ALARMS = 0.05
CAUTION = 2.0  # posterior deviations that are added to the variance
# A lead may be one long shock, so its square counts as variance too.
SHOCK = 2.0  # times over
LARGEST_SHOCK = 7.5  # times the variance of a sample
LONGEST_SHOCK = 12.0  # periods
TOSS = 6  # periods that one side may win by a single chance, as it may a handful of samples
HARDLY_EVER = 0.05  # the share of a lead that may be given back
CHARGE = 0.042  # for each look; below 1, as is the normal tail's factor before its exponential
MOST_EVIDENCE = 1e12

PROMOTION_TEST = record_of(
    age="i8",  # periods since it began afresh
    # By window.
    periods=("f8", WINDOWS),
    weights=("f8", WINDOWS),
    weight_squares=("f8", WINDOWS),
    totals=("f8", WINDOWS),
    squares=("f8", WINDOWS),  # of weight × value
    deficits=("f8", WINDOWS),  # the totals of the periods that were lost
)


class Window(NamedTuple):
    periods: float
    weight: float
    weight_squares: float
    total: float
    squares: float


class Shared(NamedTuple):
    """The variance that units add to a mean."""

    lasting: float  # however long its window is
    peak: float  # the most, over recent samples
    mass: float  # that, times their weight squared, since longer windows dilute them


@inlined
def over_window(shared: Shared, weight: float) -> float:
    return max(shared.lasting, min(shared.peak, shared.mass / weight / weight))


class Least(NamedTuple):
    """What one sample is taken to have, since a window may lack the rare large or heavy ones."""

    variance: float
    weight: float
    shared: Shared


@inlined
def window_of(samples: Stats, periods: float, lead: float) -> Window:
    """`lead` is their mean, as the test sees it."""
    total, usual_weight = samples.weight * lead, samples.weight_squares / samples.weight
    squares = usual_weight * (samples.squares + total * lead)
    return Window(periods, samples.weight, samples.weight_squares, total, squares)


@inlined
def _clear(test: Record, window: int) -> None:
    test["periods"][window] = test["weights"][window] = test["weight_squares"][window] = 0.0
    test["totals"][window] = test["squares"][window] = test["deficits"][window] = 0.0


@inlined
def restart(test: Record) -> None:
    test["age"] = 0
    for window in range(WINDOWS):
        _clear(test, window)


@kernel
def add_period(test: Record, period: Stats, lead: float) -> None:
    """Add samples whose mean, as the test sees it, is `lead`."""
    # Each period begins one window again. The more often 2 divides its number, the longer it lasts.
    age, level = test["age"], 0
    while age and not age >> level & 1:
        level += 1
    _clear(test, min(1 + 2 * level + (age >> (level + 1) & 1), WINDOWS - 1))
    test["age"] += 1
    _, _, _, total, squares = window_of(period, 1.0, lead)
    for window in range(WINDOWS):
        test["periods"][window] += 1
        test["weights"][window] += period.weight
        test["weight_squares"][window] += period.weight_squares
        test["totals"][window] += total
        test["squares"][window] += squares
        test["deficits"][window] += max(-total, 0.0)


@inlined
def is_promising(test: Record, needed: float) -> bool:
    """A quick check, which all that `evidence` would find to be enough passes."""
    bar, promising = 2 * math.log(needed), False
    for window in range(WINDOWS):
        total = test["totals"][window]
        promising |= (total > 0) & (total * total >= bar * test["squares"][window])
    return promising


@inlined
def _charged(window: Window, life: float, surprise: float, least: Least) -> float:
    """The odds against chance, from the logarithm of those of one look."""
    shared = over_window(least.shared, window.weight)
    if shared > 0 and surprise > 0:
        surprise = 1 / (1 / surprise + 2 * shared * (window.weight / window.total) ** 2)
    looks = CHARGE * max(life / window.periods, 1.0) * math.log2(life) ** 2.5
    # However steady a lead is, a few samples can all favour one side by chance.
    of_signs = window.total / window.squares * window.total / 2
    return min(math.exp(min(surprise - math.log(looks), of_signs, 100.0)), MOST_EVIDENCE)


@kernel
def odds(window: Window, variance: Record, least: Least) -> float:
    """Against chance, for one window."""
    periods, weight, weight_squares, total, squares = window
    life = variance["periods"]
    if life < WARM_UP or total <= 0 or total * total < -2 * math.log(FALSE_ALARMS) * squares:
        return 0.0
    own = (total / weight) ** 2 * weight_squares
    ratio = max(variance_ratio(variance, periods, CAUTION), 1.0)
    noise = max(squares - own, least.variance * max(weight_squares, least.weight * weight))
    if noise == 0:
        return _charged(window, life, math.inf, least)
    shock = 1 / (1 / own + 1 / (LARGEST_SHOCK * noise))
    noise = noise * ratio + SHOCK * shock * min(ratio, LONGEST_SHOCK)
    return _charged(window, life, total / noise * total / 2, least)


@inlined
def _odds_of_one_side(window: Window, deficit: float, variance: Record, least: Least) -> float:
    """A lead whose size wanders has a large variance, however seldom it is lost.

    So a window of at least half the life also gets a sign test, in which periods count by size.
    """
    life, toss = variance["periods"], max(TOSS, 2 * variance["overlap"])
    if 2 * window.periods < life or life < WARM_UP or window.total <= 0:
        return 0.0
    tosses = min(window.periods / toss, window.total / window.squares * window.total / HANDFUL)
    lost = deficit / (window.total + 2 * deficit)
    return _charged(window, life, tosses * math.log(2) * (1 - lost / HARDLY_EVER), least)


@kernel
def evidence(test: Record, variance: Record, least: Least) -> float:
    most = 0.0
    for index in range(WINDOWS):
        window = Window(
            test["periods"][index],
            test["weights"][index],
            test["weight_squares"][index],
            test["totals"][index],
            test["squares"][index],
        )
        one_sided = _odds_of_one_side(window, test["deficits"][index], variance, least)
        most = max(most, odds(window, variance, least), one_sided)
    return most
