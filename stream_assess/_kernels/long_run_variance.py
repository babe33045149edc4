"""How much more a mean varies than it would if its samples were independent.

Intervals go by *Allan ratios*: the squared step between two adjacent blocks, over what independent
samples would give. These are averaged by level, for blocks of 1, 2, 4, ... periods. Whatever the
dependence, a window's mean varies as half the ratio at its own level, plus a quarter of the next,
and so on.

The promotion test goes by the steps between periods and between short runs of them, never by
distances to a long mean, so that a real change counts for little as noise. Only a *shock*, by which
a period strays beyond what its own samples explain, can last. A real change strays too, but to one
side only, so each side has its own record and a change is judged by the other's.
"""

import math

from .comparisons import PeriodStatistic
from .jit import inlined, kernel
from .layout import ROUNDING, Record, Records, record_of
from .stats import Stats, load, merge

LEVELS = 16  # lengths of block at which dependence is measured


RATIOS_KEPT = 256  # ratios that each level averages over
CHANGE = 16.0  # times the usual ratio: a step this large is a change, not noise
ODD = 6.5  # times the other ratios of its level: the largest is then left out
FIRST_FEW = 3  # ratios that are taken as they come, since nothing is usual yet
LEAN = 8.0  # ratios' worth of trust in what the level below leads one to expect
DAMPING = 0.8  # each level is expected to grow as the last did, to this power
SHOCK = 1.5  # a ratio between single periods that shows shocks, which are expected to last
NEAR = 1.5  # times closer than chance, in square, that neighbours lie in a series that wanders
DRIFT_PERIODS, DRIFT_SHARE = 32, 32  # drift shows in blocks this long, and this share of history
PLATEAU = 3.0  # times the ratio of blocks an eighth as long, that noise may reach there
DRIFT_MARGIN = 2.0  # since drift is measured from a few ratios


WARM_UP = 10  # periods, before which the noise is not known
STRETCH = 32  # periods
TALLY_SAMPLES = 600  # steps are averaged over one to two tallies of this many, or of a stretch
LATELY = 8  # periods, for what must follow a change of scale at once
OUTLIVED = 1e4  # times the squared steps of a whole stretch: a hundred standard deviations
SHORT_RUN, LONG_RUN = 8, 32  # periods
HIDDEN_CORRELATION = 6.0  # n periods about their own mean hide about this share of it, over n
DOUBT = 1.5  # standard errors, added to the correlation with full caution and taken off with none
LEAST_DISCOUNT, MOST_DISCOUNT = 0.5, 4.0  # standard errors taken off the ratios, likewise
MOST_CORRELATION = 0.98


LONG_MEMORY = 128  # runs
LARGEST_RUN_RATIO = 6.0  # times the usual


LEVEL_MEMORY, SIDE_MEMORY = 16, 128  # periods
JUMP = 16.0  # times the usual squared step: four standard deviations
TRUSTED_AFTER = 30  # periods; fewer could hide a large shock
SIDE_SLACK, STEP_SLACK = 1.0, 2.5  # over √periods, the excess that is put down to chance
FULL_CAUTION = 1 / 3  # of the variance in shocks


STEPS = record_of(periods="f8", samples="f8", steps="f8", within="f8")
SIDE = record_of(periods="f8", squares="f8", within="f8")
OPEN_STRETCH = record_of(periods="f8", size="f8", mean="f8", squares="f8", steps="f8")
RUNS = record_of(
    periods="f8",
    size="f8",
    total="f8",
    steps="f8",
    last_size="f8",
    last_mean="f8",
    last_steps="f8",
    allan_ratios=("f8", 2),  # newest first
    seen="f8",  # ratios
    usual="f8",  # ratio
    error="f8",  # its relative standard error
    explained="f8",  # the ratio that correlation accounts for
)

# Steps are from one statistic to the next, squared and scaled to the variance of one sample.
NOISE = record_of(
    periods="f8",  # that brought a statistic
    previous="f8",
    previous_size="f8",
    usual_size="f8",
    jumped="i8",  # whether the last step was clipped
    lately="f8",  # a fading mean of the steps
    recent=STEPS,
    older=STEPS,
    level="f8",  # a fading mean of the statistics
    settled="f8",  # periods that it rests on
    above=SIDE,  # of the level
    below=SIDE,
    stretch=OPEN_STRETCH,
    correlation="f8",  # of neighbours, within ended stretches
    pairs="f8",  # of neighbours that it rests on
    short_runs=RUNS,
    long_runs=RUNS,
    between_blocks="f8",  # the variance that history shows, while most samples are late
)


LONG_RUN_VARIANCE = record_of(
    allan_ratios=("f8", LEVELS),
    allan_counts=("f8", LEVELS),
    allan_peaks=("f8", LEVELS),
    noise=NOISE,
)


@inlined
def level_of(periods: int) -> int:
    level = 0
    while level < LEVELS - 1 and 2 << level <= periods:
        level += 1
    return level


@inlined
def _ratio(series: Record, level: int, a: Stats, b: Stats) -> float:
    """The ratio between two blocks, or −1 if they tell nothing of the noise."""
    if a.count == 0 or b.count == 0:
        return -1.0
    # The blocks' own variance keeps a spike, or an era of larger losses, from counting for much.
    variance = max(series["estimate"]["spread"] ** 2, merge(a, b).squares / (a.weight + b.weight))
    chance = a.weight_squares / (a.weight * a.weight) + b.weight_squares / (b.weight * b.weight)
    if not variance * chance > 0:
        return -1.0
    found, allan_ratios = (
        (a.mean - b.mean) ** 2 / (variance * chance),
        series["variance"]["allan_ratios"],
    )
    most = CHANGE * max(1.0, allan_ratios[level], allan_ratios[max(level - 1, 0)])
    if found <= most or (level <= 1 and series["variance"]["allan_counts"][0] < FIRST_FEW):
        return float(found)
    return float(most) if level == 0 else -1.0


@inlined
def note_ratio(series: Record, level: int, a: Stats, b: Stats) -> None:
    """Learn from two blocks that are about to merge."""
    found = _ratio(series, level, a, b)
    if found >= 0:
        count = series["variance"]["allan_counts"][level] = min(
            series["variance"]["allan_counts"][level] + 1, RATIOS_KEPT
        )
        series["variance"]["allan_ratios"][level] += (
            found - series["variance"]["allan_ratios"][level]
        ) / count
        faded = series["variance"]["allan_peaks"][level] * (1 - (count == RATIOS_KEPT) / count)
        series["variance"]["allan_peaks"][level] = max(faded, found)


@kernel
def largest_allan_ratio(series: Record, periods: int) -> float:
    """A cautious stand-in for `window_variance_ratio`, cheap enough for the split test."""
    largest = 1.0
    for level in range(min(level_of(periods) + 3, LEVELS)):
        if series["variance"]["allan_counts"][level] > 1:
            largest = max(largest, series["variance"]["allan_ratios"][level])
    return largest


@kernel
def _tally(
    series: Record, blocks: Records, summaries: Records, level: int, position: int
) -> tuple[float, float, int]:
    """The number and sum of a level's ratios, and the position to go on from for the next."""
    count = series["variance"]["allan_counts"][level]
    total, peak = (
        count * series["variance"]["allan_ratios"][level],
        series["variance"]["allan_peaks"][level],
    )
    # Blocks that have yet to merge are most of what a short history has to offer.
    while position > 0 and blocks[position]["periods"] < 2 << level:
        if blocks[position]["periods"] >= 1 << level:
            newer, older = blocks[position]["slot"], blocks[position - 1]["slot"]
            found = _ratio(series, level, load(summaries[newer]), load(summaries[older]))
            if found >= 0:
                count, total, peak = count + 1, total + found, max(peak, found)
        position -= 1
    # One change of level leaves one odd ratio at every level, where dependence raises them all.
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
    """Drift's part in the ratios of single periods, which grows fourfold with each level.

    Noise levels off as blocks lengthen, so what still climbs among the longest is drift.
    """
    drift, position = 0.0, len(blocks) - 1
    for level in range(level_of(max(periods // DRIFT_SHARE, DRIFT_PERIODS)), level_of(periods)):
        count, total, position = _tally(series, blocks, summaries, level, position)
        if count > 1:
            climb = total / count - PLATEAU * series["variance"]["allan_ratios"][level - 3]
            drift = max(drift, climb / (1 << 2 * level))
    return DRIFT_MARGIN * drift


@inlined
def window_variance_ratio(
    series: Record, blocks: Records, summaries: Records, window: int, periods: int
) -> float:
    """The variance of a window's mean, over what independent samples would give."""
    drift, first = _drift(series, blocks, summaries, periods), level_of(window)
    usual, growth, rising = 1.0, 1.0, True
    total, share, position = 0.0, 1.0, len(blocks) - 1
    for level in range(LEVELS):
        if growth == 1 and 1 << level > periods:  # no later level has a ratio to change it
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


@inlined
def is_warm(noise: Record) -> bool:
    return bool(noise["periods"] >= WARM_UP)


@inlined
def step_variance(noise: Record) -> float:
    """The variance of one sample, were the periods independent."""
    recent, older = noise["recent"], noise["older"]
    return float((recent["steps"] + older["steps"]) / max(recent["periods"] + older["periods"], 1))


@inlined
def within_variance(noise: Record) -> float:
    """The variance of one sample, were there no shocks."""
    recent, older = noise["recent"], noise["older"]
    return float((recent["within"] + older["within"]) / (recent["periods"] + older["periods"]))


@inlined
def squared_step(noise: Record, statistic: PeriodStatistic) -> float:
    """From the last statistic to this one, scaled to the variance of one sample."""
    step, size = statistic.value - noise["previous"], noise["previous_size"]
    if step * step < ROUNDING**2 * (statistic.value**2 + statistic.within):
        return 0.0  # or rounding would set the scale, and real steps be clipped to it
    return float(step * step * (size * statistic.size / (size + statistic.size)))


@inlined
def largest_step(noise: Record, variance: float) -> float:
    """A squared step beyond this is a jump. It can still add half to the total of all the others,
    or the variance of rare errors could never be learnt."""
    total = noise["recent"]["steps"] + noise["older"]["steps"]
    return float(max(JUMP * max(variance, noise["lately"]), total / 2))


@inlined
def _correlation(noise: Record) -> tuple[float, float]:
    """Of neighbours within stretches, the open one included, and how many pairs that rests on."""
    stretch = noise["stretch"]
    pairs = max(stretch["periods"] - 1, 0.0)
    own = 1 - stretch["steps"] / stretch["squares"] if stretch["squares"] > 0 else 0.0
    total = max(noise["pairs"] + pairs, 1.0)
    return noise["correlation"] + (own - noise["correlation"]) * (pairs / total), total


@inlined
def _autoregressive(correlation: float) -> float:
    """The long-run variance of an AR(1) series, as a multiple of its `step_variance`."""
    correlation = min(max(correlation, 0.0), MOST_CORRELATION)
    return (1 + correlation) / (1 - correlation) ** 2


@inlined
def step_variance_ratio(noise: Record, caution: float) -> float:
    """The long-run variance as a multiple of `step_variance`.

    With full caution it errs on the high side. With none it is only what has been proved.
    """
    correlation, pairs = _correlation(noise)
    hidden = HIDDEN_CORRELATION * max(correlation, 0.0) / min(noise["periods"], STRETCH)
    doubt = DOUBT * math.sqrt(max(1 - correlation * correlation, 0.0) / pairs)
    errors = MOST_DISCOUNT + caution * (LEAST_DISCOUNT - MOST_DISCOUNT)
    return max(
        _autoregressive(correlation - doubt + caution * (hidden + 2 * doubt)),
        slow_variance_ratio(noise["short_runs"], SHORT_RUN, errors),
        slow_variance_ratio(noise["long_runs"], LONG_RUN, errors),
    )


@kernel
def note_noise(noise: Record, statistic: PeriodStatistic) -> None:
    """Learn from a statistic, once it has been weighed."""
    recent, step, jumped = noise["recent"], 0.0, False
    if noise["periods"] > 0:
        step, variance = squared_step(noise, statistic), step_variance(noise)
        limit = largest_step(noise, variance)
        if noise["periods"] < WARM_UP / 2 or limit == 0:
            limit = math.inf
        jumped = step > limit
        if recent["periods"] >= STRETCH and recent["samples"] >= TALLY_SAMPLES:
            _set_tally(noise["older"], recent["periods"], recent["samples"], recent["steps"])
            noise["older"]["within"] = recent["within"]
            _set_tally(recent, 0.0, 0.0, 0.0)
        recent["periods"] += 1
        recent["steps"] += min(step, limit)
        recent["within"] += min(statistic.within, limit)
        noise["lately"] += (min(step, limit) - noise["lately"]) / min(noise["periods"], LATELY)
    recent["samples"] += statistic.size
    noise["periods"] += 1
    noise["usual_size"] += (statistic.size - noise["usual_size"]) / min(noise["periods"], LATELY)
    noise["previous"], noise["previous_size"], noise["jumped"] = (
        statistic.value,
        statistic.size,
        jumped,
    )
    if statistic.size >= 2:
        note_shock(noise, statistic, step_variance(noise))
    if jumped or noise["stretch"]["periods"] >= STRETCH:
        _end_stretch(noise)
    _extend(noise["stretch"], statistic, step)
    if extend_run(noise["short_runs"], SHORT_RUN, statistic, step):
        end_run(noise["short_runs"], 1.0)  # too short for any correlation to have run its course
    if extend_run(noise["long_runs"], LONG_RUN, statistic, step):
        end_run(noise["long_runs"], _autoregressive(_correlation(noise)[0]))


@kernel
def forget_change(noise: Record, direction: float) -> None:
    """Once a change is announced, it must not pass for noise when the way back is judged."""
    forget_side(noise, direction)
    break_runs(noise["short_runs"])
    break_runs(noise["long_runs"])
    _clear(noise["stretch"])


@inlined
def _set_tally(tally: Record, periods: float, samples: float, steps: float) -> None:
    tally["periods"], tally["samples"], tally["steps"] = periods, samples, steps
    tally["within"] = 0.0


@inlined
def _clear(stretch: Record) -> None:
    stretch["periods"] = stretch["squares"] = stretch["steps"] = 0.0


@inlined
def _extend(stretch: Record, statistic: PeriodStatistic, step: float) -> None:
    if stretch["periods"] == 0:
        stretch["size"], stretch["mean"] = statistic.size, statistic.value
    else:
        offset, share = (
            statistic.value - stretch["mean"],
            statistic.size / (stretch["size"] + statistic.size),
        )
        stretch["squares"] += offset * offset * (stretch["size"] * share)
        stretch["mean"] += offset * share
        stretch["size"] += statistic.size
        stretch["steps"] += step
    stretch["periods"] += 1


@inlined
def _end_stretch(noise: Record) -> None:
    stretch = noise["stretch"]
    noise["correlation"], pairs = _correlation(noise)
    noise["pairs"] = min(pairs, LONG_MEMORY * STRETCH)
    # What dwarfs a whole stretch was a spike too early to be clipped, or a scale that has passed.
    steps = stretch["periods"] - 1
    if steps == STRETCH - 1 and 0 < OUTLIVED * stretch["steps"] < step_variance(noise) * steps:
        _set_tally(noise["older"], 0.0, 0.0, 0.0)
        _set_tally(noise["recent"], steps, stretch["size"], stretch["steps"])
        noise["lately"] = stretch["steps"] / steps
    _clear(stretch)


@inlined
def extend_run(runs: Record, length: int, statistic: PeriodStatistic, step: float) -> bool:
    """Add a period and the squared step to it. Returns whether the run is full."""
    runs["periods"] += 1
    runs["size"] += statistic.size
    runs["total"] += statistic.size * statistic.value
    runs["steps"] += step
    return bool(runs["periods"] >= length)


@kernel
def end_run(runs: Record, explained: float) -> None:
    """Learn from the ratio to a full run. Correlation has `explained` a ratio of so much."""
    length, mean = runs["periods"], runs["total"] / runs["size"]
    variance = (runs["steps"] + runs["last_steps"]) / (2 * length)
    if runs["last_size"] > 0 and variance > 0:
        ratio = (mean - runs["last_mean"]) ** 2 / (1 / runs["size"] + 1 / runs["last_size"])
        _note_run_ratio(runs, ratio / variance * (1 - 1.5 / length))  # the variance is an estimate
    if runs["seen"] > 2:
        runs["error"], runs["explained"] = math.sqrt(2 / (runs["seen"] - 2)), explained
    runs["last_size"], runs["last_mean"], runs["last_steps"] = runs["size"], mean, runs["steps"]
    runs["periods"] = runs["size"] = runs["total"] = runs["steps"] = 0.0


@inlined
def break_runs(runs: Record) -> None:
    """Compare no later run with an earlier one."""
    runs["periods"] = runs["size"] = runs["total"] = runs["steps"] = runs["last_size"] = 0.0
    runs["allan_ratios"][0] = runs["allan_ratios"][1] = 0.0


@inlined
def slow_variance_ratio(runs: Record, length: int, errors: float) -> float:
    """The long-run variance over that of the steps, from the usual ratio less some errors."""
    usual: float = runs["usual"] / (1 + errors * runs["error"])
    if usual <= runs["explained"]:
        return usual
    # Noise that has grown with the length of a run is taken to go on growing.
    return usual * min(float(usual / runs["explained"]) ** 2, length / 2)


@inlined
def _note_run_ratio(runs: Record, ratio: float) -> None:
    # One change of level moves two ratios in a row, and so never both this and the last but one.
    # The first few are held tighter, or that change would be most of their mean.
    limit = min(runs["seen"], LARGEST_RUN_RATIO) * max(runs["allan_ratios"][1], runs["usual"], 1.0)
    runs["allan_ratios"][1], runs["allan_ratios"][0] = runs["allan_ratios"][0], ratio
    runs["seen"] = min(runs["seen"] + 1, LONG_MEMORY + 2)
    if runs["seen"] > 2:
        runs["usual"] += (min(ratio, limit) - runs["usual"]) / (runs["seen"] - 2)


@kernel
def note_shock(noise: Record, statistic: PeriodStatistic, variance: float) -> None:
    """Squares are kept as multiples of the steps' `variance`, so that no scale outweighs others."""
    offset, settled = statistic.value - noise["level"], noise["settled"]
    if settled > 0 and variance > 0:
        side = noise["above"] if offset > 0 else noise["below"]
        square = offset * offset * statistic.size * settled / (settled + 1)
        side["periods"] = min(side["periods"] + 1, SIDE_MEMORY)
        side["squares"] += (min(square / variance, JUMP) - side["squares"]) / side["periods"]
        side["within"] += (min(statistic.within / variance, JUMP) - side["within"]) / side[
            "periods"
        ]
    noise["settled"] = 1 if noise["jumped"] else min(settled + 1, LEVEL_MEMORY)
    noise["level"] += offset / noise["settled"]


@inlined
def _shock_share(squares: float, within: float, slack: float, periods: float) -> float:
    return 1 - within * (1 + slack / math.sqrt(periods)) / squares if squares > 0 else 1.0


@inlined
def caution_of(noise: Record, direction: float) -> float:
    """From 0, if no shocks are seen, to 1, if they are plain or the periods cannot show them."""
    side = noise["below"] if direction > 0 else noise["above"]
    if side["within"] == 0 or noise["periods"] < TRUSTED_AFTER:
        return 1.0
    recent, older = noise["recent"], noise["older"]
    steps, within = recent["steps"] + older["steps"], recent["within"] + older["within"]
    share = max(
        _shock_share(side["squares"], side["within"], SIDE_SLACK, side["periods"]),
        _shock_share(steps, within, STEP_SLACK, recent["periods"] + older["periods"]),
    )
    return min(max(share / FULL_CAUTION, 0.0), 1.0)


@inlined
def forget_side(noise: Record, direction: float) -> None:
    """Start the level afresh, and give the side that it moved to the other's record."""
    moved = noise["above"] if direction > 0 else noise["below"]
    other = noise["below"] if direction > 0 else noise["above"]
    moved["periods"], moved["squares"] = other["periods"], other["squares"]
    moved["within"], noise["settled"] = other["within"], 0.0
