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
    assert 3000 < event.time.timestamp() < 4000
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
    streams = (errors(seed, (2000, [0.2, 0.25]), (3000, [0.2, 0.1])) for seed in range(41))
    delays = [watched(s, period=size).events[0].period * size - 2000 for s in streams]
    assert np.median(delays) <= 750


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
    losses = errors(0, (3000, [0.1]), (3000, [0.35]), (3000, [0.1]))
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
