"""The default rule's intervals: wide enough under dependence, and no wider than they need be."""

import numpy as np
import pytest

import stream_assess as sa
from bench.scenarios import autoregressive


@pytest.mark.parametrize(("rho", "size"), [(0, 1), (0, 10), (0.5, 10), (0.9, 1), (0.9, 10)])
@pytest.mark.parametrize("binary", [False, True])
def test_intervals_hold_the_mean_of_a_steady_stream(rho, size, binary):
    draws, held = autoregressive(rho, (400 * size, 60), np.random.default_rng(0)), []
    for losses in (1.0 * (draws > 0) - 0.5 if binary else draws).T:
        trace = sa.replay(losses + 0.5, size)
        held.append(((trace.low <= 0.5) & (trace.high >= 0.5))[100:].mean())
    assert np.mean(held) >= 0.93


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("spike", [0, 1e9])
def test_independent_samples_get_narrow_intervals_even_after_a_spike(size, spike):
    draws = np.random.default_rng(0).normal(size=(40, 3000))
    draws[:, 100] += spike
    found = [sa.assess(losses, size) for losses in draws]
    widths = [(each.high - each.low) * each.samples**0.5 / (2 * 1.96) for each in found]
    assert np.median(widths) < 1.5
    assert max(widths) < 5


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("step", [20, 1000])
def test_dependence_does_not_hide_a_large_change(size, step):
    for seed in range(10):
        losses = autoregressive(0.8, (600 * size, 2), np.random.default_rng(seed))
        losses[500 * size :, 0] += step
        snapshot = sa.select(losses, size)
        assert (snapshot.best, snapshot.tied) == (1, ())


def test_a_pooled_value_is_inside_its_interval():
    rng = np.random.default_rng(0)
    levels = rng.normal(scale=0.05, size=(300, 4)).cumsum(axis=0)
    monitor = sa.Monitor(range(4), period=20)
    for level in levels:
        monitor.update_many(level + rng.normal(size=(20, 1)) + rng.normal(scale=0.5, size=(20, 4)))
        for found in (monitor.estimate(0), monitor.gap(0, 1), monitor.gap(3, 2)):
            assert 0.02 < (found.value - found.low) / (found.high - found.low) < 0.98


def labelled_late(rng, shock, days, shuffled):
    """Three equal models with 50 samples a day, whose labels come up to 30 days late."""
    day = np.arange(50 * days) // 50
    losses = rng.normal(size=(len(day), 3)) + shock * rng.normal(size=(days, 3))[day]
    due, monitor = day + rng.integers(31, size=len(day)), sa.Monitor(range(3), period="1d")
    for today in range(days):
        rows = np.flatnonzero(due == today)
        rows = rng.permutation(rows) if shuffled else rows
        monitor.update_many(losses[rows], t=day[rows] * 86_400.0)
    return monitor


@pytest.mark.parametrize("shuffled", [False, True])
def test_late_labels_do_not_hide_daily_shocks(shuffled):
    rng = np.random.default_rng(0)
    monitors = [labelled_late(rng, 1.0, 120, shuffled) for _ in range(60)]
    gaps = [monitor.gap(*pair) for monitor in monitors for pair in [(0, 1), (0, 2), (1, 2)]]
    assert np.mean([gap.low <= 0 <= gap.high for gap in gaps]) >= 0.8
    assert np.mean([bool(monitor.events) for monitor in monitors]) <= 0.2


def test_a_change_among_late_labels_is_not_taken_for_shocks():
    rng, day, delays = np.random.default_rng(0), np.arange(60_000) // 500, []
    for _ in range(5):
        losses = rng.normal(size=(len(day), 2))
        losses[:, 1] += np.where(day < 80, 0.1, -0.5)
        due, monitor = day + rng.integers(31, size=len(day)), sa.Monitor(range(2), period="1d")
        for today in range(120):
            monitor.update_many(losses[due == today], t=day[due == today] * 86_400.0)
            if monitor.champion == 1:
                break
        delays.append(today - 80)
    assert 0 < np.median(delays) <= 12
