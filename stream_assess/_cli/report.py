"""`stream-assess report`: the answer from finished logs."""

import sys

import click

from .._reports import answers
from .._reports.finished import assessed
from .._reports.plans import check_destinations
from .._values.config import MonitorConfig
from ..logs._formats.paths import expand
from ..logs._request import Request
from . import messages
from .options import Outputs, log_options


@click.command("report")
@click.argument("logs", metavar="LOG...", nargs=-1)
@log_options
@click.option("--labels", metavar="FILE", multiple=True, help="A second log that holds --target.")
@click.option("--on", metavar="A,B=C", multiple=True, help="Both logs' ids; B is C in the labels.")
@click.option("--label-time", metavar="COLUMN", help="Says which of an id's labels is the newest.")
@click.option("--history", metavar="FILE", multiple=True, help="The past, for mase and rmsse.")
@click.option("--season", metavar="STEPS", type=int, help="The lag of their naive forecast. [1]")
@click.option("--quantile-column", metavar="COLUMN", help="For a long log: each row's level.")
@click.option("--blend", is_flag=True, help="Also weigh the predictions, and score their blend.")
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read.")
@click.option("--skip-bad-rows", is_flag=True, help="Count rows with a bad cell, and go on.")
def _command(
    logs: tuple[str, ...],
    labels: tuple[str, ...] | None,
    history: tuple[str, ...] | None,
    request: Request,
    config: MonitorConfig,
    outputs: Outputs,
) -> None:
    """Say which model is best now, by how much, and since when.

    LOG is CSV, TSV, JSON Lines, Parquet or Excel, compressed or not. It may be a folder, a glob,
    or - for standard input.

    \b
    Example:
      stream-assess report log.csv --time when --target actual --models a,b,c --period 1d
    """
    if not logs and sys.stdin.isatty():
        raise click.UsageError("name a log, or pipe one in")
    files, theirs = expand(logs or ["-"]), expand(labels) if labels else None
    past = expand(history) if history else None
    check_destinations([outputs.trace, outputs.html], [*files, *(theirs or ()), *(past or ())])
    with messages.progress() as progress:
        findings = assessed(files, request, config, outputs.trace, theirs, past, progress)
    for note in findings.notes:
        messages.note(note)
    if outputs.html:
        answers.write_page(outputs.html, findings)
    click.echo(answers.as_printed(findings, as_json=outputs.as_json))
