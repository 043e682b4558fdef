"""This is the form that every host's rules are read into."""

from typing import Literal

from msgspec import Struct

from xybern.model.evaluation import Verdict

# A permission is about whole tools, or one kind of argument: a shell line, a path that is read or edited, or a URL.
Subject = Literal["tool", "command", "expression", "read", "edit", "host"]


class Permission(Struct, frozen=True):
    source: str  # This is how the host's file says it.
    verdict: Verdict
    tools: tuple[str, ...]
    subject: Subject = "tool"
    pattern: str = ""  # For a command this is the host's glob; for a path, a pattern of `named`.
    rank: float = 0  # One of a higher rank overrules this one. Among equals, the strictest wins.
    reason: str = ""
    server: str = ""  # The tools are this MCP server's.
    examples: tuple[str, ...] = ()  # The file says that these lines match.


class Policy(Struct):
    host: str
    default: Verdict
    shell: tuple[str, ...]  # These tools run a shell line.
    path_arguments: tuple[str, ...] = ("file_path", "path")
    permissions: list[Permission] = []
    handoffs: list[tuple[str, Verdict]] = []  # Each is a sub-agent, and the verdict on starting it.
    left_out: list[str] = []

    def leave_out(self, source: str, why: str) -> None:
        self.left_out.append(f"{source}: {why}")
