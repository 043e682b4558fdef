"""One request to a model and its reply, as the gate sees them. Nothing else joins a format to the gate."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from xybern.exceptions import PolicyBlocked, XybernUnavailable
from xybern.formats import ModelRequest, RequestedCall, UnreadableBody, read_request
from xybern.gate import conversations, faults
from xybern.gate.calls import ToolCall
from xybern.gate.context import SCOPE, Chain, Origin, Scope, process_session
from xybern.gate.gate import Gate, InterceptionPoint
from xybern.model.agents import Tool
from xybern.model.evaluation import BuiltIn, refusal
from xybern.model.names import action_key
from xybern.model_calls import NAME, callers
from xybern.model_calls.conversations import RequestHistory, remember_reply
from xybern.model_calls.rules import ModelCallRules
from xybern.util import forks
from xybern.util.steps import Steps
from xybern.values.form import clean_text
from xybern.values.results import map_texts

MAX_FOLLOW_UPS = 3
# `xybern run --gateway` sets this variable. A Python process that sends it in this header has governed the call itself.
GATEWAY_VARIABLE, GATEWAY_HEADER = "XYBERN_RUN_GATEWAY", "x-xybern-governed"

_POINT = InterceptionPoint(lambda call: call, NAME, is_ahead=True)
_THE_CALL = "The model call"
_NOT_AN_OBJECT = refusal(BuiltIn.INVALID_ARGUMENTS, "Its arguments are not one JSON object")
# Libraries offer a class as a tool under its own name, or else under one of these.
_ANSWER_NAME = re.compile(r"[A-Z][A-Za-z0-9]*|json|json_tool_call|final_result|structured_output")
_BYTES_A_TOKEN = 4


def open_exchange(
    gate: Gate, method: str, url: str, headers: Mapping[str, Any], body: bytes
) -> Steps["ModelExchange | None"]:
    """This gives None for a request that is sent as it is, and raises if the request may not be sent at all."""
    if not gate.registry.covers(NAME):
        return None
    try:
        forks.notice()
        gate.policy.refresh_for_call()
        if gate.policy.needs_sync:
            yield from gate.sync()
        if (request := read_request(method, urlsplit(url).path, body, headers)) is None:
            return None
        exchange = ModelExchange(gate, request, callers.will_meet(gate.registry))
        if (gateway := os.environ.get(GATEWAY_VARIABLE)) and url.startswith(gateway):
            exchange.headers[GATEWAY_HEADER] = gateway
        is_signed = any(name.lower() == "authorization" and "AWS4-" in str(headers[name]) for name in headers)
        yield from exchange.prepare(can_change=bool(body) and not is_signed)
        return exchange
    except Exception as error:
        _fail(error, gate.policy.enforcing)
        return None


class ModelExchange:
    """`is_met_later` says of a tool whether an adapter is sure to meet its calls, which are then left to that."""

    def __init__(self, gate: Gate, request: ModelRequest, is_met_later: Callable[[str], bool]) -> None:
        self.enforcing = gate.policy.enforcing
        self.body: bytes | None = None  # This is sent in place of the program's own, if there is one.
        self.headers: dict[str, str] = {}
        self._gate = gate
        self._request = request
        self._reply = request.expect_reply()
        self._is_met_later = is_met_later
        self._outer = SCOPE.get().vouched()
        self._agent = self._outer.agent or gate.settings.agent
        self._history = RequestHistory(request, (self._outer.session or process_session()).user)
        self._conversation = self._history.find()
        self._rules = ModelCallRules(gate, self._agent, request, partial(self._scope, None))
        self._can_change = False
        self._is_readable = True
        self._is_closed = False
        self._counted = 0  # This many tokens of the present round have been counted.

    def prepare(self, can_change: bool) -> Steps[None]:
        self._can_change = can_change
        conversation, request = self._conversation, self._request
        is_changed = self.enforcing and self._mask_results()
        self._read_new_messages()
        if request.body:
            is_changed |= self._rules.mask() and self.enforcing
            if is_changed and not can_change:
                raise XybernUnavailable(_THE_CALL, "It needs masking, and a signed request cannot be changed")
            yield from self._rules.authorize()
        if self.enforcing and can_change:
            self._reply.hides_usage = self._rules.needs_count and request.ask_for_usage()
            if conversation.withheld:
                request.restore(list(conversation.withheld), conversation.latest)
                self._rules.mask()
            if is_changed or conversation.withheld or self._reply.hides_usage:
                self.body = request.write()

    def feed(self, chunk: bytes | None) -> Iterator[bytes | RequestedCall]:
        """This yields what to pass on, and the calls to `decide` first. None marks the end of the provider's answer."""
        reply = self._reply
        try:
            for item in () if not self._is_readable else reply.end() if chunk is None else reply.feed(chunk):
                if reply.is_over:  # The program may send its next request as soon as it has these bytes.
                    self._note_reply()
                if self.enforcing or isinstance(item, RequestedCall):
                    yield item
        except Exception as error:
            self._is_readable = False
            _fail(error, self.enforcing)
        if chunk and not self.enforcing:
            yield chunk

    def decide(self, call: RequestedCall) -> Steps[None]:
        """This sets the call's refusal if the model is to be told of one, and raises if the program is."""
        try:
            if self._needs_decision(call):
                yield from self._decide(call)
            conversation, round = self._conversation, self._reply.round
            if call.refusal is None:
                self._history.remember(conversation, call)
            elif round not in conversation.withheld:
                conversation.withheld.append(round)
        except Exception as error:
            _fail(error, self.enforcing)

    def follow_up(self) -> Steps[bytes | None]:
        """This gives the request that tells the model of its refusals, if the program would otherwise get no answer."""
        reply = self._reply
        if not (self.enforcing and reply.is_stuck and self._can_change and len(reply.rounds) <= MAX_FOLLOW_UPS):
            return None
        try:
            self._note_reply(is_final=True)
            self._request.add_refusals(reply.round)
            self._rules.mask()
            yield from self._rules.authorize()
            return self._request.write()
        except Exception as error:
            _fail(error, True)
            return None

    def next_round(self) -> None:
        self._reply.next_round()
        self._counted = 0

    def ending(self) -> Iterator[bytes]:
        try:
            last = self._reply.give_up() if self.enforcing and self._reply.is_stuck else b""
        except Exception as error:
            _fail(error, True)
        self.close()
        if last:
            yield last

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            if (chain := self._conversation.chain) is not None and not self._conversation.unanswered:
                chain.conversations.clear()  # Their own store decides how long they are kept between turns.
            try:
                self._note_reply(is_final=True)
            except Exception as error:
                faults.note(error, "A model call went uncounted")

    def _mask_results(self) -> bool:
        """The program keeps its own copy of each result, so every request needs all of them masked again."""
        charter, request = self._gate.policy.charter, self._request
        if charter is None or not self._gate.policy.has_results or not request.body:
            return False

        def change_for(name: str | None) -> Callable[[Any], Any] | None:
            """A result whose call is not known may be that of any tool."""
            names = [name] if name else [*request.tools, ""]
            found = (charter.result_filter(self._agent, each) for each in names if self._is_ours(each))
            filters = list(dict.fromkeys(filter(None, found)))
            return partial(reduce, map_texts, filters) if filters else None

        return request.change_results(change_for, [call for call, *_ in list(self._conversation.unanswered)])

    def _is_ours(self, tool: str) -> bool:
        return not self._is_met_later(tool) and self._gate.registry.governs(self._agent, tool)

    def _read_new_messages(self) -> None:
        """The messages that the model has yet to see say how its calls ended, and what the person now wants."""
        conversation, new_messages = self._conversation, self._history.new_messages
        for result in (result for message in new_messages for result in message.results):
            for answered in list(conversation.unanswered):
                call, permit, pending = answered
                if result.answers(call):
                    with suppress(ValueError):  # Another request of this conversation may have come first.
                        conversation.unanswered.remove(answered)
                    if self._gate.ahead.remove(pending):
                        if result.failed:
                            permit.raised(RuntimeError(result.content))
                        else:
                            permit.returned(result.content)
                    break
        conversation.new_prompts += (message.text for message in new_messages if message.text)
        if conversation.chain is None or any(message.text for message in new_messages):
            prompt = self._history.prompt
            conversation.is_first_turn = conversation.chain is None and self._history.is_first_turn
            conversation.chain = Chain(prompt and clean_text(prompt))

    def _scope(self, call: RequestedCall | None, needs_session: bool = True) -> Scope:
        """Inside an agent's run or a tool, the messages are not the person's, and the scope is that of the run."""
        outer, conversation = self._outer, self._conversation
        if outer.team is not None or outer.active_call is not None:
            return replace(outer, active_call=None)
        session = outer.session or process_session()
        chain = outer.chain if outer.chain and outer.chain.prompt is not None else conversation.chain
        if not session.is_conversation and (needs_session or conversation.id):
            is_first_turn = conversation.is_first_turn
            if conversation.id is None:
                borrows = session.origin is Origin.BLOCK and is_first_turn
                conversation.id = session.id if borrows else self._history.new_id(call)
            # The program's own calls can pass data to the conversation, or take data from it.
            shares = session.origin is not Origin.PROCESS or self._gate.process_has_history
            linked = session.id if shares and session.id != conversation.id else None
            # A first request that is sent again starts a new conversation, so its approvals go by the person's words.
            session = replace(
                session, id=conversation.id, origin=Origin.CONVERSATION, linked=linked, is_generated=is_first_turn
            )
        return replace(outer, session=session, chain=chain)

    def _needs_decision(self, call: RequestedCall) -> bool:
        request, charter = self._request, self._gate.policy.charter
        if not self._is_ours(call.name):
            return False
        if not request.body and any(call.is_same(earlier) for earlier, *_ in list(self._conversation.unanswered)):
            return False  # The program has fetched this reply before.
        if not _ANSWER_NAME.fullmatch(call.name) or list(request.tools) != [call.name] or not request.forces_a_call:
            return True
        return charter is not None and any(
            action_key(call.name) in entry.actions or "*" not in entry.actions
            for entry in charter.planner.index.find(self._agent, call.name)
        )

    def _decide(self, call: RequestedCall) -> Steps[None]:
        scope = self._scope(call)
        if (
            scope.team is None
            and self._outer.active_call is None
            and conversations.is_followed(scope, self._gate.policy)
        ):
            self._tell_conversation(scope)
        asked = ToolCall(
            call.name,
            call.arguments or {},
            scope=scope,
            tell=str if self.enforcing else None,  # If enforcing began in mid-reply, only raising stops the call.
            describe=partial(self._describe, call.name),
            objection=_NOT_AN_OBJECT if call.arguments is None else None,
        )
        permit = yield from self._gate.admit(_POINT, (asked,), {})
        asked.describe = None  # The permit may be kept for long, and must not keep the request's body.
        if permit.refused:
            call.refusal = permit.reply
        elif permit.decided:
            pending = self._gate.ahead.add(self._outer, call.id, permit.scope, permit.decided[0])
            self._conversation.unanswered.append((call, permit, pending))

    def _tell_conversation(self, scope: Scope) -> None:
        """Rules read the whole conversation, of which another process may have had some turns."""
        chain, request, new_prompts = scope.chain, self._request, self._conversation.new_prompts
        assert chain is not None
        chain.is_restored &= chain.id in conversations.conversations_of(scope)[0].chains  # It may have been dropped.
        if self._gate.policy.reads_conversation and not (chain.is_restored or request.follows or request.stored_as):
            conversations.restore(scope, self._history.past())
            chain.is_restored = True
        for text in () if chain.is_prompt_given else list(new_prompts):
            conversations.add_prompt(scope, text)
        new_prompts.clear()

    def _describe(self, name: str) -> Tool:
        tool = self._request.tools[name]
        return Tool(name, tool.description, tool.parameters)

    def _count_tokens(self, is_final: bool) -> None:
        reply, request, latest = self._reply, self._request, self._conversation.latest
        tokens = reply.tokens
        if not request.body and latest and latest is not reply.round and latest.usage and latest.id == reply.round.id:
            self._counted = tokens  # The program has fetched this reply before.
        elif is_final and request.body and reply.size and not tokens:
            written = len(request.body) + sum(map(len, reply.texts)) + sum(len(str(c.item)) for c in reply.round.calls)
            tokens = written // _BYTES_A_TOKEN
        if tokens > self._counted:
            self._counted, tokens = tokens, tokens - self._counted
            self._rules.count(tokens)

    def _note_reply(self, is_final: bool = False) -> None:
        reply, conversation = self._reply, self._conversation
        self._count_tokens(is_final)
        conversation.latest = reply.round
        if reply.is_follow_up and reply.round.shown_id != reply.round.id and reply.round not in conversation.withheld:
            conversation.withheld.append(reply.round)
        if reply.round.shown_id:
            remember_reply(reply.round.shown_id, conversation)
        if not reply.round.allowed:
            self._history.remember(conversation, "".join(reply.texts))


def _fail(error: Exception, enforcing: bool) -> None:
    """A fault of ours, or a body that cannot be read, is a refusal when enforcing and a warning when observing."""
    if isinstance(error, PolicyBlocked):
        raise error
    if not enforcing:
        faults.note(error, "A model call went unobserved")
        return
    if not isinstance(error, UnreadableBody):
        faults.note(error, "A model call could not be authorised")
    raise XybernUnavailable(_THE_CALL, faults.describe(error)) from error
