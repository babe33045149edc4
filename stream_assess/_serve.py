"""Starting the dashboard. Its packages are imported only then."""

from typing import TYPE_CHECKING

from ._monitors.served import Monitors
from ._values.checks import require

if TYPE_CHECKING:
    from .dashboard._server import Address, Server

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8765


def serve(
    monitors: Monitors,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    token: str | None = None,
    allow_unauthenticated: bool = False,
) -> "Server":
    """Start the dashboard on a background thread. It needs the `dashboard` extra.

    The result has a `url` and a `close()`, and closes at the end of a `with` block.

    >>> import stream_assess as sa
    >>> monitor = sa.Monitor(["old", "new"])
    >>> with sa.serve(monitor, port=0) as server:
    ...     monitor.update([0.5, 0.25])
    ...     server.url.startswith("http://127.0.0.1:")
    True

    Args:
        monitors: A monitor, or a mapping of names to monitors, whose later changes show too.
        host: Where to listen. On a loopback address, foreign Host headers are rejected. Any
            other needs `token` or `allow_unauthenticated`.
        port: 0 picks a free one.
        token: If given, every route that holds data demands it, as a bearer token or `?token=`.
        allow_unauthenticated: Whether other machines may read the dashboard without a token.
    """
    address = checked_address(host, port, token, allow_unauthenticated)
    from .dashboard._server import Server

    return Server(monitors, address, token)


def checked_address(
    host: str, port: int, token: str | None, allow_unauthenticated: bool
) -> "Address":
    """Raise whatever `serve` would for these options, without listening."""
    require("uvicorn", "the dashboard", extra="dashboard")
    from .dashboard._server import permitted_address

    return permitted_address(host, port, token, allow_unauthenticated)
