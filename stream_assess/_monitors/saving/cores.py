"""A core as JSON and plain arrays, and back again."""

import collections
import copy
import dataclasses
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..._engine.capacity import NO_BUDGET
from ..._engine.core import Core
from ..._engine.headers import header_for
from ..._engine.history import FEWEST_ROWS
from ..._kernels.layout import Records
from ..._scoring.metrics.metric_engine import MetricEngine, leading_engine, quantities_of
from ..._scoring.metrics.samples import MetricScorer
from ..._values.checks import real_number, whole_number
from ..._values.config import MonitorConfig
from ..._values.names import as_names, segment_from_json
from ..._values.rules import REGISTERED, Rule
from ..._values.times import as_clock, zone_name
from .engines import (
    engine_contents,
    events_as_json,
    events_from_json,
    in_saved_form,
    restored_engine,
)
from .migrations import Contents, StateFileError, migrated, segments_of_watch

_OF_SEGMENTS = "#segments"  # ends the name of an array that holds one segment's after another's
_FIRST_TO_BORROW = 6  # of the formats


def capture(core: Core) -> Contents:
    """A copy that later updates leave alone."""
    with core.lock:
        core.guard.refuse_half_a_change()
        with core.guard:
            return _copy_of(core)


def settings_as_json(core: Core, rule: Rule | None) -> dict[str, Any]:
    """What every kind of core has."""
    return {
        "models": list(core.engine.names),
        "serials": list(core.serials),
        "next_serial": core.next_serial,
        "rule": rule and {"name": type(rule).__name__, "options": vars(rule).copy()},
        "period": core.clock.period,
        "timezone": zone_name(core.clock.zone),
        "horizon": core.horizon,
    }


def rule_from_json(fields: dict[str, Any]) -> Rule:
    kinds: dict[str, type[Rule]] = {kind.__name__: kind for kind in REGISTERED}
    return kinds[fields["name"]](**fields["options"])


def restore_roster(core: Core, fields: dict[str, Any]) -> None:
    """Those of the settings that a new core does not take."""
    serials, next_serial = tuple(map(int, fields["serials"])), int(fields["next_serial"])
    if not len(core.serials) == len(serials) == len(set(serials)) or max(serials) >= next_serial:
        raise ValueError("its serial numbers do not fit its models")
    core.serials, core.next_serial, core.horizon = serials, next_serial, fields["horizon"]


def _copy_of(core: Core) -> Contents:
    core.flush()
    engine, header = core.engine, core.engine.state.header[0]
    (own, arrays, _), (segments, theirs) = engine_contents(engine), _segment_contents(core)
    first = core.segments.first_champion
    fields = (
        own
        | settings_as_json(core, core.rule)
        | {
            "higher_is_better": core.higher_is_better,
            "margin": float(header["margin"]),
            "tolerance": None if math.isnan(header["tolerance"]) else float(header["tolerance"]),
            "limits": list(engine.limits.items()),
            "memory_budget": engine.budget,
            "bookmarks": copy.deepcopy(core.bookmarks),
            "metrics": engine.scorer.to_json() if isinstance(engine, MetricEngine) else None,
            "segments": segments,
            "history_rows": engine.most_rows,
            "first_champion": None if first is None else engine.positions[first],
            "all_events": events_as_json(engine.told) if segments else None,
        }
    )
    return Contents(fields, in_saved_form(arrays) | theirs)


def _segment_contents(core: Core) -> tuple[list[dict[str, Any]], dict[str, Records]]:
    fields, parts = [], collections.defaultdict(list)
    for name, engine in core.segments.engines.items():
        own, arrays, _ = engine_contents(engine)
        fields.append(own | {"name": name, "shapes": {key: arrays[key].shape for key in arrays}})
        for key, array in arrays.items():
            parts[key].append(array)
    # As bytes, since `concatenate` compares the records' fields again for each.
    joined = {
        key: np.frombuffer(b"".join(array.tobytes() for array in arrays), arrays[0].dtype)
        for key, arrays in parts.items()
    }
    return fields, {key + _OF_SEGMENTS: array for key, array in in_saved_form(joined).items()}


def restore(contents: Contents, memory_budget: int | None = None) -> Core:
    fields, _, _ = current = migrated("core", contents)
    names, clock = as_names(fields["models"]), as_clock(fields["period"], fields["timezone"])
    rule = rule_from_json(fields["rule"])
    budget = whole_number("memory_budget", memory_budget or fields["memory_budget"])
    settings = {name: fields[name] for name in ("higher_is_better", "margin", "tolerance")}
    real_number("margin", settings["margin"], least=0)
    real_number("tolerance", settings["tolerance"] or 0)
    header, scorer = header_for(rule, clock, **settings), None
    if metrics := fields["metrics"]:
        scorer = MetricScorer.from_json(metrics)

    limits = dict(MonitorConfig(limits=fields["limits"]).limits)
    around = partial(
        leading_engine, names, budget=budget, zone=clock.zone, scorer=scorer, limits=limits
    )
    engine = restored_engine(current, header, budget, len(quantities_of(scorer, limits)), around)
    engine.most_rows = whole_number("history_rows", fields["history_rows"], least=FEWEST_ROWS)
    engine.keep_history()
    all_events = fields["all_events"] and events_from_json(fields["all_events"], clock.zone)
    engine.told.extend(all_events or engine.recent)
    core = Core(engine, rule, clock, header)
    restore_roster(core, fields)
    core.bookmarks = dict(fields["bookmarks"])
    first = fields["first_champion"]
    core.segments.first_champion = None if first is None else names[first]
    _restore_segments(core, contents)
    core.restart_counts()
    return core


def _restore_segments(core: Core, whole: Contents) -> None:
    saved = _joined_segments(whole) if "segments" in whole.fields else segments_of_watch(whole)
    segments, members = core.segments, 1 + len(core.engine.followers)
    around = partial(core.engine.alike, core.engine.names)
    for saved_name, contents in saved:
        name, contents = segment_from_json(saved_name), migrated("core", contents)
        if name is None or name in segments.engines:
            raise ValueError("its segments' names are not all different")
        engine = restored_engine(contents, segments.header, NO_BUDGET, members, around)
        named = [dataclasses.replace(event, segment=name) for event in engine.recent]
        engine.recent.clear()
        engine.recent.extend(named)
        engine.keep_history()
        segments.adopt(name, engine)
        header = engine.state.header[0]
        header["decided"] &= not header["borrows"]  # now that it can see the whole
        if header["periods"] and whole.version < _FIRST_TO_BORROW:  # it has always chosen alone
            header["offset_weights"][:-1] = 0


def _joined_segments(whole: Contents) -> Iterator[tuple[Any, Contents]]:
    """Each as a core of its own would have been saved, so that it migrates as one."""
    starts: collections.Counter[str] = collections.Counter()
    for own in whole.fields["segments"]:
        arrays = {}
        for key, shape in own["shapes"].items():
            start, starts[key] = starts[key], starts[key] + math.prod(shape)
            arrays[key] = whole.arrays[key + _OF_SEGMENTS][start : starts[key]].reshape(shape)
        yield own["name"], Contents(whole.fields | own, arrays, whole.version)


def capture_whole(core: Core) -> Contents:
    """With whatever `watch` had saved beside the core, when it was loaded."""
    fields, arrays, _ = capture(core)
    riders = core.riders or Contents({}, {})
    return Contents(fields | riders.fields, arrays | riders.arrays)


def restore_whole(contents: Contents, memory_budget: int | None = None) -> Core:
    """A core that keeps the place of `watch` in its log, in today's format."""
    if "watch" not in contents.fields:
        return restore(contents, memory_budget)
    if "options" not in contents.fields["watch"]:
        raise StateFileError("watch saved it before finding any model, so it holds no monitor yet")
    fields, arrays, _ = migrated("watch", contents)
    core = restore(Contents(fields, arrays, contents.version), memory_budget)
    watch = {key: value for key, value in fields["watch"].items() if key != "segments"}
    waiting = {key: array for key, array in arrays.items() if key.startswith("waiting.")}
    core.riders = Contents({"watch": watch}, waiting)
    return core
