"""Ledgers, river, scikit-learn and logs agree on which class is which."""

import json
import math
import pickle

import numpy as np
import pytest
from river import metrics

import stream_assess as sa
from stream_assess import logs
from stream_assess._scoring.scorer import Scorer
from stream_assess.river import AdaptiveMetric

MISS = -math.log(1e-15)
# The loss, the labels, the predictions and what they lose.
STREAMS = [
    ("zero-one", [1, 0, 1, 0], [0.9, 0.9, 0.5, 0.0], [0, 1, 1, 0]),
    ("zero-one", ["1", "0", "1.0"], [1, 1, True], [0, 1, 0]),
    ("zero-one", ["t", "f", "f"], ["Y", "N", "yes"], [0, 0, 1]),
    ("zero-one", ["no", "yes", "unsure", "yes"], [0.2, 0.7, 0.7, 0.7], [0, 0, 1, 0]),
    ("zero-one", [1, -1, -1], [1, 0, 1], [0, 0, 1]),
    ("zero-one", [-1, 1, -1], [0.2, 0.2, 0.8], [0, 1, 1]),
    ("zero-one", [0, 1, 0], [-1, -1, 1], [0, 1, 1]),
    ("zero-one", [0, -1, 0, -1], [0, 0, -1, -1], [0, 1, 1, 0]),
    ("zero-one", [0, 0, 1], [0, -1, 1], [0, 1, 0]),  # -1 abstains
    ("zero-one", [-1, -1, 1], [-1, 0, 1], [0, 1, 0]),  # 0 abstains
    ("zero-one", [*"ATYFN", "1"], [*"aYYNn", "T"], [0, 1, 0, 1, 0, 1]),
    ("zero-one", [*"aAaB"], [*"aaAB"], [0, 1, 1, 0]),
    ("zero-one", [1.5, 0.5, 1.0], [1.5, 0.5, 0.75], [0, 0, 1]),
    ("zero-one", [2**53 + 1, 2**53], [2**53, str(2**53)], [1, 0]),
    ("zero-one", ["Big cat", "dog"], ["big  CAT", "fox"], [0, 1]),
    ("zero-one", [1, 0], [{"0": 0.1, "1": 0.9}] * 2, [0, 1]),
    ("zero-one", [False, True], [{True: 0.2}] * 2, [0, 1]),
    ("log", [1, "f"], [{"0": 0.1, "1": 0.9}] * 2, -np.log([0.9, 0.1])),
    ("log", [False, True], [{True: 0.2}] * 2, -np.log([0.8, 0.2])),
    ("log", ["ham", "spam"], [{"spam": 0.2}] * 2, -np.log([0.8, 0.2])),
    ("log", ["a", "b", "c"], [{"a": 1.0}, {"b": 1.0}, {"a": 0.5}], [0, 0, MISS]),
    ("log", [-1, 1], [0.2, 0.2], -np.log([0.8, 0.2])),
    ("log", ["N", "Y"], [0.2, 0.2], -np.log([0.8, 0.2])),
    ("log", [-1, 1], [{False: 0.8, True: 0.2}] * 2, -np.log([0.8, 0.2])),
    ("log", [-1, 0], [{-1: 0.5, 0: 0.3, 1: 0.2}] * 2, -np.log([0.5, 0.3])),
    ("log", ["T", "Y"], [{"T": 0.5, "Y": 0.3, "A": 0.2}] * 2, -np.log([0.5, 0.3])),
    ("brier", [-1, 1], [0.2, 0.2], [0.04, 0.64]),
    ("brier", [-1, 1], [{True: 0.2}] * 2, [0.04, 0.64]),
    ("brier", [0.25, 1], [0.5, 0.5], [0.0625, 0.25]),
]


def newest_losses(ledger, labels, predictions):
    for y, prediction in zip(labels, predictions, strict=True):
        ledger.record(sample := object(), [prediction])
        ledger.label(sample, y)
        yield ledger.monitor.estimate("m").value


def new_ledger(loss):
    return sa.Ledger(sa.Monitor(["m"], period=1, rule=sa.FixedWindow(1)), loss=loss)


def by_ledger(loss, labels, predictions, folder):
    return list(newest_losses(new_ledger(loss), labels, predictions))


def by_river(loss, labels, predictions, folder):
    kind = metrics.Accuracy if loss == "zero-one" else metrics.CrossEntropy
    metric, found = AdaptiveMetric(kind(), rule=sa.FixedWindow(1)), []
    for y, prediction in zip(labels, predictions, strict=True):
        if len(found) == 2:
            metric = pickle.loads(pickle.dumps(metric))
        metric.update(y, prediction)
        found.append(1 - metric.get() if loss == "zero-one" else metric.get())
    return found


def by_log(loss, labels, predictions, folder):
    rows = (json.dumps({"y": y, "m": p}) for y, p in zip(labels, predictions, strict=True))
    (folder / "log.jsonl").write_text("\n".join(rows))
    [batch] = logs.read(folder / "log.jsonl", target="y", models="m", loss=loss)
    return batch.losses[:, 0]


@pytest.mark.parametrize(
    ("way", "loss", "labels", "predictions", "losses"),
    [(way, *stream) for way in (by_ledger, by_log) for stream in STREAMS]
    + [(by_river, *stream) for stream in STREAMS if stream[0] != "brier"],
)
def test_streams(way, loss, labels, predictions, losses, tmp_path):
    assert list(way(loss, labels, predictions, tmp_path)) == pytest.approx(list(losses))


@pytest.mark.parametrize(
    ("loss", "labels", "predictions", "losses"),
    [stream for stream in STREAMS if not isinstance(stream[2][0], dict)],
)
def test_columns(loss, labels, predictions, losses):
    found = Scorer(loss).column(np.array(predictions, object), np.array(labels, object))
    assert found == pytest.approx(losses)


def test_an_estimator_s_classes_count_beside_the_labels():
    labels, known = np.array([-1, 1]), np.array([-1, 0, 1])
    assert Scorer("zero-one").column(np.array([0, 1]), labels, known).tolist() == [1, 0]
    found = Scorer("log").column_by_class(
        known.astype(str), np.array([[0.5, 0.3, 0.2]] * 2), labels
    )
    assert found == pytest.approx(-np.log([0.5, 0.2]))


def test_each_model_keeps_its_own_spelling_when_another_leaves():
    monitor = sa.Monitor(["signs", "bits"], period=1, rule=sa.FixedWindow(1))
    ledger = sa.Ledger(monitor, loss="zero-one")
    ledger.record(1, [-1, 0])
    ledger.label(1, -1)
    monitor.remove("signs")
    ledger.record(2, [0])
    ledger.label(2, -1)
    assert monitor.estimate("bits").value == 0


def test_a_saved_ledger_knows_its_classes(tmp_path):
    ledger = new_ledger("zero-one")
    for sample, y in enumerate([0, -1, "A"]):
        ledger.record(sample, [y])
        ledger.label(sample, y)
    ledger.save(tmp_path / "state")
    loaded = sa.Ledger.load(tmp_path / "state")
    assert list(newest_losses(loaded, [-1, "T"], [0, "Y"])) == [1, 1]


@pytest.mark.parametrize(
    ("loss", "labels", "predictions", "shown"),
    [
        ("zero-one", ["cat", "dog"] * 2, [3, 4] * 2, ("'cat'", "such as 3")),
        ("zero-one", ["cat", "dog"] * 8, ["chat", "chien"] * 8, ("'cat'", "'chat'")),
        ("zero-one", [1, -1] * 8, [0.4, -2.5] * 8, ("1, share", "-2.5")),
        ("log", ["cat", "dog"] * 2, [{3: 0.5, 4: 0.5}] * 4, ("'cat'", "such as")),
    ],
)
def test_classes_that_never_meet_get_one_warning(
    loss, labels, predictions, shown, caplog, tmp_path
):
    by_ledger(loss, labels * 2, predictions * 2, tmp_path)
    by_river(loss, labels * 2, predictions * 2, tmp_path)
    by_log(loss, labels, predictions, tmp_path)
    notes = logs.read(tmp_path / "log.jsonl", target="y", models="m", loss=loss).notes
    messages = [*caplog.messages, *notes]
    assert len(messages) == 3
    assert all(part in message for message in messages for part in shown)


def test_a_poor_start_gets_no_warning(caplog, tmp_path):
    by_ledger("zero-one", [0] * 32, [1] * 32, tmp_path)
    by_ledger("zero-one", ["cat"] * 8 + ["dog"] * 30, ["dog"] * 38, tmp_path)
    assert caplog.messages == []


def test_a_late_third_class_is_owned_up_to(caplog, tmp_path):
    assert by_ledger("zero-one", [-1, 0, -1], [0, 0, 0], tmp_path) == [0, 0, 1]
    assert "two classes" in caplog.text


@pytest.mark.parametrize("metric", [None, "accuracy", "f1"])
@pytest.mark.parametrize(("shares", "failed"), [([], 0), ([None, 0.5], 0), ([-1, 2], 1)])
def test_losses_and_metrics_agree_on_what_is_missing_and_what_has_failed(metric, shares, failed):
    ledger = sa.Ledger(sa.MetricMonitor(["m"], metric)) if metric else new_ledger("log")
    ledger.record(0, {"m": shares})
    ledger.label(0, 1)
    snapshot = ledger.monitor.snapshot()
    assert (snapshot.unscored["m"], snapshot.failed["m"]) == (1, failed)


def test_a_refused_label_teaches_nothing():
    ledger = new_ledger("brier")
    with pytest.raises(TypeError, match="label"):
        list(newest_losses(ledger, ["x"], [0.5]))
    assert list(newest_losses(ledger, ["t"], [0.5])) == [0.25]


@pytest.mark.parametrize("labels", [["US", "us"], ["250.1", "250.10"], ["038", "38"]])
def test_labels_spelt_in_two_ways_are_two_classes(labels, caplog):
    scorer = Scorer("zero-one")
    scorer.losses(labels[1:], labels[0])
    pickle.loads(pickle.dumps(scorer)).losses(labels[1:], labels[0])
    assert not caplog.text
    y = np.array(labels * 2)
    assert scorer.column(y[[0, 1, 1, 0]], y).tolist() == [0, 0, 1, 1]
    assert f"{labels[0]!r} and {labels[1]!r} count as two classes" in caplog.text
    assert scorer.losses(labels, labels[1]) == [1, 0]
    assert pickle.loads(pickle.dumps(scorer)).losses(labels, labels[0]) == [0, 1]
