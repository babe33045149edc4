import itertools
import math
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_pinball_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import stream_assess as sa
from stream_assess.sklearn import RetrainingSelector


def drifting(slopes, size=40):
    rng = np.random.default_rng(0)
    for slope in slopes:
        X = rng.normal(size=(size, 2))
        yield X, slope * X[:, 0] + rng.normal(scale=0.3, size=size)


def fed(selector, periods):
    for X, y in periods:
        selector.partial_fit(X, y)
    return selector


def assert_same_losses(one, other):
    assert list(one.validation_losses_) == list(other.validation_losses_)
    for name, losses in one.validation_losses_.items():
        np.testing.assert_allclose(losses, other.validation_losses_[name], atol=1e-12)


class Remembering:
    """The least that an estimator can be. It predicts the mean of what it was trained on."""

    def fit(self, X, y):
        self.seen = sorted(y)

    def predict(self, X):
        return np.full((len(X), 1), np.mean(self.seen))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@parametrize_with_checks(
    [
        RetrainingSelector([("a", Ridge()), ("b", DecisionTreeRegressor(random_state=0))]),
        RetrainingSelector(LogisticRegression(), windows=(1, None), loss="log"),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("RetrainingSelector", RetrainingSelector(Ridge()))


def test_every_period_matches_the_workflow_written_out():
    estimators = {"line": LinearRegression(), "tree": DecisionTreeRegressor(random_state=0)}
    selector = RetrainingSelector(
        estimators, windows=[1, 3, None], shuffle=False, rule=sa.FixedWindow(2)
    )
    past, winners = [], set()
    for X, y in drifting([1, 1, 1, 1, -2, -2, -2, -2]):
        past.append((X, y))
        selector.partial_fit(X, y)
        models, losses = {}, {}
        for name, estimator in estimators.items():
            for window, recent in [(1, past[-1:]), (3, past[-3:]), ("all", past)]:
                label = f"{name}@{window}"
                models[label] = clone(estimator).fit(
                    np.vstack([a[:30] for a, _ in recent]), np.hstack([b[:30] for _, b in recent])
                )
                losses[label] = np.hstack(
                    [(models[label].predict(a[30:]) - b[30:]) ** 2 for a, b in past]
                )
                np.testing.assert_allclose(selector.validation_losses_[label], losses[label])
        best = min(losses, key=lambda label: losses[label][-20:].mean())
        assert selector.best_name_ == selector.snapshot_.best == best
        np.testing.assert_allclose(selector.predict(X), models[best].predict(X))
        winners.add(best)
    assert len(winners) > 1
    assert (selector.n_periods_, selector.validation_sizes_.tolist()) == (8, [10] * 8)
    assert not hasattr(estimators["line"], "coef_")


def test_a_short_window_wins_after_a_jump():
    selector = RetrainingSelector(Ridge(), windows=[2, None], random_state=0)
    fed(selector, drifting([1] * 12 + [-2] * 3, size=100))
    assert (selector.best_name_, selector.best_window_) == ("ridge@2", 2)
    assert selector.predict([[1.0, 0.0]]) == pytest.approx([-2], abs=0.15)


def test_validation_samples_never_train_and_keep_their_role():
    selector = RetrainingSelector(
        Remembering(), windows=[None], loss=lambda y_true, y_pred: y_true, random_state=1
    )
    held_out = []
    for start, size, count in [(0, 20, 5), (20, 2, 1), (22, 1, 0), (23, 8, 2)]:
        selector.partial_fit(np.zeros((size, 1)), np.arange(start, start + size))
        earlier, held_out = held_out, selector.validation_losses_["remembering@all"].tolist()
        assert (held_out[: len(earlier)], len(held_out)) == (earlier, len(earlier) + count)
        assert sorted(selector.best_estimator_.seen + held_out) == list(range(start + size))
    assert held_out[:5] != [15, 16, 17, 18, 19]


def test_a_whole_history_equals_its_periods_one_by_one():
    periods = list(drifting([1, 2, 3, 4, 5], size=12))
    selector = RetrainingSelector(Ridge(), windows=[1, 3], random_state=3)
    stepwise = fed(clone(selector), periods)
    # Newest period first, and with an index that says nothing about position.
    X, y = (np.concatenate(side) for side in zip(*periods[::-1], strict=True))
    months = np.repeat(pd.period_range("2023-11", periods=5, freq="M")[::-1], 12)
    selector.fit(*periods[0])  # which the next fit forgets
    selector.fit(X, pd.Series(y, index=range(40_000, 40_060)), periods=months)
    assert_same_losses(selector, stepwise)
    selector.fit(X[36:], y[36:], periods=months[36:]).partial_fit(
        X[:36], y[:36], periods=months[:36].astype(str)
    )
    assert_same_losses(selector, stepwise)


def test_pickling_and_parallel_fits_change_nothing():
    periods = list(drifting([1, 2, 3, 4]))
    selector = fed(RetrainingSelector(Ridge(), windows=[1, 2]), periods[:2])
    copy = pickle.loads(pickle.dumps(selector)).set_params(n_jobs=2)
    with joblib.parallel_config("threading"):
        assert_same_losses(fed(selector, periods[2:]), fed(copy, periods[2:]))


def test_memory_is_bounded_by_max_history_and_the_longest_window():
    selector = RetrainingSelector(Ridge(), windows=[1, 3], max_history=2, random_state=0)
    early = len(pickle.dumps(fed(selector, drifting([1] * 4))))
    assert len(pickle.dumps(fed(selector, drifting([1] * 20)))) < early + 100
    unbounded = fed(
        clone(selector).set_params(max_history=None), [*drifting([1] * 4), *drifting([1] * 20)]
    )
    np.testing.assert_allclose(
        selector.validation_losses_["ridge@3"], unbounded.validation_losses_["ridge@3"][-20:]
    )


def test_windows_that_hold_the_same_rows_share_a_fit():
    fitted = fed(RetrainingSelector(Ridge(), windows=[1, 2, 9]), drifting([1, 1])).estimators_
    assert fitted["ridge@1"] is not fitted["ridge@2"] is fitted["ridge@9"]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, scipy.sparse.coo_array, list])
def test_every_kind_of_table_gives_the_same_losses(kind):
    selector = RetrainingSelector(KNeighborsRegressor(), windows=[1, 2], random_state=0)
    periods = list(drifting([1, 2, 3]))
    converted = [(kind(X), y.tolist()) for X, y in periods]
    assert_same_losses(fed(clone(selector), converted), fed(selector, periods))


def test_frames_keep_their_names_and_categories():
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]))
    estimators = {
        "line": make_pipeline(encoder, LinearRegression()),
        "trees": HistGradientBoostingRegressor(max_iter=2),
    }
    selector = RetrainingSelector(estimators, windows=[2], random_state=0)
    for towns in ("ab", "bc"):
        X = pd.DataFrame({"town": pd.Categorical(list(towns) * 20), "area": 1.0})
        selector.partial_fit(X, [float(ord(town)) for town in X["town"]])
    assert selector.estimators_["trees@2"].is_categorical_.tolist() == [True, False]
    assert selector.predict(X[:2]) == pytest.approx([ord("b"), ord("c")])
    with pytest.raises(TypeError, match="earlier periods came from pandas"):
        selector.partial_fit(pl.DataFrame({"town": ["a"], "area": [1.0]}), [1.0])


def test_text_reaches_a_vectoriser():
    selector = RetrainingSelector(make_pipeline(CountVectorizer(), MultinomialNB()))
    fed(selector, [(["good film", "bad film"] * 8, ["up", "down"] * 8)] * 2)
    assert selector.predict(["so bad"]).tolist() == ["down"]


def test_estimators_that_work_in_place_spoil_nothing():
    scaling = make_pipeline(StandardScaler(copy=False), Ridge())
    periods = [(X + 50, y) for X, y in drifting([1, 1, 1])]
    both = fed(RetrainingSelector([scaling, Ridge()], random_state=0), periods)
    alone = fed(RetrainingSelector(Ridge(), random_state=0), periods)
    np.testing.assert_allclose(*(each.validation_losses_["ridge@4"] for each in (both, alone)))


def test_classes_may_come_and_go():
    selector = RetrainingSelector(GaussianNB(), windows=[1], loss="log", shuffle=False)
    X = np.random.default_rng(0).normal(size=(40, 1))
    selector.partial_fit(X, ["a", "b"] * 20, classes=["z"]).partial_fit(X, ["b", "c"] * 20)
    probabilities = selector.predict_proba(X[30:])
    assert selector.classes_.tolist() == ["a", "b", "c", "z"]
    assert not probabilities[:, [0, 3]].any()
    losses = selector.validation_losses_["gaussiannb@1"]
    assert losses[10:].mean() == pytest.approx(log_loss(["b", "c"] * 5, probabilities[:, 1:3]))
    assert losses[0] == pytest.approx(-math.log(1e-15))


def test_scores_that_would_not_line_up_with_the_classes_are_refused():
    selector = RetrainingSelector(LogisticRegression(), windows=[1])
    X = np.arange(12.0).reshape(-1, 1)
    fed(selector, [(X, [0, 1] * 6), (X, [1, 2] * 6)])
    with pytest.raises(ValueError, match="lacks some classes"):
        selector.decision_function(X)


def test_named_losses_and_several_targets():
    ((X, y),) = drifting([1])
    pinball = RetrainingSelector(Ridge(), loss="pinball:0.9", shuffle=False).fit(X, y)
    assert pinball.validation_losses_["ridge@1"].mean() == pytest.approx(
        mean_pinball_loss(y[30:], pinball.predict(X[30:]), alpha=0.9)
    )
    targets = np.column_stack([y, y**2])
    several = RetrainingSelector(Ridge(), shuffle=False).fit(X, targets)
    assert several.validation_losses_["ridge@1"].mean() == pytest.approx(
        mean_squared_error(targets[30:], several.predict(X[30:]))
    )


def test_a_candidate_that_fails_sits_out_and_returns():
    selector = RetrainingSelector(LogisticRegression(), windows=[1, 2], shuffle=False)
    X = np.arange(8.0).reshape(-1, 1)
    selector.partial_fit(X, [0, 1] * 4)
    with pytest.warns(FitFailedWarning, match="logisticregression@1 is left out.*class") as caught:
        selector.partial_fit(X, [1] * 8)
    assert caught.pop(FitFailedWarning).filename == __file__
    assert list(selector.estimators_) == [selector.best_name_] == ["logisticregression@2"]
    assert len(selector.partial_fit(X, [0, 1] * 4).estimators_) == 2


def test_a_candidate_cannot_win_by_failing_on_hard_samples():
    class Evasive(Remembering):
        def predict(self, X):
            return np.where(X[:, 0] == 0, 0.0, np.nan)

    y = np.array([0.0, 9.0] * 8)
    selector = RetrainingSelector([Evasive(), DummyRegressor()], windows=[1], shuffle=False)
    with pytest.warns(FitFailedWarning, match="2 of 4 validation losses are NaN"):
        selector.fit(y.reshape(-1, 1), y)
    assert selector.best_name_ == "dummyregressor@1"


def test_a_lone_sample_trains_and_warns():
    with pytest.warns(UserWarning, match="nothing validates"):
        selector = RetrainingSelector(DummyRegressor()).fit([[0]], [7])
    assert selector.predict([[1]]).tolist() == [7]


@pytest.mark.parametrize(
    ("X", "y", "periods", "message"),
    [
        (np.ones((4, 3)), np.ones(4), None, "3 features"),
        (np.ones((4, 2)), np.ones(5), None, "inconsistent numbers of samples"),
        (np.ones((4, 2)), np.ones((4, 2)), None, "unlike the y of earlier periods"),
        (np.ones((4, 2)), [1, 2, np.nan, 4], None, "y contains NaN"),
        (np.full((4, 2), np.nan), np.ones(4), None, "Every candidate failed"),
        (np.ones((0, 2)), [], None, "0 sample"),
        (np.ones((4, 2)), np.ones(4), [1, 2], "expected 4 periods"),
        (np.ones((4, 2)), np.ones(4), [1, 2, np.nan, 3], "missing"),
        (np.ones((4, 2)), np.ones(4), ["a", "b", None, "c"], "missing"),
        (np.ones((2, 2)), np.ones(2), np.array(["2024", "NaT"], "M8[D]"), "missing"),
    ],
)
def test_a_refused_period_changes_nothing(X, y, periods, message):
    first, second = drifting([1, 2])
    selector = RetrainingSelector(Ridge(), random_state=0).fit(*first)
    with pytest.raises(ValueError, match=message):
        selector.partial_fit(X, y, periods=periods)
    assert_same_losses(selector.partial_fit(*second), fed(clone(selector), [first, second]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": []}, "at least one model"),
        ({"estimators": Ridge}, "an object with fit and predict"),
        ({"estimators": [Ridge(), StandardScaler()]}, "an object with fit and predict"),
        ({"estimators": [("a", Ridge()), ("a", Ridge())]}, "two models are named 'a'"),
        ({"estimators": {"loss": Ridge()}}, "name must be text"),
        ({"estimators": [Ridge(), DummyClassifier()]}, "all classifiers or all regressors"),
        ({"windows": []}, "at least one window"),
        ({"windows": 4}, "windows must be a list"),
        ({"windows": [1, 0]}, "a window must be at least 1"),
        ({"validation_size": 1}, "validation_size must lie between"),
        ({"max_history": 0}, "max_history must be at least 1"),
        ({"loss": "mse"}, "unknown loss"),
        ({"loss": mean_squared_error}, "one value for each of the 10 samples"),
        ({"rule": "paper"}, "rule must be"),
    ],
)
def test_bad_options_are_named(options, message):
    selector = RetrainingSelector(**{"estimators": Ridge()} | options)
    with pytest.raises((ValueError, TypeError), match=message):
        fed(selector, drifting([1]))


def test_it_is_what_its_estimators_are():
    assert is_classifier(RetrainingSelector([DecisionTreeClassifier()]))
    assert is_regressor(RetrainingSelector(Remembering()))
    assert not hasattr(
        RetrainingSelector([GaussianNB(), LogisticRegression()]), "decision_function"
    )


def test_a_grid_search_reaches_named_estimators():
    X, y = (np.concatenate(side) for side in zip(*drifting([1] * 4), strict=True))
    selector = RetrainingSelector({"line": DummyRegressor()}, windows=[2], random_state=0)
    search = GridSearchCV(
        selector, {"line": [Ridge()], "line__alpha": [1e6, 0.1]}, cv=TimeSeriesSplit(2)
    ).fit(X, y, periods=np.repeat(range(4), 40))
    assert search.best_estimator_.best_estimator_.alpha == 0.1
    assert search.best_estimator_.n_periods_ == 4


@pytest.mark.parametrize("classes", [[-1, 0, 1], [*"TYF"], ["US", "us", "uk"]])
def test_every_class_is_its_own_in_any_order(classes):
    guesser = DummyClassifier(strategy="constant", constant=classes[0])
    selector = RetrainingSelector(guesser, windows=[None], shuffle=False, validation_size=0.5)
    for order in itertools.permutations(classes):
        [losses] = selector.fit(np.zeros((6, 1)), [*classes, *order]).validation_losses_.values()
        assert losses.tolist() == [each != classes[0] for each in order]
