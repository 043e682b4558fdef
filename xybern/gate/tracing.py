"""Decisions appear on the application's OpenTelemetry traces. We never import it first, and export nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType
from typing import Any

from xybern._version import __version__
from xybern.exceptions import PolicyBlocked
from xybern.gate import faults
from xybern.gate.calls import AgentRun, Call
from xybern.gate.context import Scope
from xybern.model.decided import Decided
from xybern.util.import_hooks import when_imported

api: Any = None  # This is `opentelemetry.trace`, once the application has imported it.
may_be_on: Callable[[], object] = lambda: False  # noqa: E731

_DECISION_FIELDS = ("id", "verdict", "enforced", "rule", "reason", "chain", "on_behalf_of", "escalation_id")


@cache
def follow() -> None:
    when_imported("opentelemetry.trace", _found)


def start(agent: str, action: str, target: str | None, scope: Scope, call: Call) -> Any:
    """Give a span if the application has a tracer. Tracing that fails changes no verdict."""
    with _harmlessly():
        provider = api.get_tracer_provider()
        if isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider):  # Libraries import the API unasked.
            return None
        attributes = {
            "gen_ai.tool.name": action,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.agent.name": agent,
            "gen_ai.conversation.id": scope.session.id if scope.session and scope.session.is_conversation else None,
            "gen_ai.transfer.target.name": target,
            "gen_ai.transfer.mode": target and _transfer_mode(call),
        }
        tracer = provider.get_tracer("xybern", __version__)
        return tracer.start_span(f"authorize {action}", attributes=_present(attributes))


def trace_id(span: Any) -> str | None:
    with _harmlessly():
        if (context := span.get_span_context()).is_valid:
            return str(api.format_trace_id(context.trace_id))
    return None


def end(span: Any, decided: Decided | None, error: BaseException | None) -> None:
    with _harmlessly():
        if span.is_recording() and decided is not None:
            fields = {f"xybern.decision.{name}": getattr(decided.decision, name) for name in _DECISION_FIELDS}
            span.set_attributes(_present(fields))
        if error is not None:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(api.StatusCode.ERROR, error.reason if isinstance(error, PolicyBlocked) else None)
        span.end()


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


def _transfer_mode(call: Call) -> str:
    """An agent waits for a run that it starts inside its own. A transfer tool, or a team's next turn, moves on."""
    return "return_to_caller" if isinstance(call, AgentRun) and not call.after else "pass_control"


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
