"""Bringing a Charter up to date with a new draft, without touching what people wrote in it.

A draft ends with a fingerprint of each entry and comment that was drafted. What still has its fingerprint is replaced.
Anything else is a person's: it stays as it is, and so does the absence of an entry that they deleted.
"""

import base64
import hashlib
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from xybern.charter import Charter, document, sources
from xybern.charter.document import Node
from xybern.exceptions import CharterError
from xybern.learning.writing import WIDTH, flow

# An entry is known by these fields, however the rest of it is edited.
_KEYS = {"rules": ("id",), "budgets": ("agent", "action", "sum"), "handoffs": ("to",), "tests": ()}
_NOTE = "# By these fingerprints, `xybern charter learn --update` tells what was drafted from what you wrote."
_MARK = "#= "
_PLAIN = re.compile(r"[\w./+-]+")
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _Item(NamedTuple):
    section: str
    node: Node
    lines: range  # These count from 0, and leave out the comments above it.
    key: str
    fingerprint: str


class _CharterText:
    """A Charter's text, and where its entries are in it."""

    def __init__(self, text: str) -> None:
        root = document.parse(text, [])
        assert isinstance(root.value, dict)
        self.fields = root.value
        self.lines = text.removesuffix("\n").split("\n")
        self.recorded = {word for line in self.lines if line.startswith(_MARK) for word in line.split()[1:]}
        self.entries = [entry for section in _KEYS for entry in self._entries(section)]

    def is_editable(self) -> bool:
        """Say whether each section, and each entry of a list, has lines of its own."""
        starts = [entry.lines.start for entry in self.entries]
        lists = [self.lines[node.line - 1] for name, node in self.fields.items() if name in _KEYS]
        are_blocks = all(re.fullmatch(r"\w+:\s*(?:#.*)?", line) for line in lists)
        are_apart = all(self.lines[node.line - 1].startswith(name) for name, node in self.fields.items())
        return are_blocks and are_apart and all(self.lines[start].lstrip().startswith("- ") for start in starts)

    def end_of(self, section: str) -> int:
        return self._end(self.fields[section].line - 1, len(self.lines), [node.line for node in self.fields.values()])

    def text_of(self, entry: _Item) -> str:
        return "\n".join(self.lines[entry.lines.start : entry.lines.stop])

    def _entries(self, section: str) -> Iterator[_Item]:
        nodes = self.fields[section].value if section in self.fields else None
        for node in nodes if isinstance(nodes, list) else ():
            assert isinstance(nodes, list)
            lines = range(node.line - 1, self._end(node.line - 1, self.end_of(section), [each.line for each in nodes]))
            fields = node.value if isinstance(node.value, dict) else {}
            names = [_inline(fields[name]) for name in _KEYS[section] if name in fields]
            key = _digest(section, *names) if names else ""
            yield _Item(section, node, lines, key, key + _digest(_inline(node), *self.lines[lines.start : lines.stop]))

    def _end(self, start: int, limit: int, others: list[int]) -> int:
        end = min([limit, *(line - 1 for line in others if line - 1 > start)])
        while end > start + 1 and not _has_content(self.lines[end - 1]):
            end -= 1
        return end


def with_fingerprints(draft: str) -> str:
    page = _CharterText(draft)
    return _sealed(page.lines, _fingerprints(page))


def updated(text: str, draft: str, origin: str) -> str:
    """Give the Charter's own file, with its drafted parts replaced by those of the draft."""
    own = sources.own_part(text)
    old, new = _CharterText(own), _CharterText(draft)
    if not old.is_editable():
        old = _CharterText(_in_blocks(old))
    stale = [entry for entry in old.entries if entry.fingerprint in old.recorded]
    kept = [entry for entry in old.entries if entry.fingerprint not in old.recorded]
    drafted_keys = {entry.key for entry in stale}
    overruled = {word for word in old.recorded if len(word) > 5 and word[:5] not in drafted_keys}
    taken = {word[:5] for word in overruled} | {entry.key for entry in kept if entry.key}

    lines = [[] if _is_drafted(line, old) else [line] for line in old.lines]
    for entry in stale:
        lines[entry.lines.start : entry.lines.stop] = [[] for _ in entry.lines]
    for at, line in enumerate(old.lines[:-1]):
        if not line.strip() and not lines[at + 1] and old.lines[at + 1].startswith(" "):
            lines[at] = []
    for entry in kept:
        if stale and _aliases(old.text_of(entry)):  # What it refers to may be about to go.
            margin = " " * _indent(old.lines[entry.lines.start])
            comments = [[line] * (not _has_content(line)) for line in old.lines[entry.lines.start : entry.lines.stop]]
            lines[entry.lines.start : entry.lines.stop] = [[f"{margin}- {_inline(entry.node)}"], *comments[1:]]
    lines.append([])
    for section in filter(new.fields.__contains__, _KEYS):
        indent = next((_indent(old.lines[entry.lines.start]) for entry in old.entries if entry.section == section), 2)
        added = list(_additions(new, section, taken, indent))
        if section in old.fields:
            lines[old.end_of(section) - 1] += added
        elif added:
            lines[-1] += ["", f"{section}:", *added]
    heading = new.lines[: new.fields["charter"].line - 1]
    merged = _sealed([*heading, *(line for group in lines for line in group)], _fingerprints(new) | overruled)
    Charter.parse(merged + text.removeprefix(own), f"{origin}, as updated,")
    _require_kept(old, kept, merged, origin)
    return merged


def _additions(new: _CharterText, section: str, taken: set[str], indent: int) -> Iterator[str]:
    """Give the lines of the draft's entries and their comments, but for those that a person has taken over."""
    start, anchors = new.fields[section].line, set[str]()
    for entry in new.entries:
        if entry.section != section:
            continue
        lines, text, start = new.lines[start : entry.lines.start], new.text_of(entry), entry.lines.stop
        if entry.key in taken:
            pass
        elif _aliases(text) <= anchors:
            anchors |= _tokens(text, yaml.AnchorToken)
            lines += text.split("\n")
        else:
            lines.append(f"  - {_inline(entry.node)}")
        yield from (line and " " * indent + line[2:] for line in lines)


def _require_kept(old: _CharterText, kept: list[_Item], merged: str, origin: str) -> None:
    new = _CharterText(merged)
    entries = {(entry.section, _inline(entry.node)) for entry in new.entries}
    others = all(_inline(node) == _inline(new.fields[name]) for name, node in old.fields.items() if name not in _KEYS)
    if not others or any((entry.section, _inline(entry.node)) not in entries for entry in kept):
        raise CharterError(f"{origin}: cannot be updated without changing what you wrote; merge a new draft by hand")


def _is_drafted(line: str, page: _CharterText) -> bool:
    is_comment = line.lstrip().startswith("#")
    return line == _NOTE or line.startswith(_MARK) or (is_comment and _digest(line.strip()) in page.recorded)


def _fingerprints(page: _CharterText) -> set[str]:
    comments = [line.strip() for line in page.lines if line.lstrip().startswith("#") and not line.startswith(_MARK)]
    inside = [comment for comment in comments if comment != _NOTE]
    return {*map(_digest, inside), *(entry.fingerprint for entry in page.entries)}


def _sealed(lines: list[str], fingerprints: set[str]) -> str:
    record = textwrap.wrap(" ".join(sorted(fingerprints)), WIDTH, initial_indent=_MARK, subsequent_indent=_MARK)
    body = re.sub(r"(?m)^(?:[ \t]*\n){2,}(?= {0,2}[-#]|\w)", "\n", "\n".join(lines).rstrip())
    return "\n".join([body, "", _NOTE, *record, ""])


def _in_blocks(page: _CharterText) -> str:
    """Write a Charter out again with each entry on a line. Its comments go to the top."""
    lines = [line.strip() for line in page.lines if line.lstrip().startswith("#")]
    for name, node in page.fields.items():
        if name in _KEYS and isinstance(node.value, list):
            lines += [f"{name}:", *(f"  - {_inline(entry)}" for entry in node.value)]
        else:
            lines.append(f"{name}: {_inline(node)}")
    return "\n".join(lines)


def _inline(node: Node) -> str:
    value = node.value
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if value is None:
        return "null"
    return value if node.bare and _PLAIN.fullmatch(value) and value != "-" else flow(value)


def _aliases(text: str) -> set[str]:
    """Give those whose anchors are elsewhere."""
    return _tokens(text, yaml.AliasToken) - _tokens(text, yaml.AnchorToken)


def _tokens(text: str, kind: type[yaml.AliasToken] | type[yaml.AnchorToken]) -> set[str]:
    return {token.value for token in yaml.scan(text, _Parser) if isinstance(token, kind)}


def _has_content(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _digest(*parts: str) -> str:
    return base64.b64encode(hashlib.sha256("\n".join(parts).encode()).digest()).decode()[:5]
