"""What it would have cost to follow a monitor's advice."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.layout import Floats, Integers
from .._values.names import Name
from .._values.trace import Trace

FIXED_WINDOWS = (1, 4, 16, 64, 256)  # powers of two, which `_window_choices` reaches by doubling


class Cost(NamedTuple):
    loss: float  # the mean over the samples for which the model served had one
    coverage: float  # their share of all samples


class Costs(NamedTuple):
    """Of serving, in each period that allows it, a model that was chosen `horizon` before."""

    best: Cost
    champion: Cost
    windows: dict[int, Cost]  # the model with the best mean over so many periods
    models: dict[Name, Cost]
    by_segment: Cost | None = None  # each segment's own best model


def _window_choices(mean: Floats, weight: Floats, sign: int) -> list[Integers]:
    """For each fixed window, the model with the best mean over it after each period."""
    # Doubling, unlike a difference of running sums, lets no old spike spoil a later window.
    sums, span, choices = np.array([sign * np.nan_to_num(mean) * weight, weight]), 1, []
    for window in FIXED_WINDOWS:
        while span < window:
            sums[:, span:] = sums[:, span:] + sums[:, :-span]
            span *= 2
        means = np.divide(sums[0], sums[1], out=np.full(mean.shape, np.inf), where=sums[1] > 0)
        choices.append(means.argmin(axis=1))
    return choices


class Following:
    """Adds up `Costs` over a trace that comes some periods at a time.

    With `root`, the trace's means and the costs are roots of mean squares.
    """

    def __init__(
        self,
        models: tuple[Name, ...],
        horizon: int = 1,
        *,
        higher_is_better: bool = False,
        root: bool = False,
    ) -> None:
        self._power = 2 if root else 1
        self._models, self._horizon, self._sign = models, horizon, -1 if higher_is_better else 1
        self._mean, self._weight = np.zeros((2, 0, len(models)))  # of the last periods
        self._unserved = np.zeros((2 + len(FIXED_WINDOWS), 0), np.int64)  # the last choices
        self._totals = np.zeros((2 + len(FIXED_WINDOWS) + len(models), 2))
        self._all_weight = self._widest = 0.0  # of the periods served, and of all

    def add(self, trace: Trace) -> None:
        mean = np.concatenate([self._mean, trace.mean**self._power])
        weight = np.concatenate([self._weight, trace.weight])
        by_window = [each[len(self._mean) :] for each in _window_choices(mean, weight, self._sign)]
        choices = np.hstack([self._unserved, [trace.best, trace.champion, *by_window]])
        due, self._unserved = choices[:, : -self._horizon], choices[:, -self._horizon :]
        periods = np.arange(len(mean) - due.shape[1], len(mean))  # in which those are served
        for total, model in zip(self._totals, [*due, *range(len(self._models))], strict=True):
            served = periods, model
            total += np.nansum(mean[served] * weight[served]), weight[served].sum()
        self._all_weight += weight[periods].max(axis=1).sum()
        self._widest += trace.weight.max(axis=1).sum()
        self._mean, self._weight = mean[-max(FIXED_WINDOWS) :], weight[-max(FIXED_WINDOWS) :]

    def cost(self, total: float, weight: float, whole: float) -> Cost:
        """From the sums of what was served, and the weight of all that could have been."""
        if not weight:
            return Cost(math.nan, 0)
        return Cost(float(total / weight) ** (1 / self._power), float(weight / whole))

    def costs(self, total_weight: float | None = None) -> Costs:
        """Give the weight of all samples if there may be periods in which no model scored all."""
        whole = self._all_weight
        if total_weight and self._widest and not math.isclose(total_weight, self._widest):
            whole *= total_weight / self._widest
        best, champion, *others = (self.cost(a, b, whole) for a, b in self._totals.tolist())
        windows = dict(zip(FIXED_WINDOWS, others, strict=False))
        models = dict(zip(self._models, others[len(windows) :], strict=True))
        return Costs(best, champion, windows, models)
