"""The PyPI client's routes, apart from the login, which is our own.

When that client fails open it runs an action on any error status. So wherever an error would reach a decision, a
caller whose key we know is answered with 200 and `block`.
"""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct
from starlette.concurrency import run_in_threadpool

from xybern.exceptions import XybernError
from xybern.model.access import Forbidden
from xybern.model.agents import CUSTOM, Profile, Tool
from xybern.model.decision import Decision
from xybern.model.desk import NotFound
from xybern.model.names import agent_key
from xybern.model.wire import Name, Problem
from xybern.server.admission import MOST_WATCHES
from xybern.server.callers import Caller
from xybern.server.compat import questions, sessions
from xybern.server.compat.questions import UNNAMED, Given, Instruction, Intercept
from xybern.server.decisions import Asked
from xybern.server.endpoints import Call, Endpoint
from xybern.workspace import agents, chains, escalations
from xybern.workspace.transaction import Transaction

T = TypeVar("T")
Json = dict[str, Any]

_NOT_AGENTS = (["tool"], ["workflow"], ["mcp_server"])  # as the second word of a description


class Registration(Struct):
    name: Given
    framework: Name | None = None
    description: str | None = None
    capabilities: Annotated[list[Name], Meta(max_length=10_000)] | None = None


class Batch(Struct):
    actions: Annotated[list[Raw], Meta(max_length=1000)]


class Resolution(Struct):
    id: Name
    resolution: Literal["approved", "approve", "allow", "rejected", "reject", "denied", "deny", "block"]
    reason: Annotated[str, Meta(max_length=10_000)] | None = None


class Budgets(Struct):
    max_actions: Annotated[int, Meta(ge=0, lt=1 << 53)] | None = None
    ttl_seconds: Annotated[float, Meta(gt=0, le=sessions.LONGEST)] | None = None


class Opening(Struct):
    agent_id: Name | None = None
    budgets: Budgets | None = None


async def list_agents(call: Call) -> Json:
    known = await run_in_threadpool(call.caller.desk.agents)
    return {"agents": [{"agent_id": agent.name, "name": agent.name, "framework": agent.framework} for agent in known]}


async def register(call: Call) -> Json:
    """An agent's id is its name, and is given even if it may not be used: with none, it would act as `unnamed`."""
    caller, new = call.caller, call.read(Registration)
    answer: Json = {"agent": {"agent_id": new.name, "name": new.name}}
    kind = (new.description or "").split()[1:2]
    if kind in _NOT_AGENTS:
        return answer
    profile = Profile(new.name, new.framework or CUSTOM, [Tool(name) for name in new.capabilities or ()])

    def describe(tx: Transaction) -> None:
        _require_unsigned(tx, caller, new.name)
        agents.describe(tx, profile)

    try:
        await _writing(caller, describe)
    except XybernError as refusal:
        answer["refused"] = str(refusal)
    return answer


async def intercept(call: Call) -> Json:
    event = call.read(Intercept)
    skipped = await call.caller.reading(lambda tx: questions.skipped_handoff(tx, call.caller, event))
    if skipped is not None and (handoff := await _decide(call, skipped)).verdict != "allow":
        # No wait is offered, since the client would take the hand-off's approval for the action's.
        held = f" ({handoff.escalation_id}). Try again once it is approved." if handoff.verdict == "escalate" else ""
        raise Forbidden(f"The hand-off from {handoff.agent} to {handoff.target}: {handoff.reason}{held}")
    return _reply(await _decide(call, event))


async def hand_off(call: Call) -> Json:
    return _reply(await _decide(call, call.read(Instruction)))


async def record(call: Call) -> Json:
    """The client never sends a batch again, so one bad event must not lose the others."""
    events, caller = msgspec.json.decode(call.body, type=Batch).actions, call.caller
    outcomes: list[Decision | BaseException] = []
    waiting: list[asyncio.Future[Decision]] = []
    for raw in events:
        try:
            asked = await _question(caller, questions.observed(raw), enforced=False)
        except (XybernError, ValueError, RecursionError, msgspec.DecodeError) as error:
            outcomes.append(error)
            continue
        waiting.append(asyncio.ensure_future(caller.tenant.decisions.submit(asked, len(raw))))
        if asked.action.target is not None:  # those that follow are placed under it
            await asyncio.wait(waiting)
    outcomes += await asyncio.gather(*waiting, return_exceptions=True)
    errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if errors and len(errors) == len(events):
        raise errors[0]
    return {"recorded": len(events) - len(errors), "refused": len(errors)}


async def delegations(call: Call) -> Json:
    caller, agent = call.caller, call.request.path_params["agent"]

    def read(tx: Transaction) -> list[Json]:
        caller.require_agent(tx, agent)
        charter = caller.tenant.charter(caller.tenant.workspace.standing(tx))
        return [
            {"grant_id": handoff.id, "source_agent_id": handoff.agent, "target_agent_id": agent, "is_valid": True}
            for handoff in chains.latest_handoffs(tx, caller.name)
            if agent_key(handoff.target or "") == agent_key(agent)
            if charter and charter.routes.between(handoff.agent or "", agent).grants
        ]

    return {"delegations": await caller.reading(read)}


async def poll(call: Call) -> Json:
    """The client runs the action as soon as it reads `allow`, so this is where the approval is spent."""
    caller, id = call.caller, call.request.path_params["id"]

    def read(tx: Transaction) -> Json | Asked:
        held = escalations.find(tx, id)
        if not caller.may_use(tx, held.agent):
            raise NotFound(f"There is no escalation {id} of this key's agents")
        if held.status == "pending":
            return {"status": "pending"}
        if held.status == "approved":
            return questions.asked_again(tx, caller, held) or _ending("approved", "Another caller is waiting for it")
        if held.status == "spent":
            return _ending("rejected", "The approval has already been used")
        return _ending("expired" if held.status == "expired" else "rejected", escalations.summary(held))

    found = await caller.reading(read)
    if not isinstance(found, Asked):
        return found
    made = await caller.tenant.decisions.submit(found, len(found.content.arguments))
    if made.verdict != "allow":
        return _ending("rejected", made.reason)
    return {"status": "approved", "decision": "allow", "resolution_reason": made.reason}


async def resolve(call: Call) -> Json:
    given = call.read(Resolution)
    approved = given.resolution in ("approved", "approve", "allow")
    held = await run_in_threadpool(call.caller.desk.answer, given.id, approved, given.reason)
    call.caller.tenant.lookout.nudge()
    return {"escalation_id": held.id, "status": held.status}


async def start_session(call: Call) -> Json:
    caller, opening = call.caller, call.read(Opening)
    agent, budgets = opening.agent_id or None, opening.budgets or Budgets()

    def start(tx: Transaction) -> str:
        if agent is not None:
            _require_unsigned(tx, caller, agent)
        return sessions.start(tx, caller, agent, budgets.max_actions, budgets.ttl_seconds or sessions.LONGEST)

    return {"session_id": await _writing(caller, start), "status": "active"}


async def heartbeat(call: Call) -> Json:
    caller, id = call.caller, call.request.path_params["id"]

    def read(tx: Transaction) -> Json:
        runtime, standing = sessions.runtime(tx, caller, id), caller.tenant.workspace.standing(tx)
        if runtime is None:
            raise NotFound(f"There is no session {id}")
        assert caller.key is not None
        killed = standing.why_killed(id, caller.key.reach)
        if why := killed or standing.revoked.get(agent_key(runtime.agent or UNNAMED)):
            return {"status": "killed", "kill_reason": why}
        return {"status": "ended", "kill_reason": sessions.OVER} if runtime.is_over else {"status": "active"}

    return await caller.reading(read)


async def end_session(call: Call) -> Json:
    await _writing(call.caller, lambda tx: sessions.end(tx, call.caller, call.request.path_params["id"]))
    return {"status": "ended"}


async def red_lines(call: Call) -> Json:
    """None, because what the client refuses by itself never reaches the ledger."""
    return {"red_lines": []}


async def _question(caller: Caller, event: Intercept | Instruction, enforced: bool) -> Asked:
    return await caller.reading(lambda tx: questions.question(tx, caller, event, enforced))


async def _decide(call: Call, event: Intercept | Instruction) -> Decision:
    return await call.caller.tenant.decisions.submit(await _question(call.caller, event, True), len(call.body))


async def _writing(caller: Caller, write: Callable[[Transaction], T]) -> T:
    def run() -> T:
        with caller.tenant.workspace.writing() as tx:
            return write(tx)

    return await run_in_threadpool(run)


def _require_unsigned(tx: Transaction, caller: Caller, agent: str) -> None:
    caller.require_agent(tx, agent)
    agents.require_keyless(tx, agent)


def _reply(made: Decision) -> Json:
    reply: Json = {"decision": made.verdict, "decision_id": made.id, "reasoning": made.reason, "rule": made.rule}
    if made.verdict == "escalate":
        reply["escalation_id"] = made.escalation_id
    if made.usage and made.on_behalf_of:
        used, _, limit, _ = made.usage.split()
        reply["delegation"] = {"budget": {"used": Raw(used), "budget": {"max_actions": Raw(limit)}}}
    return reply


def _ending(status: str, reason: str) -> Json:
    return {"status": status, "decision": "block", "resolution_reason": reason}


def _block(problem: Problem) -> Json:
    return {"decision": "block", "reasoning": problem.message, "error": problem.error}


def _keep_holding(problem: Problem) -> Json:
    return {"status": "pending"} if problem.error in ("unavailable", "busy") else _ending("rejected", problem.message)


ENDPOINTS = (
    Endpoint("GET", "/enforce/agents", "agent", list_agents, "Known agents"),
    Endpoint("POST", "/enforce/agents", "agent", register, "Register an agent"),
    Endpoint("GET", "/enforce/agents/{agent:path}/delegations", "agent", delegations, "Grants lately lent to an agent"),
    Endpoint("POST", "/enforce/intercept", "agent", intercept, "Decide one action", refusal=_block),
    Endpoint("POST", "/enforce/agent-comm", "agent", hand_off, "Decide a hand-off", refusal=_block),
    Endpoint("POST", "/enforce/batch", "agent", record, "Record what was observed"),
    Endpoint(
        "GET",
        "/enforce/escalations/{id}/status",
        "agent",
        poll,
        "Wait for a person",
        refusal=_keep_holding,
        at_once=MOST_WATCHES,
    ),
    Endpoint("POST", "/enforce/escalations/{id}/resolve", "approver", resolve, "Approve or reject"),
    Endpoint("POST", "/enforce/sessions/start", "agent", start_session, "Open a session"),
    Endpoint("POST", "/enforce/sessions/{id}/heartbeat", "agent", heartbeat, "Learn of a kill"),
    Endpoint("POST", "/enforce/sessions/{id}/end", "agent", end_session, "Close a session"),
    Endpoint("GET", "/enforce/red-lines", "agent", red_lines, "Prohibitions for the client to apply"),
)
