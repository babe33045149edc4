"""The split test: the mean since the last abrupt change, wherever that may have been."""

import math
from typing import NamedTuple

import numpy as np

from ...jit import inlined, unsigned
from ...layout import Record, Records
from ...long_run_variance import largest_allan_ratio
from .windows import plain_mean, plain_variance

WORTH_A_LOOK = 2.5  # standard errors
EVEN_ODDS = 9.0  # squared standard errors
SHARPNESS = 2 / 3
OWN_SPREAD = 0.2  # so that a window made odd by one outlier is not taken for a change
SPIKE = 100.0  # times the range of everything since
HEAVY = 1e4  # times the typical weight since; weights that balance classes stay below it
SPIKE_PATIENCE = 1000.0  # samples, divided by the spike's number of digits
_DIGITS_PER_BIT = math.log10(2)


class Regime(NamedTuple):
    """A mixture of windows that stands for the samples since the last change."""

    mean: float
    variance: float  # of one sample
    per_weight: float  # one over the weight that it rests on


@inlined
def _whole(window: Record) -> Regime:
    return Regime(plain_mean(window), plain_variance(window), 1 / window["weight"])


@inlined
def _typical_weight(window: Record) -> float:
    return float(window["weight_squares"] * (1 / window["weight"]))


@inlined
def _outlived_spike(window: Record, origin: float, older_range: float) -> bool:
    """Whether older samples dwarf the window's, and have stayed away for long enough."""
    if window["range"] > 0:
        ratio = older_range / window["range"]
    else:  # a constant has only its size to go by; zeros and ones must pass for ordinary
        ratio = SPIKE if older_range >= SPIKE * abs(origin) > 0 else 0.0
    # A logarithm costs more than the rest of a window's test, and its exponent mostly spares it.
    most_digits = ((np.float64(ratio).view(np.int64) >> 52) - 1022) * _DIGITS_PER_BIT
    if ratio < SPIKE or window["count"] * most_digits < SPIKE_PATIENCE:
        return False
    return bool(window["count"] * math.log10(ratio) >= SPIKE_PATIENCE)


@inlined
def _outlived_weight(window: Record, older_weight: float) -> bool:
    """The same, for older samples whose weights dwarf the window's."""
    if older_weight * window["weight"] < HEAVY * window["weight_squares"]:
        return False
    ratio = older_weight / _typical_weight(window)
    return bool(window["count"] * math.log10(ratio) >= SPIKE_PATIENCE)


@inlined
def current_regime(
    series: Record, windows: Records, found: int, origin: float, horizon: int, wait: float
) -> tuple[Regime, int]:
    """Start from all history, and let each shorter window take over as far as it disagrees.

    Sets each window's `changepoint`: the probability that it, and nothing older, is the regime.
    Also returns the longest window that the spike guard has left. That needs `wait` samples, where
    large values may be a metric's rare positives.
    """
    windows[found - 1]["changepoint"] = 1.0
    regime, older_range = _whole(windows[found - 1]), windows[found - 1]["range"]
    older_weight, longest = _typical_weight(windows[found - 1]), found - 1
    weighted = windows[found - 1]["weight"] != windows[found - 1]["count"]
    for index in range(found - 2, -1, -1):
        window = windows[unsigned(index)]
        window["changepoint"] = 0.0
        dwarfed = older_range >= SPIKE * window["range"] and window["count"] >= wait
        if (dwarfed and _outlived_spike(window, origin, older_range)) or (
            weighted and _outlived_weight(window, older_weight)
        ):
            regime, older_range, window["changepoint"] = _whole(window), window["range"], 1.0
            older_weight, longest = _typical_weight(window), index
            continue
        per_weight = 1 / window["weight"]
        step = window["total"] * per_weight - regime.mean
        share = window["weight"] * regime.per_weight
        # The step's variance in units of one sample's: 1/n − 1/N, where no sample has a weight.
        typical_weight = (1 - share) * _typical_weight(window) + share * older_weight
        chance = (per_weight - regime.per_weight) * typical_weight
        if share >= 1 or step * step <= WORTH_A_LOOK**2 * regime.variance * chance:
            continue

        if horizon > 1:  # a run of like errors foretells the next period, but not a far one
            chance *= min(largest_allan_ratio(series, window["periods"]), window["count"])
        variance = plain_variance(window)
        without_step = max(regime.variance - step * step * (share / (1 - share)), 0.0)
        spread = (1 - OWN_SPREAD) * without_step + OWN_SPREAD * (variance + step * step)
        surprise = step * step / chance / spread
        changepoint = window["changepoint"] = share / (
            share + math.exp(SHARPNESS * (EVEN_ODDS - surprise))
        )
        regime = Regime(
            (1 - changepoint) * regime.mean + changepoint * window["total"] * per_weight,
            (1 - changepoint) * regime.variance + changepoint * variance,
            (1 - changepoint * changepoint) * regime.per_weight
            + changepoint * changepoint * per_weight,
        )
    return regime, longest
