"""The series that a monitor tracks, and how two models that share no samples are compared.

A comparison is of two models, or of one model with nothing. Two models are compared on the samples
that both scored. Where they take turns, as under split traffic, a *stretch* stands in for a sample:
a run of one model's samples and the run of the other's that follows it. Whatever moves both
models, or their shares of the traffic, has had no time to do so within one stretch.

Among many models, the default rule keeps only the pairs with a few *references*. Each model has a
*place*, and the references have the first ones. Among few, all are references, in their own order.
"""

import functools

import numpy as np

from .jit import inlined, kernel
from .layout import STATS, Floats, Integers, Record, Records, blank_records, record_of
from .stats import Stats, load, merge, merge_into, nothing, one_sample, store

# So many samples after the last shared one, two models have stopped sharing. As many are a run
# long enough to end at a close, and are the most that a run counts for after one.
LONG_RUN = 32
ENOUGH_SHARED = 0.25  # of the less scored model's samples, for the others to be left out

MOST_ALL_PAIRS, REFERENCES = 24, 12  # models

PAIRING = record_of(
    sharing="i8",  # samples to go until the two have stopped sharing
    first=STATS,  # each model's run in the open stretch
    second=STATS,
    opener="i8",  # 0 if the first model's run began it, else 1
    stretches="f8",
    size="f8",  # the mean weight of a stretch, were its samples' weights 1
)

COMPARISON = record_of(
    first="i8",  # the earlier-listed model
    second="i8",  # the one that is subtracted; for a model's own losses, `first` again
    of_first="i8",  # their own series
    of_second="i8",
    pairing=PAIRING,
)


def series_pairs(models: int) -> tuple[Integers, Integers]:
    """The earlier and the later model of every series, where all pairs are kept."""
    later, earlier = np.tril_indices(models)
    return earlier, later


def references_among(models: int, *, pooled: bool) -> int:
    return REFERENCES if pooled and models > MOST_ALL_PAIRS else models


def series_count(models: int, references: int) -> int:
    return references * (references + 1) // 2 + (models - references) * (references + 1)


def comparisons_of(order: Integers, references: int) -> Records:
    """For models in the order of their places. Each one's pairs come before its own series."""
    lengths = np.minimum(np.arange(len(order)), references) + 1
    own = lengths.cumsum() - 1
    later = np.repeat(np.arange(len(order)), lengths)
    earlier = np.arange(len(later)) - (own + 1 - lengths)[later]
    earlier[own] = later[own]
    swapped = order[earlier] > order[later]
    comparisons = blank_records(len(later), COMPARISON)
    for side, places in (("first", (later, earlier)), ("second", (earlier, later))):
        place = np.where(swapped, *places)
        comparisons[side], comparisons[f"of_{side}"] = order[place], own[place]
    return comparisons


@functools.lru_cache(maxsize=8)
def _blank_comparisons(models: int, references: int) -> bytes:
    return comparisons_of(np.arange(models), references).tobytes()


def blank_comparisons(models: int, references: int) -> Records:
    return np.frombuffer(bytearray(_blank_comparisons(models, references)), COMPARISON)


@inlined
def index_at(earlier: int, later: int, references: int) -> int:
    """Where the series of two places is, or −1 if it is not kept."""
    if later < references:
        return later * (later + 1) // 2 + earlier
    start = references * (references + 1) // 2 + (later - references) * (references + 1)
    if earlier == later:
        return start + references
    return start + earlier if earlier < references else -1


@inlined
def is_gap(comparison: Record) -> bool:
    return bool(comparison["first"] != comparison["second"])


@inlined
def is_split(pairing: Record) -> bool:
    """Whether the two are now compared by stretches."""
    return bool(pairing["sharing"] == 0 and pairing["stretches"] > 0)


@inlined
def note_shared(pairing: Record) -> None:
    pairing["sharing"] = LONG_RUN
    pairing["first"]["count"] = pairing["second"]["count"] = 0


@kernel
def add_stretch(pairing: Record, first: Stats, second: Stats, out: Record) -> None:
    """Add the difference of two runs to a summary, weighted by its precision."""
    if first.count == 0 or second.count == 0 or pairing["sharing"]:
        return
    size = first.count * second.count / (first.count + second.count)
    pairing["stretches"] += 1
    pairing["size"] += (size - pairing["size"]) / min(pairing["stretches"], LONG_RUN)
    # Two long runs are likely to straddle a change of shares, so none weighs more than is usual.
    weight = first.weight * (second.weight / (first.weight + second.weight))
    merge_into(out, one_sample(first.mean - second.mean, weight * min(pairing["size"] / size, 1.0)))


@kernel
def add_stretches(comparison: Record, stage: Floats, rows: int, late: bool, out: Record) -> None:
    """Add those that staged rows complete. Late rows make stretches among themselves."""
    pairing, a, b = comparison["pairing"], comparison["first"], comparison["second"]
    first = nothing() if late else load(pairing["first"])
    second = nothing() if late else load(pairing["second"])
    opener = pairing["opener"]
    for row in range(rows):
        if stage[1, a, row] > 0 and stage[1, b, row] > 0:
            pairing["sharing"], first, second = LONG_RUN, nothing(), nothing()
        elif stage[1, a, row] > 0 or stage[1, b, row] > 0:
            side = int(stage[1, b, row] > 0)
            pairing["sharing"] = max(pairing["sharing"] - 1, 0)
            if side == opener and first.count and second.count:
                add_stretch(pairing, first, second, out)
                first = second = nothing()
            opener = side if first.count + second.count == 0 else opener
            if side:
                second = merge(second, one_sample(stage[0, b, row], stage[1, b, row]))
            else:
                first = merge(first, one_sample(stage[0, a, row], stage[1, a, row]))
    if late:
        add_stretch(pairing, first, second, out)
    else:
        store(pairing["first"], first)
        store(pairing["second"], second)
        pairing["opener"] = opener


@inlined
def add_runs(pairing: Record, first: Stats, second: Stats, out: Record) -> None:
    """As `add_stretches`, for samples that come summarised."""
    pairing["sharing"] = max(pairing["sharing"] - int(first.count + second.count), 0)
    first, second = merge(load(pairing["first"]), first), merge(load(pairing["second"]), second)
    if first.count and second.count:
        add_stretch(pairing, first, second, out)
        first = second = nothing()
    store(pairing["first"], first)
    store(pairing["second"], second)
    pairing["opener"] = second.count > 0


@inlined
def close_stretch(pairing: Record, out: Record) -> None:
    """At a close, end a stretch that has enough of both. What waits counts for less from now on."""
    first, second = load(pairing["first"]), load(pairing["second"])
    if first.count + second.count <= LONG_RUN:
        return
    if (first.count if pairing["opener"] else second.count) >= LONG_RUN:
        add_stretch(pairing, first, second, out)
        first = second = nothing()
    store(pairing["first"], _shortened(first))
    store(pairing["second"], _shortened(second))


@inlined
def _shortened(run: Stats) -> Stats:
    if run.count <= LONG_RUN:
        return run
    return Stats(float(LONG_RUN), run.weight * (LONG_RUN / run.count), *run[2:])
