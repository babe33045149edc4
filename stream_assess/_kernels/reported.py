"""What a monitor reports of a model or a gap. Under a pooled rule, other series have a say."""

import math
from typing import NamedTuple

from .comparisons import is_split
from .estimates import are_apart, describe, is_pooled_as_loss, value_of
from .jit import inlined, kernel
from .metrics import slack_of
from .pinning import borrows, whole_of
from .state import State, has_metric, model_at, own_series, series_index, series_of
from .stats import NORMAL
from .units import unit_variance, with_unmet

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
    least, most = series["extent"]["low"], series["extent"]["high"]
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


@kernel
def _of_series(state: State, first: int, second: int) -> Reported:
    describe(state, first, second)
    found = _unpooled(state, first, second)
    if not state.header[0]["pooled"] or found.samples == 0:
        return found
    value = _pooled(state, first) - (_pooled(state, second) if first != second else 0)
    if first == second and borrows(state):  # a borrowed gap may lead past any loss there has been
        extent = own_series(whole_of(state), first)["extent"]
        value = min(max(value, extent["low"]), extent["high"])
    return _moved(state, first, second, value)


@inlined
def _pooled(state: State, model: int) -> float:
    return float(state.models[model]["value"]) if has_metric(state) else value_of(state, model)


@inlined
def _arm(state: State, model: int, other: int) -> Reported:
    """A model's own loss, beside another's that has other units."""
    found, own = _of_series(state, model, model), series_index(state, model, model)
    lasting = with_unmet(state, own, series_index(state, other, other))
    more = NORMAL * math.sqrt(max(lasting - unit_variance(state, own).lasting, 0.0))
    low = found.value - math.hypot(found.value - found.low, more)
    return Reported(*found[:5], low, found.value + math.hypot(found.high - found.value, more))


@kernel
def _bridged(state: State, first: int, second: int) -> Reported:
    """A gap that is not kept, by way of the reference that is nearest to both, if any is.

    The two legs' errors are taken to be unrelated, unless some reference shows that the models lie
    further apart than that, as when the bridge is between them in a sweep of one option.
    """
    a, b = _of_series(state, first, first), _of_series(state, second, second)
    bridge, least, unrelated, furthest = -1, math.inf, 0.0, 0.0
    for place in range(state.header[0]["references"]):
        model = model_at(state, place)
        if _are_compared(state, first, model) and _are_compared(state, second, model):
            one, other = series_of(state, first, model), series_of(state, second, model)
            spreads = one["estimate"]["spread"], other["estimate"]["spread"]
            furthest = max(furthest, abs(spreads[0] - spreads[1]))
            error = one["mean_variance"] + other["mean_variance"]
            if error < least:
                bridge, least, unrelated = model, error, math.hypot(spreads[0], spreads[1])
    value = a.value - b.value
    if bridge < 0:
        return _difference(a, b)
    a, b = _of_series(state, first, bridge), _of_series(state, second, bridge)
    _, window, samples, bias, noise, low, high = _difference(a, b)
    wider = min(furthest / unrelated, math.sqrt(2.0)) if furthest > unrelated > 0 else 1.0
    low, high = low - (wider - 1) * (value - low), high + (wider - 1) * (high - value)
    return Reported(value, window, samples // 2, bias, wider * noise, low, high)


@kernel
def reported(state: State, first: int, second: int) -> Reported:
    """`first` minus `second`; a model paired with itself gives its own loss."""
    index = series_index(state, first, second)
    found = _of_series(state, first, second) if index >= 0 else _bridged(state, first, second)
    if first != second and state.header[0]["pooled"]:
        a, b = _of_series(state, first, first), _of_series(state, second, second)
        if index >= 0 and not _are_compared(state, first, second):
            found = _difference(a, b)
        elif index < 0 or not is_split(state.comparisons[index]["pairing"]):
            # The noise of a far worse model grows with its loss, which only its own interval knows.
            low, high = max(found.low, a.low - b.high), min(found.high, a.high - b.low)
            found = Reported(*found[:5], low, high)
    if first != second and not has_metric(state) and are_apart(state, first, second):
        found = _difference(_arm(state, first, second), _arm(state, second, first))
    return _measured(state, first, second, found) if has_metric(state) else found


@inlined
def _are_compared(state: State, first: int, second: int) -> bool:
    """Whether the two are scored side by side, or have taken more than one turn each."""
    pair = series_of(state, first, second)
    return bool(pair["extent"]["count"] > 1 and pair["mean_variance"] < math.inf)


@inlined
def _rooted(found: Reported, total: float, of_gap: bool) -> Reported:
    """From the units of squares, for roots that add up to `total`: a² − b² = (a − b)(a + b)."""
    value, window, samples, bias, noise, low, high = found
    unit = total or 1.0
    if of_gap:
        value, low, high = value / unit, low / unit, high / unit
    else:
        value, low, high = math.sqrt(max(value, 0.0)), math.sqrt(max(low, 0.0)), math.sqrt(high)
    return Reported(value, window, samples, bias / unit, noise / unit, low, high)


@inlined
def _measured(state: State, first: int, second: int, found: Reported) -> Reported:
    """The metric. Its interval holds that of the samples' values, and the same around itself."""
    header, measure = state.header[0], state.measures[first]
    least, most = header["least"], header["most"]
    value = value_of(state, first)
    value = least if value < least else most if value > most else value
    if first != second:
        value = value_of(state, first) - value_of(state, second)
        least, most = least - most, most - least
        a, b = _unpooled(state, first, first), _unpooled(state, second, second)
        if not header["pooled"] and 2 * found.samples < min(a.samples, b.samples):  # split traffic
            found = _difference(a, b)
    if math.isnan(value):
        return Reported(value, 0, 0, value, value, value, value)
    if header["root"]:
        found = _rooted(found, value_of(state, first) + value_of(state, second), first != second)
    slack, shift = slack_of(state, first, second), value - found.value
    _, window, samples, bias, noise, low, high = found
    low, high = min(low, low + shift, value - slack), max(high, high + shift, value + slack)
    if first == second and not is_pooled_as_loss(state):
        window, samples = measure["window"], measure["samples"]
    return Reported(value, window, samples, bias, noise, max(low, least), min(high, most))
