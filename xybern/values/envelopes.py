"""Frameworks wrap a tool's result in ids, tags and blocks. This finds what the model reads inside them."""

from typing import Any

_MAX_DEPTH = 8

# Each wrapper is known by its package and its class. The first of these fields that is set holds the result.
_FIELDS: dict[tuple[str, str], tuple[str, ...]] = {
    ("langchain_core", "ToolMessage"): ("content",),
    ("agno", "FunctionExecutionResult"): ("result", "error"),
    ("agno", "ToolResult"): ("content",),
    ("agent_framework", "Content"): ("text",),
    ("ag2", "ToolResultEvent"): ("result",),
    ("ag2", "ToolErrorEvent"): ("result",),
    ("ag2", "ToolResult"): ("parts",),
    ("ag2", "TextInput"): ("content",),
    ("ag2", "DataInput"): ("data",),
    ("agents", "ToolOutputText"): ("text",),
    ("autogen_core", "FunctionExecutionResult"): ("content",),
    ("autogen_core", "ToolResult"): ("result",),
    ("autogen_core", "TextResultContent"): ("content",),
    ("fastmcp", "ToolResult"): ("content",),
    ("fastmcp", "CallToolResult"): ("content",),
    ("llama_index", "ToolOutput"): ("blocks",),
    ("llama_index", "TextBlock"): ("text",),
    ("pydantic_ai", "ToolReturn"): ("return_value",),
    ("semantic_kernel", "FunctionResult"): ("value",),
    ("semantic_kernel", "TextContent"): ("text",),
    ("strands", "ToolResultEvent"): ("tool_result",),
    ("xyberos", "ToolResult"): ("value", "error"),
}
for _package in ("mcp", "mcp_types"):
    _FIELDS |= {
        (_package, "ServerResult"): ("root",),
        (_package, "CallToolResult"): ("content",),
        (_package, "TextContent"): ("text",),
        (_package, "EmbeddedResource"): ("resource",),
        (_package, "TextResourceContents"): ("text",),
    }


def contents(result: Any, depth: int = 0) -> list[Any]:
    """Give the parts of a result. One that is in no wrapper is its own only part."""
    inner = None if result is None or type(result) is str or depth > _MAX_DEPTH else _inside(result)
    return [result] if inner is None else [part for each in inner for part in contents(each, depth + 1)]


def _inside(result: Any) -> list[Any] | None:
    kind = type(result)
    if kind is dict:
        return _inside_mapping(result)
    if kind is list or kind is tuple:
        first = result[0] if result else None
        is_pair = kind is tuple and type(first) is list and any(map(_is_block, first[:1]))  # An MCP tool gives these.
        return list(result) if is_pair or _is_block(first) else None
    if (fields := _FIELDS.get(_name(kind))) is not None:
        inner = next((value for name in fields if (value := getattr(result, name, None)) is not None), None)
        structured = getattr(result, "structured_content", None) or getattr(result, "structuredContent", None)
        return [inner] if structured is None else [structured, inner]
    if _name(kind) == ("langgraph", "Command") and type(result.update) is dict:
        return [message for message in result.update.get("messages", ()) if _name(type(message)) in _FIELDS]
    return None


def _inside_mapping(result: dict[Any, Any]) -> list[Any] | None:
    blocks = result.get("content")
    if type(blocks) is list and "toolUseId" in result:
        return [block.get("json", block.get("text")) for block in blocks]
    if type(blocks) is list and ("structuredContent" in result or any(map(_is_block, blocks[:1]))):
        others = {key: value for key, value in result.items() if key not in ("content", "isError", "resultType")}
        return [*filter(None, [others.pop("structuredContent", None), others]), *blocks]
    if _is_block(result):
        return [result["text"]]
    return None


def _is_block(part: object) -> bool:
    if type(part) is dict:
        is_text = type(tag := part.get("type")) is str and tag in ("text", "input_text") and "text" in part
        return is_text and part.keys() <= {"type", "text", "id", "annotations", "_meta"}
    return _name(type(part)) in _FIELDS


def _name(kind: type) -> tuple[str, str]:
    return kind.__module__.partition(".")[0], kind.__name__
