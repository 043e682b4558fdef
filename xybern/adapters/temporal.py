"""Temporal replays a workflow's code in a sandbox. An agent's calls there are decided only the first time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from xybern.adapters import Adapter, AgentRun, Function, Guard, Patch
from xybern.adapters.toolkit.calls import clean_text
from xybern.adapters.toolkit.guards import WORKFLOW, Workflow
from xybern.adapters.toolkit.runs import Origin, Scope, Session, within


class _TemporalEngine:
    def __init__(self, instance: Any) -> None:
        self._instance = instance

    def is_replaying(self) -> bool:
        return bool(self._instance.workflow_is_replaying())

    def now(self) -> float:
        return float(self._instance.workflow_time_ns() / 1e9)

    def mark(self, name: str) -> bool:
        return bool(self._instance.workflow_patch(name, deprecated=False))

    @contextmanager
    def unrestricted(self) -> Iterator[None]:
        from temporalio.workflow import unsafe

        with unsafe.sandbox_unrestricted(), unsafe.imports_passed_through():
            yield


def _in_workflow(activate: Function) -> Function:
    """The workflow's tasks are all made during an activation, so they inherit what is set here."""

    @wraps(activate)
    def activate_in_workflow(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        info = instance.workflow_info()
        if not hasattr(instance, "_xybern_workflow"):
            instance._xybern_workflow = Workflow(_TemporalEngine(instance), clean_text(info.workflow_id))
        token = WORKFLOW.set(instance._xybern_workflow)
        try:
            with within(Scope(session=Session(clean_text(info.workflow_id), Origin.CONVERSATION))):
                return activate(instance, *args, **kwargs)
        finally:
            WORKFLOW.reset(token)

    return activate_in_workflow


def _passing_us_through(build: Function) -> Function:
    """The sandbox would otherwise import a second copy of Xybern, which is not connected."""

    @wraps(build)
    def build_with_xybern(importer: Any, /, restrictions: Any, *args: Any, **kwargs: Any) -> None:
        build(importer, restrictions.with_passthrough_modules("xybern"), *args, **kwargs)

    return build_with_xybern


def _read_activity(inbound: Any, /, input: Any) -> AgentRun | None:
    """An agent's model call is part of its run. The tools that the reply asks for are decided in the workflow."""
    module = getattr(input.fn, "__module__", None) or ""
    return AgentRun(None) if module.startswith("temporalio.") and ".openai_agents." in module else None


ADAPTER = Adapter(
    tested="temporalio 1.38",
    hooks=[
        Patch("temporalio.worker._workflow_instance", "_WorkflowInstanceImpl.activate", _in_workflow),
        Patch("temporalio.worker.workflow_sandbox._importer", "Importer.__init__", _passing_us_through),
        Guard("temporalio.worker._activity", "_ActivityInboundImpl.execute_activity", _read_activity),
    ],
)
