"""Predictions and labels in any order, and corrected, against a monitor given the right ones."""

import copy

import numpy as np
import pytest

import stream_assess as sa

START = 1.7e9


def new_monitor(metric=None, models="ab", **options):
    if metric:
        return sa.MetricMonitor(list(models), metric, **options)
    return sa.Monitor(list(models), **options)


def tell(monitor, y, predictions, **options):
    if isinstance(monitor, sa.MetricMonitor):
        monitor.update_many(y, predictions, **options)
    else:
        monitor.update_many((predictions - y[:, None]) ** 2, **options)


def values(monitor):
    found = [monitor.estimate(name) for name in monitor.models] + [monitor.gap("a", "b")]
    return [each.value for each in found] + [each.samples for each in found[:-1]]


def prices(samples, seed=0, bias=(0.0, 3.0)):
    """`b` guesses too high, so it seems the better against labels in cents."""
    rng = np.random.default_rng(seed)
    y = rng.uniform(500, 1500, samples)
    return y, y[:, None] + rng.normal(bias, 1.0, (samples, 2))


def flags(samples, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(samples) < 0.3).astype(float)
    return y, 1 / (1 + np.exp(1 - rng.normal(y[:, None] * [2.5, 1.0])))


def relabel(ledger, ids, y, bulk):
    if bulk:
        return ledger.label_many(ids, y).tolist()
    return list(map(ledger.label, ids, y))


def test_the_examples_of_the_manual():
    ledger = sa.Ledger(sa.Monitor(["old", "new"]), loss="absolute")
    ledger.record(1, {"old": 3.0})
    ledger.record(1, {"new": 2.0, "old": 50.0})
    assert [ledger.label(1, y) for y in (5.0, 2.25, 2.25)] == [True, True, False]
    assert not ledger.label(2, 9.0)
    assert (ledger.early, ledger.corrected, ledger.repeated) == (1, 1, 1)
    snapshot = ledger.monitor.snapshot()
    assert [each.value for each in snapshot.models.values()] == [0.75, 0.25]
    assert snapshot.samples == 1


@pytest.mark.parametrize("bulk", [False, True])
@pytest.mark.parametrize("period", [1, 40, "1min"])
@pytest.mark.parametrize(
    "metric", [None, "rmse", "wape", "r2", "rmae:a", "f1", "mcc", "roc_auc", "macro_f1"]
)
def test_any_order_gives_the_answer_of_the_right_labels(metric, period, bulk):
    rng, of_numbers = np.random.default_rng(1), metric in (None, "rmse", "wape", "r2", "rmae:a")
    y, p = prices(120) if of_numbers else flags(120)
    wrong = np.where(np.arange(120) % 9, 100 * y, 1e15) if of_numbers else 1 - y
    t, w, segment = START + 3.0 * np.arange(120), rng.uniform(1, 2, 120), np.tile(["x", "y"], 60)
    options = {"period": period, "rule": sa.FixedWindow(1000)}
    ledger, right = sa.Ledger(new_monitor(metric, **options)), new_monitor(metric, **options)
    steps = [(i, kind) for i in range(120) for kind in (0, 1, "right", "wrong", "wrong", 1)]
    for part in np.array_split(rng.permutation(len(steps)), 8 if bulk else len(steps)):
        for kind in (0, "wrong", 1, "right"):
            ids = [steps[step][0] for step in part if steps[step][1] == kind]
            if kind in (0, 1):
                for i in ids:
                    row = {"ab"[kind]: p[i, kind]}
                    ledger.record(i, row, t=t[i], w=w[i], segment=segment[i])
            elif ids:
                labels, version = (y, 2) if kind == "right" else (wrong, 1)
                ledger.label_many(ids, labels[ids], version=version)
    tell(right, y, p, t=t, w=w, segment=segment)
    for monitor in (ledger.monitor, right):
        monitor.close_period()
    assert (ledger.pending, ledger.early, ledger.corrected > 20) == (0, 0, True)
    for pick in (lambda monitor: monitor, lambda monitor: monitor.segments["y"]):
        assert values(pick(ledger.monitor)) == pytest.approx(values(pick(right)), rel=1e-6)
    snapshot = ledger.monitor.snapshot()
    assert (snapshot.samples, *snapshot.unscored.values()) == (120, 0, 0)


@pytest.mark.parametrize("bulk", [False, True])
@pytest.mark.parametrize("factor", [100, 1e30])
def test_a_corrected_spike_leaves_nothing_in_the_intervals(factor, bulk):
    (y, p), options = prices(1000), {"period": 100, "rule": sa.FixedWindow(8)}
    ledger, right = sa.Ledger(new_monitor(**options)), new_monitor(**options)
    ids = range(250, 800, 3)
    ledger.record_many(range(1000), p)
    ledger.label_many(range(1000), np.where(np.isin(range(1000), ids), factor * y, y))
    assert all(relabel(ledger, ids, y[ids], bulk))
    tell(right, y, p)
    for pick in (lambda monitor: monitor.estimate("a"), lambda monitor: monitor.gap("a", "b")):
        ours, theirs = pick(ledger.monitor), pick(right)
        assert (ours.value, ours.low, ours.high) == pytest.approx(
            (theirs.value, theirs.low, theirs.high)
        )


def test_samples_that_the_ledger_never_saw_stay_in_a_corrected_period():
    ledger = sa.Ledger(new_monitor(period=4, rule=sa.FixedWindow(1)), loss="absolute")
    ledger.monitor.update_many([[1, 5], [2, 6]])
    ledger.record_many([0, 1], [[3, 7], [4, 8]])
    ledger.label_many([0, 1], [0, 1e6])
    ledger.label(1, 0)
    assert values(ledger.monitor) == pytest.approx([2.5, 6.5, -4, 4, 4])
    assert ledger.monitor.estimate("a").high < 10


@pytest.mark.parametrize("bulk", [False, True])
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("metric", [None, "wape"])
def test_the_default_rule_recovers_from_cents(metric, split, bulk):
    y, p = prices(5000)
    if split:
        p[np.arange(5000), np.random.default_rng(0).integers(2, size=5000)] = np.nan
    ledger = sa.Ledger(monitor := new_monitor(metric, period=100, champion="a"))
    right = new_monitor(metric, period=100)
    ledger.record_many(range(5000), p)
    ledger.label_many(range(3000), np.r_[y[:1000], 100 * y[1000:3000]])
    assert split or metric or monitor.champion == "b"
    relabel(ledger, range(1000, 3000), y[1000:3000], bulk)
    ledger.label_many(range(3000, 3300), y[3000:3300])
    tell(right, y[:3300], p[:3300])
    assert monitor.best == "a"
    assert values(monitor)[:3] == pytest.approx(values(right)[:3], rel=0.2)
    if bulk or not (metric and split):  # where each stretch has had slopes of its own
        assert (monitor.champion, monitor.snapshot().tied) == ("a", ())


@pytest.mark.parametrize("bulk", [False, True])
def test_evidence_goes_with_the_labels_that_it_rested_on(bulk):
    promotions = []
    for seed in range(6):
        y, p = prices(1500, seed, bias=(-0.5, 0.5))  # equal, unless the labels are too high
        ledger = sa.Ledger(new_monitor(period=50, champion="a"))
        ledger.record_many(range(1500), p)
        ledger.label_many(range(250), y[:250] + 3)  # too few periods for a promotion
        uncorrected = copy.deepcopy(ledger)
        relabel(ledger, range(250), y[:250], bulk)
        for each in (uncorrected, ledger):
            each.label_many(range(250, 1500), y[250:])
        promotions.append([len(each.monitor.events) for each in (uncorrected, ledger)])
    assert np.sum(promotions, axis=0).tolist() == [6, 0]


def test_steady_chargebacks_count_towards_a_promotion():
    y, p = flags(6000)
    late = (y == 1) & (np.arange(6000) % 10 == 0)
    ledger = sa.Ledger(new_monitor(period=50, champion="b"), loss="brier")
    for ids in np.arange(6000).reshape(-1, 50):
        ledger.record_many(ids, p[ids])
        ledger.label_many(ids, y[ids] * ~late[ids])
        if ids[0] >= 100:
            ledger.label_many(ids - 100, y[ids - 100])
    assert ledger.corrected > 100  # without which the promotion takes 48 periods
    assert [(each.model, each.period < 30) for each in ledger.monitor.events] == [("a", True)]


@pytest.mark.parametrize("metric", [None, "f1"])
@pytest.mark.parametrize("period", [20, "1min"])
def test_a_challenger_that_always_answers_after_the_label_is_promoted(metric, period):
    y, p = flags(3000)
    ledger = sa.Ledger(new_monitor(metric, period=period, champion="b"))
    for ids in np.arange(3000).reshape(-1, 50):
        ledger.record_many(ids, {"b": p[ids, 1]}, t=START + 3 * ids)
        ledger.label_many(ids, y[ids])
        ledger.record_many(ids, {"a": p[ids, 0]}, t=START + 3 * ids)
    snapshot = ledger.monitor.snapshot()
    assert (snapshot.champion, dict(snapshot.warnings), snapshot.unscored["a"]) == ("a", {}, 0)
    assert snapshot.coverage["a"] > 0.95


def test_predictions_that_follow_their_labels_do_not_shorten_the_window():
    (y, p), ledger = prices(600), sa.Ledger(new_monitor())
    for i in range(600):
        ledger.record(i, {"b": p[i, 1]})
        ledger.label(i, y[i])
        ledger.record(i, {"a": p[i, 0]})
    found = ledger.monitor.estimate("a")
    assert (found.window > 100, found.value) == (True, pytest.approx(1, abs=0.2))


@pytest.mark.parametrize("waiting", [False, True])
def test_a_label_that_is_sent_again_never_undoes_a_later_one(waiting):
    ledger = sa.Ledger(new_monitor(models="a"), loss="absolute")
    if not waiting:
        ledger.record(0, 0)
    for y, version in [(1, 1), (2, 2), (1, 1), (2, 4), (3, 3), (5, None), (2, 4)]:
        ledger.label(0, y, version=version)
    ledger.record(0, 0)
    assert (ledger.monitor.estimate("a").value, ledger.corrected) == (5, 2)


def test_a_correction_follows_a_change_of_models_and_a_save(tmp_path):
    ledger = sa.Ledger(new_monitor(models="xa", rule=sa.FixedWindow(9)), loss="absolute")
    ledger.record(0, [7, 1])
    ledger.label(0, np.array([100.0]))
    ledger.label(1, 3)
    ledger.monitor.add("b")
    ledger.monitor.remove("x")
    ledger.save(tmp_path / "ledger")
    ledger = sa.Ledger.load(tmp_path / "ledger")
    ledger.record(0, {"b": 2})
    ledger.record(1, [0, 0])
    assert ledger.label(0, 0)
    assert values(ledger.monitor) == [2, 2.5, -0.5, 2, 2]


@pytest.mark.parametrize("max_pending", [None, 2000])
def test_slow_labels_are_waited_for_or_warned_of(max_pending):
    samples = 3000 if max_pending else 120_000
    ledger = sa.Ledger(new_monitor(period=100), max_pending=max_pending)
    ledger.record_many(range(samples), np.tile([0.0, 0.5], (samples, 1)))
    ledger.label_many(range(samples - 1000, samples), np.zeros(1000))
    snapshot = ledger.monitor.snapshot()
    assert ledger.expired == (1000 if max_pending else 0)
    assert list(snapshot.warnings) == ["expired"] * bool(max_pending)
    assert ("The lead is real" in snapshot.verdict) != bool(max_pending)


def test_labels_with_other_ids_are_warned_of_for_a_while():
    ledger = sa.Ledger(new_monitor(period=100))

    def warnings_after(ids, prefix=""):
        ledger.label_many([f"{prefix}{i}" for i in ids], np.zeros(len(ids)))
        warnings = dict(ledger.monitor.snapshot().warnings)
        ledger.record_many(list(map(str, ids)), np.ones((len(ids), 2)))
        return warnings

    warnings_after(range(500))
    assert warnings_after(range(500, 900)) == {}  # labels that come first have been matched
    assert "2,000 labels matched no" in warnings_after(range(1000, 3000), "order-")["unmatched"]
    assert "unmatched" in copy.deepcopy(ledger).monitor.snapshot().warnings
    ledger.record_many(range(30_000), np.ones((30_000, 2)))
    ledger.label_many(range(30_000), np.zeros(30_000))
    assert not ledger.monitor.snapshot().warnings
