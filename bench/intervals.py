"""How often 95% intervals hold the truth on steady streams: python -m bench.intervals"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import click
import numpy as np
from numpy.random import Generator

import stream_assess as sa
from bench.scenarios import Array, autoregressive
from bench.tables import print_table

# From a number of periods and their size to three columns of standard normal draws.
Draw: TypeAlias = Callable[[int, int, Generator], Array]

READS = (10, 30, 100, 300, 1000)  # periods after which each monitor is read
SIZES = (1, 10, 50)  # samples in a period
GAP = 0.1  # by which the second model is worse
CANARY = 0.3  # the first model's share of split traffic
REQUIRED = 0.9


class Noise(NamedTuple):
    loss: Callable[[Array], Array]  # of standard normal draws
    mean: float
    deviation: float


NOISES = {
    "normal": Noise(lambda z: z, 0.0, 1.0),
    "0/1": Noise(lambda z: 1.0 * (z > 0.8416), 0.2, 0.4),
    "rare 0/1": Noise(lambda z: 1.0 * (z > 2.0537), 0.02, 0.14),
    "absolute": Noise(np.abs, 0.7979, 0.603),
    "squared": Noise(np.square, 1.0, 1.414),
    "heavy-tailed": Noise(lambda z: np.exp(1.2 * z - 0.72), 1.0, 1.795),
}


def _diluted(shocks: Array, share: float, rng: Generator) -> Array:
    return np.sqrt(share) * shocks + np.sqrt(1 - share) * rng.normal(size=shocks.shape)


def _by_sample(rho: float, periods: int, size: int, rng: Generator) -> Array:
    return autoregressive(rho, (periods * size, 3), rng)


def _by_period(rho: float, share: float, periods: int, size: int, rng: Generator) -> Array:
    return _diluted(autoregressive(rho, (periods, 3), rng).repeat(size, axis=0), share, rng)


def _spells(periods: int, size: int, rng: Generator) -> Array:
    """Shocks that last for five periods on average, and then jump."""
    shocks = rng.normal(size=(periods + 1, 3))[np.cumsum(rng.random(periods) < 0.2)]
    return _diluted(shocks.repeat(size, axis=0), 0.3, rng)


def _overlapping(periods: int, size: int, rng: Generator) -> Array:
    """The errors of forecasts 24 samples ahead."""
    sums = rng.normal(size=(periods * size + 24, 3)).cumsum(axis=0)
    return (sums[24:] - sums[:-24]) / np.sqrt(24)


def _weekly(periods: int, size: int, rng: Generator) -> Array:
    """Shocks that resemble those of seven periods before."""
    shocks = autoregressive(0.6, (periods // 7 + 1, 21), rng).reshape(-1, 3)[:periods]
    return _diluted(shocks.repeat(size, axis=0), 0.3, rng)


def _two_speeds(periods: int, size: int, rng: Generator) -> Array:
    """Errors that persist for a few samples, on top of shocks that persist for a few periods."""
    quick, slow = _by_sample(0.6, periods, size, rng), _by_period(0.8, 1, periods, size, rng)
    return np.sqrt(0.9) * quick + np.sqrt(0.1) * slow


DEPENDENCE: dict[str, Draw] = {
    "independent": functools.partial(_by_sample, 0),
    "samples, 0.5": functools.partial(_by_sample, 0.5),
    "samples, 0.9": functools.partial(_by_sample, 0.9),
    "samples, 0.97": functools.partial(_by_sample, 0.97),
    "period shocks": functools.partial(_by_period, 0, 0.3),
    "periods, 0.7": functools.partial(_by_period, 0.7, 0.2),
    "periods, 0.9": functools.partial(_by_period, 0.9, 0.5),
    "spells": _spells,
    # The constants were chosen without these.
    "overlapping (unseen)": _overlapping,
    "weekly (unseen)": _weekly,
    "two speeds (unseen)": _two_speeds,
}


def _readings(losses: Array, size: int, noise: Noise) -> Iterator[tuple[float, float, float]]:
    """At each of READS: whether a value and the gap are covered, and the value's width over that
    of the exact interval for as many independent normal samples. NaN where there is no estimate."""
    monitor = sa.Monitor(range(2), period=size)
    for start, stop in itertools.pairwise((0, *READS)):
        monitor.update_many(losses[start * size : stop * size])
        value, gap = monitor.estimate(0), monitor.gap(1, 0)
        yield (
            value.low <= noise.mean <= value.high if value.samples else np.nan,
            gap.low <= GAP <= gap.high if gap.samples else np.nan,
            (value.high - value.low) * np.sqrt(value.samples) / (2 * 1.96 * noise.deviation),
        )


def measure(draw: Draw, size: int, runs: int, rng: Generator) -> Array:
    """Readings by run, noise, traffic (paired, split) and read. Half the noise is shared."""
    found = []
    for _ in range(runs):
        draws = draw(READS[-1], size, rng)
        errors = (draws[:, :2] + draws[:, 2:]) / np.sqrt(2)
        scored = (rng.random((len(errors), 1)) < CANARY) == [True, False]
        for noise in NOISES.values():
            paired = noise.loss(errors) + np.array([0, GAP])
            for losses in (paired, np.where(scored, paired, np.nan)):
                found.append(list(_readings(losses, size, noise)))
    return np.reshape(found, (runs, len(NOISES), 2, len(READS), 3))


def _covered(readings: Array) -> str:
    """The percentage of values, then of gaps. Bold marks a shortfall."""
    shares = np.nanmean(readings.reshape(-1, 3)[:, :2], axis=0)
    return " / ".join(f"**{100 * s:.1f}**" if s < REQUIRED else f"{100 * s:.1f}" for s in shares)


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--runs", default=100, show_default=True, help="Of each kind, size and noise.")
def main(seed: int, runs: int) -> None:
    rng = np.random.default_rng(seed)
    found = {  # by size, run, noise, traffic and read
        name: np.array([measure(draw, size, runs, rng) for size in SIZES])
        for name, draw in DEPENDENCE.items()
    }
    reads = [f"{periods:,}" for periods in READS]
    for traffic, title in enumerate(["Paired", "Split"]):
        rows = {
            name: [_covered(each[:, :, :, traffic, read]) for read in range(len(READS))]
            for name, each in found.items()
        }
        print_table(f"{title}: % of values / gaps covered, after periods", reads, rows)

    settled = {name: each[..., READS.index(100) :, :] for name, each in found.items()}
    rows = {name: [_covered(part) for part in each] for name, each in settled.items()}
    print_table("From 100 periods on, by samples in a period", list(map(str, SIZES)), rows)
    rows = {
        name: [_covered(each[:, :, noise]) for noise in range(len(NOISES))]
        for name, each in settled.items()
    }
    print_table("From 100 periods on, by loss", list(NOISES), rows)
    rows = {
        name: [f"{width:.2f}" for width in np.nanmedian(each[..., 2], axis=(0, 1, 2, 3))]
        for name, each in found.items()
    }
    print_table("Median width over that for independent normal samples", reads, rows)


if __name__ == "__main__":
    main()
