"""The streaming monitor."""

import datetime as dt
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from .._engine import reading
from .._engine.capacity import DEFAULT_BUDGET
from .._engine.core import Core
from .._engine.engine import Engine, Rows, new_state
from .._engine.intake import UNPACKABLE
from .._values.checks import real_number, whole_number
from .._values.clock import Period, as_clock
from .._values.inputs import aligned_rows, as_row, as_weight, as_weights
from .._values.names import Name, as_name, as_names, position_of
from .._values.results import Estimate, Event, Snapshot, renderers
from .._values.rules import Rule, as_rule
from .saving import storage
from .saving.cores import capture, restore
from .saving.migrations import pickled, unpickled
from .summary import Summary, sums_of

_UNIT_WEIGHT = 1.0
_AnyMonitor = TypeVar("_AnyMonitor", bound="Monitor")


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
        horizon: The periods from the newest labelled one to the one being served. None means
            the delay that a ledger or tournament measures, and otherwise 1.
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
        horizon: int | None = None,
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
        self._adopt(Core(Engine(names, state, budget, clock.zone), rule, clock), on_event)
        self._core.fix_horizon(horizon)

    def _adopt(self, core: Core, on_event: Callable[[Event], object] | None) -> None:
        if on_event is not None and not callable(on_event):
            raise TypeError(f"on_event must be a function, not {on_event!r}")
        self._core, self.on_event, core.owner = core, on_event, weakref.ref(self)

    def update(self, losses: Any, *, t: Any = None, w: float = _UNIT_WEIGHT) -> None:
        """Add one sample: a sequence or mapping of losses, or a float for one model.

        NaN, None and absence from a mapping mean unscored. `t` is the sample's time, which timed
        periods take to be now if it is left out, and `w` is its weight.
        """
        # The usual case is spelled out: one more call, or a `with`, would add a fifth to its cost.
        core = self._core
        core.lock.acquire()
        try:
            intake = core.intake
            plain = t is None and w is _UNIT_WEIGHT and type(losses) is list and not core.timed
            if plain and intake.spare:
                try:
                    intake.waiting.append(intake.pack(*losses))
                except UNPACKABLE:
                    intake.waiting.append(intake.pack(*as_row(losses, core.engine.positions)))
                intake.spare -= 1
                if intake.spare:
                    return
                intake.flush()
            else:
                key, time = core.place(t)
                if not intake.add(losses, w if w is _UNIT_WEIGHT else as_weight(w), key, time):
                    return
        finally:
            core.lock.release()
        if core.engine.events or core.cautions.active:
            core.announce()

    def update_many(self, losses: Any, *, t: Any = None, w: Any = None) -> None:
        """Add samples by models, as `update` would one by one. If any is refused, all are.

        Frames and mappings of columns are matched by name. `t` and `w` are one value for all
        samples, or one for each.
        """
        with self._core.lock:
            rows = aligned_rows(losses, self._core.engine.positions)
            weights = as_weights(w, len(rows))
            self._core.add_rows(Rows(rows, weights, *self._core.place_many(t, len(rows))))
        self._core.announce()

    def update_summary(self, summary: Summary) -> None:
        """Add samples of one period that are already summarised."""
        if not isinstance(summary, Summary):
            raise TypeError(f"expected a Summary, not {type(summary).__name__}")
        with self._core.lock:
            self._core.add_sums([sums_of(summary)])
        self._core.announce()

    def close_period(self) -> None:
        """Close the open period now, and show any late samples. With neither, nothing happens."""
        with self._core.lock:
            self._core.close_period()
        self._core.announce()

    def add(self, model: Name) -> None:
        """Watch another model from now on. Its loss goes last in a row."""
        with self._core.lock:
            self._core.set_models(as_names([*self.models, model]))
        self._core.announce()

    def remove(self, model: Name) -> None:
        """Forget a model. If it was champion, the best of the others replaces it."""
        with self._core.lock:
            self._core.position(model)
            if len(self.models) == 1:
                raise ValueError(f"{model!r} is the only model; add another before removing it")
            self._core.set_models([name for name in self.models if name != as_name(model)])
        self._core.announce()

    @property
    def models(self) -> tuple[Name, ...]:
        """The models' names, in the order that rows of losses follow."""
        return self._core.engine.names

    @property
    def best(self) -> Name:
        """The tournament's winner; the first model until there is data."""
        return self._core.engine.best

    @property
    def champion(self) -> Name:
        """The model to deploy. Unlike `best`, it changes only on evidence."""
        with self._core.lock:
            return self._core.engine.champion

    @property
    def events(self) -> tuple[Event, ...]:
        """The last 1,000 events, oldest first."""
        with self._core.lock:
            return self._core.events

    def estimate(self, model: Name) -> Estimate:
        """A model's current loss."""
        with self._core.lock:
            return reading.estimate(self._core.engine.state, self._core.position(model))

    def gap(self, a: Name, b: Name) -> Estimate:
        """The current loss of `a` minus that of `b`."""
        with self._core.lock:
            return reading.gap(self._core.engine.state, *map(self._core.position, (a, b)))

    def snapshot(self) -> Snapshot:
        """Everything known at the last close, as one consistent whole."""
        with self._core.lock:
            return reading.snapshot(self._core.engine.state, self.models, self._core.clock.zone)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole state, replacing an earlier save atomically.

        A file that this release cannot load is left alone, unless `overwrite` is true.
        """
        storage.write(path, "monitor", lambda: capture(self._core), overwrite=overwrite)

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
            core = restore(contents, memory_budget)
        return monitor_around(core, cls, on_event)

    def __getstate__(self) -> tuple[Any, ...]:
        return pickled(capture(self._core))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._adopt(restore(unpickled(state)), None)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return monitor_around(restore(capture(self._core)), type(self), self.on_event)

    def __repr__(self) -> str:
        return repr(self.snapshot())

    def _repr_html_(self) -> str:
        return str(renderers["html"](self.snapshot()))


def core_of(monitor: Monitor) -> Core:
    """The way in for the rest of the package."""
    if not isinstance(monitor, Monitor):
        raise TypeError(f"expected a Monitor, not {type(monitor).__name__}")
    return monitor._core  # noqa: SLF001  (it is private only to users)


def monitor_around(
    core: Core, kind: type[_AnyMonitor], on_event: Callable[[Event], object] | None = None
) -> _AnyMonitor:
    monitor = kind.__new__(kind)
    monitor._adopt(core, on_event)  # noqa: SLF001  (a constructor that is not promised)
    return monitor
