"""All segments at a glance, beginning with those that disagree with the whole."""

import collections
import enum
import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._values.names import Name, counted, number, printable
from .._values.results import Snapshot, barred_in, is_clear
from .._values.styles import GREY, Html, Looks, joined, tag
from .._values.verdict import Moment, is_undermined, runner_up
from .panels import has_leader, model_name

_MOST_WINNERS = 8


class _Stance(enum.IntEnum):
    """How a segment stands to the whole's best model, in the order that they are listed."""

    DISAGREES = enum.auto()
    MAY_DIFFER = enum.auto()
    AGREES = enum.auto()
    NO_ANSWER = enum.auto()


def _stance(segment: Snapshot, best: Name, segments: int) -> _Stance:
    if not has_leader(segment):
        return _Stance.NO_ANSWER
    if segment.best == best:
        return _Stance.AGREES
    clear = is_clear(segment.gaps[best], segment.higher_is_better, segments, len(segment.models))
    beaten = clear and best not in (*segment.tied, *barred_in(segment))
    return _Stance.DISAGREES if beaten and not is_undermined(segment) else _Stance.MAY_DIFFER


def overview(
    whole: Snapshot,
    segments: Mapping[str, Snapshot],
    since: Mapping[str, Moment | None],
    looks: Looks,
    by: Sequence[str],
    *,
    full: bool,
) -> dict[str, Any] | None:
    """The rows are plain values, of which draw.js lays out only as many as the reader asks for."""
    if not segments:
        return None
    stances = {text: _stance(each, whole.best, len(segments)) for text, each in segments.items()}
    named = dict.fromkeys(name for each in segments.values() for name in (each.best, each.champion))
    positions = {name: position for position, name in enumerate(named)}
    rows = []
    for text in sorted(segments, key=lambda text: (stances[text], -segments[text].samples, text)):
        segment, stance = segments[text], stances[text]
        _, lead = runner_up(segment) or (None, math.nan)
        differs, answered = stance < _Stance.AGREES, stance != _Stance.NO_ANSWER
        rows.append(
            [
                text,
                printable(text),
                "" if stance == _Stance.AGREES else stance.name.lower().replace("_", " "),
                positions[segment.best] if answered else None,
                f"since {since[text]}" if answered and since[text] else "",
                number(lead),
                f"borrows {segment.borrowed:.0%}" if round(segment.borrowed, 2) else "",
                answered and bool(segment.tied),
                number(abs(segment.gaps[whole.best].value)) if differs else "",
                positions[segment.champion],
                f"{segment.samples:,}",
                str(Moment(0, segment.last_time)) if segment.last_time else "",
                [kind.replace("_", " ") for kind in segment.warnings],
            ]
        )
    best = model_name(whole.best, looks)
    # A small segment is slow to notice that a model has stopped, so it may still lead there.
    marks = dict.fromkeys(whole.silent, tag("small.alarm", " silent overall"))
    marks |= dict.fromkeys(whole.failing, tag("small.alarm", " failing overall"))
    marks |= dict.fromkeys(whole.barred, tag("small.alarm", " barred overall"))
    names = {n: tag("span", model_name(n, looks), marks.get(n, "")) for n in named}
    heading = tag(
        "tr",
        tag("th.name", printable(", ".join(by)) or "segment"),
        tag("th.name", "leader"),
        tag("th", "lead", title="Over the runner-up in that segment"),
        tag("th.wide", "best trails by", title="The best overall, in that segment"),
        tag("th.name", "champion"),
        tag("th.wide", "samples"),
        tag("th.wide", "newest sample" if whole.last_time else ""),
    )
    summary = [_dissent(collections.Counter(stances.values()), best), _wins(segments, names, looks)]
    if full:
        summary.append(tag("p.alarm", "There is no room for more. New ones count only overall."))
    return {
        "summary": joined(summary),
        "heading": heading,
        "names": list(names.values()),
        "rows": rows,
    }


def _dissent(counts: collections.Counter[_Stance], best: Html) -> Html:
    segments = counted(counts.total(), "segment")
    if counts[_Stance.NO_ANSWER] == counts.total():
        return tag("p.dissent", "No segment has an answer yet.")
    if beaten := counts[_Stance.DISAGREES]:
        said = [tag("b.alarm", f"In {beaten:,} of {segments}"), " another model clearly beats "]
    else:
        said = [tag("b", f"In none of {segments}"), " does another model clearly beat "]
    said += [best, ", the best overall."]
    if unsure := counts[_Stance.MAY_DIFFER]:
        more = " more" if beaten else ""
        said.append(f" In {unsure:,}{more} another leads, but the data cannot settle it.")
    return tag("p.dissent", *said)


def _wins(segments: Mapping[str, Snapshot], names: Mapping[Name, Html], looks: Looks) -> Html:
    """How many segments each model leads, as bars."""
    led = [segment for segment in segments.values() if has_leader(segment)]
    wins = collections.Counter(segment.best for segment in led).most_common()
    clear = collections.Counter(each.best for each in led if not (each.tied or is_undermined(each)))
    items = []
    for name, count in wins[:_MOST_WINNERS]:
        colour = looks.styles[name].colour if name in looks.styles else GREY
        style = f"--colour:{colour};--all:{count / len(led):.1%};--clear:{clear[name] / count:.1%}"
        said = tag("span", f"leads {count:,}", tag("small", f", {clear[name]:,} clearly"))
        items.append(tag("li", names[name], said, tag("div", style=style)))
    if rest := wins[_MOST_WINNERS:]:
        share = tag("span", f"{sum(count for _, count in rest):,}")
        items.append(tag("li.muted", counted(len(rest), "other model"), share))
    return tag("ul.wins", *items)
