"""The reader takes typed values from a document. It notes a fault and goes on, so one pass finds them all."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any, TypeVar

from xybern.charter.document import Fault, Node
from xybern.charter.readings import as_number
from xybern.util import text

Choice = TypeVar("Choice", bound=str)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdwSHDW])")  # `M` might mean months.
_CURLY_QUOTES = ("\u2018", "\u201c")
_ELSEWHERE = {  # This is what other policy languages call our words.
    "deny": "block",
    "ask": "escalate",
    "tool": "action",
    "if": "when",
    "effect": "then",
    "and": "all",
    "or": "any",
    "eq": "is",
    "equals": "is",
    "gte": "ge",
    "lte": "le",
    "regex": "matches",
    "domain": "host",
}


def closest(word: str, known: Collection[str]) -> str | None:
    word = _ELSEWHERE[word] if _ELSEWHERE.get(word) in known else word.lower()[:100]
    return text.closest(word, known)


def suggest(word: str, known: Collection[str], otherwise: str = "") -> str:
    near = closest(word, known)
    return f"did you mean `{near}`?" if near else otherwise or "use one of " + ", ".join(f"`{name}`" for name in known)


class Reader:
    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.detectors: dict[str, list[Any]] = {}  # These are the expressions that the Charter defines, by name.

    def fault(self, node: Node, message: str) -> None:
        self.faults.append((node.line, message))

    def wrong_kind(self, node: Node, what: str, wanted: str) -> None:
        value = node.value
        if isinstance(value, str):
            found = f"`{value[:60]}`"
        else:
            found = "empty" if not value else "a list" if isinstance(value, list) else "a mapping"
        self.fault(node, f"{what} is {found}; it should be {wanted}")

    def mapping(self, node: Node, what: str) -> dict[str, Node]:
        if isinstance(node.value, dict):
            return node.value
        self.wrong_kind(node, what, "a mapping, as in `key: value`")
        return {}

    def fields(self, node: Node, what: str, keys: Collection[str], required: Collection[str] = ()) -> dict[str, Node]:
        fields = self.mapping(node, what)
        misspelt = set()
        for key, child in fields.items():
            if key not in keys:
                misspelt.add(closest(key, keys))
                self.fault(child, f"{what} has no key `{key}`; {suggest(key, keys)}")
        for key in required:
            if key not in fields and key not in misspelt and isinstance(node.value, dict):
                self.fault(node, f"{what} needs `{key}`; add it")
        return fields

    def sequence(self, node: Node, what: str) -> list[Node]:
        if isinstance(node.value, list):
            return node.value
        self.wrong_kind(node, what, "a list, with `- ` before each entry")
        return []

    def text(self, node: Node, what: str) -> str:
        if isinstance(node.value, str) and node.value.strip():
            return node.value.strip()
        self.wrong_kind(node if node.value != "" else Node(node.line, None), what, "text")
        return ""

    def optional_text(self, fields: dict[str, Node], key: str) -> str | None:
        if key not in fields or (key == "reason" and not fields[key].value):  # Leaving it blank changes no verdict.
            return None
        return self.text(fields[key], f"`{key}`")

    def scalars(self, node: Node, what: str, *, may_be_empty: bool = False) -> list[Node]:
        """Read one value, or a list of them."""
        items = node.value if isinstance(node.value, list) else [node]
        if not items and not may_be_empty:
            self.fault(node, f"{what} is an empty list, which nothing matches; give it a value")
        for item in items:
            if not isinstance(item.value, str):
                self.wrong_kind(item, what, "a value or a list of values")
            elif item.bare and item.value.startswith(_CURLY_QUOTES):
                self.fault(item, f"the curly quotes of {item.value} would be part of the text; use straight ones")
        return [item for item in items if isinstance(item.value, str)]

    def texts(self, node: Node, what: str, *, may_be_empty: bool = False) -> list[str]:
        texts = [self.text(item, what) for item in self.scalars(node, what, may_be_empty=may_be_empty)]
        return [text for text in texts if text]

    def expressions(self, node: Node, what: str) -> list[Any]:
        """Give the expressions compiled by RE2, for bytes."""
        import re2

        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        compiled = []
        for item in self.scalars(node, what):
            if not item.value:
                self.fault(item, f"{what} is empty; give it an expression")
            try:
                compiled.append(re2.compile(str(item.value).encode(), options))
            except re2.error as error:
                problem = error.args[0].decode(errors="replace")
                advice = "it takes RE2, which has no look-around or back-references"
                self.fault(node, f"{what} cannot take `{item.value}`; {problem} ({advice})")
        return compiled

    def choice(self, node: Node, what: str, choices: tuple[Choice, ...]) -> Choice:
        typed = node.value.strip() if isinstance(node.value, str) else ""
        for choice in choices:
            if choice == typed.lower():
                return choice
        if typed:
            self.fault(node, f"{what} cannot be `{typed}`; {suggest(typed, choices)}")
        else:
            self.wrong_kind(node, what, "one of " + ", ".join(choices))
        return choices[0]

    def boolean(self, node: Node, what: str) -> bool:
        typed = node.value.strip().lower() if isinstance(node.value, str) else None
        if typed not in ("true", "false"):
            self.wrong_kind(node, what, "`true` or `false`")
        return typed == "true"

    def number(self, node: Node, what: str) -> Decimal:
        number = as_number(node.value)
        if number is None or abs(number.adjusted()) > 300:
            self.wrong_kind(node, what, "a number, with no unit or commas, such as 1500 or 0.25")
            return Decimal(1)
        return number

    def count(self, node: Node, what: str, least: int = 0) -> int:
        number = self.number(node, what)
        if number < least or number != int(number):
            self.wrong_kind(node, what, f"a whole number, {least} or more")
        return int(number)

    def duration(self, node: Node, what: str) -> float:
        match = _DURATION.fullmatch(node.value.strip()) if isinstance(node.value, str) else None
        if match is None or not float(match[1]):
            self.wrong_kind(node, what, "a length of time such as 30s, 5m, 1h or 1d")
            return 1.0
        return float(match[1]) * _SECONDS[match[2].lower()]
