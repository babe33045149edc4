"""Empty states, whose headers hold a monitor's settings."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .._kernels.comparisons import references_among
from .._kernels.layout import NO_TIME, UNLIMITED, Records
from .._kernels.rules import RULES
from .._kernels.state import HEADER, OFFSETS, UNSETTLED, State, blank_state
from .._values.rules import FixedWindow, Rule, registration_of
from .._values.times import SECOND, Clock
from . import capacity, history

NEVER = 2**63 - 1
_MOST_STRIDE, _SEGMENT_STRIDE = 32, 16  # periods from one row of a history to the next


def state_with(header: Records, models: int, budget: int, periods: int = 0) -> State:
    """An empty state with room for `periods`."""
    references = references_among(models, pooled=header[0]["pooled"])
    state = blank_state(models, capacity.slots_for(header[0], models, periods, budget), references)
    state.header.view(np.int64)[:] = header.view(np.int64)  # far quicker than by field
    state.header["references"] = references
    return state


def header_for(rule: Rule, clock: Clock, **settings: Any) -> Records:
    """A monitor's. The settings are those of `new_header`."""
    stride = 1 if clock.months or clock.micros >= 60 * SECOND else _MOST_STRIDE
    return new_header(
        rule, timed=clock.timed, period_size=clock.count, most_stride=stride, **settings
    )


@lru_cache(maxsize=32)
def new_header(
    rule: Rule,
    *,
    timed: bool = False,
    period_size: int = 0,
    higher_is_better: bool = False,
    margin: float = 0.0,
    tolerance: float | None = None,
    most_stride: int = 1,
    overlap: int = 0,
) -> Records:
    """An array of one header, which is shared and must be copied."""
    (kernel, limit, options), headers = registration_of(rule), np.zeros(1, HEADER)
    header = headers[0]
    header["rule"], header["coarsened"] = list(RULES).index(kernel), RULES[kernel].COARSENED
    header["sees_closes"] = hasattr(RULES[kernel], "at_close")
    header["pooled"] = getattr(RULES[kernel], "POOLED", False)
    header["limit"] = limit(rule) or UNLIMITED
    header["exhaustive"] = rule == FixedWindow(None)
    header["options"][: len(options(rule))] = options(rule)
    header["timed"], header["period_size"], header["overlap"] = timed, period_size, overlap
    header["sign"], header["margin"] = -1 if higher_is_better else 1, margin
    header["dense_periods"], header["most_stride"] = history.MOST_ROWS // 4, most_stride
    header["tolerance"] = math.nan if tolerance is None else tolerance
    header["announced"], header["horizon"], header["stride"] = UNSETTLED, 1, 1
    header["last_time"] = header["newest_time"] = header["best_since_time"] = NO_TIME
    header["ledger_watermark"] = header["opening_time"] = NO_TIME
    header["due_key"], header["offset_weights"] = NEVER, 1 / OFFSETS
    header["open_key"] = header["stage_key"] = -UNLIMITED
    return headers


def segment_header(whole: Records) -> Records:
    """The header of a segment's empty state, whose periods are keyed by the whole's."""
    header = whole.copy()
    header["timed"], header["period_size"], header["led"] = 1, 0, 1
    header["borrows"] = header["pooled"]
    header["dense_periods"] = history.MOST_SEGMENT_ROWS // 4
    header["most_stride"] = _SEGMENT_STRIDE
    return header
