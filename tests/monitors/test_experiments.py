"""Units, limits, and a fixed test set."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import stream_assess as sa

ALL = sa.FixedWindow(None)


def visits(seed, users=300, samples=6000, arms="by user"):
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(size=users)
    user = rng.choice(users, samples, p=activity / activity.sum())
    seen = rng.normal(size=users)[user] + rng.normal(size=samples)
    arm = rng.integers(2, size=users)[user] if arms == "by user" else rng.integers(2, size=samples)
    return np.where(arm[:, None] == [0, 1], seen[:, None], np.nan), user, arm, seen


def robust_error(y, x, groups):
    return sm.OLS(y, x).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse[-1]


def width(estimate):
    return (estimate.high - estimate.low) / (2 * 1.96)


@pytest.mark.parametrize(
    ("rule", "arms"), [(None, "by user"), (ALL, "by user"), (None, "by visit")]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_split_gap_is_about_as_wide_as_a_cluster_robust_one(rule, arms, seed):
    losses, user, arm, seen = visits(seed, arms=arms)
    monitor = sa.Monitor([0, 1], period=100, rule=rule)
    monitor.update_many(losses, unit=user)
    ratio = width(monitor.gap(0, 1)) / robust_error(seen, sm.add_constant(arm), user)
    assert 0.9 < ratio < (1.5 if arms == "by user" else 2.5)


@pytest.mark.parametrize("rule", [None, ALL, sa.FixedWindow(60)])
def test_so_is_a_paired_one_and_a_models_own_interval(rule):
    _, user, _, seen = visits(0)
    rng = np.random.default_rng(1)
    other = seen + 0.01 * (rng.normal(size=300)[user] + rng.normal(size=6000))
    monitor = sa.Monitor([0, 1], period=100, rule=rule)
    monitor.update_many(np.c_[seen, other], unit=user)
    for found, values in (monitor.gap(0, 1), seen - other), (monitor.estimate(0), seen):
        assert 0.9 < width(found) / robust_error(values, np.ones(6000), user) < 1.7


def test_equal_arms_seldom_show_a_lead_once_their_users_are_named():
    misled = np.zeros(2)
    for seed in range(30):
        losses, user, _, _ = visits(seed)
        for place, unit in enumerate((None, user)):
            monitor = sa.Monitor([0, 1], period=100)
            monitor.update_many(losses, unit=unit)
            misled[place] += bool(monitor.events or not monitor.snapshot().tied)
    assert misled[0] >= 12
    assert misled[1] <= 2


@pytest.mark.parametrize("kind", ["a night of ten users", "a late whale", "rare users who fail"])
def test_nor_do_they_when_a_few_users_decide(kind):
    misled = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        user, bent, noise = rng.integers(300, size=10_000), rng.normal(size=300), 1
        if "night" in kind:
            user[-1000:] %= 10
        elif "whale" in kind:
            user[-1000::2] = 0
        else:
            bent, noise = 1.0 * (rng.random(300) < 0.015), 0
        seen, arm = bent[user] + noise * rng.normal(size=10_000), rng.integers(2, size=300)[user]
        monitor = sa.Monitor([0, 1], period=100)
        monitor.update_many(np.where(arm[:, None] == [0, 1], seen[:, None], np.nan), unit=user)
        misled += bool(monitor.events or not monitor.snapshot().tied)
    assert misled <= 2


@pytest.mark.parametrize(("errors", "tied"), [(1, (1,)), (2, (1,)), (12, ())])
def test_an_error_or_two_are_no_real_lead_for_a_model_that_has_made_none(errors, tied):
    losses = np.zeros((3000, 2))
    losses[np.linspace(100, 2900, errors, dtype=int), 1] = 1
    assert sa.select(losses, 100).tied == tied


def test_a_real_lead_is_still_promoted_even_after_a_spike():
    losses, user, _, _ = visits(0, samples=20_000)
    losses[50] *= 1e9
    same, better = (sa.Monitor([0, 1], period=100) for _ in range(2))
    same.update_many(losses, unit=user)
    better.update_many(losses - [0, 1], unit=user)
    assert (same.events, same.snapshot().tied, better.champion) == ((), (1 - same.best,), 1)


def test_units_count_alike_one_by_one_in_bulk_in_segments_and_after_a_save():
    losses, user, _, _ = visits(0, samples=1000)
    bulk, single = (sa.Monitor([0, 1], period=90, rule=ALL) for _ in range(2))
    bulk.update_many(losses, unit=pd.Series(user, dtype=float), segment="eu")
    for index, (row, unit) in enumerate(zip(losses.tolist(), user, strict=True)):
        single.update(row, unit=str(unit), segment="eu")
        single = pickle.loads(pickle.dumps(single)) if index % 301 == 0 else single
    single.add(2)
    for found in (single, single.segments["eu"]):
        assert width(found.gap(0, 1)) == pytest.approx(width(bulk.gap(0, 1)))


def test_a_metric_allows_for_units():
    rng = np.random.default_rng(0)
    user = rng.integers(100, size=5000)
    y = rng.random(5000) < 0.4
    flags = (y ^ (rng.random(5000) < rng.beta(0.3, 1.5, 100)[user])).astype(int)
    widths = []
    for unit in (None, user):
        monitor = sa.MetricMonitor(["a"], "f1", period=250)
        monitor.update_many(y.astype(int), flags, unit=unit)
        widths.append(width(monitor.estimate("a")))
    assert widths[1] > 2.5 * widths[0]


def priced(monitor, samples, losses, costs, seed=0, **options):
    rng = np.random.default_rng(seed)
    shape = samples, len(losses)
    measures = {"cost": np.multiply(costs, rng.uniform(0.5, 1.5, shape))}
    monitor.update_many(rng.normal(losses, 1, shape), measures=measures, **options)
    return monitor


@pytest.mark.parametrize("rule", [None, ALL, sa.FixedWindow(5)])
@pytest.mark.parametrize("period", [1, 200])
def test_a_model_over_a_limit_is_neither_best_nor_promoted(rule, period):
    monitor = sa.Monitor(["old", "dear", "new"], limits={"cost": 2}, rule=rule, period=period)
    snapshot = priced(monitor, 3000, [6, 0, 3], [1, 4.5, 1.5]).snapshot()
    assert (snapshot.best, snapshot.champion) == ("new", "new")
    assert dict(snapshot.barred) == {"dear": ("cost",)}
    assert snapshot.also["cost"]["dear"].value == pytest.approx(4.5, rel=0.3)
    assert "dear is barred by the limit of 2 on cost" in snapshot.verdict
    assert [event.model for event in monitor.events] == ["new"]


def test_a_barred_champion_gives_way_and_may_come_back():
    monitor = priced(sa.Monitor(["a", "b"], limits={"cost": 2}, period=50), 1000, [0, 1], [1, 1])
    priced(monitor, 100, [0, 1], [5, 1], segment="eu")
    event = monitor.events[0]
    assert (event.kind, event.model, event.previous, event.limits) == (
        "replacement",
        "b",
        "a",
        ("cost",),
    )
    assert event.period == 21
    monitor = pickle.loads(pickle.dumps(monitor))
    assert (
        list(monitor.segments["eu"].snapshot().barred) == list(monitor.snapshot().barred) == ["a"]
    )
    monitor.add("c")
    priced(monitor, 3000, [0, 1, -3], [1, 1, 9])
    assert (monitor.champion, list(monitor.snapshot().barred)) == ("a", ["c"])


def test_if_all_are_barred_the_verdict_and_one_event_say_so():
    monitor = priced(sa.Monitor(["a", "b"], limits={"cost": 2}, period=50), 1000, [1, 0], [3, 4])
    assert monitor.snapshot().verdict.startswith("Every model is barred")
    assert [(event.kind, event.model) for event in monitor.events] == [("barred", "a")]
    assert (monitor.best, monitor.champion) == ("b", "a")


def test_a_model_just_within_its_limit_is_seldom_barred():
    replaced = 0
    for seed in range(20):
        monitor = sa.Monitor(["a", "b"], limits={"cost": 2.01}, period=10)
        replaced += bool(priced(monitor, 5000, [0, 1], [2, 1], seed).events)
    assert replaced <= 2
    assert "a may break the limit of 2.01 on cost" in monitor.snapshot().verdict


def test_a_measure_that_is_often_infinite_bars_and_one_that_has_stopped_is_unknown():
    monitor = priced(sa.Monitor(["a", "b"], limits={"cost": 2}, period=50), 500, [0, 1], [1, 1])
    costs = np.where(np.arange(200)[:, None] % 3, 1, [np.inf, 1])
    monitor.update_many(np.tile([0, 1], (200, 1)), measures={"cost": costs})
    assert "a is barred by the limit of 2 on cost: it has inf" in monitor.snapshot().verdict
    monitor.deploy("a")
    assert "replace a, the champion" in monitor.snapshot().verdict
    monitor.remove("a")
    monitor.update_many(np.ones(5000))
    assert "not known whether b keeps the limit" in monitor.snapshot().verdict


def test_a_canary_beyond_its_limit_is_not_promoted_while_that_is_in_doubt():
    rng, monitor = np.random.default_rng(0), sa.Monitor(["a", "b"], limits={"cost": 2}, period=20)
    rows = 40_000
    served = np.where((rng.random(rows) < 0.01)[:, None] == [False, True], 1, np.nan)
    costs = served * np.c_[np.ones(rows), rng.uniform(2, 4, rows)]
    monitor.update_many(served * rng.normal([5, 0], 1, (rows, 2)), measures={"cost": costs})
    assert (monitor.events, list(monitor.snapshot().barred)) == ((), ["b"])


def test_a_test_sets_champion_follows_corrected_labels_and_scant_overlap_does_not_decide():
    ledger = sa.Ledger(sa.Monitor(["a", "b"], rule=ALL, incumbent=False))
    ledger.record_many(range(50), np.tile([0.0, 1.0], (50, 1)))
    for y in (0.1, 0.9):
        ledger.label_many(range(50), np.full(50, y))
    assert ledger.monitor.champion == "b"
    losses = np.random.default_rng(0).normal([0, 1], 1, (600, 2))
    losses[:5], losses[5:300, 0], losses[300:, 1] = [3, 0], np.nan, np.nan
    assert sa.select(losses, rule=ALL, incumbent=False).champion == 0


def test_measures_may_be_missing_but_not_misnamed():
    monitor = sa.Monitor(["a", "b"], limits={"cost": 2}, period=2)
    monitor.update([0, 1])
    monitor.update_summary(sa.Summary.of({"a": [0], "b": [1]}))
    assert "not known whether a keeps the limit" in monitor.snapshot().verdict
    with pytest.raises(ValueError, match="no limit on the measure 'cots'"):
        monitor.update([0, 1], measures={"cots": [1, 1]})
    with pytest.raises(TypeError, match="in the measure 'cost'"):
        monitor.update([0, 1], measures={"cost": {"a": "cheap"}})
    for _ in range(2):
        monitor.update([0, 1], measures={"cost": {"a": 1.5}})
    snapshot = monitor.snapshot()
    assert (snapshot.samples, snapshot.also["cost"]["a"].value) == (4, 1.5)


def test_a_metric_may_have_a_limit_on_another_and_on_a_measure():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.3).astype(int)
    careful, slow = y * (rng.random(4000) < 0.6), y * (rng.random(4000) < 0.9)
    limits = {"precision": 0.9, "seconds": 1}
    monitor = sa.MetricMonitor(["all", "careful", "slow"], "recall", limits=limits, period=200)
    seconds = rng.random((4000, 3)) * [1, 1, 4]
    monitor.update_many(y, np.c_[np.ones_like(y), careful, slow], measures={"seconds": seconds})
    snapshot = pickle.loads(pickle.dumps(monitor)).snapshot()
    assert dict(snapshot.barred) == {"all": ("precision",), "slow": ("seconds",)}
    assert (snapshot.best, snapshot.champion) == ("careful", "careful")
    with pytest.raises(ValueError, match="recall decides"):
        sa.MetricMonitor(["a"], "recall", limits={"recall": 0.5})


@pytest.mark.parametrize("samples", [2, 3, 4, 10, 500])
def test_a_test_set_agrees_with_a_paired_t_test(samples):
    a, b = np.random.default_rng(samples).normal([[0], [0.3]], 1, (2, samples))
    gap, test = sa.compare(a, b, rule=ALL), stats.ttest_rel(a, b)
    assert (gap.low, gap.high) == pytest.approx(tuple(test.confidence_interval()), rel=1e-3)
    snapshot = sa.select({"a": a, "b": b}, samples, rule=ALL, incumbent=False)
    assert ("The lead is real;" in snapshot.verdict) == (test.pvalue < 0.05)


def test_the_order_of_a_test_sets_rows_and_columns_does_not_matter():
    rng, said = np.random.default_rng(0), set()
    frame = pd.DataFrame(
        rng.random((500, 4)) < [0.3, 0.28, 0.35, 0.1], columns=list("abcd"), dtype=float
    )
    frame.loc[:99, "c"], frame.loc[:99, "d"] = np.nan, np.inf
    for period in (1, 1, 1, 20, 500):
        shuffled = frame.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
        for rows in (shuffled, shuffled.sort_index()):
            monitor = sa.Monitor(rows, rule=ALL, incumbent=False, period=period)
            monitor.update_many(rows)
            snapshot = monitor.snapshot()
            said.add(
                (snapshot.verdict, snapshot.champion, frozenset(snapshot.tied), monitor.events)
            )
    assert len(said) == 1
    assert snapshot.champion == frame[["a", "b", "c"]].mean().idxmin()


def test_all_history_takes_constant_memory_and_late_rows():
    rng = np.random.default_rng(0)
    monitor = sa.Monitor(["a", "b"], rule=ALL, period="1min", memory_budget=100_000)
    losses, minutes = rng.random((60_000, 2)), np.arange(60_000) - rng.integers(5, size=60_000)
    monitor.update_many(losses, t=1.7e9 + 60 * minutes)
    monitor.close_period()
    assert len(pickle.dumps(monitor)) < 100_000
    assert monitor.estimate("a").value == pytest.approx(losses[:, 0].mean())
    assert sa.assess(losses[:, 0], 7, rule=ALL).value == pytest.approx(losses[:, 0].mean())
