"""All that a page shows of one monitor or segment, for draw.js to put in place."""

import datetime as dt
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.core import Core
from .._kernels.layout import Records
from .._monitors.base import Readable, engine_of
from .._values.names import Name, counted, printable
from .._values.results import Event, Snapshot, quantity_of
from .._values.styles import Looks, Palette, joined, literal, shortened, tag
from .._values.trace import Trace, featured_in, timeline_figure
from .accounts import all_events, dated_verdict
from .figures import curves_figure
from .panels import (
    earlier_rounds,
    event_list,
    last_rounds,
    model_name,
    standings,
    tiles,
    verdict_lines,
)


class Focus(NamedTuple):
    """The model whose window a page explains."""

    model: Name
    curve: Records


class Subject(NamedTuple):
    """The whole of a monitor, or one segment."""

    snapshot: Snapshot
    trace: Trace
    events: Sequence[Event]
    verdict: Sequence[str]
    segment: str | None  # its text
    focus: Focus | None
    serials: Mapping[Name, int]
    zone: dt.tzinfo
    about: str


def subject_of(
    core: Core, part: Readable, segment: str | None = None, explained: Name | None = None
) -> Subject:
    """Call this under the lock, if the monitor may be changing."""
    focus = None
    if explained is not None:
        focus = Focus(explained, engine_of(part).curve(core.position(explained)))
    told = part.snapshot(), part.history(), all_events(part), dated_verdict(core, part)
    serials = dict(zip(part.models, core.serials, strict=True))
    return Subject(*told, segment, focus, serials, core.clock.zone, core.about)


def looks_of(subject: Subject, palette: Palette) -> Looks:
    snapshot, focus = subject.snapshot, subject.focus
    wanted = [*([focus.model] if focus else []), snapshot.best, snapshot.champion]
    past = [name for e in subject.events for name in (e.model, e.previous) if name is not None]
    styles = palette.styles(subject.serials, featured_in(subject.trace, wanted))
    return Looks(styles, shortened([*snapshot.models, *past]))


def view(
    subject: Subject,
    looks: Looks,
    *,
    segments: Mapping[Any, str],
    by: Sequence[str],
    rows: int,
    most_events: int,
) -> dict[str, Any]:
    """HTML and figures, each under the id of the element that it fills.

    A figure is JSON text of its own, so that a page can tell at once whether it has changed.
    """
    snapshot, trace, events, verdict, segment, focus, _, zone, about = subject
    quantity, others = quantity_of(snapshot), segments if segment is None else {}
    better = "Higher" if snapshot.higher_is_better else "Lower"
    panels = {
        "scope": "",
        "about": joined([about]),
        "tiles": tiles(snapshot, [e for e in events if e.segment not in others], looks),
        "quantity": joined([quantity if snapshot.metric else quantity.capitalize()]),
        "better": f"{better} is better.",
        "standings": standings(snapshot, looks, focus.model if focus else None),
        "last-rounds": last_rounds(snapshot.matches, looks),
        "earlier-rounds": earlier_rounds(snapshot.matches, looks),
        "events": event_list(
            events, looks, most_events, {n: printable(t) for n, t in others.items()}
        ),
    }
    if segment is not None:
        columns = printable(", ".join(by)) or "Segment"
        heading = tag("h2", f"{columns}: ", tag("bdi", printable(segment)))
        panels["scope"] = joined([heading, tag("p", verdict_lines(verdict))])
    elif segments:
        panels["scope"] = tag("h2", "All segments together")
    figures: dict[str, str | None] = {"history": None, "curves": None}
    if len(trace):
        figure = timeline_figure(
            trace, looks, quantity=literal(quantity), zone=zone, silent=snapshot.silent, rows=rows
        )
        figures["history"] = compact_json(figure)
    if focus:
        window, style = snapshot.models[focus.model].window, looks.styles[focus.model]
        rests = f" is judged on its last {counted(window, 'period')} (dashed)."
        panels["focus"] = joined([model_name(focus.model, looks), rests] if window else [])
        if len(focus.curve):
            figure = curves_figure(focus.curve, window, style, quantity=literal(quantity))
            figures["curves"] = compact_json(figure)
    return {"panels": panels, "figures": figures, "segment": segment}


def compact_json(content: object) -> str:
    """Arrays become lists, with null for NaN and infinity."""
    return json.dumps(content, allow_nan=False, separators=(",", ":"), default=_listed)


def _listed(array: Any) -> Any:
    if array.dtype.kind == "f":
        array = np.where(np.isfinite(array), array, np.array(None))
    return array.tolist()
