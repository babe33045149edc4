import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from stream_assess._scoring.losses import named_loss

REFERENCES = {
    "squared": metrics.mean_squared_error,
    "absolute": metrics.mean_absolute_error,
    "zero-one": metrics.zero_one_loss,
    "log": metrics.log_loss,
    "brier": metrics.brier_score_loss,
    "pinball:0.9": lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9),
}


@pytest.mark.parametrize("spec", REFERENCES)
def test_scalars_and_arrays_agree_with_scikit_learn(spec):
    rng = np.random.default_rng(0)
    labels, predictions = rng.integers(0, 2, 200), rng.random(200)
    if spec == "zero-one":
        predictions = predictions.round()
    loss = pickle.loads(pickle.dumps(named_loss(spec)))
    losses = loss(predictions, labels)
    assert losses.mean() == pytest.approx(REFERENCES[spec](labels, predictions))
    for kind in (int, float, bool, np.float32):
        singly = [loss(p, kind(y)) for p, y in zip(predictions.tolist(), labels, strict=True)]
        assert singly == pytest.approx(losses)


@pytest.mark.parametrize("spec", REFERENCES)
@pytest.mark.parametrize("missing", [None, math.nan, np.float32("nan"), pd.NA])
def test_a_missing_side_gives_nan(spec, missing):
    loss = named_loss(spec)
    assert math.isnan(loss(missing, 1.0))
    assert math.isnan(loss(1.0, missing))
    losses = loss(np.array([missing, 1.0, 1.0]), np.array([1.0, missing, 1.0]))
    np.testing.assert_array_equal(losses, [math.nan, math.nan, 0.0])


def test_class_probabilities():
    shares = {"a": 0.5, "b": 0.3, "c": 0.2}
    assert named_loss("log")(shares, "b") == pytest.approx(-math.log(0.3))
    assert named_loss("log")(shares, "unseen") == pytest.approx(-math.log(1e-15))
    assert named_loss("brier")(shares, "b") == pytest.approx((0.25 + 0.49 + 0.04) / 2)
    assert named_loss("brier")({0: 0.2, 1: 0.8}, 1) == pytest.approx(named_loss("brier")(0.8, 1))
    assert [named_loss("zero-one")(shares, y) for y in "ab"] == [0, 1]
    for spec in ("log", "brier", "zero-one"):
        assert math.isnan(named_loss(spec)({}, "a"))
        assert math.isnan(named_loss(spec)({"a": math.nan}, "a"))
        assert named_loss(spec)({"a": 3.0}, "a") == math.inf


def test_zero_one_compares_text():
    losses = named_loss("zero-one")(np.array(["a", None, "b"]), np.array(["a", "a", "a"]))
    np.testing.assert_array_equal(losses, [0, math.nan, 1])


@pytest.mark.parametrize("spec", ["log", "brier"])
def test_impossible_probabilities_fail_and_impossible_labels_are_refused(spec):
    loss = named_loss(spec)
    assert loss(1.5, 1) == loss(np.array([-0.1]), np.array([0]))[0] == math.inf
    for label in (-1, np.array([1, -1])):
        with pytest.raises(ValueError, match="between 0 and 1, not -1"):
            loss(0.5, label)


@pytest.mark.filterwarnings("error")
def test_overflow_is_a_quiet_infinity():
    squared = named_loss("squared")
    assert squared(1e200, 0) == squared(np.float64(1e200), 0) == math.inf
    assert squared(np.array([1e200]), 0)[0] == math.inf
    assert squared(np.array([200], np.uint8), np.array([250], np.uint8))[0] == 2500


@pytest.mark.parametrize("spec", ["huber", "squared:2", "pinball", "pinball:1", "pinball:x"])
def test_bad_names_are_refused(spec):
    with pytest.raises(ValueError, match="pinball"):
        named_loss(spec)
