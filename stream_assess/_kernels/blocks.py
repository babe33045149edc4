"""The blocks of closed periods: adding to them, and keeping their number down."""

from .jit import inlined, kernel
from .long_run_variance import CHANGE, MEMORY
from .state import State
from .stats import Stats, effective_size, load, merge, merge_into, nothing, store, variance

# A coarsened block spans at most this share of the periods that came after it.
COARSENESS = 1


@inlined
def block_back(state: State, index: int, back: int) -> tuple[Stats, int]:
    """A series' samples in the block that is `back` before the newest, and its periods."""
    block = state.blocks[state.header[0]["blocks"] - 1 - back]
    return load(state.summaries[block["slot"], index]), block["periods"]


@inlined
def _usual_size(state: State, index: int, blocks: int) -> float:
    """Of a period, among the last few hundred."""
    size = periods = 0.0
    for back in range(blocks):
        if periods >= MEMORY:
            break
        block, length = block_back(state, index, back)
        if block.count > 0:
            size, periods = size + effective_size(block), periods + length
    return size / max(periods, 1.0)


@kernel
def ratio_while_filling(state: State, index: int) -> float:
    """The variance ratio that steps between the blocks show, back to one that is half full.

    Blocks count by how full their periods are. Steps between older ones are more often drift, and
    so is a run of steps in one direction that is far larger than the rest.
    """
    blocks = min(state.header[0]["blocks"], state.header[0]["limit"])
    usual = _usual_size(state, index, blocks)
    total = weights = run = run_weights = largest = largest_weights = last = 0.0
    for back in range(1, blocks):
        newer, newer_periods = block_back(state, index, back - 1)
        older, older_periods = block_back(state, index, back)
        spread = variance(merge(newer, older)) if newer.count and older.count else 0.0
        if spread > 0:
            a, b, step = effective_size(newer), effective_size(older), newer.mean - older.mean
            weight = 1 / (newer_periods / a + older_periods / b)
            ratio = weight * step * step / spread / (1 / a + 1 / b)
            if step * last <= 0:
                run = run_weights = 0.0
            total, weights, last = total + ratio, weights + weight, step
            run, run_weights = run + ratio, run_weights + weight
            if run > largest:
                largest, largest_weights = run, run_weights
            if 2 * a >= usual * newer_periods:
                break
    rest = (total - largest) / (weights - largest_weights) if weights > largest_weights else 1.0
    usual_step = 2 * max(rest, 1.0)  # doubled, since so few steps may be small by chance
    return rest if largest >= CHANGE * usual_step * largest_weights else total / weights


@inlined
def _move_block(state: State, source: int, target: int) -> None:
    """Move one entry of the block list, shifting those in between. Summaries stay put."""
    blocks = state.blocks
    moved = blocks[source]
    slot, periods = moved["slot"], moved["periods"]
    first_key, last_key = moved["first_key"], moved["last_key"]
    step = 1 if target > source else -1
    for position in range(source, target, step):
        blocks[position] = blocks[position + step]
    moved = blocks[target]
    moved["slot"], moved["periods"] = slot, periods
    moved["first_key"], moved["last_key"] = first_key, last_key


@inlined
def insert_period(state: State, position: int, key: int) -> int:
    """Make an empty one-period block at `position`, and return its slot."""
    header = state.header[0]
    _move_block(state, header["blocks"], position)
    header["blocks"] += 1
    block = state.blocks[position]
    block["periods"], block["first_key"], block["last_key"] = 1, key, key
    slot: int = block["slot"]
    for series in range(len(state.series)):
        store(state.summaries[slot, series], nothing())
    return slot


@inlined
def slot_for_late(state: State, key: int) -> int:
    """The slot of the block that covers a past period, or −1 if the rule no longer looks there."""
    header = state.header[0]
    position = header["blocks"]
    while position > 0 and state.blocks[position - 1]["last_key"] >= key:
        position -= 1
        if header["blocks"] - position > header["limit"]:
            return -1
        if state.blocks[position]["first_key"] <= key:
            return int(state.blocks[position]["slot"])
    if header["blocks"] - position >= header["limit"]:
        return -1
    header["late_periods"] += 1
    return insert_period(state, position, key)


@kernel
def compact(state: State) -> None:
    """Free the slots that the rule can do without."""
    header = state.header[0]
    if header["coarsened"] or header["exhaustive"]:
        _coarsen(state)
    elif header["blocks"] == len(state.blocks) and header["blocks"] > header["limit"]:
        _forget_oldest(state, header["blocks"] - header["limit"])


@inlined
def _coarsen(state: State) -> None:
    header, blocks = state.header[0], state.blocks
    age = 0
    for position in range(header["blocks"] - 1, 0, -1):
        newer, older = blocks[position], blocks[position - 1]
        if newer["periods"] + older["periods"] > COARSENESS * age and not header["exhaustive"]:
            age += newer["periods"]
            continue
        for series in range(len(state.series)):
            absorbed = load(state.summaries[newer["slot"], series])
            merge_into(state.summaries[older["slot"], series], absorbed)
        older["periods"] += newer["periods"]
        older["last_key"] = newer["last_key"]
        header["blocks"] -= 1
        _move_block(state, position, header["blocks"])


@inlined
def _forget_oldest(state: State, surplus: int) -> None:
    header, blocks = state.header[0], state.blocks
    header["blocks"] -= surplus
    for position in range(header["blocks"]):
        freed = blocks[position]["slot"]
        blocks[position] = blocks[position + surplus]
        blocks[position + surplus]["slot"] = freed
