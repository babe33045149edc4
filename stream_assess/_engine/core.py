"""The one way into a monitor's state."""

import datetime as dt
import itertools
import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .._kernels.layout import NO_TIME, Floats, Integers, Records
from .._kernels.stepping import CLOSE, WAIT
from .._values.checks import whole_number
from .._values.clock import Clock, now, refuse_leaps
from .._values.frames import index_times, row_time
from .._values.inputs import as_weights, constant
from .._values.names import Name, position_of
from .._values.results import Event, Trace
from .._values.rules import Rule
from .._values.segment_names import Segmented, SegmentName, as_segment, as_segments
from .._values.times import as_datetime, as_micros, times_of_samples
from . import reading
from .cautions import Cautions, warn_of_single_samples
from .engine import Engine, Recorder, Rows
from .intake import Intake
from .journal import Plan, Step
from .rearranging import Sums
from .segments import Segments

_Result = TypeVar("_Result")
Counts: TypeAlias = dict[tuple[str, int | None], int]
_cores = weakref.WeakSet["Core"]()
_log = logging.getLogger("stream_assess")


class Core:
    """A state, with its clock, lock, events and bookmarks. Whatever feeds a monitor uses this.

    Every method needs the lock, but for those that take it: `transact`, `locked`, `catch_up`,
    `recover` and `announce`. Events wait until it is let go, so no callback meets half a change.
    """

    def __init__(self, engine: Engine, rule: Rule, clock: Clock, header: Records) -> None:
        self.engine, self.rule, self.clock = engine, rule, clock
        self.lock, self.journal = threading.RLock(), engine.journal
        self.segments = Segments(engine, clock, header)
        self.intake = Intake(engine, clock, self.segments)  # takes single samples
        self.timed = clock.timed
        self.owner: Callable[[], object] = lambda: None  # a weak reference to what has `on_event`
        self.horizon: int | None = None  # as the user gave it
        self._delay = 0  # the last that was taken for the horizon
        self.bookmarks: dict[str, Any] = {}  # how far each source is read; saved, so strict JSON
        # A number for each model that, unlike its name, no later model can have.
        self.serials = tuple(range(len(engine.names)))
        self.next_serial = len(engine.names)
        self.cautions = Cautions(rule, clock)
        self.loaded_counts: dict[SegmentName | None, Counts] = {}  # what `counts` began at
        self.riders: Any = None  # what `watch` saved beside this state, to be saved again
        _cores.add(self)

    def transact(self, change: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call `change`, which commits at most once, from the method that the user called."""
        try:
            result = self._locked(change, arguments)
            # While rows wait, the engine has not moved on, and there is nothing new to warn of.
            if self.engine.events or (self.cautions.active and not self.intake.waiting):
                self.announce(stacklevel=4)
        except BaseException:
            self.recover()
            raise
        return result

    def locked(self, action: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call `action` under the lock, with no change half made."""
        return self._locked(action, arguments)

    def _locked(self, action: Callable[..., _Result], given: tuple[Any, ...]) -> _Result:
        steps = self.journal.steps
        if steps and self.lock._is_owned():  # type: ignore[attr-defined]  # noqa: SLF001  (as Condition does)
            return action(*given)  # called from within the change, as by a signal's handler
        # On one line, or a debugger could raise between the block and the lock's release.
        with self.lock: return self._alone(action, given)  # noqa: E701  # fmt: skip

    def _alone(self, action: Callable[..., _Result], given: tuple[Any, ...]) -> _Result:
        self.make_way()
        return action(*given)

    def make_way(self) -> None:
        """Whoever takes the lock does this first."""
        self.intake.idle = False
        if self.journal.steps:
            self.journal.finish()

    def catch_up(self) -> None:
        """Finish any change that was abandoned, before a read that takes no lock."""
        if self.journal.steps:
            self.locked(lambda: None)

    def recover(self) -> None:
        """Finish a call that an exception cut short. Should this be too, the next call will."""
        self.catch_up()
        self.announce()

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(self.engine.told)

    @property
    def higher_is_better(self) -> bool:
        return bool(self.engine.state.header[0]["sign"] < 0)

    def counts(self, engine: Engine) -> Counts:
        """The totals that only grow, by name and by their model's serial, if they have one."""
        header, models = engine.state.header[0], engine.state.models
        return {(name, None): int(header[name]) for name in ("periods", "samples")} | {
            (name, serial): count
            for name in ("unscored", "failed")
            for serial, count in zip(self.serials, models[name].tolist(), strict=True)
        }

    def position(self, model: Name) -> int:
        return position_of(model, self.engine.positions)

    def fix_horizon(self, horizon: int | None) -> None:
        """With None it is 1, until a ledger measures it."""
        self.horizon = None if horizon is None else whole_number("horizon", horizon)
        self._delay = 0
        self.engine.set_horizon(self.horizon or 1)

    def note_delay(self, periods: int) -> None:
        """Take the delay of labels for the horizon, unless the user gave one."""
        if periods != self._delay and self.horizon is None:
            self.engine.set_horizon(periods)
            self._delay = periods

    def vouch(self, time: int) -> None:
        """A label is not far ahead if the predictions have got as far."""
        self.engine.state.header["vouched_time"] = time

    def usual_size(self) -> float:
        """The samples in a period; 0 if that is not known yet."""
        header = self.engine.state.header
        return self.clock.count or header["samples"].item() / (header["periods"].item() or 1)

    def progress_over(self, times: Integers) -> tuple[Integers, Floats]:
        """Before each of some rows, the periods that will have closed, and their usual size."""
        header, places = self.engine.state.header[0], np.arange(len(times))
        periods, filled, count = header["periods"], header["open_rows"], self.clock.count
        if count:
            return periods + (filled + places) // count, constant(float(count), len(times))
        keys = self.keys(times)
        newest = np.maximum.accumulate(np.r_[header["open_key"] if filled else keys[0], keys])
        closes = np.r_[False, newest[1:-1] != newest[:-2]] & self.timed  # by the row before
        samples = header["samples"] + np.maximum.accumulate(closes * (filled + places - 1))
        periods = periods + np.cumsum(closes)
        return periods, samples.clip(1) / periods.clip(1)

    def record(
        self, recorder: Callable[[SegmentName | None, Trace], None], *, brief: bool = False
    ) -> None:
        """From now on, pass `recorder` each segment and a trace of its closes, a few at a time.

        In a `brief` trace the values, windows and intervals mean nothing.
        """

        def recorder_for(segment: SegmentName | None) -> Recorder:
            return lambda names, points: recorder(segment, reading.trace(names, points))

        self.segments.recorder_for = recorder_for
        self.segments.header["brief"] = brief
        for engine in (self.engine, *self.segments.engines.values()):
            engine.state.header["brief"] = brief
            engine.record(recorder_for(engine.segment))

    def waiting(self) -> tuple[int, int | None, dt.datetime | None]:
        """The samples not yet shown, and when their period closes: in so many samples, or then."""
        header, unseen = self.engine.state.header[0], len(self.intake.waiting)
        samples, end = int(header["open_rows"] + header["late_rows"]) + unseen, None
        if self.timed and header["open_rows"]:
            end = as_datetime(self.clock.end_after(int(header["newest_time"])), self.clock.zone)
        return samples, self.clock.count - samples if self.clock.count else None, end

    def time_of(self, t: Any) -> int:
        """A sample's time, which is now if periods need one and none is given."""
        if t is None:
            return now() if self.timed else NO_TIME
        return as_micros(t, self.clock.zone)

    def times_of(self, table: Any, t: Any) -> Any:
        """`t`, or else the times that index a pandas table, where periods need them."""
        return index_times(table) if t is None and self.timed else t

    def place_many(self, t: Any, samples: int) -> tuple[Integers, Integers]:
        if isinstance(t, str) or not isinstance(t, Iterable):
            self.intake.check_time(time := self.time_of(t))
            key = int(self.clock.keys(time)) if self.timed else 0
            return constant(key, samples), constant(time, samples)
        times = times_of_samples(t, samples, self.clock.zone)
        refuse_leaps(times, self.intake.newest_time)
        return self.keys(times), times

    def keys(self, times: Integers) -> Integers:
        return self.clock.keys(times) if self.timed else constant(0, len(times))  # type: ignore[no-any-return]

    def add(self, losses: Any, t: Any, w: float, segment: Any = None) -> None:
        """Take one row, or raise and take nothing."""
        self.make_way()
        if t is not None:
            time = as_micros(t, self.clock.zone)
        else:
            time = self.time_of(row_time(losses)) if self.timed else NO_TIME
        if segment is not None and not (type(segment) is str and segment in self.intake.packers):
            segment = as_segment(segment)
        self.intake.add(losses, w, time, (), segment)

    def add_usual(self, losses: Any, t: Any, segment: Any) -> None:
        """`add`, for a row that more like it may follow."""
        self.add(losses, t, 1.0, segment)
        if self.timed or t is None:
            self.intake.offer_places()

    def add_table(self, rows: Floats, source: Any, t: Any, w: Any, segment: Any = None) -> None:
        """Fold in checked rows, with a user's options. They came from the table `source`."""
        weights, times = as_weights(w, len(rows)), self.times_of(source, t)
        placed = Rows(rows, weights, *self.place_many(times, len(rows)))
        self.add_rows(placed, as_segments(segment, len(rows)))

    def add_rows(self, rows: Rows, segmented: Segmented | None = None, first: Plan = ()) -> None:
        """Take these steps and fold in rows that are checked and placed, or raise and do none."""
        self.intake.flush()
        self.engine.reserve(self._periods_among(rows.keys))
        (numbers, admitting), stop = self.segments.placing(segmented), len(rows.keys)
        steps: list[Step] = [*first, *admitting, partial(self.engine.feeding, rows, 0, stop, WAIT)]
        if admitting or self.segments.engines:
            steps.append(partial(self.segments.taking, rows, stop, numbers))
        self.journal.commit(*steps, self.intake.resume)

    def _periods_among(self, keys: Integers) -> int:
        """The most periods that rows with these keys can begin."""
        if not self.timed:
            return len(keys) // (self.clock.count or len(keys) + 1) + 1
        steps = np.diff(keys)
        return len(np.unique(keys)) if (steps < 0).any() else int(np.count_nonzero(steps)) + 1

    def add_sums(
        self, parts: Sequence[Sums], segmented: Segmented | None = None, then: Plan = ()
    ) -> None:
        """Fold in summarised samples and then take these steps, or raise and do neither."""
        times = [part.time for part in parts]
        keys, micros = self.place_many(times if all(times) else None, len(times))
        self.intake.flush()
        samples = sum(part.samples for part in parts)
        space = self.clock.count - self.engine.state.header[0]["open_rows"]
        if self.clock.count and samples > space:
            raise ValueError(
                f"a summary of {samples} samples cannot be split, and the open period "
                f"has room for {space}; use timed periods, or period=None"
            )
        parts = [part.arranged_for(self.engine.positions) for part in parts]
        self.engine.reserve(len(parts))
        numbers, admitting = self.segments.placing(segmented)
        steps = list(admitting)
        for index, part in enumerate(zip(parts, keys.tolist(), micros.tolist(), strict=True)):
            steps.append(partial(self.engine.absorbing, *part))
            if admitting or self.segments.engines:
                number = 0 if numbers is None else int(numbers[index])
                steps.append(partial(self.segments.absorbing, *part, number))
        self.journal.commit(*steps, self.intake.resume, *then)

    def close_period(self) -> None:
        self.journal.commit(self.closing)

    def closing(self) -> Plan:
        return partial(self.intake.flushing, CLOSE), self.intake.resume

    def serials_of(self, names: Iterable[Name]) -> tuple[int, ...]:
        """Theirs, or for new models those that they would get."""
        known = dict(zip(self.engine.names, self.serials, strict=True))
        new = itertools.count(self.next_serial)
        return tuple(known[name] if name in known else next(new) for name in names)

    def set_models(self, names: Sequence[Name]) -> None:
        """Add or drop models; those that stay must keep their order."""
        self.intake.flush()
        serials = self.serials_of(names)
        numbers = serials, max(self.next_serial, max(serials) + 1)
        steps = *self.engine.changing_models(names), *self.segments.changing_models(names)
        self.journal.commit(*steps, partial(self._renumber, *numbers))

    def _renumber(self, serials: tuple[int, ...], next_serial: int) -> None:
        self.serials, self.next_serial = serials, next_serial
        if self.riders:
            self.riders = None
            _log.warning("with other models, watch cannot go on from a save of this monitor")
        self.intake.most_plain = 0  # for any thread that has packed a row for the old models
        self.intake = Intake(self.engine, self.clock, self.segments)

    def announce(self, stacklevel: int = 3) -> None:
        """Report events and warnings. Call this from the method that the user called."""
        if not (self.engine.events or self.cautions.active):
            return
        events, trapped = self.locked(self._news)
        for ticket, event in events.items():
            try:
                if on_event := getattr(self.owner(), "on_event", None):
                    list(map(on_event, ticket))  # spends the ticket and calls, with no gap between
            except Exception:
                _log.exception("on_event raised for %r", event)
            self.engine.events.pop(ticket, None)
        if trapped:
            warn_of_single_samples(stacklevel)

    def _news(self) -> tuple[dict[Iterator[Event], Event], bool]:
        trapped = self.cautions.active and self.cautions.review(self.engine.state.header[0])
        return self.engine.events.copy(), trapped


def _free_locks() -> None:
    """A child has none of the other threads. Its next call finishes what they had committed."""
    for core in _cores:
        core.engine.events.clear()  # they are the parent's to announce
        if core.lock.acquire(blocking=False):
            core.lock.release()
        else:
            core.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)
