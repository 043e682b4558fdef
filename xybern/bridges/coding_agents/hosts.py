"""Coding agents differ in where their settings are, and in how they start a sub-agent."""

import os
import sys
from typing import NamedTuple


class Host(NamedTuple):
    name: str  # Its main agent has this name too.
    folder: str  # Its settings are here, in the home folder and in a project.
    files: tuple[str, ...]  # These can add a hook or switch hooks off. Ours goes in the first.
    spawners: tuple[str, ...]  # These tools start a sub-agent.
    spawned: tuple[str, str]  # This is the argument that names a sub-agent, and the default name.
    project_variable: str = ""  # This holds the project's folder.
    folder_variable: str = ""  # This moves the user's settings.
    home_variable: str = ""  # This moves the folder that holds the user's settings.
    default_home: str = "~"
    folder_in_home: str = ""  # The user's settings are here, if not in `folder`.
    top_files: tuple[str, ...] = ()  # These are as `files`, but at the top of a project.
    windows_shell: str = "powershell"  # This runs its hooks on Windows.
    managed_files: tuple[str, ...] = ()  # An administrator's settings are here on Linux, macOS and Windows.
    managed_variable: str = ""  # This moves them.
    managed_others: tuple[str, ...] = ()

    @property
    def managed_file(self) -> str | None:
        if not self.managed_files:
            return None
        return (
            os.environ.get(self.managed_variable) or self.managed_files[{"darwin": 1, "win32": 2}.get(sys.platform, 0)]
        )

    @property
    def managed_paths(self) -> list[str]:
        """Give that file, and those beside it that can switch hooks off."""
        file = self.managed_file
        return [file, *(os.path.join(os.path.dirname(file), name) for name in self.managed_others)] if file else []

    @property
    def user_folder(self) -> str:
        home = os.environ.get(self.home_variable) or os.path.expanduser(self.default_home)
        return os.environ.get(self.folder_variable) or os.path.join(home, self.folder_in_home or self.folder)


CURSOR = Host(
    "cursor",
    ".cursor",
    ("hooks.json",),
    ("Task",),
    ("subagent_type", "generalPurpose"),
    managed_files=(
        "/etc/cursor/hooks.json",
        "/Library/Application Support/Cursor/hooks.json",
        "C:/ProgramData/Cursor/hooks.json",
    ),
)
OPENCODE = Host(
    "opencode",
    ".opencode",
    ("plugins/xybern.js", "plugins", "plugin", "opencode.json", "opencode.jsonc"),
    ("task",),
    ("subagent_type", "general"),
    home_variable="XDG_CONFIG_HOME",
    default_home="~/.config",
    folder_in_home="opencode",
    top_files=("opencode.json", "opencode.jsonc"),
)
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
            windows_shell="bash",
            managed_files=(
                "/etc/claude-code/managed-settings.json",
                "/Library/Application Support/ClaudeCode/managed-settings.json",
                "C:/Program Files/ClaudeCode/managed-settings.json",
            ),
        ),
        Host(
            "codex",
            ".codex",
            ("hooks.json", "config.toml"),
            ("spawn_agent", "collaborationspawn_agent", "Agent"),
            ("agent_type", "default"),
            folder_variable="CODEX_HOME",
            managed_files=("/etc/codex/hooks.json", "/etc/codex/hooks.json", "C:/ProgramData/OpenAI/Codex/hooks.json"),
            managed_others=("requirements.toml", "config.toml"),
        ),
        CURSOR,
        Host(
            "gemini",
            ".gemini",
            ("settings.json", "trusted_hooks.json"),
            ("invoke_agent", "delegate_to_agent"),
            ("agent_name", "generalist"),
            project_variable="GEMINI_PROJECT_DIR",
            home_variable="GEMINI_CLI_HOME",
            managed_files=(
                "/etc/gemini-cli/settings.json",
                "/Library/Application Support/GeminiCli/settings.json",
                "C:/ProgramData/gemini-cli/settings.json",
            ),
            managed_variable="GEMINI_CLI_SYSTEM_SETTINGS_PATH",
        ),
        OPENCODE,
    )
}
