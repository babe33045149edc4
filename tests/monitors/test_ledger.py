import collections
import copy
import datetime as dt
import decimal
import enum
import math
import pickle
import threading
import uuid

import numpy as np
import pandas as pd
import pytest

import stream_assess as sa

DAY = 86_400
EVERYTHING = sa.FixedWindow(100_000)


def ledger_of(models="ab", *, period=1, rule=EVERYTHING, **options):
    return sa.Ledger(sa.Monitor(list(models), period=period, rule=rule), **options)


def values(ledger):
    return [ledger.monitor.estimate(name).value for name in ledger.monitor.models]


def counts(ledger):
    return ledger.pending, ledger.expired, ledger.repeated, ledger.early


def test_labels_for_three_of_ten():
    ledger = ledger_of()
    for i in range(10):
        ledger.record(i, {"a": i + 1, "b": i + 2})
    assert all(ledger.label(i, i) for i in (7, 2, 4))
    assert (ledger.monitor.snapshot().samples, ledger.pending, values(ledger)) == (3, 7, [1, 4])


@pytest.mark.parametrize("loss", ["log", lambda y, p: -math.log(p[y])])
@pytest.mark.parametrize("shares", [{0: 0.0, 1: 1.0}, [0.0, 1.0], np.array([0.0, 1.0])])
def test_what_happens_to_a_prediction_after_it_is_recorded_does_not_count(loss, shares):
    ledger, shares = ledger_of("a", loss=loss), copy.copy(shares)
    ledger.record("x", {"a": shares})
    shares[1] = 0.001
    ledger.label("x", 1)
    assert values(ledger) == [0]


def test_repeats_and_strangers_are_counted_but_not_scored(caplog):
    ledger = ledger_of()
    ledger.record("x", [1, 2])
    ledger.record("x", [50, 50])
    assert ledger.label("x", 1)
    ledger.record("x", [50, 50])
    assert not ledger.label("x", 1)
    assert not ledger.label("stranger", 9)
    assert (counts(ledger), values(ledger)) == ((0, 0, 3, 1), [0, 1])
    assert ledger.monitor.snapshot().samples == 1
    assert "'x'" in caplog.text
    assert (
        repr(ledger) == "Ledger(pending=0, early=1, corrected=0, expired=0, repeated=3, unknown=0)"
    )


def test_the_log_is_not_flooded(caplog):
    ledger = ledger_of(max_pending=1)
    for i in range(501):
        ledger.label(i, 0)
    assert (ledger.unknown, len(caplog.records)) == (500, 3)


@pytest.mark.parametrize("nothing", [None, {}, math.nan, pd.NA])
def test_a_model_without_a_prediction_is_unscored_and_still_eligible(nothing):
    ledger = ledger_of(loss="zero-one")
    for i in range(40):
        ledger.record(i, {"a": "cat", "b": nothing if i < 30 else "dog"})
        ledger.label(i, "dog")
    snapshot = ledger.monitor.snapshot()
    assert (snapshot.best, snapshot.unscored["b"], snapshot.failed["b"]) == ("b", 30, 0)


def test_log_loss_when_two_of_three_classes_are_known():
    ledger = ledger_of("a", loss="log")
    for label in "xz":
        ledger.record(label, {"a": {"x": 0.25, "y": 0.75}})
        ledger.label(label, label)
    assert values(ledger) == pytest.approx([-(math.log(0.25) + math.log(1e-15)) / 2])


@pytest.mark.parametrize(
    "predictions",
    [
        {"b": 4, "a": 2},
        (2, 4),
        np.float32([2, 4]),
        pd.Series({"b": 4, "a": 2}),
        pd.Series([2, 4]),
        {"a": np.array([2.0]), "b": decimal.Decimal(4)},
    ],
)
def test_shapes_of_predictions(predictions):
    ledger = ledger_of()
    ledger.record(0, predictions)
    ledger.label(0, np.array([1]))
    assert values(ledger) == [1, 9]


def test_a_function_takes_the_label_first_and_may_be_a_score():
    monitor = sa.Monitor(["a", "b"], higher_is_better=True)
    ledger = sa.Ledger(monitor, loss=lambda y_true, y_pred: y_pred - y_true)
    ledger.record(0, [3, 5])
    ledger.label(0, 1)
    assert (values(ledger), monitor.best) == ([2, 4], "b")
    with pytest.raises(ValueError, match="would pick the worst"):
        sa.Ledger(monitor)


def test_weights():
    ledger = ledger_of("a", loss="absolute")
    ledger.record(0, 0, w=9)
    ledger.record(1, 10, w=5)
    ledger.label(0, 0)
    ledger.label(1, 0, w=1)
    assert values(ledger) == pytest.approx([1])


def test_a_loss_that_fails_for_one_model_leaves_the_others_scored(caplog):
    ledger = ledger_of("abc", loss=lambda y, p: y / p)
    ledger.record(0, [0, 2, math.inf])
    ledger.label(0, 1)
    snapshot = ledger.monitor.snapshot()
    assert (list(snapshot.failed.values()), snapshot.models["b"].value) == ([1, 0, 1], 0.5)
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ledger: ledger.record(1, [1]), "expected 2 predictions"),
        (lambda ledger: ledger.record(1, {"z": 1}), "'z'"),
        (lambda ledger: ledger.record(1, [1, "high"]), "prediction of 'b'"),
        (lambda ledger: ledger.record([1], [1, 1]), "hashable"),
        (lambda ledger: ledger.record(None, [1, 1]), "id is missing"),
        (lambda ledger: ledger.record(math.nan, [1, 1]), "id is missing"),
        (lambda ledger: ledger.record(1, [1, 1], w=-1), "weight"),
        (lambda ledger: ledger.record(1, [1, 1], t=1.7e12), "out of range"),
        (lambda ledger: ledger.label(0, "maybe"), "label"),
        (lambda ledger: ledger.label(0, 7), "between 0 and 1"),
        (lambda ledger: ledger.label(0, None), "label is missing"),
        (lambda ledger: ledger.label(0, np.ones(2)), "one label"),
        (lambda ledger: ledger.label(0, 1, w=-1), "weight"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(mistake, message):
    ledger = ledger_of(loss="brier", max_age="1d")
    ledger.record(0, [1, 0.5], t="2024-01-01")
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(ledger)
    assert counts(ledger) == (1, 0, 0, 0)
    assert ledger.label(0, 1)
    assert values(ledger) == [0, 0.25]


@pytest.mark.parametrize("loss", ["squared", "pinball:0.5", "zero-one", lambda y, p: abs(y - p)])
@pytest.mark.parametrize("label", [math.inf, -math.inf, np.float32("inf")])
def test_an_infinite_label_is_refused_and_blames_no_model(label, loss):
    ledger = ledger_of(loss=loss)
    ledger.record(0, [1, 2])
    with pytest.raises(ValueError, match="label must be a finite number"):
        ledger.label(0, label)
    assert ledger.label(0, 1)
    assert not any(ledger.monitor.snapshot().failed.values())


@pytest.mark.parametrize("age", ["1mo", "soon", 0, -1, True, dt.timedelta(0), math.nan])
def test_bad_ages_are_refused(age):
    with pytest.raises(ValueError, match="max_age"):
        ledger_of(max_age=age)


def test_a_label_is_scored_in_the_period_of_its_prediction():
    ledger = ledger_of("a", period="1d", rule=sa.FixedWindow(1), loss="absolute")
    for day, prediction in enumerate([100, 2, 3]):
        ledger.record(day, prediction, t=day * DAY)
    ledger.label(1, 0)
    ledger.label(0, 0, t=DAY)
    ledger.label(2, 0)
    assert (values(ledger), ledger.monitor.snapshot().samples) == ([2], 2)


def test_without_a_time_a_prediction_is_dated_when_it_is_recorded():
    ledger = ledger_of(period="1d")
    ledger.record(0, [1, 2])
    between = dt.datetime.now(dt.UTC)
    ledger.label(0, 1)
    ledger.monitor.close_period()
    assert between - dt.timedelta(hours=1) < ledger.monitor.snapshot().last_time <= between


def test_models_may_come_and_go_while_labels_are_pending():
    ledger = ledger_of()
    ledger.record(0, [1, 2])
    ledger.monitor.add("c")
    ledger.monitor.remove("a")
    ledger.label(0, 0)
    np.testing.assert_array_equal(values(ledger), [4, math.nan])


@pytest.mark.parametrize("age", [30, "30s", dt.timedelta(seconds=30), np.timedelta64(30, "s")])
def test_expiry_agrees_with_a_plain_list(age):
    rng = np.random.default_rng(1)
    ledger, waiting, newest, expired = ledger_of(max_pending=15, max_age=age), {}, -math.inf, 0
    for i in range(1500):
        waiting[i] = t = i + int(rng.integers(-25, 25))
        ledger.record(i, [1, 2], t=t)
        newest = max(newest, t)
        kept = dict([item for item in waiting.items() if item[1] >= newest - 30][-15:])
        expired, waiting = expired + len(waiting) - len(kept), kept
        if rng.random() < 0.4:
            wanted = max(i - int(rng.integers(20)), 0)
            assert ledger.label(wanted, 0) == (waiting.pop(wanted, None) is not None)
        assert (ledger.pending, ledger.expired) == (len(waiting), expired)


def test_memory_is_bounded():
    ledger, sizes = ledger_of(rule=sa.FixedWindow(2), max_pending=50, max_age="1000d"), []
    for i in range(4000):
        ledger.record(i, [1, 2], t=i)
        if i % 10:
            ledger.label(i, 0)
        if i in (999, 3999):
            sizes.append(len(pickle.dumps(ledger)) - len(pickle.dumps(ledger.monitor)))
    assert sizes[1] < sizes[0] + 5000


def run(ledger, steps):
    """Labels come late and out of order; some never come, and some come twice or early."""
    for step in steps:
        rng = np.random.default_rng(step)
        if step % 100 == 0:
            ledger.label(("stray", step), 0.0)
            ledger.record(("order", step - 1), [0, 0])
        ledger.record(("order", step), rng.normal([0, 2 * (step < 150)], 1), t=step * 600)
        ledger.label(("order", step - int(rng.integers(-2, 12))), 0.0, w=rng.random())
    return ledger


def through_a_file(ledger, path):
    ledger.save(path)
    return sa.Ledger.load(path)


@pytest.mark.parametrize("period", [7, "2h"])
@pytest.mark.parametrize(
    "revive",
    [through_a_file, lambda x, _: pickle.loads(pickle.dumps(x)), lambda x, _: copy.deepcopy(x)],
)
def test_going_on_equals_never_stopping(period, revive, tmp_path):
    def new():
        return ledger_of(period=period, rule=None, loss="pinball:0.3", max_pending=14, max_age="5h")

    whole, stopped = run(new(), range(400)), run(new(), range(101))
    before = counts(stopped)
    revived = run(revive(stopped, tmp_path / "ledger"), range(101, 400))
    assert min(before) > 0
    assert counts(stopped) == before
    assert counts(revived) == counts(whole)
    assert revived.monitor.snapshot() == whole.monitor.snapshot()
    assert revived.monitor.events == whole.monitor.events


@pytest.mark.parametrize("saved_after", [None, 0, 1, 2])
def test_a_new_model_is_not_scored_for_a_removed_one_of_its_name(saved_after, tmp_path):
    ledger = ledger_of()
    steps = [
        lambda: ledger.record(1, {"a": 1.0, "b": 100.0}),
        lambda: ledger.monitor.remove("b"),
        lambda: ledger.monitor.add("b"),
    ]
    for number, step in enumerate(steps):
        step()
        if number == saved_after:
            ledger = through_a_file(ledger, tmp_path / "ledger")
    ledger.record(2, {"a": 1.0, "b": 3.0})
    ledger.label(1, 1.0)
    np.testing.assert_array_equal(values(ledger), [0, math.nan])
    ledger.label(2, 1.0)
    assert values(ledger) == [0, 4]


Order = collections.namedtuple("Order", "shop number")
Colour = enum.StrEnum("Colour", "red")
Size = enum.IntEnum("Size", {"large": 77})
IDS = [
    *("1", 1, b"1", (1,), ("1",), 2.5, math.inf, 2**80, "", "\ud800\n", ((1, None), "x"), ()),
    *(uuid.UUID(int=5), str(uuid.UUID(int=5)), decimal.Decimal("0.1"), frozenset({1, "a"})),
    *(dt.date(2024, 1, 2), dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 2, tzinfo=dt.UTC)),
    *(np.int64(9), np.str_("numpy"), np.datetime64("2020-01-01T00:00:00.000000001")),
    *(Order("north", 3), Colour.red, Size.large, pd.Timestamp("2021-01-01")),
]


def test_ids_come_back_whole(tmp_path):
    ledger = ledger_of("a", loss="absolute")
    for position, sample_id in enumerate(IDS):
        ledger.record(sample_id, position)
    ledger = through_a_file(ledger, tmp_path / "ledger")
    assert all(ledger.label(sample_id, position) for position, sample_id in enumerate(IDS))
    ledger = through_a_file(ledger, tmp_path / "ledger")
    assert not any(ledger.label(sample_id, y) for y, sample_id in enumerate(IDS))
    assert (values(ledger), counts(ledger)) == ([0], (0, 0, len(IDS), 0))


def test_predictions_come_back_whole_and_a_function_must_be_passed_again(tmp_path):
    predictions = [{True: 0.5, "1": -math.inf}, (1, [2.0]), np.eye(2, dtype="f4"), np.int8(3), {4}]
    ledger, seen, path = ledger_of(range(5), loss=lambda y, p: 0), [], tmp_path / "ledger"
    ledger.record(0, predictions)
    ledger.save(path)
    with pytest.raises(TypeError, match="pass it again as loss="):
        sa.Ledger.load(path)
    sa.Ledger.load(path, loss=lambda y, p: seen.append(p)).label(0, 0)
    assert repr(seen) == repr(predictions)


@pytest.mark.parametrize(
    ("sample_id", "prediction"),
    [(object(), 1), (("a", 1j), 1), (pd.Timestamp(1), 1), (0, Order(1, 2)), (0, np.array([{}]))],
)
def test_what_would_not_come_back_is_refused_before_writing(sample_id, prediction, tmp_path):
    ledger, path = ledger_of("a", loss=lambda y, p: 0), tmp_path / "ledger"
    ledger.save(path)
    earlier = path.read_bytes()
    ledger.record(sample_id, [prediction])
    with pytest.raises(TypeError, match="would not come back the same"):
        ledger.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir()), ledger.pending) == (earlier, [path], 1)


def test_other_files_are_refused_and_left_alone(tmp_path):
    ledger, path = ledger_of(), tmp_path / "state"
    ledger.monitor.save(path)
    for attempt in (sa.Ledger.load, ledger.save):
        with pytest.raises(ValueError, match="holds a monitor, not a ledger"):
            attempt(path)
    ledger.save(path, overwrite=True)
    path.write_bytes(path.read_bytes().replace(b'"max_pending": 1', b'"max_pending": 2'))
    with pytest.raises(ValueError, match="damaged"):
        sa.Ledger.load(path)


def test_a_callback_that_saves_finds_each_sample_once(tmp_path):
    path, totals = tmp_path / "ledger", []
    ledger_of(rule=None).save(path)

    def on_event(event):
        saved = through_a_file(ledger, path)
        totals.append(saved.pending + saved.monitor.snapshot().samples)

    ledger, rng = sa.Ledger.load(path, on_event=on_event), np.random.default_rng(0)
    for i in range(1000):
        ledger.record(i, rng.normal([5, 0]))
    for i in range(1000):
        ledger.label(i, 0)
    assert totals == [1000]


def test_threads_that_label_and_save_at_once_count_each_sample_once(tmp_path):
    ledger = ledger_of(rule=None)
    for i in range(2000):
        ledger.record(i, [1, 2])
    threads = [
        threading.Thread(target=lambda: [ledger.label(i, 0) for i in range(2000)]) for _ in "abc"
    ]
    for thread in threads:
        thread.start()
    for _ in range(3):
        saved = through_a_file(ledger, tmp_path / "ledger")
        assert saved.pending + saved.monitor.snapshot().samples == 2000
    for thread in threads:
        thread.join()
    assert (counts(ledger), ledger.monitor.snapshot().samples) == ((0, 0, 4000, 0), 2000)


@pytest.mark.parametrize("sample_id", [[1], {"order": 1}, (1, [2])])
def test_a_label_with_an_unhashable_id_is_told_why(sample_id):
    with pytest.raises(TypeError, match="an id must be hashable"):
        sa.Ledger(sa.Monitor(["m"])).label(sample_id, 1.0)
