"""The engine of a quantile or a blend."""

import dataclasses
import datetime as dt
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._kernels.layout import STAGE_ROWS, UNLIMITED
from .._kernels.stepping import DRAIN
from .._kernels.tracking.tracker_entries import REFIT, tracker_kernels
from .._kernels.tracking.tracker_layout import (
    BLENDED,
    KEYED,
    RESERVE,
    TrackerState,
    blank_tracker,
)
from .._values.clock import Clock
from .._values.names import Name
from .._values.rules import DefaultRule, Rule, registration_of
from .capacity import NO_BUDGET
from .core import Core
from .engine import NO_ROWS, Engine, Rows
from .headers import header_for
from .journal import Plan, storing

MOST_BLENDED = 256  # models, since a close can cost the cube of their number


class TrackerEngine(Engine):
    """A late sample counts in the open period, except under a rule that keeps every value.

    A blend's rows are predictions, then the label. Its trace (`Core.record`) has the weights after
    each close as `value`, the reserve weights as `weight`, and `period` and `time`.
    """

    kernels = staticmethod(tracker_kernels)
    state: TrackerState

    def __init__(
        self, names: tuple[Name, ...], state: TrackerState, zone: dt.tzinfo, rule: Rule
    ) -> None:
        super().__init__(names, state, NO_BUDGET, zone)
        self.rule, self.labelled = rule, bool(len(state.mixer))

    def reserve(self, periods: int) -> int:
        return UNLIMITED

    def advance(self, outcome: list[Any], rows: Rows, start: int, stop: int, order: int) -> Plan:
        values, coming = self.state.values, stop - start + STAGE_ROWS
        if len(values) and not outcome and self.state.header[0]["values"] + coming > len(values):
            self.state = self._with_room_for(coming)
        return super().advance(outcome, rows, start, stop, order)

    def _with_room_for(self, coming: int) -> TrackerState:
        """Without the values that the rule no longer looks at."""
        header = self.state.header.copy()
        shown, used = header[["shown_values", "values"]].item()
        keys, limit = self.state.values["key"], registration_of(self.rule).limit(self.rule)
        oldest = np.unique(keys[:shown])[-(limit or shown) :].min(initial=UNLIMITED)
        needed = (keys[:used] >= oldest) | (np.arange(used) >= shown)
        kept = self.state.values[:used][needed]
        header["values"], header["shown_values"] = len(kept), needed[:shown].sum()
        values = np.append(kept, np.zeros(len(kept) + 2 * coming, KEYED))
        return dataclasses.replace(self.state, header=header, values=values)

    def _running_errand(self) -> Plan:
        """The open period's time was a mistake, so it becomes the one that the stream is in."""
        header, keys = self.state.header[0], self.state.values["key"]
        return (
            storing(keys, ..., np.minimum(keys, header["crept_key"])),
            storing(header, "open_key", header["crept_key"]),
            storing(header, "newest_time", header["crept_time"]),
            storing(header, "errand", 0),
        )

    def changing_models(self, names: Sequence[Name]) -> Plan:
        _refuse_too_many(len(names))
        return *self.running(NO_ROWS, 0, DRAIN), partial(self._rearranging, tuple(names))

    def _rearranging(self, names: tuple[Name, ...]) -> Plan:
        state = _blending(self.state, [self.positions.get(name, -1) for name in names])
        return partial(self._adopt, names, state), *self.running(NO_ROWS, 0, REFIT)


def _refuse_too_many(models: int) -> None:
    if models > MOST_BLENDED:
        raise ValueError(f"a blend takes at most {MOST_BLENDED} models, not {models:,}")


def _blending(old: TrackerState, origins: Sequence[int]) -> TrackerState:
    """For models that were at `origins`. A new one, at −1, is taken to have erred as the blend."""
    new, staying = blank_tracker(len(origins), blend=True), np.array(origins) >= 0
    places = np.array(origins)[staying]
    for name in ("header", "track", "digests", "outlooks", "mixer"):
        getattr(new, name)[:] = getattr(old, name)
    new.models[staying], new.members[staying] = old.models[places], old.members[places]
    for span in range(BLENDED + 1):  # the last is the open period, and what is served in it
        makeup = np.vstack([np.eye(len(old.models)), old.mixes[0, span]])[origins]
        new.products[span] = makeup @ old.products[span] @ makeup.T
    if old.mixer[0]["usual_weight"] and staying.any():  # otherwise all are still equal
        mixes = np.where(staying, old.mixes[:, :, origins], 0.0)
        mixes[:, RESERVE] = mixes[:, RESERVE].clip(1e-100)
        mixes = np.where(mixes.any(axis=2, keepdims=True), mixes, mixes[:, RESERVE:])
        new.mixes[:] = mixes / mixes.sum(axis=2, keepdims=True)
    return new


def tracker_core(names: tuple[Name, ...], clock: Clock, rule: Rule | None) -> Core:
    """An empty core: of a quantile under a rule, or with None of a blend."""
    _refuse_too_many(len(names))
    state, header = blank_tracker(len(names), blend=rule is None), header_for(DefaultRule(), clock)
    if rule is not None and not isinstance(rule, DefaultRule):
        state.values = np.zeros(2 * STAGE_ROWS, KEYED)
    state.header[:], state.header["sees_closes"] = header, 0
    engine = TrackerEngine(names, state, clock.zone, rule or DefaultRule())
    core = Core(engine, engine.rule, clock, header)
    core.cautions.active = False  # they are about a monitor's windows
    return core
