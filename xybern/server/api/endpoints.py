"""Each route of the API is declared with the role that it needs, and none can be served without one."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from xybern.exceptions import ConfigError, XybernError
from xybern.model.access import Role
from xybern.model.record import to_json
from xybern.protocol.wire import ERRORS, MAX_BODY, PREFIX, SIGNATURE_HEADER, Busy, Problem, TooLarge
from xybern.server.admission import MAX_REQUESTS, SMALL
from xybern.server.callers import Caller
from xybern.server.offload import NeedsOffloading
from xybern.server.state import ServerState, key_digest_of, server_state_of
from xybern.values.form import MAX_MESSAGE, OverLimit
from xybern.workspace.storage.store import StoreError

T = TypeVar("T")

_MAX_ANONYMOUS_BODY = 16 << 10
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_log = logging.getLogger("xybern.server")


class ApiCall(NamedTuple):
    server_state: ServerState
    request: Request
    body: bytes
    known: Caller | None

    @property
    def caller(self) -> Caller:
        assert self.known is not None, "this route is open to anyone"
        return self.known

    def read(self, kind: type[T]) -> T:
        """Read the parameters in the path, with those in the query string of a GET or else in the JSON body."""
        request = self.request
        if request.method == "GET":
            return msgspec.convert({**request.query_params, **request.path_params}, kind, strict=False)
        fields = msgspec.json.decode(self.body or b"{}", type=dict[str, Any])
        return msgspec.convert(fields | request.path_params, kind)


Handler = Callable[[ApiCall], Awaitable[Any]]


class Endpoint(msgspec.Struct, frozen=True):
    method: str
    path: str  # It is under /api/v1.
    role: Role | Literal["anyone"]
    handle: Handler  # It gives a `Response`, or a value to send as JSON.
    summary: str
    takes: Any = None  # These types are for the OpenAPI description.
    returns: Any = None
    signed: bool = False
    rechecks_key: bool = False  # The handler checks the key as it commits, which spares a read beforehand.
    at_once: int = MAX_REQUESTS
    max_body: int = MAX_BODY  # This applies to a body of declared length.
    offload_over: int = MAX_MESSAGE  # A larger body is answered by a subprocess.

    def route(self) -> Route:
        return Route(PREFIX + self.path, self, methods=[self.method])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """It answers its own errors, so it needs none of the layers that Starlette puts round a function."""
        response = await self.respond(Request(scope, receive))
        await response(scope, receive, send)

    async def respond(self, request: Request) -> Response:
        server_state, digest, caller = server_state_of(request), key_digest_of(request), None
        is_chunked = "transfer-encoding" in request.headers
        limit = _MAX_ANONYMOUS_BODY if self.role == "anyone" else MAX_BODY if is_chunked else self.max_body
        try:
            size = limit if is_chunked else min(int(request.headers.get("content-length", 0)), limit)
            in_progress = server_state.concurrency_limit((self.method, self.path, size > SMALL), digest)
            in_progress.enter(size, self.at_once)
            try:
                if self.role != "anyone":
                    caller = await server_state.caller(request, digest, recheck=not self.rechecks_key)
                    caller.require(self.role)
                body = await read_body(request, limit)
                if self.role in ("approver", "admin") and any(body):
                    await server_state.caller(request, digest)  # A slow body can outlast its key.
                result = await self._handle(server_state, request, body, caller)
            finally:
                in_progress.leave(size)
        except Exception as error:
            return self.answer_error(error, caller)
        return result if isinstance(result, Response) else json_response(result)

    async def _handle(
        self, server_state: ServerState, request: Request, body: list[bytes], caller: Caller | None
    ) -> Any:
        offloader = server_state.offloader
        if offloader is None or sum(map(len, body)) <= self.offload_over:
            with suppress(NeedsOffloading):
                return await self.handle(ApiCall(server_state, request, b"".join(body), caller))
        assert offloader is not None
        signer = request.headers.get(SIGNATURE_HEADER, "").partition(".")[0]
        return await offloader.respond(request, body, sender=(self.path, key_digest_of(request), signer))

    def answer_error(self, error: Exception, caller: Caller | None) -> Response:
        return json_response(*explain(error))


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value), status, _HEADERS | headers if headers else _HEADERS, "application/json")


async def read_body(request: Request, limit: int) -> list[bytes]:
    """Give it in the parts that it came in."""
    parts, size = [], int(request.headers.get("content-length", 0))
    if size <= limit:
        size = 0
        async for part in request.stream():
            if (size := size + len(part)) > limit:
                break
            parts.append(part)
    if size > limit:
        raise TooLarge(f"The request is over the limit of {limit:,} bytes")
    return parts


def explain(error: Exception) -> tuple[Problem, int, dict[str, str]]:
    """Give the problem, status and headers for an error. Only a database that is down counts as an outage."""
    if isinstance(error, OverLimit):
        error = TooLarge(str(error))
    elif isinstance(error, msgspec.DecodeError | ValueError | OverflowError | RecursionError | ClientDisconnect):
        error = ConfigError(f"The request is malformed: {error}")
    for kind, (code, status) in ERRORS.items():
        if isinstance(error, kind):
            headers = {"retry-after": str(error.seconds)} if isinstance(error, Busy) else {}
            return Problem(code, str(error)), status, headers
    _log.error("A request failed: %s", error, exc_info=None if isinstance(error, XybernError) else error)
    if isinstance(error, StoreError):
        return Problem("unavailable", "The server's database is unavailable"), 503, {}
    return Problem("fault", "The server met a fault of its own, which is in its log"), 500, {}
