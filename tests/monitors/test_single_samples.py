"""Samples that come one at a time are checked and counted as those of a batch are."""

import datetime as dt
import math

import numpy as np
import pytest

import stream_assess as sa

MODELS = ["a", "b", "c"]
START = dt.datetime(2025, 1, 1, tzinfo=dt.UTC)
NO_NUMBERS = [np.timedelta64(5, "ns"), np.complex128(1 + 2j), "1.5"]


def named(row):
    return dict(zip(MODELS, row, strict=True))


def test_a_ledger_counts_repeats_and_keeps_its_limit():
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
    counts = "pending=10, early=1, corrected=0, expired=20, repeated=1000, unknown=0"
    assert repr(ledger) == f"Ledger({counts})"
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
