"""Changing the champion, and watching the tolerance, on evidence."""

import math

from .comparisons import (
    PeriodStatistic,
    is_paired,
    is_split,
    load_statistic,
    no_statistic,
    plain_statistic,
    series_index,
    split_statistic,
)
from .estimates import advantage, describe, value_of
from .jit import inlined, kernel
from .knockout import decide, ranks_above
from .layout import UNLIMITED, Record
from .long_run_variance import LATELY, forget_change
from .metrics import has_low_support, slack_of
from .promotion_test import FALSE_ALARMS, restart, weigh, weigh_news
from .state import (
    EXCEEDED,
    MOST_WINDOWS,
    PROMOTION,
    RECOVERED,
    REPLACEMENT,
    State,
    has_metric,
    own_series,
    series_of,
)
from .stats import load

CLEAR_LEAD = 2.5  # standard errors


BLOCK_DISCOUNT = 0.5  # history has only a handful of large blocks, so their variance is rough
_MEAN_OF_LESSER = 1 - 2 / math.pi  # of two squared standard normals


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
        restart(state.models[index]["challenge"], header["open_key"])
        if index != model:
            direction = _towards(state, model, index)
            forget_change(series_of(state, index, model)["variance"]["noise"], direction)


@inlined
def _pair_agrees(state: State, model: int, champion: int, direction: float) -> bool:
    """For a metric, whether the samples that the two share show the lead, if they share enough.

    Models that seldom disagree differ by a constant in between, which can pass for evidence. And
    when a metric falls for all, the model whose window is cut last seems to lead.
    """
    if not state.header[0]["pooled"] or slack_of(state, model, champion) == 0:
        return True
    if not is_paired(state.series, model, champion):
        return True
    describe(state, min(model, champion), max(model, champion))
    gap = series_of(state, model, champion)["estimate"]
    return bool(direction * gap["value"] > CLEAR_LEAD * gap["noise"])


@inlined
def _evidence(
    state: State, test: Record, model: int, other: int, direction: float, margin: float, late: bool
) -> float:
    """That direction × gap > margin, now that the last close has been weighed."""
    index = series_index(model, other)
    noise, statistic = (
        state.series[index]["variance"]["noise"],
        state.comparisons[index]["statistic"],
    )
    evidence = weigh_news(test, noise, load_statistic(statistic), direction, margin, late)
    if late:
        return max(evidence, _recount(state, model, other, direction, margin, test["since"]))
    return evidence


@inlined
def review_champion(state: State, late: bool) -> None:
    header, models = state.header[0], state.models
    champion = header["champion"]
    if models[champion]["silent"] or (has_metric(state) and state.measures[champion]["forfeit"]):
        decide(state)
        if header["best"] != champion:
            _crown(state, REPLACEMENT, header["best"], math.nan)
        return
    needed = (len(models) - 1) / FALSE_ALARMS
    successor, its_evidence = champion, 0.0
    for model in range(len(models)):
        if model == champion or has_low_support(state, model) or has_low_support(state, champion):
            continue
        direction = _towards(state, model, champion)
        test = models[model]["challenge"]
        evidence = _evidence(state, test, model, champion, direction, header["margin"], late)
        # Evidence may be about the past, so the rule must agree that the lead holds now.
        least = header["margin"] + slack_of(state, model, champion)
        if evidence < needed or not advantage(state, model, champion) > least:
            continue
        if not _pair_agrees(state, model, champion, direction):
            continue
        if successor == champion or ranks_above(state, model, successor):
            successor, its_evidence = model, evidence
    if successor != champion:
        _crown(state, PROMOTION, successor, its_evidence)


@inlined
def review_tolerance(state: State, late: bool) -> None:
    header = state.header[0]
    needed = len(state.models) / FALSE_ALARMS
    for index in range(len(state.models)):
        if has_low_support(state, index):
            continue
        model = state.models[index]
        direction = -header["sign"] if model["exceeding"] else header["sign"]
        level = direction * header["tolerance"]
        evidence = _evidence(state, model["crossing"], index, index, direction, 0.0, late)
        if evidence >= needed and direction * value_of(state, index) > level:
            _announce(state, RECOVERED if model["exceeding"] else EXCEEDED, index, index, evidence)
            model["exceeding"] = 1 - model["exceeding"]
            restart(model["crossing"], header["open_key"])
            forget_change(own_series(state, index)["variance"]["noise"], direction)


@inlined
def _oldest(header: Record) -> int:
    return int(header["blocks"] - min(header["blocks"], header["limit"], MOST_WINDOWS))


@inlined
def _block_statistic(state: State, position: int, model: int, other: int) -> PeriodStatistic:
    block = state.summaries[state.blocks[position]["slot"]]
    first, second = min(model, other), max(model, other)
    pairing = state.comparisons[series_index(first, second)]["pairing"]
    if is_split(pairing):
        own, others = block[series_index(first, first)], block[series_index(second, second)]
        return split_statistic(load(own), load(others), pairing["centre"])
    centre = state.header[0]["tolerance"] if first == second else 0.0
    return plain_statistic(load(block[series_index(first, second)]), centre)


@inlined
def _block_variance(state: State, model: int, other: int, least_size: float) -> float:
    """The variance of one sample, from the steps between blocks of some size."""
    total = last_step = step_before = 0.0
    last, steps = no_statistic(), 0
    for position in range(_oldest(state.header[0]), state.header[0]["blocks"]):
        statistic = _block_statistic(state, position, model, other)
        if statistic.size == 0 or statistic.size < least_size:
            continue
        if last.size > 0:
            step = (statistic.value - last.value) ** 2 / (1 / statistic.size + 1 / last.size)
            total += min(step, step_before)  # which one change of level leaves as it was
            step_before, last_step, steps = last_step, step, steps + 1
        last = statistic
    return total / max(steps - 2, 1) / _MEAN_OF_LESSER


@kernel
def _recount(
    state: State, model: int, other: int, direction: float, margin: float, since: int
) -> float:
    """The evidence in a series' newest blocks, leaving out those before the last event.

    Late samples from before a change arrive mixed in with those from after it, and history has them
    in their proper order. Also learns of the periods' shocks, which that mixing hides.
    """
    noise, evidence = series_of(state, model, other)["variance"]["noise"], 0.0
    variance = _block_variance(state, model, other, noise["usual_size"] / 2)
    noise["between_blocks"] += (BLOCK_DISCOUNT * variance - noise["between_blocks"]) / LATELY
    restart(state.recount[0], 0)
    for position in range(_oldest(state.header[0]), state.header[0]["blocks"]):
        block, statistic = state.blocks[position], _block_statistic(state, position, model, other)
        if statistic.size > 0 and block["first_key"] + UNLIMITED >= since:
            evidence = weigh(
                state.recount[0], noise, statistic, direction, margin, float(block["periods"])
            )
    return evidence
