"""Each host wraps a tool's output in its own way, and has its own means of replacing it, if any."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from xybern.bridges.coding_agents.events import ToolEnd
from xybern.bridges.coding_agents.hosts import CURSOR, Host
from xybern.bridges.strict_json import inside
from xybern.values.envelopes import contents
from xybern.values.form import clean_text
from xybern.values.results import Filter, map_texts

_UNTRUSTED = "<untrusted_context>\n", "\n</untrusted_context>"  # Gemini puts these round what a stranger may write.
_TRAILER = re.compile(r"(Exit Code|Signal|Background PIDs|Process Group PGID): .*")  # It ends a command's output so.
_PRINTED_STATUS = re.compile(r"(?:^|\n)Exit code \d+\s*\Z")  # See `finishing.prepare`.


class Output(NamedTuple):
    value: Any  # This is what is masked.
    failed: bool


def output_of(host: Host, end: ToolEnd) -> Output:
    value = end.response
    if host is CURSOR and isinstance(value, str) and not end.failed:
        with suppress(ValueError):
            value = json.loads(value)
    if not isinstance(value, dict):
        return Output(value, end.failed)
    if host.name == "gemini":
        texts = _gemini_texts(value)
        trailer = _without_trailer(texts[0])[1] if texts and end.use.name == "run_shell_command" else set()
        return Output(texts, bool(value.get("error") or trailer & {"Exit Code", "Signal"}))
    if host.name == "claude-code" and end.use.name == "Bash":
        return Output(value, _PRINTED_STATUS.search(str(value.get("stdout"))[-40:]) is not None)
    status = value.get("exitCode") if host is CURSOR else inside(value, "metadata", "exit")
    return Output(value, bool(end.failed or value.get("isError") or (status and end.use.server is None)))


def parts_of(host: Host, end: ToolEnd, value: Any) -> list[Any]:
    """Give what the tool itself returned, for the rules on later calls."""
    if host.name == "gemini" and isinstance(value, list):
        is_command = end.use.name == "run_shell_command"
        return [_without_trailer(text)[0].removeprefix("Output: ") for text in value] if is_command else value
    if isinstance(value, dict) and end.use.server is None:
        if "stdout" in value:
            return [value["stdout"], *filter(None, [value.get("stderr")])]
        for path in (("file", "content"), ("metadata", "display", "text"), ("output",)):
            if isinstance(text := inside(value, *path), str):
                return [text]
    return contents(value)


def masked(end: ToolEnd, value: Any, change: Filter) -> Any:
    """Give `value` itself if nothing changes. Tags and images are left, since the host would reject others."""
    blocks = value.get("content") if isinstance(value, dict) else value
    if end.use.server is not None and isinstance(blocks, list) and all(isinstance(block, dict) for block in blocks):
        from xybern.bridges.mcp.messages import reshape

        changed = reshape(whole := value if isinstance(value, dict) else {"content": value}, change)
        return value if changed is whole else changed if whole is value else changed["content"]
    is_media = isinstance(value, dict) and (value.get("isImage") or inside(value, "file", "base64"))
    return value if is_media and end.use.server is None else map_texts(value, change)


def replacement(host: Host, end: ToolEnd, value: Any) -> dict[str, object] | None:
    """Give the answer that makes the model read `value`, or None if the host has no such means."""
    if host is CURSOR:
        return {"updated_mcp_tool_output": value} if end.use.server is not None and not end.failed else None
    if host.name == "claude-code" and end.failed:
        return None
    if host.name in ("claude-code", "opencode"):
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": value}}
    # The others show a reason in place of the result, as an error.
    if host.name == "gemini" and isinstance(value, list):
        value = "\n".join(value).join(_UNTRUSTED)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return {"decision": "block", "reason": clean_text(f"The call ran. Its result, as Xybern has masked it:\n{text}")}


def _gemini_texts(response: dict[str, Any]) -> list[str]:
    content = inside(response, "error", "message") or response.get("llmContent")
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return [text.removeprefix(_UNTRUSTED[0]).removesuffix(_UNTRUSTED[1]) for text in texts if isinstance(text, str)]


def _without_trailer(text: str) -> tuple[str, set[str]]:
    """Give a command's output in Gemini, and the labels of the lines that followed it."""
    lines, labels = text.split("\n"), set()
    while len(lines) > 1 and (found := _TRAILER.fullmatch(lines[-1])) and found[1] not in labels:
        labels.add(found[1])
        lines.pop()
    return "\n".join(lines), labels
