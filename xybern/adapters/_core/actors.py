"""This carries the scope with a message through an actor runtime, which delivers it in a task that was started earlier.

AutoGen and Semantic Kernel have the same runtime under different names.
"""

from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.gate.context import OUTSIDE, SCOPE, within


def hooks(module: str, runtime: str) -> list[Patch]:
    return [
        Patch(module, "SendMessageEnvelope.__init__", _sealing),
        Patch(module, "PublishMessageEnvelope.__init__", _sealing),
        Patch(module, f"{runtime}._process_send", _opening),
        Patch(module, f"{runtime}._process_publish", _opening),
    ]


def _sealing(build: Function) -> Function:
    @wraps(build)
    def build_with_scope(envelope: Any, /, *args: Any, **kwargs: Any) -> None:
        build(envelope, *args, **kwargs)
        envelope._xybern_scope = SCOPE.get()

    return build_with_scope


def _opening(deliver: Function) -> Function:
    @wraps(deliver)
    async def deliver_in_scope(runtime: Any, /, message_envelope: Any) -> Any:
        sent_from = getattr(message_envelope, "_xybern_scope", OUTSIDE)
        with within(SCOPE.get() if sent_from is OUTSIDE else sent_from):
            return await deliver(runtime, message_envelope)

    return deliver_in_scope
