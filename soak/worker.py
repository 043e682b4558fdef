"""A program with tools. It makes as many calls as its sheet allows, and notes how each ended."""

import os
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

import xybern
from soak.sheet import Call, Ending, Sheet, Tool
from xybern.gate.calls import AgentRun
from xybern.gate.context import SCOPE, within
from xybern.gate.gate import Site
from xybern.gate.wrapping import guarded

THREADS = 2
_SHARED = 4  # users and hosts a round, which all processes compete for


class Stopped(BaseException):
    """The campaign is over."""


class Caller:
    """One thread's calls."""

    def __init__(self, sheet: Sheet, turn: threading.Lock, seed: str) -> None:
        self._sheet, self._dials, self._turn = sheet, sheet.dials, turn
        self._random = Random(seed)
        self._parent = os.getppid()
        self._tools = {tool: xybern.protected(tool.name)(lambda **_: self._take_effect()) for tool in Tool}

    def run(self) -> None:
        deeds: dict[Callable[[], None], int] = {
            partial(self._call, Tool.read): 740,
            partial(self._call, Tool.wipe): 210,
            self._refund: 38,
            self._work_under_a_grant: 6,
            self._isolate: 6,
        }
        with suppress(Stopped):
            while True:
                for deed in self._random.choices(list(deeds), list(deeds.values()), k=100):
                    deed()

    def _refund(self) -> None:
        user = self._contested()
        with xybern.session(user=str(user)):
            self._call(Tool.refund, user, self._random.randint(1, 9))

    def _work_under_a_grant(self) -> None:
        def respond() -> None:
            run = self._random.getrandbits(32)
            for tool in self._random.sample([Tool.unlent, *[Tool.block_ip] * 5], k=6):
                self._call(tool, run)

        with suppress(xybern.XybernUnavailable):
            _as_agent("lead", _as_agent("responder", respond))()

    def _isolate(self) -> None:
        self._call(Tool.isolate, self._contested())

    def _contested(self) -> int:
        return int(self._dials.round) * _SHARED + self._random.randrange(_SHARED)

    def _call(self, tool: Tool, group: int = 0, amount: int = 0) -> None:
        number = self._next_number()
        name, self._fills = f"{self._sheet.name}:{number}", self._dials.fills
        self._current: Call = self._sheet.calls[number]
        self._current.tool, self._current.group, self._current.amount = tool, group, amount
        try:
            if tool is Tool.isolate:  # twins have the same arguments, so its session says which call it is
                with within(SCOPE.get().in_conversation(name)):
                    self._tools[tool](host=group)
            else:
                self._tools[tool](call=name, amount=amount)
            ending = Ending.returned
        except xybern.XybernUnavailable:
            ending = Ending.unavailable
        except xybern.PolicyBlocked:
            ending = Ending.refused
        except Exception:
            ending = Ending.crashed
            with suppress(OSError):
                traceback.print_exc()
        self._note_disk()
        self._current.ending = ending
        with self._turn:
            self._dials.ended += 1
        if ending is Ending.unavailable:
            time.sleep(self._dials.pause)

    def _take_effect(self) -> None:
        self._note_disk()
        self._current.runs += 1

    def _note_disk(self) -> None:
        self._current.disk_was_full = bool(self._fills % 2) or self._fills != self._dials.fills

    def _next_number(self) -> int:
        dials = self._dials
        while True:
            with self._turn:
                if dials.begun < dials.allowed:
                    dials.begun += 1
                    return int(dials.begun) - 1
            if dials.stop or os.getppid() != self._parent:
                raise Stopped
            time.sleep(0.02)


def _as_agent(name: str, run: Callable[[], None]) -> Callable[..., Any]:
    """What an adapter does with a framework's agent."""
    return guarded(run, Site(lambda: AgentRun(name)))


def work(sheet: Sheet, seed: str) -> None:
    xybern.auto.connect()
    turn = threading.Lock()
    threads = [threading.Thread(target=Caller(sheet, turn, f"{seed} {n}").run) for n in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
