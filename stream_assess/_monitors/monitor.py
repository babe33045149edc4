"""The streaming monitor of losses."""

import datetime as dt
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._engine.extras import bucket_of
from .._engine.intake import UNIT_WEIGHT
from .._values.config import DEFAULT_BUDGET, MonitorConfig
from .._values.inputs import aligned_rows, as_segments
from .._values.names import Name
from .._values.results import Event
from .._values.rules import Rule
from .._values.times import Period
from .base import BaseMonitor, new_core
from .summary import Summary, sums_of


class Monitor(BaseMonitor):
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
        incumbent: False if none is. The champion is then the model to prefer in the long run.
        margin: How much better a challenger must be to become champion.
        tolerance: The worst loss, or score, that raises no event.
        limits: Further measures of each sample, such as cost, each with its highest acceptable
            mean. A model that clearly breaks one is barred from being best or champion.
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
        incumbent: bool = True,
        margin: float = 0.0,
        tolerance: float | None = None,
        limits: Mapping[str, float] | None = None,
        horizon: int | None = None,
        on_event: Callable[[Event], object] | None = None,
        memory_budget: int = DEFAULT_BUDGET,
    ) -> None:
        self._adopt(new_core(models, MonitorConfig.of(locals())), on_event)

    def update(
        self,
        losses: Any,
        *,
        t: Any = None,
        w: float = UNIT_WEIGHT,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """Add one sample: a sequence or mapping of losses, or a float for one model.

        NaN, None and absence from a mapping mean unscored. `t` is the sample's time, which timed
        periods take to be now if it is left out, and `w` is its weight. It counts in the whole,
        and in `segment` too: text, a whole number or a tuple of them. Samples of one `unit`, such
        as a user, are not taken to be independent. `measures` maps the names in `limits` to the
        models' values.
        """
        core = self._core
        try:  # as `transact` does, whose call would add a quarter
            with core.lock:
                if unit is None and measures is None:
                    core.intake.add(losses, t, w, segment)
                else:
                    extras = core.extras(bucket_of(unit), measures)
                    core.intake.add(losses, t, w, segment, extras)
        finally:
            if not core.intake.waiting:  # so the engine has moved on
                core.announce()

    def update_many(
        self,
        losses: Any,
        *,
        t: Any = None,
        w: Any = None,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """Add samples by models, as `update` would one by one. If any is refused, all are.

        Frames and mappings of columns are matched by name. `t`, `w`, `segment` and `unit` are one
        value for all samples, or one for each, and each of `measures` is a table like the losses.
        Timed periods take pandas' index of times for `t`.
        """
        core = self._core

        def change() -> None:
            rows = aligned_rows(losses, core.engine.positions)
            core.add_table(rows, losses, t, w, segment, unit, measures)

        core.transact(change)

    def update_summary(self, summary: Summary, *, segment: Any = None) -> None:
        """Add samples of one period that are already summarised."""
        if not isinstance(summary, Summary):
            raise TypeError(f"expected a Summary, not {type(summary).__name__}")
        self._core.transact(self._core.add_sums, [sums_of(summary)], as_segments([segment], 1))
