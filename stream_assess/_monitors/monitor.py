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
from .._values.inputs import aligned_rows, as_weight, as_weights
from .._values.names import Name, as_name, as_names, position_of
from .._values.results import Estimate, Event, Snapshot, renderers
from .._values.rules import Rule, as_rule
from .saving import storage
from .saving.cores import capture_whole, restore_whole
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
        # While the lock is held by hand, nothing may be refused and no `try` may begin.
        core = self._core
        intake, row = core.intake, b""
        if t is None and w is _UNIT_WEIGHT and type(losses) is list:
            try:  # noqa: SIM105
                row = intake.pack(*losses)
            except UNPACKABLE:
                pass
        try:
            if row:
                core.lock.acquire()
                most = 0 if intake.steps else intake.most_plain
                if len(intake.waiting) + 1 < most:
                    intake.waiting.append(row)
                    core.lock.release()
                    return
                if moved := most > 0:
                    intake.flush(row)
                core.lock.release()
            if not (row and moved):
                moved = core.locked(core.add, losses, t, w if w is _UNIT_WEIGHT else as_weight(w))
            if core.engine.events or (moved and core.cautions.active):
                core.announce()
        except BaseException:
            try:  # a second interrupt could strike within `suppress`
                if row:
                    core.lock.release()
            except RuntimeError:  # it was not held
                pass
            core.recover()
            raise

    def update_many(self, losses: Any, *, t: Any = None, w: Any = None) -> None:
        """Add samples by models, as `update` would one by one. If any is refused, all are.

        Frames and mappings of columns are matched by name. `t` and `w` are one value for all
        samples, or one for each. Timed periods take pandas' index of times for `t`.
        """
        core = self._core

        def change() -> None:
            rows = aligned_rows(losses, core.engine.positions)
            weights, times = as_weights(w, len(rows)), core.times_of(losses, t)
            core.add_rows(Rows(rows, weights, *core.place_many(times, len(rows))))

        core.transact(change)

    def update_summary(self, summary: Summary) -> None:
        """Add samples of one period that are already summarised."""
        if not isinstance(summary, Summary):
            raise TypeError(f"expected a Summary, not {type(summary).__name__}")
        self._core.transact(self._core.add_sums, [sums_of(summary)])

    def close_period(self) -> None:
        """Close the open period now, and show any late samples. With neither, nothing happens."""
        self._core.transact(self._core.close_period)

    def add(self, model: Name) -> None:
        """Watch another model from now on. Its loss goes last in a row."""
        self._core.transact(lambda: self._core.set_models(as_names([*self.models, model])))

    def remove(self, model: Name) -> None:
        """Forget a model. If it was champion, the best of the others replaces it."""

        def change() -> None:
            self._core.position(model)
            if len(self.models) == 1:
                raise ValueError(f"{model!r} is the only model; add another before removing it")
            self._core.set_models([name for name in self.models if name != as_name(model)])

        self._core.transact(change)

    @property
    def models(self) -> tuple[Name, ...]:
        """The models' names, in the order that rows of losses follow."""
        self._core.catch_up()
        return self._core.engine.names

    @property
    def best(self) -> Name:
        """The tournament's winner; the first model until there is data."""
        core = self._core
        if core.journal.steps:
            core.catch_up()
        return core.engine.best

    @property
    def champion(self) -> Name:
        """The model to deploy. Unlike `best`, it changes only on evidence."""
        core = self._core
        return core.locked(lambda: core.engine.champion)

    @property
    def events(self) -> tuple[Event, ...]:
        """The last 1,000 events, oldest first."""
        core = self._core
        return core.locked(lambda: core.events)

    def estimate(self, model: Name) -> Estimate:
        """A model's current loss."""
        core = self._core
        return core.locked(lambda: reading.estimate(core.engine.state, core.position(model)))

    def gap(self, a: Name, b: Name) -> Estimate:
        """The current loss of `a` minus that of `b`."""
        core = self._core
        return core.locked(lambda: reading.gap(core.engine.state, *map(core.position, (a, b))))

    def snapshot(self) -> Snapshot:
        """Everything known at the last close, as one consistent whole."""
        core = self._core
        return core.locked(
            lambda: reading.snapshot(core.engine.state, self.models, core.clock.zone)
        )

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole state, replacing an earlier save atomically.

        A file that this release cannot load is left alone, unless `overwrite` is true.
        """
        storage.write(path, "monitor", lambda: capture_whole(self._core), overwrite=overwrite)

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
            core = restore_whole(contents, memory_budget)
        return monitor_around(core, cls, on_event)

    def __getstate__(self) -> tuple[Any, ...]:
        return pickled(capture_whole(self._core))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._adopt(restore_whole(unpickled(state)), None)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return monitor_around(restore_whole(capture_whole(self._core)), type(self), self.on_event)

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
