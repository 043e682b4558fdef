"""The gate decides through a server here. Once the mode is known, only enforced calls wait for it."""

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
from xybern.model.captions import without_caption
from xybern.model.coverage import Coverage, coverage_of
from xybern.model.decided import Decided, entry_of
from xybern.model.decision_point import EscalationStatus, WorkspaceState
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.record import Line, sha256, to_json
from xybern.model.request import ChainState, Context, History, Request
from xybern.protocol.wire import DecisionRequest, DecisionResponse, Reported, StaleCharter
from xybern.util.text import warn
from xybern.values.form import encode

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_BRIEFLY = 0.5  # This is in seconds.
_NEVER_HEARD = (
    "This machine has never heard whether its workspace enforces."
    ' mode="observe" or fail_open=True (XYBERN_MODE, XYBERN_FAIL_OPEN) would let this run'
)
_STRAIGHT_AFTER = 0.1
_BYTES_A_SECOND = 1 << 20


class ObservedDecisions(Protocol):
    """This decides observed calls within the process."""

    def history(self, request: Request) -> History: ...

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Decided: ...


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
        self._synced = 0.0, 0.0  # The latest sync began and ended at these times.
        self._sync_refusal: XybernError | None = None
        self._has_failed_open = False

    def under(self, settings: Settings) -> RemoteDecisionPoint:
        """Give a copy with other options, and the same connections, cache and journal."""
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
                self.state_cache.silent.set()
            fails_open = self._settings.fail_open and refusal is None and self._only_lacks_the_mode()
            if self._settings.mode == "observe" or fails_open:  # An enforced action meets the failure for itself.
                warn(f"The workspace's mode and Charter are not known yet, so this process only records: {error}")
        self._synced, self._sync_refusal = (began, time.time()), refusal

    def glance(self) -> None:
        """Give the background connection a moment to bring its first answer."""
        deadline = time.monotonic() + min(self._settings.timeout, 2 * _BRIEFLY)
        while not (self.state().confirmed or self.state_watch.has_tried) and time.monotonic() < deadline:
            time.sleep(0.002)

    def _ask_for_state(self) -> None:
        """An outage costs an observer no retries, and a server that hangs is waited for only once on a machine."""
        timeout = self._settings.timeout
        if self._is_enforcing():
            self.state_watch.sync(time.monotonic() + timeout)
        else:
            is_brief = self._settings.mode == "observe" or self.state_cache.silent.is_set
            self.state_watch.sync(time.monotonic() + (min(timeout, _BRIEFLY) if is_brief else timeout), retries=(0.0,))

    def trail(self, session: str) -> ChainState | None:
        if not self._is_enforcing():
            return None
        deadline, query = time.monotonic() + self._settings.timeout, {"session": session}
        self._catch_up(deadline)
        return self._request(deadline, lambda: self._transport.get("/trail", query, ChainState | None, deadline))  # type: ignore[arg-type]

    def handed(self, handoff: str) -> ChainState | None:
        deadline, query = time.monotonic() + self._settings.timeout, {"id": handoff}
        return self._request(deadline, lambda: self._transport.get("/handoff", query, ChainState | None, deadline))  # type: ignore[arg-type]

    def history(self, request: Request) -> History | None:
        if not request.enforced:
            return self._observed_state().history(request)
        if not self._settings.matches_here:
            return None
        deadline, query = self._deadline(request), {"session": request.session, "chain": request.chain}
        query |= {"linked_session": request.linked_session} if request.linked_session else {}
        try:
            return self._request(deadline, lambda: self._transport.get("/history", query, History, deadline))
        except Outage:
            return None

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Decided:
        if not request.enforced:
            return self._journal(self._observed_state().commit(request, context, evaluation))
        deadline = self._deadline(request) + len(request.encoded) / _BYTES_A_SECOND  # Large arguments take time.
        try:
            return self._request(deadline, lambda: self._decide(request, context, evaluation, deadline))
        except Outage as outage:
            if evaluation.verdict == "terminate":
                self.state_cache.note_end(request.session, evaluation.rule, evaluation.reason)
            if not self._may_fail_open(request, evaluation):
                raise
            if not self._has_failed_open:
                self._has_failed_open = True
                warn(f"Actions are running without the server, because fail_open is set: {outage}")
        reason = "The server could not be reached, and fail_open is set"
        entry = entry_of(request, Evaluation("allow", BuiltIn.FAIL_OPEN, reason))
        entry.record.basis = "outage"
        return self._journal(Decided(request, context, evaluation, entry))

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
                raise self._sync_refusal from None  # It may be what used up the time, and it is no outage.

        try:
            return self.state_watch.unless_down(after_what_it_may_depend_on)
        except Outage as outage:
            if self._only_lacks_the_mode():
                raise Outage(f"{outage}. {_NEVER_HEARD}") from outage
            raise

    def _decide(self, request: Request, context: Context, evaluation: Evaluation, deadline: float) -> Decided:
        entry = entry_of(request, evaluation)
        body = self._body(request, Raw(entry.seal() or b""))
        if self._settings.redact:
            body.reported = self._reported(request, context, evaluation, deadline)
            body.binding, body.context = self._signing.fingerprint(request.agent, request.binding.digest.encode()), {}
            body.resource = self._signing.fingerprint(request.agent, request.binding.resource.encode())
        elif request.content is not None and request.encoded != bytes(request.content.arguments):
            body.arguments, body.nonce = request.arguments, os.urandom(16).hex()
        if request.attributes and not self._settings.redact:
            body.attributes, body.nonce = request.attributes, os.urandom(16).hex()
        record = entry.record

        def ask() -> DecisionResponse:
            if body.reported is None:
                self._add_facts(body, request)
            return self._signing.post("/decisions", to_json(body), record, DecisionResponse, deadline)

        try:
            response = ask()
        except StaleCharter:
            self.state_watch.sync(deadline)
            response = ask()
        if response.id != request.id or (response.verdict == "escalate" and response.escalation_id is None):
            raise BadAnswer("The server's answer is not for this request")
        if response.verdict == "terminate":
            self.state_cache.note_end(request.session, response.rule, response.reason)
        record.verdict, record.rule, record.reason = response.verdict, response.rule, response.reason
        record.escalation_id, record.basis = response.escalation_id, "client" if body.reported else None
        return Decided(request, context, evaluation, entry, response.usage)

    def _body(self, request: Request, content: Raw) -> DecisionRequest:
        return DecisionRequest(
            *(request.id, request.agent, request.action, request.session, request.chain, content, request.step),
            target=request.target,
            user=request.user,
            hops=tuple(hop.id for hop in request.hops),
            held=request.held,
            pin=request.pin,
            trace_id=request.trace_id,
            binding=request.binding.digest,
            resource=request.binding.resource,
            context=request.binding.context,
            linked_session=request.linked_session,
        )

    def _add_facts(self, body: DecisionRequest, request: Request) -> None:
        state = self.state_cache.state()
        body.charter_version = state.charter_version
        if state.charter is not None:
            body.facts = compiled(state.charter, state.charter_version).facts(request)

    def _reported(self, request: Request, context: Context, evaluation: Evaluation, deadline: float) -> Reported:
        if not self.state_cache.state().confirmed:
            self.state_watch.sync(deadline, retries=())  # This raises the reason.
            raise StaleCharter("The Charter was confirmed only after this call had been evaluated")
        approved = without_caption(request.action, request.arguments)
        encoded = request.encoded if approved is request.arguments else encode(approved)
        return Reported(
            *(evaluation.verdict, evaluation.rule, evaluation.reason),
            fingerprint=self._signing.fingerprint(request.agent, encoded),
            amounts={charge.counter: charge.amount for charge in evaluation.charges},
            holds=evaluation.held_by if evaluation.verdict == "escalate" else (),
            coverage=self._keyed_coverage(request, evaluation),
            expires=evaluation.expires,
            history=context.history,
        )

    def _keyed_coverage(self, request: Request, evaluation: Evaluation) -> Coverage | None:
        if evaluation.verdict != "escalate":
            return None
        coverage = coverage_of(request, evaluation)
        return replace(coverage, digest=self._signing.fingerprint(request.agent, coverage.digest.encode()))

    def _may_fail_open(self, request: Request, evaluation: Evaluation) -> bool:
        """Allow only what the last known Charter allows outright, with no budget, counted grant or pin."""
        if not self._settings.fail_open or request.held is not None or request.pin is not None:
            return False
        state = self.state_cache.state()
        if state.stop(request) or self.state_cache.shut_out.is_set:
            return False
        if evaluation.rule == BuiltIn.NO_CHARTER and state.revision < 0:
            return True  # This machine has never heard from the workspace.
        return evaluation.verdict == "allow" and not evaluation.charges

    def _journal(self, decided: Decided) -> Decided:
        self.journal.append(decided.entry)
        if decided.evaluation.marks:
            self.journal.queue_ahead(decided.entry)
        return decided

    def _deadline(self, request: Request) -> float:
        """Give one deadline for the whole decision, counted from any sync that the call waited for."""
        sync_began, sync_ended = self._synced
        began = sync_began if 0 <= request.time - sync_ended < _STRAIGHT_AFTER else request.time
        return time.monotonic() + self._settings.timeout - max(0.0, time.time() - began)

    def _state(self) -> WorkspaceState:
        """With `fail_open`, a process that could not ask for the mode observes until it hears."""
        state, met_outage = self.state_cache.state(), self._synced[0] > 0 and self._sync_refusal is None
        if self._settings.fail_open and met_outage and self._only_lacks_the_mode():
            return replace(state, mode="observe")
        return state

    def _only_lacks_the_mode(self) -> bool:
        is_unheard = self.state_cache.last_mode is None and not self.state_cache.shut_out.is_set
        return is_unheard and not enforces(self._settings, "observe")

    def _is_enforcing(self) -> bool:
        return enforces(self._settings, self._state().mode)
