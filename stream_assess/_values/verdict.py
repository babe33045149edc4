"""A snapshot in a sentence or two."""

import datetime as dt
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from .names import Name, counted, number, printable
from .results import Snapshot, barred_in, quantity_of, undefined_in

Keeping: TypeAlias = Literal["yes", "maybe", "unknown"]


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
        if name != snapshot.best and name not in barred_in(snapshot) and gap.samples
    }
    return min(behind.items(), key=lambda rival: rival[1], default=None)


def is_undermined(snapshot: Snapshot) -> bool:
    """Whether a warning bears on the lead. Those of what has been left out do not."""
    left_out = {"failing", "failures", "silent", "set_aside", "unscaled"}
    return not snapshot.warnings.keys() <= left_out


class Context(NamedTuple):
    """What a verdict needs that a snapshot does not show."""

    since: Moment | None
    warm_up: Mapping[Name, int]  # periods to go before evidence builds up against the best
    margin: float
    kept: Mapping[str, Keeping]  # whether the best model keeps each limit
    unproved: bool  # whether the champion is one that no event has told of


def verdict(snapshot: Snapshot, context: Context) -> str:
    said = [_all_barred(snapshot) or _standing(snapshot, context), *_limits(snapshot, context)]
    if round(snapshot.borrowed, 2):
        said.append(f"This borrows {snapshot.borrowed:.0%} from the overall answer.")
    return " ".join([*said, *snapshot.warnings.values()])


def _all_barred(snapshot: Snapshot) -> str:
    best = printable(snapshot.best)
    said = f"Every model is barred, so none can be advised, though {best} is the best of them."
    return said if snapshot.best in snapshot.barred else ""


def _limits(snapshot: Snapshot, context: Context) -> Iterator[str]:
    """Why models are barred, and whether the best is known to keep the limits."""
    best, sign = printable(snapshot.best), -1 if snapshot.higher_is_better else 1
    for name, limit in snapshot.limits.items():
        values, bound = snapshot.also[name], f"the limit of {number(limit)} on {printable(name)}"
        barred = [model for model, broken in snapshot.barred.items() if name in broken]
        barred.sort(key=lambda model: (sign * snapshot.models[model].value, str(model)))
        if barred:
            verb, who = ("are", printable(barred[0])) if barred[1:] else ("is", "it")
            value = number(values[barred[0]].value)
            yield f"{some(barred)} {verb} barred by {bound}: {who} has {value}."
        own = values[snapshot.best]
        if snapshot.best in barred or not snapshot.models[snapshot.best].samples:
            continue
        if context.kept[name] == "unknown":
            yield f"It is not known whether {best} keeps {bound}."
        elif context.kept[name] == "maybe":
            yield f"{best} may break {bound}: it has {number(own.value)}."


def without_warnings(snapshot: Snapshot) -> str:
    """The verdict, for those who show the warnings apart."""
    return snapshot.verdict.removesuffix(" ".join(snapshot.warnings.values())).rstrip()


def _standing(snapshot: Snapshot, context: Context) -> str:
    best, estimate = printable(snapshot.best), snapshot.models[snapshot.best]
    if why := undefined_in(snapshot).get(snapshot.best):
        return f"No model can be called best, as {quantity_of(snapshot)} is undefined: {why}."
    if not estimate.samples:
        cause = "No model has been scored" if snapshot.periods else "No period has closed"
        return f"{cause} yet, so there is too little data to say which model is best."
    dated = f", and best since {context.since}" if context.since else ""
    if (found := runner_up(snapshot)) is None:
        quantity = quantity_of(snapshot) if snapshot.metric else f"a {quantity_of(snapshot)}"
        alone = f"Best now: {best}, with {quantity} of {number(estimate.value)}{dated}."
        if len(snapshot.models) == 1:
            return alone
        barred = barred_in(snapshot)
        why = "It has no rival" if barred else "No other model can be compared with it"
        return f"{alone} {why}; {_advice(snapshot, context)}."
    rival, gap = printable(found[0]), found[1]
    lead = f"ahead of {rival} by {number(gap)}" if gap else f"level with {rival}"
    lead += f" in {quantity_of(snapshot)}" if snapshot.metric else ""
    theirs = snapshot.models[found[0]].value
    if 0 < theirs / 1000 <= gap <= theirs and not snapshot.higher_is_better:
        lead += f" ({gap / theirs:.{0 if 10 * gap >= theirs else 1}%} lower)"
    if gap < 0:  # without pooling each pair has its own window, so results can form a cycle
        lead = f"though behind {rival} by {number(-gap)} head to head"
    doubt, advice = _doubt(snapshot, context, found[0]), _advice(snapshot, context)
    return f"Best now: {best}, {lead}{dated}. {doubt}; {advice}."


def some(names: Sequence[Name], joiner: str = "and") -> str:
    others = f" {joiner} {counted(len(names) - 1, 'other')}" if len(names) > 1 else ""
    return printable(names[0]) + others


def _doubt(snapshot: Snapshot, context: Context, rival: Name) -> str:
    tied = sorted(snapshot.tied, key=lambda name: name != rival)
    if not tied and is_undermined(snapshot):
        return "The lead cannot be trusted"
    if not tied:
        unproved = context.unproved or abs(snapshot.gaps[snapshot.champion].value) > context.margin
        return "The lead is real" + (" for now, but has not proved lasting" if unproved else "")
    if all(context.warm_up[name] for name in tied):
        return f"There is too little data yet to tell it from {some(tied, 'or')}"
    chance = ", so the lead may be chance" if snapshot.gaps[rival].value else ""
    return f"It cannot be told from {some(tied, 'or')}{chance}"


def _advice(snapshot: Snapshot, context: Context) -> str:
    champion, gap = printable(snapshot.champion), snapshot.gaps[snapshot.champion].value
    if snapshot.champion == snapshot.best:
        advice = f"deploy {champion}, the champion"
    elif snapshot.champion in snapshot.barred:
        advice = f"replace {champion}, the champion"
    elif 0 < abs(gap) <= context.margin:
        verb = "keep" if snapshot.incumbent else "deploy"
        advice = f"{verb} {champion}, the champion, which is within the margin"
    elif not snapshot.incumbent:
        advice = f"deploy {champion}, the champion, until another's lead has lasted longer"
    elif math.isnan(gap):
        advice = f"keep {champion}, the champion, until the two can be compared"
    elif left := context.warm_up[snapshot.champion]:
        wait = counted(left, "more period")
        advice = f"keep {champion}, the champion, which cannot change for {wait}"
    else:
        advice = f"keep {champion}, the champion, until there is evidence enough to replace it"
    beyond = snapshot.champion in snapshot.exceeding
    return f"{advice}, though it is beyond the tolerance" if beyond else advice
