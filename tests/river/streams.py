"""Candidates and streams that the tests of river's wrappers share."""

import numpy as np
from river import base, dummy, evaluate, linear_model, metrics, optim, preprocessing, stats

import stream_assess as sa

EVERYTHING = sa.FixedWindow(100_000)
RECURRING = {
    "weekday": lambda i, rng: {"day": i % 7},
    "shop": lambda i, rng: {"shop": int(rng.integers(3))},
    "distinct": lambda i, rng: {"i": i},
}


class Constant(base.Regressor):
    """Predicts `value`, and raises in the methods named in `broken`."""

    def __init__(self, value=0.0):
        self.value, self.broken, self.lessons = value, set(), []

    def predict_one(self, x):
        if "predict" in self.broken:
            raise RuntimeError("no prediction")
        return self.value

    def learn_one(self, x, y, w=None, t=None):
        if "learn" in self.broken:
            raise RuntimeError("no lesson")
        self.lessons.append((y, w, t))


def followers():
    return {f"ew{a}": dummy.StatisticRegressor(stats.EWMean(a)) for a in (0.01, 0.2, 0.9)}


def linear(rate=0.01):
    return preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(rate))


def walk(n=300, features=lambda i, rng: {"i": i}):
    rng = np.random.default_rng(0)
    return [(features(i, rng), y) for i, y in enumerate(rng.normal(size=n).cumsum().tolist())]


def play(model, samples):
    predictions = []
    for x, y in samples:
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    return predictions


def values(model):
    return [estimate.value for estimate in model.monitor.snapshot().models.values()]


def each_alone(samples, delay):
    """What river's own evaluation says of each candidate."""
    return [
        evaluate.progressive_val_score(samples, model, metrics.MSE(), delay=delay).get()
        for model in followers().values()
    ]


def variable_delay(x, y):
    return 1 + int(abs(y) * 1000) % 40
