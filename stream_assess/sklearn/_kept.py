"""The samples that a selector keeps, each with its period and its role."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._kernels.layout import Integers
from .._scoring.losses import is_missing
from ._features import stacked, take

Mask: TypeAlias = NDArray[np.bool_]


class KeptSamples(NamedTuple):
    X: Any
    y: NDArray[Any]
    period: Integers  # counted from 0, and never falling
    held_out: Mask

    @property
    def periods(self) -> int:
        return int(self.period[-1]) + 1

    def recent(self, periods: int | None) -> Mask:
        """Which rows belong to this many newest periods; None means all."""
        return self.period >= (self.periods - periods if periods else 0)

    def rows(self, mask: Mask) -> "KeptSamples":
        rows = np.flatnonzero(mask)
        return KeptSamples(take(self.X, rows), self.y[rows], self.period[rows], self.held_out[rows])

    def followed_by(self, newer: "KeptSamples") -> "KeptSamples":
        columns = (np.concatenate(pair) for pair in zip(self[1:], newer[1:], strict=True))
        return KeptSamples(stacked(self.X, newer.X), *columns)


def period_numbers(labels: Any, samples: int) -> Integers:
    """Each row's period, counted from 0 in the sorted order of the labels."""
    if labels is None:
        return np.zeros(samples, np.int64)
    labels = np.asarray(labels)
    if labels.shape != (samples,):
        raise ValueError(f"expected {samples} periods, one for each sample, not {labels.shape}")
    missing = list(map(is_missing, labels)) if labels.dtype == object else False
    if np.any(missing) or np.any(labels != labels):
        raise ValueError("periods must have no missing values")
    return np.unique(labels, return_inverse=True)[1]


def draw_held_out(period: Integers, share: float, seed: int | None) -> Mask:
    """Which rows validate: a share of each period, at random or, without a seed, its last."""
    held_out = np.zeros(len(period), np.bool_)
    for number, start, size in zip(
        *np.unique(period, return_index=True, return_counts=True), strict=True
    ):
        count = min(max(round(share * size), 1), size - 1)
        # A generator for each period, so that how periods are handed over makes no difference.
        order = (
            np.arange(size)
            if seed is None
            else np.random.default_rng([seed, number]).permutation(size)
        )
        held_out[start + order[size - count :]] = True
    return held_out
