"""The centre and spread that are expected next: fading means, blended by their track record."""

import math

from ..experts import FIXED_SHARE, HANDED_ON, LEARNING_RATE, reward, share_out
from ..jit import inlined, kernel
from ..layout import Floats, Record
from .state import PACES

# In spreads.
_CENTRE_CLIP, _SPREAD_CLIP = 4.0, 3.0
_TETHER = 20.0  # how far a slow mean may lag; after a vast change it would otherwise never return

_FIRST_TETHERED = 4
_NOISE_FADE = 0.99
# A blend of paces beats any one, so straying from it is charged at less than its cost.
_CENTRE_STRAYING, _SPREAD_STRAYING = 0.5, 0.2
_LEAST_SPREAD, _RESOLUTION = 1e-140, 1e-14


@inlined
def _moments(
    news: Record, centre: float, spread: float, leeway: float
) -> tuple[float, float, float, float, float]:
    """Of the clipped misses: their mean and mean size, the squares of both, and the share cut."""
    widest, largest = _CENTRE_CLIP * leeway * spread, _SPREAD_CLIP * leeway * spread
    mean = size = squares = size_squares = cut = 0.0
    for index in range(news["settled"]):
        miss, share = news["values"][index] - centre, news["weights"][index] / news["total"]
        clipped, far = min(max(miss, -widest), widest), min(abs(miss), largest)
        mean, squares = mean + share * clipped, squares + share * clipped * clipped
        size, size_squares = size + share * far, size_squares + share * (far - spread) ** 2
        cut += share * (clipped != miss)
    return mean, size, squares, size_squares, cut


@kernel
def _score(
    expert_weights: Floats,
    forecasts: Floats,
    made: float,
    miss: float,
    rate: float,
    straying: float,
) -> None:
    for index in range(len(expert_weights)):
        step = forecasts[index] - made
        expert_weights[index] *= reward(rate * step * (2 * miss - straying * step))
    share_out(expert_weights, len(expert_weights), FIXED_SHARE)


@kernel
def score_paces(track: Record, then: Record, news: Record, horizon: int) -> None:
    """Move trust to the paces that foretold the news best in an earlier outlook."""
    centre, spread, paces = then["centre"], then["spread"], track["paces"]
    # Spreads are of misses one period ahead, and a trend that is carried further misses by more.
    carried = max(abs(centre - then["centres"][0]) / (_CENTRE_CLIP * spread), 1.0)
    carried = min(carried, math.sqrt(horizon))
    leeway = max(track["leeway"], carried)
    mean, size, squares, size_squares, _ = _moments(news, centre, spread, leeway)
    track["noise_weight"] = track["noise_weight"] * _NOISE_FADE + 1
    step, most = 1 / (track["noise_weight"] + 1), (_CENTRE_CLIP * carried) ** 2
    track["centre_noise"] += (min(squares / spread**2, most) - track["centre_noise"]) * step
    track["spread_noise"] += (min(size_squares / spread**2, most) - track["spread_noise"]) * step
    rate = LEARNING_RATE * news["total"] / (math.sqrt(horizon) * spread**2)
    quick, slow = rate / (track["centre_noise"] + 1e-9), rate / (2 * track["spread_noise"] + 1e-9)
    expert_weights = track["centre_experts"][: 2 * paces]
    _score(expert_weights, then["centres"], centre, mean, quick, _CENTRE_STRAYING)
    expert_weights = track["spread_experts"][:paces]
    _score(expert_weights, then["spreads"], spread, size - spread, slow, _SPREAD_STRAYING)


@inlined
def _hand_on(expert_weights: Floats, old: int, new: int) -> None:
    expert_weights[new] = HANDED_ON * expert_weights[old]
    expert_weights[old] -= expert_weights[new]


@inlined
def _begin(track: Record, now: Record, news: Record) -> None:
    """Until two values have differed, there is no spread to clip by."""
    if track["closes"] == 0:
        first = news["values"][0]
        track["next_centre"] = first + _moments(news, first, 1.0, math.inf)[0]
        for pace in range(PACES):
            track["smoothed"][pace] = track["resmoothed"][pace] = track["next_centre"]
    now["spread"] = _moments(news, track["next_centre"], 1.0, math.inf)[1]


@kernel
def follow_paces(track: Record, now: Record, news: Record, horizon: int) -> None:
    """Take in the news, and set the outlook's centre and spread."""
    if now["spread"] == 0:
        _begin(track, now, news)
    # Clipped around a forecast from further ahead, the news would follow that forecast's errors.
    expected = track["next_centre"]
    mean, size, _, _, cut = _moments(news, expected, now["spread"], track["leeway"])
    # What is cut period after period is a change, however vast, and not an outlier.
    track["leeway"] = min(max(4.0, track["leeway"] ** 2), 1e150) if cut > 0.5 else 1.0
    paces, count = track["paces"], news["total"]
    if paces < PACES and 1 << (paces - 1) < 2 * (track["closes"] + 1):
        _hand_on(track["centre_experts"], 2 * paces - 2, 2 * paces)
        _hand_on(track["centre_experts"], 2 * paces - 1, 2 * paces + 1)
        _hand_on(track["spread_experts"], paces - 1, paces)
        track["paces"] += 1
    expert_weights = track["centre_experts"]
    smoothed, resmoothed, spreads = track["smoothed"], track["resmoothed"], now["spreads"]
    rise = slope = spread = 0.0
    for pace in range(PACES):
        forgotten = 1 / (1 << pace) if pace < PACES - 1 else 0.0
        older = track["centre_weight"][pace] * (1 - forgotten)
        track["centre_weight"][pace], gain = older + count, count / (older + count)
        step = (expected + mean - smoothed[pace]) * gain
        smoothed[pace] += step
        resmoothed[pace] += (smoothed[pace] - resmoothed[pace]) * gain
        lag = smoothed[pace] - resmoothed[pace]
        trend = lag * count / older if older else step  # Brown's smoothing
        now["centres"][2 * pace] = smoothed[pace]
        now["centres"][2 * pace + 1] = smoothed[pace] + lag + horizon * trend
        level_weight, trend_weight = expert_weights[2 * pace], expert_weights[2 * pace + 1]
        rise += (level_weight + trend_weight) * (smoothed[pace] - expected) + trend_weight * lag
        slope += trend_weight * trend
        if now["spread"] > 0:
            weight = track["spread_weight"][pace] * (1 - forgotten / 2) + count
            spreads[pace] += (size - spreads[pace]) * count / weight
            track["spread_weight"][pace] = weight
            spread += track["spread_experts"][pace] * spreads[pace]
    track["next_centre"], now["centre"] = expected + rise + slope, expected + rise + horizon * slope
    if now["spread"] > 0:
        now["spread"] = max(spread, _RESOLUTION * abs(now["centre"]), _LEAST_SPREAD)
        _tether(track, now)


@inlined
def _tether(track: Record, now: Record) -> None:
    centre, spread = track["next_centre"], now["spread"]
    for pace in range(_FIRST_TETHERED, PACES):
        now["spreads"][pace] = min(max(now["spreads"][pace], spread / 8), 8 * spread)
        mean = track["smoothed"][pace]
        held = min(max(mean, centre - _TETHER * spread), centre + _TETHER * spread)
        if held != mean:
            track["smoothed"][pace] = track["resmoothed"][pace] = held
            now["centres"][2 * pace] = now["centres"][2 * pace + 1] = held
