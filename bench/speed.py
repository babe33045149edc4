"""Speed and memory, as ratios to a peer in the same run: python -m bench.speed"""

import copy
import datetime as dt
import functools
import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from river import (
    datasets,
    drift,
    linear_model,
    metrics,
    model_selection,
    optim,
    preprocessing,
    stats,
    utils,
)

import stream_assess as sa
from bench.timing import Job, duration, race, seconds
from stream_assess.river import TournamentRegressor

MODELS = list("abcde")
RNG = np.random.default_rng(0)
ROWS = (RNG.normal(size=(30_000, 5)) ** 2).tolist()
NAMED_ROWS = [dict(zip(MODELS, row, strict=True)) for row in ROWS]
LABEL_DELAY = 100  # samples


class Contest(NamedTuple):
    work: str
    peer: str
    units: int  # that one run does
    our_job: Job
    peer_job: Job


def updates(*, read: bool = False, history: int = 0, **options: Any) -> Job:
    def job() -> Callable[[], None]:
        monitor = sa.Monitor(MODELS, **options)
        monitor.update_many(ROWS[:history])

        def work() -> None:
            for row in ROWS:
                monitor.update(row)
                if read:
                    _ = monitor.best

        return work

    return job


def segmented(segments: int, period: int | str, rows: int) -> Job:
    """Every segment has been met before the clock starts. Timed rows come 1,000 a second."""
    names = [f"shop {n}" if segments else None for n in RNG.integers(segments or 1, size=rows)]
    times = [1.7e9 + row / 1000 if isinstance(period, str) else None for row in range(2 * rows)]

    def job() -> Callable[[], None]:
        monitor = sa.Monitor(MODELS, period=period)

        def work(start: int = rows) -> None:
            for row, t, name in zip(itertools.cycle(ROWS), times[start:], names):
                monitor.update(row, t=t, segment=name)

        work(0)
        return work

    return job


def by_user(users: int) -> Job:
    units = [f"user {n}" if users else None for n in RNG.integers(users or 1, size=len(ROWS))]

    def job() -> Callable[[], None]:
        monitor = sa.Monitor(MODELS, period=100)

        def work() -> None:
            for row, unit in zip(ROWS, units, strict=True):
                monitor.update(row, unit=unit)

        return work

    return job


def adwins() -> Callable[[], None]:
    a, b, c, d, e = (drift.ADWIN() for _ in MODELS)

    def work() -> None:
        for row in ROWS:
            a.update(row[0])
            b.update(row[1])
            c.update(row[2])
            d.update(row[3])
            e.update(row[4])

    return work


def timed_updates() -> Callable[[], None]:
    monitor, start = sa.Monitor(MODELS, period="1min"), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    times = [start + dt.timedelta(seconds=second) for second in range(len(ROWS))]

    def work() -> None:
        for row, t in zip(NAMED_ROWS, times, strict=True):
            monitor.update(row, t=t)

    return work


def named_adwins() -> Callable[[], None]:
    detectors = {name: drift.ADWIN() for name in MODELS}

    def work() -> None:
        for row in NAMED_ROWS:
            for name, loss in row.items():
                detectors[name].update(loss)

    return work


def late_labels() -> Callable[[], None]:
    ledger = sa.Ledger(sa.Monitor(MODELS, period=100))

    def work() -> None:
        for number, row in enumerate(NAMED_ROWS):
            ledger.record(number, row)
            if number >= LABEL_DELAY:
                ledger.label(number - LABEL_DELAY, 1.0)

    return work


def pending_rows() -> Callable[[], None]:
    errors, pending = {name: metrics.MSE() for name in MODELS}, {}

    def work() -> None:
        for number, row in enumerate(NAMED_ROWS):
            pending[number] = row
            if number >= LABEL_DELAY:
                for name, prediction in pending.pop(number - LABEL_DELAY).items():
                    errors[name].update(1.0, prediction)

    return work


def rolling_means() -> Callable[[], None]:
    means = [utils.Rolling(stats.Mean, window_size=1000) for _ in MODELS]
    # Bound once, since looking `get` up through the wrapper would more than double the peer's time.
    readers = [mean.get for mean in means]

    def work() -> None:
        for row in ROWS:
            for mean, loss in zip(means, row, strict=False):
                mean.update(loss)
            values = [read() for read in readers]
            values.index(min(values))

    return work


def blending() -> Callable[[], None]:
    blend = sa.Blend(MODELS)

    def work() -> None:
        for row in ROWS:
            blend.predict(row)
            blend.update(1.0, row)

    return work


def tracking(make: Callable[[], Any], read: Callable[[Any], float]) -> Job:
    """Reading once, at the end, leaves none of the work undone."""
    values = RNG.lognormal(size=5 * len(ROWS)).tolist()

    def job() -> Callable[[], float]:
        tracker = make()

        def work() -> float:
            for value in values:
                tracker.update(value)
            return read(tracker)

        return work

    return job


def learning(selector: Callable[[list[Any]], Any], samples: list[Any], rates: list[float]) -> Job:
    def job() -> Callable[[], None]:
        scaled = (
            preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(rate))
            for rate in rates
        )
        model = selector(list(scaled))

        def work() -> None:
            for x, y in samples:
                model.predict_one(x)
                model.learn_one(x, y)

        return work

    return job


def quadratic_formula(periods: list[list[float]]) -> float:
    """The paper's estimate, as the paper writes it."""
    count, total, squares, means, noises = 0, 0.0, 0.0, [], []
    for period in reversed(periods):
        count, total = count + len(period), total + sum(period)
        squares += sum(loss * loss for loss in period)
        means.append(total / count)
        variance = (squares - total * total / count) / (count - 1)
        noises.append(math.sqrt(variance * 2 * math.log(20) / count))
    errors = [
        max(max(0.0, abs(means[k] - means[i]) - noises[k] - noises[i]) for i in range(k + 1))
        + noises[k]
        for k in range(len(periods))
    ]
    return means[errors.index(min(errors))]


@functools.cache
def aged(periods: int) -> sa.Monitor:
    monitor = sa.Monitor(MODELS)
    for _ in range(periods // 10_000):
        monitor.update_many(RNG.normal(size=(10_000, 5)) ** 2)
    return monitor


def more_periods(after: int, rows: int) -> Job:
    def job() -> Callable[[], object]:
        monitor = copy.deepcopy(aged(after))
        return lambda: [monitor.update(row) for row in ROWS[:rows]]

    return job


def contests(lifetime: int) -> Iterator[Contest]:
    rows, rolling = len(ROWS), "five `Rolling` means, then the minimum"
    work = "`update` with a list, periods of 100"
    yield Contest(work, "five ADWIN updates", rows, updates(period=100), adwins)
    work = "`update`, then `best`, one sample a period"
    yield Contest(work, rolling, rows, updates(read=True), rolling_means)
    work = "`update` with a dict and a datetime, one-minute periods of 60"
    yield Contest(work, "five ADWINs in a dict", rows, timed_updates, named_adwins)
    work = "`Ledger.record` and `label`, 100 behind, periods of 100"
    peer = "a dict of pending rows and five `MSE`"
    yield Contest(work, peer, rows, late_labels, pending_rows)

    work = "`Blend.predict` and `update`, one sample a period"
    yield Contest(work, rolling, rows, blending, rolling_means)
    ours = tracking(lambda: sa.Quantile(0.9, period=100), lambda tracker: tracker.value)
    rivers = tracking(lambda: stats.RollingQuantile(0.9, 500), stats.RollingQuantile.get)
    work = "`Quantile.update`, periods of 100"
    yield Contest(work, "`RollingQuantile` of 500", 5 * rows, ours, rivers)

    for period, many in (1, 10_000), (100, 10_000), (10_000, 120_000), ("1min", 120_000):
        jobs = (segmented(segments, period, many) for segments in (1000, 0))
        work = f"`update` with 1,000 segments, `period={period!r}`"
        yield Contest(work, "the same with none", many, *jobs)

    work = "`update` with a unit, periods of 100"
    yield Contest(work, "the same with none", rows, by_user(5000), by_user(0))

    table = RNG.random((4_000_000, 5))
    yield Contest(
        "`update_many`, 4 million rows, periods of 1,000",
        "numpy's `sum`",
        1,
        lambda: functools.partial(sa.Monitor(MODELS, period=1000).update_many, table),
        lambda: table.sum,
    )

    samples = list(datasets.TrumpApproval()) * 3
    for rates in [0.001, 0.003, 0.01, 0.03, 0.05], np.geomspace(0.001, 0.05, 100).tolist():
        yield Contest(
            f"`TournamentRegressor` of {len(rates)} linear models, predict and learn",
            "`GreedyRegressor`",
            len(samples),
            learning(TournamentRegressor, samples, rates),
            learning(model_selection.GreedyRegressor, samples, rates),
        )

    losses, rule = RNG.normal(size=(1000, 4)), sa.PaperRule()
    periods, flat = losses.tolist(), losses.ravel()
    if not math.isclose(sa.assess(flat, 4, rule=rule).value, quadratic_formula(periods)):
        raise AssertionError("the two sides compute different things")

    def warm_assess() -> Callable[[], object]:
        return lambda: [sa.assess(flat, 4, rule=rule) for _ in range(20)]

    yield Contest(
        "`assess` with `PaperRule`, 1,000 periods",
        "the quadratic formula in Python",
        20,
        warm_assess,
        lambda: lambda: [quadratic_formula(periods) for _ in range(20)],
    )

    work = "`update` under `PaperRule(max_window=256)`, periods of 100"
    job = updates(period=100, rule=sa.PaperRule(max_window=256), history=25_600)
    yield Contest(work, rolling, rows, job, rolling_means)
    work, old = f"One more period after {lifetime:,}", more_periods(lifetime, 2000)
    yield Contest(work, "one more after 10,000", 2000, old, more_periods(10_000, 2000))


def print_contests(repeats: int, lifetime: int, only: str) -> None:
    print("| Work | Time | Peer | Its time | Ratio |\n|---|---|---|---|---|")
    for work, peer, units, our_job, peer_job in contests(lifetime):
        if only not in work:
            continue
        ours, theirs = race(our_job, peer_job, repeats)
        cells = work, duration(ours / units), peer, duration(theirs / units)
        print(f"| {' | '.join(cells)} | {ours / theirs:.2g} |", flush=True)


def print_scaling() -> None:
    print("\n| Models | `update`, periods of 10 | A close | Peak memory |\n|---|---|---|---|")
    for models in (5, 50, 500, 5000):
        losses = RNG.normal(size=(1000, models)) ** 2
        rows = losses.tolist()
        tracemalloc.start()
        single = sa.Monitor(range(models))
        single.update_many(losses)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()

        def feeding(monitor: sa.Monitor, rows: list[list[float]]) -> float:
            job = lambda: lambda: [monitor.update(row) for row in rows]  # noqa: E731
            return min(seconds(job) for _ in range(3)) / len(rows)

        update, close = (
            feeding(sa.Monitor(range(models), period=10), rows),
            feeding(single, rows[:20]),
        )
        print(f"| {models} | {duration(update)} | {duration(close)} | {peak / 1e6:.3g} MB |")


def print_latency() -> None:
    print("\n| Period | Median `update` | 99.9th percentile | Worst |\n|---|---|---|---|")
    for period in (1, 100):
        monitor, stamps = sa.Monitor(MODELS, period=period), [time.perf_counter()]
        for row in itertools.chain(*[ROWS] * 10):
            monitor.update(row)
            stamps.append(time.perf_counter())
        figures = np.percentile(np.diff(stamps), [50, 99.9, 100])
        print(f"| {period} | {' | '.join(map(duration, figures))} |")


def print_state_and_start(lifetime: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        monitor, path = aged(lifetime), Path(folder, "state")
        monitor.save(path)
        held = sum(array.nbytes for array in monitor._core.engine.state.arrays)
        print(f"\nAfter {lifetime:,} periods: {held:,} bytes held, {path.stat().st_size:,} saved.")
        command = [sys.executable, "-c", "import stream_assess; stream_assess.warm_up()"]
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        start = functools.partial(subprocess.run, command, env=environment, check=True)
        cold, warm = seconds(lambda: start), seconds(lambda: start)
    print(
        f"Start-up: {duration(cold)} with a cold compile cache, {duration(warm)} with a warm one."
    )


@click.command(help=__doc__)
@click.option("--repeats", default=15, show_default=True)
@click.option(
    "--lifetime", default=10_000_000, show_default=True, help="Periods of the old monitor."
)
@click.option("--ratios-only", is_flag=True, help="Leave out scaling, latency and start-up.")
@click.option("--only", default="", help="Run just the rows whose work has this text.")
def main(repeats: int, lifetime: int, ratios_only: bool, only: str) -> None:
    sa.warm_up()
    print_contests(repeats, lifetime, only)
    if not (ratios_only or only):
        print_scaling()
        print_latency()
        print_state_and_start(lifetime)


if __name__ == "__main__":
    main()
