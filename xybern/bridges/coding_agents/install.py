"""This module merges the ready-made settings in hooks/ into a host's own, and takes them out again."""

import json
import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from xybern.bridges import strict_json
from xybern.bridges.coding_agents.hosts import HOSTS, OPENCODE, Host
from xybern.bridges.strict_json import Unreadable
from xybern.exceptions import ConfigError
from xybern.util.files import write_private

_OUR_COMMAND = re.compile(rf"""\bxybern(\.exe)?["']? hook ({"|".join(HOSTS)})(\s|$)""")
_POWERSHELL_GUARD = "; if ($LASTEXITCODE -ne 0) { [Console]::Error.WriteLine('Xybern did not allow this.'); exit 2 }"
_PLUGIN_COMMAND = re.compile(r"^const COMMAND = (\[.*\])$", re.MULTILINE)

Settings = dict[str, Any]


def ready_made(name: str) -> str:
    """Read a file of hooks/, which is inside the package in a wheel, and beside it in a clone."""
    package = Path(__file__).parents[2]
    folder = package / "hooks" if (package / "hooks").is_dir() else package.parent / "hooks"
    return (folder / name).read_text(encoding="utf-8")


def settings_file(host: Host, project: bool) -> Path:
    return Path(host.folder if project else host.user_folder, host.files[0]).absolute()


def is_installed(path: Path) -> bool:
    if path.suffix == ".js":
        return _PLUGIN_COMMAND.search(_text_of(path)) is not None
    settings = _read(path)
    return _without_ours(settings) != settings


def install(host: Host, path: Path, home: str, managed: bool = False) -> bool:
    """Install our hooks, and give False if there was nothing to change."""

    def for_this_machine(entry: Settings) -> Settings:
        if "command" in entry:
            entry["command"] = command_for(host, entry["command"], sys.executable, home, os.name == "nt")
        return entry

    if host is OPENCODE:
        return _install_plugin(path, home)
    before, ours = _read(path), json.loads(ready_made(f"{host.name}.json"), object_hook=for_this_machine)
    after = _without_ours(before)
    after |= {key: value for key, value in ours.items() if key not in after}
    if after["hooks"] is not ours["hooks"]:
        after["hooks"] |= {event: after["hooks"].get(event, []) + added for event, added in ours["hooks"].items()}
    if managed and host is HOSTS["gemini"]:  # A project's value would count if this file gave none.
        after["hooksConfig"] = after.get("hooksConfig", {}) | {"enabled": True}
    changed = managed and host is HOSTS["codex"] and _require_hooks(path.with_name("requirements.toml"))
    return _write(path, before, after, 0o644 if managed else 0o600) or changed


def _install_plugin(path: Path, home: str) -> bool:
    ready, before = ready_made("opencode.js"), _text_of(path)
    if before and not is_installed(path):
        raise ConfigError(f"{path} was left as it is, because it is not Xybern's plugin")

    def for_this_machine(found: re.Match[str]) -> str:
        words = [sys.executable, "-E", "-P", "-m", *json.loads(found[1]), "--home", home]
        return f"const COMMAND = {json.dumps(words)}"

    return _write_text(path, before, _PLUGIN_COMMAND.sub(for_this_machine, ready))


def _require_hooks(path: Path) -> bool:
    """Only Codex's requirements outrank a project's settings. The line is added so that comments are kept."""
    import tomllib

    before = _text_of(path)
    after, found = re.subn(r"^\[features\].*$", r"\g<0>\nhooks = true", before, count=1, flags=re.MULTILINE)
    for text in (before, after if found else f"{before}\n[features]\nhooks = true\n".lstrip()):
        with suppress(tomllib.TOMLDecodeError, AttributeError):
            if tomllib.loads(text).get("features", {}).get("hooks") is True:
                return _write_text(path, before, text, 0o644)
    raise ConfigError(f"{path} was left as it is. Set `hooks = true` in its `[features]`, and run this again")


def remove(path: Path) -> bool:
    if path.suffix == ".js":
        if found := is_installed(path):
            path.unlink()
        return found
    before = _read(path)
    return _write(path, before, _without_ours(before))


def command_for(host: Host, ready: str, python: str, home: str, windows: bool) -> str:
    """A host's PATH is seldom the shell's. `-E` and `-P` keep a project's own modules from standing in for ours."""
    call, separator, guard = ready.partition(" || ")
    if windows:
        python, home = python.replace("\\", "/"), home.replace("\\", "/")
    if not windows or host.windows_shell == "bash":
        return f"{shlex.quote(python)} -E -P -m {call} --home {shlex.quote(home)}{separator}{guard}"
    python, home = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", path) for path in (python, home))
    return f"& '{python}' -E -P -m {call} --home '{home}'{_POWERSHELL_GUARD if guard else ''}"


def is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and _OUR_COMMAND.search(str(hook.get("command"))) is not None


def _without_ours(settings: Settings) -> Settings:
    """Give a copy, with no list or group left that only we had filled."""
    events = settings.get("hooks", {})
    kept = {event: left for event, entries in events.items() if (left := _others(entries)) or left == entries}
    if kept or not events:
        return settings | ({"hooks": kept} if "hooks" in settings else {})
    return {key: value for key, value in settings.items() if key != "hooks"}


def _others(entries: Any) -> Any:
    if not isinstance(entries, list):  # This is a switch that the host keeps beside its events.
        return entries
    kept = []
    for entry in entries:
        if isinstance(entry, dict) and entry.get("hooks"):
            if left := _others(entry["hooks"]):
                kept.append(entry | {"hooks": left})
        elif not is_ours(entry):
            kept.append(entry)
    return kept


def _read(path: Path) -> Settings:
    try:
        settings = strict_json.read(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except (OSError, Unreadable) as error:
        raise ConfigError(f"{path} was left as it is, because it cannot be read. {error}") from None
    events = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(events, dict) or not all(isinstance(entries, list | bool) for entries in events.values()):
        raise ConfigError(f"{path} was left as it is: it must be an object whose `hooks` holds a list for each event")
    return settings  # type: ignore[no-any-return]


def _write(path: Path, before: Settings, after: Settings, new_mode: int = 0o600) -> bool:
    return after != before and _write_text(path, "", json.dumps(after, indent=2, ensure_ascii=False) + "\n", new_mode)


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{path} was left as it is, because it cannot be read. {error}") from None


def _write_text(path: Path, before: str, after: str, new_mode: int = 0o600) -> bool:
    if after == before:
        return False
    real = path.resolve()  # Settings are often a link into a repository of dotfiles.
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        mode = real.stat().st_mode if real.exists() else new_mode
        write_private(str(real), after.encode())
        real.chmod(mode)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}") from None
    return True
