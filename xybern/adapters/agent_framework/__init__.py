"""In a Microsoft Agent Framework workflow, an agent is handed work by whoever sent its executor the message."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

from xybern.adapters import Adapter, AgentRun, Discovery, Found, Guard, Patch
from xybern.adapters.agent_framework import checkpoints, functional, tools
from xybern.adapters.agent_framework.messages import answers_an_approval, holds_results, request_in
from xybern.adapters.toolkit.guards import guarded_lazily, guarded_like, then_raise_if_ended
from xybern.adapters.toolkit.runs import SCOPE, workflows


def _restream(updates: AsyncIterator[Any], original: Any) -> Any:
    from agent_framework import ResponseStream

    if not isinstance(original, ResponseStream):
        return updates
    return ResponseStream(updates, finalizer=lambda _: original.get_final_response())


_guard_response = partial(guarded_lazily, restream=_restream)


def _read_agent(agent: Any, /, messages: Any = None, *_: Any, session: Any = None, **__: Any) -> AgentRun:
    run = AgentRun(
        agent.name,
        request=partial(request_in, messages),
        resumes=answers_an_approval(messages),
        has_past=holds_results(messages),
        conversation=getattr(session, "session_id", None),
    )
    if hasattr(agent, "workflow") and (agent.name is None or agent.name.startswith("WorkflowBuilder-")):
        run.agent = None  # a workflow in an agent's place, with only the random name that it was built with
        return workflows.as_stage(run)
    return workflows.as_agent(run)


def _read_client(client: Any, /, messages: Any = None, **_: Any) -> AgentRun | None:
    """A chat client runs tools by itself, with or without an agent round it."""
    scope = SCOPE.get()
    if scope.team is not None and scope.active_call is None:
        return None
    return AgentRun(None, request=partial(request_in, messages))


def _read_workflow(workflow: Any, /, message: Any = None, **_: Any) -> AgentRun:
    run = AgentRun(None, request=partial(request_in, message), resumes=message is None, conversation=workflow.id)
    run.conversation_is_generated = True  # A workflow has a new id each time that it is built.
    return workflows.as_stage(run, subject=workflow)


def _read_executor(executor: Any, /, message: Any, source_executor_ids: Any, *_: Any, **__: Any) -> AgentRun:
    return workflows.as_stage(AgentRun(None), executor.id, source_executor_ids)


def _find(agent: Any) -> Iterator[Found]:
    own = [tool for tool in agent.default_options.get("tools") or () if hasattr(tool, "invoke")]
    actions = [tool for tool in own if not tools.runs_an_agent(tool)]
    yield Found(agent.name, {tools.name_of(tool): partial(tools.describe, tool) for tool in actions})


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from agent_framework import FunctionTool

    return asyncio.run(FunctionTool(name=name, func=body).invoke(arguments={}))


_TOOLS, _WORKFLOWS = "agent_framework._tools", "agent_framework._workflows"
ADAPTER = Adapter(
    tested="agent-framework-core 1.15 to 1.26",
    hooks=[
        Guard(_TOOLS, "FunctionTool.invoke", tools.read_invoke, "also", wrap=tools.guard_invoke),
        Guard(_TOOLS, "FunctionTool.__call__", tools.read_call, wrap=guarded_like(attrgetter("func"))),
        Patch(_TOOLS, "_auto_invoke_function", then_raise_if_ended),
        Guard(_TOOLS, "FunctionInvocationLayer.get_response", _read_client, wrap=_guard_response),
        Guard("agent_framework._agents", "BaseAgent.run", _read_agent, "own", wrap=_guard_response),
        Guard(f"{_WORKFLOWS}._workflow", "Workflow._run_core", _read_workflow),
        Guard(f"{_WORKFLOWS}._executor", "Executor.execute", _read_executor),
        Guard("agent_framework_orchestrations._handoff", "_AutoHandoffMiddleware.process", tools.read_transfer),
        *checkpoints.HOOKS,
        *functional.HOOKS,
        Discovery("agent_framework._agents", "RawAgent", _find),
    ],
    canary=_canary,
)
