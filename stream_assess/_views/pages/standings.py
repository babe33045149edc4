"""The table of models, with each one's gap to the best."""

import math
from collections.abc import Callable

from ..._values.names import Name
from ..._values.results import Estimate, Snapshot
from ..._values.words import number
from ..figures.styles import Styles
from ..text import interval, quantity_of, ranked, statuses
from .markup import Html, joined, model_name, tag

_Scale = Callable[[float], float]


def standings(snapshot: Snapshot, styles: Styles, focus: Name | None) -> Html:
    incomplete = any(snapshot.unscored.values())
    heading = tag(
        "tr",
        tag("th.name", "model"),
        tag("th", quantity_of(snapshot)),
        tag("th.wide", "95% interval", title="For the average over the window"),
        tag("th", "window", title="In periods"),
        tag("th.gap", "gap to best", colspan=2, title="With its 95% interval"),
        joined([tag("th", "missing"), tag("th", "failed")] if incomplete else []),
    )
    scale, rows = _gap_scale(snapshot), []
    positions = {name: position for position, name in enumerate(snapshot.models)}
    for name in ranked(snapshot):
        estimate, gap, failed = snapshot.models[name], snapshot.gaps[name], snapshot.failed[name]
        counts = [snapshot.unscored[name] - failed, failed] if incomplete else []
        rows.append(
            tag(
                "tr.focus" if name == focus else "tr",
                tag("td.name", tag("div", model_name(name, styles), _badges(snapshot, name))),
                tag("td", number(estimate.value), title=interval(estimate)),
                tag("td.wide.muted", interval(estimate)),
                tag("td", f"{estimate.window:,}"),
                tag("td", number(gap.value, signed=True)),
                tag("td.plot", _gap_bar(gap, scale)),
                joined(tag("td" if count else "td.muted", f"{count:,}") for count in counts),
                data_position=positions[name],
            )
        )
    return tag("table", tag("thead", heading), tag("tbody", *rows))


def _badges(snapshot: Snapshot, name: Name) -> Html:
    return joined(
        tag("span.badge" if status in ("best", "champion") else "span.badge.alarm", status)
        for status in statuses(snapshot, name)
        if status != "best" or snapshot.models[name].samples
    )


def _gap_scale(snapshot: Snapshot) -> _Scale:
    """From a gap to its place in a cell, in percent. One hopeless model runs off the end."""
    ends = [end for gap in snapshot.gaps.values() for end in (gap.value, gap.low, gap.high)]
    sizes = sorted(abs(end) for end in ends if math.isfinite(end) and end)
    reach = 10 * sizes[len(sizes) // 2] if sizes else 1.0
    shown = [0.0, *(max(-reach, min(end, reach)) for end in ends if math.isfinite(end))]
    least, most = min(shown), max(shown)
    return lambda gap: 100 * (max(least, min(gap, most)) - least) / (most - least or 1)


def _gap_bar(gap: Estimate, scale: _Scale) -> Html:
    if not gap.samples:
        return Html()
    places = {"zero": 0.0, "low": gap.low, "value": gap.value, "high": gap.high}
    style = ";".join(f"--{name}:{scale(place):.1f}%" for name, place in places.items())
    return tag("div.gap-bar", tag("b"), style=style, role="img", title=interval(gap))
