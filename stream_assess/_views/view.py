"""All that a page shows of one monitor or segment, for draw.js to put in place."""

import datetime as dt
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.core import Core
from .._kernels.layout import Records
from .._monitors.base import Readable, engine_of
from .._values.names import Name, printable
from .._values.results import Event, Snapshot, quantity_of
from .._values.styles import Looks, Palette, joined, literal, shortened, tag
from .._values.trace import Trace, featured_in, timeline_figure
from .._values.verdict import runner_up
from .accounts import all_events, dated_verdict, is_split, own_values
from .figures import curves_figure
from .panels import (
    earlier_rounds,
    event_list,
    explanation,
    last_rounds,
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
    own: Mapping[Name, float]
    split: bool


def subject_of(
    core: Core, part: Readable, segment: str | None = None, explained: Name | None = None
) -> Subject:
    """Call this under the lock, if the monitor may be changing."""
    focus = None
    if explained is not None:
        focus = Focus(explained, engine_of(part).curve(core.position(explained)))
    told = part.snapshot(), part.history(), all_events(part), dated_verdict(core, part)
    serials = dict(zip(part.models, core.serials, strict=True))
    measured = core.about, own_values(part), is_split(part)
    return Subject(*told, segment, focus, serials, core.clock.zone, *measured)


def looks_of(subject: Subject, palette: Palette) -> Looks:
    snapshot, focus = subject.snapshot, subject.focus
    wanted = [*([focus.model] if focus else []), snapshot.best, snapshot.champion]
    wanted += (runner_up(snapshot) or ())[:1]
    past = [name for e in subject.events for name in (e.model, e.previous) if name is not None]
    featured, banded = featured_in(subject.trace, wanted)
    styles = palette.styles(subject.serials, featured)
    return Looks(styles, shortened([*snapshot.models, *past]), banded)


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
    snapshot, trace, events, verdict, segment, focus, _, zone, about, own, split = subject
    quantity, others = quantity_of(snapshot), segments if segment is None else {}
    better = "Higher" if snapshot.higher_is_better else "Lower"
    panels = {
        "scope": "",
        "about": joined([about]),
        "tiles": tiles(
            snapshot, [e for e in events if e.segment not in others], looks, split=split
        ),
        "quantity": joined([quantity if snapshot.metric else quantity.capitalize()]),
        "better": f"{better} is better.",
        "banded": joined([" and ".join(looks.labels[name] for name in looks.banded)]),
        "standings": standings(snapshot, own, looks, focus.model if focus else None, split=split),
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
        marked = {name: f"{looks.labels[name]} (barred)" for name in snapshot.barred}
        legend = looks._replace(labels={**looks.labels, **marked})
        figure = timeline_figure(
            trace, legend, quantity=literal(quantity), zone=zone, silent=snapshot.silent, rows=rows
        )
        figures["history"] = compact_json(figure)
    if focus:
        estimate, style = snapshot.models[focus.model], looks.styles[focus.model]
        panels["focus"] = explanation(snapshot, focus.model, own[focus.model], looks)
        if len(focus.curve):
            figure = curves_figure(focus.curve, estimate, style, quantity=literal(quantity))
            figures["curves"] = compact_json(figure)
    return {"panels": panels, "figures": figures, "segment": segment}


def compact_json(content: object) -> str:
    """Arrays become lists, with null for NaN and infinity."""
    return json.dumps(content, allow_nan=False, separators=(",", ":"), default=_listed)


def _listed(array: Any) -> Any:
    if array.dtype.kind == "f":
        array = np.where(np.isfinite(array), array, np.array(None))
    return array.tolist()
