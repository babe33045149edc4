"""What one metric keeps beside its engine's state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._kernels.layout import NO_TIME, UNLIMITED, Floats, Integers, Records, State
from .cell_sums import NO_SUMS, CellSums, Totals, regrouped, with_samples
from .formulas import Cases, Metric, stack_terms
from .tangents import NO_TANGENT, Tangent

ENOUGH_SUPPORT = 15  # such as positives, for a tangent to be trusted
MOST_FRESH = 8192  # samples that may wait to be folded in
_SCORES_KEPT, _SCORES_KEPT_EXACTLY = 128, 2048  # for each block


class Fresh(NamedTuple):
    """Samples as they came."""

    keys: Integers
    labels: Floats
    predictions: Floats  # models by samples
    weights: Floats  # likewise; 0 where unscored


class Gauge(NamedTuple):
    """It is replaced, never changed, so that an interrupt leaves the old one or the new."""

    metric: Metric
    threshold: float | None  # None unless predictions are scores
    baseline: int | None
    sums: tuple[CellSums, ...]  # by model
    tangents: tuple[Tangent, ...]
    fresh: tuple[Fresh, ...] = ()  # not yet in `sums`
    waiting: int = 0  # samples in those
    grouped: int = 0  # entries, when they were last regrouped
    origin: float | None = None
    floor: int = NO_TIME  # the key of the last upheaval; tangents from before it do not hold

    def rearranged(self, origins: list[int]) -> "Gauge":
        """For models that were at `origins`, or −1 if new."""
        gauge = _folded(self)
        sums, tangents = (*gauge.sums, NO_SUMS), (*gauge.tangents, NO_TANGENT)
        return gauge._replace(
            baseline=None if self.baseline is None else origins.index(self.baseline),
            sums=tuple(sums[origin] for origin in origins),
            tangents=tuple(tangents[origin] for origin in origins),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for part in (*self.sums, *self.fresh) for array in part)


def terms_of(gauge: Gauge, samples: Fresh) -> Floats:
    _, y, scores, weights = samples
    guess = scores if gauge.threshold is None else (scores >= gauge.threshold).astype(float)
    baseline = y
    if gauge.baseline is not None:
        baseline = np.where(weights[gauge.baseline] > 0, abs(scores[gauge.baseline] - y), np.nan)
    cases = Cases(y, guess, scores, baseline, gauge.origin or 0.0, gauge.threshold == 0)
    return stack_terms(gauge.metric.terms(cases), scores.shape)


def joined_samples(parts: Sequence[Fresh]) -> Fresh:
    return Fresh(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


@np.errstate(all="ignore")
def _added(gauge: Gauge, sums: Sequence[CellSums], samples: Fresh) -> tuple[CellSums, ...]:
    return with_samples(sums, terms_of(gauge, samples), samples.keys, samples.weights)


def totals_of(gauge: Gauge, samples: Fresh, models: int) -> list[Totals]:
    """Of these samples alone, for the first few models."""
    entries = _added(gauge, [NO_SUMS] * models, samples)
    return [each.between(-UNLIMITED, UNLIMITED) for each in entries]


def _folded(gauge: Gauge) -> Gauge:
    if not gauge.fresh:
        return gauge
    sums = _added(gauge, gauge.sums, joined_samples(gauge.fresh))
    return gauge._replace(sums=sums, fresh=(), waiting=0)


def blocks_in_view(state: State) -> Records:
    blocks, limit = state.header[["blocks", "limit"]].item()
    return state.blocks[max(blocks - limit, 0) : blocks]


def tidied(gauge: Gauge, state: State, aside: list[int]) -> Gauge:
    """With fresh samples folded in and, whenever the entries have doubled, regrouped."""
    gauge, header = _folded(gauge), state.header[0]
    if sum(len(sums.keys) for sums in gauge.sums) < 2 * gauge.grouped + 64 * len(gauge.sums):
        return gauge
    blocks, most = blocks_in_view(state), 0
    if gauge.metric.cells == "scores":
        most = _SCORES_KEPT if header["pooled"] else _SCORES_KEPT_EXACTLY
    # A late row that is still on the stage may be about to begin a block.
    staged = header["stage_key"]
    covered = ((blocks["first_key"] <= staged) & (staged <= blocks["last_key"])).any()
    unclosed = [header["open_key"], *aside, *([] if covered else [staged])]
    first_keys = np.union1d(blocks["first_key"], unclosed)
    kept = []
    for sums in gauge.sums:
        in_view = (sums.keys >= first_keys[0]) & (sums.keys <= header["open_key"])
        for key in aside:
            in_view |= sums.keys == key
        kept.append(regrouped(sums.where(in_view), first_keys, most))
    return gauge._replace(sums=tuple(kept), grouped=sum(len(sums.keys) for sums in kept))
