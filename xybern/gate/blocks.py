"""A `with` block or a web request holds a session open, and its user applies only while it does."""

from __future__ import annotations

import sys
import threading
from typing import Any

from xybern.util import forks
from xybern.util.steps import in_asyncio


class Block:
    """Threads and tasks inherit the scope of whoever started them, so they may still be running when this has ended."""

    def __init__(
        self,
        user: str | None = None,
        request: WebRequest | None = None,
        user_from: Block | None = None,
        attributes: dict[str, Any] | None = None,
    ) -> None:
        self.user = user
        self.attributes = attributes
        self.request = request  # It was opened in this web request.
        self.opener: object | None = runner()  # This is None once it is closed.
        self.serves_others = False  # It started a worker that takes other users' jobs, which we cannot follow.
        self._user_from = user_from
        self._process = _people

    @property
    def principal(self) -> object:
        return self.user, self.attributes

    def __enter__(self) -> None:
        if self.user is not None or self.attributes:
            _people.arrive(self)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.opener = None
        _people.present.discard(self)

    def is_open(self) -> bool:
        if self._process is not _people:
            return False
        return self.opener is not None or (self.request is not None and self.request.holds_blocks_open())

    def opened_here(self) -> bool:
        return self.opener is runner()

    def holds_for_user(self) -> bool:
        """Say whether the code that is running now can be taken to act for the user."""
        if not self.is_open() or (self.serves_others and not self.opened_here()):
            return False
        return self._user_from is None or self._user_from.is_open()


class WebRequest(Block):
    """`visitor` is a digest of what was asked for and with which credentials.

    ASGI middleware leaves its block when the response begins, while the route's own task goes on to stream the body
    and run background tasks. So the blocks inside a request that `streams` last as long as it does.
    """

    def __init__(self, visitor: str | None, streams: bool = False) -> None:
        super().__init__()
        self.visitor = visitor
        self._streams = streams
        self._first_user: str | None = None
        _people.has_visitors = True

    def is_for(self, user: str | None) -> bool:
        """Say whether this is the request's own user, who is the first to be named in it."""
        self._first_user = self._first_user or user
        return user is not None and user == self._first_user and self.is_open()

    def sign_in(self, user: str | None) -> None:
        _people.present.discard(self)
        self.user = self._first_user = user
        self.__enter__()

    def holds_blocks_open(self) -> bool:
        return self._streams and self.opener is not None


class Daemon:
    """A thread may be a shared worker, fed through a channel that we do not follow.

    One that `takes_jobs` is known to read such a channel, where anyone may have left a job. Others are daemons.
    """

    def __init__(self, takes_jobs: bool) -> None:
        self._takes_jobs = takes_jobs
        self._before = () if takes_jobs else _people.latest
        self._has_acted = takes_jobs  # A daemon's first call is what it was started for.
        self._in_doubt = False

    def may_act_for_another(self, principal: object) -> bool:
        """A call is in doubt once another user has been present."""
        if self._has_acted and not self._in_doubt:
            arrived = [block for block in _people.latest if block not in self._before]
            has_met_another = any(block.principal != principal for block in (*arrived, *_people.present.copy()))
            self._in_doubt = has_met_another or (self._takes_jobs and _people.has_visitors)
        self._has_acted = True
        return self._in_doubt


def runner() -> object:
    """Give a token for the running asyncio task, or else thread. Unlike an id, it is never used again."""
    return (sys.modules["asyncio"].current_task() if in_asyncio() else None) or _threads.token


class _Token:
    pass


class _Threads(threading.local):
    def __init__(self) -> None:
        self.token = _Token()


class _People:
    """These are the blocks of this process that name a user."""

    def __init__(self) -> None:
        self.present: set[Block] = set()
        self.latest: tuple[Block, ...] = ()  # These are the latest block, and the latest that was someone else's.
        self.has_visitors = False  # Web requests come from people who may never be named.

    def arrive(self, block: Block) -> None:
        self.present.add(block)
        latest = self.latest
        is_same = latest and latest[0].user == block.user and latest[0].attributes == block.attributes
        self.latest = (block, *(latest[1:] if is_same else latest[:1]))


def _close_all() -> None:
    """A forked child would never hear that a block of its parent's has ended."""
    global _people
    _people = _People()


_threads = _Threads()
_people = _People()
forks.in_child(_close_all)
