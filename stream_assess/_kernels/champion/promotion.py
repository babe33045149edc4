"""Changing the champion, and watching the tolerance, on evidence."""

import math

from ..estimates import advantage, describe, value_of
from ..jit import inlined
from ..knockout import decide, ranks_above
from ..layout import EXCEEDED, PROMOTION, RECOVERED, REPLACEMENT, UNLIMITED, State, series_index
from ..measuring import is_shaky, slack_of
from ..pooling.reported import is_paired
from .evidence import FALSE_ALARMS, weigh_news, withdraw
from .noise import forget_change
from .recount import recount

CLEAR_LEAD = 2.5  # standard errors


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
    header["champion"], header["crowned"] = model, header["open_key"] + UNLIMITED
    for index in range(len(state.models)):
        withdraw(state.models[index]["challenge"])
        if index != model:
            direction = _towards(state, model, index)
            forget_change(state.series[series_index(index, model)]["noise"], direction)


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
    gap = state.series[series_index(model, champion)]["estimate"]
    return bool(direction * gap["value"] > CLEAR_LEAD * gap["noise"])


@inlined
def review_champion(state: State, late: bool) -> None:
    header, models = state.header[0], state.models
    champion = header["champion"]
    if models[champion]["silent"] or (len(state.measures) and state.measures[champion]["forfeit"]):
        decide(state)
        if header["best"] != champion:
            _crown(state, REPLACEMENT, header["best"], math.nan)
        return
    needed = (len(models) - 1) / FALSE_ALARMS
    successor, its_evidence = champion, 0.0
    for model in range(len(models)):
        if model == champion or is_shaky(state, model) or is_shaky(state, champion):
            continue
        direction = _towards(state, model, champion)
        series = state.series[series_index(model, champion)]
        evidence = weigh_news(models[model]["challenge"], series, direction, header["margin"], late)
        if late:
            again = recount(state, model, champion, direction, header["margin"], header["crowned"])
            evidence = max(evidence, again)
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
        if is_shaky(state, index):
            continue
        model = state.models[index]
        direction = -header["sign"] if model["exceeding"] else header["sign"]
        level = direction * header["tolerance"]
        series = state.series[series_index(index, index)]
        evidence = weigh_news(model["crossing"], series, direction, 0.0, late)
        if late:
            evidence = max(evidence, recount(state, index, index, direction, 0.0, model["crossed"]))
        if evidence >= needed and direction * value_of(state, index) > level:
            _announce(state, RECOVERED if model["exceeding"] else EXCEEDED, index, index, evidence)
            model["exceeding"] = 1 - model["exceeding"]
            model["crossed"] = header["open_key"] + UNLIMITED
            withdraw(model["crossing"])
            forget_change(series["noise"], direction)
