"""Metrics that are not means. Python gives each sample a value, whose mean the rule tracks.

Now and then it also works the metric out over the rule's window. A model shows that, moved by
however far the rule's estimate lies from the same window's mean.
"""

import math

from .estimates import describe
from .jit import inlined, kernel
from .state import State, has_metric, own_series

# A review is due once the window has lost this share of its length, and gained as much in samples.
TURNOVER = 0.25


@kernel
def is_review_due(state: State) -> bool:
    """Also brings every model's own estimate up to date, for the review to go by."""
    header = state.header[0]
    due = has_metric(state) and not header["pooled"]  # such a rule promises its window's metric
    for model in range(len(state.measures)):
        describe(state, model, model)
        measure, own = state.measures[model], own_series(state, model)["estimate"]
        due |= header["samples"] >= measure["due"]
        due |= abs(own["value"] - measure["seen"]) > measure["leeway"]
        cut = header["periods"] - own["window"] - measure["start"] > TURNOVER * own["window"]
        due |= cut and header["samples"] - measure["reviewed"] > TURNOVER * own["samples"]
    return due


@inlined
def set_measured_values(state: State) -> None:
    header = state.header[0]
    for model in range(len(state.measures)):
        measure, own = state.measures[model], own_series(state, model)["estimate"]
        value = measure["exact"] if own["samples"] else math.nan
        if header["pooled"] and measure["reach"] > 0:
            departure = state.models[model]["value"] - measure["level"]
            value += departure / (1 + (departure / measure["reach"]) ** 4)
        least, most = header["least"], header["most"]
        measure["value"] = least if value < least else most if value > most else value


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
