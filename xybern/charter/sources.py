"""A Charter and the files that it includes travel as one text, so that a workspace never has to read a file.

Each included file follows a line of its own, as in `--- # included: base.yaml`.
"""

import os
import posixpath
import re
from collections.abc import Iterator

from xybern.charter import document
from xybern.charter.document import Node
from xybern.charter.reader import Reader
from xybern.exceptions import CharterError

_HEADING = "--- # included: "
_PARTS = re.compile(rf"^{_HEADING}(.+)$", re.MULTILINE)
_MAX_FILES = 100


class IncludedLine(int):
    """As a number this is a line of the whole text. In words it is a line of the file that it came from."""

    file: str
    number: int

    def __format__(self, _: str) -> str:
        return f"{self.number} of {self.file}"


def file_of(line: int) -> str | None:
    return line.file if isinstance(line, IncludedLine) else None


def place(origin: str, line: int) -> str:
    """Say where a person can edit this line: in its own file if there is one, and else in the whole text."""
    if isinstance(line, IncludedLine) and os.path.isfile(origin) and os.path.isfile(_beside(origin, line.file)):
        return f"{_beside(origin, line.file)}:{line.number}"
    return f"{origin}:{int(line)}"


def included_files(text: str, origin: str) -> list[str]:
    return [_beside(origin, name) for name in _PARTS.findall(text)]


def own_part(text: str) -> str:
    """Give the text of the Charter's own file, without those that it includes."""
    return next(_split(text))[1]


def read(path: str) -> str:
    """Give the file's text, followed by that of each file that it includes and does not yet hold."""
    text = _read_file(path, f"{path}: cannot be read", "check the path, or write one with `xybern charter init`")
    if "include" not in text:
        return text
    parts = dict(_split(text))
    own_name, names = os.path.basename(path), list(parts)
    for name in names:  # The list grows as more are found.
        try:
            root = document.parse(parts[name], [])
        except document.Unparsable:
            continue  # Loading reports it.
        for wanted, line in _includes(name, root, Reader()):
            if wanted not in parts and wanted != own_name and len(parts) <= _MAX_FILES:
                problem = f"{_beside(path, name) if name else path}:{line}: {wanted} cannot be read"
                parts[wanted] = _read_file(_beside(path, wanted), problem, "its path starts from this file's folder")
                text = text.removesuffix("\n") + f"\n{_HEADING}{wanted}\n{parts[wanted]}"
                names.append(wanted)
    return text


def documents(text: str, reader: Reader) -> list[Node]:
    """Parse the Charter's own document, and then each that it includes."""
    roots: dict[str, Node] = {}
    lines_above = 0
    for name, part in _split(text):
        if name in roots:
            raise document.Unparsable(lines_above + 1, f"{name} is in this text twice; remove one copy")
        roots[name] = _parse_included(name, part, lines_above, reader) if name else document.parse(part, reader.faults)
        lines_above += part.count("\n")
    wanted = {name: line for parent, root in roots.items() for name, line in _includes(parent, root, reader)}
    for name in wanted.keys() - roots.keys():
        advice = f"load this Charter from a file, which includes at most {_MAX_FILES} others and not itself"
        reader.faults.append((wanted[name], f"{name} is not part of this text; {advice}"))
    for name in roots.keys() - wanted.keys() - {""}:
        reader.fault(roots[name], f"nothing includes {name}; add it to `include`, or remove its part of this text")
    return list(roots.values())


def _split(text: str) -> Iterator[tuple[str, str]]:
    """The Charter's own part has no name. Each other begins with the line break that ends its heading."""
    pieces = iter(["", *_PARTS.split(text)])
    return zip(pieces, pieces, strict=True)


def _parse_included(name: str, part: str, lines_above: int, reader: Reader) -> Node:
    def moved(line: int) -> IncludedLine:
        placed = IncludedLine(lines_above + line + 1)
        placed.file, placed.number = name, line
        return placed

    faults: list[document.Fault] = []
    try:
        root = document.parse(part.removeprefix("\n"), faults)
    except document.Unparsable as error:
        raise document.Unparsable(moved(error.args[0]), error.args[1]) from None
    reader.faults += [(moved(line), message) for line, message in faults]
    nodes = [root]
    for node in nodes:
        if not isinstance(node.line, IncludedLine):  # An alias shares its nodes.
            node.line = moved(node.line)
            nodes += node.value.values() if isinstance(node.value, dict) else _items(node)
    return root


def _items(node: Node) -> list[Node]:
    return node.value if isinstance(node.value, list) else []


def _includes(parent: str, root: Node, reader: Reader) -> Iterator[tuple[str, int]]:
    """Give each file's path from the first file's folder, with the line that names it."""
    node = root.value.get("include") if isinstance(root.value, dict) else None
    for typed in reader.texts(node, "`include`", may_be_empty=True) if node and node.value is not None else ():
        assert node is not None
        if typed.isprintable():
            yield posixpath.normpath(posixpath.join(posixpath.dirname(parent), typed)), node.line
        else:
            reader.wrong_kind(node, "`include`", "a path on one line")


def _beside(origin: str, name: str) -> str:
    return os.path.join(os.path.dirname(origin), name)


def _read_file(path: str, problem: str, advice: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise CharterError(f"{problem} ({error.strerror}); {advice}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CharterError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from error
