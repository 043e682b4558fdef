"""A coding agent's model labels some calls for the person to read. The label changes nothing that runs."""

from typing import Any

_CAPTIONS = {
    "Bash": "description",
    "PowerShell": "description",
    "bash": "description",
    "run_shell_command": "description",
    "exec_command": "justification",
    "shell": "justification",
    "shell_command": "justification",
}


def without_caption(action: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Give the arguments that an approval is for. If they have no caption, they are the same object."""
    caption = _CAPTIONS.get(action)
    if caption not in arguments or arguments.keys().isdisjoint(("command", "cmd")):
        return arguments
    return {name: value for name, value in arguments.items() if name != caption}
