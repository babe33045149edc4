"""The default rule: fading windows, cut short by the split test and blended by track record.

docs/window.md explains it.
"""

import math

from ...experts import (
    FIXED_SHARE,
    HANDED_ON,
    LEARNING_RATE,
    due_forecasts,
    learning_rate,
    reward,
    share_out,
    take_kept_place,
)
from ...jit import inlined, kernel, narrow_vectors
from ...layout import Floats, Record, Records
from ...state import DESCRIBED, SCALES, VALUED, State, own_series
from ...stats import catoni, load
from .spikes import longest_calm, note_spikes
from .split_test import Regime, current_regime
from .windows import (
    draw_outline,
    fading_mean,
    gather_windows,
    mean_variance,
    newest_block,
    plain_mean,
    plain_variance,
    window_within,
)

COARSENED = POOLED = True
_NEARLY_ALL = 1 - 1e-9
HANDED_ON_EARLY = 0.99  # in place of HANDED_ON within the horizon, where weights are slow to mend


@inlined
def estimate(state: State, index: int) -> None:
    _blend(state, index, index + 1)


@inlined
def at_close(state: State) -> None:
    """Score the last forecasts and make new ones, whether or not anyone will read them."""
    header = state.header[0]
    horizon = header["horizon"]
    due = due_forecasts(header) if horizon > 1 else -1
    header["least_range"] = 0.0
    for model in range(len(state.models)):
        seen = own_series(state, model)["seen_range"]
        header["least_range"] = min(header["least_range"] or seen, seen or math.inf)
    for index in range(len(state.series)):
        series, blocks = state.series[index], state.blocks[: header["blocks"]]
        series["freshness"] = VALUED
        note_spikes(series, blocks, state.summaries[:, index], header["least_range"])
        value, forecasts = series["estimate"]["value"], series["forecasts"]
        if due >= 0:
            value, forecasts = state.kept[due, index]["value"], state.kept[due, index]["forecasts"]
        if horizon == 1 or (due >= 0 and state.kept[due, index]["scales"]):
            _score_forecasts(series, value, forecasts, header)
    # A trace or the history will want these in full, and need not blend them again.
    recorded = len(state.history) > 0 and header["periods"] % header["stride"] == 0
    if recorded or (len(state.trace) and not header["brief"]):
        for model in range(len(state.models)):
            own_series(state, model)["freshness"] = DESCRIBED
    _blend(state, 0, len(state.series))
    if horizon > 1:
        _keep_forecasts(state)


@kernel
def _blend(state: State, start: int, stop: int) -> None:
    """Set some series' values and forecasts, and the rest of the estimate if marked DESCRIBED."""
    blocks = state.blocks[: state.header[0]["blocks"]]
    outline, windows, outlined = state.outline[0], state.windows, -1
    horizon, least_range, wait = state.header[0]["horizon"], state.header[0]["least_range"], 0.0
    for model in range(len(state.measures)):
        wait = max(wait, state.measures[model]["wait"])
    for index in range(start, stop):
        series, history = state.series[index], state.summaries[:, index]
        estimate, newest = series["estimate"], newest_block(blocks, history)
        if newest < 0:
            estimate["samples"] = 0
            continue
        if newest != outlined:  # as a rule, only for the first series
            draw_outline(outline, blocks, newest)
            outlined = newest
        found, origin, low, high = gather_windows(outline, history, windows)
        longest = longest_calm(series, windows, found, abs(origin) or least_range, wait)
        regime = current_regime(series, windows, found, longest, horizon)
        _note_seen(series, windows[longest], origin)
        extent = series["extent"]
        extent["count"], extent["low"], extent["high"] = windows[found - 1]["count"], low, high
        _extend_scales(series, windows[found - 1]["periods"], horizon)
        blend, outline["fading"] = _blend_scales(series, outline, windows, regime)
        estimate["value"], estimate["spread"] = origin + blend, math.sqrt(regime.variance)
        estimate["samples"] = windows[found - 1]["count"]
        if series["freshness"] == DESCRIBED:
            _share_out(series["expert_weights"], outline, windows, found, outline["fading"])
            _describe(estimate, windows, state.curve, found, origin, blend)


@inlined
def _note_seen(series: Record, window: Record, origin: float) -> None:
    series["seen_weight"], series["seen_range"] = window["weight"], window["range"]
    series["seen_weight_squares"] = window["weight_squares"]
    series["seen_mean"] = origin + plain_mean(window)
    series["seen_variance"] = plain_variance(window)


@inlined
def _blend_scales(
    series: Record, outline: Record, windows: Records, regime: Regime
) -> tuple[float, int]:
    """Set the forecasts. Returns their blend, and how many of them are fading means."""
    narrow_vectors()
    scales, weights, forecasts = series["scales"], series["expert_weights"], series["forecasts"]
    blend, length, fading = regime.mean, 1.0, 0
    for scale in range(scales - 1):
        window = window_within(outline, windows, scale)
        # Scales that reach back to the last change all give way to the regime's mean.
        if window["weight"] * regime.per_weight >= _NEARLY_ALL:
            break
        forecasts[scale] = fading_mean(window, length)
        blend += weights[scale] * (forecasts[scale] - regime.mean)
        length, fading = 2 * length, scale + 1
    for scale in range(scales):
        forecasts[scale] = (forecasts[scale] if scale < fading else regime.mean) - blend
    return blend, fading


@inlined
def _share_out(weights: Floats, outline: Record, windows: Records, found: int, fading: int) -> None:
    """Credit each window with the weight of the fading means that end there."""
    for index in range(found):
        windows[index]["share"] = 0.0
    for scale in range(fading):
        window_within(outline, windows, scale)["share"] += weights[scale]


@inlined
def _describe(
    estimate: Record, windows: Records, curve: Records, found: int, origin: float, blend: float
) -> None:
    """Report the blend's median window, and how far its windows lie from it."""
    left = 1.0  # the regime's share, which goes to the windows that it is a mixture of
    for index in range(found):
        left -= windows[index]["share"]
    below = bias = 0.0
    for index in range(found):
        window = windows[index]
        share = window["share"] + left * window["changepoint"]
        left *= 1 - window["changepoint"]
        distance = abs(plain_mean(window) - blend)
        noise = estimate["spread"] * math.sqrt(mean_variance(window))
        if below < 0.5:
            estimate["window"], estimate["samples"] = window["periods"], window["count"]
            estimate["centre"], estimate["noise"] = origin + plain_mean(window), noise
            estimate["size"] = 1 / mean_variance(window)
        below += share
        bias += share * distance
        if index < len(curve):
            candidate = curve[index]
            candidate["window"], candidate["mean"] = window["periods"], origin + plain_mean(window)
            candidate["bias"], candidate["noise"], candidate["weight"] = distance, noise, share
    estimate["bias"] = bias


@inlined
def weigh_blocks(state: State, index: int, out: Floats) -> None:
    """Just after a series is described: the weight of a sample of each block, newest first."""
    outline, windows, left = state.outline[0], state.windows, 1.0
    weights, blocks = state.series[index]["expert_weights"], outline["blocks"]
    empty = len(out) - blocks  # newer than its samples; they get the weight of the newest
    for scale in range(outline["fading"]):
        window, length = window_within(outline, windows, scale), float(1 << scale)
        each = weights[scale] / (length * window["weight"] - window["aged_weight"])
        for back in range(outline["reach"][scale] + 1):
            out[empty + back] += each * (length - outline["age"][back])
        left -= weights[scale]
    for place in range(outline["window"][blocks - 1] + 1):
        window = windows[place]
        each = max(left, 0.0) * window["changepoint"] / window["weight"]
        for back in range(blocks):
            out[empty + back] += each * (outline["periods"][back] <= window["periods"])
        left *= 1 - window["changepoint"]
    for back in range(empty):
        out[back] = out[empty]


@inlined
def _score_forecasts(series: Record, value: float, forecasts: Floats, header: Record) -> None:
    """Move weight to the scales whose forecasts, given less `value`, were nearest to the news."""
    narrow_vectors()
    news, estimate, scales = load(series["news"]), series["estimate"], series["scales"]
    variance = estimate["spread"] ** 2
    if news.count == 0 or scales == 0:
        return
    weights, miss = series["expert_weights"], news.mean - value
    weight = series["seen_weight"] + news.weight
    weight_squares = series["seen_weight_squares"] + news.weight_squares
    size = news.weight * weight / weight_squares  # in typical samples
    rate = min(learning_rate(header) * size / variance, 1e300)
    # Far ahead, a passing error has partly faded, and a mix of scales beats any one. Halving the
    # charge for straying from the blend lets them settle on that mix.
    straying = 1.0 if header["horizon"] == 1 else 0.5
    if variance > 0:
        for scale in range(scales):
            gain = rate * (forecasts[scale] * (2 * miss - straying * forecasts[scale]))
            weights[scale] *= reward(gain)
    else:  # all were right, so charge each what its noise would have cost
        for scale in range(scales):
            weights[scale] *= catoni(-LEARNING_RATE / (1 << scale))
    share_out(weights, scales, FIXED_SHARE)


@inlined
def _extend_scales(series: Record, periods: int, horizon: int) -> None:
    """Keep scales of 1, 2, 4, ... periods, the last of which outlasts the history."""
    weights = series["expert_weights"]
    if series["scales"] == 0:
        series["scales"], weights[0] = 1, 1.0
    while series["scales"] < SCALES and 1 << (series["scales"] - 1) < 2 * periods:
        longest = series["scales"] - 1
        early = horizon > 1 and 1 << longest <= horizon
        weights[longest + 1] = (HANDED_ON_EARLY if early else HANDED_ON) * weights[longest]
        weights[longest] -= weights[longest + 1]
        series["scales"] += 1


@inlined
def _keep_forecasts(state: State) -> None:
    place = take_kept_place(state.header[0])
    for index in range(len(state.series) if place >= 0 else 0):
        series, kept = state.series[index], state.kept[place, index]
        kept["value"], kept["scales"] = series["estimate"]["value"], series["scales"]
        for scale in range(SCALES if kept["scales"] else 0):  # later scales start as the longest
            kept["forecasts"][scale] = series["forecasts"][min(scale, kept["scales"] - 1)]
