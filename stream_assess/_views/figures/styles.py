"""How models are told apart, and what all figures share."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._values.names import Name
from ..._values.results import Trace
from ..._values.words import printable

Figure: TypeAlias = dict[str, Any]


class Style(NamedTuple):
    colour: str
    symbol: str  # plotly's name for the marker, so that colour is never the only cue
    glyph: str  # the same shape as text


Styles: TypeAlias = Mapping[Name, Style]

GREY = "#8b939e"
# After Okabe and Ito's colour-blind palette, in shades that show on both white and black.
_STYLES = (
    Style("#2b83d3", "circle", "●"),
    Style("#e69f00", "square", "■"),
    Style("#00a67a", "diamond", "◆"),
    Style("#cc79a7", "triangle-up", "▲"),
    Style("#dd5f12", "triangle-down", "▼"),
    Style("#62bdee", "star", "★"),
    Style("#8f7be8", "cross", "✚"),
    Style("#a3a33c", "triangle-right", "►"),
)
_FEATURED_AMONG_MANY = 5
_NOTABLE_LEAD = 0.1  # as a share of the rows
_LONGEST_LABEL = 32


def styles_for(trace: Trace, wanted: Sequence[Name] = ()) -> Styles:
    """A style for each model or, where there are too many, for those that matter most."""
    featured: Sequence[int] = range(len(trace.models))
    if len(featured) > len(_STYLES):
        ranking = dict.fromkeys([*map(trace.models.index, wanted), *_by_interest(trace)])
        featured = sorted(list(ranking)[: max(len(wanted), _FEATURED_AMONG_MANY)])
    styles: dict[Name, Style] = {}
    for position in featured:
        # Starting from its position lets a model keep its style while others come and go.
        start = position % len(_STYLES)
        choices = _STYLES[start:] + _STYLES[:start]
        free = (style for style in choices if style not in styles.values())
        styles[trace.models[position]] = next(free, choices[0])
    return styles


def _by_interest(trace: Trace) -> list[int]:
    """The best model and the champion, past leaders, then the best's closest rivals."""
    if not len(trace):
        return list(range(len(trace.models)))
    leads = np.bincount(trace.best[trace.best >= 0])
    leaders = [m for m in np.argsort(-leads)[:2].tolist() if leads[m] >= _NOTABLE_LEAD * len(trace)]
    rivals = np.argsort(abs(trace.value[-1] - trace.value[-1, trace.best[-1]]), kind="stable")
    return [int(trace.best[-1]), int(trace.champion[-1]), *leaders, *rivals.tolist()]


def label(name: Name) -> str:
    """A name that plotly shows as it is: it would read tags, and dollar signs as a formula."""
    text = printable(name)
    if len(text) > _LONGEST_LABEL:  # names of one family tend to differ at the end
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[1 - _LONGEST_LABEL // 2 :]}"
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
