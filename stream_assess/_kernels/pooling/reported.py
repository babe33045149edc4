"""What a monitor reports of a model or a gap. Under a pooled rule, other series have a say."""

import math
from typing import NamedTuple

from ..estimates import describe
from ..jit import inlined, kernel
from ..layout import Records, State, series_index
from ..measuring import slack_of

TOO_VAGUE = 4.0  # a pair gives the gap's interval unless its doubt is this many times its models'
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
def _unpooled(batch: Records, first: int, second: int) -> Reported:
    found = batch[series_index(first, second)]["estimate"]
    value, low, high = found["value"], found["low"], found["high"]
    if first > second:
        value, low, high = 0.0 - value, 0.0 - high, 0.0 - low
    return Reported(
        value, found["window"], found["samples"], found["bias"], found["noise"], low, high
    )


@inlined
def _moved(batch: Records, first: int, second: int, value: float) -> Reported:
    """A series' estimate with the pooled value, which may lie far from its window's mean.

    The interval is stretched to keep the value off its edge, as far as samples have ever gone.
    """
    _, window, samples, bias, noise, low, high = _unpooled(batch, first, second)
    series = batch[series_index(first, second)]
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
def _model(models: Records, batch: Records, model: int) -> Reported:
    value, anchor = models[model]["value"], models[model]["anchor"]
    own = _unpooled(batch, model, model)
    if own.samples == 0:
        return own
    if anchor == model:
        return _moved(batch, model, model, value)
    # Its own samples mislead, so go by another model and the gap to it.
    other = models[anchor]["value"]
    _, _, _, bias, noise, low, high = _difference(
        _moved(batch, anchor, anchor, other), _moved(batch, anchor, model, other - value)
    )
    mine, its = batch[series_index(model, model)], batch[series_index(anchor, anchor)]
    if min(mine["regime"]["low"], its["regime"]["low"]) >= 0:  # losses that never were negative
        low = max(low, 0.0)
    return Reported(value, own.window, own.samples, bias, noise, min(low, value), max(high, value))


@inlined
def is_paired(batch: Records, first: int, second: int) -> bool:
    pair = batch[series_index(first, second)]
    a, b = batch[series_index(first, first)], batch[series_index(second, second)]
    return bool(pair["doubt"] < math.inf and pair["doubt"] <= TOO_VAGUE * (a["doubt"] + b["doubt"]))


@inlined
def _sources(models: Records, first: int, second: int, step: int) -> tuple[int, int]:
    """The six series that an unpaired gap may rest on. A model's value rests on the first three."""
    model = first if step < 3 else second
    anchor = models[model]["anchor"]
    return (model if step % 3 < 2 else anchor), (model if step % 3 == 0 else anchor)


@kernel
def reported(state: State, first: int, second: int) -> Reported:
    """`first` minus `second`; a model paired with itself gives its own loss."""
    models, batch = state.models, state.series
    pooled = state.header[0]["pooled"]
    direct = not pooled or (first != second and is_paired(batch, first, second))
    for step in range(1 if direct else 3 if first == second else 6):
        a, b = (first, second) if direct else _sources(models, first, second, step)
        describe(state, a, b)
    if not pooled:
        found = _unpooled(batch, first, second)
    elif direct:
        found = _moved(batch, first, second, models[first]["value"] - models[second]["value"])
    elif first == second:
        found = _model(models, batch, first)
    else:
        found = _difference(_model(models, batch, first), _model(models, batch, second))
    return _measured(state, first, second, found) if len(state.measures) else found


@inlined
def _measured(state: State, first: int, second: int, found: Reported) -> Reported:
    """What was found of the samples' values, moved to the metric and held within its range."""
    header, a, b = state.header[0], state.measures[first], state.measures[second]
    value, least, most = a["value"], header["least"], header["most"]
    if first != second:
        value, least, most = value - b["value"], least - most, most - least
        fewer = min(_samples(state, first), _samples(state, second))
        if not header["pooled"] and 2 * found.samples < fewer:  # as under split traffic
            own = _unpooled(state.series, first, first), _unpooled(state.series, second, second)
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
    return int(state.series[series_index(model, model)]["estimate"]["samples"])
