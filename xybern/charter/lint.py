"""Warnings about a Charter that loads, but may not mean what its author does."""

from collections.abc import Mapping
from typing import Any

from xybern.charter.engine import Charter
from xybern.charter.globs import matcher
from xybern.model.names import action_key

Known = Mapping[str, Mapping[str, dict[str, Any] | None]]


def warnings(charter: Charter, known: Known) -> list[str]:
    tools = {action_key(tool) for tools in known.values() for tool in tools}
    return [
        f"{charter.origin}:{rule.line}: `{pattern}` names no known tool"
        for rule in charter.contents.rules
        for pattern in rule.actions
        if tools and not any(map(matcher(pattern), tools))
    ]
