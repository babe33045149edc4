"""A blend of many series: `segment=`."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest

import stream_assess as sa
from stream_assess._monitors.saving import storage

MODELS = ["a", "b", "c"]
SIZES = np.geomspace(1, 250, 12)
NAMES = [f"shop {index}" for index in range(12)]


def fed(noise, periods=200, blend=None, seed=0):
    """`noise` is each model's, by series or for all, as a share of the series' size."""
    rng, blend = np.random.default_rng(seed), blend or sa.Blend(MODELS, period=12)
    for _ in range(periods):
        errors = rng.normal(size=(12, len(blend.models))) * noise * SIZES[:, None]
        blend.update_many(20 * SIZES, 20 * SIZES[:, None] + errors, segment=NAMES)
    return blend


def weights_of(blend, name):
    return blend.predict_many(np.eye(len(blend.models)), name)


@pytest.mark.parametrize(("level", "horizon"), [(0.9, 1), (0.9, 6), (0.6, 1)])
def test_intervals_cover_each_series_whatever_its_size_tails_and_trend(level, horizon):
    rng, blend = np.random.default_rng(0), sa.Blend(MODELS, period=12, horizon=horizon)
    means = 4 * SIZES * np.exp(np.arange(800)[:, None] * rng.uniform(-0.002, 0.006, 12))
    shocks = rng.standard_t(np.resize([2, 4, 50], 12), means.shape).clip(-20, 20)
    y = rng.poisson(means * np.exp(0.1 * shocks))
    predictions = means[..., None] * np.exp(rng.normal(0, 0.1, (800, 12, 3)))
    bounds = []
    for now in range(800 - horizon):
        blend.update_many(y[now], predictions[now], segment=NAMES)
        due = zip(predictions[now + horizon].tolist(), NAMES, strict=True)
        bounds.append([blend.interval(row, level=level, segment=name) for row, name in due])
    low, high = np.moveaxis(bounds, -1, 0)
    assert ((low <= y[horizon:]) & (y[horizon:] <= high)).mean(axis=0) == pytest.approx(
        [level] * 12, abs=0.05
    )
    assert low.min() >= 0
    assert np.isfinite(high[horizon + 1 :]).all()


def test_only_a_series_that_has_been_negative_goes_below_zero():
    blend = fed(1)
    blend.update_many([-1] * 12, [[0, 1, 2]] * 12, segment=NAMES[0])
    assert blend.interval([0, 0, 0], segment=NAMES[0])[0] < 0
    assert blend.interval([0, 0, 0], segment=NAMES[1])[0] == 0


def test_a_new_series_has_the_overall_weights_and_no_interval_until_it_has_erred():
    blend = fed([1, 2, 3])
    assert weights_of(blend, "new") == pytest.approx(list(blend.weights.values()))
    assert blend.interval([1, 2, 3], segment="new") == (0, math.inf)
    blend.update(1e6, [0.9e6] * 3, segment="new")
    blend.close_period()
    assert 1e5 < blend.interval([0, 0, 0], segment="new")[1] < 1e6


def test_series_that_are_alike_keep_to_the_overall_weights():
    blend = fed([1, 1, 2])
    overall = list(blend.weights.values())
    assert overall == pytest.approx([4 / 9, 4 / 9, 1 / 9], abs=0.04)
    for name in NAMES:  # alone, its 200 samples would leave a standard error of 0.035
        assert weights_of(blend, name) == pytest.approx(overall, abs=0.035)


def test_a_series_departs_and_the_largest_does_not_decide_alone():
    blend = fed([[1, 3, 3]] * 11 + [[3, 3, 1]])
    assert blend.weights["a"] > 0.55
    assert weights_of(blend, NAMES[0])[0] > 0.7
    assert weights_of(blend, NAMES[-1])[2] > 0.7


def test_a_model_that_fails_in_one_series_loses_that_series_alone():
    blend = fed([[1, 1, 1000]] + [[1, 1, 1]] * 11)
    assert weights_of(blend, NAMES[0])[2] < 0.003
    assert weights_of(blend, NAMES[5])[2] > 0.2


def test_a_corrupt_label_is_soon_forgotten():
    blend = fed(1)
    before = blend.interval([0, 0, 0], segment=NAMES[0])[1]
    blend.update_many([1e30, *20 * SIZES[1:]], np.outer(20 * SIZES, [1, 1, 1]), segment=NAMES)
    assert fed(1, 60, blend).interval([0, 0, 0], segment=NAMES[0])[1] < 2 * before


def test_an_absent_model_widens_the_interval_on_the_series_scale():
    blend = fed([1, 3, 3])
    for name, size in zip(NAMES, SIZES, strict=True):
        reach = blend.interval([None, 0, 0], segment=name)[1]
        assert reach == pytest.approx(1.645 * 3 / math.sqrt(2) * size, rel=0.35)


def test_series_may_follow_samples_that_named_none():
    blend = sa.Blend(MODELS, period=12)
    blend.update_many(np.zeros(601), np.random.default_rng(0).normal(0, 1e6, (601, 3)))
    fed([1, 5, 5], 100, blend)
    assert blend.interval([0, 0, 0], segment=NAMES[0])[1] == pytest.approx(1.6, rel=0.5)
    assert weights_of(blend, NAMES[0])[0] > 0.8


def test_models_join_and_leave():
    blend = fed([[1, 3, 3]] * 6 + [[3, 3, 1]] * 6)
    blend.add("d")
    assert weights_of(blend, NAMES[0])[3] == 0
    blend.remove("a")
    assert weights_of(blend, NAMES[-1])[1] > 0.7
    assert weights_of(fed([3, 3, 0.3], 100, blend), NAMES[0])[2] > 0.8


@pytest.mark.parametrize("horizon", [1, 5])
def test_singly_in_bulk_and_saved_are_alike(horizon, tmp_path):
    rng, names = np.random.default_rng(0), ["x", 7, ("y", 1), None, "z"]
    segments = [names[index % (2 + index // 100)] for index in range(400)]
    rows = rng.normal(size=(400, 3))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    bulk, singly = (sa.Blend(MODELS, period=7, horizon=horizon) for _ in range(2))
    bulk.update_many(np.zeros(400), rows, segment=segments)
    for index, (row, name) in enumerate(zip(rows, segments, strict=True)):
        singly.update(0, row, segment=name)
        if index % 90 == 0:
            singly.save(tmp_path / "state")
            singly = pickle.loads(pickle.dumps(sa.Blend.load(tmp_path / "state")))
    for name in names:
        assert singly.interval([1, None, 3], segment=name) == bulk.interval(
            [1, None, 3], segment=name
        )
    rows[0, 0], rows[1, 1], rows[2] = 1e9, np.inf, np.nan
    each = [bulk.predict(row, segment=name) for row, name in zip(rows, segments, strict=True)]
    frame = pd.DataFrame(rows, columns=MODELS)[MODELS[::-1]]
    assert bulk.predict_many(frame, segments) == pytest.approx(each, nan_ok=True)


def test_predict_many_takes_mappings_of_probabilities():
    rows = [{"a": {"x": 1.0}, "b": {"y": 1.0}}, {"a": {"x": 1.0}}]
    assert sa.Blend(["a", "b"]).predict_many(rows) == [{"x": 0.5, "y": 0.5}, {"x": 1.0}]


@pytest.mark.parametrize("rows", [1, 3, 5])
def test_predict_of_a_frame_names_predict_many(rows):
    with pytest.raises(TypeError, match="predict_many"):
        sa.Blend(MODELS).predict(pd.DataFrame(np.ones((rows, 3)), columns=MODELS))


def test_a_refused_sample_leaves_no_series():
    blend = sa.Blend(MODELS)
    before = pickle.dumps(blend)
    with pytest.raises(ValueError, match="weight"):
        blend.update(1, [1, 2, 3], w=-1, segment="x")
    with pytest.raises(ValueError, match="weight"):
        blend.update_many([1], [[1, 2, 3]], w=[-1], segment="x")
    assert pickle.dumps(blend) == before


def test_series_past_the_limit_count_as_none(caplog):
    blend = sa.Blend(["a", "b"], period=None)
    for _ in range(2):
        blend.update_many(np.ones(10_001), np.zeros((10_001, 2)), segment=range(10_001))
        blend.close_period()
    assert "room for only 10000" in caplog.text
    assert blend.interval([0, 0], segment=9_999)[1] < blend.interval([0, 0], segment=10_000)[1]


def test_a_staged_row_of_no_series_is_damage(tmp_path):
    blend = fed(1, 2)
    blend.update(1, [1, 2, 3], segment=NAMES[0])
    contents = blend._contents()
    contents.arrays["numbers"][:] = 13
    storage.write(tmp_path / "state", "blend", lambda: contents, overwrite=False)
    with pytest.raises(ValueError, match="damaged"):
        sa.Blend.load(tmp_path / "state")
