"""Running sums over ever longer windows of one series, and where the blocks lie in time."""

from ...jit import inlined, unsigned
from ...layout import Record, Records
from ...state import SCALES
from ...stats import load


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


@inlined
def gather_windows(
    outline: Record, summaries: Records, windows: Records
) -> tuple[int, float, float, float]:
    """Fill `windows`, shortest first, one for each block that has samples.

    Returns their number, the origin that their values are measured from, and the extremes. The
    origin is the newest block's mean, which lies inside every window, so the sums lose no precision
    to an offset.
    """
    newest = load(summaries[outline["slot"][0]])
    found, origin, low, high = 0, newest.mean, newest.low, newest.high
    count = weight = weight_squares = total = squares = aged_weight = aged_total = 0.0
    for back in range(outline["blocks"]):
        block, age = load(summaries[outline["slot"][back]]), outline["age"][back]
        if block.count > 0:
            offset = block.mean - origin
            count += block.count
            weight += block.weight
            weight_squares += block.weight_squares
            total += block.weight * offset
            squares += block.squares + block.weight * offset * offset
            aged_weight += block.weight * age
            aged_total += block.weight * offset * age
            low = low if low < block.low else block.low
            high = high if high > block.high else block.high

            window = windows[unsigned(found)]
            window["periods"], window["range"] = outline["periods"][back], high - low
            window["count"], window["weight"] = count, weight
            window["weight_squares"] = weight_squares
            window["total"], window["squares"] = total, squares
            window["aged_weight"], window["aged_total"] = aged_weight, aged_total
            found += 1
        outline["window"][back] = found - 1
    return found, origin, low, high


@inlined
def window_within(outline: Record, windows: Records, scale: int) -> Record:
    """The longest window whose blocks are all younger than a scale."""
    return windows[outline["window"][outline["reach"][scale]]]


@inlined
def plain_mean(window: Record) -> float:
    return float(window["total"] / window["weight"])


@inlined
def plain_variance(window: Record) -> float:
    return max(float(window["squares"] / window["weight"]) - plain_mean(window) ** 2, 0.0)


@inlined
def typical_weight(window: Record) -> float:
    return float(window["weight_squares"] * (1 / window["weight"]))


@inlined
def mean_variance(window: Record) -> float:
    """The variance of the window's mean, as a share of one sample's: 1/n without weights."""
    return float(window["weight_squares"] / window["weight"] / window["weight"])


@inlined
def fading_mean(window: Record, scale: float) -> float:
    """The mean with weights that fall in a straight line, to zero at an age of `scale`."""
    total = scale * window["total"] - window["aged_total"]
    return float(total / (scale * window["weight"] - window["aged_weight"]))
