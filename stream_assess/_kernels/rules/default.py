"""The default rule: fading windows, cut short by the split test and blended by track record.

docs/window.md explains it.
"""

import math

from ..blending.horizon import due_forecasts, keep_forecasts
from ..blending.outline import draw_outline, newest_block
from ..blending.split_test import Regime, current_regime
from ..blending.track_record import extend_scales, score_forecasts
from ..blending.windows import fading_mean, gather_windows, mean_variance, plain_mean, window_within
from ..intrinsics import narrow_vectors
from ..jit import inlined, kernel
from ..layout import DESCRIBED, VALUED, Floats, Record, Records, State, series_index

COARSENED = POOLED = True
_NEARLY_ALL = 1 - 1e-9


@inlined
def estimate(state: State, index: int) -> None:
    _blend(state, index, index + 1)


@inlined
def at_close(state: State) -> None:
    """Score the last forecasts and make new ones, whether or not anyone will read them."""
    header = state.header[0]
    horizon = header["horizon"]
    due = due_forecasts(header) if horizon > 1 else -1
    for index in range(len(state.series)):
        series = state.series[index]
        series["freshness"] = VALUED
        value, forecasts = series["estimate"]["value"], series["forecasts"]
        if due >= 0:
            value, forecasts = state.kept[due, index]["value"], state.kept[due, index]["forecasts"]
        if horizon == 1 or (due >= 0 and state.kept[due, index]["scales"]):
            score_forecasts(series, value, forecasts, horizon)
    # A trace or the chronicle will want these in full, and need not blend them again.
    chronicled = len(state.chronicle) > 0 and header["periods"] % header["stride"] == 0
    if chronicled or (len(state.trace) and not header["brief"]):
        for model in range(len(state.models)):
            state.series[series_index(model, model)]["freshness"] = DESCRIBED
    _blend(state, 0, len(state.series))
    if horizon > 1:
        keep_forecasts(state)


@kernel
def _blend(state: State, start: int, stop: int) -> None:
    """Set some series' values and forecasts, and the rest of the estimate if marked DESCRIBED."""
    blocks = state.blocks[: state.header[0]["blocks"]]
    outline, windows, outlined = state.outline[0], state.windows, -1
    horizon, wait = state.header[0]["horizon"], 0.0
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
        regime, longest = current_regime(series, windows, found, origin, horizon, wait)
        _note_regime(series, regime, windows[longest], origin)
        series["regime"]["count"] = windows[found - 1]["count"]
        series["regime"]["low"], series["regime"]["high"] = low, high
        extend_scales(series, windows[found - 1]["periods"], horizon)
        blend, fading = _blend_scales(series, outline, windows, regime)
        estimate["value"], estimate["spread"] = origin + blend, math.sqrt(regime.variance)
        estimate["samples"] = windows[found - 1]["count"]
        if series["freshness"] == DESCRIBED:
            _share_out(series["trust"], outline, windows, found, fading)
            _describe(estimate, windows, state.curve, found, origin, blend)


@inlined
def _note_regime(series: Record, regime: Regime, longest: Record, origin: float) -> None:
    """Keep what pooling and the track record will need."""
    series["seen_weight"] = longest["weight"]
    series["seen_weight_squares"] = longest["weight_squares"]
    per_sample = regime.per_weight * longest["weight_squares"] / longest["weight"]
    series["regime"]["mean"] = origin + regime.mean
    series["regime"]["error"] = regime.variance * per_sample


@inlined
def _blend_scales(
    series: Record, outline: Record, windows: Records, regime: Regime
) -> tuple[float, int]:
    """Set the forecasts. Returns their blend, and how many of them are fading means."""
    narrow_vectors()
    scales, trust, forecasts = series["scales"], series["trust"], series["forecasts"]
    blend, length, fading = regime.mean, 1.0, 0
    for scale in range(scales - 1):
        window = window_within(outline, windows, scale)
        # Scales that reach back to the last change all give way to the regime's mean.
        if window["weight"] * regime.per_weight >= _NEARLY_ALL:
            break
        forecasts[scale] = fading_mean(window, length)
        blend += trust[scale] * (forecasts[scale] - regime.mean)
        length, fading = 2 * length, scale + 1
    for scale in range(scales):
        forecasts[scale] = (forecasts[scale] if scale < fading else regime.mean) - blend
    return blend, fading


@inlined
def _share_out(trust: Floats, outline: Record, windows: Records, found: int, fading: int) -> None:
    """Credit each window with the trust in the fading means that end there."""
    for index in range(found):
        windows[index]["share"] = 0.0
    for scale in range(fading):
        window_within(outline, windows, scale)["share"] += trust[scale]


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
        share = window["share"] + left * window["doubt"]
        left *= 1 - window["doubt"]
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
