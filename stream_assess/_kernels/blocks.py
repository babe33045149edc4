"""The blocks of closed periods: adding to them, and keeping their number down."""

from .jit import inlined, kernel
from .state import State
from .stats import load, merge_into, nothing, store

# A coarsened block spans at most this share of the periods that came after it.
COARSENESS = 1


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
