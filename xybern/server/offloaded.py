"""This is the subprocess that `offload` starts. It answers the requests on its input until that is closed."""

import asyncio
import os
import pickle
import signal
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.types import Message

from xybern.exceptions import ConfigError
from xybern.server import compat
from xybern.server.api import processes
from xybern.server.state import ServerState
from xybern.workspace.location import Location
from xybern.workspace.storage.store import StoreError


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The server finishes its requests before it stops.
        signal.signal(number, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not be read as an answer.
    with asyncio.Runner() as runner, suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            location, scope, body = pickle.load(sys.stdin.buffer)
            try:
                app = _app(location)
            except (ConfigError, StoreError) as error:  # The server answers, and the next request tries again.
                pickle.dump(StoreError(str(error)), answers)
            else:
                pickle.dump(runner.run(_answer(app, scope, body)), answers)
            answers.flush()
    os._exit(0)  # Everything is committed, and a pool of connections would wait for its threads.


@cache
def _app(location: Location) -> Starlette:
    app = Starlette(routes=[endpoint.route() for endpoint in (*processes.ENDPOINTS, *compat.ENDPOINTS)])
    app.state.server_state = ServerState(location, None, None, (), offloads=False)
    return app


async def _answer(app: Starlette, scope: dict[str, Any], body: list[bytes]) -> tuple[int, dict[str, str], bytes]:
    sent: list[Message] = []
    body.reverse()

    async def receive() -> Message:
        return {"type": "http.request", "body": body.pop(), "more_body": bool(body)}

    async def send(message: Message) -> None:
        sent.append(message)

    await app(scope, receive, send)
    start, *rest = sent
    return start["status"], dict(Headers(raw=start["headers"])), b"".join(message["body"] for message in rest)
