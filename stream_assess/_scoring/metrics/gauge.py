"""What one metric keeps beside its engine's state, and the two errands that the kernels give it.

Before staged rows are summarised, `translated` turns their predictions into values. At a close,
`reviewed` works the metric out over the window that the rule has chosen for those values.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.layout import Floats, Integers, Records, State
from .cell_sums import COUNTED, NO_SUMS, CellSums, entries_of, regrouped, together
from .formulas import Cases, Metric, Term
from .tangents import NO_TANGENT, Tangent, evaluated, sample_values, support_of, tangent_at

ENOUGH_SUPPORT = 15  # such as positives, for a tangent to be trusted
_FORFEIT_SUPPORT = 100  # that a rival needs to replace a champion whose metric is undefined
_LEEWAY = 3.0  # standard errors that an estimate may move before its tangent is renewed
_STALE_SHARE = 0.5  # of a tangent's samples that may pass before it is renewed
_MOST_FRESH, _MOST_WHILE_SHAKY = 8192, 64  # samples, likewise
_SURPRISE, _SURPRISE_SHARE, _SURPRISE_SAMPLES = 4.0, 0.2, 20  # standard errors; of the scale
_DRY_PERIODS, _DRY_FLAGS = 18, 20  # that must both be missed, for a model to have stopped flagging
_UNSEEN = 3.0  # contrary samples that an interval allows for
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
        return sum(array.nbytes for sums in self.sums for array in sums)


def _terms(gauge: Gauge, samples: Fresh) -> list[Term]:
    _, y, scores, weights = samples
    guess = scores if gauge.threshold is None else (scores >= gauge.threshold).astype(float)
    baseline = y
    if gauge.baseline is not None:
        baseline = np.where(weights[gauge.baseline] > 0, abs(scores[gauge.baseline] - y), np.nan)
    return gauge.metric.terms(
        Cases(y, guess, scores, baseline, gauge.origin or 0.0, gauge.threshold == 0)
    )


def _folded(gauge: Gauge) -> Gauge:
    if not gauge.fresh:
        return gauge
    samples = Fresh(*(np.concatenate(part, axis=-1) for part in zip(*gauge.fresh, strict=True)))
    with np.errstate(all="ignore"):
        new = entries_of(_terms(gauge, samples), samples.keys, samples.weights)
    return gauge._replace(sums=tuple(map(together, gauge.sums, new)), fresh=(), waiting=0)


def _blocks_in_view(state: State) -> Records:
    blocks, limit = state.header[["blocks", "limit"]].item()
    return state.blocks[max(blocks - limit, 0) : blocks]


def _tidied(gauge: Gauge, state: State, aside: list[int]) -> Gauge:
    """With fresh samples folded in and, whenever the entries have doubled, regrouped."""
    gauge, header = _folded(gauge), state.header[0]
    if sum(len(sums.keys) for sums in gauge.sums) < 2 * gauge.grouped + 64 * len(gauge.sums):
        return gauge
    blocks, most = _blocks_in_view(state), None
    if gauge.metric.cells == "scores":
        most = _SCORES_KEPT if header["pooled"] else _SCORES_KEPT_EXACTLY
    # A late row that is still on the stage may be about to begin a block.
    staged = header["stage_key"]
    covered = ((blocks["first_key"] <= staged) & (staged <= blocks["last_key"])).any()
    unclosed = [header["open_key"], *aside, *([] if covered else [staged])]
    first_keys = np.union1d(blocks["first_key"], unclosed)
    tidied = []
    for sums in gauge.sums:
        in_view = (sums.keys >= first_keys[0]) & (sums.keys <= header["open_key"])
        tidied.append(regrouped(sums.where(in_view | np.isin(sums.keys, aside)), first_keys, most))
    return gauge._replace(sums=tuple(tidied), grouped=sum(len(sums.keys) for sums in tidied))


@np.errstate(all="ignore")
def translated(gauge: Gauge, state: State, aside: list[int]) -> tuple[Gauge, Floats]:
    """Take in the staged rows, and give their values, models by samples."""
    header = state.header[0]
    rows, key = int(header["staged"]), int(header["stage_key"])
    predictions, weights = state.stage[:, :-1, :rows].copy()
    samples = Fresh(np.full(rows, key), state.labels[:rows].copy(), predictions, weights)
    gauge = gauge._replace(
        fresh=(*gauge.fresh, samples),
        waiting=gauge.waiting + rows,
        origin=float(samples.labels[0]) if gauge.origin is None else gauge.origin,
    )
    metric, terms, tangents = gauge.metric, _terms(gauge, samples), list(gauge.tangents)
    values = sample_values(metric, tangents, terms)
    if gauge.waiting >= _MOST_FRESH:
        gauge = _tidied(gauge, state, aside)
    if rows < _SURPRISE_SAMPLES or metric.is_mean:
        return gauge, values * (weights > 0)
    # A tangent that rests on little, or on other times, would give these samples wild values.
    surprised, renewed = _surprised(metric, tangents, values, weights), False
    for model, tangent in enumerate(tangents):
        if surprised[model] or tangent.support < ENOUGH_SUPPORT or tangent.samples < 2 * rows:
            gauge, since = _tidied(gauge, state, aside), key if surprised[model] else tangent.since
            found = tangent_at(metric, gauge.sums[model].between(since, header["open_key"]), since)
            if found.support >= min(tangent.support, ENOUGH_SUPPORT):
                tangents[model], renewed = found, True
    if renewed:
        values = sample_values(metric, tangents, terms)
    return gauge._replace(tangents=tuple(tangents)), values * (weights > 0)


def _surprised(metric: Metric, tangents: list[Tangent], values: Floats, weights: Floats) -> Any:
    """For each model, whether its values lie so far from its tangent that it no longer holds."""
    centres = np.array([tangent.value for tangent in tangents])
    departures = (values - centres[:, None]) * weights
    total = np.abs(departures.sum(axis=1))
    scale = np.abs(centres) if math.isinf(metric.most) else np.maximum(np.abs(centres), 1)
    if not (far := total > _SURPRISE_SHARE * scale * weights.sum(axis=1)).any():
        return far
    return far & (total > _SURPRISE * np.sqrt((departures**2).sum(axis=1)))


@np.errstate(all="ignore")
def reviewed(gauge: Gauge, state: State, aside: list[int]) -> tuple[Gauge, Records]:
    """New tangents, and each model's MEASURE, in the middle of a close."""
    gauge, measures = _tidied(gauge, state, aside), np.zeros_like(state.measures)
    blocks = _blocks_in_view(state)[::-1]
    found = [
        _measure(gauge.metric, sums, state, model, blocks, measures[model])
        for model, sums in enumerate(gauge.sums)
    ]
    sums, tangents = zip(*found, strict=True)
    if gauge.metric.can_be_dodged and max(each.support for each in tangents) >= _FORFEIT_SUPPORT:
        measures["forfeit"] = np.isnan(measures["exact"])
    return gauge._replace(sums=sums, tangents=tangents), measures


def _measure(
    metric: Metric, sums: CellSums, state: State, model: int, blocks: Records, measure: Any
) -> tuple[CellSums, Tangent]:
    """Fill in one model's measure from blocks that are listed newest first."""
    header, series = state.header[0], model * (model + 3) // 2
    estimate, spans = state.series[series]["estimate"], blocks["periods"].cumsum()
    history = state.summaries[blocks["slot"], series]

    def newest(count: int) -> Any:
        return sums.between(
            blocks[min(count, len(blocks)) - 1]["first_key"], header["open_key"] - 1
        )

    used = int(spans.searchsorted(estimate["window"])) + 1
    totals = chosen = newest(used)
    while support_of(metric, totals) < ENOUGH_SUPPORT and used < len(blocks):
        used = min(int(spans.searchsorted(2 * spans[used - 1])) + 1, len(blocks))
        totals = newest(used)
    tangent = tangent_at(metric, totals, int(blocks[used - 1]["first_key"]))
    if metric.can_be_dodged and header["pooled"] and tangent.support:
        # Once it flags nothing its values never change, so the rule would keep the old metric.
        expected = history["count"].cumsum() * tangent.support / tangent.samples
        dry = max(spans.searchsorted(_DRY_PERIODS), expected.searchsorted(_DRY_FLAGS)) + 1
        if (recent := newest(int(dry))).size(COUNTED) and not support_of(metric, recent):
            sums = sums.where(sums.keys >= blocks[min(dry, len(blocks)) - 1]["first_key"])
            totals, tangent = recent, tangent_at(metric, recent, tangent.since)

    measure["seen"] = measure["level"] = estimate["value"]
    if header["pooled"]:  # the rule's window may be too short for the metric to mean anything
        chosen, weights = totals, history["weight"][:used]
        measure["level"] = weights @ history["mean"][:used] / weights.sum()
    same = chosen is totals and metric.cells != "classes"
    measure["exact"] = tangent.value if same else evaluated(metric, chosen)[0]
    measure["shaky"] = tangent.support < ENOUGH_SUPPORT and not metric.is_mean
    measure["leeway"] = _LEEWAY * estimate["noise"]
    if header["bounded"] and not metric.is_mean:
        measure["slack"] = _UNSEEN / max(support_of(metric, chosen), 1)
    most = _MOST_WHILE_SHAKY if measure["shaky"] else _MOST_FRESH
    measure["due"] = header["samples"] + min(_STALE_SHARE * tangent.samples, most)
    return sums, tangent
