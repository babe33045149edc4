import pickle

import numpy as np
import pytest

import stream_assess as sa

COLUMNS = "value", "window", "low", "high", "mean", "weight", "best", "champion"


def swapping(periods, every, seed=0):
    """Two models that take turns at being better."""
    losses = np.random.default_rng(seed).random((periods, 2))
    losses[:, 0] += np.arange(periods) // every % 2 * 2 - 1
    return losses


def assert_equal(first, second):
    for column in (*COLUMNS, "period", "time"):
        np.testing.assert_array_equal(getattr(first, column), getattr(second, column))


@pytest.mark.parametrize("rule", [sa.DefaultRule(), sa.FixedWindow(9)], ids=repr)
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("periods", [1, 500, 2183, 60_001])
def test_its_rows_are_those_of_a_replay(periods, timed, rule):
    losses = swapping(periods, 777)
    monitor = sa.Monitor([0, 1], period="1h" if timed else 1, rule=rule)
    monitor.update_many(losses, t=1.7e9 + 3600 * np.arange(periods))
    monitor.close_period()
    history, trace = monitor.history(), sa.replay(losses, rule=rule)
    for column in COLUMNS:
        expected = getattr(trace, column)[history.period - 1]
        np.testing.assert_allclose(getattr(history, column), expected, atol=1e-12)
    assert (history.period[0], history.period[-1]) == (1, periods)
    assert min(periods, 2183 if timed else 500) <= len(history) <= 3600
    changes = np.flatnonzero(np.diff(trace.champion)) + 2
    assert len(changes) >= periods // 800
    assert np.isin(changes, history.period).all()
    steps = np.diff(history.period[~np.isin(history.period, changes)])
    if periods > 60_000 and timed:
        assert steps[-100:].max() == 1
        assert steps[1:100].mean() > 32


def test_reading_and_saving_leave_it_as_it_would_have_been():
    losses, times = swapping(20_000, 1500), 1.7e9 + 60 * np.arange(20_000)
    plain, disturbed = (sa.Monitor(["a", "b"], period="1min") for _ in range(2))
    plain.update_many(losses, t=times)
    for part in np.array_split(np.arange(20_000), 23):
        disturbed.update_many(losses[part], t=times[part])
        before = disturbed.history()
        disturbed = pickle.loads(pickle.dumps(disturbed))
        assert_equal(disturbed.history(), before)
    assert_equal(disturbed.history(), plain.history())


def test_its_newest_row_shows_late_samples():
    monitor = sa.Monitor(["a"], period="1h")
    assert len(monitor.history()) == 0
    for loss in (1, 3):
        monitor.update(loss, t="2025-01-01T09:00")
        monitor.close_period()
    assert monitor.history().period.tolist() == [1]
    assert monitor.history().value.tolist() == [[2]]


def test_it_follows_the_models():
    monitor = sa.Monitor(["a", "b"])
    monitor.update([1, 2])
    monitor.update([1, 2])
    monitor.add("c")
    monitor.remove("a")
    monitor.update([2, 3])
    history = monitor.history()
    assert history.models == ("b", "c")
    np.testing.assert_allclose(history.mean, [[2, np.nan], [2, np.nan], [2, 3]])
    assert history.champion.tolist() == history.best.tolist() == [-1, -1, 0]
    assert history.to_frame()["period"].tolist() == [1, 1, 2, 2, 3, 3]


def test_it_takes_what_the_budget_leaves(tmp_path):
    monitor = sa.Monitor(["a", "b"], period="1min", memory_budget=100_000)
    monitor.update_many(swapping(9000, 2000), t=1.7e9 + 60 * np.arange(9000))
    monitor.save(tmp_path / "state")
    history = sa.Monitor.load(tmp_path / "state").history()
    assert (tmp_path / "state").stat().st_size < 100_000
    assert (history.period[0], history.period[-1]) == (1, 8999)
    assert np.count_nonzero(np.diff(history.champion)) == len(monitor.events) == 4
