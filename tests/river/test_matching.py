"""Which predictions a label is scored against."""

import copy
import datetime as dt
import enum
import math
import warnings
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from river import (
    datasets,
    evaluate,
    metrics,
    preprocessing,
    stream,
)

import stream_assess as sa
from stream_assess.river import TournamentRegressor

from .streams import (
    EVERYTHING,
    RECURRING,
    Constant,
    each_alone,
    followers,
    play,
    values,
    variable_delay,
    walk,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Parcel:
    def __init__(self, number):
        self.number, self.itself = number, self


FEATURES = {
    "object": lambda i, rng: {"parcel": Parcel(i)},
    "distinct": lambda i, rng: {"i": i},
    "nan": lambda i, rng: {"i": i, "gap": np.float64("nan")},
    "nested": lambda i, rng: {"text": f"n{i}", "array": np.arange(3), 7: {"tags": {"a"}}},
    "text": lambda i, rng: f"document {i}",
}


@pytest.mark.parametrize("delay", [None, 1, 25, variable_delay])
@pytest.mark.parametrize("features", FEATURES)
def test_it_scores_what_was_predicted_before_the_label(delay, features):
    samples, model = (
        walk(80, FEATURES[features]),
        TournamentRegressor(followers(), rule=EVERYTHING),
    )
    evaluate.progressive_val_score(samples, model, metrics.MAE(), delay=delay)
    assert values(model) == pytest.approx(each_alone(samples, delay))
    assert (model.repredicted, model.pending) == (0, 0)


def test_recurring_features_under_a_delay_do_not_flatter_a_quick_learner():
    samples = walk(features=RECURRING["shop"])
    model = TournamentRegressor(followers(), rule=EVERYTHING)
    evaluate.progressive_val_score(samples, model, metrics.MAE(), delay=25)
    assert values(model) == pytest.approx(each_alone(samples, 25))
    assert values(model)[-1] > 5 * each_alone(samples, None)[-1]


@pytest.mark.parametrize("seed", range(8))
def test_samples_in_bursts_are_matched_by_their_features_as_by_ids(seed):
    rng = np.random.default_rng(seed)
    times, shops = rng.integers(1, 4, 120).cumsum().tolist(), rng.integers(4, size=120).tolist()
    samples = [({"shop": shop}, y) for shop, (_, y) in zip(shops, walk(120), strict=True)]
    model = TournamentRegressor(followers(), rule=sa.FixedWindow(100))
    exact, moments = model.clone(), iter(times)
    with warnings.catch_warnings(action="ignore"):  # the first labels may look prompt by chance
        for i, x, y in stream.simulate_qa(samples, lambda x: next(moments), 30):
            for each, options in (model, {}), (exact, {"sample_id": i}):
                each.predict_one(x, **options) if y is None else each.learn_one(x, y, **options)
    assert values(model) == pytest.approx(values(exact))
    assert (model.repredicted, model.pending) == (0, 0)


@pytest.mark.parametrize(("features", "delay"), [(RECURRING["weekday"], 8), (lambda *_: {}, 25)])
def test_late_labels_that_cannot_be_told_from_prompt_ones_are_warned_of(features, delay):
    model = TournamentRegressor(followers())
    with pytest.warns(UserWarning, match="older one.*sample_id=") as caught:
        evaluate.progressive_val_score(walk(60, features), model, metrics.MAE(), delay=delay)
    assert (len(caught), model.repredicted, model.pending) == (1, 0, 0)


def test_idle_calls_in_a_prompt_loop_do_not_pile_up():
    model = TournamentRegressor(followers())
    with pytest.warns(UserWarning, match="older one") as caught:  # noqa: PT031
        for x, y in walk(100, RECURRING["weekday"]):
            play(model, [(x, y)])
            model.predict_one(x)
    assert (model.pending, len(caught)) == (7, 1)


def test_a_prediction_that_has_expired_is_not_matched():
    candidate = Constant()
    model = TournamentRegressor([candidate], max_age=25)
    for t in range(0, 60, 10):
        candidate.value = float(t)
        model.predict_one({"shop": t % 20}, t=t)
    model.learn_one({"shop": 0}, 0)
    assert (values(model), model.expired, model.pending) == ([40**2], 3, 2)


def test_ids_match_where_features_cannot():
    samples = walk(features=lambda i, rng: {"same": 1.0})
    model = TournamentRegressor(followers(), rule=EVERYTHING)
    with_ids = [(x, y, {"sample_id": i}) for i, (x, y) in enumerate(samples)]
    pipeline = preprocessing.StandardScaler() | model
    evaluate.progressive_val_score(with_ids, pipeline, metrics.MAE(), delay=variable_delay)
    assert values(model) == pytest.approx(each_alone(samples, variable_delay))


def test_an_upstream_scaler_is_counted_and_warned_of_once():
    model = TournamentRegressor(followers(), max_pending=20)
    samples = walk(100, lambda i, rng: {"x": rng.random()})
    with pytest.warns(UserWarning, match="sample_id=") as caught:
        play(preprocessing.StandardScaler() | model, samples)
    assert (len(caught), model.pending, model.monitor.snapshot().samples) == (1, 20, 100)
    assert model.repredicted >= 99


def test_training_alone_scores_each_sample_before_learning_it():
    model = TournamentRegressor(followers(), rule=EVERYTHING)
    for x, y in walk():
        model.learn_one(x, y)
    assert values(model) == pytest.approx(each_alone(walk(), None))


@pytest.mark.parametrize("options", [{}, {"sample_id": "x"}])
def test_predict_then_retrain_then_label(options):
    candidate = Constant(1.0)
    model = TournamentRegressor([candidate])
    x = {"a": 1, "b": 2.0}
    model.predict_one(x, **options)
    candidate.value, x["a"] = 50.0, "reused"
    model.predict_one(x)
    model.learn_one({"b": 2, "a": np.int64(1)}, 1, **options)
    assert values(model) == [0]


@pytest.mark.parametrize(
    ("extra", "delay", "shops"),
    [
        *[(extra, delay, 10**9) for extra in ("twice", "before", "after") for delay in (None, 25)],
        *[(extra, None, 3) for extra in ("twice", "before", "after", "other")],
        ("twice", 25, 3),
        ("twice", None, 1),
    ],
)
def test_extra_predictions_change_no_estimate(extra, delay, shops):
    samples = walk(150, lambda i, rng: {"shop": int(rng.integers(shops))})
    model = TournamentRegressor(followers(), rule=EVERYTHING)
    if shops == 3 and extra in ("after", "other"):
        warnings.filterwarnings("ignore", "a label matched both")
    for i, x, y in stream.simulate_qa(samples, None, delay):
        if y is None or extra == "before":
            model.predict_one(x)
        if y is None and extra in ("twice", "other"):
            model.predict_one(x if extra == "twice" else {"shop": i % shops})
        if y is not None:
            model.learn_one(x, y)
            if extra == "after":
                model.predict_one(x)
    assert values(model) == pytest.approx(each_alone(samples, delay))


@pytest.mark.parametrize(
    ("extra", "trained", "options"),
    [(7, 0, {}), (14, 5, {"max_age": "1d"}), (100, 0, {}), (100, 5, {})],
)
@pytest.mark.parametrize("features", RECURRING)
def test_predictions_before_a_prompt_loop_change_no_estimate(features, extra, trained, options):
    samples = walk(100, RECURRING[features])
    model = TournamentRegressor(followers(), rule=EVERYTHING, **options)
    for x, y in samples[:trained]:
        model.learn_one(x, y)
    plain = copy.deepcopy(model)
    for x, _ in samples[:extra]:
        model.predict_one(x)
    with pytest.warns(UserWarning, match="older one.*sample_id=") as caught:
        assert play(model, samples) == play(plain, samples)
    assert model.monitor.snapshot() == plain.monitor.snapshot()
    assert [warning.filename for warning in caught] == [play.__code__.co_filename]


def test_a_prompt_loop_after_late_labels_leaves_old_predictions_behind():
    samples = walk(features=RECURRING["weekday"])
    model = TournamentRegressor(followers(), rule=sa.FixedWindow(270))
    plain = model.clone()
    for x, _ in samples[:14]:
        model.predict_one(x)
    for x, y in samples[:3]:
        model.learn_one(x, y)
    with pytest.warns(UserWarning, match="older one"):
        play(model, samples[3:])
    play(plain, samples)
    assert values(model) == pytest.approx(values(plain))


@pytest.mark.parametrize("delay", [2, 6, 7, 9, 14, 48])
def test_late_labels_of_features_that_cycle(delay):
    samples = walk(features=RECURRING["weekday"])
    model = TournamentRegressor(followers(), rule=EVERYTHING)
    evaluate.progressive_val_score(samples, model, metrics.MAE(), delay=delay)
    assert values(model) == pytest.approx(each_alone(samples, delay))


@pytest.mark.parametrize("delay", [24, 48, 72])
def test_gaps_that_put_features_in_step_with_the_delay_for_a_while(delay):
    samples = [({"hour": x["Time"].hour}, y) for x, y in datasets.WaterFlow()]
    model = TournamentRegressor(followers(), rule=EVERYTHING)
    evaluate.progressive_val_score(samples, model, metrics.MAE(), delay=delay)
    assert values(model) == pytest.approx(each_alone(samples, delay))


def test_late_labels_that_look_prompt_at_first_are_matched_exactly_afterwards():
    samples = walk(features=lambda i, rng: {"day": i % 7 if i < 11 else int(rng.integers(7, 9))})
    model = TournamentRegressor(followers(), rule=sa.FixedWindow(296))
    exact = model.clone()
    with pytest.warns(UserWarning, match="older one"):
        evaluate.progressive_val_score(samples, model, metrics.MAE(), delay=8)
    with_ids = [(x, y, {"sample_id": i}) for i, (x, y) in enumerate(samples)]
    evaluate.progressive_val_score(with_ids, exact, metrics.MAE(), delay=8)
    assert values(model) == pytest.approx(values(exact))
    assert (model.repredicted, model.pending) == (0, 0)


def test_repeated_and_unknown_ids_are_counted_but_not_scored():
    model = TournamentRegressor([Constant(1.0)])
    for i in [*range(10), 0]:
        model.predict_one({}, sample_id=i)
    for i in (0, 1, 2, 2, 99):
        model.learn_one({}, 1, sample_id=i)
    assert (model.pending, model.expired, model.repeated, model.unknown) == (7, 0, 1, 1)
    assert not hasattr(model, "ledger")
    assert model.monitor.snapshot().samples == 3


NOON = dt.datetime(2020, 1, 1, 12, tzinfo=dt.UTC)
Colour = enum.StrEnum("Colour", ["red"])

# The members of each row are equal, and differ from those of every other row.
ALIKE = [
    [0, 0.0, -0.0, False, np.float32(-0.0), Decimal("-0"), 0j],
    [1, 1.0, True, np.True_, np.int8(1), Decimal("1.00"), Fraction(1)],
    [0.1],
    [Decimal("0.1"), Fraction(1, 10)],
    [2**53, float(2**53), np.int64(2**53)],
    [2**53 + 1, np.int64(2**53 + 1), np.uint64(2**53 + 1), Decimal(2**53 + 1)],
    [-(2**53) - 1],
    [-(2**53)],
    [2**70, float(2**70)],
    [10**400, Decimal("1e400")],
    [math.inf, Decimal("inf")],
    [math.nan, -math.nan, np.float32("nan")],  # or a sample with a gap could never match
    [1j],
    ["1"],
    ["red", np.str_("red"), Colour.red],
    [None],
    [frozenset([0, 8, "a"]), frozenset(["a", 8, 0])],  # which iterate in other orders
    [NOON, NOON.astimezone(dt.timezone(dt.timedelta(hours=9))), pd.Timestamp(NOON)],
    [NOON.replace(tzinfo=None), pd.Timestamp("2020-01-01 12:00")],
    [pd.Timestamp(NOON) + pd.Timedelta(1)],
    [NOON.isoformat()],
]


@pytest.mark.parametrize(
    "features",
    [
        lambda value: {"v": value, "n": 2},
        lambda value: {"v": value, "text": "a"},
        lambda value: {"v": [value, {"inner": value}]},
    ],
)
def test_features_match_if_and_only_if_they_are_equal(features):
    candidate = Constant()
    model = TournamentRegressor([candidate], rule=EVERYTHING)
    for number, row in enumerate(ALIKE):
        candidate.value = float(number)
        for t, value in enumerate(row):  # at different times, so that each waits by itself
            model.predict_one(features(value), t=t)
    for number, row in reversed(list(enumerate(ALIKE))):
        for t in range(len(row)):
            model.learn_one(features(row[t]), number)
        model.predict_one(features(row[0]))
        model.learn_one(features(row[-1]), candidate.value)
    assert (values(model), model.pending, model.repredicted) == ([0], 0, 0)


def test_labels_out_of_order_find_large_ids():
    candidate = Constant()
    model = TournamentRegressor([candidate])
    for i in range(4):
        candidate.value = float(i)
        model.predict_one({"id": 2**60 + i, "z": 0.0})
    for i in (2, 0, 3, 1):
        model.learn_one({"id": 2**60 + i, "z": -0.0}, i)
    assert (model.monitor.estimate(0).value, model.pending, model.repredicted) == (0, 0, 0)
