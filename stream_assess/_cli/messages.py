"""What commands say on standard error: errors, notes and progress."""

import contextlib
import io
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import click
import rich.console
import rich.progress

from .._values.checks import OptionError, flagged

_PATIENCE = 2.0  # seconds before progress shows
_LINE_EVERY = 5.0  # seconds between lines of progress, where there is no terminal to draw on


def note(text: object) -> None:
    print(f"Note: {flagged(text)}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def plain_messages() -> Iterator[None]:
    """Show warnings as notes, and what the user can mend as one line with no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal cannot show
    said: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            note(message)

    with warnings.catch_warnings():
        warnings.showwarning = show
        warnings.simplefilter("default", UserWarning)
        try:
            yield
        except BrokenPipeError:
            raise  # click ends quietly
        except OptionError as error:
            raise click.UsageError(flagged(error)) from error
        except (ImportError, MemoryError, OSError, ValueError) as error:
            message = flagged(error) or "out of memory"
            if isinstance(error, OSError) and error.strerror:
                message = error.strerror + (f": {error.filename!r}" if error.filename else "")
            raise click.ClickException(message) from error


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A function to call with a stage and the share of it done. Short runs show nothing."""
    console = rich.console.Console(stderr=True)
    bar = rich.progress.Progress(
        *rich.progress.Progress.get_default_columns()[:3], console=console, transient=True
    )
    task, due = bar.add_task("", total=1), time.monotonic() + _PATIENCE

    def show(stage: str, share: float) -> None:
        nonlocal due
        if time.monotonic() < due or share >= 1:
            return
        if console.is_interactive:
            bar.update(task, description=stage, completed=share)
            bar.start()
        else:
            print(f"{stage}: {share:.0%}", file=sys.stderr, flush=True)
            due = time.monotonic() + _LINE_EVERY

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
