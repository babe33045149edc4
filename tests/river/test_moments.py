import datetime as dt
import math
import pickle
import time

import pandas as pd
import pytest
from river import compose, evaluate, metrics

import stream_assess as sa
from stream_assess.river import AdaptiveMean, AdaptiveMetric, TournamentRegressor

from .streams import Constant, play, walk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SAMPLES = walk(120, lambda i, rng: {"at": dt.datetime(2020, 1, 1) + dt.timedelta(hours=i)})


def daily(**options):
    models = {"a": Constant(0.0), "b": Constant(3.0)}
    return TournamentRegressor(models, period="1d", horizon=1, **options)


def expected():
    monitor = sa.Monitor(["a", "b"], period="1d", incumbent=False)
    for x, y in SAMPLES:
        monitor.update([y * y, (y - 3) * (y - 3)], t=x["at"])
    return monitor.snapshot()


@pytest.mark.parametrize("delay", [None, dt.timedelta(hours=30)])
@pytest.mark.parametrize("moment", ["at", lambda x: x["at"]])
def test_periods_close_by_each_samples_moment(moment, delay):
    model = daily(moment=moment).clone()
    evaluate.progressive_val_score(SAMPLES, model, metrics.MAE(), moment=moment, delay=delay)
    assert model.monitor.snapshot() == expected()
    assert {t for *_, t in model["a"].lessons} == {None}


def test_a_candidate_that_predicts_again_is_not_handed_the_moment():
    class Timed(Constant):
        def predict_one(self, x, t=None):
            return self.value if t is None else math.nan

    model = TournamentRegressor([Timed(1.0)], moment="at")
    model.learn_one(SAMPLES[0][0], 3.0)
    assert (model.repredicted, model.monitor.estimate(0).value) == (1, 4)


def test_mini_batches_have_moments_and_a_bad_one_refuses_them_whole():
    model = pickle.loads(pickle.dumps(daily(moment="at")))
    X, y = pd.DataFrame([x for x, _ in SAMPLES]), [y for _, y in SAMPLES]
    with pytest.raises(ValueError, match="missing"):
        model.learn_many(X.shift(-1), y)
    model.predict_many(X)
    model.learn_many(X, y)
    assert model.monitor.snapshot() == expected()


def test_a_moment_that_cannot_be_read_is_named():
    with pytest.raises(ValueError, match=r"'at' is not among the features.*inside the candidates"):
        play(compose.Discard("at") | daily(moment="at"), SAMPLES)
    with pytest.raises(TypeError, match="moment must be"):
        daily(moment=SAMPLES[0][0]["at"])


def test_without_a_moment_there_is_one_warning_and_now_can_be_asked_for():
    with pytest.warns(UserWarning, match="the same moment=") as caught:
        play(daily(), SAMPLES)
    assert [warning.filename for warning in caught] == [play.__code__.co_filename]
    live = daily(moment=lambda x: time.time())
    play(live, SAMPLES)
    assert (live.pending, live.repredicted) == (0, 0)


def test_a_metric_or_a_mean_with_no_times_warns_once():
    metric, mean = AdaptiveMetric(metrics.MAE(), period="1d"), AdaptiveMean(period="1d")
    with pytest.warns(UserWarning, match="Pass t=") as caught:  # noqa: PT031
        evaluate.progressive_val_score(SAMPLES, Constant(), metric, moment="at")
        mean.update(1)
        mean.update(2)
    assert len(caught) == 2
