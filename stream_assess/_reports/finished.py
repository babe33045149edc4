"""Assessing a finished log."""

import contextlib
from pathlib import Path

import numpy as np

from .._monitors.following import Following
from .._values.results import Trace
from ..logs._assessment import Assessment, Settings
from ..logs._formats.data_frames import Frame
from ..logs._formats.paths import STANDARD_INPUT, several_files
from ..logs._request import Request
from ..logs._scoring_pass import Logs, Progress, ScoredLog, read_scored
from ..logs._traces import TraceWriter, is_parquet
from . import answers
from .blending import Blending


def assessed(
    logs: Logs,
    request: Request,
    settings: Settings,
    trace_file: Path | None,
    labels: Logs | None,
    progress: Progress = lambda stage, share: None,
) -> answers.Findings:
    log = read_scored(logs, request, progress, labels)
    following = Following(log.models, settings.horizon, higher_is_better=settings.higher_is_better)

    def follow(segment: object, trace: Trace) -> None:
        if segment is None:
            following.add(trace)

    assessment = Assessment(settings, brief=not trace_file)
    if not request.metric:  # what a choice cost is a mean over periods, which a metric is not
        assessment.recorders.append(follow)
    assessment.prepare(log.models)
    scorer = request.scorer if request.blend else None
    blending = Blending(log.models, settings, scorer) if scorer else None
    with contextlib.ExitStack() as stack:
        if trace_file:
            file = stack.enter_context(answers.output_file(trace_file))
            writer = TraceWriter(file, parquet=is_parquet(trace_file), by=request.by)
            assessment.recorders.append(stack.enter_context(contextlib.closing(writer)))
        weight = _assess(log, assessment, blending, progress)
    costs = None if request.metric else following.costs(weight)
    blend = blending.close() if blending else None
    return answers.Findings(
        assessment.overall, settings, log.tally, request.by, _title(logs), costs, blend
    )


def _title(logs: Logs) -> str:
    if isinstance(logs, Frame):
        return "Data frame"
    return several_files([STANDARD_INPUT if str(file) == "-" else file.name for file in logs])


def _assess(
    log: ScoredLog, assessment: Assessment, blending: Blending | None, progress: Progress
) -> float:
    """Returns the weight of the samples that any model scored."""
    done, weight = 0, 0.0
    for given in log.samples():
        samples = blending.add(given, stepped=log.stepped) if blending else given
        assessment.feed(samples, log.segments, stepped=log.stepped)
        done += len(samples.losses)
        scored = np.isfinite(samples.losses).any(axis=1)
        weight += scored.sum() if samples.weights is None else samples.weights[scored].sum()
        progress("Assessing", done / log.length)
    assessment.close()
    return float(weight)
