"""The state of a quantile or a blend. A blend tracks the quantiles of its own errors.

Nothing in it depends on the level that is asked for, which is why levels never cross.
"""

import dataclasses

import numpy as np

from ..layout import STAGE_ROWS, Floats, Records, blank_records, record_of
from ..state import KEPT, State, blank_state

# The levels that have a track record. Others are read between them.
ANCHORS = np.array([0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999])
ANCHOR_COUNT, MEDIAN = len(ANCHORS), len(ANCHORS) // 2

# Each expert is a digest: of the values themselves, or of the values less their expected centre
# and over their expected spread. One more digest holds what has come since the last close.
NEWEST, RECENT, EVERYTHING, RECENT_SHAPE, WHOLE_SHAPE, EXPERTS = range(6)
UNSHOWN = EXPERTS
MEMORIES = np.array([2.0, 1024.0, np.inf, 1024.0, np.inf])  # in samples
_PRIOR = np.array([0.3, 0.1, 1.0, 0.3, 3.0])
POINTS = 288  # that a digest has room for

# Infinite values are counted apart from the digests, over each of these memories, in samples.
TAIL_MEMORIES = np.array([np.inf, 16384.0, 4096.0, 1024.0, 256.0, 64.0, 16.0])
BELOW, FINITE, ABOVE, KINDS = range(4)

PACES = 12  # time scales of the centre and spread: 1, 2, 4, ... periods, and all
_PRIOR_IN_TREND = 0.03

SPANS = np.array([2.0, 6.0, 18.0, 54.0, 162.0, 486.0, 1458.0, np.inf])  # of a blend, in periods
BLENDED = len(SPANS)  # the place of what is served, after that of each span
RESERVE = BLENDED + 1  # and of the weights to use when no model that has any is present
WILD = 100.0  # times both the usual error and the sample's smallest

# A series fits weights of its own over these spans, in the periods that it has samples in. A policy
# goes from the overall weights toward those of one span, half way at so much evidence. The last
# policy stays with the overall weights.
OWN_SPANS, HALF_WAY = np.array([8.0, 48.0, 288.0]), np.array([2.0, 16.0, 128.0])
POLICIES = len(OWN_SPANS) * len(HALF_WAY) + 1

DIGEST = record_of(
    settled="i8",  # points that are in order; the rest wait behind them
    length="i8",
    total="f8",  # the weight of those that are in order
    waiting="f8",
    quantiles=("f8", ANCHOR_COUNT),
    values=("f8", POINTS),
    weights=("f8", POINTS),
    tied=("u1", POINTS),  # whether the point stands for several samples of exactly its value
)

OUTLOOK = record_of(
    centre="f8",
    spread="f8",
    centres=("f8", 2 * PACES),  # at each pace, without a trend and with one
    spreads=("f8", PACES),
    # By anchor.
    opinions=("f8", (EXPERTS, ANCHOR_COUNT)),
    pooled=("f8", ANCHOR_COUNT),
    unit=("f8", ANCHOR_COUNT),  # how far the quantile moves when its odds grow e-fold
    bounds=("f8", ANCHOR_COUNT),  # `pooled`, corrected for its record of misses
)

TRACK = record_of(
    closes="i8",  # that brought a value
    count="f8",
    extremes=("f8", 2),  # the least value of all, and the greatest
    # The centre and spread.
    paces="i8",
    next_centre="f8",  # in the very next period, whatever the horizon
    centre_experts=("f8", 2 * PACES),
    spread_experts=("f8", PACES),
    smoothed=("f8", PACES),
    resmoothed=("f8", PACES),  # a fading mean of `smoothed`, which lags it by the trend
    centre_weight=("f8", PACES),
    spread_weight=("f8", PACES),
    leeway="f8",  # how much wider than usual values are clipped
    noise_weight="f8",
    centre_noise="f8",  # mean squares of the misses, in spreads
    spread_noise="f8",
    # By anchor.
    expert_weights=("f8", (ANCHOR_COUNT, EXPERTS)),
    excess=("f8", ANCHOR_COUNT),  # misses beyond those that were due
    excess_count="f8",
    dispersion="f8",  # the variance of a period's misses, over that for independent samples
    records=("f8", 2),  # fading counts of the periods that set a new low, and a new high
    # All 0 until an infinite value has come.
    new_kinds=("f8", KINDS),  # since the last close
    kinds=("f8", (len(TAIL_MEMORIES), KINDS)),  # fading counts
    deficits=("f8", len(TAIL_MEMORIES)),  # each memory's log loss, less the best one's
)

MIXER = record_of(
    # Since the last close.
    weight="f8",
    weight_squares="f8",
    squares="f8",  # of the errors as served
    # Of the served mean square.
    usual="f8",
    usual_weight="f8",
    label_range=("f8", 2),  # the least and the greatest that a model has come near
    plausible=("f8", 2),  # a prediction outside this range is wild, unless the others are too
    # By span.
    weights=("f8", len(SPANS)),
    weights_squared=("f8", len(SPANS)),
    regret=("f8", len(SPANS)),
    regret_squares=("f8", len(SPANS)),
)

MEMBER = record_of(
    benched="i8",  # closes for which it gets no weight, after a wild error
    squares="f8",  # of its own errors, fading
    weight="f8",
)

PART = record_of(
    square="f8",  # the fading mean square of its models' errors
    square_count="f8",
    # Since the last close.
    new_count="f8",
    new_weight="f8",
    new_weight_squares="f8",
    new_size="f8",  # the sum of the sizes of the errors as served
    new_negatives="f8",  # labels below 0
    new_ranks=("f8", ANCHOR_COUNT + 1),
    # At the last close.
    count="f8",
    negatives="f8",
    shown_square="f8",
    size="f8",  # a fading mean
    size_count="f8",
    ranks=("f8", ANCHOR_COUNT + 1),  # its scaled errors, counted between the anchors of all series'
    weights=("f8", len(OWN_SPANS)),
    weights_squared=("f8", len(OWN_SPANS)),
    # By sets like `outlooks`.
    scale=("f8", 1 + KEPT),  # of its intervals; 0 until it has erred
    evidence=("f8", (1 + KEPT, len(OWN_SPANS))),  # that its own weights are the better
)

PANEL = record_of(
    square="f8",  # that every series' errors are scaled to
    negatives="f8",
    products=("f8", (POLICIES, POLICIES)),  # of the policies' errors in all series, fading
    new_count="f8",
    policies=("f8", (1 + KEPT, POLICIES)),  # their weights, by sets like `outlooks`
    work=("f8", (3, POLICIES, POLICIES)),
)

KEYED = record_of(key="i8", value="f8")


@dataclasses.dataclass(slots=True)
class TrackerState(State):
    track: Records  # one TRACK
    digests: Records  # a DIGEST for each expert, then UNSHOWN, then two to work in
    outlooks: Records  # the present OUTLOOK, then those that are kept for the horizon
    values: Records  # KEYED, under an exact rule; otherwise empty
    # Of a blend; empty for a quantile.
    mixer: Records  # one MIXER
    members: Records  # a MEMBER for each model
    products: Floats  # of the models' errors: each span's, the open period's, and two to work in
    mixes: Floats  # weights, by sets like `outlooks`, by span, BLENDED and RESERVE, by model
    vectors: Floats  # to work in
    # Of a blend of several series; otherwise empty. Number 0 has the samples that name none.
    panel: Records  # one PANEL
    parts: Records  # a PART for each series, and room for more
    part_products: Floats  # by series: each of its spans', and the open period's
    part_mixes: Floats  # its own weights, by series, by sets like `outlooks`, by span, by model


def blank_tracker(models: int, *, blend: bool, series: int = 0) -> TrackerState:
    members, plain = models if blend else 0, blank_state(models, 0, 0)
    plain.labels = np.zeros(2 * STAGE_ROWS if blend else 0)  # and then the series' numbers
    track = blank_records(1, TRACK)
    track["paces"] = track["leeway"] = track["centre_noise"] = track["spread_noise"] = 1
    track["centre_experts"][0, :2], track["spread_experts"][0, 0] = (1, _PRIOR_IN_TREND), 1
    track["extremes"] = np.inf, -np.inf
    track["expert_weights"] = _PRIOR / _PRIOR.sum()
    mixer = blank_records(int(blend), MIXER)
    mixer["label_range"], mixer["plausible"] = (np.inf, -np.inf), (-np.inf, np.inf)
    panel = blank_records(min(series, 1), PANEL)
    panel["policies"][..., -1] = 1
    return TrackerState(  # type: ignore[misc]
        *plain.arrays,
        track=track,
        digests=blank_records(EXPERTS + 3, DIGEST),
        outlooks=blank_records(1 + KEPT, OUTLOOK),
        values=np.zeros(0, KEYED),
        mixer=mixer,
        members=np.zeros(members, MEMBER),
        products=np.zeros((BLENDED + 3, members, members)),
        mixes=np.full((1 + KEPT, RESERVE + 1, members), 1 / models),
        vectors=np.zeros((4, members)),
        panel=panel,
        parts=blank_records(series, PART),
        part_products=np.zeros((series, len(OWN_SPANS) + 1, members, members)),
        part_mixes=np.zeros((series, 1 + KEPT, len(OWN_SPANS), members)),
    )
