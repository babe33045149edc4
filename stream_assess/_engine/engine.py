"""A monitor's state, and the calls that move it forward. Inputs arrive here already checked."""

import collections
import dataclasses
import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._kernels import layout
from .._kernels.cells import cell_kernels
from .._kernels.entries import Compiled, compiled
from .._kernels.layout import MAKE_ROOM, NO_TIME, SET_ASIDE, Floats, Integers, Records, State
from .._kernels.stepping import CLOSE, DRAIN, SUMMARY, WAIT, Outcome
from .._kernels.tracking.tracker_entries import tracker_kernels
from .._values.inputs import constant
from .._values.names import Name
from .._values.results import Event, Snapshot, Trace
from .._values.segment_names import SegmentName
from . import capacity, chronicle, reading, rearranging
from .aside import MOST_HELD, Held, drop_open_period, open_period
from .headers import NEVER
from .journal import Journal, Plan, Step, once, storing
from .rearranging import Sums, rearranged

_TRACE_POINTS = 2**15  # collected at a time
_EVENTS_KEPT = 1000


Recorder: TypeAlias = Callable[[tuple[Name, ...], Records], None]


class Rows(NamedTuple):
    losses: Floats
    weights: Floats
    keys: Integers  # of their periods; read only where periods are timed
    times: Integers


def untimed(losses: Floats, weights: Floats) -> Rows:
    nowhere = constant(NO_TIME, len(losses))
    return Rows(losses, weights, nowhere, nowhere)


NO_ROWS = untimed(np.zeros((0, 0)), np.zeros(0))


class Engine:
    """Runs the kernels over a state. It is not safe to share between threads.

    Methods whose names end in -ing change nothing, but return steps for the journal.
    """

    kernels: Callable[[], Compiled] = staticmethod(compiled)
    labelled = False  # whether a row ends with a label
    followers: Sequence["Engine"] = ()  # get the same rows, and share the journal
    segment: SegmentName | None = None
    horizon = 1
    most_rows = chronicle.MOST_ROWS  # of its chronicle, if the budget allows
    lent = 0  # bytes of its share that are for segments, and so not for its chronicle

    def __init__(
        self, names: tuple[Name, ...], state: State, budget: int, zone: dt.tzinfo = dt.UTC
    ) -> None:
        self.budget, self.zone = budget, zone
        self.share = budget  # of the budget, that this engine may take
        self.journal = Journal()
        self.recent = collections.deque[Event](maxlen=_EVENTS_KEPT)
        self.told = collections.deque[Event](maxlen=_EVENTS_KEPT)  # with those of its segments
        # Those yet to be announced, each under an iterator that gives it out only once.
        self.events: dict[Iterator[Event], Event] = {}
        self.aside: list[Held] = []  # in order of time
        self.kernels()  # now, and not kept: river would walk all of numba to measure our memory
        self._recorder: Recorder | None = None
        self._adopt(names, state)

    def _adopt(self, names: tuple[Name, ...], state: State) -> None:
        self.names, self.state = names, state
        self.positions = {name: position for position, name in enumerate(names)}
        self.best: Name = names[int(state.header[0]["best"])]
        self.periods = int(state.header[0]["periods"])

    @property
    def champion(self) -> Name:
        return self.names[int(self.state.header[0]["champion"])]

    def snapshot(self, **known: Any) -> Snapshot:
        return reading.snapshot(self.state, self.names, self.zone, **known)

    def history(self) -> Trace:
        return reading.trace(self.names, chronicle.up_to_date(self.state, self._chronicle_rows()))

    def _chronicle_rows(self) -> int:
        share = self.share - self.lent
        return capacity.chronicle_rows(self.state, len(self.names), share, self.most_rows)

    def trim_chronicle(self) -> None:
        """Thin it, if it is longer than it may now be."""
        if len(self.state.chronicle) > self._chronicle_rows():
            self.keep_chronicle()

    def keep_chronicle(self) -> None:
        """Begin it, or make room in it for another row."""
        self.state = chronicle.with_room(self.state, self._chronicle_rows())

    @property
    def nbytes(self) -> int:
        """The trace's buffer is left out, since only what is used takes memory."""
        return sum(array.nbytes for array in self.state.arrays) - self.state.trace.nbytes

    def around(self, states: list[State]) -> "Engine":
        """An engine of this kind, with a state for itself and for each follower."""
        return Engine(self.names, states[0], capacity.NO_BUDGET, self.zone)

    def record(self, recorder: Recorder) -> None:
        """From now on, pass `recorder` the POINTs of every close, a batch at a time."""
        self._recorder = recorder
        shape = (max(1, _TRACE_POINTS // len(self.names)), len(self.names))
        self.state = dataclasses.replace(self.state, trace=np.zeros(shape, layout.POINT))

    def set_horizon(self, horizon: int) -> None:
        header = self.state.header[0]
        header["horizon"] = horizon
        if horizon > 1 and not len(self.state.kept) and header["sees_closes"]:
            self.state = layout.keeping_forecasts(self.state)
        for follower in self.followers:
            follower.set_horizon(horizon)
        self.horizon = horizon

    def reserve(self, periods: int) -> int:
        """Make room for this many new periods, or refuse. Returns the room there is."""
        for follower in self.followers:
            follower.reserve(periods)
        if capacity.room(self.state) < periods + len(self.aside):
            self.state = capacity.grown(self.state, periods + len(self.aside), self.share)
            self.trim_chronicle()
        return capacity.room(self.state) - len(self.aside)

    def run(self, rows: Rows, stop: int, order: int = WAIT) -> None:
        """Fold in the first `stop` rows. Kernels check no bounds, so `reserve` must come first."""
        self.journal.commit(*self.running(rows, stop, order))

    def running(self, rows: Rows, stop: int, order: int = WAIT, start: int = 0) -> Plan:
        return (partial(self.advance, [], rows, start, stop, order),)

    def feeding(self, rows: Rows, start: int, stop: int, order: int) -> Plan:
        """Run rows in this engine and in its followers."""
        step = partial(self.advance, [], rows, start, stop, order)
        return (step, *self.passing_on(rows, stop, order, start)) if self.followers else (step,)

    def passing_on(self, rows: Rows, stop: int, order: int = WAIT, start: int = 0) -> Plan:
        """The steps that give the followers what this engine is given."""
        vouched, steps = self.state.header[0]["vouched_time"], list[Step]()
        for follower in self.followers:
            steps.append(storing(follower.state.header, "vouched_time", vouched))
            steps += follower.running(rows, stop, order, start)
        return steps

    def advance(
        self, outcome: list[Outcome], rows: Rows, start: int, stop: int, order: int
    ) -> Plan:
        """A step that calls the kernel, unless `outcome` shows that it has done so."""
        if not outcome:
            kernels = self.kernels()
            pin = self.state.pin or kernels.pinned(self.state)
            call = pin, rows.losses, rows.weights, rows.keys, rows.times, start, stop, order
            # An interrupt can come between a call and an assignment, but not within `extend`.
            calling = starmap(kernels.advance, (call,))
            outcome.extend(() if outcome else calling)  # a signal's handler may have made the call
        row, collect, best, self.periods = outcome[0]
        self.best = self.names[best]
        if not collect:
            return () if row == stop else self.running(rows, stop, order, row)
        if self.state.header[0]["errand"]:
            return *self._collecting(), self._running_errand, *self.running(rows, stop, order, row)
        return *self._collecting(), *(self.running(rows, stop, order, row) if row < stop else ())

    def hold(self, periods: Iterable[Held]) -> None:
        """Keep these periods aside, in place of any others."""
        self.aside = sorted(periods, key=lambda held: held.key)[:MOST_HELD]
        self.state.header["due_key"] = self.aside[0].key if self.aside else NEVER

    @property
    def newest_key(self) -> int:
        """That of the newest period in its history."""
        blocks = self.state.blocks[: self.state.header[0]["blocks"]]
        return int(blocks["last_key"].max(initial=-layout.UNLIMITED))

    def closing_up_to(self, key: int) -> Plan:
        """Close a segment's period, having set it aside if it lies beyond the whole's newest."""
        header = self.state.header[0]
        ahead = header["open_rows"] and header["open_key"] > key
        aside = (*self.running(NO_ROWS, 0, DRAIN), self._setting_aside) if ahead else ()
        return *aside, *self.running(NO_ROWS, 0, CLOSE)

    def _setting_aside(self) -> Plan:
        header, newest = self.state.header[0], self.newest_key
        errand = storing(header, "crept_key", newest + 1), storing(header, "errand", SET_ASIDE)
        return *errand, self._running_errand

    def _running_errand(self) -> Plan:
        state, header = self.state, self.state.header[0]
        if header["errand"] == MAKE_ROOM:
            roomier = chronicle.with_room(state, self._chronicle_rows())
            roomier.header["errand"] = 0
            return (partial(setattr, self, "state", roomier),)
        if header["errand"] == SET_ASIDE:
            held = open_period(state)
            return (
                storing(header, "errand", 0),
                storing(header, "misdated", header["misdated"] + held.samples),
                partial(drop_open_period, state),
                partial(self.hold, [*self.aside, held]),
            )
        (key, time, samples, stats), *others = self.aside
        counted = np.zeros(len(self.names), np.int64)
        sums = Sums(self.names, samples, None, stats, counted, counted)
        return (
            storing(header, "errand", 0),
            storing(header, "misdated", header["misdated"] - samples),
            partial(self.hold, others),
            partial(self.absorbing, sums, key, time),
            storing(state.incoming, ..., state.incoming.copy()),  # a summary may be on its way in
        )

    def settle(self) -> None:
        """Name the best model, unless that has been done since the last close."""
        self.run(NO_ROWS, 0)

    def absorb(self, sums: Sums, key: int, time: int) -> None:
        """Fold in rows of one period that are already summarised, for this engine's models."""
        self.journal.commit(*self.absorbing(sums, key, time))

    def absorbing(self, sums: Sums, key: int, time: int) -> Plan:
        header, samples = self.state.header[0], sums.samples
        if not samples:
            return ()
        opens = header["timed"] and header["open_rows"] and key > header["open_key"]
        when = NO_ROWS._replace(keys=constant(key, samples), times=constant(time, samples))
        return (
            *self.running(NO_ROWS, 0, CLOSE if opens else DRAIN),
            partial(self._loading, sums),
            *self.running(when, samples, SUMMARY),
        )

    def _loading(self, sums: Sums) -> Plan:
        models = self.state.models
        return (
            storing(self.state.incoming, ..., sums.stats),
            storing(models, "new_unscored", models["new_unscored"] + sums.unscored),
            storing(models, "new_failed", models["new_failed"] + sums.failed),
        )

    def _collecting(self) -> Plan:
        state, header = self.state, self.state.header[0]
        raised = state.events[: header["events"]].tolist()
        events = [reading.event(state, self.names, self.zone, *event) for event in raised]
        steps = [storing(header, "events", 0), storing(header, "traced", 0), self._raising(events)]
        if self._recorder and header["traced"]:
            steps.append(once(self._recorder, self.names, state.trace[: header["traced"]].copy()))
        return steps

    def _raising(self, events: list[Event]) -> Step:
        events = [dataclasses.replace(event, segment=self.segment) for event in events]
        unannounced = {iter([event]): event for event in events}
        unlisted, untold = iter(events), iter(events)

        def step() -> None:
            self.events.update(unannounced)
            self.recent.extend(unlisted)
            self.told.extend(untold)

        return step

    def changing_models(self, names: Sequence[Name]) -> Plan:
        """Add or drop models, or refuse to; those that stay must keep their order."""
        header = self.state.header[0]
        capacity.check_budget(header, len(names), len(self.state.blocks), self.share)
        theirs = [step for follower in self.followers for step in follower.changing_models(names)]
        return *theirs, *self.running(NO_ROWS, 0, DRAIN), partial(self._rearranging, tuple(names))

    def _rearranging(self, names: tuple[Name, ...]) -> Plan:
        origins = [self.positions.get(name, -1) for name in names]
        aside = [held._replace(stats=rearranged(held.stats, origins)) for held in self.aside]
        return (
            partial(self._adopt, names, rearranging.with_models(self.state, origins)),
            partial(self.hold, aside),
            *([self.keep_chronicle] if len(self.state.chronicle) else []),
            *([partial(self.record, self._recorder)] if self._recorder else []),
            *self.running(NO_ROWS, 0, DRAIN),  # plays the tournament again
            *([] if self.champion in names else [partial(self._succeeding, self.champion)]),
        )

    def _succeeding(self, removed: Name) -> Plan:
        state, header, heir = self.state, self.state.header[0], self.positions[self.best]
        return (
            storing(header, "champion", heir),
            storing(state.models, "challenge", 0),
            storing(header, "crowned", header["open_key"] + layout.UNLIMITED),
            self._raising([reading.succession(state, self.names, self.zone, heir, removed)]),
        )


def warm_up() -> None:
    """Compile the kernels now, or load them from the disk cache. No later call compiles anything.

    Without this, the first monitor or batch function to be used compiles those that it needs.
    """
    compiled()
    cell_kernels()
    tracker_kernels()
