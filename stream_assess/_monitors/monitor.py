"""The streaming monitor."""

import collections
import datetime as dt
import logging
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from .._engine import reading
from .._engine.capacity import DEFAULT_BUDGET
from .._engine.cautions import Cautions, warn_of_single_samples
from .._engine.engine import Engine, Rows, new_state
from .._engine.intake import UNPACKABLE, Intake
from .._kernels.entries import CLOSE
from .._kernels.layout import NO_TIME, Integers, Records
from .._values.checks import real_number, whole_number
from .._values.clock import Clock, Period, as_clock, now, refuse_leap, refuse_leaps
from .._values.inputs import aligned_rows, as_row, as_weight, as_weights, constant
from .._values.names import Name, as_name, as_names, position_of
from .._values.results import Estimate, Event, Snapshot, Trace, renderers
from .._values.rules import Rule, as_rule
from .._values.times import as_micros, as_micros_array
from .saving import cores, storage
from .summary import Summary, fold_summary

_EVENTS_KEPT = 1000
_UNIT_WEIGHT = 1.0
_log = logging.getLogger("stream_assess")


class Monitor:
    """How good each model is right now, and which is best, from a stream of losses.

    Reads reflect the last closed period and change nothing. Any thread may update or read.

    >>> import stream_assess as sa
    >>> monitor = sa.Monitor(["old", "new"], period=2)
    >>> monitor.update([0.5, 0.25])
    >>> monitor.update({"old": 0.7, "new": 0.75})
    >>> monitor.best, monitor.estimate("new").value
    ('new', 0.5)

    Args:
        models: The models' names, as text or whole numbers.
        period: A number of samples; a duration such as "15min", "1h", "1d", "1w", "1mo" or a
            timedelta; or None to close periods by hand.
        rule: How the window is chosen; None means `DefaultRule()`.
        timezone: The zone of calendar periods, and of times that have none.
        higher_is_better: Whether the values are scores, such as accuracy, and not losses.
        champion: The model deployed now; the first by default.
        margin: How much better a challenger must be to become champion.
        tolerance: The worst loss, or score, that raises no event.
        on_event: Called with each `Event`. What it raises is logged, and harms nothing.
        memory_budget: The most bytes that the state may take.
    """

    def __init__(
        self,
        models: Iterable[Name],
        *,
        period: Period = 1,
        rule: Rule | None = None,
        timezone: str | dt.tzinfo = "UTC",
        higher_is_better: bool = False,
        champion: Name | None = None,
        margin: float = 0.0,
        tolerance: float | None = None,
        on_event: Callable[[Event], object] | None = None,
        memory_budget: int = DEFAULT_BUDGET,
    ) -> None:
        names, rule, clock = as_names(models), as_rule(rule), as_clock(period, timezone)
        budget = whole_number("memory_budget", memory_budget)
        positions = {name: position for position, name in enumerate(names)}
        state = new_state(
            len(names),
            rule,
            budget,
            timed=clock.timed,
            period_size=clock.count,
            higher_is_better=higher_is_better,
            champion=0 if champion is None else position_of(champion, positions),
            margin=real_number("margin", margin, least=0),
            tolerance=None if tolerance is None else real_number("tolerance", tolerance),
        )
        engine = Engine(names, state, budget, clock.zone)
        serials = tuple(range(len(names)))
        self._assemble(cores.Parts(engine, rule, clock, [], {}, serials, len(names)), on_event)

    def _assemble(self, parts: cores.Parts, on_event: Callable[[Event], object] | None) -> None:
        if on_event is not None and not callable(on_event):
            raise TypeError(f"on_event must be a function, not {on_event!r}")
        self.on_event = on_event
        self._engine: Engine = parts.engine
        self._rule: Rule = parts.rule
        self._clock: Clock = parts.clock
        self._timed = parts.clock.timed
        self._events = collections.deque(parts.events, _EVENTS_KEPT)
        # How far each source has been read, as JSON. Set under the lock, and saved with the state.
        self._bookmarks: dict[str, Any] = parts.bookmarks
        # A number for each model that, unlike its name, no later model can have.
        self._serials: tuple[int, ...] = parts.serials
        self._next_serial: int = parts.next_serial
        self._intake = Intake(parts.engine, parts.clock)
        self._lock = threading.RLock()
        self._cautions = Cautions(parts.rule, parts.clock)

    def update(self, losses: Any, *, t: Any = None, w: float = _UNIT_WEIGHT) -> None:
        """Add one sample: a sequence or mapping of losses, or a float for one model.

        NaN, None and absence from a mapping mean unscored. `t` is the sample's time, which timed
        periods take to be now if it is left out, and `w` is its weight.
        """
        # The usual case is spelled out: one more call, or a `with`, would add a fifth to its cost.
        self._lock.acquire()
        try:
            intake = self._intake
            plain = t is None and w is _UNIT_WEIGHT and type(losses) is list and not self._timed
            if plain and intake.spare:
                try:
                    intake.waiting.append(intake.pack(*losses))
                except UNPACKABLE:
                    intake.waiting.append(intake.pack(*as_row(losses, self._engine.positions)))
                intake.spare -= 1
                if intake.spare:
                    return
                intake.flush()
            else:
                key, time = self._place(t)
                if not intake.add(losses, w if w is _UNIT_WEIGHT else as_weight(w), key, time):
                    return
        finally:
            self._lock.release()
        if self._engine.events or self._cautions.active:
            self._announce()

    def update_many(self, losses: Any, *, t: Any = None, w: Any = None) -> None:
        """Add samples by models, as `update` would one by one. If any is refused, all are.

        Frames and mappings of columns are matched by name. `t` and `w` are one value for all
        samples, or one for each.
        """
        with self._lock:
            rows = aligned_rows(losses, self._engine.positions)
            weights = as_weights(w, len(rows))
            keys, times = self._place_many(t, len(rows))
            self._intake.flush()
            try:
                self._engine.reserve(self._periods_among(keys))
                self._engine.run(Rows(rows, weights, keys, times), len(rows))
            finally:
                self._intake.resume()
        self._announce()

    def update_summary(self, summary: Summary) -> None:
        """Add samples of one period that are already summarised."""
        if not isinstance(summary, Summary):
            raise TypeError(f"expected a Summary, not {type(summary).__name__}")
        with self._lock:
            self._add_summaries([summary])
        self._announce()

    def close_period(self) -> None:
        """Close the open period now, and show any late samples. With neither, nothing happens."""
        with self._lock:
            self._close()
        self._announce()

    def add(self, model: Name) -> None:
        """Watch another model from now on. Its loss goes last in a row."""
        with self._lock:
            self._set_models(as_names([*self.models, model]))
        self._announce()

    def remove(self, model: Name) -> None:
        """Forget a model. If it was champion, the best of the others replaces it."""
        with self._lock:
            self._position(model)
            if len(self.models) == 1:
                raise ValueError(f"{model!r} is the only model; add another before removing it")
            self._set_models([name for name in self.models if name != as_name(model)])
        self._announce()

    @property
    def models(self) -> tuple[Name, ...]:
        """The models' names, in the order that rows of losses follow."""
        return self._engine.names

    @property
    def best(self) -> Name:
        """The tournament's winner; the first model until there is data."""
        return self._engine.best

    @property
    def champion(self) -> Name:
        """The model to deploy. Unlike `best`, it changes only on evidence."""
        with self._lock:
            return self._engine.champion

    @property
    def events(self) -> tuple[Event, ...]:
        """The last 1,000 events, oldest first."""
        with self._lock:
            return (*self._events, *self._engine.events)[-_EVENTS_KEPT:]

    def estimate(self, model: Name) -> Estimate:
        """A model's current loss."""
        with self._lock:
            return reading.estimate(self._engine.state, self._position(model))

    def gap(self, a: Name, b: Name) -> Estimate:
        """The current loss of `a` minus that of `b`, on the samples that both scored."""
        with self._lock:
            return reading.gap(self._engine.state, self._position(a), self._position(b))

    def snapshot(self) -> Snapshot:
        """Everything known at the last close, as one consistent whole."""
        with self._lock:
            return reading.snapshot(self._engine.state, self.models, self._clock.zone)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole state, replacing an earlier save atomically.

        A file that this release cannot load is left alone, unless `overwrite` is true.
        """
        storage.write(path, "monitor", self._contents, overwrite=overwrite)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        on_event: Callable[[Event], object] | None = None,
        memory_budget: int | None = None,
    ) -> Self:
        """Go on from a saved state. Callbacks are not saved, so pass `on_event` again.

        `memory_budget` replaces the saved one, and is needed for files over 1 GiB.
        """
        with storage.opened(path, "monitor", memory_budget) as contents:
            parts = cores.restore(contents, memory_budget)
        return cls._from_parts(parts, on_event)

    @classmethod
    def _from_parts(cls, parts: cores.Parts, on_event: Callable[[Event], object] | None) -> Self:
        monitor = cls.__new__(cls)
        monitor._assemble(parts, on_event)
        return monitor

    def _contents(self) -> storage.Contents:
        with self._lock:
            self._intake.flush()
            return cores.capture(
                cores.Parts(
                    self._engine,
                    self._rule,
                    self._clock,
                    self.events,
                    self._bookmarks,
                    self._serials,
                    self._next_serial,
                )
            )

    def __getstate__(self) -> tuple[Any, ...]:
        return storage.FORMAT, *self._contents()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._assemble(cores.restore(storage.upgraded(*state)), None)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self._from_parts(cores.restore(self._contents()), self.on_event)

    def __repr__(self) -> str:
        return repr(self.snapshot())

    def _repr_html_(self) -> str:
        return str(renderers["html"](self.snapshot()))

    def _record(self, recorder: Callable[[Trace], None]) -> None:
        """From now on, pass `recorder` a trace of every close, some periods at a time."""
        with self._lock:
            self._engine.record(lambda names, points: recorder(reading.trace(names, points)))

    def _curve(self, model: Name) -> Records:
        """The window, mean, bias and noise of each window that the rule weighed for a model."""
        with self._lock:
            return reading.curve(self._engine.state, self._position(model))

    def _position(self, model: Name) -> int:
        return position_of(model, self._engine.positions)

    def _place(self, t: Any) -> tuple[int, int]:
        """The key of a sample's period, and its time."""
        if t is None and not self._timed:
            return 0, NO_TIME
        time = now() if t is None else as_micros(t, self._clock.zone)
        refuse_leap(time, self._intake.newest_time)
        return int(self._clock.keys(time)) if self._timed else 0, time

    def _place_many(self, t: Any, samples: int) -> tuple[Integers, Integers]:
        if isinstance(t, str) or not isinstance(t, Iterable):
            key, time = self._place(t)
            return constant(key, samples), constant(time, samples)
        times = as_micros_array(t, self._clock.zone)
        if len(times) != samples:
            raise ValueError(f"expected {samples} times, one for each sample, not {len(times)}")
        refuse_leaps(times, self._intake.newest_time)
        return self._clock.keys(times) if self._timed else constant(0, samples), times

    def _periods_among(self, keys: Integers) -> int:
        """The most periods that rows with these keys can begin."""
        if not self._timed:
            return len(keys) // (self._clock.count or len(keys) + 1) + 1
        steps = np.diff(keys)
        return len(np.unique(keys)) if (steps < 0).any() else int(np.count_nonzero(steps)) + 1

    def _add_summaries(self, summaries: Sequence[Summary]) -> None:
        """Under the lock. Times and room are checked for all before the first counts."""
        times = [summary.time for summary in summaries]
        keys, micros = self._place_many(times if all(times) else None, len(times))
        self._intake.flush()
        samples = sum(summary.samples for summary in summaries)
        space = self._clock.count - self._engine.state.header[0]["open_rows"]
        if self._clock.count and samples > space:
            raise ValueError(
                f"a summary of {samples} samples cannot be split, and the open period "
                f"has room for {space}; use timed periods, or period=None"
            )
        try:
            self._engine.reserve(len(summaries))
            for summary, key, time in zip(summaries, keys.tolist(), micros.tolist(), strict=True):
                fold_summary(self._engine, summary, key, time)
        finally:
            self._intake.resume()

    def _close(self) -> None:
        self._intake.flush(CLOSE)
        self._intake.resume()

    def _set_models(self, names: Iterable[Name]) -> None:
        self._intake.flush()
        serials = dict(zip(self.models, self._serials, strict=True))
        self._engine.set_models(tuple(names))
        for name in self.models:
            if name not in serials:
                serials[name] = self._next_serial
                self._next_serial += 1
        self._serials = tuple(serials[name] for name in self.models)
        self._intake = Intake(self._engine, self._clock)

    def _announce(self) -> None:
        """Report events and warnings once the state is whole, and outside the lock."""
        with self._lock:
            events, self._engine.events = self._engine.events, []
            self._events.extend(events)
            trapped = self._cautions.active and self._cautions.review(self._engine.state.header[0])
        for event in events if self.on_event else ():
            try:
                self.on_event(event)  # type: ignore[misc]
            except Exception:
                _log.exception("on_event raised for %r", event)
        if trapped:
            warn_of_single_samples(stacklevel=3)
