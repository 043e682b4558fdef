"""This is what `connect()` found."""

from msgspec import Struct

from xybern.model.evaluation import Mode
from xybern.util.text import counted, visible

_MODES: dict[Mode | None, str] = {
    "enforce": "enforce",
    "observe": "observe (records everything, refuses nothing)",
    None: "not confirmed yet (the server is asked before the first action)",
}


class Connection(Struct, frozen=True):
    mode: Mode | None  # This is None until a server has confirmed it.
    workspace: str
    charter: str | None
    frameworks: dict[str, str]  # These are installed, with their versions.
    out_of_reach: list[str]  # No code in the process sees these things that the frameworks can do.
    agents: dict[str, list[str]]  # These have been found so far, with their tools.
    in_use: list[str] = []  # The program has imported these frameworks, and their adapters are attached.
    governs_model_calls: bool = False

    def _listed(self, in_use: bool) -> str:
        named = [f"{name} {version}" for name, version in self.frameworks.items() if (name in self.in_use) == in_use]
        return ", ".join(named) + ("; each is governed once it is imported" if named and not in_use else "")

    def summary(self) -> str:
        tools = {tool for names in self.agents.values() for tool in names}
        found = f"{_some(list(self.agents))}, with {counted(len(tools), 'tool')}" if self.agents else None
        rows = {
            "mode": _MODES[self.mode],
            "workspace": self.workspace,
            "charter": self.charter or "none yet (`xybern charter init` writes one)",
            "in use": self._listed(in_use=True),
            "installed": self._listed(in_use=False),
            "model calls": self.governs_model_calls and "with no framework, tool calls are decided in the reply",
            "agents": found or "none so far; each is registered as it appears",
            "not seen": "; ".join(self.out_of_reach),
        }
        return "\n".join(visible(f"xybern  {label:<11} {text}") for label, text in rows.items() if text)


shown_at_launch: Connection | None = None  # `xybern run` has printed this, so `connect()` need not repeat it.


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
