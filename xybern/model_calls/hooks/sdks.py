"""Having an SDK raise a refusal as itself. It would otherwise try again, and then raise an error of its own.

Nothing is decided here, so a release that these hooks no longer fit is still governed.
"""

from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.exceptions import PolicyBlocked
from xybern.model_calls.carrier import unwrapping

# One generator writes all of these SDKs, and they have one shape.
_GENERATED = ("openai", "anthropic", "groq")


def _raising_refusals(translate: Function) -> Function:
    """LiteLLM calls these functions while it handles an error, to make one of its own out of it."""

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


HOOKS = [
    *(
        Patch(f"{package}._base_client", f"{kind}APIClient.request", unwrapping, optional=True)
        for package in _GENERATED
        for kind in ("Sync", "Async")
    ),
    Patch("litellm.main", "exception_type", _raising_refusals, optional=True),
    Patch("litellm.litellm_core_utils.streaming_handler", "exception_type", _raising_refusals, optional=True),
    Patch(
        "litellm.litellm_core_utils.streaming_handler",
        "CustomStreamWrapper._handle_stream_fallback_error",
        _raising_refusals,
        optional=True,
    ),
]
