"""A setting comes from an argument, or else its variable, or else the saved settings."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal

import msgspec

from xybern.config import logins
from xybern.config.home import fallback, holds_nothing, is_writable
from xybern.config.options import OPTIONS
from xybern.config.options import checked as checked
from xybern.exceptions import ConfigError
from xybern.model.evaluation import Mode
from xybern.util.config_files import read_saved, write_saved
from xybern.util.text import suggestion

CHARTER_FILE = "charter.yaml"  # This file in the working folder is used if no other is named or applied.
_SETTINGS_FILE = "settings.json"

# `xybern run` sets these for the programs that it starts. This one is the mode it was given, or "follow".
RUN_VARIABLE = "XYBERN_RUN"
FOUND_CHARTER_VARIABLE = "XYBERN_RUN_CHARTER"  # This is its ./charter.yaml, for children in other folders.
PROGRAM_VARIABLE = "XYBERN_RUN_PROGRAM"  # Workers with no name of their own take the command's.
FRAMEWORKS_VARIABLE = "XYBERN_RUN_ENFORCED"  # While it enforces, these packages must not load ungoverned.
_OTHER_VARIABLES = ("XYBERN_HOME", RUN_VARIABLE)
_RUN_DEFAULTS = {"escalation_wait": 900.0, "on_refusal": "tell", "trace": True}

_launch_environment: dict[str, str] = {}


class Settings(msgspec.Struct, frozen=True):
    home: str
    agent: str
    mode: Mode | None = None  # None follows the workspace.
    api_key: str | None = None
    base_url: str | None = None
    charter: str | None = None
    fail_open: bool | None = None
    timeout: float = 5.0
    redact: bool | None = None
    decide: Literal["server", "edge"] = "server"
    frameworks: tuple[str, ...] | None = None
    agents: tuple[str, ...] | None = None
    skip: tuple[str, ...] = ()
    escalation_wait: float = 0.0
    on_escalation: Callable[[Any], Any] | None = None
    on_hold: Literal["wait", "pause"] = "wait"
    on_refusal: Literal["raise", "tell"] = "raise"
    trace: bool = False

    def __repr__(self) -> str:
        # The key is never shown.
        return f"Settings(home={self.home!r}, mode={self.mode!r}, base_url={self.base_url!r}, ...)"

    @property
    def matches_here(self) -> bool:
        return self.base_url is None or self.decide == "edge" or bool(self.redact)

    def keeps_arguments(self, enforced: bool) -> bool:
        """Say whether the workspace is given arguments and prompts, or only a hash."""
        return not self.redact if self.redact is not None else enforced or self.base_url is None


def keep_launch_environment() -> None:
    """Under `xybern run --enforce`, variables that the program sets later, as from a .env file, loosen nothing."""
    if os.environ.get(RUN_VARIABLE) == "enforce":
        _launch_environment.update(os.environ)


def launch_variables() -> dict[str, str]:
    """Give the variables that `xybern run --enforce` gave this program, and none under any other launch."""
    given = {name: value for name, value in _launch_environment.items() if name.startswith("XYBERN_")}
    return given and {PROGRAM_VARIABLE: program_name()} | given


def home_folder() -> str:
    """Give the home, or the user's fallback folder if the home is empty and cannot be written."""
    named = (_launch_environment or os.environ).get("XYBERN_HOME") or "~/.xybern"
    home = os.path.expanduser(named)
    if home.startswith("~"):  # There is neither HOME nor a passwd entry.
        return fallback(named)
    home = os.path.abspath(home)
    return home if is_writable(home) or not holds_nothing(home) else fallback(home)


def resolve(arguments: Mapping[str, Any], home: str | None = None, **defaults: Any) -> Settings:
    home, under_run = home or home_folder(), (_launch_environment or os.environ).get(RUN_VARIABLE)
    saved = saved_settings(home)
    saved.pop("mode", None)  # A saved mode pins nothing: see `machine_enforces`.
    chosen: dict[str, Any] = {"agent": program_name()} | (_RUN_DEFAULTS if under_run else {}) | defaults | saved
    chosen |= _variables(os.environ)
    chosen |= checked(arguments, lambda name: f"the option {name}")
    if under_run == "enforce":
        chosen = _no_looser_than_launched(chosen)
    if "api_key" not in chosen or "base_url" not in chosen:
        login = saved_login(home)
        if chosen.get("base_url", login.get("base_url")) == login.get("base_url"):  # Its key goes to no other server.
            chosen = login | chosen
    settings = Settings(home=home, **chosen)
    if (settings.api_key is None) != (settings.base_url is None):
        raise ConfigError("api_key and base_url go together (XYBERN_API_KEY, XYBERN_BASE_URL): only one was given")
    for name in ("charter", "on_escalation"):
        if settings.base_url and getattr(settings, name):
            raise ConfigError(
                f"{name} is for the embedded workspace, but this process uses {settings.base_url}. Leave it out: "
                "a server takes its rules from `xybern charter apply`, and its answers from `xybern approvals`."
            )
    return settings


def saved_settings(home: str) -> dict[str, Any]:
    saved = read_saved(home, _SETTINGS_FILE, dict[str, Any], "Mend it or delete it.") or {}
    return checked(saved, lambda name: f"{name} in {os.path.join(home, _SETTINGS_FILE)}")


def saved_login(home: str) -> dict[str, Any]:
    login = logins.saved(home)
    given = {"base_url": login.base_url, "api_key": login.api_key} if login else {}
    return checked(given, lambda name: f"{name} in {os.path.join(home, logins.LOGIN_FILE)}")


def machine_enforces(home: str) -> bool:
    """Read this machine's own switch, which is kept apart so that neither login nor logout can turn it off."""
    return saved_settings(home).get("mode") == "enforce"


def enforces(settings: Settings, workspace_mode: Mode) -> bool:
    if settings.mode is not None:
        return settings.mode == "enforce"
    return workspace_mode == "enforce" or machine_enforces(settings.home)


def surely_observes(settings: Settings) -> bool:
    """Say whether that is known without opening a workspace."""
    if settings.mode is not None or settings.base_url is not None:
        return settings.mode == "observe"
    return holds_nothing(settings.home)


def set_machine_mode(home: str, mode: Mode) -> None:
    write_saved(home, _SETTINGS_FILE, saved_settings(home) | {"mode": mode})


def program_name() -> str:
    """Give `app` for `python app.py`, `python -m app` and `python app/__main__.py` alike."""
    path = sys.argv[0] if sys.argv else ""
    if path == "-m":  # The module has not been found yet, as at start-up under `xybern run`.
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    name = os.path.splitext(os.path.basename(path.rstrip("/")))[0]
    if name == "__main__":
        name = os.path.basename(os.path.dirname(path))
    return os.environ.get(PROGRAM_VARIABLE, "python") if not name or name.startswith("-") else name


def _variables(environment: Mapping[str, str]) -> dict[str, Any]:
    names = {f"XYBERN_{name.upper()}": name for name in OPTIONS if name != "on_escalation"}
    for variable in environment:
        foreign = variable in names or not variable.startswith("XYBERN_") or variable.startswith(_OTHER_VARIABLES)
        if not foreign and (hint := suggestion(variable.removeprefix("XYBERN_").lower(), names.values(), 0.75)):
            raise ConfigError(f"Unknown: the variable {variable}.{hint}")
    given = {name: environment[variable] for variable, name in names.items() if environment.get(variable, "").strip()}
    return checked(given, lambda name: f"XYBERN_{name.upper()}")


def _no_looser_than_launched(chosen: dict[str, Any]) -> dict[str, Any]:
    """Under `xybern run --enforce`, whatever could let more through stays as the launcher set it."""
    launched = _variables(_launch_environment or os.environ)
    fixed = ("charter", "api_key", "base_url", "fail_open", "decide", "frameworks", "agents", "skip")
    kept = {name: value for name, value in chosen.items() if name not in fixed}
    saved = {name: value for name, value in saved_settings(home_folder()).items() if name in fixed}
    return kept | saved | {name: launched[name] for name in (*fixed, "agent") if name in launched} | {"mode": "enforce"}
