"""Writing YAML that reads well, and in which names and values from models stay text."""

import re
import textwrap
from decimal import Decimal
from typing import Any

from xybern.util.text import visible

WIDTH = 110

_BARE = re.compile(r"(?!(?:true|false|null|yes|no|on|off|y|n)$)[a-z_/][\w.@/-]*(?: [a-z][\w-]*)*|\dh", re.I | re.ASCII)
_SHORTEST_SHARED = 70  # characters of a value that is worth a YAML anchor


class Shared(dict[str, Any]):
    """A mapping that is written out once under this name, and referred to wherever it comes again."""

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.name = name


class DraftWriter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._anchors: dict[str, tuple[str, int, int]] = {}  # by what they hold: the name, and where it belongs
        self._names: set[str] = set()

    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def name(self, *parts: str) -> str:
        """A plain name, made of these parts, that the page has not used yet."""
        stem = re.sub(r"[^a-z0-9]+", "-", " ".join(parts).lower()).strip("-")[:60] or "unnamed"
        name, number = stem, 1
        while name in self._names:
            number += 1
            name = f"{stem}-{number}"
        self._names.add(name)
        return name

    def blank(self) -> None:
        if self.lines[-1] and not self.lines[-1].endswith(":"):
            self.lines.append("")

    def comment(self, text: str, indent: int = 0) -> None:
        lead = " " * indent + "# "
        self.lines += textwrap.wrap(
            visible(text), WIDTH, initial_indent=lead, subsequent_indent=lead, break_on_hyphens=False
        )

    def entry(self, fields: dict[str, Any], *, brief: bool = False) -> None:
        """One item of a section's list. A brief one takes a single line if it fits."""
        if brief and len(line := f"  - {flow(fields)}") <= WIDTH + 10:
            self.lines.append(line)
            return
        first = len(self.lines)
        for key, value in fields.items():
            self._field(key, value, 4)
        self.lines[first] = "  - " + self.lines[first][4:]

    def _field(self, key: str, value: Any, indent: int) -> None:
        name = key if _BARE.fullmatch(key.removesuffix("?")) else flow(key)
        lead, written = f"{' ' * indent}{name}:", flow(value)
        if isinstance(value, Shared) and len(written) >= _SHORTEST_SHARED:
            if written in self._anchors:
                self.lines.append(f"{lead} *{self._anchored(written)}")
                return
            self._anchors[written] = (value.name, len(self.lines), len(lead))
        if isinstance(value, dict) and (key in ("when", "unless") or len(lead + written) >= WIDTH):
            self.lines.append(lead)
            for inner, item in value.items():
                self._field(inner, item, indent + 2)
        elif isinstance(value, list) and len(lead + written) >= WIDTH:
            self.lines.append(f"{lead} [")
            self._wrap([f"{flow(item)}," for item in value], indent + 2)
            self.lines[-1] = self.lines[-1][:-1] + "]"
        else:
            self.lines.append(f"{lead} {written}")

    def _anchored(self, written: str) -> str:
        """Names the first use, now that there is a second."""
        name, line, column = self._anchors[written]
        if column:
            name = self.name(name)
            self.lines[line] = f"{self.lines[line][:column]} &{name}{self.lines[line][column:]}"
            self._anchors[written] = (name, line, 0)
        return name

    def _wrap(self, items: list[str], indent: int) -> None:
        self.lines.append(" " * indent + items[0])
        for item in items[1:]:
            if len(self.lines[-1] + item) < WIDTH:
                self.lines[-1] += f" {item}"
            else:
                self.lines.append(" " * indent + item)


def flow(value: Any) -> str:
    """On one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return f"{Decimal(value) + 0:f}"
    return value if _BARE.fullmatch(value) else '"' + visible(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
