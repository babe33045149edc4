"""A page's panels of HTML: the tiles behind the verdict, the standings, the bracket, the events."""

import datetime as dt
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._values.names import MOST_LISTED, Name, counted, number, printable
from .._values.results import (
    Estimate,
    Event,
    Match,
    Snapshot,
    also_digits,
    also_headings,
    digits_in,
    footnote_rows,
    footnotes,
    gap_interval,
    interval,
    listed,
    partial_coverage,
    quantity_of,
    ranked,
    statuses,
    undefined_in,
)
from .._values.styles import Html, Looks, joined, tag
from .._values.times import Clock
from .._values.verdict import Moment, runner_up
from .accounts import event_words

_Scale = Callable[[float], float]
_ROUNDS_IN_TREE = 3
_CONTENDERS = 12  # the models that set the scale of the gaps' bars
_NOTABLE_MOVE = 0.1  # of an interval's width
_WORD_BREAK = re.compile(r"(?<=[_…])(?=\w)|(?<=[a-z])(?=[A-Z][a-z])")
_LEDGER = {
    "pending": "waiting for a label",
    "early": "labels that came first",
    "corrected": "labels replaced",
    "expired": "never got a label",
    "unmatched": "never got a prediction",
}


def model_name(name: Name, looks: Looks) -> Html:
    """A model's name, behind the marker that it has in the figures."""
    style = looks.styles.get(name)
    marker = (
        tag("i", style.glyph, style=f"color:{style.colour}", aria_hidden="true") if style else ""
    )
    words = _WORD_BREAK.split(looks.labels[name])
    label = Html("<wbr>".join(joined([word]) for word in words))
    return tag("span.model", marker, tag("bdi", label), title=printable(name))


def notice(text: str) -> Html:
    return tag("p.note", text)


def verdict_lines(verdict: Sequence[str]) -> Html:
    """From `dated_verdict`."""
    return joined([verdict[0], *(joined([" ", tag("span.warning", s)]) for s in verdict[1:])])


def tiles(snapshot: Snapshot, events: Sequence[Event], looks: Looks, *, split: bool) -> Html:
    return joined(
        [
            _best(snapshot, looks),
            _lead(snapshot, looks),
            _champion(snapshot, events, looks),
            _tile("Samples", f"{snapshot.samples:,}", f"in {counted(snapshot.periods, 'period')}"),
            _shares(snapshot) if split else "",
            _missing(snapshot, split),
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
    detail = f"{quantity_of(snapshot)} {number(estimate.value, digits_in(snapshot))}"
    detail += f", judged on the last {counted(estimate.window, 'period')}"
    detail = "but every model is barred" if snapshot.best in snapshot.barred else detail
    return _tile("Best now", model_name(snapshot.best, looks), detail, kind="best")


def _lead(snapshot: Snapshot, looks: Looks) -> Html:
    if not (found := runner_up(snapshot)):
        return Html()
    doubt = "but see the warning" if snapshot.warnings else "a real lead"
    doubt = f"tied with {counted(len(snapshot.tied), 'model')}" if snapshot.tied else doubt
    doubt = "may be chance" if found[0] in snapshot.tied else doubt
    rival = model_name(found[0], looks)
    return _tile("Lead", number(found[1]), "over ", rival, f"; {doubt}", kind="lead")


def _champion(snapshot: Snapshot, events: Sequence[Event], looks: Looks) -> Html:
    champion = snapshot.champion
    crowned = [e for e in events if e.model == champion and e.previous is not None]
    details = [f"since {Moment(e.period, e.time)}" for e in crowned[-1:]]
    if alarm := champion in (*snapshot.barred, *snapshot.exceeding):
        details.append("barred by a limit" if champion in snapshot.barred else "beyond tolerance")
    elif champion != snapshot.best and snapshot.gaps[champion].samples:
        details.append(f"{number(abs(snapshot.gaps[champion].value))} from the best")
    kind = "champion.alarm" if alarm else "champion"
    usual = "changes only on evidence" if snapshot.incumbent else "the choice for the long run"
    detail = ", ".join(details) or usual
    return _tile("Champion: the one to deploy", model_name(champion, looks), detail, kind=kind)


def _shares(snapshot: Snapshot) -> Html:
    shares = [f"{snapshot.coverage[name]:.0%}" for name in ranked(snapshot)[:4]]
    figure = " / ".join(shares) if len(shares) < 4 else counted(len(snapshot.models), "model")
    return _tile("Split traffic", figure, "of recent samples" if len(shares) < 4 else "take turns")


def _missing(snapshot: Snapshot, split: bool) -> Html:
    """Under a split, a sample that went to another model is not missing."""
    failed = sum(snapshot.failed.values())
    missing = 0 if split else sum(snapshot.unscored.values()) - failed
    if not (missing or failed or snapshot.silent):
        return Html()
    barred = {"silent": snapshot.silent, "failing": snapshot.failing}
    detail = ", ".join(f"{counted(len(m), 'model')} {why}" for why, m in barred.items() if m)
    return _tile(
        "Failed" if split else "Missing / failed",
        f"{failed:,}" if split else f"{missing:,} / {failed:,}",
        detail or "over all models",
        kind="count.alarm" if detail else "count",
    )


def ledger_tiles(tally: Mapping[str, int], failing: bool) -> Html:
    """What the service holds or has lost. A monitor that is sent losses has only its troubles."""
    shown = []
    if any(map(tally.get, _LEDGER)):
        shown += [_tile(name.title(), f"{tally[name]:,}", said) for name, said in _LEDGER.items()]
    if bad := tally.get("rejected", 0) + tally.get("refused", 0):
        shown.append(_tile("Bad rows", f"{bad:,}", "the log says why", kind="count.alarm"))
    if failing:
        shown.append(_tile("Writes", "failing", "the log says why", kind="count.alarm"))
    return joined(shown)


def only_labels(tally: Mapping[str, int]) -> str:
    counts = ", ".join(f"{tally[name]:,} {name}" for name in (*_LEDGER, "rejected"))
    return f"This monitor has only labels, and no prediction yet: {counts}."


def left_out(skipped: Sequence[tuple[int, str]], notes: Sequence[str] = ()) -> Html:
    """A log's rows that count for nothing, and why; and notes, as of the columns left out."""
    said = joined(tag("p.muted", f"Note: {note}") for note in notes)
    if not skipped:
        return said
    title = tag("b", f"Skipped: {counted(sum(count for count, _ in skipped), 'row')}")
    items = (tag("li", f"{counted(count, 'row')}: {reason}") for count, reason in skipped)
    return joined([title, tag("ul", *items), said])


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


def standings(
    snapshot: Snapshot, own: Mapping[Name, float], looks: Looks, focus: Name | None, *, split: bool
) -> Html:
    """The table of models, with each one's gap to the best. `own` is from `own_values`."""
    incomplete = bool(partial_coverage(snapshot)) or any(snapshot.unscored.values())
    heading = tag(
        "tr",
        tag("th.name", "model"),
        tag("th", quantity_of(snapshot)),
        tag("th.wide", "95% interval", title="For the average over the window"),
        joined(tag("th", name) for name in also_headings(snapshot)),
        tag("th.gap", "gap to best", colspan=2, title="With its 95% interval"),
        tag("th", "share" if split else "coverage", title="Of recent samples")
        if incomplete
        else "",
    )
    scale, names, digits = _gap_scale(snapshot), listed(snapshot, focus), digits_in(snapshot)
    further = also_digits(snapshot)
    moved = [name for name in names if _is_moved(snapshot.models[name], own[name], digits)]
    rows = []
    for position, name in enumerate(names):
        estimate, gap = snapshot.models[name], snapshot.gaps[name]
        notable = abs(estimate.value - own[name]) > _NOTABLE_MOVE * (estimate.high - estimate.low)
        alone = f"alone {number(own[name], digits)}" if notable and name in moved else ""
        broken = snapshot.barred.get(name, ())
        cells = [
            tag("td.name", tag("div", model_name(name, looks), _badges(snapshot, name))),
            _value("td", estimate, digits, alone),
            tag("td.wide.muted", interval(estimate, digits)),
            *(
                _value("td.alarm" if each in broken else "td", also[name], further[each])
                for each, also in snapshot.also.items()
            ),
            tag(
                "td",
                number(gap.value, signed=True),
                tag("small.bounds", gap_interval(snapshot, name)),
                title=f"Over {counted(gap.window, 'period')}",
            ),
            tag("td.plot", _gap_bar(gap, scale)),
            _coverage(snapshot, name, split) if incomplete else "",
        ]
        rows.append(tag("tr.focus" if name == focus else "tr", *cells, data_position=position))
    notes = footnotes(snapshot)
    if moved:
        notes.append(f"Values are adjusted by {_cause(snapshot)}.")
    table = "table.crowded" if incomplete or snapshot.also else "table"
    return tag(table, tag("thead", heading), tag("tbody", *rows), footnote_rows(notes, 99))


def _value(cell: str, estimate: Estimate, digits: int, *more: str) -> Html:
    details = (tag("small", text) for text in (counted(estimate.window, "period"), *more) if text)
    return tag(cell, number(estimate.value, digits), *details, title=interval(estimate, digits))


def _coverage(snapshot: Snapshot, name: Name, split: bool) -> Html:
    failed = snapshot.failed[name]
    counts = {"missing": 0 if split else snapshot.unscored[name] - failed, "failed": failed}
    details = (tag("small", f"{count:,} {kind}") for kind, count in counts.items() if count)
    return tag("td", f"{snapshot.coverage[name]:.0%}", *details)


def _is_moved(estimate: Estimate, own: float, digits: int) -> bool:
    return estimate.samples > 0 and number(own, digits) != number(estimate.value, digits)


def _cause(snapshot: Snapshot) -> str:
    """Of a value that is not the model's own."""
    borrowing = f", and by borrowing {snapshot.borrowed:.0%} of their gaps from the overall answer"
    return "comparing the models with each other" + borrowing * bool(round(snapshot.borrowed, 2))


def explanation(snapshot: Snapshot, name: Name, own: float, looks: Looks) -> Html:
    """What ties the figure of a model's windows to its value in the table."""
    estimate, digits = snapshot.models[name], digits_in(snapshot)
    window = counted(estimate.window, "period")
    said = f" has {number(estimate.value, digits)}, on its last {window} (dashed)."
    if _is_moved(estimate, own, digits):
        said += f" Alone it has {number(own, digits)}; the rest comes from {_cause(snapshot)}."
    return joined([model_name(name, looks), said] if estimate.window else [])


def _badges(snapshot: Snapshot, name: Name) -> Html:
    return joined(
        tag(f"span.badge.{status if status in ('best', 'champion', 'tied') else 'alarm'}", status)
        for status in statuses(snapshot, name)
        if status != "best" or snapshot.models[name].samples
    )


def _gap_scale(snapshot: Snapshot) -> _Scale:
    """From a gap to its place in a cell, in percent. Hopeless models run off the end."""
    gaps = [snapshot.gaps[name] for name in ranked(snapshot)[:_CONTENDERS]]
    ends = [end for gap in gaps for end in (gap.value, gap.low, gap.high)]
    sizes = sorted(abs(end) for end in ends if math.isfinite(end) and end)
    reach = 10 * sizes[len(sizes) // 2] if sizes else 1.0
    shown = [0.0, *(max(-reach, min(end, reach)) for end in ends if math.isfinite(end))]
    least, most = min(shown), max(shown)
    return lambda gap: 100 * (max(least, min(gap, most)) - least) / (most - least or 1)


def _gap_bar(gap: Estimate, scale: _Scale) -> Html:
    if not gap.samples:
        return Html()
    places = {"zero": 0.0, "low": gap.low, "value": gap.value, "high": gap.high}
    style = ";".join(f"--{name}:{scale(place):.1f}%" for name, place in places.items())
    return tag("div.gap-bar", tag("b"), style=style, role="img", title=interval(gap))


def last_rounds(matches: Sequence[Match], looks: Looks) -> Html:
    """The tournament's last rounds, as a tree."""
    if not matches:
        return notice("No matches: it takes two models with data.")
    rounds = min(matches[-1].round, _ROUNDS_IN_TREE)
    late = [match for match in matches if match.round > matches[-1].round - rounds]
    return tag("div.tree", _branch(late[-1], late, looks), style=f"--rounds:{rounds}")


def earlier_rounds(matches: Sequence[Match], looks: Looks) -> Html:
    """The last matches before the tree, as lists."""
    early = [match for match in matches if match.round <= matches[-1].round - _ROUNDS_IN_TREE]
    rounds = (
        tag("section", tag("h3", f"Round {round_number}"), *(_card(m, looks) for m in played))
        for round_number, played in itertools.groupby(early[-MOST_LISTED:], lambda m: m.round)
    )
    cut = notice(f"The last {MOST_LISTED} of {len(early):,}") if len(early) > MOST_LISTED else ""
    return joined([cut, *rounds])


def _branch(match: Match, matches: Sequence[Match], looks: Looks) -> Html:
    """A match, behind the matches that its two models came from."""
    feeders = []
    for model in (match.first, match.second):
        won = [m for m in matches if m.winner == model and m.round < match.round]
        if won:
            byes = match.round - won[-1].round - 1
            feeders.append(tag("li", _branch(won[-1], matches, looks), style=f"--byes:{byes}"))
    return tag("div.branch", tag("ul", *feeders) if feeders else "", _card(match, looks))


def _card(match: Match, looks: Looks) -> Html:
    lead = tag("small", f"by {number(abs(match.gap.value))}") if match.gap.samples else ""
    sides = (
        tag("div.winner", model_name(model, looks), lead)
        if model == match.winner
        else tag("div.muted", model_name(model, looks))
        for model in (match.first, match.second)
    )
    detail = f"First minus second: {interval(match.gap) or 'no samples in common'}"
    return tag("div.match", *sides, title=f"Round {match.round}. {detail}")


def event_list(
    events: Sequence[Event], looks: Looks, most: int, segments: Mapping[Any, str]
) -> Html:
    """The newest events, newest first. Those of `segments` say so, and crowd out no others."""
    if not events:
        return notice("No change of champion has proved lasting yet, and no tolerance was crossed.")
    theirs = [event for event in events if event.segment in segments][-most:]
    own = [event for event in events if event.segment not in segments][-most:]
    items = []
    shown = set(map(id, theirs + own))
    for event in (event for event in reversed(events) if id(event) in shown):
        text = segments.get(event.segment)
        where = "" if text is None else tag("span.muted", "In ", tag("bdi", text), ": ")
        words = event_words(event, lambda name: model_name(name, looks))
        what = tag("span.alarm" if event.kind == "exceeded" or event.limits else "span", *words)
        items.append(tag("li", tag("span", where, what), _when(event)))
    if len(events) > len(items):
        items.append(tag("li.muted", counted(len(events) - len(items), "earlier event")))
    return tag("ol", *items)


def _when(event: Event) -> Html:
    period = f"period {event.period:,}"
    return tag("small", f"{event.time:%Y-%m-%d %H:%M %Z}" if event.time else period, title=period)
