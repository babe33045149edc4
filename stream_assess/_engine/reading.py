"""Turning a state's arrays into results."""

import dataclasses
import datetime as dt
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .._kernels.comparisons import blank_comparisons
from .._kernels.entries import describe_pairs
from .._kernels.layout import Records
from .._kernels.promotion_test import WARM_UP
from .._kernels.state import (
    BARRED,
    CANDIDATE,
    EXCEEDED,
    MODEL,
    NO_CLUSTERS,
    NO_MEASURES,
    NO_SEATS,
    PROMOTION,
    RECOVERED,
    REPLACEMENT,
    STALE,
    UNSETTLED,
    State,
)
from .._values.names import Name
from .._values.results import ByModel, Estimate, Event, Match, Snapshot, is_clear
from .._values.times import as_datetime
from .._values.trace import Trace
from .._values.verdict import Context, Keeping, Moment, verdict
from .cautions import Caution, warnings_of
from .references import indices_of, own_series

Names = tuple[Name, ...]

_KINDS: dict[int, Literal["promotion", "replacement", "exceeded", "recovered", "barred"]] = {
    PROMOTION: "promotion",
    REPLACEMENT: "replacement",
    EXCEEDED: "exceeded",
    RECOVERED: "recovered",
    BARRED: "barred",
}


def _estimates(state: State, pairs: Sequence[tuple[int, int]]) -> list[Estimate]:
    """First minus second for each pair; a model paired with itself gives its own loss."""
    found = []
    for row in describe_pairs(state, np.array(pairs, np.int64)).tolist() if pairs else ():
        value, window, samples, bias, noise, low, high = row
        if samples == 0:  # one shared NaN, so that empty estimates compare equal
            value = bias = noise = low = high = math.nan
        found.append(Estimate(value, int(window), int(samples), bias, noise, low, high))
    return found


def estimate(state: State, model: int) -> Estimate:
    return _estimates(state, [(model, model)])[0]


def estimates(state: State, names: Names) -> ByModel[Estimate]:
    found = _estimates(state, [(model, model) for model in range(len(names))])
    return ByModel(zip(names, found, strict=True))


def keeps_limit(state: State, model: int) -> Keeping:
    """In the state of a follower."""
    own, (sign, limit) = estimate(state, model), state.header[["sign", "tolerance"]].item()
    if math.isnan(own.value) or state.models[model]["stale"]:
        return "unknown"
    worst = own.value if own.noise == 0 else own.high if sign > 0 else own.low
    return "maybe" if sign * (worst - limit) > 0 else "yes"


def without_value(state: State, names: Names) -> Names:
    """The models that have been scored, but whose metric is undefined."""
    scored = state.series["estimate"]["samples"][own_series(state)] > 0
    return tuple(names[m] for m in np.flatnonzero(np.isnan(state.measures["value"]) & scored))


def gap(state: State, first: int, second: int) -> Estimate:
    found = _estimates(state, [(first, second)])[0]
    if first == second and found.samples:
        return dataclasses.replace(found, value=0.0, bias=0.0, noise=0.0, low=0.0, high=0.0)
    return found


def snapshot(
    state: State,
    names: Names,
    zone: dt.tzinfo,
    doubts: Sequence[Caution] = (),
    peers: int = 1,
    kept: Mapping[str, Keeping] | None = None,
    **known: Any,
) -> Snapshot:
    """`doubts` are warnings, and `known` are fields, that the state does not hold.

    `peers` are the segments that a lead must allow for, and `kept` is as in `Context`.
    """
    header, models = state.header[0], range(len(names))
    best = int(header["best"])
    played = state.bracket[: header["matches"]].tolist()
    gaps = _estimates(state, [(model, best) for model in models])
    gaps[best] = gap(state, best, best)
    match_gaps = _estimates(state, [(first, second) for _, first, second, _ in played])

    def having(field: str) -> Names:
        return tuple(names[model] for model in np.flatnonzero(state.models[field]))

    def by_model(values: list[Any]) -> ByModel[Any]:
        return ByModel(zip(names, values, strict=True))

    sign, recent = header["sign"], state.models[["recent_scored", "recent_unscored"]].tolist()
    behind = [is_clear(each, sign < 0, peers, len(names)) for each in gaps]
    barred = state.models["silent"] | state.models["failing"] | state.models["breaks"]
    rivals = [m for m in np.flatnonzero(barred == 0).tolist() if m != best]
    if len(state.measures):
        rivals = [m for m in rivals if not math.isnan(state.measures[m]["value"])]
    counts, own = state.series["extent"]["count"], own_series(state)
    pairs = indices_of(state, np.arange(len(names)), np.full(len(names), best))
    pairs = np.where(pairs < 0, own, pairs)  # one that is not kept is as old as the model
    apart = [m for m in rivals if counts[own[m]] and counts[pairs[m]] <= 1 < counts[own[best]]]
    warnings = [*doubts, *warnings_of(state, names, apart)]
    facts = Snapshot(
        periods=int(header["periods"]),
        samples=int(header["samples"]),
        last_time=as_datetime(int(header["last_time"]), zone),
        best=names[best],
        champion=names[header["champion"]],
        models=estimates(state, names),
        gaps=by_model(gaps),
        matches=tuple(
            Match(round_number, names[first], names[second], names[winner], match_gap)
            for (round_number, first, second, winner), match_gap in zip(
                played, match_gaps, strict=True
            )
        ),
        unscored=by_model(state.models["unscored"].tolist()),
        failed=by_model(state.models["failed"].tolist()),
        silent=having("silent"),
        failing=having("failing"),
        exceeding=having("exceeding"),
        higher_is_better=bool(sign < 0),
        tied=tuple(names[model] for model in rivals if not behind[model] or model in apart),
        coverage=by_model([done / (done + left) if left else 1.0 for done, left in recent]),
        incumbent=bool(header["incumbent"]),
        borrowed=float(header["borrowed"]),
        misdated=int(header["misdated"]),
        warnings=ByModel({each.kind: each.sentence for each in warnings}),
        **known,
    )
    compared = state.series["variance"]["periods"]
    warm_up = {names[m]: max(WARM_UP - int(compared[pairs[m]]), 0) for m in models}
    for model in np.flatnonzero(state.measures["low_support"]).tolist():
        warm_up[names[model]] = WARM_UP
    if header["exhaustive"] and not header["incumbent"]:
        warm_up = dict.fromkeys(names, 0)
    since = lead(state, zone) if header["pooled"] else None  # other rules know it only if traced
    unproved = header["announced"] not in (UNSETTLED, header["champion"])
    context = Context(since, warm_up, float(header["margin"]), kept or {}, unproved)
    return dataclasses.replace(facts, verdict=verdict(facts, context))


def lead(state: State, zone: dt.tzinfo) -> Moment | None:
    """Since when the best model has been best, if that is known."""
    period, micros, best, leader = state.header[
        ["best_since", "best_since_time", "best", "leader"]
    ].item()
    return Moment(period, as_datetime(micros, zone)) if period > 0 and best == leader else None


def event(
    state: State, names: Names, zone: dt.tzinfo, kind: int, model: int, other: int, evidence: float
) -> Event:
    """An EVENT that the close just past has raised."""
    header = state.header[0]
    return Event(
        kind=_KINDS[kind],
        model=names[model],
        previous=None if other == model else names[other],
        period=int(header["periods"]),
        time=as_datetime(int(header["last_time"]), zone),
        evidence=None if math.isnan(evidence) else evidence,
        estimate=_estimates(state, [(model, other if kind == PROMOTION else model)])[0],
    )


def succession(state: State, names: Names, zone: dt.tzinfo, heir: int, removed: Name) -> Event:
    """The replacement of a champion that is no longer among the models."""
    replacement = event(state, names, zone, REPLACEMENT, heir, heir, math.nan)
    return dataclasses.replace(replacement, previous=removed)


def curve(state: State, model: int) -> Records:
    """The CANDIDATE windows that the rule weighed for a model, shortest first."""
    index = own_series(state)[model]
    # Work on a copy of that one series, since reading must change nothing.
    alone = dataclasses.replace(
        state,
        models=np.zeros(1, MODEL),
        measures=NO_MEASURES,
        seats=NO_SEATS,
        clusters=NO_CLUSTERS,
        places=np.zeros(1, np.int64),
        comparisons=blank_comparisons(1, 1),
        series=state.series[index : index + 1].copy(),
        summaries=state.summaries[:, index : index + 1].copy(),
        curve=np.zeros(len(state.blocks), CANDIDATE),
    )
    alone.series["freshness"] = STALE
    estimate(alone, 0)
    candidates: Records = alone.curve[alone.curve["window"] > 0]
    return candidates


def trace(names: Names, points: Records) -> Trace:
    """A trace from POINTs, periods by models."""
    columns = {f: points[f].copy() for f in ("value", "window", "low", "high", "mean", "weight")}
    columns |= {f: points[f][:, 0].copy() for f in ("best", "champion", "period")}
    columns["time"] = points["time"][:, 0].astype("M8[us]")
    for column in columns.values():
        column.flags.writeable = False
    return Trace(names, **columns)
