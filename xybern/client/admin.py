"""This is a server's `AdminApi`. Its methods come from the same table as the server's routes."""

import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import quote

from xybern.client.http.transport import Transport
from xybern.model.admin import AdminApi
from xybern.model.record import to_json
from xybern.protocol.routes import ADMIN_ROUTES, AdminRoute


def remote_admin_api(transport: Transport, after_change: Callable[[], object] = lambda: None) -> AdminApi:
    def call(route: AdminRoute, /, *args: Any, **kwargs: Any) -> Any:
        fields, deadline = route.spread(*args, **kwargs), time.monotonic() + route.timeout
        in_path = {name: quote(str(fields.pop(name)), safe="") for name in list(fields) if f"{{{name}}}" in route.path}
        path = route.path.format_map(in_path)
        if route.method == "GET":
            return transport.get(path, fields, route.returns, deadline)
        transport.close()  # A change is sent only once, so it needs a fresh connection.
        result = transport.request(route.method, path, to_json(fields), route.returns, deadline, retries=())
        after_change()
        return result

    return cast(AdminApi, SimpleNamespace(**{route.name: partial(call, route) for route in ADMIN_ROUTES}))
