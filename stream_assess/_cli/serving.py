"""The options of every command that can show the dashboard."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import click
from click.core import ParameterSource

from .._monitors.served import Monitors
from .._serve import DEFAULT_HOST, DEFAULT_PORT, checked_address, serve

if TYPE_CHECKING:
    from ..dashboard._server import Server

Serving: TypeAlias = Callable[[Monitors], "Server"]

_SETTINGS = ("host", "port", "token", "allow_unauthenticated")
_OPTIONS = (
    click.option("--serve", is_flag=True, help="Show the live dashboard."),
    click.option("--host", default=DEFAULT_HOST, show_default=True, help="Where it listens."),
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="PORT",
        default=DEFAULT_PORT,
        show_default=True,
        help="0 picks a free one.",
    ),
    click.option(
        "--token",
        envvar="STREAM_ASSESS_TOKEN",
        show_envvar=True,
        help="A secret that its readers must give.",
    ),
    click.option(
        "--allow-unauthenticated",
        is_flag=True,
        help="Let other machines read it without a token.",
    ),
)


def serve_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --serve and its settings, and pass the command `serving`.

    That is None, or a function that starts the dashboard and prints its address.
    """

    @functools.wraps(command)
    def with_serving(*arguments: Any, **options: Any) -> None:
        settings = {name: options.pop(name) for name in _SETTINGS}
        if options.pop("serve"):
            with _as_click_errors():  # now, before the command does any long work
                checked_address(**settings)
            command(*arguments, serving=functools.partial(_start, **settings), **options)
        else:
            refuse_without_serve(*_SETTINGS)
            command(*arguments, serving=None, **options)

    for option in reversed(_OPTIONS):
        option(with_serving)
    return with_serving


def refuse_without_serve(*parameters: str) -> None:
    for name in parameters:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --serve")


def _start(monitors: Monitors, **settings: Any) -> "Server":
    with _as_click_errors():
        server = serve(monitors, **settings)
    query = "?token=YOUR_TOKEN" if settings["token"] else ""
    click.echo(f"Dashboard at {server.url}/{query}", err=True)
    return server


@contextlib.contextmanager
def _as_click_errors() -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, ValueError) as error:
        message = getattr(error, "strerror", None) or str(error)
        for name, option in [("a token", "--token"), (_SETTINGS[-1], "--allow-unauthenticated")]:
            message = message.replace(name, option)
        raise click.ClickException(message) from error
