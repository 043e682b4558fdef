"""A route is no action, so this times what opening a request's session adds."""

from typing import Any

from fastapi import FastAPI


async def block_ip(ip: str) -> str:
    return ip


async def ignore(*_: Any) -> None:
    pass


def async_call() -> Any:
    app = FastAPI()
    app.get("/")(block_ip)
    request = {"type": "http", "method": "GET", "path": "/", "headers": [], "query_string": b"ip=203.0.113.7"}
    return lambda: app(dict(request), ignore, ignore)
