"""These routes register agents, and tell the client what they have been granted."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool

from xybern.exceptions import XybernError
from xybern.model.agents import CUSTOM, Profile, Tool
from xybern.model.names import agent_key
from xybern.model.record import Record, read_record
from xybern.protocol.wire import Name
from xybern.server.api.endpoints import ApiCall, Endpoint
from xybern.server.compat.translation import Given, Json, require_unsigned
from xybern.workspace.directory import agents
from xybern.workspace.ledger import tree
from xybern.workspace.storage.transaction import Transaction

_LATELY = 5000  # Hand-offs are looked for among this many of the latest records.
_NOT_AGENTS = (["tool"], ["workflow"], ["mcp_server"])  # These are the second word of a description.


class AgentForm(Struct):
    name: Given
    framework: Name | None = None
    description: str | None = None
    capabilities: Annotated[list[Name], Meta(max_length=10_000)] | None = None


async def list_agents(call: ApiCall) -> Json:
    known = await run_in_threadpool(call.caller.admin_api.agents)
    return {"agents": [{"agent_id": agent.name, "name": agent.name, "framework": agent.framework} for agent in known]}


async def register(call: ApiCall) -> Json:
    """An agent's id is its name, and is given even if it may not be used: with none, it would act as `unnamed`."""
    caller, new = call.caller, call.read(AgentForm)
    answer: Json = {"agent": {"agent_id": new.name, "name": new.name}}
    kind = (new.description or "").split()[1:2]
    if kind in _NOT_AGENTS:
        return answer
    profile = Profile(new.name, new.framework or CUSTOM, [Tool(name) for name in new.capabilities or ()])

    def describe(tx: Transaction) -> None:
        require_unsigned(tx, caller, new.name)
        agents.describe(tx, profile)

    try:
        await caller.writing(describe)
    except XybernError as refusal:
        answer["refused"] = str(refusal)
    return answer


async def delegations(call: ApiCall) -> Json:
    caller, agent = call.caller, call.request.path_params["agent"]

    def read(tx: Transaction) -> list[Json]:
        caller.require_agent(tx, agent)
        charter = caller.tenant.charter(caller.tenant.workspace.state(tx))
        return [
            {"grant_id": handoff.id, "source_agent_id": handoff.agent, "target_agent_id": agent, "is_valid": True}
            for handoff in _latest_handoffs(tx, caller.name)
            if agent_key(handoff.target or "") == agent_key(agent)
            if charter and charter.routes.between(handoff.agent or "", agent).grants
        ]

    return {"delegations": await caller.reading(read)}


def _latest_handoffs(tx: Transaction, sender: str) -> list[Record]:
    """Give the hand-offs that this sender was allowed a moment ago, newest first."""
    find = "SELECT envelope FROM ledger WHERE workspace = ? AND position >= ? AND kind = 'handoff'"
    find += " AND verdict = 'allow' AND sender = ? ORDER BY position DESC LIMIT 100"
    return [read_record(envelope) for (envelope,) in tx.sql.rows(find, tx.workspace, tree.size(tx) - _LATELY, sender)]


ENDPOINTS = (
    Endpoint("GET", "/enforce/agents", "agent", list_agents, "Known agents"),
    Endpoint("POST", "/enforce/agents", "agent", register, "Register an agent"),
    Endpoint("GET", "/enforce/agents/{agent:path}/delegations", "agent", delegations, "Grants lately lent to an agent"),
)
