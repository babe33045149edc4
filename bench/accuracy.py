"""Accuracy, as ratios to the best fixed window in hindsight: python -m bench.accuracy"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import click
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from river import datasets

import stream_assess as sa
from bench.options import real_streams_option
from bench.rivals import METHODS, WINDOWS, Method, fixed_window, period_totals
from bench.scenarios import TUNED, UNSEEN, Array, Stream, Suite, kinds, persistent
from bench.tables import print_table

DEFAULT = "Default rule"
HORIZONS = (4, 16, 64)
Recorded: TypeAlias = tuple[str, Array, Array]  # a name, losses and period sizes


def squared_error(stream: Stream, estimates: Array) -> float:
    warm = len(estimates) // 20
    return float(np.mean((estimates - stream.truth)[warm:] ** 2))


def excess_loss(stream: Stream, choices: Array) -> float:
    return float(np.mean(stream.truth[np.arange(len(choices)), choices] - stream.truth.min(axis=1)))


def _each_model(method: Method, losses: Array, sizes: Array) -> Array:
    """Every model's estimates. Only the default rule lets the models inform one another."""
    if method is METHODS[DEFAULT]:
        return sa.replay(losses, sizes).value
    return np.column_stack([method(column, sizes) for column in losses.T])


def _cost(task: str, method: Method, stream: Stream) -> float:
    if task == "Panel":
        return squared_error(stream, _each_model(method, stream.losses, stream.sizes))
    cost = excess_loss if task == "Selection" else squared_error
    return cost(stream, method(stream.losses, stream.sizes))


def simulated(task: str, suite: Suite, seed: int, methods: Sequence[str]) -> pd.DataFrame:
    """Ratios by kind of stream and method, labelled by the shape of the drift."""

    def total(method: Method, streams: list[Stream]) -> float:
        return sum(_cost(task, method, stream) for stream in streams)

    shapes, rows = [], []
    for shape, streams in kinds(suite, seed, competing=task != "Assessment"):
        hindsight = min(total(functools.partial(fixed_window, k=k), streams) for k in WINDOWS)
        shapes.append(shape)
        rows.append([total(METHODS[name], streams) / hindsight for name in methods])
    return pd.DataFrame(rows, shapes, methods)


def real_streams(folder: Path | None) -> Iterator[Recorded]:
    for path in sorted(folder.glob("*.csv*")) if folder else ():
        table = pd.read_csv(path)
        sizes = table.pop("period").value_counts().sort_index()
        yield path.name.partition(".")[0], table.to_numpy(float), sizes.to_numpy()
    polls, averages = zip(*datasets.TrumpApproval(), strict=True)
    errors = pd.DataFrame(polls).drop(columns="ordinal_date").sub(list(averages), axis=0)
    yield "pollsters", errors.to_numpy() ** 2, np.ones(len(errors), int)


def _served_loss(totals: Array, choices: Array, horizon: int) -> float:
    return float(totals[np.arange(horizon, len(choices)), choices[:-horizon]].sum())


def served(
    streams: Iterable[Recorded], horizons: Sequence[int], methods: Sequence[str]
) -> pd.DataFrame:
    """Ratios of the loss of serving the model that was named best `horizon` periods earlier."""
    rows = {}
    for name, losses, sizes in streams:
        totals = period_totals(losses, sizes)
        fixed = [fixed_window(losses, sizes, k) for k in WINDOWS]
        choices = {rival: METHODS[rival](losses, sizes) for rival in methods if rival != DEFAULT}
        for horizon in (h for h in horizons if 8 * h <= len(sizes)):
            choices[DEFAULT] = sa.replay(losses, sizes, horizon=horizon).best
            hindsight = min(_served_loss(totals, each, horizon) for each in fixed)
            rows[name if horizon == 1 else f"{name}, {horizon}"] = {
                method: _served_loss(totals, choices[method], horizon) / hindsight
                for method in methods
            }
    return pd.DataFrame(rows).T


def draw(by_shape: dict[str, pd.DataFrame], path: Path) -> None:
    figure, axes = plt.subplots(1, len(by_shape), figsize=(11, 4.2), layout="constrained")
    for axis, (title, table) in zip(axes, by_shape.items(), strict=True):
        axis.axhline(1, color="0.6", linewidth=1)
        for method, marker in zip(table, "oXsv^DP", strict=False):
            ours = method == DEFAULT
            style = {"color": "black", "markersize": 8, "zorder": 3} if ours else {"alpha": 0.75}
            axis.semilogy(table[method], marker, label=method, **style)
        axis.set_title(title, loc="left")
        axis.tick_params(axis="x", rotation=45)
        axis.yaxis.set_major_formatter("{x:g}")
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("× the best fixed window in hindsight")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.savefig(path, dpi=90)


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@real_streams_option(
    help="A folder of CSV files, each with a `period` column and a column of losses per model."
)
@click.option("--plot", type=Path, help="Draw the figures by shape of drift to this file.")
@click.option(
    "--method",
    "chosen",
    type=click.Choice(list(METHODS)),
    multiple=True,
    help="Run this method alone. May be repeated.",
)
@click.option("--large", is_flag=True, help="Only simulate periods of 100 samples or more.")
def main(
    seed: int, folder: Path | None, plot: Path | None, chosen: tuple[str, ...], large: bool
) -> None:
    methods = list(dict.fromkeys(chosen or METHODS))
    suites = [
        each._replace(layouts=each.layouts[-1:]) if large else each for each in (TUNED, UNSEEN)
    ]
    logs = {
        f"{task}{label}": np.log(simulated(task, suite, seed, methods))
        for task in ("Assessment", "Panel", "Selection")
        for label, suite in zip(["", ", unseen"], suites, strict=True)
    }
    serving = {}
    if not large:
        real = list(real_streams(folder))
        serving["Real"] = served(real, [1], methods)
        serving["Late"] = served([*real, ("persistent", *persistent(seed))], HORIZONS, methods)
    rows = {
        method: [f"{np.exp(table[method].mean()):.2f}" for table in logs.values()]
        + [
            f"{np.exp(np.log(table[method]).mean()):.3f} ({table[method].max():.2f})"
            for table in serving.values()
        ]
        for method in methods
    }
    print_table("Method", [*logs, *(f"{title} (worst)" for title in serving)], rows)

    by_shape = {}
    for task in ("Assessment", "Selection"):
        both = pd.concat([logs[task], logs[f"{task}, unseen"]])
        by_shape[task] = np.exp(both.groupby(level=0, sort=False).mean())
    for title, table in (by_shape | serving).items():
        rows = {name: [f"{ratio:.2f}" for ratio in table[name]] for name in chosen or [DEFAULT]}
        print_table(title, list(table.index), rows)
    if plot:
        draw(by_shape, plot)


if __name__ == "__main__":
    main()
