"""Moving series between one list of models and another."""

import dataclasses
import datetime as dt
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.comparisons import references_among, series_pairs
from .._kernels.layout import Integers, Records
from .._kernels.state import UNSETTLED, State, blank_state, with_measures
from .._values.names import Name, position_of
from .history import for_models
from .references import Sources, with_series


def _rearranged(stats: Records, origins: Sequence[int]) -> Records:
    """One summary of all pairs, for models that were at `origins` (−1 if new), in any order."""
    first, second = (np.asarray(origins)[side] for side in series_pairs(len(origins)))
    earlier, later = np.minimum(first, second), np.maximum(first, second)
    moved, flipped = stats[later * (later + 1) // 2 + earlier], first > second
    before = moved[flipped]
    moved["mean"][flipped] = -before["mean"]
    moved["low"][flipped], moved["high"][flipped] = -before["high"], -before["low"]
    moved[earlier < 0] = 0
    return np.asarray(moved)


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
        stats = _rearranged(self.stats, origins)
        unscored, failed = np.append(self.unscored, self.samples), np.append(self.failed, 0)
        return Sums(tuple(positions), *self[1:3], stats, unscored[origins], failed[origins])

    def for_series(self, comparisons: Records) -> Records:
        """The stats of just these series."""
        if len(self.stats) == len(comparisons):
            return self.stats
        first, second = comparisons["first"], comparisons["second"]
        return np.asarray(self.stats[second * (second + 1) // 2 + first])


def with_models(state: State, origins: Sequence[int]) -> tuple[State, Sources]:
    """A drained state with models added or left out; those that stay keep their order."""
    references = references_among(len(origins), pooled=state.header[0]["pooled"])
    changed = blank_state(len(origins), len(state.blocks), references)
    changed.seats = state.seats
    if len(state.history):
        changed = dataclasses.replace(changed, history=for_models(state.history, origins))
    if len(state.measures):
        changed = with_measures(changed)
        staying = np.array(origins) >= 0
        changed.measures[staying] = state.measures[np.array(origins)[staying]]
    changed.header[:], changed.blocks[:] = state.header, state.blocks
    changed, sources = with_series(changed, state, origins, references)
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
    return changed, sources
