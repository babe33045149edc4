"""`stream-assess watch`: the answer from a growing log, kept up to date."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import rich.console
import rich.live
import rich.text

from .._monitors.base import core_of
from .._monitors.saving.files import claimed
from .._monitors.served import ServedLog
from .._reports import answers
from .._reports.plans import check_destinations
from .._values.config import MonitorConfig
from .._values.names import printable
from ..logs._follow.watcher import GrowingTrace, Watcher
from ..logs._formats.paths import STANDARD_INPUT
from ..logs._monitoring import Assessment, TraceWriter, is_parquet
from ..logs._request import Request
from . import messages
from .options import OUTPUT_FILE, Outputs, log_options
from .serving import Serving, serve_options, stop_signals

_POLL, _INTERVAL = 0.1, 1.0  # seconds


class _Occasional:
    """Runs an action after news: at most once a second, and for at most a tenth of the time."""

    def __init__(self, action: Callable[[], None], *, eager: bool = True) -> None:
        self._action, self._wanted = action, eager
        self._next = 0.0 if eager else None  # else a second after the first news

    def __call__(self, *, news: bool) -> None:
        start, self._wanted = time.monotonic(), self._wanted or news
        if self._wanted and self._next is None:
            self._next = start + _INTERVAL
        if self._wanted and self._next is not None and start >= self._next:
            self._action()
            self._next = start + max(_INTERVAL, 10 * (time.monotonic() - start))
            self._wanted = False


@click.command()
@click.argument("log", default="-")
@log_options
@click.option(
    "--state", metavar="FILE", type=OUTPUT_FILE, help="Save to this file, and go on from it."
)
@serve_options
def watch(
    log: str,
    request: Request,
    config: MonitorConfig,
    outputs: Outputs,
    state: Path | None,
    serving: Serving | None,
) -> None:
    """Follow a growing log, and keep the answer up to date.

    LOG is a CSV or JSON Lines file, or - for standard input. Ctrl-C saves and exits.

    \b
    Example:
      stream-assess watch log.csv --time when --target actual --period 1h --state log.state
    """
    if request.scaled or request.scores_quantiles:
        raise click.UsageError("mase, rmsse and the quantile loss need a finished log; use report")
    path = None if log == "-" else Path(log)
    check_destinations([outputs.trace, outputs.html, state], [path] if path else [])
    if state and outputs.trace and is_parquet(outputs.trace):
        raise click.UsageError("with --state the trace must be CSV, which a restart can add to")
    assessment = Assessment(config, request, brief=not outputs.trace)
    about = answers.measured(request, config)
    title = printable(path.name) if path else STANDARD_INPUT

    with stop_signals() as stopping, contextlib.ExitStack() as stack:
        for option, written in (("--state", state), ("--trace", outputs.trace)):
            if written:
                stack.enter_context(claimed(written, option))
        watcher = stack.enter_context(contextlib.closing(Watcher(path, request, assessment, state)))
        save = watcher.save
        if outputs.trace:
            save = _trace_to(outputs.trace, watcher, request.by, stack)
        publish = _dashboard(serving, watcher, request.by, about, stack)
        show = stack.enter_context(_screen(as_json=outputs.as_json))
        said = {*watcher.tally.odd, *watcher.tally.skipped}

        def findings() -> answers.Findings:
            return answers.Findings(
                assessment.overall, config, watcher.tally, request.by, title, about=about
            )

        def update() -> None:
            _say_news(watcher, said)
            publish()
            if assessment.started:
                show(answers.as_printed(findings(), as_json=outputs.as_json))

        try:
            # Input that ends at once should give a single answer.
            updates = _Occasional(update, eager=path is not None)
            _follow(watcher, [_Occasional(save), updates], stopping)
        finally:
            save()
        watcher.conclude()
        if watcher.ended and not (assessment.started and assessment.overall.snapshot().samples):
            _say_news(watcher, said)
            raise click.ClickException("the log ended without a row that could be used")
        update()
    if outputs.html and assessment.started:
        answers.write_page(outputs.html, findings())


def _follow(watcher: Watcher, chores: list[_Occasional], stopping: Callable[[], bool]) -> None:
    noted = 0
    while not (watcher.ended or stopping()):
        busy, notes = watcher.step(), len(watcher.tally.asides)
        for chore in chores if not watcher.ended else ():
            chore(news=busy or notes > noted)
        noted = notes
        if not (busy or watcher.ended):
            time.sleep(_POLL)
    watcher.stop()


@contextlib.contextmanager
def _screen(*, as_json: bool) -> Iterator[Callable[[str], None]]:
    """A function that redraws a terminal, or else prints each answer that differs from the last."""
    console, last = rich.console.Console(), ""
    redrawn = console.is_interactive and not as_json
    waiting = rich.text.Text("Waiting for the first rows...")
    live = rich.live.Live(waiting, console=console, auto_refresh=False, transient=True)

    def show(answer: str) -> None:
        nonlocal last
        if answer != last and redrawn:
            verdict, _, tables = answer.partition("\n")
            cut = rich.text.Text(tables, no_wrap=True, overflow="ellipsis")
            live.update(rich.console.Group(rich.text.Text(verdict), cut), refresh=True)
        elif answer != last:
            click.echo(answer if as_json or not last else f"\n{'-' * 40}\n\n{answer}")
        last = answer

    with live if redrawn else contextlib.nullcontext():
        if redrawn:
            live.refresh()
        yield show
    if redrawn and last:
        click.echo(last)  # whole, however small the window


def _say_news(watcher: Watcher, said: set[str]) -> None:
    """Each note once, and the first row of each kind that is skipped or odd."""
    tally = watcher.tally
    news = {text: text for text in (*tally.plain_choices, *tally.asides)}
    news |= {why: f"rows with {why}; the first is {tally.examples[why]}" for why in tally.odd}
    news |= {why: f"skipping {tally.examples[why]} ({why})" for why in tally.skipped}
    for key in [key for key in news if key not in said]:
        messages.note(news[key])
        said.add(key)


def _dashboard(
    serving: Serving | None,
    watcher: Watcher,
    by: tuple[str, ...],
    about: str,
    stack: contextlib.ExitStack,
) -> Callable[[], None]:
    """Serve the log's monitor. Returns a function that brings what is served up to date."""
    served, assessment = ServedLog(by), watcher.assessment
    if serving and not (by or assessment.started):
        messages.note("the dashboard starts with the first row, or at once if --models is given")

    def publish() -> None:
        nonlocal serving
        served.skipped = answers.skipped_rows(watcher.tally)
        if assessment.started:
            core_of(assessment.overall).about = about
            served.show(assessment.overall)
        if serving and (by or served):  # a lone monitor's routes answer once the address is out
            stack.enter_context(serving(served))
            serving = None

    publish()
    return publish


def _trace_to(
    path: Path, watcher: Watcher, by: tuple[str, ...], stack: contextlib.ExitStack
) -> Callable[[], None]:
    """Record to `path`. Returns a function that saves the trace and the state in step."""
    recorders = watcher.assessment.recorders
    if is_parquet(path):
        file = stack.enter_context(path.open("wb"))
        writer = TraceWriter(file, parquet=True, by=by)
        recorders.append(stack.enter_context(contextlib.closing(writer)))
        return watcher.save
    trace = GrowingTrace(path, watcher, by=by)
    recorders.append(stack.enter_context(contextlib.closing(trace)).recorder)
    return trace.save
