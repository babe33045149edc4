"""What the commands and the pages tell of a monitor or a segment, beyond its snapshot."""

import datetime as dt
from collections.abc import Sequence

from .._engine import reading
from .._engine.core import Core
from .._monitors.readable import Readable, engine_of
from .._values.names import printable
from .._values.results import Event
from .._values.rules import DefaultRule
from .._values.verdict import Moment


def best_since(core: Core, part: Readable) -> Moment | None:
    with core.lock:
        return reading.lead(engine_of(part).state, core.clock.zone)


def dated_verdict(core: Core, part: Readable) -> str:
    """Only under the default rule does a verdict date the lead, but here every rule can."""
    verdict = part.snapshot().verdict
    if isinstance(core.rule, DefaultRule) or not (since := best_since(core, part)):
        return verdict
    return f"{verdict} {printable(part.best)} has been best since {since}."


def own_events(part: Readable) -> tuple[Event, ...]:
    """Those of a monitor without its segments', or those of a segment."""
    return tuple(engine_of(part).recent)


def all_events(part: Readable) -> Sequence[Event]:
    """Its own, which those of its segments cannot crowd out, and theirs, in order of time."""
    own, told = own_events(part), part.events
    kept = sum(event.segment == engine_of(part).segment for event in told)
    events = [*own[: max(len(own) - kept, 0)], *told]
    # Many periods that come at once are told one segment after another.
    undated = dt.datetime.min.replace(tzinfo=dt.UTC)
    return sorted(events, key=lambda event: (event.time or undated).timestamp())
