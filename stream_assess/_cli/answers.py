"""An assessment as text, as JSON and as a page."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

from .._monitors.base import core_of
from .._monitors.following import Cost, Costs
from .._monitors.saving.files import replacing
from .._values.results import Event, Snapshot, quantity_of
from .._values.rules import DefaultRule
from .._values.verdict import Moment, runner_up
from .._values.words import counted, number, printable
from .._views.pages.shell import report_page
from .._views.text import aligned, ranked, table_lines
from ..logs._assessment import Assessment, LogMonitor
from ..logs._tally import Tally
from ..logs._traces import ThinnedTrace

_EVENTS_SHOWN = 10


def _indented(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    return (f"  {line}" for line in aligned(rows, sides))


def _headline(monitor: LogMonitor, snapshot: Snapshot) -> str:
    """Only under the default rule does a verdict date the lead, but here every rule can."""
    if monitor.lead is None or isinstance(core_of(monitor).rule, DefaultRule):
        return snapshot.verdict
    return f"{snapshot.verdict} {printable(snapshot.best)} has been best since {monitor.lead}."


def _describe(event: Event) -> str:
    model, previous = printable(event.model), printable(str(event.previous))
    return {
        "promotion": f"{model} replaced {previous}, better by {number(abs(event.estimate.value))}",
        "replacement": f"{model} replaced {previous}, which had gone silent",
        "exceeded": f"{model} went beyond the tolerance, at {number(event.estimate.value)}",
        "recovered": f"{model} came back within the tolerance, at {number(event.estimate.value)}",
    }[event.kind]


def _event_lines(title: str, events: Sequence[Event]) -> list[str]:
    shown = [[str(Moment(e.period, e.time)), _describe(e)] for e in events[-_EVENTS_SHOWN:]]
    partial = f" (the last {len(shown)})" if len(shown) < len(events) else ""
    return [title + partial, *_indented(shown, "<<")] if shown else [f"{title}: none"]


def _segment_lines(assessment: Assessment, column: str) -> list[str]:
    overall = assessment.overall.snapshot()
    quantity, also = quantity_of(overall), list(overall.also)
    rows = [[printable(column), "samples", "best", quantity, *map(printable, also), "window"]]
    rows[0] += ["runner-up", "behind by", "best since", "champion"]
    for name, monitor in sorted(assessment.segments.items()):
        snapshot = monitor.snapshot()
        estimate = snapshot.models[snapshot.best]
        rival, gap = runner_up(snapshot) or ("-", math.nan)
        answer = [printable(snapshot.best), number(estimate.value)]
        answer += [number(snapshot.also[metric][snapshot.best].value) for metric in also]
        answer += [f"{estimate.window:,}", printable(rival), number(gap), str(monitor.lead)]
        answer = answer if monitor.lead else ["-"] * len(answer)
        rows.append(
            [printable(name), f"{snapshot.samples:,}", *answer, printable(snapshot.champion)]
        )
    return ["By segment", *_indented(rows, f"<><>{'>' * len(also)}><><<")]


def _cost_lines(costs: Costs, snapshot: Snapshot, horizon: int) -> list[str]:
    choices = [("the best model", costs.best), ("the champion", costs.champion)]
    choices += [(f"fixed window of {k}", cost) for k, cost in costs.windows.items()]
    choices += [(f"always {printable(name)}", costs.models[name]) for name in ranked(snapshot)]
    rows = [[label, number(cost.loss), _coverage(cost)] for label, cost in choices]
    ahead = "a period" if horizon == 1 else counted(horizon, "period")
    title = f"Mean {quantity_of(snapshot)} of following each choice, made {ahead} ahead"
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
    sections: list[Iterable[str]] = [[_headline(monitor, snapshot)], table_lines(snapshot)]
    if by is not None:
        sections.append(_segment_lines(assessment, by))
    changes = [event for event in events if event.previous is not None]
    sections.append(_event_lines("Changes of champion", changes))
    if assessment.settings.tolerance is not None:
        crossings = [event for event in events if event.previous is None]
        sections.append(_event_lines("Crossings of the tolerance", crossings))
    horizon = assessment.settings.horizon
    if costs and snapshot.periods > horizon and len(snapshot.models) > 1:
        sections.append(_cost_lines(costs, snapshot, horizon))
    sections.append(_skipped_lines(tally))
    text = "\n\n".join("\n".join(lines) for lines in sections)
    return text.replace("set the threshold to 0", "pass --threshold 0")


def _monitor_fields(monitor: LogMonitor) -> dict[str, Any]:
    lead = monitor.lead
    return monitor.snapshot().to_dict() | {
        "best_since": lead and {"period": lead.period, "time": lead.time and lead.time.isoformat()},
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


def output_file(path: Path) -> AbstractContextManager[IO[bytes]]:
    """A file that appears whole or not at all, unless it is a pipe or a device."""
    return path.open("wb") if path.exists() and not path.is_file() else replacing(path)


def write_page(path: Path, assessment: Assessment, thinned: ThinnedTrace, title: str) -> None:
    if thinned.trace is not None:
        monitor = assessment.overall
        page = report_page(
            monitor.snapshot(), thinned.trace, monitor.events, title=title, periods=thinned.periods
        )
        with output_file(path) as file:
            file.write(page.encode())
