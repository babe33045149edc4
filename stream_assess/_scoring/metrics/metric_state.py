"""What one metric keeps beside its engine's state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._kernels.layout import NO_TIME, UNLIMITED, Floats, Integers, Records
from ..._kernels.state import State
from .cell_sums import NO_SUMS, CellSums, Totals, regrouped, with_samples
from .formulas import Cases, Metric, stack_terms
from .influence import NO_INFLUENCE, Influence

ENOUGH_SUPPORT = 15  # such as positives, for an influence function to be trusted
MOST_FRESH = 8192  # samples that may wait to be folded in
_SCORES_KEPT, _SCORES_KEPT_EXACTLY = 128, 2048  # for each block


class Fresh(NamedTuple):
    """Samples as they came."""

    keys: Integers
    labels: Floats
    predictions: Floats  # models by samples
    weights: Floats  # likewise; 0 where unscored


class MetricState(NamedTuple):
    """It is replaced, never changed, so that an interrupt leaves the old one or the new."""

    metric: Metric
    threshold: float | None  # None unless predictions are scores
    baseline: int | None
    sums: tuple[CellSums, ...]  # by model
    influences: tuple[Influence, ...]
    fresh: tuple[Fresh, ...] = ()  # not yet in `sums`
    waiting: int = 0  # samples in those
    grouped: int = 0  # entries, when they were last regrouped
    origin: float | None = None
    floor: int = (
        NO_TIME  # the key of the last upheaval; influence functions from before it do not hold
    )

    def rearranged(self, origins: list[int]) -> "MetricState":
        """For models that were at `origins`, or −1 if new."""
        metric_state = _folded(self)
        sums, influences = (*metric_state.sums, NO_SUMS), (*metric_state.influences, NO_INFLUENCE)
        return metric_state._replace(
            baseline=None if self.baseline is None else origins.index(self.baseline),
            sums=tuple(sums[origin] for origin in origins),
            influences=tuple(influences[origin] for origin in origins),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for part in (*self.sums, *self.fresh) for array in part)


def terms_of(metric_state: MetricState, samples: Fresh) -> Floats:
    _, y, scores, weights = samples
    guess = (
        scores
        if metric_state.threshold is None
        else (scores >= metric_state.threshold).astype(float)
    )
    baseline = y
    if metric_state.baseline is not None:
        baseline = np.where(
            weights[metric_state.baseline] > 0, abs(scores[metric_state.baseline] - y), np.nan
        )
    cases = Cases(
        y, guess, scores, baseline, metric_state.origin or 0.0, metric_state.threshold == 0
    )
    return stack_terms(metric_state.metric.terms(cases), scores.shape)


def joined_samples(parts: Sequence[Fresh]) -> Fresh:
    return Fresh(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


@np.errstate(all="ignore")
def _added(
    metric_state: MetricState, sums: Sequence[CellSums], samples: Fresh
) -> tuple[CellSums, ...]:
    return with_samples(sums, terms_of(metric_state, samples), samples.keys, samples.weights)


def totals_of(metric_state: MetricState, samples: Fresh, models: int) -> list[Totals]:
    """Of these samples alone, for the first few models."""
    entries = _added(metric_state, [NO_SUMS] * models, samples)
    return [each.between(-UNLIMITED, UNLIMITED) for each in entries]


def _folded(metric_state: MetricState) -> MetricState:
    if not metric_state.fresh:
        return metric_state
    sums = _added(metric_state, metric_state.sums, joined_samples(metric_state.fresh))
    return metric_state._replace(sums=sums, fresh=(), waiting=0)


def blocks_in_view(state: State) -> Records:
    blocks, limit = state.header[["blocks", "limit"]].item()
    return state.blocks[max(blocks - limit, 0) : blocks]


def tidied(metric_state: MetricState, state: State, aside: list[int]) -> MetricState:
    """With fresh samples folded in and, whenever the entries have doubled, regrouped."""
    metric_state, header = _folded(metric_state), state.header[0]
    if sum(len(sums.keys) for sums in metric_state.sums) < 2 * metric_state.grouped + 64 * len(
        metric_state.sums
    ):
        return metric_state
    blocks, most = blocks_in_view(state), 0
    if metric_state.metric.cells == "scores":
        most = _SCORES_KEPT if header["pooled"] else _SCORES_KEPT_EXACTLY
    # A late row that is still on the stage may be about to begin a block.
    staged = header["stage_key"]
    covered = ((blocks["first_key"] <= staged) & (staged <= blocks["last_key"])).any()
    unclosed = [header["open_key"], *aside, *([] if covered else [staged])]
    first_keys = np.union1d(blocks["first_key"], unclosed)
    kept = []
    for sums in metric_state.sums:
        in_view = (sums.keys >= first_keys[0]) & (sums.keys <= header["open_key"])
        for key in aside:
            in_view |= sums.keys == key
        kept.append(regrouped(sums.where(in_view), first_keys, most))
    return metric_state._replace(sums=tuple(kept), grouped=sum(len(sums.keys) for sums in kept))
