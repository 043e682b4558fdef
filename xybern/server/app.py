"""The application joins every route, and the tasks that run beside them."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from types import FrameType
from typing import Any

from prometheus_client import generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from xybern.journal.delivery import deliver
from xybern.model.admin import NotFound
from xybern.protocol.wire import PREFIX, Problem
from xybern.server import compat, dashboard, devices, retention, web
from xybern.server.api import admin, openapi, processes
from xybern.server.api.endpoints import ApiCall, Endpoint, json_response
from xybern.server.notifications import delivery
from xybern.server.state import ServerState
from xybern.workspace.embedded import EmbeddedDecisionPoint
from xybern.workspace.workspace import DEFAULT

ENDPOINTS = (*processes.ENDPOINTS, *admin.ENDPOINTS, *devices.ENDPOINTS)


def create(server_state: ServerState) -> Starlette:
    beside = {
        "/healthz": Endpoint("GET", "", "anyone", _health, "Whether the database can take decisions"),
        "/metrics": Endpoint("GET", "", "approver", _metrics, "The figures of the key's workspace"),
        PREFIX + "/openapi.json": Endpoint("GET", "", "anyone", _description, "The API"),
    }
    routes = [
        *(endpoint.route() for endpoint in (*ENDPOINTS, *compat.ENDPOINTS)),
        *(Route(path, endpoint.respond) for path, endpoint in beside.items()),
        *dashboard.routes(),
        *web.routes(),
    ]
    app = Starlette(
        routes=routes, lifespan=partial(_running, server_state), exception_handlers={HTTPException: _no_route}
    )
    app.state.server_state = server_state
    return app


async def _health(call: ApiCall) -> dict[str, str]:
    await run_in_threadpool(call.server_state.store.check)
    return {"status": "ok"}


async def _metrics(call: ApiCall) -> Response:
    text = await run_in_threadpool(generate_latest, call.caller.tenant.metrics)
    return Response(text, media_type="text/plain; version=0.0.4")


async def _description(call: ApiCall) -> dict[str, Any]:
    return _described()


_described = cache(partial(openapi.describe, ENDPOINTS))


def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if not request.url.path.startswith("/api/"):
        return web.error_page(NotFound("There is no such page."))
    problem = Problem("no_route", f"{error.detail}. {PREFIX}/openapi.json lists the routes.")
    return json_response(problem, error.status_code, dict(error.headers or {}))


@asynccontextmanager
async def _running(server_state: ServerState, app: Starlette) -> AsyncIterator[None]:
    for number in (signal.SIGINT, signal.SIGTERM):
        _close_on(number, server_state)
    sweeping = asyncio.create_task(_sweep_embedded_journal(server_state))
    expiring = asyncio.create_task(retention.apply(server_state))
    notifying = asyncio.create_task(delivery.run(server_state))
    yield
    server_state.closing.set()
    await notifying
    await expiring
    await sweeping
    server_state.store.close()


def _close_on(number: int, server_state: ServerState) -> None:
    """Uvicorn waits for open responses before it tells the application to stop, so watches must hear of it sooner."""
    loop, uvicorns = asyncio.get_running_loop(), signal.getsignal(number)

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(server_state.closing.set)
        if callable(uvicorns):
            uvicorns(number, frame)

    signal.signal(number, handle)


async def _sweep_embedded_journal(server_state: ServerState) -> None:
    """Programs on this machine that have no login, and were killed, leave their last records there."""
    if server_state.location.database is not None:
        return
    embedded = EmbeddedDecisionPoint(
        (await run_in_threadpool(server_state.tenant, DEFAULT)).workspace, server_state.location.home
    )
    closing = asyncio.ensure_future(server_state.closing.wait())
    while not closing.done():
        try:
            await run_in_threadpool(deliver, embedded.journal, embedded.ingest)
        except Exception as error:
            logging.getLogger("xybern.server").error("The embedded journal could not be delivered: %s", error)
        await asyncio.wait([closing], timeout=1)
