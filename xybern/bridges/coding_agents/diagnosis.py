"""This module tells `xybern doctor` and `xybern status` what each installed hook leaves open."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from xybern.bridges.coding_agents import install
from xybern.bridges.coding_agents.hosts import HOSTS, OPENCODE, Host
from xybern.bridges.strict_json import inside
from xybern.exceptions import ConfigError
from xybern.model.record import sha256

Finding = tuple[Literal["ok", "note", "gap"], str]

_CODEX = HOSTS["codex"]
# Each host has a setting, and a value for it, that switches hooks off.
_SWITCHES = {
    "claude-code": ("disableAllHooks", True),
    "codex": ("features.hooks", False),
    "gemini": ("hooksConfig.enabled", False),
}
_LIMITS = {
    "claude-code": ["Claude Code lets no hook mask a tool's error: put an MCP server behind `xybern mcp-proxy`"],
    "codex": [
        "Codex hides `workdir`, and what is typed into a running command, from hooks: keep its sandbox on",
        "Codex shows hooks no exit code, no tool's error and no output of a running command, so those are not masked",
        "Codex does not say where an MCP server's name ends: rename one that holds `__` or ends in `_`",
    ],
    "cursor": ["Cursor lets a hook mask only what an MCP tool returns"],
    "gemini": ["Gemini CLI runs no hook in a folder that is not trusted"],
    "opencode": ["OpenCode loads no plugin with `--pure` or OPENCODE_PURE, and runs a project's own plugins"],
}


def findings(host: Host) -> Iterator[Finding]:
    """Give nothing for a host that does not have the hook."""
    managed = Path(host.managed_file) if host.managed_file else None
    own = list(dict.fromkeys(install.settings_file(host, project) for project in (False, True)))
    paths = [path for path in (managed, *own) if path and _has_hook(path)]
    if not paths:
        return
    for path in paths:
        again = f"run `xybern hook install {host.name}{' --managed' * (path == managed)}`"
        yield "ok", f"the hook is in {path}"
        if "--home" not in path.read_text(encoding="utf-8"):
            yield "note", f"a repository's variables can move its workspace: {again}"
        if host is not OPENCODE and (missing := _missing_events(host, path)):
            yield "gap", f"{path} has no hook for {', '.join(missing)}: {again}"
    if host.name in _SWITCHES:
        yield from _switches(host, own, managed in paths)
    if host is _CODEX and managed not in paths and not any(map(_is_trusted, paths)):
        yield "gap", "Codex skips the hook until you trust it: run /hooks there"
    if host is OPENCODE and os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        yield "gap", "OPENCODE_PURE switches the plugin off"
    yield from (("note", limit) for limit in _LIMITS[host.name])


def _switches(host: Host, own: list[Path], is_managed: bool) -> Iterator[Finding]:
    key, off = _SWITCHES[host.name]
    files = [Path(path) for path in host.managed_paths]
    is_fixed = is_managed and (host is not _CODEX or _setting(files[1], key) is True)
    for path in files + ([] if is_fixed else [path.with_name(name) for path in own for name in host.files]):
        if _setting(path, key) is off:
            yield "gap", f"`{key}` in {path} switches the hook off"
    if not is_fixed:
        yield "note", f"a project's settings can switch the hook off: run `xybern hook install {host.name} --managed`"


def _missing_events(host: Host, path: Path) -> list[str]:
    """An earlier release installed fewer."""
    wanted = json.loads(install.ready_made(f"{host.name}.json"))["hooks"]
    return [event for event in wanted if event not in {found[0] for found in _our_hooks(path)}]


def _our_hooks(path: Path) -> Iterator[tuple[str, str, dict[str, Any], dict[str, Any]]]:
    """Give each one's event, its place in that event, its group and itself."""
    for event, groups in (_setting(path, "hooks") or {}).items():
        for first, group in enumerate(groups if isinstance(groups, list) else []):
            for second, hook in enumerate(group.get("hooks") or [group] if isinstance(group, dict) else []):
                if install.is_ours(hook):
                    yield event, f"{first}:{second}", group, hook


def _is_trusted(path: Path) -> bool:
    """Codex keeps a digest of each hook that the person has trusted, so a hook that has changed is skipped too."""
    states = _setting(Path(_CODEX.user_folder, "config.toml"), "hooks.state")
    for event, place, group, hook in _our_hooks(path):
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
        identity = {"event_name": name, **group, "hooks": [{"async": False, "timeout": 600} | hook]}
        digest = sha256(json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode())
        known = [inside(states, f"{spelling}:{name}:{place}") for spelling in (path, path.resolve())]
        if not any(inside(s, "trusted_hash") == f"sha256:{digest}" and s.get("enabled", True) for s in known):
            return False
    return True


def _has_hook(path: Path) -> bool:
    try:
        return install.is_installed(path)
    except ConfigError:  # The installer leaves such a file alone.
        return False


def _setting(path: Path, key: str) -> Any:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return inside(tomllib.loads(text) if path.suffix == ".toml" else json.loads(text), *key.split("."))
    except (OSError, ValueError):
        return None
