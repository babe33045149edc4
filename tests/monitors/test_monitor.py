"""The monitor's inputs, roster, limits and results."""

import dataclasses
import json
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of

LOSSES = np.random.default_rng(0).integers(0, 9, (40, 2)) * 1.0
COLUMNS = {"b": LOSSES[:, 1], "a": LOSSES[:, 0]}


def fed(losses, **options):
    monitor = sa.Monitor(["a", "b"], **options)
    monitor.update_many(losses)
    return monitor


@pytest.mark.parametrize(
    "losses",
    [
        LOSSES.tolist(),
        LOSSES.astype(np.float32),
        LOSSES.astype(">f8"),
        np.asfortranarray(LOSSES),
        np.broadcast_to(LOSSES, LOSSES.shape),
        np.repeat(LOSSES, 2, axis=0)[::-1][::-2],
        COLUMNS,
        [{"b": b, "a": a} for a, b in LOSSES],
        pd.DataFrame(COLUMNS, index=range(40_000, 40_040)),
        pd.DataFrame(COLUMNS).astype("Int64"),
        pd.DataFrame(LOSSES),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).lazy(),
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
    ],
    ids=lambda losses: type(losses).__name__,
)
def test_every_container_gives_the_answer_of_its_array(losses):
    assert fed(losses).snapshot() == fed(LOSSES).snapshot()


@pytest.mark.parametrize(
    "losses",
    [
        pd.DataFrame({"a": pd.array([1, None], "Float64"), "b": [True, False]}),
        pl.DataFrame({"a": [1, None], "b": [True, False]}),
        np.ma.masked_equal([[1, 1], [7, 0]], 7),
        [{"a": 1, "b": 1}, {"b": 0}],
    ],
)
def test_every_spelling_of_missing_is_unscored(losses):
    assert fed(losses).snapshot() == fed([[1, 1], [np.nan, 0]]).snapshot()


@pytest.mark.parametrize(
    "row",
    [(1, 2), np.array([1, 2]), {"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1}), pd.Series([1, 2])],
)
def test_every_kind_of_row(row):
    monitor = sa.Monitor(["a", "b"])
    monitor.update(row)
    assert monitor.snapshot() == fed([[1, 2]]).snapshot()


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda m: m.update([1.0]), ValueError, "expected 2 losses.*not 1"),
        (lambda m: m.update([1, 2, 3]), ValueError, "not 3"),
        (lambda m: m.update({"a": 1, "bb": 2}), KeyError, "'bb'.*: b"),
        (lambda m: m.update([1, "2"]), TypeError, "'b' must be a number, not '2'"),
        (lambda m: m.update("12"), TypeError, "'12'"),
        (lambda m: m.update([1, 2j]), TypeError, "2j"),
        (lambda m: m.update([1, 2], w=-1), ValueError, "weight.*-1"),
        (lambda m: m.update([1, 2], w=np.nan), ValueError, "weight.*nan"),
        (lambda m: m.update([1, 2], t=[1]), TypeError, "time"),
        (lambda m: m.update_many([[1, 2], [3]]), ValueError, "row 1 of losses has 1 values"),
        (lambda m: m.update_many([[1, 2], [3, "x"]]), TypeError, "row 1.*'x'"),
        (lambda m: m.update_many([1, 2]), ValueError, "rows of 2 losses"),
        (lambda m: m.update_many(pd.DataFrame({"c": [1]})), KeyError, "'c'"),
        (lambda m: m.update_many({"a": [1], "b": [1, 2]}), ValueError, "'b' has 2 losses"),
        (lambda m: m.update_many(LOSSES, w=[1, 2]), ValueError, "40 weights"),
        (lambda m: m.update_many(LOSSES, t=[1, 2]), ValueError, "40 times"),
        (lambda m: m.update_summary(sa.Summary.of({"c": [1]})), KeyError, "'c'"),
        (lambda m: m.add("a"), ValueError, "two models are named 'a'"),
        (lambda m: m.remove("c"), KeyError, "'c'"),
        (lambda m: m.estimate("c"), KeyError, "'c'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, error, cause):
    monitor = fed(LOSSES[:4], period=7)
    monitor.update(LOSSES[4])
    with pytest.raises(error, match=cause):
        call(monitor)
    monitor.update_many(LOSSES[5:])
    assert monitor.snapshot() == fed(LOSSES, period=7).snapshot()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sa.Monitor([]), "at least one model"),
        (lambda: sa.Monitor("ab"), "list of names"),
        (lambda: sa.Monitor({"a", "b"}), "list of names"),
        (lambda: sa.Monitor(["a"], period="1MS"), "'1mo'"),
        (lambda: sa.Monitor([1, "1"]), "two models"),
        (lambda: sa.Monitor(["a"], period=0), "period must be at least 1"),
        (lambda: sa.Monitor(["a"], period="5m"), "'15min'"),
        (lambda: sa.Monitor(["a"], period=1.5), "whole number"),
        (lambda: sa.Monitor(["a"], timezone="Mars/Base"), "Mars/Base"),
        (lambda: sa.Monitor(["a"], rule="paper"), "rule must be"),
        (lambda: sa.Monitor(["a"], champion="b"), "'b'"),
        (lambda: sa.Monitor(["a"], margin=-1), "margin"),
        (lambda: sa.Monitor(["a"]).remove("a"), "only model"),
        (lambda: sa.PaperRule(delta=1), "delta"),
        (lambda: sa.FixedWindow(0), "k must be"),
        (lambda: sa.assess(LOSSES), "select"),
        (lambda: sa.assess([1, 2, 3], [1, 1]), "add up to 2, but there are 3"),
        (lambda: sa.compare([1, 2], [1]), "b has 1"),
    ],
)
def test_bad_options_are_named(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


@pytest.mark.parametrize("rule", [None, sa.PaperRule()])
def test_models_join_and_leave_in_the_middle_of_a_period(rule):
    losses = np.random.default_rng(1).normal([3, 0, 2, 1], 1, (500, 4))
    monitor = sa.Monitor(["a", "b", "c"], period=10, rule=rule)
    for row in losses[:205, :3]:
        monitor.update(row)
    monitor.add("d")
    monitor.update_many(losses[205:333])
    assert monitor.best == "b"
    monitor.remove("b")
    assert (monitor.models, monitor.best) == (("a", "c", "d"), "d")
    monitor.update_many(losses[333:, [0, 2, 3]])

    losses[:205, 3] = np.nan
    column = dict(zip("abcd", losses.T, strict=True))
    for a, b in [("a", "c"), ("d", "a"), ("c", "d")]:
        expected = sa.compare(column[a], column[b], 10, rule=rule)
        pooled = 0.05 if rule is None else None  # a third model has a say in the gap
        assert monitor.gap(a, b).to_dict() == pytest.approx(expected.to_dict(), rel=pooled)
    assert monitor.snapshot().unscored == {"a": 0, "c": 0, "d": 0}


def test_a_model_gains_nothing_by_skipping_hard_samples():
    monitor = fed([[1.0, 0.9], [np.nan, 9.0]] * 50, period=2)
    assert monitor.gap("a", "b").value == pytest.approx(0.1, abs=0.02)
    assert monitor.best == "b"


@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.parametrize("scored_for", [2, 500])
def test_a_model_that_goes_silent_stops_being_best_and_can_return(size, scored_for):
    monitor = fed([[1, 2]] * scored_for * size, period=size)
    monitor.update_many([[None, 2]] * 2050)
    assert (monitor.best, monitor.snapshot().silent) == ("b", ("a",))
    monitor.update_many([[1, 2]] * 100 * size)
    assert monitor.best == "a"
    monitor.update_many([[None, 2]] * 3000)  # it has come back from about as long
    assert (monitor.best, monitor.snapshot().warnings) == ("a", {})


def test_a_model_scored_on_a_tenth_of_the_traffic_stays_eligible():
    scored = np.random.default_rng(0).random(100_000) < 0.1
    trace = sa.replay(np.where(scored[:, None], [2, 1], [2, np.nan]))
    assert (trace.best[np.argmax(scored) :] == 1).all()


def test_late_labels_do_not_keep_a_stopped_model_alive():
    made = np.arange(30_000) / 50  # in hours; model a stops at hour 200
    labelled = made + np.random.default_rng(0).exponential(24, len(made))
    order = np.argsort(labelled)[: np.sum(labelled < 225)]
    monitor = sa.Monitor(["a", "b"], period="1h")
    monitor.update_many(
        np.where(made[order, None] < 200, [1, 2], [np.nan, 2]), t=made[order] * 3600
    )
    assert (monitor.best, monitor.champion) == ("b", "b")


def test_backfilling_one_model_does_not_silence_the_others():
    monitor = sa.Monitor(["a", "b"], period="1s")
    monitor.update_many([[0, 1]] * 100, t=range(100))
    for second in range(50):
        monitor.update({"b": 1.0}, t=second)
        monitor.close_period()
    assert (monitor.best, monitor.events) == ("a", ())


def test_an_outage_of_every_model_silences_none():
    assert fed([[2, 1]] * 5 + [[None, None]] * 100).snapshot().silent == ()


def test_five_hundred_models():
    losses = np.random.default_rng(0).normal(1, 0.1, (200, 500))
    losses[:, 321] -= 0.5
    snapshot = sa.select(losses, 20)
    assert (snapshot.best, len(snapshot.matches)) == (321, 499)


def test_the_memory_budget_refuses_before_allocating():
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"20,000 models.*memory_budget"):
        sa.Monitor(range(20_000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000


def test_a_history_that_outgrows_the_budget_loses_nothing():
    monitor, accepted = sa.Monitor(["a"], rule=sa.FixedWindow(10**6), memory_budget=50_000), []

    def fill():
        while True:
            monitor.update(1.0)
            accepted.append(1)

    with pytest.raises(ValueError, match="memory budget"):
        fill()
    with pytest.raises(ValueError, match="memory budget"):
        monitor.update_many([2.0])
    assert monitor.estimate("a").samples == monitor.snapshot().samples == len(accepted) > 300


@pytest.mark.parametrize(("rule", "most"), [(None, 40), (sa.FixedWindow(10), 15)])
def test_memory_stays_small(rule, most):
    monitor = fed(np.random.default_rng(0).random((100_000, 2)), rule=rule)
    assert len(core_of(monitor).engine.state.summaries) <= most


def test_threads_lose_nothing_and_readers_see_whole_snapshots():
    monitor, done = sa.Monitor(["a", "b"], period=7, rule=sa.FixedWindow(10**6)), threading.Event()

    def write(thread):
        for _ in range(700):
            monitor.update([thread, thread + 1])
            monitor.update_many([[thread, thread + 1]] * 2)

    def read():
        while not done.is_set():
            snapshot = monitor.snapshot()
            counts = {estimate.samples for estimate in snapshot.models.values()}
            assert counts == {snapshot.samples} == {7 * snapshot.periods}

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(5) as pool:
        reader = pool.submit(read)
        try:
            list(pool.map(write, range(4)))
        finally:
            done.set()
            sys.setswitchinterval(interval)
    reader.result()
    assert (monitor.estimate("a").samples, monitor.estimate("a").value) == (
        8400,
        pytest.approx(1.5),
    )


def test_results_are_immutable():
    snapshot, trace = sa.select(COLUMNS), sa.replay(COLUMNS)
    with pytest.raises(dataclasses.FrozenInstanceError):
        snapshot.models["a"].value = 0
    with pytest.raises(TypeError):
        snapshot.unscored["a"] = 1
    with pytest.raises(ValueError, match="read-only"):
        trace.value[0] = 0


def test_a_snapshot_is_strict_json():
    monitor = sa.Monitor(["a", 2])
    monitor.update({"a": 1.0}, t=0)
    fields = json.loads(json.dumps(monitor.snapshot().to_dict(), allow_nan=False))
    assert (fields["best"], fields["last_time"]) == ("a", "1970-01-01T00:00:00+00:00")
    assert (fields["models"]["a"]["value"], fields["models"]["2"]["value"]) == (1, None)


def test_frames():
    snapshot, trace = sa.select(COLUMNS, 4), sa.replay(COLUMNS, 4)
    assert snapshot.to_frame().loc["a", "value"] == snapshot.models["a"].value
    last = trace.to_frame().query("period == 10").set_index("model")
    assert last["value"].to_dict() == snapshot.to_frame()["value"].to_dict()
    assert last["best"].idxmax() == snapshot.best


def test_tables_keep_names_as_text():
    monitor = sa.Monitor(["<b>\x1b[2J\n", "plain"])
    monitor.update([2, 1])
    _, _, _, heading, best, other = repr(monitor).splitlines()
    assert heading.split()[:2] == ["model", "loss"]
    assert best.split()[:2] == ["plain", "1"]
    assert other.startswith(r"<b>\x1b[2J\n")
    assert "&lt;b&gt;" in monitor._repr_html_()
    assert "<b>" not in monitor.snapshot()._repr_html_()


@pytest.mark.parametrize(("name", "columns"), [("कुल", 2), ("ที่นี่", 2), ("模型", 4), ("e\u0301", 1)])
def test_a_table_lines_up_in_any_script(name, columns):
    row = repr(sa.Monitor([name])).splitlines()[-1]
    assert row.replace(name, "x" * columns) == repr(sa.Monitor(["x" * columns])).splitlines()[-1]


def test_estimates_without_data_are_equal_and_hashable():
    empty, scored = sa.assess([]), sa.assess([1.0])
    assert empty == sa.Monitor(["a"]).estimate("a") != scored
    assert len({empty, sa.assess([]), scored}) == 2
