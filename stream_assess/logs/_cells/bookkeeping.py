"""Columns of numbers that are not models, known by the names that other software gives them."""

import re
from collections.abc import Collection

import numpy as np

from ..._kernels.layout import Floats

CLOCK = "a clock"
# A cross-validation, as statsforecast, mlforecast and neuralforecast return it. Each cutoff has the
# same mix of lead times, whereas the newest `ds` has only the longest.
BACKTEST_COLUMNS = frozenset({"unique_id", "ds", "cutoff", "y"})
BACKTEST_ROLES = {"time": "cutoff", "target": "y"}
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
        r".+ (ql|quantile) ?\d+( \d+)?|.+ q ?(\d\d+|0 \d+)|.+ (std|stderr)",
        r"yhat\d+ \d+ \d+|(mean|obs) se|se fit|standard error|confidence level",
    ),
    CLOCK: (
        rf"{_ENDING}(time|timestamp|runtime|walltime|elapsed|duration|latency)( (n|m|u)?s)?",
        rf"{_ENDING}(date|datetime|ms|secs?|seconds)|ts|.+ at|time .+|elapsed .+",
        r"cutoff|ds|year|quarter|month|week|weekday|day|hour|minute|day of \w+",
    ),
    "a rate": (rf"{_ENDING}(learning ?rate|throughput|fps|per (s|sec|second))", r"mfu|(it|tok) s"),
    "a setting or statistic of training": (
        rf"{_ENDING}(grad(ient)? norm|momentum|weight decay|loss scale|flops|total flos)",
        r"(sample )?weight|(system|gpu|cpu) (mem|memory|util|usage).*|((max|peak) )?mem(ory)?",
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
_PERCENTILE = re.compile(r"(|.+[-_ .])([pq])(0?[15]|10|20|25|75|80|90|95|99)", re.IGNORECASE)
_END_OF_RANGE = re.compile(r"(.+)[-_ .](low|high|min|max)", re.IGNORECASE)
_LARGEST_RATE = 0.1
_EPOCH_SECONDS = 1e9  # in 2001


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
    if _is_bound(name, names, predictions=predictions):
        return "a forecast's bound"
    if words.endswith(" ts") and (values > _EPOCH_SECONDS).all():  # AutoTS is a model
        return CLOCK
    if _MEASURE.search(words):
        return None
    if _EPOCH.fullmatch(words) or (whole and _COUNTER.fullmatch(words)):
        return "a counter"
    if _LEARNING_RATE.fullmatch(words) and _is_schedule(values, predictions=predictions):
        return "a learning rate"
    return None


def _is_bound(name: str, names: Collection[str], *, predictions: bool) -> bool:
    """Names that are a bound only in company: llama_q4 and gpt_low are models."""
    if percentile := _PERCENTILE.fullmatch(name):
        stem, letter, level = percentile.groups()
        partners = (50, 100 - int(level), f"{100 - int(level):02}")
        return any(f"{stem}{letter}{other}" in names for other in partners)
    if not predictions:
        return False
    if end := _END_OF_RANGE.fullmatch(name):
        return end[1] in names
    return "mean" in names and name != "0.5" and bool(re.fullmatch(r"0\.\d+", name))  # AutoGluon's


def _is_component(name: str, names: Collection[str]) -> bool:
    """Prophet gives bounds to its forecast, and to each thing that it adds up to make it."""
    if "yhat1" in names:  # NeuralProphet's
        return bool(re.fullmatch(r"trend|ar\d+|(season|events?|\w+_regressors?)_.+", name))
    if "yhat" not in names or name == "yhat":
        return False
    usual = name in ("trend", "cap", "floor", "daily", "weekly", "yearly", "holidays")
    bounded = "additive_terms" in names and f"{name}_lower" in names
    return usual or bounded or name.endswith("_terms")


def _is_schedule(values: Floats, *, predictions: bool) -> bool:
    """Tells a learning rate, which is small and smooth, from a linear or logistic regression."""
    small = values.min(initial=0) >= 0 and 0 < values.max(initial=0) <= _LARGEST_RATE
    moves = np.sign(np.diff(values[np.diff(values, prepend=-1) != 0]))
    rebounds = int((np.diff(moves) > 0).sum())
    if predictions:
        return bool(small and not rebounds)
    return bool(small or rebounds <= len(values) / 20)
