"""Who led, each model's loss with its band, and its window, over time."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._kernels.layout import Floats, Integers
from ..._values.extras import require
from ..._values.names import Name, as_names, position_of
from ..._values.results import Trace
from .styles import (
    GREY,
    Figure,
    Style,
    Styles,
    axis,
    figure_layout,
    label,
    log_axis,
    styles_for,
    translucent,
)

_MOST_ROWS = 2000
_MOST_POINTS = 50_000
_SPAN_FOR_LOG_SCALE = 10  # the highest loss over the lower quartile


def plot(trace: Trace, highlight: Iterable[Name] | None) -> Any:
    """A trace as one of plotly's own figure objects."""
    plotly = require("plotly.graph_objects", "plot()", extra="dashboard")
    wanted = () if highlight is None else as_names(highlight)
    positions = {name: position for position, name in enumerate(trace.models)}
    for name in wanted:
        position_of(name, positions)
    styles = styles_for(trace, wanted)
    figure = timeline_figure(
        trace, {name: styles[name] for name in wanted} or styles, quantity="estimate"
    )
    figure["layout"] |= {"template": "plotly_white", "height": 560}
    figure["layout"]["modebar"] = {"remove": ["sendChartToCloud"]}  # it would upload the data
    return plotly.Figure(figure)


class _Timeline(NamedTuple):
    """Where the rows go on the horizontal axis."""

    title: str
    kind: str
    places: NDArray[Any]
    numbers: Floats  # in the unit that plotly measures bars in


def timeline_figure(
    trace: Trace, styles: Styles, *, quantity: str, periods: Integers | None = None
) -> Figure:
    """Three panels over one timeline. Models without a style are drawn faintly, with no band."""
    trace, periods = _thinned(trace, np.arange(len(trace)) + 1 if periods is None else periods)
    timeline = _timeline(trace, periods)
    featured = [trace.models.index(name) for name in styles]
    others = [model for model, name in enumerate(trace.models) if name not in styles]
    data = [_reigns(trace, role, styles, timeline) for role in ("best", "champion")]
    for model in others:
        data.append(_faint_line(trace, model, others, timeline))
    for model in featured:
        data += _band(trace, model, styles[trace.models[model]], timeline)
    for model in featured:
        data += _lines(trace, model, styles[trace.models[model]], timeline)
    windows = trace.window[:, featured]
    return {
        "data": data,
        "layout": figure_layout(
            xaxis=axis(timeline.title, type=timeline.kind, anchor="y2"),
            yaxis=_loss_axis(trace, featured, quantity) | {"domain": [0.26, 0.85]},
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


def _thinned(trace: Trace, periods: Integers) -> tuple[Trace, Integers]:
    """Evenly spaced rows, with the first and the last, and no more than a browser draws quickly."""
    most = max(100, min(_MOST_ROWS, _MOST_POINTS // len(trace.models)))
    if len(trace) <= most:
        return trace, periods
    rows = np.linspace(0, len(trace) - 1, most).round().astype(int)
    arrays = [field.name for field in dataclasses.fields(trace) if field.name != "models"]
    thin = dataclasses.replace(trace, **{name: getattr(trace, name)[rows] for name in arrays})
    return thin, periods[rows]


def _timeline(trace: Trace, periods: Integers) -> _Timeline:
    time = trace.time.astype("M8[ms]")
    if not len(time) or np.isnat(time).any() or (len(time) > 1 and time[0] == time[-1]):
        return _Timeline("period", "linear", periods.astype(float), periods.astype(float))
    # As text, since plotly would shift numbers to the browser's time zone.
    return _Timeline("time, UTC", "date", np.datetime_as_string(time), time.astype(float))


def _reigns(trace: Trace, role: str, styles: Styles, timeline: _Timeline) -> Figure:
    """A strip with a bar for each run of rows in which one model was best, or champion."""
    holders = getattr(trace, role)
    starts = np.flatnonzero(np.diff(holders, prepend=-2))
    stops = np.append(starts[1:], len(holders) - 1)[: len(starts)]
    known = holders[starts] >= 0  # not since removed
    starts, stops = starts[known], stops[known]
    names = [trace.models[holder] for holder in holders[starts]]
    labels = {name: label(name) for name in set(names)}
    colours = {name: styles[name].colour if name in styles else GREY for name in labels}
    fills = {name: translucent(colour, 0.55) for name, colour in colours.items()}
    return {
        "type": "bar",
        "uid": role,
        "name": role,
        "orientation": "h",
        "yaxis": "y3",
        "y": [role] * len(names),
        "base": timeline.places[starts].tolist(),
        "x": timeline.numbers[stops] - timeline.numbers[starts],
        "text": [labels[name] for name in names],
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "textfont": {"size": 11},
        "marker": {"color": [fills[name] for name in names], "line": {"width": 0}},
        "hovertemplate": "%{y}: %{text}<extra></extra>",
        "showlegend": False,
    }


def _series(trace: Trace, model: int, part: str, y: Floats, timeline: _Timeline) -> Figure:
    name = trace.models[model]
    key = str(name).encode(errors="backslashreplace").hex()  # plotly puts it in CSS selectors
    return {
        "type": "scatter",
        "mode": "lines",
        "uid": f"{part}-{key}",
        "name": label(name),
        "legendgroup": f"model-{key}",
        "showlegend": False,
        "x": timeline.places,
        "y": np.where(np.isfinite(y), y, np.nan),
        "hovertemplate": "%{fullData.name}<br>%{x}<br>%{y:.4~g}<extra></extra>",
    }


def _faint_line(trace: Trace, model: int, others: list[int], timeline: _Timeline) -> Figure:
    line = _series(trace, model, "value", trace.value[:, model], timeline)
    line |= {"line": {"color": translucent(GREY, 0.3), "width": 1}, "legendgroup": "others"}
    if model == others[0]:  # it stands for all of them in the legend
        hover = line["hovertemplate"].replace("fullData.name", "meta")
        line |= {"meta": line["name"], "hovertemplate": hover, "name": f"{len(others)} others"}
        line |= {"showlegend": True, "legendrank": 2000}
    return line


def _band(trace: Trace, model: int, style: Style, timeline: _Timeline) -> Iterator[Figure]:
    low, high = trace.low[:, model], trace.high[:, model]
    bounded = np.isfinite(low) & np.isfinite(high)
    edge = {"line": {"width": 0}, "hoverinfo": "skip", "hovertemplate": ""}
    fill = {"fill": "tonexty", "fillcolor": translucent(style.colour, 0.16)}
    yield _series(trace, model, "low", np.where(bounded, low, np.nan), timeline) | edge
    yield _series(trace, model, "high", np.where(bounded, high, np.nan), timeline) | edge | fill


def _lines(trace: Trace, model: int, style: Style, timeline: _Timeline) -> Iterator[Figure]:
    marker = {"color": style.colour, "symbol": style.symbol, "size": 8, "maxdisplayed": 7}
    yield _series(trace, model, "value", trace.value[:, model], timeline) | {
        "mode": "lines+markers",
        "showlegend": True,
        "line": {"color": style.colour, "width": 2},
        "marker": marker,
    }
    window = trace.window[:, model]
    yield _series(trace, model, "window", np.where(window > 0, window, np.nan), timeline) | {
        "mode": "lines+markers",
        "yaxis": "y2",
        "line": {"color": style.colour, "width": 1.25},
        "marker": marker | {"size": 6},
        "hovertemplate": "%{fullData.name}<br>%{x}<br>window of %{y:,d}<extra></extra>",
    }


def _loss_axis(trace: Trace, featured: list[int], quantity: str) -> dict[str, Any]:
    """An axis on which no spike, early wide band or hopeless model flattens the rest."""
    values, lows, highs = (
        column[np.isfinite(column)]
        for column in (array[:, featured] for array in (trace.value, trace.low, trace.high))
    )
    if not len(values):
        return axis(quantity, type="linear")
    positive = values[values > 0]
    if values.min() >= 0 and len(positive) and _is_lopsided(positive):
        latest = trace.value[-1, featured]
        least = float(latest[latest > 0].min(initial=np.quantile(positive, 0.01))) / 1.4
        most = float(values.max()) * 1.4
        limits = {"clipmin": least, "clipmax": most}
        return log_axis(f"{quantity}, log scale", most / least, autorangeoptions=limits)
    least = min(values.min(), np.quantile(lows, 0.1) if len(lows) else math.inf)
    most = max(values.max(), np.quantile(highs, 0.9) if len(highs) else -math.inf)
    room = (most - least) * 0.05
    limits = {"clipmin": float(least - room), "clipmax": float(most + room)} if room else {}
    return axis(quantity, type="linear", autorangeoptions=limits)


def _is_lopsided(positive: Floats) -> bool:
    return bool(positive.max() > _SPAN_FOR_LOG_SCALE * np.quantile(positive, 0.25))


def _span(positive: Integers) -> float:
    return float(positive.max() / positive.min()) if len(positive) else 1.0
