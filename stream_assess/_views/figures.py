"""The figures that only pages show: why a window has its length, and a blend's weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._kernels.layout import Floats, Records
from .._values.names import Name, counted
from .._values.results import Estimate
from .._values.styles import (
    GREY,
    Figure,
    Looks,
    Style,
    Timeline,
    axis,
    figure_layout,
    log_axis,
    series,
    translucent,
)

_MOST_WINDOWS = 120


def curves_figure(curve: Records, estimate: Estimate, style: Style, *, quantity: str) -> Figure:
    """The mean, bias and noise of each window that the rule weighed, and the estimate."""
    curve = _thinned(curve)
    windows, weight = curve["window"].astype(float), curve["weight"]

    def line(name: str, y: Floats, **options: Any) -> Figure:
        return {
            "type": "scatter",
            "mode": "lines" if len(curve) > 1 else "markers",
            "uid": name.replace(" + ", "-"),
            "name": name,
            "x": windows,
            "y": np.where(np.isfinite(y), y, np.nan),
            "hovertemplate": f"last %{{x:,d}} periods<br>{name} %{{y:.4~g}}<extra></extra>",
            **options,
        }

    dots = np.where(weight >= 0.01, 4 + 10 * np.sqrt(weight / (weight.max() or 1)), 0)
    means = line(
        "mean",
        curve["mean"],
        mode="lines+markers",
        yaxis="y2",
        showlegend=False,
        line={"color": style.colour, "width": 1.5},
        marker={"size": dots, "color": style.colour, "opacity": 0.9, "line": {"width": 0}},
        customdata=weight,
        hovertemplate="last %{x:,d} periods<br>mean %{y:.6~g}<br>"
        "%{customdata:.0%} of the estimate<extra></extra>",
    )
    total = curve["bias"] + curve["noise"]
    window, value = estimate.window, estimate.value
    marks = [
        {"xref": "x", "yref": "paper", "x0": window, "x1": window, "y0": 0, "y1": 1},
        {"xref": "paper", "yref": "y2", "x0": 0, "x1": 1, "y0": value, "y1": value},
    ]
    dashed = {"type": "line", "line": {"color": GREY, "width": 1.5, "dash": "dash"}}
    return {
        "data": [
            means,
            line("bias + noise", total, line={"color": translucent(GREY, 0.45), "width": 5}),
            line("bias", curve["bias"], line={"color": style.colour, "width": 2}),
            line("noise", curve["noise"], line={"color": style.colour, "width": 2, "dash": "dot"}),
        ],
        "layout": figure_layout(
            xaxis=log_axis("window, periods", windows[-1] / windows[0]),
            yaxis=axis("error", domain=[0, 0.54], rangemode="tozero", nticks=4),
            yaxis2=axis(quantity, domain=[0.62, 1], anchor="x", nticks=4),
            shapes=[dashed | mark for mark in marks if estimate.samples],
        ),
    }


def _thinned(curve: Records) -> Records:
    """Windows evenly spaced on a log scale, and all that the estimate rests on."""
    if len(curve) <= _MOST_WINDOWS:
        return curve
    spaced = np.geomspace(1, len(curve), _MOST_WINDOWS).round().astype(int) - 1
    thin: Records = curve[np.union1d(spaced, np.flatnonzero(curve["weight"]))]
    return thin


def weights_figure(
    models: Sequence[Name], weights: Floats, timeline: Timeline, looks: Looks
) -> Figure:
    """From a row of weights for each place. Models without a style share one grey area."""

    def area(line: Figure, colour: str) -> Figure:
        return line | {
            "mode": "lines" if len(weights) > 1 else "markers",
            "stackgroup": "weights",
            "showlegend": True,
            "line": {"color": colour, "width": 1},
            "fillcolor": translucent(colour, 0.55),
            "hovertemplate": "%{y:.1%}",
        }

    x, data = timeline.places, []
    for name, style in looks.styles.items():
        data.append(
            area(series(name, looks, "weight", x, weights[:, models.index(name)]), style.colour)
        )
    if others := [model for model, name in enumerate(models) if name not in looks.styles]:
        line = {"type": "scatter", "uid": "others", "name": counted(len(others), "other")}
        data.append(area(line | {"x": x, "y": weights[:, others].sum(axis=1)}, GREY))
    layout = figure_layout(
        xaxis=axis(timeline.title, type=timeline.kind),
        yaxis=axis("weight", type="linear", range=[0, 1], tickformat=".0%"),
        hovermode="x unified",
    )
    layout["legend"] |= {"traceorder": "normal", "itemclick": False, "itemdoubleclick": False}
    return {"data": data, "layout": layout}
