"""A value is the metric of real samples under some weights, which compared models share."""

from pathlib import Path

import numpy as np
import pytest

import stream_assess as sa
from tests.metrics.support import MODELS, OF_NUMBERS, OF_SCORES, numbers, scores, values_of


@pytest.mark.parametrize(("size", "periods"), [(8, 3), (12, 40), (100, 5)])
@pytest.mark.parametrize(("stream", "references"), [(scores, OF_SCORES), (numbers, OF_NUMBERS)])
def test_identical_periods_give_the_metric_of_one(stream, references, size, periods):
    (y, p), (first, *others) = stream(size), references
    monitor = sa.MetricMonitor(MODELS, first, also=others, period=size)
    monitor.update_many(np.tile(y, periods), np.tile(p, (periods, 1)))
    for name, reference in references.items():
        expected = [reference(y, column, np.ones(size)) for column in p.T]
        assert values_of(monitor, name) == pytest.approx(expected, abs=0.002), name


@pytest.mark.parametrize(("peak", "seed"), [(3, 0), (10, 1), (0.2, 2)])
def test_wape_after_a_peak_lies_among_those_of_recent_windows(peak, seed):
    rng, level = np.random.default_rng(seed), 15 * np.repeat([1, peak, 1], [150, 30, 20])
    y, p = rng.poisson(level) + 1.0, level[:, None] * rng.lognormal(0, 0.1, (200, 3))
    monitor = sa.MetricMonitor(MODELS, "wape")
    for day in range(200):
        monitor.update(y[day], p[day])
        windows = abs(p - y[:, None])[day::-1].cumsum(axis=0) / y[day::-1, None].cumsum(axis=0)
        found = np.array(values_of(monitor, "wape"))
        assert (windows.min(axis=0) - 1e-9 <= found).all()
        assert (found <= windows.max(axis=0) + 1e-9).all()


def test_rare_large_errors_count_in_the_rmse():
    rng, samples = np.random.default_rng(0), 60_000
    missed = (rng.random((samples, 1)) < 5e-4) & (rng.random((samples, 1)) < [0.1, 0.8])
    errors = (rng.random((samples, 2)) < [0.05, 0.01]) + 1000 * missed
    monitor = sa.MetricMonitor(["a", "b"], "rmse", period=100)
    monitor.update_many(np.zeros(samples), errors)
    assert monitor.best == monitor.champion == "a"
    assert monitor.estimate("b").value == pytest.approx(np.mean(errors[:, 1] ** 2) ** 0.5, rel=0.3)


@pytest.mark.parametrize("metric", ["f1", "roc_auc"])
@pytest.mark.parametrize("canary", [0, 0.1])
def test_a_worse_model_does_not_seem_better_when_both_fall(metric, canary):
    leaders, fallen = [], np.arange(6300)[:, None] >= 6000
    for seed in range(6):
        y, p = scores(6300, seed, skills=np.where(fallen, [1.2, 0.3], [2.5, 2.0]))
        if canary:
            to_b = np.random.default_rng(99 + seed).random(len(y)) < canary
            p[to_b, 0] = p[~to_b, 1] = np.nan
        monitor = sa.MetricMonitor(["a", "b"], metric, period=50)
        monitor.update_many(y, p)
        shot = monitor.snapshot()
        assert shot.champion == "a"
        assert "a" in (shot.best, *shot.tied)
        for name, gap in shot.gaps.items():
            assert gap.value == shot.models[name].value - shot.models[shot.best].value <= 0
        leaders.append(shot.best)
    assert leaders.count("a") >= 4


def test_a_model_that_changes_alone_costs_the_others_no_history():
    y, p = scores(6500, skills=np.repeat([[2.5, 2, 2.5], [2.5, 2, 0]], [6000, 500], axis=0))
    monitor = sa.MetricMonitor(MODELS, "f1", period=100)
    monitor.update_many(y, p)
    assert [monitor.estimate(name).window > 30 for name in MODELS] == [True, True, False]


def test_an_rmse_saved_in_format_5_goes_on_in_its_own_units():
    y, p = numbers(1200, errors=(10.0, 12.0))
    loaded = sa.MetricMonitor.load(Path(__file__).parents[1] / "data" / "format5_rmse.npz")
    loaded.update_many(y[1100:], p[1100:])
    unbroken = sa.MetricMonitor(["a", "b"], "mae", also=["rmse"], period=100)
    unbroken.update_many(y, p)
    for name, expected in unbroken.snapshot().also["rmse"].items():
        found = loaded.snapshot().also["rmse"][name]
        assert found.value == pytest.approx(expected.value, rel=0.02)
        assert (found.low, found.high) == pytest.approx((expected.low, expected.high), rel=0.15)


def test_an_interval_recovers_when_the_labels_grow_a_hundredfold():
    (y, p), scale = numbers(9000), np.repeat([1, 100], [6000, 3000])
    monitor = sa.MetricMonitor(MODELS, "wape", period=100)
    monitor.update_many(y * scale, p * scale[:, None])
    found = monitor.estimate("a")
    assert 0.035 < found.low < np.sqrt(2 / np.pi) / 20 < found.high < 0.045
