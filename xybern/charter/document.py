"""This module reads YAML as a tree that remembers its lines and keeps every value as it was typed."""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Struct

Fault = tuple[int, str]  # This is a line, and what is wrong there.

_MAX_DEPTH = 100
_MAX_REPEATED = 500_000  # Aliases may add this many values in all.
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_ESCAPES = re.compile(r"\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})|\\.", re.IGNORECASE)
_QUOTING = "a glob that starts with `*` needs quotes, and so does a path that ends in `?` inside `{}`"
_SIGNS = {  # These are signs in a line with a syntax error, each with the likely cause.
    "```": "remove the Markdown fence",
    "\xa0": "replace the non-breaking space with a plain one",
    "*": _QUOTING,
    "?": _QUOTING,
    " // ": "a comment starts with `#`",
    "\t": "indent with spaces, not tabs",
}


class Node(Struct, gc=False):
    line: int
    value: "str | list[Node] | dict[str, Node] | None"
    bare: bool = False  # It was typed without quotes, so it may be a number or a boolean.

    @property
    def boolean(self) -> bool | None:
        return {"true": True, "false": False}.get(str(self.value).lower()) if self.bare else None

    @property
    def is_number(self) -> bool:
        return self.bare and _NUMBER.fullmatch(str(self.value)) is not None


class Unparsable(Exception):
    """Nothing can be read past this fault. The arguments are a `Fault`."""


def parse(text: str, faults: list[Fault]) -> Node:
    if text.lstrip("\ufeff \t\r\n").startswith("{"):  # JSON spells an emoji as two escapes, which YAML does not take.
        text = _ESCAPES.sub(lambda escape: _joined_pair(*escape.groups()) if escape[1] else escape[0], text)
    try:
        documents = _Builder(faults).build(_Parser(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if opened := _unclosed_quote(text, line):
            raise Unparsable(opened, "this is not valid YAML; a quote on this line is not closed") from None
        raise Unparsable(line, _syntax_fault(error, text, line)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(error.character)))) + 1
        raise Unparsable(line, f"YAML does not allow the character U+{error.character:04X}; remove it") from None
    except UnicodeError:
        raise Unparsable(1, "this is not valid Unicode; save it as UTF-8") from None
    documents = [document for document in documents if document.value is not None]
    if not documents:
        raise Unparsable(1, "the Charter is empty; `xybern charter init` writes one to start from")
    if len(documents) > 1:
        faults.append((documents[1].line, "a second YAML document starts here; remove the `---` above it"))
    return documents[0]


def _joined_pair(high: str, low: str) -> str:
    return bytes.fromhex(high + low).decode("utf-16-be")


def _unclosed_quote(text: str, line: int) -> int | None:
    """Give the line of a quote that runs on to the fault, which is at a later quote or at the end."""
    try:
        for token in yaml.scan(text, _Parser):
            start, end = token.start_mark, token.end_mark
            if start and end and getattr(token, "style", None) in ("'", '"') and start.line < end.line == line - 1:
                return start.line + 1
    except yaml.MarkedYAMLError as error:
        if error.context_mark and "quoted scalar" in str(error.context) and "unexpected" in str(error.problem):
            return error.context_mark.line + 1
    except yaml.YAMLError:
        pass
    return None


def _syntax_fault(error: yaml.MarkedYAMLError, text: str, line: int) -> str:
    source = "".join(text.split("\n")[max(0, line - 2) : line])  # The parser often stops a line late.
    advice = next(
        (advice for sign, advice in _SIGNS.items() if sign in source), "check indentation, brackets and quotes"
    )
    opened = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return f"this is not valid YAML ({error.problem}{opened}); {advice}"


class _Builder:
    """This builds from the parser's events, which is several times quicker than PyYAML's own nodes."""

    def __init__(self, faults: list[Fault]) -> None:
        self._faults = faults
        self._anchors: dict[str, Node] = {}
        self._repeated = 0

    def build(self, parser: Any) -> list[Node]:
        scalar, mapping_end, sequence_end = yaml.ScalarEvent, yaml.MappingEndEvent, yaml.SequenceEndEvent
        items: list[Node] = []
        parents: list[tuple[Any, list[Node]]] = []
        for event in iter(parser.get_event, None):
            kind = type(event)
            if kind is scalar:
                bare = not event.style and event.tag is None
                node = Node(event.start_mark.line + 1, None if bare and event.value in _NULLS else event.value, bare)
            elif kind is mapping_end or kind is sequence_end:
                value = self._mapping(items) if kind is mapping_end else items
                event, items = parents.pop()
                node = Node(event.start_mark.line + 1, value)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                parents.append((event, items))
                items = []
                _check_depth(len(parents), event.start_mark.line + 1)
                continue
            else:
                if kind is yaml.AliasEvent:
                    items.append(self._repeat(event.anchor, event.start_mark.line + 1, len(parents)))
                continue
            if event.anchor:
                self._anchors[event.anchor] = node
            if event.tag and event.tag != "tag:yaml.org,2002:str":
                self._faults.append((node.line, f"`{event.tag}` is a YAML tag; put quotes round a text with `!`"))
            items.append(node)
        return items

    def _mapping(self, items: list[Node]) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        pairs = iter(items)
        for key in pairs:
            name, node = key.value, next(pairs)
            if type(name) is not str:
                self._faults.append((key.line, "a key must be text; put quotes round it"))
            elif name in entries:
                self._faults.append((key.line, f"`{name}` is repeated from line {entries[name].line}; join the two"))
            else:
                node.line = key.line
                entries[name] = node
        return self._merged(entries) if "<<" in entries else entries

    def _merged(self, entries: dict[str, Node]) -> dict[str, Node]:
        merge = entries.pop("<<")
        for source in merge.value if isinstance(merge.value, list) else [merge]:
            if isinstance(source.value, dict):
                entries = source.value | entries
            else:
                self._faults.append((merge.line, "`<<` merges mappings; give it an alias of one"))
        return entries

    def _repeat(self, anchor: str, line: int, depth: int) -> Node:
        node = self._anchors.get(anchor)
        if node is None:
            raise Unparsable(line, f"`*{anchor}` is an alias of nothing above it; {_QUOTING}")
        for size, below in _sizes(node, depth):
            _check_depth(below, line)
            self._repeated += size
            if self._repeated > _MAX_REPEATED:
                raise Unparsable(line, f"aliases repeat more than {_MAX_REPEATED:,} values; use fewer, or globs")
        return Node(line, node.value, node.bare)


def _sizes(root: Node, depth: int) -> Iterator[tuple[int, int]]:
    """Measure the weight and depth of everything in a tree. Long text weighs more."""
    waiting = [(root, depth)]
    while waiting:
        node, depth = waiting.pop()
        value = node.value
        if isinstance(value, dict | list):
            waiting += [(child, depth + 1) for child in (value.values() if isinstance(value, dict) else value)]
        text = "".join(value) if isinstance(value, dict) else value if isinstance(value, str) else ""
        yield 1 + len(text) // 64, depth


def _check_depth(depth: int, line: int) -> None:
    if depth > _MAX_DEPTH:
        raise Unparsable(line, f"this is nested more than {_MAX_DEPTH} levels deep; flatten it")
