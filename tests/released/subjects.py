"""One of everything that can be saved or pickled, made through the public API alone.

`python -m tests.released.subjects tests/data/formatN` writes what the installed release saves, and
`said.json`, which holds what each subject said then and after the rest of its samples. Pickles
name this module's functions and classes, so they keep their names.
"""

import contextlib
import dataclasses
import functools
import io
import json
import math
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from river import metrics
from sklearn.base import BaseEstimator, RegressorMixin

import stream_assess as sa
from stream_assess import logs, river
from stream_assess._cli import main
from stream_assess.prometheus import MonitorCollector
from stream_assess.sklearn import RetrainingSelector

SAVED, TOTAL = 503, 800
RULES = {"default": None, "paper": sa.PaperRule(bound=4.0), "fixed": sa.FixedWindow(7)}
PERIODS = {"timed": "1min", "counted": 5}


def sample(i):
    """A time, a label and three predictions. `a` is the best at first; `c` has gaps."""
    label = float(math.sin(3 * i * i) > 0)
    misses = [0.1 + 0.5 * (i > 250), 0.3, 0.45]
    predictions = [abs(label - m - 0.1 * math.sin((k + 1) * i * i)) for k, m in enumerate(misses)]
    predictions[2] = predictions[2] if i % 7 else math.nan
    return 1.7e9 + 7 * i - 200 * (i % 5 == 2), label, predictions


def account(monitor):
    return {"events": [event.to_dict() for event in monitor.events], **monitor.snapshot().to_dict()}


def counts(holder):
    names = ("pending", "expired", "repeated", "unknown", "repredicted")
    found = {name: getattr(holder, name) for name in names if hasattr(holder, name)}
    return found | account(holder.monitor)


def new_monitor(rule="paper", period="timed"):
    options = {"timezone": "Europe/Paris", "margin": 0.01, "tolerance": 0.2, "champion": "c"}
    return sa.Monitor(["a", "b", "c"], rule=RULES[rule], period=PERIODS[period], **options)


def feed_monitor(monitor, i):
    time, label, predictions = sample(i)
    if i == 300:
        monitor.add("d")
    losses = {name: (p - label) ** 2 for name, p in zip("abc", predictions, strict=True)}
    monitor.update(losses | ({"d": 0.5} if i >= 300 else {}), t=time, w=1 + i % 2)


def feed_segments(monitor, i):
    time, label, predictions = sample(i)
    losses = [(p - label) ** 2 for p in predictions[:: -1 if i % 4 == 1 else 1]]
    monitor.update(losses, t=time, segment=["eu", 7, ("us", 1), None][i % 4])


def say_segments(monitor):
    """With the history of each."""
    return [
        account(part)
        | {"history": [part.history().period.tolist(), np.nansum(part.history().mean)]}
        for part in (monitor, *monitor.segments.values())
    ]


def new_scores(rule):
    options = {"also": ["roc_auc", "macro_f1"], "positive": "yes", "threshold": 0.45}
    return sa.MetricMonitor(["a", "b", "c"], "f1", rule=RULES[rule], period="1min", **options)


def feed_scores(scores, i):
    time, label, predictions = sample(i)
    scores.update("yes" if label else "no", predictions, t=time, w=1 + i % 2)


def cubed(y_true, y_pred):
    return abs(y_true - y_pred) ** 3


def new_ledger(loss):
    return sa.Ledger(new_monitor(), loss=loss, max_pending=50, max_age="5min")


def feed_ledger(ledger, i, *, classes=False):
    time, _, predictions = sample(i)
    ledger.record((i, "x"), np.round(predictions) if classes else predictions, t=time, w=1 + i % 3)
    for j in [i - 10] * (i % 11 > 0) + [i - 12] * (i % 50 == 0):
        ledger.label((j, "x"), sample(j)[1])


class Column:
    """A candidate whose pickle, unlike those of river's models, no release of river can change."""

    def __init__(self, index):
        self.index = index

    def predict_one(self, x):
        return x[self.index]

    def predict_proba_one(self, x):
        return {False: 1 - x[self.index], True: x[self.index]}


def new_tournament(kind=river.TournamentRegressor, **options):
    models = {"a": Column(0), "b": river.Frozen(Column(1))}
    return kind(models, rule=RULES["paper"], period=4, **options)


def feed_tournament(tournament, i, *, delay=0, cycle=TOTAL, ids=False):
    """A label comes just before a prediction, so that one is always pending."""

    def features(j):
        return dict(enumerate(sample(j % cycle)[2][:2]))

    if (j := i - 1 - delay) >= 0:
        tournament.learn_one(features(j), bool(sample(j)[1]), sample_id=j if ids else None)
    tournament.predict_one(features(i), sample_id=i if ids else None)


def new_metric(metric):
    return river.AdaptiveMetric(metric(), rule=RULES["paper"], period=3)


def feed_metric(metric, i):
    _, label, [share, *_] = sample(i)
    if isinstance(metric.metric, metrics.base.RegressionMetric):
        metric.update(label, share)
    else:
        metric.update(bool(label), {False: 1 - share, True: share})


def say_statistic(statistic):
    return {"get": statistic.get(), **account(statistic.monitor)}


class Level(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.level_ = float(np.mean(y))
        return self

    def predict(self, X):
        return np.full(len(X), self.level_)


def new_selector():
    return RetrainingSelector(
        {"level": Level()}, windows=[1, None], rule=RULES["paper"], random_state=0
    )


def feed_selector(selector, i):
    if i % 100 == 0:
        selector.partial_fit(np.zeros((20, 1)), [sample(i + j)[2][0] + i / 100 for j in range(20)])


def say_selector(selector):
    return {"prediction": selector.predict([[0]])[0], **selector.snapshot_.to_dict()}


def feed_blend(blend, i):
    time, label, predictions = sample(i)
    if i == 300:
        blend.add("d")
    blend.update(label, predictions + [0.5] * (i >= 300), t=time, w=1 + i % 2)


def say_blend(blend):
    return {"weights": dict(blend.weights), "interval": [*blend.interval([0.1, 0.2, 0.3, 0.4])]}


def quantile(**options):
    def feed(tracker, i):
        tracker.update(sample(i)[2][0], t=sample(i)[0])

    return Subject(lambda: sa.Quantile(0.8, **options), feed, lambda q: [q.value, q.window], 5)


def say_serving(tournament):
    """On a copy, since asking for an interval leaves a prediction waiting."""
    asked = pickle.loads(pickle.dumps(tournament)).predict_interval_one({0: 0.3, 1: 0.6})
    return counts(tournament) | {"weights": dict(tournament.weights), "interval": [*asked]}


class Drift:
    def __init__(self, step):
        self.step, self.last = step, 0.0

    def learn_one(self, y, x=None):
        self.last = y

    def forecast(self, horizon, xs=None):
        return [self.last + self.step * ahead for ahead in range(1, horizon + 1)]


def feed_forecaster(forecaster, i):
    forecaster.learn_one(sample(i)[2][0] + max(i - 400, 0))
    forecaster.forecast(4)


def feed_experiment(monitor, i):
    time, label, predictions = sample(i)
    losses, costs = [(p - label) ** 2 for p in predictions], [1 + i % 2, 2 + i % 5, 1]
    monitor.update(losses, t=time, segment=i % 3, unit=i * i % 41, measures={"cost": costs})


def feed_many(monitor, i):
    _, label, predictions = sample(i)
    shifts = np.arange(30)[:: 1 if i < 400 else -1] / 100
    monitor.update((predictions[1] - label) ** 2 + shifts + np.sin(i * np.arange(30)) / 10)


def feed_revised(ledger, i):
    """Predictions come in two parts, some labels early, and some again with another value."""
    time, label, predictions = sample(i)
    if i % 9 == 0:
        ledger.label(i + 5, sample(i + 5)[1])
    ledger.record(i, {"a": predictions[0]}, t=time, unit=i % 23, measures={"cost": {"a": label}})
    ledger.record(i, {"b": predictions[1], "c": predictions[2]})
    ledger.label(i - 10, sample(i - 10)[1], version=1)
    if i % 13 == 0:
        ledger.label(i - 40, 1 - sample(i - 40)[1], version=2)


def feed_series(blend, i):
    time, label, predictions = sample(i)
    size = 10 ** (i % 3)
    blend.update(size * label, size * np.array(predictions), t=time, segment=f"shop {size}")


def say_series(blend):
    return [[*blend.interval([1.0, 2.0, 3.0], segment=f"shop {size}")] for size in (1, 10, 100)]


def limited(rule):
    return sa.Monitor(
        ["a", "b", "c"], rule=rule, period="1min", limits={"cost": 3}, incumbent=False
    )


class Subject(NamedTuple):
    make: Callable
    feed: Callable
    say: Callable
    since: int = 1  # the first format that has it

    def fed(self, subject, start, stop):
        with warnings.catch_warnings(action="ignore"):  # of labels that match by content
            for i in range(start, stop):
                self.feed(subject, i)
        return subject


def ledger(loss):
    feed = functools.partial(feed_ledger, classes=loss == "zero-one")
    return Subject(functools.partial(new_ledger, loss), feed, counts)


def tournament(feeding, **options):
    make = functools.partial(new_tournament, **options)
    return Subject(make, functools.partial(feed_tournament, **feeding), counts)


SUBJECTS = {
    **{
        f"monitor_{rule}_{period}.npz": Subject(
            functools.partial(new_monitor, rule, period), feed_monitor, account
        )
        for rule in RULES
        for period in PERIODS
    },
    "monitor.pickle": Subject(lambda: new_monitor("default"), feed_monitor, account),
    "ledger.npz": ledger("pinball:0.8"),
    **{
        f"ledger_{loss.partition(':')[0]}.pickle": ledger(loss)
        for loss in ("squared", "absolute", "pinball:0.8", "zero-one", "log", "brier")
    },
    "ledger_function.pickle": ledger(cubed),
    "regressor_prompt.pickle": tournament({}),
    "regressor_late.pickle": tournament({"delay": 9}, metric=metrics.MAE()),
    "regressor_cycle.pickle": tournament({"delay": 6, "cycle": 6}, loss=cubed),
    "regressor_ids.pickle": tournament({"delay": 9, "ids": True}, max_pending=99, max_age="36500d"),
    "classifier.pickle": tournament(
        {"delay": 3}, kind=river.TournamentClassifier, metric=metrics.LogLoss()
    ),
    **{
        f"metric_{metric.__name__.lower()}.pickle": Subject(
            functools.partial(new_metric, metric), feed_metric, say_statistic
        )
        for metric in (metrics.RMSE, metrics.RMSLE, metrics.Accuracy, metrics.CrossEntropy)
    },
    "mean.pickle": Subject(
        lambda: river.AdaptiveMean(rule=RULES["fixed"]),
        lambda mean, i: mean.update(sample(i)[2][0]),
        say_statistic,
    ),
    "selector.pickle": Subject(new_selector, feed_selector, say_selector),
    # Since format 4.
    "segments.npz": Subject(lambda: new_monitor("fixed"), feed_segments, say_segments, 4),
    "scores.npz": Subject(lambda: new_scores("fixed"), feed_scores, account, 4),
    "scores.pickle": Subject(lambda: new_scores("default"), feed_scores, account, 4),
    "ledger_r2.pickle": Subject(
        lambda: sa.Ledger(
            sa.MetricMonitor(["a", "b", "c"], "r2", also=["rmae:b"], rule=RULES["fixed"])
        ),
        feed_ledger,
        counts,
        4,
    ),
    "classifier_f1.pickle": tournament(
        {"delay": 3}, kind=river.TournamentClassifier, metric=metrics.F1()
    )._replace(since=4),
    "metric_rocauc.pickle": Subject(
        functools.partial(new_metric, metrics.ROCAUC), feed_metric, say_statistic, 4
    ),
    # Since format 5.
    "blend.npz": Subject(
        lambda: sa.Blend(["a", "b", "c"], period="1min", horizon=3), feed_blend, say_blend, 5
    ),
    "blend.pickle": Subject(lambda: sa.Blend(["a", "b", "c"], period=5), feed_blend, say_blend, 5),
    "quantile.npz": quantile(period="1min", horizon=6),
    "quantile.pickle": quantile(period=5, rule=sa.PaperRule(max_window=40)),
    "regressor_blend.pickle": tournament({"delay": 9}, serve="blend")._replace(
        say=say_serving, since=5
    ),
    "classifier_blend.pickle": tournament(
        {"delay": 3}, kind=river.TournamentClassifier, serve="blend"
    )._replace(say=lambda model: counts(model) | {"weights": dict(model.weights)}, since=5),
    "statistic.pickle": Subject(
        lambda: river.AdaptiveQuantile(0.3, period=600),
        lambda statistic, i: statistic.update(sample(i)[2][0]),
        lambda statistic: [statistic.get()],
        5,
    ),
    "forecaster.pickle": Subject(
        lambda: river.TournamentForecaster([Drift(0), Drift(1)], rule=RULES["fixed"]),
        feed_forecaster,
        lambda forecaster: account(forecaster.monitor),
        5,
    ),
    # Since format 6.
    "experiment.npz": Subject(lambda: limited(None), feed_experiment, say_segments, 6),
    "test_set.pickle": Subject(lambda: limited(sa.FixedWindow(None)), feed_experiment, account, 6),
    "many.npz": Subject(lambda: sa.Monitor(range(30), period=25), feed_many, account, 6),
    "ledger_fixed_revised.npz": Subject(
        lambda: sa.Ledger(limited(sa.FixedWindow(20))), feed_revised, counts, 6
    ),
    "blend_series.npz": Subject(
        lambda: sa.Blend(["a", "b", "c"], period="1min"), feed_series, say_series, 6
    ),
}


def new_values():
    """What is not fed: rules, results and errors."""
    monitor = SUBJECTS["monitor.pickle"].fed(new_monitor(), 0, SAVED)
    snapshot, rows = monitor.snapshot(), np.array([sample(i)[2] for i in range(20)])
    try:
        monitor.estimate("e")
    except KeyError as error:
        unknown = error
    return {
        "rules": [sa.DefaultRule(), sa.PaperRule(delta=0.2, max_window=9), sa.FixedWindow(3)],
        "results": [snapshot, snapshot.models["a"], snapshot.matches[0], monitor.events[0]],
        "trace": sa.replay(rows, 2, rule=RULES["paper"]),
        "summary": sa.Summary.of(rows, models=["c", "a", "b"], t=1.7e9, w=np.arange(20)),
        "frozen": river.Frozen(Column(1)),
        "collector": MonitorCollector({"one": monitor}, namespace="old"),
        "batch": logs.Batch(rows[:2], np.array([1.0, 2.0]), None, None),
        "errors": [logs.LogError("no such column"), unknown],
    }


def say_values(values):
    monitor, trace = new_monitor(), values["trace"]
    monitor.update_summary(values["summary"].merge(values["summary"]))
    monitor.close_period()
    families = values["collector"].collect()
    return {
        "rules": [repr(rule) for rule in values["rules"]],
        "results": [result.to_dict() for result in values["results"]],
        "trace": {f.name: repr(getattr(trace, f.name)) for f in dataclasses.fields(trace)},
        "summary": account(monitor),
        "frozen": values["frozen"].predict_one([3, 4]),
        "collector": {family.name: [s.value for s in family.samples] for family in families},
        "batch": repr(values["batch"]),
        "errors": [f"{type(error).__name__}: {error}" for error in values["errors"]],
    }


def watch(folder, stop):
    """What `watch` says once the log in a folder has grown to `stop` rows."""
    rows = [(i, *sample(i)) for i in range(stop)]
    lines = [f"{t},{'xyz'[i % 3]},{y},{a},{b},{c}\n" for i, t, y, (a, b, c) in rows]
    Path(folder, "log.csv").write_text("".join(["t,part,y,a,b,c\n", *lines]), newline="")
    flags = "log.csv --time t --target y --by part --period 1min --rule fixed:7 --json"
    with contextlib.chdir(folder), contextlib.redirect_stdout(_OneAnswer()) as output:
        main(["watch", *flags.split(), "--state", "watch.npz"], standalone_mode=False)
    return json.loads(output.getvalue().splitlines()[-1])


class _OneAnswer(io.StringIO):
    """Stops `watch` at its first answer, by when it has read the whole log."""

    def write(self, text):
        written = super().write(text)
        if written and self.tell() == written:
            signal.raise_signal(signal.SIGINT)
        return written


def opened(path):
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    kind = {"ledger": "Ledger", "scores": "MetricMonitor", "blend": "Blend", "quantile": "Quantile"}
    return getattr(sa, kind.get(path.stem.partition("_")[0], "Monitor")).load(path)


def write_all(folder):
    folder.mkdir()  # what a release saved is never written again
    said = {}
    for name, subject in SUBJECTS.items():
        made = subject.fed(subject.make(), 0, SAVED)
        if name.endswith(".pickle"):
            (folder / name).write_bytes(pickle.dumps(made))
        else:
            made.save(folder / name)
        said[name] = [subject.say(made), subject.say(subject.fed(made, SAVED, TOTAL))]
    (folder / "values.pickle").write_bytes(pickle.dumps(values := new_values()))
    said["values.pickle"] = say_values(values)
    watch(folder, SAVED)
    saved = (folder / "watch.npz").read_bytes()
    said["watch.npz"] = watch(folder, TOTAL)
    (folder / "watch.npz").write_bytes(saved)
    (folder / "log.csv").unlink()
    (folder / "said.json").write_text(json.dumps(said, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    from tests.released import subjects  # so that pickles name this module, and not __main__

    subjects.write_all(Path(sys.argv[1]))
