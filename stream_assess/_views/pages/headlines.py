"""The top of a page: the figures behind the verdict, and what it leaves out."""

import datetime as dt
from collections.abc import Sequence

from ..._values.names import counted, number
from ..._values.results import Event, Snapshot, quantity_of, undefined_in
from ..._values.times import Clock
from ..._values.verdict import Moment, runner_up
from ..figures.styles import Looks
from .markup import Html, joined, model_name, tag


def tiles(snapshot: Snapshot, events: Sequence[Event], looks: Looks) -> Html:
    return joined(
        [
            _best(snapshot, looks),
            _lead(snapshot, looks),
            _champion(snapshot, events, looks),
            _tile("Samples", f"{snapshot.samples:,}", f"in {counted(snapshot.periods, 'period')}"),
            _missing(snapshot),
        ]
    )


def _tile(heading: str, figure: str, *detail: str, kind: str = "count") -> Html:
    parts = tag("h2", heading), tag("strong", figure), tag("p", *detail)
    return tag(f"div.card.tile.{kind}", *parts)


def has_leader(snapshot: Snapshot) -> bool:
    return snapshot.models[snapshot.best].samples > 0


def _best(snapshot: Snapshot, looks: Looks) -> Html:
    if not has_leader(snapshot):
        why = undefined_in(snapshot).get(snapshot.best, "nothing scored yet")
        return _tile("Best now", "–", why, kind="best")
    estimate = snapshot.models[snapshot.best]
    detail = f"{quantity_of(snapshot)} {number(estimate.value)}"
    detail += f", judged on the last {counted(estimate.window, 'period')}"
    return _tile("Best now", model_name(snapshot.best, looks), detail, kind="best")


def _lead(snapshot: Snapshot, looks: Looks) -> Html:
    if not (found := runner_up(snapshot)):
        return Html()
    doubt = f"tied with {counted(len(snapshot.tied), 'model')}" if snapshot.tied else "a real lead"
    doubt = "may be chance" if found[0] in snapshot.tied else doubt
    rival = model_name(found[0], looks)
    return _tile("Lead", number(found[1]), "over ", rival, f"; {doubt}", kind="lead")


def _champion(snapshot: Snapshot, events: Sequence[Event], looks: Looks) -> Html:
    champion = snapshot.champion
    crowned = [e for e in events if e.model == champion and e.previous is not None]
    details = [f"since {Moment(e.period, e.time)}" for e in crowned[-1:]]
    if champion in snapshot.exceeding:
        details.append("beyond tolerance")
    elif champion != snapshot.best and snapshot.gaps[champion].samples:
        details.append(f"{number(abs(snapshot.gaps[champion].value))} from the best")
    kind = "champion.alarm" if champion in snapshot.exceeding else "champion"
    detail = ", ".join(details) or "changes only on evidence"
    return _tile("Champion: the one to deploy", model_name(champion, looks), detail, kind=kind)


def _missing(snapshot: Snapshot) -> Html:
    failed = sum(snapshot.failed.values())
    missing = sum(snapshot.unscored.values()) - failed
    if not (missing or failed or snapshot.silent):
        return Html()
    detail = f"{counted(len(snapshot.silent), 'model')} silent"
    return _tile(
        "Missing / failed",
        f"{missing:,} / {failed:,}",
        detail if snapshot.silent else "over all models",
        kind="count.alarm" if snapshot.silent else "count",
    )


def left_out(snapshot: Snapshot, skipped: Sequence[tuple[int, str]]) -> Html:
    """The rows and samples that count for nothing, and why."""
    reasons = list(skipped)
    if snapshot.misdated:
        reasons.append((snapshot.misdated, "dated far ahead, and set aside until their time"))
    if not reasons:
        return Html()
    title = tag("b", f"Skipped: {counted(sum(count for count, _ in reasons), 'row')}")
    items = (tag("li", f"{counted(count, 'row')}: {reason}") for count, reason in reasons)
    return joined([title, tag("ul", *items)])


def waiting_note(clock: Clock, samples: int, to_go: int | None, end: dt.datetime | None) -> str:
    """How many samples the page does not show yet, and when it will."""
    if not samples:
        return ""
    wait = f"{counted(samples, 'sample')} {'waits' if samples == 1 else 'wait'} for the period"
    if end:
        moment = f"{Moment(0, end)} {end:%Z}"
        return f"{wait} to close, which it does with the first sample dated {moment} or later."
    if to_go:
        return f"{wait} to close, which it does after {to_go:,} more."
    return f"{wait} to close" + ("." if clock.period else ", which it does at close_period().")
