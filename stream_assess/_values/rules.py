"""The rules that choose a window. Their arithmetic is in the kernels."""

from dataclasses import dataclass
from typing import TypeAlias

from .checks import real_number, whole_number


@dataclass(frozen=True)
class DefaultRule:
    """The rule that `rule=None` means. It has nothing to tune, and its memory grows as log t.

    It may improve between releases; a saved monitor keeps the version it was made with.

    >>> import stream_assess as sa
    >>> round(sa.assess([0.0, 1.0] * 200 + [5.0, 6.0] * 200, rule=sa.DefaultRule()).value, 1)
    5.5
    """


@dataclass(frozen=True, kw_only=True)
class PaperRule:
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
        delta = real_number("delta", self.delta)
        if not 0 < delta < 1:
            raise ValueError(f"delta must lie between 0 and 1, not {delta}")
        object.__setattr__(self, "delta", delta)
        object.__setattr__(self, "bound", real_number("bound", self.bound, least=0))
        if self.max_window is not None:
            object.__setattr__(self, "max_window", whole_number("max_window", self.max_window))


@dataclass(frozen=True)
class FixedWindow:
    """The mean of the last `k` periods: the paper's baseline A_k.

    >>> import stream_assess as sa
    >>> sa.assess([9, 1, 2], rule=sa.FixedWindow(2)).value
    1.5
    """

    k: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole_number("k", self.k))


Rule: TypeAlias = DefaultRule | PaperRule | FixedWindow


def as_rule(rule: object) -> Rule:
    if rule is None:
        return DefaultRule()
    if isinstance(rule, Rule):
        return rule
    raise TypeError(f"rule must be DefaultRule(), PaperRule() or FixedWindow(k), not {rule!r}")
