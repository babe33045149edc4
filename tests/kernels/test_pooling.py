"""The right answer on any mix of shared and unshared samples."""

import datetime as dt
import itertools
import pickle

import numpy as np
import pytest

import stream_assess as sa
from stream_assess._engine import reading
from stream_assess._monitors.base import core_of
from tests.curves import curve_of

each_seed = pytest.mark.parametrize("seed", range(5))


def errors(rng, samples, rates):
    return 1.0 * (rng.random((samples, len(rates))) < rates)


def split(rng, losses, shares=None):
    arm = rng.choice(losses.shape[1], len(losses), p=shares)
    return np.where(arm[:, None] == np.arange(losses.shape[1]), losses, np.nan)


def coherent(snapshot, sign=1):
    values = {name: found.value for name, found in snapshot.models.items() if found.samples}
    running = [sign * value for name, value in values.items() if name not in snapshot.silent]
    assert sign * values[snapshot.best] == min(running)
    for name, value in values.items():
        gap = snapshot.gaps[name]
        assert snapshot.models[name].low <= value <= snapshot.models[name].high
        assert gap.low <= gap.value == value - values[snapshot.best] <= gap.high
    for match in snapshot.matches:
        assert match.gap.value == values[match.first] - values[match.second]
        assert match.winner == (match.second if sign * match.gap.value > 0 else match.first)
    return snapshot


@each_seed
@pytest.mark.parametrize("alike", [False, True])
def test_an_old_shadow_test_gives_way_to_a_split(seed, alike):
    rng = np.random.default_rng(seed)
    shadow = errors(rng, 5000, [0.1, 0.2])
    if alike:  # a pair without noise would otherwise outweigh everything
        shadow[:, 1] = shadow[:, 0] + 0.1
    losses = np.vstack([shadow, split(rng, errors(rng, 50_000, [0.9, 0.2]))])
    assert (sa.replay(losses, 100).best[54:] == 1).all()
    assert coherent(sa.select(losses, 100)).gaps[0].value == pytest.approx(0.7, abs=0.05)


@each_seed
@pytest.mark.parametrize("size", [1, 100, 10_000])
@pytest.mark.parametrize("where", [0, -1])
def test_one_shared_sample_counts_for_little(seed, size, where):
    rng = np.random.default_rng(seed)
    losses = split(rng, errors(rng, 100_000, [0.3, 0.1]))
    losses[where] = 0, 1
    snapshot = coherent(sa.select(losses, size))
    assert (snapshot.best, snapshot.tied) == (1, ())
    assert snapshot.gaps[0].value == pytest.approx(0.2, abs=0.05)


@each_seed
@pytest.mark.parametrize("size", [1, 200])
def test_a_canary_gets_a_gap_with_an_interval(seed, size):
    rng = np.random.default_rng(seed)
    losses = split(rng, errors(rng, 40_000, [0.3, 0.1]), [0.95, 0.05])
    snapshot = coherent(sa.select(losses, size))
    observed = np.subtract(*np.nanmean(losses, axis=0))  # one run in twenty would miss the truth
    assert 0.1 < snapshot.gaps[0].low < observed < snapshot.gaps[0].high < 0.3
    assert snapshot.coverage == pytest.approx({0: 0.95, 1: 0.05}, abs=0.02)
    assert sa.compare(*losses.T, size) == snapshot.gaps[0]


@each_seed
@pytest.mark.parametrize("size", [1, 10, 100])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("alternating", [False, True])
def test_a_model_gains_nothing_by_skipping_the_hard_samples(seed, size, sign, alternating):
    rng = np.random.default_rng(seed)
    hard = np.arange(4000) % 2 == 0 if alternating else rng.random(4000) < 0.5
    a = np.where(hard, 10, 0.1) * rng.uniform(0.9, 1.1, 4000)
    losses = sign * np.column_stack([np.where(hard, np.nan, a + 0.01), a])
    snapshot = coherent(sa.select(losses, size, higher_is_better=sign < 0), sign)
    assert (snapshot.best, snapshot.tied) == (1, ())
    assert sign * snapshot.models[1].value == pytest.approx(5, abs=0.4)
    assert sign * snapshot.gaps[0].value == pytest.approx(0.01, abs=0.001)
    assert snapshot.coverage == pytest.approx({0: 0.5, 1: 1}, abs=0.05)
    assert (sa.replay(losses, size, higher_is_better=sign < 0).best[20 // size :] == 1).all()


@each_seed
@pytest.mark.parametrize("size", [1, 10, 100])
@pytest.mark.parametrize("before", [100, 1000, 20_000])
def test_a_huge_weight_fades_as_a_spike_does(seed, size, before):
    losses = np.random.default_rng(seed).normal(1, 1, before + 4000)
    losses[before], losses[before + 2000 :] = 3, losses[before + 2000 :] + 1
    weights = np.where(np.arange(len(losses)) == before, 1e6, 1)
    values = sa.replay(losses, size, w=weights).value[before // size :, 0]
    assert np.abs(values[400 // size : 800 // size] - 1).mean() < 0.2
    assert np.abs(values[2400 // size :] - 2).mean() < 0.2  # the rule still learns


def test_weights_that_balance_classes_do_not_fade():
    rare = np.random.default_rng(0).random(100_000) < 0.001
    assert sa.assess(1.0 * rare, 1000, w=np.where(rare, 999, 1)).value == pytest.approx(
        0.5, abs=0.1
    )


@each_seed
@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("trouble", ["spike", "scale", "outage"])
def test_one_wild_model_leaves_the_others_alone(seed, size, holes, trouble):
    rng = np.random.default_rng(seed)
    losses = rng.exponential(size=(4000, 1)) + rng.exponential([0.5, 0.6, 0.7], (4000, 3))
    losses[:, 1:][rng.random((4000, 2)) < holes] = np.nan
    if trouble == "spike":
        losses[3000] = 1e12, np.nan if holes else 1, 1
    else:
        losses[0 if trouble == "scale" else 3000 :, 0] *= 1e6
    among, alone = (sa.replay(x, size).value[2000 // size :, -2:] for x in (losses, losses[:, 1:]))
    assert among == pytest.approx(alone, abs=0.35)


@each_seed
def test_a_newcomer_is_judged_on_its_own_samples_and_disturbs_nobody(seed):
    rng = np.random.default_rng(seed)
    losses = rng.normal(size=(20_020, 1)) + rng.normal([1, 1.2, 0.5], 0.1, (20_020, 3))
    monitor = sa.Monitor(["a", "b"], period=10)
    monitor.update_many(losses[:20_000, :2])
    monitor.add("c")
    assert monitor.snapshot().tied == ("c",)
    monitor.update_many(losses[20_000:])
    snapshot = coherent(monitor.snapshot())
    assert (snapshot.best, snapshot.coverage["c"]) == ("c", 1)
    assert snapshot.models["a"].value == pytest.approx(1, abs=0.05)
    assert snapshot.gaps["a"].value == pytest.approx(0.5, abs=0.15)


def test_a_silent_model_keeps_its_last_value_and_has_no_say():
    losses = np.random.default_rng(0).normal([1, 1.2, 0.5], 0.1, (4000, 3))
    losses[1000:] += [5, 5, np.nan]
    snapshot = coherent(sa.select(losses, 10))
    assert (snapshot.best, snapshot.silent, snapshot.tied) == (0, (2,), ())
    values = [found.value for found in snapshot.models.values()]
    assert values == pytest.approx([6, 6.2, 0.5], abs=0.05)


@pytest.mark.parametrize("row", [[0, 0, 0], [0.3, 0.1, 0.1], [1e99, 1e-99, 0], [2, np.nan, 1]])
def test_constant_losses_are_their_own_values(row):
    snapshot = coherent(sa.select([row] * 50))
    np.testing.assert_allclose([found.value for found in snapshot.models.values()], row)
    assert snapshot.best == np.nanargmin(row)


@each_seed
def test_identical_models_tie_exactly(seed):
    losses = np.random.default_rng(seed).exponential(size=(2000, 3))[:, [0, 1, 0, 2, 1]]
    trace = sa.replay(losses)
    np.testing.assert_array_equal(trace.value[:, [0, 1]], trace.value[:, [2, 4]])
    assert set(trace.best) <= {0, 1, 3}


def test_the_lead_is_dated_however_often_it_is_read():
    losses = np.random.default_rng(0).normal([1, 1.02, 1.04], 1, (3000, 3))
    monitor = sa.Monitor(range(3), period=10)
    monitor.update_many(losses, t=np.arange(3000))
    since = np.flatnonzero(np.diff(sa.replay(losses, 10).best))[-1] + 2
    lead = reading.lead(core_of(monitor).engine.state, dt.UTC)
    assert (lead.period, lead.time.timestamp()) == (since, 10 * since - 1)


def awkward(seed, samples=900):
    """Four models whose errors persist, with a change, holes, and one that skips hard samples."""
    rng = np.random.default_rng(seed)
    losses = (
        rng.normal(size=(samples // 10, 4)).repeat(10, 0) + rng.normal(size=(samples, 4))
    ) ** 2
    losses[samples // 2 :, 0] += 3
    losses[rng.random(samples) < 0.2, 1] = np.nan
    losses[:, 2] = np.where(losses[:, 3] < 2, losses[:, 3] + 0.1, np.nan)
    return losses


def read_everything(monitor):
    for first, second in itertools.product(monitor.models, repeat=2):
        monitor.gap(first, second)
    for model in monitor.models:
        curve_of(monitor, model)
    return monitor.snapshot()


def late_times(seed, samples=900):
    """Five samples a minute, of which a fifth come up to ten minutes late."""
    rng = np.random.default_rng(seed)
    return (
        12 * np.arange(samples)
        + 600
        - rng.integers(600, size=samples) * (rng.random(samples) < 0.2)
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("horizon", [1, 9])
def test_reading_changes_nothing(seed, horizon):
    losses, times = awkward(seed), late_times(seed)
    read, unread = (sa.Monitor(range(4), period="1min", horizon=horizon) for _ in range(2))
    for start in range(0, len(losses), 3):
        for monitor in (read, unread):
            monitor.update_many(losses[start : start + 3], t=times[start : start + 3])
        read_everything(read)
        if start % 150 == 147:
            assert pickle.loads(pickle.dumps(unread)).snapshot() == coherent(read.snapshot())
    assert (read.snapshot(), read.events) == (unread.snapshot(), unread.events)


@pytest.mark.parametrize("horizon", [2, 9, 40])
@pytest.mark.parametrize("how", ["file", "pickle", "visitor"])
def test_an_interruption_under_a_horizon_changes_nothing(horizon, how, tmp_path):
    losses, times = awkward(horizon), late_times(horizon)
    stopped, steady = (sa.Monitor(range(4), period="1min", horizon=horizon) for _ in range(2))
    for start in range(0, len(losses), 37):
        for monitor in (stopped, steady):
            monitor.update_many(losses[start : start + 37], t=times[start : start + 37])
        if how == "file":
            stopped.save(tmp_path / "state")
            stopped = sa.Monitor.load(tmp_path / "state")
        elif how == "pickle":
            stopped = pickle.loads(pickle.dumps(stopped))
        else:
            stopped.add("visitor")
            stopped.remove("visitor")
        assert_same_table(stopped, steady)


def assert_same_table(monitor, other):
    found, expected = coherent(monitor.snapshot()), other.snapshot()
    assert (found.best, found.tied) == (expected.best, expected.tied)
    for model in other.models:
        assert found.models[model].to_dict() == pytest.approx(expected.models[model].to_dict())
        assert found.gaps[model].to_dict() == pytest.approx(expected.gaps[model].to_dict())


@pytest.mark.parametrize("horizon", [2, 9, 40])
def test_models_that_come_and_go_under_a_horizon_might_always_have_been_so(horizon):
    losses = np.nan_to_num(awkward(horizon), nan=1)
    changed = sa.Monitor([0, 1, 2], period=5, horizon=horizon)
    changed.update_many(losses[:302, :3])
    changed.add(3)
    changed.update_many(losses[302:603])
    changed.remove(0)
    losses[:302, 3] = np.nan
    steady = sa.Monitor([1, 2, 3], period=5, horizon=horizon)
    steady.update_many(losses[:603, 1:])
    for start in range(603, len(losses), 33):
        for model in steady.models:
            found, expected = changed.estimate(model), steady.estimate(model)
            assert found.window == expected.window
            assert found.value == pytest.approx(expected.value, rel=0.02)
        for monitor in (changed, steady):
            monitor.update_many(losses[start : start + 33, 1:])


@pytest.mark.parametrize("horizon", [1, 9])
@pytest.mark.parametrize("late", [3, 30])
@pytest.mark.parametrize("saved", [False, True])
def test_late_samples_wait_for_the_next_close(horizon, late, saved):
    losses, times = awkward(0), 12 * np.arange(900)
    present = times // 60 != 170  # so that some late samples make a period of their own
    monitor, twin = (sa.Monitor(range(4), period="1min", horizon=horizon) for _ in range(2))
    for each in (monitor, twin):
        each.update_many(losses[present], t=times[present])
    monitor.update_many(100 + awkward(1)[:late], t=np.resize([10_200, 30, 10_700], late))
    if saved:
        monitor = pickle.loads(pickle.dumps(monitor))
    assert coherent(monitor.snapshot()) == twin.snapshot()
    for pair in itertools.permutations(range(4), 2):
        assert monitor.gap(*pair) == twin.gap(*pair)
    monitor.close_period()
    assert coherent(monitor.snapshot()).samples == present.sum() + late


def test_one_change_of_level_is_not_taken_for_dependence():
    rates = np.where(np.arange(19_200) < 9600, 0.1, 0.3)
    streams = (np.random.default_rng(seed).random(19_200) < rates for seed in range(21))
    estimates = [sa.assess(losses, 160) for losses in streams]
    widths = [(e.high - e.low) / (2 * 1.96 * np.sqrt(0.21 / e.samples)) for e in estimates]
    assert np.median(widths) < 1.5


@each_seed
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("share", [0.99, 0.9, 0.5])
def test_random_holes_do_not_put_an_honest_model_under_suspicion(seed, share, sign):
    rng = np.random.default_rng(seed)
    true = np.where(rng.random(4000) < 0.5, 0.1, 10)
    honest = np.where(rng.random(4000) < share, true, np.nan)
    losses = sign * np.column_stack([honest, np.where(true < 1, true + 0.01, np.nan)])
    snapshot = sa.select(losses, 10, higher_is_better=sign < 0)
    assert snapshot.best == 0
    assert sign * snapshot.models[0].value == pytest.approx(5.05, abs=0.6)
    assert snapshot.models[0].high - snapshot.models[0].low < 2
