"""The options that `report` and `watch` share."""

import csv
import dataclasses
import datetime as dt
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from .._engine.capacity import DEFAULT_BUDGET
from .._scoring.metrics.formulas import named_metric
from .._values.checks import real_number
from .._values.clock import Period, as_clock
from .._values.extras import require
from .._values.rules import Rule, rule_spellings
from .._values.times import MICROSECOND, as_zone
from ..logs._assessment import Settings
from ..logs._request import DATE_ORDERS, DECIMAL_MARKS, Request
from ..logs._traces import SUFFIXES
from .messages import plain_messages

OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
_RULES = " or ".join(", ".join(rule_spellings()).rsplit(", ", 1))


class Outputs(NamedTuple):
    as_json: bool
    trace: Path | None
    html: Path | None


def _option(flag: str, metavar: str, help: str, **settings: Any) -> Any:
    return click.option(flag, metavar=metavar, help=help, **settings)


def _flag(flag: str, help: str, *name: str) -> Any:
    return click.option(flag, *name, is_flag=True, help=help)


_OPTIONS = (
    _option("--time", "COLUMN", "When each sample happened."),
    _option("--target", "COLUMN", "The true value. With it, the models' values are predictions."),
    _option(
        "--models",
        "A,B,...",
        "Default: the other columns of values, bookkeeping aside.",
        multiple=True,
    ),
    _option(
        "--loss",
        "LOSS",
        "squared (the default with --target), absolute, zero-one, log, brier or pinball:Q. "
        "Given without --target, it makes the values errors: prediction minus truth.",
    ),
    _option(
        "--metric",
        "NAME,...",
        "In place of a loss: accuracy, precision, recall, f1, fbeta:B, balanced_accuracy, mcc, "
        "roc_auc, average_precision, calibration, macro_f1, mae, rmse, mape, wape, r2 or "
        "rmae:MODEL. The first decides, and the others are shown. May be repeated.",
        multiple=True,
    ),
    _option(
        "--threshold",
        "X",
        "For --metric: the least score that is flagged as positive; 0 for logits. [0.5]",
        type=float,
    ),
    _option("--positive", "CLASS", "For --metric: the positive class, unless it is 1 or true."),
    _option(
        "--period",
        "PERIOD",
        "A number of samples, or a duration such as 15min, 1h, 1d, 1w or 1mo. "
        "Default: each distinct time, or each row.",
    ),
    _option("--by", "COLUMN", "Also answer for each value of this column."),
    _option("--where", "COLUMN=VALUE", "Keep only such rows. May be repeated.", multiple=True),
    _option("--weight", "COLUMN", "Each sample's weight."),
    _option("--model-column", "COLUMN", "For a long log: the column that names the model."),
    _option("--value-column", "COLUMN", "For a long log: the column of predictions or losses."),
    _option(
        "--id-columns",
        "A,B,...",
        "For a long log: the columns that, with the time, identify a sample.",
        multiple=True,
    ),
    _flag("--unique-ids", "The ids alone identify a sample, whose rows may differ in time."),
    _option("--rule", "RULE", f"{_RULES}.", default="default"),
    _option("--timezone", "ZONE", "Of periods, and of times without one. [UTC]", default="UTC"),
    _flag("--higher-is-better", "The values are scores, such as accuracy."),
    _option("--champion", "MODEL", "The model deployed at the start. Default: the first."),
    _option("--margin", "X", "How much better a new champion must be.", default=0.0),
    _option(
        "--tolerance", "X", "Report models whose loss or metric is worse than this.", type=float
    ),
    _option(
        "--horizon",
        "PERIODS",
        "How far ahead of its newest labels a choice is served. [1]",
        type=click.IntRange(1, 10**9),
        default=1,
    ),
    _flag("--json", "Print JSON in place of the table.", "as_json"),
    _option("--trace", "FILE", "Write every period's results: .csv or .parquet.", type=OUTPUT_FILE),
    _option("--html", "FILE", "Write a self-contained page of figures.", type=OUTPUT_FILE),
    click.option("--date-order", type=click.Choice(DATE_ORDERS), help="How to read 01/02/03."),
    _option(
        "--time-format",
        "FORMAT",
        "What numbers in the time column mean (s, ms, us or ns since 1970, excel or step), "
        "or a pattern such as %Y%m.",
    ),
    click.option("--decimal", type=click.Choice(DECIMAL_MARKS), help="The decimal mark."),
    _option(
        "--missing",
        "A,B,...",
        'What stands for a missing value, in place of NA, None and their like; "" for only empty '
        "cells.",
        multiple=True,
    ),
    _option("--delimiter", "CHARACTER", "What separates cells; 'tab' for a tab."),
    _option("--encoding", "NAME", "For text that is not UTF-8, UTF-16 or Windows-1252."),
    _option(
        "--memory-budget",
        "MIB",
        f"The most that the monitors may take. [{DEFAULT_BUDGET >> 20}]",
        type=click.IntRange(1, 2**40),
        default=DEFAULT_BUDGET >> 20,
    ),
)


def log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options, and pass the command `request`, `settings` and `outputs`."""

    @functools.wraps(command)
    def with_options(**options: Any) -> None:
        with plain_messages():
            outputs = Outputs(*map(options.pop, Outputs._fields))
            settings = _settings(options)
            request = _request(options, settings)
            settings = dataclasses.replace(settings, scorer=request.metric_scorer)
            _check_outputs(outputs)
            command(request=request, settings=settings, outputs=outputs, **options)

    for option in reversed(_OPTIONS):
        option(with_options)
    return with_options


def _settings(options: dict[str, Any]) -> Settings:
    zone, tolerance = as_zone(options.pop("timezone")), options.pop("tolerance")
    period = options.pop("period")
    return Settings(
        period=(MICROSECOND if options["time"] else 1) if period is None else _period(period, zone),
        rule=_rule(options.pop("rule")),
        zone=zone,
        higher_is_better=options.pop("higher_is_better"),
        champion=options.pop("champion"),
        margin=real_number("--margin", options.pop("margin"), least=0),
        tolerance=None if tolerance is None else real_number("--tolerance", tolerance),
        horizon=options.pop("horizon"),
        memory_budget=options.pop("memory_budget") << 20,
    )


def _request(options: dict[str, Any], settings: Settings) -> Request:
    given = {f.name: options.pop(f.name) for f in dataclasses.fields(Request) if f.name in options}
    given["models"], given["id_columns"] = _names(given["models"]), _names(given["id_columns"])
    given["missing"] = _names(given["missing"]) if given["missing"] else None
    given["metric"] = tuple(name for text in given["metric"] for name in _metrics(text))
    given["where"] = _conditions(given["where"])
    given["delimiter"] = "\t" if given["delimiter"] in ("tab", r"\t") else given["delimiter"]
    request = Request(**given, zone=settings.zone, needs_dates=isinstance(settings.period, str))
    if settings.higher_is_better and request.loss_name:
        raise click.UsageError("--higher-is-better is for scores; it cannot go with a loss")
    if settings.higher_is_better and request.metric:
        raise click.UsageError("each --metric knows its direction; leave out --higher-is-better")
    return request


def _period(text: str, zone: dt.tzinfo) -> Period:
    period = int(text) if text.strip().isdecimal() else text
    as_clock(period, zone)
    return period


def _rule(text: str) -> Rule:
    name, *numbers = text.strip().lower().split(":")
    for spelling, kind in rule_spellings().items():
        fits = spelling.split(":")[0] == name and spelling.count(":") == len(numbers)
        if fits and all(number.isdecimal() and int(number) > 0 for number in numbers):
            return kind(*map(int, numbers))
    raise click.UsageError(f"--rule must be {_RULES} with K above 0, not {text!r}")


def _names(lists: Sequence[str]) -> tuple[str, ...]:
    """Names between commas; one that holds a comma goes in double quotes."""
    rows = (next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)) for text in lists)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def _metrics(text: str) -> list[str]:
    """Likewise, but a baseline's name goes on over commas until the next metric."""
    names: list[str] = []
    for part in _names([text]) if '"' in text else text.split(","):
        try:
            named_metric(part)
        except ValueError:
            if names and names[-1].strip().lower().startswith("rmae:"):
                part = f"{names.pop()},{part}"
        names.append(part)
    return names


def _conditions(texts: Sequence[str]) -> dict[str, tuple[str, ...]]:
    conditions: dict[str, tuple[str, ...]] = {}
    for text in texts:
        column, equals, value = text.partition("=")
        if not (equals and column.strip()):
            raise click.UsageError(f"--where must be COLUMN=VALUE, not {text!r}")
        conditions[column.strip()] = (*conditions.get(column.strip(), ()), value)
    return conditions


def _check_outputs(outputs: Outputs) -> None:
    """Now, and not after a long run."""
    if outputs.trace and outputs.trace.suffix.lower() not in SUFFIXES:
        raise click.UsageError(f"--trace must name a {' or '.join(SUFFIXES)} file")
    if outputs.html:
        require("plotly", "--html", extra="dashboard")


def check_destinations(destinations: Iterable[Path | None], logs: Iterable[Path]) -> None:
    """Refuse to write into a missing folder, over a log, or twice to one file."""
    taken = {log.resolve() for log in logs}
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise click.UsageError(f"{str(path)!r} is a log or another output; not overwriting it")
        if not path.resolve().parent.is_dir():
            raise click.UsageError(f"cannot write {str(path)!r}: its folder does not exist")
        taken.add(path.resolve())
