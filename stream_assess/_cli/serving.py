"""What long-running commands share: the dashboard's options, and stopping between two changes."""

import contextlib
import functools
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import click
from click.core import ParameterSource

from .._monitors.served import Monitors
from .._serve import DEFAULT_HOST, DEFAULT_PORT, checked_address
from .messages import plain_messages

if TYPE_CHECKING:
    from ..dashboard._server import Address, Server

Serving: TypeAlias = Callable[[Monitors], "Server"]

_SETTINGS = ("host", "port", "token", "allow_unauthenticated")
_OPTIONS = (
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
        help="A secret that every request must give.",
    ),
    click.option(
        "--allow-unauthenticated",
        is_flag=True,
        help="Let other machines use it without a token.",
    ),
)


def with_all(options: Sequence[Any], command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(options):
        option(command)
    return command


def address_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the server's settings, and pass them to the command as `listen`."""

    @functools.wraps(command)
    def with_address(*arguments: Any, **options: Any) -> None:
        listen = {name: options.pop(name) for name in _SETTINGS}
        command(*arguments, listen=listen, **options)

    return with_all(_OPTIONS, with_address)


def serve_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --serve and its settings, and pass the command `serving`.

    That is None, or a function that starts the dashboard and prints its address.
    """

    @click.option("--serve", is_flag=True, help="Show the live dashboard.")
    @address_options
    @functools.wraps(command)
    def with_serving(*arguments: Any, serve: bool, listen: dict[str, Any], **options: Any) -> None:
        if serve:  # the address is checked now, before the command does any long work
            start = functools.partial(listening, address=permitted(**listen), token=listen["token"])
        else:
            refuse_without_serve(*_SETTINGS)
        command(*arguments, serving=start if serve else None, **options)

    return with_serving


def refuse_without_serve(*parameters: str) -> None:
    for name in parameters:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --serve")


def permitted(**listen: Any) -> "Address":
    with plain_messages():
        return checked_address(**listen)


def listening(
    monitors: Monitors, address: "Address", token: str | None, more: Sequence[Any] = ()
) -> "Server":
    from ..dashboard._server import Server

    with plain_messages():
        server = Server(monitors, address, token, more)
    query = "?token=YOUR_TOKEN" if token else ""
    click.echo(f"Dashboard at {server.url}/{query}", err=True)
    return server


@contextlib.contextmanager
def stop_signals() -> Iterator[Callable[[], bool]]:
    """Only take note of a signal, so that it never lands in the middle of a change."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # under nohup it stays ignored
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
