"""A blend's weights over time, as stacked areas."""

from collections.abc import Sequence

from ..._kernels.layout import Floats
from ..._values.names import Name, counted
from .styles import GREY, Figure, Looks, axis, figure_layout, translucent
from .time_axis import Timeline, series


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
