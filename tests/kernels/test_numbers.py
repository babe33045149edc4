"""Awkward numbers."""

import decimal
import math

import numpy as np
import pytest

import stream_assess as sa


def near(level, samples, seed=0):
    return level * np.random.default_rng(seed).uniform(0.7, 1.3, samples)


@pytest.mark.parametrize("size", [1, 10, 100])
@pytest.mark.parametrize("before", [0, 30, 1000, 20_000])
@pytest.mark.parametrize("spike", [1e3, 1e12, -1e99])
def test_a_spike_is_forgotten(size, before, spike):
    losses = np.concatenate([near(0.01, before), [spike], near(0.01, 1000, seed=1)])
    assert sa.assess(losses, size).value == pytest.approx(0.01, rel=0.1)


def test_a_spike_among_constant_losses_is_forgotten():
    assert sa.assess([0.01] * 500 + [1e12] + [0.01] * 1000).value == 0.01


def test_a_constant_stream_gets_a_long_window():
    assert sa.assess([0.5] * 5000).window > 2000


def test_a_rare_error_is_no_spike():
    assert sa.assess(([1] + [0] * 999) * 20).value == pytest.approx(0.001, rel=0.25)


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("start", [np.full(50, 1e20), np.logspace(20, 0, 200), [1e20]])
def test_a_model_that_recovers_from_divergence_becomes_best(start, size):
    recovering = np.concatenate([start, near(1, 400)])
    snapshot = sa.select({"rival": near(2, len(recovering), 1), "recovering": recovering}, size)
    assert snapshot.best == "recovering"
    assert snapshot.models["recovering"].value == pytest.approx(1, rel=0.1)


def test_huge_old_values_leave_a_later_variance_exact():
    estimate = sa.assess([1.3e17, 1.5e17, 1995, 1990], rule=sa.FixedWindow(2))
    assert estimate.noise / math.sqrt(math.log(20)) == pytest.approx(3.5355, abs=1e-4)


@pytest.mark.parametrize("rule", [None, sa.FixedWindow(8), sa.PaperRule(bound=1)])
def test_no_variance_is_negative(rule):
    losses = [1, 1e-7] + [0] * 8
    for length in range(1, 11):
        assert sa.assess(losses[:length], rule=rule).noise >= 0


@pytest.mark.parametrize("rule", [None, sa.PaperRule()])
@pytest.mark.parametrize("change", [lambda x: x + 1e8, lambda x: x * 0.001, lambda x: x * 1e90])
@pytest.mark.parametrize("discrete", [False, True])
def test_units_and_offset_change_neither_windows_nor_best(rule, change, discrete):
    rng = np.random.default_rng(0)
    losses = rng.normal(size=(3000, 4)) + np.sin(np.arange(3000)[:, None] / [99, 200, 300, 900])
    losses = (losses > 0) * 1.0 if discrete else losses
    plain, changed = sa.replay(losses, 6, rule=rule), sa.replay(change(losses), 6, rule=rule)
    np.testing.assert_array_equal(changed.window, plain.window)
    np.testing.assert_array_equal(changed.best, plain.best)


def test_the_gap_of_nearly_equal_models_keeps_its_precision():
    rng = np.random.default_rng(0)
    shared, difference = rng.normal(0, 1e4, 1000), rng.normal(0, 1e-5, 1000)
    gap = sa.compare(shared + difference, shared, 10, rule=sa.FixedWindow(100))
    assert gap.noise == pytest.approx(
        difference.std(ddof=1) * math.sqrt(math.log(20) / 500), rel=1e-5
    )


@pytest.mark.parametrize("size", [1, 4])
def test_the_interval_of_losses_stays_above_zero(size):
    estimate = sa.assess([0, 0, 0, 5], size)
    assert 0 <= estimate.low < estimate.value < estimate.high


@pytest.mark.parametrize("rule", [None, sa.PaperRule()])
@pytest.mark.parametrize("draw", ["normal", "exponential", "lognormal"])
def test_the_interval_covers_a_stationary_mean(rule, draw):
    rng, truth = np.random.default_rng(0), {"normal": 0, "exponential": 1, "lognormal": math.e**0.5}
    traces = [sa.replay(getattr(rng, draw)(size=1000), 5, rule=rule) for _ in range(200)]
    covered = np.mean([(t.low <= truth[draw]) & (truth[draw] <= t.high) for t in traces])
    assert 0.9 <= covered < 0.99


@pytest.mark.parametrize(("constant", "low", "high"), [(0, 0, 0.1), (1, 0.9, 1), (5, 4.5, 5.5)])
def test_a_run_without_variation_is_no_certainty(constant, low, high):
    estimate = sa.assess([constant] * 30)  # the rule of three: 3 / 30
    assert (estimate.low, estimate.high) == pytest.approx(
        (low, high), abs=0.08 * max(constant, 0.1)
    )


def test_weights():
    monitor = sa.Monitor(["a"], period=3)
    for loss, weight in [(0, 9), (10, 1), (500, 0)]:
        monitor.update(loss, w=weight)
    assert (monitor.estimate("a").value, monitor.estimate("a").samples) == (1, 2)


@pytest.mark.parametrize("scale", [1e-90, 1e45])
def test_the_units_of_weights_do_not_matter(scale):
    losses, weights = near(1, 300) + np.arange(300) // 150, near(1, 300, 1)
    scaled = sa.assess(losses * 1e99, w=weights * scale)
    assert scaled.value == pytest.approx(1e99 * sa.assess(losses, w=weights).value)


@pytest.mark.parametrize(
    ("bad", "failed"),
    [
        *[(missing, 0) for missing in (math.nan, None, np.ma.masked, decimal.Decimal("nan"))],
        *[(huge, 1) for huge in (math.inf, -math.inf, 1e200, 10**400)],
    ],
    ids=lambda value: str(value)[:9],
)
@pytest.mark.parametrize("many", [False, True])
def test_one_bad_loss_counts_against_its_model_alone(bad, failed, many):
    rows = [[a, b] for a, b in zip(near(1, 50), near(2, 50, 1), strict=True)]
    clean, monitor = sa.Monitor(["a", "b"]), sa.Monitor(["a", "b"])
    clean.update_many(rows)
    rows[20][0] = bad
    if many and bad is not np.ma.masked:
        monitor.update_many(rows)
    else:
        for row in rows:
            monitor.update(row)
    snapshot = monitor.snapshot()
    assert (snapshot.unscored, snapshot.failed) == ({"a": 1, "b": 0}, {"a": failed, "b": 0})
    assert snapshot.models["b"].to_dict() == pytest.approx(clean.estimate("b").to_dict(), rel=0.01)
    assert snapshot.models["a"].value == pytest.approx(1, rel=0.1)
    assert snapshot.best == "a"


def test_no_data_is_not_a_perfect_score():
    monitor = sa.Monitor(["a", "b"])
    assert monitor.best == "a"
    monitor.update({"b": 5})
    for estimate in (monitor.estimate("a"), monitor.gap("a", "b"), sa.assess([])):
        assert math.isnan(estimate.value)
        assert estimate.samples == 0
    assert monitor.best == "b"
