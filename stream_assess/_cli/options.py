"""The options that commands share."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import click

from .._reports.plans import planned
from .._scoring.metrics.samples import OTHER_MODELS, Threshold
from .._values.checks import require
from .._values.config import DEFAULT_BUDGET, MonitorConfig
from .._values.rules import rule_choices
from ..logs._cells.numbers import parse_number
from ..logs._request import DATE_ORDERS, DECIMAL_MARKS, Request, listed_names
from .messages import plain_messages
from .serving import with_all

OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


class Outputs(NamedTuple):
    as_json: bool
    trace: Path | None
    html: Path | None


def _option(flag: str, metavar: str, help: str, **settings: Any) -> Any:
    return click.option(flag, metavar=metavar, help=help, **settings)


def _flag(flag: str, help: str, *name: str) -> Any:
    return click.option(flag, *name, is_flag=True, help=help)


def _named_numbers(texts: Sequence[str], form: str, *, bare: bool = False) -> dict[str, float]:
    """From NAME=VALUE; a `bare` value has the empty name."""
    numbers: dict[str, float] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if name in numbers:
            raise click.BadParameter(f"{name or 'it'} has two values")
        number = parse_number(value, ".")
        if not (name or bare) or number is None or not math.isfinite(number) or "," in value:
            raise click.BadParameter(f"it must be {form}, not {text!r}")
        numbers[name] = number
    return numbers


def _limits(_context: object, _option: object, texts: Sequence[str]) -> dict[str, float]:
    return _named_numbers(texts, "NAME=VALUE, as in cost=0.002")


def _threshold(_context: object, _option: object, texts: Sequence[str]) -> Threshold | None:
    cuts = _named_numbers(texts, "a finite number, or MODEL=X as in new=0", bare=True)
    return cuts if cuts.keys() - {OTHER_MODELS} else cuts.get(OTHER_MODELS)


_OF_METRICS = (
    _option(
        "--metric",
        "NAME,...",
        "In place of a loss: accuracy, precision, recall, f1, fbeta:B, balanced_accuracy, mcc, "
        "roc_auc, average_precision, calibration, macro_f1, mae, rmse, mape, smape, wape, mase, "
        "rmsse, r2 or rmae:MODEL. The first decides; the others are shown. May be repeated.",
        multiple=True,
    ),
    _option(
        "--threshold",
        "[MODEL=]X",
        "For --metric: the least score that is flagged as positive; 0 for logits. May be "
        "repeated, to give models their own. [0.5]",
        multiple=True,
        callback=_threshold,
    ),
    _option("--positive", "CLASS", "For --metric: the positive class, unless it is 1 or true."),
)
_OF_MONITORS = (
    _option("--rule", "RULE", f"{rule_choices()}.", default="default"),
    _option("--timezone", "ZONE", "Of periods, and of times without one. [UTC]", default="UTC"),
    _flag("--higher-is-better", "The values are scores, such as accuracy."),
    _option("--champion", "MODEL", "The model deployed at the start. Default: none is."),
    _option("--margin", "X", "How much better a new champion must be.", default=0.0),
    _option(
        "--tolerance", "X", "Report models whose loss or metric is worse than this.", type=float
    ),
    click.option(
        "--limit",
        "limits",
        metavar="NAME=VALUE",
        help="Bar the models whose mean of a further measure, such as cost, is clearly above "
        "this, or whose further metric is worse. May be repeated.",
        multiple=True,
        callback=_limits,
    ),
    _option(
        "--memory-budget",
        "MIB",
        f"The most that the monitor and its segments may take. [{DEFAULT_BUDGET >> 20}]",
        type=click.IntRange(1, 2**40),
        default=DEFAULT_BUDGET >> 20,
    ),
)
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
        "squared (the default with --target), absolute, zero-one, log, brier, pinball:Q or "
        "quantile. Given without --target, it makes the values errors: prediction minus truth.",
    ),
    *_OF_METRICS,
    _option(
        "--classes",
        "A,B,...",
        "Every class, in the order of lists of probabilities.",
        multiple=True,
    ),
    _option(
        "--period",
        "PERIOD",
        "A number of samples, or a duration such as 15min, 1h, 1d, 1w or 1mo. "
        "Default: each distinct time, or each row; a report on thousands takes a round period.",
    ),
    _option(
        "--by",
        "COLUMN",
        "Also answer for each value of this column. Repeat it for combinations.",
        multiple=True,
    ),
    _option("--where", "COLUMN=VALUE", "Keep only such rows. May be repeated.", multiple=True),
    _option("--weight", "COLUMN", "Each sample's weight."),
    _option(
        "--unit",
        "COLUMN",
        "Samples that share a value here, such as a user, are not independent. Default: the "
        "column by which traffic was split, if one shows; 'none' for no unit.",
    ),
    _option("--model-column", "COLUMN", "For a long log: the column that names the model."),
    _option("--value-column", "COLUMN", "For a long log: the column of predictions or losses."),
    _option(
        "--id-columns",
        "A,B,...",
        "For a long log: the columns that, with the time, identify a sample.",
        multiple=True,
    ),
    _flag("--unique-ids", "The ids alone identify a sample, whose rows may differ in time."),
    *_OF_MONITORS,
    _option(
        "--horizon",
        "PERIODS",
        "How far ahead of its newest labels a choice is served. Default: 1, or in a report "
        "as far as the columns ds and cutoff show.",
        type=click.IntRange(1, 10**9),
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
)


def log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options, and pass the command `request`, `config` and `outputs`."""

    shared = {
        *Outputs._fields,
        *(f.name for kind in (Request, MonitorConfig) for f in fields(kind)),
    }

    @functools.wraps(command)
    def with_options(**options: Any) -> None:
        with plain_messages():
            for name in options.keys() & {"models", "id_columns", "missing", "on", "classes"}:
                options[name] = listed_names(options[name]) if options[name] else None
            for name in options.keys() & {"labels", "history"}:
                options[name] = options[name] or None
            options["where"] = _conditions(options["where"])
            options["memory_budget"] <<= 20
            request, config = planned(options)
            outputs = Outputs(*(options[name] for name in Outputs._fields))
            if outputs.html:
                require("plotly", "--html", extra="dashboard")
            own = {name: options[name] for name in options.keys() - shared}
            command(request=request, config=config, outputs=outputs, **own)

    return with_all(_OPTIONS, with_options)


def monitor_options(command: Callable[..., None]) -> Callable[..., None]:
    return with_all((*_OF_METRICS, *_OF_MONITORS), command)


def _conditions(texts: Sequence[str]) -> dict[str, tuple[str, ...]]:
    conditions: dict[str, tuple[str, ...]] = {}
    for text in texts:
        column, equals, value = text.partition("=")
        if not (equals and column.strip()):
            raise click.UsageError(f"--where must be COLUMN=VALUE, not {text!r}")
        conditions[column.strip()] = (*conditions.get(column.strip(), ()), value)
    return conditions
