"""Time and memory at ten times the usual work, as ratios to the usual: python -m bench.growth"""

import functools
import tracemalloc
from collections.abc import Callable

import click
import numpy as np

import stream_assess as sa
from bench.tables import print_table
from bench.timing import duration, race

MODELS = list("abcde")
RNG = np.random.default_rng(0)
ROW = dict(zip(MODELS, RNG.random(5).tolist(), strict=True))


def rows(count: int) -> Callable[[], object]:
    table = RNG.random((count, len(MODELS)))
    return lambda: sa.Monitor(MODELS, period=100).update_many(table)


def models(count: int) -> Callable[[], object]:
    """A hundred periods of ten rows, and then a snapshot."""
    table = RNG.random((1000, count))

    def work() -> object:
        monitor = sa.Monitor(range(count), period=10)
        monitor.update_many(table)
        return monitor.snapshot()

    return work


def segments(count: int) -> Callable[[], object]:
    """Each gets about one row a period, for a hundred periods."""
    table, names = RNG.random((100 * count, len(MODELS))), RNG.integers(count, size=100 * count)
    monitor = sa.Monitor(MODELS, period=count, memory_budget=2**32)
    return lambda: monitor.update_many(table, segment=names)


def units(count: int) -> Callable[[], object]:
    """Each has about ten rows."""
    table, names = RNG.random((10 * count, len(MODELS))), RNG.integers(count, size=10 * count)
    return lambda: sa.Monitor(MODELS, period=100).update_many(table, unit=names)


def corrections(count: int) -> Callable[[], None]:
    """Every sample is given another label, singly and in random order."""
    ledger, order = sa.Ledger(sa.Monitor(MODELS, period=100)), RNG.permutation(count).tolist()
    ledger.record_many(order, RNG.random((count, len(MODELS))))
    ledger.label_many(order, np.zeros(count))

    def work() -> None:
        for number in range(count):
            ledger.label(number, 1.0)

    return work


def pending_labels(count: int) -> Callable[[], None]:
    """All are recorded, then labelled in random order."""
    order = RNG.permutation(count).tolist()

    def work() -> None:
        ledger = sa.Ledger(sa.Monitor(MODELS, period=100), max_pending=count)
        for number in range(count):
            ledger.record(number, ROW)
        for number in order:
            ledger.label(number, 1.0)

    return work


USUAL: dict[Callable[[int], Callable[[], object]], int] = {
    rows: 1_000_000,
    models: 200,
    segments: 1000,
    units: 10_000,
    corrections: 1000,
    pending_labels: 100_000,
}


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@click.command(help=__doc__)
@click.option("--repeats", default=3, show_default=True)
@click.option("--only", multiple=True, type=click.Choice([job.__name__ for job in USUAL]))
def main(repeats: int, only: tuple[str, ...]) -> None:
    sa.warm_up()
    table = {}
    for job, usual in USUAL.items():
        if only and job.__name__ not in only:
            continue
        jobs = [functools.partial(job, count) for count in (usual, 10 * usual)]
        short, long = race(*jobs, repeats)
        small, large = (peak_bytes(each()) for each in jobs)
        cells = (
            duration(short),
            f"{long / short:.1f}",
            f"{small / 1e6:.3g} MB",
            f"{large / small:.1f}",
        )
        table[f"{usual:,} {job.__name__.replace('_', ' ')}"] = cells
    print_table("Usual work", ["Time", "At ten times", "Peak memory", "At ten times"], table)


if __name__ == "__main__":
    main()
