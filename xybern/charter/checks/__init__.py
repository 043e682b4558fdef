"""Each module holds one family of a condition's tests, and is imported when a Charter first uses it."""

from collections.abc import Callable, Collection
from datetime import UTC, tzinfo
from functools import cache
from importlib import import_module
from typing import Any

from msgspec import Struct

from xybern.charter.document import Node
from xybern.charter.logic import Truth, every, some
from xybern.charter.paths import Path
from xybern.charter.reader import Reader
from xybern.charter.readings import as_text
from xybern.model.request import Request

Check = Callable[..., Truth]  # A check takes one value, and a local check takes the request too.
Binder = Callable[[Request], Check]  # A test with a `ref` has a check for each request.

BUILDERS = {
    "is": "equality.equals",
    "in": "equality.equals",
    "has": "equality.has",
    "exists": "equality.exists",
    "like": "text.like",
    "contains": "text.contains",
    "matches": "text.matches",
    "longer_than": "text.longer_than",
    "gt": "numbers.compare",
    "ge": "numbers.compare",
    "lt": "numbers.compare",
    "le": "numbers.compare",
    "host": "network.host",
    "cidr": "network.cidr",
    "under": "local.under",
    "in_prompt": "local.in_prompt",
    "from": "origins.came_from",
    "from_text": "origins.came_from",
    "named": "named.named",
    "command": "shell.command",
    "runs_output_of": "shell.runs_output_of",
    "reads": "shell.files",
    "writes": "shell.files",
    "deletes": "shell.files",
    "sql": "sql.sql",
    "tables": "sql.tables",
    "detect": "detect.detect",
    "during": "times.during",
    "origin": "provenance.origin",
    "effect": "guessed.effect",
    "asked_for": "guessed.asked_for",
    "either": "either.either",
}
# These give a `Binder`, since they may read the request's time or its other values.
BINDERS = {"count": "lengths.count", "newer_than": "times.age", "older_than": "times.age"}
TESTS = (*BUILDERS, *BINDERS, "where", "judge", "zone")
# In a rule that restricts, these also test a value whole, since splitting it could hide what they look for.
SECOND_LOOKS = {
    "command": "shell.as_arguments",
    "runs_output_of": "shell.as_arguments",
    "detect": "detect.by_name",
    "longer_than": "text.long_as_typed",
}
WHOLE = frozenset({"exists", "has", "count"})  # These test a list itself, not its elements.
SLOW = frozenset(
    {"command", "runs_output_of", "sql", "tables", "either"}
)  # One value can take these a second to parse.
READ_CONVERSATION = frozenset({"in_prompt", "from", "from_text", "origin", "asked_for"})
_LOCAL = frozenset({"under", "named", "reads", "writes", "deletes", *READ_CONVERSATION})


def is_local(test: str, operand: Node) -> bool:
    """Say whether a test needs the file system or the prompt of the acting process."""
    if test == "either" and isinstance(operand.value, dict):
        return not _LOCAL.isdisjoint(operand.value)
    return test in _LOCAL


def refers(node: Node) -> bool:
    """Say whether there is a `{ref: PATH}` anywhere in an operand."""
    if isinstance(node.value, dict):
        return "ref" in node.value or any(map(refers, node.value.values()))
    return isinstance(node.value, list) and any(map(refers, node.value))


def needs_request(test: str, operand: Node) -> bool:
    if test == "either" and isinstance(operand.value, dict):
        return any(needs_request(*inner) for inner in operand.value.items())
    return test in BINDERS or refers(operand)


class Operand(Struct):
    """This is what was written after a test's name, and how it is to be read."""

    test: str
    node: Node
    reader: Reader
    strict: bool
    fold: Callable[[str], str]  # This makes texts that count as equal identical.
    follow: Callable[[str, Node], Path | None]  # This reads the path of a `ref`.
    beside: Collection[str] = ()  # These are all the tests under its path.
    zone: tzinfo = UTC  # Dates, and times that name no offset, are read in it.

    @property
    def what(self) -> str:
        return f"`{self.test}`"

    @property
    def across(self) -> Callable[[Any], Truth]:
        """Give the function that combines the answers for the parts of one value."""
        return every if self.strict else some

    def texts(self) -> list[str]:
        return self.reader.texts(self.node, self.what)

    def reject(self, text: str, advice: str) -> None:
        self.reader.fault(self.node, f"{self.what} cannot take `{text}`; {advice}")


@cache
def builder(name: str) -> Callable[[Operand], Callable[..., Any]]:
    family, function = name.split(".")
    return getattr(import_module(f"{__name__}.{family}"), function)  # type: ignore[no-any-return]


def on_text(check: Callable[[str], Truth]) -> Check:
    """Extend a check of text to any value: a number is its digits, and anything else is unknown."""
    return lambda value: None if (text := value if type(value) is str else as_text(value)) is None else check(text)
