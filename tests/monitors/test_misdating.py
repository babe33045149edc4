"""One time far ahead is set aside, and a true gap is believed."""

import pickle

import numpy as np
import pytest

import stream_assess as sa

HOUR, YEAR = 3600, 365 * 86400
TIMES = 1.7e9 // HOUR * HOUR + np.arange(1200) * 600.0
LOSSES = np.random.default_rng(0).random((1200, 2))


def with_mistake(row, ahead=YEAR):
    return np.insert(LOSSES, row, 1e6, axis=0), np.insert(TIMES, row, TIMES[row] + ahead)


def fed(losses, times, *, singly=False, **options):
    monitor = sa.Monitor(["a", "b"], **{"period": "1h", "rule": sa.FixedWindow(500)} | options)
    if singly:
        for row, time in zip(losses, times, strict=True):
            monitor.update(row, t=time)
    else:
        monitor.update_many(losses, t=times)
    return monitor


@pytest.mark.parametrize("singly", [False, True])
@pytest.mark.parametrize("ahead", [YEAR, 10 * 86400])
@pytest.mark.parametrize("row", [0, 1, 300, 303])
def test_the_stream_goes_on_without_it(row, ahead, singly, caplog):
    found, clean = fed(*with_mistake(row, ahead), singly=singly).snapshot(), fed(LOSSES, TIMES)
    expected = clean.snapshot()
    assert (found.misdated, expected.misdated) == (1, 0)
    assert (found.periods, found.samples) == (expected.periods, expected.samples)
    assert found.last_time == expected.last_time
    assert found.models["a"].value == pytest.approx(expected.models["a"].value)
    assert "1 sample dated far ahead" in repr(found)
    assert caplog.text.count("set aside") == 1


def test_answers_resume_within_five_periods():
    losses, times = with_mistake(300)
    assert fed(losses[:331], times[:331], singly=True).snapshot().samples == 324


def test_single_samples_a_batch_and_a_restart_agree():
    losses, times = with_mistake(303)
    whole = fed(losses, times, rule=None).snapshot()
    assert fed(losses, times, rule=None, singly=True).snapshot() == whole
    restarted = pickle.loads(pickle.dumps(fed(losses[:315], times[:315], rule=None)))
    restarted.update_many(losses[315:], t=times[315:])
    assert restarted.snapshot() == whole


def test_mistakes_that_recur_are_each_set_aside():
    times = TIMES + YEAR * (np.arange(1200) % 100 == 50)
    found = fed(LOSSES, times, singly=True).snapshot()
    assert (found.misdated, found.periods) == (12, 199)


def test_silence_is_still_noticed():
    losses, times = with_mistake(300)
    losses[600:, 0] = np.nan
    assert fed(losses, times).snapshot().silent == ("a",)


def test_a_true_gap_loses_nothing_though_stragglers_cross_it():
    times = np.where(np.arange(1200) < 600, TIMES, TIMES + YEAR)
    order = [*range(590), 600, *range(590, 600), *range(601, 1200)]
    monitor = fed(LOSSES[order], times[order], singly=True)
    monitor.close_period()
    assert (monitor.snapshot().samples, monitor.snapshot().misdated) == (1200, 0)


def test_a_worker_whose_clock_runs_ahead_loses_nothing():
    times = TIMES + 3 * HOUR * (np.arange(1200) % 50 == 0)
    monitor = fed(LOSSES, times, period="1s")
    monitor.close_period()
    assert (monitor.snapshot().samples, monitor.snapshot().misdated) == (1200, 0)


@pytest.mark.parametrize(("ahead", "most_lost"), [(YEAR, 0), (20 * 86400, 0), (8 * 86400, 20)])
def test_a_ledger_goes_on_with_its_max_age(ahead, most_lost):
    losses, times = with_mistake(300, ahead)
    ledger = sa.Ledger(sa.Monitor(["a", "b"], period="1h"), max_age="2d")
    for row, time in enumerate(times):
        ledger.record(row, losses[row], t=time)
        if row >= 10:
            ledger.label(row - 10, 0.0)
    assert ledger.expired <= most_lost
    assert ledger.monitor.snapshot().misdated == 1
    assert ledger.monitor.snapshot().last_time.timestamp() > TIMES[-20]


def test_a_ledger_believes_a_true_gap_from_its_second_sample():
    ledger = sa.Ledger(sa.Monitor(["a"], period="1h"), max_age="2d")
    for row, time in enumerate([0, 1, YEAR, YEAR + 1]):
        ledger.record(row, 1.0, t=time)
    assert (ledger.expired, ledger.pending) == (2, 2)


def mostly_late():
    """Days of prediction, and the order of labels of which 3% are prompt and the rest 60 late."""
    days = np.arange(900) // 3
    prompt = (np.arange(900) % 31 == 0) & (days > 70) & (days < 230)
    return days * 86400.0, np.argsort(days + 60 * ~prompt, kind="stable")


@pytest.mark.parametrize("rule", [sa.FixedWindow(999), sa.PaperRule(bound=1), None])
@pytest.mark.parametrize("way", ["singly", "summaries", "restarts"])
def test_an_honest_time_that_was_set_aside_counts_when_the_stream_gets_there(way, rule):
    (times, order), held = mostly_late(), 0
    monitor = sa.Monitor(["a", "b"], period="1d", rule=rule)
    for row in order:
        if way == "summaries":
            monitor.update_summary(sa.Summary.of([LOSSES[row]], models=["a", "b"], t=times[row]))
        else:
            monitor.update({"a": LOSSES[row, 0], "b": LOSSES[row, 1]}, t=times[row])
        if way == "restarts" and row % 50 == 0:
            monitor.add("c")
            monitor = pickle.loads(pickle.dumps(monitor))
            monitor.remove("c")
        held = max(held, monitor.snapshot().misdated)
    batch = fed(LOSSES[order], times[order], period="1d", rule=rule)
    for each in (monitor, batch):
        each.close_period()
        assert (each.snapshot().samples, each.snapshot().misdated) == (900, 0)
    assert held > 1
    assert monitor.estimate("b").value == pytest.approx(batch.estimate("b").value, rel=1e-3)
    if isinstance(rule, sa.FixedWindow):
        assert monitor.estimate("b").value == pytest.approx(LOSSES[:900, 1].mean())


def test_a_ledger_never_doubts_a_time_that_its_predictions_have_reached():
    (times, order), ledger = mostly_late(), sa.Ledger(sa.Monitor(["a", "b"], period="1d"))
    for row, time in enumerate(times):
        ledger.record(row, LOSSES[row], t=time)
    for row in order.tolist():
        ledger.label(row, 0.0)
        assert ledger.monitor.snapshot().misdated == 0
