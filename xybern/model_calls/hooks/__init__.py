"""Model calls are met in the HTTP client, which every provider's SDK and a hand-written request have in common.

httpx, aiohttp, requests, botocore, lm15    One client each
sending                                     What they share
sdks                                        Having an SDK send where it is met, and raise a refusal as itself
frameworks                                  Learning which tools a framework does and does not run
"""

from functools import cache, partial
from importlib import import_module
from types import ModuleType

from xybern.adapters._core import attach
from xybern.gate import active
from xybern.model_calls import NAME
from xybern.util.import_hooks import when_imported
from xybern.util.text import warn

# The hooks for each module are imported only when it is, which keeps `connect()` light.
_HOOKS_IN = {
    "httpx._client": "httpx",
    "httpx2._client": "httpx",
    "aiohttp.client": "aiohttp",
    "requests.sessions": "requests",
    "botocore.endpoint": "botocore",
    "dspy._vendor.lm15.transports._sync": "lm15",
    "dspy._vendor.lm15.transports._async": "lm15",
    "openai._base_client": "sdks",
    "anthropic._base_client": "sdks",
    "groq._base_client": "sdks",
    "litellm": "sdks",
    "litellm.main": "sdks",
    "litellm.router_rust.core": "sdks",
    "litellm.rust_bridge.host.http_transport": "sdks",
    "litellm.litellm_core_utils.exception_mapping_utils": "sdks",
    "litellm.litellm_core_utils.streaming_handler": "sdks",
    "langgraph.prebuilt.tool_node": "frameworks",
    "langchain.agents.structured_output": "frameworks",
    "langchain_classic.agents.agent": "frameworks",
    "pydantic_ai.toolsets.external": "frameworks",
    "agno.tools.function": "frameworks",
    "agent_framework._tools": "frameworks",
}
_connecting = False


def attach_all() -> None:
    if active.gate().registry.covers(NAME):
        _watch_imports()


@cache
def _watch_imports() -> None:
    global _connecting
    _connecting = True
    try:
        for module, hooks in _HOOKS_IN.items():
            when_imported(module, partial(_install, hooks))
    finally:
        _connecting = False


def _install(hooks: str, module: ModuleType) -> None:
    from xybern.adapters._core import patching

    for hook in import_module(f"{__name__}.{hooks}").HOOKS:
        try:
            if hook.module == module.__name__:
                patching.install(hook, module, NAME, find_existing=_connecting)
        except Exception as error:
            if not hook.optional:
                gap = f"Model calls cannot be governed: {attach.name_of(hook)} no longer fits ({error})"
                attach.gaps.append(gap)
                warn(f"{gap}. Upgrade Xybern.")
