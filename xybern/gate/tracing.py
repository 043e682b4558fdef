"""Showing decisions on the application's OpenTelemetry traces. We never import it first, and export nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from xybern import __version__
from xybern.exceptions import PolicyBlocked
from xybern.gate import faults
from xybern.gate.calls import AgentRun, Call
from xybern.gate.context import Scope
from xybern.util.import_hooks import when_imported

if TYPE_CHECKING:
    from xybern.gate.ruling import Ruling
    from xybern.gate.steps import Rest, Steps

api: Any = None  # `opentelemetry.trace`, once the application has imported it
may_be_on: Callable[[], object] = lambda: False  # noqa: E731

_DECISION_FIELDS = ("id", "verdict", "enforced", "rule", "reason", "chain", "on_behalf_of", "escalation_id")


@cache
def follow() -> None:
    when_imported("opentelemetry.trace", _found)


def traced(decide: Callable[[], Rest], ruling: Ruling, scope: Scope, call: Call) -> Steps[None]:
    """Decide, under a span if the application has a tracer. Tracing that fails changes no verdict."""
    span = ended_by = None
    with _harmlessly():
        span = _start(ruling, scope, call)
    try:
        yield from decide()
    except BaseException as error:
        ended_by = error
        raise
    finally:
        if span is not None:
            with _harmlessly():
                _end(span, ruling, ended_by)


@contextmanager
def _harmlessly() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        faults.note(error, "Decisions are missing from traces")


def _found(module: ModuleType) -> None:
    global api, may_be_on
    # Until a provider is set, `get_tracer_provider()` reads the environment, which would slow every call. The private
    # name only spares that question: were it to go, every call would ask.
    api, may_be_on = module, partial(getattr, module, "_TRACER_PROVIDER", True)


def _start(ruling: Ruling, scope: Scope, call: Call) -> Any:
    provider, action = api.get_tracer_provider(), ruling.action
    if isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider):  # libraries import the API unasked
        return None
    in_conversation = scope.session is not None and scope.session.is_conversation
    attributes = {
        "gen_ai.tool.name": action.name,
        "gen_ai.tool.call.id": call.id,
        "gen_ai.agent.name": action.agent,
        "gen_ai.conversation.id": action.session if in_conversation else None,
        "gen_ai.transfer.target.name": action.target,
        "gen_ai.transfer.mode": action.target and _transfer_mode(call),
    }
    tracer = provider.get_tracer("xybern", __version__)
    span = tracer.start_span(f"authorize {action.name}", attributes=_present(attributes))
    if (context := span.get_span_context()).is_valid:
        action.trace_id = api.format_trace_id(context.trace_id)
    return span


def _transfer_mode(call: Call) -> str:
    """An agent waits for a run that it starts inside its own. A transfer tool, or a team's next turn, moves on."""
    return "return_to_caller" if isinstance(call, AgentRun) and not call.after else "pass_control"


def _end(span: Any, ruling: Ruling, error: BaseException | None) -> None:
    if span.is_recording() and ruling.answer is not None:
        decision = ruling.decision
        span.set_attributes(_present({f"xybern.decision.{name}": getattr(decision, name) for name in _DECISION_FIELDS}))
    if error is not None:
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(api.StatusCode.ERROR, error.reason if isinstance(error, PolicyBlocked) else None)
    span.end()


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
