"""What sets the coding agents apart: where their settings are, and how they start a sub-agent."""

import os
from typing import NamedTuple


class Host(NamedTuple):
    name: str  # also its main agent's
    folder: str  # of its settings, in the home folder and in a project
    files: tuple[str, ...]  # that can add a hook or switch hooks off; ours goes in the first
    spawners: tuple[str, ...]  # the tools that start a sub-agent
    spawned: tuple[str, str]  # their argument that names it, and the name that the host gives it otherwise
    project_variable: str = ""  # holds the project's folder
    folder_variable: str = ""  # moves the user's settings

    @property
    def user_folder(self) -> str:
        return os.environ.get(self.folder_variable) or os.path.join(os.path.expanduser("~"), self.folder)


CURSOR = Host("cursor", ".cursor", ("hooks.json",), ("Task",), ("subagent_type", "generalPurpose"))
HOSTS = {
    host.name: host
    for host in (
        Host(
            "claude-code",
            ".claude",
            ("settings.json", "settings.local.json"),
            ("Agent", "Task"),
            ("subagent_type", "general-purpose"),
            project_variable="CLAUDE_PROJECT_DIR",
            folder_variable="CLAUDE_CONFIG_DIR",
        ),
        Host(
            "codex",
            ".codex",
            ("hooks.json", "config.toml"),
            ("spawn_agent", "Agent"),
            ("agent_type", "default"),
            folder_variable="CODEX_HOME",
        ),
        CURSOR,
        Host(
            "gemini",
            ".gemini",
            ("settings.json", "trusted_hooks.json"),
            ("invoke_agent", "delegate_to_agent"),
            ("agent_name", "generalist"),
            project_variable="GEMINI_PROJECT_DIR",
        ),
    )
}
