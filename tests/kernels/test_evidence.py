"""The detector against the naive reference."""

import numpy as np
import pytest

import stream_assess as sa
from tests import naive


def awkward_stream(seed):
    """Losses with a spike and, on some seeds, shocks, weights, holes and a turn to a split."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, [2, 5, 60][seed % 3], 180)
    shocks = rng.normal(size=(len(sizes) + 5, 2))
    shocks = sum(shocks[lag : lag + len(sizes)] for lag in range(6)) * rng.choice([0, 0.05, 0.3])
    losses = rng.normal(size=(sizes.sum(), 2)) + shocks.repeat(sizes, axis=0)
    losses[rng.choice([1, len(losses) // 3]), 1] = 1e5
    rows = np.arange(len(losses))
    if seed % 2:
        losses[rows[len(rows) // 2 :], rng.integers(0, 2, len(rows))[len(rows) // 2 :]] = np.nan
        losses[rng.random(losses.shape) < 0.1] = np.nan
    return losses, sizes, rng.uniform(0.2, 3, len(rows)) if seed % 4 > 1 else np.ones(len(rows))


@pytest.mark.parametrize("seed", range(24))
def test_evidence_agrees_with_the_reference_until_the_first_event(seed):
    losses, sizes, weights = data = awkward_stream(seed)
    first, second = naive.series_of(*data, 0), naive.series_of(*data, 1)
    pair = naive.evidence(naive.pair_clues(naive.series_of(*data, 0, 1), first, second), 1, 0.05)
    own = naive.evidence(naive.plain_clue(period, 0.1) if period else None for period in first)
    monitor = sa.Monitor(["a", "b"], period=None, margin=0.05, tolerance=0.1)
    for size, end, *expected in zip(sizes, np.cumsum(sizes), pair, own, strict=True):
        monitor.update_many(losses[end - size : end], w=weights[end - size : end])
        monitor.close_period()
        if monitor.events:
            break
        models = monitor._core.engine.state.models
        found = models["challenge"]["bets"][1].sum(), models["crossing"]["bets"][0].sum()
        assert found == pytest.approx(expected, rel=1e-6)


def test_rounding_does_not_set_the_scale_of_the_noise():
    monitor = sa.Monitor(["a", "b"])
    monitor.update_many([[0.1 + 0.2, 0], [0.3, 0]] * 4)
    monitor.update_many(np.random.default_rng(0).normal(size=(20, 2)))
    assert monitor._core.engine.state.series["variance"]["noise"]["lately"][1] > 0.1
