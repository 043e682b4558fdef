"""The `Desk`, served from its table."""

from functools import partial
from typing import Any

from msgspec import structs
from starlette.concurrency import run_in_threadpool

from xybern.protocol.routes import DESK_ROUTES, DeskRoute
from xybern.server.api.endpoints import Call, Endpoint


async def _handle(route: DeskRoute, call: Call) -> Any:
    arguments = route.gather(structs.asdict(call.read(route.takes)))
    result = await run_in_threadpool(partial(getattr(call.caller.desk, route.name), **arguments))
    if route.method != "GET":
        call.caller.tenant.lookout.nudge()
    return result


ENDPOINTS = tuple(
    Endpoint(route.method, route.path, route.role, partial(_handle, route), route.summary, route.takes, route.returns)
    for route in DESK_ROUTES
)
