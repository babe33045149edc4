"""The state of a monitor, as plain arrays of records.

A *series* is one model's losses, or one pair's per-sample differences. A *block* is one or more
adjacent periods, with a summary of every series.
"""

import dataclasses
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .jit import inlined

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any

PROMOTION, REPLACEMENT, EXCEEDED, RECOVERED = range(4)
# How much of a series' estimate is up to date: nothing, its value, all but its interval, or all.
STALE, VALUED, DESCRIBED, BOUNDED = range(4)

NO_TIME = -(2**63)  # numpy's NaT
UNLIMITED = 2**62
LARGEST_LOSS = 1e100  # weighted sums of squares of anything larger could overflow
SMALLEST_WEIGHT, LARGEST_WEIGHT = 1e-100, 1e50
# Differences below this share of the noise are rounding. Calling them ties keeps windows and `best`
# from depending on the order in which sums were taken.
ROUNDING = 1e-12
STAGE_ROWS = 256
BETS = 8  # sizes of change that each detector looks for
SCALES = 24  # time scales with a track record
MOST_WINDOWS = 128  # more blocks than a coarsened history can come to hold
RULE_OPTIONS = 4


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()))


STATS = _record(
    count="f8", weight="f8", weight_squares="f8", mean="f8", squares="f8", low="f8", high="f8"
)

ESTIMATE = _record(
    value="f8",
    window="i8",
    samples="i8",
    bias="f8",
    noise="f8",
    low="f8",
    high="f8",
    centre="f8",  # the plain mean of the window
    spread="f8",  # standard deviation of one sample
    size="f8",  # effective number of samples
)

HEADER = _record(
    # Settings.
    rule="i8",  # its place in `rules.RULES`
    options=("f8", RULE_OPTIONS),
    coarsened="i8",  # whether the rule lets old periods merge
    sees_closes="i8",  # whether it has an `at_close`
    limit="i8",  # periods that the rule may look back
    timed="i8",  # whether rows come with the keys of their periods
    period_size="i8",  # 0 unless periods are counted
    sign="f8",  # −1 where higher is better
    margin="f8",
    tolerance="f8",  # NaN for none
    # As of the last close.
    periods="i8",
    samples="i8",
    last_time="i8",
    best="i8",
    champion="i8",
    matches="i8",
    decided="i8",  # whether `best` and the bracket are up to date
    # Since the last close.
    open_key="i8",  # keys number the periods in time order; smaller ones are late
    open_rows="i8",
    late_rows="i8",
    late_periods="i8",
    newest_time="i8",
    stage_key="i8",
    staged="i8",
    irregular="i8",  # whether any staged row has a weight or a hole
    # Filled lengths of other arrays.
    blocks="i8",
    events="i8",
    traced="i8",
)

MODEL = _record(
    unscored="i8",
    failed="i8",
    new_unscored="i8",
    new_failed="i8",
    reach="i8",  # the newest key that it has been scored in, counted from before the first
    noted_reach="i8",  # that, at the last close
    scored_periods="i8",
    missed_periods="i8",  # since it was last scored
    spacing="f8",  # usual number of periods from one score to the next
    silent="i8",
    exceeding="i8",
    challenge=("f8", BETS),  # evidence that it beats the champion
    crossing=("f8", BETS),  # evidence that it has crossed the tolerance
)

NOISE = _record(periods="f8", samples="f8", between="f8", within="f8", within_count="f8")

SERIES = _record(
    open=STATS,
    late=STATS,
    news=STATS,  # everything that the last close brought, late or not
    previous_mean="f8",
    previous_size="f8",
    recent_noise=NOISE,
    older_noise=NOISE,
    estimate=ESTIMATE,
    freshness="i8",
    # The default rule's track record.
    scales="i8",
    seen_weight="f8",
    seen_weight_squares="f8",
    trust=("f8", SCALES),
    forecasts=("f8", SCALES),  # less the estimate's value
)

BLOCK = _record(slot="i8", periods="i8", first_key="i8", last_key="i8")
MATCH = _record(round="i8", first="i8", second="i8", winner="i8")
EVENT = _record(kind="i8", model="i8", previous="i8", evidence="f8")
POINT = _record(
    value="f8",
    window="i8",
    low="f8",
    high="f8",
    mean="f8",
    weight="f8",
    best="i8",
    champion="i8",
    time="i8",
)
CANDIDATE = _record(window="i8", mean="f8", bias="f8", noise="f8", weight="f8")
OUTLINE = _record(
    blocks="i8",
    # By block, newest first.
    slot=("u8", MOST_WINDOWS),
    periods=("i8", MOST_WINDOWS),  # from the last close to its far edge
    age=("f8", MOST_WINDOWS),
    window=("u8", MOST_WINDOWS),  # the longest that goes no further back, in the series at hand
    # By scale.
    reach=("u8", SCALES),  # the oldest block that is younger than the scale
)
WINDOW = _record(
    periods="i8",
    range="f8",
    count="f8",
    weight="f8",
    weight_squares="f8",
    total="f8",
    squares="f8",
    aged_weight="f8",
    aged_total="f8",
    doubt="f8",  # about everything older
    share="f8",  # of the blend, through the fading means that end here
)


@dataclasses.dataclass(slots=True)
class State:
    """Never assign an array, since `pin` points to it; `dataclasses.replace` makes a new state."""

    header: Records  # one HEADER
    models: Records  # a MODEL each
    series: Records  # a SERIES each, placed by `series_index`
    blocks: Records  # BLOCKs, oldest first; the unused tail lists the free slots
    summaries: Records  # STATS, slots by series
    stage: Floats  # rows not yet summarised: (losses, weights) by models by STAGE_ROWS
    incoming: Records  # STATS by series, on their way from the stage to a period
    outline: Records  # one OUTLINE of the blocks, for the default rule
    windows: Records  # WINDOWs of the series that the default rule is working on
    seeds: Integers
    bracket: Records  # MATCHes in order of play
    events: Records  # EVENTs that Python has yet to collect
    trace: Records  # POINTs that Python has yet to collect, periods by models
    curve: Records  # CANDIDATEs behind the last estimate made; empty unless asked for
    pin: Any = dataclasses.field(default=None, init=False)  # what kernels take in its place

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return _arrays_of(self)


ARRAYS = tuple(field.name for field in dataclasses.fields(State) if field.init)
_arrays_of = operator.attrgetter(*ARRAYS)


def _zeros(length: int, record: np.dtype[Any]) -> Records:
    """As `np.zeros`, which is several times slower for records of many fields."""
    return np.ndarray(length, record, bytearray(length * record.itemsize))


def blank_state(models: int, slots: int) -> State:
    series = models * (models + 1) // 2
    blocks = np.zeros(slots, BLOCK)
    blocks["slot"] = np.arange(slots)
    return State(
        header=_zeros(1, HEADER),
        models=_zeros(models, MODEL),
        series=_zeros(series, SERIES),
        blocks=blocks,
        summaries=np.zeros((slots, series), STATS),
        stage=np.zeros((2, models + 1, STAGE_ROWS)),
        incoming=np.zeros(series, STATS),
        outline=_zeros(1, OUTLINE),
        windows=_zeros(MOST_WINDOWS, WINDOW),
        seeds=np.zeros(models, np.int64),
        bracket=np.zeros(models, MATCH),
        events=np.zeros(models + 1, EVENT),
        trace=np.zeros((0, models), POINT),
        curve=np.zeros(0, CANDIDATE),
    )


@inlined
def series_index(first: int, second: int) -> int:
    """Where a pair's series is. It holds the earlier-listed model minus the later one.

    A model's own series is that of the model paired with itself.
    """
    later = max(first, second)
    return later * (later + 1) // 2 + min(first, second)
