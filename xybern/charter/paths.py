"""Paths: the keys of a condition, each naming some values of an action."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from xybern.charter.document import Node
from xybern.charter.reader import Reader, closest, suggest
from xybern.charter.readings import UNKNOWN, elements, is_unreadable, texts_and_numbers
from xybern.model.action import Action
from xybern.model.values import plain

HISTORY_PATHS = ("chain.labels", "chain.did", "session.labels", "session.did")

MISSHAPEN = object()  # found where a path steps into something that has no fields

_FINDERS: dict[str, Callable[[Action], list[Any]]] = {
    "args": lambda action: [texts_and_numbers(action.arguments)],
    "links": lambda action: _inside_texts("links", action),
    "emails": lambda action: _inside_texts("emails", action),
    "on_behalf_of": lambda action: [plain(action.on_behalf_of)],
    "user": lambda action: [plain(action.user)],
    "chain.depth": lambda action: [len(action.hops)],
}
_KNOWN = (*_FINDERS, "risk", *HISTORY_PATHS, "any", "all")


class Path(Struct, frozen=True):
    name: str  # without its `?`
    optional: bool
    steps: tuple[str, ...]  # into the arguments
    find: Callable[[Action], list[Any]]  # one value, unless a step went through a list

    @property
    def reads_arguments(self) -> bool:
        return bool(self.steps) or self.name in ("args", "links", "emails")

    def elements(self, action: Action) -> list[Any]:
        """What is found, with lists opened. An optional path leaves out what is absent, null or empty."""
        found = self.find(action)
        found = found[0] if self.name == "args" else elements(found)
        return [value for value in found if not is_empty(value)] if self.optional else found


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def read_path(typed: str, node: Node, reader: Reader, risk_of: Callable[[str], str | None]) -> Path | None:
    name = typed.removesuffix("?")
    optional = name != typed
    root, *steps = name.split(".")
    if name == "risk":
        return Path(name, optional, (), lambda action: [risk_of(action.name)])
    if name in _FINDERS:
        return Path(name, optional, (), _FINDERS[name])
    if root == "args" and all(step and step == step.strip() and not set(step) & set("?*[]") for step in steps):
        return Path(name, optional, tuple(steps), lambda action: _follow(action.arguments, steps))

    if root == "args":
        advice = "write `args.a.b`, with `?` only at the end; a step into a list takes each element"
    elif steps:
        advice = suggest(name, (".".join(["args", *steps]), *_KNOWN))
    else:
        advice = suggest(name, _KNOWN) if closest(name, _KNOWN) else f"for an argument write `args.{typed}`"
    reader.fault(node, f"`{typed}` is not a path; {advice}")
    return None


def _inside_texts(kind: str, action: Action) -> list[Any]:
    from xybern.charter.parsers import links

    text, unreadable = links.text_of(action.arguments)
    return [[*getattr(links, kind)(text), *unreadable]]


def _follow(arguments: dict[str, Any], steps: list[str]) -> list[Any]:
    found = [arguments]
    for step in steps:
        found = [_field(value, step) for value in elements(found)]
    return found


def _field(value: Any, name: str) -> Any:
    if is_unreadable(value):
        return value.get(name, UNKNOWN)  # of arguments that were cut short, some may still be whole
    if type(value) is dict:
        return value.get(name)
    return None if is_empty(value) else MISSHAPEN
