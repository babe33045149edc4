"""The routes."""

import functools
import zlib
from collections.abc import Callable

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from .._monitors.served import Monitors
from .._views.pages.markup import Html, joined, tag
from .._views.pages.shell import POLICY, asset, page
from ..prometheus import MonitorCollector
from ._access import check_token, demand_token
from ._replies import history_json, snapshot_json
from ._sampler import Sampler
from ._streams import Streams, Topic

_SCRIPTS = ("plotly.js", "draw.js", "live.js")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"{POLICY}; script-src 'self'; connect-src 'self'",
    "Referrer-Policy": "no-referrer",  # the address may hold the token
    "X-Content-Type-Options": "nosniff",
}


def create_app(monitors: Monitors, *, token: str | None = None) -> Starlette:
    """The dashboard as an ASGI app, to mount in FastAPI or Starlette. Its history starts now.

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
    return app_for(Sampler(monitors), token)


def app_for(sampler: Sampler, token: str | None) -> Starlette:
    streams, registry = Streams(sampler), CollectorRegistry()
    registry.register(MonitorCollector(sampler.monitors))

    # Starlette runs plain functions on threads, where they may wait for a monitor's lock.
    def index(request: Request) -> Response:
        demand_token(request, token)
        return HTMLResponse(_index(), headers=_HEADERS)

    def as_json(reply: Callable[[Sampler, str | None], str], request: Request) -> Response:
        demand_token(request, token)
        body = reply(sampler, request.query_params.get("monitor"))
        return Response(body, headers=_HEADERS, media_type="application/json")

    async def stream(request: Request) -> Response:
        demand_token(request, token)
        query = request.query_params
        for_page = query.get("view") == "page"
        topic = Topic(for_page, query.get("monitor"), query.get("model") if for_page else None)
        first = await streams.newest(topic)
        return StreamingResponse(
            streams.follow(topic, first) if request.method == "GET" else (),
            headers=_HEADERS | {"X-Accel-Buffering": "no"},  # or nginx would hold events back
            media_type="text/event-stream",
        )

    def metrics(request: Request) -> Response:
        demand_token(request, token)
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers=_HEADERS | {"Content-Type": content_type})

    return Starlette(
        routes=[
            Route("/", index),
            Route("/api/snapshot", functools.partial(as_json, snapshot_json), name="snapshot"),
            Route("/api/history", functools.partial(as_json, history_json), name="history"),
            Route("/api/stream", stream),
            Route("/metrics", metrics),
            Route("/healthz", _health),
            Route("/static/{name}", _script),
        ]
    )


async def _health(request: Request) -> Response:
    return PlainTextResponse("ok", headers=_HEADERS)


def _script(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _SCRIPTS:
        raise HTTPException(404)
    headers = _HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
    return Response(asset(name), headers=headers, media_type="text/javascript")


@functools.cache
def _index() -> str:
    # Addresses are relative, to work under any prefix, and change whenever the script does.
    sources = (f"static/{name}?v={zlib.crc32(asset(name).encode()):x}" for name in _SCRIPTS)
    scripts = joined(tag("script", src=source) for source in sources)
    return page(kind="live", title="stream-assess", head=Html(), scripts=scripts)
