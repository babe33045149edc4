"""False promotions, coverage and speed of `MetricMonitor`: python -m bench.metrics"""

import math
from collections.abc import Callable
from statistics import NormalDist

import click
import numpy as np
from river import metrics, utils

import stream_assess as sa
from bench.tables import print_table
from bench.timing import Job, duration, race

MODELS = list("abcde")
SKILL, CUT = 2.0, 1.2  # a positive's mean logit, and the logit that is flagged, above a negative's
PERIODS = (1, 10, 100, 1000)
# The share of positives in each half of a stream.
RATES = {"3% positives": (0.03, 0.03), "30% positives": (0.3, 0.3), "30%, then 2%": (0.3, 0.02)}


def classifiers(samples: int, rates: tuple, seed: int, shared: float = 0.5) -> tuple:
    """Labels, and the scores of five equally good models that share some of their noise."""
    rng = np.random.default_rng(seed)
    y = (rng.random(samples) < np.repeat(rates, samples // 2)).astype(int)
    noise = math.sqrt(shared) * rng.normal(size=(samples, 1))
    noise = noise + math.sqrt(1 - shared) * rng.normal(size=(samples, len(MODELS)))
    return y, 1 / (1 + np.exp(CUT - SKILL * y[:, None] - noise))


def regressors(samples: int, seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    y = rng.normal(10, 3, samples)
    return y, y[:, None] + rng.normal(size=(samples, len(MODELS)))


def true_value(metric: str, rate: float) -> float:
    cdf = NormalDist().cdf
    hits, alarms = rate * cdf(SKILL - CUT), (1 - rate) * cdf(-CUT)
    f1 = 2 * hits / (hits + alarms + rate)
    return {"f1": f1, "roc_auc": cdf(SKILL / math.sqrt(2)), "rmse": 1.0}[metric]


def run(metric: str, rates: tuple, period: int, seed: int, samples: int) -> tuple[bool, float]:
    """Whether the champion changed, and the share of intervals that held the truth."""
    shared = (0.0, 0.5, 0.9)[seed % 3]
    y, p = classifiers(samples, rates, seed, shared) if any(rates) else regressors(samples, seed)
    monitor, held = sa.MetricMonitor(MODELS, metric, period=period), []
    for part in np.split(np.arange(samples), 10):
        monitor.update_many(y[part], p[part])
        if metric in ("f1", "roc_auc", "rmse") and rates[0] == rates[1]:
            found = monitor.snapshot().models.values()
            held += [each.low <= true_value(metric, rates[0]) <= each.high for each in found]
    return bool(monitor.events), np.mean(held) if held else math.nan


def equal_models(names: list[str], periods: list[int], runs: int) -> None:
    alarms, covered = {}, {}
    for metric in names:
        kinds = {"normal errors": (0, 0)} if metric in ("rmse", "r2", "wape") else RATES
        for kind, rates in kinds.items():
            row = f"`{metric}`, {kind}"
            found = [
                np.mean([run(metric, rates, period, seed, 10_000) for seed in range(runs)], axis=0)
                for period in periods
            ]
            alarms[row] = [f"{share:.1%}" for share, _ in found]
            if not math.isnan(found[0][1]):
                covered[row] = [f"{share:.1%}" for _, share in found]
    columns = [f"Periods of {period:,}" for period in periods]
    print_table("Runs with a false promotion", columns, alarms)
    print_table("Intervals that hold the truth", columns, covered)


def speed(periods: list[int], repeats: int) -> None:
    y, p = classifiers(30_000, RATES["30% positives"], 0)
    labels, scores, flags = y.tolist(), p.tolist(), (p >= 0.5).tolist()

    def ours(metric: str, period: int) -> Job:
        def job() -> Callable[[], None]:
            monitor = sa.MetricMonitor(MODELS, metric, period=period)

            def work() -> None:
                for label, row in zip(labels, scores, strict=True):
                    monitor.update(label, row)

            return work

        return job

    def theirs(make: Callable[[], object], rows: list, period: int) -> Job:
        def job() -> Callable[[], None]:
            trackers = [make() for _ in MODELS]

            def work() -> None:
                for count, (label, row) in enumerate(zip(labels, rows, strict=True), 1):
                    for tracker, prediction in zip(trackers, row, strict=True):
                        tracker.update(label, prediction)
                    if count % period == 0:
                        for tracker in trackers:
                            tracker.get()

            return work

        return job

    peers = {
        "f1": ("rolling F1s", lambda: utils.Rolling(metrics.F1, window_size=1000), flags),
        "roc_auc": ("`RollingROCAUC`s", lambda: metrics.RollingROCAUC(1000), scores),
    }
    table = {}
    for period in periods:
        for metric, (name, make, rows) in peers.items():
            mine, its = race(ours(metric, period), theirs(make, rows, period), repeats)
            cells = [f"Five {name}", duration(mine / len(labels)), f"{mine / its:.2f}"]
            table[f"`{metric}`, periods of {period}"] = cells
    print_table("`update`", ["Peer, read once a period", "A sample", "Ratio"], table)


@click.command()
@click.option("--metric", "names", multiple=True, default=["f1", "precision", "roc_auc", "rmse"])
@click.option("--period", "periods", multiple=True, default=PERIODS)
@click.option("--runs", default=100, help="For each cell; 0 leaves these tables out.")
@click.option("--repeats", default=5, help="Of each timing; 0 leaves them out.")
def main(names: list[str], periods: list[int], runs: int, repeats: int) -> None:
    if runs:
        equal_models(names, periods, runs)
    if repeats:
        speed(periods, repeats)


if __name__ == "__main__":
    main()
