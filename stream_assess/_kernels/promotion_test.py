"""Sequential evidence that a series' mean lies above zero.

Windows of every length end at the present. Each one's sum is judged against its own long-run
variance, and charged for all the other windows that a life of this length has offered. So false
alarms stay rare however long the stream runs.
"""

import math

from .jit import inlined, kernel
from .layout import Record, record_of
from .long_run_variance import variance_ratio
from .stats import Stats

WINDOWS = 41  # all since the start, and two for each doubling of length
WARM_UP = 6  # periods, before which the noise is not known
FALSE_ALARMS = 0.05
CAUTION = 2.0  # posterior deviations that are added to the variance
OWN_MEAN = 0.5  # of a window's squared mean counts as variance, since it may be one long shock
CHARGE = 0.2  # for each look; about the normal tail's factor before its exponential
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
def _score(test: Record, window: int, least_variance: float) -> float:
    """A window's squared standard errors above zero, were its samples independent."""
    total, weight_squares = test["totals"][window], test["weight_squares"][window]
    mean = total / test["weights"][window]
    variance = test["squares"][window] / weight_squares - (1 - OWN_MEAN) * mean * mean
    return float(total / max(variance, least_variance) * (total / weight_squares))


@inlined
def is_promising(test: Record, needed: float) -> bool:
    """A quick check, which all that `evidence` would find to be enough passes."""
    bar, promising = 2 * (1 - OWN_MEAN) * math.log(needed), False
    for window in range(WINDOWS):
        total = test["totals"][window]
        promising |= (total > 0) & (total * total >= bar * test["squares"][window])
    return promising


@kernel
def evidence(test: Record, variance: Record, least_variance: float, needed: float) -> float:
    """The odds against chance. `least_variance` is of one sample: a window may lack rare ones."""
    life, most = variance["periods"], 0.0
    if life < WARM_UP:
        return 0.0
    charge = math.log(CHARGE * life * math.log2(life) ** 2)
    for window in range(WINDOWS):
        periods = test["periods"][window]
        score = _score(test, window, least_variance) if test["totals"][window] > 0 else 0.0
        if score > 2 * math.log(needed):  # otherwise it is not worth a fit
            score /= max(variance_ratio(variance, periods, CAUTION), 1.0)
            most = max(most, math.exp(min(score / 2 - charge, 100.0)) * periods)
    return min(most, MOST_EVIDENCE)
