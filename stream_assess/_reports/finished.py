"""Assessing a finished log."""

import contextlib
from pathlib import Path

import numpy as np

from .._monitors.base import core_of
from .._monitors.following import Following
from .._scoring.losses import Loss
from .._values.config import MonitorConfig
from .._values.inputs import as_weights
from .._values.trace import Trace
from ..logs._blocks import Progress
from ..logs._formats.columnar import Frame
from ..logs._formats.paths import STANDARD_INPUT, several_files
from ..logs._formats.sources import Logs
from ..logs._log import ScoredLog
from ..logs._monitoring import Assessment, TraceWriter, is_parquet
from ..logs._request import Request
from . import answers
from .blending import Blending
from .plans import with_round_period


def assessed(
    logs: Logs,
    request: Request,
    config: MonitorConfig,
    trace_file: Path | None,
    labels: Logs | None,
    progress: Progress = lambda stage, share: None,
) -> answers.Findings:
    log = ScoredLog(logs, request, labels, progress)
    if request.default_period:
        config = with_round_period(config, log)
    following = Following(
        log.models, config.horizon or 1, higher_is_better=bool(config.higher_is_better)
    )

    def follow(segment: object, trace: Trace) -> None:
        if segment is None:
            following.add(trace)

    assessment = Assessment(config, request, brief=not trace_file)
    if not request.metric:  # what a choice cost is a mean over periods, which a metric is not
        assessment.recorders.append(follow)
    assessment.prepare(log.models)
    core = core_of(assessment.overall)
    core.doubts = [*core.doubts, *log.tally.doubts]
    blending = Blending(log.models, config, Loss(str(request.loss_name))) if request.blend else None
    with contextlib.ExitStack() as stack:
        if trace_file:
            file = stack.enter_context(answers.output_file(trace_file))
            writer = TraceWriter(file, parquet=is_parquet(trace_file), by=request.by)
            assessment.recorders.append(stack.enter_context(contextlib.closing(writer)))
        done, weight = 0, 0.0  # samples, and the weight of those that any model scored
        for given in log.samples():
            samples = blending.add(given, stepped=log.stepped) if blending else given
            assessment.feed(samples, log.segments, stepped=log.stepped)
            scored = np.isfinite(samples.losses).any(axis=1)
            weight += float(as_weights(samples.weights, len(samples.losses))[scored].sum())
            progress("Assessing", (done := done + len(samples.losses)) / log.length)
        assessment.close()
    costs = None if request.metric else following.costs(weight)
    blend = blending.close(log.segments, costs.best) if blending and costs else None
    return answers.Findings(
        assessment.overall, config, log.tally, request.by, _title(logs), costs, blend
    )


def _title(logs: Logs) -> str:
    if isinstance(logs, Frame):
        return "Data frame"
    return several_files([STANDARD_INPUT if str(file) == "-" else file.name for file in logs])
