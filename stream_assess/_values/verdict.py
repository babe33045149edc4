"""A snapshot in a sentence or two."""

import datetime as dt
import math
from collections.abc import Mapping
from typing import NamedTuple

from .names import Name
from .results import Snapshot
from .words import counted, number, printable


class Moment(NamedTuple):
    period: int
    time: dt.datetime | None

    def __str__(self) -> str:
        if self.time is None:
            return f"period {self.period:,}"
        return self.time.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00").removesuffix(" 00:00")


def runner_up(snapshot: Snapshot) -> tuple[Name, float] | None:
    """The nearest rival of the best model, and how far behind it is."""
    sign = -1 if snapshot.higher_is_better else 1
    behind = {
        name: 0.0 + sign * gap.value
        for name, gap in snapshot.gaps.items()
        if name != snapshot.best and name not in snapshot.silent and gap.samples
    }
    return min(behind.items(), key=lambda rival: rival[1], default=None)


def verdict(snapshot: Snapshot, since: Moment | None, warm_up: Mapping[Name, int]) -> str:
    """`warm_up` is the periods to go before evidence builds up between each model and the best."""
    best, estimate = printable(snapshot.best), snapshot.models[snapshot.best]
    if not estimate.samples:
        return "No model has been scored yet, so there is too little data to say which is best."
    dated = f", and best since {since}" if since else ""
    if (found := runner_up(snapshot)) is None:
        quantity = "score" if snapshot.higher_is_better else "loss"
        alone = f"Best now: {best}, with a {quantity} of {number(estimate.value)}{dated}."
        if len(snapshot.models) == 1:
            return alone
        return f"{alone} No other model can be compared with it; {_advice(snapshot, warm_up)}."
    rival, gap = printable(found[0]), found[1]
    lead = f"ahead of {rival} by {number(gap)}" if gap else f"level with {rival}"
    if gap < 0:  # without pooling each pair has its own window, so results can form a cycle
        lead = f"though behind {rival} by {number(-gap)} head to head"
    doubt, advice = _doubt(snapshot, warm_up), _advice(snapshot, warm_up)
    return f"Best now: {best}, {lead}{dated}. {doubt}; {advice}."


def _doubt(snapshot: Snapshot, warm_up: Mapping[Name, int]) -> str:
    if not snapshot.tied:
        return "The lead is real"
    if all(warm_up[name] for name in snapshot.tied):
        return "There is too little data yet to tell whether the lead is real"
    first, *others = (printable(name) for name in snapshot.tied)
    more = f" or {counted(len(others), 'other')}" if others else ""
    return f"It cannot be told from {first}{more}, so the lead may be chance"


def _advice(snapshot: Snapshot, warm_up: Mapping[Name, int]) -> str:
    champion = printable(snapshot.champion)
    beyond = (
        ", though it is beyond the tolerance" if snapshot.champion in snapshot.exceeding else ""
    )
    if snapshot.champion == snapshot.best:
        return f"deploy {champion}, the champion{beyond}"
    if math.isnan(snapshot.gaps[snapshot.champion].value):
        return f"keep {champion}, the champion, until the two can be compared{beyond}"
    if left := warm_up[snapshot.champion]:
        wait = counted(left, "more period")
        return f"keep {champion}, the champion, which cannot change for {wait}{beyond}"
    return f"keep {champion}, the champion, until there is evidence enough to replace it{beyond}"
