"""The page around a view, live or as a report, and the files that it needs."""

import base64
import datetime as dt
import functools
import hashlib
import importlib.resources
import string
from collections.abc import Mapping, Sequence
from typing import Any

from ..._kernels.layout import Integers
from ..._values.extras import require
from ..._values.results import Event, Snapshot, Trace
from ..._values.words import printable
from ..text import caption
from .markup import Html, joined, tag
from .view import as_message, view

# Nothing is fetched from anywhere else, and no markup can run a script.
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; "
    "base-uri 'none'; form-action 'none'"
)
_MOST_EVENTS = 1000


@functools.cache
def asset(name: str) -> str:
    if name == "plotly.js":
        return str(require("plotly.offline", "an HTML page", extra="dashboard").get_plotlyjs())
    return importlib.resources.files(__package__).joinpath(name).read_text("utf-8")


def page(*, kind: str, title: str, head: Html, scripts: Html) -> str:
    """`kind` is "live" or "report"; the style sheet hides what belongs to the other."""
    return string.Template(asset("page.html")).substitute(
        kind=kind,
        title=joined([printable(title)]),
        head=head,
        style=asset("page.css"),
        scripts=scripts,
    )


def report_page(
    snapshot: Snapshot,
    trace: Trace,
    events: Sequence[Event],
    *,
    title: str,
    zone: dt.tzinfo = dt.UTC,
    segments: Mapping[Any, tuple[Snapshot, Trace]] | None = None,
    by: str | None = None,
    skipped: Sequence[tuple[int, str]] = (),
    periods: Integers | None = None,
) -> str:
    """A page with its own scripts and data. Traces may be of any length, and are thinned here.

    `events` may include the segments'. `by` names the columns that the segments come from.
    `skipped` holds counts of rows, each with its reason as the reader should see it.
    """
    content = view(snapshot, trace, periods, events, most_events=_MOST_EVENTS)
    content["panels"]["caption"] = joined([caption(snapshot)])
    data = Html(as_message(content).replace("<", "\\u003c"))  # so that nothing ends the element
    sources = [asset(name) for name in ("plotly.js", "draw.js", "report.js")]
    policy = f"{POLICY}; script-src {' '.join(map(_fingerprint, sources))}"
    return page(
        kind="report",
        title=title,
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
