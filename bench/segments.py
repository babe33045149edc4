"""Choosing a model for each of many segments: python -m bench.segments"""

import click
import numpy as np
from numpy.random import Generator

import stream_assess as sa
from bench.scenarios import Array
from bench.tables import print_table

PERIODS, SEGMENTS, MODELS, SAMPLES = 150, 60, 5, 300
WINDOWS = 2 ** np.arange(9)
# How far segments' log losses lie from the whole's: for good, and by steps of their own.
KINDS = {"Alike": (0, 0), "Near": (0.05, 0), "Apart": (0.3, 0), "Drifting apart": (0, 0.02)}


def expected_losses(rng: Generator, offset: float, step: float) -> Array:
    """Periods by segments by models."""
    shared = rng.normal(0, 0.03, (PERIODS, 1, MODELS)).cumsum(axis=0)
    own = rng.normal(0, step, (PERIODS, SEGMENTS, MODELS)).cumsum(axis=0)
    return np.exp(shared + own + rng.normal(0, offset, (SEGMENTS, MODELS)))


def excess_losses(rng: Generator, truth: Array) -> Array:
    """Of the segments' choices, of the whole's, and of each fixed window for each and for all."""
    shares = 1 / np.arange(3, SEGMENTS + 3)
    monitor, sums = sa.Monitor(range(MODELS), period=SAMPLES), np.zeros(truth.shape)
    excess, totals = truth - truth.min(axis=2, keepdims=True), np.zeros(2 + 2 * len(WINDOWS))
    for now in range(PERIODS - 1):
        segments = rng.choice(SEGMENTS, SAMPLES, p=shares / shares.sum())
        losses = rng.exponential(truth[now, segments])
        monitor.update_many(losses, segment=segments)
        np.add.at(sums[now], segments, losses)
        own = [monitor.segments.get(name, monitor).best for name in range(SEGMENTS)]
        windows = [sums[max(now + 1 - k, 0) : now + 1].sum(axis=0) for k in WINDOWS]
        choices = [own, monitor.best, *(window.argmin(axis=1) for window in windows)]
        choices += [window.sum(axis=0).argmin() for window in windows]
        totals += [shares @ excess[now + 1, range(SEGMENTS), choice] for choice in choices]
    return totals


def disagrees(rng: Generator) -> bool:
    """Whether any of 200 segments of equal models has a real lead over the best, or an event."""
    monitor = sa.Monitor(range(MODELS), period=1000)
    monitor.update_many(rng.exponential(size=(50_000, MODELS)), segment=np.arange(50_000) % 200)
    parts = [segment.snapshot() for segment in monitor.segments.values()]
    leads = any(monitor.best not in (part.best, *part.tied) for part in parts)
    return leads or any(event.segment is not None for event in monitor.events)


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--runs", default=40, show_default=True)
def main(seed: int, runs: int) -> None:
    rng, rows = np.random.default_rng(seed), {}
    for name, kind in KINDS.items():
        each, once, *fixed = sum(excess_losses(rng, expected_losses(rng, *kind)) for _ in range(4))
        costs = each, once, min(fixed[: len(WINDOWS)])
        rows[name] = [f"{cost / min(fixed):.2f}" for cost in costs]
    print_table("Segments", ["Each segment's best", "The overall best", "Each alone"], rows)
    said = np.mean([disagrees(rng) for _ in range(runs)])
    print(f"\nRuns in which any of 200 equal segments disagrees: {said:.0%}")


if __name__ == "__main__":
    main()
