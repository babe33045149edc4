"""What tables and figures share: markup that keeps text as text, models' styles, and axes.

Figures are plain dictionaries in plotly's schema. plotly's classes take a hundred times longer to
build, which a live dashboard would take from the learner beside it.
"""

import collections
import datetime as dt
import html
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._kernels.layout import Floats, Integers
from .names import Name, printable
from .times import utc_offsets, zone_name

Figure: TypeAlias = dict[str, Any]
GREY = "#8b939e"
_LONGEST_LABEL = 32
# A word of a name, with the separators before it and any value after it: ", depth=5" or "_lr_0.1".
_PART = re.compile(r"[\W_]*[^\W\d_]{0,20}(?:=[^\s,;)_]*|[\W_]*\d+(?:e-\d+)?)*")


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
    banded: Collection[Name] = ()  # those of them whose intervals are drawn


# After Okabe and Ito's colour-blind palette, in shades that show on both white and black.
PLAIN_STYLES = (
    Style("#2b83d3", "circle", "●"),
    Style("#e69f00", "square", "■"),
    Style("#00a67a", "diamond", "◆"),
    Style("#cc79a7", "triangle-up", "▲"),
    Style("#dd5f12", "triangle-down", "▼"),
    Style("#62bdee", "star", "★"),
    Style("#8f7be8", "cross", "✚"),
    Style("#a3a33c", "triangle-right", "►"),
    Style("#a9714b", "x", "✕"),
    Style("#e0457b", "triangle-left", "◄"),
)
_STYLES = [  # and then each colour with the other markers
    PLAIN_STYLES[place - shift]._replace(colour=style.colour)
    for shift in range(len(PLAIN_STYLES))
    for place, style in enumerate(PLAIN_STYLES)
]


class Palette:
    """Hands out styles. A model keeps its own for good, whichever others come and go."""

    def __init__(self) -> None:
        self._given: dict[int, Style] = {}  # by the model's serial

    def styles(self, serials: Mapping[Name, int], featured: Iterable[Name]) -> dict[Name, Style]:
        """One that is new to them gets a colour that the others lack, and a style of its own."""
        present, wanted = set(serials.values()), {serials[name]: name for name in featured}
        given = self._given = {s: style for s, style in self._given.items() if s in present}
        for serial in sorted(wanted.keys() - given.keys()):
            shown = {part for other in wanted if other in given for part in given[other]}
            taken, start = set(given.values()), serial % len(PLAIN_STYLES)
            given[serial] = min(
                _STYLES[start : len(PLAIN_STYLES)] + _STYLES,
                key=lambda style: (style.colour in shown, style in taken, style.symbol in shown),
            )
        return {wanted[serial]: given[serial] for serial in sorted(wanted)}


def shortened(names: Iterable[Name]) -> dict[Name, str]:
    """A label for each name. Long names that begin alike lose the words that they all share."""
    texts = {name: printable(name) for name in names}
    families: dict[str, dict[Name, list[str]]] = collections.defaultdict(dict)
    for name, text in texts.items():
        if len(text) > _LONGEST_LABEL:
            families[text[:8]][name] = _PART.findall(text)
    distinct = dict(texts)
    labels = {name: _elided(text, _LONGEST_LABEL) for name, text in texts.items()}
    for family in families.values():
        shared = set.intersection(*map(set, family.values()))
        for name, parts in family.items():
            if not shared.issuperset(parts):
                dropped = shared - {parts[0]} if len(families) > 1 else shared
                kept = "".join("…" if part in dropped else part for part in parts)
                distinct[name] = re.sub(r"…[…\s,;(_]*", "…", kept).strip("…") or texts[name]
                labels[name] = _elided(distinct[name], 2 * _LONGEST_LABEL)
    for fuller in (distinct, texts, {name: repr(name) for name in texts}):
        uses = collections.Counter(labels.values())
        labels = {name: fuller[name] if uses[each] > 1 else each for name, each in labels.items()}
    return labels


def _elided(text: str, most: int) -> str:
    return f"{text[: most // 2]}…{text[1 - most // 2 :]}" if len(text) > most else text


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


def log_axis(title: str, span: float, fine: float = 30, **options: Any) -> dict[str, Any]:
    """A logarithmic axis whose highest value is `span` times its lowest.

    Below a span of `fine` it has ticks at 2 and 5 too.
    """
    ticks = {"dtick": 1} if fine <= span < 1e6 else {"dtick": "D2"} if 4 <= span < fine else {}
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
