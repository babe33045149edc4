"""The rules that choose a window. The arithmetic of each is a file in `_kernels/rules`."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from typing import Any, NamedTuple, TypeVar

from .checks import Message, OptionError, proportion, real_number, whole_number


class Rule:
    """A frozen dataclass of options, which `Registration` ties to its kernel."""


Kind = TypeVar("Kind", bound=type[Rule])
REGISTERED: dict[type[Any], "Registration"] = {}


class Registration(NamedTuple):
    """A decorator that makes a rule known to the engine, to saving and to `--rule`."""

    kernel: str  # the name of its file, and its name in `--rule`
    limit: Callable[[Any], int | None] = lambda rule: None  # the most periods that it looks back
    options: Callable[[Any], tuple[float, ...]] = lambda rule: ()  # for the header

    def __call__(self, kind: Kind) -> Kind:
        REGISTERED[kind] = self
        return kind


@Registration("default")
@dataclass(frozen=True)
class DefaultRule(Rule):
    """The rule that `rule=None` means. It has nothing to tune, and its memory grows as log t.

    It may improve between releases, and a saved monitor takes the improvements.

    >>> import stream_assess as sa
    >>> round(sa.assess([0.0, 1.0] * 200 + [5.0, 6.0] * 200, rule=sa.DefaultRule()).value, 1)
    5.5
    """


@Registration("paper", lambda rule: rule.max_window, lambda rule: (rule.delta, rule.bound))
@dataclass(frozen=True, kw_only=True)
class PaperRule(Rule):
    """The adaptive rolling window of Han, Huang and Wang (ICML 2024), exactly.

    `delta` is the confidence parameter δ and `bound` is M, the range of the loss. Every period is
    kept, or the last `max_window`.

    >>> import stream_assess as sa
    >>> estimate = sa.assess([9, 8, 9, 8, 1, 2, 1, 2], sizes=2, rule=sa.PaperRule())
    >>> estimate.value, estimate.window
    (1.5, 2)
    """

    delta: float = 0.1
    bound: float = 0.0
    max_window: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", proportion("delta", self.delta))
        object.__setattr__(self, "bound", real_number("bound", self.bound, least=0))
        if self.max_window is not None:
            object.__setattr__(self, "max_window", whole_number("max_window", self.max_window))


@Registration("fixed", lambda rule: rule.k, lambda rule: (PaperRule.delta, PaperRule.bound))
@dataclass(frozen=True)
class FixedWindow(Rule):
    """The mean of the last `k` periods: the paper's baseline A_k.

    With None it is that of all samples, in any order and in constant memory, as for a test set.

    >>> import stream_assess as sa
    >>> sa.assess([9, 1, 2], rule=sa.FixedWindow(2)).value
    1.5
    """

    k: int | None

    def __post_init__(self) -> None:
        if self.k is not None:
            object.__setattr__(self, "k", whole_number("k", self.k))


def registration_of(rule: Rule) -> Registration:
    return next(REGISTERED[kind] for kind in type(rule).__mro__ if kind in REGISTERED)


def _needed(rule: Any) -> list[str]:
    return [field.name for field in fields(rule) if field.default is MISSING]


def _spellings() -> dict[str, type[Rule]]:
    """Each rule as `--rule` takes it: its name, then the options that it cannot do without."""
    return {
        ":".join([registration.kernel, *map(str.upper, _needed(kind))]): kind
        for kind, registration in REGISTERED.items()
    }


def rule_choices() -> str:
    return " or ".join(", ".join([*_spellings(), "all"]).rsplit(", ", 1))


def spelling_of(rule: Rule) -> str:
    """What `parse_rule` would have read it from."""
    if rule == FixedWindow(None):
        return "all"
    return ":".join([registration_of(rule).kernel, *(str(vars(rule)[n]) for n in _needed(rule))])


def parse_rule(text: str) -> Rule:
    name, *numbers = text.strip().lower().split(":")
    if name == "all" and not numbers:
        return FixedWindow(None)
    for spelling, kind in _spellings().items():
        fits = spelling.split(":")[0] == name and spelling.count(":") == len(numbers)
        if fits and all(number.isdecimal() and int(number) > 0 for number in numbers):
            return kind(*map(int, numbers))
    raise OptionError(Message("{rule} must be {} with K above 0, not {!r}", rule_choices(), text))


def as_rule(rule: object) -> Rule:
    if rule is None:
        return DefaultRule()
    if isinstance(rule, Rule):
        return rule
    raise TypeError(f"rule must be DefaultRule(), PaperRule() or FixedWindow(k), not {rule!r}")
