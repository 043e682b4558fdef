"""The transport keeps connections to one server, retries within a deadline, and says what kind each error is."""

from __future__ import annotations

import logging  # noqa: F401 (urllib3 needs it, and its fork hooks would misfire if it arrived during a fork)
import socket
import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from xybern._version import __version__
from xybern.client.http.exchange import OutgoingRequest, ServerResponse
from xybern.exceptions import XybernError
from xybern.protocol.wire import ERRORS, PREFIX, Invalid, Problem, TooLarge
from xybern.util import background, forks

if TYPE_CHECKING:
    from xybern.client.http.connection import ServerConnection

T = TypeVar("T")

# These are the pauses. The first retry is for a kept connection that has closed.
RETRIES = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8)
_LONGEST_IDLE = 50.0  # After this many seconds, a firewall may have dropped a connection silently.
_BY_CODE = {code: kind for kind, (code, _) in ERRORS.items()} | {"invalid": Invalid}

forks.register_hooks()  # Ours must run before logging's.


class Outage(XybernError):
    """There was no connection, no answer in time, or a 5xx. `fail_open` covers only this failure."""


class BadAnswer(XybernError):
    """The server refused or answered, but not in any way that ours does."""


class Transport:
    def __init__(self, base_url: str, api_key: str | None = None) -> None:
        self.base_url = base_url
        self._url = urlsplit(base_url)
        self._path = self._url.path + PREFIX
        self._headers = {"user-agent": f"xybern/{__version__}", "content-type": "application/json"}
        self._headers |= {"authorization": f"Bearer {api_key}"} if api_key else {}
        # Each background thread has its own.
        self._idle: defaultdict[int | None, list[ServerConnection]] = defaultdict(list)
        forks.in_child(self.close)  # A child that shared one would read its parent's verdicts.

    def get(self, path: str, query: Mapping[str, Any], returns: type[T], deadline: float) -> T:
        return self.request("GET", f"{path}?{urlencode(query)}", b"", returns, deadline)

    def request(
        self,
        method: str,
        path: str,
        body: bytes,
        returns: type[T],
        deadline: float,
        *,
        headers: Mapping[str, str] | None = None,
        retries: tuple[float, ...] = RETRIES,
        wakeup: socket.socket | None = None,
    ) -> T:
        """`deadline` is on the monotonic clock. Give no `retries` unless a repeat is harmless."""
        headers, refusal = {**self._headers, **(headers or {})}, None
        for pause in (*retries, None):
            try:
                answer = self._exchange(OutgoingRequest(method, self._path + path, headers, body), deadline, wakeup)
            except OSError as error:
                why = error.strerror or str(error) or "timed out"
                failure: XybernError = Outage(f"The server at {self.base_url} cannot be reached ({why})")
                failure.__cause__ = error
            else:
                if answer.status == 200:
                    return self._decoded(answer, returns)
                failure = self._failure(answer)
                if answer.status not in (408, 429) and answer.status < 500:
                    raise failure
                refusal = failure if answer.status == 429 else refusal
                if pause is not None:
                    pause = max(pause, answer.retry_after)
            if pause is None or time.monotonic() + pause >= deadline:
                break
            time.sleep(pause)
        raise refusal or failure  # Running out of time after a 429 is no outage.

    def close(self) -> None:
        idle, self._idle = self._idle, defaultdict(list)
        for connection in chain.from_iterable(idle.values()):
            connection.close()

    def _exchange(self, request: OutgoingRequest, deadline: float, wakeup: socket.socket | None) -> ServerResponse:
        connection = self._kept() or self._connect(deadline)
        try:
            answer = connection.exchange(request, deadline, wakeup)
        except BaseException as error:
            connection.close()  # Its answer may yet come, and must not be taken for the next one's.
            if isinstance(error, OSError):
                for other in self._idle.pop(background.current(), ()):  # These are likely to be dead too.
                    other.close()
            raise
        if answer.status == 200:
            self._idle[background.current()].append(connection)
        else:
            connection.close()
        return answer

    def _kept(self) -> ServerConnection | None:
        while True:
            try:
                connection = self._idle[background.current()].pop()
            except IndexError:
                return None
            if time.monotonic() - connection.last_used < _LONGEST_IDLE and connection.is_usable:
                return connection
            connection.close()

    def _connect(self, deadline: float) -> ServerConnection:
        with forks.delayed():  # urllib3 would slow `connect()`, and a child must not inherit half an import.
            from xybern.client.http.connection import ServerConnection

        return ServerConnection(self._url, deadline)

    def _decoded(self, answer: ServerResponse, returns: type[T]) -> T:
        try:
            return msgspec.json.decode(answer.body, type=returns)
        except (ValueError, RecursionError) as error:
            raise BadAnswer(f"{self.base_url} did not answer as a Xybern server does: {error}") from None

    def _failure(self, answer: ServerResponse) -> XybernError:
        try:
            problem = msgspec.json.decode(answer.body, type=Problem)
        except (ValueError, RecursionError):
            problem = Problem("", _hint(answer))
        told = f"{self.base_url} answered {answer.status}. {problem.message}".strip()
        if answer.status >= 500:
            return Outage(told)
        if problem.error in _BY_CODE:
            return _BY_CODE[problem.error](problem.message)
        return TooLarge(told) if answer.status == 413 else BadAnswer(told)


def _hint(answer: ServerResponse) -> str:
    if answer.status < 400 and answer.location:
        return f"It redirects to {answer.location[:200]!r}, and a key follows no redirect. Check the server's address."
    return "Is that a Xybern server?" if answer.status < 429 and answer.status != 408 else ""
