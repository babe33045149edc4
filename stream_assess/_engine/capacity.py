"""Sizing the state's arrays: how many blocks a history needs, within a memory budget."""

import dataclasses
import functools

import numpy as np

from .._kernels.blocks import COARSENESS
from .._kernels.comparisons import COMPARISON, references_among, series_count
from .._kernels.following import SPARE_SLOTS
from .._kernels.layout import STAGE_ROWS, STATS, UNLIMITED, Record
from .._kernels.state import BLOCK, CLUSTERS, FORECASTS, POINT, SERIES, State
from .._values.config import over_budget
from .history import FEWEST_ROWS

NO_BUDGET = 2**62
_MOST_POINTS = 2**19  # in a history
_LIFETIME = 2 * 10**6  # periods that a coarsened history must have room for from the start


@functools.cache
def _spans() -> list[int]:
    """The fewest periods that 0, 2, 4, ... coarsened blocks can span."""
    spans = [0]
    while spans[-1] < UNLIMITED:
        spans.append(spans[-1] + max(2, int(spans[-1] * COARSENESS) + 1))
    return spans


@functools.lru_cache(maxsize=256)
def _coarsened_slots(periods: int) -> int:
    return 2 * next(pairs for pairs, span in enumerate(_spans()) if span >= periods) + SPARE_SLOTS


def room(state: State) -> int:
    """How many more periods the state is sure to hold."""
    header, slots = state.header[0], len(state.blocks)
    if header["coarsened"]:
        held = _spans()[(slots - SPARE_SLOTS) // 2] if slots >= SPARE_SLOTS else 0
        return held - int(header["periods"]) - int(header["late_periods"]) - 1
    if slots > header["limit"] or (header["exhaustive"] and slots > 1 + SPARE_SLOTS):
        return UNLIMITED  # old periods make way for new ones
    return slots - int(header["blocks"]) - SPARE_SLOTS


def _bytes_needed(header: Record, models: int, slots: int) -> int:
    references = references_among(models, pooled=header["pooled"])
    series = series_count(models, references)
    per_slot = series * STATS.itemsize + BLOCK.itemsize
    stage = 2 * 8 * (models + 1) * STAGE_ROWS
    network = 2 * 8 * (models + 1) * (references + 2)
    return (
        (slots + 1) * per_slot + series * (SERIES.itemsize + COMPARISON.itemsize) + stage + network
    )


def _lifetime_slots(state: State) -> int:
    header = state.header[0]
    if header["coarsened"]:
        return max(len(state.blocks), _coarsened_slots(_LIFETIME))
    limit = int(header["limit"])
    return len(state.blocks) if limit == UNLIMITED else limit + limit // 4 + 1


def lifetime_bytes(state: State, models: int) -> int:
    """What a state like this will come to need with the smallest history, as far as is known."""
    header, fixed = state.header[0], (state.header, state.outline, state.windows, state.labels)
    by_model = state.models, state.measures, state.seeds, state.bracket, state.events
    each = FEWEST_ROWS * POINT.itemsize + sum(array.itemsize for array in by_model)
    by_series = len(state.kept) * FORECASTS.itemsize + bool(len(state.clusters)) * CLUSTERS.itemsize
    kept = by_series * series_count(models, references_among(models, pooled=header["pooled"]))
    rest = sum(array.nbytes for array in fixed) + models * each + kept
    return _bytes_needed(header, models, _lifetime_slots(state)) + rest


def history_rows(state: State, models: int, budget: int, most: int) -> int:
    """The history gets what the estimates leave of the budget."""
    spare = max(budget - lifetime_bytes(state, models), 0) // POINT.itemsize
    return min(FEWEST_ROWS + min(spare, _MOST_POINTS) // models, most)


def check_budget(header: Record, models: int, slots: int, budget: int) -> None:
    if header["coarsened"]:  # refuse now, rather than far into the stream
        slots, remedy = max(slots, _coarsened_slots(_LIFETIME)), "watch fewer models"
    else:
        remedy = "keep fewer periods (max_window), use the default rule"
    needed = _bytes_needed(header, models, slots)
    if needed > budget:
        raise over_budget(
            f"{models:,} models with {slots:,} blocks of history need {needed:,} bytes, over the "
            f"memory budget of {budget:,}; {remedy}"
        )


def slots_for(header: Record, models: int, periods: int, budget: int, slots: int = 0) -> int:
    """How many slots to have in place of `slots`, to make room for this many more periods."""
    if header["coarsened"]:
        life = int(header["periods"] + header["late_periods"]) + periods + 1
        least = wanted = _coarsened_slots(life)
        if header["led"]:  # segments are many and young, and to grow costs several closes
            wanted = max(least, _coarsened_slots(min(4 * life + 64, _LIFETIME)))
    elif header["exhaustive"]:
        least = wanted = 2 + SPARE_SLOTS
    else:
        limit = int(header["limit"])
        least = min(int(header["blocks"]) + periods + SPARE_SLOTS, limit + 1)
        # Doubling, and slack past the limit, keep the cost of a period constant on average.
        wanted = max(least, 2 * slots)
        if wanted > limit:
            wanted = limit + limit // 4 + 1
    check_budget(header, models, least, budget)
    while wanted > least and _bytes_needed(header, models, wanted) > budget:
        wanted = (least + wanted) // 2
    return wanted


def grown(state: State, periods: int, budget: int) -> State:
    """The same state with room for this many more periods."""
    slots = len(state.blocks)
    wanted = slots_for(state.header[0], len(state.models), periods, budget, slots)
    blocks = np.zeros(wanted, BLOCK)
    blocks["slot"] = np.arange(wanted)
    blocks[:slots] = state.blocks
    summaries = np.zeros((wanted, len(state.series)), STATS)
    summaries[:slots] = state.summaries
    return dataclasses.replace(state, blocks=blocks, summaries=summaries)
