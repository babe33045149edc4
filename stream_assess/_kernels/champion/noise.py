"""How far a series' clues stray by chance, in one period and in the long run.

Everything is learnt from the steps between periods and from short stretches of them, never from
distances to a long mean, so that a real change counts for little as noise.
"""

import math

from ..jit import inlined, kernel
from ..layout import ROUNDING, Record
from .clues import Clue
from .runs import LONG_MEMORY, break_runs, end_run, extend_run, slow_persistence
from .shocks import JUMP, forget_side, note_shock

WARM_UP = 10  # periods, before which the noise is not known
STRETCH = 32  # periods
TALLY_SAMPLES = 600  # steps are averaged over one to two tallies of this many, or of a stretch
LATELY = 8  # periods, for what must follow a change of scale at once
OUTLIVED = 1e4  # times the squared steps of a whole stretch: a hundred standard deviations
SHORT_RUN, LONG_RUN = 8, 32  # periods
HIDDEN_CORRELATION = 6.0  # n periods about their own mean hide about this share of it, over n
DOUBT = 1.5  # standard errors, added to the correlation with full caution and taken off with none
LEAST_DISCOUNT, MOST_DISCOUNT = 0.5, 4.0  # standard errors taken off the swings, likewise
MOST_CORRELATION = 0.98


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
def squared_step(noise: Record, clue: Clue) -> float:
    """From the last clue to this one, scaled to the variance of one sample."""
    step, size = clue.value - noise["previous"], noise["previous_size"]
    if step * step < ROUNDING**2 * (clue.value**2 + clue.within):
        return 0.0  # or rounding would set the scale, and real steps be clipped to it
    return float(step * step * (size * clue.size / (size + clue.size)))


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
def persistence(noise: Record, caution: float) -> float:
    """The long-run variance as a multiple of `step_variance`.

    With full caution it errs on the high side. With none it is only what has been proved.
    """
    correlation, pairs = _correlation(noise)
    hidden = HIDDEN_CORRELATION * max(correlation, 0.0) / min(noise["periods"], STRETCH)
    doubt = DOUBT * math.sqrt(max(1 - correlation * correlation, 0.0) / pairs)
    errors = MOST_DISCOUNT + caution * (LEAST_DISCOUNT - MOST_DISCOUNT)
    return max(
        _autoregressive(correlation - doubt + caution * (hidden + 2 * doubt)),
        slow_persistence(noise["short_runs"], SHORT_RUN, errors),
        slow_persistence(noise["long_runs"], LONG_RUN, errors),
    )


@kernel
def note_noise(noise: Record, clue: Clue) -> None:
    """Learn from a clue, once it has been weighed."""
    recent, step, jumped = noise["recent"], 0.0, False
    if noise["periods"] > 0:
        step, variance = squared_step(noise, clue), step_variance(noise)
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
        recent["within"] += min(clue.within, limit)
        noise["lately"] += (min(step, limit) - noise["lately"]) / min(noise["periods"], LATELY)
    recent["samples"] += clue.size
    noise["periods"] += 1
    noise["usual_size"] += (clue.size - noise["usual_size"]) / min(noise["periods"], LATELY)
    noise["previous"], noise["previous_size"], noise["jumped"] = clue.value, clue.size, jumped
    if clue.size >= 2:
        note_shock(noise, clue, step_variance(noise))
    if jumped or noise["stretch"]["periods"] >= STRETCH:
        _end_stretch(noise)
    _extend(noise["stretch"], clue, step)
    if extend_run(noise["short_runs"], SHORT_RUN, clue, step):
        end_run(noise["short_runs"], 1.0)  # too short for any correlation to have run its course
    if extend_run(noise["long_runs"], LONG_RUN, clue, step):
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
def _extend(stretch: Record, clue: Clue, step: float) -> None:
    if stretch["periods"] == 0:
        stretch["size"], stretch["mean"] = clue.size, clue.value
    else:
        offset, share = clue.value - stretch["mean"], clue.size / (stretch["size"] + clue.size)
        stretch["squares"] += offset * offset * (stretch["size"] * share)
        stretch["mean"] += offset * share
        stretch["size"] += clue.size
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
