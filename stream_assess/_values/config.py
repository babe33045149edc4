"""The options of a monitor, whichever way they come in."""

import datetime as dt
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from .checks import Message, real_number, whole_number
from .names import Name, position_of
from .rules import DefaultRule, Rule, as_rule, parse_rule
from .times import Clock, Period, as_clock

DEFAULT_BUDGET = 2**30
MOST_LIMITS = 32


@dataclass(frozen=True, kw_only=True)
class MonitorConfig:
    """Checked when it is made. `Monitor` says what each option means.

    A new option is a field here, which `new_core` reads. Every way in passes it on by name, so it
    needs only a keyword in the signatures that offer it, and a flag.
    """

    period: Period = 1
    rule: Rule = DefaultRule()  # noqa: RUF009  (it is frozen)
    timezone: str | dt.tzinfo = "UTC"
    higher_is_better: bool | None = None  # None leaves it to the metric; for losses it is False
    champion: Name | None = None
    incumbent: bool | None = None  # without a champion, whether the first model is deployed
    margin: float = 0.0
    tolerance: float | None = None
    limits: Any = ()  # a mapping of names to their worst acceptable values, kept as pairs
    horizon: int | None = None
    memory_budget: int = DEFAULT_BUDGET

    def __post_init__(self) -> None:
        store = functools.partial(object.__setattr__, self)
        store("rule", as_rule(self.rule))
        store("period", self.clock.period)  # one spelling, so that equal configs compare equal
        store("timezone", self.clock.zone)
        store("margin", real_number("margin", self.margin, least=0))
        store("memory_budget", whole_number("memory_budget", self.memory_budget))
        if self.champion is not None and self.incumbent is not None and not self.incumbent:
            raise ValueError("champion names the deployed model, so leave out incumbent=False")
        if self.tolerance is not None:
            store("tolerance", real_number("tolerance", self.tolerance))
        store("limits", _as_limits(self.limits))
        if self.horizon is not None:
            store("horizon", whole_number("horizon", self.horizon))

    def deployed_among(self, names: Sequence[Name]) -> Name | None:
        if self.champion is None:
            return names[0] if self.incumbent else None
        return names[position_of(self.champion, {name: at for at, name in enumerate(names)})]

    @functools.cached_property
    def clock(self) -> Clock:
        return as_clock(self.period, self.timezone)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From those of `options` that are its fields, such as a function's `locals()`."""
        return cls(**{f.name: options[f.name] for f in fields(cls) if f.name in options})

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """As `of`, but the period and the rule may be as on a command line: "500", "fixed:7"."""
        period, rule, parsed = options.get("period"), options.get("rule"), dict(options)
        if isinstance(period, str) and period.strip().isdecimal():
            parsed["period"] = int(period)
        if isinstance(rule, str):
            parsed["rule"] = parse_rule(rule)
        return cls.of(parsed)


def _as_limits(limits: Any) -> tuple[tuple[str, float], ...]:
    try:
        pairs = dict(limits or ())
    except (TypeError, ValueError):
        example = "{'cost': 0.002}"
        raise TypeError(
            f"limits must map names to numbers, as in {example}, not {limits!r}"
        ) from None
    if len(pairs) > MOST_LIMITS or not all(isinstance(name, str) and name for name in pairs):
        raise ValueError(f"there may be up to {MOST_LIMITS} limits, each named by text")
    return tuple((name, real_number(f"the limit on {name}", pairs[name])) for name in pairs)


OPTIONS = tuple(field.name for field in fields(MonitorConfig))


class OverBudgetError(ValueError):
    """A change was refused, for want of room, before any of it was made."""


def over_budget(cause_and_remedy: str) -> OverBudgetError:
    return OverBudgetError(Message("{} or raise {memory_budget}", cause_and_remedy))
