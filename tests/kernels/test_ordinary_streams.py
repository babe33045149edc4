"""Streams that users meet, on which a confident answer could easily be the wrong one."""

import pickle

import numpy as np
import pytest

import stream_assess as sa

START, HOUR, DAY = 1_699_920_000.0, 3600, 86_400
each_seed = pytest.mark.parametrize("rng", range(3), indirect=True)


@pytest.fixture
def rng(request):
    return np.random.default_rng(getattr(request, "param", 0))


def fed(losses, period=100, t=None):
    monitor = sa.Monitor(["a", "b"], period=period)
    monitor.update_many(losses, t=t)
    return monitor


def split(losses, to_b):
    return np.where(to_b[:, None] == [False, True], losses[:, None], np.nan)


@each_seed
@pytest.mark.parametrize(("cost", "period"), [(1000, 100), (1e5, 1000)])
def test_spikes_that_recur_are_the_loss(rng, cost, period):
    missed = (rng.random((200_000, 1)) < 5e-4) & (rng.random((200_000, 1)) < [0.1, 0.8])
    losses = (rng.random((200_000, 2)) < [0.05, 0.01]) + cost * missed
    monitor = fed(losses, period)
    assert monitor.best == monitor.champion == "a"
    assert monitor.estimate("b").value == pytest.approx(losses[:, 1].mean(), rel=0.6)


@pytest.mark.parametrize("usual", [0, 0.1])
@pytest.mark.parametrize("burst", [1, 5])
def test_a_spike_that_stands_alone_is_forgotten(rng, usual, burst):
    losses = 1.0 * (rng.random((30_000, 2)) < [0.2, usual])
    losses[1000 : 1000 + burst, 1] = 1e9
    monitor = fed(losses)
    assert monitor.best == monitor.champion == "b"
    assert monitor.estimate("b").value == pytest.approx(usual, abs=0.02)


@each_seed
@pytest.mark.parametrize("after", [300, 1000])
def test_a_canary_gains_nothing_when_both_get_worse(rng, after):
    to_b = rng.random(19_000 + after) < 0.05
    rate = np.repeat([0.1, 0.3], [19_000, after]) * np.where(to_b, 1.2, 1)
    snapshot = fed(split(1.0 * (rng.random(len(rate)) < rate), to_b)).snapshot()
    assert "a" in (snapshot.best, *snapshot.tied)
    assert snapshot.models["b"].value > 0.18


def test_a_canary_without_errors_so_far_is_not_promoted(rng):
    to_b = np.arange(400) % 20 == 19
    monitor = fed(split(1.0 * (rng.random(400) < 0.1) * ~to_b, to_b), 20)
    assert (monitor.champion, monitor.snapshot().tied) == ("a", ("a",))


@each_seed
@pytest.mark.parametrize("shares", [(0.6, 0.05), (0.95, 0.02)])
def test_a_share_that_changes_within_a_period_cancels(rng, shares):
    t = START + 36.0 * np.arange(72_000)
    night = t // HOUR % 24 < 8
    to_b = rng.random(len(t)) < np.where(night, *shares)
    monitor = fed(split(rng.normal(5 - night + 0.1 * to_b), to_b), "1d", t)
    assert monitor.gap("b", "a").value == pytest.approx(0.1, abs=0.09)
    assert monitor.champion == "a"


def test_an_arm_whose_labels_come_later_is_compared_at_its_own_times(rng):
    t, to_b = START + 10.0 * np.arange(30_000), rng.random(30_000) < 0.3
    losses = split(rng.normal(1 + 3 * (np.arange(30_000) > 27_000) + 0.3 * to_b), to_b)
    order = np.argsort(t + 5 * HOUR * to_b)[:29_400]
    monitor = sa.Monitor(["a", "b"], period="1h")
    for row in order:
        monitor.update(losses[row].tolist(), t=t[row])
    assert monitor.gap("b", "a").value == pytest.approx(0.3, abs=0.15)


@pytest.mark.parametrize(("batch", "period"), [(150, 1), (40, 100), (500, 1000)])
def test_the_better_of_two_arms_that_arrive_in_batches_is_promoted(rng, batch, period):
    to_b = np.arange(max(12_000, 80 * batch)) // batch % 2 == 1
    worse, better = (fed(split(abs(rng.normal(0, 1 + arm)), to_b), period) for arm in (to_b, ~to_b))
    assert not worse.events
    assert [(event.kind, event.model) for event in better.events] == [("promotion", "b")]


@pytest.mark.parametrize("rng", range(8), indirect=True)
def test_a_champion_with_little_traffic_is_not_taken_for_silent(rng):
    to_b = rng.random(3000) < 0.98
    assert not fed(split(rng.normal(1.0 + to_b), to_b), 1).events


def test_arms_that_never_interleave_have_no_real_lead(rng):
    to_b = np.arange(2000) >= 1000
    snapshot = fed(split(rng.normal(2.0 - to_b), to_b)).snapshot()
    assert "apart" in snapshot.warnings
    assert snapshot.tied
    assert "The lead is real" not in snapshot.verdict


def test_a_model_that_is_away_every_night_keeps_its_title(rng):
    t = START + 30.0 * np.arange(20_000)
    losses = rng.exponential([1, 1.5], (len(t), 2))
    losses[t // HOUR % 24 >= 16, 0] = np.nan
    assert all(event.time.timestamp() < START + 2 * DAY for event in fed(losses, "15min", t).events)


def test_an_unscored_champion_is_warned_of_soon_and_replaced_in_the_end(rng):
    t = START + DAY / 200 * np.arange(24_000)
    losses = rng.exponential([1, 1.5], (len(t), 2))
    losses[16_000:, 0] = np.nan
    soon = fed(losses[:16_401], "1d", t[:16_401]).snapshot()
    assert (soon.champion, list(soon.warnings)) == ("a", ["stale"])
    assert "The lead is real" not in soon.verdict
    later = fed(losses, "1d", t).snapshot()
    assert (later.champion, list(later.warnings)) == ("b", ["silent"])


def test_a_stream_with_no_scores_left_is_warned_of(rng):
    monitor = fed(rng.exponential([1, 2], (1000, 2)), 1)
    monitor.update_many([[None, None]] * 100)
    assert list(monitor.snapshot().warnings) == ["stale"]
    assert "The lead is real" not in monitor.snapshot().verdict


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5])
def test_a_healthy_stream_has_no_warning(rng, share):
    losses = rng.exponential([1, 1.2], (20_000, 2))
    assert not fed(losses).snapshot().warnings
    assert not fed(split(losses[:, 0], rng.random(20_000) < share)).snapshot().warnings


@pytest.mark.parametrize("share", [0.03, 0.6])
def test_a_failing_model_is_neither_best_nor_promoted_until_it_recovers(rng, share):
    losses = rng.normal(0, [1.5, 1], (30_000, 2)) ** 2
    losses[:10_000, 1][rng.random(10_000) < share] = np.inf
    monitor = fed(losses[:10_000])
    assert (monitor.best, monitor.champion) == ("a", "a")
    assert "b fails on" in monitor.snapshot().warnings["failing"]
    monitor = pickle.loads(pickle.dumps(monitor))
    monitor.update_many(losses[10_000:])
    assert (monitor.best, monitor.champion, monitor.snapshot().warnings) == ("b", "b", {})


def test_failures_that_have_stopped_are_soon_forgiven(rng):
    losses = rng.normal([2, 1], 0.1, (100, 2))
    losses[:20, 1] = np.inf
    assert (fed(losses[:30], 1).best, fed(losses, 1).best) == ("a", "b")


@pytest.mark.parametrize("period", [20, 100])
def test_models_that_fail_alike_keep_their_places(rng, period):
    losses = rng.exponential([1, 1.2], (200_000, 2))
    losses[rng.random(losses.shape) < 0.1] = np.inf
    monitor = fed(losses, period)
    assert not monitor.events
    assert list(monitor.snapshot().warnings) == ["failures"]


@each_seed
def test_a_diverged_model_is_not_tied(rng):
    wild = 1e10 * np.exp(np.cumsum(rng.normal(0, 0.1, 1000))) * rng.exponential(size=1000)
    assert not fed(np.c_[rng.exponential(0.1, 1000), wild], 1).snapshot().tied


@each_seed
def test_an_interval_stays_among_the_means_of_the_days(rng):
    losses = (rng.standard_t(4, (300, 900)) * rng.lognormal(3, 0.35, (300, 1))) ** 2
    found, days = sa.assess(losses.ravel(), 900), losses.mean(axis=1)
    assert days.min() <= found.low < days.mean() < found.high <= days.max()


def test_the_verdict_gives_a_lead_in_losses_as_a_percentage_too():
    assert "by 1 (25% lower)" in fed([[4, 3]] * 200).snapshot().verdict
    assert "%" not in fed([[-3, -4]] * 200).snapshot().verdict
