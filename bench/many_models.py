"""Choosing among many models by a few references, beside all pairs: python -m bench.many_models"""

from unittest.mock import patch

import click
import numpy as np
from numpy.random import Generator

import stream_assess as sa
from bench.scenarios import Array
from bench.tables import print_table

PERIODS, SAMPLES = 300, 10


def biases(rng: Generator, models: int, drift: str) -> Array:
    """Periods by models. Each odd model is a near twin of the one before."""
    if drift == "steps":
        found = rng.normal(0, 0.7, (4, models)).repeat(PERIODS // 4, axis=0)
    else:
        found = rng.normal(0, 0.7, models) + rng.normal(0, 0.03, (PERIODS, models)).cumsum(axis=0)
    found[:, 1::2] = found[:, ::2] + rng.normal(0, 0.03, models // 2)
    return found


def excess_losses(rng: Generator, models: int, drift: str) -> Array:
    """Of the best model by references, and by all pairs. The first model has diverged."""
    bias, own = biases(rng, models, drift), rng.uniform(0.2, 0.6, models // 2).repeat(2)
    bias[:, 0] = 1e4
    shape = PERIODS * SAMPLES, models // 2
    noise = rng.normal(size=(shape[0], 1)) + own * rng.normal(size=shape).repeat(2, axis=1)
    losses, truth = (bias.repeat(SAMPLES, axis=0) + noise) ** 2, bias**2 + own**2
    choices = [sa.replay(losses, SAMPLES, incumbent=False).best]
    with patch("stream_assess._kernels.comparisons.MOST_ALL_PAIRS", models):
        choices.append(sa.replay(losses, SAMPLES, incumbent=False).best)
    return (truth[range(PERIODS), np.array(choices)] - truth.min(axis=1)).sum(axis=1)


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--runs", default=20, show_default=True)
def main(seed: int, runs: int) -> None:
    rng, drifts, rows = np.random.default_rng(seed), ["steps", "walks"], {}
    for models, count in ((50, runs), (200, runs // 4)):
        totals = [sum(excess_losses(rng, models, drift) for _ in range(count)) for drift in drifts]
        rows[str(models)] = [f"{few / every:.2f}" for few, every in totals]
    print_table("Models", drifts, rows)


if __name__ == "__main__":
    main()
