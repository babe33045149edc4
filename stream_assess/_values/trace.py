"""What a monitor said after each period, and its figure: who led, the estimates, their windows."""

import dataclasses
import datetime as dt
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.attendance import PATIENCE
from .._kernels.layout import Floats, Integers
from .checks import require
from .names import MOST_LISTED, Name, as_names, counted, digits_for, position_of
from .styles import (
    GREY,
    PLAIN_STYLES,
    Figure,
    Looks,
    Palette,
    Timeline,
    axis,
    figure_layout,
    literal,
    log_axis,
    series,
    shortened,
    timeline_of,
    translucent,
)

MOST_DRAWN = 2000  # rows
_FAINT_SHARE = 5  # all faint lines together have this many times the points of one in colour
_OVERHANG = 0.03  # of the timeline, by which the strips run on, so that the newest leader shows
_NAMED_REIGN = 0.04  # of the timeline; plotly is slow to find that a name does not fit
_SPAN_FOR_LOG_SCALE = 10  # the highest loss over the lower quartile
_FEATURED_AMONG_MANY = 5
_BANDS = 2  # more would merge into one stain
_NOTABLE_LEAD = 0.1  # as a share of the rows


@dataclass(frozen=True, eq=False)
class Trace:
    """What a monitor said after each period, as read-only arrays.

    Attributes:
        models: The names of the columns.
        value, window, low, high: Each model's `Estimate`, periods by models.
        mean, weight: Each period's own mean loss and scored weight, periods by models.
        best, champion: For each period, an index into `models`. In a monitor's history it is −1
            for a model that has since been removed.
        time: The newest sample's time in UTC after each period, or NaT.
        period: Each row's number, from 1. A monitor's history skips some.
    """

    models: tuple[Name, ...]
    value: NDArray[np.float64]
    window: NDArray[np.int64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    mean: NDArray[np.float64]
    weight: NDArray[np.float64]
    best: NDArray[np.int64]
    champion: NDArray[np.int64]
    time: NDArray[np.datetime64]
    period: NDArray[np.int64] = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.period is None:
            vars(self)["period"] = np.arange(1, len(self) + 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # older pickles have no `period`

    def __len__(self) -> int:
        return len(self.best)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each period and model."""
        return require("pandas", "to_frame()").DataFrame(long_columns(self))

    def plot(self, *, highlight: Iterable[Name] | None = None) -> Any:
        """A plotly figure of who led, each model's estimate with its band, and its window.

        Only the models in `highlight` get a colour and a band. By default all get a colour,
        or five among more than ten, and two a band. It needs the `dashboard` extra.

        >>> import stream_assess as sa
        >>> figure = sa.replay({"old": [1, 2, 5, 6], "new": [3, 4, 3, 4]}).plot()
        >>> [line.name for line in figure.data if line.showlegend]
        ['old', 'new']
        """
        plotly = require("plotly.graph_objects", "plot()", extra="dashboard")
        wanted = () if highlight is None else as_names(highlight)
        positions = {name: position for position, name in enumerate(self.models)}
        for name in wanted:
            position_of(name, positions)
        featured, banded = (wanted, wanted) if wanted else featured_in(self)
        looks = Looks(Palette().styles(positions, featured), shortened(self.models), banded)
        figure = timeline_figure(self, looks, quantity="estimate")
        figure["layout"] |= {"template": "plotly_white", "height": 560}
        figure["layout"]["modebar"] = {"remove": ["sendChartToCloud"]}  # it would upload the data
        return plotly.Figure(figure)


def long_columns(trace: Trace) -> dict[str, Any]:
    """A trace as columns with a row for each period and model."""
    periods, models = trace.value.shape
    index = np.arange(models)
    columns: dict[str, Any] = {"period": np.repeat(trace.period, models)}
    if not np.isnat(trace.time).all():
        columns["time"] = np.repeat(trace.time, models)
    columns["model"] = np.tile(np.array(trace.models, dtype=object), periods)
    for field in ("value", "window", "low", "high", "mean", "weight"):
        columns[field] = getattr(trace, field).ravel()
    columns["best"] = (trace.best[:, None] == index).ravel()
    columns["champion"] = (trace.champion[:, None] == index).ravel()
    return columns


def featured_in(trace: Trace, wanted: Sequence[Name] = ()) -> tuple[Sequence[Name], Sequence[Name]]:
    """The models that get a colour, which are all unless they are many, and those with a band."""
    others = (trace.models[model] for model in _by_interest(trace) if model >= 0)
    ranking = list(dict.fromkeys([*wanted, *others]))
    few = len(trace.models) <= len(PLAIN_STYLES)
    return trace.models if few else ranking[:_FEATURED_AMONG_MANY], ranking[:_BANDS]


def _by_interest(trace: Trace) -> list[int]:
    """The best model and the champion, past leaders, then the best's closest rivals."""
    if not len(trace):
        return list(range(len(trace.models)))
    leads = np.bincount(trace.best[trace.best >= 0])
    leaders = [m for m in np.argsort(-leads)[:2].tolist() if leads[m] >= _NOTABLE_LEAD * len(trace)]
    rivals = np.argsort(abs(trace.value[-1] - trace.value[-1, trace.best[-1]]), kind="stable")
    return [int(trace.best[-1]), int(trace.champion[-1]), *leaders, *rivals.tolist()]


def timeline_figure(
    trace: Trace,
    looks: Looks,
    *,
    quantity: str,
    zone: dt.tzinfo = dt.UTC,
    silent: Collection[Name] = (),
    rows: int = MOST_DRAWN,
) -> Figure:
    """Three panels over one timeline. Models without a style are drawn faintly, with no band."""
    kept = _spaced(trace.period, rows)
    changes = np.flatnonzero(np.diff(trace.champion)) + 1
    kept = np.union1d(kept, changes[-rows:])
    absent = _absences(trace, silent)[kept]
    columns = {f.name: getattr(trace, f.name)[kept] for f in dataclasses.fields(trace)[1:]}
    for name, nothing in (("value", np.nan), ("low", np.nan), ("high", np.nan), ("window", 0)):
        columns[name] = np.where(absent | ~np.isfinite(columns[name]), nothing, columns[name])
    trace = Trace(trace.models, **columns)
    timeline = timeline_of(trace.period, trace.time, zone)
    featured = [trace.models.index(name) for name in looks.styles]
    banded = [trace.models.index(name) for name in looks.banded]
    digits = digits_for(trace.value[-1:, featured].flat)
    data = [_reigns(trace, role, looks, timeline) for role in ("best", "champion")]
    if len(featured) < len(trace.models):
        data.append(_faint_lines(trace, looks, timeline, rows * _FAINT_SHARE, digits))
    data += [_band(trace, model, looks, timeline) for model in banded]
    for model in featured:
        data += _lines(trace, model, looks, timeline, digits)
    windows = trace.window[:, featured]
    return {
        "data": data,
        "layout": figure_layout(
            xaxis=axis(timeline.title, type=timeline.kind, anchor="y2"),
            yaxis=_loss_axis(trace, featured, banded, quantity) | {"domain": [0.26, 0.85]},
            yaxis2=log_axis("window", _span(windows[windows > 0]), domain=[0, 0.21]),
            yaxis3=axis(
                "",
                type="category",
                domain=[0.875, 0.99],
                range=[1.5, -0.5],
                fixedrange=True,
                showgrid=False,
                tickmode="linear",
            ),
            barmode="overlay",
            bargap=0.08,
            uniformtext={"mode": "hide", "minsize": 10},
        ),
    }


def _spaced(periods: Integers, most: int) -> Integers:
    """Rows from the first to the last, spread over both the axis and a history's finer end."""
    rows = np.arange(len(periods))
    if len(rows) <= most:
        return rows
    along = rows / rows[-1] + (periods - periods[0]) / max(periods[-1] - periods[0], 1)
    return np.unique(np.searchsorted(along, np.linspace(0, along[-1], most)))


def _absences(trace: Trace, silent: Collection[Name]) -> NDArray[np.bool_]:
    """Where a model had stopped being scored, so that its estimate told only of the past."""
    absent = np.zeros(trace.value.shape, bool)
    for model in np.flatnonzero((trace.weight == 0).any(axis=0)):
        scored = np.flatnonzero(trace.weight[:, model] > 0)
        pauses = np.diff(scored, append=len(trace))
        long = pauses > PATIENCE * (np.median(pauses[:-1]) if len(scored) > 1 else math.inf)
        long[-1:] |= trace.models[model] in silent
        for last, pause in zip(scored[long], pauses[long], strict=True):
            absent[last + 1 : last + pause, model] = True
    return absent


def _reigns(trace: Trace, role: str, looks: Looks, timeline: Timeline) -> Figure:
    """A strip with a bar for each run of rows in which one model was best, or champion."""
    holders, numbers = getattr(trace, role), timeline.numbers
    span = (np.ptp(numbers) if len(numbers) else 0) or (1 if timeline.kind == "linear" else 1e8)
    starts = np.flatnonzero(np.diff(holders, prepend=-2))
    lengths = np.diff(np.append(numbers[starts], numbers[-1:] + _OVERHANG * span))
    known = holders[starts] >= 0  # not since removed
    starts, lengths = starts[known], lengths[known]
    names = [trace.models[holder] for holder in holders[starts]]
    labels = {name: literal(looks.labels[name]) for name in set(names)}
    colours = {name: looks.styles[name].colour if name in looks.styles else GREY for name in labels}
    fills = [  # grey neighbours differ in shade
        translucent(colours[name], 0.55 if name in looks.styles or place % 2 else 0.3)
        for place, name in enumerate(names)
    ]
    named = zip(names, lengths >= _NAMED_REIGN * span, strict=True)
    return {
        "type": "bar",
        "uid": role,
        "name": role,
        "orientation": "h",
        "yaxis": "y3",
        "y": [role] * len(names),
        "base": timeline.places[starts].tolist(),
        "x": lengths,
        "text": [labels[name] if fits else "" for name, fits in named],
        "hovertext": [labels[name] for name in names],
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "textfont": {"size": 11},
        "marker": {"color": fills, "line": {"width": 0}},
        "hovertemplate": "%{y}: %{hovertext}<extra></extra>",
        "showlegend": False,
    }


def _faint_lines(
    trace: Trace, looks: Looks, timeline: Timeline, points: int, digits: int
) -> Figure:
    """One broken line for the closest models without a style, as each line costs plotly dearly."""
    closest = dict.fromkeys(model for model in _by_interest(trace) if model >= 0)
    unstyled = [model for model in closest if trace.models[model] not in looks.styles]
    others = sorted(unstyled[:MOST_LISTED])
    rows = _spaced(trace.period, max(points // len(others), 10))
    values = np.pad(trace.value[rows][:, others], ((0, 1), (0, 0)), constant_values=np.nan)
    places = np.append(timeline.places[rows], timeline.places[-1:])
    labels = [literal(looks.labels[trace.models[model]]) for model in others]
    return {
        "type": "scatter",
        "mode": "lines",
        "uid": "others",
        "name": f"{MOST_LISTED} of " * (len(unstyled) > MOST_LISTED)
        + counted(len(unstyled), "other"),
        "showlegend": True,
        "legendrank": 2000,
        "x": np.tile(places, len(others)),
        "y": values.T.ravel(),
        "hovertext": np.repeat(labels, len(places)),
        "line": {"color": translucent(GREY, 0.3), "width": 1},
        "hovertemplate": f"%{{hovertext}}<br>%{{x}}<br>%{{y:.{digits}~g}}<extra></extra>",
    }


def _band(trace: Trace, model: int, looks: Looks, timeline: Timeline) -> Figure:
    """An outline for each stretch that has an interval: out along the top, and back below."""
    name, low, high = trace.models[model], trace.low[:, model], trace.high[:, model]
    bounded = np.flatnonzero(~np.isnan(low + high))
    runs = np.split(bounded, np.flatnonzero(np.diff(bounded) > 1) + 1)
    x = np.concatenate([timeline.places[np.r_[run, run[::-1], run[:1]]] for run in runs])
    y = np.concatenate([np.r_[high[run], low[run[::-1]], run[:1] * np.nan] for run in runs])
    return series(name, looks, "band", x, y) | {
        "line": {"width": 0},
        "hoverinfo": "skip",
        "fill": "toself",
        "fillcolor": translucent(looks.styles[name].colour, min(0.16, 0.4 / len(looks.banded))),
    }


def _lines(
    trace: Trace, model: int, looks: Looks, timeline: Timeline, digits: int
) -> Iterator[Figure]:
    name, window = trace.models[model], trace.window[:, model]
    style, x = looks.styles[name], timeline.places
    marker = {"color": style.colour, "symbol": style.symbol, "size": 8, "maxdisplayed": 7}
    yield series(name, looks, "value", x, trace.value[:, model]) | {
        "mode": "lines+markers",
        "showlegend": True,
        "line": {"color": style.colour, "width": 2},
        "marker": marker,
        "hovertemplate": f"%{{fullData.name}}<br>%{{x}}<br>%{{y:.{digits}~g}}<extra></extra>",
    }
    yield series(name, looks, "window", x, np.where(window > 0, window, np.nan)) | {
        # Among many models, the browser has enough to draw without these markers.
        "mode": "lines+markers" if len(looks.styles) == len(trace.models) else "lines",
        "yaxis": "y2",
        "line": {"color": style.colour, "width": 1.25},
        "marker": marker | {"size": 6},
        "hovertemplate": "%{fullData.name}<br>%{x}<br>window of %{y:,d}<extra></extra>",
    }


def _loss_axis(
    trace: Trace, featured: list[int], banded: list[int], quantity: str
) -> dict[str, Any]:
    """An axis on which no spike, early wide band or hopeless model flattens the rest."""
    drawn = trace.value[:, featured], trace.low[:, banded], trace.high[:, banded]
    values, lows, highs = (column[np.isfinite(column)] for column in drawn)
    if not len(values):
        return axis(quantity, type="linear")
    positive = values[values > 0]
    if values.min() >= 0 and len(positive) and _is_lopsided(positive):
        latest = trace.value[-1, featured]
        least = float(latest[latest > 0].min(initial=np.quantile(positive, 0.01))) / 1.4
        most = float(values.max()) * 1.4
        limits = {"clipmin": least, "clipmax": most}
        return log_axis(f"{quantity}, log scale", most / least, 300, autorangeoptions=limits)
    least = min(values.min(), np.quantile(lows, 0.1) if len(lows) else math.inf)
    most = max(values.max(), np.quantile(highs, 0.9) if len(highs) else -math.inf)
    room = (most - least) * 0.05
    limits = {"clipmin": float(least - room), "clipmax": float(most + room)} if room else {}
    return axis(quantity, type="linear", autorangeoptions=limits)


def _is_lopsided(positive: Floats) -> bool:
    return bool(positive.max() > _SPAN_FOR_LOG_SCALE * np.quantile(positive, 0.25))


def _span(positive: Integers) -> float:
    return float(positive.max() / positive.min()) if len(positive) else 1.0
