"""Metrics that are not means. Python gives each sample a value, whose mean the rule tracks.

Those values choose the weights and measure the noise. At a close, Python works the metric out from
its own sums under the rule's weights, and leaves it in the model's MEASURE.
"""

from .estimates import advantage, describe, estimate_of
from .jit import inlined, kernel
from .state import State, has_metric, series_of

CLEAR_LEAD = 2.5  # standard errors


@kernel
def is_review_due(state: State) -> bool:
    due = False
    for model in range(len(state.measures)):
        measure, own = state.measures[model], estimate_of(state, model, model)
        due |= state.header[0]["samples"] >= measure["due"]
        due |= abs(own["value"] - measure["seen"]) > measure["leeway"]
    return due


@inlined
def as_tracked(state: State, level: float) -> float:
    """A level of the metric, in the units of the series."""
    return level * abs(level) if state.header[0]["root"] else level


@inlined
def tracked_margin(state: State) -> float:
    """The margin by which the champion must be beaten, likewise."""
    margin: float = state.header[0]["margin"]
    if not state.header[0]["root"] or margin == 0:
        return margin
    value = max(margin, state.measures[state.header[0]["champion"]]["value"])
    return float(margin * (2 * value - margin))


@inlined
def leads_now(state: State, model: int, other: int, direction: float) -> bool:
    """Whether a model is ahead by the margin. A metric's pair must show that too, in `direction`.

    Models that seldom disagree differ by a constant in between, which can pass for evidence.
    """
    header, slack = state.header[0], slack_of(state, model, other)
    if not advantage(state, model, other) > header["margin"] + slack:
        return False
    if slack == 0 or not header["pooled"]:
        return True
    describe(state, min(model, other), max(model, other))
    gap = series_of(state, model, other)["estimate"]
    return bool(direction * gap["value"] > CLEAR_LEAD * gap["noise"])


@inlined
def has_forfeited(state: State, model: int) -> bool:
    return has_metric(state) and state.measures[model]["forfeit"] != 0


@inlined
def slack_of(state: State, first: int, second: int) -> float:
    """The gap that a few unseen samples could close."""
    if not len(state.measures):
        return 0.0
    return float(max(state.measures[first]["slack"], state.measures[second]["slack"]))


@inlined
def has_low_support(state: State, model: int) -> bool:
    """Whether a model's metric rests on too few positives, say, for its values to be evidence."""
    return len(state.measures) > 0 and state.measures[model]["low_support"] != 0


@inlined
def is_news(state: State, index: int) -> bool:
    """Whether the last close brought a series any samples that are evidence."""
    comparison = state.comparisons[index]
    if has_low_support(state, comparison["first"]) or has_low_support(state, comparison["second"]):
        return False
    return bool(state.series[index]["news"]["count"] > 0)
