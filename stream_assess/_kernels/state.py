"""The state of a monitor, as plain arrays of records.

A *series* is one model's losses, or one pair's per-sample differences. A *block* is one or more
adjacent periods, with a summary of every series.
"""

import dataclasses
import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .comparisons import blank_comparisons, index_at
from .jit import inlined
from .layout import (
    STAGE_ROWS,
    STATS,
    Floats,
    Integers,
    Record,
    Records,
    blank_records,
    record_of,
)
from .long_run_variance import LONG_RUN_VARIANCE
from .promotion_test import PROMOTION_TEST

PROMOTION, REPLACEMENT, EXCEEDED, RECOVERED, BARRED = range(5)
UNSETTLED = -1  # in place of an announced champion, while that merely follows the best
# How much of a series' estimate is up to date: nothing, its value, all but its interval, or all.
STALE, VALUED, DESCRIBED, BOUNDED = range(4)

# What Python must do before the kernels can go on.
PUT_BACK, TRANSLATE, REVIEW, MAKE_ROOM, PAUSE, REFER = range(1, 7)

SCALES = 24  # time scales with a track record
KEPT = 4  # sets of old forecasts, for a horizon over 1
MOST_WINDOWS = 128  # more blocks than a coarsened history can come to hold
RULE_OPTIONS = 4
BUCKETS = 256  # that units are hashed into
OFFSETS = 18  # experts on how a segment differs from the whole


ESTIMATE = record_of(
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

EXTENT = record_of(count="f8", low="f8", high="f8")  # of all history
SPIKES = record_of(
    size="f8",  # of those that have been seen to recur
    calm="f8",  # the most samples that they have come back after
)

HEADER = record_of(
    # Settings.
    rule="i8",  # its place in `rules.RULES`
    options=("f8", RULE_OPTIONS),
    coarsened="i8",  # whether the rule lets old periods merge
    sees_closes="i8",  # whether it has an `at_close`
    pooled="i8",  # whether its estimates are pooled
    limit="i8",  # periods that the rule may look back
    exhaustive="i8",  # whether all history counts alike, whatever its order
    timed="i8",  # whether rows come with the keys of their periods
    period_size="i8",  # 0 unless periods are counted
    sign="f8",  # −1 where higher is better
    margin="f8",
    tolerance="f8",  # NaN for none
    least="f8",  # the range of a metric that is not a mean
    most="f8",
    root="i8",  # whether the series are of the metric's square
    mean_error="i8",  # whether they are of the samples' errors, whose mean the metric is
    overlap="i8",  # periods whose forecasts are of the same dates; 0 if that is not known
    led="i8",  # whether it follows another engine, whose watermark stands for both
    labelled="i8",  # whether a label follows the models' values in a row; a unit's bucket is next
    measure="i8",  # which of the further measures after that it tracks, from 1; or 0
    limited="i8",  # whether any follower has a limit
    limit_bit="i8",  # in a follower that has one, for its leader's `breaks`
    borrows="i8",  # whether it is a segment that starts from the whole's answer
    dense_periods="i8",  # before the history may skip any
    most_stride="i8",
    horizon="i8",  # may change at any close, if a ledger measures it
    # As of the last close.
    periods="i8",
    samples="i8",
    last_time="i8",
    best="i8",
    leader="i8",  # the best at a close; a segment's may change with the whole's in between
    best_since="i8",  # `periods` when that took the lead; 0 before then, and −1 if not known
    best_since_time="i8",
    champion="i8",
    incumbent="i8",  # whether the champion is deployed
    announced="i8",  # the champion as far as events have told
    kept_at=("i8", KEPT),  # `periods` when each set of forecasts was kept; 0 if none was
    told_barred="i8",  # whether the champion was barred at the last close, which an event has told
    units_read="i8",  # `samples` when their buckets were last read
    references="i8",  # how many models have a series with every other
    referred_at="i8",  # `periods` when they were last chosen
    stride="i8",  # periods from one row of the history to the next
    misdated="i8",  # samples that are set aside
    least_range="f8",  # of the models whose losses vary, leaving out forgotten spikes
    matches="i8",
    decided="i8",  # whether `best` and the bracket are up to date
    # For borrowing.
    segments="i8",  # of the whole, that have had a close
    decisions="i8",  # how many the whole has made; in a segment, at its own last one
    offset_weights=("f8", OFFSETS),
    offset_gains=("f8", OFFSETS),  # in all segments, since the whole's last close
    offset_scratch=("f8", OFFSETS),
    foretold_at="i8",  # the whole's `periods` when the offsets' forecasts were kept
    borrowed="f8",
    departed="i8",  # whether a segment has a champion of its own
    # Since the last close.
    open_key="i8",  # keys number the periods in time order; smaller ones are late
    open_rows="i8",
    late_rows="i8",
    late_periods="i8",
    newest_time="i8",
    opening_time="i8",  # of the newest period's first row
    longest_gap="i8",  # in keys, from one period to the next
    streak="i8",  # moves forward in a row, of late rows or else of counted periods; below 0 if back
    late_majority="i8",  # late rows less the others, since the newest period opened
    watermark_key="i8",  # the furthest that late rows have got
    watermark_from="i8",  # where they set out from
    watermark_steps="i8",  # and in how many steps
    watermark_time="i8",  # the newest time outside the open period
    ledger_watermark="i8",  # that a ledger's predictions have reached
    errand="i8",
    paused="i8",  # whether the close that is due has waited for segments and followers
    turn="i8",
    due_key="i8",  # of the first period that Python has set aside
    translated="i8",  # whether it has turned the staged predictions into values
    reviewing="i8",  # whether a close waits half done for its review
    stage_key="i8",
    staged="i8",
    irregular="i8",  # whether any staged row has a weight or a hole
    brief="i8",  # whether the trace leaves out the estimates, which cost as much as a close
    # Filled lengths of other arrays.
    blocks="i8",
    events="i8",
    traced="i8",
    recorded="i8",
    values="i8",  # that a quantile keeps under an exact rule
    shown_values="i8",
)

OFFSET = record_of(
    own="f8",  # fading sums of a model's losses in a segment
    lent="f8",  # and of its values in the whole at the time
    totals=("f8", 4),  # of the residuals, by fade
    weights=("f8", 4),
    values=("f8", OFFSETS),  # by expert
    forecasts=("f8", OFFSETS),  # older values, that wait to be scored
    foretold="i8",
)

MODEL = record_of(
    rank="i8",  # among models that tie exactly
    unscored="i8",
    failed="i8",
    new_unscored="i8",
    new_failed="i8",
    reach="i8",  # the newest key that it has been scored in, counted from before the first
    noted_reach="i8",  # that, at the last close
    scored_periods="i8",
    missed_periods="i8",  # since it was last scored
    missed_samples="i8",
    attended_samples="i8",  # of the periods that it was scored in
    longest_absence="i8",  # in samples, of those that it has come back from
    stale="i8",
    silent="i8",
    failing="i8",
    breaks="i8",  # a bit for each limit that it clearly breaks
    strains="i8",  # and for each that its value is beyond
    clean="f8",  # samples scored since its last failure
    longest_clean="f8",  # of the runs that its failures have come back after
    recent_scored="f8",  # fading counts of samples
    recent_unscored="f8",
    recent_failed="f8",
    recent_absent="f8",  # from before it joined
    value="f8",  # pooled
    answer="f8",  # in a segment that borrows
    offset=OFFSET,
    exceeding="i8",
    challenge=PROMOTION_TEST,  # of whether it beats the champion
    crossing=PROMOTION_TEST,  # of whether it has crossed the tolerance
)

MEASURE = record_of(
    value="f8",  # the metric under the rule's weights; NaN if undefined
    window="i8",  # the median of those weights' windows
    samples="i8",
    seen="f8",  # the rule's estimate at the last review
    leeway="f8",  # how far that may move before the next
    reviewed="i8",  # `samples` then
    due="i8",  # and when the next is due at the latest
    slack="f8",  # the least that an interval reaches to each side
    wait="f8",  # the samples that it takes to gather enough positives, say
    low_support="i8",
    forfeit="i8",  # whether it has long dodged the metric, and so cannot stay champion
)

SERIES = record_of(
    open=STATS,
    late=STATS,
    news=STATS,  # everything that the last close brought, late or not
    standing=STATS,  # since the last promotion, where there is no incumbent
    variance=LONG_RUN_VARIANCE,
    estimate=ESTIMATE,
    freshness="i8",
    # The default rule's track record.
    scales="i8",
    seen_weight="f8",  # these are of all history but forgotten spikes
    seen_weight_squares="f8",
    seen_mean="f8",
    seen_range="f8",
    seen_variance="f8",
    expert_weights=("f8", SCALES),
    forecasts=("f8", SCALES),  # less the estimate's value
    spikes=SPIKES,
    # For pooling.
    extent=EXTENT,
    mean_variance="f8",  # infinite if the series has no say
)

CLUSTERS = record_of(
    origin="f8",
    weights=("f8", BUCKETS),
    totals=("f8", BUCKETS),  # of the weighted residuals
    squares="f8",  # the sums of each one's square, and of each one times its weight
    weighted="f8",
    weight_squares="f8",
    strays="i8",  # the last bucket that was given to a sample with no unit
    recent=("f8", (3, BUCKETS)),  # weights that fade, at three paces
    # As of a close. `Shared` says what the first three are, here for a variance of 1.
    lasting="f8",
    peak="f8",
    mass="f8",
    collision="f8",  # the chance that two samples are of one unit
    cancelled="f8",  # for a pair, the share of its two models' variance that their gap is spared
)

FORECASTS = record_of(value="f8", scales="i8", forecasts=("f8", SCALES))

BLOCK = record_of(slot="i8", periods="i8", first_key="i8", last_key="i8")
SEAT = record_of(pin="i8", open="i8")  # where a state is, and whether it has rows to show
MATCH = record_of(round="i8", first="i8", second="i8", winner="i8")
EVENT = record_of(kind="i8", model="i8", previous="i8", evidence="f8")
POINT = record_of(
    value="f8",
    window="i8",
    low="f8",
    high="f8",
    mean="f8",
    weight="f8",
    best="i8",
    champion="i8",
    time="i8",
    period="i8",
)
CANDIDATE = record_of(window="i8", mean="f8", bias="f8", noise="f8", weight="f8")
OUTLINE = record_of(
    blocks="i8",
    fading="i8",  # how many scales have fading means, in the series at hand
    # By block, newest first.
    slot=("u8", MOST_WINDOWS),
    periods=("i8", MOST_WINDOWS),  # from the last close to its far edge
    age=("f8", MOST_WINDOWS),
    window=("u8", MOST_WINDOWS),  # the longest that goes no further back, in the series at hand
    # By scale.
    reach=("u8", SCALES),  # the oldest block that is younger than the scale
)
WINDOW = record_of(
    periods="i8",
    range="f8",
    count="f8",
    weight="f8",
    weight_squares="f8",
    total="f8",
    squares="f8",
    aged_weight="f8",
    aged_total="f8",
    changepoint="f8",  # the probability that the regime begins with it
    share="f8",  # of the blend, through the fading means that end here
)


@dataclasses.dataclass(slots=True)
class State:
    """Never assign an array, since `pin` points to it; `dataclasses.replace` makes a new state."""

    header: Records  # one HEADER
    models: Records  # a MODEL each
    measures: Records  # a MEASURE each, if a metric is tracked; otherwise empty
    places: Integers  # of each model
    comparisons: Records  # a COMPARISON for each series
    series: Records  # a SERIES each
    blocks: Records  # BLOCKs, oldest first; the unused tail lists the free slots
    summaries: Records  # STATS, slots by series
    stage: Floats  # rows not yet summarised: (losses, weights) by models by STAGE_ROWS.
    # Its last line has losses of 0, and in place of weights the buckets of the rows' units.
    labels: Floats  # of those rows, which hold predictions if a metric is tracked
    incoming: Records  # STATS by series, on their way from the stage to a period
    outline: Records  # one OUTLINE of the blocks, for the default rule
    windows: Records  # WINDOWs of the series that the default rule is working on
    kept: Records  # old FORECASTS, sets by series; empty until the horizon is over 1
    network: Floats  # pooling's workspace: (weights, pulls) by nodes by those they lead to
    seeds: Integers
    bracket: Records  # MATCHes in order of play
    events: Records  # EVENTs that Python has yet to collect
    trace: Records  # POINTs that Python has yet to collect, periods by models
    history: Records  # POINTs that are kept, rows by models; empty if none are
    curve: Records  # CANDIDATEs behind the last estimate made; empty unless asked for
    clusters: Records  # CLUSTERS by series; empty until a sample has a unit
    leading: Records  # in a follower with a limit, its leader's `models`
    seats: Records  # the whole's SEAT and then each segment's, shared by all; or none
    pin: Any = dataclasses.field(default=None, init=False)  # what kernels take in its place

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return _reader_of(type(self))(self)  # type: ignore[no-any-return]


def array_names(kind: type[State]) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind) if field.init)


_reader_of: Any = functools.cache(lambda kind: operator.attrgetter(*array_names(kind)))
_NOTHING_KEPT, _NO_TRACE = np.zeros((0, 0), FORECASTS), np.zeros((0, 0), POINT)
_NO_CURVE, NO_MEASURES, _NO_LABELS = np.zeros(0, CANDIDATE), np.zeros(0, MEASURE), np.zeros(0)
NO_SEATS, NO_CLUSTERS, _NO_MODELS = np.zeros(0, SEAT), np.zeros(0, CLUSTERS), np.zeros(0, MODEL)


def blank_state(models: int, slots: int, references: int) -> State:
    """With no references it has no series at all, as for a blend."""
    comparisons = blank_comparisons(models if references else 0, references)
    series, blocks, header = len(comparisons), np.zeros(slots, BLOCK), blank_records(1, HEADER)
    blocks["slot"], header["references"] = np.arange(slots), references
    return State(
        header=header,
        models=blank_records(models, MODEL),
        measures=NO_MEASURES,
        places=np.arange(models),
        comparisons=comparisons,
        series=blank_records(series, SERIES),
        blocks=blocks,
        summaries=np.zeros((slots, series), STATS),
        stage=np.zeros((2, models + 1, STAGE_ROWS)),
        labels=_NO_LABELS,
        incoming=np.zeros(series, STATS),
        outline=blank_records(1, OUTLINE),
        windows=blank_records(MOST_WINDOWS, WINDOW),
        kept=_NOTHING_KEPT,
        network=np.zeros((2, models + 1, references + 2)),
        seeds=np.zeros(models, np.int64),
        bracket=np.zeros(models, MATCH),
        events=np.zeros(models + 2, EVENT),
        trace=_NO_TRACE,
        history=_NO_TRACE,
        curve=_NO_CURVE,
        clusters=NO_CLUSTERS,
        leading=_NO_MODELS,
        seats=NO_SEATS,
    )


def keeping_forecasts(state: State) -> State:
    """The same state with room for old forecasts, of which it has none yet."""
    return dataclasses.replace(state, kept=np.zeros((KEPT, len(state.series)), FORECASTS))


def with_clusters(state: State) -> State:
    return dataclasses.replace(state, clusters=np.zeros(len(state.series), CLUSTERS))


def with_measures(state: State) -> State:
    """The same state with room for a metric, which is undefined so far."""
    measures = np.zeros(len(state.models), MEASURE)
    measures["value"] = np.nan
    return dataclasses.replace(state, measures=measures, labels=np.zeros(STAGE_ROWS))


@inlined
def series_index(state: State, first: int, second: int) -> int:
    """Where a pair's series is, or −1. It holds the earlier-listed model minus the later one.

    A model's own series is that of the model paired with itself.
    """
    a, b = state.places[first], state.places[second]
    return index_at(min(a, b), max(a, b), state.header[0]["references"])


@inlined
def model_at(state: State, place: int) -> int:
    return int(state.comparisons[index_at(place, place, state.header[0]["references"])]["first"])


@inlined
def series_of(state: State, first: int, second: int) -> Record:
    """The series of a pair of models, in either order. It must be kept."""
    return state.series[series_index(state, first, second)]


@inlined
def own_series(state: State, model: int) -> Record:
    return series_of(state, model, model)


@inlined
def usual_weight(series: Record) -> float:
    """Of one of its samples."""
    return float(series["seen_weight_squares"] / (series["seen_weight"] or 1.0))


@inlined
def has_metric(state: State) -> bool:
    return len(state.measures) > 0
