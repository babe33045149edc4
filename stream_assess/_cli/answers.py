"""An assessment as text, as JSON and as a page."""

import datetime as dt
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._monitors.following import Cost, Costs
from .._values.results import Event, Snapshot
from .._values.words import counted, number, printable
from .._views.pages.shell import report_page
from .._views.text import aligned, as_text, quantity_of, ranked
from ..logs._assessment import Assessment, LogMonitor
from ..logs._tally import Tally
from ..logs._traces import ThinnedTrace

_EVENTS_SHOWN = 10


def _indented(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    return (f"  {line}" for line in aligned(rows, sides))


def _moment(time: dt.datetime | None, period: int) -> str:
    if time is None:
        return f"period {period:,}"
    return time.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00").removesuffix(" 00:00")


def _has_scores(snapshot: Snapshot) -> bool:
    return any(estimate.samples for estimate in snapshot.models.values())


def _runner_up(snapshot: Snapshot) -> tuple[str, float] | None:
    """The nearest rival of the best model, and how far behind it is."""
    for name in ranked(snapshot)[1:]:
        if name not in snapshot.silent and (gap := snapshot.gaps[name]).samples:
            return printable(name), 0.0 - gap.value if snapshot.higher_is_better else gap.value
    return None


def _headline(monitor: LogMonitor, snapshot: Snapshot) -> str:
    if not _has_scores(snapshot):
        return "No model has been scored yet."
    since = _moment(monitor.lead_time, monitor.lead.period)
    lead = ""
    match _runner_up(snapshot):
        case rival, gap if gap > 0:
            lead = f", ahead of {rival} by {number(gap)}"
        case rival, gap if gap == 0:
            lead = f", level with {rival}"
        case rival, gap:  # each pair has its own window, so results can form a cycle
            lead = f", though behind {rival} by {number(-gap)} head to head"
    return f"Best now: {printable(snapshot.best)}{lead}. It has been best since {since}."


def _describe(event: Event) -> str:
    model, previous = printable(event.model), printable(str(event.previous))
    return {
        "promotion": f"{model} replaced {previous}, better by {number(abs(event.estimate.value))}",
        "replacement": f"{model} replaced {previous}, which had gone silent",
        "exceeded": f"{model} went beyond the tolerance, at {number(event.estimate.value)}",
        "recovered": f"{model} came back within the tolerance, at {number(event.estimate.value)}",
    }[event.kind]


def _event_lines(title: str, events: Sequence[Event]) -> list[str]:
    shown = [[_moment(e.time, e.period), _describe(e)] for e in events[-_EVENTS_SHOWN:]]
    partial = f" (the last {len(shown)})" if len(shown) < len(events) else ""
    return [title + partial, *_indented(shown, "<<")] if shown else [f"{title}: none"]


def _segment_lines(assessment: Assessment, column: str) -> list[str]:
    quantity = quantity_of(assessment.overall.snapshot())
    rows = [[printable(column), "samples", "best", quantity, "window", "runner-up", "behind by"]]
    rows[0] += ["best since", "champion"]
    for name, monitor in sorted(assessment.segments.items()):
        snapshot = monitor.snapshot()
        estimate = snapshot.models[snapshot.best]
        rival, gap = _runner_up(snapshot) or ("-", math.nan)
        answer = [printable(snapshot.best), number(estimate.value), f"{estimate.window:,}", rival]
        answer += [number(gap), _moment(monitor.lead_time, monitor.lead.period)]
        answer = answer if _has_scores(snapshot) else ["-"] * len(answer)
        rows.append(
            [printable(name), f"{snapshot.samples:,}", *answer, printable(snapshot.champion)]
        )
    return ["By segment", *_indented(rows, "<><>><><<")]


def _cost_lines(costs: Costs, snapshot: Snapshot) -> list[str]:
    choices = [("the best model", costs.best), ("the champion", costs.champion)]
    choices += [(f"fixed window of {k}", cost) for k, cost in costs.windows.items()]
    choices += [(f"always {printable(name)}", costs.models[name]) for name in ranked(snapshot)]
    rows = [[label, number(cost.loss), _coverage(cost)] for label, cost in choices]
    title = f"Mean {quantity_of(snapshot)} of following each choice, made a period ahead"
    return [title, *_indented(rows, "<><")]


def _coverage(cost: Cost) -> str:
    """Means over different samples cannot be compared, so say when some are missing."""
    whole = math.isclose(cost.coverage, 1)
    return "" if whole else f"on {math.floor(cost.coverage * 1000) / 10:g}% of the samples"


def _skipped_lines(tally: Tally) -> list[str]:
    rows = [
        [f"{count:,}", f"{reason}; the first is {tally.examples[reason]}"]
        for reason, count in tally.skipped.items()
    ]
    title = f"Skipped: {counted(sum(tally.skipped.values()), 'row')}"
    return [title, *_indented(rows, "><")]


def as_report(
    assessment: Assessment, tally: Tally, *, by: str | None, costs: Costs | None = None
) -> str:
    monitor = assessment.overall
    snapshot, events = monitor.snapshot(), monitor.events
    sections: list[Iterable[str]] = [[_headline(monitor, snapshot)], [as_text(snapshot)]]
    if by is not None:
        sections.append(_segment_lines(assessment, by))
    changes = [event for event in events if event.previous is not None]
    sections.append(_event_lines("Changes of champion", changes))
    if assessment.settings.tolerance is not None:
        crossings = [event for event in events if event.previous is None]
        sections.append(_event_lines("Crossings of the tolerance", crossings))
    if costs and snapshot.periods > 1 and len(snapshot.models) > 1:
        sections.append(_cost_lines(costs, snapshot))
    sections.append(_skipped_lines(tally))
    return "\n\n".join("\n".join(lines) for lines in sections)


def _monitor_fields(monitor: LogMonitor) -> dict[str, Any]:
    snapshot, time = monitor.snapshot(), monitor.lead_time
    since = {"period": monitor.lead.period, "time": time and time.isoformat()}
    return snapshot.to_dict() | {
        "best_since": since if _has_scores(snapshot) else None,
        "events": [event.to_dict() for event in monitor.events],
    }


def _cost_fields(cost: Cost) -> dict[str, float | None]:
    return {"loss": cost.loss if math.isfinite(cost.loss) else None, "coverage": cost.coverage}


def as_json(
    assessment: Assessment, tally: Tally, *, by: str | None, costs: Costs | None = None
) -> str:
    fields = _monitor_fields(assessment.overall) | {"skipped": tally.skipped}
    if costs:
        fields["following"] = {
            "best": _cost_fields(costs.best),
            "champion": _cost_fields(costs.champion),
            "windows": {k: _cost_fields(cost) for k, cost in costs.windows.items()},
            "models": {name: _cost_fields(cost) for name, cost in costs.models.items()},
        }
    if by is not None:
        segments = sorted(assessment.segments.items())
        fields["segments"] = {name: _monitor_fields(monitor) for name, monitor in segments}
    return json.dumps(fields, allow_nan=False)


def write_page(path: Path, assessment: Assessment, thinned: ThinnedTrace, title: str) -> None:
    if thinned.trace is not None:
        monitor = assessment.overall
        page = report_page(
            monitor.snapshot(), thinned.trace, monitor.events, title=title, periods=thinned.periods
        )
        path.write_text(page, encoding="utf-8")
