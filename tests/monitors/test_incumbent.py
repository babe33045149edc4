"""The champion where no model is deployed, and `deploy`."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest

import stream_assess as sa


def fed(columns, **options):
    monitor = sa.Monitor(columns, **{"incumbent": False} | options)
    monitor.update_many(columns)
    return monitor


def noise(seed, rows, **means):
    rng = np.random.default_rng(seed)
    return {name: mean + rng.normal(size=rows) for name, mean in means.items()}


def told(monitor):
    return [(e.kind, e.model, e.previous, e.period) for e in monitor.events]


@pytest.mark.parametrize("rule", [None, sa.FixedWindow(20), sa.PaperRule()])
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_columns_does_not_matter(rule, seed):
    frame = pd.DataFrame(noise(seed, 1500, a=0.1, b=0, c=np.linspace(0.5, -1, 1500))).round()
    frame["twin"] = frame["c"]
    said = set()
    for order in list(itertools.permutations(frame))[::5]:
        trace = sa.replay(frame[list(order)], 5, rule=rule, incumbent=False)
        said.add(tuple(order[champion] for champion in trace.champion))
    assert len(said) == 1
    assert said.pop()[-1] == "c"


def test_before_any_data_the_champion_goes_by_name():
    assert sa.Monitor(["b", "a"], incumbent=False).champion == "a"
    assert sa.Monitor(["b", "a"]).champion == "b"


def test_a_clear_winner_is_champion_at_once_and_without_an_event():
    monitor = fed(noise(0, 200, canary=1, live=0), period=200)
    assert (monitor.champion, monitor.events) == ("live", ())
    assert not monitor.snapshot().incumbent
    assert "deploy live" in monitor.snapshot().verdict


def test_a_change_raises_its_event_only_once_it_passes_the_promotion_test():
    losses = noise(1, 6000, a=np.repeat([-2, 0.12], [10, 5990]), b=0)
    monitor = fed(losses)
    changed = np.argmax(sa.replay(losses, incumbent=False).champion == 1) + 1
    ((kind, model, previous, period),) = told(monitor)
    assert (kind, model, previous) == ("promotion", "b", "a")
    assert 10 < changed < period
    assert monitor.events[0].evidence >= 20


def test_equal_models_raise_no_event_and_seldom_change():
    changes = []
    for seed in range(20):
        losses = noise(seed, 5000, a=0, b=0, c=0)
        assert fed(losses, period=10).events == ()
        changes += [np.count_nonzero(np.diff(sa.replay(losses, 10, incumbent=False).champion[6:]))]
    assert np.mean(changes) < 1.5


def test_the_verdict_never_says_keep():
    losses = pd.DataFrame(noise(2, 400, a=np.repeat([0, 3], [300, 100]), b=1))
    monitor, verdicts = sa.Monitor(losses, incumbent=False), []
    for row in losses.to_numpy():
        monitor.update(row)
        verdicts.append(monitor.snapshot().verdict)
    assert not any("keep" in verdict for verdict in verdicts)
    assert any("Best now: b" in verdict and "deploy a" in verdict for verdict in verdicts)
    assert "deploy b" in verdicts[-1]


def test_a_forgotten_spike_leaves_the_standings():
    losses = noise(3, 3000, a=0, b=np.repeat([1, -0.08], [20, 2980]))
    losses["b"][50] = 1e12
    assert fed(losses, period=5).champion == "b"
    assert fed(losses, period=5, incumbent=True).champion == "a"  # so no promotion did it


def test_models_that_beat_each_other_in_a_circle_do_not_pass_the_title_round():
    rows = np.tile([[0, 1, np.nan], [np.nan, 0, 1], [1, np.nan, 0]], (200, 1))
    trace = sa.replay(rows + np.random.default_rng(0).normal(0, 3, rows.shape), 30, incumbent=False)
    assert np.count_nonzero(np.diff(trace.champion[6:])) <= 2


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize(("period", "before", "rows"), [(1, 2000, 5), (500, 1000, 5), (1, 100, 1)])
def test_an_untested_canary_is_not_champion(alone, period, before, rows):
    monitor = sa.Monitor(["live"] if alone else ["canary", "live"], incumbent=False, period=period)
    monitor.update_many(noise(0, before, live=1))
    if alone:
        monitor.add("canary")
    for loss in noise(1, rows, live=1)["live"]:
        monitor.update({"canary": loss - 0.001, "live": loss})
    monitor.close_period()
    assert monitor.champion == "live"


def test_a_champion_that_no_event_has_told_of_is_not_called_lasting():
    losses = noise(1, 700, a=np.repeat([-2, 0.3], [10, 690]), b=0)
    monitor, said = sa.Monitor(losses, incumbent=False), set()
    for row in zip(*losses.values(), strict=True):
        monitor.update(row)
        if monitor.best == monitor.champion == "b" and not monitor.snapshot().tied:
            said.add((bool(monitor.events), "not proved lasting" in monitor.snapshot().verdict))
    assert said == {(False, True), (True, False)}


def test_a_silent_model_that_is_deployed_gets_time_to_come_back():
    monitor = fed(noise(0, 100, a=0, b=0))
    monitor.update_many(noise(1, 500, a=0))
    assert monitor.snapshot().silent == ("b",)
    monitor.deploy("b")
    monitor.update_many(noise(2, 5, a=0))
    assert (monitor.champion, monitor.snapshot().silent) == ("b", ())
    assert "stale" in monitor.snapshot().warnings


def test_deploy_names_the_incumbent_everywhere_and_the_evidence_starts_afresh():
    losses = noise(4, 400, a=0, b=3)
    monitor = sa.Monitor(losses, incumbent=False)
    monitor.update_many(losses, segment="eu")
    monitor.deploy("b")
    monitor.update([0, 3], segment="us")
    for each in (monitor, copy.deepcopy(monitor)):
        assert {each.champion, *(part.champion for part in each.segments.values())} == {"b"}
        assert each.snapshot().incumbent
        assert "keep b" in each.snapshot().verdict
        assert each.events == ()
        each.update_many(losses)
        assert [event[:3] for event in told(each)] == [("promotion", "a", "b")]


def test_what_cannot_be_deployed_is_refused():
    monitor = sa.Monitor(["a", "b"], incumbent=False)
    with pytest.raises((KeyError, ValueError), match="'c'"):
        monitor.deploy("c")
    assert not monitor.snapshot().incumbent
    with pytest.raises(ValueError, match="incumbent=False"):
        sa.Monitor(["a", "b"], champion="a", incumbent=False)


def test_a_saved_monitor_goes_on_as_it_would_have(tmp_path):
    losses = pd.DataFrame(noise(1, 6000, a=np.repeat([-2, 0.12], [10, 5990]), b=0))
    monitor = sa.Monitor(losses, incumbent=False)
    for start in range(0, 6000, 500):
        monitor.update_many(losses[start : start + 500])
        monitor.save(tmp_path / "state")
        monitor = sa.Monitor.load(tmp_path / "state")
    assert told(monitor) == told(fed(losses)) != []


@pytest.mark.parametrize(("champion", "incumbent"), [(None, False), ("worse", True)])
def test_a_report_has_an_incumbent_only_if_one_is_named(champion, incumbent):
    frame = pd.DataFrame(noise(5, 40, worse=1.5, better=0))
    snapshot = sa.report(frame, period=20, champion=champion).snapshot
    assert (snapshot.incumbent, snapshot.champion) == (incumbent, champion or "better")


def test_metrics_need_no_incumbent_either():
    rng = np.random.default_rng(6)
    y = rng.random(3000) < 0.3
    scores = {"blind": rng.random(3000), "keen": 0.3 * y + 0.7 * rng.random(3000)}
    monitor = sa.MetricMonitor(scores, "roc_auc", period=500, incumbent=False)
    monitor.update_many(y, scores)
    assert (monitor.champion, monitor.events) == ("keen", ())
