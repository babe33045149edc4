"""What the routes say."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from .._kernels.layout import Floats, Integers
from .._monitors.base import BaseMonitor
from .._monitors.served import exported
from .._values.words import printable
from .._views.pages.view import as_message, view
from ._sampler import Observer, Sampler

_MOST_EVENTS = 30


def snapshot_json(sampler: Sampler, monitor: str | None) -> str:
    return _json(sampler, monitor, lambda observer: observer.monitor.snapshot().to_dict())


def history_json(sampler: Sampler, monitor: str | None) -> str:
    return _json(sampler, monitor, _history)


def _json(sampler: Sampler, monitor: str | None, answer: Callable[[Observer], object]) -> str:
    """The answer for one monitor or, if a mapping is served and none is named, for each."""
    observers = sampler.observers()
    if monitor is not None:
        if monitor not in observers:
            raise HTTPException(404, f"no monitor is named {monitor!r}")
        found = answer(observers[monitor])
    elif isinstance(sampler.monitors, BaseMonitor):
        found = answer(*observers.values())
    else:
        found = {name: answer(observer) for name, observer in observers.items()}
    return json.dumps(found, allow_nan=False, separators=(",", ":"))


def _history(observer: Observer) -> dict[str, Any]:
    reading = observer.read()
    trace = reading.trace

    def names(indices: Integers) -> list[object]:
        return [trace.models[index] if index >= 0 else None for index in indices]

    def numbers(column: Floats) -> Any:
        return np.where(np.isfinite(column), column.astype(object), np.array(None)).tolist()

    return {
        "period": reading.periods.tolist(),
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
        "events": [event.to_dict() for event in reading.events],
    }


def page_json(sampler: Sampler, monitor: str | None, model: str | None) -> str:
    """What live.js shows. A monitor that is not there may yet come, so that is no error."""
    observers = sampler.observers()
    monitor = next(iter(observers), None) if monitor is None else monitor
    lone = isinstance(sampler.monitors, BaseMonitor)
    menu = {"monitor": monitor, "monitors": [] if lone else [(n, printable(n)) for n in observers]}
    if monitor is None or monitor not in observers:
        which = "" if monitor is None else f" named “{printable(monitor)}”"
        return as_message(menu | {"notice": f"No data yet: there is no monitor{which}."})
    snapshot, trace, periods, events, focus, changed, witnessed = observers[monitor].read(
        explain=True, model=model
    )
    models, time = {exported(name): printable(name) for name in snapshot.models}, snapshot.last_time
    return as_message(
        view(snapshot, trace, periods, events, most_events=_MOST_EVENTS, focus=focus)
        | menu
        | {
            "notice": "" if snapshot.periods else "No data yet: waiting for a period to close.",
            "model": model if model in models else None,
            "models": list(models.items()),
            "freshness": {
                "sampled": time.timestamp() if time else None,
                "changed": changed,
                "witnessed": witnessed,
            },
        }
    )
