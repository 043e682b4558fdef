"""This package refuses calls that would approve themselves or change the rules. It is no sandbox.

arguments  picks out the arguments that are paths or commands, and leaves prose alone.
places     holds the protected files.
lines      judges a shell line, by the Charter's own parser.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from xybern.gate.self_protection.arguments import Form, suspects, use_by
from xybern.gate.self_protection.places import Level, Places
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.util import background
from xybern.util.homes import expand_home

_IN_A_HOME = (
    *("workspace.db", "workspace.db-wal", "workspace.db-shm", "settings.json", "credentials.json", "cli-key.json"),
    *("keys", "journal", "servers", "conversations"),
)
_RUNS_OUR_COMMAND = Evaluation(
    "block", BuiltIn.SELF_PROTECTION, "Agents may not approve calls or change Xybern's rules"
)
_USES_OUR_FILES = Evaluation("block", BuiltIn.SELF_PROTECTION, "Agents may not touch Xybern's own files or the Charter")


class SelfProtection:
    def __init__(self, home: str, charter: str | None, included: Sequence[str] = ()) -> None:
        self.places = Places()
        with background.blocking():
            self._protect_home(home)
            for path in filter(None, (charter, *included)):
                self.places.protect(path, Level.WHOLE)
        self._environment: tuple[tuple[str, str], ...] = (("XYBERN_HOME", os.path.abspath(home)),)
        self._environment += (("XYBERN_CHARTER", os.path.abspath(charter)),) if charter else ()

    def check(self, tool: str, arguments: dict[str, Any], resource: Mapping[str, object]) -> Evaluation | None:
        """`resource` may say where the tool works. Finding that out is slow, so it is read only for a suspect."""
        found = suspects(tool, arguments, self.places.names)
        if not found:
            return None
        with background.blocking():
            is_relative = any(kind not in ("path", "folder") or not os.path.isabs(text) for kind, _, text in found)
            start = folder if is_relative and isinstance(folder := resource.get("folder"), str) else ""
            given = next((text for kind, _, text in found if kind == "folder" and "\0" not in text), "")
            inside, resolved = os.path.join(start, expand_home(given)), dict[str, str]()
            for kind, key, text in found:
                if kind in ("path", "folder"):
                    use, path = use_by(tool, key), _expanded(text)
                    paths = (os.path.join(each, path) for each in {"", start, inside})
                    if any(self.places.forbid(use, each, resolved) for each in paths):
                        return _USES_OUR_FILES
                elif refusal := self._check_text(kind, text, inside):
                    return refusal
        return None

    def _check_text(self, kind: Form, text: str, folder: str) -> Evaluation | None:
        from xybern.gate.self_protection import lines  # Most programs never need the parser.

        found = lines.effects(kind, text, self._environment, self.places.names)
        if any(map(lines.changes_the_rules, found.commands)):
            return _RUNS_OUR_COMMAND
        return _USES_OUR_FILES if lines.uses_a_place(found, folder, self.places) else None

    def _protect_home(self, home: str) -> None:
        """A home may be a folder that the program uses too, and then only our files in it are protected."""
        holds_program = os.path.join(os.path.realpath(os.curdir), "").startswith(
            os.path.join(os.path.realpath(home), "")
        )
        is_only_ours = "xybern" in os.path.basename(home).lower() and not holds_program
        if not holds_program:
            self.places.protect(home, Level.WHOLE if is_only_ours else Level.FOLDER)
        for name in () if is_only_ours else _IN_A_HOME:
            self.places.protect(os.path.join(home, name), Level.WHOLE)


def _expanded(path: str) -> str:
    return expand_home(os.path.expandvars(path.strip().removeprefix("file://").removeprefix("sqlite:///")))
