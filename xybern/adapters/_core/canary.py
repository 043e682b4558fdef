"""This proves that one framework is governed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Literal

import msgspec

from xybern.adapters._core import attach
from xybern.adapters._core.contract import Framework
from xybern.exceptions import ConfigError
from xybern.gate import listeners

State = Literal["ok", "note", "gap"]

CHARTER = """
charter: 1
default: allow
rules: [{action: '*canary_refused', then: block}]
handoffs: [{to: canary_refused, from: []}]
"""
PROVED = "a canary tool was refused, and its body did not run"
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class Check(msgspec.Struct):
    subject: str
    state: State
    detail: str


def examine(framework: Framework, connect: Callable[[dict[str, str]], object]) -> Iterator[tuple[State, str]]:
    connect({"mode": "observe"})  # so that a hook that does not fit is reported, rather than ending the import
    import_module(framework.package)
    adapter = attach.adapter_of(framework)
    yield "note", f"tested with {adapter.tested}"
    for hook in attach.hooks_of(framework):
        with suppress(ImportError):  # an optional part that is not installed cannot run a tool either
            import_module(hook.module)
    for name, state in attach.states.get(framework.name, {}).items():
        if state == "active":
            yield "ok", name
    yield from (("gap", gap) for gap in attach.gaps)
    with suppress(ConfigError):
        connect({"mode": "enforce"})
    if adapter.canary is not None:
        yield try_canaries(adapter.canary)


def try_canaries(canary: Callable[[str, Callable[[], str]], object]) -> tuple[State, str]:
    """One that is allowed must run, or the other's silence would prove nothing."""
    ran, verdicts, errors = [], {}, {}
    listeners.listeners.append(lambda decision: verdicts.update({decision.action: decision.verdict}))
    for name in ("canary_allowed", "canary_refused"):

        def body() -> str:
            """A harmless tool."""
            ran.append(name)  # noqa: B023 (called within this turn of the loop)
            return "ran"

        try:
            canary(name, body)
        except Exception as error:
            errors[name] = f"{type(error).__name__}: {error}"
    if "canary_refused" in ran:
        return "gap", "a canary tool that should have been refused ran"
    if "canary_allowed" not in ran or "block" not in verdicts.values():
        return "gap", f"the canary could not be tried ({next(iter(errors.values()), 'it was never called')})"
    return "ok", PROVED
