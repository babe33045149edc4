"""A quantile of a drifting stream."""

import datetime as dt
from typing import Any

from .._engine.intake import UNIT_WEIGHT
from .._engine.tracker_engine import default_level, default_window, exact_level, tracker_core
from .._kernels.layout import LARGEST_LOSS
from .._values.checks import proportion
from .._values.inputs import as_floats, as_loss
from .._values.rules import Rule, as_rule
from .._values.times import Period, as_clock
from .base import Holder
from .saving.migrations import Contents
from .saving.trackers import capture_tracker, restore_tracker


class Quantile(Holder):
    """A quantile of a stream right now, such as its 99th percentile, with no window to choose.

    Reads reflect the last closed period and change nothing. Any thread may update or read.
    Under the default rule, memory is constant, and trackers of one stream never cross.

    >>> import stream_assess as sa
    >>> slow = sa.Quantile(0.9)
    >>> slow.update_many([10, 11, 12, 13] * 200 + [50, 51, 52, 53] * 200)
    >>> slow.value
    53.0

    Args:
        q: The level, between 0 and 1.
        rule: None means `DefaultRule()`. `PaperRule(delta=...)` is the rule of Han, Huang and Wang
            for quantiles, and `FixedWindow(k)` the plain one. Those two keep every value that
            their longest window holds.
        period, timezone, horizon: As for `Monitor`.
    """

    _saved_as = "quantile"
    _exact = -1, (0.0, 0)  # the last reading under an exact rule, after so many samples

    def __init__(
        self,
        q: float,
        *,
        rule: Rule | None = None,
        period: Period = 1,
        timezone: str | dt.tzinfo = "UTC",
        horizon: int | None = None,
    ) -> None:
        self._q = proportion("q", q)
        self._core = tracker_core(("value",), as_clock(period, timezone), as_rule(rule))
        self._core.fix_horizon(horizon)

    @property
    def q(self) -> float:
        """The level."""
        return self._q

    def update(self, value: Any, *, t: Any = None) -> None:
        """Add one value, at the time `t`. None and NaN are skipped, and infinities count."""
        row = [min(max(as_loss(value, "a value"), -LARGEST_LOSS), LARGEST_LOSS)]
        self._core.transact(self._core.intake.add, row, t, UNIT_WEIGHT, None)

    def update_many(self, values: Any, *, t: Any = None) -> None:
        """Add values, as `update` would one by one. `t` is one time for all, or one for each."""

        def change() -> None:
            numbers = as_floats(values if hasattr(values, "__len__") else list(values), "values")
            if numbers.ndim != 1:
                raise ValueError(f"values must be one column, not of shape {numbers.shape}")
            self._core.add_table(
                numbers.clip(-LARGEST_LOSS, LARGEST_LOSS)[:, None], values, t, None
            )

        self._core.transact(change)

    @property
    def value(self) -> float:
        """The quantile; NaN until a period with a value has closed."""
        with self._core.lock:
            state: Any = self._core.engine.state
            return self._exactly(state)[0] if len(state.values) else default_level(state, self._q)

    @property
    def window(self) -> int:
        """How many periods it rests on. For the default rule, which blends, a typical number."""
        with self._core.lock:
            state: Any = self._core.engine.state
            return self._exactly(state)[1] if len(state.values) else default_window(state, self._q)

    def _exactly(self, state: Any) -> tuple[float, int]:
        samples, shown = state.header[["samples", "shown_values"]].item()
        if self._exact[0] != samples:
            self._exact = samples, exact_level(state.values[:shown], self._q, self._core.rule)
        return self._exact[1]

    def __repr__(self) -> str:
        return f"Quantile(q={self._q}, value={self.value:.6g}, window={self.window})"

    def _contents(self) -> Contents:
        with self._core.lock:
            return capture_tracker(self._core, q=self._q)

    def _restore(self, contents: Contents) -> None:
        self._q, self._core = proportion("q", contents.fields["q"]), restore_tracker(contents)
