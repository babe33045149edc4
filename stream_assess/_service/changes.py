"""What the service does to a monitor, in the form that its journal keeps.

Rows are kept as they were scored. A live change and a replayed one take the same path.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.core import Core
from .._monitors.grading import Graded, add_graded
from .._values.segment_names import Segmented, segment_from_json


class Change(NamedTuple):
    fields: dict[str, Any]
    numbers: bytes = b""


CLOSING = Change({"kind": "close"})


def change_of_models(models: Sequence[str]) -> Change:
    return Change({"kind": "models", "models": list(models)})


def change_of_rows(graded: Graded) -> Change:
    rows = np.empty(len(graded.times), _row_type(graded.losses.shape[1]))
    rows["losses"], rows["weight"], rows["time"] = graded.losses, graded.weights, graded.times
    names, rows["segment"] = graded.segments or ((), -1)
    fields = {"segments": list(names), "vouched": graded.vouched, "delay": graded.delay}
    return Change({"kind": "rows", **fields}, rows.tobytes())


def _row_type(columns: int) -> Any:
    fields = ("weight", "<f8"), ("time", "<i8"), ("segment", "<i8")
    return np.dtype([("losses", "<f8", (columns,)), *fields])


def make_change(core: Core, change: Change) -> None:
    fields = change.fields
    if fields["kind"] == "close":
        core.close_period()
    elif fields["kind"] == "models":
        core.set_models(fields["models"])
    else:
        columns = len(core.engine.names) + core.engine.labelled
        rows = np.frombuffer(change.numbers, _row_type(columns))
        losses, weights, times, codes = (rows[name].copy() for name in rows.dtype.names or ())
        names: Any = list(map(segment_from_json, fields["segments"]))
        segments = Segmented(names, codes) if names else None
        graded = Graded(losses, weights, times, segments, fields["vouched"], fields["delay"])
        add_graded(core, graded)
