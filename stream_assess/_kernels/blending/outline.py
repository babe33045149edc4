"""Where the blocks lie in time, which the default rule works out once for many series."""

from ..jit import inlined, unsigned
from ..layout import SCALES, Record, Records


@inlined
def newest_block(blocks: Records, summaries: Records) -> int:
    """The position of the newest block in which a series has samples, or −1."""
    position = len(blocks) - 1
    while position >= 0 and summaries[unsigned(blocks[unsigned(position)]["slot"])]["count"] == 0:
        position -= 1
    return position


@inlined
def draw_outline(outline: Record, blocks: Records, newest: int) -> None:
    """List the blocks from position `newest` back, with ages counted from its middle."""
    periods = 0
    for position in range(newest + 1, len(blocks)):
        periods += blocks[unsigned(position)]["periods"]
    present = periods + blocks[newest]["periods"] / 2
    scale = 0
    for back in range(newest + 1):
        block = blocks[unsigned(newest - back)]
        age = periods + block["periods"] / 2 - present
        periods += block["periods"]
        outline["slot"][back], outline["periods"][back] = block["slot"], periods
        outline["age"][back] = age
        while scale < SCALES and 1 << scale <= age:
            outline["reach"][unsigned(scale)] = back - 1
            scale += 1
    for longer in range(scale, SCALES):
        outline["reach"][unsigned(longer)] = newest
    outline["blocks"] = newest + 1
