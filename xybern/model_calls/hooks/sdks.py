"""Having an SDK send with a client that is governed, and raise a refusal as itself.

It would otherwise try again, and then raise an error of its own. Nothing is decided here, so a release that the
optional hooks no longer fit is still governed.
"""

from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.exceptions import PolicyBlocked
from xybern.gate import active
from xybern.model_calls import NAME
from xybern.model_calls.carrier import unwrapping

# One generator writes all of these SDKs, and they have one shape.
_GENERATED = ("openai", "anthropic", "groq")


def _raising_refusals(translate: Function) -> Function:
    """LiteLLM calls these functions while it handles an error, to make one of its own out of it or to try again."""

    @wraps(translate)
    def translate_others(*args: Any, **kwargs: Any) -> Any:
        error = next((given for given in (*args, *kwargs.values()) if isinstance(given, Exception)), None)
        seen: list[BaseException] = []
        while error is not None and error not in seen:
            if isinstance(error, PolicyBlocked):
                raise error
            seen.append(error)
            error = error.__cause__ or error.__context__  # type: ignore[assignment]
        return translate(*args, **kwargs)

    return translate_others


def _through_python(chooses: Function) -> Function:
    """LiteLLM may send from native code, where no hook meets it. Observing must not change how a program connects."""

    @wraps(chooses)
    def sends_through_python(*args: Any, **kwargs: Any) -> Any:
        gate = active.gate()
        if not gate.policy.enforcing:
            gate.policy.refresh_for_call()
        return (gate.policy.enforcing and gate.registry.covers(NAME)) or chooses(*args, **kwargs)

    return sends_through_python


HOOKS = [
    Patch("litellm.rust_bridge.host.http_transport", "sends_through_python", _through_python),
    Patch("litellm.litellm_core_utils.exception_mapping_utils", "exception_type", _raising_refusals, optional=True),
    *(
        Patch(f"{package}._base_client", f"{kind}APIClient.request", unwrapping, optional=True)
        for package in _GENERATED
        for kind in ("Sync", "Async")
    ),
    Patch("litellm.router_rust.core", "_Driver._failed", _raising_refusals, optional=True),
    Patch("litellm", "exception_type", _raising_refusals, optional=True),
    Patch("litellm.main", "exception_type", _raising_refusals, optional=True),
    Patch("litellm.litellm_core_utils.streaming_handler", "exception_type", _raising_refusals, optional=True),
    Patch(
        "litellm.litellm_core_utils.streaming_handler",
        "CustomStreamWrapper._handle_stream_fallback_error",
        _raising_refusals,
        optional=True,
    ),
]
