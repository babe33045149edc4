"""The weight of each block in a model's metric. Blocks are listed newest first."""

import numpy as np

from ..._engine.references import indices_of
from ..._kernels.entries import block_weights
from ..._kernels.layout import Floats, Integers
from ..._kernels.pooling import ALIKE
from ..._kernels.state import State

_SHARPNESS = 4  # weights that are half as old count 2⁴ times as much


def shared_weights(state: State, periods: Integers, *, by_all: bool) -> Floats:
    """The default rule's weights, models by blocks, mixed so that like is compared with like.

    What moves every model shows first in one series, and what moves a gap may show only in the
    pair's. So models share one mixture of their own weights and those of their gaps to the
    champion, in which the youngest count most. Unless `by_all`, a model leaves out those rivals
    that have changed on their own, since their gaps to it are young too, and far steadier rivals.
    """
    models, weights = np.arange(len(state.models)), block_weights(state)
    table = indices_of(state, models[:, None], models)
    weights = np.vstack([weights, np.zeros(len(periods))])  # of the pairs that are not kept
    weights /= np.maximum(weights @ periods, 1e-300)[:, None]
    ages = weights @ (periods * (periods.cumsum() - periods / 2))
    ages[ages == 0] = np.inf  # of series without samples
    own, gaps = table.diagonal(), table[champion := state.header[0]["champion"]]
    age, variance = ages[own], state.series["estimate"]["spread"][own] ** 2
    alone = (2 * age < age[:, None]) & (ages[table] < 2 * age)
    linked = ~(alone | (ALIKE * variance < variance[:, None])) | by_all
    shares = ages**-_SHARPNESS
    weights *= shares[:, None]
    through_gaps = linked & linked[:, champion, None] & (gaps != own)
    mixed: Floats = linked @ weights[own] + through_gaps @ weights[gaps]
    return mixed / np.maximum(mixed[:, :1], 1e-300)


def median_windows(weights: Floats, spans: Integers) -> Integers:
    """In blocks. Weights that fall with age are a mixture of windows, which span `spans`."""
    steps = weights.copy()
    steps[:, :-1] -= weights[:, 1:]
    below = (steps * spans).cumsum(axis=1)
    found: Integers = (below < below[:, -1:] / 2).sum(axis=1) + 1
    return found
