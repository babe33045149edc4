"""What the routes of JSON say."""

from collections.abc import Callable
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from .._kernels.layout import Floats, Integers
from .._monitors.readable import Readable
from .._monitors.served import Monitors, is_lone, segment_called, targets
from .._views.accounts import own_events
from .._views.pages.view import compact_json


def snapshot_json(monitors: Monitors, monitor: str | None, segment: str | None) -> str:
    return _json(monitors, monitor, segment, lambda part: part.snapshot().to_dict())


def history_json(monitors: Monitors, monitor: str | None, segment: str | None) -> str:
    return _json(monitors, monitor, segment, _history)


def _json(
    monitors: Monitors,
    monitor: str | None,
    segment: str | None,
    answer: Callable[[Readable], object],
) -> str:
    """The answer for one monitor or segment or, if a mapping is served and none is named, each."""
    known = targets(monitors)
    if monitor is None and is_lone(monitors):
        monitor = next(iter(known), "")
    if monitor is None:
        if segment is not None:
            raise HTTPException(400, "say whose segment it is, with monitor=NAME")
        return compact_json({n: answer(t.part) for n, t in known.items()})
    if monitor not in known:
        raise HTTPException(404, f"no monitor is named {monitor!r}")
    target = known[monitor]
    part = target.part if segment is None else segment_called(target.monitor, segment)
    if part is None:
        raise HTTPException(404, f"no segment is named {segment!r}")
    return compact_json(answer(part))


def _history(part: Readable) -> dict[str, Any]:
    trace, events = part.history(), own_events(part)

    def names(indices: Integers) -> list[object]:
        return [trace.models[index] if index >= 0 else None for index in indices]

    def numbers(column: Floats) -> Any:
        return np.where(np.isfinite(column), column.astype(object), np.array(None)).tolist()

    return {
        "period": trace.period.tolist(),
        "time": [time and f"{time.isoformat()}+00:00" for time in trace.time.tolist()],
        "best": names(trace.best),
        "champion": names(trace.champion),
        "models": {
            str(name): {
                field: numbers(getattr(trace, field)[:, position])
                for field in ("value", "window", "low", "high")
            }
            for position, name in enumerate(trace.models)
        },
        "events": [event.to_dict() for event in events],
    }
