"""What commands and pages tell beyond a snapshot: dates, events, and the cost of each choice."""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine import reading
from .._engine.core import Core
from .._engine.references import own_series
from .._kernels.layout import Floats, Integers
from .._monitors.base import Readable, engine_of
from .._monitors.following import Cost, Costs
from .._values.names import MOST_LISTED, Name, counted, digits_for, number, printable
from .._values.results import Event, Snapshot, quantity_of, ranked
from .._values.rules import DefaultRule
from .._values.verdict import Moment, some, without_warnings

_WORTH_SERVING = 0.01  # the share of the best model's loss that a blend must save
_MOST_COSTED = 10  # single models
_NEARLY_ALL = 0.95  # of the samples


def best_since(core: Core, part: Readable) -> Moment | None:
    with core.lock:
        state = engine_of(part).state
        unordered = state.header[0]["exhaustive"] and not state.header[0]["incumbent"]
        return None if unordered else reading.lead(state, core.clock.zone)


def dated_verdict(core: Core, part: Readable) -> list[str]:
    """The verdict, and then each warning apart. Here every rule dates the lead."""
    snapshot = part.snapshot()
    verdict = without_warnings(snapshot)
    if not isinstance(core.rule, DefaultRule) and (since := best_since(core, part)):
        verdict += f" {printable(snapshot.best)} has been best since {since}."
    return [verdict, *snapshot.warnings.values()]


def own_values(part: Readable) -> dict[Name, float]:
    """Each model's value before any pooling or borrowing. Call this after `snapshot`."""
    state = engine_of(part).state
    alone = state.series["estimate"]["value"][own_series(state)]
    values = state.measures["value"] if len(state.measures) else alone
    return dict(zip(part.models, values.tolist(), strict=True))


def is_split(part: Readable) -> bool:
    """Whether some models take turns, so that each lacks the samples that another has."""
    pairings = engine_of(part).state.comparisons["pairing"]
    return bool(((pairings["sharing"] == 0) & (pairings["stretches"] > 0)).any())


def own_events(part: Readable) -> tuple[Event, ...]:
    """Those of a monitor without its segments', or those of a segment."""
    return tuple(engine_of(part).recent)


def all_events(part: Readable) -> Sequence[Event]:
    """Its own, which those of its segments cannot crowd out, and theirs, in order of time."""
    own, told = own_events(part), part.events
    kept = sum(event.segment == engine_of(part).segment for event in told)
    events = [*own[: max(len(own) - kept, 0)], *told]
    undated = dt.datetime.min.replace(tzinfo=dt.UTC)  # within a period, they are told by segment
    return sorted(events, key=lambda event: (event.time or undated).timestamp())


def event_words(event: Event, written: Callable[[Any], str]) -> list[str]:
    """The parts of a sentence, in which models' names are as `written` gives them."""
    model, value = written(event.model), event.estimate.value
    broke = f"broke the limit on {' and '.join(map(printable, event.limits))}"
    if event.kind == "barred":
        return [model, f" {broke}, and no other model can replace it"]
    if event.previous is None:
        verb = "went beyond" if event.kind == "exceeded" else "came back within"
        return [model, f" {verb} the tolerance, at {number(value)}"]
    why = f"which {broke}" if event.limits else "which was silent, failing or removed"
    why = f"better by {number(abs(value))}" if event.kind == "promotion" else why
    return [model, " replaced ", written(event.previous), f", {why}"]


def event_sentence(event: Event) -> str:
    return "".join(event_words(event, printable))


class SeriesBlend(NamedTuple):
    """One series' weights now, and its 90% intervals."""

    weights: list[float]
    reach: float  # to each side, now
    coverage: float  # the share of labels held
    intervals: int  # that were served, and finite


class BlendLead(NamedTuple):
    """Over the model that came nearest, on that one's samples."""

    rival: str
    saved: float  # the share of its loss
    proved: bool  # to be beyond chance


class Blended(NamedTuple):
    """A blend's weights after some closes, of which the last is the newest, and what it cost."""

    models: tuple[str, ...]
    period: Integers
    time: NDArray[np.datetime64]
    weights: Floats  # closes by models
    cost: Cost
    series: Mapping[Any, SeriesBlend] = {}
    lead: BlendLead | None = None

    def verdict(self, snapshot: Snapshot, of_models: str) -> str:
        """The verdict on the models, without its warnings, as the blend's lead changes it."""
        if self.lead is None:
            return of_models
        rival, saved, proved = self.lead
        share = f"{math.floor(saved * 100)}%" if saved >= 0.1 else f"{saved * 100:.2g}%"
        lead = f"would have cost {share} less than {printable(rival)}, the best single model"
        if saved < _WORTH_SERVING:
            return f"The blend {lead}, which is too little to count on. {of_models}"
        doubt = "" if proved else ", though that may be chance"
        tied = f", which cannot be told from {some(snapshot.tied, 'or')}" if snapshot.tied else ""
        best = printable(snapshot.best)
        return f"Serve the blend, which {lead}{doubt}. Best model now: {best}{tied}."

    @property
    def heaviest_first(self) -> list[int]:
        """The models that a table lists, by their final weight and then by their mean one."""
        order: list[int] = np.lexsort([-self.weights.mean(axis=0), -self.weights[-1]]).tolist()
        return order[:MOST_LISTED]


class Comparison(NamedTuple):
    title: str
    rows: list[list[str]]  # a choice, its mean loss, a mark if it won, and remarks


def comparison(
    costs: Costs | None, blend: Blended | None, snapshot: Snapshot, horizon: int
) -> Comparison | None:
    """None if there was nothing to choose among, or no period in which to serve a choice."""
    if not costs or snapshot.periods <= horizon or len(snapshot.models) < 2:
        return None
    sign = -1 if snapshot.higher_is_better else 1

    def rank(cost: Cost) -> tuple[bool, float]:
        """Means over different samples cannot be compared, so those that miss many cannot win."""
        return cost.coverage < _NEARLY_ALL, sign * cost.loss if cost.coverage else math.inf

    choices = [("the blend", blend.cost, "")] if blend else []
    choices += [("each segment's best model", costs.by_segment, "")] if costs.by_segment else []
    choices += [("the best model", costs.best, ""), ("the champion", costs.champion, "")]
    if not snapshot.limits:  # which it would not keep
        window, cost = min(costs.windows.items(), key=lambda item: rank(item[1]))
        choices.append(
            (f"fixed window of {window}", cost, f"the best of {len(costs.windows)} in hindsight")
        )
    for name in sorted(ranked(snapshot), key=lambda name: rank(costs.models[name]))[:_MOST_COSTED]:
        choices.append(
            (f"always {printable(name)}", costs.models[name], "barred" * (name in snapshot.barred))
        )
    digits = digits_for(sign * loss for _, loss in sorted(rank(cost) for _, cost, _ in choices))
    (partial, least), rows = min(rank(cost) for _, cost, why in choices if why != "barred"), []
    for label, cost, remark in choices:
        won = not partial and remark != "barred" and math.isclose(sign * cost.loss, least)
        remarks = ", ".join(filter(None, [_coverage(cost), remark]))
        rows.append([label, number(cost.loss, digits), "winner" if won else "", remarks])
    ahead = "a period" if horizon == 1 else counted(horizon, "period")
    title = f"Mean {quantity_of(snapshot)} of following each choice, made {ahead} ahead"
    more = f" (with the best {_MOST_COSTED} of {len(costs.models):,} single models)"
    return Comparison(title + more * (len(costs.models) > _MOST_COSTED), rows)


def _coverage(cost: Cost) -> str:
    whole = math.isclose(cost.coverage, 1)
    return "" if whole else f"on {math.floor(cost.coverage * 1000) / 10:g}% of the samples"
