"""The core of a quantile or a blend as JSON and plain arrays, and back again."""

from typing import Any

import numpy as np

from ..._engine.core import Core
from ..._engine.tracker_engine import OF_SERIES, tracker_core
from ..._kernels.layout import STAGE_ROWS, UNLIMITED
from ..._kernels.tracking.digest import MOST_SETTLED
from ..._kernels.tracking.state import BLENDED, EXPERTS, KEYED, PACES, TrackerState
from ..._values.checks import whole_number
from ..._values.names import as_names, segment_from_json
from ..._values.times import as_clock
from .cores import restore_roster, rule_from_json, settings_as_json
from .migrations import Contents, migrated
from .schema import TRACKER_SCHEMA, as_saved, copy_fields


def _in_use(engine: Any) -> dict[str, Any]:
    state, header = engine.state, engine.state.header[0]
    whole = "header", "models", "track", "outlooks", "mixer", "members", "mixes"
    of_series = OF_SERIES if len(state.parts) else ()
    return {
        **{name: getattr(state, name) for name in whole},
        **{name: getattr(state, name)[: len(engine.numbers)] for name in of_series},
        "stage": state.stage[:, :-1, : header["staged"]],
        "labels": state.labels[: header["staged"]],
        "numbers": state.labels[STAGE_ROWS:][: header["staged"]],
        "digests": state.digests[: EXPERTS + 1],
        "values": state.values[: header["values"]],
        "products": state.products[: BLENDED + 1],
    }


def capture_tracker(core: Core, **fields: Any) -> Contents:
    """Call this under the lock."""
    core.guard.refuse_half_a_change()
    core.intake.flush()
    engine: Any = core.engine
    arrays = _in_use(engine)
    fields["segments"] = list(engine.numbers)[1:]
    return Contents(
        settings_as_json(core, None if engine.labelled else core.rule) | fields,
        {name: as_saved(array, TRACKER_SCHEMA[name]) for name, array in arrays.items()},
    )


def restore_tracker(contents: Contents) -> Core:
    fields, arrays, _ = migrated("tracker", contents)
    names, clock = as_names(fields["models"]), as_clock(fields["period"], fields["timezone"])
    core = tracker_core(names, clock, fields["rule"] and rule_from_json(fields["rule"]))
    engine: Any = core.engine
    if engine.labelled:
        engine.admit(list(dict.fromkeys(map(segment_from_json, fields["segments"]))))
    state, header = engine.state, engine.state.header[0]
    header["staged"], header["values"] = arrays["stage"].shape[-1], len(arrays["values"])
    if len(state.values):  # which no kernel has seen yet
        state.values = np.zeros(header["values"] + 2 * STAGE_ROWS, KEYED)
    for name, target in _in_use(engine).items():
        copy_fields(arrays[name], target, TRACKER_SCHEMA[name])
    _check_counts(state, len(engine.numbers))
    restore_roster(core, fields)
    core.engine.set_horizon(whole_number("horizon", header["horizon"]))
    core.intake.resume()
    return core


def _check_counts(state: TrackerState, series: int) -> None:
    """Kernels check no bounds, so nothing they index with may be taken on trust."""
    header, settled, length = state.header[0], state.digests["settled"], state.digests["length"]
    sound = (
        0 <= header["open_rows"] < (header["period_size"] or UNLIMITED)
        and header["staged"] <= STAGE_ROWS
        and 0 <= header["shown_values"] <= header["values"] <= len(state.values)
        and np.isin(state.labels[STAGE_ROWS:], np.arange(series)).all()
        and 1 <= state.track[0]["paces"] <= PACES
        and ((settled >= 0) & (settled <= length) & (length <= 2 * MOST_SETTLED)).all()
        and (length[:EXPERTS] <= MOST_SETTLED).all()
        and settled[EXPERTS] <= MOST_SETTLED
    )
    if not sound:
        raise ValueError("its counters contradict each other")
