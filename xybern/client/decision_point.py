"""A workspace on a server, as the gate uses it. Once the mode is known, only enforced actions wait for it."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from msgspec import Raw
from msgspec.structs import replace

from xybern.charter.applied import compiled
from xybern.client.cache import StateCache
from xybern.client.http.transport import BadAnswer, Outage, Transport
from xybern.client.outbox import Outbox
from xybern.client.signing import Signing
from xybern.client.watch import StateWatch
from xybern.config import Settings, enforces
from xybern.exceptions import XybernError
from xybern.journal.delivery import catch_up
from xybern.model.access import KEY_TAG_END
from xybern.model.agents import Process
from xybern.model.decision import Decision
from xybern.model.decision_point import EscalationStatus, WorkspaceState
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.record import Content, Entry, Line, entry_of, sha256, to_json
from xybern.model.request import History, Request, Trail
from xybern.protocol.wire import DecisionRequest, DecisionResponse, Reported, StaleCharter
from xybern.util.text import warn
from xybern.values.form import encode

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_BRIEFLY = 0.5  # seconds
_NEVER_HEARD = (
    "This machine has never heard whether its workspace enforces."
    ' mode="observe" or fail_open=True (XYBERN_MODE, XYBERN_FAIL_OPEN) would let this run'
)
_STRAIGHT_AFTER = 0.1
_BYTES_A_SECOND = 1 << 20


class ObservedDecisions(Protocol):
    """Where observed actions are settled, within the process."""

    def history(self, action: Request) -> History: ...

    def settle(self, action: Request, content: Content, match: Evaluation) -> Decision: ...


class RemoteDecisionPoint:
    def __init__(self, settings: Settings, folder: str, observed_state: Callable[[], ObservedDecisions]) -> None:
        assert settings.base_url is not None and settings.api_key is not None
        tag = sha256(f"{settings.base_url} {settings.api_key[:KEY_TAG_END]}".encode())[:24]
        self._settings = settings
        self._observed_state = observed_state
        self._transport = Transport(settings.base_url, settings.api_key)
        self._signing = Signing(self._transport, folder)
        self.state_cache = StateCache(folder, tag, sha256(settings.api_key.encode())[:16])
        self.state_watch = StateWatch(self._transport, self.state_cache)
        self.journal = Outbox(os.path.join(folder, "journal", tag), self._signing)
        self._synced = 0.0, 0.0  # when the latest look began and ended
        self._sync_refusal: XybernError | None = None
        self._has_failed_open = False

    def under(self, settings: Settings) -> RemoteDecisionPoint:
        """With other options, and the same connections, knowledge and journal."""
        other = copy.copy(self)
        other._settings = settings
        return other

    def state(self) -> WorkspaceState:
        self.state_watch.start()
        return self._state()

    def sync(self) -> None:
        began, refusal = time.time(), None
        try:
            if not self.state_cache.state().confirmed:
                self._ask_for_state()
        except XybernError as error:
            refusal = None if isinstance(error, Outage) else error
            if isinstance(error.__cause__, TimeoutError) and self._settings.mode is None:
                self.state_cache.note_silence()
            fails_open = self._settings.fail_open and refusal is None and self._only_lacks_the_mode()
            if self._settings.mode == "observe" or fails_open:  # an enforced action meets the failure for itself
                warn(f"The workspace's mode and Charter are not known yet, so this process only records: {error}")
        self._synced, self._sync_refusal = (began, time.time()), refusal

    def glance(self) -> None:
        """Give the background connection a moment to bring its first news."""
        deadline = time.monotonic() + min(self._settings.timeout, 2 * _BRIEFLY)
        while not (self.state().confirmed or self.state_watch.has_tried) and time.monotonic() < deadline:
            time.sleep(0.002)

    def _ask_for_state(self) -> None:
        """An outage costs an observer no retries, and a server that hangs is waited for only once on a machine."""
        timeout = self._settings.timeout
        if self._is_enforcing():
            self.state_watch.sync(time.monotonic() + timeout)
        else:
            is_brief = self._settings.mode == "observe" or self.state_cache.was_silent
            self.state_watch.sync(time.monotonic() + (min(timeout, _BRIEFLY) if is_brief else timeout), retries=(0.0,))

    def trail(self, session: str) -> Trail | None:
        if not self._is_enforcing():
            return None
        deadline, query = time.monotonic() + self._settings.timeout, {"session": session}
        self._catch_up(deadline)
        return self._request(deadline, lambda: self._transport.get("/trail", query, Trail | None, deadline))  # type: ignore[arg-type]

    def history(self, action: Request) -> History | None:
        if not action.enforced:
            return self._observed_state().history(action)
        if not self._settings.matches_here:
            return None
        deadline, query = self._deadline(action), {"session": action.session, "chain": action.chain}
        try:
            return self._request(deadline, lambda: self._transport.get("/history", query, History, deadline))
        except Outage:
            return None

    def settle(self, action: Request, content: Content, match: Evaluation) -> Decision:
        if not action.enforced:
            observed = self._observed_state().settle(action, content, match)
            self._journal(entry_of(action, content, observed.verdict, observed.rule, observed.reason), match)
            return observed
        deadline = self._deadline(action)
        if content.arguments_sha256 is not None:  # Arguments that are too long to store take time to send and judge.
            deadline += len(encode(action.arguments)) / _BYTES_A_SECOND
        try:
            return self._request(deadline, lambda: self._decide(action, content, match, deadline))
        except Outage as outage:
            if match.verdict == "terminate":
                self.state_cache.note_end(action.session, match.rule, match.reason)
            if not self._may_fail_open(action, match):
                raise
            if not self._has_failed_open:
                self._has_failed_open = True
                warn(f"Actions are running without the server, because fail_open is set: {outage}")
        reason = "The server could not be reached, and fail_open is set"
        entry = entry_of(action, content, "allow", BuiltIn.FAIL_OPEN, reason)
        entry.record.basis = "outage"
        self._journal(entry, match)
        return entry.decision()

    def watch(self, escalation_id: str) -> Future[EscalationStatus]:
        return self.state_watch.watch(escalation_id)

    def ingest(self, lines: Sequence[Line]) -> None:
        self.state_watch.require_up()
        self.journal.send(lines)

    def catch_up(self) -> None:
        self._catch_up(time.monotonic() + self._settings.timeout)

    def announce(self, process: Process) -> None:
        deadline = time.monotonic() + self._settings.timeout
        self._transport.request("POST", "/processes", to_json(process), type(None), deadline, retries=(0.0,))

    def _catch_up(self, deadline: float) -> None:
        self._request(deadline, lambda: catch_up(self.journal, lambda lines: self.journal.send(lines, deadline)))

    def _request(self, deadline: float, request: Callable[[], T]) -> T:
        def after_what_it_may_depend_on() -> T:
            try:
                self.journal.send_ahead(deadline)
                return request()
            except Outage:
                if self._sync_refusal is None or self.state_cache.state().confirmed:
                    raise
                raise self._sync_refusal from None  # it may be what used up the time, and it is no outage

        try:
            return self.state_watch.unless_down(after_what_it_may_depend_on)
        except Outage as outage:
            if self._only_lacks_the_mode():
                raise Outage(f"{outage}. {_NEVER_HEARD}") from outage
            raise

    def _decide(self, action: Request, content: Content, match: Evaluation, deadline: float) -> Decision:
        entry = entry_of(action, replace(content), match.verdict, match.rule, match.reason)
        record, sealed = entry.record, Raw(entry.seal() or b"")
        question = DecisionRequest(
            action.id, action.agent, action.name, action.session, action.chain, sealed, action.step
        )
        question.target, question.user, question.hops = action.target, action.user, tuple(h.id for h in action.hops)
        question.held, question.pin, question.trace_id = action.held, action.pin, action.trace_id
        question.binding, question.context = action.binding.digest, action.binding.context
        if self._settings.redact:
            question.reported = self._reported(action, match, deadline)
            question.binding, question.context = self._signing.fingerprint(action.agent, question.binding.encode()), {}
        elif encode(action.arguments) != bytes(content.arguments):
            question.arguments, question.nonce = action.arguments, os.urandom(16).hex()

        def ask() -> DecisionResponse:
            if question.reported is None:
                self._add_facts(question, action)
            return self._signing.post("/decisions", to_json(question), record, DecisionResponse, deadline)

        try:
            reply = ask()
        except StaleCharter:
            self.state_watch.sync(deadline)
            reply = ask()
        if reply.id != action.id or (reply.verdict == "escalate" and reply.escalation_id is None):
            raise BadAnswer("The server's answer is not for this request")
        if reply.verdict == "terminate":
            self.state_cache.note_end(action.session, reply.rule, reply.reason)
        record.verdict, record.rule, record.reason = reply.verdict, reply.rule, reply.reason
        record.escalation_id, record.basis = reply.escalation_id, "client" if question.reported else None
        return entry.decision(reply.usage)

    def _add_facts(self, question: DecisionRequest, action: Request) -> None:
        state = self.state_cache.state()
        question.charter_version = state.charter_version
        if state.charter is not None:
            question.facts = compiled(state.charter, state.charter_version).facts(action)

    def _reported(self, action: Request, match: Evaluation, deadline: float) -> Reported:
        if not self.state_cache.state().confirmed:
            self.state_watch.sync(deadline, retries=())  # raises the reason
            raise StaleCharter("The Charter was confirmed only after this call had been matched")
        fingerprint = self._signing.fingerprint(action.agent, encode(action.arguments))
        amounts = {charge.counter: charge.amount for charge in match.charges}
        return Reported(match.verdict, match.rule, match.reason, fingerprint, amounts, match.approvers, match.expires)

    def _may_fail_open(self, action: Request, match: Evaluation) -> bool:
        """Only what the last known Charter allows outright, which a budget, a grant's count or a pin rules out."""
        if not self._settings.fail_open or action.held is not None or action.pin is not None:
            return False
        state = self.state_cache.state()
        if state.stop(action) or self.state_cache.is_shut_out:
            return False
        if match.rule == BuiltIn.NO_CHARTER and state.revision < 0:
            return True  # this machine has never heard from the workspace
        return match.verdict == "allow" and not match.charges

    def _journal(self, entry: Entry, match: Evaluation) -> None:
        self.journal.append(entry)
        if match.marks:
            self.journal.keep_to_hand(entry)

    def _deadline(self, action: Request) -> float:
        """One for the whole decision, counted from the look that the action waited for, if there was one."""
        sync_began, sync_ended = self._synced
        began = sync_began if 0 <= action.time - sync_ended < _STRAIGHT_AFTER else action.time
        return time.monotonic() + self._settings.timeout - max(0.0, time.time() - began)

    def _state(self) -> WorkspaceState:
        """With `fail_open`, a process that could not ask for the mode observes until it hears."""
        state, met_outage = self.state_cache.state(), self._synced[0] > 0 and self._sync_refusal is None
        if self._settings.fail_open and met_outage and self._only_lacks_the_mode():
            return replace(state, mode="observe")
        return state

    def _only_lacks_the_mode(self) -> bool:
        is_unheard = self.state_cache.last_mode is None and not self.state_cache.is_shut_out
        return is_unheard and not enforces(self._settings, "observe")

    def _is_enforcing(self) -> bool:
        return enforces(self._settings, self._state().mode)
