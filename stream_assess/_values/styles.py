"""What tables and figures share: markup that keeps text as text, models' styles, and axes.

Figures are plain dictionaries in plotly's schema. plotly's classes take a hundred times longer to
build, which a live dashboard would take from the learner beside it.
"""

import collections
import datetime as dt
import html
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._kernels.layout import Floats, Integers
from .names import Name, printable
from .times import utc_offsets, zone_name

Figure: TypeAlias = dict[str, Any]
GREY = "#8b939e"
_LONGEST_LABEL = 32


class Html(str):
    """Text that is already markup."""


def joined(children: Iterable[str]) -> Html:
    return Html("".join(c if isinstance(c, Html) else html.escape(c) for c in children))


def tag(selector: str, *children: str, **attributes: object) -> Html:
    """An element such as "td.number.muted". An attribute `data_x` is written `data-x`."""
    name, *classes = selector.split(".")
    written = f' class="{" ".join(classes)}"' if classes else ""
    for key, value in attributes.items():
        written += f' {key.replace("_", "-")}="{html.escape(str(value))}"'
    return Html(f"<{name}{written}>{joined(children)}</{name}>")


class Style(NamedTuple):
    colour: str
    symbol: str  # plotly's name for the marker, so that colour is never the only cue
    glyph: str  # the same shape as text


class Looks(NamedTuple):
    """How the models appear in one view."""

    styles: Mapping[Name, Style]  # of those that matter most
    labels: Mapping[Name, str]


# After Okabe and Ito's colour-blind palette, in shades that show on both white and black.
STYLES = (
    Style("#2b83d3", "circle", "●"),
    Style("#e69f00", "square", "■"),
    Style("#00a67a", "diamond", "◆"),
    Style("#cc79a7", "triangle-up", "▲"),
    Style("#dd5f12", "triangle-down", "▼"),
    Style("#62bdee", "star", "★"),
    Style("#8f7be8", "cross", "✚"),
    Style("#a3a33c", "triangle-right", "►"),
)


class Palette:
    """Hands out styles and remembers them, so that a model keeps its own while others change."""

    def __init__(self) -> None:
        self._given: dict[int, Style] = {}  # by the model's serial

    def styles(self, serials: Mapping[Name, int], featured: Iterable[Name]) -> dict[Name, Style]:
        """A different style for each featured model, as far as there are enough."""
        present, wanted = set(serials.values()), {serials[name]: name for name in featured}
        given = self._given = {s: style for s, style in self._given.items() if s in present}
        shown: dict[int, Style] = {}
        for serial, style in given.items():
            if serial in wanted and style not in shown.values():
                shown[serial] = style
        for serial in sorted(wanted.keys() - shown.keys()):
            start, uses = serial % len(STYLES), collections.Counter(given.values())
            choices = STYLES[start:] + STYLES[:start]
            style = min(choices, key=lambda style: (style in shown.values(), uses[style]))
            shown[serial] = given[serial] = style
        return {wanted[serial]: shown[serial] for serial in sorted(shown)}


def shortened(names: Iterable[Name]) -> dict[Name, str]:
    """A short text for each name, which keeps the part where it differs from those like it."""
    alike: dict[str, dict[Name, str]] = collections.defaultdict(dict)
    for name in names:
        text, half = printable(name), _LONGEST_LABEL // 2
        short = f"{text[:half]}…{text[1 - half :]}" if len(text) > _LONGEST_LABEL else text
        alike[short][name] = text
    labels, uses = {}, collections.Counter[str]()
    for short, texts in alike.items():
        # The first and the last in order share no more than all do.
        pairs = enumerate(itertools.zip_longest(min(texts.values()), max(texts.values())))
        fork = next((i for i, (a, b) in pairs if a != b), 0) if len(texts) > 1 else 0
        for name, text in texts.items():
            label = short
            if len(texts) > 1 and len(text) > _LONGEST_LABEL:
                label = f"{text[:8]}…{text[fork - 5 : fork + 9]}…{text[-8:]}"
            uses[label] += 1
            labels[name] = label if uses[label] == 1 else f"{label} ({uses[label]})"
    return labels


def literal(text: str) -> str:
    """Text that plotly shows as it is: it would read tags, and dollar signs as a formula."""
    return html.escape(text, quote=False).replace("$", "&#36;") or " "


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def axis(title: str, **options: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 12}},
        "gridcolor": translucent(GREY, 0.2),
        "zeroline": False,
        "automargin": True,
        "ticklabelstandoff": 4,
        **options,
    }


def log_axis(title: str, span: float, **options: Any) -> dict[str, Any]:
    """A logarithmic axis whose highest value is `span` times its lowest."""
    ticks = {"dtick": 1} if 30 <= span < 1e6 else {"dtick": "D2"} if 4 <= span < 30 else {}
    return axis(title, type="log", minorloglabels="complete", **ticks, **options)


def figure_layout(**options: Any) -> dict[str, Any]:
    return {
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "tracegroupgap": 0},
        "showlegend": True,
        "hovermode": "closest",
        **options,
    }


class Timeline(NamedTuple):
    """Where the rows go on the horizontal axis."""

    title: str
    kind: str
    places: NDArray[Any]
    numbers: Floats  # in the unit that plotly measures bars in


def timeline_of(periods: Integers, time: NDArray[np.datetime64], zone: dt.tzinfo) -> Timeline:
    if not len(time) or np.isnat(time).any() or (len(time) > 1 and time[0] == time[-1]):
        numbers = periods.astype(float)
        return Timeline("period", "linear", numbers, numbers)
    micros = time.astype("M8[us]").astype(np.int64)
    # The axis stands still through the hour that autumn repeats.
    wall = np.maximum.accumulate(micros + utc_offsets(micros, zone)) // 1000
    # As text, since plotly would shift numbers to the browser's time zone.
    places = np.datetime_as_string(wall.astype("M8[ms]"), "auto")
    name = re.sub(r"^([+-]\d\d)", r"UTC\1:", zone_name(zone))
    return Timeline(f"time, {name}", "date", places, wall.astype(float))


def series(name: Name, looks: Looks, part: str, x: NDArray[Any], y: Floats) -> Figure:
    key = str(name).encode(errors="backslashreplace").hex()  # plotly puts it in CSS selectors
    return {
        "type": "scatter",
        "mode": "lines",
        "uid": f"{part}-{key}",
        "name": literal(looks.labels[name]),
        "legendgroup": f"model-{key}",
        "showlegend": False,
        "x": x,
        "y": y,
    }
