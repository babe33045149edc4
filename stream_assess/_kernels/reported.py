"""What a monitor reports of a model or a gap. Under a pooled rule, other series have a say."""

import math
from typing import NamedTuple

from .comparisons import is_paired
from .estimates import describe
from .jit import inlined, kernel
from .layout import Records
from .metrics import slack_of
from .state import State, has_metric, own_series, series_of

CLEARANCE = 0.5  # of an interval's reach from its centre, kept on each side of the value


class Reported(NamedTuple):
    value: float
    window: int
    samples: int
    bias: float
    noise: float
    low: float
    high: float


@inlined
def _unpooled(state: State, first: int, second: int) -> Reported:
    found = series_of(state, first, second)["estimate"]
    value, low, high = found["value"], found["low"], found["high"]
    if first > second:
        value, low, high = 0.0 - value, 0.0 - high, 0.0 - low
    return Reported(
        value, found["window"], found["samples"], found["bias"], found["noise"], low, high
    )


@inlined
def _moved(state: State, first: int, second: int, value: float) -> Reported:
    """A series' estimate with the pooled value, which may lie far from its window's mean.

    The interval is stretched to keep the value off its edge, as far as samples have ever gone.
    """
    _, window, samples, bias, noise, low, high = _unpooled(state, first, second)
    series = series_of(state, first, second)
    centre = series["estimate"]["centre"]
    least, most = series["regime"]["low"], series["regime"]["high"]
    if first > second:
        centre, least, most = -centre, 0.0 - most, 0.0 - least
    low = min(low, max(value - CLEARANCE * (centre - low), least))
    high = max(high, min(value + CLEARANCE * (high - centre), most))
    return Reported(value, window, samples, bias, noise, min(low, value), max(high, value))


@inlined
def _difference(a: Reported, b: Reported) -> Reported:
    """a − b, for estimates whose errors are unrelated."""
    value, samples = a.value - b.value, a.samples + b.samples if a.samples and b.samples else 0
    low = value - math.hypot(a.value - a.low, b.high - b.value)
    high = value + math.hypot(a.high - a.value, b.value - b.low)
    window, noise = max(a.window, b.window) if samples else 0, math.hypot(a.noise, b.noise)
    return Reported(value, window, samples, a.bias + b.bias, noise, low, high)


@inlined
def _model(state: State, model: int) -> Reported:
    value, anchor = state.models[model]["value"], state.models[model]["anchor"]
    own = _unpooled(state, model, model)
    if own.samples == 0:
        return own
    if anchor == model:
        return _moved(state, model, model, value)
    # Its own samples mislead, so go by another model and the gap to it.
    other = state.models[anchor]["value"]
    _, _, _, bias, noise, low, high = _difference(
        _moved(state, anchor, anchor, other), _moved(state, anchor, model, other - value)
    )
    mine, its = own_series(state, model), own_series(state, anchor)
    if min(mine["regime"]["low"], its["regime"]["low"]) >= 0:  # losses that never were negative
        low = max(low, 0.0)
    return Reported(value, own.window, own.samples, bias, noise, min(low, value), max(high, value))


@inlined
def _sources(models: Records, first: int, second: int, step: int) -> tuple[int, int]:
    """The six series that an unpaired gap may rest on. A model's value rests on the first three."""
    model = first if step < 3 else second
    anchor = models[model]["anchor"]
    return (model if step % 3 < 2 else anchor), (model if step % 3 == 0 else anchor)


@kernel
def reported(state: State, first: int, second: int) -> Reported:
    """`first` minus `second`; a model paired with itself gives its own loss."""
    models = state.models
    pooled = state.header[0]["pooled"]
    direct = not pooled or (first != second and is_paired(state.series, first, second))
    for step in range(1 if direct else 3 if first == second else 6):
        a, b = (first, second) if direct else _sources(models, first, second, step)
        describe(state, a, b)
    if not pooled:
        found = _unpooled(state, first, second)
    elif direct:
        found = _moved(state, first, second, models[first]["value"] - models[second]["value"])
    elif first == second:
        found = _model(state, first)
    else:
        found = _difference(_model(state, first), _model(state, second))
    return _measured(state, first, second, found) if has_metric(state) else found


@inlined
def _measured(state: State, first: int, second: int, found: Reported) -> Reported:
    """What was found of the samples' values, moved to the metric and held within its range."""
    header, a, b = state.header[0], state.measures[first], state.measures[second]
    value, least, most = a["value"], header["least"], header["most"]
    if first != second:
        value, least, most = value - b["value"], least - most, most - least
        fewer = min(_samples(state, first), _samples(state, second))
        if not header["pooled"] and 2 * found.samples < fewer:  # as under split traffic
            own = _unpooled(state, first, first), _unpooled(state, second, second)
            found = _difference(*own)
    if math.isnan(value):
        return Reported(value, 0, 0, value, value, value, value)
    slack, shift = slack_of(state, first, second), value - found.value
    low, high = min(found.low + shift, value - slack), max(found.high + shift, value + slack)
    if first != second and not header["pooled"]:  # the two may have scored different samples
        low, high = min(low, found.low), max(high, found.high)
    _, window, samples, bias, noise, _, _ = found
    return Reported(value, window, samples, bias, noise, max(low, least), min(high, most))


@inlined
def _samples(state: State, model: int) -> int:
    return int(own_series(state, model)["estimate"]["samples"])
