"""Under the default rule, segments start from the overall answer."""

import pickle

import numpy as np
import pytest

import stream_assess as sa


def fed(means, periods, each=1, seed=0, monitor=None, **options):
    """Exponential losses. `means` is segments by models, and each has so many samples a period."""
    rng, means = np.random.default_rng(seed), np.repeat(means, each, axis=0)
    monitor = monitor or sa.Monitor(range(means.shape[1]), period=len(means), **options)
    names = np.tile(np.arange(len(means)) // each, periods)
    monitor.update_many(rng.exponential(np.tile(means, (periods, 1))), segment=names)
    return monitor


def bests(monitor):
    return np.array([segment.best for segment in monitor.segments.values()])


def test_small_segments_that_are_alike_choose_as_the_whole_does():
    means = np.tile([1.2, 1.0, 1.2], (60, 1))
    borrowing, alone = fed(means, 30), fed(means, 30, rule=sa.FixedWindow(30))
    assert (bests(borrowing) == 1).mean() > 0.95 > 0.75 > (bests(alone) == 1).mean()
    snapshot = borrowing.segments[0].snapshot()
    assert snapshot.borrowed > 0.5
    assert f"borrows {snapshot.borrowed:.0%} from the overall answer" in snapshot.verdict
    assert borrowing.snapshot().borrowed == alone.segments[0].snapshot().borrowed == 0


def test_segments_that_differ_go_their_own_way():
    means = 2 - np.eye(3)[np.arange(60) % 3]
    monitor = fed(means, 100)
    assert (bests(monitor) == np.arange(60) % 3).all()
    assert monitor.segments[0].snapshot().borrowed < 0.3


@pytest.mark.parametrize(("each", "periods"), [(1, 25), (300, 1)])
def test_one_segment_in_which_the_best_model_breaks_is_not_outvoted(each, periods):
    means = np.tile([1.0, 1.5], (50, 1))
    monitor = fed(means, 60, each)
    means[7, 0] = 8
    fed(means, periods, each, seed=1, monitor=monitor)
    assert monitor.best == 0
    assert np.flatnonzero(bests(monitor)).tolist() == [7]


def test_a_model_that_diverges_in_one_segment_stays_best_in_the_others():
    means = np.tile([1.0, 3.0], (20, 1))
    means[7, 0] = 1e9
    monitor = fed(means, 40, 3)
    assert monitor.best == 1
    assert np.flatnonzero(bests(monitor)).tolist() == [7]
    assert monitor.segments[0].estimate(0).value == pytest.approx(1, rel=0.4)


def test_values_are_on_each_segments_own_scale():
    sizes = np.geomspace(1, 1000, 30)
    monitor = fed(np.outer(sizes, [1.0, 1.5]), 100, 2)
    values = [[part.estimate(m).value for m in (0, 1)] for part in monitor.segments.values()]
    assert np.array(values) / sizes[:, None] == pytest.approx(np.tile([1, 1.5], (30, 1)), rel=0.4)


def test_error_rates_stay_between_0_and_1():
    rng, monitor = np.random.default_rng(0), sa.Monitor(["a", "b"], period=50)
    monitor.update_many(rng.random((2000, 2)) < [0.1, 0.4], segment=rng.integers(700, size=2000))
    values = [part.estimate(m).value for part in monitor.segments.values() for m in "ab"]
    assert 0 <= min(values) < max(values) <= 1
    assert (bests(monitor) == "a").mean() > 0.97


def test_an_idle_segment_follows_a_change_and_reading_it_changes_nothing():
    means = np.tile([1.0, 2.0], (30, 1))
    read, unread = (fed(means, 40, incumbent=False) for _ in range(2))
    for seed in range(30):
        for monitor in (read, unread):
            fed(means[:15, ::-1], 1, 2, seed, monitor)
        read.segments[29].snapshot(), read.segments[29].history()
    assert read.segments[29].best == read.best == 1
    unread = pickle.loads(pickle.dumps(unread))
    for monitor in (read, unread):
        fed(means[:, ::-1], 3, monitor=monitor)
    assert read.segments[29].snapshot() == unread.segments[29].snapshot()
    assert read.segments[29].champion == read.champion == 1


@pytest.mark.parametrize("incumbent", [True, False])
def test_of_many_segments_that_are_alike_hardly_any_is_said_to_disagree(incumbent):
    said = 0
    for seed in range(10):
        monitor = fed(np.ones((200, 3)), 30, 2, seed, incumbent=incumbent)
        parts = [segment.snapshot() for segment in monitor.segments.values()]
        real = any(part.best != monitor.best and monitor.best not in part.tied for part in parts)
        said += real or any(event.segment is not None for event in monitor.events)
    assert said <= 1


def test_metrics_borrow_too():
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    predictions = y[:, None] + rng.normal(size=(3000, 2)) * [1.1, 1.0]
    found = []
    for rule in (None, sa.FixedWindow(30)):
        monitor = sa.MetricMonitor([0, 1], "rmse", period=100, rule=rule)
        monitor.update_many(y, predictions, segment=np.arange(3000) % 100)
        found.append(bests(monitor).mean())
        values = [segment.estimate(1).value for segment in monitor.segments.values()]
        assert np.mean(values) == pytest.approx(1, abs=0.05)
    assert found[0] > 0.93 > 0.8 > found[1]


def test_corrected_labels_reach_what_a_segment_has_borrowed():
    rng = np.random.default_rng(0)
    ledger = sa.Ledger(sa.Monitor(["low", "high"], period=20), loss="absolute")
    for index in range(2400):
        if index == 2000:
            for wrong in range(7, 2000, 20):
                ledger.label(wrong, rng.normal(0.8, 0.3))
        ledger.record(index, [0.0, 1.0], segment=index % 20)
        ledger.label(index, rng.normal(0.8 if index >= 2000 and index % 20 == 7 else 0.3, 0.3))
    assert np.flatnonzero(bests(ledger.monitor) == "high").tolist() == [7]


def test_events_of_many_segments_come_in_order_of_time():
    rng, monitor = np.random.default_rng(0), sa.Monitor([0, 1], period="1h")
    losses = rng.normal(size=(20_000, 2)) + np.outer(np.tile(rng.uniform(1, 3, 20), 1000), [1, 0])
    monitor.update_many(losses, t=np.arange(20_000) * 60.0, segment=np.arange(20_000) % 20)
    times = [event.time.replace(minute=0) for event in monitor.events]
    assert len(times) == 21
    assert times == sorted(times)


def test_the_only_segment_answers_as_the_whole_does():
    monitor = fed([[1.0, 1.1, 1.2]], 30, each=5)
    whole, only = monitor.snapshot(), monitor.segments[0].snapshot()
    assert only.borrowed == 0
    for model, estimate in whole.models.items():
        assert only.models[model].value == pytest.approx(estimate.value)


def test_a_segment_that_has_one_model_borrows_nothing():
    monitor = fed([[1.0, 1.1], [1.0, 1.1]], 10)
    monitor.update_many([[1.0, np.nan], [2.0, np.nan]], segment=["new", "new"])
    assert monitor.segments["new"].snapshot().borrowed == 0


def test_a_copy_borrows_and_dates_its_leads_alike_as_models_join():
    monitor = fed(np.ones((20, 1)), 5)
    for seed, model in enumerate((1, 2, 3)):
        both = monitor, pickle.loads(pickle.dumps(monitor))
        for each in both:
            each.add(model)
        assert len({repr(list(each.segments.values())) for each in both}) == 1
        for each in both:
            fed(np.ones((20, model + 1)), 5, seed=seed, monitor=each)
        assert len({repr(list(each.segments.values())) for each in both}) == 1
