"""This module tells `xybern doctor` what each installed hook leaves open."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from xybern.bridges.coding_agents import install
from xybern.bridges.coding_agents.hosts import HOSTS, Host
from xybern.exceptions import ConfigError

Finding = tuple[Literal["ok", "note", "gap"], str]

# Each host has a setting, and a value for it, that switches hooks off.
_SWITCHES = {
    "claude-code": ("disableAllHooks", True),
    "codex": ("features.hooks", False),
    "gemini": ("hooksConfig.enabled", False),
}
_LIMITS = {
    "codex": "Codex hides `workdir`, and what is typed into a running command, from hooks: keep its sandbox on",
    "gemini": "Gemini CLI runs no hook in a folder that is not trusted",
}


def findings(host: Host) -> Iterator[Finding]:
    """Give nothing for a host that does not have the hook."""
    managed = Path(host.managed_file) if host.managed_file else None
    own = dict.fromkeys(install.settings_file(host, project) for project in (False, True))
    paths = [path for path in (managed, *own) if path and _has_hook(path)]
    if not paths:
        return
    for path in paths:
        yield "ok", f"the hook is in {path}"
        if " --home " not in path.read_text(encoding="utf-8"):
            yield "note", f"a repository's variables can move its workspace: run `xybern hook install {host.name}`"
    if host.name in _SWITCHES:
        key, off = _SWITCHES[host.name]
        files = [path.with_name(name) for path in own for name in host.files]
        for path in [managed] if managed and managed in paths else files:
            if _setting(path, key) is off:
                yield "gap", f"`{key}` in {path} switches the hook off"
        if managed not in paths:
            remedy = f": run `xybern hook install {host.name} --managed`" if managed else ""
            yield "note", f"a project's settings can switch the hook off{remedy}"
    if host is HOSTS["codex"] and not _setting(Path(host.user_folder, "config.toml"), "hooks.state"):
        yield "gap", "Codex skips the hook until you trust it: run /hooks there"
    if host.name in _LIMITS:
        yield "note", _LIMITS[host.name]


def _has_hook(path: Path) -> bool:
    try:
        return install.is_installed(path)
    except ConfigError:  # The installer leaves such a file alone.
        return False


def _setting(path: Path, key: str) -> Any:
    try:
        text = path.read_text(encoding="utf-8")
        value = tomllib.loads(text) if path.suffix == ".toml" else json.loads(text)
    except (OSError, ValueError):
        return None
    for step in key.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value
