"""Units and measures through a ledger, against a monitor that is given them directly."""

import pickle

import numpy as np
import pytest

import stream_assess as sa
from tests.released.recorded import assert_says

OPTIONS = {"period": 50, "horizon": 1, "rule": sa.FixedWindow(100), "limits": {"cost": 2.0}}


def trial(samples=600):
    """Each user suits one model. `a` is the better, and costs too much."""
    rng = np.random.default_rng(0)
    users, y = rng.integers(40, size=samples), rng.normal(size=samples)
    errors = rng.normal(size=(40, 2))[users] * [0.5, 1.0] + rng.normal(0, 0.1, (samples, 2))
    return users, y, y[:, None] + errors, rng.uniform([3, 0], [4, 1], (samples, 2))


def monitor_of(metric):
    if metric:
        return sa.MetricMonitor(["a", "b"], metric, **OPTIONS)
    return sa.Monitor(["a", "b"], **OPTIONS)


def given_directly(metric, users, y, p, costs, **options):
    monitor, values = monitor_of(metric), (y, p) if metric else [(p - y[:, None]) ** 2]
    monitor.update_many(*values, unit=users, measures={"cost": costs}, **options)
    return monitor.snapshot()


@pytest.mark.parametrize("metric", [None, "rmse"])
@pytest.mark.parametrize("way", ["singly", "in bulk", "in parts", "labels first"])
def test_they_reach_the_monitor_through_a_save_and_a_pickle(tmp_path, metric, way):
    users, y, p, costs = data = trial()
    ledger, ids = sa.Ledger(monitor_of(metric)), range(len(y))
    if way == "labels first":
        ledger.label_many(ids, y)
    if way in ("in bulk", "labels first"):
        ledger.record_many(ids, p, unit=users, measures={"cost": costs})
    for i in ids if way == "singly" else ():
        ledger.record(i, p[i], unit=users[i], measures={"cost": costs[i]})
    for i in ids if way == "in parts" else ():
        ledger.record(i, {"a": p[i, 0]}, measures={"cost": {"a": costs[i, 0]}})
        ledger.record(i, {"b": p[i, 1]}, unit=str(users[i]))
        ledger.record(i, {}, unit="another", measures={"cost": {"a": 99, "b": costs[i, 1]}})
    ledger.save(tmp_path / "ledger.npz")
    ledger = pickle.loads(pickle.dumps(sa.Ledger.load(tmp_path / "ledger.npz")))
    for i in ids[:300]:
        ledger.label(i, y[i])
    ledger.label_many(ids[300:], y[300:])
    found, expected = ledger.monitor.snapshot(), given_directly(metric, *data)
    assert_says(found.to_dict(), expected.to_dict())
    assert (found.best, dict(found.barred)) == ("b", {"a": ("cost",)})
    gap, naive = found.gaps["a"], given_directly(metric, None, y, p, costs).gaps["a"]
    assert gap.high - gap.low > 2 * (naive.high - naive.low)


@pytest.mark.parametrize("metric", [None, "rmse"])
def test_measures_may_follow_the_label_and_take_a_corrected_weight(metric):
    users, y, p, costs = trial()
    ledger, ids, w = sa.Ledger(monitor_of(metric)), range(len(y)), 1.0 + users % 3
    ledger.record_many(ids[:100], {"a": p[:100, 0]})
    ledger.record_many(ids[100:], p[100:], measures={"cost": {"a": costs[100:, 0]}})
    ledger.label_many(ids, y)
    ledger.record_many(ids, p, measures={"cost": costs})
    for i in ids:
        ledger.label(i, y[i], w=w[i])
    found = ledger.monitor.snapshot().also["cost"]
    assert [found[m].value for m in "ab"] == pytest.approx(np.average(costs, 0, w))


@pytest.mark.parametrize("bulk", [False, True])
def test_measures_follow_their_models(bulk):
    monitor = sa.Monitor(["a", "b"], rule=sa.FixedWindow(9), limits={"cost": 9, "slow": 9})
    ledger = sa.Ledger(monitor)
    ledger.record(1, [0, 0], unit=7, measures={"cost": [1, 2], "slow": [3, 4]})
    ledger.record(2, [0, 0])
    monitor.remove("a")
    monitor.add("c")
    ledger.label_many([1, 2], [0, 0]) if bulk else ledger.label(1, 0)
    monitor.add("d")
    ledger.record(1, {"d": 0}, measures={"slow": {"d": 5}})
    also = monitor.snapshot().also
    found = [also[name][model].value for name in ("cost", "slow") for model in "bcd"]
    np.testing.assert_equal(found, [2, np.nan, np.nan, 4, np.nan, 5])


def test_a_bad_measure_is_refused_and_a_repeat_is_counted():
    ledger = sa.Ledger(monitor_of(None))
    with pytest.raises(ValueError, match="no limit on the measure 'costs'"):
        ledger.record(1, [0, 0], measures={"costs": [1, 2]})
    with pytest.raises(ValueError, match="2 samples, but 'cost' has 1"):
        ledger.record_many([1, 2], [[0, 0], [0, 0]], measures={"cost": [[1, 2]]})
    assert ledger.pending == 0
    for _ in range(2):
        ledger.record(1, [0, 0], unit="u", measures={"cost": {"a": 1}})
    assert (ledger.pending, ledger.repeated) == (1, 1)


@pytest.mark.parametrize("rule", [None, sa.FixedWindow(None)])
def test_units_count_for_a_model_that_always_predicts_after_the_label(rule):
    users, y, p, _ = trial(2000)
    early, late = (sa.Ledger(sa.Monitor(["a", "b"], period=50, rule=rule)) for _ in range(2))
    for ids in np.arange(len(y)).reshape(-1, 20):
        early.record_many(ids, p[ids], unit=users[ids])
        late.record_many(ids, {"a": p[ids, 0]}, unit=users[ids])
        for ledger in (early, late):
            ledger.label_many(ids, y[ids])
        late.record_many(ids, {"b": p[ids, 1]})
    found, expected = (ledger.monitor.gap("a", "b") for ledger in (late, early))
    assert found.high - found.low == pytest.approx(expected.high - expected.low, rel=0.15)
