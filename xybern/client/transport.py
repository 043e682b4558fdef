"""Requests to one server: kept connections, retries within a deadline, and errors that say what kind they are."""

import socket
import time
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from xybern import __version__
from xybern.client import sockets
from xybern.exceptions import XybernError
from xybern.model import forks
from xybern.model.wire import ERRORS, PREFIX, Invalid, Problem, TooLarge

T = TypeVar("T")

RETRIES = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8)  # the pause before each; the first finds a kept connection that has closed
_LONGEST_IDLE = 50.0  # seconds, after which a firewall may have forgotten a connection without saying so
_BY_CODE = {code: kind for kind, (code, _) in ERRORS.items()} | {"invalid": Invalid}


class Outage(XybernError):
    """No connection, no answer in time, or a 5xx. It is the only failure that `fail_open` covers."""


class BadAnswer(XybernError):
    """The server refused or answered, but not in any way that ours does."""


class Transport:
    def __init__(self, base_url: str, api_key: str | None = None) -> None:
        self.base_url = base_url
        self._url = urlsplit(base_url)
        self._path = self._url.path + PREFIX
        headers = {"host": self._url.netloc, "user-agent": f"xybern/{__version__}", "content-type": "application/json"}
        headers |= {"authorization": f"Bearer {api_key}"} if api_key else {}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._idle: list[tuple[socket.socket, float]] = []
        forks.in_child(self.close)  # a child that shared one would read its parent's verdicts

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
        header: str = "",
        retries: tuple[float, ...] = RETRIES,
        bell: socket.socket | None = None,
    ) -> T:
        """`deadline` is on the monotonic clock. Give no `retries` unless a repeat is harmless."""
        head = f"{method} {self._path}{path} HTTP/1.1\r\n{self._headers}{header}content-length: {len(body)}\r\n\r\n"
        request, refusal = head.encode() + body, None
        for pause in (*retries, None):
            try:
                answer = self._exchange(request, deadline, bell)
            except OSError as error:
                why = error.strerror or str(error) or "timed out"
                failure: XybernError = Outage(f"The server at {self.base_url} cannot be reached ({why})")
                failure.__cause__ = error
            else:
                if answer.status == 200:
                    return self._decoded(answer, returns)
                failure = self._failure(answer)
                if answer.status != 429 and answer.status < 500:
                    raise failure
                refusal = failure if answer.status == 429 else refusal
                if pause is not None and answer.retry_after.isdigit():
                    pause = max(pause, float(answer.retry_after))
            if pause is None or time.monotonic() + pause >= deadline:
                break
            time.sleep(pause)
        raise refusal or failure  # running out of time after a 429 is no outage

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection, _ in idle:
            connection.close()

    def _exchange(self, request: bytes, deadline: float, bell: socket.socket | None) -> sockets.Answer:
        try:
            connection, since = self._idle.pop()
        except IndexError:
            connection, since = None, 0.0
        if connection is None or time.monotonic() - since > _LONGEST_IDLE:
            if connection is not None:
                connection.close()
                self.close()
            connection = sockets.connect(self._url, deadline)
        try:
            answer = sockets.exchange(connection, request, deadline, bell)
        except BaseException as error:
            connection.close()  # its answer may yet come, and must not be taken for the next one's
            if isinstance(error, OSError):
                self.close()  # the others are likely to be dead too
            raise
        if answer.status == 200:
            self._idle.append((connection, time.monotonic()))
        else:
            connection.close()
        return answer

    def _decoded(self, answer: sockets.Answer, returns: type[T]) -> T:
        try:
            return msgspec.json.decode(answer.body, type=returns)
        except (ValueError, RecursionError) as error:
            raise BadAnswer(f"{self.base_url} did not answer as a Xybern server does: {error}") from None

    def _failure(self, answer: sockets.Answer) -> XybernError:
        try:
            problem = msgspec.json.decode(answer.body, type=Problem)
        except (ValueError, RecursionError):
            problem = Problem("", "Is that a Xybern server?" if answer.status < 429 else "")
        told = f"{self.base_url} answered {answer.status}. {problem.message}".strip()
        if answer.status >= 500:
            return Outage(told)
        if problem.error in _BY_CODE:
            return _BY_CODE[problem.error](problem.message)
        return TooLarge(told) if answer.status == 413 else BadAnswer(told)
