"""Ledgers and tournaments measure how late their labels are, and choose for that distance."""

import copy

import numpy as np
import pytest
from river import dummy, stats, stream

import stream_assess as sa
from stream_assess._monitors.base import core_of
from stream_assess.river import TournamentRegressor
from tests.released.subjects import Column


def horizon_of(monitor):
    return core_of(monitor).engine.state.header[0]["horizon"]


def run(ledger, delay, start=0, stop=3000, labelled=lambda i: True):
    for i in range(start, stop):
        if (due := i - delay(i)) >= 0 and labelled(due):
            ledger.label(due, 0.0)
        ledger.record(i, [np.sin(i / 9), 0.7], t=i * 3600)
    return ledger


@pytest.mark.parametrize(
    ("period", "delay", "expected"),
    [(1, 1, 1), (1, 70, 70), (10, 71, 8), ("1d", 73, 4), (50, 3, 1)],
)
def test_a_ledger_measures_the_delay_in_periods(period, delay, expected):
    ledger = run(sa.Ledger(sa.Monitor(["a", "b"], period=period)), lambda i: delay)
    assert horizon_of(ledger.monitor) == expected


def test_predictions_that_get_no_label_are_no_delay():
    ledger = run(sa.Ledger(sa.Monitor(["a", "b"])), lambda i: 9, 0, 9000, lambda i: i % 10 == 0)
    assert horizon_of(ledger.monitor) == 1


def test_a_backlog_that_is_worked_off_is_no_lasting_delay():
    ledger = sa.Ledger(sa.Monitor(["a"], period=100))
    for i in range(5000):
        ledger.record(i, 1.0)
    for i in range(5000):
        ledger.label(i, 0.0)
    assert horizon_of(ledger.monitor) < 12
    for i in range(5000, 7400):
        ledger.record(i, 1.0)
        ledger.label(i, 0.0)
    assert horizon_of(ledger.monitor) == 1


def test_a_few_periods_of_stragglers_are_no_long_delay():
    ledger = sa.Ledger(sa.Monitor(["a"], period=10))
    ledger.record_many(range(-20, 0), np.ones(20))
    for i in range(10_000):
        ledger.record(i, 1.0)
        ledger.label(i, 0.0)
    ledger.label_many(range(-20, 0), np.zeros(20))
    assert horizon_of(ledger.monitor) == 1


def test_a_given_horizon_stands_and_both_kinds_are_saved(tmp_path):
    for given, expected in [(5, 5), (None, 70)]:
        whole = run(sa.Ledger(sa.Monitor(["a", "b"], horizon=given)), lambda i: 70)
        run(sa.Ledger(sa.Monitor(["a", "b"], horizon=given)), lambda i: 70, 0, 99).save(
            tmp_path / "ledger"
        )
        resumed = run(sa.Ledger.load(tmp_path / "ledger"), lambda i: 70, 99)
        assert horizon_of(resumed.monitor) == expected
        assert resumed.monitor.snapshot() == whole.monitor.snapshot()


@pytest.mark.parametrize("horizon", [0, -1, 1.5, "7", True])
def test_a_horizon_must_be_a_whole_number_from_one(horizon):
    for make in (sa.Monitor, sa.assess, sa.select, sa.replay):
        with pytest.raises((TypeError, ValueError), match="horizon must be"):
            make([1], horizon=horizon)


def served_errors(model, samples):
    served = []
    for _, x, y in stream.simulate_qa(samples, None, 70, copy=False):
        if y is None:
            served.append(model.predict_one(x))
        else:
            model.learn_one(x, y)
    return (np.array(served) - [y for _, y in samples]) ** 2


def test_a_tournament_does_not_chase_errors_that_will_have_passed():
    errors = np.random.default_rng(0).normal(size=(6000, 5))
    for row in range(1, len(errors)):
        errors[row] = 0.9 * errors[row - 1] + np.sqrt(0.19) * errors[row]
    errors *= np.linspace(1.4, 1, 5)
    samples, best = [(dict(enumerate(row)), 0.0) for row in errors.tolist()], errors[:, 4] ** 2

    def cost(**options):
        model = TournamentRegressor([Column(index) for index in range(5)], **options)
        return served_errors(model, samples).mean() / best.mean()

    assert cost() < 1.15 < 1.3 < cost(horizon=1)


def test_cold_learners_are_told_apart_after_one_delay():
    learners = [dummy.StatisticRegressor(stats.EWMean(rate)) for rate in (0.001, 0.5)]
    samples = [({"step": step}, float(step)) for step in range(300)]
    model = TournamentRegressor(copy.deepcopy(learners), rule=sa.FixedWindow(999))
    errors, quick = served_errors(model, samples), served_errors(learners[1], samples)
    assert errors[73:] == pytest.approx(quick[73:])
    # The monitor still holds only what was really predicted.
    assert model.monitor.estimate(1).value == pytest.approx(quick.mean())
    assert model.repredicted == 0


@pytest.mark.parametrize("order", [1, -1])
def test_the_horizon_does_not_follow_a_rhythm_in_the_labels(order):
    ledger, found = sa.Ledger(sa.Monitor(["a"], period=100)), []
    for i in range(20_000):
        ledger.record(f"prompt {i}", [1.0])
        ledger.record(f"late {i}", [1.0])
        for each in [f"prompt {i}", f"late {i - 1000}"][::order] if i >= 1000 else ():
            ledger.label(each, 0.0)
        found.append(horizon_of(ledger.monitor))
    assert 3 <= np.median(found) <= 7  # the geometric mean of 1 and 21
