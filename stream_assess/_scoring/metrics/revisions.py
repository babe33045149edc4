"""Replacing samples in a metric's sums, as when a label is corrected."""

from typing import Any

import numpy as np

from ..._engine.engine import Labelled
from ..._kernels.cells import COUNTED, WEIGHTED
from ..._kernels.layout import ROUNDING, Integers
from ..._kernels.state import State
from .cell_sums import NO_SUMS, CellSums, with_samples
from .formulas import Metric
from .influence import ENOUGH_SUPPORT, influence_at, sample_values
from .metric_state import Fresh, MetricState, folded, terms_of

_CANCELLED = 1e-6  # of a sum, that is too little of it to be left with all its digits


@np.errstate(all="ignore")
def revised(
    metric_state: MetricState,
    state: State,
    aside: list[int],
    keys: Integers,
    old: Labelled | None,
    new: Labelled,
) -> tuple[MetricState, set[int]]:
    """As `Engine.revise_metric`, with the new state too."""
    metric_state, header, metric = folded(metric_state), state.header[0], metric_state.metric
    keys, unclosed = keys.copy(), [header["open_key"], *aside]  # kernels take it contiguous
    first_keys = np.union1d(state.blocks["first_key"][: header["blocks"]], unclosed)
    (was, old_terms), (now, terms) = (
        (stage, terms_of(metric_state, Fresh(keys, labels, *stage[:, :-1])))
        for stage, labels in (old or new, new)
    )
    sums, influences, spoilt = list(metric_state.sums), list(metric_state.influences), set[int]()
    for model, entries in enumerate(sums):
        own, weights = terms[:, model, None], now[1, model, None]
        if old is None:
            added = with_samples([NO_SUMS], own, keys, weights)[0]
            sums[model] = _remade(entries, added, first_keys)
            continue
        scored, its_old = was[1, model] > 0, old_terms[:, model, None]
        changed = (its_old != own).any(axis=(0, 1, 2)) | (was[1, model] != now[1, model])
        changed &= ~scored | (keys >= entries.keys.min(initial=header["open_key"]))  # or forgotten
        if corrected := (changed & scored).any():
            taken = with_samples([NO_SUMS], its_old, keys, was[1, model, None] * changed)[0]
            entries, doubted = _without(metric, entries, taken, first_keys)
            spoilt.update(doubted.tolist())
        sums[model] = with_samples([entries], own, keys, weights * changed)[0]
        if changed.any() and (corrected or influences[model].support < ENOUGH_SUPPORT):
            since = influences[model].since  # slopes from wrong labels would give wrong values
            totals = sums[model].between(since, header["open_key"])
            influences[model] = influence_at(metric, totals, since)
    was[0, :-1] = sample_values(metric, metric_state.influences, old_terms)
    now[0, :-1] = sample_values(metric, influences, terms)
    return metric_state._replace(sums=tuple(sums)), spoilt


def _block_of(entries: CellSums, first_keys: Integers) -> Integers:
    return first_keys.searchsorted(entries.keys, "right") - 1


def _joined(*parts: CellSums) -> CellSums:
    entries = CellSums(*map(np.concatenate, zip(*parts, strict=True)))
    return entries.at(entries.cells.argsort(kind="stable"))


def _without(
    metric: Metric, entries: CellSums, taken: CellSums, first_keys: Integers
) -> tuple[CellSums, Integers]:
    """The entries that are left, and the first keys of the blocks that this has spoilt.

    Where scores have been thinned, the next higher one of the same label stands in.
    """
    touched = np.isin(_block_of(entries, first_keys), _block_of(taken, first_keys))
    if not touched.any():
        return entries, first_keys[:0]

    def places(each: CellSums) -> Any:  # complex numbers sort by one part and then the other
        positive = (metric.cells == "scores") & (each.sums[:, COUNTED, 0] > 0)
        return 2 * _block_of(each, first_keys) + positive + 1j * each.cells

    near, wanted = entries.where(touched), places(taken)
    held, firsts, codes = np.unique(places(near), return_index=True, return_inverse=True)
    at = held.searchsorted(wanted).clip(max=len(held) - 1)
    at -= held[at].real > wanted.real
    found = held[at].real == wanted.real if metric.cells == "scores" else held[at] == wanted
    before = np.zeros((len(held), 2, 3))
    np.add.at(before, codes, near.sums)
    sums = before.copy()
    np.subtract.at(sums, at[found], taken.sums[found])
    sums[abs(sums) <= ROUNDING * abs(before)] = 0.0
    samples, weight = sums[:, COUNTED, 2], sums[:, WEIGHTED, 2]
    overdrawn = (samples < 0) | ((samples > 0) & (weight <= 0))
    cancelled = (abs(sums) < _CANCELLED * abs(before)).any(axis=(1, 2)) & (samples > 0)
    emptied = before[:, COUNTED].any(axis=1) & ~sums[:, COUNTED].any(axis=1)
    left = near.at(firsts)._replace(sums=sums)
    spoilt = left.where(overdrawn | (cancelled & (metric.of == "numbers")))
    kept = _joined(entries.where(~touched), left.where(~(overdrawn | emptied)))
    return kept, first_keys[_block_of(spoilt, first_keys)]


def _remade(entries: CellSums, found: CellSums, first_keys: Integers) -> CellSums:
    """With what was `found`, in the blocks where that is all of their samples."""
    ours, theirs = _block_of(entries, first_keys) + 1, _block_of(found, first_keys) + 1

    def samples(each: CellSums, blocks: Integers) -> Any:
        return np.bincount(blocks, each.sums[:, COUNTED, 2], len(first_keys) + 1)

    held = samples(entries, ours)
    whole = (held > 0) & (held <= 1.01 * samples(found, theirs))  # overdrafts leave a few too many
    return _joined(entries.where(~whole[ours]), found.where(whole[theirs]))
