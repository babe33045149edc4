"""A blend's squared error, as a ratio to the best single model's: python -m bench.blends"""

from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
from river import datasets

import stream_assess as sa
from bench.options import real_streams_option
from bench.scenarios import Array
from bench.tables import print_table

Predicted = tuple[str, Array, Array]  # a name, errors as samples by models, and period sizes


def real_errors(folder: Path | None) -> Iterator[Predicted]:
    """Each file has the columns `period` and `y`, and one of predictions for each model."""
    for path in sorted(folder.glob("*.csv*")) if folder else ():
        table = pd.read_csv(path)
        sizes, y = table.pop("period").value_counts().sort_index(), table.pop("y")
        yield path.name.partition(".")[0], table.sub(y, axis=0).to_numpy(), sizes.to_numpy()
    if not folder:
        polls, averages = zip(*datasets.TrumpApproval(), strict=True)
        errors = pd.DataFrame(polls).drop(columns="ordinal_date").sub(list(averages), axis=0)
        yield "pollsters", errors.to_numpy(), np.ones(len(errors), int)


def unseen_errors() -> Iterator[Predicted]:
    """Five simple forecasts of series that come with river."""
    series = {
        "airline": (datasets.AirlinePassengers(), 12),
        "approval": (datasets.TrumpApproval(), 7),
        "flow": (datasets.WaterFlow(), 24),
    }
    for name, (dataset, season) in series.items():
        y = pd.Series([float(y) for _, y in dataset])
        past = y.shift()
        forecasts = past, y.shift(season), past.ewm(alpha=0.3).mean(), past.rolling(season).mean()
        trended = past + y.shift(season) - past.shift(season)
        errors = pd.concat([*forecasts, trended], axis=1).sub(y, axis=0).dropna().to_numpy()
        yield name, errors, np.ones(len(errors), int)


def by_blend(periods: list[Array], horizon: int) -> Array:
    blend, weights = sa.Blend(range(periods[0].shape[1]), period=None, horizon=horizon), []
    for errors in periods:
        blend.update_many(np.zeros(len(errors)), errors)
        blend.close_period()
        weights.append(list(blend.weights.values()))
    return np.array(weights)


def by_mlpol(periods: list[Array], horizon: int) -> Array:
    """Gaillard, Stoltz and van Erven (2014), on the gradient of the loss, as opera runs it."""
    models = periods[0].shape[1]
    weights = [np.full(models, 1 / models)] * horizon
    regrets, squares, largest = np.zeros(models), np.zeros(models), 0.0
    for errors in periods:
        served = errors @ weights[-horizon]
        regret = 2 * served @ (served[:, None] - errors)
        regrets, squares = regrets + regret, squares + regret**2
        largest = max(largest, (regret**2).max())
        says = regrets.clip(0) / (squares + largest) if regrets.max() > 0 else np.ones(models)
        weights.append(says / says.sum())
    return np.array(weights[horizon:])


def by_best(periods: list[Array], horizon: int) -> Array:
    trace = sa.replay(np.vstack(periods) ** 2, list(map(len, periods)), horizon=horizon)
    return np.eye(len(trace.models))[trace.best]


def by_mean(periods: list[Array], horizon: int) -> Array:
    return np.full((len(periods), models := periods[0].shape[1]), 1 / models)


BLENDERS: dict[str, Callable[[list[Array], int], Array]] = {
    "`Blend`": by_blend,
    "MLpol": by_mlpol,
    "The monitor's best": by_best,
    "Plain mean": by_mean,
}


def ratio(blender: str, errors: Array, sizes: Array, horizon: int) -> float:
    weights = BLENDERS[blender](np.split(errors, sizes.cumsum()[:-1]), horizon)
    later = errors[sizes[:horizon].sum() :]
    served = (weights[:-horizon].repeat(sizes[horizon:], axis=0) * later).sum(axis=1)
    return float(served @ served / (later**2).sum(axis=0).min())


def miss_rate(errors: Array, sizes: Array) -> float:
    blend, missed = sa.Blend(range(errors.shape[1]), period=None), 0
    for period in np.split(errors, sizes.cumsum()[:-1]):
        missed += sum(not low <= 0 <= high for low, high in map(blend.interval, period.tolist()))
        blend.update_many(np.zeros(len(period)), period)
        blend.close_period()
    return missed / len(errors)


@click.command(help=__doc__)
@real_streams_option(help=real_errors.__doc__)
def main(folder: Path | None) -> None:
    for streams in (list(real_errors(folder)), list(unseen_errors())):
        names = [name for name, _, _ in streams]
        for horizon in (1, 8):
            rows = {}
            for blender in BLENDERS:
                ratios = [ratio(blender, errors, sizes, horizon) for _, errors, sizes in streams]
                rows[blender] = [f"{x:.2f}" for x in (np.exp(np.log(ratios).mean()), *ratios)]
            print_table(f"Horizon {horizon}", ["Mean", *names], rows)
        rates = [f"{miss_rate(errors, sizes):.1%}" for _, errors, sizes in streams]
        counts = [f"{len(errors):,}" for _, errors, _ in streams]
        print_table("90% intervals", names, {"Samples": counts, "Missed": rates})


if __name__ == "__main__":
    main()
