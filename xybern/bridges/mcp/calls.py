"""Each `tools/call` goes through the gate, which may hold it for as long as a person takes."""

import itertools
import json
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Protocol

from xybern.bridges.mcp import messages
from xybern.bridges.mcp.catalog import FRAMEWORK, Listed
from xybern.bridges.mcp.messages import Message, member, params_of
from xybern.decision import Decision
from xybern.gate.calls import Ending, ToolCall
from xybern.gate.context import Chain, Scope, Session
from xybern.gate.gate import Gate, InterceptionPoint
from xybern.gate.permit import Permit
from xybern.model.decision_point import EscalationStatus
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.record import sha256
from xybern.util.bounded_cache import BoundedCache
from xybern.util.steps import drive
from xybern.util.text import say, visible

_POINT = InterceptionPoint(lambda call: call, FRAMEWORK)
_NOTICE_EVERY = 5.0
_NOTICE_STEP = 1e-6  # Progress must rise, and the server's own is still to come.


class Responder(Protocol):
    """This is what a transport can do with one message from a client."""

    def forward(self, data: bytes) -> None: ...

    def ask(self, request: Message) -> None:
        """Send the server a request of our own. Its answer goes to `Channel.from_server`."""

    def answer(self, reply: Message | list[Message]) -> None: ...

    def notify(self, notice: Message) -> None: ...

    def held(self) -> None:
        """This thread is about to wait for a person."""


class Rounds:
    """A server answered these calls with `input_required`. Only that makes another request the same call."""

    def __init__(self) -> None:
        self._chains = BoundedCache()
        self._lock = threading.Lock()

    def expect(self, key: str, chain: Chain | None) -> None:
        with self._lock:
            self._chains.put(key, [*self._chains.get(key, []), chain])

    def claim(self, key: str) -> Chain | None:
        with self._lock:
            chains: list[Chain] = self._chains.get(key, [])
            return chains.pop() if chains else None


class ProxiedCall:
    permit: Permit

    def __init__(self, request: Message, session: Session | None, route: Responder, rounds: Rounds) -> None:
        self.id = messages.id_of(request)
        self.params = params_of(request)
        self.name = str(self.params.get("name"))
        self.session = session
        self.route = route
        self.cancelled = False
        self.lock = threading.Lock()  # A call is either cancelled or forwarded.
        self._rounds = rounds
        self._woken = threading.Event()
        self._notices = itertools.count(1)

    def admit(self, gate: Gate, tool: Listed | None, context: Mapping[str, object]) -> None:
        arguments = self.params.get("arguments") or {}
        call = ToolCall(
            self.name,
            arguments,
            tell=lambda text: messages.refusal(self.id, text),
            must_tell=True,
            ending=_ending,
            content=lambda response: response.get("result", response.get("error")),
            reshape=messages.reshape,
            wait=self._wait,
            context=context,
            server=str(context["server"]),
        )
        chain = None
        if tool is not None and isinstance(arguments, dict):
            call.arguments = tool.schema.defaults | arguments
            if fault := tool.schema.fault(arguments):
                reason = f"The arguments break the tool's schema: {fault}"
                call.objection = Evaluation("block", BuiltIn.INVALID_ARGUMENTS, reason)
            if not tool.trusted_when & {True, gate.policy.enforcing}:
                call.pin = tool.pin
        if "inputResponses" in self.params or "requestState" in self.params:
            call.id = self._round(self.params)
            chain = self._rounds.claim(call.id)
        unchanged = not (call.objection or (call.pin and gate.policy.enforcing))
        call.scope = Scope(session=self.session, chain=chain if unchanged else None)
        self.permit = drive(gate.admit(_POINT, (call,), {}))
        for each in self.permit.decided:
            was_compared = each.verdict in ("allow", "escalate") and each.decision.rule != BuiltIn.TOOL_CHANGED
            if tool and each.request.pin is tool.pin and was_compared:
                tool.trusted_when.add(each.request.enforced)

    def finish(self, response: Message) -> Message:
        """Give the response as the client may see it."""
        call = self.permit.call
        if call is not None and _ending(response) == "paused":
            call.id = self._round(response["result"])
            self._rounds.expect(call.id, self.permit.scope.chain)
        return self.permit.returned(response)  # type: ignore[no-any-return]

    def cancel(self) -> None:
        with self.lock:
            self.cancelled = True
        self._woken.set()

    def _round(self, carrying_state: Message) -> str:
        session = self.session and self.session.id
        identity = [session, self.name, self.params.get("arguments") or {}, carrying_state.get("requestState")]
        return sha256(json.dumps(identity, sort_keys=True).encode())

    def _wait(self, answer: Future[EscalationStatus], seconds: float, held: Decision) -> EscalationStatus | None:
        notice = f"Waiting for a person: xybern approvals approve {held.escalation_id}"
        say(visible(f"xybern  {self.name} is held. {notice}"))
        token = member(self.params, "_meta").get("progressToken")
        deadline = time.monotonic() + seconds
        self._woken.clear()
        answer.add_done_callback(lambda _: self._woken.set())
        self.route.held()
        while not (self.cancelled or answer.done()) and (left := deadline - time.monotonic()) > 0:
            if token is not None:
                self.route.notify(messages.progress(token, next(self._notices) * _NOTICE_STEP, notice))
            self._woken.wait(min(left, _NOTICE_EVERY))
        return None if answer.cancel() or self.cancelled else answer.result()


def _ending(response: Message) -> Ending:
    result = member(response, "result")
    if result.get("resultType") == "input_required":
        return "paused"
    return "failed" if "result" not in response or result.get("isError") else "ran"
