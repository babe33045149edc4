"""`stream-assess report`: the answer from finished logs."""

import contextlib
import sys

import click
import numpy as np

from .._monitors.following import Following
from .._values.results import Trace
from ..logs._assessment import Assessment, SegmentRecorder, Settings
from ..logs._formats.paths import STANDARD_INPUT, expand
from ..logs._log import Progress, ScoredLog, read_files, several_files
from ..logs._request import Request
from ..logs._traces import ThinnedTrace, TraceWriter, is_parquet
from . import answers, messages
from .options import Outputs, check_destinations, log_options


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1)
@log_options
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read.")
@click.option("--skip-bad-rows", is_flag=True, help="Count rows with a bad cell, and go on.")
def report(logs: tuple[str, ...], request: Request, settings: Settings, outputs: Outputs) -> None:
    """Say which model is best now, by how much, and since when.

    LOG is CSV, TSV, JSON Lines, Parquet or Excel, compressed or not. It may be a folder, a glob,
    or - for standard input.

    \b
    Example:
      stream-assess report log.csv --time when --target actual --models a,b,c --period 1d
    """
    if not logs and sys.stdin.isatty():
        raise click.UsageError("name a log, or pipe one in")
    files = expand(logs or ["-"])
    check_destinations([outputs.trace, outputs.html], files)
    thinned = ThinnedTrace()
    with messages.progress() as progress, contextlib.ExitStack() as stack:
        log = read_files(files, request, progress)
        following = Following(
            log.models, settings.horizon, higher_is_better=settings.higher_is_better
        )

        def follow(segment: str | None, trace: Trace, first_period: int) -> None:
            if segment is None:
                following.add(trace)

        recorders: list[SegmentRecorder] = [thinned] if outputs.html else []
        if not request.metric:  # what a choice cost is a mean over periods, which a metric is not
            recorders.append(follow)
        assessment = Assessment(settings, recorders)
        assessment.prepare(log.models, log.segments)
        if path := outputs.trace:
            file = stack.enter_context(answers.output_file(path))
            writer = TraceWriter(file, parquet=is_parquet(path), segmented=request.by is not None)
            recorders.append(stack.enter_context(contextlib.closing(writer)))
        weight = _assess(log, assessment, progress)

    for note in (*log.tally.plain_choices, *log.tally.notes):
        messages.note(note)
    if outputs.html:
        title = several_files([STANDARD_INPUT if str(f) == "-" else f.name for f in files])
        answers.write_page(outputs.html, assessment, thinned, title)
    render = answers.as_json if outputs.as_json else answers.as_report
    costs = None if request.metric else following.costs(weight)
    click.echo(render(assessment, log.tally, by=request.by, costs=costs))


def _assess(log: ScoredLog, assessment: Assessment, progress: Progress) -> float:
    """Returns the weight of the samples that any model scored."""
    done, weight = 0, 0.0
    for samples in log.samples():
        assessment.feed(samples, stepped=log.stepped)
        done += len(samples.losses)
        scored = np.isfinite(samples.losses).any(axis=1)
        weight += scored.sum() if samples.weights is None else samples.weights[scored].sum()
        progress("Assessing", done / log.length)
    assessment.close()
    return float(weight)
