"""This package turns a coding agent's own permission file into a Charter.

permissions  is the form that every host's rules are read into.
claude_code, codex, gemini, opencode  each read one host's notation.
conditions   says a permission in the Charter's tests.
drafting     writes the Charter, with its tests and what was left out.
"""

import json
import re
import tomllib

from xybern.exceptions import CharterError
from xybern.learning.importing import claude_code, codex, gemini, opencode
from xybern.learning.importing.drafting import Imported, draft
from xybern.learning.importing.permissions import Policy

_NOT_JSON = r'("(?:[^"\\]|\\.)*+")|//[^\n]*|/\*.*?\*/'


def imported(text: str, name: str) -> Imported:
    """`name` is the file's, which tells its format where the text does not."""
    try:
        return draft(_read(text, name), name)
    except (ValueError, SyntaxError, RecursionError) as error:  # msgspec's, tomllib's and json's are ValueErrors.
        raise CharterError(f"{name} cannot be imported: {error}") from error


def _read(text: str, name: str) -> Policy:
    if not name.endswith((".json", ".jsonc", ".toml")) and re.search(r"^prefix_rule\s*\(", text, re.MULTILINE):
        return codex.read(text)
    if name.endswith(".toml") or re.search(r"^\s*\[\[rule]]", text, re.MULTILINE):
        settings = tomllib.loads(text)
        if "rule" in settings:
            return gemini.read_policy(settings)
    else:
        plain = re.sub(_NOT_JSON, lambda found: found[1] or "", text, flags=re.DOTALL)
        settings = json.loads(re.sub(r'("(?:[^"\\]|\\.)*+")|,(?=\s*[]}])', lambda found: found[1] or "", plain))
        keys = set(settings) if isinstance(settings, dict) else set()
        if "permissions" in keys and isinstance(settings["permissions"], dict):
            return claude_code.read(settings)
        if "permission" in keys or "opencode" in name:
            return opencode.read(settings)
        if keys & {"tools", "coreTools", "excludeTools", "allowedTools"}:
            return gemini.read_settings(settings)
    raise ValueError(
        "it holds no permissions. Give Claude Code's settings.json, a .rules file of Codex, "
        "a policy or settings.json of Gemini CLI, or opencode.json"
    )
