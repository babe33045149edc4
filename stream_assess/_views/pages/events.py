"""The list of events."""

from collections.abc import Sequence

from ..._values.results import Event
from ..._values.words import counted, number
from ..figures.styles import Styles
from .markup import Html, model_name, notice, tag


def event_list(events: Sequence[Event], styles: Styles, most: int) -> Html:
    """The newest events, newest first."""
    if not events:
        return notice("None yet. Changes of champion and crossings of the tolerance show here.")
    items = [tag("li", _what(event, styles), _when(event)) for event in reversed(events[-most:])]
    if len(events) > most:
        items.append(tag("li.muted", counted(len(events) - most, "earlier event")))
    return tag("ol", *items)


def _what(event: Event, styles: Styles) -> Html:
    model, value = model_name(event.model, styles), event.estimate.value
    if event.previous is None:
        if event.kind == "exceeded":
            return tag("span.alarm", model, f" went beyond the tolerance, at {number(value)}")
        return tag("span", model, f" came back within the tolerance, at {number(value)}")
    previous = model_name(event.previous, styles)
    if event.kind == "promotion":
        return tag("span", model, " promoted over ", previous, f" by {number(abs(value))}")
    return tag("span", model, " replaced ", previous, ", which was silent or removed")


def _when(event: Event) -> Html:
    period = f"period {event.period:,}"
    return tag("small", f"{event.time:%Y-%m-%d %H:%M %Z}" if event.time else period, title=period)
