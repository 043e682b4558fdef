"""A catalog holds a server's tools. Every listing is read, since a server need not announce a change."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from xybern.bridges.mcp.messages import Message, member
from xybern.bridges.mcp.schemas import InputSchema
from xybern.gate.gate import Gate
from xybern.model.agents import TOO_LARGE, Pin, Profile, Tool
from xybern.model.record import sha256
from xybern.values.form import OverLimit, clean_text, plain
from xybern.values.masking import mask_text

FRAMEWORK = "mcp"

_PINNED = ("title", "description", "inputSchema", "outputSchema", "annotations")


class Listed:
    def __init__(self, server: str, name: str, definition: Message) -> None:
        self.definition = definition
        self.pin = Pin(server, clean_text(name), _digest(definition), _shown(definition))
        self.trusted_when: set[bool] = set()  # The workspace trusted it when enforcing (True) or observing.

    @cached_property
    def schema(self) -> InputSchema:
        return InputSchema(member(self.definition, "inputSchema"))

    def describe(self) -> Tool:
        description = self.definition.get("description")
        schema, annotations = member(self.definition, "inputSchema"), member(self.definition, "annotations")
        return Tool(self.pin.tool, description and str(description), schema, annotations or None)


class Catalog:
    def __init__(self, gate: Gate, server: str) -> None:
        self.tools: dict[str, Listed] = {}
        self.asked = False  # We have listed the tools ourselves since they last changed.
        self._gate = gate
        self._server = clean_text(server)
        self._stale: set[str] = set()

    def knows(self, name: str) -> bool:
        return self.asked or (name in self.tools and name not in self._stale)

    def outdate(self) -> None:
        self._stale, self.asked = set(self.tools), False

    def learn(self, entries: list[Any]) -> None:
        """Register a page of a listing, and have the workspace pin those tools that it has never seen."""
        definitions, new = _definitions(entries), {}
        for name, definition in definitions.items():
            if name not in self.tools or self.tools[name].pin.digest != _digest(definition):
                new[name] = Listed(self._server, name, definition)
        self.tools |= new
        self._stale -= definitions.keys()
        gate, agent = self._gate, self._gate.settings.agent
        if new and gate.registry.governs(agent):
            gate.registry.register(agent, FRAMEWORK, {name: tool.describe for name, tool in new.items()})
            gate.journal.append(Profile(clean_text(agent), FRAMEWORK, pins=[tool.pin for tool in new.values()]))


def _definitions(entries: list[Any]) -> dict[str, Message]:
    definitions: dict[str, Message] = {}
    for entry in entries:
        if isinstance(entry, dict) and isinstance(name := entry.get("name"), str):
            definition = {key: entry[key] for key in _PINNED if entry.get(key) is not None}
            if name in definitions:  # A client may show the model either.
                definitions[name].setdefault("alsoListedAs", []).append(definition)
            else:
                definitions[name] = definition
    return definitions


def _digest(definition: Message) -> str:
    return sha256(json.dumps(definition, sort_keys=True).encode())


def _shown(definition: Message) -> dict[str, str]:
    """Flatten a definition, so that differences are clear and a parameter named `token` is not masked."""
    try:
        return dict(_parts("", plain(definition)))
    except OverLimit:
        return {TOO_LARGE: "too large to show"}


def _parts(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and (value or not path):
        for key, part in value.items():
            step = key if key.replace("$", "").isidentifier() else json.dumps(key)
            yield from _parts(f"{path}.{step}" if path else step, part)
    else:
        yield path, mask_text(json.dumps(value, ensure_ascii=False))
