"""The present is where most of the stream is, and a true gap is believed."""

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
    losses[350:, 0] = np.nan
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


def test_a_batch_dated_ahead_expires_no_prediction_that_waits():
    ledger = sa.Ledger(sa.Monitor(["a", "b"], period="1h"), max_age="30d")
    ledger.record_many(range(200), LOSSES[:200], t=TIMES[:200])
    ledger.record_many(range(200, 230), LOSSES[:30], t=TIMES[200] + YEAR)
    assert (ledger.expired, ledger.pending) == (0, 230)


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


def with_strays(rows, ahead, spread=0):
    """A hundred rows an hour, with a batch that is dated ahead. After it, `a` gets worse."""
    times = TIMES[0] + 36.0 * np.arange(12_000)
    means = np.where(np.arange(12_000)[:, None] < 3000, [1, 1.5], [2, 1.5])
    strays = times[3000] + ahead + spread * np.arange(rows)
    means = np.insert(means, 3000, np.tile([1, 1.5], (rows, 1)), axis=0)
    return np.random.default_rng(0).normal(means), np.insert(times, 3000, strays)


@pytest.mark.parametrize("rule", [None, sa.FixedWindow(30)])
@pytest.mark.parametrize("spread", [0, 36])
@pytest.mark.parametrize("ahead", [2 * HOUR, YEAR, 20 * YEAR])
@pytest.mark.parametrize("rows", [30, 200, 2000])
def test_a_batch_dated_ahead_does_not_capture_the_present(rows, ahead, spread, rule):
    losses, times = with_strays(rows, ahead, spread)
    monitor = sa.Monitor(["a", "b"], period="1h", rule=rule)
    monitor.update_many(losses, t=times, segment=np.arange(len(times)) % 2)
    for found in (monitor.snapshot(), monitor.segments[1].snapshot()):
        assert found.best == found.champion == "b"
        assert found.models["a"].value == pytest.approx(2, abs=0.15)
        assert times[-1] - 2 * HOUR < found.last_time.timestamp() <= times[-1]
        assert list(found.warnings) == ["set_aside"] * (ahead >= YEAR)
    monitor.close_period()
    assert monitor.snapshot().samples + monitor.snapshot().misdated == len(times)


@pytest.mark.parametrize("spread", [0, 36])
def test_metrics_blends_quantiles_and_ledgers_go_on_too(spread):
    values, times = with_strays(500, YEAR, spread)
    labels, options = np.zeros(len(times)), {"period": "1h", "rule": sa.FixedWindow(10)}
    metric = sa.MetricMonitor(["a", "b"], "mae", also=["rmse"], **options)
    metric.update_many(labels, values, t=times)
    ledger = sa.Ledger(sa.Monitor(["a", "b"], **options), loss="absolute")
    for row, time in enumerate(times):
        ledger.record(row, values[row], t=time)
        ledger.label(row, 0.0)
    recent = values[-1100:-100, 0]
    for monitor in (metric, ledger.monitor):
        assert monitor.estimate("a").value == pytest.approx(abs(recent).mean())
    assert metric.snapshot().also["rmse"]["a"].value == pytest.approx((recent**2).mean() ** 0.5)
    exact, adaptive = sa.Quantile(0.5, **options), sa.Quantile(0.5, period="1h")
    for quantile in (exact, adaptive):
        quantile.update_many(values[:, 0], t=times)
    assert exact.value == np.sort(recent)[499]
    assert adaptive.value == pytest.approx(2, abs=0.15)
    blend = sa.Blend(["a", "b"], period="1h")
    blend.update_many(labels, values, t=times)
    assert blend.weights["b"] > 0.7


@pytest.mark.parametrize("ahead", [40 * HOUR, YEAR])
def test_a_metric_counts_the_stray_periods_that_a_monitor_does(ahead):
    values, times = with_strays(500, ahead, 36)
    options = {"period": "1h", "rule": sa.FixedWindow(200)}
    metric = sa.MetricMonitor(["a", "b"], "mae", also=["rmse"], **options)
    metric.update_many(np.zeros(len(times)), values, t=times)
    monitor = sa.Monitor(["absolute", "squared"], **options)
    monitor.update_many(abs(values[:, :1]) ** [1, 2], t=times)
    absolute, squared = monitor.snapshot().models.values()
    assert metric.estimate("a").samples == absolute.samples
    assert metric.estimate("a").value == pytest.approx(absolute.value)
    assert metric.snapshot().also["rmse"]["a"].value == pytest.approx(squared.value**0.5)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("period", ["1h", 6])
@pytest.mark.parametrize("first", [0, TIMES[0] + 200 * YEAR, "9999-01-01"])
def test_a_first_row_does_not_capture_the_present(first, period, closed):
    monitor = sa.Monitor(["a", "b"], period=period, rule=sa.FixedWindow(10))
    monitor.update([9, 9], t=first)
    if closed:
        monitor.close_period()
    monitor.update_many(LOSSES, t=TIMES)
    monitor.close_period()
    assert monitor.snapshot().last_time.timestamp() == TIMES[-1]
    assert monitor.estimate("a").value == pytest.approx(LOSSES[-60:, 0].mean(), abs=0.03)


def test_a_true_gap_is_followed_at_once():
    monitor = fed(LOSSES[:607], TIMES[:607] + 30 * YEAR * (np.arange(607) >= 600))
    assert monitor.snapshot().last_time.timestamp() == TIMES[605] + 30 * YEAR
    assert not monitor.snapshot().warnings


@pytest.mark.parametrize("period", [6, "1h", "1d"])
def test_a_batch_with_its_newest_rows_first_is_turned_round(period):
    forward, backward = (sa.Monitor(["a", "b"], period=period) for _ in range(2))
    segments = np.arange(1200) % 3
    forward.update_many(LOSSES, t=TIMES, segment=segments)
    backward.update_many(LOSSES[::-1], t=TIMES[::-1], segment=segments[::-1])
    assert backward.snapshot() == forward.snapshot()
    assert backward.segments[0].snapshot() == forward.segments[0].snapshot()


@pytest.mark.parametrize("period", [6, "1h"])
def test_single_rows_that_run_backward_are_warned_of_while_they_do(period):
    monitor = fed(LOSSES[::-1] + np.arange(2), TIMES[::-1], singly=True, period=period)
    assert list(monitor.snapshot().warnings) == ["out_of_order"]
    assert "The lead is real" not in monitor.snapshot().verdict
    monitor.update_many(LOSSES[:20], t=TIMES[-1] + HOUR * np.arange(20))
    assert not monitor.snapshot().warnings


@pytest.mark.parametrize("rule", [None, sa.FixedWindow(12)])
def test_regions_that_send_their_day_in_turn_all_count(rule):
    """`a` is better only in the first."""
    times = np.tile(TIMES[0] + 90.0 * np.arange(960), 5)
    regions, warned = np.arange(4800) // 960, []
    losses = np.random.default_rng(0).normal(np.where(regions[:, None], [2, 1], [1, 2]))
    monitor, in_order = (sa.Monitor(["a", "b"], period="1h", rule=rule) for _ in range(2))
    for part in np.split(np.arange(4800), 10):
        monitor.update_many(losses[part], t=times[part], segment=regions[part])
        warned.append(list(monitor.snapshot().warnings))
    assert warned == [[], [], *[["late"], []] * 4]
    order = times.argsort(kind="stable")
    in_order.update_many(losses[order], t=times[order], segment=regions[order])
    assert monitor.best == monitor.champion == "b"
    for found, expected in (monitor, in_order), (monitor.segments[3], in_order.segments[3]):
        assert found.snapshot().samples == expected.snapshot().samples
        value = expected.estimate("b").value
        assert found.estimate("b").value == pytest.approx(value, abs=1e-9 if rule else 0.02)


@pytest.mark.parametrize("period", [1, 20, "1min", "1h"])
def test_ordinary_lateness_is_not_warned_of(period):
    rng = np.random.default_rng(0)
    times = TIMES[0] + 60.0 * np.arange(3000) - rng.exponential(HOUR, 3000)
    monitor, warned = sa.Monitor(["a"], period=period), 0
    for part in np.split(times, 100):
        monitor.update_many(rng.random(30), t=part)
        warned += bool(monitor.snapshot().warnings)
    assert warned == 0


def disorderly(rng):
    """Times that go on, fall behind, leap ahead and come back, in stretches."""
    now, parts = TIMES[0], []
    for _ in range(14):
        times = now + 900.0 * np.arange(rng.integers(1, 60))
        kind = rng.choice(6)
        now = times[-1] if kind < 3 else now
        jitter = rng.uniform(0, 5 * HOUR, len(times))
        parts.append(times + [0, 0, -jitter, -20 * HOUR, YEAR, YEAR + now - times][kind])
    return np.concatenate(parts)


@pytest.mark.parametrize("seed", range(12))
def test_no_disorder_loses_a_row_or_depends_on_how_rows_are_handed_over(seed):
    times = disorderly(np.random.default_rng(seed))
    batch, singly, saved = (sa.Monitor(["a", "b"], period="1h") for _ in range(3))
    for part in np.array_split(np.arange(len(times)), len(times) // 7):
        batch.update_many(LOSSES[part], t=times[part], segment=part % 3)
        for row in part.tolist():
            for monitor in (singly, saved):
                monitor.update(LOSSES[row], t=times[row], segment=row % 3)
        saved = pickle.loads(pickle.dumps(saved))
        assert batch.snapshot() == singly.snapshot() == saved.snapshot()
    for monitor in (batch, singly, saved):
        monitor.close_period()
        parts = [segment.snapshot() for segment in monitor.segments.values()]
        for found in (parts, [monitor.snapshot()]):
            assert sum(each.samples + each.misdated for each in found) == len(times)


@pytest.mark.parametrize("share", [0.002, 0.02, 0.2])
def test_a_worker_whose_clock_stays_a_year_ahead_does_not_speak_for_all(share):
    losses, times = with_strays(0, 0)
    wrong = np.random.default_rng(0).random(len(times)) < share
    found = fed(losses, times + YEAR * wrong, rule=sa.FixedWindow(20)).snapshot()
    assert found.models["a"].samples > 500
