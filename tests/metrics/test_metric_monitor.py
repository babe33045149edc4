"""What a MetricMonitor takes, what it says when a metric is undefined, and where it can be used."""

import copy
import io
import json
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from prometheus_client import CollectorRegistry
from starlette.testclient import TestClient

import stream_assess as sa
from stream_assess.dashboard import create_app
from stream_assess.prometheus import MonitorCollector
from tests.metrics.support import MODELS, classes, numbers, scores, values_of
from tests.monitors.test_saving import rewrite

Y, P = scores(200)
FLAGS = P >= 0.5


def named(truths, yes, no):
    return np.array([no, yes], object)[np.asarray(truths, int)]


def shares(yes, no):
    return [[{no: 1 - p, yes: p} for p in row] for row in P.tolist()]


SPELLINGS = {
    "booleans": (Y == 1, FLAGS, {}),
    "t and f": (named(Y, "t", "f"), named(FLAGS, "Yes", "no"), {}),
    "signs": (2 * Y - 1, 2 * FLAGS - 1, {}),
    "text": (named(Y, "fraud", "ok"), named(FLAGS, "Fraud", "ok"), {"positive": "fraud"}),
    "text and scores": (named(Y, "fraud", "ok"), P, {"positive": "fraud"}),
    "1 and 2": (Y + 1, FLAGS + 1, {"positive": 2}),
    "1 and 2 as floats": (Y + 1, FLAGS + 1.0, {"positive": 2, "classes": [1, 2]}),
    "2 and 1": (2 - Y, 2.0 - FLAGS, {"positive": 1}),
    "0 is positive": (1 - Y, 1 - FLAGS, {"positive": 0}),
    "scores of 0": (1 - Y, P, {"positive": 0}),
    "logits": (Y, np.log(P / (1 - P)), {"threshold": 0}),
    "classes beside logits": (Y, FLAGS, {"threshold": 0}),
    "points": (Y, 300 + 600 * P, {"threshold": 600}),
    "mappings": (Y, shares("1", "0"), {}),
    "mappings of text": (named(Y, "cat", "dog"), shares("cat", "dog"), {"positive": "cat"}),
    "the other class alone": (Y, [[{False: 1 - p} for p in row] for row in P], {}),
    "lists by class": (Y, np.stack([1 - P, P], axis=2), {}),
    "lists in a given order": (
        named(Y, "cat", "dog"),
        np.stack([P, 1 - P], axis=2),
        {"positive": "cat", "classes": ["cat", "dog"]},
    ),
    "pandas": (pd.Series(Y), pd.DataFrame(P, columns=MODELS).iloc[:, ::-1], {}),
    "polars": (
        pl.Series(Y),
        pl.DataFrame(named(FLAGS, "y", "n").tolist(), MODELS, orient="row"),
        {},
    ),
}


def f1_monitor(**options):
    return sa.MetricMonitor(MODELS, "f1", **{"period": 50, "also": ["mcc", "accuracy"]} | options)


@pytest.fixture(scope="module")
def plain_answer():
    monitor = f1_monitor()
    monitor.update_many(Y, P)
    return monitor.snapshot()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_answer_in_bulk_and_singly(spelling, plain_answer, caplog):
    y, p, options = SPELLINGS[spelling]
    bulk, single = f1_monitor(**options), f1_monitor(**options)
    bulk.update_many(y, p)
    rows = p.to_dict("records") if spelling == "pandas" else p.rows() if spelling == "polars" else p
    for label, row in zip(y, rows, strict=True):
        single.update(label, row)
    assert bulk.snapshot() == single.snapshot() == plain_answer
    assert not caplog.text


def test_one_numbered_class_against_the_rest():
    monitor = sa.MetricMonitor(["a"], "precision", positive=1, period=5)
    monitor.update_many([2, 1, 0, 1, 2], [2.0, 1.0, 1.0, 1.0, 2.0])
    assert monitor.estimate("a").value == pytest.approx(2 / 3)


def test_logits_under_the_threshold_of_a_probability_get_a_warning():
    (monitor := f1_monitor()).update_many(*SPELLINGS["logits"][:2])
    assert "for logits, set the threshold to 0" in monitor.snapshot().warnings["scale"]


def test_calibration_takes_logits_only_when_told():
    monitors = [
        sa.MetricMonitor(MODELS, "calibration", period=200, threshold=t) for t in (0.5, 0, 0.5)
    ]
    for monitor, p in zip(monitors, (P, *[np.log(P / (1 - P))] * 2), strict=True):
        monitor.update_many(Y, p)
    assert values_of(monitors[1], "calibration") == pytest.approx(
        values_of(monitors[0], "calibration")
    )
    assert "not probabilities" in monitors[2].snapshot().verdict


@pytest.mark.parametrize(
    ("metric", "y", "prediction", "why"),
    [
        ("precision", 1, 0.1, "nothing is flagged"),
        ("recall", 0, 0.9, "no label is positive"),
        ("f1", 0, 0.1, "no label is positive and nothing is flagged"),
        ("roc_auc", 1, 0.4, "all of one class"),
        ("mcc", 1, 0.9, "all of one class"),
        ("r2", 5.0, 4.0, "the labels are all the same"),
        ("wape", 0.0, 1.0, "every label is 0"),
    ],
)
@pytest.mark.parametrize("rule", [None, sa.FixedWindow(3)])
def test_an_undefined_metric_is_nan_and_says_why(metric, y, prediction, why, rule):
    monitor = sa.MetricMonitor(["a"], metric, period=10, rule=rule)
    monitor.update_many([y] * 100, [prediction] * 100)
    snapshot = monitor.snapshot()
    assert math.isnan(snapshot.models["a"].value)
    assert why in snapshot.undefined[metric]["a"]
    assert why in snapshot.verdict
    assert why in json.dumps(snapshot.to_dict(), allow_nan=False)


def test_periods_without_positives_are_ordinary():
    monitor = sa.MetricMonitor(MODELS, "recall", also=["roc_auc"], period=100)
    monitor.update_many(*scores(6000))
    before = values_of(monitor, "recall") + values_of(monitor, "roc_auc")
    monitor.update_many(*scores(300, rate=0))
    after = values_of(monitor, "recall") + values_of(monitor, "roc_auc")
    assert after == pytest.approx(before, abs=0.03)  # the new negatives do bear on the AUC


@pytest.mark.parametrize("stops_at", [0, 2000])
def test_a_model_that_flags_nothing_neither_wins_nor_stays_champion(stops_at):
    y, p = scores(6000)
    p[stops_at:, 0] = 0
    monitor = sa.MetricMonitor(MODELS, "precision", period=50)
    monitor.update_many(y, p)
    snapshot = monitor.snapshot()
    assert (snapshot.best, snapshot.champion, snapshot.tied) == ("b", "b", ())
    assert "precision is undefined for a: nothing is flagged." in repr(monitor)
    monitor.update_many(*scores(6000, seed=1))
    assert monitor.estimate("a").value == pytest.approx(0.785, abs=0.03)


def test_a_quiet_night_changes_no_champion():
    y, p = scores(8000)
    y[3000:6000], p[3000:6000] = 0, 0.01
    monitor = sa.MetricMonitor(MODELS, "precision", period=50)
    monitor.update_many(y, p)
    assert not monitor.events
    assert values_of(monitor, "precision") == pytest.approx([0.785, 0.745, 0.61], abs=0.05)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: f1_monitor(also=["f2"]), "unknown metric 'f2'; expected accuracy"),
        (lambda: f1_monitor(also=["rmse"]), "a run of its own"),
        (lambda: f1_monitor(higher_is_better=False), "f1 is better when higher"),
        (lambda: sa.MetricMonitor(MODELS, "fbeta"), "as in 'fbeta:2'"),
        (lambda: sa.MetricMonitor(MODELS, "rmae:d"), "baseline of rmae:d is not a model"),
        (lambda: sa.MetricMonitor(MODELS, "rmae:b").remove("b"), "'b' is the baseline"),
        (lambda: sa.MetricMonitor(MODELS, "r2", positive=1), "no threshold or positive"),
        (lambda: sa.Ledger(f1_monitor(), loss="log"), "leave loss out"),
        (lambda: sa.MetricMonitor(["a"], "macro_f1").update("cat", 0.7), "say which is positive"),
    ],
)
def test_options_that_make_no_sense(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("y", "p", "message"),
    [
        ([1, "cat"], P[:2], "say which class is positive"),
        ([1, None], P[:2], "the label is missing"),
        ([1, math.nan], P[:2], "the label is missing"),
        ([1, 0], P[:3], "2 labels, but predictions for 3"),
        ([1, 0], P[:2, :2], "expected 3 predictions"),
        ([1, 0], {"a": ["cat", "dog"]}, "say which class is positive"),
        ([1, 0], {"d": [0.1, 0.2]}, "no model is named 'd'"),
    ],
)
def test_a_refused_batch_leaves_no_trace(y, p, message):
    monitor, twin = f1_monitor(), f1_monitor()
    with pytest.raises(ValueError, match=message):
        monitor.update_many(y, p)
    for each in (monitor, twin):
        each.update_many(2 * Y - 1, P)
    assert monitor.snapshot() == twin.snapshot()


def test_missing_and_diverged_predictions_are_counted():
    monitor = sa.MetricMonitor(MODELS, "rmse", period=3)
    for row in ([1.0, None, math.inf], {"a": 3, "c": 1e200}, [2.0, 4.0, 2.0]):
        monitor.update(2, row)
    snapshot = monitor.snapshot()
    assert values_of(monitor, "rmse") == pytest.approx([math.sqrt(2 / 3), 2, 0])
    assert (list(snapshot.unscored.values()), snapshot.failed["c"]) == ([0, 2, 2], 2)


@pytest.mark.parametrize(
    ("stream", "metrics"),
    [(scores, ["roc_auc", "f1"]), (classes, ["macro_f1"]), (numbers, ["rmae:b", "r2"])],
)
@pytest.mark.parametrize("rule", [None, sa.FixedWindow(4)])
def test_saving_and_copying_change_nothing(stream, metrics, rule, tmp_path):
    y, p = stream(1500)
    t = np.arange(1500) * 10.0 - 4000 * (np.arange(1500) % 50 == 0)

    def saved(monitor):
        monitor.save(tmp_path / "state.npz")
        return sa.MetricMonitor.load(tmp_path / "state.npz")

    options = {"also": metrics[1:], "period": "10min", "rule": rule}
    monitor, unbroken = (sa.MetricMonitor(MODELS, metrics[0], **options) for _ in range(2))
    unbroken.update_many(y, p, t=t)
    ways = [saved, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))] * 2
    for part, way in zip(np.split(np.arange(1500), [7, 333, 600, 1077, 1490]), ways, strict=True):
        monitor.update_many(y[part], p[part], t=t[part])
        monitor = way(monitor)
    assert (monitor.snapshot(), monitor.events) == (unbroken.snapshot(), unbroken.events)


def test_each_kind_of_monitor_names_the_other_for_its_files(tmp_path):
    f1_monitor().save(tmp_path / "f1.npz")
    sa.Monitor(MODELS).save(tmp_path / "loss.npz")
    with pytest.raises(ValueError, match=r"use MetricMonitor\.load"):
        sa.Monitor.load(tmp_path / "f1.npz")
    with pytest.raises(ValueError, match=r"use Monitor\.load"):
        sa.MetricMonitor.load(tmp_path / "loss.npz")


def test_a_ledger_scores_late_labels_across_a_restart(tmp_path):
    y, p, options = SPELLINGS["mappings of text"]
    ledger, prompt = sa.Ledger(f1_monitor(horizon=1, **options)), f1_monitor()
    for sample in range(300):
        if sample < 200:
            ledger.record(sample, p[sample])
        if sample >= 100:
            assert ledger.label(sample - 100, y[sample - 100])
        if sample == 122:
            ledger.save(tmp_path / "ledger.npz")
            ledger = sa.Ledger.load(tmp_path / "ledger.npz")
        if sample == 244:
            ledger = pickle.loads(pickle.dumps(ledger))
    prompt.update_many(Y, P)
    assert isinstance(ledger.monitor, sa.MetricMonitor)
    assert ledger.monitor.snapshot() == prompt.snapshot()


def test_every_display_shows_the_other_metrics_by_name():
    monitor = sa.MetricMonitor(["<b>", "b", "c"], "rmae:<b>", also=["r2"], period=50)
    monitor.update_many(*numbers(500))
    snapshot, registry = monitor.snapshot(), CollectorRegistry()
    r2 = snapshot.also["r2"]["c"].value
    heading = repr(monitor).splitlines()[3].split()
    assert (heading[1], heading[-3]) == ("rmae:<b>", "r2")
    assert f"{r2:.4g}" in repr(monitor)
    assert "rmae:&lt;b&gt;" in monitor._repr_html_()
    assert snapshot.to_frame().loc["c", "r2"] == r2
    registry.register(MonitorCollector(monitor))
    labels = {"monitor": "default", "model": "c", "metric": "r2"}
    assert registry.get_sample_value("stream_assess_metric", labels) == r2
    with TestClient(create_app(monitor), base_url="http://127.0.0.1") as client:
        served = client.get("/api/snapshot").json()
    assert (served["metric"], served["also"]["r2"]["c"]["value"]) == ("rmae:<b>", r2)


@pytest.mark.parametrize(
    ("member", "field", "spoil"),
    [
        ("influences", "points", lambda counts: [0, counts[0] + counts[1], counts[2]]),
        ("influences", "points", lambda counts: [2**63 - 1, 2**63 - 1, counts.sum() + 2]),
        ("influences", "entries", lambda counts: [-1, counts[0] + counts[1] + 1, counts[2]]),
        ("entries", "cell", np.flip),
        ("points", "cell", np.flip),
    ],
)
def test_sums_that_the_kernels_could_not_trust_are_refused(member, field, spoil, tmp_path):
    def spoilt(data):
        records, out = np.load(io.BytesIO(data)), io.BytesIO()
        records[field] = spoil(records[field])
        np.save(out, records)
        return out.getvalue()

    monitor, path = sa.MetricMonitor(MODELS, "roc_auc", period=100), tmp_path / "state.npz"
    monitor.update_many(Y, P)
    monitor.save(path)
    rewrite(path, f"{member}.npy", spoilt)
    with pytest.raises(ValueError, match="its sums"):
        sa.MetricMonitor.load(path)
