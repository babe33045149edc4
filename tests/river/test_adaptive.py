import math
import pickle

import numpy as np
import pytest
from river import checks, datasets, evaluate, feature_extraction, linear_model, metrics, stats

import stream_assess as sa
from stream_assess.river import AdaptiveMean, AdaptiveMetric


class ErrorInCents(metrics.MAE):
    def update(self, y_true, y_pred, w=1.0):
        super().update(100 * y_true, 100 * y_pred, w)


REGRESSION = [metrics.MAE, metrics.MSE, metrics.RMSE, metrics.MAPE, metrics.SMAPE, metrics.RMSLE]
CLASSIFICATION = [metrics.LogLoss, metrics.CrossEntropy, metrics.Accuracy]


@pytest.mark.parametrize("kind", [*REGRESSION, ErrorInCents, *CLASSIFICATION])
def test_over_a_fixed_window_it_is_rivers_metric(kind):
    rng, samples = np.random.default_rng(0), []
    for y, p, w in rng.random((120, 3)).tolist():
        if kind in CLASSIFICATION:
            y, p = y > 0.5, p > 0.5 if kind is metrics.Accuracy else {True: p, False: 1 - p}
        samples.append((y, p, w))
    adaptive, reference = AdaptiveMetric(kind(), rule=sa.FixedWindow(50)), kind()
    assert adaptive.get() == reference.get() == 0
    for sample in samples:
        adaptive.update(*sample)
    for sample in samples[-50:]:
        reference.update(*sample)
    assert adaptive.get() == pytest.approx(reference.get())
    assert adaptive.bigger_is_better == reference.bigger_is_better
    assert repr(adaptive).startswith(f"AdaptiveMetric({kind.__name__}): ")
    assert pickle.loads(pickle.dumps(adaptive)).get() == adaptive.get()
    assert math.isnan(adaptive.clone().estimate.value)
    assert adaptive.clone().rule == sa.FixedWindow(50)


@pytest.mark.parametrize("kind", [metrics.LogLoss, metrics.CrossEntropy])
def test_log_loss_when_two_of_three_classes_are_known(kind):
    metric = AdaptiveMetric(kind, rule=sa.FixedWindow(1))
    for label, share in [(0, 0.25), (1, 0.75), (2, 1e-15)]:
        metric.update(label, {0: 0.25, 1: 0.75})
        assert metric.get() == pytest.approx(-math.log(share))


def test_missing_and_impossible_predictions_are_left_out():
    metric = AdaptiveMetric(metrics.RMSLE())
    for prediction in (math.e - 1, None, math.nan, {}, -5.0):
        metric.update(0, prediction)
    snapshot = metric.monitor.snapshot()
    assert metric.get() == pytest.approx(1)
    assert (snapshot.unscored["RMSLE"], snapshot.failed["RMSLE"]) == (4, 1)


def test_higher_accuracy_wins_and_any_data_beats_none():
    good, bad, empty = (AdaptiveMetric(metrics.Accuracy()) for _ in range(3))
    good.update("a", "a")
    bad.update("a", "b")
    assert good.is_better_than(bad)
    assert bad.is_better_than(empty)
    assert not bad.is_better_than(good)
    assert not empty.is_better_than(bad)


def test_in_rivers_evaluation_beside_another_metric():
    both = AdaptiveMetric(metrics.LogLoss(), rule=sa.FixedWindow(999)) + metrics.LogLoss()
    evaluate.progressive_val_score(
        datasets.Phishing().take(200), linear_model.LogisticRegression(), both
    )
    assert both[0].get() == pytest.approx(both[1].get())
    assert not both[0].works_with(linear_model.LinearRegression())


def test_times_and_weights_act_as_on_the_monitor():
    rng, options = np.random.default_rng(1), {"period": "1d", "timezone": "Asia/Tokyo"}
    monitor, mean = sa.Monitor(["x"], **options), AdaptiveMean(**options)
    metric = AdaptiveMetric(metrics.MAE(), **options)
    assert mean.get() == 0
    for hour in range(600):
        x, w = rng.random() + (hour > 400), rng.random()
        monitor.update(x, t=hour * 3600, w=w)
        mean.update(x, w, t=hour * 3600)
        metric.update(0, x, w, t=hour * 3600)
    assert mean.estimate == metric.estimate == monitor.estimate("x")
    assert mean.get() == metric.get() == pytest.approx(1.5, abs=0.2)


def test_the_mean_serves_as_a_river_statistic():
    by_shop = feature_extraction.Agg(on="sales", by="shop", how=AdaptiveMean())
    shifted = stats.Shift(1) | AdaptiveMean()
    for sales in [1, 3] * 200 + [21, 23] * 200:
        by_shop.learn_one({"shop": "north", "sales": sales})
        by_shop.learn_one({"shop": "south", "sales": 5})
        shifted.update(sales)
    means = [by_shop.transform_one({"shop": shop}) for shop in ("north", "south")]
    assert [x for mean in means for x in mean.values()] == pytest.approx([22, 5], abs=0.5)
    assert shifted.get() == pytest.approx(22, abs=0.5)


@pytest.mark.parametrize(
    "thing", [AdaptiveMean(), AdaptiveMetric(metrics.Accuracy), AdaptiveMetric(metrics.F1)], ids=str
)
def test_rivers_general_checks(thing):
    for check in checks.yield_checks(thing):
        if check.__name__ != "check_tags":  # only estimators have tags
            check(thing.clone())


def test_a_mean_stays_small_enough_to_keep_one_for_every_group():
    mean = AdaptiveMean()
    for _ in range(2):
        for value in range(3000):
            mean.update(value % 7)
        saved = pickle.dumps(mean)
        assert len(saved) < 25_000
        mean = pickle.loads(saved)
    assert mean.monitor.history().period[-1] == 6000
