"""A/A tests on users who come back: python -m bench.units"""

import click
import numpy as np
import statsmodels.api as sm
from numpy.random import Generator

import stream_assess as sa
from bench.scenarios import Array
from bench.tables import print_table

# Users, samples, samples in a period, and the spread of the logarithm of users' activity.
SIZES = (
    (200, 20_000, 200, 1.0),
    (200, 20_000, 1000, 1.5),
    (5000, 30_000, 100, 1.0),
    (1000, 5000, 1, 1.0),
)
RULES = {"Default rule": None, "All history": sa.FixedWindow(None)}


def errors(rng: Generator, users: Array, models: int) -> Array:
    """Of 0 or 1. A user's own bent is 30% of the variance behind them."""
    bents = rng.normal(0, 0.3**0.5, (users.max() + 1, models))
    return 1.0 * (bents[users] + rng.normal(0, 0.7**0.5, (len(users), models)) > 0.8)


def experiment(rng: Generator, users: Array, *, split: bool) -> tuple[Array, float]:
    """Two equal models' losses, and the cluster-robust standard error of their gap."""
    if split:
        seen, arms = errors(rng, users, 1)[:, 0], rng.integers(2, size=users.max() + 1)[users]
        losses = np.where(arms[:, None] == [0, 1], seen[:, None], np.nan)
        model = sm.OLS(seen, sm.add_constant(arms))
    else:
        losses = errors(rng, users, 2)
        model = sm.OLS(losses[:, 0] - losses[:, 1], np.ones(len(users)))
    return losses, model.fit(cov_type="cluster", cov_kwds={"groups": users}).bse[-1]


def figures(rng: Generator, size: tuple[int, int, int, float], split: bool, runs: int) -> list[str]:
    (count, samples, period, spread), found = size, []
    for _ in range(runs):
        activity = rng.lognormal(0, spread, count)
        users = rng.choice(count, samples, p=activity / activity.sum())
        losses, error = experiment(rng, users, split=split)
        for rule, unit in [(None, None), *((each, users) for each in RULES.values())]:
            monitor = sa.Monitor([0, 1], period=period, rule=rule)
            monitor.update_many(losses, unit=unit)
            gap, misled = monitor.gap(0, 1), monitor.events or not monitor.snapshot().tied
            found.append((bool(misled), (gap.high - gap.low) / (2 * 1.96 * error)))
    by_rule = np.reshape(found, (runs, -1, 2)).transpose(1, 2, 0)
    return [f"{misled.mean():.0%}; {np.median(widths):.2f}" for misled, widths in by_rule]


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--runs", default=200, show_default=True)
def main(seed: int, runs: int) -> None:
    rng, rows = np.random.default_rng(seed), {}
    for kind in ("Split", "Paired"):
        for size in SIZES:
            name = f"{kind}, {size[0]:,} users, periods of {size[2]:,}"
            rows[name] = figures(rng, size, kind == "Split", runs)
    print_table("Runs misled; width", ["With no unit", *RULES], rows)


if __name__ == "__main__":
    main()
