"""Reading a quantile, and the window behind it, from a tracker's state."""

import math

import numpy as np

from .._kernels.layout import Floats, Records
from .._kernels.tracking.tracker_entries import quantile_at
from .._kernels.tracking.tracker_layout import (
    ANCHORS,
    BLENDED,
    MEMORIES,
    PACES,
    RECENT_SHAPE,
    TrackerState,
)
from .._values.rules import PaperRule, Rule, registration_of

_SETTLED_SPAN = 4  # of 162 periods


def default_level(state: TrackerState, q: float) -> float:
    return quantile_at(state, q) if state.track["closes"].item() else math.nan


def error_bound(state: TrackerState, level: float) -> float:
    """As in conformal prediction, n errors can vouch for no level above n / (n + 1)."""
    count = state.track["count"].item()
    return max(quantile_at(state, level), 0.0) if count / (count + 1) >= level else math.inf


def added_error(state: TrackerState, shares: Floats) -> float:
    """The mean square that a blend is expected to lose by these weights in place of its own."""
    if shares[state.members["weight"] == 0].any():  # they have never been scored
        return math.inf
    weight, own = state.mixer[0]["weights"][_SETTLED_SPAN], state.mixes[0, BLENDED]
    products = state.products[_SETTLED_SPAN] / (weight or 1.0)
    return max(float(shares @ products @ shares - own @ products @ own), 0.0)


def default_window(state: TrackerState, q: float) -> int:
    """How many periods the experts remember, as a geometric mean by their trust."""
    track = state.track[0]
    if not track["closes"]:
        return 0
    memories = MEMORIES * track["closes"] / track["count"]
    centre_trust = track["centre_trust"].reshape(PACES, 2).sum(axis=1)
    paces = np.log(np.minimum([*2.0 ** np.arange(1, PACES), np.inf], track["closes"]))
    memories[RECENT_SHAPE:] = np.exp(min(centre_trust @ paces, track["spread_trust"] @ paces))
    trust = track["trust"][np.abs(ANCHORS - q).argmin()]
    return round(math.exp(trust @ np.log(memories.clip(1, track["closes"]))))


def exact_level(kept: Records, q: float, rule: Rule) -> tuple[float, int]:
    """The value and window under `PaperRule` or `FixedWindow`, from values and their keys."""
    newest_first = kept[np.argsort(-kept["key"], kind="stable")]
    ends = np.flatnonzero(np.diff(newest_first["key"], append=newest_first["key"][-1:] - 1)) + 1
    periods = len(ends[: registration_of(rule).limit(rule)])
    if not periods:
        return math.nan, 0
    if not isinstance(rule, PaperRule):
        values = newest_first["value"][: ends[periods - 1]]
        return _order_statistic(values, round(q * len(values), 9)), periods  # 0.07 * 100 exceeds 7
    windows = [*(1 << power for power in range((periods - 1).bit_length())), periods]
    samples = [newest_first["value"][: ends[window - 1]] for window in windows]
    sizes = ends[np.array(windows) - 1]
    estimates = [_order_statistic(each, q * len(each)) for each in samples]
    noise = np.sqrt(q * (1 - q) * math.log(1 / rule.delta) / sizes) + 1 / sizes
    bias = np.zeros(len(windows))
    for k, estimate in enumerate(estimates):
        shares = np.array([np.count_nonzero(each <= estimate) for each in samples[: k + 1]])
        excess = np.abs(shares / sizes[: k + 1] - q) - noise[: k + 1] - noise[k]
        bias[k] = 5 / 12 * max(excess.max(), 0.0)
    chosen = int(np.argmin(bias + noise))
    return estimates[chosen], windows[chosen]


def _order_statistic(values: Floats, place: float) -> float:
    rank = max(math.ceil(place), 1) - 1
    return float(np.partition(values, rank)[rank])
