"""Requests that take long to read or evaluate are answered by subprocesses, so that they delay no other.

A thread would not do, since it holds the interpreter while it parses. Each subprocess runs the same routes on the same
database, as a replica does, and answers one request at a time.
"""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from starlette.requests import Request
from starlette.responses import Response

from xybern.workspace.location import Location
from xybern.workspace.storage.store import StoreError

_FOR_ONE_SENDER = min(4, max(1, (os.cpu_count() or 1) - 1))  # One sender leaves a core to the others.
_SUBPROCESSES = _FOR_ONE_SENDER + 3
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from xybern.server.offloaded import main; main()"
_PASSED_ON = ("type", "method", "path", "query_string", "headers", "client")


class NeedsOffloading(Exception):
    """The request has turned out to be slow to evaluate, and nothing has been decided for it."""


class Offloader:
    """Each of its threads has a subprocess, which starts when it is first needed and ends with the server."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._threads = ThreadPoolExecutor(_SUBPROCESSES, "xybern-offload")
        self._local = threading.local()
        self._shares: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    async def respond(self, request: Request, body: list[bytes], sender: Hashable) -> Response:
        """The body stays in parts, because even joining a large one would hold others up."""
        scope = {name: request.scope[name] for name in _PASSED_ON}
        share = self._shares.setdefault(sender, asyncio.Semaphore(_FOR_ONE_SENDER))
        async with share:
            return await asyncio.wrap_future(self._threads.submit(self._exchange, scope, body))

    def _exchange(self, scope: dict[str, Any], body: list[bytes]) -> Response:
        child: subprocess.Popen[bytes] | None = getattr(self._local, "child", None)
        if child is None or child.poll() is not None:
            command = [sys.executable, "-c", _PROGRAM, *sys.path]
            child = self._local.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert child.stdin is not None and child.stdout is not None
        try:
            pickle.dump((self._location, scope, body), child.stdin)
            child.stdin.flush()
            answer = pickle.load(child.stdout)
        except BaseException:
            with suppress(OSError), child:  # Its answer may yet come, and must not be taken for the next one's.
                child.kill()
            raise
        if isinstance(answer, StoreError):
            raise answer
        status, headers, content = answer
        return Response(content, status, headers)
