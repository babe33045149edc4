"""Who may read the dashboard."""

import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

CHALLENGE = {"WWW-Authenticate": "Bearer"}


def token_problem(request: Request, token: str | None) -> str | None:
    """Why the request may not read the dashboard, if it may not."""
    if token is None:
        return None
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    # The second is a token that was pasted at the end of an address, "&" and all.
    offers = [request.query_params.get("token", ""), request.url.query.partition("token=")[2]]
    if scheme.lower() == "bearer":
        offers.append(credentials.strip())
    # A plus sign pasted into an address arrives as a space, which no token holds.
    if any(hmac.compare_digest(o.replace(" ", "+").encode(), token.encode()) for o in offers):
        return None
    return "That is not this dashboard's token" if any(offers) else "This dashboard needs its token"


def demand_token(request: Request, token: str | None) -> None:
    if problem := token_problem(request, token):
        raise HTTPException(
            401,
            f"{problem}. Send the header 'Authorization: Bearer TOKEN', or add ?token=TOKEN to the "
            "address, with %26 for &, %23 for # and %25 for %. TOKEN is what it was started with.",
            CHALLENGE,
        )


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
