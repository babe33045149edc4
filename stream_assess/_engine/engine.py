"""A monitor's state, and the calls that move it forward. Inputs arrive here already checked."""

import dataclasses
import datetime as dt
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._kernels import layout
from .._kernels.entries import CLOSE, DRAIN, SUMMARY, WAIT, compiled, pinned
from .._kernels.layout import NO_TIME, Floats, Integers, Records, State
from .._kernels.misdating import SET_ASIDE
from .._kernels.rules import RULES
from .._values.inputs import constant
from .._values.names import Name
from .._values.results import Event
from .._values.rules import Rule, registration_of
from . import capacity, reading, rearranging
from .aside import MOST_HELD, Held, take_open_period
from .rearranging import Sums, rearranged

_TRACE_POINTS = 2**15  # collected at a time
_NEVER = 2**63 - 1


Recorder: TypeAlias = Callable[[tuple[Name, ...], Records], None]


class Rows(NamedTuple):
    losses: Floats
    weights: Floats
    keys: Integers  # of their periods; read only where periods are timed
    times: Integers


def untimed(losses: Floats, weights: Floats) -> Rows:
    nowhere = constant(NO_TIME, len(losses))
    return Rows(losses, weights, nowhere, nowhere)


_NO_ROWS = untimed(np.zeros((0, 0)), np.zeros(0))


def new_state(models: int, rule: Rule, budget: int, *, periods: int = 0, **settings: Any) -> State:
    """An empty state with room for `periods`. The settings are those of `new_header`."""
    header = new_header(rule, **settings)
    state = layout.blank_state(models, capacity.slots_for(header[0], models, periods, budget))
    state.header.view(np.int64)[:] = header.view(np.int64)  # far quicker than by field
    return state


@functools.lru_cache(maxsize=32)
def new_header(
    rule: Rule,
    *,
    timed: bool = False,
    period_size: int = 0,
    higher_is_better: bool = False,
    champion: int = 0,
    margin: float = 0.0,
    tolerance: float | None = None,
) -> Records:
    """An array of one header, which is shared and must be copied."""
    (kernel, limit, options), headers = registration_of(rule), np.zeros(1, layout.HEADER)
    header = headers[0]
    header["rule"], header["coarsened"] = list(RULES).index(kernel), RULES[kernel].COARSENED
    header["sees_closes"] = hasattr(RULES[kernel], "at_close")
    header["pooled"] = getattr(RULES[kernel], "POOLED", False)
    header["limit"] = limit(rule) or layout.UNLIMITED
    header["options"][: len(options(rule))] = options(rule)
    header["timed"], header["period_size"] = timed, period_size
    header["sign"], header["margin"] = -1 if higher_is_better else 1, margin
    header["tolerance"] = math.nan if tolerance is None else tolerance
    header["champion"], header["horizon"] = champion, 1
    header["last_time"] = header["newest_time"] = header["best_since_time"] = NO_TIME
    header["vouched_time"], header["due_key"] = NO_TIME, _NEVER
    header["open_key"] = header["stage_key"] = -layout.UNLIMITED
    return headers


class Engine:
    """Runs the kernels over a state. It is not safe to share between threads."""

    def __init__(
        self, names: tuple[Name, ...], state: State, budget: int, zone: dt.tzinfo = dt.UTC
    ) -> None:
        self.budget, self.zone = budget, zone
        self.events: list[Event] = []  # for the owner to take
        self.aside: list[Held] = []  # in order of time
        compiled()  # now, and not kept: river would walk all of numba to measure our memory
        self._recorder: Recorder | None = None
        self._adopt(names, state)

    def _adopt(self, names: tuple[Name, ...], state: State) -> None:
        self.names, self.state = names, state
        self.positions = {name: position for position, name in enumerate(names)}
        self.best: Name = names[int(state.header[0]["best"])]

    @property
    def champion(self) -> Name:
        return self.names[int(self.state.header[0]["champion"])]

    def record(self, recorder: Recorder) -> None:
        """From now on, pass `recorder` the POINTs of every close, a batch at a time."""
        self._recorder = recorder
        shape = (max(1, _TRACE_POINTS // len(self.names)), len(self.names))
        self.state = dataclasses.replace(self.state, trace=np.empty(shape, layout.POINT))

    def set_horizon(self, horizon: int) -> None:
        header = self.state.header[0]
        header["horizon"] = horizon
        if horizon > 1 and not len(self.state.kept) and header["sees_closes"]:
            self.state = layout.keeping_forecasts(self.state)

    def reserve(self, periods: int) -> int:
        """Make room for this many new periods, or refuse. Returns the room there is."""
        if capacity.room(self.state) < periods + len(self.aside):
            self.state = capacity.grown(self.state, periods + len(self.aside), self.budget)
        return capacity.room(self.state) - len(self.aside)

    def run(self, rows: Rows, stop: int, order: int = WAIT) -> None:
        """Fold in the first `stop` rows. Kernels check no bounds, so `reserve` must come first."""
        state, row = self.state.pin or pinned(self.state), 0
        losses, weights, keys, times = rows
        while True:
            row, best, collect = compiled().advance(
                state, losses, weights, keys, times, row, stop, order
            )
            self.best = self.names[best]
            if collect:
                self._collect()
                if self.state.header[0]["errand"]:
                    self._see_to_aside()
                    continue
            if row == stop:
                return

    def hold(self, periods: Iterable[Held]) -> None:
        """Keep these periods aside, in place of any others."""
        self.aside = sorted(periods, key=lambda held: held.key)[:MOST_HELD]
        self.state.header["due_key"] = self.aside[0].key if self.aside else _NEVER

    def _see_to_aside(self) -> None:
        header = self.state.header[0]
        errand, header["errand"] = header["errand"], 0
        if errand == SET_ASIDE:
            self.hold([*self.aside, take_open_period(self.state)])
        else:
            (key, time, samples, stats), *others = self.aside
            self.hold(others)
            header["misdated"] -= samples
            counted, incoming = np.zeros(len(self.names), np.int64), self.state.incoming.copy()
            self.absorb(Sums(self.names, samples, None, stats, counted, counted), key, time)
            self.state.incoming[:] = incoming  # a summary may be on its way in

    def settle(self) -> None:
        """Name the best model, unless that has been done since the last close."""
        self.run(_NO_ROWS, 0)

    def drain(self) -> None:
        self.run(_NO_ROWS, 0, DRAIN)

    def absorb(self, sums: Sums, key: int, time: int) -> None:
        """Fold in rows of one period that are already summarised, for this engine's models."""
        header, samples = self.state.header[0], sums.samples
        if not samples:
            return
        if header["timed"] and header["open_rows"] and key > header["open_key"]:
            self.run(_NO_ROWS, 0, CLOSE)
        else:
            self.drain()
        self.state.incoming[:] = sums.stats
        self.state.models["new_unscored"] += sums.unscored
        self.state.models["new_failed"] += sums.failed
        when = _NO_ROWS._replace(keys=constant(key, samples), times=constant(time, samples))
        self.run(when, samples, SUMMARY)

    def _collect(self) -> None:
        header = self.state.header[0]
        events, traced = header["events"], header["traced"]
        header["events"] = header["traced"] = 0
        for event in self.state.events[:events].tolist():
            self.events.append(reading.event(self.state, self.names, self.zone, *event))
        if self._recorder and traced:
            self._recorder(self.names, self.state.trace[:traced].copy())

    def set_models(self, names: Sequence[Name]) -> None:
        """Add or drop models; those that stay must keep their order."""
        header = self.state.header[0]
        capacity.check_budget(header, len(names), len(self.state.blocks), self.budget)
        self.drain()
        champion = self.champion
        origins = [self.positions.get(name, -1) for name in names]
        self._adopt(tuple(names), rearranging.with_models(self.state, origins))
        self.hold(held._replace(stats=rearranged(held.stats, origins)) for held in self.aside)
        if self._recorder:
            self.record(self._recorder)
        self.drain()  # plays the tournament again
        if champion not in self.positions:
            heir = self.state.header[0]["champion"] = self.positions[self.best]
            self.state.models["challenge"] = 0
            self.state.header["crowned"] = self.state.header["open_key"] + layout.UNLIMITED
            self.events.append(
                reading.succession(self.state, self.names, self.zone, heir, champion)
            )


def warm_up() -> None:
    """Compile the kernels now, or load them from the disk cache. No later call compiles anything.

    Without this, the first monitor or batch function to be used does the same.
    """
    compiled()
