"""What an engine and its followers hold, as JSON and plain arrays, and back again."""

import dataclasses
import datetime as dt
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._engine.aside import Held
from ..._engine.capacity import check_budget
from ..._engine.engine import Engine
from ..._kernels.comparisons import REFERENCES, comparisons_of
from ..._kernels.layout import STATS, UNLIMITED, Records
from ..._kernels.state import (
    BUCKETS,
    MOST_WINDOWS,
    POINT,
    SCALES,
    UNSETTLED,
    State,
    blank_state,
    keeping_forecasts,
    with_clusters,
)
from ..._scoring.metrics.metric_engine import MetricEngine
from ..._values.checks import whole_number
from ..._values.names import segment_from_json
from ..._values.results import Estimate, Event
from .metrics import metric_arrays, restore_metric
from .migrations import Contents
from .schema import SCHEMA, as_saved, copy_fields


def _in_use(state: State) -> dict[str, Any]:
    header = state.header[0]
    return {name: getattr(state, name) for name in SCHEMA if name not in ("aside", "buckets")} | {
        "buckets": state.stage[1, -1, : header["staged"]],
        "blocks": state.blocks[: header["blocks"]],
        "summaries": state.summaries[: header["blocks"]],
        "stage": state.stage[:, :-1, : header["staged"]],
        "history": state.history[: header["recorded"]].reshape(-1, len(state.models)),
    }


def engine_contents(engine: Engine) -> Contents:
    """The arrays are still the engine's own, and laid out as in memory."""
    arrays: dict[str, Records] = {}
    for index, member in enumerate((engine, *engine.followers)):
        state, own = member.state, _in_use(member.state)
        own["summaries"] = state.summaries.take(own["blocks"]["slot"], axis=0)
        aside = np.array([held.stats for held in member.aside], STATS)
        own["aside"] = aside.reshape(-1, len(state.series))
        own |= metric_arrays(member) if isinstance(member, MetricEngine) else {}
        arrays |= {f"{name}@{index}" if index else name: array for name, array in own.items()}
    aside_fields = [held[:3] for held in engine.aside]
    return Contents({"aside": aside_fields, "events": events_as_json(engine.recent)}, arrays)


def in_saved_form(arrays: dict[str, Records]) -> dict[str, Records]:
    return {
        key: as_saved(array, SCHEMA[name]) if (name := key.partition("@")[0]) in SCHEMA else array
        for key, array in arrays.items()
    }


def restored_engine(
    contents: Contents,
    header: Records,
    budget: int,
    members: int,
    around: Callable[[list[State]], Engine],
) -> Engine:
    """`header` holds its settings, and `around` makes it from its own and its followers' states."""
    fields, arrays, _ = contents
    saved = [arrays, *(_of_follower(arrays, index) for index in range(1, members))]
    engine = around(
        [_state(header, len(fields["models"]), own, budget // members) for own in saved]
    )
    for member, own in zip((engine, *engine.followers), saved, strict=True):
        if isinstance(member, MetricEngine):
            restore_metric(member, own)
    for member, own in zip((engine, *engine.followers), saved, strict=True):
        _resume(member, fields["aside"], own)
    engine.recent.extend(events_from_json(fields["events"], engine.zone))
    return engine


def _of_follower(arrays: dict[str, Records], index: int) -> dict[str, Records]:
    mark = f"@{index}"
    return {name.removesuffix(mark): arrays[name] for name in arrays if name.endswith(mark)}


def _state(header: Records, models: int, arrays: dict[str, Records], budget: int) -> State:
    used, rows = len(arrays["blocks"]), len(arrays["history"])
    check_budget(header[0], models, used + 1, budget)
    references, order = int(arrays["header"]["references"][0]), arrays["places"].argsort()
    if references not in (models, REFERENCES) or references > models or len(order) != models:
        raise ValueError("its references do not fit its models")
    state = blank_state(models, used + 1, references)
    state.comparisons = comparisons_of(order, references)
    if len(arrays["kept"]):
        state = keeping_forecasts(state)
    if len(arrays["clusters"]):
        state = with_clusters(state)
    if rows:
        state = dataclasses.replace(state, history=np.zeros((rows + 1, models), POINT))
    state.header[:] = header
    state.header["blocks"], state.header["staged"] = used, arrays["stage"].shape[-1]
    state.header["recorded"] = rows
    for name, target in _in_use(state).items():
        copy_fields(arrays[name], target, SCHEMA[name])
    state.places[:] = order.argsort()
    _check_indices(state)
    return state


def _resume(engine: Engine, periods_aside: list[Any], arrays: dict[str, Records]) -> None:
    aside = np.zeros((len(periods_aside), len(engine.state.series)), STATS)
    copy_fields(arrays["aside"], aside, SCHEMA["aside"])
    engine.hold(
        Held(int(key), int(time), whole_number("samples", samples), stats)
        for (key, time, samples), stats in zip(periods_aside, aside, strict=True)
    )
    engine.reserve(0)
    engine.set_horizon(whole_number("horizon", engine.state.header[0]["horizon"]))
    engine.settle()


def _check_indices(state: State) -> None:
    """Kernels check no bounds, so nothing they index with may be taken on trust."""
    header, models = state.header[0], len(state.models)
    matches = state.bracket[: header["matches"]]
    entrants = [header["best"], header["leader"], header["champion"], header["matches"]]
    entrants += [*matches["first"], *matches["second"], *matches["winner"]]
    spans = state.blocks["periods"][: header["blocks"]]
    buckets = state.stage[1, -1], state.clusters["strays"]
    sound = (
        all(0 <= index < models for index in entrants)
        and UNSETTLED <= header["announced"] < models
        and 0 <= header["open_rows"] < (header["period_size"] or UNLIMITED)
        and (spans > 0).all()
        and (not header["coarsened"] or len(spans) < MOST_WINDOWS - 2)
        and ((state.series["scales"] >= 0) & (state.series["scales"] <= SCALES)).all()
        and spans.sum(dtype=float) <= header["periods"] + header["late_periods"]
        and all((state.models[test]["age"] >= 0).all() for test in ("challenge", "crossing"))
        and all(((each >= 0) & (each <= BUCKETS)).all() for each in buckets)
        and 0 < header["stride"] <= 2**20
        and all((state.history[role] < models).all() for role in ("best", "champion"))
    )
    if not sound:
        raise ValueError("its counters contradict each other")


def events_as_json(events: Sequence[Event]) -> list[dict[str, Any]]:
    # As text, since an estimate may hold infinities and JSON cannot.
    return [
        event.to_dict() | {"estimate": [str(x) for x in vars(event.estimate).values()]}
        for event in events
    ]


def events_from_json(events: list[dict[str, Any]], zone: dt.tzinfo) -> list[Event]:
    return [_event(fields, zone) for fields in events]


def _event(fields: dict[str, Any], zone: dt.tzinfo) -> Event:
    value, window, samples, *rest = (
        math.nan if x == "nan" else float(x) for x in fields["estimate"]
    )
    return dataclasses.replace(
        Event(**fields),
        time=fields["time"] and dt.datetime.fromisoformat(fields["time"]).astimezone(zone),
        estimate=Estimate(value, int(window), int(samples), *rest),
        limits=tuple(fields.get("limits", ())),
        segment=segment_from_json(fields.get("segment")),
    )
