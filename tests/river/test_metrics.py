import functools
import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river import base, checks, datasets, dummy, evaluate, linear_model, metrics, optim
from sklearn import metrics as sk

import stream_assess as sa
from stream_assess.river import AdaptiveMetric, Frozen, TournamentClassifier, TournamentRegressor
from tests.released.subjects import Column

from .streams import EVERYTHING, followers, play, values, walk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

WINDOW = sa.FixedWindow(50)
TWO, THREE = (False, True), ("a", "b", "c")


class Told(base.Classifier):
    """Gives the probabilities that it finds in a feature."""

    def __init__(self, feature):
        self.feature = feature

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return x[self.feature]


def told():
    return {name: Told(name) for name in ("poor", "good")}


def stream(classes, n=90):
    rng, samples = np.random.default_rng(0), []
    for label in rng.integers(len(classes), size=n):
        truth = np.arange(len(classes)) == label
        x = {
            name: dict(zip(classes, rng.dirichlet(1 + skill * truth).tolist(), strict=True))
            for name, skill in (("poor", 0.2), ("good", 2))
        }
        samples.append((x, classes[label]))
    return samples


def adaptive_and_samples(metric, classes):
    """After a weighted stream, the metric and the samples in its window."""
    adaptive, model, samples = AdaptiveMetric(metric, rule=WINDOW), Told("good"), []
    predict = model.predict_one if metric.requires_labels else model.predict_proba_one
    for number, (x, y) in enumerate(stream(classes)):
        samples.append((y, predict(x), 1 + number % 3))
        adaptive.update(*samples[-1])
    return adaptive, samples[-50:]


AS_IN_RIVER = [
    *((kind(), TWO) for kind in (metrics.Precision, metrics.Recall, metrics.F1, metrics.MCC)),
    (metrics.FBeta(0.5), TWO),
    (metrics.BalancedAccuracy(), THREE),
    (metrics.MacroF1(), THREE),
    (metrics.MacroFBeta(1), (0, 1, 2)),
    (metrics.MicroPrecision(), THREE),
    (metrics.MicroRecall(), THREE),
    (metrics.MicroF1(), THREE),
    (metrics.MicroFBeta(2), THREE),
    (metrics.WeightedRecall(), THREE),
]


@pytest.mark.parametrize(("metric", "classes"), AS_IN_RIVER, ids=lambda each: type(each).__name__)
def test_over_a_fixed_window_it_is_rivers_metric(metric, classes):
    (adaptive, samples), reference = adaptive_and_samples(metric, classes), metric.clone()
    for sample in samples:
        reference.update(*sample)
    assert adaptive.get() == pytest.approx(reference.get())
    assert pickle.loads(pickle.dumps(adaptive)).get() == adaptive.get()
    assert math.isnan(adaptive.clone().estimate.value)

    tournament = TournamentClassifier(told(), metric, rule=WINDOW)
    play(tournament, stream(classes))
    latest = evaluate.progressive_val_score(stream(classes)[-50:], Told("poor"), metric.clone())
    assert values(tournament)[0] == pytest.approx(latest.get())
    assert tournament.monitor.best == "good"


@pytest.mark.parametrize(
    ("classes", "positive"),
    [(TWO, True), (TWO, False), ((1, 2), 1), ((-1, 1), -1), ((0, 1, 2), 1), (THREE, "c")],
)
@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        (functools.partial(metrics.FBeta, 2), functools.partial(sk.fbeta_score, beta=2)),
        (metrics.ROCAUC, sk.roc_auc_score),
    ],
    ids=["fbeta", "roc_auc"],
)
def test_the_positive_class_stands_against_the_rest(kind, reference, classes, positive):
    metric = kind(pos_val=positive)
    adaptive, samples = adaptive_and_samples(metric, classes)
    labels = [y == positive for y, _, _ in samples]
    scores = [p == positive if metric.requires_labels else p[positive] for _, p, _ in samples]
    weighted = reference(labels, scores, sample_weight=[w for _, _, w in samples])
    assert adaptive.get() == pytest.approx(weighted)
    tournament = TournamentClassifier(told(), metric, rule=WINDOW).clone()
    for number, (x, y) in enumerate(stream(classes)):
        tournament.predict_one(x)
        tournament.learn_one(x, y, 1 + number % 3)
    assert values(tournament)[1] == pytest.approx(weighted)


@pytest.mark.parametrize(
    ("kind", "reference"),
    [(metrics.RollingROCAUC, sk.roc_auc_score), (metrics.RollingPRAUC, sk.average_precision_score)],
)
def test_the_rule_chooses_the_window_of_a_rolling_area(kind, reference):
    adaptive, samples = adaptive_and_samples(kind(window_size=10), TWO)
    labels, shares, weights = zip(*samples, strict=True)
    expected = reference(labels, [each[True] for each in shares], sample_weight=weights)
    assert adaptive.get() == pytest.approx(expected)


def test_a_model_that_has_not_met_the_positive_class_gives_it_no_chance():
    metric = AdaptiveMetric(metrics.ROCAUC(pos_val="z"), rule=WINDOW)
    for y, shares in [("a", {"b": 0.5, "c": 0.5}), ("z", {"z": 0.1, "a": 0.9}), ("a", {})]:
        metric.update(y, shares)
    assert metric.get() == 1


def scored_both_ways(pairs, metric, **options):
    """Pairs of a label and a prediction, by an adaptive metric and by a tournament."""
    adaptive = AdaptiveMetric(metric, rule=EVERYTHING, **options).clone()
    tournament = TournamentClassifier([Column(0)], metric, rule=EVERYTHING, **options).clone()
    adaptive, tournament = pickle.loads(pickle.dumps((adaptive, tournament)))
    for y, prediction in pairs:
        adaptive.update(y, prediction)
        play(tournament, [({0: prediction}, y)])
    return [adaptive.get(), *values(tournament)]


@pytest.mark.parametrize("kind", [metrics.Accuracy, metrics.BalancedAccuracy])
def test_no_answer_depends_on_the_order_of_rows(kind):
    for pairs in itertools.permutations([(-1, 0), (0, 0), (1, 1)]):
        assert scored_both_ways(pairs, kind()) == pytest.approx([2 / 3] * 2)


@pytest.mark.parametrize("kind", [metrics.Accuracy, metrics.BalancedAccuracy])
def test_classes_say_what_would_be_ambiguous(kind):
    signed = [(-1, 0), (1, 1), (1, 0), (-1, 0)] * 20
    with pytest.raises(ValueError, match="classes="):
        scored_both_ways(signed, kind())
    assert scored_both_ways(signed, kind(), classes=[-1, 1]) == pytest.approx([0.75] * 2)


class OwnAccuracy(metrics.Accuracy):
    pass


def test_an_accuracy_with_its_own_update_is_refused_but_its_pickle_goes_on(monkeypatch):
    saved = pickle.dumps(AdaptiveMetric(OwnAccuracy(), rule=EVERYTHING))
    monkeypatch.setattr(OwnAccuracy, "update", lambda *_, **__: None)
    with pytest.raises(ValueError, match="OwnAccuracy cannot be tracked"):
        AdaptiveMetric(OwnAccuracy())
    adaptive = pickle.loads(saved)
    for y in (1, 1, 1, 0):
        adaptive.update(y, 1)
    assert adaptive.estimate.value == pytest.approx(0.75)


def test_a_blend_of_classifiers_takes_their_classes():
    model = TournamentClassifier(told(), serve="blend", classes=["US", "us"])
    play(model, stream(("US", "us")))
    assert model.weights["good"] > 0.7
    with pytest.raises(ValueError, match="not among classes="):
        play(model, stream(THREE))


def test_text_labels_need_a_positive_class():
    tournament = TournamentClassifier(told(), metrics.F1())
    with pytest.raises(ValueError, match="positive"):
        play(tournament, stream(("ham", "spam")))


@pytest.mark.parametrize("metric", [metrics.F1(), "f1", metrics.ROCAUC(), "roc_auc"], ids=str)
def test_late_labels_score_what_was_predicted(metric):
    def learners():
        return [linear_model.LogisticRegression(optim.SGD(rate)) for rate in (0.01, 0.5)]

    samples = [(x | {"i": i / 1e6}, y) for i, (x, y) in enumerate(datasets.Phishing().take(120))]
    tournament = TournamentClassifier(learners(), metric, rule=EVERYTHING)
    evaluate.progressive_val_score(samples, tournament, metrics.Accuracy(), delay=15)
    kind = metrics.F1 if "f1" in str(metric).lower() else metrics.RollingROCAUC
    alone = [evaluate.progressive_val_score(samples, m, kind(), delay=15) for m in learners()]
    assert values(tournament) == pytest.approx([each.get() for each in alone])
    assert (tournament.pending, tournament.repredicted) == (0, 0)


def test_a_cold_start_serves_whoever_has_learned_most_and_survives_pickling():
    models = {"prior": dummy.PriorClassifier(), "latest": dummy.NoChangeClassifier()}
    tournament = TournamentClassifier(models, metrics.F1(pos_val="wet"))
    for step in range(40):
        tournament.predict_one({"step": step})
    for step, weather in enumerate(["dry"] * 20 + ["wet"] * 15):
        tournament.learn_one({"step": step}, weather)
        if step == 10:
            tournament = pickle.loads(pickle.dumps(tournament))
    assert tournament.monitor.best == "prior"
    assert tournament.best_model is tournament["latest"]


@pytest.mark.parametrize("metric", [metrics.R2(), "r2", "wape", "rmae:ew0.01"], ids=str)
def test_metrics_of_numbers_in_mini_batches(metric):
    X, y = pd.DataFrame({"i": range(60)}), pd.Series([y for _, y in walk(60)])
    tournament, alone, made = TournamentRegressor(followers(), metric, rule=WINDOW), followers(), []
    for start in range(0, 60, 5):
        tournament.predict_many(X[start : start + 5])
        tournament = pickle.loads(pickle.dumps(tournament))
        tournament.learn_many(X[start : start + 5], y[start : start + 5])
        made += [[model.predict_one({}) for model in alone.values()]] * 5
        for model in alone.values():
            play(model, [({}, each) for each in y[start : start + 5]])
    made, y = np.array(made[10:]).T, y[10:].to_numpy()
    errors = np.abs(made - y).sum(axis=1)
    expected = {"wape": errors / np.abs(y).sum(), "rmae:ew0.01": errors / errors[0]}
    explained = [sk.r2_score(y, each) for each in made]
    assert values(tournament) == pytest.approx(expected.get(str(metric), explained))
    assert tournament.monitor.best == "ew0.9"


def test_candidates_come_and_go_while_labels_are_awaited():
    tournament, samples = TournamentClassifier({"poor": Told("poor")}, "mcc"), stream(TWO, 150)
    tournament.add("leaving", Told("poor"))
    tournament.predict_one(samples[0][0], sample_id=0)
    tournament.add("good", Frozen(Told("good")))
    tournament.remove("leaving")
    tournament.learn_one(*samples[0], sample_id=0)
    play(tournament, samples[1:])
    assert dict(tournament.monitor.snapshot().unscored) == {"poor": 0, "good": 1}
    assert tournament.best_model is tournament["good"]


def test_a_failing_candidate_is_set_aside():
    tournament = TournamentClassifier(told() | {"broken": Told("?")}, metrics.F1(pos_val="a"))
    play(tournament, stream(THREE, 20))
    assert list(tournament.set_aside) == ["broken"]
    assert tournament.monitor.snapshot().failed["broken"] == 20


def test_the_baseline_cannot_leave():
    tournament = TournamentRegressor(followers(), "rmae:ew0.2")
    with pytest.raises(ValueError, match="is the baseline"):
        tournament.remove("ew0.2")
    assert tuple(tournament.candidates) == tournament.monitor.models == tuple(followers())


class Halved(metrics.F1):
    def get(self):
        return super().get() / 2


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (metrics.CohenKappa(), "CohenKappa cannot be tracked.* F1, .* MacroF1"),
        (metrics.MacroFBeta(2), "MacroFBeta cannot be tracked"),
        (Halved(), "Halved cannot be tracked"),
        (metrics.R2(), "R2 cannot score a classifier"),
        ("wape", "wape cannot score a classifier"),
        ("f2", "roc_auc.*zero-one"),
    ],
)
def test_what_is_refused(metric, message):
    with pytest.raises(ValueError, match=message):
        TournamentClassifier(told(), metric)


def test_joined_in_rivers_evaluation():
    kinds = metrics.F1, metrics.RollingROCAUC
    f1, area = (AdaptiveMetric(kind, rule=EVERYTHING) for kind in kinds)
    evaluate.progressive_val_score(stream(TWO), Told("good"), f1 + area)
    alone = [evaluate.progressive_val_score(stream(TWO), Told("good"), kind()) for kind in kinds]
    assert [f1.get(), area.get()] == pytest.approx([each.get() for each in alone])
    assert repr(f1) == f"AdaptiveMetric(F1): {alone[0].get():.2%}"


def test_rivers_checks_pass():
    models = [dummy.PriorClassifier(), linear_model.SoftmaxRegression()]
    with pytest.warns(UserWarning, match="a label matched"):  # the checks drop features at random
        checks.check_estimator(TournamentClassifier(models, metrics.F1(), period=50))
