"""Sequential evidence that a series' mean lies above zero.

Windows of every length end at the present. Each one's sum is judged against its own long-run
variance, and charged for all the other windows that a life of this length has offered. So false
alarms stay rare however long the stream runs.
"""

import math

from .jit import inlined, kernel
from .layout import Record, record_of
from .long_run_variance import LASTING, variance_ratio
from .stats import Stats

WINDOWS = 41  # all since the start, and two for each doubling of length
WARM_UP = 6  # periods, before which the noise is not known
FALSE_ALARMS = 0.05
CAUTION = 2.0  # posterior deviations that are added to the variance
OWN_MEAN = 0.4  # of a window's squared mean counts as variance, since it may be one long shock
CHARGE = 0.35  # for each look; below 1, as is the normal tail's factor before its exponential
MOST_EVIDENCE = 1e12

PROMOTION_TEST = record_of(
    age="i8",  # periods since it began afresh
    # By window.
    periods=("f8", WINDOWS),
    weights=("f8", WINDOWS),
    weight_squares=("f8", WINDOWS),
    totals=("f8", WINDOWS),
    squares=("f8", WINDOWS),  # of weight × value
)


@inlined
def _clear(test: Record, window: int) -> None:
    test["periods"][window] = test["weights"][window] = test["weight_squares"][window] = 0.0
    test["totals"][window] = test["squares"][window] = 0.0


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
    total, usual_weight = period.weight * lead, period.weight_squares / period.weight
    squares = usual_weight * (period.squares + total * lead)
    for window in range(WINDOWS):
        test["periods"][window] += 1
        test["weights"][window] += period.weight
        test["weight_squares"][window] += period.weight_squares
        test["totals"][window] += total
        test["squares"][window] += squares


@inlined
def is_promising(test: Record, needed: float) -> bool:
    """A quick check, which all that `evidence` would find to be enough passes."""
    bar, promising = 2 * OWN_MEAN * math.log(needed), False
    for window in range(WINDOWS):
        total = test["totals"][window]
        promising |= (total > 0) & (total * total >= bar * test["squares"][window])
    return promising


@kernel
def evidence(test: Record, variance: Record, least_variance: float, usual_weight: float) -> float:
    """The odds against chance. A window may lack the rare large samples, or the rare heavy ones,
    so one sample is taken to have at least this variance and weight."""
    life, most = variance["periods"], 0.0
    if life < WARM_UP:
        return 0.0
    charge = math.log(CHARGE * life * math.log2(life) ** 2)
    for window in range(WINDOWS):
        total, weight = test["totals"][window], test["weights"][window]
        if total <= 0 or total * total < test["squares"][window] * 2:
            continue
        periods, weight_squares = test["periods"][window], test["weight_squares"][window]
        own = (total / weight) ** 2 * weight_squares
        least = least_variance * max(weight_squares, usual_weight * weight)
        ratio = max(variance_ratio(variance, periods, CAUTION), 1.0)
        noise = max(test["squares"][window] - own, least) * ratio
        noise += OWN_MEAN * own * min(ratio, LASTING)
        most = max(most, math.exp(min(total / noise * total / 2 - charge, 100.0)) * periods)
    return min(most, MOST_EVIDENCE)
