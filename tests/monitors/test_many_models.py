"""Past two dozen models, the default rule keeps only the pairs with a few references."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import stream_assess as sa

MODELS = 40
MEANS = np.random.default_rng(1).permutation(np.linspace(1, 3, MODELS))
BEST = int(MEANS.argmin())


def losses(samples, means=MEANS, seed=0):
    """Most of the noise is shared, so only pairing can tell the models apart."""
    rng = np.random.default_rng(seed)
    return means + 10 * rng.normal(size=(samples, 1)) + 0.1 * rng.normal(size=(samples, len(means)))


def test_any_two_models_have_a_paired_gap():
    monitor = sa.Monitor(range(MODELS), period=10)
    monitor.update_many(losses(2000))
    pairs = list(itertools.permutations(range(MODELS), 2))
    gaps, truth = [monitor.gap(*pair) for pair in pairs], [MEANS[a] - MEANS[b] for a, b in pairs]
    assert [gap.value for gap in gaps] == pytest.approx(truth, abs=0.02)
    assert np.mean([gap.low < x < gap.high for gap, x in zip(gaps, truth, strict=True)]) > 0.9
    assert max(gap.high - gap.low for gap in gaps) < 0.1
    assert (monitor.best, monitor.champion, monitor.snapshot().tied) == (BEST, BEST, ())


@pytest.mark.parametrize("incumbent", [True, False])
def test_each_new_leader_is_found_and_promoted_beside_a_diverged_model(incumbent):
    monitor = sa.Monitor(range(MODELS), period=10, incumbent=incumbent, horizon=2)
    for seed, leader in enumerate((31, 17, 38)):
        rows = losses(1500, np.where(np.arange(MODELS) == leader, 0, MEANS), seed)
        rows[:, 1] *= 1e9 * np.sign(rows[:, 1])
        monitor.update_many(rows)
        assert (monitor.best, monitor.champion) == (leader, leader)
    assert [event.model for event in monitor.events][-2:] == [17, 38]


def test_equal_models_see_no_promotion():
    for seed in range(5):
        monitor = sa.Monitor(range(MODELS), period=10)
        monitor.update_many(losses(3000, np.ones(MODELS), seed))
        assert monitor.events == ()


def test_the_order_of_columns_does_not_matter():
    frame = pd.DataFrame(losses(600, 1 + MEANS / 200)).add_prefix("m")
    traces = [sa.replay(each, 10, incumbent=False) for each in (frame, frame.iloc[:, ::-1])]
    assert (traces[0].champion == MODELS - 1 - traces[1].champion).all()


def test_a_save_and_single_samples_change_nothing():
    rows = np.r_[losses(300), losses(300, MEANS[::-1])]
    hours = np.arange(600) // 10 - (np.arange(600) % 7 == 0) * 3
    hours[350] = 10**5
    options = {
        "t": 1.7e9 + 3600 * hours,
        "segment": np.arange(600) % 3,
        "unit": np.arange(600) % 50,
    }
    whole, resumed = (sa.Monitor(range(MODELS), period="1h") for _ in range(2))
    whole.update_many(rows, **options)
    for index, row in enumerate(rows.tolist()):
        resumed.update(row, **{name: column[index] for name, column in options.items()})
        resumed = pickle.loads(pickle.dumps(resumed)) if index % 89 == 0 else resumed
    for pick in (lambda monitor: monitor, lambda monitor: monitor.segments[1]):
        assert pick(whole).best == pick(resumed).best == MODELS - 1 - BEST
        assert pick(whole).gap(5, 9).value == pytest.approx(pick(resumed).gap(5, 9).value)


def test_gaps_outlive_models_that_join_and_leave():
    monitor, rows = sa.Monitor(range(20), period=10), losses(1000)
    monitor.update_many(rows[:500, :20])
    for model in range(20, MODELS):
        monitor.add(model)
    monitor.update_many(rows[500:])
    for model in range(0, MODELS, 2):
        monitor.remove(model)
        gap = monitor.gap(7, 33)
        assert gap.value == pytest.approx(MEANS[7] - MEANS[33], abs=0.03)
        assert gap.high - gap.low < 0.5


def test_summaries_and_corrections_reach_every_gap():
    by_sums, rows = sa.Monitor(range(MODELS), period=None), losses(500)
    for part in np.split(rows, 10):
        by_sums.update_summary(sa.Summary.of(part))
        by_sums.close_period()
    ledger = sa.Ledger(sa.Monitor(range(MODELS), period=50), loss="absolute")
    ledger.record_many(range(500), rows)
    for y in (100, -100):
        ledger.label_many(range(500), np.full(500, y))
    for monitor in (by_sums, ledger.monitor):
        assert monitor.best == BEST
        assert monitor.gap(7, 33).value == pytest.approx(MEANS[7] - MEANS[33], abs=0.03)


def test_a_metric_of_many_models_under_split_traffic():
    rng = np.random.default_rng(0)
    y = rng.normal(size=12_000)
    predictions = y[:, None] + rng.normal(size=(12_000, MODELS)) * np.where(MEANS == 1, 0.5, MEANS)
    predictions[rng.integers(4, size=(12_000, 1)) != np.arange(MODELS) % 4] = np.nan
    monitor = sa.MetricMonitor(range(MODELS), "rmse", period=400)
    monitor.update_many(y, predictions)
    assert (monitor.best, monitor.champion, monitor.snapshot().tied) == (BEST, BEST, ())


def test_the_papers_rule_keeps_every_pair():
    rows, rule = losses(300), sa.PaperRule()
    monitor = sa.Monitor(range(MODELS), period=10, rule=rule)
    monitor.update_many(rows)
    assert monitor.gap(30, 35) == sa.compare(rows[:, 30], rows[:, 35], 10, rule=rule)


def test_five_thousand_models_fit_the_default_budget():
    monitor = sa.Monitor(range(5000), period=10)
    monitor.update_many(losses(20, np.where(np.arange(5000) == 4321, 0.0, 1.0)))
    assert monitor.best == 4321


def test_models_fail_though_every_reference_does():
    rows, fails = losses(2000), np.random.default_rng(0).random((2000, MODELS)) < 0.3
    fails[:200] = fails[:, [30, 33]] = False
    monitor = sa.Monitor(range(MODELS), period=20)
    monitor.update_many(np.where(fails, np.inf, rows))
    assert set(monitor.models) - set(monitor.snapshot().failing) == {30, 33}
    assert {monitor.best, monitor.champion} <= {30, 33}


def test_gaps_stay_paired_when_all_but_a_few_models_go_silent():
    rows, active = losses(4000), [0, BEST, 30, 33]
    rows[400:, np.setdiff1d(range(MODELS), active)] = np.nan
    rows[:, BEST] += 10 * np.random.default_rng(1).normal(size=4000) - 5
    rows[:, 0] += 10 * np.random.default_rng(2).normal(size=4000)
    monitor = sa.Monitor(range(MODELS), period=10)
    monitor.update_many(rows)
    gap = monitor.gap(30, 33)
    assert gap.high - gap.low < 0.3


@pytest.mark.parametrize("deployed", [0, 7])
def test_a_gap_across_a_reference_is_no_surer_than_the_pairs_own(deployed):
    rng = np.random.default_rng(0)
    rows = 3 * rng.normal(size=(600, 1)) + rng.normal(size=(600, 1)) * np.linspace(-1, 1, MODELS)
    monitor = sa.Monitor(range(MODELS), period=20)
    monitor.update_many(rows)
    monitor.deploy(deployed)
    for other in range(12, 32):
        gap, own = monitor.gap(7, other), sa.compare(rows[:, 7], rows[:, other], 20)
        assert gap.high - gap.low > 0.9 * (own.high - own.low)


@pytest.mark.parametrize("leader", [30, 33])
def test_a_backfill_that_changes_the_leader_leaves_the_open_period_alone(leader):
    monitor, means = sa.Monitor(range(MODELS), period="1h"), np.arange(MODELS) + 1.0
    rng, changed = np.random.default_rng(0), np.where(np.arange(MODELS) == leader, -50, means)

    def add(centres, hours):
        rows = centres + 0.1 * rng.normal(size=(len(hours), MODELS))
        monitor.update_many(rows, t=1.7e9 + 3600 * hours)

    add(means, np.arange(60))
    add(changed, np.full(5000, 60))
    add(changed, np.arange(5, 60).repeat(20))
    add(changed, np.array([61]))
    assert [monitor.estimate(model).value for model in range(MODELS)] == pytest.approx(
        changed, abs=1
    )
