import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import (
    bandit,
    base,
    compose,
    conf,
    datasets,
    drift,
    dummy,
    ensemble,
    evaluate,
    feature_extraction,
    forest,
    imblearn,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
    stats,
    tree,
)

import stream_assess as sa
from stream_assess.river import (
    AdaptiveMean,
    AdaptiveMetric,
    Frozen,
    TournamentClassifier,
    TournamentRegressor,
)

from .streams import EVERYTHING, RECURRING, Constant, each_alone, followers, linear, values, walk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

WRAPPERS = {
    "jackknife": conf.RegressionJackknife,
    "jackknife of a pipeline": lambda model: conf.RegressionJackknife(compose.Discard("z") | model),
    "two jackknives": lambda model: conf.RegressionJackknife(conf.RegressionJackknife(model)),
    "average": lambda model: ensemble.EWARegressor([model, linear()], learning_rate=1e-6),
}


@pytest.mark.parametrize("delay", [None, 4, 26])
@pytest.mark.parametrize("features", RECURRING)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_that_predicts_as_it_learns_changes_nothing(wrapper, features, delay):
    samples = walk(70, RECURRING[features])
    model = TournamentRegressor(followers(), rule=EVERYTHING)
    evaluate.progressive_val_score(samples, WRAPPERS[wrapper](model), metrics.MAE(), delay=delay)
    assert values(model) == pytest.approx(each_alone(samples, delay))
    assert (model.pending, model.repredicted) == (0, 0)


def test_a_wrapper_that_is_hidden_by_chance_at_first_is_found_afterwards():
    samples = walk(70, RECURRING["shop"])
    assert samples[24][0] == samples[25][0] == samples[0][0] == samples[1][0]
    model = TournamentRegressor(followers(), rule=sa.FixedWindow(68))
    plain = model.clone()
    with pytest.warns(UserWarning, match="older one"):
        evaluate.progressive_val_score(
            samples, WRAPPERS["jackknife"](model), metrics.MAE(), delay=25
        )
    with_ids = [(x, y, {"sample_id": i}) for i, (x, y) in enumerate(samples)]
    evaluate.progressive_val_score(with_ids, plain, metrics.MAE(), delay=25)
    assert (values(model), model.pending) == (pytest.approx(values(plain)), 0)


@pytest.mark.parametrize("delay", [None, 25])
@pytest.mark.parametrize("option", ["sample_id", "t"])
def test_a_jackknife_with_ids_or_times_leaves_nothing_pending(option, delay):
    samples, model = walk(120), TournamentRegressor(followers(), rule=EVERYTHING)
    marked = [(x, y, {option: i}) for i, (x, y) in enumerate(samples)]
    wrapped = conf.RegressionJackknife(model)
    evaluate.progressive_val_score(marked, wrapped, metrics.MAE(), delay=delay)
    assert values(model) == pytest.approx(each_alone(samples, delay))
    assert model.pending == 0


def test_a_classifier_that_is_watched_for_drift_leaves_nothing_pending():
    model = TournamentClassifier([dummy.PriorClassifier(), dummy.NoChangeClassifier()])
    wrapped = drift.DriftRetrainingClassifier(model, train_in_background=False)
    samples = [({"i": i}, i % 3 == 0) for i in range(100)]
    evaluate.progressive_val_score(samples, wrapped, metrics.Accuracy(), delay=10)
    assert (model.pending, model.repredicted) == (0, 0)


@pytest.mark.parametrize("delay", [None, 10])
def test_a_sample_that_is_taught_several_times_is_scored_once(delay):
    model = TournamentClassifier([dummy.NoChangeClassifier()], rule=EVERYTHING)
    sampler = imblearn.RandomOverSampler(model, {False: 0.5, True: 0.5}, seed=0)
    samples = [({"i": i}, i % 5 == 0) for i in range(200)]
    evaluate.progressive_val_score(samples, sampler, metrics.Accuracy(), delay=delay)
    assert model.repeated > 50
    assert (model.monitor.snapshot().samples, model.repredicted) == (200 - model.pending, 0)


def test_a_frozen_tournament_does_not_collect_predictions():
    model = TournamentRegressor(followers())
    frozen = Frozen(compose.Select("i") | model)
    evaluate.progressive_val_score(walk(50), frozen, metrics.MAE())
    frozen.predict_many(pd.DataFrame({"i": [1, 2]}))
    assert model.pending == 0
    model.predict_one({"i": 0})
    assert model.pending == 1


def batches(library=pd):
    rng = np.random.default_rng(0)
    frame = library.DataFrame({"x": rng.normal(size=120)})
    y = library.Series(rng.normal(size=120).cumsum())
    return [(frame[i : i + 20], y[i : i + 20]) for i in range(0, 120, 20)]


@pytest.mark.parametrize("late", [0, 2])
def test_a_pipelines_mini_batches_are_matched_by_their_index(late):
    model = TournamentRegressor(followers(), rule=EVERYTHING)
    pipeline, exact, parts = preprocessing.StandardScaler() | model, model.clone(), batches()
    for step in range(len(parts) + late):
        if step < len(parts):
            pipeline.predict_many(parts[step][0])
            exact.predict_many(parts[step][0], sample_id=parts[step][0].index)
        pipeline = pickle.loads(pickle.dumps(pipeline))
        if step >= late:
            X, y = parts[step - late]
            pipeline.learn_many(X, y, sample_id=X.index)
            exact.learn_many(X, y, sample_id=X.index)
    model = pipeline[-1]
    assert values(model) == pytest.approx(values(exact))
    assert (model.pending, model.unknown, model.repredicted) == (0, 0, 0)


@pytest.mark.parametrize("library", [pd, pl])
def test_ids_that_a_pipeline_never_predicted_by_are_still_scored(library):
    model = TournamentRegressor(followers())
    pipeline = preprocessing.StandardScaler() | model
    with pytest.warns(UserWarning, match="sample_id=X.index"):  # noqa: PT031
        for number, (X, y) in enumerate(batches(library)):
            pipeline.predict_many(X)
            pipeline.learn_many(X, y, sample_id=[f"{number}/{i}" for i in range(20)])
    assert (model.monitor.snapshot().samples, model.unknown, model.repredicted) == (120, 0, 120)


def test_a_frozen_pipeline_is_drawn_and_takes_mini_batches():
    trained, (X, y) = linear(), batches()[0]
    trained.learn_many(X, y)
    frozen = Frozen(trained)
    for thing in (frozen, Frozen(frozen), compose.Select("x") | frozen):
        assert "StandardScaler" in thing._repr_html_()
        assert isinstance(thing, base.Regressor)
        expected = trained.predict_many(X)
        thing.learn_many(X, y + 100)
        pd.testing.assert_series_equal(thing.predict_many(X), expected)
    assert "Frozen" in TournamentRegressor([frozen, linear()])._repr_html_()


@pytest.mark.parametrize("period", [1, 10])
@pytest.mark.parametrize("kind", [bandit.EpsilonGreedy, bandit.UCB])
def test_the_mean_lets_a_bandit_follow_a_change(kind, period):
    policy = kind(0.2, reward_obj=AdaptiveMean(period=period), seed=0)
    rng = np.random.default_rng(0)
    for step in range(1500):
        arm = policy.pull([0, 1, 2])
        policy.update(arm, rng.random() < (0.9 if arm == (step < 300) else 0.2))
    assert policy.ranking[0] == 0
    assert "AdaptiveMean" in repr(policy)


def test_until_a_period_closes_the_mean_is_rivers():
    def score(mean):
        model = feature_extraction.TargetAgg("shop", mean) | linear_model.LinearRegression()
        return evaluate.progressive_val_score(walk(60, RECURRING["shop"]), model, metrics.MAE())

    assert score(AdaptiveMean(period=100)).get() == pytest.approx(score(stats.Mean()).get())
    mean = AdaptiveMean(period=4)
    mean.update_many(np.array([1, np.nan, 5]))
    assert mean.get() == 3
    mean.update(9, w=2)
    assert mean.get() == mean.estimate.value == 6


def last_report(metric):
    *_, report = evaluate.iter_progressive_val_score(walk(30), linear(), metric)
    return {name: each.get() for name, each in report.items() if name != "Step"}


def test_joined_metrics_are_each_reported():
    def adaptive(kind, rule=EVERYTHING):
        return AdaptiveMetric(kind, rule=rule)

    plain = last_report(metrics.MAE() + metrics.RMSE())
    named = {f"AdaptiveMetric({name})": value for name, value in plain.items()}
    assert last_report(adaptive(metrics.MAE) + adaptive(metrics.RMSE)) == pytest.approx(named)
    assert list(last_report(adaptive(metrics.MAE) + metrics.MAE())) == ["AdaptiveMetric", "MAE"]
    joined = adaptive(metrics.MAE) + metrics.MAE() + adaptive(metrics.RMSE)
    joined = joined + adaptive(metrics.MAE, sa.FixedWindow(1))
    for each in (joined.clone(), pickle.loads(pickle.dumps(joined)), joined):
        report = last_report(each)
        assert report.pop("AdaptiveMetric(MAE) 2") != pytest.approx(plain["MAE"])
        assert report == pytest.approx(named | {"MAE": plain["MAE"]})
    with pytest.raises(ValueError, match="not compatible"):
        metrics.Accuracy() + adaptive(metrics.MAE)


def test_river_knows_what_an_adaptive_metric_can_score():
    metric = AdaptiveMetric(metrics.CrossEntropy(), rule=EVERYTHING)
    model = forest.ARFClassifier(2, metric=metric, seed=0)
    evaluate.progressive_val_score(datasets.Phishing().take(30), model, metrics.Accuracy())
    assert model._metrics[0].estimate.samples > 20
    selector = model_selection.BanditClassifier(
        [tree.HoeffdingTreeClassifier(), dummy.PriorClassifier()],
        AdaptiveMetric(metrics.Accuracy()),
        bandit.EpsilonGreedy(0.2, seed=0, burn_in=5),
    )
    evaluate.progressive_val_score(datasets.Phishing().take(200), selector, metrics.Accuracy())
    assert selector.best_model is selector[0]


@pytest.mark.parametrize("kind", [metrics.Accuracy, metrics.F1])
def test_until_a_period_closes_a_bandit_pulls_as_with_rivers_metric(kind):
    def pulls(metric):
        models = [linear_model.LogisticRegression(l2=l2) for l2 in (0, 10)]
        selector = model_selection.BanditClassifier(models, metric, bandit.UCB(1, seed=0))
        for x, y in datasets.Phishing().take(80):
            selector.learn_one(x, y)
        return selector.policy

    adaptive = pulls(AdaptiveMetric(kind, period=100))
    assert adaptive._counts == pulls(kind())._counts
    assert np.isnan(adaptive._rewards[0].estimate.value)


def test_until_a_period_closes_a_forest_votes_as_with_rivers_metric():
    def error(metric):
        options = {"aggregation_method": "mean", "disable_weighted_vote": False, "seed": 0}
        model = forest.ARFRegressor(3, metric=metric, **options)
        return evaluate.progressive_val_score(walk(60), model, metrics.MAE()).get()

    assert error(AdaptiveMetric(metrics.MSE, period=100)) == pytest.approx(error(metrics.MSE()))


def test_a_bandit_that_asks_again_as_it_teaches_late_labels_is_warned_of():
    model = TournamentRegressor(followers() | {"taught": (taught := Constant())})
    rival = dummy.StatisticRegressor(stats.EWMean(0.8))
    policy = bandit.EpsilonGreedy(0.5, burn_in=5, seed=0)
    selector = model_selection.BanditRegressor([model, rival], metrics.MAE(), policy)
    with pytest.warns(UserWarning, match="older one"):
        evaluate.progressive_val_score(walk(), selector, metrics.MAE(), delay=20)
    assert model.monitor.snapshot().samples == len(taught.lessons) > 0


def test_a_number_in_brackets_is_a_position_and_in_candidates_a_name():
    first, second, third = followers().values()
    model = TournamentRegressor([first, second, third])
    model.remove(0)
    assert (model[0], model[1]) == (model.candidates[1], model.candidates[2]) == (second, third)
    assert model.pop(1) is third
    assert list(model.candidates) == [1]
