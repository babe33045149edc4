"""What one metric keeps beside its engine's state."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..._kernels.layout import Floats, Integers, Records
from ..._kernels.state import MOST_WINDOWS, State
from .cell_sums import NO_SUMS, CellSums, regrouped, with_samples
from .formulas import Cases, Metric, stack_terms
from .influence import (
    ENOUGH_SUPPORT,
    NO_INFLUENCE,
    RARE_CLASS,
    Influence,
    influence_at,
    sample_values,
)

MOST_FRESH = 8192  # samples that may wait to be folded in
_DILUTED = 4.0  # times as steep as they should be, for slopes to be replaced
_SCORES_KEPT, _SCORES_KEPT_EXACTLY = 256, 2048  # for each block


class Fresh(NamedTuple):
    """Samples as they came."""

    keys: Integers
    labels: Floats
    predictions: Floats  # models by samples
    weights: Floats  # likewise; 0 where unscored


class MetricState(NamedTuple):
    """It is replaced, never changed, so that an interrupt leaves the old one or the new."""

    metric: Metric
    threshold: Floats | None  # by model, as a column; None unless predictions are scores
    baseline: int | None
    sums: tuple[CellSums, ...]  # by model
    influences: tuple[Influence, ...]
    fresh: tuple[Fresh, ...] = ()  # not yet in `sums`
    waiting: int = 0  # samples in those
    grouped: int = 0  # entries, when they were last regrouped
    origin: float | None = None

    def rearranged(self, origins: list[int], threshold: Floats | None) -> "MetricState":
        """For models that were at `origins`, or −1 if new."""
        metric_state = folded(self)
        sums, influences = (*metric_state.sums, NO_SUMS), (*metric_state.influences, NO_INFLUENCE)
        return metric_state._replace(
            threshold=threshold,
            baseline=None if self.baseline is None else origins.index(self.baseline),
            sums=tuple(sums[origin] for origin in origins),
            influences=tuple(influences[origin] for origin in origins),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for part in (*self.sums, *self.fresh) for array in part)


def terms_of(metric_state: MetricState, samples: Fresh) -> Floats:
    metric, threshold, model = metric_state[:3]
    _, y, scores, weights = samples
    guess = scores if threshold is None else (scores >= threshold).astype(float)
    baseline = y if model is None else np.where(weights[model] > 0, abs(scores[model] - y), np.nan)
    cases = Cases(y, guess, scores, baseline, metric_state.origin or 0.0, threshold == 0)
    return stack_terms(metric.terms(cases), scores.shape)


def joined_samples(parts: Sequence[Fresh]) -> Fresh:
    return Fresh(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


@np.errstate(all="ignore")
def folded(metric_state: MetricState) -> MetricState:
    if not metric_state.fresh:
        return metric_state
    new = joined_samples(metric_state.fresh)
    sums = with_samples(metric_state.sums, terms_of(metric_state, new), new.keys, new.weights)
    return metric_state._replace(sums=sums, fresh=(), waiting=0)


def redated(metric_state: MetricState, key: int, unclosed: int, aside: list[int]) -> MetricState:
    """Closed periods from `key` on count as having just passed, as the engine's blocks do."""
    metric_state, sums = folded(metric_state), []
    for each in metric_state.sums:
        closed = (each.keys < unclosed) & ~np.isin(each.keys, aside)
        sums.append(each._replace(keys=np.where(closed, each.keys.clip(max=key - 1), each.keys)))
    influences = (each._replace(since=min(each.since, key - 1)) for each in metric_state.influences)
    return metric_state._replace(sums=tuple(sums), influences=tuple(influences))


def blocks_in_view(state: State) -> Records:
    blocks, limit = state.header[["blocks", "limit"]].item()
    return state.blocks[max(blocks - limit, 0) : blocks]


def tidied(metric_state: MetricState, state: State, aside: list[int]) -> MetricState:
    """With fresh samples folded in and, whenever the entries have doubled, regrouped."""
    metric_state, header = folded(metric_state), state.header[0]
    entries = sum(len(sums.keys) for sums in metric_state.sums)
    if entries < 2 * metric_state.grouped + 64 * len(metric_state.sums):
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


@np.errstate(all="ignore")
def translated(
    metric_state: MetricState, state: State, aside: list[int]
) -> tuple[MetricState, Floats]:
    """Take in the staged rows, and give their values, models by samples."""
    header, metric = state.header[0], metric_state.metric
    rows, key = int(header["staged"]), int(header["stage_key"])
    predictions, weights = state.stage[:, :-1, :rows].copy()
    samples = Fresh(np.full(rows, key), state.labels[:rows].copy(), predictions, weights)
    if metric_state.origin is None:
        metric_state = metric_state._replace(origin=float(np.median(samples.labels)))
    fresh, waiting = (*metric_state.fresh, samples), metric_state.waiting + rows
    metric_state = metric_state._replace(fresh=fresh, waiting=waiting)
    influences, terms = list(metric_state.influences), terms_of(metric_state, samples)
    values = sample_values(metric, influences, terms)
    if waiting >= MOST_FRESH:
        metric_state = tidied(metric_state, state, aside)
    if metric.is_mean:
        return metric_state, values
    # Slopes that rest on little, or on other times, give wild values, so let these rows have a say.
    young = rows >= ENOUGH_SUPPORT and any(
        each.support < ENOUGH_SUPPORT or each.samples < 2 * rows for each in influences
    )
    if not young and not _are_wild(metric, influences, values, weights):
        return metric_state, values
    metric_state, last_key = tidied(metric_state, state, aside), header["open_key"]
    starts = [key, *blocks_in_view(state)["first_key"][::-1][:MOST_WINDOWS].tolist()]
    for model, sums in enumerate(metric_state.sums):
        if young:
            since = influences[model].since
            influences[model] = influence_at(metric, sums.between(since, last_key), since)
        recent = (influence_at(metric, sums.between(since, last_key), since) for since in starts)
        influences[model] = _undiluted(influences[model], recent)
    values = sample_values(metric, influences, terms)
    return metric_state._replace(influences=tuple(influences)), values


def _are_wild(metric: Metric, influences: list[Influence], values: Floats, weights: Floats) -> bool:
    """Influences are, on average, about as large as the metric's distance from its bounds."""
    if metric.shares_window:  # slopes from across a jump in the labels would hide that jump
        return False
    centres = np.array([each.value for each in influences])
    usual = np.minimum(centres - metric.least, metric.most - centres)
    total = np.vecdot(abs(values - centres[:, None]), weights > 0)
    return bool((total > _DILUTED * usual * max(values.shape[1], ENOUGH_SUPPORT)).any())


def _undiluted(influence: Influence, recent: Iterable[Influence]) -> Influence:
    """The first of ever longer windows whose slopes are far gentler, as when positives return."""
    steepest = abs(influence.slopes).max()
    for each in recent:
        if each.support >= RARE_CLASS and _DILUTED * abs(each.slopes).max() < steepest:
            return each
        if each.support >= ENOUGH_SUPPORT:
            break
    return influence
