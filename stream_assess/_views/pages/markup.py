"""HTML in which text stays text unless it is marked otherwise."""

import html
from collections.abc import Iterable

from ..._values.names import Name, printable
from ..figures.styles import Looks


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


def model_name(name: Name, looks: Looks) -> Html:
    """A model's name, behind the marker that it has in the figures."""
    style = looks.styles.get(name)
    marker = (
        tag("i", style.glyph, style=f"color:{style.colour}", aria_hidden="true") if style else ""
    )
    return tag("span.model", marker, tag("bdi", looks.labels[name]), title=printable(name))


def notice(text: str) -> Html:
    return tag("p.note", text)
