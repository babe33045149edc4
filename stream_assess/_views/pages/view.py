"""All that a page shows of one monitor, for draw.js to put in place."""

import base64
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.layout import Integers, Records
from ..._values.names import Name
from ..._values.results import Event, Snapshot, Trace, quantity_of
from ..._values.words import counted
from ..figures.curves import curves_figure
from ..figures.styles import label, styles_for
from ..figures.timeline import timeline_figure
from .markup import joined, model_name
from .panels import earlier_rounds, event_list, last_rounds, standings, tiles


class Focus(NamedTuple):
    """The model whose window a page explains."""

    model: Name
    curve: Records


def view(
    snapshot: Snapshot,
    trace: Trace,
    periods: Integers | None,
    events: Sequence[Event],
    *,
    most_events: int,
    focus: Focus | None = None,
) -> dict[str, Any]:
    """HTML and figures, each under the id of the element that it fills."""
    styles, quantity = (
        styles_for(trace, [focus.model] if focus else []),
        label(quantity_of(snapshot)),
    )
    panels = {
        "verdict": joined([snapshot.verdict]),
        "tiles": tiles(snapshot, events, styles),
        "quantity": joined([snapshot.metric or quantity.capitalize()]),
        "standings": standings(snapshot, styles, focus.model if focus else None),
        "last-rounds": last_rounds(snapshot.matches, styles),
        "earlier-rounds": earlier_rounds(snapshot.matches, styles),
        "events": event_list(events, styles, most_events),
    }
    figures: dict[str, Any] = {"history": None, "curves": None}
    if len(trace):
        figures["history"] = timeline_figure(trace, styles, quantity=quantity, periods=periods)
    if focus:
        window, style = snapshot.models[focus.model].window, styles[focus.model]
        rests = f" rests on {counted(window, 'period')} (dashed). Dots weigh the windows used."
        panels["focus"] = joined([model_name(focus.model, styles), rests] if window else [])
        if len(focus.curve):
            figures["curves"] = curves_figure(focus.curve, window, style, quantity=quantity)
    return {"panels": panels, "figures": figures}


def as_message(content: dict[str, Any]) -> str:
    """JSON in which each array stands once, after the content, and numbers stay binary.

    Writing floats as text would be most of the cost of a message.
    """
    places: dict[int, int] = {}
    arrays: list[object] = []

    def reference(array: Any) -> dict[str, int]:
        if id(array) not in places:
            places[id(array)] = len(arrays)
            arrays.append(
                array.tolist()
                if array.dtype.kind == "U"
                else base64.b64encode(np.ascontiguousarray(array, "<f8").data).decode()
            )
        return {"$array": places[id(array)]}

    text = json.dumps(content, default=reference, allow_nan=False, separators=(",", ":"))
    return f'{{"content":{text},"arrays":{json.dumps(arrays, separators=(",", ":"))}}}'
