"""A segment's gaps between models, as the whole's plus an offset of its own.

An expert takes the whole's values, scaled to the segment's size of loss, and adds the segment's
fading mean residual, shrunk as if some more samples had shown none. The first expert adds nothing,
and the last is the segment alone. They are weighed by their record in all segments, times their
record in this one. docs/segments.md gives the reasons.
"""

import math

import numpy as np

from .comparisons import is_gap
from .estimates import unborrowed
from .experts import FIXED_SHARE, LARGEST_GAIN, learning_rate, reward, share_out
from .jit import inlined, kernel
from .layout import Floats, Record
from .metrics import as_tracked, is_news
from .pinning import whole_of
from .state import OFFSETS, State, has_metric, own_series, series_index, usual_weight

FADES = np.array([0.75, 0.9, 0.97, 1.0])  # in each of the segment's own periods
SIZES = np.array([8.0, 32.0, 128.0, 512.0])  # samples that are taken to have shown no offset
SCALE_FADE = 0.9
DISTANT = 6.0  # standard errors from the segment's own gap, beyond which nothing is borrowed
_OWN = OFFSETS - 1


@inlined
def _reference(state: State) -> int:
    """The model that gaps are measured from."""
    best: int = whole_of(state).header[0]["best"]
    return best if own_series(state, best)["extent"]["count"] else int(state.header[0]["leader"])


@inlined
def _scale(state: State) -> float:
    """The size of the segment's losses, in the whole's. Scores and signed losses have none."""
    model, whole = _reference(state), whole_of(state)
    offset, signed = state.models[model]["offset"], own_series(whole, model)["extent"]["low"] < 0
    if state.header[0]["sign"] < 0 or (signed and not has_metric(state)):
        return 1.0
    if offset["own"] > 0 and offset["lent"] > 0:
        return float(offset["own"] / offset["lent"])
    return float(1 / (1 + own_series(state, model)["extent"]["count"]))  # no loss yet


@inlined
def _pair_index(state: State, model: int, reference: int) -> int:
    """Where the pair is not kept, the model's own series stands in for it."""
    index = series_index(state, model, reference)
    return index if index >= 0 else series_index(state, model, model)


@inlined
def _gap_variance(state: State, model: int, reference: int, scale: float) -> float:
    """Of one sample. It leans to the less of the segment's and the whole's, since a model may have
    diverged in either, but a few samples that agree do not make it 0."""
    whole, pair = whole_of(state), state.series[_pair_index(state, model, reference)]
    lent = (scale * whole.series[_pair_index(whole, model, reference)]["estimate"]["spread"]) ** 2
    unpaired = 2 * (scale * own_series(whole, reference)["estimate"]["spread"]) ** 2
    own = pair["estimate"]["spread"] ** 2 + 2 * min(lent, unpaired) / pair["extent"]["count"]
    return float(2 / (1 / own + 1 / lent))


@kernel
def _foretell(state: State, scale: float) -> None:
    for model in range(len(state.models)):
        offset, usual = state.models[model]["offset"], usual_weight(own_series(state, model))
        own = as_tracked(state, unborrowed(state, model))
        lent = scale * as_tracked(state, unborrowed(whole_of(state), model))
        values = offset["values"]
        values[0], values[_OWN] = own if math.isnan(own + lent) else lent, own
        for expert in range(1, _OWN):
            fade, size = divmod(expert - 1, len(SIZES))
            shrunk = offset["totals"][fade] / (offset["weights"][fade] + SIZES[size] * usual)
            values[expert] = values[0] + shrunk


@inlined
def _mixed(state: State, values: Floats) -> float:
    shared, own = whole_of(state).header[0]["offset_weights"], state.header[0]["offset_weights"]
    total, weight = 0.0, _OWN * shared[0] * own[0]  # the whole starts with half of it
    for expert in range(1, OFFSETS):
        total += shared[expert] * own[expert] * (values[expert] - values[0])
        weight += shared[expert] * own[expert]
    return float(values[0] + total / weight)


@kernel
def borrow(state: State) -> None:
    """Set each model's `answer`, once the segment's own values have been pooled."""
    models, reference, scale = state.models, _reference(state), _scale(state)
    _foretell(state, scale)
    origin = models[reference]["offset"]["values"]
    mixed_origin, sign = _mixed(state, origin), state.header[0]["sign"]
    leader, compared, lent = reference, 0, 0
    alone = state.header[0]["samples"] == whole_of(state).header[0]["samples"]  # it is the whole
    for model in range(len(models)):
        values = models[model]["offset"]["values"]
        own, gap = values[_OWN] - origin[_OWN], _mixed(state, values) - mixed_origin
        if model != reference and not math.isnan(own):
            refused = alone or _is_distant(state, model, reference, scale, gap - own)
            gap, compared, lent = own if refused else gap, compared + 1, lent + (not refused)
        models[model]["answer"] = gap
    for model in range(len(models)):
        if sign * models[model]["answer"] < sign * models[leader]["answer"]:
            leader = model
    # The level is the segment's own. Only the gaps are borrowed.
    level = models[leader]["offset"]["values"][_OWN] - models[leader]["answer"]
    for model in range(len(models)):
        answer = level + models[model]["answer"]
        answer = math.sqrt(answer) if state.header[0]["root"] else answer
        models[model]["answer"] = unborrowed(state, model) if math.isnan(answer) else answer
    state.header[0]["borrowed"] = _share(state, reference) * lent / compared if lent else 0.0


@inlined
def _is_distant(state: State, model: int, reference: int, scale: float, miss: float) -> bool:
    """Whether the newest period alone refutes a gap, as at an outage that no record knows of."""
    samples = max(state.series[_pair_index(state, model, reference)]["news"]["count"], 1.0)
    return bool(miss * miss * samples > DISTANT**2 * _gap_variance(state, model, reference, scale))


@inlined
def _share(state: State, model: int) -> float:
    """Of the gaps, that rests on the whole and not on the segment's samples."""
    offset, usual = state.models[model]["offset"], usual_weight(own_series(state, model))
    shares = state.header[0]["offset_scratch"]
    shares[0], shares[_OWN] = 1.0, 0.0
    for expert in range(1, _OWN):
        fade, size = divmod(expert - 1, len(SIZES))
        shares[expert] = 1 / (1 + offset["weights"][fade] / (SIZES[size] * usual))
    return _mixed(state, shares)


@kernel
def note_residuals(state: State) -> None:
    """At a segment's close, which follows the whole's."""
    whole = whole_of(state)
    whole.header[0]["segments"] += state.header[0]["foretold_at"] == 0
    for model in range(len(state.models)):
        offset, news = state.models[model]["offset"], own_series(state, model)["news"]
        if news["count"]:
            lent = own_series(whole, model)["estimate"]["value"]
            offset["own"] = SCALE_FADE * offset["own"] + news["weight"] * news["mean"]
            offset["lent"] = SCALE_FADE * offset["lent"] + news["weight"] * lent
    scale = _scale(state)
    for model in range(len(state.models)):
        offset, news = state.models[model]["offset"], own_series(state, model)["news"]
        residual = news["mean"] - scale * own_series(whole, model)["estimate"]["value"]
        totals, weights = offset["totals"], offset["weights"]
        for fade in range(len(FADES) if is_news(state, series_index(state, model, model)) else 0):
            totals[fade] = FADES[fade] * totals[fade] + news["weight"] * residual
            weights[fade] = FADES[fade] * weights[fade] + news["weight"]
    if _is_due(state):
        _score(state)


@inlined
def _is_due(state: State) -> bool:
    """Whether the kept forecasts are a horizon old, and so are to be scored and replaced."""
    since, horizon = state.header[0]["foretold_at"], state.header[0]["horizon"]
    return bool(since == 0 or whole_of(state).header[0]["periods"] - since >= horizon)


@inlined
def keep_forecasts(state: State) -> None:
    """Once the segment is decided."""
    if not _is_due(state):
        return
    state.header[0]["foretold_at"], models = whole_of(state).header[0]["periods"], state.models
    for model in range(len(models)):
        offset = models[model]["offset"]
        offset["foretold"] = not math.isnan(offset["values"][0])
        for expert in range(OFFSETS):
            offset["forecasts"][expert] = offset["values"][expert]


@inlined
def _score(state: State) -> None:
    header, whole = state.header[0], whole_of(state).header[0]
    reference, scale, gains = _reference(state), _scale(state), header["offset_scratch"]
    origin, scored = state.models[reference]["offset"], False
    each_rate = learning_rate(header) / (len(state.models) - 1)
    for expert in range(OFFSETS):
        gains[expert] = 0.0
    for model in range(len(state.models)):
        offset, index = state.models[model]["offset"], _pair_index(state, model, reference)
        foretold = model != reference and offset["foretold"] and origin["foretold"]
        if not (foretold and is_news(state, index)):
            continue
        pair, variance = state.series[index], _gap_variance(state, model, reference, scale)
        news, theirs = pair["news"], own_series(state, reference)["news"]
        gap = news["mean"] if model < reference else -news["mean"]
        if not is_gap(state.comparisons[index]):
            gap, variance = news["mean"] - theirs["mean"], variance * (theirs["count"] > 0)
        rate = each_rate * news["weight"] / usual_weight(pair)
        scored = True
        for expert in range(OFFSETS if variance > 0 else 0):
            miss = gap - (offset["forecasts"][expert] - origin["forecasts"][expert])
            gains[expert] -= rate * miss * (miss / variance)
    if not scored:
        return
    best = _largest(gains)
    for expert in range(OFFSETS):
        gain = gains[expert] - best
        header["offset_weights"][expert] *= reward(gain)
        whole["offset_gains"][expert] += gain if gain > -LARGEST_GAIN else -LARGEST_GAIN
    # Less is shared out than in the whole, so that a segment's record can overrule the others'.
    share_out(header["offset_weights"], OFFSETS, FIXED_SHARE)


@inlined
def _largest(gains: Floats) -> float:
    largest: float = gains[0]
    for gain in gains:
        largest = max(largest, gain)
    return largest


@inlined
def weigh_offsets(header: Record) -> None:
    """At the whole's close, by what its segments have found since the last one."""
    gains, best = header["offset_gains"], _largest(header["offset_gains"])
    for expert in range(OFFSETS):
        header["offset_weights"][expert] *= reward(gains[expert] - best)
        gains[expert] = 0.0
    share_out(header["offset_weights"], OFFSETS, math.sqrt(FIXED_SHARE))
