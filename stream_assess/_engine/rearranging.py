"""Moving series between one list of models and another."""

from collections.abc import Sequence

import numpy as np

from .._kernels.layout import Integers, Records, State, blank_state


def series_pairs(models: int) -> tuple[Integers, Integers]:
    """The earlier and the later model of every series, in the order of `series_index`."""
    later, earlier = np.tril_indices(models)
    return earlier, later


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


def with_models(state: State, origins: Sequence[int]) -> State:
    """A drained state with models added or left out; those that stay keep their order."""
    changed = blank_state(len(origins), len(state.blocks))
    kept, source, _ = _sources(origins)
    changed.header[:], changed.blocks[:] = state.header, state.blocks
    changed.series[kept] = state.series[source]
    for slot in state.blocks["slot"][: state.header[0]["blocks"]]:
        changed.summaries[slot, kept] = state.summaries[slot, source]
    for position, origin in enumerate(origins):
        if origin >= 0:
            changed.models[position] = state.models[origin]
    header = changed.header[0]
    for role in ("best", "champion"):
        header[role] = origins.index(header[role]) if header[role] in origins else 0
    header["decided"] = 0
    return changed
