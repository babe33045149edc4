"""Streams to score, and each metric as scikit-learn or utilsforecast works it out."""

import functools

import numpy as np
import pandas as pd
from sklearn import metrics as sk
from utilsforecast import losses

MODELS = ["a", "b", "c"]


def flagged(metric, **options):
    return lambda y, p, w: metric(y, p >= 0.5, sample_weight=w, **options)


def plain(metric, **options):
    return lambda y, p, w: metric(y, p, sample_weight=w, **options)


def calibration(y, p, w):
    bins = pd.cut(p, np.linspace(0, 1, 11), include_lowest=True)
    return pd.Series(w * (y - p)).groupby(bins, observed=True).sum().abs().sum() / w.sum()


def forecast_error(metric, y, w, **columns):
    """Whole-number weights are repeats."""
    frame = pd.DataFrame({"unique_id": 0, "y": y, **columns}).loc[np.arange(len(y)).repeat(w)]
    return metric(frame, ["p"])["p"].item()


OF_SCORES = {
    "accuracy": flagged(sk.accuracy_score),
    "precision": flagged(sk.precision_score),
    "recall": flagged(sk.recall_score),
    "f1": flagged(sk.f1_score),
    "fbeta:2": flagged(sk.fbeta_score, beta=2),
    "balanced_accuracy": flagged(sk.balanced_accuracy_score),
    "macro_f1": flagged(sk.f1_score, average="macro"),
    "mcc": flagged(sk.matthews_corrcoef),
    "roc_auc": plain(sk.roc_auc_score),
    "average_precision": plain(sk.average_precision_score),
    "calibration": calibration,
}
OF_CLASSES = {
    "accuracy": plain(sk.accuracy_score),
    "balanced_accuracy": plain(sk.balanced_accuracy_score),
    "macro_f1": plain(sk.f1_score, average="macro"),
}
OF_NUMBERS = {
    "mae": plain(sk.mean_absolute_error),
    "rmse": plain(sk.root_mean_squared_error),
    "mape": plain(sk.mean_absolute_percentage_error),
    "wape": lambda y, p, w: forecast_error(losses.wape, y, w.astype(int), p=p),
    "r2": plain(sk.r2_score),
}


def relative_mae(y, p, baseline, w):
    return forecast_error(functools.partial(losses.rmae, baseline="b"), y, w, p=p, b=baseline)


def scores(samples, seed=0, rate=0.3, skills=(2.5, 2.0, 1.0)):
    """Labels, and each model's probability of 1. Skills may vary by sample."""
    rng = np.random.default_rng(seed)
    y = (rng.random(samples) < rate).astype(int)
    skills = np.asarray(skills)
    logits = rng.normal(y[:, None] * skills, size=(samples, skills.shape[-1])) - 1.2
    return y, 1 / (1 + np.exp(-logits))


def classes(samples, seed=0):
    """A fourth class comes only in the last quarter."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 3 + (np.arange(samples) > 0.75 * samples))
    guesses = rng.choice(y[: samples // 2], (samples, 3))
    names = np.array(["cat", "dog", "emu", "yak"])
    return names[y], names[
        np.where(rng.random((samples, 3)) < [0.8, 0.6, 0.3], y[:, None], guesses)
    ]


def numbers(samples, seed=0, errors=(1.0, 1.5, 3.0)):
    rng = np.random.default_rng(seed)
    y = rng.normal(20, 5, samples)
    return y, y[:, None] + rng.normal(size=(samples, np.shape(errors)[-1])) * errors


def values_of(monitor, metric):
    snapshot = monitor.snapshot()
    estimates = snapshot.models if metric == snapshot.metric else snapshot.also[metric]
    return [each.value for each in estimates.values()]
