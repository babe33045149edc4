"""Folding samples into the summary of their period.

Rows wait on a stage until it is full or their period changes. Its boundaries depend on the stream
alone, so the sums come out the same, bit for bit, however the rows were handed over.
"""

import math

from .attendance import note_scored
from .blocks import compact, slot_for_late
from .comparisons import (
    ENOUGH_SHARED,
    add_runs,
    add_stretch,
    add_stretches,
    is_gap,
    note_shared,
)
from .estimates import describe
from .jit import greater, inlined, kernel, lesser, prefetch, vectorised
from .layout import LARGEST_LOSS, SMALLEST_WEIGHT, STAGE_ROWS, Floats, Record, Records
from .state import State, has_metric
from .stats import Stats, centred, load, merge_into, nothing, one_sample, store
from .units import note_units


@inlined
def is_usable(loss: float) -> bool:
    return abs(loss) <= LARGEST_LOSS  # which NaN is not


@inlined
def stage_rows(state: State, losses: Floats, weights: Floats, start: int, stop: int) -> None:
    """Copy rows to the stage, a model to a line. An unscored loss gets weight 0."""
    header, row_weights = state.header[0], weights[start:stop]
    offset, rows = header["staged"], stop - start
    weighted, following = False, losses[stop:]
    for row in range(rows if weights.strides[0] else 1):
        weighted |= row_weights[row] != 1
    unit = len(state.models) + header["labelled"]
    first_column = 0
    if header["measure"]:
        first_column = unit + 1 + (header["measure"] - 1) * len(state.models)
    for row in range(rows if len(state.clusters) else 0):
        state.stage[1, -1, offset + row] = (
            losses[start + row, unit] if unit < losses.shape[1] else 0
        )
    for index in range(len(state.models)):
        column = losses[start:stop, first_column + index]
        line, line_weights = state.stage[0, index, offset:], state.stage[1, index, offset:]
        for row in range(rows):
            line[row] = column[row]
            prefetch(following, 8 * (index * rows + row))  # spread out, so as not to wait for it
        irregular = weighted
        for row in range(rows):
            irregular |= not is_usable(line[row])
            line_weights[row] = 1.0
        if irregular:
            header["irregular"] = 1
            _weigh_line(state.models[index], line, line_weights, row_weights)
    for extra in range(len(state.labels) // STAGE_ROWS):  # the columns after the models'
        first, index = extra * STAGE_ROWS + offset, len(state.models) + extra
        for row in range(rows):
            state.labels[first + row] = losses[start + row, index]
    header["staged"] += rows


@kernel
def _weigh_line(model: Record, line: Floats, line_weights: Floats, weights: Floats) -> None:
    for row in range(len(weights)):
        line_weights[row] = weights[row] if weights[row] >= SMALLEST_WEIGHT else 0.0
        if not is_usable(line[row]):
            model["new_unscored"] += 1
            model["new_failed"] += not math.isnan(line[row])
            line[row] = line_weights[row] = 0.0


@inlined
def _value(stage: Floats, first: int, second: int, row: int) -> float:
    """A staged difference of two models; a model against itself gives its own loss."""
    subtrahend = second if first != second else stage.shape[1] - 1  # the last line is all zeros
    return float(stage[0, first, row] - stage[0, subtrahend, row])


@inlined
def _shared_weight(stage: Floats, first: int, second: int, row: int) -> float:
    a, b = stage[1, first, row], stage[1, second, row]
    return float(a if a < b else b)


@inlined
def staged_sample(stage: Floats, first: int, second: int, row: int) -> Stats:
    weight = _shared_weight(stage, first, second, row)
    return one_sample(_value(stage, first, second, row), weight) if weight else nothing()


@inlined
def _heaviest_row(stage: Floats, first: int, second: int, rows: int) -> int:
    heaviest, most = 0, 0.0
    for row in range(rows):
        if _shared_weight(stage, first, second, row) > most:
            heaviest, most = row, _shared_weight(stage, first, second, row)
    return heaviest


@vectorised
def _summarise(stage: Floats, first: int, second: int, rows: int, irregular: bool) -> Stats:
    # The heaviest sample cannot be far from the mean, so sums about it lose little precision.
    heaviest = _heaviest_row(stage, first, second, rows) if irregular else 0
    origin = low = high = _value(stage, first, second, heaviest)
    count = total_weight = weight_squares = 0.0 if irregular else float(rows)
    total = squares = 0.0
    for row in range(rows):
        value, weight = _value(stage, first, second, row), 1.0
        if irregular:
            weight = _shared_weight(stage, first, second, row)
            value = value if weight > 0 else origin
            count += 1.0 if weight > 0 else 0.0
            total_weight += weight
            weight_squares += weight * weight
        total += weight * (value - origin)
        squares += weight * (value - origin) * (value - origin)
        low, high = lesser(low, value), greater(high, value)
    return centred(Stats(count, total_weight, weight_squares, origin, squares, low, high), total)


@kernel
def summarise_stage(header: Record, stage: Floats, comparisons: Records, incoming: Records) -> None:
    """Empty the stage into `incoming`."""
    rows, irregular = header["staged"], header["irregular"] != 0
    for index in range(len(comparisons)):
        first, second = comparisons[index]["first"], comparisons[index]["second"]
        # Two calls, so that the usual case gets a loop of its own without weights.
        if irregular:
            store(incoming[index], _summarise(stage, first, second, rows, True))
        else:
            store(incoming[index], _summarise(stage, first, second, rows, False))
    header["staged"] = header["irregular"] = header["translated"] = 0


@inlined
def deposit(state: State) -> None:
    """Merge `incoming`, which came summarised, into the period that the stage is set to."""
    _deposit(state, 0)


@kernel
def _deposit(state: State, rows: int) -> None:
    """`rows` are those on the stage that it was made from."""
    header, incoming = state.header[0], state.incoming
    late, slot = header["stage_key"] != header["open_key"], -1
    note_scored(state)
    if late:  # history is about to change, and reads must go on showing the last close
        for index in range(len(state.comparisons)):
            describe(state, state.comparisons[index]["first"], state.comparisons[index]["second"])
        slot = slot_for_late(state, header["stage_key"])
    by_stretches = header["pooled"] or (has_metric(state) and not header["exhaustive"])
    for index in range(len(incoming) if by_stretches else 0):
        if is_gap(state.comparisons[index]):
            _pair_up(state, index, rows, late, slot)
    for index in range(len(incoming)):
        series = state.series[index]
        merge_into(series["late"] if late else series["open"], load(incoming[index]))
        if slot >= 0:
            merge_into(state.summaries[slot, index], load(incoming[index]))
    if late:
        compact(state)


@inlined
def _pair_up(state: State, index: int, rows: int, late: bool, slot: int) -> None:
    """Add to a pair's incoming differences those of the samples that only one of them scored."""
    comparison, out = state.comparisons[index], state.incoming[index]
    pairing = comparison["pairing"]
    of_first, of_second = comparison["of_first"], comparison["of_second"]
    a, b = load(state.incoming[of_first]), load(state.incoming[of_second])
    if out["count"] and out["count"] >= ENOUGH_SHARED * min(a.count, b.count):
        note_shared(pairing)
    elif rows and (not late or (a.count and b.count)):
        add_stretches(comparison, state.stage, rows, late, out)
    elif not late:
        add_runs(pairing, a, b, out)
    elif slot >= 0:
        # Late samples meet the other model's of their own time, if that has more of them there.
        old_a, old_b = load(state.summaries[slot, of_first]), load(state.summaries[slot, of_second])
        pairing["sharing"] = max(pairing["sharing"] - int(a.count + b.count), 0)
        a = a if a.count or old_a.count < old_b.count else old_a
        b = b if b.count or old_b.count < old_a.count else old_b
        add_stretch(pairing, a, b, out)


@inlined
def drain(state: State) -> None:
    rows = state.header[0]["staged"]
    if rows:
        summarise_stage(state.header[0], state.stage, state.comparisons, state.incoming)
        for index in range(len(state.clusters)):
            pair, estimate = state.comparisons[index], state.series[index]["estimate"]
            staged, chunk = state.stage[:, :, :rows], load(state.incoming[index])
            pooled = state.header[0]["pooled"] != 0
            note_units(state.clusters[index], pair, estimate, staged, chunk, pooled)
        _deposit(state, rows)
