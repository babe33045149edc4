"""What every monitor has: its options, its reads, its models and saving."""

import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Self, TypeVar

from .._engine.core import Core
from .._engine.engine import Engine
from .._engine.headers import header_for, state_with
from .._scoring.metrics.metric_engine import MetricEngine, leading_engine
from .._scoring.metrics.samples import MetricScorer
from .._values.checks import Message
from .._values.config import MonitorConfig
from .._values.names import Name, as_names, position_of
from .._values.results import Event
from .holder import ModelHolder, core_of_holder
from .readable import BySegment, Readable
from .saving import storage
from .saving.cores import capture_whole, restore_whole
from .saving.migrations import Contents, StateFileError

_AnyMonitor = TypeVar("_AnyMonitor", bound="BaseMonitor")


def new_core(
    models: Iterable[Name], config: MonitorConfig, scorer: MetricScorer | None = None
) -> Core:
    """An empty core, of losses or of a scorer's metrics."""
    names, clock, budget = as_names(models), config.clock, config.memory_budget
    positions = {name: position for position, name in enumerate(names)}
    first = scorer.metrics[0] if scorer else None
    if first and config.higher_is_better not in (None, first.higher_is_better):
        better = "higher" if first.higher_is_better else "lower"
        said = Message("{} is better when {}; leave {higher_is_better} out", first.name, better)
        raise ValueError(said)
    header = header_for(
        config.rule,
        clock,
        higher_is_better=config.higher_is_better,
        champion=0 if config.champion is None else position_of(config.champion, positions),
        margin=config.margin,
        tolerance=config.tolerance,
    )
    engines = len(scorer.metrics) if scorer else 1
    states = [state_with(header, len(names), budget // engines) for _ in range(engines)]
    if scorer:
        engine: Engine = leading_engine(names, states, budget, clock.zone, scorer)
    else:
        engine = Engine(names, states[0], budget, clock.zone)
    engine.keep_history()
    core = Core(engine, config.rule, clock, header)
    core.fix_horizon(config.horizon)
    return core


class BaseMonitor(Readable, ModelHolder):
    """Reads reflect the last closed period and change nothing. Any thread may update or read."""

    _saved_as = "monitor"
    _engine_kind: ClassVar[type[Engine]] = Engine

    def _adopt(self, core: Core, on_event: Callable[[Event], object] | None) -> None:
        if on_event is not None and not callable(on_event):
            raise TypeError(f"on_event must be a function, not {on_event!r}")
        Readable.__init__(self, core, core.engine)
        self.on_event, core.owner = on_event, weakref.ref(self)

    @property
    def segments(self) -> Mapping[Any, Readable]:
        """Each segment that a sample has named. They have a monitor's reads, and nothing else."""
        return BySegment(self._core)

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
            if type(core.engine) is not cls._engine_kind:
                kind = "MetricMonitor" if isinstance(core.engine, MetricEngine) else "Monitor"
                raise StateFileError(f"it holds a {kind}, so use {kind}.load")
        return monitor_around(core, cls, on_event)

    def _contents(self) -> Contents:
        return capture_whole(self._core)

    def _restore(self, contents: Contents) -> None:
        self._adopt(restore_whole(contents), None)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return monitor_around(restore_whole(capture_whole(self._core)), type(self), self.on_event)


def core_of(monitor: BaseMonitor) -> Core:
    if not isinstance(monitor, BaseMonitor):
        raise TypeError(f"expected a Monitor, not {type(monitor).__name__}")
    return core_of_holder(monitor)


def monitor_around(
    core: Core, kind: type[_AnyMonitor], on_event: Callable[[Event], object] | None = None
) -> _AnyMonitor:
    monitor = kind.__new__(kind)
    monitor._adopt(core, on_event)  # noqa: SLF001  (a constructor that is not promised)
    return monitor
