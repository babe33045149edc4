"""Changing which pairs of models a state keeps, as models come and go or new ones lead.

A pair that was not kept is *bridged*: its past is the difference of the two models' gaps to an old
reference. On shared samples its means are then exact. Its variance is found as in `reported`.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.comparisons import comparisons_of
from .._kernels.layout import STATS, Floats, Integers, Records
from .._kernels.state import STALE, UNSETTLED, State

_DIVERGED = 100.0  # times the median model's spread
_GOLDEN = 0.618034


def indices_of(state: State, firsts: Integers, seconds: Integers) -> Integers:
    """`series_index` of many pairs."""
    references, a, b = state.header[0]["references"], state.places[firsts], state.places[seconds]
    earlier, later = np.minimum(a, b), np.maximum(a, b)
    shorter = np.minimum(later, references)
    index = shorter * (shorter + 1) // 2 + (later - shorter) * (references + 1)
    kept = (earlier < references) | (earlier == later)
    return np.where(kept, index + np.minimum(earlier, references), -1)


def own_series(state: State) -> Integers:
    models = np.arange(len(state.models))
    return indices_of(state, models, models)


def _order(state: State, origins: Integers, references: int) -> Integers:
    """Of places, for the models that were at `origins`, or are new where that is −1.

    The champion and the best are references. The others are spread over the models' names, and
    stay while they are sound: leaders are partly lucky, and make no better yardsticks.
    """
    header, models = state.header[0], state.models
    spreads = state.series["estimate"]["spread"][own_series(state)]
    unsound = np.isnan(models["value"]) | (spreads > _DIVERGED * (np.median(spreads) or np.inf))
    unsound |= (models["silent"] | models["failing"]) > 0
    turn = models["rank"] * _GOLDEN % 1  # any first few of these are evenly spread
    serving = (state.places < header["references"]) & (header["periods"] > 0)
    seniority = np.where(serving, state.places, len(models) + turn)
    priority = seniority + 2 * len(models) * unsound
    roles = ["champion", "announced", "best"][: 3 if header["periods"] else 2]
    priority[[at for at in header[roles].item() if at != UNSETTLED]] = -1
    chosen = np.append(priority, np.inf)[origins].argsort(kind="stable")[:references]
    chosen = chosen[np.append(seniority, np.inf)[origins[chosen]].argsort(kind="stable")]
    return np.append(chosen, np.setdiff1d(np.arange(len(origins)), chosen))


class Sources(NamedTuple):
    """Where each new series comes from."""

    series: Integers  # its old self; for a bridged one, its first model's gap to the bridge
    new: Integers  # those of models that have just joined
    bridged: Integers
    others: Integers  # for each of those, its second model's gap to the bridge
    signs: Floats  # that turn the two gaps toward the bridge
    wider: Floats  # times the sum of their variances, that the pair's is

    def stats(self, old: Records) -> Records:
        """Summaries, of which the last axis is by series."""
        moved = old.take(self.series, axis=-1)
        a, b = moved.take(self.bridged, axis=-1), old.take(self.others, axis=-1)
        moved[..., self.bridged] = _difference(a, b, self.signs)
        moved["squares"][..., self.bridged] *= self.wider
        moved[..., self.new] = 0
        return moved


def _difference(a: Records, b: Records, signs: Floats) -> Records:
    found = np.zeros(a.shape, STATS)
    for size in ("count", "weight", "weight_squares"):
        found[size] = np.minimum(a[size], b[size])
    for part, sign in ((a, signs[0]), (b, -signs[1])):
        ends, share = (sign * part["low"], sign * part["high"]), found["count"] > 0
        found["mean"] += share * sign * part["mean"]
        found["squares"] += part["squares"] * (found["weight"] / np.where(share, part["weight"], 1))
        found["low"] += share * np.minimum(*ends)
        found["high"] += share * np.maximum(*ends)
    return found


def _sources(state: State, comparisons: Records, origins: Integers) -> Sources:
    pair = origins[comparisons["first"]], origins[comparisons["second"]]
    is_new, series = (pair[0] < 0) | (pair[1] < 0), indices_of(state, *pair)
    bridged = np.flatnonzero((series < 0) & ~is_new)
    # The last bridge is none: the models' own series.
    bridges = np.flatnonzero(state.places < state.header[0]["references"])[:, None]
    ends = [np.tile(side[bridged], (len(bridges) + 1, 1)) for side in pair]
    across = [np.vstack([np.broadcast_to(bridges, side[1:].shape), side[-1:]]) for side in ends]
    legs = np.array([indices_of(state, *each) for each in zip(ends, across, strict=True)])
    variances = state.series["mean_variance"][legs]
    errors = np.nan_to_num(variances.sum(axis=0), nan=np.inf)
    chosen = slice(None), errors.argmin(axis=0), np.arange(len(bridged))
    series[bridged], others = legs[chosen]
    signs = np.where(np.array(ends) <= np.array(across), 1.0, -1.0)[chosen]
    spreads = np.where(np.isfinite(variances), state.series["estimate"]["spread"][legs], np.nan)
    furthest, unrelated = np.fmax.reduce(abs(spreads[0] - spreads[1])), np.hypot(*spreads[chosen])
    wider = np.fmax(furthest / np.where(unrelated > 0, unrelated, np.inf), 1).clip(max=2**0.5) ** 2
    return Sources(series, np.flatnonzero(is_new), bridged, others, signs, wider)


def with_series(
    state: State, old: State, origins: Sequence[int], references: int
) -> tuple[State, Sources]:
    """`state` with the series of `old`, for models that were at `origins`, or −1 if new."""
    order = np.arange(len(origins))
    if references < len(origins):
        order = _order(old, np.array(origins), references)
    comparisons = comparisons_of(order, references)
    sources = _sources(old, comparisons, np.array(origins))
    series, kept = old.series.take(sources.series), old.kept
    clusters = old.clusters.take(sources.series) if len(old.clusters) else old.clusters
    comparisons["pairing"] = old.comparisons["pairing"].take(sources.series)
    for field in ("open", "late", "news", "standing"):
        series[field] = sources.stats(old.series[field])
    # A bridged series keeps what its first leg has learnt of the noise, but not that one's level.
    noise, pairing, bridged = series["variance"], comparisons["pairing"], sources.bridged
    noise["sizes"][bridged] = 0
    noise["lowest"][bridged], noise["highest"][bridged] = -np.inf, np.inf
    pairing["first"][bridged] = pairing["second"][bridged] = 0
    series["freshness"][bridged] = STALE
    series[sources.new] = pairing[sources.new] = 0
    if len(clusters):
        clusters[sources.new] = 0
        clusters["totals"][bridged] *= sources.signs[0, :, None]
        clusters["weighted"][bridged] *= sources.signs[0]
    if len(kept):
        kept = kept.take(sources.series, axis=1)
        kept[:, np.append(sources.new, bridged)] = 0
    changed = dataclasses.replace(
        state,
        places=order.argsort(),
        comparisons=comparisons,
        series=series,
        summaries=sources.stats(old.summaries),
        kept=kept,
        clusters=clusters,
    )
    header = changed.header[0]
    header["references"], header["referred_at"] = references, header["periods"]
    header["decided"] = 0
    return changed, sources
