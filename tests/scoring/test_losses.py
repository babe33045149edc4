import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import stream_assess as sa
from stream_assess import logs

REFERENCES = {
    "squared": metrics.mean_squared_error,
    "absolute": metrics.mean_absolute_error,
    "zero-one": metrics.zero_one_loss,
    "log": metrics.log_loss,
    "brier": metrics.brier_score_loss,
    "pinball:0.9": lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9),
}


def scored(loss, labels, predictions):
    monitor = sa.Monitor(["m"], period=len(labels), rule=sa.FixedWindow(1))
    ledger = pickle.loads(pickle.dumps(sa.Ledger(monitor, loss=loss)))
    for sample, (y, prediction) in enumerate(zip(labels, predictions, strict=True)):
        ledger.record(sample, [prediction])
        ledger.label(sample, y)
    return ledger.monitor.snapshot()


def loss_of(loss, y, prediction):
    return scored(loss, [y], [prediction]).models["m"].value


def unscored_and_failed(loss, y, prediction):
    snapshot = scored(loss, [y], [prediction])
    return snapshot.unscored["m"], snapshot.failed["m"]


@pytest.mark.parametrize("loss", REFERENCES)
def test_samples_and_columns_agree_with_scikit_learn(loss):
    rng = np.random.default_rng(0)
    labels, predictions = rng.integers(0, 2, 50), rng.random(50)
    if loss == "zero-one":
        predictions = predictions.round()
    expected = pytest.approx(REFERENCES[loss](labels, predictions))
    for kind in (int, float, bool, np.float32):
        assert scored(loss, list(map(kind, labels)), predictions).models["m"].value == expected
    frame = pd.DataFrame({"y": labels, "m": predictions})
    [batch] = logs.read(frame, target="y", models="m", loss=loss)
    assert batch.losses.mean() == expected


@pytest.mark.parametrize("loss", REFERENCES)
def test_a_missing_prediction_is_unscored_and_a_missing_label_refused(loss):
    for missing in (None, math.nan, np.float32("nan"), pd.NA):
        assert unscored_and_failed(loss, 1.0, missing) == (1, 0)
        with pytest.raises(ValueError, match="the label is missing"):
            loss_of(loss, missing, 1.0)


def test_class_probabilities():
    shares = {"a": 0.5, "b": 0.3, "c": 0.2}
    assert loss_of("log", "b", shares) == pytest.approx(-math.log(0.3))
    assert loss_of("log", "unseen", shares) == pytest.approx(-math.log(1e-15))
    assert loss_of("brier", "b", shares) == pytest.approx((0.25 + 0.49 + 0.04) / 2)
    assert loss_of("brier", 1, {0: 0.2, 1: 0.8}) == pytest.approx(loss_of("brier", 1, 0.8))
    assert [loss_of("zero-one", y, shares) for y in "ab"] == [0, 1]
    for loss in ("log", "brier", "zero-one"):
        assert unscored_and_failed(loss, "a", {}) == (1, 0)
        assert unscored_and_failed(loss, "a", {"a": math.nan}) == (1, 0)
        assert unscored_and_failed(loss, "a", {"a": 3.0}) == (1, 1)


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_impossible_probabilities_fail_and_impossible_labels_are_refused(loss):
    assert unscored_and_failed(loss, 1, 1.5) == unscored_and_failed(loss, 0, -0.1) == (1, 1)
    with pytest.raises(ValueError, match="between 0 and 1, not 2"):
        loss_of(loss, 2, 0.5)


@pytest.mark.filterwarnings("error")
def test_overflow_is_a_quiet_failure():
    for huge in (1e200, np.float64(1e200)):
        assert unscored_and_failed("squared", 0, huge) == (1, 1)
    assert loss_of("squared", np.uint8(250), np.uint8(200)) == 2500


@pytest.mark.parametrize("loss", ["huber", "squared:2", "pinball", "pinball:1", "pinball:x"])
def test_bad_names_are_refused(loss):
    with pytest.raises(ValueError, match="pinball"):
        sa.Ledger(sa.Monitor(["m"]), loss=loss)
