"""The champion and the tolerance."""

import dataclasses

import numpy as np
import pytest

import stream_assess as sa


def errors(seed, *stretches):
    """0/1 losses, from (samples, error rates) for each stretch."""
    rates = np.concatenate([np.tile(rate, (samples, 1)) for samples, rate in stretches])
    return np.random.default_rng(seed).random(rates.shape) < rates


def watched(losses, w=None, **options):
    monitor = sa.Monitor(list("abcde"[: losses.shape[1]]), **options)
    monitor.update_many(losses, t=np.arange(len(losses)), w=w)
    return monitor


OVERTAKEN = errors(0, (3000, [0.2, 0.3]), (3000, [0.2, 0.05]))


@pytest.mark.parametrize("period", [1, 20, "1min"])
@pytest.mark.parametrize("rule", [None, sa.PaperRule(bound=0.1, max_window=500), sa.FixedWindow(9)])
def test_one_change_of_leader_is_one_promotion(period, rule):
    heard = []
    monitor = watched(OVERTAKEN, period=period, rule=rule, on_event=heard.append)
    (event,) = monitor.events
    assert (event.kind, event.model, event.previous, monitor.champion) == (
        "promotion",
        "b",
        "a",
        "b",
    )
    assert 3000 < event.time.timestamp() < (6000 if period == "1min" else 4000)  # a short history
    assert event.evidence >= 20
    assert event.estimate.value < 0
    assert heard == [event]
    with pytest.raises(dataclasses.FrozenInstanceError):
        event.model = "a"


@pytest.mark.parametrize("losses", [[[2, 1]] * 400, [[1, 2]] * 400 + [[2, 1]] * 400])
def test_losses_without_noise_are_evidence_too(losses):
    assert [event.model for event in watched(np.array(losses)).events] == ["b"]


def test_scores_promote_the_higher():
    assert watched(1 - OVERTAKEN, higher_is_better=True).champion == "b"
    assert watched(OVERTAKEN[:, ::-1], champion="b").champion == "a"


@pytest.mark.parametrize(("margin", "champion"), [(0.05, "b"), (0.2, "a")])
def test_a_challenger_must_clear_the_margin(margin, champion):
    monitor = watched(OVERTAKEN, margin=margin)
    assert (monitor.best, monitor.champion) == ("b", champion)


@pytest.mark.parametrize(("size", "shock"), [(1, 0), (20, 0), (50, 1)])
@pytest.mark.parametrize("noise", ["zero-one", "squared", "heavy"])
def test_equal_models_are_seldom_promoted(noise, size, shock):
    rng, promoted = np.random.default_rng(0), 0
    for _ in range(40):
        z = rng.normal(size=(10_000, 5)) + shock * rng.normal(size=(10_000 // size, 5)).repeat(
            size, 0
        )
        losses = {"zero-one": z > 1, "squared": z**2, "heavy": np.exp(1.2 * z)}[noise]
        promoted += bool(watched(losses, period=size).events)
    assert promoted <= 2


@pytest.mark.parametrize("size", [1, 25])
def test_a_real_lead_is_found_soon(size):
    streams = (errors(seed, (2000, [0.2, 0.25]), (9000, [0.2, 0.1])) for seed in range(21))
    delays = [watched(s, period=size).events[0].period * size - 2000 for s in streams]
    assert np.median(delays) <= (750 if size == 1 else 1250)


@pytest.mark.parametrize("period", [1, 2, 50])
def test_weights_count_between_periods_too(period):
    flaky, positive = errors(0, (10_000, [0.2, 0.1])).T
    # Never predicting the rare class errs least often, and is far worse under class weights.
    losses, weights = np.column_stack([flaky, positive]), np.where(positive, 9.0, 1.0)
    monitor = watched(losses, weights, period=period, tolerance=0.35)
    assert [(event.kind, event.model) for event in monitor.events] == [("exceeded", "b")]
    assert monitor.estimate("b").value == pytest.approx(0.5, abs=0.05)
    assert watched(losses, weights, period=period, champion="b").champion == "a"


def test_a_spike_delays_a_promotion_but_does_not_prevent_it():
    losses = OVERTAKEN * 1.0
    losses[2900, 1] = 1e12
    assert watched(losses).champion == "b"


def test_a_removed_champion_is_replaced_by_the_best():
    monitor = watched(np.array([[1, 3, 2]] * 5))
    monitor.remove("a")
    assert [(e.kind, e.model, e.previous) for e in monitor.events] == [("replacement", "c", "a")]
    monitor.remove("b")
    assert (monitor.champion, len(monitor.events)) == ("c", 1)


def test_a_silent_champion_is_replaced_by_the_best():
    monitor = watched(np.array([[1, 3, 2]] * 5 + [[np.inf, 3, 2]] * 20))
    assert [(e.kind, e.model, e.previous) for e in monitor.events] == [("replacement", "c", "a")]


@pytest.mark.parametrize("higher", [False, True])
@pytest.mark.parametrize("period", [1, 50])
def test_the_tolerance_is_reported_once_each_way(period, higher):
    losses = errors(0, (3000, [0.1]), (3000, [0.35]), (3000, [0.05]))
    values, tolerance = (1 - losses, 0.8) if higher else (losses, 0.2)
    options = {"period": period, "tolerance": tolerance, "higher_is_better": higher}
    exceeded, recovered = watched(values, **options).events
    assert (exceeded.kind, exceeded.time.timestamp() // 1000) == ("exceeded", 3)
    assert (recovered.kind, recovered.time.timestamp() // 1000) == ("recovered", 6)
    assert watched(values[:6000], **options).snapshot().exceeding == ("a",)


def test_a_callback_that_raises_harms_nothing(caplog):
    def callback(event):
        assert monitor.champion == event.model
        raise RuntimeError("pager is down")

    monitor = sa.Monitor(["a", "b"], on_event=callback)
    for second, row in enumerate(OVERTAKEN):
        monitor.update(row, t=second)
    assert "pager is down" in caplog.text
    assert monitor.snapshot() == watched(OVERTAKEN).snapshot()
    assert monitor.events == watched(OVERTAKEN).events


def test_the_log_of_events_is_bounded():
    monitor = sa.Monitor([0])
    for model in range(1, 1100):
        monitor.add(model)
        monitor.remove(model - 1)
    assert [event.model for event in monitor.events] == list(range(100, 1100))


def persistent(seed, shape, correlation):
    """Standard normal noise, each row much like the one before."""
    noise = np.random.default_rng(seed).normal(size=shape)
    for row in range(1, len(noise)):
        noise[row] = correlation * noise[row - 1] + np.sqrt(1 - correlation**2) * noise[row]
    return noise


def split(losses, share=0.5):
    """Each sample is scored by one model, and this share of them by the second."""
    second = np.random.default_rng(1).random(len(losses)) < share
    return np.where(np.column_stack([~second, second]), losses, np.nan)


@pytest.mark.parametrize(("period", "correlation"), [(1, 0.5), (1, 0.9), (10, 0.9)])
def test_equal_models_with_correlated_losses_are_seldom_promoted(period, correlation):
    runs = np.split(persistent(0, (3000, 120), correlation), 40, axis=1)
    assert sum(bool(watched(losses, period=period).events) for losses in runs) <= 2


def test_equal_models_with_lasting_shocks_are_seldom_promoted():
    shocks = 0.5 * persistent(0, (200, 120), 0.7).repeat(50, axis=0)
    runs = np.split(shocks + np.random.default_rng(1).normal(size=shocks.shape), 40, axis=1)
    assert sum(bool(watched(losses, period=50).events) for losses in runs) <= 2


@pytest.mark.parametrize("period", [1, 10])
def test_the_tolerance_allows_for_correlated_losses(period):
    noise, options = persistent(0, (4000, 40), 0.9), {"period": period, "tolerance": 0}
    assert sum(bool(watched(run[:, None], **options).events) for run in noise.T) <= 2
    risen = noise[:, :1] + np.repeat([-1, 2], 2000)[:, None]
    (event,) = watched(risen, **options).events
    assert (event.kind, event.time.timestamp() // 1000) == ("exceeded", 2)


def test_a_weekly_series_is_long_enough_for_a_promotion():
    streams = np.random.default_rng(0).normal([10, 3], 1, (51, 100, 2))
    assert np.median([watched(losses).events[0].period for losses in streams]) <= 30


@pytest.mark.parametrize("period", [1, 200])
def test_a_canary_that_shares_no_sample_is_promoted(period):
    assert watched(split(errors(0, (20_000, [0.3, 0.1])), 0.05), period=period).champion == "b"
    assert watched(split(errors(0, (20_000, [0.3, 0.3])), 0.05), period=period).champion == "a"


@pytest.mark.parametrize("period", [1, 100])
def test_a_split_overrules_an_old_shadow_test(period):
    turned = [errors(0, (5000, [0.1, 0.2])), split(errors(0, (1000, [0.9, 0.2])))]
    assert watched(np.vstack(turned), period=period).champion == "b"
    one_shared = [[0, 1], split(errors(0, (9000, [0.3, 0.1])))]
    assert watched(np.vstack(one_shared), period=period).champion == "b"


@pytest.mark.parametrize("period", [1, 100])
def test_skipping_the_hard_samples_gains_nothing(period):
    hard = np.random.default_rng(0).random(10_000) < 0.5
    losses = np.column_stack([np.where(hard, 10, 0.1), np.where(hard, np.nan, 0.11)])
    assert watched(losses, period=period).events == ()


@pytest.mark.parametrize("latest", [0, 60])
def test_a_change_of_leader_is_found_once_the_labels_are_in(latest):
    days, promoted = np.arange(9000) // 50, 0
    for seed in range(10):
        ledger = sa.Ledger(sa.Monitor(["a", "b"], period="1d"), loss="absolute")
        for sample, row in enumerate(errors(seed, (1500, [0.2, 0.3]), (7500, [0.3, 0.2])) * 1.0):
            ledger.record(sample, row.tolist(), t=days[sample] * 86_400.0)
        due = days + np.random.default_rng(100 + seed).uniform(0, latest + 1, len(days))
        for sample in np.argsort(due).tolist():
            ledger.label(sample, 0.0)
        ledger.monitor.close_period()
        promoted += [event.model for event in ledger.monitor.events] == ["b"]
    assert promoted >= 8


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("size", "season", "wait"), [(300, 12, 60), (1, 365, 400), (5, 2000, 400)])
def test_a_lead_whose_size_follows_the_season_is_promoted(seed, size, season, wait):
    scale = 1 + 20 * np.sin(np.arange(wait).repeat(size) * np.pi / season) ** 2
    new, excess = np.random.default_rng(seed).exponential(size=(2, len(scale)))
    assert watched(np.c_[new + scale * excess, new], period=size).champion == "b"


@pytest.mark.parametrize("tolerance", [None, 1])
def test_a_long_life_brings_no_false_alarm(tolerance):
    losses = np.random.default_rng(0).exponential(size=(3_000_000, 2))
    assert not watched(losses, period=100, tolerance=tolerance).events
