"""The tool itself runs in the CLI, so this times the hooks that it would ask before and after, without the pipe."""

from typing import Any

from claude_agent_sdk._internal.query import Query

EVENT = {"session_id": "1", "tool_name": "block_ip", "tool_input": {"ip": "203.0.113.7"}, "tool_response": "blocked"}


class Unconnected(Query):  # type: ignore[misc]
    async def _send_control_request(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}


def async_call() -> Any:
    queries: list[Any] = []

    async def call() -> None:
        if not queries:
            queries.append(Unconnected(None, is_streaming_mode=True))
            await queries[0].initialize()
        for name in ("PreToolUse", "PostToolUse"):
            for matcher in queries[0].hooks.get(name, ()):
                await matcher["hooks"][0](EVENT, "use", None)

    return call
