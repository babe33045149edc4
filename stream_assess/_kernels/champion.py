"""Changing the champion, and watching the tolerance, on evidence.

An incumbent gives way only to the promotion test. Where there is none, the champion also follows
the *standings*, each pair's summed lead since the last promotion. Such a change raises no event
until it, too, has passed the test.
"""

import math

from .attendance import is_barred
from .blocks import block_back
from .estimates import estimate_of, value_of
from .interval import least_variance
from .jit import inlined, kernel
from .knockout import decide, is_seeded_before
from .layout import HANDFUL, Record
from .long_run_variance import recent_variance
from .metrics import as_tracked, has_forfeited, is_news, leads_now, tracked_margin
from .pinning import borrows, peers, whole_of
from .promotion_test import (
    FALSE_ALARMS,
    WARM_UP,
    Least,
    add_period,
    evidence,
    is_promising,
    odds,
    restart,
    window_of,
)
from .reported import reported
from .state import (
    BARRED,
    EXCEEDED,
    PROMOTION,
    RECOVERED,
    REPLACEMENT,
    UNSETTLED,
    State,
    model_at,
    own_series,
    series_index,
    usual_weight,
)
from .stats import Stats, load, merge, merge_into, nothing, store
from .units import unit_variance

CLEARLY_AHEAD = 2.0  # standard errors, as if the samples were independent
SEASONED = 1 / 8  # of the champion's record, that a rival needs to take its place without the test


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
def _is_unfit(state: State, model: int) -> bool:
    return is_barred(state.models[model]) or has_forfeited(state, model)


@inlined
def _crown(state: State, kind: int, model: int, previous: int, evidence: float) -> None:
    header = state.header[0]
    _announce(state, kind, model, previous, evidence)
    if kind == PROMOTION and model != header["champion"]:
        for index in range(len(state.series)):
            store(state.series[index]["standing"], nothing())
    header["champion"] = header["announced"] = model
    for index in range(len(state.models)):
        restart(state.models[index]["challenge"])


@inlined
def _note_standings(state: State) -> None:
    for index in range(len(state.series)):
        series = state.series[index]
        if is_news(state, index):
            merge_into(series["standing"], load(series["news"]))
            if state.header[0]["pooled"] and series["seen_weight"] < series["standing"]["weight"]:
                store(series["standing"], _seen(series))  # a spike has been forgotten


@inlined
def _seen(series: Record) -> Stats:
    weight, squares = series["seen_weight"], series["seen_weight"] * series["seen_variance"]
    return Stats(1.0, weight, series["seen_weight_squares"], series["seen_mean"], squares, 0.0, 0.0)


@inlined
def _clear_lead(state: State, model: int, other: int) -> float:
    """A model's summed lead in the standings, or 0 unless it is clearly ahead."""
    index = series_index(state, model, other)
    standing = nothing() if index < 0 else load(state.series[index]["standing"])
    if model == other or standing.count == 0 or _is_unfit(state, model):
        return 0.0
    lead = _towards(state, model, other) * standing.mean - tracked_margin(state)
    window = window_of(standing, 1.0, lead)
    bar = CLEARLY_AHEAD**2 + 2 * math.log(peers(state))
    if window.total <= math.sqrt(bar * window.squares):
        return 0.0
    estimate_of(state, model, other)
    shared = window.weight**2 * unit_variance(state, index).lasting
    return window.total if window.total > math.sqrt(bar * (window.squares + shared)) else 0.0


@inlined
def _is_seasoned(state: State, model: int) -> bool:
    """A newcomer's few samples may lack the rare large losses that it is worse by."""
    champion, own = state.header[0]["champion"], own_series(state, model)
    life = own_series(state, champion)["variance"]["periods"]
    samples = min(SEASONED * own_series(state, champion)["standing"]["count"], HANDFUL)
    seasoned = own["variance"]["periods"] >= SEASONED * life and own["standing"]["count"] >= samples
    return bool(seasoned or _is_unfit(state, champion))


@kernel
def _follow_standings(state: State) -> None:
    champion = leader = state.header[0]["champion"]
    most = 0.0
    for model in range(len(state.models)):
        lead = _clear_lead(state, model, champion)
        if lead == 0 or lead < most or state.models[model]["strains"]:
            continue
        if not _is_seasoned(state, model):
            continue
        # Pairs that were scored on different samples can beat each other in a circle.
        beaten = lead == most and state.models[leader]["rank"] < state.models[model]["rank"]
        for place in range(state.header[0]["references"]):
            beaten |= _clear_lead(state, model_at(state, place), model) > 0
        if not beaten:
            leader, most = model, lead
    if leader != champion:
        restart(state.models[state.header[0]["announced"]]["challenge"])
        state.header[0]["champion"] = leader


@kernel
def _evidence(
    state: State, test: Record, index: int, direction: float, level: float, needed: float
) -> float:
    """That direction × a series' mean is above `level`, once the last close has been added."""
    if index < 0 or not is_news(state, index):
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
    variance = max(spread * spread, recent, least_variance(state, index))
    least = Least(variance, usual_weight(series), unit_variance(state, index))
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
    header = state.header[0]
    if not header["incumbent"]:
        _note_standings(state)
    if header["announced"] == UNSETTLED:
        decide(state)
        if _is_seasoned(state, header["best"]):
            header["champion"] = header["best"]
        life = own_series(state, header["champion"])["variance"]["periods"]
        if life >= WARM_UP and not header["exhaustive"]:
            header["announced"] = header["champion"]
    elif _is_unfit(state, header["champion"]):
        decide(state)
        best, champion = state.models[header["best"]], state.models[header["champion"]]
        if header["best"] != header["champion"] and not (best["breaks"] and champion["breaks"]):
            _crown(state, REPLACEMENT, header["best"], header["champion"], math.nan)
    elif _is_unfit(state, header["announced"]):
        _crown(state, REPLACEMENT, header["champion"], header["announced"], math.nan)
    else:
        if borrows(state) and not (header["incumbent"] or header["departed"]):
            _follow_whole(state)
        _hold_challenges(state)
        if not header["incumbent"]:
            _follow_standings(state)
        if borrows(state):
            header["departed"] = header["champion"] != whole_of(state).header[0]["champion"]
    barred = state.models[header["champion"]]["breaks"] != 0 and header["announced"] != UNSETTLED
    if barred and not header["told_barred"]:  # and there is none to take its place
        _announce(state, BARRED, header["champion"], header["champion"], math.nan)
    header["told_barred"] = barred


@inlined
def _follow_whole(state: State) -> None:
    """A segment has the whole's champion, until its own samples clearly say otherwise."""
    header, theirs = state.header[0], whole_of(state).header[0]["champion"]
    fit = own_series(state, theirs)["extent"]["count"] and not _is_unfit(state, theirs)
    if fit and theirs != header["champion"] and not _clear_lead(state, header["champion"], theirs):
        header["champion"] = header["announced"] = theirs
        for index in range(len(state.models)):
            restart(state.models[index]["challenge"])


@inlined
def _hold_challenges(state: State) -> None:
    """Models challenge the announced champion, and it challenges one that has quietly passed it."""
    header, models = state.header[0], state.models
    champion, margin = header["champion"], tracked_margin(state)
    needed = (len(models) - 1) * peers(state) / FALSE_ALARMS
    successor, previous, its_evidence = -1, champion, 0.0
    for model in range(len(models)):
        rival = champion if model == header["announced"] else header["announced"]
        if model == rival:
            continue
        direction, index = _towards(state, model, rival), series_index(state, model, rival)
        found = _evidence(state, models[model]["challenge"], index, direction, margin, needed)
        if found < needed or is_barred(models[model]) or models[model]["strains"]:
            continue
        # Evidence may be about the past, so the rule must agree that the lead holds now.
        if not leads_now(state, model, rival, direction):
            continue
        if model != champion and rival != champion and not _beats_now(state, model, champion):
            continue
        if successor < 0 or is_seeded_before(state, model, successor):
            successor, previous, its_evidence = model, rival, found
    if successor >= 0:
        _crown(state, PROMOTION, successor, previous, its_evidence)


@inlined
def _beats_now(state: State, model: int, other: int) -> bool:
    decide(state)
    gap = reported(state, other, model)
    return bool(gap.low > 0 if state.header[0]["sign"] > 0 else gap.high < 0)


@inlined
def review_tolerance(state: State) -> None:
    header = state.header[0]
    needed = len(state.models) * peers(state) / FALSE_ALARMS
    for index in range(len(state.models)):
        model = state.models[index]
        direction = -header["sign"] if model["exceeding"] else header["sign"]
        level, test = direction * header["tolerance"], model["crossing"]
        tracked = as_tracked(state, level)
        found = _evidence(
            state, test, series_index(state, index, index), direction, tracked, needed
        )
        if found >= needed and direction * value_of(state, index) > level:
            _announce(state, RECOVERED if model["exceeding"] else EXCEEDED, index, index, found)
            model["exceeding"] = 1 - model["exceeding"]
            restart(test)
