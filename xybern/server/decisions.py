"""Deciding actions for processes: the same match and settle as embedded, on what the workspace itself knows."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from xybern.charter import Charter
from xybern.exceptions import XybernError
from xybern.model.access import Forbidden
from xybern.model.admin import Conflict
from xybern.model.decision import Decision
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import NO_CHARTER, NOTHING_TO_CHECK, BuiltIn, Charge, Evaluation
from xybern.model.record import Content, Entry, Signature
from xybern.model.request import Hop, Request, merged
from xybern.protocol.wire import Reported, StaleCharter
from xybern.values.masking import mask_text
from xybern.workspace.commit import settle
from xybern.workspace.directory import agents
from xybern.workspace.directory.api_keys import Keyring
from xybern.workspace.ledger import records
from xybern.workspace.state import chains, escalations, history
from xybern.workspace.storage.store import StoreError
from xybern.workspace.storage.transaction import Transaction

if TYPE_CHECKING:
    from xybern.server.tenant import Tenant

_UNKNOWN_HANDOFF = Evaluation(
    "block", BuiltIn.UNKNOWN_HANDOFF, "The workspace has no record of a hand-off above this action"
)
_MAX_PATHS = 20_000


class VerifiedRequest(Struct):
    """One request for a decision. The action's key, time, hops and history are the server's to fill in."""

    key_id: str
    action: Request  # with `facts`, since a server resolves no path of its own
    content: Content  # masked
    handoffs: tuple[str, ...] = ()  # ids of those that it says are above it
    signature: Signature | None = None  # without one it is recorded as unsigned
    reported: Reported | None = None
    charter_version: int | None = None
    charges: tuple[Charge, ...] = ()  # beside the Charter's


class Decider:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._paths: dict[str, tuple[Hop, ...]] = {}  # by hand-off

    def decide_all(self, questions: Sequence[VerifiedRequest]) -> list[Decision | Exception]:
        tenant = self._tenant
        answers: list[Decision | Exception] = []
        with tenant.workspace.writing() as tx:
            state, keyring = tenant.workspace.state(tx), tenant.keyring(tx)
            charter = tenant.charter(state)
            decided = records.find_among(tx, [asked.action.id for asked in questions])
            first_new = len(tx.entries)
            for asked in questions:
                try:
                    key = asked.action.key = keyring.valid(asked.key_id, tx.now)
                    keyring.require(asked.key_id, asked.action.agent)
                    if (earlier := decided.get(asked.action.id)) is not None:
                        answers.append(_repeated(asked, earlier))
                        continue
                    if asked.signature is None:
                        agents.require_keyless(tx, asked.action.agent)
                    else:
                        keyring.require_unretired(asked.signature.key)
                    action, match = self._match(tx, state, keyring, charter, asked)
                except StoreError:
                    raise
                except XybernError as refusal:  # nothing has been written for it yet
                    answers.append(refusal)
                    continue
                decision = settle(tx, state, action, replace(asked.content), match)
                entry = decided[action.id] = next(e for e in tx.entries[first_new:] if e.record.id == action.id)
                entry.record.sender, entry.record.signature = key.principal, asked.signature
                entry.record.basis = "unsigned" if asked.signature is None else "client" if asked.reported else None
                answers.append(decision)
                first_new = len(tx.entries)
                if decision.verdict == "terminate":
                    state = tenant.workspace.state(tx)
        return answers

    def _match(
        self, tx: Transaction, state: WorkspaceState, keyring: Keyring, charter: Charter | None, asked: VerifiedRequest
    ) -> tuple[Request, Evaluation]:
        if asked.charter_version not in (None, state.charter_version):
            raise StaleCharter(f"Charter version {state.charter_version} is now in force")
        if asked.reported is not None and not state.edge:
            raise Forbidden("This workspace forbids matching in the process, which redact=True needs")
        if asked.action.fingerprint and escalations.find(tx, asked.action.held or "").status != "approved":
            raise Conflict("The approval has just been used")  # and nobody would wait on a new escalation
        paths = [self._path(tx, id) for id in asked.handoffs]
        action = replace(asked.action, time=tx.now / 1e6, hops=merged(paths), facts=asked.action.facts or {})
        if not all(paths):
            return action, _UNKNOWN_HANDOFF
        if action.hops:
            keyring.require(asked.key_id, action.hops[-1].target)  # it may not borrow what was lent to another
        if charter is None:
            return action, NO_CHARTER if action.enforced else NOTHING_TO_CHECK
        if asked.reported is not None and action.target is None:
            match = _as_reported(charter, action, asked.reported)
        else:
            history.fill_in(tx, charter, action)
            match = charter.match(action)
        if asked.reported is not None:
            action.arguments = {"$fingerprint": asked.reported.fingerprint}
        if action.held is not None and match.verdict == "allow":  # a person's answer stands, though the rules loosen
            held = escalations.find(tx, action.held)
            if held.rule != BuiltIn.TOOL_CHANGED:
                match = replace(match, verdict="escalate", rule=held.rule, reason=held.reason)
        return action, replace(match, charges=match.charges + asked.charges)

    def _path(self, tx: Transaction, handoff_id: str) -> tuple[Hop, ...]:
        path = self._paths.get(handoff_id) or chains.hops_under(tx, handoff_id)
        if len(self._paths) >= _MAX_PATHS:
            self._paths.clear()
        self._paths[handoff_id] = path
        return path


def _repeated(asked: VerifiedRequest, earlier: Entry) -> Decision:
    first, again = earlier.record.signature, asked.signature
    if first is None or again is None or first.value != again.value or earlier.record.verdict is None:
        raise Conflict(f"{asked.action.id} is already the id of another request")
    return earlier.decision()


def _as_reported(charter: Charter, action: Request, reported: Reported) -> Evaluation:
    """The verdict is the process's word. Which counters it touches, and their limits, are not."""
    match = Evaluation(
        reported.verdict, reported.rule, mask_text(reported.reason), (), (), reported.approvers, reported.expires
    )
    if match.verdict in ("block", "terminate"):
        return match
    charges, marks = charter.charges_and_marks(action)
    as_the_process_names_them, _ = charter.charges_and_marks(replace(action, key=None))
    amounts = (reported.amounts.get(charge.counter) for charge in as_the_process_names_them)
    return replace(match, charges=tuple(map(_with_amount, charges, amounts)), marks=marks)


def _with_amount(charge: Charge, amount: Decimal | None) -> Charge:
    if charge.amount == 1:  # it counts calls; with no arguments, a sum is never 1
        return charge
    return replace(charge, amount=amount if amount is not None and _is_sensible(amount) else None)


def _is_sensible(amount: Decimal) -> bool:
    return amount.is_finite() and amount >= 0 and abs(amount.adjusted()) <= 200
