import math
import pickle

import numpy as np
import pytest
from river import datasets, evaluate, metrics, time_series

import stream_assess as sa
from stream_assess.river import TournamentForecaster


class Line(time_series.base.Forecaster):
    """Goes on from the last value, by `first` in the first step and by `later` in each other."""

    def __init__(self, first, later):
        self.first, self.later, self.last = first, later, 0.0

    def learn_one(self, y, x=None):
        self.last = y

    def forecast(self, horizon, xs=None):
        return [self.last + self.first + self.later * step for step in range(horizon)]


def airline_models():
    return {
        "flat": time_series.HoltWinters(0.3),
        "seasonal": time_series.HoltWinters(0.3, 0.1, 0.6, seasonality=12, multiplicative=True),
        "walk": time_series.SNARIMAX(p=0, d=1, q=0),
    }


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("run", [time_series.evaluate, evaluate.evaluate])
def test_it_does_nearly_as_well_as_the_best_in_rivers_evaluation(run):
    def error(model):
        data = (({}, y) for _, y in datasets.AirlinePassengers())
        return np.mean(run(data, model, metrics.MAE(), horizon=12).get())

    model = TournamentForecaster(airline_models(), metrics.MAE())
    alone = sorted(map(error, airline_models().values()))
    assert error(model) < (alone[0] + alone[1]) / 2
    assert model.monitor.best == "seasonal"
    assert model.best_model is model.models["seasonal"]


def test_each_value_is_scored_by_the_mean_over_the_forecasts_made_of_it():
    rng, lines = np.random.default_rng(0), {"a": Line(1, 0), "b": Line(0, 2)}
    model, said = TournamentForecaster(lines, loss="absolute", rule=sa.FixedWindow(1)), {}
    for now, y in enumerate(rng.normal(size=200).cumsum()):
        for _ in range(rng.integers(3)):
            model.forecast(horizon := int(rng.integers(1, 6)))
            steps = np.transpose([line.forecast(horizon) for line in lines.values()])
            said |= {(now + step, now): row for step, row in enumerate(steps)}
        made = [row for (time, _), row in said.items() if time == now]
        made = made or [[line.forecast(1)[0] for line in lines.values()]]
        model.learn_one(y)
        found = [model.monitor.estimate(name).value for name in lines]
        assert found == pytest.approx(np.abs(np.subtract(made, y)).mean(axis=0))


@pytest.mark.parametrize(("horizon", "best"), [(1, "near"), (8, "far")])
def test_the_best_depends_on_the_horizon_that_is_asked_for(horizon, best):
    model = TournamentForecaster({"near": Line(1, 0), "far": Line(0.5, 1)})
    for y in range(60):
        model.learn_one(y)
        forecast = model.forecast(horizon)
    assert forecast == model.models[best].forecast(horizon)


def test_a_forecaster_that_is_too_young_or_diverges_is_passed_over():
    young, wild = time_series.HoltWinters(0.3, 0.1, 0.6, seasonality=12), Line(math.nan, 0)
    model = TournamentForecaster({"young": young, "wild": wild, "plain": Line(0, 0)})
    model.learn_one(5)
    assert model.forecast(2) == [5, 5]
    assert list(model.set_aside) == ["young", "wild"]
    for _ in range(20):
        model.learn_one(5)
    assert list(model.set_aside) == ["wild"]


def test_when_all_fail_their_error_comes_through():
    model = TournamentForecaster([time_series.SNARIMAX(p=1, d=0, q=0)])
    with pytest.raises(ValueError, match="length of xs"):
        model.forecast(2, xs=[{}])


def test_forecasters_join_and_leave_while_forecasts_wait():
    model = TournamentForecaster({"a": Line(5, 5), "b": Line(3, 3)}, serve="champion")
    for y in range(80):
        model.learn_one(y)
        model.forecast(4)
        if y == 10:
            model.remove("a")
            model.add("a", Line(1, 1))
    assert model.monitor.best == model.champion == "a"


def test_it_pickles_and_clones():
    model = TournamentForecaster(airline_models(), metrics.RMSE(), period=3, champion="walk")
    for _, y in datasets.AirlinePassengers().take(50):
        model.learn_one(y)
    model.forecast(6)
    twin, clone = pickle.loads(pickle.dumps(model)), model.clone()
    for each in (model, twin):
        for y in range(200, 210):
            each.learn_one(y)
    assert twin.monitor.snapshot() == model.monitor.snapshot()
    assert (clone.monitor.snapshot().samples, clone.champion, clone.period) == (0, "walk", 3)
    assert "seasonal" in repr(clone)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TournamentForecaster([object()]), "must be a model with forecast"),
        (lambda: TournamentForecaster([Line(0, 0)] * 2), "same object"),
        (lambda: TournamentForecaster([Line(0, 0)], metrics.R2()), "r2 is not"),
        (lambda: TournamentForecaster([Line(0, 0)], serve="blend"), "'best' or 'champion'"),
        (lambda: TournamentForecaster([Line(0, 0)]).learn_one(None), "finite number"),
        (lambda: TournamentForecaster([Line(0, 0)]).forecast(-1), "horizon"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_young_forecaster_is_blamed_only_for_a_forecast_that_was_asked_for(caplog):
    model = TournamentForecaster(airline_models())
    for y in range(1, 6):
        model.learn_one(y)
    assert not caplog.text
    model.forecast(2)
    assert "'seasonal' is set aside: forecast raised" in caplog.text
