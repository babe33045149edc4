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
@pytest.mark.parametrize("ahead", [YEAR, 3 * 86400])
@pytest.mark.parametrize("row", [0, 1, 300, 303])
def test_the_stream_goes_on_without_it(row, ahead, singly, caplog):
    found, clean = fed(*with_mistake(row, ahead), singly=singly).snapshot(), fed(LOSSES, TIMES)
    expected = clean.snapshot()
    assert (found.misdated, expected.misdated) == (1, 0)
    assert (found.periods, found.samples) == (expected.periods, expected.samples)
    assert found.last_time == expected.last_time
    assert found.models["a"].value == pytest.approx(expected.models["a"].value)
    assert "1 set aside" in repr(found)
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


@pytest.mark.parametrize(("ahead", "most_lost"), [(YEAR, 0), (10 * 86400, 20)])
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
