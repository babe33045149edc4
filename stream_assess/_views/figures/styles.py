"""How models are told apart, and what all figures share."""

import collections
import html
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._values.names import Name, printable
from ..._values.results import Trace

Figure: TypeAlias = dict[str, Any]


class Style(NamedTuple):
    colour: str
    symbol: str  # plotly's name for the marker, so that colour is never the only cue
    glyph: str  # the same shape as text


class Looks(NamedTuple):
    """How the models appear in one view."""

    styles: Mapping[Name, Style]  # of those that matter most
    labels: Mapping[Name, str]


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
            start, uses = serial % len(_STYLES), collections.Counter(given.values())
            choices = _STYLES[start:] + _STYLES[:start]
            style = min(choices, key=lambda style: (style in shown.values(), uses[style]))
            shown[serial] = given[serial] = style
        return {wanted[serial]: shown[serial] for serial in sorted(shown)}


def featured_in(trace: Trace, wanted: Sequence[Name] = ()) -> Sequence[Name]:
    """All models or, where there are too many to tell apart, those that matter most."""
    if len(trace.models) <= len(_STYLES):
        return trace.models
    ranking = dict.fromkeys([*wanted, *(trace.models[m] for m in _by_interest(trace) if m >= 0)])
    return list(ranking)[:_FEATURED_AMONG_MANY]


def _by_interest(trace: Trace) -> list[int]:
    """The best model and the champion, past leaders, then the best's closest rivals."""
    if not len(trace):
        return list(range(len(trace.models)))
    leads = np.bincount(trace.best[trace.best >= 0])
    leaders = [m for m in np.argsort(-leads)[:2].tolist() if leads[m] >= _NOTABLE_LEAD * len(trace)]
    rivals = np.argsort(abs(trace.value[-1] - trace.value[-1, trace.best[-1]]), kind="stable")
    return [int(trace.best[-1]), int(trace.champion[-1]), *leaders, *rivals.tolist()]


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
