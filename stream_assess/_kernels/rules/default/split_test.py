"""The split test: the mean since the last abrupt change, wherever that may have been."""

import math
from typing import NamedTuple

from ...jit import inlined, unsigned
from ...layout import Record, Records
from ...long_run_variance import largest_allan_ratio, level_of
from .windows import plain_mean, plain_variance, typical_weight

WORTH_A_LOOK = 2.5  # standard errors
EVEN_ODDS = 9.0  # squared standard errors
SHARPNESS = 2 / 3
OWN_SPREAD = 0.2  # so that a window made odd by one outlier is not taken for a change


class Regime(NamedTuple):
    """A mixture of windows that stands for the samples since the last change."""

    mean: float
    variance: float  # of one sample
    per_weight: float  # one over the weight that it rests on


@inlined
def _whole(window: Record) -> Regime:
    return Regime(plain_mean(window), plain_variance(window), 1 / window["weight"])


@inlined
def current_regime(
    series: Record, windows: Records, found: int, longest: int, horizon: int
) -> Regime:
    """Start from the `longest` window, and let each shorter one take over as far as it disagrees.

    Sets each window's `changepoint`: the probability that it, and nothing older, is the regime.
    """
    for index in range(found):
        windows[unsigned(index)]["changepoint"] = index == longest
    regime, older_weight = _whole(windows[longest]), typical_weight(windows[longest])
    for index in range(longest - 1, -1, -1):
        window = windows[unsigned(index)]
        per_weight = 1 / window["weight"]
        step = window["total"] * per_weight - regime.mean
        share = window["weight"] * regime.per_weight
        # The step's variance in units of one sample's: 1/n − 1/N, where no sample has a weight.
        typical = (1 - share) * typical_weight(window) + share * older_weight
        chance = (per_weight - regime.per_weight) * typical
        if share >= 1 or step * step <= WORTH_A_LOOK**2 * regime.variance * chance:
            continue

        # A run of like errors foretells the next period, but not a far one. And the forecasts
        # from one cutoff share its luck.
        if horizon > 1 or series["variance"]["overlap"]:
            ratio = largest_allan_ratio(series["variance"], level_of(window["periods"]) + 2, True)
            chance *= min(ratio, window["count"])
        variance = plain_variance(window)
        without_step = max(regime.variance - step * step * (share / (1 - share)), 0.0)
        spread = (1 - OWN_SPREAD) * without_step + OWN_SPREAD * (variance + step * step)
        surprise = step * step / chance / spread
        new = window["changepoint"] = share / (share + math.exp(SHARPNESS * (EVEN_ODDS - surprise)))
        regime = Regime(
            (1 - new) * regime.mean + new * window["total"] * per_weight,
            (1 - new) * regime.variance + new * variance,
            (1 - new * new) * regime.per_weight + new * new * per_weight,
        )
    return regime
