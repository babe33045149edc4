"""The usual sample takes no lock. It must count just as one that does."""

import contextlib
import datetime as dt
import itertools
import math
import pickle
import sys
import threading

import numpy as np
import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of
from tests.monitors.test_interrupts import at_line

MODELS = ["a", "b", "c"]
START = dt.datetime(2025, 1, 1, tzinfo=dt.UTC)
NO_NUMBERS = [np.timedelta64(5, "ns"), np.complex128(1 + 2j), "1.5"]
ODD = [math.nan, math.inf, -math.inf, 1e200, None, 3, True, np.float32(0.5), np.array([2.0])]


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    found = rng.normal(size=(count, len(MODELS))).tolist()
    for place in rng.integers(count, size=count // 20):
        found[place][rng.integers(len(MODELS))] = ODD[rng.integers(len(ODD))]
    return found


def named(row):
    return dict(zip(MODELS, row, strict=True))


def shown(monitor):
    return repr(monitor.snapshot().to_dict())


@pytest.mark.parametrize("loss", ["squared", "absolute", "pinball:0.9"])
@pytest.mark.parametrize("period", [1, 8, 100, 1000])
@pytest.mark.parametrize("shape", [list, named])
def test_a_ledger_gives_what_it_does_under_the_lock(loss, period, shape):
    usual, locked = (sa.Ledger(sa.Monitor(MODELS, period=period), loss=loss) for _ in range(2))
    for number, row in enumerate(rows(3000)):
        usual.record(number, shape(row))
        locked.record(number, tuple(row), w=1)
        if number >= 250:
            assert usual.label(number - 250, number % 3)
            assert locked.label(number - 250, number % 3, w=1)
        if number % 700 == 0:  # losses may come between the labels
            usual.monitor.update([1.0, 2.0, 3.0])
            locked.monitor.update((1.0, 2.0, 3.0))
        if number == 1500:
            usual = pickle.loads(pickle.dumps(usual))
    assert core_of(usual.monitor).intake.idle
    assert shown(usual.monitor) == shown(locked.monitor)
    assert repr(usual) == repr(locked)


def test_a_ledger_still_counts_repeats_and_keeps_its_limit():
    ledger = sa.Ledger(sa.Monitor(MODELS, period=50), max_pending=10)
    for number in range(500):
        ledger.record(number, [1.0, 2.0, 3.0])
        ledger.record(number, [9.0, 9.0, 9.0])
        assert ledger.label(number, 0.0)
        assert not ledger.label(number, 0.0)
    for number in range(500, 530):
        ledger.record(number, [1.0, 2.0, 3.0])
    assert not ledger.label(0, 0.0)
    with pytest.raises(ValueError, match="label"):
        ledger.label(529, math.nan)
    assert repr(ledger) == "Ledger(pending=10, expired=20, repeated=1000, unknown=1)"
    assert ledger.monitor.snapshot().models["a"].value == 1.0


@pytest.mark.parametrize("seed", range(3))
def test_timed_mappings_give_what_a_batch_does(seed):
    rng = np.random.default_rng(seed)
    seconds = np.arange(4000) * 0.7 - 200 * (rng.random(4000) < 0.02)
    seconds[1000] += 10**6
    times = [START + dt.timedelta(seconds=second) for second in seconds]
    losses = rng.random((4000, len(MODELS)))
    single, batch = (sa.Monitor(MODELS, period="1min") for _ in range(2))
    for row, t in zip(losses.tolist(), times, strict=True):
        single.update(named(row), t=t)
    batch.update_many(losses, t=times)
    one, other = single.snapshot(), batch.snapshot()
    assert (one.periods, one.samples, one.misdated) == (other.periods, other.samples, 1)
    for name in MODELS:
        assert one.models[name].value == pytest.approx(other.models[name].value, rel=1e-9)


def test_a_label_is_whole_at_every_line():
    def outcome(line, labels=1):
        ledger = sa.Ledger(sa.Monitor(["a"], period=50))
        ledger.record_many(range(140), np.ones((140, 1)))
        ledger.label_many(range(140), np.zeros(140))
        for number in (-1, -2):
            ledger.record(number, [3.0])
        ledger.label(-1, 0.0)
        for _ in range(labels):
            with contextlib.suppress(KeyboardInterrupt), at_line(line):
                ledger.label(-2, 1.0)
        ledger.monitor.update([7.0])
        ledger.monitor.close_period()
        return repr(ledger), shown(ledger.monitor)

    assert set(map(outcome, range(25))) == {outcome(-1, labels=0), outcome(-1)}


@pytest.mark.parametrize("period", [20, "1h"])
def test_threads_lose_nothing_while_models_change(period):
    ledger = sa.Ledger(monitor := sa.Monitor(["a", "b"], period=period), loss="absolute")
    stop, each = threading.Event(), 4000

    def label(worker):
        for number in range(each):
            ledger.record(f"{worker} {number}", {"a": 1.0, "b": 2.0})
            assert ledger.label(f"{worker} {number}", 0.0)

    def update():
        for _ in range(each):
            monitor.update({"b": 2.0, "a": 1.0})

    def meddle():
        for name in itertools.takewhile(lambda _: not stop.wait(0.002), itertools.count()):
            monitor.add(name)
            monitor.snapshot()
            monitor.remove(name)

    workers = [threading.Thread(target=label, args=[worker]) for worker in "xy"]
    workers += [threading.Thread(target=update) for _ in range(2)]
    meddler, interval = threading.Thread(target=meddle), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in [meddler, *workers]:
            thread.start()
        for thread in workers:
            thread.join()
    finally:
        stop.set()
        meddler.join()
        sys.setswitchinterval(interval)
    monitor.close_period()
    snapshot = monitor.snapshot()
    assert (snapshot.samples, ledger.pending) == (4 * each, 0)
    assert [estimate.value for estimate in snapshot.models.values()] == pytest.approx([1.0, 2.0])


@pytest.mark.parametrize("period", [1, 10])
def test_further_metrics_get_every_sample(period):
    usual, locked = (sa.MetricMonitor(MODELS, "rmse", also="mae", period=period) for _ in range(2))
    for row in np.random.default_rng(0).normal(size=(300, 3)).tolist():
        usual.update(0.0, row)
        locked.update(0.0, row, w=1)
    assert usual.snapshot().also["mae"] == locked.snapshot().also["mae"]


@pytest.mark.parametrize("make", [sa.Monitor, lambda models: sa.MetricMonitor(models, "mae")])
@pytest.mark.parametrize("odd", NO_NUMBERS)
def test_a_row_is_checked_as_well_after_usual_ones(make, odd):
    ledger = sa.Ledger(make(MODELS))
    ledger.record(0, [1.0, 2.0, 3.0])
    for row in [1.0] * 4, [1.0, odd, 3.0], named([1.0, odd, 3.0]):
        with pytest.raises((TypeError, ValueError), match=r"must be a number|expected 3"):
            ledger.record(1, row)
    assert ledger.pending == 1


@pytest.mark.parametrize("odd", NO_NUMBERS)
def test_a_mapping_of_losses_holds_real_numbers(odd):
    with pytest.raises(TypeError, match="the loss of 'b' must be a number"):
        sa.Monitor(MODELS, period=10).update(named([1.0, odd, 3.0]))


def test_a_save_that_strikes_while_places_are_offered_withdraws_them():
    def value_after(line):
        monitor = sa.Monitor(["a"], period=50, rule=sa.FixedWindow(100))
        ledger, lines = sa.Ledger(monitor, loss="absolute"), itertools.count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == line:
                pickle.dumps(monitor)
            return trace if frame.f_code.co_name == "offer_places" else None

        before = sys.gettrace()
        for number in range(300):
            ledger.record(number, [1000.0 * number + 1])
            if number == 210:
                monitor.snapshot()
                sys.settrace(trace)
            ledger.label(number, 1000.0 * number)
            sys.settrace(before)
        assert next(lines) > 4
        return monitor.estimate("a").value

    assert set(map(value_after, range(8))) == {1.0}
