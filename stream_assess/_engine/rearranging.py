"""Moving series between one list of models and another."""

import dataclasses
import datetime as dt
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.comparisons import series_pairs
from .._kernels.layout import Integers, Records
from .._kernels.state import (
    UNSETTLED,
    State,
    blank_state,
    keeping_forecasts,
    with_clusters,
    with_measures,
)
from .._values.names import Name, position_of
from .history import for_models


def _sources(origins: Sequence[int]) -> tuple[Integers, Integers, Integers]:
    """For models that were at `origins` (−1 if new): the series that carry over, where each
    comes from, and which of them have their two models the other way round."""
    first, second = (np.asarray(origins)[side] for side in series_pairs(len(origins)))
    kept = np.flatnonzero((first >= 0) & (second >= 0))
    earlier, later = np.minimum(first, second)[kept], np.maximum(first, second)[kept]
    return kept, later * (later + 1) // 2 + earlier, kept[(first > second)[kept]]


def rearranged(stats: Records, origins: Sequence[int]) -> Records:
    """One summary of every series, for models in any other order."""
    kept, source, flipped = _sources(origins)
    moved = np.zeros(len(origins) * (len(origins) + 1) // 2, stats.dtype)
    moved[kept] = stats[source]
    before = moved[flipped]
    moved["mean"][flipped] = -before["mean"]
    moved["low"][flipped], moved["high"][flipped] = -before["high"], -before["low"]
    return moved


class Sums(NamedTuple):
    """Samples of one period, summarised."""

    models: tuple[Name, ...]
    samples: int
    time: dt.datetime | None
    stats: Records  # STATS of every series, in the order of `series_pairs`
    unscored: Integers  # by model, the failed included
    failed: Integers

    def arranged_for(self, positions: Mapping[Name, int]) -> "Sums":
        """The same for these models, matched by name. Those that it lacks go unscored."""
        if self.models == tuple(positions):
            return self
        origins = [-1] * len(positions)
        for origin, name in enumerate(self.models):
            origins[position_of(name, positions)] = origin
        stats = rearranged(self.stats, origins)
        unscored, failed = np.append(self.unscored, self.samples), np.append(self.failed, 0)
        return Sums(tuple(positions), *self[1:3], stats, unscored[origins], failed[origins])


def with_models(state: State, origins: Sequence[int]) -> State:
    """A drained state with models added or left out; those that stay keep their order."""
    changed = blank_state(len(origins), len(state.blocks))
    changed.seats = state.seats
    kept, source, _ = _sources(origins)
    if len(state.history):
        changed = dataclasses.replace(changed, history=for_models(state.history, origins))
    if len(state.kept):
        changed = keeping_forecasts(changed)
        changed.kept[:, kept] = state.kept[:, source]
    if len(state.clusters):
        changed = with_clusters(changed)
        changed.clusters[kept] = state.clusters[source]
    if len(state.measures):
        changed = with_measures(changed)
        staying = np.array(origins) >= 0
        changed.measures[staying] = state.measures[np.array(origins)[staying]]
    changed.header[:], changed.blocks[:] = state.header, state.blocks
    changed.series[kept] = state.series[source]
    changed.comparisons["pairing"][kept] = state.comparisons["pairing"][source]
    for slot in state.blocks["slot"][: state.header[0]["blocks"]]:
        changed.summaries[slot, kept] = state.summaries[slot, source]
    for position, origin in enumerate(origins):
        if origin >= 0:
            changed.models[position] = state.models[origin]
        else:
            recent = state.models["recent_scored"] + state.models["recent_unscored"]
            changed.models["recent_absent"][position] = recent.max()
    header = changed.header[0]
    header["borrowed"] = 0  # until it has been decided among these models
    if header["leader"] not in origins:
        header["best_since"] = 0
    for role in ("best", "leader", "champion", "announced"):
        if header[role] != UNSETTLED:
            header[role] = origins.index(header[role]) if header[role] in origins else 0
    header["decided"] = 0
    return changed
