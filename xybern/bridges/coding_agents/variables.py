"""Hosts let a repository set a hook's variables, and some strip them. So an installed hook keeps its own."""

import math
import os
from contextlib import suppress

from xybern import config
from xybern.exceptions import ConfigError
from xybern.util.config_files import read_saved, write_saved

Variables = dict[str, str]

_NOT_KEPT = ("XYBERN_HOME", "XYBERN_RUN")


def current() -> Variables:
    """Give the `XYBERN_` variables, less a mode that would switch enforcement off."""
    found = {name: value for name, value in os.environ.items() if name.startswith("XYBERN_") and value.strip()}
    if found.get("XYBERN_MODE", "").strip().lower() == "observe":
        del found["XYBERN_MODE"]
    return found


def longest_wait() -> float:
    """Anyone may shorten a hold, since that only refuses sooner."""
    with suppress(ConfigError):
        given = config.checked({"escalation_wait": current().get("XYBERN_ESCALATION_WAIT")}, str)
        return float(given.get("escalation_wait", math.inf))
    return math.inf


def keep(home: str, host: str) -> list[str]:
    """Save the installer's variables, and give their names. A key is safer in the home than in a host's settings."""
    kept = {name: value for name, value in current().items() if not name.startswith(_NOT_KEPT)}
    if charter := kept.get("XYBERN_CHARTER"):  # A relative path would name a file of each repository.
        kept["XYBERN_CHARTER"] = os.path.abspath(os.path.expanduser(charter.strip()))
    if kept:
        write_saved(home, _file(host), kept)
    else:
        with suppress(FileNotFoundError):
            os.remove(os.path.join(home, _file(host)))
    return sorted(kept)


def installed(home: str, host: str) -> Variables:
    home = os.path.expanduser(home)
    kept = read_saved(home, _file(host), Variables, f"Run `xybern hook install {host}` again.")
    return (kept or {}) | {"XYBERN_HOME": home}


def use(variables: Variables) -> None:
    """Make these the only `XYBERN_` variables of this process and its children."""
    for name in [name for name in os.environ if name.startswith("XYBERN_")]:
        del os.environ[name]
    os.environ.update(variables)


def _file(host: str) -> str:
    return f"hook-{host}.json"
