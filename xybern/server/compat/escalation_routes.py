"""These routes wait for a person's answer, and give one."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool

from xybern.model.admin import NotFound
from xybern.protocol.wire import Name, Problem
from xybern.server.admission import MAX_WATCHES
from xybern.server.api.endpoints import ApiCall, Endpoint
from xybern.server.compat import translation
from xybern.server.compat.endpoints import RefusingEndpoint
from xybern.server.compat.translation import Json, UnsignedStages
from xybern.workspace.state import escalations
from xybern.workspace.storage.transaction import Transaction


class Resolution(Struct):
    id: Name
    resolution: Literal["approved", "approve", "allow", "rejected", "reject", "denied", "deny", "block"]
    reason: Annotated[str, Meta(max_length=10_000)] | None = None


async def poll(call: ApiCall) -> Json:
    """The client runs the action as soon as it reads `allow`, so this is where the approval is spent."""
    caller, id = call.caller, call.request.path_params["id"]

    def read(tx: Transaction) -> Json | UnsignedStages:
        held = escalations.find(tx, id)
        if not caller.may_use(tx, held.agent):
            raise NotFound(f"There is no escalation {id} of this key's agents")
        if held.status == "pending":
            return {"status": "pending"}
        if held.status == "approved":
            return translation.held_call(tx, caller, held) or _ending("approved", "Another caller is waiting for it")
        if held.status == "spent":
            return _ending("rejected", "The approval has already been used")
        return _ending("expired" if held.status == "expired" else "rejected", escalations.summary(held))

    found = await caller.reading(read)
    if not isinstance(found, UnsignedStages):
        return found
    made = (await found.decide()).decision
    if made.verdict != "allow":
        return _ending("rejected", made.reason)
    return {"status": "approved", "decision": "allow", "resolution_reason": made.reason}


async def resolve(call: ApiCall) -> Json:
    given = call.read(Resolution)
    approved = given.resolution in ("approved", "approve", "allow")
    held = await run_in_threadpool(call.caller.admin_api.answer, given.id, approved, given.reason)
    call.caller.tenant.notifier.nudge()
    return {"escalation_id": held.id, "status": held.status}


def _ending(status: str, reason: str) -> Json:
    return {"status": status, "decision": "block", "resolution_reason": reason}


def _keep_holding(problem: Problem) -> Json:
    return {"status": "pending"} if problem.error in ("unavailable", "busy") else _ending("rejected", problem.message)


ENDPOINTS = (
    RefusingEndpoint(
        "GET",
        "/enforce/escalations/{id}/status",
        "agent",
        poll,
        "Wait for a person",
        refusal=_keep_holding,
        at_once=MAX_WATCHES,
    ),
    Endpoint("POST", "/enforce/escalations/{id}/resolve", "approver", resolve, "Approve or reject"),
)
