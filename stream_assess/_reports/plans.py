"""Flags or keywords, as what to read and how to assess it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._values.checks import OptionError, real_number, whole_number
from .._values.rules import Rule, as_rule, parse_rule
from .._values.times import MICROSECOND, Period, as_clock, as_zone
from ..logs._assessment import Settings
from ..logs._request import Request, as_request
from ..logs._traces import SUFFIXES


def planned(options: Mapping[str, Any]) -> tuple[Request, Settings]:
    """Check the options now, and not after a long run."""
    zone, period = as_zone(options["timezone"]), options["period"]
    tolerance, champion = options["tolerance"], options["champion"]
    period = None if period is None else spelt_period(period)
    rule = spelt_rule(options["rule"])
    request = as_request(options, zone, needs_dates=as_clock(period, zone).timed)
    if options["higher_is_better"] and request.loss_name:
        raise OptionError("--higher-is-better is for scores; it cannot go with a loss")
    if options["higher_is_better"] and request.metric:
        raise OptionError("each --metric knows its direction; leave out --higher-is-better")
    if options["trace"] and Path(options["trace"]).suffix.lower() not in SUFFIXES:
        raise OptionError(f"--trace must name a {' or '.join(SUFFIXES)} file")
    return request, Settings(
        period=(MICROSECOND if request.time else 1) if period is None else period,
        rule=rule,
        zone=zone,
        scorer=request.metric_scorer,
        higher_is_better=bool(options["higher_is_better"]),
        champion=None if champion is None else str(champion),
        margin=real_number("margin", options["margin"], least=0),
        tolerance=None if tolerance is None else real_number("tolerance", tolerance),
        horizon=whole_number("horizon", options["horizon"]),
        memory_budget=whole_number("memory_budget", options["memory_budget"]),
    )


def spelt_period(given: Period) -> Period:
    return int(given) if isinstance(given, str) and given.strip().isdecimal() else given


def spelt_rule(text: str | Rule | None) -> Rule:
    return parse_rule(text) if isinstance(text, str) else as_rule(text)


def check_destinations(destinations: Iterable[Path | None], logs: Iterable[Path]) -> None:
    """Refuse to write into a missing folder, over a log, or twice to one file."""
    taken = {log.resolve() for log in logs}
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise OptionError(f"{str(path)!r} is a log or another output; not overwriting it")
        if not path.resolve().parent.is_dir():
            raise OptionError(f"cannot write {str(path)!r}: its folder does not exist")
        taken.add(path.resolve())
