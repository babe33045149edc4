"""Every way in agrees on which class is which, whatever the order of the rows."""

import math
import pickle
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from river import metrics
from sklearn.metrics import balanced_accuracy_score, f1_score

import stream_assess as sa
from stream_assess.river import AdaptiveMetric

MISS = -math.log(1e-15)
# The loss, the labels, the predictions and what they lose.
STREAMS = [
    ("zero-one", [1, 0, 1, 0], [0.9, 0.9, 0.4, 0.0], [0, 1, 1, 0]),
    ("zero-one", ["1", "0", "1.0"], [1, 1, True], [0, 1, 0]),
    ("zero-one", ["t", "f", "f"], [1, False, "yes"], [0, 0, 1]),
    ("zero-one", ["t", "f", "f"], [0.9, 0.1, 0.9], [0, 0, 1]),
    ("zero-one", [-1, 1, -1], [0.2, 0.2, 0.8], [0, 1, 1]),
    ("zero-one", [-1, 1, -1], [False, True, True], [0, 0, 1]),
    ("zero-one", [-1, 0, -1], [0, 0, 0], [1, 0, 1]),
    ("zero-one", [0, -1, 1, -1], [0, 0, -1, -1], [0, 1, 1, 0]),
    ("zero-one", [0, 0, 1], [0, -1, 1], [0, 1, 0]),  # -1 abstains
    ("zero-one", [-1, -1, 1], [-1, 0, 1], [0, 1, 0]),  # 0 abstains
    ("zero-one", [*"ATYFN"], [*"aYYNn"], [0, 1, 0, 1, 0]),
    ("zero-one", [2**53 + 1, 2**53], [2**53, str(2**53)], [1, 0]),
    ("zero-one", ["Big cat", "dog"], ["big  CAT", "fox"], [0, 1]),
    ("zero-one", [1, 0], [{"0": 0.1, "1": 0.9}] * 2, [0, 1]),
    ("log", [1, "f"], [{"0": 0.1, "1": 0.9}] * 2, -np.log([0.9, 0.1])),
    ("log", [False, True], [{True: 0.2}] * 2, -np.log([0.8, 0.2])),
    ("log", ["ham", "spam"], [{"spam": 0.2}] * 2, -np.log([0.8, 0.2])),
    ("log", ["a", "b", "c"], [{"a": 1.0}, {"b": 1.0}, {"a": 1.0}], [0, 0, MISS]),
    ("log", [-1, 1], [0.2, 0.2], -np.log([0.8, 0.2])),
    ("log", ["N", "Y"], [0.2, 0.2], -np.log([0.8, 0.2])),
    ("log", [-1, 1], [{False: 0.8, True: 0.2}] * 2, -np.log([0.8, 0.2])),
    ("log", [-1, 1], [[0.8, 0.2]] * 2, -np.log([0.8, 0.2])),
    ("log", [-1, 0], [{-1: 0.5, 0: 0.3, 1: 0.2}] * 2, -np.log([0.5, 0.3])),
    ("log", ["T", "Y"], [{"T": 0.5, "Y": 0.3, "A": 0.2}] * 2, -np.log([0.5, 0.3])),
    ("brier", [-1, 1], [0.2, 0.2], [0.04, 0.64]),
    ("brier", [-1, 1], [{True: 0.2}] * 2, [0.04, 0.64]),
    ("brier", [0.25, 1], [0.5, 0.5], [0.0625, 0.25]),
]
# Likewise, where `classes` has to say what is meant.
LISTED = [
    ("zero-one", [1, -1, -1], [1, 0, 1], [0, 0, 1], [-1, 1]),
    ("zero-one", [0, 1, 0], [-1, -1, 1], [0, 1, 1], [0, 1]),
    ("zero-one", ["t", "f", "f"], ["Y", "N", "Y"], [0, 0, 1], ["f", "t"]),
    ("zero-one", ["A", "1", "T"], ["a", "T", "T"], [0, 1, 0], ["A", "1", "T"]),
    ("zero-one", [*"aAaB"], [*"aaAB"], [0, 1, 1, 0], [*"aAB"]),
    ("zero-one", ["038", "38"], ["38", "38"], [1, 0], ["038", "38"]),
    ("zero-one", [1.5, 0.5, 1.0], [1.5, 0.5, 0.5], [0, 0, 1], [0.5, 1, 1.5]),
    ("zero-one", [3, 1, 2], [[0.1, 0.2, 0.7]] * 3, [0, 1, 1], [1, 2, 3]),
    ("log", ["dog", "cat"], [[0.8, 0.2]] * 2, -np.log([0.8, 0.2]), ["dog", "cat"]),
    ("log", ["a", "c"], [{"a": 0.5}] * 2, [math.log(2), MISS], [*"abc"]),
]


def new_ledger(loss, **options):
    return sa.Ledger(sa.Monitor(["m"], rule=sa.FixedWindow(1)), loss=loss, **options)


def losses_in(ledger, labels, predictions):
    found = []
    for y, prediction in zip(labels, predictions, strict=True):
        ledger.record(sample := object(), [prediction])
        ledger.label(sample, y)
        found.append(ledger.monitor.estimate("m").value)
    return found


def by_ledger(loss, labels, predictions, **options):
    return losses_in(new_ledger(loss, **options), labels, predictions)


def by_ledger_in_bulk(loss, labels, predictions, **options):
    ledger, ids = new_ledger(loss, **options), range(len(labels))
    ledger.record_many(ids, [{"m": each} for each in predictions])
    ledger.label_many(ids, np.array(labels, object))
    return ledger.monitor.history().mean[:, 0]


def by_metric(loss, labels, predictions, **options):
    monitor = sa.MetricMonitor(["m"], "accuracy", rule=sa.FixedWindow(1), **options)
    for y, prediction in zip(labels, predictions, strict=True):
        monitor.update(y, [prediction])
    return 1 - monitor.history().value[:, 0]


def by_metric_in_bulk(loss, labels, predictions, **options):
    monitor = sa.MetricMonitor(["m"], "accuracy", rule=sa.FixedWindow(1), **options)
    monitor.update_many(labels, [[each] for each in predictions])
    return 1 - monitor.history().value[:, 0]


def by_river(loss, labels, predictions):
    kind = metrics.Accuracy if loss == "zero-one" else metrics.CrossEntropy
    metric, found = AdaptiveMetric(kind(), rule=sa.FixedWindow(1)), []
    for y, prediction in zip(labels, predictions, strict=True):
        metric.update(y, dict(enumerate(prediction)) if type(prediction) is list else prediction)
        found.append(1 - metric.get() if loss == "zero-one" else metric.get())
    return found


def orders(size):
    """Each row comes first and last, and before and after each other row."""
    rotations = [np.roll(np.arange(size), shift) for shift in range(size)]
    return {tuple(order[::step]) for order in rotations for step in (1, -1)}


def assert_in_every_order(ways, loss, labels, predictions, losses, **options):
    if loss == "zero-one":
        ways = [*ways, by_metric, by_metric_in_bulk]
    for order in orders(len(labels)):
        y, p, expected = ([column[i] for i in order] for column in (labels, predictions, losses))
        for way in ways:
            assert list(way(loss, y, p, **options)) == pytest.approx(expected), (way, order)


@pytest.mark.parametrize(("loss", "labels", "predictions", "losses"), STREAMS)
def test_a_sample_loses_the_same_in_any_order(loss, labels, predictions, losses):
    ways = [by_ledger, by_ledger_in_bulk] + [by_river] * (loss != "brier")
    assert_in_every_order(ways, loss, labels, predictions, losses)


@pytest.mark.parametrize(("loss", "labels", "predictions", "losses", "classes"), LISTED)
def test_classes_settle_what_is_ambiguous(loss, labels, predictions, losses, classes):
    ways = [by_ledger, by_ledger_in_bulk]
    assert_in_every_order(ways, loss, labels, predictions, losses, classes=classes)


@pytest.mark.parametrize("classes", [[-1, 0, 1], [*"TYFN"], [-1, 1], ["t", "f"]])
def test_metrics_of_many_classes_are_scikit_learn_s_in_any_order(classes):
    rng = np.random.default_rng(0)
    y, p = rng.choice(classes, (2, 60))
    expected = f1_score(y, p, average="macro"), balanced_accuracy_score(y, p)
    for order in np.argsort(y), np.argsort(y)[::-1], np.argsort(p), rng.permutation(60):
        options = {"also": ["balanced_accuracy"], "period": 60, "rule": sa.FixedWindow(1)}
        monitor = sa.MetricMonitor(["m"], "macro_f1", **options)
        for row in order:
            monitor.update(y[row], p[row])
        found = monitor.estimate("m"), monitor.snapshot().also["balanced_accuracy"]["m"]
        assert [each.value for each in found] == pytest.approx(expected)


def test_a_negative_may_change_its_spelling():
    y, p = [-1, 1] * 5 + [0, 1] * 20, np.random.default_rng(0).random(50)
    monitor = sa.MetricMonitor(["m"], "f1", period=50, rule=sa.FixedWindow(1))
    for sample in zip(y, p.tolist(), strict=True):
        monitor.update(*sample)
    assert monitor.estimate("m").value == pytest.approx(f1_score(np.equal(y, 1), p >= 0.5))


def test_spellings_of_a_class_match_each_other_and_no_other_class():
    spellings = [
        [1, 1.0, "1", " 1.0", "+1", True, "TRUE", "t", "yes", np.True_, np.int8(1), b"1"],
        [0, -0.0, "0", False, "No", "N", np.float32(0), Decimal("0.00"), Decimal("0E-18")],
        [-2, "-2.0", "−2", "2-", "2.00-"],
        [1.1, np.float32(1.1), "1.10", Decimal("1.1")],
        [2**53, str(2**53), float(2**53)],
        [2**53 + 1, str(2**53 + 1), Decimal(2**53 + 1), np.int64(2**53 + 1)],
        ["big cat", " Big  CAT", np.str_("big cat")],
        ["nan", "NaN"],
        [(1, 2)],
    ]
    named = [(number, value) for number, values in enumerate(spellings) for value in values]
    pairs = [(y, p, float(a != b)) for a, y in named for b, p in named]
    labels, predictions, losses = zip(*pairs, strict=True)
    assert by_ledger("zero-one", labels, predictions) == list(losses)


@pytest.mark.parametrize(
    ("loss", "labels", "predictions"),
    [
        ("zero-one", [-1, 1] * 16, [0, 1] * 16),
        ("zero-one", [-1, 1] * 16, [0] * 32),
        ("zero-one", ["t", "f"] * 16, ["Y", "N"] * 16),
        ("zero-one", [0.5], [0.5]),
        ("log", ["cat"], [[0.8, 0.2]]),
        ("log", [*"abc"], [{"a": 0.5}] * 3),
    ],
)
@pytest.mark.parametrize("way", [by_ledger, by_ledger_in_bulk])
def test_what_stays_ambiguous_is_refused(way, loss, labels, predictions):
    with pytest.raises(ValueError, match="classes="):
        way(loss, labels, predictions)


def test_whole_floats_that_may_be_classes_are_refused():
    monitor = sa.MetricMonitor(["m"], "f1", positive=2)
    with pytest.raises(ValueError, match="classes="):
        monitor.update_many([1, 2] * 32, [1.0, 2.0] * 32)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: new_ledger("squared", classes=[0, 1]), "zero-one, log and brier"),
        (lambda: new_ledger("log", classes="ab"), "must be a list"),
        (lambda: new_ledger("log", classes=["a"]), "two or more"),
        (lambda: new_ledger("log", classes=[1, 1.0]), "all be different"),
        (lambda: by_ledger("log", ["c"], [[0.5, 0.5]], classes=[*"ab"]), "'c' is not among"),
        (lambda: by_ledger("log", ["a"], [[0.5, 0.5]], classes=[*"abc"]), "has 2 probabilities"),
        (lambda: sa.MetricMonitor(["m"], "f1", classes=[*"ab"]), "positive must be one of"),
        (lambda: sa.Ledger(sa.MetricMonitor(["m"], "f1"), classes=[0, 1]), "to the MetricMonitor"),
    ],
)
def test_classes_that_do_not_fit(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("pickled", [False, True])
def test_classes_are_saved(pickled, tmp_path):
    def again(holder):
        if pickled:
            return pickle.loads(pickle.dumps(holder))
        holder.save(path := tmp_path / type(holder).__name__)
        return type(holder).load(path)

    classes, shares = ["us", "US"], [0.2, 0.8]
    ledger = again(new_ledger("log", classes=classes))
    assert losses_in(ledger, classes, [shares] * 2) == pytest.approx(-np.log(shares))
    monitor = again(sa.MetricMonitor(["m"], "precision", positive="US", classes=classes, period=2))
    monitor.update_many(classes, [[shares]] * 2)
    assert monitor.estimate("m").value == 0.5
    assert again(sa.Blend(["m"], classes=classes)).predict([shares]) == {"us": 0.2, "US": 0.8}


@pytest.mark.parametrize(
    ("loss", "labels", "predictions", "shown"),
    [
        ("zero-one", ["cat", "dog"] * 2, [3, 4] * 2, "share no class"),
        ("zero-one", ["cat", "dog"] * 16, ["chat", "chien"] * 16, "'chat'"),
        ("zero-one", [1, -1] * 16, [0.4, -2.5] * 16, "-2.5"),
        ("zero-one", [1, -1] * 4, [1, 0] * 4, "the same two classes"),
        ("zero-one", ["US", "us"] * 2, ["US"] * 4, "'US' and 'us' count as one class"),
        ("log", ["cat", "dog"] * 2, [{3: 0.5, 4: 0.5}] * 4, "share no class"),
        ("log", [1, 2, 3] * 8, [[0.2, 0.3, 0.5]] * 24, "count from 1"),
    ],
)
@pytest.mark.parametrize("way", [by_ledger, by_river])
def test_a_likely_misreading_gets_one_warning(way, loss, labels, predictions, shown, caplog):
    way(loss, labels, predictions)
    [message] = caplog.messages
    assert shown in message


def released(name):
    """As format 5 pickled it, having learnt its classes from the labels. It is then saved again."""
    with zipfile.ZipFile(Path(__file__).with_name("format5.zip")) as archive:
        return pickle.loads(pickle.dumps(pickle.loads(archive.read(name))))


@pytest.mark.parametrize(
    ("name", "labels", "predictions", "losses"),
    [
        ("signs", [-1, 1, -1], [0, 1, 1], [0, 0, 1]),
        ("initials", ["t", "f", "f"], ["Y", "N", "Y"], [0, 0, 1]),
        ("cases", ["US", "us"], ["us", "us"], [1, 0]),
        ("two of three", [-1, 0, 0], [0, 0, -1], [1, 0, 1]),
    ],
)
def test_a_released_ledger_keeps_its_reading(name, labels, predictions, losses):
    assert losses_in(released(name), labels * 20, predictions * 20) == losses * 20


def test_a_released_metric_keeps_its_classes():
    monitor, y, p = released("macro_f1"), [-1, -1, -1, 1], [-1, -1, 1, -1]
    monitor.update_many(y, p)
    expected = f1_score([-1, -1, 1, 1, *y], [-1, 1, 1, 1, *p], average="macro")
    assert monitor.estimate("m").value == pytest.approx(expected)


def test_a_poor_start_gets_no_warning(caplog):
    by_ledger("zero-one", [0] * 32, [1] * 32)
    by_ledger("zero-one", ["cat"] * 8 + ["dog"] * 30, ["dog"] * 38)
    assert caplog.messages == []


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
        losses_in(ledger, ["x"], [0.5])
    assert losses_in(ledger, ["t"], [0.5]) == [0.25]
    monitor = sa.MetricMonitor(["m"], "accuracy", positive="spam", period=2)
    with pytest.raises(ValueError, match="a third class"):
        monitor.update_many(["typo", "ham"], [0.1, 0.1])
    monitor.update_many(["ham", "spam"], [0.1, 0.1])
    assert monitor.estimate("m").value == 0.5
