"""How much more a mean varies than it would if samples were independent.

A *swing* is the squared step between two adjacent blocks, over what independent samples would
give. Swings are averaged by level, for blocks of 1, 2, 4, ... periods. Whatever the dependence, a
window's mean varies as half the swing at its own level, plus a quarter of the next, and so on.
"""

from .jit import inlined, kernel
from .layout import LEVELS, ROUNDING, Record, Records
from .stats import Stats, load, merge

SWINGS_KEPT = 256  # swings that each level averages over
CHANGE = 16.0  # times the usual swing: a step this large is a change, not noise
ODD = 6.5  # times the other swings of its level: the largest is then left out
FIRST_FEW = 3  # swings that are taken as they come, since nothing is usual yet
LEAN = 8.0  # swings' worth of trust in what the level below leads one to expect
DAMPING = 0.8  # each level is expected to grow as the last did, to this power
SHOCK = 1.5  # a swing between single periods that shows shocks, which are expected to last
NEAR = 1.5  # times closer than chance, in square, that neighbours lie in a series that wanders
DRIFT_PERIODS, DRIFT_SHARE = 32, 32  # drift shows in blocks this long, and this share of history
PLATEAU = 3.0  # times the swing of blocks an eighth as long, that noise may reach there
DRIFT_MARGIN = 2.0  # since drift is measured from a few swings


@inlined
def level_of(periods: int) -> int:
    level = 0
    while level < LEVELS - 1 and 2 << level <= periods:
        level += 1
    return level


@inlined
def _swing(series: Record, level: int, a: Stats, b: Stats) -> float:
    """The swing between two blocks, or −1 if they tell nothing of the noise."""
    if a.count == 0 or b.count == 0:
        return -1.0
    # The blocks' own variance keeps a spike, or an era of larger losses, from counting for much.
    variance = max(series["estimate"]["spread"] ** 2, merge(a, b).squares / (a.weight + b.weight))
    chance = a.weight_squares / (a.weight * a.weight) + b.weight_squares / (b.weight * b.weight)
    if not variance * chance > 0:
        return -1.0
    found, swings = (a.mean - b.mean) ** 2 / (variance * chance), series["swings"]
    most = CHANGE * max(1.0, swings[level], swings[max(level - 1, 0)])
    if found <= most or (level <= 1 and series["swing_counts"][0] < FIRST_FEW):
        return float(found)
    return float(most) if level == 0 else -1.0


@inlined
def note_swing(series: Record, level: int, a: Stats, b: Stats) -> None:
    """Learn from two blocks that are about to merge."""
    found = _swing(series, level, a, b)
    if found >= 0:
        count = series["swing_counts"][level] = min(series["swing_counts"][level] + 1, SWINGS_KEPT)
        series["swings"][level] += (found - series["swings"][level]) / count
        faded = series["swing_peaks"][level] * (1 - (count == SWINGS_KEPT) / count)
        series["swing_peaks"][level] = max(faded, found)


@kernel
def largest_swing(series: Record, periods: int) -> float:
    """A cautious stand-in for `inflation`, cheap enough for the split test."""
    largest = 1.0
    for level in range(min(level_of(periods) + 3, LEVELS)):
        if series["swing_counts"][level] > 1:
            largest = max(largest, series["swings"][level])
    return largest


@kernel
def _tally(
    series: Record, blocks: Records, summaries: Records, level: int, position: int
) -> tuple[float, float, int]:
    """The number and sum of a level's swings, and the position to go on from for the next."""
    count = series["swing_counts"][level]
    total, peak = count * series["swings"][level], series["swing_peaks"][level]
    # Blocks that have yet to merge are most of what a short history has to offer.
    while position > 0 and blocks[position]["periods"] < 2 << level:
        if blocks[position]["periods"] >= 1 << level:
            newer, older = blocks[position]["slot"], blocks[position - 1]["slot"]
            found = _swing(series, level, load(summaries[newer]), load(summaries[older]))
            if found >= 0:
                count, total, peak = count + 1, total + found, max(peak, found)
        position -= 1
    # One change of level leaves one odd swing at every level, where dependence raises them all.
    others = (total - peak) / max(count - 1, 1)
    if peak > ODD * max(others, 1.0):
        count, total = count - 1, total - peak
    return count, total, position


@inlined
def wandering(series: Record, blocks: Records, summaries: Records) -> float:
    """From 0 to 1: how clearly each period starts from where the last left off.

    A change or a trend among independent samples does not look like this.
    """
    count, total, _ = _tally(series, blocks, summaries, 0, len(blocks) - 1)
    if count < FIRST_FEW or count <= NEAR * total:
        return 0.0
    return count / total - NEAR if count < (NEAR + 1) * total else 1.0


@inlined
def _drift(series: Record, blocks: Records, summaries: Records, periods: int) -> float:
    """Drift's part in the swings of single periods, which grows fourfold with each level.

    Noise levels off as blocks lengthen, so what still climbs among the longest is drift.
    """
    drift, position = 0.0, len(blocks) - 1
    for level in range(level_of(max(periods // DRIFT_SHARE, DRIFT_PERIODS)), level_of(periods)):
        count, total, position = _tally(series, blocks, summaries, level, position)
        if count > 1:
            climb = total / count - PLATEAU * series["swings"][level - 3]
            drift = max(drift, climb / (1 << 2 * level))
    return DRIFT_MARGIN * drift


@inlined
def inflation(
    series: Record, blocks: Records, summaries: Records, window: int, periods: int
) -> float:
    """The variance of a window's mean, over what independent samples would give."""
    drift, first = _drift(series, blocks, summaries, periods), level_of(window)
    usual, growth, rising = 1.0, 1.0, True
    total, share, position = 0.0, 1.0, len(blocks) - 1
    for level in range(LEVELS):
        if growth == 1 and 1 << level > periods:  # no later level has a swing to change it
            break
        count, found, position = _tally(series, blocks, summaries, level, position)
        found = max(found - count * drift * (1 << 2 * level), min(found, count * usual))
        if level == 0:
            usual = found / count if count else 1.0
            growth = 2 - SHOCK / max(usual, SHOCK)
        else:
            now = (found + LEAN * usual * growth) / (count + LEAN)
            risen = now > usual * (1 + ROUNDING)
            # One rise may be chance, and would be compounded over every level above.
            growth = min(now / usual, 4.0) ** DAMPING if rising and risen else 1.0
            usual, rising = now, risen
        if level >= first:
            share /= 2
            total += share * usual
    return total + share * usual
