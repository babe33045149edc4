"""What the user has said about a log."""

import codecs
import csv
import datetime as dt
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from .._scoring.losses import Loss, LossFunction
from .._scoring.metrics.formulas import is_metric, named_metric
from .._scoring.metrics.samples import EVEN_THRESHOLD, MetricScorer, Threshold
from .._scoring.predictions import Takes
from .._values.checks import Message, whole_number
from .._values.names import folded
from ._cells.names import matches
from ._cells.times import UNITS
from ._tally import LogError, log_error, quoted

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = (".", ",")
_SINGLE_COLUMNS = ("time", "target", "weight", "model_column", "value_column", "quantile_column")
# A cross-validation, as statsforecast, mlforecast and neuralforecast return it.
SERIES, DATES = "unique_id", ("cutoff", "ds")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `read`, checked against each other."""

    time: str | None = None
    target: str | None = None
    models: tuple[str, ...] = ()
    loss: str | LossFunction | None = None
    metric: tuple[str, ...] = ()  # the first decides
    threshold: Threshold | None = None
    positive: str | None = None
    classes: Sequence[Any] | None = None
    blend: bool = False
    weight: str | None = None
    unit: str | None = None  # None to look for one, and empty if there is none
    limits: tuple[str, ...] = ()  # their names
    by: tuple[str, ...] = ()
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    model_column: str | None = None
    value_column: str | None = None
    quantile_column: str | None = None
    season: int = 1
    series: tuple[str, ...] | None = None  # the columns that tell a history's series apart
    finished: bool = False  # whether the whole log is there, so that its dates can be used
    id_columns: tuple[str, ...] = ()
    unique_ids: bool = False
    on: tuple[str, ...] = ()  # the columns by which a second log gives the target
    label_columns: tuple[str, ...] = ()  # what that log calls those, and then the target
    label_time: str | None = None  # its column that says which of an id's labels is the newest
    zone: dt.tzinfo = dt.UTC
    time_format: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | None = None  # None for the usual spellings
    skip_bad_rows: bool = False
    default_period: bool = False  # which a finished log may then choose
    needs_dates: bool = False  # because periods are durations

    def __post_init__(self) -> None:
        self._check_spellings()
        self._check_roles()
        self._check_metrics()
        self._check_limits()
        try:
            scorer = self.new_scorer()  # which checks its own options
        except ValueError as error:
            raise LogError(*error.args) from None
        if self.classes is not None and self.takes == "numbers":
            raise log_error("{classes=} needs {target=}, and a {loss=} or {metric=} of classes")
        if scorer and scorer.reader.takes == "probabilities" and self.target is None:
            raise log_error("{loss=:{}} needs {target=}", self.loss_name)
        if self.blend:
            self._check_blend()
        if self.quantile_column and not (self.long and self.scores_quantiles):
            raise log_error("{quantile_column=} goes with {model_column=} and {loss=:quantile}")
        if self.scaled and self.time is None:
            raise log_error("mase and rmsse need {time=}, to tell what a series' past is")
        whole_number("season", self.season)

    def _check_limits(self) -> None:
        if self.limits and (self.blend or self.scaled or self.scores_quantiles):
            raise log_error("a limit cannot go with {blend=:True}, mase, rmsse or {loss=:quantile}")
        if self.measures and not self.long:
            raise log_error(
                "the limit on {} needs a long log, with {model_column=} and each model's value in "
                "that column; in a wide log, only a further {metric=} can have a limit",
                quoted(self.measures[0]),
            )

    def _check_blend(self) -> None:
        if self.metric:
            raise log_error(
                "{blend=:True} cannot go with {metric=}, for which no cost of following a "
                "choice is worked out; use a {loss=}: squared or absolute for numbers, "
                "brier or log for probabilities"
            )
        if self.scores_quantiles:
            raise log_error("{blend=:True} averages one prediction of each model, not quantiles")
        if self.loss_name is None:
            raise log_error(
                "{blend=:True} needs predictions, since a blend's loss cannot be told from "
                "the models' losses; name the true values with {target=}, or give a "
                "{loss=} if the values are errors"
            )
        if self.takes == "classes":
            raise log_error(
                "{blend=:True} averages numbers or probabilities, and a zero-one loss is "
                "of predicted classes; if the models give probabilities, make the {loss=} "
                "brier or log"
            )

    def _check_spellings(self) -> None:
        if self.date_order not in (None, *DATE_ORDERS):
            raise log_error(
                "{date_order=} must be dmy, mdy or ymd, not {}", quoted(self.date_order)
            )
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise log_error("{decimal=} must be '.' or ',', not {}", quoted(self.decimal))
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise log_error("{delimiter=} must be one character, not {}", quoted(self.delimiter))
        if self.time_format and self.time_format not in UNITS and "%" not in self.time_format:
            raise log_error(
                "{time_format=} must be one of {}, or a pattern such as %Y%m%d, not {}",
                ", ".join(UNITS),
                quoted(self.time_format),
            )
        if self.time_format == "step" and self.needs_dates:
            raise log_error(
                "steps have no duration; give {period=} as a number of rows, or omit it"
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise LogError(f"unknown encoding {quoted(self.encoding)}") from None

    def _check_roles(self) -> None:
        if self.needs_dates and self.time is None:
            raise log_error("a duration as the period needs {time=}")
        if len(set(self.models)) < len(self.models):
            twice = max(self.models, key=self.models.count)
            raise log_error("{models=} names {} twice", quoted(twice))
        if len(set(map(folded, self.by))) < len(self.by):
            raise log_error("{by=} names one column twice")
        if self.target in self.value_columns and not self.on:
            raise log_error("{} cannot be both {target=} and a prediction", quoted(self.target))
        if not self.long and (self.value_column or self.id_columns):
            raise log_error("{value_column=} and {id_columns=} go with {model_column=}")
        if self.unique_ids and not self.id_columns:
            raise log_error("{unique_ids=:True} goes with {id_columns=}")
        if self.long and self.time is None and not self.id_columns:
            raise log_error("{model_column=} needs {time=} or {id_columns=}, to tell samples apart")

    def _check_metrics(self) -> None:
        cuts = {Message("{threshold=}"): self.threshold, Message("{positive=}"): self.positive}
        given = [flag for flag, value in cuts.items() if value is not None]
        if not self.metric:
            if given:
                raise log_error("{} goes with {metric=}, such as {metric=:f1}", given[0])
            return
        if self.loss is not None:
            raise log_error("{metric=} cannot go with {loss=}; keep the one that should decide")
        if self.target is None:
            raise log_error(
                "{metric=} needs {target=}, the column of true values, and the models' "
                "predictions; if the log holds each sample's loss or score, leave "
                "{metric=} out"
            )
        if self.positive is not None and not self.positive.strip():
            raise log_error("{positive=} must name a class")

    @property
    def long(self) -> bool:
        return self.model_column is not None

    @property
    def measures(self) -> list[str]:
        """The columns that have limits."""
        return sorted(name for name in self.limits if not (self.metric and is_metric(name)))

    @property
    def keeps_predictions(self) -> bool:
        """Whether samples hold labels and predictions, in place of losses."""
        return bool(self.metric) or self.blend or self.scores_quantiles

    @property
    def scores_quantiles(self) -> bool:
        return self.loss_name == "quantile"

    @property
    def pinball_level(self) -> float | None:
        name, _, level = (self.loss_name or "").partition(":")
        return float(level) if name == "pinball" else None

    @functools.cached_property
    def scaled(self) -> bool:
        """Whether a metric divides each series' errors by that series' scale."""
        return any(named_metric(name).scaled for name in self.metric)

    @property
    def forecast_columns(self) -> tuple[str, ...]:
        """Those that are read if the log has them, though no option names them."""
        dated = self.finished and folded(self.time or "") in DATES
        return (*DATES * dated, *[SERIES] * self.scaled)

    @property
    def samples_share_time(self) -> bool:
        """Whether all rows of a long log's sample have one time, by which it is known."""
        return self.time is not None and not self.unique_ids

    @property
    def loss_name(self) -> str | None:
        if self.loss is not None and not isinstance(self.loss, str):
            return "function"
        default = None if self.target is None or self.metric else "squared"
        return self.loss.strip().lower() if self.loss else default

    def new_scorer(self, **options: Any) -> Loss | MetricScorer | None:
        """None if the values are losses already. The `options` are the scorer's own."""
        if self.metric:
            threshold = EVEN_THRESHOLD if self.threshold is None else self.threshold
            return MetricScorer(
                self.metric, threshold, self.positive, classes=self.classes, **options
            )
        # Quantiles are read as any one of them would be, and are scored once all are known.
        spec = "pinball:0.5" if self.scores_quantiles else self.loss or self.loss_name
        return Loss(spec, classes=self.classes, **options) if spec else None

    @property
    def plain_loss(self) -> Loss:
        """For the numbers that a blend's samples hold, whatever the classes were."""
        return Loss(self.loss or str(self.loss_name))

    @property
    def metric_scorer(self) -> MetricScorer | None:
        return scorer if isinstance(scorer := self.new_scorer(), MetricScorer) else None

    @functools.cached_property
    def takes_scores(self) -> bool:
        """Whether numbers are scores for a positive class, whatever the labels are called."""
        return (scorer := self.metric_scorer) is not None and scorer.cut is not None

    @functools.cached_property
    def takes(self) -> Takes:
        """What the columns of values hold."""
        scorer = self.new_scorer() if self.target is not None else None
        return (scorer and scorer.reader.takes) or "numbers"

    @property
    def roles(self) -> list[str]:
        """The columns that say something about a sample, and are not models."""
        single = self.time, self.target, self.weight, self.model_column, self.quantile_column
        many = *self.by, *self.id_columns, *self.where, *self.on, *(self.series or ())
        further = self.unit or None, *self.measures
        return [name for name in (*single, *many, *further) if name is not None]

    @property
    def role_names(self) -> frozenset[str]:
        return frozenset(map(folded, self.roles))

    @property
    def value_columns(self) -> tuple[str, ...]:
        """The columns of predictions or losses, where the user has named them."""
        if self.long:
            return () if self.value_column is None else (self.value_column,)
        return () if self.scores_quantiles else self.models

    @functools.cached_property
    def header_names(self) -> frozenset[str]:
        """Names by which a header row can be recognised."""
        return self.role_names.union(map(folded, self.value_columns))


def as_request(
    options: Mapping[str, Any], zone: dt.tzinfo, *, needs_dates: bool = False
) -> Request:
    """From those of the `options` that are its fields. One value may stand for a list of one."""
    given = {f.name: options[f.name] for f in fields(Request) if options.get(f.name) is not None}
    on = _paired(given.pop("on", ()))
    for name in given.keys() & {"models", "by", "id_columns", "missing", "metric", "limits"}:
        given[name] = _as_texts(given[name])
    for name in given.keys() & {*_SINGLE_COLUMNS, "positive", "label_time", "unit"}:
        if isinstance(given[name], list):
            raise TypeError(f"{name} takes one name, not {given[name]!r}")
        given[name] = str(given[name])
    if not isinstance(where := given.get("where", {}), Mapping):
        raise TypeError(
            f"where must map columns to values, as in {{'region': 'eu'}}, not {where!r}"
        )
    given["where"] = {str(name): _as_texts(values) for name, values in where.items()}
    if (options.get("labels") is None) == bool(on):
        raise log_error(
            "{labels=} and {on=} go together: the labels, and the ids that both logs have"
        )
    if "label_time" in given and not on:
        raise log_error("{label_time=} goes with {labels=}, and names one of their columns")
    if on and "target" not in given:
        raise log_error("{labels=} needs {target=}, the column of theirs that holds the true value")
    if on:
        given["on"], given["label_columns"] = tuple(on), (*on.values(), given["target"])
        if matches(given["target"], [*given.get("models", ()), given.get("value_column", "")]):
            given["target"] += " of the labels"  # so that it hides no prediction
    given["metric"] = tuple(name for text in given.get("metric", ()) for name in metric_names(text))
    if given["metric"]:
        given["metric"] += tuple(filter(is_metric, given.get("limits", ())))
    if given.get("unit", "").lower() == "none":
        given["unit"] = ""
    if callable(given.get("loss")):
        given["loss"] = _for_each_sample(given["loss"])
    if given.get("delimiter") in ("tab", r"\t"):
        given["delimiter"] = "\t"
    request = Request(**given, zone=zone, needs_dates=needs_dates)
    if not request.metric and ("season" in given or options.get("history") is not None):
        raise log_error("{season=} and {history=} go with {metric=:mase} or {metric=:rmsse}")
    return request


def _paired(on: object) -> dict[str, str]:
    """What the labels call each key of the log, from a mapping or from texts such as A=B."""
    if isinstance(on, Mapping):
        return {str(ours): str(theirs) for ours, theirs in on.items()}
    return {text.split("=", 1)[0]: text.split("=", 1)[-1] for text in _as_texts(on)}


def _for_each_sample(loss: LossFunction) -> LossFunction:
    """A ledger's loss, of one label and one prediction, as a function of their columns."""

    def of_one(y: float, prediction: float) -> float:
        return loss(y, prediction) if math.isfinite(prediction - y) else abs(prediction - y)

    return lambda y, predictions: list(map(of_one, y.tolist(), predictions.tolist()))  # type: ignore[return-value]


def _as_texts(values: object) -> tuple[str, ...]:
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(map(str, values if many else [values]))  # type: ignore[call-overload]


def listed_names(lists: Sequence[str]) -> tuple[str, ...]:
    """Names between commas; one that holds a comma goes in double quotes."""
    rows = (next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)) for text in lists)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def metric_names(text: str) -> list[str]:
    """Likewise, but a baseline's name goes on over commas until the next metric."""
    names: list[str] = []
    for part in listed_names([text]) if '"' in text else text.split(","):
        try:
            named_metric(part)
        except ValueError:
            if names and names[-1].strip().lower().startswith("rmae:"):
                part = f"{names.pop()},{part}"
        names.append(part)
    return names
