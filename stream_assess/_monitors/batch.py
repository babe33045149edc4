"""Answers for whole histories, oldest sample first."""

import datetime as dt
from typing import Any

import numpy as np

from .._engine import reading
from .._engine.cautions import has_single_sample_trap, warn_of_single_samples
from .._engine.engine import Engine, Recorder, Rows
from .._engine.headers import new_header, state_with
from .._kernels.entries import archive_periods
from .._kernels.layout import NO_TIME, Floats, Records
from .._kernels.state import POINT, State
from .._kernels.stepping import CLOSE
from .._values.config import DEFAULT_BUDGET, MonitorConfig
from .._values.inputs import as_sizes, as_weights, constant, named_rows
from .._values.names import Name
from .._values.results import Estimate, Snapshot
from .._values.rules import Rule
from .._values.trace import Trace


def assess(
    losses: Any,
    sizes: Any = 1,
    *,
    rule: Rule | None = None,
    w: Any = None,
    horizon: int | None = None,
    memory_budget: int = DEFAULT_BUDGET,
) -> Estimate:
    """One model's loss after the last period.

    `sizes` is the number of samples in a period: one for all, or one for each. `w` holds the
    samples' weights. `horizon` is how many periods ahead the answer is meant for.

    >>> import stream_assess as sa
    >>> sa.assess([0, 10], sizes=2, w=[9, 1]).value
    1.0
    """
    column = _one_column(losses, "losses")
    history = _History((0,), column, sizes, w, MonitorConfig.of(locals()))
    if not history.state.header[0]["sees_closes"]:
        archive_periods(history.state, column, history.weights, history.sizes)
        return reading.estimate(history.state, 0)
    return reading.estimate(history.run(), 0)


def compare(
    a: Any,
    b: Any,
    sizes: Any = 1,
    *,
    rule: Rule | None = None,
    w: Any = None,
    horizon: int | None = None,
    memory_budget: int = DEFAULT_BUDGET,
) -> Estimate:
    """The gap a − b after the last period, as a monitor of the two models would give it.

    >>> import stream_assess as sa
    >>> round(sa.compare([1, 2, None], [2, 3, 99], sizes=3).value, 1)
    -1.0
    """
    first, second = _one_column(a, "a"), _one_column(b, "b")
    if len(first) != len(second):
        raise ValueError(f"a has {len(first)} losses, but b has {len(second)}")
    both = np.hstack([first, second])
    history = _History((0, 1), both, sizes, w, MonitorConfig.of(locals()))
    return reading.gap(history.run(), 0, 1)


def select(
    losses: Any,
    sizes: Any = 1,
    *,
    rule: Rule | None = None,
    w: Any = None,
    higher_is_better: bool = False,
    incumbent: bool = True,
    horizon: int | None = None,
    memory_budget: int = DEFAULT_BUDGET,
) -> Snapshot:
    """Every model's loss, and the best model, after the last period.

    `losses` is samples by models. An array's columns are named 0, 1, ... The first is taken to be
    deployed, unless `incumbent` is false.

    >>> import stream_assess as sa
    >>> sa.select({"old": [0.5, 0.7, 0.6], "new": [0.2, 0.4, 0.1]}).best
    'new'
    """
    names, rows = named_rows(losses)
    history = _History(names, rows, sizes, w, MonitorConfig.of(locals()))
    return reading.snapshot(history.run(), names, dt.UTC)


def replay(
    losses: Any,
    sizes: Any = 1,
    *,
    rule: Rule | None = None,
    w: Any = None,
    higher_is_better: bool = False,
    incumbent: bool = True,
    horizon: int | None = None,
    memory_budget: int = DEFAULT_BUDGET,
) -> Trace:
    """What a monitor would have said after every period, for one model or many.

    >>> import stream_assess as sa
    >>> sa.replay([[1, 2], [3, 1]], rule=sa.FixedWindow(1)).best.tolist()
    [0, 1]
    """
    names, rows = named_rows(losses)
    history = _History(names, rows, sizes, w, MonitorConfig.of(locals()))
    before_any = np.zeros((1, len(names)), POINT)
    before_any[["value", "low", "high", "time"]] = (np.nan, np.nan, np.nan, NO_TIME)
    batches: list[Records] = [before_any]
    history.run(lambda _, points: batches.append(points))
    # An empty period repeats the row before it, so that rows and sizes line up.
    points = np.concatenate(batches)[np.cumsum(history.sizes > 0)]
    points["mean"][history.sizes == 0], points["weight"][history.sizes == 0] = np.nan, 0
    points["period"] = np.arange(1, len(points) + 1)[:, None]
    return reading.trace(names, points)


class _History:
    """Checked samples, and an empty state with room for them."""

    def __init__(
        self, names: tuple[Name, ...], losses: Floats, sizes: Any, w: Any, config: MonitorConfig
    ) -> None:
        self.names, self.losses, rule = names, losses, config.rule
        self.sizes, self.weights = as_sizes(sizes, len(losses)), as_weights(w, len(losses))
        periods = len(self.sizes)
        if has_single_sample_trap(rule) and 1 < len(losses) <= periods and self.sizes.max() == 1:
            warn_of_single_samples(stacklevel=3)
        header = new_header(rule, timed=True, higher_is_better=config.higher_is_better)
        self.state = state_with(header, len(names), config.memory_budget, periods)
        self.horizon, self.deployed = config.horizon or 1, config.deployed_among(names)

    def run(self, recorder: Recorder | None = None) -> State:
        engine = Engine(self.names, self.state, budget=0)  # the state has all the room it needs
        engine.set_horizon(self.horizon)
        if self.deployed is not None:
            engine.deploy(self.deployed)
        if recorder:
            engine.record(recorder)
        keys = np.repeat(np.arange(len(self.sizes), dtype=np.int64), self.sizes)
        rows = Rows(self.losses, self.weights, keys, constant(NO_TIME, len(keys)))
        engine.run(rows, len(keys), CLOSE)
        return engine.state


def _one_column(losses: Any, argument: str) -> Floats:
    names, rows = named_rows(losses)
    if len(names) != 1:
        raise ValueError(
            f"{argument} must hold one model's losses, not {len(names)} columns; "
            "select() takes several models"
        )
    return rows
