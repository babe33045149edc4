"""What a monitor reports of a model or a gap. Under a pooled rule, other series have a say."""

import math
from typing import NamedTuple

from ..estimates import describe
from ..jit import inlined, kernel
from ..layout import Records, State, series_index

PAIRING = 4.0  # a pair gives the gap's interval unless its doubt is this many times its models'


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
def _moved(found: Reported, value: float) -> Reported:
    """The same estimate with another value, which its interval is stretched to hold."""
    _, window, samples, bias, noise, low, high = found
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
    own, anchor = _unpooled(batch, model, model), models[model]["anchor"]
    if anchor != model:  # its own samples mislead, so go by another model and the gap to it
        _, _, _, bias, noise, low, high = _difference(
            _unpooled(batch, anchor, anchor), _unpooled(batch, anchor, model)
        )
        own = Reported(own.value, own.window, own.samples, bias, noise, low, high)
    return _moved(own, models[model]["value"])


@inlined
def _is_paired(batch: Records, first: int, second: int) -> bool:
    pair = batch[series_index(first, second)]
    a, b = batch[series_index(first, first)], batch[series_index(second, second)]
    return bool(pair["doubt"] < math.inf and pair["doubt"] <= PAIRING * (a["doubt"] + b["doubt"]))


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
    direct = not pooled or (first != second and _is_paired(batch, first, second))
    for step in range(1 if direct else 3 if first == second else 6):
        a, b = (first, second) if direct else _sources(models, first, second, step)
        describe(state, a, b)
    if not pooled:
        return _unpooled(batch, first, second)
    if direct:
        gap = models[first]["value"] - models[second]["value"]
        return _moved(_unpooled(batch, first, second), gap)
    if first == second:
        return _model(models, batch, first)
    return _difference(_model(models, batch, first), _model(models, batch, second))
