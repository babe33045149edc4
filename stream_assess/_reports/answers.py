"""An assessment as text, as JSON and as a page, and as the object that `report` returns."""

import dataclasses
import datetime as dt
import functools
import importlib.util
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from .._engine.cautions import Caution
from .._engine.segments import MOST_SEGMENTS
from .._monitors.base import BaseMonitor, Readable, core_of
from .._monitors.following import Cost, Costs
from .._monitors.saving.files import replacing
from .._values.checks import Message, require
from .._values.config import MonitorConfig
from .._values.names import aligned, counted, expected, number, printable, texts_of
from .._values.results import (
    ByModel,
    Event,
    Snapshot,
    also_cells,
    also_digits,
    also_headings,
    as_html,
    digits_in,
    quantity_of,
    table_lines,
)
from .._values.times import as_datetime
from .._values.trace import Trace
from .._values.verdict import Moment, runner_up, without_warnings
from .._views.accounts import (
    Blended,
    Comparison,
    all_events,
    best_since,
    comparison,
    dated_verdict,
    event_sentence,
    own_events,
)
from .._views.page import framed, report_page
from .._views.panels import has_leader
from ..logs._request import Request
from ..logs._tally import Tally, quoted
from .plans import check_destinations, is_unordered

_EVENTS_SHOWN = 10
_CROSSINGS = ("exceeded", "recovered")


class Findings(NamedTuple):
    """A log's monitor, and the rest of what is told about the log."""

    monitor: BaseMonitor
    config: MonitorConfig
    tally: Tally
    by: tuple[str, ...]
    title: str
    costs: Costs | None = None
    blend: Blended | None = None
    beside: tuple[tuple[str, BaseMonitor], ...] = ()  # further scores, by name
    about: str = ""  # what was measured

    @property
    def notes(self) -> list[str]:
        notes, count = [*self.tally.plain_choices, *self.tally.notes], len(self.monitor.segments)
        if self.by and core_of(self.monitor).segments.full and count < MOST_SEGMENTS:
            notes.append(
                Message(
                    "there is memory for only {}, so the rows of any later ones count only "
                    "overall; raise {memory_budget=}",
                    counted(count, "segment"),
                )
            )
        horizon = self.config.horizon or 1
        lower = Message(" or a lower {horizon=}") if horizon > 1 else ""
        asked_for_costs = self.costs and (self.blend or horizon > 1)
        if asked_for_costs and (periods := self.monitor.snapshot().periods) <= horizon:
            notes.append(
                Message(
                    "no choice has a cost, since each is served {} after it is made and the "
                    "log has only {}; pass a shorter {period=}{}",
                    counted(horizon, "period"),
                    counted(periods, "period"),
                    lower,
                )
            )
        return notes

    @property
    def segments(self) -> list[tuple[Any, Readable]]:
        return sorted(self.monitor.segments.items(), key=lambda item: item[0])

    def snapshot(self) -> Snapshot:
        """The monitor's, with the blend in its verdict."""
        found = self.monitor.snapshot()
        if not self.blend:
            return found
        said = self.blend.verdict(found, without_warnings(found))
        return dataclasses.replace(found, verdict=" ".join([said, *found.warnings.values()]))

    def comparison(self, snapshot: Snapshot) -> Comparison | None:
        return comparison(self.costs, self.blend, snapshot, self.config.horizon or 1)

    def attach_beside(self) -> None:
        """Have the monitor's snapshots show the further scores, which are each segment's own."""
        for _, other in self.beside:
            core_of(other).segments.stop_borrowing()
        core_of(self.monitor).beside = {name: core_of(other) for name, other in self.beside}

    def lead(self, part: Readable) -> Moment | None:
        return best_since(core_of(self.monitor), part)


def _parts(segment: Any) -> list[str]:
    return [printable(part) for part in (segment if isinstance(segment, tuple) else [segment])]


def _indented(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    return (f"  {line}" for line in aligned(rows, sides))


def _event_lines(title: str, events: Sequence[Event], by: Sequence[str] = ()) -> list[str]:
    shown = []
    for event in events[-_EVENTS_SHOWN:]:
        parts = zip(map(printable, by), _parts(event.segment), strict=False)
        segment = [f"{column}={part}" for column, part in parts]
        shown.append([str(Moment(event.period, event.time)), *segment, event_sentence(event)])
    partial = f" (the last {len(shown)})" if len(shown) < len(events) else ""
    return (
        [title + partial, *_indented(shown, "<" * (2 + len(by)))] if shown else [f"{title}: none"]
    )


def _event_sections(findings: Findings) -> Iterator[list[str]]:
    whole = own_events(findings.monitor)
    of_segments = [event for event in all_events(findings.monitor) if event.segment is not None]
    proved = "" if findings.monitor.snapshot().incumbent else " that proved lasting"
    changes = f"Changes of champion{proved}"
    for title, crossing in ((changes, False), ("Crossings of the tolerance", True)):
        if not crossing or findings.config.tolerance is not None:
            yield _event_lines(title, [e for e in whole if (e.kind in _CROSSINGS) == crossing])
        if some := [e for e in of_segments if (e.kind in _CROSSINGS) == crossing]:
            yield _event_lines(f"{title} by segment", some, findings.by)


def _segment_lines(findings: Findings, overall: Snapshot) -> list[str]:
    quantity, also, by = quantity_of(overall), list(overall.also), findings.by
    rows = [[*map(printable, by), "samples", "best"]]
    rows[0] += [cell for each in (quantity, *also_headings(overall)) for cell in (each, "window")]
    rows[0] += ["runner-up", "behind by", "borrowed", "best since", "champion", "warnings"]
    for name, segment in findings.segments:
        snapshot, lead = segment.snapshot(), findings.lead(segment)
        estimate = snapshot.models[snapshot.best]
        rival, gap = runner_up(snapshot) or ("-", math.nan)
        answer = [printable(snapshot.best), number(estimate.value, digits_in(snapshot))]
        answer.append(f"{estimate.window:,}")
        answer += also_cells(snapshot, snapshot.best, also_digits(snapshot))
        answer += [printable(rival), number(gap)]
        answer += [f"{snapshot.borrowed:.0%}", str(lead or "-")]
        answer = answer if has_leader(snapshot) else ["-"] * len(answer)
        barred = [f"{printable(model)} barred" for model in snapshot.barred]
        answer += [printable(snapshot.champion), ", ".join([*snapshot.warnings, *barred])]
        rows.append([*_parts(name), f"{snapshot.samples:,}", *answer])
    if not any(row[-1] for row in rows[1:]):
        rows[0][-1] = ""
    return ["By segment", *_indented(rows, f"{'<' * len(by)}><>{'>>' * len(also)}><>><<<")]


def _moments(blend: Blended, zone: dt.tzinfo) -> list[Moment]:
    pairs = zip(blend.period.tolist(), blend.time.astype(np.int64).tolist(), strict=True)
    return [Moment(period, as_datetime(micros, zone)) for period, micros in pairs]


def _weight_lines(blend: Blended, zone: dt.tzinfo) -> list[str]:
    """After each quarter of the periods."""
    moments = _moments(blend, zone)
    closes = sorted({math.ceil(len(moments) * quarter / 4) - 1 for quarter in range(1, 5)})
    rows = [["model", *(str(moments[close]) for close in closes[:-1]), "now"]]
    for model in blend.heaviest_first:
        shares = (f"{share:.1%}" for share in blend.weights[closes, model])
        rows.append([printable(blend.models[model]), *shares])
    return ["Weights of the blend", *_indented(rows, "<" + ">" * len(closes))]


def _series_lines(blend: Blended, by: Sequence[str]) -> list[str]:
    order = blend.heaviest_first
    rows = [[*map(printable, [*by, *(blend.models[m] for m in order)]), "90% interval", "covered"]]
    for name, (weights, reach, coverage, intervals) in sorted(blend.series.items()):
        held = f"{coverage:.1%} of {intervals:,}" if intervals else "-"
        shares = (f"{weights[model]:.1%}" for model in order)
        interval = f"±{number(reach)}" if reach < math.inf else "-"
        rows.append([*_parts(name), *shares, interval, held])
    return ["The blend by segment", *_indented(rows, "<" * len(by) + ">" * (len(order) + 2))]


def skipped_rows(tally: Tally) -> list[tuple[int, str]]:
    """Counts, each with its reason."""
    return [(n, f"{why}; the first is {tally.examples[why]}") for why, n in tally.skipped.items()]


def _skipped_lines(tally: Tally) -> list[str]:
    rows = [[f"{count:,}", reason] for count, reason in skipped_rows(tally)]
    title = f"Skipped: {counted(sum(tally.skipped.values()), 'row')}"
    return [title, *_indented(rows, "><")]


def as_report(findings: Findings) -> str:
    snapshot = findings.monitor.snapshot()
    verdict = dated_verdict(core_of(findings.monitor), findings.monitor)
    if findings.blend:
        verdict[0] = findings.blend.verdict(snapshot, verdict[0])
    sections: list[Iterable[str]] = [[" ".join(verdict)], table_lines(snapshot)]
    if findings.by:
        sections.append(_segment_lines(findings, snapshot))
    if not is_unordered(findings.config):
        sections += _event_sections(findings)
    if findings.blend:
        sections.append(_weight_lines(findings.blend, findings.config.clock.zone))
        if findings.blend.series:
            sections.append(_series_lines(findings.blend, findings.by))
    if costs := findings.comparison(snapshot):
        sections.append([costs.title, *_indented(costs.rows, "<><<")])
    sections.append(_skipped_lines(findings.tally))
    return "\n\n".join("\n".join(lines) for lines in sections)


def _moment_fields(moment: Moment) -> dict[str, Any]:
    return {"period": moment.period, "time": moment.time and moment.time.isoformat()}


def _monitor_fields(findings: Findings, part: Readable) -> dict[str, Any]:
    lead, fields = findings.lead(part), dict[str, Any](part.snapshot().to_dict())
    return fields | {
        "best_since": lead and _moment_fields(lead),
        "events": [event.to_dict() for event in own_events(part)],
    }


def _cost_fields(cost: Cost) -> dict[str, float | None]:
    return {"loss": cost.loss if math.isfinite(cost.loss) else None, "coverage": cost.coverage}


def _blend_fields(blend: Blended, zone: dt.tzinfo) -> dict[str, Any]:
    history = [
        _moment_fields(moment) | {"weights": dict(zip(blend.models, weights, strict=True))}
        for moment, weights in zip(_moments(blend, zone), blend.weights.tolist(), strict=True)
    ]
    return {"weights": dict(history[-1]["weights"]), "history": history}


def _series_fields(blend: Blended | None, name: Any) -> dict[str, Any]:
    if not blend or name not in blend.series:
        return {}
    weights, *figures, intervals = blend.series[name]
    reach, coverage = (each if math.isfinite(each) else None for each in figures)
    shares = dict(zip(blend.models, weights, strict=True))
    fields = {"weights": shares, "reach": reach, "coverage": coverage, "intervals": intervals}
    return {"blend": fields}


def as_fields(findings: Findings) -> dict[str, Any]:
    fields = _monitor_fields(findings, findings.monitor)
    fields["skipped"] = dict(findings.tally.skipped)
    if costs := findings.costs:
        fields["following"] = {
            "best": _cost_fields(costs.best),
            "champion": _cost_fields(costs.champion),
            "windows": {str(k): _cost_fields(cost) for k, cost in costs.windows.items()},
            "models": {name: _cost_fields(cost) for name, cost in costs.models.items()},
        }
        if costs.by_segment:
            fields["following"]["by_segment"] = _cost_fields(costs.by_segment)
    if blend := findings.blend:
        fields["following"]["blend"] = _cost_fields(blend.cost)
        fields["verdict"] = findings.snapshot().verdict
        fields["blend"] = _blend_fields(blend, findings.config.clock.zone)
    if findings.by:
        segments = findings.segments
        texts = texts_of([name for name, _ in segments])
        fields["segments"] = {
            text: _monitor_fields(findings, segment)
            | _series_fields(blend, name)
            | ({"segment": list(name)} if len(findings.by) > 1 else {})
            for text, (name, segment) in zip(texts, segments, strict=True)
        }
    return fields


def as_printed(findings: Findings, *, as_json: bool) -> str:
    """What the commands print."""
    if as_json:
        return json.dumps(as_fields(findings), allow_nan=False)
    text = re.sub("set the threshold (to )?", "pass --threshold ", as_report(findings))
    return text.replace("set higher_is_better", "pass --higher-is-better")


def measured(request: Request, config: MonitorConfig) -> str:
    """For the reader of a page, who has not seen the command."""
    loss, length = request.loss_name, config.clock.period
    what = f"the {printable(loss)} loss" if loss else "the log's own values"
    what = "a custom loss" if loss == "function" else what
    what = printable(", ".join(request.metric)) or what
    columns = {
        "true values": request.target,
        "models' names": request.model_column,
        "models' values": request.value_column,
        "times": request.time,
        "weights": request.weight,
        "units": request.unit,
    }
    roles = ", ".join(f"{role} in {quoted(name)}" for role, name in columns.items() if name)
    said = [f"Measured: {what}{', with ' * bool(roles)}{roles}."]
    for column, values in request.where.items():
        said.append(f"Only rows where {quoted(column)} is {' or '.join(map(quoted, values))}.")
    if length:
        said.append(
            f"A period is {counted(length, 'sample') if isinstance(length, int) else length}."
        )
    return " ".join(said)


def as_page(findings: Findings) -> str:
    core_of(findings.monitor).about = findings.about
    return report_page(
        findings.monitor,
        title=findings.title,
        by=findings.by,
        skipped=skipped_rows(findings.tally),
        notes=findings.notes,
        blend=findings.blend,
        costs=findings.comparison(findings.monitor.snapshot()),
    )


def output_file(path: Path) -> AbstractContextManager[IO[bytes]]:
    """A file that appears whole or not at all, unless it is a pipe or a device."""
    return path.open("wb") if path.exists() and not path.is_file() else replacing(path)


def write_page(path: Path, findings: Findings) -> None:
    page = as_page(findings)
    with output_file(path) as file:
        file.write(page.encode())


class Standing:
    """How the models stand at the end of a log, or of one segment's rows."""

    def __init__(self, monitor: Readable) -> None:
        self._monitor = monitor

    @functools.cached_property
    def snapshot(self) -> Snapshot:
        return self._monitor.snapshot()

    @functools.cached_property
    def trace(self) -> Trace:
        """The history, which in a long log is coarser with age."""
        return self._monitor.history()

    @property
    def events(self) -> tuple[Event, ...]:
        return own_events(self._monitor)

    def __repr__(self) -> str:
        return repr(self.snapshot)

    def _repr_html_(self) -> str | None:
        return as_html(self.snapshot)


class _Segments(ByModel[Standing]):
    """Names are text, as in a file, but a column's own numbers find them too."""

    def __getitem__(self, name: Any) -> Standing:
        texts: Any = tuple(map(_as_text, name)) if isinstance(name, tuple) else _as_text(name)
        if texts not in self._items:
            advice = expected(texts, self) if self else "pass by= to have segments"
            raise KeyError(f"no segment is named {name!r}; {advice}")
        return self._items[texts]

    def __repr__(self) -> str:
        return f"<segments {list(self)}>"


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class Report(Standing):
    """The answer from a log. It prints as the command does, and in a notebook shows its page.

    Attributes:
        snapshot, trace, events: Of the whole log.
        segments: By name, each one's `snapshot`, `trace` and `events`.
        skipped: How many rows were left out, by reason.
        notes: Whatever else a reader of the results should know, as sentences.
    """

    def __init__(self, findings: Findings, logs: list[Path]) -> None:
        super().__init__(findings.monitor)
        self._findings, self._logs = findings, logs
        findings.attach_beside()  # which no monitor pickles
        self.snapshot = findings.snapshot()
        self.segments: Mapping[Any, Standing] = _Segments(
            (name, Standing(segment)) for name, segment in findings.segments
        )
        self.skipped: Mapping[str, int] = ByModel(findings.tally.skipped)
        self.notes = tuple(map(str, findings.notes))

    def __reduce__(self) -> tuple[Any, ...]:
        # A segment pickles only with its monitor, and a monitor without its doubts.
        return Report, (self._findings, self._logs), core_of(self._findings.monitor).doubts or None

    def __setstate__(self, doubts: Sequence[Caution]) -> None:
        core_of(self._findings.monitor).doubts = doubts
        self.snapshot = self._findings.snapshot()

    def to_frame(self) -> Any:
        """A pandas frame with a row for each model, in each segment if there are any.

        Its columns are `by`, as text, `model`, those of `Snapshot.to_frame()`, and `borrowed`.
        """
        whole = self.snapshot.to_frame().reset_index()
        if not self.segments:
            return whole
        by = [f"segment_{name}" if name in whole else name for name in self._findings.by]
        parts = {name: segment.snapshot for name, segment in self.segments.items()}
        frames = {n: part.to_frame().assign(borrowed=part.borrowed) for n, part in parts.items()}
        return require("pandas", "to_frame()").concat(frames, names=by).reset_index()

    def to_dict(self) -> dict[str, Any]:
        """What `stream-assess report --json` prints."""
        return as_fields(self._findings)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page. It needs the `dashboard` extra."""
        check_destinations([path := Path(path).expanduser()], self._logs)
        write_page(path, self._findings)

    def __repr__(self) -> str:
        notes = "".join(f"\nNote: {note}" for note in self.notes)
        return as_report(self._findings) + (notes and f"\n{notes}")

    def _repr_html_(self) -> str | None:
        if not importlib.util.find_spec("plotly"):
            return None  # the notebook then shows the text
        return framed(as_page(self._findings))
