"""False promotions, and the delay of true ones: python -m bench.champion"""

from collections.abc import Callable
from typing import NamedTuple

import click
import numpy as np
from numpy.random import Generator

import stream_assess as sa
from bench.scenarios import Array
from bench.tables import print_table

SAMPLES = 10_000
EQUALS = (SAMPLES, 5)
DAY = 86_400.0


class Case(NamedTuple):
    draw: Callable[[Generator], Array]
    period: int = 1  # samples
    change: int = 0  # the first sample on which an event is due
    late: int = 0  # labels come up to this many periods late
    tolerance: float | None = None


def filtered(rng: Generator, kernel: Array, shape: tuple[int, int] = EQUALS) -> Array:
    """Standard normal noise, smoothed by a kernel."""
    size = 2 ** (shape[0] + len(kernel)).bit_length()
    spectrum = np.fft.rfft(rng.normal(size=(shape[1], size))) * np.fft.rfft(kernel, size)
    return np.fft.irfft(spectrum)[:, : shape[0]].T / np.linalg.norm(kernel)


def ar(*coefficients: float) -> Array:
    kernel = [0.0] * len(coefficients) + [1.0]
    for _ in range(600):
        kernel.append(sum(c * kernel[-lag] for lag, c in enumerate(coefficients, 1)))
    return np.array(kernel)


def long_memory(d: float) -> Array:
    lags = np.arange(1, 3000)
    return np.append(1, np.cumprod((lags - 1 + d) / lags))


def spells(rng: Generator, size: float, correlation: float) -> Array:
    """A shock for each period of 50 samples, in standard deviations of one sample."""
    shocks = filtered(rng, ar(correlation), (SAMPLES // 50, 5)).repeat(50, axis=0)
    return rng.normal(size=EQUALS) + size * shocks


def waves(length: int, phases: Array | float = 0.0) -> Array:
    return np.sin(2 * np.pi * (np.arange(SAMPLES)[:, None] / length + phases))


def errors(rng: Generator, *stretches: tuple[int, list[float]]) -> Array:
    return np.vstack([rng.random((n, len(rates))) < rates for n, rates in stretches]) * 1.0


def steady(rng: Generator, rate: float = 0.15) -> Array:
    return errors(rng, (SAMPLES, [rate] * 5))


def step(rng: Generator) -> Array:
    return errors(rng, (3000, [0.2, 0.25]), (7000, [0.2, 0.1]))


def swap(rng: Generator) -> Array:
    return errors(rng, (1500, [0.2, 0.3]), (1500, [0.3, 0.2]))


def split(rng: Generator, losses: Array, shares: list[float], start: int = 0) -> Array:
    """From `start` on, each sample is scored by one model."""
    scored = rng.choice(len(shares), len(losses), p=shares)[:, None] == np.arange(len(shares))
    scored[:start] = True
    return np.where(scored, losses, np.nan)


def skipping(rng: Generator) -> Array:
    """The challengers are as good as the champion, and skip the hard samples."""
    hard = rng.random(SAMPLES) < 0.5
    losses = np.where(hard, 10, 0.1)[:, None] + rng.normal(0, 0.02, EQUALS)
    losses[hard, 1:] = np.nan
    return losses


def spiked(rng: Generator) -> Array:
    losses = rng.exponential(size=(20_000, 2))
    losses[5000:, 0] *= 1.5
    losses[4900, 1] = 1e6
    return losses


def risen(rng: Generator) -> Array:
    return filtered(rng, ar(0.9), (SAMPLES, 2)) + np.repeat([[0, 0.5], [2, 0.5]], [3000, 7000], 0)


FALSE = {
    "Independent 0/1": Case(steady),
    "Independent 0/1, large periods": Case(steady, 50),
    "Rare errors, 0.2%": Case(lambda r: steady(r, 0.002), 100),
    "Heavy tails": Case(lambda r: r.lognormal(0, 1.3, EQUALS), 25),
    "Seasonal scale": Case(lambda r: np.exp(1.5 * waves(1000)) * r.exponential(size=EQUALS), 10),
    "Correlation 0.5": Case(lambda r: filtered(r, ar(0.5))),
    "Correlation 0.9": Case(lambda r: filtered(r, ar(0.9))),
    "Correlation 0.9, squared": Case(lambda r: filtered(r, ar(0.9)) ** 2, 10),
    "Correlation 0.98": Case(lambda r: filtered(r, ar(0.98)), 3),
    "Errors that overlap by 24, squared": Case(lambda r: filtered(r, np.ones(24)) ** 2),
    "Shocks of 0.5, correlation 0.7": Case(lambda r: spells(r, 0.5, 0.7), 50),
    "Split traffic": Case(lambda r: split(r, steady(r), [0.6, *[0.1] * 4]), 200),
    "Skipping the hard samples": Case(skipping, 10),
    "Labels up to 60 periods late": Case(steady, 50, late=60),
    "Tolerance, correlation 0.9": Case(lambda r: filtered(r, ar(0.9), (SAMPLES, 1)), tolerance=0),
    # Noise that lasts longer than neighbouring periods show.
    "Shocks of 0.2, correlation 0.7": Case(lambda r: spells(r, 0.2, 0.7), 50),
    "Shocks of 0.2, correlation 0.9": Case(lambda r: spells(r, 0.2, 0.9), 50),
    "Shocks of 0.5, labels up to 60 late": Case(lambda r: spells(r, 0.5, 0), 50, late=60),
    "AR(2) of 0.5 and 0.4": Case(lambda r: filtered(r, ar(0.5, 0.4))),
    "Echo of 0.6 after 7 periods": Case(lambda r: filtered(r, ar(*[0] * 6, 0.6))),
    "Bursts of errors": Case(lambda r: 1.0 * (filtered(r, ar(0.9)) > 1.5)),
    "Long memory, d = 0.2": Case(lambda r: filtered(r, long_memory(0.2))),
    "Seasons of 168, out of step": Case(lambda r: waves(168, r.random(5)) + r.normal(size=EQUALS)),
}
DELAY = {
    "Errors fall from 25% to 10%, against 20%": Case(step, 1, 3000),
    "The same, in larger periods": Case(step, 50, 3000),
    "The same, split evenly": Case(lambda r: split(r, step(r), [0.5, 0.5]), 50, 3000),
    "20% and 30% swap for 30 periods": Case(swap, 50, 1500),
    "The same, labels up to 60 late": Case(swap, 50, 1500, late=60),
    "Short series, 10 against 3": Case(lambda r: r.normal([10, 3], 1, (100, 2))),
    "Outage, 10% to 60%": Case(
        lambda r: errors(r, (10**5, [0.1, 0.12]), (10**5, [0.6, 0.12])), 5000, 10**5
    ),
    "Loss up by half, after a spike": Case(spiked, 100, 5000),
    "5% canary, 10% against 30%": Case(
        lambda r: split(r, errors(r, (40_000, [0.3, 0.1])), [0.95, 0.05]), 200
    ),
    "Shadow test, then a split at 90% and 20%": Case(
        lambda r: split(r, errors(r, (5000, [0.1, 0.2]), (5000, [0.9, 0.2])), [0.5, 0.5], 5000),
        100,
        5000,
    ),
    "Lead of 1.5 deviations, correlation 0.9": Case(risen, 1, 3000),
    "Tolerance of 20%, errors from 10% to 30%": Case(
        lambda r: errors(r, (3000, [0.1]), (7000, [0.3])), 50, 3000, tolerance=0.2
    ),
}


def first_event(case: Case, rng: Generator) -> float:
    """The number of periods that had passed when the first event was known."""
    losses = case.draw(rng)
    period = "1d" if case.late else case.period
    monitor = sa.Monitor(range(losses.shape[1]), period=period, tolerance=case.tolerance)
    if not case.late:
        monitor.update_many(losses)
        return float(monitor.events[0].period) if monitor.events else np.inf
    day = np.arange(len(losses)) // case.period
    due = day + rng.integers(0, case.late + 1, len(day))
    for today in np.unique(due):
        rows = rng.permutation(np.flatnonzero(due == today))
        monitor.update_many(losses[rows], t=day[rows] * DAY)
        if monitor.events:
            return float(today + 1)
    monitor.close_period()
    return float(due.max() + 1) if monitor.events else np.inf


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--runs", default=100, show_default=True)
def main(seed: int, runs: int) -> None:
    def waits(case: Case) -> Array:
        rng = np.random.default_rng(seed)
        return np.array([first_event(case, rng) for _ in range(runs)]) - case.change // case.period

    rows = {
        name: [f"{case.period:,}", f"{np.isfinite(waits(case)).mean():.0%}"]
        for name, case in FALSE.items()
    }
    print_table("Equal models, 10,000 samples", ["Period", "Runs with a false event"], rows)

    rows = {}
    for name, case in DELAY.items():
        delays = waits(case)
        delays[delays <= 0] = np.inf  # an event before the change has not found it
        found = np.isfinite(delays).mean()
        rows[name] = [f"{case.period:,}", f"{np.median(delays):,.0f}", f"{found:.0%}"]
    print_table("A real change", ["Period", "Median delay, in periods", "Found"], rows)


if __name__ == "__main__":
    main()
