"""A core as JSON and plain arrays, and back again."""

import copy
import dataclasses
import datetime as dt
import math
from typing import Any

import numpy as np

from ..._engine.aside import Held
from ..._engine.capacity import check_budget
from ..._engine.core import Core
from ..._engine.engine import Engine, new_header
from ..._kernels import layout
from ..._kernels.layout import Records, State
from ..._scoring.metrics.coding import MetricScorer
from ..._scoring.metrics.metric_engine import MetricEngine, metric_engines
from ..._values.checks import real_number, whole_number
from ..._values.clock import as_clock
from ..._values.names import as_names
from ..._values.results import Estimate, Event
from ..._values.rules import REGISTERED
from ..._values.times import zone_name
from .gauges import gauge_arrays, restore_gauge
from .migrations import Contents, StateFileError, migrated
from .schema import SCHEMA, as_saved, copy_fields


def _in_use(state: State) -> dict[str, Any]:
    header = state.header[0]
    return {name: getattr(state, name) for name in SCHEMA if name != "aside"} | {
        "blocks": state.blocks[: header["blocks"]],
        "summaries": state.summaries[: header["blocks"]],
        "stage": state.stage[:, :-1, : header["staged"]],
    }


def capture(core: Core) -> Contents:
    """A copy that later updates leave alone."""
    return core.locked(_copy_of, core)


def _engine_arrays(engine: Engine) -> dict[str, Records]:
    state, aside = engine.state, [held.stats for held in engine.aside]
    arrays = _in_use(state)
    arrays["summaries"] = state.summaries[arrays["blocks"]["slot"]]
    arrays["aside"] = np.array(aside, layout.STATS).reshape(-1, len(state.series))
    saved = {name: as_saved(name, array) for name, array in arrays.items()}
    return saved | gauge_arrays(engine) if isinstance(engine, MetricEngine) else saved


def _metric_fields(scorer: MetricScorer) -> dict[str, Any]:
    options = {"threshold": scorer.threshold, "positive": scorer.positive}
    return {"names": [each.name for each in scorer.metrics], **options, "learnt": scorer.learnt()}


def _copy_of(core: Core) -> Contents:
    core.intake.flush()
    engine, header = core.engine, core.engine.state.header[0]
    arrays = _engine_arrays(engine)
    for index, follower in enumerate(engine.followers, 1):
        arrays |= {f"{name}@{index}": array for name, array in _engine_arrays(follower).items()}
    fields = {
        "models": list(core.engine.names),
        "serials": list(core.serials),
        "next_serial": core.next_serial,
        "rule": {"name": type(core.rule).__name__, "options": vars(core.rule).copy()},
        "period": core.clock.period,
        "timezone": zone_name(core.clock.zone),
        "higher_is_better": core.higher_is_better,
        "margin": float(header["margin"]),
        "tolerance": None if math.isnan(header["tolerance"]) else float(header["tolerance"]),
        "horizon": core.horizon,
        "aside": [held[:3] for held in core.engine.aside],
        "memory_budget": core.engine.budget,
        "events": [_event_fields(event) for event in core.events],
        "bookmarks": copy.deepcopy(core.bookmarks),
        "metrics": _metric_fields(engine.scorer) if isinstance(engine, MetricEngine) else None,
    }
    return Contents(fields, arrays)


def restore(contents: Contents, memory_budget: int | None = None) -> Core:
    fields, arrays, _ = migrated("core", contents)
    names, clock = as_names(fields["models"]), as_clock(fields["period"], fields["timezone"])
    kinds = {kind.__name__: kind for kind in REGISTERED}
    rule = kinds[fields["rule"]["name"]](**fields["rule"]["options"])
    budget = whole_number("memory_budget", memory_budget or fields["memory_budget"])
    settings = {name: fields[name] for name in ("higher_is_better", "margin", "tolerance")}
    real_number("margin", settings["margin"], least=0)
    real_number("tolerance", settings["tolerance"] or 0)
    header = new_header(rule, timed=clock.timed, period_size=clock.count, **settings)
    if metrics := fields["metrics"]:
        scorer = MetricScorer(metrics["names"], metrics["threshold"], metrics["positive"])
        scorer.recall(metrics["learnt"])
        saved = [arrays, *(_of_follower(arrays, n) for n in range(1, len(scorer.metrics)))]
        states = [_state(header, len(names), own, budget // len(saved)) for own in saved]
        engines = metric_engines(names, states, budget, clock.zone, scorer)
        for each, own in zip(engines, saved, strict=True):
            restore_gauge(each, own)
        engine: Engine = engines[0]
    else:
        saved = [arrays]
        engine = Engine(names, _state(header, len(names), arrays, budget), budget, clock.zone)
    for member, own in zip((engine, *engine.followers), saved, strict=True):
        _resume(member, fields["aside"], own)
    core = Core(engine, rule, clock, [_event(event, clock.zone) for event in fields["events"]])
    serials, next_serial = tuple(map(int, fields["serials"])), int(fields["next_serial"])
    if not len(names) == len(serials) == len(set(serials)) or max(serials) >= next_serial:
        raise ValueError("its serial numbers do not fit its models")
    core.serials, core.next_serial, core.bookmarks = serials, next_serial, dict(fields["bookmarks"])
    core.horizon = fields["horizon"]
    core.loaded_counts = core.counts()
    return core


def _of_follower(arrays: dict[str, Records], index: int) -> dict[str, Records]:
    mark = f"@{index}"
    return {name.removesuffix(mark): arrays[name] for name in arrays if name.endswith(mark)}


def _state(header: Records, models: int, arrays: dict[str, Records], budget: int) -> State:
    used = len(arrays["blocks"])
    check_budget(header[0], models, used + 1, budget)
    state = layout.blank_state(models, used + 1)
    if len(arrays["kept"]):
        state = layout.keeping_forecasts(state)
    state.header[:] = header
    state.header["blocks"], state.header["staged"] = used, arrays["stage"].shape[-1]
    for name, target in _in_use(state).items():
        copy_fields(arrays[name], target, SCHEMA[name])
    _check_indices(state)
    return state


def _resume(engine: Engine, periods_aside: list[Any], arrays: dict[str, Records]) -> None:
    aside = np.zeros((len(periods_aside), len(engine.state.series)), layout.STATS)
    copy_fields(arrays["aside"], aside, SCHEMA["aside"])
    engine.hold(
        Held(int(key), int(time), whole_number("samples", samples), stats)
        for (key, time, samples), stats in zip(periods_aside, aside, strict=True)
    )
    engine.reserve(0)
    engine.set_horizon(whole_number("horizon", engine.state.header[0]["horizon"]))
    engine.settle()


def capture_whole(core: Core) -> Contents:
    """With whatever `watch` had saved beside the core, when it was loaded."""
    fields, arrays, _ = capture(core)
    riders = core.riders or Contents({}, {})
    return Contents(fields | riders.fields, arrays | riders.arrays)


def restore_whole(contents: Contents, memory_budget: int | None = None) -> Core:
    """A core that keeps the segments of `watch` and its place in the log, in today's format."""
    if "watch" not in contents.fields:
        return restore(contents, memory_budget)
    if "options" not in contents.fields["watch"]:
        raise StateFileError("watch saved it before finding any model, so it holds no monitor yet")
    fields, arrays, _ = migrated("watch", contents)
    own = {key: array for key, array in arrays.items() if "." not in key}
    core = restore(Contents(fields, own, contents.version), memory_budget)
    riding, segments = {key: arrays[key] for key in arrays if key not in own}, []
    for index, segment in enumerate(fields["watch"]["segments"]):
        prefix = f"segment{index}."
        its = {
            key.removeprefix(prefix): riding.pop(key) for key in arrays if key.startswith(prefix)
        }
        current = migrated("core", Contents(segment, its, contents.version))
        segments.append(current.fields)
        riding |= {prefix + name: array for name, array in current.arrays.items()}
    core.riders = Contents({"watch": fields["watch"] | {"segments": segments}}, riding)
    return core


def _check_indices(state: State) -> None:
    """Kernels check no bounds, so nothing they index with may be taken on trust."""
    header, models = state.header[0], len(state.models)
    matches = state.bracket[: header["matches"]]
    entrants = [header["best"], header["champion"], header["matches"]]
    entrants += [*matches["first"], *matches["second"], *matches["winner"], *state.models["anchor"]]
    spans = state.blocks["periods"][: header["blocks"]]
    sound = (
        all(0 <= index < models for index in entrants)
        and 0 <= header["open_rows"] < (header["period_size"] or layout.UNLIMITED)
        and (spans > 0).all()
        and (not header["coarsened"] or len(spans) < layout.MOST_WINDOWS - 2)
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
