"""`record_many` and `label_many`, against `record` and `label`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of
from tests.released.recorded import assert_says


def new_ledger(kind, period):
    options = {"period": period, "horizon": 2}
    limits = {"max_pending": 150, "max_age": "3h"}
    if kind == "f1":
        return sa.Ledger(sa.MetricMonitor(["a", "b"], "f1", also=["mcc"], **options), **limits)
    return sa.Ledger(sa.Monitor(["a", "b"], **options), loss=kind, **limits)


@pytest.mark.parametrize("period", [1, 7, "10min"])
@pytest.mark.parametrize("kind", ["squared", "log", "zero-one", "f1", lambda y, p: abs(y - p)])
def test_many_at_once_are_as_one_by_one(kind, period):
    rng, (bulk, single) = np.random.default_rng(0), [new_ledger(kind, period) for _ in "12"]
    for turn in range(6):
        ids = 60 * turn + np.r_[np.arange(60), 5, -3]
        scores = np.where(rng.random((62, 2)) < 0.1, np.nan, rng.random((62, 2)))
        t, w, segment = 1.7e9 + 50.0 * ids, rng.random(62), rng.choice(["eu", "us"], 62)
        bulk.record_many(ids, scores, t=t, w=w, segment=segment)
        for i in range(62):
            single.record(int(ids[i]), scores[i], t=t[i], w=w[i], segment=segment[i])
        asked = 60 * turn + rng.integers(-90, 70, 50)
        y = asked * asked % 7 % 2
        scored = bulk.label_many(asked, y)
        assert scored.tolist() == list(map(single.label, asked.tolist(), y.tolist()))
        assert repr(bulk) == repr(single)
    assert min(bulk.expired, bulk.repeated, bulk.unknown) > 0
    for ledger in (bulk, single):
        ledger.monitor.close_period()
    for pick in (lambda monitor: monitor, lambda monitor: monitor.segments["eu"]):
        assert_says(*(pick(each.monitor).snapshot().to_dict() for each in (bulk, single)))


@pytest.mark.parametrize("period", [20, "20min"])
@pytest.mark.parametrize("size", [10, 100])
def test_the_delay_is_measured_alike(period, size):
    bulk, single = (sa.Ledger(sa.Monitor(["a"], period=period)) for _ in range(2))
    for ids in np.arange(2000).reshape(-1, size):
        bulk.record_many(ids, np.ones(size), t=1.7e9 + 60 * ids)
        bulk.label_many(ids - 200, np.ones(size))
        for i in ids.tolist():
            single.record(i, 1.0, t=1.7e9 + 60 * i)
        for i in ids.tolist():
            single.label(i - 200, 1.0)
    assert core_of(bulk.monitor).engine.horizon == core_of(single.monitor).engine.horizon >= 10
    assert bulk._ledger.pace.log_delay == pytest.approx(single._ledger.pace.log_delay)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(frame):
    ledger = sa.Ledger(sa.Monitor(["a", "b"], rule=sa.FixedWindow(9)), loss="zero-one")
    ids = frame({"shop": ["x", "x", "y"], "order": [1, 2, 1]})
    ledger.record_many(ids, frame({"b": ["cat", None, "dog"], "a": ["cat", "cat", "cat"]}))
    assert ledger.label(("y", 1), "dog")
    assert ledger.label_many(ids, frame({"y": ["cat"] * 3})["y"]).tolist() == [True] * 3
    assert [ledger.monitor.estimate(m).value for m in "ab"] == pytest.approx([0, 1 / 2])


def test_an_index_of_times_dates_the_predictions():
    ledger = sa.Ledger(sa.Monitor(["a"], period="1d"))
    frame = pd.DataFrame({"a": 1.0}, pd.date_range("2025-01-01", periods=3))
    ledger.record_many(["x", "y", "z"], frame)
    ledger.label_many(["x", "y", "z"], [0, 0, 0])
    assert str(ledger.monitor.snapshot().last_time) == "2025-01-02 00:00:00+00:00"


def test_if_any_is_refused_all_are():
    ledger = sa.Ledger(sa.Monitor(["a", "b"]))
    ledger.record_many([1, 2], [[1, 2], [3, 4]])
    for call, message in [
        (lambda: ledger.record_many([3, None], [[1, 2], [3, 4]]), "row 1, ids: the id is missing"),
        (lambda: ledger.record_many([3, 4], [[1, 2], [3, "x"]]), "row 1, predictions: .* 'b'"),
        (lambda: ledger.record_many([3, 4], [[1, 2]]), "2 ids, but predictions for 1"),
        (lambda: ledger.record_many([3, 4], np.eye(2), t=[0, 2e12]), "row 1.* out of range"),
        (lambda: ledger.label_many([1, 9, 2], [1, 1, np.nan]), "row 2, y: the label is missing"),
        (lambda: ledger.label_many([1, 2], [1]), "2 ids, but 1 labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="must be a column"):
        ledger.label_many("12", [1, 1])
    ledger.record_many([], [])
    assert ledger.label_many([], []).shape == (0,)
    assert (ledger.pending, ledger.early, ledger.repeated) == (2, 0, 0)
    assert ledger.monitor.snapshot().samples == 0
