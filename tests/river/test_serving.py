"""Blends, intervals and quantiles in river's loop."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river import (
    anomaly,
    checks,
    datasets,
    dummy,
    evaluate,
    feature_extraction,
    metrics,
    naive_bayes,
    preprocessing,
    tree,
)
from river import linear_model as linear

import stream_assess as sa
from stream_assess.river import AdaptiveQuantile, TournamentClassifier, TournamentRegressor
from tests.released.subjects import Column

ERRORS = np.random.default_rng(0).normal(size=(3000, 3)) * [1, 1.2, 3]
SAMPLES = [(dict(enumerate((row + i % 9).tolist())), i % 9) for i, row in enumerate(ERRORS)]


def columns(kind=TournamentRegressor, **options):
    return kind({name: Column(index) for index, name in enumerate("abc")}, **options)


def in_turn(samples, delay):
    """Each sample's number and features, and the sample whose label comes just after."""
    for number, (x, _) in enumerate(samples):
        yield number, x, samples[number - delay] if number >= delay else None


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("delay", [0, 30])
def test_a_blended_tournament_serves_what_a_blend_would(delay, ids):
    model = columns(serve="blend", period=10, horizon=3)
    blend = sa.Blend(range(3), period=10, horizon=3)
    for number, x, labelled in in_turn(SAMPLES[:900], delay):
        assert model.predict_one(x, sample_id=number if ids else None) == blend.predict(x)
        if labelled:
            model.learn_one(*labelled, sample_id=number - delay if ids else None)
            blend.update(labelled[1], labelled[0])
    assert list(model.weights.values()) == list(blend.weights.values())
    assert (model.pending, model.repredicted) == (delay, 0)


def test_the_blend_beats_the_best():
    models = columns(serve="blend"), columns()
    blended, best = (
        evaluate.progressive_val_score(SAMPLES[:600], model, metrics.MSE(), delay=20)
        for model in models
    )
    assert blended.get() < 0.7 * best.get()
    assert models[1].weights == {"a": 1, "b": 0, "c": 0}


def test_the_blend_takes_the_measured_delay():
    """The best column changes every 20 samples, which only prompt labels can follow."""
    samples = [(x | {i // 20 % 3: y}, y) for i, (x, y) in enumerate(SAMPLES[:600])]
    measured, told, untold = (
        evaluate.progressive_val_score(
            samples, columns(serve="blend", horizon=horizon), metrics.MSE(), delay=20
        ).get()
        for horizon in (None, 20, 1)
    )
    assert abs(measured - told) < (untold - told) / 3


def test_the_blend_follows_periods_closed_by_hand_or_by_time():
    by_hand, timed = columns(serve="blend", period=None), columns(serve="blend", period="1h")
    for number, (x, y) in enumerate(SAMPLES[:601]):
        if number % 60 == 0:
            by_hand.monitor.close_period()
        by_hand.learn_one(x, y)
        timed.learn_one(x, y, t=60 * number)
    assert by_hand.weights == timed.weights
    assert timed.weights["c"] < 0.15


def test_candidates_join_leave_and_fail_with_labels_pending():
    class Failing:
        def predict_one(self, x):
            raise RuntimeError

    model = columns(serve="blend")
    for number, x, labelled in in_turn(SAMPLES[:1200], 5):
        if number == 300:
            model.remove("a")
            model.add("a", Column(2))
            model.add("broken", Failing())
            model.add("good", Column(0))
        assert abs(model.predict_one(x) - number % 9) < 12
        if labelled:
            model.learn_one(*labelled)
    weights = model.weights
    assert weights["good"] > 0.4 > weights["a"] + weights["c"] >= weights["broken"] == 0


@pytest.mark.parametrize("metric", [None, metrics.LogLoss(), metrics.F1(pos_val="bad")])
def test_a_classifier_serves_the_blend_of_its_candidates_probabilities(metric):
    scaled = preprocessing.StandardScaler() | linear.SoftmaxRegression()
    candidates = [scaled, naive_bayes.GaussianNB(), tree.HoeffdingTreeClassifier()]
    metric = metrics.CrossEntropy() if isinstance(metric, metrics.LogLoss) else metric
    model, blend = TournamentClassifier(candidates, metric, serve="blend"), sa.Blend(range(3))
    for number, (x, bad) in enumerate(datasets.Phishing().take(400)):
        shares, y = [each.predict_proba_one(x) for each in candidates], "bad" if bad else "good"
        if number:
            expected = blend.predict(shares)
            if number % 2:
                assert model.predict_proba_one(x) == pytest.approx(expected)
            else:
                assert model.predict_one(x) == max(expected, key=expected.get)
        model.learn_one(x, y)
        blend.update(y, shares)
    assert list(model.weights.values()) == pytest.approx(list(blend.weights.values()))


def test_a_classifier_without_probabilities_votes():
    model = TournamentClassifier([dummy.NoChangeClassifier()], serve="blend")
    model.learn_one({}, "wet")
    assert model.predict_proba_one({})["wet"] == 1
    assert model.predict_one({}) == "wet"


@pytest.mark.parametrize(
    ("serve", "delay", "calls"),
    [
        ("best", 0, "i"),
        ("best", 25, "pi"),
        ("champion", 0, "ip"),
        ("champion", 25, "i"),
        ("blend", 0, "pi"),
        ("blend", 25, "ip"),
    ],
)
def test_intervals_hold_however_they_are_asked_for(serve, delay, calls):
    model, missed = columns(serve=serve, champion="c", margin=100), []
    for number, x, labelled in in_turn(SAMPLES[:1500], delay):
        asking = {"p": model.predict_one, "i": model.predict_interval_one}
        said = {call: asking[call](x) for call in calls}
        low, high = said["i"]
        missed.append(not low <= number % 9 <= high)
        if "p" in said and math.isfinite(high):
            assert (low + high) / 2 == pytest.approx(said["p"])
        if labelled:
            model.learn_one(*labelled)
    spread = {"best": 1, "champion": 3, "blend": 0.745}[serve]
    assert 0.08 < np.mean(missed) < 0.12
    assert high - low == pytest.approx(2 * 1.645 * spread, rel=0.2)
    assert (model.pending, model.repredicted) == (delay, 0)
    assert model.monitor.snapshot().samples == 1500 - delay


def test_the_first_interval_rests_on_earlier_errors_even_through_a_pickle():
    model = columns()
    model.learn_many(pd.DataFrame([x for x, _ in SAMPLES]), pd.Series([y for _, y in SAMPLES]))
    low, high = pickle.loads(pickle.dumps(model)).predict_interval_one(SAMPLES[0][0], level=0.5)
    assert high - low == pytest.approx(2 * 0.674, rel=0.15)


@pytest.mark.parametrize("kind", [TournamentRegressor, TournamentClassifier])
@pytest.mark.filterwarnings("ignore")
def test_rivers_own_checks_pass_on_a_blend(kind):
    model = kind(**next(kind._unit_test_params()), serve="blend")
    wanted = ("clone", "pickling", "predict_proba", "repr", "learn_one")
    chosen = [c for c in checks.yield_checks(model) if any(w in c.__name__ for w in wanted)]
    assert len(chosen) > 4
    for check in chosen:
        check(model.clone())


def test_an_adaptive_quantile_is_a_quantile_that_previews_its_first_period():
    statistic, tracker = AdaptiveQuantile(0.9, period=50), sa.Quantile(0.9, period=50)
    assert statistic.get() is None
    statistic.update(4)
    assert statistic.get() == 4
    statistic.update_many(ERRORS[:, 0])
    tracker.update_many([4, *ERRORS[:, 0]])
    assert statistic.get() == pickle.loads(pickle.dumps(statistic)).get() == tracker.value
    assert statistic.clone().get() is None
    assert (statistic.clone().q, statistic.clone().period) == (0.9, 50)


def test_an_adaptive_quantile_works_where_rivers_does():
    aggregate = feature_extraction.Agg(on=0, by="parity", how=AdaptiveQuantile(0.5))
    screen = anomaly.QuantileFilter(
        anomaly.GaussianScorer(), q=0.95, protect_anomaly_detector=False
    )
    screen.quantile, flagged = AdaptiveQuantile(0.95), []
    for number, error in enumerate(ERRORS[:, 0].tolist()):
        aggregate.learn_one({0: error + 10 * (number % 2), "parity": number % 2})
        flagged.append(screen.classify(screen.score_one(None, error)))
        screen.learn_one(None, error)
    assert [*aggregate.transform_one({"parity": 1}).values()] == pytest.approx([10], abs=0.2)
    assert 0.03 < np.mean(flagged[200:]) < 0.07


def test_adaptive_quantiles_of_two_levels_make_two_features():
    low, high = (feature_extraction.Agg("x", None, AdaptiveQuantile(q)) for q in (0.1, 0.9))
    assert len((low + high).transform_one({"x": 1.0})) == 2
