"""The page around a view, live or as a report, and the files that it needs."""

import base64
import collections
import functools
import gzip
import hashlib
import importlib.resources
import string
from collections.abc import Sequence
from typing import Any

from .._monitors.base import BaseMonitor, core_of
from .._monitors.served import segment_texts
from .._values.checks import require
from .._values.names import number, printable
from .._values.results import caption
from .._values.styles import Html, Looks, Palette, joined, tag, timeline_of
from .._values.trace import MOST_DRAWN
from .accounts import Blended, Comparison, SeriesBlend, best_since
from .figures import weights_figure
from .overview import overview
from .panels import left_out, model_name, notice, verdict_lines
from .view import Subject, compact_json, looks_of, subject_of, view

# Nothing is fetched from anywhere else, and no markup can run a script.
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; "
    "base-uri 'none'; form-action 'none'"
)
_MOST_EVENTS = 1000
_SEGMENT_ROWS = 20_000  # that the charts of all segments share
_FEWEST_ROWS = 30
_PLAIN_PANELS = ("caption", "verdict", "about", "left-out", "tiles", "standings")  # need no script
_FEATURED = 8  # of a blend's models


@functools.cache
def asset(name: str) -> str:
    if name == "plotly.js":
        return str(require("plotly.offline", "an HTML page", extra="dashboard").get_plotlyjs())
    return importlib.resources.files(__package__).joinpath("static", name).read_text("utf-8")


def page(template: str, **fields: str) -> str:
    """One of the HTML files, with these fields filled in. They are escaped, unless `Html`."""
    markup = collections.defaultdict(Html, {name: joined([text]) for name, text in fields.items()})
    return string.Template(asset(template)).substitute(markup, style=asset("page.css"))


def report_page(
    monitor: BaseMonitor,
    *,
    title: str,
    by: Sequence[str] = (),
    skipped: Sequence[tuple[int, str]] = (),
    notes: Sequence[str] = (),
    blend: Blended | None = None,
    costs: Comparison | None = None,
) -> str:
    """A page with its own scripts and data.

    `by` names the columns that the segments come from. `skipped` holds counts of rows, each with
    its reason as the reader should see it. `costs` are shown with the `blend`.
    """
    core, texts, palette = core_of(monitor), segment_texts(monitor), Palette()
    shown = functools.partial(view, segments=texts, by=by, most_events=_MOST_EVENTS)
    whole = subject_of(core, monitor)
    if blend:
        of_models, *warnings = whole.verdict
        whole = whole._replace(verdict=[blend.verdict(whole.snapshot, of_models), *warnings])
    looks = looks_of(whole, palette)
    content = shown(whole, looks, rows=MOST_DRAWN)
    content["panels"] |= {
        "caption": joined([caption(whole.snapshot)]),
        "verdict": verdict_lines(whole.verdict),
        "left-out": left_out(skipped, notes),
    }
    rows = max(_FEWEST_ROWS, min(_SEGMENT_ROWS // (len(texts) or 1), MOST_DRAWN))
    snapshots, since, packed = {}, {}, []
    for name, text in texts.items():
        part = subject_of(core, monitor.segments[name], text)
        theirs = shown(part, looks_of(part, palette), rows=rows)
        if blend and name in blend.series:
            theirs["panels"]["scope"] += tag("p.muted", _series_note(blend, blend.series[name]))
        compressed = gzip.compress(compact_json(theirs).encode(), 6, mtime=0)
        packed.append((text, base64.b64encode(compressed).decode()))
        snapshots[text], since[text] = part.snapshot, best_since(core, monitor.segments[name])
    if blend:
        _add_blend(content, blend, costs, whole, looks, palette)
    content["overview"] = overview(
        whole.snapshot, snapshots, since, looks, by, full=core.segments.full
    )
    # With no "<", nothing can end the element.
    data = Html(compact_json({"whole": content, "segments": packed}).replace("<", "\\u003c"))
    sources = [asset(name) for name in ("plotly.js", "theme.js", "draw.js", "report.js")]
    policy = f"{POLICY}; script-src {' '.join(map(_fingerprint, sources))}"
    return page(
        "page.html",
        kind="report",  # by which the style sheet hides what only a live page has
        title=printable(title),
        head=Html(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        scripts=joined(
            [
                tag("script", data, id="view", type="application/json"),
                *(tag("script", Html(source)) for source in sources),
            ]
        ),
        **{name.replace("-", "_"): content["panels"][name] for name in _PLAIN_PANELS},
    )


def framed(report: str) -> str:
    """A `report_page` for a notebook's `_repr_html_`, apart from its styles and scripts."""
    style = "width:100%;height:56rem;border:0"
    return tag("iframe", srcdoc=report, sandbox="allow-scripts", title="Report", style=style)


def _fingerprint(source: str) -> str:
    # Browsers hash a script after making its line ends uniform.
    text = source.replace("\r\n", "\n").replace("\r", "\n")
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _add_blend(
    content: dict[str, Any],
    blend: Blended,
    costs: Comparison | None,
    whole: Subject,
    looks: Looks,
    palette: Palette,
) -> None:
    """Add its cards to the `content` of a view. Among many models, the heaviest get colours."""
    notable = (blend.weights[-1] + blend.weights.mean(axis=0)).argsort()[-_FEATURED:]
    looks = looks._replace(styles=palette.styles(whole.serials, (blend.models[m] for m in notable)))
    timeline = timeline_of(blend.period, blend.time, whole.zone)
    figure = weights_figure(blend.models, blend.weights, timeline, looks)
    content["figures"]["weights"] = compact_json(figure)
    content["panels"] |= {"final-weights": _final_weights(blend, looks), "costs": _costs(costs)}


def _series_note(blend: Blended, series: SeriesBlend) -> str:
    heaviest = sorted(zip(series.weights, blend.models, strict=True), reverse=True)[:_FEATURED]
    weights = ", ".join(f"{printable(name)} {weight:.1%}" for weight, name in heaviest)
    held = f" Its 90% interval is ±{number(series.reach)}, and has held {series.coverage:.1%}."
    return f"The blend's largest weights here: {weights}.{held if series.intervals else ''}"


def _final_weights(blend: Blended, looks: Looks) -> Html:
    rows = (
        tag(
            "tr",
            tag("td.name", model_name(blend.models[m], looks)),
            tag("td", f"{blend.weights[-1, m]:.1%}"),
        )
        for m in blend.heaviest_first
    )
    return tag("table", tag("tbody", *rows))


def _costs(costs: Comparison | None) -> Html:
    if costs is None:
        return notice("No costs yet: they take two models, and more periods than the horizon.")
    rows = (
        tag(
            "tr",
            tag(
                "td.name",
                tag(
                    "div",
                    tag("bdi", choice),
                    won and tag("span.badge.best", won),
                    tag("small", remarks),
                ),
            ),
            tag("td", loss),
        )
        for choice, loss, won, remarks in costs.rows
    )
    return joined(
        [tag("h2", costs.title), tag("div.scroll", tag("table", tag("tbody", *rows)), tabindex=0)]
    )
