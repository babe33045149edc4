"""River's wrappers caught in states that the fixtures in tests/data do not hold.

`python -m tests.river.released` wrote format5.zip with the last release that pickled attributes.
What it holds never changes.
"""

import json
import pickle
import zipfile
from pathlib import Path

import pandas as pd
from river import metrics

import stream_assess as sa
from stream_assess import river
from tests.released.subjects import Column, Drift, Subject, counts, sample, say_serving

ARCHIVE = Path(__file__).with_name("format5.zip")
SAVED, TOTAL = 43, 120


class Follower:
    """A learner whose pickle no release of river can change."""

    def __init__(self, rate):
        self.rate, self.level = rate, 0.0

    def predict_one(self, x):
        return self.level

    def learn_one(self, x, y):
        self.level += self.rate * (y - self.level)


class Doubled(metrics.MAE):
    def update(self, y_true, y_pred, w=1.0):
        super().update(2 * y_true, 2 * y_pred, w)


class Annotated(river.TournamentRegressor):
    pass


def followers(kind=river.TournamentRegressor, **options):
    return kind(
        {"slow": Follower(0.01), "quick": Follower(0.5)}, rule=sa.FixedWindow(99), **options
    )


def late(delay, features=lambda i: {"i": i}, ask=lambda model, x: model.predict_one(x)):
    def feed(model, i):
        if i >= delay:
            model.learn_one(features(i - delay), (i - delay) / 10 + sample(i - delay)[1])
        ask(model, features(i))

    return feed


def twice(model, x):
    model.predict_one(x)
    model.predict_one(x)


def interval_first(model, x):
    model.predict_interval_one(x)
    model.predict_one(x)


def feed_batches(model, i):
    """As through a pipeline, whose scaler has moved on by the time the labels come."""

    def batch(number, shift):
        index = [3 * number + row for row in range(3)]
        return pd.DataFrame({"x": [each + shift for each in index]}, index)

    if i >= 2:
        X = batch(i - 2, 0.5)
        model.learn_many(X, X["x"], sample_id=X.index)
    model.predict_many(batch(i, 0.0))


def annotated():
    model = Annotated([Column(0), Column(1), Column(9)], Doubled(), period=None, serve="blend")
    model.note = "mine"
    model.append(Column(0))
    model.remove(3)
    return model


def feed_annotated(model, i):
    late(2, lambda i: dict(enumerate(sample(i)[2][:2])))(model, i)
    if i % 10 == 0:
        model.monitor.close_period()


def say_annotated(model):
    clone = model.clone(include_attributes=True)
    clone.append(Column(0))
    own = {"note": model.note, "aside": list(model.set_aside), "names": list(clone.candidates)}
    return counts(model) | own | {"weights": dict(model.weights)}


def feed_forecaster(model, i):
    model.learn_one(i + sample(i)[1])
    model.forecast(1 + i % 6)
    if i == SAVED - 2:
        model.remove(0)
        model.add(0, Drift(0.9))


def say_served(model):
    return counts(model) | {"served": model.best_model.rate}


def labelled():
    return (river.AdaptiveMetric(Doubled(), period=50) + river.AdaptiveMetric(Doubled()))[0]


SUBJECTS = {
    "cold start": Subject(followers, late(30), say_served),
    "recurring": Subject(followers, late(9, lambda i: {"shop": i * i % 5}), say_served),
    "asked twice": Subject(followers, late(9, lambda i: {"shop": i % 5}, twice), say_served),
    "interval": Subject(followers, late(4, ask=interval_first), say_serving),
    "moments": Subject(lambda: followers(period="10s", moment="i"), late(4), say_served),
    "batches": Subject(followers, feed_batches, say_served),
    "subclass": Subject(annotated, feed_annotated, say_annotated),
    "forecaster": Subject(
        lambda: river.TournamentForecaster([Drift(0), Drift(2)], metrics.MAE(), horizon=1),
        feed_forecaster,
        lambda model: model.monitor.snapshot().to_dict(),
    ),
    "metric": Subject(
        labelled,
        lambda metric, i: metric.update(i, 0),
        lambda metric: [metric.label, repr(metric)],
    ),
    "signed metric": Subject(
        lambda: river.AdaptiveMetric(metrics.Accuracy(), rule=sa.FixedWindow(99)),
        lambda metric, i: metric.update(2 * int(sample(i)[1]) - 1, i % 2),
        lambda metric: [metric.get()],
    ),
    "signed classifier": Subject(
        lambda: river.TournamentClassifier([Column(0), Column(1)], rule=sa.FixedWindow(99)),
        lambda model, i: model.learn_one({0: i % 2, 1: 0}, 2 * int(sample(i)[1]) - 1),
        counts,
    ),
    "mean": Subject(
        lambda: river.AdaptiveMean(period=50),
        lambda mean, i: mean.update(i, 1 + i % 2),
        lambda mean: [mean.get()],
    ),
}


def write_all():
    with zipfile.ZipFile(ARCHIVE, "x", zipfile.ZIP_DEFLATED) as archive:
        for name, subject in SUBJECTS.items():
            made = subject.fed(subject.make(), 0, SAVED)
            archive.writestr(f"{name}.pickle", pickle.dumps(made))
            said = [subject.say(made), subject.say(subject.fed(made, SAVED, TOTAL))]
            archive.writestr(f"{name}.json", json.dumps(said))


if __name__ == "__main__":
    from tests.river import released  # so that pickles name this module, and not __main__

    released.write_all()
