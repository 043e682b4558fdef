"""These routes serve the `AdminApi`, from its table."""

from functools import partial
from typing import Any

from msgspec import structs
from starlette.concurrency import run_in_threadpool

from xybern.protocol.routes import ADMIN_ROUTES, AdminRoute
from xybern.server.api.endpoints import ApiCall, Endpoint


async def _handle(route: AdminRoute, call: ApiCall) -> Any:
    arguments = route.gather(structs.asdict(call.read(route.takes)))
    result = await run_in_threadpool(partial(getattr(call.caller.admin_api, route.name), **arguments))
    if route.method != "GET":
        call.caller.tenant.notifier.nudge()
    return result


ENDPOINTS = tuple(
    Endpoint(route.method, route.path, route.role, partial(_handle, route), route.summary, route.takes, route.returns)
    for route in ADMIN_ROUTES
)
