"""This module turns what follows `xybern run` into a command that is certain to be governed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xybern import config
from xybern.exceptions import ConfigError
from xybern.runtime import inheritance
from xybern.runtime.children import with_bootstrap
from xybern.runtime.launch import ATTACHED

_PYTHON = re.compile(r"(python|pypy)[\d.]*[dtw]?(\.exe)?", re.IGNORECASE)


class Launch(NamedTuple):
    command: list[str]
    environment: dict[str, str]


def prepare(command: Sequence[str], variables: Mapping[str, str], quiet: bool = False, gateway: bool = False) -> Launch:
    """Add the XYBERN_ settings in `variables`. With no gateway, the command's own Python must be able to attach."""
    environment = {**os.environ, **variables}
    scripts = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
    environment["PATH"] = os.pathsep.join([*dict.fromkeys(scripts), environment.get("PATH", os.defpath)])
    environment["PYTHONPATH"] = with_bootstrap(environment.get("PYTHONPATH"))
    environment.pop(inheritance.VARIABLE, None)  # A run has options of its own.
    environment["XYBERN_HOME"] = variables.get("XYBERN_HOME") or config.home_folder()
    if environment.get(config.RUN_VARIABLE) != "enforce":  # A run within a run cannot loosen it.
        environment[config.RUN_VARIABLE] = environment.get("XYBERN_MODE", "").strip().lower() or "follow"
    if charter := environment.get("XYBERN_CHARTER"):
        environment["XYBERN_CHARTER"] = os.path.abspath(os.path.expanduser(charter))
    elif os.path.exists(config.CHARTER_FILE):
        environment[config.FOUND_CHARTER_VARIABLE] = os.path.abspath(config.CHARTER_FILE)

    resolved = _resolved(command, environment["PATH"])
    if gateway:
        return Launch(resolved, environment)
    _confirm_attachment(_interpreter(resolved, environment["PATH"]), environment)
    return Launch(resolved, environment | {"XYBERN_RUN_COMMAND": "quiet" if quiet else "announce"})


def _resolved(command: Sequence[str], path: str) -> list[str]:
    if command[0].endswith(".py") and os.path.isfile(command[0]):
        return [sys.executable, *command]
    program = shutil.which(command[0], path=path)
    if program is None:
        raise ConfigError(f"{command[0]}: there is no such command or script")
    return [program, *command[1:]]


def _interpreter(command: list[str], path: str) -> list[str]:
    """Give the Python that the command starts, followed by its arguments."""
    if _PYTHON.fullmatch(os.path.basename(command[0])):
        return command
    with open(command[0], "rb") as program:
        first, second = (os.fsdecode(program.readline(4096)).strip() for _ in range(2))
    words = first.removeprefix("#!").split() if first.startswith("#!") else []
    if second.startswith("'''exec' "):  # Installers use this for a path that is long or has spaces.
        words = shlex.split(second.removeprefix("'''exec' "))[:1]
    if words and os.path.basename(words[0]) == "env":
        words = words[2:] if words[1:2] == ["-S"] else words[1:]
    if words and _PYTHON.fullmatch(os.path.basename(words[0])):
        return [shutil.which(words[0], path=path) or words[0], *words[1:]]
    if os.name == "nt" and os.path.dirname(command[0]) == sysconfig.get_path("scripts"):
        return [sys.executable]
    raise ConfigError(
        f"{command[0]} is not a Python program, so it cannot be governed."
        " Put `xybern run` directly in front of the Python command, as in `uv run xybern run python app.py`."
        " For another language, add --gateway."
    )


def _confirm_attachment(interpreter: list[str], environment: dict[str, str]) -> None:
    if isolating := set(_flags(interpreter[1:])) & set("IES"):
        raise ConfigError(
            f"Python's -{min(isolating)} stops Xybern from attaching. Leave it out, or call auto.connect()."
        )
    if os.path.abspath(interpreter[0]) == sys.executable:
        return
    try:
        probe = subprocess.run(
            [interpreter[0], "-c", "pass"],
            env=environment | {"XYBERN_RUN_COMMAND": "probe"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConfigError(f"{interpreter[0]} does not start: {error}") from error
    if ATTACHED.encode() not in probe.stdout:
        raise ConfigError(
            f"Xybern cannot attach to {interpreter[0]}. Install it in that environment (Python 3.11 or later),"
            " and run the `xybern` command from there."
        )


def _flags(arguments: list[str]) -> str:
    """Give the interpreter's own one-letter options, which end where the script, -c or -m begins."""
    flags, words = "", iter(arguments)
    for word in words:
        if word == "--check-hash-based-pycs":
            next(words, None)
            continue
        found = re.fullmatch(r"-([^-cmWX]*)(?:([cmWX])(.*))?", word, re.DOTALL)
        if found is None or word == "-":
            break
        flags += found[1]
        if found[2] in ("c", "m"):
            break
        if found[2] and not found[3]:
            next(words, None)
    return flags
