"""The one way into a monitor's state."""

import datetime as dt
import itertools
import logging
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from .._kernels.layout import Floats, Integers, Records
from .._kernels.stepping import CLOSE
from .._values.checks import whole_number
from .._values.inputs import Segmented, as_segments, as_weights
from .._values.names import Name, SegmentName, position_of
from .._values.rules import Rule
from .._values.times import Clock
from .._values.trace import Trace
from . import reading
from .cautions import Caution, Cautions, warn_of_single_samples
from .engine import Engine, Recorder, Rows
from .extras import buckets_of, extras_of_one, with_extras
from .guard import Guard, fork_safe_lock
from .intake import Intake
from .periodizer import Periodizer, oldest_first
from .rearranging import Sums
from .segments import Segments

_Result = TypeVar("_Result")
Counts: TypeAlias = dict[tuple[str, int | None], int]
_cores = weakref.WeakSet["Core"]()
_log = logging.getLogger("stream_assess")


class Core:
    """A state, with its clock, lock, events and bookmarks. Whatever feeds a monitor uses this.

    Every method needs the lock, but for `transact` and `announce`, which take it. A change first
    checks all that could refuse it, and is then made under the guard. Events wait until the lock
    is let go, so no callback meets half a change.
    """

    def __init__(self, engine: Engine, rule: Rule, clock: Clock, header: Records) -> None:
        self.engine, self.rule, self.clock, self.timed = engine, rule, clock, clock.timed
        self.lock, self.guard = fork_safe_lock(), Guard()
        self.periodizer = Periodizer(clock, engine)
        self.segments = Segments(engine, self.periodizer, header)
        self.intake = Intake(engine, self.periodizer, self.segments, self.guard)
        self.owner: Callable[[], object] = lambda: None  # a weak reference to what has `on_event`
        self.horizon: int | None = None  # as the user gave it
        self._delay = 0  # the last that was taken for the horizon
        self.bookmarks: dict[str, Any] = {}  # how far each source is read; saved, so strict JSON
        # A number for each model that, unlike its name, no later model can have.
        self.serials = tuple(range(len(engine.names)))
        self.next_serial = len(engine.names)
        self.cautions = Cautions(rule, clock)
        self.doubts: Sequence[Caution] = ()  # from whoever feeds it; they are not saved
        self.shortfalls: Callable[[], list[Caution]] = list  # a ledger's, asked for at each read
        self.beside: dict[str, Core] = {}  # a report's further scores of these samples; not saved
        self.about = ""  # likewise: what the values are, for a page to say
        self.loaded_counts: dict[SegmentName | None, Counts] = {}  # what `counts` began at
        self.riders: Any = None  # what `watch` saved beside this state, to be saved again
        _cores.add(self)

    def transact(self, change: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call `change` under the lock, from the method that the user called."""
        try:
            with self.lock:
                return change(*arguments)
        finally:
            if not self.intake.waiting or self.engine.unannounced:
                self.announce(stacklevel=4)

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

    def restart_counts(self) -> None:
        """Take what has been loaded for the point from which Prometheus' counters grow."""
        engines = self.engine, *self.segments.engines.values()
        self.loaded_counts = {each.segment: self.counts(each) for each in engines}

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
        header, count = self.engine.state.header[0], self.clock.count
        samples = int(header["open_rows"] + header["late_rows"]) + len(self.intake.waiting)
        return samples, count - samples if count else None, self.periodizer.open_period_end()

    def extras(self, bucket: int, measures: Any) -> list[float] | None:
        """The end of one sample's row, for the intake. This may replace that, so call it first."""
        plain = measures is None and not self.engine.measures
        extras = [float(bucket)] if plain else extras_of_one(self.engine, bucket, measures)
        if bucket and not len(self.engine.state.clusters):
            self._count_units()
        return extras if bucket or self.engine.measures else None

    def _count_units(self) -> None:
        with self.guard:
            self.flush()
            self.segments.count_units()
            self.intake = Intake(self.engine, self.periodizer, self.segments, self.guard)

    def add_table(
        self,
        rows: Floats,
        source: Any,
        t: Any,
        w: Any,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """Fold in checked rows, with a user's options. They came from the table `source`."""
        weights, times = as_weights(w, len(rows)), self.periodizer.times_of(source, t)
        if unit is not None or measures is not None:
            rows = with_extras(self.engine, rows, buckets_of(unit, len(rows)), measures)
        placed = Rows(rows, weights, *self.periodizer.place_many(times, len(rows)))
        self.add_rows(*oldest_first(placed, as_segments(segment, len(rows))))

    def add_rows(self, rows: Rows, segmented: Segmented | None = None) -> None:
        """Fold in rows that are checked and placed, or raise and take none.

        They may lack the columns that `with_extras` adds.
        """
        engine, plain = self.engine, len(self.engine.names) + self.engine.labelled
        if rows.losses.shape[1] == plain and engine.measures:
            rows = rows._replace(losses=with_extras(engine, rows.losses, None, None))
        with self.guard:
            self.make_room(rows.keys, segmented)
            if not len(engine.state.clusters) and rows.losses[:, plain : plain + 1].any():
                self._count_units()
            numbers = self.segments.admit_many(segmented)
            self.segments.feed(rows, len(rows.keys), numbers)
            self.intake.resume()

    def make_room(self, keys: Integers, segmented: Segmented | None) -> None:
        """The last point at which rows with these keys can be refused."""
        if self.intake.waiting:
            self.intake.flush()
        self.engine.reserve(self.periodizer.periods_among(keys))
        if segmented is not None:
            self.segments.check_budget()

    def add_sums(self, parts: Sequence[Sums], segmented: Segmented | None = None) -> None:
        """Fold in summarised samples, or raise and take none."""
        times = [part.time for part in parts]
        keys, micros = self.periodizer.place_many(times if all(times) else None, len(times))
        parts = [part.arranged_for(self.engine.positions) for part in parts]
        samples, (_, space, _) = sum(part.samples for part in parts), self.waiting()
        if space is not None and samples > space:
            raise ValueError(
                f"a summary of {samples} samples cannot be split, and the open period "
                f"has room for {space}; use timed periods, or period=None"
            )
        with self.guard:
            self.make_room(keys, segmented)
            numbers = self.segments.admit_many(segmented)
            for index, part in enumerate(zip(parts, keys.tolist(), micros.tolist(), strict=True)):
                self.segments.absorb(*part, 0 if numbers is None else int(numbers[index]))
            self.intake.resume()

    def close_period(self) -> None:
        self.intake.flush(CLOSE)
        self.periodizer.end_backlog()

    def show_late(self) -> None:
        with self.guard:
            self.intake.flush()
            self.segments.show_late()
            self.intake.resume()

    def flush(self) -> None:
        """Give the engines every row that waits, as before a save."""
        self.intake.flush()

    def serials_of(self, names: Iterable[Name]) -> tuple[int, ...]:
        """Theirs, or for new models those that they would get."""
        known = dict(zip(self.engine.names, self.serials, strict=True))
        new = itertools.count(self.next_serial)
        return tuple(known[name] if name in known else next(new) for name in names)

    def check_models(self, names: Sequence[Name]) -> None:
        """Refuse a list of models that `set_models` could not take."""
        self.engine.check_models(names)
        self.segments.check_models(names)

    def set_models(self, names: Sequence[Name]) -> None:
        """Add or drop models; those that stay must keep their order."""
        names, serials = tuple(names), self.serials_of(names)
        with self.guard:
            self.flush()
            self.check_models(names)
            self.engine.set_models(names)
            self.segments.set_models(names)
            self.serials, self.next_serial = serials, max(self.next_serial, max(serials) + 1)
            self.intake = Intake(self.engine, self.periodizer, self.segments, self.guard)
            if self.riders:
                self.riders = None
                _log.warning("with other models, watch cannot go on from a save of this monitor")

    def deploy(self, model: Name) -> None:
        """In the whole and in every segment."""
        name = self.engine.names[self.position(model)]
        with self.guard:
            self.flush()
            self.segments.deploy(name)

    def announce(self, stacklevel: int = 3) -> None:
        """Report events and warnings. Call this from the method that the user called."""
        while self.engine.unannounced:
            self._announce_oldest()
        if self.cautions.active:
            with self.lock:
                trapped = self.cautions.review(self.engine.state.header[0])
            if trapped:
                warn_of_single_samples(stacklevel)

    def _announce_oldest(self) -> None:
        """An event that has left the queue reaches `on_event`, even as Ctrl-C passes through."""
        on_event, event = getattr(self.owner(), "on_event", None), None
        try:
            with self.lock:
                if queue := self.engine.unannounced:
                    event = queue[0]
                    del queue[0]  # Ctrl-C lands after calls, so `popleft` could drop its result
        finally:
            try:
                if event and on_event:
                    on_event(event)
            except Exception:
                _log.exception("on_event raised for %r", event)


def _forget_events() -> None:
    """They are the parent's to announce."""
    for core in _cores:
        core.engine.unannounced.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_events)
