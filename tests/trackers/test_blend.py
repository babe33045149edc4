import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import stream_assess as sa


def weights_of(blend):
    weights = np.array(list(blend.weights.values()))
    assert (weights >= 0).all()
    assert weights.sum() == pytest.approx(1)
    return weights


def served(y, predictions, **options):
    """What a blend predicted for each sample, and the blend."""
    blend, said = sa.Blend(range(predictions.shape[1]), **options), []
    for label, row in zip(np.broadcast_to(y, len(predictions)), predictions.tolist(), strict=True):
        said.append(blend.predict(row))
        blend.update(label, row)
    return np.array(said), blend


def naive_weights(periods, horizon):
    """The method as the manual states it, for full data with nothing wild."""
    spans, models = np.array([2, 6, 18, 54, 162, 486, 1458, np.inf]), periods[0].shape[1]
    made, scales, squares, regrets = [], [], [], [np.zeros(len(spans))]
    for now, errors in enumerate(periods):
        due = made[-min(horizon, now)] if now and horizon <= 2 * now else None
        served = (due or made[-1])[1] if made else np.full(models, 1 / models)
        least, square = (errors**2).mean(axis=0).min(), np.mean((errors @ served) ** 2)
        squares.append(square if now else min(square, least))
        usual = np.average(squares, weights=0.98 ** np.arange(now, -1, -1))
        scales.append(max(usual, least / 100) ** -0.5)
        if due:
            regrets.append(scales[-1] * (errors @ served) @ (errors @ (served - due[0]).T))
        rows, sizes = np.vstack(periods[: now + 1]), [len(each) for each in periods[: now + 1]]
        fits = []
        for span in spans:
            w = np.repeat(np.array(scales) * (1 - 1 / span) ** np.arange(now, -1, -1), sizes)
            gram = rows.T @ (rows * w[:, None])
            gram += np.diag(np.diag(gram)) * 0.7 * horizon**0.5 * (w @ w) / w.sum() ** 2
            root = np.linalg.cholesky(gram)
            fit = nnls(root.T, np.linalg.solve(root, np.ones(models)))[0]
            fits.append(fit / fit.sum())
        regret = np.round(np.sum(regrets, axis=0), 12).clip(0)
        says = regret / (np.square(regrets).sum(axis=0) + 1e-290)
        made.append((np.array(fits), np.average(fits, 0, says if says.any() else None)))
        yield made[-1][1]


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_weights_are_those_of_a_naive_reference_after_every_period(seed, horizon):
    rng, models = np.random.default_rng(seed), 2 + 2 * seed
    mixing = rng.normal(size=(2, models, models)) + 1
    periods = [rng.normal(size=(rng.integers(2, 9), models)) @ mixing[p // 31] for p in range(60)]
    blend = sa.Blend(range(models), period=None, horizon=horizon)
    for errors, expected in zip(periods, naive_weights(periods, horizon), strict=True):
        y = rng.normal(size=len(errors)) * 100
        blend.update_many(y, errors + y[:, None])
        blend.close_period()
        assert weights_of(blend) == pytest.approx(expected, abs=1e-5)


def test_independent_errors_are_weighed_by_their_precision():
    errors = np.random.default_rng(0).normal(size=(20_000, 3)) * [1, 2, 4]
    assert weights_of(served(0, errors)[1]) == pytest.approx(np.array([16, 4, 1]) / 21, abs=0.03)


def test_it_follows_a_change_of_leader():
    errors = np.random.default_rng(1).normal(size=(4000, 2)) * np.repeat([[1, 5], [5, 1]], 2000, 0)
    assert np.mean(served(0, errors)[0][2100:] ** 2) < 1.1


def test_rare_blunders_count_in_full():
    rng = np.random.default_rng(2)
    errors = rng.normal(size=(8000, 3)) * [0.5, 1, 1]
    errors[:, 0] += 30 * (rng.random(8000) < 0.01)
    assert np.mean(served(0, errors)[0] ** 2) < 0.7


def test_rare_events_are_not_taken_for_outliers():
    rng = np.random.default_rng(3)
    chance = 1 / (1 + np.exp(6 - 1.5 * rng.normal(size=30_000)))
    blend = sa.Blend(["true", "never"], period=50)
    blend.update_many(rng.random(30_000) < chance, {"true": chance, "never": 0 * chance})
    assert blend.weights["true"] > 0.6


def test_identical_models_share_alike():
    errors = np.random.default_rng(4).normal(size=(500, 2)) * [1, 3]
    weights = weights_of(served(0, errors[:, [0, 0, 1]])[1])
    assert weights[0] == pytest.approx(weights[1])
    assert weights[2] < 0.25


def test_an_exact_model_takes_all_until_it_fails():
    errors = np.random.default_rng(5).normal(size=(900, 3)) * [3, 1, 1]
    errors[:600, 0] = 0
    said, _ = served(7, 7 + errors)
    assert said[5:600] == pytest.approx(7)
    assert np.mean((said[700:] - 7) ** 2) < 0.8


@pytest.mark.parametrize("scale", [1e-60, 1e-6, 1e6, 1e60])
def test_the_unit_does_not_matter(scale):
    errors = np.random.default_rng(6).normal(size=(300, 3)) * [1, 2, 3]
    plain, scaled = (weights_of(served(5 * k, k * (5 + errors))[1]) for k in (1, scale))
    assert scaled == pytest.approx(plain, abs=1e-6)


def test_constant_labels_that_all_predict():
    said, blend = served(2.0, np.full((300, 3), 2.0))
    assert said == pytest.approx(2)
    assert weights_of(blend) == pytest.approx(1 / 3)
    assert blend.interval([2, 2, 2]) == pytest.approx((2, 2))


@pytest.mark.parametrize("wild", [1e4, 1e50, 1e200, math.inf, math.nan])
def test_a_model_that_diverges_loses_its_weight_and_can_earn_it_back(wild):
    errors = np.random.default_rng(7).normal(size=(2500, 3)) * [0.5, 1, 1]
    errors[500:1000, 0] = wild
    said, blend = served(0, errors)
    assert np.mean(said[501:1000] ** 2) < 0.7
    assert weights_of(blend)[0] > 0.4
    assert served(0, errors[:600])[1].predict([wild, 1.0, 1.0]) == 1


def test_one_corrupt_label_does_no_lasting_harm():
    errors, y = np.random.default_rng(8).normal(size=(3000, 2)) * [1, 6], np.zeros(3000)
    y[1000] = 1e30
    said, blend = served(y, errors)
    assert np.mean(said[1100:] ** 2) < 1.2
    assert np.ptp(blend.interval([0, 0])) == pytest.approx(2 * 1.645, rel=0.15)


@pytest.mark.parametrize(("spread", "most"), [(0.3, 0.5), (10, 0.65)])
def test_a_model_that_skips_most_samples_is_judged_on_the_rest(spread, most):
    rng = np.random.default_rng(9)
    errors = rng.normal(size=(8000, 3)) * [spread, 1, 1]
    errors[rng.random(8000) < 0.8, 0] = math.nan
    assert np.mean(served(0, errors)[0][500:] ** 2) < most


def test_an_absent_models_weight_is_shared_among_the_rest():
    _, blend = served(0, np.random.default_rng(10).normal(size=(2000, 3)) * [1, 1.5, 2])
    _, b, c = blend.weights.values()
    expected = pytest.approx((10 * b + 20 * c) / (b + c))
    for absent in (None, math.nan, math.inf):
        assert blend.predict([absent, 10, 20]) == expected
    assert blend.predict({2: 20, 1: 10}) == blend.predict(np.array([np.nan, 10, 20])) == expected
    assert math.isnan(blend.predict({}))


def test_where_only_models_without_weight_are_present_the_better_has_the_say():
    _, blend = served(0, np.random.default_rng(11).normal(size=(500, 1)) * [0.1, 1, 5])
    assert weights_of(blend).tolist() == [1, 0, 0]
    assert blend.predict([None, 0.0, 1.0]) < 0.01


def test_models_join_and_leave():
    rng, blend = np.random.default_rng(12), sa.Blend(["a", "b"], period=5)
    blend.update_many(np.zeros(5003), rng.normal(size=(5003, 2)))
    before = dict(blend.weights)
    blend.add("new")
    assert blend.weights == pytest.approx(before | {"new": 0}, abs=1e-6)
    blend.update_many(np.zeros(300), rng.normal(size=(300, 3)) * [1, 1, 0.2])
    assert blend.weights["new"] > 0.8
    blend.remove("new")
    assert blend.models == ("a", "b")
    assert weights_of(blend) == pytest.approx([0.5, 0.5], abs=0.2)


def test_mappings_of_two_classes_give_the_weights_of_their_probabilities():
    rng = np.random.default_rng(13)
    chances = rng.random((400, 3))
    y = rng.random(400) < chances[:, :2].mean(axis=1)
    numbers, mappings = sa.Blend(range(3)), sa.Blend(range(3))
    numbers.update_many(y, chances)
    rows = [[{"no": 1 - p, "yes": p} for p in row] for row in chances.tolist()]
    mappings.update_many(np.where(y, "yes", "no")[:-1], rows[:-1])
    mappings.update("yes" if y[-1] else "no", rows[-1])
    assert weights_of(mappings) == pytest.approx(weights_of(numbers))
    share = numbers.predict(chances[0])
    assert mappings.predict(rows[0]) == pytest.approx({"no": 1 - share, "yes": share})


def test_a_weight_counts_a_sample_more_or_not_at_all():
    errors = np.random.default_rng(14).normal(size=(4000, 2)) * np.tile([[1, 9], [9, 1]], (2000, 1))
    for weights, leader in ([1, 0], "a"), ([1, 50], "b"):
        blend = sa.Blend(["a", "b"], period=10)
        blend.update_many(np.zeros(4000), errors, w=np.tile(weights, 2000))
        assert blend.weights[leader] > 0.9


@pytest.mark.parametrize("level", [0.5, 0.9, 0.98])
@pytest.mark.parametrize("horizon", [1, 4, 20])
def test_intervals_hold_under_drift_and_late_labels(level, horizon):
    rng, steps = np.random.default_rng(15), np.arange(5000)
    lasting = pd.DataFrame(rng.normal(size=(5000, 3))).ewm(alpha=0.3).mean().to_numpy()
    rows = (lasting * (2 + np.sin(steps / 200))[:, None] * [1, 1, 2]).tolist()
    blend, missed = sa.Blend(range(3), horizon=horizon), []
    for step, row in enumerate(rows):
        if step >= horizon:
            blend.update(0.0, rows[step - horizon])
        low, high = blend.interval(row, level=level)
        missed.append(not low <= 0 <= high)
    assert np.mean(missed) == pytest.approx(1 - level, abs=0.06 * math.sqrt(level * (1 - level)))


def test_an_interval_is_infinite_until_there_are_errors_enough():
    blend = sa.Blend(["a"])
    for error in range(9):
        assert blend.interval([5.0]) == (-math.inf, math.inf)
        blend.update(0, error)
    assert 5 < blend.interval([0.0])[1] < 20
    assert blend.interval([0.0], level=0.95)[1] == math.inf


def test_timed_periods_frames_and_single_rows_agree():
    frame = pd.DataFrame(np.random.default_rng(16).normal(size=(700, 2)), columns=["b", "a"])
    frame.index = pd.date_range("2024-03-25", periods=700, freq="37min", tz="UTC")
    bulk, single = (sa.Blend(["a", "b"], period="1d", timezone="Europe/Paris") for _ in "12")
    bulk.update_many(frame.a * 0.3, frame)
    for _, row in frame.iterrows():
        single.update(row.a * 0.3, row)
    assert single.weights == bulk.weights
    assert bulk.weights["a"] > 0.55


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda b: b.update(None, [1.0, 2.0]), ValueError, "label must be a finite number"),
        (lambda b: b.update(1e200, [1.0, 2.0]), ValueError, "label must lie within"),
        (lambda b: b.update("yes", [0.1, 0.2]), TypeError, "label must be a number, not 'yes'"),
        (lambda b: b.update(1.0, [1.0]), ValueError, "expected 2 predictions"),
        (lambda b: b.update(1.0, {"c": 1.0}), KeyError, "'c'"),
        (lambda b: b.update(1.0, [1.0, 2.0], w=-1), ValueError, "weight"),
        (lambda b: b.update(1, [0.5, {1: 0.5}]), TypeError, "all be numbers"),
        (lambda b: b.update_many([1, None], [[1, 2], [3, 4]]), ValueError, "row 1"),
        (lambda b: b.update_many([1], [[1, 2], [3, 4]]), ValueError, "1 labels"),
        (lambda b: b.predict([1.0, 2.0, 3.0]), ValueError, "expected 2 predictions"),
        (lambda b: b.predict([1.0, "x"]), TypeError, "prediction of 'b'"),
        (lambda b: b.interval([1.0, 2.0], level=90), ValueError, "level must lie between"),
        (lambda b: b.interval([{1: 0.5}, {1: 0.2}]), TypeError, "needs numbers"),
        (lambda b: sa.Blend(range(257)), ValueError, "at most 256 models"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, error, message):
    blend = sa.Blend(["a", "b"])
    with pytest.raises(error, match=message):
        call(blend)
    assert repr(blend) == "Blend('a': 0.5, 'b': 0.5)"


def test_an_interval_holds_when_the_best_model_is_absent():
    rng = np.random.default_rng(0)
    _, blend = served(0.0, rng.normal(size=(2000, 2)) * [1, 10])
    low, high = blend.interval([None, 0.0])
    assert high == -low == pytest.approx(16.4, rel=0.2)
    assert blend.interval([0.0, None])[1] == pytest.approx(1.64, rel=0.2)
    assert np.isnan(blend.interval([None, None])).all()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_under_split_traffic_the_better_model_leads(share):
    rng = np.random.default_rng(0)
    predictions = rng.normal(size=(4000, 2)) * [1, 3]
    predictions[np.arange(4000), (rng.random(4000) < share).astype(int)] = np.nan
    assert weights_of(served(0.0, predictions)[1])[0] == pytest.approx(0.9, abs=0.12)


def test_models_that_are_all_exact_are_inside_their_interval():
    blend = sa.Blend(range(3))
    for y in np.random.default_rng(0).normal(size=200).tolist():
        low, high = blend.interval([y] * 3)
        assert low <= blend.predict([y] * 3) == y <= high
        blend.update(y, [y] * 3)


def test_a_prediction_out_of_range_is_absent_even_if_the_average_is_not():
    assert sa.Blend(["a", "b"]).predict([1.0, 1.5e100]) == 1.0


def test_a_model_that_was_never_scored_has_no_interval_of_its_own():
    _, blend = served(0.0, np.random.default_rng(0).normal(size=(200, 2)))
    blend.add("new")
    assert blend.interval({"new": 0.0}) == (-math.inf, math.inf)
    assert blend.interval({0: 0.0, "new": 0.0})[1] < 3


@pytest.mark.parametrize("models", [2, 3, 12])
@pytest.mark.parametrize("wild", [1e3, -1e12])
def test_a_wild_prediction_is_not_served_but_a_change_that_all_follow_is(models, wild):
    random, blend = np.random.default_rng(0), sa.Blend(range(models))
    y = random.normal(50, 10, 2000)
    predictions = random.normal(y[:, None], np.arange(1, models + 1), (2000, models))
    y[500] = 1e30  # a corrupt label makes nothing plausible
    blend.update_many(y, predictions)
    row = [wild, *[50.0] * (models - 1)]
    assert blend.predict(row) == 50
    assert blend.interval(row) == blend.interval([None, *row[1:]])
    followed = wild * random.uniform(1, 2, models)
    assert blend.predict(followed) == pytest.approx(followed @ weights_of(blend))


def test_wild_predictions_cost_a_report_nothing_and_do_not_widen_intervals():
    random = np.random.default_rng(0)
    y = random.normal(50, 10, 3000)
    predictions = random.normal(y[:, None], 2, (3000, 2))
    predictions[100::30, 1] = 1e12
    said, blend = served(y, predictions)
    assert np.abs(said - y).max() < 12
    assert blend.interval([50, 50], level=0.99)[1] < 60
    frame = pd.DataFrame({"y": y, "a": predictions[:, 0], "b": predictions[:, 1]})
    cost = sa.report(frame, target="y", blend=True, period=1).to_dict()["following"]["blend"][
        "loss"
    ]
    assert cost == pytest.approx(np.mean((said - y)[1:] ** 2))
