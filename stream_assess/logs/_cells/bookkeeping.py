"""Columns of numbers that are not models, known by the names that other software gives them."""

import re
from collections.abc import Collection

import numpy as np

from ..._kernels.layout import Floats

CLOCK = "a clock"
# Patterns are of a name's words, in lower case with single spaces. This one admits words before.
_ENDING = r"(.* )?"
_MEASURE = re.compile(
    r"\b(loss|err|error|acc|accuracy|r?ms(l?e)|mae|s?mape|auc|f1|score|nll|ppl|perplexity|reward"
    r"|pred|prediction|proba?|forecast|yhat|model)\b"
)
_ANY_NUMBERS = {
    "a forecast's bound": (
        rf"{_ENDING}(lower|upper|lwr|upr|lo|hi|lcl|ucl)( (bound|limit|ci|pi))?( ?\d+)*",
        r"(lower|upper) (bound|limit|ci|pi) .*|.*\b(ci|pi|conf) ?\d* (low|high|min|max)",
        r".+ (q|ql|quantile) ?\d+( \d+)?|.+ (std|stderr)",
    ),
    CLOCK: (
        rf"{_ENDING}(time|timestamp|runtime|walltime|elapsed|duration|latency)( (n|m|u)?s)?",
        rf"{_ENDING}(date|datetime|ts|ms|secs?|seconds)|.+ at|time .+|elapsed .+",
        r"cutoff|ds|year|quarter|month|week|weekday|day|hour|minute|day of \w+",
    ),
    "a rate": (rf"{_ENDING}(learning ?rate|throughput|fps|per (s|sec|second))",),
    "a setting or statistic of training": (
        rf"{_ENDING}(grad(ient)? norm|momentum|weight decay|loss scale|flops|total flos)",
        r"(sample )?weight|(system|gpu|cpu) (mem|memory|util|usage).*",
    ),
}
_WHOLE_NUMBERS = {
    "an id": (rf"{_ENDING}(id|idx|index|seed|version)|row( num(ber)?)?|run|trial|rank|pid",),
    "a fold": (rf"{_ENDING}(k?fold|split|repeat)",),
}
# These are also the ends of names such as train_loss_epoch and pred_lr, which are models.
_COUNTER = re.compile(
    rf"{_ENDING}((time)?steps?|it|iters?|iterations?|batch(es)?|rounds?|episodes?|updates?|tokens"
    r"|samples|examples|count|seen|size|horizon)( total)?|(n|num) .+|[nih]|lead"
)
_EPOCH = re.compile(rf"{_ENDING}epochs?")
_LEARNING_RATE = re.compile(rf"{_ENDING}lr( (pg ?\d|group ?\d|adam\w*|sgd|rmsprop).*)?")
_PERCENTILE = re.compile(r"[pq](0?[15]|10|20|25|75|80|90|95|99)")
_LARGEST_RATE = 0.1


def bookkeeping(
    name: str, values: Floats, names: Collection[str], *, predictions: bool
) -> str | None:
    """What a column of numbers is, if it is not a model. `names` are those of all the columns."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    whole = bool((values == np.round(values)).all())
    for kind, patterns in (_ANY_NUMBERS | (_WHOLE_NUMBERS if whole else {})).items():
        if re.fullmatch("|".join(patterns), words):
            return kind
    if _is_component(name, names):
        return "a part of Prophet's forecast"
    if _PERCENTILE.fullmatch(words) and f"{name[0]}50" in names:
        return "a forecast's bound"
    if _MEASURE.search(words):
        return None
    if _EPOCH.fullmatch(words) or (whole and _COUNTER.fullmatch(words)):
        return "a counter"
    # Among predictions, lr is more often a linear or logistic regression.
    if _LEARNING_RATE.fullmatch(words) and (not predictions or _is_schedule(values)):
        return "a learning rate"
    return None


def _is_component(name: str, names: Collection[str]) -> bool:
    """Prophet gives bounds to its forecast, and to each thing that it adds up to make it."""
    if "yhat" not in names or name == "yhat":
        return False
    usual = name in ("trend", "cap", "floor", "daily", "weekly", "yearly", "holidays")
    bounded = "additive_terms" in names and f"{name}_lower" in names
    return usual or bounded or name.endswith("_terms")


def _is_schedule(values: Floats) -> bool:
    """Small, and never rising again once it has fallen."""
    if values.min(initial=0) < 0 or not 0 < values.max(initial=0) <= _LARGEST_RATE:
        return False
    return bool((np.diff(np.sign(np.diff(values[np.diff(values, prepend=-1) != 0]))) <= 0).all())
