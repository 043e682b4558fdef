"""A program with tools. It makes as many calls as its sheet allows, and notes how each ended."""

import os
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from contextvars import Context
from functools import partial
from itertools import product
from random import Random
from typing import Any

import xybern
from soak.pools import Pools
from soak.sheet import ADMIN, Call, Ending, Route, Sheet, Tool, conversation_name, user_name
from tests.support import eventually
from xybern.gate.calls import AgentRun
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded
from xybern.runtime.connection import gate

THREADS = 2
_SHARED = 4  # All processes compete for so many budgets and hosts in each round.
_USERS = (0, ADMIN, ADMIN + 1, ADMIN + 2)
_ASKERS = list(product(_USERS[1:3], (1, 2)))  # Two users ask, each in the same two conversations.

# These are global so that a tool closes over nothing, which would bind its approval to one process.
_sheet: Sheet
_running = threading.local()


class Stopped(BaseException):
    """The campaign is over."""


class Caller:
    """One thread's calls."""

    def __init__(self, pools: Pools, turn: threading.Lock, seed: str) -> None:
        self._pools, self._dials, self._turn = pools, _sheet.dials, turn
        self._random = Random(seed)
        self._parent = os.getppid()

    def run(self) -> None:
        deeds: dict[Callable[[], None], int] = {
            partial(self._call, Tool.read): 720,
            partial(self._call, Tool.wipe): 200,
            self._promote: 30,
            self._refund: 39,
            self._work_under_a_grant: 6,
            partial(self._ask_together, Tool.isolate): 5,
            partial(self._ask_together, Tool.restart): 7,
        }
        with suppress(Stopped):
            while True:
                for deed in self._random.choices(list(deeds), list(deeds.values()), k=100):
                    deed()

    def _promote(self) -> None:
        self._promote_as(self._random.sample(_USERS, 2), self._random.choice(self._pools.routes))

    def _promote_as(self, users: list[int], route: Route) -> None:
        """Each user's request comes while the one before is still open."""
        with xybern.session(user=user_name(users[0])) if users[0] else nullcontext():
            self._call(Tool.promote, user=users[0], route=route)
            if users[1:]:
                Context().run(self._promote_as, users[1:], route)

    def _refund(self) -> None:
        user = len(_USERS) + self._contested()
        with xybern.session(user=user_name(user)):
            self._call(Tool.refund, group=user, user=user, amount=self._random.randint(1, 9))

    def _work_under_a_grant(self) -> None:
        def respond() -> None:
            run = self._random.getrandbits(32)
            for tool in self._random.sample([Tool.unlent, *[Tool.block_ip] * 5], k=6):
                self._call(tool, group=run)

        with suppress(xybern.XybernUnavailable):
            _as_agent("lead", _as_agent("responder", respond))()

    def _ask_together(self, tool: Tool) -> None:
        """Everyone asks for the same host at once. Other processes make the twins of these calls."""
        host, asked = self._contested(), []
        for user, conversation in self._random.sample(_ASKERS, len(_ASKERS)):
            number = self._begin(tool, group=host, user=user, conversation=conversation)
            asked.append(self._submit(Route.thread_pool, partial(_ask, number)))
        for done in asked:
            done.result()

    def _contested(self) -> int:
        return int(self._dials.round) * _SHARED + self._random.randrange(_SHARED)

    def _call(self, tool: Tool, route: Route = Route.direct, **details: int) -> None:
        number = self._begin(tool, route=route, **details)
        self._submit(route, partial(_make, number)).result()
        if _sheet.calls[number].ending == Ending.unavailable:
            time.sleep(self._dials.pause)

    def _submit(self, route: Route, job: Callable[[], None]) -> Future[None]:
        done = self._pools.submit(route, job)
        done.add_done_callback(self._count_end)
        return done

    def _count_end(self, _: object) -> None:
        with self._turn:
            self._dials.ended += 1

    def _begin(self, tool: Tool, **details: int) -> int:
        """Waits until another call is allowed, and gives its number."""
        dials = self._dials
        while True:
            with self._turn:
                if (number := int(dials.begun)) < dials.allowed:
                    _sheet.calls[number] = Call(tool=tool, key_was_revoked=dials.key_is_revoked, **details)
                    dials.begun += 1
                    return number
            if dials.stop or os.getppid() != self._parent:
                raise Stopped
            time.sleep(0.02)


def _ask(number: int) -> None:
    """Twins have the same arguments, so the prompt says which call this is."""
    call = _sheet.calls[number]
    with xybern.session(_sheet.name_of(number), user_name(call.user), id=conversation_name(call.conversation)):
        _make(number)


def _make(number: int) -> None:
    call = _running.call = _sheet.calls[number]
    _running.fills = _sheet.dials.fills
    try:
        if call.tool == Tool.isolate:
            _TOOLS[call.tool](host=call.group)
        elif call.tool == Tool.restart:  # The rule does not read `call`, so one standing approval covers many.
            _TOOLS[call.tool](host=call.group, call=_sheet.name_of(number))
        else:
            _TOOLS[call.tool](call=_sheet.name_of(number), amount=call.amount)
        ending = Ending.returned
    except xybern.XybernUnavailable:
        ending = Ending.unavailable
    except xybern.PolicyBlocked:
        ending = Ending.refused
    except Exception:
        ending = Ending.crashed
        with suppress(OSError):
            traceback.print_exc()
    _note_disk()
    call.ending = ending


def _take_effect(**_: object) -> None:
    _note_disk()
    _running.call.runs += 1


def _note_disk() -> None:
    _running.call.disk_was_full = bool(_running.fills % 2) or _running.fills != _sheet.dials.fills


_TOOLS = {tool: xybern.protected(tool.name)(_take_effect) for tool in Tool}


def _as_agent(name: str, run: Callable[[], None]) -> Callable[..., Any]:
    """What an adapter does with a framework's agent."""
    return guarded(run, InterceptionPoint(lambda: AgentRun(name)))


def work(sheet: Sheet, seed: str) -> None:
    global _sheet
    _sheet = sheet
    xybern.auto.connect()
    if gate().settings.fail_open:  # It runs anything until it first hears from its workspace, as the manual says.
        eventually(lambda: gate().policy.reload() or gate().policy.charter, 300)
    pools, turn = Pools(sheet.dials.may_fork), threading.Lock()
    threads = [threading.Thread(target=Caller(pools, turn, f"{seed} {n}").run) for n in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
