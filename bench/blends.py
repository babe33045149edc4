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


Panel = tuple[Array, Array, Array, Array]  # each sample's period, series, label and predictions
PANELS = "counts", "multiplicative", "mixed tails", "trends", "new series", "intermittent"


def simulated_panel(kind: str, seed: int, periods: int = 600, series: int = 46) -> Panel:
    """Seasonal counts whose sizes span a factor of 250, and four forecasts from their own past."""
    rng, time = np.random.default_rng(seed), np.arange(periods + 24)[:, None]
    shape = len(time), series
    sizes = np.geomspace(1, 250, series) * (0.1 if kind == "intermittent" else 8)
    season = rng.uniform(0, 0.4, series) * np.sin(2 * np.pi * time / 12)
    wander = (rng.normal(size=shape) * rng.uniform(0, 0.02, series)).cumsum(axis=0)
    slopes = rng.uniform(-0.004, 0.01, series) * (kind == "trends")
    noise = rng.standard_t(np.resize([2.5, 4, 100], series) if "tails" in kind else 100, shape)
    noise = noise.clip(-30, 30) * (0.0 if kind in ("counts", "intermittent") else 0.15)
    y = pd.DataFrame(rng.poisson(sizes * np.exp(season + wander + slopes * time + noise)))
    past = y.shift()
    forecasts = past, y.shift(12), past.ewm(alpha=0.3).mean(), past.rolling(12).mean()
    starts = 24 + rng.integers(0, periods - 510, series) * (kind == "new series")
    period, name = np.nonzero(time >= starts + np.zeros(series))
    return period, name, y.to_numpy()[period, name], np.stack(forecasts, axis=-1)[period, name]


def resale_panel(path: Path) -> Panel:
    """The price of each flat, from recent prices of its kind, in its town and in all towns."""
    sales = pd.read_csv(path)
    sales["period"], area = pd.factorize(sales.month)[0], sales.floor_area_sqm
    sales["rate"] = sales.resale_price / area
    sales["decade"], forecasts = sales.lease_commence_date // 10, []
    for keys in (["town", "flat_type"], ["town", "decade"], ["town", "storey_range"], ["decade"]):
        means = sales.pivot_table("rate", "period", keys).ewm(halflife=2).mean().shift()
        rates = means.unstack().rename("past")
        forecasts.append(sales.join(rates, on=[*keys, "period"]).past * area)
    table = np.column_stack(forecasts)
    kept = ~np.isnan(table).any(axis=1)
    columns = sales.period, pd.factorize(sales.town)[0], sales.resale_price
    period, town, price = (np.asarray(column)[kept] for column in columns)
    return period, town, price, table[kept]


def served_to(panel: Panel, *, by_series: bool, horizon: int = 1) -> pd.DataFrame:
    """For each series: its forecasts, their squared error, and the share that 90% intervals hold.

    Intervals that are still infinite are left out.
    """
    period, series, y, predictions = panel
    blend, served = sa.Blend(range(predictions.shape[1]), period=None, horizon=horizon), []
    periods = np.split(np.arange(len(y)), np.flatnonzero(np.diff(period)) + 1)
    names = series if by_series else np.full(len(y), None)
    for known, due in zip(periods, periods[horizon:], strict=False):
        blend.update_many(y[known], predictions[known], segment=names[known])
        blend.close_period()
        errors = blend.predict_many(predictions[due], names[due]) - y[due]
        for row, error in zip(due.tolist(), errors.tolist(), strict=True):
            low, high = blend.interval(predictions[row].tolist(), segment=names[row])
            served.append((series[row], error**2, low <= y[row] <= high if high < np.inf else None))
    groups = pd.DataFrame(served, columns=["series", "square", "held"], dtype=float).groupby(
        "series"
    )
    return groups.mean().assign(forecasts=groups.held.count())


def panel_row(panel: Panel, horizon: int) -> list[str]:
    apart, as_one = (served_to(panel, by_series=by, horizon=horizon) for by in (True, False))
    judged, ratios = apart.forecasts >= 500, apart.square / as_one.square
    ranges = (each.held[judged].agg(["min", "max"]) for each in (apart, as_one))
    errors = np.exp(np.log(ratios).mean()), apart.square.sum() / as_one.square.sum()
    return [*(f"{low:.1%} to {high:.1%}" for low, high in ranges), *(f"{x:.3f}" for x in errors)]


def print_panels(resales: Path | None) -> None:
    panels = {kind: simulated_panel(kind, seed) for seed, kind in enumerate(PANELS)}
    panels |= {"resales": resale_panel(resales)} if resales else {}
    columns = ["Covered, by series", "As one", "Squared error, typical series", "All series"]
    for horizon in (1, 6):
        rows = {kind: panel_row(panel, horizon) for kind, panel in panels.items()}
        print_table(f"Horizon {horizon}", columns, rows)


@click.command(help=__doc__)
@real_streams_option(help=real_errors.__doc__)
@click.option("--series", is_flag=True, help="Measure blends by series instead.")
@click.option(
    "--resales", type=click.Path(exists=True, path_type=Path), help="A CSV of flat sales."
)
def main(folder: Path | None, series: bool, resales: Path | None) -> None:
    if series:
        print_panels(resales)
        return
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
