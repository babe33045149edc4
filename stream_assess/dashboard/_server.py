"""Running the app on a background thread."""

import asyncio
import contextlib
import ipaddress
import re
import socket
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from .._monitors.served import Monitors, named
from .._values.checks import Message, check_token, whole_number
from ._app import app_for
from ._messages import Streams

_GRACE = 1.5  # seconds that clients get at the close
_PATIENCE = 10  # seconds that `close` waits


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def local_only(app: ASGIApp, host: str) -> ASGIApp:
    """Reject foreign Host headers, by which a web page could reach a server on this machine."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        header = Headers(scope=scope).get("host", "").lower()
        parts = re.fullmatch(r"(?:\[(.*)\]|([^:]*))(?::\d*)?", header)
        name = (parts[1] or parts[2] or "") if parts else ""
        local = name in ("localhost", host.lower()) or is_loopback(name)
        refusal = (
            "This dashboard answers only to localhost: the Host header names another host. "
            "Have a proxy send 'Host: localhost'."
        )
        await (app if local else PlainTextResponse(refusal, 400))(scope, receive, send)

    return guarded


class Address(NamedTuple):
    host: str  # as it was given
    family: socket.AddressFamily
    place: tuple[Any, ...]


def permitted_address(
    host: str, port: int, token: str | None, allow_unauthenticated: bool
) -> Address:
    """Where to listen, unless that would expose the dashboard by accident."""
    check_token(token)
    if not isinstance(host, str):
        raise TypeError(f"host must be text, such as '127.0.0.1', not {host!r}")
    if not isinstance(allow_unauthenticated, bool):  # or the text "false" would allow it
        raise TypeError(
            f"allow_unauthenticated must be True or False, not {allow_unauthenticated!r}"
        )
    if (port := whole_number("port", port, least=0)) > 65535:
        raise ValueError(f"port must be at most 65535, not {port}")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise OSError(f"cannot find the host {host!r}: {error}") from error
    family, *_, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not (is_loopback(str(place[0])) or token or allow_unauthenticated):
        remedy = Message("set {token=}, or {allow_unauthenticated=:True} to do without")
        raise ValueError(Message("other machines can reach {}: {}", host, remedy))
    return Address(host, family, place)


class _Connection(H11Protocol):
    """Logs no requests: addresses may hold the token, and uvicorn's own switch is global."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.access_log = False

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(_GRACE, self.transport.abort)  # in case it has stopped reading


class Server:
    """A running dashboard. It ends at `close`, after a `with` block, or with the program.

    Attributes:
        url: Its address, without a final slash or the token.
    """

    def __init__(
        self, monitors: Monitors, address: Address, token: str | None, more: Sequence[Route] = ()
    ) -> None:
        named(monitors)  # refused before anything is opened
        listener = _listen(address)
        ip, port, *_ = listener.getsockname()
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(ip, ip)
        self.url = f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
        self._streams = Streams(monitors)
        app = app_for(self._streams, token, more)
        config = uvicorn.Config(
            local_only(app, address.host) if is_loopback(address.place[0]) else app,
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,  # logging is the program's to set up
            timeout_graceful_shutdown=_PATIENCE // 2,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._run, args=(listener,), name="stream_assess dashboard", daemon=True
        )
        self._thread.start()  # the socket is listening already, so early requests just wait
        threading.Thread(
            target=self._streams.keep_time, name="stream_assess clock", daemon=True
        ).start()

    def _run(self, listener: socket.socket) -> None:
        with contextlib.closing(listener):
            asyncio.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        await self._server.serve([listener])
        if self._server.started and listener.fileno() != -1:  # closed while it was starting
            await self._server.shutdown([listener])

    def close(self) -> None:
        """Stop serving and free the port. Closing again does nothing."""
        self._streams.stopped.set()
        self._server.should_exit = True
        self._thread.join(_PATIENCE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<dashboard at {self.url}{'' if self._thread.is_alive() else ', closed'}>"


def _listen(address: Address) -> socket.socket:
    try:
        listener = socket.create_server(address.place, family=address.family)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise OSError(
            error.errno,
            f"cannot listen on {address.host} port {address.place[1]}: {reason}; "
            "port 0 picks any free one",
        ) from error
    # Or a reply's body would wait 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
