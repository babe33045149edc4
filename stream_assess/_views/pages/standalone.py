"""The report: one page that holds its own scripts and data."""

import base64
import hashlib
from collections.abc import Sequence

from ..._kernels.layout import Integers
from ..._values.results import Event, Snapshot, Trace
from ..text import caption
from .markup import Html, joined, tag
from .shell import POLICY, asset, page
from .view import as_message, view

_MOST_EVENTS = 1000


def report_page(
    snapshot: Snapshot,
    trace: Trace,
    events: Sequence[Event],
    *,
    title: str,
    periods: Integers | None = None,
) -> str:
    """A whole HTML page. `periods` numbers the rows of a trace that skips some."""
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


def _fingerprint(source: str) -> str:
    # Browsers hash a script after making its line ends uniform.
    text = source.replace("\r\n", "\n").replace("\r", "\n")
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
