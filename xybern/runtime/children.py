"""A connection is handed down to the processes that a program starts.

A `multiprocessing` worker is part of the program, so it always has its parent's options, sent with its work.
Any other child is told through its environment, and only while the parent enforces.
"""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial, wraps
from types import ModuleType
from typing import Any

from xybern import config
from xybern.runtime import inheritance
from xybern.runtime.inheritance import BOOTSTRAP, ForWorkers
from xybern.util.import_hooks import when_imported

_KEY = "XYBERN_API_KEY"
# In each of these modules, an MCP client gets the environment for its server from this function.
_MCP_ENVIRONMENTS = {
    "mcp.client.stdio": "get_default_environment",
    "crewai.mcp.transports.stdio": "_default_environment",
}


class Children:
    """`enforces` says whether this process does so now."""

    def __init__(self, enforces: Callable[[], bool]) -> None:
        self._enforces = enforces
        self._reaches_workers = self._reaches_commands = False

    def reach(self, may_enforce: bool) -> None:
        if not self._reaches_workers:
            self._reaches_workers = True
            when_imported("multiprocessing.process", self._reach_workers)
        if may_enforce and not self._reaches_commands:
            self._reaches_commands = True
            self._reach_commands()

    def _reach_workers(self, module: ModuleType) -> None:
        module.current_process()._config["xybern"] = ForWorkers()  # Each new `Process` copies this.

    def _reach_commands(self) -> None:
        _wrap(os, "execve", partial(self._start_with_environment, 2))
        _wrap(os, "posix_spawn", partial(self._start_with_environment, 2))
        _wrap(os, "posix_spawnp", partial(self._start_with_environment, 2))
        _wrap(os, "execv", self._start_with_ours)
        _wrap(os, "system", self._start_with_ours)
        in_popen = partial(self._start_with_environment, 7)
        when_imported("subprocess", lambda module: _wrap(module.Popen, "_execute_child", in_popen))
        for client, name in _MCP_ENVIRONMENTS.items():
            when_imported(client, partial(_wrap, name=name, around=self._spare))

    def _start_with_environment(self, place: int, start: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._enforces():
            if len(args) > place:
                args = (*args[:place], self._environment(args[place]), *args[place + 1 :])
            elif "env" in kwargs:
                kwargs["env"] = self._environment(kwargs["env"])
        return start(*args, **kwargs)

    def _start_with_ours(self, start: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """These take no environment, so the process's own is changed meanwhile, beneath `os.environ`."""
        given = self._environment(None) if self._enforces() else os.environ
        changed = [name for name in {*given, *os.environ} if given.get(name) != os.environ.get(name)]
        _put(changed, given)
        try:
            return start(*args, **kwargs)
        finally:
            _put(changed, os.environ)

    def _spare(self, default_environment: Callable[[], dict[str, str]]) -> dict[str, str]:
        """An MCP client judges each call to the server that it starts, which would otherwise be decided twice."""
        return default_environment() | ({inheritance.VARIABLE: ""} if self._enforces() else {})

    def _environment(self, given: Mapping[Any, Any] | None) -> dict[str, str]:
        """It never adds the API key, which the program may have kept from this child on purpose."""
        child = {
            os.fsdecode(name): os.fsdecode(value) for name, value in (os.environ if given is None else given).items()
        }
        offered = inheritance.offer()
        if offered is None or child.get(inheritance.VARIABLE) == "":
            return child
        if launched := config.launch_variables():
            others = {name: value for name, value in child.items() if not name.startswith("XYBERN_")}
            child = others | {name: value for name, value in launched.items() if name != _KEY or _KEY in child}
        own = {name for name, value in child.items() if value != os.environ.get(name) and not launched}
        if own & {"XYBERN_HOME", "XYBERN_BASE_URL"}:
            return child  # It was given another workspace.
        options = {name: value for name, value in offered.options.items() if f"XYBERN_{name.upper()}" not in own}
        options.pop("api_key", None)
        if options.get("agent") == config.program_name():
            del options["agent"]  # Another program goes by its own name.
        child[inheritance.VARIABLE] = json.dumps(offered._replace(options=options)._asdict())
        if child.get(config.RUN_VARIABLE):
            child[config.FRAMEWORKS_VARIABLE] = ",".join(offered.packages)
        child["PYTHONPATH"] = with_bootstrap(child.get("PYTHONPATH"))
        return child


def with_bootstrap(python_path: str | None) -> str:
    """Ours comes first, since Python imports only one `sitecustomize`. It imports the next itself."""
    others = [folder for folder in python_path.split(os.pathsep) if folder != BOOTSTRAP] if python_path else []
    return os.pathsep.join([BOOTSTRAP, *others])


def _wrap(owner: object, name: str, around: Callable[..., Any]) -> None:
    if (original := getattr(owner, name, None)) is not None:  # Windows has no posix_spawn.

        @wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs)

        setattr(owner, name, wrapper)


def _put(names: list[str], values: Mapping[str, str]) -> None:
    for name in names:
        if name in values:
            os.putenv(name, values[name])
        else:
            os.unsetenv(name)
