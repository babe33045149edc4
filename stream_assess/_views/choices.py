"""What following each choice would have cost, with a blend among them, for text and for pages."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.layout import Floats, Integers
from .._monitors.following import Cost, Costs
from .._values.names import counted, number, printable
from .._values.results import Snapshot, quantity_of
from .text import ranked


class Blended(NamedTuple):
    """A blend's weights after some closes, of which the last is the newest, and what it cost."""

    models: tuple[str, ...]
    period: Integers
    time: NDArray[np.datetime64]
    weights: Floats  # closes by models
    cost: Cost

    @property
    def heaviest_first(self) -> list[int]:
        """The models, by their final weight and then by their mean one."""
        order: list[int] = np.lexsort([-self.weights.mean(axis=0), -self.weights[-1]]).tolist()
        return order


class Comparison(NamedTuple):
    title: str
    rows: list[list[str]]  # a choice, its mean loss, and its share of the samples unless it is all


def comparison(
    costs: Costs | None, blend: Blended | None, snapshot: Snapshot, horizon: int
) -> Comparison | None:
    """None if there was nothing to choose among, or no period in which to serve a choice."""
    if not costs or snapshot.periods <= horizon or len(snapshot.models) < 2:
        return None
    choices = [("the blend", blend.cost)] if blend else []
    choices += [("the best model", costs.best), ("the champion", costs.champion)]
    choices += [(f"fixed window of {k}", cost) for k, cost in costs.windows.items()]
    choices += [(f"always {printable(name)}", costs.models[name]) for name in ranked(snapshot)]
    ahead = "a period" if horizon == 1 else counted(horizon, "period")
    return Comparison(
        f"Mean {quantity_of(snapshot)} of following each choice, made {ahead} ahead",
        [[label, number(cost.loss), _coverage(cost)] for label, cost in choices],
    )


def _coverage(cost: Cost) -> str:
    """Means over different samples cannot be compared, so say when some are missing."""
    whole = math.isclose(cost.coverage, 1)
    return "" if whole else f"on {math.floor(cost.coverage * 1000) / 10:g}% of the samples"
