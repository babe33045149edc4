import copy
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import (
    base,
    checks,
    datasets,
    dummy,
    ensemble,
    evaluate,
    feature_extraction,
    forest,
    linear_model,
    metrics,
    naive_bayes,
    neighbors,
    optim,
    preprocessing,
    stats,
    stream,
    tree,
)

import stream_assess as sa
from stream_assess.river import Frozen, TournamentClassifier, TournamentRegressor

from .streams import (
    EVERYTHING,
    Constant,
    followers,
    linear,
    play,
    values,
    variable_delay,
    walk,
)


@pytest.mark.filterwarnings("ignore:a label matched no waiting prediction")
@pytest.mark.parametrize(
    "model",
    [
        kind(**params)
        for kind in (TournamentRegressor, TournamentClassifier)
        for params in kind._unit_test_params()
    ]
    + [TournamentRegressor({"a": linear(), "b": Frozen(linear())}, metrics.MAE(), champion="b")],
    ids=["regressor", "binary", "multiclass", "named"],
)
def test_rivers_checks_pass_with_nothing_skipped(model):
    assert model._unit_test_skips() == set()
    checks.check_estimator(model)


@pytest.mark.parametrize("timed", ["predict", "learn", "both"])
def test_times_and_weights_act_as_on_the_monitor(timed):
    model = TournamentRegressor({"a": Constant(0.0), "b": Constant(-9.0)}, period="1d", horizon=1)
    monitor = sa.Monitor(["a", "b"], period="1d", incumbent=False)
    for i, x, y in stream.simulate_qa(walk(), None, variable_delay):
        t, w = i * 3600, 1 + i % 3
        if y is None:
            model.predict_one(x, t=None if timed == "learn" else t)
        else:
            model.learn_one(x, y, w, t={"predict": None, "learn": t, "both": t + 10**6}[timed])
            monitor.update([y * y, (y + 9) * (y + 9)], t=t, w=w)
    assert model.monitor.snapshot() == monitor.snapshot()


def test_options_reach_only_the_candidates_that_take_them():
    direct, piped = Constant(), Constant()
    regressors = [direct, preprocessing.StandardScaler() | piped, neighbors.KNNRegressor()]
    regressors += [ensemble.BaggingRegressor(linear_model.PARegressor(), 2), forest.ARFRegressor(2)]
    regressors += [ensemble.EWARegressor([linear(), linear()]), Frozen(linear())]
    classifiers = [naive_bayes.GaussianNB(), tree.HoeffdingTreeClassifier()]
    classifiers += [ensemble.AdaBoostClassifier(naive_bayes.GaussianNB(), 2)]
    for model in (TournamentRegressor(regressors), TournamentClassifier(classifiers)):
        for i in range(20):
            model.predict_one({"x": i}, t=i)
            model.learn_one({"x": i}, i % 2, w=2, t=i)
        assert not any(model.monitor.snapshot().failed.values())
    assert direct.lessons == piped.lessons == [(i % 2, 2, i) for i in range(20)]


def test_it_follows_a_change_and_the_champion_waits_for_evidence():
    rng, events = np.random.default_rng(0), []
    samples = [({"i": i}, rng.normal(float(i >= 600), 0.5)) for i in range(1500)]
    best = TournamentRegressor({"low": Constant(0.0), "high": Constant(1.0)})
    champion = best.clone({"serve": "champion", "champion": "low", "on_event": events.append})
    by_best, by_champion = play(best, samples), play(champion, samples)
    assert np.mean(by_best[100:600]) < 0.1 < 0.9 < np.mean(by_best[700:])
    assert [(event.kind, event.model) for event in events] == [("promotion", "high")]
    assert by_champion == [float(i >= events[0].period) for i in range(1500)]
    assert best.best_model is best["high"]
    assert (champion.champion, champion.champion_model.value) == ("high", 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 9),
        ({"metric": metrics.RMSE()}, 9),
        ({"metric": metrics.MAE()}, 3),
        ({"loss": "pinball:0.25"}, 0.75),
        ({"loss": lambda y_true, y_pred: y_true - y_pred}, 3),
        ({"metric": optim.losses.Absolute()}, 3),
    ],
)
def test_objectives(options, expected):
    model = TournamentRegressor([Constant(1.0)], **options).clone()
    play(model, [({}, 4)])
    assert values(model) == [expected]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TournamentRegressor([]), "at least one"),
        (lambda: TournamentRegressor(linear()), "must be a list"),
        (lambda: TournamentRegressor([linear_model.LinearRegression]), "must be a model"),
        (lambda: TournamentRegressor([naive_bayes.GaussianNB()]), "must be a regressor"),
        (lambda: TournamentClassifier([Frozen(linear())]), "must be a classifier"),
        (lambda: TournamentRegressor([linear()] * 2), "same object"),
        (lambda: TournamentRegressor([linear()], "f1"), "cannot score a regressor"),
        (lambda: TournamentRegressor([linear()], metrics.Accuracy()), "cannot score a regressor"),
        (lambda: TournamentRegressor([linear()], loss="log"), "cannot score a regressor"),
        (lambda: TournamentRegressor([linear()], metrics.MAE(), loss="squared"), "not both"),
        (lambda: TournamentRegressor([linear()], classes=[0, 1]), "classes= is for"),
        (lambda: TournamentRegressor([linear()], serve="worst"), "serve must be"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize("bad", [{"y": math.nan}, {"y": "high"}, {"w": -1}, {"t": "noon"}])
def test_a_bad_label_teaches_nothing_and_loses_nothing(bad):
    model = TournamentRegressor([Constant(1.0)])
    model.predict_one({})
    with pytest.raises((TypeError, ValueError)):
        model.learn_one({}, **{"y": 1} | bad)
    assert (model[0].lessons, model.pending) == ([], 1)


@pytest.mark.parametrize("fault", ["predict", "learn", math.nan, math.inf, 1e200, "high"])
def test_a_failing_candidate_is_set_aside_and_may_return(fault, caplog):
    good = Constant(1.0)
    model = TournamentRegressor({"poor": Constant(9.0), "good": good, "fair": Constant(2.0)})
    samples = [({"i": i}, 1.0) for i in range(40)]
    play(model, samples)
    if fault in ("predict", "learn"):
        good.broken = {fault}
    else:
        good.value = fault
    assert play(model, samples[:2])[1] == 2
    assert (list(model.set_aside), model.best_model.value) == (["good"], 2)
    assert play(model, samples) == [2] * 40
    snapshot = model.monitor.snapshot()
    assert (snapshot.best, snapshot.unscored["fair"]) == ("fair", 0)
    assert snapshot.failed["good"] >= 41
    assert "'good' is set aside" in caplog.text
    good.value, good.broken = 1.0, set()
    assert play(model, samples)[-1] == 1
    assert not model.set_aside


def test_a_sample_that_breaks_every_candidate_raises_and_sets_none_aside():
    model = TournamentRegressor([linear(), linear()])
    play(model, walk(10))
    with pytest.raises(TypeError):
        model.predict_one({"i": "ten"})
    assert (dict(model.set_aside), model.pending) == ({}, 0)


def test_frozen_models_never_learn_and_their_clones_stay_trained():
    trained = dummy.StatisticRegressor(stats.Mean())
    trained.learn_one({}, 7)
    model = TournamentRegressor({"old": Frozen(trained), "new": trained.clone()})
    play(model, [({}, 3)] * 5)
    assert [each.predict_one({}) for each in model] == [7, 3]
    assert evaluate.progressive_val_score([({}, 3)] * 2, model["old"], metrics.MAE()).get() == 4
    clone = model.clone()
    assert [clone[name].predict_one({}) for name in ("old", "new")] == [7, 0]
    assert clone.monitor.snapshot().samples == 0


@pytest.mark.parametrize("options", [{}, {"sample_id": 0}])
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_candidates_come_and_go_while_labels_are_pending(order, options):
    model = TournamentRegressor({name: Constant({"a": 1.0, "b": 2.0}[name]) for name in order})
    model.predict_one({"i": 0}, **options)
    model.remove("a")
    model.add("a", Constant(3.0))
    model.learn_one({"i": 0}, 0, **options)
    np.testing.assert_array_equal(values(model), [4, math.nan])
    play(model, [({}, 0)])
    assert (values(model), model.monitor.models) == ([4, 9], ("b", "a"))


def test_list_methods_keep_the_monitor_in_step():
    model = TournamentRegressor([Constant(0.0), Constant(1.0)], champion=1)
    assert model.pop().value == 1
    model.append(Constant(2.0))
    model += [Constant(3.0), Constant(4.0)]
    del model[0]
    model.remove(model[1])
    for change in (model.clear, model.reverse, lambda: model.insert(0, Constant())):
        with pytest.raises(TypeError, match="only through"):
            change()
    with pytest.raises(KeyError, match="'z'"):
        model.remove("z")
    play(model, [({}, 0)])
    assert model.monitor.models == tuple(model.clone().candidates) == (2, 4)
    assert values(model) == [4, 16]
    model.pop()
    with pytest.raises(ValueError, match="only model"):
        model.pop()
    assert len(model) == 1


@pytest.mark.parametrize(
    "revive",
    [
        lambda model: pickle.loads(pickle.dumps(model)),
        copy.deepcopy,
        lambda model: model.clone(include_attributes=True),
    ],
)
def test_a_copy_with_labels_pending_goes_on_the_same(revive):
    def run(model, steps):
        for _, x, y in steps:
            model.predict_one(x) if y is None else model.learn_one(x, y)
        return model

    steps = list(stream.simulate_qa(walk(), None, variable_delay))
    model = run(TournamentRegressor(followers(), metrics.MAE(), period=7), steps[:301])
    revived = run(revive(model), steps[301:])
    assert revived.monitor.snapshot() == run(model, steps[301:]).monitor.snapshot()


@pytest.mark.parametrize("library", [pd, pl])
def test_mini_batches_equal_their_rows(library):
    samples = walk(90, lambda i, rng: {"x": float(rng.integers(4))})
    batched = TournamentRegressor([linear(0.001), linear(0.1)])
    singly = batched.clone()
    for start in range(0, 90, 30):
        rows, labels = zip(*samples[start : start + 30], strict=True)
        frame, weights = library.DataFrame(list(rows)), np.arange(30) % 3 + 1
        expected = [singly.predict_one(x, sample_id=start + i) for i, x in enumerate(rows)]
        for i in range(30):
            singly.learn_one(rows[i], labels[i], weights[i], sample_id=start + i)
        assert list(batched.predict_many(frame)) == list(batched.predict_many(frame)) == expected
        with pytest.raises(ValueError, match="30 values"):
            batched.learn_many(frame, labels[:-1])
        batched.learn_many(frame, library.Series(labels), weights)
    assert batched.monitor.snapshot() == singly.monitor.snapshot()
    assert (batched.pending, batched.repredicted) == (0, 0)


def test_probabilities_of_a_batch_keep_its_index():
    model = TournamentClassifier([dummy.PriorClassifier()])
    frame = pd.DataFrame({"x": [1, 2, 3, 4]}, index=[40, 41, 42, 43])
    model.learn_many(frame, pd.Series(list("aaab")))
    expected = pd.DataFrame({"a": 0.75, "b": 0.25}, index=frame.index)
    pd.testing.assert_frame_equal(model.predict_proba_many(frame), expected)
    pd.testing.assert_series_equal(model.predict_many(frame), pd.Series("a", frame.index))


def test_higher_accuracy_wins_as_river_measures_it():
    candidates = {"prior": dummy.PriorClassifier(), "bayes": naive_bayes.GaussianNB()}
    model, samples = (
        TournamentClassifier(candidates, rule=EVERYTHING),
        datasets.Phishing().take(300),
    )
    samples = list(samples)
    evaluate.progressive_val_score(samples, model, metrics.LogLoss(), delay=10)
    alone = [
        evaluate.progressive_val_score(samples, each.clone(), metrics.Accuracy(), delay=10).get()
        for each in model
    ]
    assert values(model) == pytest.approx(alone)
    assert model.monitor.best == "bayes"


@pytest.mark.parametrize("options", [{}, {"metric": metrics.CrossEntropy()}, {"loss": "brier"}])
def test_a_cold_classifier_is_missing_and_still_eligible(options):
    model = TournamentClassifier({"prior": dummy.PriorClassifier()}, **options)
    assert (model.predict_one("x"), model.predict_proba_one("x")) == (None, {})
    samples = [("good day", "+"), ("bad day", "-")] * 30
    play(model, samples)
    model.add("words", feature_extraction.BagOfWords() | naive_bayes.MultinomialNB())
    play(model, samples)
    snapshot = model.monitor.snapshot()
    assert (snapshot.best, snapshot.unscored["words"], snapshot.failed["words"]) == ("words", 1, 0)
    assert model.predict_proba_one("bad") == model["words"].predict_proba_one("bad")


@pytest.mark.parametrize("options", [{"metric": metrics.CrossEntropy()}, {"loss": "log"}])
def test_log_loss_when_two_of_three_classes_are_known(options):
    model = TournamentClassifier([dummy.PriorClassifier()], rule=sa.FixedWindow(1), **options)
    play(model, [({}, label) for label in "aaba"])
    assert values(model) == pytest.approx([-math.log(2 / 3)])
    play(model, [({}, "c")])
    assert values(model) == pytest.approx([-math.log(1e-15)])


def test_probabilities_come_from_the_best_model_that_gives_any():
    class Oracle(base.Classifier):
        def learn_one(self, x, y):
            pass

        def predict_one(self, x):
            return x["hint"]

    model = TournamentClassifier([Oracle(), dummy.PriorClassifier()])
    play(model, [({"hint": label}, label) for label in "aaab" * 5])
    assert model.predict_one({"hint": "b"}) == "b"
    assert model.predict_proba_one({"hint": "b"}) == {"a": 0.75, "b": 0.25}
    model.pop()
    with pytest.raises(NotImplementedError):
        model.predict_proba_one({"hint": "b"})


def test_rivers_measure_of_memory_leaves_out_the_compiler():
    assert TournamentRegressor([Constant(0.0), Constant(1.0)])._raw_memory_usage < 200_000


def test_many_candidates_enter_together_or_not_at_all():
    model, twice = TournamentRegressor([Constant(-1.0)]), Constant()
    with pytest.raises(ValueError, match="same object"):
        model.extend([Constant(), twice, twice])
    model.extend(Constant(float(value)) for value in range(300))
    assert model.monitor.models == tuple(range(301))
    assert [each.value for each in model] == list(range(-1, 300))
    assert play(model, [({}, 200.0)] * 3)[-1] == 200


def test_a_full_blend_refuses_a_candidate_and_goes_on():
    model = TournamentRegressor([Constant(2.0) for _ in range(256)], serve="blend")
    with pytest.raises(ValueError, match="at most 256 models"):
        model.append(Constant())
    assert (len(model), model.predict_one({})) == (256, pytest.approx(2.0))


@pytest.mark.parametrize(
    ("candidates", "options", "periods"),
    [(24, {}, 200), (25, {}, 110), (25, {"period": 10}, 20), (25, {"rule": EVERYTHING}, 200)],
)
def test_many_candidates_get_longer_periods_once_they_have_learnt(candidates, options, periods):
    model = TournamentRegressor([Constant(float(value)) for value in range(candidates)], **options)
    play(model, [({}, 7.0)] * 50)
    model = pickle.loads(pickle.dumps(model))
    assert set(play(model, [({}, 7.0)] * 150)) == {7.0}
    assert (model.monitor.snapshot().periods, model.monitor.snapshot().samples) == (periods, 200)


def test_a_blend_of_many_young_candidates_learns_from_every_label():
    default, eager = (
        TournamentRegressor([Constant(float(v)) for v in range(25)], serve="blend", **options)
        for options in ({}, {"period": 1})
    )
    samples = [({}, 2.0 + step % 3) for step in range(100)]
    assert play(default, samples) == pytest.approx(play(eager, samples))
