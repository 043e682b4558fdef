"""This finds the folder that a file tool's paths start from."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from xybern.adapters._core.holdings import Holder, values_of
from xybern.adapters._core.results import kinds_of
from xybern.model.folders import Unsure, Virtual
from xybern.util import background

_ROOTS = (
    "root_dir",
    "root_path",
    "root",
    "base_dir",
    "base_path",
    "workspace_root",
    "working_dir",
    "work_dir",
    "cwd",
    "target_directory",
)
_PUBLIC_AND_PRIVATE_ROOTS = tuple(prefix + name for name in _ROOTS for prefix in ("", "_"))
_LIKE_A_ROOT = re.compile(
    r"(^|_)(root|base|sandbox|workspace|home|cwd|workdir|dir|directory|folder)(_path)?$", re.IGNORECASE
)
_FOR_ITSELF = re.compile(r"(^|_)(logs?|cache|tmp|temp|templates?|config)_", re.IGNORECASE)
# The modules of tools that reach their files through a sandbox or a store, which may be on another machine.
_SANDBOXED = (
    "agents.sandbox.",
    "strands.vended_tools.",
    "agent_framework._harness._file",
    "agno.tools.e2b",
    "agno.tools.daytona",
)
_MIDDLEWARE = ("langchain.agents.middleware.file_search", "langchain_anthropic.middleware.anthropic_tools")


@background.blocking()
def folder_of(holders: Sequence[Holder]) -> str | Unsure | Virtual | None:
    """None stands for the working folder. In a program's own tool, a value named like a root may not be one."""
    for holder in holders:
        if holder.module.startswith("deepagents.") and "backend" in holder.values:
            return Virtual(_roots_of(holder.values["backend"]))
        if holder.module in _MIDDLEWARE and "self" not in holder.values:
            return Virtual({"/": _root_in(holder.values)})
        if holder.module.startswith(_SANDBOXED):
            return Unsure()
        if holder.module.startswith("google.adk.") and (environment := holder.values.get("_environment")) is not None:
            return ("LocalEnvironment" in kinds_of(environment) and _root_in(values_of(environment))) or Unsure()
    for holder in holders:
        if holder.is_a_librarys and (root := _root_in(holder.values)):
            return root
    own = [{**holder.constants, **holder.values} for holder in holders]
    own += [
        values_of(part)
        for holder in holders
        if not holder.is_a_librarys
        for part in holder.values.values()
        if type(part) is not dict
    ]
    roots = {os.path.abspath(value) for values in own for name, value in values.items() if _may_be_root(name, value)}
    return Unsure(tuple(sorted({*roots, os.getcwd()}))) if roots else None


def _may_be_root(name: str, value: Any) -> bool:
    if not issubclass(type(value), str | PurePath) or not _LIKE_A_ROOT.search(name) or _FOR_ITSELF.search(name):
        return False
    return not isinstance(value, str) or os.path.isabs(value) or os.path.isdir(value)


def _root_in(values: dict[str, Any]) -> str | None:
    for value in map(values.get, filter(values.__contains__, _PUBLIC_AND_PRIVATE_ROOTS)):
        if issubclass(type(value), str | PurePath) and value and "://" not in str(value):
            return os.path.join(os.getcwd(), value)
    return None


def _roots_of(backend: Any, prefix: str = "/") -> dict[str, str | Unsure | None]:
    """A deep agent's tools make each path absolute, so a backend that is not virtual starts from the real `/`."""
    kinds = kinds_of(backend)
    if "CompositeBackend" in kinds:
        roots = _roots_of(backend.default, prefix)
        for route, behind in backend.routes.items():
            roots |= _roots_of(behind, f"{prefix}{route.strip('/')}/")
        return roots
    if "FilesystemBackend" in kinds:
        return {prefix: str(backend.cwd) if backend.virtual_mode else "/"}
    return {prefix: None if kinds & {"StateBackend", "StoreBackend", "BaseSandbox"} else Unsure()}
