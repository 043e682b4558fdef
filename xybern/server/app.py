"""The application: every route, and what runs beside them."""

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
from xybern.server.api.endpoints import Call, Endpoint, json_response
from xybern.server.notifications import delivery
from xybern.server.state import Hub
from xybern.workspace.embedded import EmbeddedAuthority
from xybern.workspace.workspace import DEFAULT

ENDPOINTS = (*processes.ENDPOINTS, *admin.ENDPOINTS, *devices.ENDPOINTS)


def create(hub: Hub) -> Starlette:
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
    app = Starlette(routes=routes, lifespan=partial(_running, hub), exception_handlers={HTTPException: _no_route})
    app.state.hub = hub
    return app


async def _health(call: Call) -> dict[str, str]:
    await run_in_threadpool(call.hub.store.check)
    return {"status": "ok"}


async def _metrics(call: Call) -> Response:
    text = await run_in_threadpool(generate_latest, call.caller.tenant.metrics)
    return Response(text, media_type="text/plain; version=0.0.4")


async def _description(call: Call) -> dict[str, Any]:
    return _described()


_described = cache(partial(openapi.describe, ENDPOINTS))


def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if not request.url.path.startswith("/api/"):
        return web.error_page(NotFound("There is no such page."))
    problem = Problem("no_route", f"{error.detail}. {PREFIX}/openapi.json lists the routes.")
    return json_response(problem, error.status_code, dict(error.headers or {}))


@asynccontextmanager
async def _running(hub: Hub, app: Starlette) -> AsyncIterator[None]:
    for number in (signal.SIGINT, signal.SIGTERM):
        _close_on(number, hub)
    sweeping = asyncio.create_task(_sweep_embedded_journal(hub))
    expiring = asyncio.create_task(retention.apply(hub))
    notifying = asyncio.create_task(delivery.run(hub))
    yield
    hub.closing.set()
    await notifying
    await expiring
    await sweeping
    hub.store.close()


def _close_on(number: int, hub: Hub) -> None:
    """Uvicorn waits for open responses before it tells the application to stop, so watches must hear of it sooner."""
    loop, uvicorns = asyncio.get_running_loop(), signal.getsignal(number)

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(hub.closing.set)
        if callable(uvicorns):
            uvicorns(number, frame)

    signal.signal(number, handle)


async def _sweep_embedded_journal(hub: Hub) -> None:
    """Programs on this machine that have no login, and were killed, leave their last records there."""
    if hub.location.database is not None:
        return
    embedded = EmbeddedAuthority((await run_in_threadpool(hub.tenant, DEFAULT)).workspace, hub.location.home)
    closing = asyncio.ensure_future(hub.closing.wait())
    while not closing.done():
        try:
            await run_in_threadpool(deliver, embedded.journal, embedded.ingest)
        except Exception as error:
            logging.getLogger("xybern.server").error("The embedded journal could not be delivered: %s", error)
        await asyncio.wait([closing], timeout=1)
