"""These routes decide actions and hand-offs, and record those that were observed."""

import asyncio
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from xybern.exceptions import XybernError
from xybern.model.access import Forbidden
from xybern.model.decided import Decided, Usage
from xybern.protocol.wire import Problem
from xybern.server.admission import SMALL
from xybern.server.api.endpoints import ApiCall, Endpoint
from xybern.server.callers import Caller
from xybern.server.compat import translation
from xybern.server.compat.endpoints import RefusingEndpoint
from xybern.server.compat.translation import Instruction, Intercept, Json, UnsignedStages


class ObservedEvents(Struct):
    actions: Annotated[list[Raw], Meta(max_length=1000)]


async def intercept(call: ApiCall) -> Json:
    event = call.read(Intercept)
    skipped = await call.caller.reading(lambda tx: translation.skipped_handoff(tx, call.caller, event))
    if skipped is not None and (handoff := (await _decide(call, skipped)).decision).verdict != "allow":
        # No wait is offered, since the client would take the hand-off's approval for the action's.
        held = f" ({handoff.escalation_id}). Try again once it is approved." if handoff.verdict == "escalate" else ""
        raise Forbidden(f"The hand-off from {handoff.agent} to {handoff.target}: {handoff.reason}{held}")
    return _reply(await _decide(call, event))


async def hand_off(call: ApiCall) -> Json:
    return _reply(await _decide(call, call.read(Instruction)))


async def record(call: ApiCall) -> Json:
    """The client never sends a batch again, so one bad event must not lose the others."""
    events, caller = msgspec.json.decode(call.body, type=ObservedEvents).actions, call.caller
    outcomes: list[Decided | BaseException] = []
    waiting: list[asyncio.Future[Decided]] = []
    for raw in events:
        try:
            stages = await _stages(caller, translation.observed(raw), enforced=False)
        except (XybernError, ValueError, RecursionError, msgspec.DecodeError) as error:
            outcomes.append(error)
            continue
        waiting.append(asyncio.ensure_future(stages.decide()))
        if stages.sent.request.target is not None:  # Later events are placed under it.
            await asyncio.wait(waiting)
    outcomes += await asyncio.gather(*waiting, return_exceptions=True)
    errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if errors and len(errors) == len(events):
        raise errors[0]
    return {"recorded": len(events) - len(errors), "refused": len(errors)}


async def red_lines(call: ApiCall) -> Json:
    """List none, because what the client refuses by itself never reaches the ledger."""
    return {"red_lines": []}


async def _stages(caller: Caller, event: Intercept | Instruction, enforced: bool) -> UnsignedStages:
    return await caller.reading(lambda tx: translation.stages_for(tx, caller, event, enforced))


async def _decide(call: ApiCall, event: Intercept | Instruction) -> Decided:
    return await (await _stages(call.caller, event, True)).decide()


def _reply(decided: Decided) -> Json:
    made, usage = decided.decision, decided.usage
    reply: Json = {"decision": made.verdict, "decision_id": made.id, "reasoning": made.reason, "rule": made.rule}
    if made.verdict == "escalate":
        reply["escalation_id"] = made.escalation_id
    if isinstance(usage, Usage) and made.on_behalf_of:
        used, limit = f"{usage.used:f}", f"{usage.limit:f}"
        reply["delegation"] = {"budget": {"used": Raw(used), "budget": {"max_actions": Raw(limit)}}}
    return reply


def _block(problem: Problem) -> Json:
    return {"decision": "block", "reasoning": problem.message, "error": problem.error}


ENDPOINTS = (
    RefusingEndpoint(
        "POST", "/enforce/intercept", "agent", intercept, "Decide one action", refusal=_block, offload_over=SMALL
    ),
    RefusingEndpoint(
        "POST", "/enforce/agent-comm", "agent", hand_off, "Decide a hand-off", refusal=_block, offload_over=SMALL
    ),
    Endpoint("POST", "/enforce/batch", "agent", record, "Record what was observed", offload_over=SMALL),
    Endpoint("GET", "/enforce/red-lines", "agent", red_lines, "Prohibitions for the client to apply"),
)
