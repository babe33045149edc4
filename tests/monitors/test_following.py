import dataclasses
import itertools

import numpy as np
import pytest

import stream_assess as sa
from stream_assess._monitors.following import FIXED_WINDOWS, Following


def costs_in_pieces(trace, cuts, **options):
    following = Following(trace.models, **options)
    for start, stop in itertools.pairwise([0, *cuts, len(trace)]):
        arrays = {f.name: getattr(trace, f.name)[start:stop] for f in dataclasses.fields(trace)[1:]}
        following.add(dataclasses.replace(trace, **arrays))
    return following.costs()


@pytest.mark.parametrize("horizon", [1, 7, 300])
@pytest.mark.parametrize("higher", [False, True])
@pytest.mark.parametrize("cuts", [[], [1, 2, 100, 500]])
def test_costs_equal_those_of_real_monitors(cuts, higher, horizon):
    drift = np.sin(np.arange(1800)[:, None] / 200 + np.arange(3))
    losses = np.random.default_rng(0).normal(drift)
    losses[1, 0] = 1e20  # in the first period, for which nothing is served
    trace = sa.replay(losses, 3, higher_is_better=higher)

    def naive(choices):
        return np.mean(
            [losses[row, choices[row // 3 - horizon]] for row in range(3 * horizon, 1800)]
        )

    costs = costs_in_pieces(trace, cuts, horizon=horizon, higher_is_better=higher)
    assert costs.best == pytest.approx((naive(trace.best), 1))
    assert costs.champion.loss == pytest.approx(naive(trace.champion))
    always = losses[3 * horizon :].mean(axis=0)
    assert [cost.loss for cost in costs.models.values()] == pytest.approx(always)
    for k in FIXED_WINDOWS:
        fixed = sa.replay(losses, 3, rule=sa.FixedWindow(k), higher_is_better=higher)
        assert costs.windows[k].loss == pytest.approx(naive(fixed.best))


def test_a_model_with_gaps_says_how_much_it_covers():
    costs = costs_in_pieces(sa.replay([[1, 9], [2, None], [3, 5], [4, None], [5, None]]), [])
    assert costs.models == {0: (3.5, 1), 1: (5, 0.25)}
