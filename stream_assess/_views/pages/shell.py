"""The page around a view, live or as a report, and the files that it needs."""

import base64
import functools
import gzip
import hashlib
import importlib.resources
import string
from collections.abc import Sequence

from ..._monitors.base import BaseMonitor, core_of
from ..._monitors.served import segment_texts
from ..._values.checks import require
from ..._values.names import printable
from ..choices import Blended, Comparison
from ..figures.styles import Palette
from ..figures.timeline import MOST_DRAWN
from ..text import caption
from .blend_cards import add_blend
from .headlines import left_out
from .markup import Html, joined, tag
from .overview import overview
from .view import compact_json, looks_of, subject_of, view

# Nothing is fetched from anywhere else, and no markup can run a script.
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; "
    "base-uri 'none'; form-action 'none'"
)
_MOST_EVENTS = 1000
_SEGMENT_ROWS = 20_000  # that the charts of all segments share
_FEWEST_ROWS = 30


@functools.cache
def asset(name: str) -> str:
    if name == "plotly.js":
        return str(require("plotly.offline", "an HTML page", extra="dashboard").get_plotlyjs())
    return importlib.resources.files(__package__).joinpath(name).read_text("utf-8")


def page(template: str, **fields: str) -> str:
    """One of the HTML files, filled in. Fields are escaped, unless they are `Html`."""
    markup = {name: joined([text]) for name, text in fields.items()}
    return string.Template(asset(template)).substitute(markup, style=asset("page.css"))


def report_page(
    monitor: BaseMonitor,
    *,
    title: str,
    by: Sequence[str] = (),
    skipped: Sequence[tuple[int, str]] = (),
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
    looks = looks_of(whole, palette)
    content = shown(whole, looks, rows=MOST_DRAWN)
    content["panels"] |= {
        "caption": joined([caption(whole.snapshot)]),
        "verdict": joined([whole.verdict]),
        "left-out": left_out(whole.snapshot, skipped),
    }
    rows = max(_FEWEST_ROWS, min(_SEGMENT_ROWS // (len(texts) or 1), MOST_DRAWN))
    snapshots, packed = {}, []
    for name, text in texts.items():
        part = subject_of(core, monitor.segments[name], text)
        theirs = shown(part, looks_of(part, palette), rows=rows)
        compressed = gzip.compress(compact_json(theirs).encode(), 6, mtime=0)
        packed.append((text, base64.b64encode(compressed).decode()))
        snapshots[text] = part.snapshot
    if blend:
        add_blend(content, blend, costs, whole, looks, palette)
    content["overview"] = overview(whole.snapshot, snapshots, looks, by, full=core.segments.full)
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
    )


def framed(report: str) -> str:
    """A `report_page` for a notebook's `_repr_html_`, apart from its styles and scripts."""
    style = "width:100%;height:56rem;border:0"
    return tag("iframe", srcdoc=report, sandbox="allow-scripts", title="Report", style=style)


def _fingerprint(source: str) -> str:
    # Browsers hash a script after making its line ends uniform.
    text = source.replace("\r\n", "\n").replace("\r", "\n")
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
