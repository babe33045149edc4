"""The routes that the service adds to the dashboard's."""

import asyncio
import contextlib
import json
import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from .._monitors.served import LONE_NAME
from .._values.checks import BadRowsError, flagged
from .._views.view import compact_json
from ..dashboard._app import HEADERS, demand_token
from .bodies import MOST_BYTES, RefusalError
from .service import FAILURES, Service

_FIELDS = {"predictions": "predictions", "labels": "y", "losses": "losses"}  # by route


def service_routes(service: Service, token: str | None) -> list[Route]:
    def done(job: Callable[..., object], *arguments: object) -> Awaitable[object]:
        return asyncio.wrap_future(service.submit(job, *arguments))

    async def write(field: str, request: Request) -> object:
        name = _parameter(request, "monitor", LONE_NAME)
        return await done(service.write, name, field, await _body_of(request))

    async def read(request: Request) -> object:
        return await done(service.standing, request.query_params.get("monitor"))

    async def deploy(request: Request) -> object:
        name = _parameter(request, "monitor", LONE_NAME)
        return await done(service.deploy, name, _model_in(await _body_of(request)))

    async def remove(request: Request) -> object:
        name = _parameter(request, "monitor", LONE_NAME)
        return await done(service.remove, name, _parameter(request, "model"))

    async def delete(request: Request) -> object:
        return await done(service.delete, _parameter(request, "monitor"))

    def route(name: str, method: str, work: Callable[[Request], Awaitable[object]]) -> Route:
        async def guarded(request: Request) -> object:
            if method != "GET":
                _refuse_web_pages(request)
            return await work(request)

        async def answer(request: Request) -> Response:
            demand_token(request, token)
            status, content = await _outcome(guarded(request))
            return Response(compact_json(content), status, HEADERS, "application/json")

        return Route(f"/api/{name}", answer, methods=[method], name=name)

    return [
        *(route(name, "POST", partial(write, field)) for name, field in _FIELDS.items()),
        route("ledger", "GET", read),
        route("champion", "POST", deploy),
        route("model", "DELETE", remove),
        route("monitor", "DELETE", delete),
    ]


def _parameter(request: Request, name: str, default: str | None = None) -> str:
    if (value := request.query_params.get(name, default)) is None:
        raise RefusalError(400, f"say which {name}, with ?{name}=NAME")
    return value


def _model_in(body: bytes) -> str:
    with contextlib.suppress(RecursionError, ValueError):
        match json.loads(body):
            case {"model": str(model), **others} if not others:
                return model
    raise RefusalError(400, 'the body must be JSON such as {"model": "b"}, with no other field')


async def _outcome(work: Awaitable[object]) -> tuple[int, object]:
    try:
        return 200, await work
    except RefusalError as error:
        return error.status, {"error": str(error)}
    except BadRowsError as error:
        where = {"row": error.rows[0], "field": error.field or None, "bad_rows": error.rows}
        return 422, {"error": flagged(error), **where}
    except FAILURES as error:
        full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        cause = flagged(error) or "out of memory"
        said = f"no row was taken and nothing has changed, so try again: {cause}"
        return 507 if full else 503, {"error": said}


def _refuse_web_pages(request: Request) -> None:
    """Browsers name a page's origin, and ask before they send JSON to another."""
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
        raise RefusalError(403, "a web page on another origin may not write")
    kind = request.headers.get("content-type", "application/json")
    if kind.partition(";")[0].strip().lower() != "application/json":
        raise RefusalError(415, "send the header 'Content-Type: application/json'")


async def _body_of(request: Request) -> bytes:
    too_large = RefusalError(413, f"the body is over {MOST_BYTES >> 20} MiB, the limit")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > MOST_BYTES:
                raise too_large
    except ClientDisconnect:
        raise RefusalError(400, "the body was cut short") from None
    return bytes(body)
