"""A quantile's pinball loss, as a ratio to the best fixed window's: python -m bench.quantiles"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numba
import numpy as np
import pandas as pd

import stream_assess as sa
from bench.blends import real_errors, unseen_errors
from bench.options import real_streams_option
from bench.scenarios import TUNED, UNSEEN, Array, Suite
from bench.tables import print_table

Tracker = Callable[[float, Array, Array], Array]  # a level, values and sizes to each period's say
LEVELS, POOL = (0.5, 0.9, 0.99), 2**16
NOISES = {  # each with how far its centre and its scale drift
    "absolute": (lambda rng: np.abs(rng.normal(size=POOL)), 0, 2),
    "normal": (lambda rng: rng.normal(size=POOL), 2, 0),
    "lognormal": (lambda rng: rng.lognormal(size=POOL), 0, 2),
    "student": (lambda rng: rng.standard_t(3, POOL), 2, 1),
}


def by_rule(q: float, values: Array, sizes: Array, rule: sa.PaperRule | None = None) -> Array:
    tracker, said = sa.Quantile(q, period=None, rule=rule), []
    for period in np.split(values, sizes.cumsum()[:-1]):
        tracker.update_many(period)
        tracker.close_period()
        said.append(tracker.value)
    return np.array(said)


def last_values(q: float, values: Array, sizes: Array, count: int) -> Array:
    rolling = pd.Series(values).rolling(count, min_periods=1)
    return rolling.quantile(q, interpolation="nearest").to_numpy()[sizes.cumsum() - 1]


@numba.njit
def by_dtaci(q: float, values: Array, sizes: Array) -> Array:
    """Gibbs and Candès (2024), with their step sizes and rates, on the last 500 values."""
    alpha, steps, span = 1 - q, 0.001 * 2.0 ** np.arange(8), 500
    rate = math.sqrt(3 / span * (math.log(len(steps) * span) + 2)) / (alpha * q)
    alphas, weights = np.full(len(steps), alpha), np.full(len(steps), 1 / len(steps))
    said, end = np.empty(len(sizes)), 0
    for period, size in enumerate(sizes):
        known = values[max(end - span, 0) : end]
        for value in values[end : end + size] if end else values[:0]:
            beta = np.mean(known >= value)  # the largest alpha that would have covered it
            weights *= np.exp(-rate * (alpha * (beta - alphas) - np.minimum(beta - alphas, 0)))
            weights = weights / weights.sum() * (1 - 0.5 / span) + 0.5 / span / len(steps)
            alphas += steps * (alpha - (beta <= alphas)) / size
        end += size
        level = min(max(1 - (weights * alphas).sum(), 0.0), 1.0)
        said[period] = np.quantile(values[max(end - span, 0) : end], level)
    return said


TRACKERS: dict[str, Tracker] = {
    "Default rule": by_rule,
    "Paper's rule": functools.partial(by_rule, rule=sa.PaperRule()),
    "DtACI": by_dtaci,
    "Last 500 values": functools.partial(last_values, count=500),
}


def windows(q: float, values: Array, sizes: Array) -> Iterator[Array]:
    """Of 1, 2, 4, ... periods of the usual size."""
    for power in range(len(sizes).bit_length() + 1):
        yield last_values(q, values, sizes, round(sizes.mean()) << power)


def overshoots(said: Array, values: Array, sizes: Array) -> Array:
    """Each value less what was said before its period, after the first twentieth of them."""
    first = len(sizes) // 20 + 1
    return values[sizes[:first].sum() :] - said[first - 1 : -1].repeat(sizes[first:])


def excess_loss(q: float, standardised: Array, pool: Array) -> Array:
    """The expected pinball loss of these guesses at a sorted pool's quantile, less the least."""
    sums = np.append(0, pool.cumsum())
    guesses = np.append(standardised, pool[int(q * POOL)])
    below = pool.searchsorted(guesses)
    losses = (below - q * POOL) * guesses - sums[below]
    return losses[:-1] - losses[-1]


def simulated(suite: Suite, seed: int, names: list[str]) -> dict[str, list[tuple[float, float]]]:
    """For each tracker and kind of stream, its ratio and the relative error of its miss rate."""
    rng, found = np.random.default_rng(seed), {name: [] for name in names}
    for (size, periods), shape, (draw, shift, stretch), q in itertools.product(
        suite.layouts, suite.shapes.values(), NOISES.values(), LEVELS
    ):
        pool, sizes = np.sort(draw(rng)), np.full(periods, size)
        level = shape(np.arange(periods) / periods, rng)
        centre, scale = shift * level, 1 + stretch * level
        values = (centre + scale * rng.choice(pool, (size, periods))).T.ravel()
        said = [*(TRACKERS[name](q, values, sizes) for name in names), *windows(q, values, sizes)]
        costs = [scale * excess_loss(q, (each - centre) / scale, pool) for each in said]
        totals = np.array(costs)[:, periods // 20 :].sum(axis=1)
        for name, own, total in zip(names, said, totals, strict=False):
            missed = np.mean(overshoots(own, values, sizes) > 0)
            found[name].append((total / totals[len(names) :].min(), abs(missed / (1 - q) - 1)))
    return found


def real_ratio(name: str, errors: Array, sizes: Array, q: float = 0.9) -> float:
    """On the absolute errors of the best model."""
    values = np.abs(errors[:, np.abs(errors).sum(axis=0).argmin()])
    said = TRACKERS[name](q, values, sizes), *windows(q, values, sizes)
    over = np.array([overshoots(each, values, sizes) for each in said])
    own, *others = (over * (q - (over < 0))).sum(axis=1)
    return float(own / min(others))


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@real_streams_option(help=real_errors.__doc__)
@click.option("--method", "chosen", type=click.Choice(list(TRACKERS)), multiple=True)
def main(seed: int, folder: Path | None, chosen: tuple[str, ...]) -> None:
    rows: dict[str, list[str]] = {name: [] for name in chosen or TRACKERS}
    for suite in (TUNED, UNSEEN):
        for name, found in simulated(suite, seed, list(rows)).items():
            ratios, errors = np.transpose(found)
            rows[name] += [f"{np.exp(np.log(ratios).mean()):.2f}", f"{errors.mean():.1%}"]
    for streams in (list(real_errors(folder)), list(unseen_errors())):
        for name, cells in rows.items():
            ratios = [real_ratio(name, errors, sizes) for _, errors, sizes in streams]
            cells.append(f"{np.exp(np.log(ratios).mean()):.3f}; {max(ratios):.2f}")
    columns = ["Simulated", "Coverage error", "Unseen", "Its coverage error", "Real; worst"]
    print_table("Method", [*columns, "Simple forecasts; worst"], rows)


if __name__ == "__main__":
    main()
