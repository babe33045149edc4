"""Under a fixed window, every metric is the one that other libraries give for that window."""

import numpy as np
import pytest

import stream_assess as sa
from tests.metrics.support import (
    MODELS,
    OF_CLASSES,
    OF_NUMBERS,
    OF_SCORES,
    classes,
    numbers,
    relative_mae,
    scores,
    values_of,
)

pytestmark = pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
KINDS = {
    "scores": (scores, OF_SCORES),
    "classes": (classes, OF_CLASSES),
    "numbers": (numbers, OF_NUMBERS),
}


def tracking(metrics, k, **options):
    first, *others = metrics
    return sa.MetricMonitor(MODELS, first, also=others, rule=sa.FixedWindow(k), **options)


def assert_agrees(monitor, references, y, p, w, within=1e-11):
    for metric, reference in references.items():
        kept = [p[:, m] == p[:, m] for m in range(3)]  # which NaN is not
        expected = [reference(y[k], np.array(list(p[k, m])), w[k]) for m, k in enumerate(kept)]
        assert values_of(monitor, metric) == pytest.approx(expected, abs=within), metric


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("traffic", ["whole", "split"])
def test_each_window_of_weighted_samples(kind, traffic):
    stream, references = KINDS[kind]
    (y, p), rng = stream(2400), np.random.default_rng(1)
    w = rng.integers(1, 5, len(y)).astype(float)
    if traffic == "split":
        p = p.astype(object if kind == "classes" else float)
        p[rng.integers(0, 3, len(y))[:, None] != np.arange(3)] = np.nan
    monitor = tracking(references, 3, period=300)
    for end in range(300, len(y) + 1, 300):
        monitor.update_many(y[end - 300 : end], p[end - 300 : end], w=w[end - 300 : end])
        if end in (300, 2400):
            window = slice(max(end - 900, 0), end)
            assert_agrees(monitor, references, y[window], p[window], w[window])
    snapshot = monitor.snapshot()
    assert snapshot.best == "a"
    for name, gap in snapshot.gaps.items():
        assert gap.value == snapshot.models[name].value - snapshot.models["a"].value
        assert gap.low <= gap.value <= gap.high


def test_relative_error_is_to_the_baseline():
    (y, p), w = numbers(500), np.random.default_rng(0).integers(1, 4, 500)
    monitor = tracking(["rmae:b"], 2, period=100)
    monitor.update_many(y, p, w=w)
    expected = [relative_mae(y[300:], p[300:, m], p[300:, 1], w[300:]) for m in range(3)]
    assert values_of(monitor, "rmae:b") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("scale", "rate"),
    [
        (lambda p: np.log(p / (1 - p)), 0.3),
        (lambda p: p**8 / 1e4, 0.002),
        (lambda p: 0.5 + p / 1e6, 0.3),
        (lambda p: p.round(1), 0.002),
    ],
    ids=["logits", "near 0 and rare", "near a half", "few values and rare"],
)
def test_ranks_of_large_periods_on_any_scale(scale, rate):
    y, p = scores(60_000, rate=rate)
    p, w = scale(p), np.random.default_rng(0).lognormal(size=len(y))
    references = {name: OF_SCORES[name] for name in ("roc_auc", "average_precision")}
    monitor = tracking(references, 2, period=20_000)
    monitor.update_many(y, p, w=w)
    assert_agrees(monitor, references, y[20_000:], p[20_000:], w[20_000:], within=0.001)


def test_late_and_misdated_samples_count_in_their_own_periods():
    (y, p), rng = scores(3000), np.random.default_rng(2)
    hours = np.arange(3000) // 100 - rng.integers(0, 6, 3000) * (rng.random(3000) < 0.3)
    hours[2000] = 9000
    times = np.datetime64("2025-01-02T00") + hours.astype("m8[h]")
    references = {name: OF_SCORES[name] for name in ("f1", "roc_auc")}
    monitor = tracking(references, 4, period="1h")
    monitor.update_many(y, p, t=times)
    monitor.close_period()
    window = (hours > 25) & (hours < 30)
    assert monitor.snapshot().misdated == 1
    assert_agrees(monitor, references, y[window], p[window], np.ones(window.sum()))


def test_a_window_of_single_samples_with_a_model_that_joins_and_one_that_leaves():
    y, p = scores(160)
    monitor = sa.MetricMonitor(["gone", "a", "b"], "mcc", rule=sa.FixedWindow(60))
    for row in range(160):
        if row == 120:
            monitor.remove("gone")
            monitor.add("c")
        monitor.update(y[row], list(p[row]) if row >= 120 else [0.5, *p[row, :2]])
    p[:120, 2] = np.nan
    assert_agrees(monitor, {"mcc": OF_SCORES["mcc"]}, y[100:], p[100:], np.ones(60))


def test_r2_of_labels_far_from_zero():
    y, p = numbers(200)
    monitor = tracking(["r2"], 1, period=100)
    monitor.update_many(y + 1e9, p + 1e9)
    assert_agrees(monitor, {"r2": OF_NUMBERS["r2"]}, y[100:], p[100:], np.ones(100), within=1e-6)
