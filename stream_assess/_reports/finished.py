"""Assessing a finished log."""

import contextlib
import dataclasses
from pathlib import Path

from .._monitors.base import core_of
from .._values.config import MonitorConfig
from ..logs._blocks import Progress
from ..logs._formats.columnar import Frame
from ..logs._formats.paths import STANDARD_INPUT, several_files
from ..logs._formats.sources import Logs
from ..logs._log import ScoredLog
from ..logs._monitoring import Assessment, TraceWriter, is_parquet
from ..logs._request import Request
from . import answers
from .blending import Blending
from .costs import Costing
from .forecasts import in_periods, reach_of, scores_of, with_horizon
from .plans import with_order


def assessed(
    logs: Logs,
    request: Request,
    config: MonitorConfig,
    trace_file: Path | None,
    labels: Logs | None,
    history: Logs | None,
    progress: Progress = lambda stage, share: None,
) -> answers.Findings:
    log = ScoredLog(logs, request, labels, progress, history)
    config = with_horizon(config, reach := reach_of(log, config.clock), log)
    config = with_order(config, request, log, reach)
    first, *others = scores = scores_of(request, log)
    share = dataclasses.replace(config, memory_budget=config.memory_budget // len(scores))
    assessment, *beside = assessments = [
        Assessment(share, score.request, brief=score is not first or not trace_file, overlap=reach)
        for score in scores
    ]
    for each in assessments:
        each.prepare(log.models)
    for each in beside:  # further scores are each segment's own
        core_of(each.overall).segments.stop_borrowing()
    costing = Costing(log, request, config)
    assessment.recorders.append(costing.record)
    core = core_of(assessment.overall)
    core.doubts = [*core.doubts, *log.tally.doubts]
    blending = Blending(log.models, config, request.plain_loss) if request.blend else None
    with contextlib.ExitStack() as stack:
        if trace_file:
            file = stack.enter_context(answers.output_file(trace_file))
            writer = TraceWriter(file, parquet=is_parquet(trace_file), by=request.by)
            assessment.recorders.append(stack.enter_context(contextlib.closing(writer)))
        done = 0
        for given, periods in in_periods(log, config.clock):
            samples = blending.add(given, stepped=log.stepped) if blending else given
            for score, each in zip(scores, assessments, strict=True):
                each.feed(score.of(samples), log.segments, stepped=log.stepped)
            costing.note(samples, periods)
            progress("Assessing", (done := done + len(periods)) / log.length)
        for each in assessments:
            each.close()
    costs = costing.costs((first.of(given), at) for given, at in in_periods(log, config.clock))
    blend = None
    if blending and costs:
        blend = blending.close(log.segments, min(costs.best, costs.by_segment or costs.best))
    further = tuple((score.name, each.overall) for score, each in zip(others, beside, strict=True))
    findings = answers.Findings(
        assessment.overall, config, log.tally, request.by, _title(logs), costs, blend, further
    )._replace(about=answers.measured(request, config))
    findings.attach_beside()
    return findings


def _title(logs: Logs) -> str:
    if isinstance(logs, Frame):
        return "Data frame"
    return several_files([STANDARD_INPUT if str(file) == "-" else file.name for file in logs])
