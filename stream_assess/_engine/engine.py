"""A monitor's state, and the calls that move it forward. Inputs arrive here already checked."""

import collections
import dataclasses
import datetime as dt
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._kernels.cells import cell_kernels
from .._kernels.entries import Compiled, compiled
from .._kernels.layout import NO_TIME, Floats, Integers, Records
from .._kernels.revising import revision_kernels
from .._kernels.state import (
    POINT,
    PUT_BACK,
    REFER,
    STALE,
    UNSETTLED,
    State,
    keeping_forecasts,
)
from .._kernels.stepping import CLOSE, DRAIN, SUMMARY, WAIT
from .._kernels.tracking.entries import tracker_kernels
from .._values.inputs import constant
from .._values.names import Name, SegmentName
from .._values.results import ByModel, Estimate, Event, Snapshot
from .._values.trace import Trace
from . import capacity, history, reading, rearranging
from .aside import MOST_HELD, Held, lift_open_period, periods_from, redate, restore_open_period
from .cautions import Caution, warnings_of_time
from .headers import NEVER
from .rearranging import Sums
from .references import with_series

_TRACE_POINTS = 2**15  # collected at a time
_EVENTS_KEPT = 1000
# What a series learns from one period following another, which late samples do not.
_LEARNT = ["variance", "scales", "expert_weights"]


Recorder: TypeAlias = Callable[[tuple[Name, ...], Records], None]
Labelled: TypeAlias = tuple[Floats, Floats]  # samples as a stage holds them, and their labels


class Rows(NamedTuple):
    losses: Floats
    weights: Floats
    keys: Integers  # of their periods; read only where periods are timed
    times: Integers


def untimed(losses: Floats, weights: Floats) -> Rows:
    nowhere = constant(NO_TIME, len(losses))
    return Rows(losses, weights, nowhere, nowhere)


NO_ROWS = untimed(np.zeros((0, 0)), np.zeros(0))


def summarised(key: int, time: int, samples: int) -> Rows:
    return NO_ROWS._replace(keys=constant(key, samples), times=constant(time, samples))


class Engine:
    """Runs the kernels over a state. It is not safe to share between threads."""

    kernels: Callable[[], Compiled] = staticmethod(compiled)
    labelled = 0  # columns that end a row: its label, and in a blend its series' number
    followers: Sequence["Engine"] = ()  # get the same rows
    quantity = ""  # that a follower tracks
    limits: Mapping[str, float] = {}  # on some of its followers' quantities
    measures: Sequence[str] = ()  # those that rows bring values for
    alike: Callable[[tuple[Name, ...], list[State]], "Engine"]  # makes one for a segment
    segment: SegmentName | None = None
    whole: "Engine | None" = None  # that it is a segment of
    number = 0  # of its seat, once there are segments
    horizon = 1
    most_rows = history.MOST_ROWS  # of its history, if the budget allows
    _lifted = False  # whether its open period is out of the state, so that no series may move
    lent = 0  # bytes of its share that are for segments, and so not for its history

    def __init__(
        self, names: tuple[Name, ...], state: State, budget: int, zone: dt.tzinfo = dt.UTC
    ) -> None:
        self.budget, self.zone = budget, zone
        self.share = budget  # of the budget, that this engine may take
        self.room = 0  # new periods that it is sure to hold
        self.recent = collections.deque[Event](maxlen=_EVENTS_KEPT)
        self.told = collections.deque[Event](maxlen=_EVENTS_KEPT)  # with those of its segments
        self.unannounced = collections.deque[Event]()
        self.aside: list[Held] = []  # in order of time
        self.kernels()  # now, and not kept: river would walk all of numba to measure our memory
        self._recorder: Recorder | None = None
        self._adopt(names, state)

    def _adopt(self, names: tuple[Name, ...], state: State) -> None:
        self.names = names
        self.move_to(state)
        self.positions = {name: position for position, name in enumerate(names)}
        self.best: Name = names[int(state.header[0]["best"])]
        self.periods, self._timed = int(state.header[0]["periods"]), bool(state.header[0]["timed"])
        self._rank_models()

    def move_to(self, state: State) -> None:
        """The one way to replace the state, since other engines' kernels may point to it."""
        self.state = state
        if len(state.seats):
            state.seats[self.number]["pin"] = self.kernels().address(state)

    def _rank_models(self) -> None:
        """Where no model is deployed, their order must not matter, so ties go by name."""
        header, order = self.state.header[0], list(range(len(self.names)))
        if not header["incumbent"]:
            order.sort(key=lambda at: (isinstance(self.names[at], str), self.names[at]))
            header["champion"] = header["champion"] if self.periods else order[0]
        self.state.models["rank"][order] = range(len(order))
        if not self.periods or self.state.places[header["champion"]] >= header["references"]:
            self._refer()

    @property
    def champion(self) -> Name:
        return self.names[int(self.state.header[0]["champion"])]

    @property
    def incumbent(self) -> Name | None:
        return self.champion if self.state.header[0]["incumbent"] else None

    def deploy(self, model: Name) -> None:
        """Make a model the incumbent. Its challengers begin afresh."""
        header = self.state.header[0]
        header["champion"] = header["announced"] = self.positions[model]
        header["incumbent"], self.state.models["challenge"] = 1, 0
        deployed = self.state.models[self.positions[model]]  # whatever ailed it may be mended
        deployed["silent"] = deployed["missed_periods"] = header["decided"] = 0
        deployed["failing"] = deployed["recent_failed"] = 0
        self._rank_models()
        if self.periods:
            self.settle()
        for follower in self.followers:
            follower.deploy(model)

    def snapshot(self, doubts: Sequence[Caution] = (), **known: Any) -> Snapshot:
        whole = self.whole.state if self.whole else None
        doubts = [*doubts, *warnings_of_time(self.state, whole, self.zone)]
        also = {each.quantity: each.further() for each in self.followers}
        best = self.positions[self.best]
        kept = {each.quantity: reading.keeps_limit(each.state, best) for each in self.followers}
        broken = zip(self.names, map(self._broken, range(len(self.names))), strict=True)
        barred = ByModel[tuple[str, ...]](each for each in broken if each[1])
        known |= {"also": ByModel(also), "barred": barred, "limits": ByModel(self.limits)}
        peers = self.peers()
        return reading.snapshot(self.state, self.names, self.zone, doubts, peers, kept, **known)

    def further(self) -> ByModel[Estimate]:
        """A follower's estimates."""
        self.settle()
        found = dict(reading.estimates(self.state, self.names))
        if self.state.header[0]["measure"]:
            for name in (self.names[at] for at in np.flatnonzero(self.state.models["failing"])):
                found[name] = dataclasses.replace(found[name], value=np.inf, high=np.inf)
        return ByModel(found)

    def peers(self) -> int:
        """The segments that its lead must allow for, if that lead is not the whole's."""
        if not (self.whole and self.state.header[0]["borrows"]) or self.best == self.whole.best:
            return 1
        return max(int(self.whole.state.header[0]["segments"]), 1)  # 0 until one has borrowed

    def curve(self, model: int) -> Records:
        return reading.curve(self.state, model)

    def history(self) -> Trace:
        return reading.trace(self.names, history.up_to_date(self.state, self._history_rows()))

    def _history_rows(self) -> int:
        share = self.share - self.lent
        return capacity.history_rows(self.state, len(self.names), share, self.most_rows)

    def trim_history(self) -> None:
        """Thin it, if it is longer than it may now be."""
        if len(self.state.history) > self._history_rows():
            self.keep_history()

    def keep_history(self) -> None:
        """Begin it, or make room in it for another row."""
        self.move_to(history.with_room(self.state, self._history_rows()))

    @property
    def nbytes(self) -> int:
        """Without the trace's buffer, of which little is used, and the seats, which are shared."""
        state = self.state
        return sum(array.nbytes for array in state.arrays) - state.trace.nbytes - state.seats.nbytes

    @property
    def width(self) -> int:
        """Of a row with a unit and all further measures."""
        return len(self.names) * (1 + len(self.measures)) + self.labelled + 1

    def link_followers(self) -> None:
        """Let those with limits bar its models."""
        for follower in self.followers:
            follower.move_to(dataclasses.replace(follower.state, leading=self.state.models))

    def _broken(self, model: int) -> tuple[str, ...]:
        bits = int(self.state.models[model]["breaks"])
        return tuple(name for bit, name in enumerate(self.limits) if bits >> bit & 1)

    def record(self, recorder: Recorder) -> None:
        """From now on, pass `recorder` the POINTs of every close, a batch at a time."""
        self._recorder = recorder
        shape = (max(1, _TRACE_POINTS // len(self.names)), len(self.names))
        self.move_to(dataclasses.replace(self.state, trace=np.zeros(shape, POINT)))

    def set_horizon(self, horizon: int) -> None:
        header = self.state.header[0]
        header["horizon"] = horizon
        if horizon > 1 and not len(self.state.kept) and header["sees_closes"]:
            self.move_to(keeping_forecasts(self.state))
        for follower in self.followers:
            follower.set_horizon(horizon)
        self.horizon = horizon

    def reserve(self, periods: int) -> None:
        """Make room for this many new periods, or refuse."""
        for follower in self.followers:
            follower.reserve(periods)
        if capacity.room(self.state) < periods + len(self.aside):
            self.move_to(capacity.grown(self.state, periods + len(self.aside), self.share))
            self.trim_history()
        self.room = capacity.room(self.state) - len(self.aside)

    def run(self, rows: Rows, stop: int, order: int = WAIT, start: int = 0) -> int:
        """Fold in rows, then carry out `order`. Kernels check no bounds, so `reserve` first.

        It gives the row that it got to, which is short of `stop` if a turn is due there.
        """
        row, going = start, True
        while going:
            row, going = self.advance(rows, stop, order, row)
        return row

    def advance(self, rows: Rows, stop: int, order: int, start: int) -> tuple[int, bool]:
        """One leg of `run`, which segments cut short at a close. Gives whether more is due."""
        kernels = self.kernels()
        pin = self.state.pin or kernels.pinned(self.state)
        row, collect, best, periods = kernels.advance(pin, *rows, start, stop, order)
        self.room -= periods - self.periods
        if self._timed:
            self.room -= row - start  # each row may have begun a past period
        self.best, self.periods = self.names[best], periods
        if collect and self.attend():
            return row, True
        return row, row < stop and not self.state.header[0]["turn"]

    def attend(self) -> bool:
        """Do what the kernels came back for. Gives whether they have yet to go on."""
        self._collect()
        if errand := bool(self.state.header[0]["errand"]):
            self._run_errand()
        return errand

    def hold(self, periods: Iterable[Held]) -> None:
        """Keep these periods aside, in place of any others."""
        self.aside = sorted(periods, key=lambda held: held.key)[:MOST_HELD]
        self.state.header["due_key"] = self.aside[0].key if self.aside else NEVER

    def periods_from(self, key: int) -> int:
        """How many in its history may have this key or a later one."""
        return periods_from(self.state, key)

    def show_before(self, key: int) -> None:
        """Close, but leave the open period open unless it comes before this key."""
        self.run(NO_ROWS, 0, DRAIN)
        header, models = self.state.header[0], self.state.models
        if header["open_key"] < key:
            self.run(NO_ROWS, 0, CLOSE)
        elif header["late_rows"]:
            held, reach = lift_open_period(self.state), models["reach"].copy()
            learnt = self.state.series[_LEARNT].copy()
            models["reach"], header["due_key"] = models["noted_reach"], NEVER
            self._lifted = True
            self.run(NO_ROWS, 0, CLOSE)
            self._lifted = False
            restore_open_period(self.state, held)
            self.hold(self.aside)
            learnt["variance"]["late"] = self.state.series["variance"]["late"]
            self.state.models["reach"], self.state.series[_LEARNT] = reach, learnt
            Engine.reconsider(self)  # a metric has just been reviewed

    def reconsider(self) -> None:
        """Work the answer out again, from blocks that have changed since the last close."""
        self.state.series["freshness"], self.state.header["decided"] = STALE, 0
        self.settle()

    def revise_metric(self, keys: Integers, old: Labelled | None, new: Labelled) -> set[int]:
        """Replace samples in a metric's sums, and turn their predictions into values, in place.

        Gives the first keys of the blocks whose sums are spoilt. With no `old`, it remakes blocks.
        """
        return set()

    def go_back(self, key: int, time: int) -> None:
        """The stream is at this key and time, so what lies beyond was misdated. Show it first."""
        if self.state.header[0]["open_rows"]:
            self._set_aside(lift_open_period(self.state))
        redate(self.state, key, time)

    def _run_errand(self) -> None:
        """Kernels cannot allocate."""
        errand, self.state.header["errand"] = self.state.header[0]["errand"], 0
        if 0 < len(self.state.history) == self.state.header[0]["recorded"]:  # whatever the errand
            self.keep_history()
        if errand == REFER and not self._lifted:  # else the next close asks again
            self._refer()
            self.settle()
        elif errand == PUT_BACK:
            self._put_back()

    def _refer(self) -> None:
        """Among many models, make the champion and the leaders the references."""
        references, models = int(self.state.header[0]["references"]), len(self.names)
        if 0 < references < models:
            state, sources = with_series(self.state, self.state, range(models), references)
            self.move_to(state)
            self.aside = [held._replace(stats=sources.stats(held.stats)) for held in self.aside]

    def _set_aside(self, held: Held) -> None:
        self.state.header["misdated"] += held.samples
        self.hold([*self.aside, held])

    def _put_back(self) -> None:
        """The stream has reached the earliest period that was set aside."""
        (key, time, samples, stats), *others = self.aside
        self.state.header["misdated"] -= samples
        self.hold(others)
        incoming = self.state.incoming.copy()  # a summary may be on its way in
        counted = np.zeros(len(self.names), np.int64)
        self.absorb(Sums(self.names, samples, None, stats, counted, counted), key, time)
        self.state.incoming[:] = incoming

    def settle(self) -> None:
        """Name the best model, unless that has been done since the last close."""
        self.run(NO_ROWS, 0)

    def absorb(self, sums: Sums, key: int, time: int) -> None:
        """Fold in rows of one period that are already summarised, for this engine's models."""
        header, samples = self.state.header[0], sums.samples
        if not samples:
            return
        opens = header["timed"] and header["open_rows"] and key > header["open_key"]
        self.run(NO_ROWS, 0, CLOSE if opens else DRAIN)
        self.state.incoming[:] = sums.for_series(self.state.comparisons)
        self.state.models["new_unscored"] += sums.unscored
        self.state.models["new_failed"] += sums.failed
        self.run(summarised(key, time, samples), samples, SUMMARY)

    def _collect(self) -> None:
        """Take the events and trace points that the kernels have left."""
        state, header = self.state, self.state.header[0]
        for raised in state.events[: header["events"]].tolist():
            self._raise(reading.event(state, self.names, self.zone, *raised))
        points = state.trace[: header["traced"]].copy()
        header["events"] = header["traced"] = 0
        if self._recorder and len(points):
            self._recorder(self.names, points)

    def _raise(self, event: Event) -> None:
        if self.quantity:
            return
        barred = {"barred": event.model, "replacement": event.previous}.get(event.kind)
        broken = self._broken(self.positions[barred]) if barred in self.positions else ()
        event = dataclasses.replace(event, segment=self.segment, limits=broken)
        for events in (self.unannounced, self.recent, self.told):
            events.append(event)

    def check_models(self, names: Sequence[Name]) -> None:
        """Refuse a list of models that `set_models` could not take."""
        capacity.check_budget(self.state.header[0], len(names), len(self.state.blocks), self.share)
        for follower in self.followers:
            follower.check_models(names)

    def set_models(self, names: tuple[Name, ...]) -> None:
        """Add or drop models; those that stay must keep their order."""
        for follower in self.followers:
            follower.set_models(names)
        self.run(NO_ROWS, 0, DRAIN)
        self._rearrange(names, [self.positions.get(name, -1) for name in names])
        self.link_followers()

    def _rearrange(self, names: tuple[Name, ...], origins: list[int]) -> None:
        """`origins` are the models' old positions, with −1 for a new one."""
        recorded, announced = len(self.state.history), self.state.header[0]["announced"]
        champion, told = self.champion, None if announced == UNSETTLED else self.names[announced]
        state, sources = rearranging.with_models(self.state, origins)
        self.aside = [held._replace(stats=sources.stats(held.stats)) for held in self.aside]
        self._adopt(names, state)
        if recorded:
            self.keep_history()
        if self._recorder:
            self.record(self._recorder)
        self.run(NO_ROWS, 0, DRAIN)  # plays the tournament again
        if champion not in names:
            self._replace_champion(self.best, None if told is None else champion)
        elif told is not None and told not in names:
            self._replace_champion(champion, told)

    def _replace_champion(self, heir: Name, removed: Name | None) -> None:
        """Before a champion has settled, none is said to be `removed`."""
        state, header, position = self.state, self.state.header[0], self.positions[heir]
        header["champion"], state.models["challenge"] = position, 0
        if removed is not None:
            header["announced"] = position
            self._raise(reading.succession(state, self.names, self.zone, position, removed))


def warm_up() -> None:
    """Compile the kernels now, or load them from the disk cache. No later call compiles anything.

    Without this, the first monitor or batch function to be used compiles those that it needs.
    """
    compiled()
    cell_kernels()
    revision_kernels()
    tracker_kernels()
