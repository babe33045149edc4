"""A trace as one of plotly's own figure objects."""

from collections.abc import Iterable
from typing import Any

from ..._values.extras import require
from ..._values.names import Name, as_names, position_of
from ..._values.results import Trace
from .styles import styles_for
from .timeline import timeline_figure


def plot(trace: Trace, highlight: Iterable[Name] | None) -> Any:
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
