"""A channel carries one client's messages both ways. Those that we do not change go on byte for byte."""

import os
import queue
from collections.abc import Callable, Mapping
from contextlib import suppress

from xybern.bridges.mcp import messages
from xybern.bridges.mcp.calls import ProxiedCall, Responder, Rounds
from xybern.bridges.mcp.catalog import Catalog
from xybern.bridges.mcp.messages import Id, Message, member, params_of
from xybern.bridges.strict_json import Unreadable
from xybern.gate import faults
from xybern.gate.context import Session
from xybern.gate.gate import Gate
from xybern.util.bounded_cache import BoundedCache
from xybern.util.json_text import encode
from xybern.util.text import warn
from xybern.values.results import Filter

_OWN_ID = f"xybern-{os.urandom(4).hex()}-"
_MAX_PAGES = 100


class Proxy:
    """This is what all channels share."""

    def __init__(self, gate: Gate, server: str, context: Mapping[str, object]) -> None:
        self.gate = gate
        self.server = server
        self.context = {"server": server, **context}  # Two servers can have one name, so this tells where it runs too.
        self.rounds = Rounds()
        self.task_filters = BoundedCache()  # These filter results that are fetched later, by their task's id.
        self.undecided: set[ProxiedCall] = set()

    @property
    def enforcing(self) -> bool:
        with suppress(Exception):  # The last known mode applies, and the gate reports the fault.
            self.gate.policy.refresh()
        return self.gate.policy.enforcing

    def cancel(self, chosen: Callable[[ProxiedCall], bool]) -> None:
        for call in filter(chosen, self.undecided.copy()):
            call.cancel()


class Channel:
    """`session` is None where the protocol has none, and then the proxy's process is the session."""

    def __init__(self, proxy: Proxy, catalog: Catalog, session: Session | None = None) -> None:
        self.catalog = catalog
        self.unanswered: dict[Id, ProxiedCall | None] = {}
        self._proxy = proxy
        self._session = session
        self._filters = BoundedCache()  # These are kept by request id, since a resumed stream may repeat a response.
        self._own_answers: dict[Id, queue.SimpleQueue[Message]] = {}

    def from_client(self, data: bytes, route: Responder) -> None:
        """Forward it, or answer it. For a held call this returns only when the hold is over."""
        try:
            call = self._judge(data, route)
        except Exception as error:
            if self._proxy.enforcing:
                route.answer(_rejection(data, error))
                return
            if not isinstance(error, Unreadable):
                faults.note(error, "A message went unobserved")
            call = None
        if call is None:
            route.forward(data)
        else:
            self._conclude(call, data)

    def from_server(self, data: bytes, is_line: bool = False) -> bytes | None:
        """Give what the client gets in its place, if anything."""
        found: list[Message] = []
        try:
            found = messages.read_leniently(data)
            shown = [message for message in map(self._shown, found) if message is not None]
        except Exception as error:
            faults.note(error, "A message from the server could not be read")
            if not self._proxy.enforcing:
                return data
            text = f"The server's answer was withheld: {faults.describe(error)}"
            errors = [self.give_up(id, text) for id in map(messages.id_of, found) if id is not None]
            return encode(errors[0] if len(errors) == 1 else errors) if errors else None
        if not found and is_line and b"{" in data and self._proxy.enforcing:
            # A client that reads a stream, and not lines, could put a message together that we never saw.
            warn("A line from the server was dropped, because it is not a whole JSON-RPC message")
            return None
        if list(map(id, shown)) == list(map(id, found)):
            return data
        return encode(shown[0] if len(shown) == 1 else shown) if shown else None

    def give_up(self, id: Id | None, why: str) -> Message:
        """Give the answer to a request that the server will not answer."""
        if id is not None:
            self.unanswered.pop(id, None)
        return messages.error(id, messages.INTERNAL_ERROR, why)

    def _judge(self, data: bytes, route: Responder) -> ProxiedCall | None:
        try:
            message = messages.read_strictly(data)
        except Unreadable:
            if not self._proxy.enforcing:
                for message in messages.read_leniently(data):
                    if call := self._judge_message(message, route):
                        self._proxy.undecided.discard(call)
            raise
        return self._judge_message(message, route)

    def _judge_message(self, message: Message, route: Responder) -> ProxiedCall | None:
        id, params = messages.request_id(message), params_of(message)
        if id is not None:
            if id in self.unanswered and self._proxy.enforcing:  # One response would pass for the other.
                raise Unreadable("Another request with this id has not been answered yet")
            self.unanswered[id] = None
            self._keep_filter(id, self._proxy.task_filters.get(str(params.get("taskId"))))
        if message.get("method") == "notifications/cancelled":
            self._proxy.cancel(lambda call: (call.session, call.id) == (self._session, params.get("requestId")))
        if not messages.is_call(message):
            return None

        call = ProxiedCall(message, self._session, route, self._proxy.rounds)
        self._proxy.undecided.add(call)
        try:
            if self._proxy.enforcing and not self.catalog.knows(call.name):
                self._list_tools(call)
            call.admit(self._proxy.gate, self.catalog.tools.get(call.name), self._proxy.context)
        except BaseException:
            self._drop(call)
            raise
        if id is not None:
            self.unanswered[id] = call
        return call

    def _conclude(self, call: ProxiedCall, data: bytes) -> None:
        with call.lock:
            if call.permit.refused or (call.cancelled and self._proxy.enforcing):
                self._drop(call)
                if not call.cancelled:
                    call.route.answer(call.permit.reply)
            else:
                self._proxy.undecided.discard(call)
                call.route.forward(data)

    def _drop(self, call: ProxiedCall) -> None:
        self._proxy.undecided.discard(call)
        if call.id is not None:
            self.unanswered.pop(call.id, None)

    def _list_tools(self, call: ProxiedCall) -> None:
        """A client may call from a list that it has kept, which would leave the tool's pin and schema unchecked."""
        meta = {key: value for key, value in member(call.params, "_meta").items() if messages.META_PREFIX in key}
        params: Message = {"_meta": meta} if meta else {}
        id = _OWN_ID + os.urandom(4).hex()
        answers = self._own_answers[id] = queue.SimpleQueue()
        with suppress(queue.Empty):
            for page in range(_MAX_PAGES):
                call.route.ask({"jsonrpc": "2.0", "id": f"{id}.{page}", "method": "tools/list", "params": params})
                params["cursor"] = answers.get(timeout=self._proxy.gate.settings.timeout).get("nextCursor")
                if not params["cursor"]:
                    break
        del self._own_answers[id]
        self.catalog.asked = True

    def _shown(self, message: Message) -> Message | None:
        if "method" in message and "result" not in message:
            if message["method"] == "notifications/tools/list_changed":
                self.catalog.outdate()
            return message
        id, result = messages.id_of(message), member(message, "result")
        call = None if id is None else self.unanswered.get(id)
        if call is None and isinstance(result.get("tools"), list):
            self.catalog.learn(result["tools"])
        if isinstance(id, str) and id.startswith(_OWN_ID):
            if answers := self._own_answers.get(id.partition(".")[0]):
                answers.put(result)
            return None
        if id is None:
            return message
        self.unanswered.pop(id, None)
        if call is None:
            change = self._filters.get(id)
            return message if change is None else messages.reshape(message, change)
        change = self._filter_of(call)
        self._keep_filter(id, change)
        if change and (task := member(result, "task").get("taskId") or result.get("taskId")):
            self._proxy.task_filters.put(str(task), change)
        return call.finish(message)

    def _filter_of(self, call: ProxiedCall) -> Filter | None:
        charter = self._proxy.gate.policy.charter
        for each in call.permit.decided:
            if charter is not None and each.request.enforced:
                return charter.result_filter(each.request.agent, each.request.action)
        return None

    def _keep_filter(self, id: Id, change: Filter | None) -> None:
        if change is None:
            self._filters.pop(id, None)
        else:
            self._filters.put(id, change)


def _rejection(data: bytes, error: Exception) -> Message | list[Message]:
    """Make an error for each request that can be made out, so that the client waits for none of them."""
    if isinstance(error, Unreadable):
        code, text = messages.INVALID_REQUEST, f"{error}, so it was not passed on"
    else:
        faults.note(error, "A message could not be judged")
        code, text = messages.INTERNAL_ERROR, f"The message could not be judged: {faults.describe(error)}"
    found = []
    with suppress(ValueError, RecursionError):
        found = messages.read_leniently(data)
    errors = [messages.error(id, code, text) for id in map(messages.request_id, found) if id is not None]
    if not errors:
        return messages.error(None, code if found else messages.PARSE_ERROR, text)
    return errors if data.lstrip().startswith(b"[") else errors[0]
