"""A path is a key of a condition, and names some values of a request."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from xybern.charter.document import Node
from xybern.charter.moments import as_iso
from xybern.charter.reader import Reader, suggest
from xybern.charter.readings import UNKNOWN, elements, texts_and_numbers
from xybern.model.request import Request
from xybern.values.form import UNREADABLE, plain, unreadable

HISTORY_PATHS = ("chain.labels", "chain.did", "session.labels", "session.did")

MISSHAPEN = object()  # This is found where a path steps into something that has no fields.
_UNNAMED = unreadable("name")  # Such a server exists, and is unknown to every other test.

_FINDERS: dict[str, Callable[[Request], list[Any]]] = {
    "args": lambda request: [texts_and_numbers(request.arguments)],
    "targets": lambda request: [_guessed("targets", request)],
    "paths": lambda request: [_guessed("paths", request)],
    "tool": lambda request: [request.action],
    "server": lambda request: [] if request.server is None else [request.server or _UNNAMED],
    "on_behalf_of": lambda request: [plain(request.on_behalf_of)],
    "user": lambda request: [plain(request.user)],
    "time": lambda request: [as_iso(request.time)],
    "chain.depth": lambda request: [len(request.hops)],
}
_INSIDE_TEXTS = ("links", "emails")
_FLAT = frozenset({"args", "targets", "paths", *_INSIDE_TEXTS})  # Each finds one list, with no list in it.
_KNOWN = (*_FINDERS, *_INSIDE_TEXTS, "risk", "returned.TOOL", *HISTORY_PATHS, "any", "all")


class Path(Struct, frozen=True):
    name: str  # The name has no `?`.
    optional: bool
    steps: tuple[str, ...]  # These lead into the arguments.
    find: Callable[[Request], list[Any]]  # It finds one value, unless a step went through a list.

    @property
    def reads_arguments(self) -> bool:
        return bool(self.steps) or self.name in _FLAT

    @property
    def reads_attributes(self) -> bool:
        return self.name.startswith("user.")

    def elements(self, request: Request) -> list[Any]:
        """Give what is found, with lists opened. An optional path leaves out what is absent, null or empty."""
        found = self.find(request)
        if self.name in _FLAT:
            found = found[0]
        elif len(found) != 1 or (kind := type(found[0])) is list or (kind is str and "[" in found[0]):
            found = elements(found)
        return [value for value in found if not is_empty(value)] if self.optional and found else found


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def read_path(typed: str, node: Node, reader: Reader, risk_of: Callable[[str], str | None]) -> Path | None:
    name = typed.removesuffix("?")
    optional = name != typed
    root, *steps = name.split(".")
    if name == "risk":
        return Path(name, optional, (), lambda request: [risk_of(request.action)])
    if name in _FINDERS:
        return Path(name, optional, (), _FINDERS[name])
    if name in _INSIDE_TEXTS:
        return Path(name, optional, (), _inside_texts(name))
    if root in ("args", "user") and all(
        step and step == step.strip() and not set(step) & set("?*[]") for step in steps
    ):
        if root == "user":
            return Path(name, optional, (), _following(*steps, of_user=True))
        return Path(name, optional, tuple(steps), _following(*steps))

    if root in ("args", "user"):
        advice = f"write `{root}.a.b`, with `?` only at the end; a step into a list takes each element"
    elif steps:
        advice = suggest(name, (".".join(["args", *steps]), *_KNOWN))
    else:
        advice = suggest(name, _KNOWN, f"for an argument write `args.{typed}`")
    reader.fault(node, f"`{typed}` is not a path; {advice}")
    return None


def _guessed(kind: str, request: Request) -> list[Any]:
    from xybern.charter.guesses import targets

    found: list[Any] = getattr(targets, kind)(request.action, request.arguments)
    return found


def _inside_texts(kind: str) -> Callable[[Request], list[Any]]:
    from xybern.charter.parsers import links

    found_in = getattr(links, kind)

    def find(request: Request) -> list[Any]:
        text, unreadable = links.text_of(request.arguments)
        return [found_in(text) + unreadable]

    return find


def _following(first: str, *steps: str, of_user: bool = False) -> Callable[[Request], list[Any]]:
    def find(request: Request) -> list[Any]:
        found = [field_of(request.attributes if of_user else request.arguments, first)]
        for step in steps:
            found = [field_of(value, step) for value in elements(found)]
        return found

    return find


def field_of(value: Any, name: str) -> Any:
    if type(value) is dict:  # Some parts of shortened arguments may still be whole.
        return value.get(name, UNKNOWN if UNREADABLE in value else None)
    return None if is_empty(value) else MISSHAPEN
