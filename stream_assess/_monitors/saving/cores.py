"""A monitor's parts as JSON and plain arrays, and back again."""

import copy
import dataclasses
import datetime as dt
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._engine.capacity import check_budget
from ..._engine.engine import Engine, new_state
from ..._kernels import layout
from ..._kernels.layout import State
from ..._values.checks import whole_number
from ..._values.clock import Clock, as_clock
from ..._values.names import as_names
from ..._values.results import Estimate, Event
from ..._values.rules import DefaultRule, FixedWindow, PaperRule, Rule
from ..._values.times import zone_name
from .storage import Contents

_RULES = {rule.__name__: rule for rule in (DefaultRule, PaperRule, FixedWindow)}
_WHOLE_ARRAYS = ("header", "models", "series", "bracket")


class Parts(NamedTuple):
    engine: Engine
    rule: Rule
    clock: Clock
    events: Sequence[Event]
    bookmarks: dict[str, Any]
    serials: tuple[int, ...]
    next_serial: int


def capture(parts: Parts) -> Contents:
    """A copy that later updates leave alone."""
    state, header = parts.engine.state, parts.engine.state.header[0]
    blocks = state.blocks[: header["blocks"]].copy()
    arrays = {name: getattr(state, name).copy() for name in _WHOLE_ARRAYS}
    arrays["summaries"] = state.summaries[blocks["slot"]]
    blocks["slot"] = np.arange(len(blocks))
    arrays["blocks"], arrays["stage"] = blocks, state.stage[:, :-1, : header["staged"]].copy()
    fields = {
        "models": list(parts.engine.names),
        "serials": list(parts.serials),
        "next_serial": parts.next_serial,
        "rule": {"name": type(parts.rule).__name__, "options": dataclasses.asdict(parts.rule)},
        "period": parts.clock.period,
        "timezone": zone_name(parts.clock.zone),
        "memory_budget": parts.engine.budget,
        "events": [_event_fields(event) for event in parts.events],
        "bookmarks": copy.deepcopy(parts.bookmarks),
    }
    return Contents(fields, arrays)


def restore(contents: Contents, memory_budget: int | None = None) -> Parts:
    fields, arrays = contents
    names, clock = as_names(fields["models"]), as_clock(fields["period"], fields["timezone"])
    rule = _RULES[fields["rule"]["name"]](**fields["rule"]["options"])
    budget = whole_number("memory_budget", memory_budget or fields["memory_budget"])
    fresh = new_state(len(names), rule, budget, timed=clock.timed, period_size=clock.count)
    used = len(arrays["blocks"])
    check_budget(fresh.header[0]["rule"], len(names), used + 1, budget)

    state = layout.blank_state(len(names), used + 1)
    targets = {name: getattr(state, name) for name in _WHOLE_ARRAYS}
    targets["blocks"], targets["summaries"] = state.blocks[:used], state.summaries[:used]
    targets["stage"] = state.stage[:, :-1, : arrays["stage"].shape[-1]]
    for name, target in targets.items():
        if (arrays[name].dtype, arrays[name].shape) != (target.dtype, target.shape):
            raise ValueError(f"the array {name!r} does not fit {len(names)} models")
        target[...] = arrays[name]
    _check_indices(state, fresh, used, arrays["stage"].shape[-1])

    engine = Engine(names, state, budget, clock.zone)
    engine.reserve(0)
    events = [_event(event, clock.zone) for event in fields["events"]]
    serials, next_serial = tuple(map(int, fields["serials"])), int(fields["next_serial"])
    if not len(names) == len(serials) == len(set(serials)) or max(serials) >= next_serial:
        raise ValueError("its serial numbers do not fit its models")
    return Parts(engine, rule, clock, events, dict(fields["bookmarks"]), serials, next_serial)


def _check_indices(state: State, fresh: State, blocks: int, staged: int) -> None:
    """Kernels check no bounds, so nothing they index with may be taken on trust."""
    header, models = state.header[0], len(state.models)
    matches = state.bracket[: header["matches"]]
    entrants = [header["best"], header["champion"], header["matches"]]
    entrants += [*matches["first"], *matches["second"], *matches["winner"]]
    spans = state.blocks["periods"][:blocks]
    sound = (
        all(
            header[key] == fresh.header[0][key] for key in ("rule", "limit", "timed", "period_size")
        )
        and all(0 <= index < models for index in entrants)
        and (header["blocks"], header["staged"]) == (blocks, staged)
        and header["events"] == header["traced"] == 0
        and 0 <= header["open_rows"] < (header["period_size"] or layout.UNLIMITED)
        and np.array_equal(state.blocks["slot"], np.arange(blocks + 1))
        and (spans > 0).all()
        and (header["rule"] != layout.DEFAULT_RULE or blocks < layout.MOST_WINDOWS - 2)
        and np.isin(state.series["scales"], range(layout.SCALES + 1)).all()
        and spans.sum(dtype=float) <= header["periods"] + header["late_periods"]
    )
    if not sound:
        raise ValueError("its counters contradict each other")


def _event_fields(event: Event) -> dict[str, Any]:
    # As text, since an estimate may hold infinities and JSON cannot.
    return event.to_dict() | {"estimate": [str(x) for x in dataclasses.astuple(event.estimate)]}


def _event(fields: dict[str, Any], zone: dt.tzinfo) -> Event:
    value, window, samples, *rest = (
        math.nan if x == "nan" else float(x) for x in fields["estimate"]
    )
    time = fields["time"] and dt.datetime.fromisoformat(fields["time"]).astimezone(zone)
    estimate = Estimate(value, int(window), int(samples), *rest)
    return dataclasses.replace(Event(**fields), time=time, estimate=estimate)
