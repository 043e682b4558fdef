"""A program opens, keeps alive and closes its sessions through these routes."""

from typing import Annotated

from msgspec import Meta, Struct

from xybern.model.admin import NotFound
from xybern.model.names import agent_key
from xybern.protocol.wire import Name
from xybern.server.api.endpoints import ApiCall, Endpoint
from xybern.server.compat import sessions
from xybern.server.compat.translation import UNNAMED, Json, require_unsigned
from xybern.workspace.storage.transaction import Transaction


class Budgets(Struct):
    max_actions: Annotated[int, Meta(ge=0, lt=1 << 53)] | None = None
    ttl_seconds: Annotated[float, Meta(gt=0, le=sessions.LONGEST)] | None = None


class Opening(Struct):
    agent_id: Name | None = None
    budgets: Budgets | None = None


async def start_session(call: ApiCall) -> Json:
    caller, opening = call.caller, call.read(Opening)
    agent, budgets = opening.agent_id or None, opening.budgets or Budgets()

    def start(tx: Transaction) -> str:
        if agent is not None:
            require_unsigned(tx, caller, agent)
        return sessions.start(tx, caller, agent, budgets.max_actions, budgets.ttl_seconds or sessions.LONGEST)

    return {"session_id": await caller.writing(start), "status": "active"}


async def heartbeat(call: ApiCall) -> Json:
    caller, id = call.caller, call.request.path_params["id"]

    def read(tx: Transaction) -> Json:
        runtime, state = sessions.runtime(tx, caller, id), caller.tenant.workspace.state(tx)
        if runtime is None:
            raise NotFound(f"There is no session {id}")
        assert caller.key is not None
        killed = state.why_killed(id, caller.key.termination_scope)
        if why := killed or state.revoked.get(agent_key(runtime.agent or UNNAMED)):
            return {"status": "killed", "kill_reason": why}
        return {"status": "ended", "kill_reason": sessions.OVER} if runtime.is_over else {"status": "active"}

    return await caller.reading(read)


async def end_session(call: ApiCall) -> Json:
    await call.caller.writing(lambda tx: sessions.end(tx, call.caller, call.request.path_params["id"]))
    return {"status": "ended"}


ENDPOINTS = (
    Endpoint("POST", "/enforce/sessions/start", "agent", start_session, "Open a session"),
    Endpoint("POST", "/enforce/sessions/{id}/heartbeat", "agent", heartbeat, "Learn of a kill"),
    Endpoint("POST", "/enforce/sessions/{id}/end", "agent", end_session, "Close a session"),
)
