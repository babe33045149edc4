"""The page around a view, and the files that it needs."""

import functools
import importlib.resources
import string

from ..._values.extras import require
from ..._values.words import printable
from .markup import Html, joined

# Nothing is fetched from anywhere else, and no markup can run a script.
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; "
    "base-uri 'none'; form-action 'none'"
)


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
