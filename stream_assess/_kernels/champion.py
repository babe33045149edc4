"""Changing the champion, and watching the tolerance, on evidence."""

import math

from .attendance import is_barred
from .comparisons import series_index
from .estimates import estimate_of, value_of
from .interval import block_back, least_variance
from .jit import inlined, kernel
from .knockout import decide, ranks_above
from .layout import Record
from .long_run_variance import recent_variance
from .metrics import as_tracked, has_forfeited, is_news, leads_now, tracked_margin
from .promotion_test import (
    FALSE_ALARMS,
    Least,
    add_period,
    evidence,
    is_promising,
    odds,
    restart,
    window_of,
)
from .state import (
    EXCEEDED,
    PROMOTION,
    RECOVERED,
    REPLACEMENT,
    State,
)
from .stats import load, merge, nothing


@inlined
def _announce(state: State, kind: int, model: int, previous: int, evidence: float) -> None:
    header = state.header[0]
    event = state.events[header["events"]]
    event["kind"], event["model"] = kind, model
    event["previous"], event["evidence"] = previous, evidence
    header["events"] += 1


@inlined
def _towards(state: State, model: int, other: int) -> float:
    """The sign that a pair's series has while `model` is the better of the two."""
    sign: float = state.header[0]["sign"]
    return sign if other < model else -sign


@inlined
def _crown(state: State, kind: int, model: int, evidence: float) -> None:
    header = state.header[0]
    _announce(state, kind, model, header["champion"], evidence)
    header["champion"] = model
    for index in range(len(state.models)):
        restart(state.models[index]["challenge"])


@kernel
def _evidence(
    state: State, test: Record, index: int, direction: float, level: float, needed: float
) -> float:
    """That direction × a series' mean is above `level`, once the last close has been added."""
    if not is_news(state, index):
        return 0.0
    series, comparison = state.series[index], state.comparisons[index]
    news = load(series["news"])
    add_period(test, news, direction * news.mean - level)
    newest, _ = block_back(state, index, 0)
    late = 2 * newest.count < news.count
    if not (late or is_promising(test, needed)):
        return 0.0
    spread = estimate_of(state, comparison["first"], comparison["second"])["spread"]
    recent = min(recent_variance(series["variance"]), series["seen_variance"])  # without spikes
    usual_weight = series["seen_weight_squares"] / (series["seen_weight"] or 1.0)
    least = Least(max(spread * spread, recent, least_variance(state, index)), usual_weight)
    found = evidence(test, series["variance"], least)
    # Late samples from before a change come mixed with those from after it. The blocks have them
    # in their proper order.
    samples, periods, header = nothing(), 0, state.header[0]
    for back in range(min(header["blocks"], header["limit"]) if late else 0):
        block, length = block_back(state, index, back)
        samples, periods = merge(samples, block), periods + length
        if periods > test["age"]:
            break
        if samples.count:
            window = window_of(samples, float(periods), direction * samples.mean - level)
            found = max(found, odds(window, series["variance"], least))
    return found


@inlined
def review_champion(state: State) -> None:
    header, models = state.header[0], state.models
    champion, margin = header["champion"], tracked_margin(state)
    if is_barred(models[champion]) or has_forfeited(state, champion):
        decide(state)
        if header["best"] != champion:
            _crown(state, REPLACEMENT, header["best"], math.nan)
        return
    needed = (len(models) - 1) / FALSE_ALARMS
    successor, its_evidence = champion, 0.0
    for model in range(len(models)):
        if model == champion:
            continue
        direction, index = _towards(state, model, champion), series_index(model, champion)
        found = _evidence(state, models[model]["challenge"], index, direction, margin, needed)
        if found < needed or is_barred(models[model]):
            continue
        # Evidence may be about the past, so the rule must agree that the lead holds now.
        if not leads_now(state, model, champion, direction):
            continue
        if successor == champion or ranks_above(state, model, successor):
            successor, its_evidence = model, found
    if successor != champion:
        _crown(state, PROMOTION, successor, its_evidence)


@inlined
def review_tolerance(state: State) -> None:
    header = state.header[0]
    needed = len(state.models) / FALSE_ALARMS
    for index in range(len(state.models)):
        model = state.models[index]
        direction = -header["sign"] if model["exceeding"] else header["sign"]
        level, test = direction * header["tolerance"], model["crossing"]
        tracked = as_tracked(state, level)
        found = _evidence(state, test, series_index(index, index), direction, tracked, needed)
        if found >= needed and direction * value_of(state, index) > level:
            _announce(state, RECOVERED if model["exceeding"] else EXCEEDED, index, index, found)
            model["exceeding"] = 1 - model["exceeding"]
            restart(test)
