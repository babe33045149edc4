"""The routes, and the token that guards them."""

import functools
import hmac
import zlib
from collections.abc import Callable, Sequence

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from .._monitors.served import Monitors, failing_writes, named
from .._values.checks import check_token
from .._values.styles import Html, joined, tag
from .._views.page import POLICY, asset, page
from ..prometheus import MonitorCollector
from ._messages import Streams, Topic, answer_json, history_of, snapshot_of

_LIVE_SCRIPTS = ("theme.js", "plotly.js", "draw.js", "live.js")
_TOKEN_SCRIPTS = ("theme.js", "token.js")
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"{POLICY}; script-src 'self'; connect-src 'self'",
    "Referrer-Policy": "no-referrer",  # the address may hold the token
    "X-Content-Type-Options": "nosniff",
}
CHALLENGE = {"WWW-Authenticate": "Bearer"}


def create_app(monitors: Monitors, *, token: str | None = None) -> Starlette:
    """The dashboard as an ASGI app, to mount in FastAPI or Starlette.

    >>> import stream_assess as sa
    >>> from starlette.applications import Starlette
    >>> from stream_assess.dashboard import create_app
    >>> service = Starlette()
    >>> service.mount("/models", create_app({"churn": sa.Monitor(["old", "new"])}))

    Args:
        monitors: A monitor, or a mapping of names to monitors, whose later changes show too.
        token: If given, every route that holds data demands it, as a bearer token or `?token=`.
    """
    check_token(token)
    named(monitors)
    return app_for(Streams(monitors), token)


def app_for(streams: Streams, token: str | None, more: Sequence[Route] = ()) -> Starlette:
    monitors, registry = streams.monitors, CollectorRegistry()
    registry.register(MonitorCollector(monitors))

    # Starlette runs plain functions on threads, where they may wait for a monitor's lock.
    def index(request: Request) -> Response:
        if problem := token_problem(request, token):
            asking = page("token.html", problem=problem, scripts=_scripts(_TOKEN_SCRIPTS))
            return HTMLResponse(asking, 401, HEADERS | CHALLENGE)
        scripts = _scripts(_LIVE_SCRIPTS)
        live = page("page.html", kind="live", title="stream-assess", head="", scripts=scripts)
        return HTMLResponse(live, headers=HEADERS)

    def as_json(answer: Callable[..., object], request: Request) -> Response:
        demand_token(request, token)
        body = answer_json(answer, monitors, *map(request.query_params.get, ("monitor", "segment")))
        return Response(body, headers=HEADERS, media_type="application/json")

    async def stream(request: Request) -> Response:
        demand_token(request, token)
        query = request.query_params
        for_page = query.get("view") == "page"
        model = query.get("model") if for_page else None
        topic = Topic(for_page, query.get("monitor"), query.get("segment"), model)
        first = await streams.newest(topic)
        return StreamingResponse(
            streams.follow(topic, first) if request.method == "GET" else (),
            headers=HEADERS | {"X-Accel-Buffering": "no"},  # or nginx would hold events back
            media_type="text/event-stream",
        )

    def metrics(request: Request) -> Response:
        demand_token(request, token)
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers=HEADERS | {"Content-Type": content_type})

    async def health(request: Request) -> Response:
        if failing_writes(monitors):  # with no names or causes, since this needs no token
            return PlainTextResponse("writes are failing; the log says why", 503, HEADERS)
        return PlainTextResponse("ok", headers=HEADERS)

    return Starlette(
        routes=[
            Route("/", index),
            Route("/api/snapshot", functools.partial(as_json, snapshot_of), name="snapshot"),
            Route("/api/history", functools.partial(as_json, history_of), name="history"),
            Route("/api/stream", stream),
            Route("/metrics", metrics),
            Route("/healthz", health),
            Route("/static/{name}", _script),
            *more,
        ]
    )


def _script(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _LIVE_SCRIPTS + _TOKEN_SCRIPTS:
        raise HTTPException(404)
    headers = HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
    return Response(asset(name), headers=headers, media_type="text/javascript")


@functools.cache
def _scripts(names: tuple[str, ...]) -> Html:
    # Addresses are relative, to work under any prefix, and change whenever the script does.
    sources = (f"static/{name}?v={zlib.crc32(asset(name).encode()):x}" for name in names)
    return joined(tag("script", src=source) for source in sources)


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
