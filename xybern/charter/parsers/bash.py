"""The simple commands of a shell line.

tree-sitter's grammar is made for editors, and in places reads a line otherwise than a shell does. So its tree is
checked as it is walked, and a line with anything unaccounted for is marked incomplete.
"""

import re
import time
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from itertools import pairwise

from msgspec import Struct, field
from tree_sitter import Language, Node, Parser

Word = str | None  # None when the shell computes it


def _grammar() -> Language:
    """From its extension module alone. The package round it imports what takes a tenth of a whole hook's time."""
    package = find_spec("tree_sitter_bash")
    binding = package and PathFinder.find_spec("tree_sitter_bash._binding", package.submodule_search_locations)
    if binding is None:
        raise ImportError("tree-sitter-bash is missing or damaged; install it again")
    return Language(module_from_spec(binding).language())


_BASH = _grammar()
_ASCII = bytes(range(128)) + b"%" * 128  # the grammar's scanner takes some other characters for spaces or digits
_CHUNK = 512
_MAX_HEREDOCS = 50
_MAX_OPERATORS = 20_000  # each can cost the parser kilobytes

_BLANKS = re.compile(rb"(?:[ \t\n]|\\\n)*+")
_BETWEEN_WORDS = re.compile(rb"(?:[ \t]|\\\n)*+")
_SPLIT_WORD = re.compile(rb"[^\s;]\\\n(?![ \t])")
_RUNS_CODE = re.compile(rb"`|\$[(\[]|[<>]\(|\$\{[\s|]")
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_ONE_WORD = re.compile(rb"""[\s;&|<>()'"\\]""")
_EXPANDS = re.compile(rb"[*?$]|\[.|^[^{]*+\{.*(?:,|\.\.)|^=.", re.DOTALL)
_DELIMITER = re.compile(rb"""\\?([\w.-]++)|'([\w .-]++)'|"([\w .-]++)\"""")
_HARMLESS_VARIABLE = re.compile(rb"(?!\w*_proxy|path$|npm_)[a-z_][a-z0-9_]*+")
_PLAIN_EXPANSION = re.compile(rb"\$\{#?\w++(?:\[[@*0-9]++\])?(?:\}|:?[-+?]|[#%/^,])")
_NAMED_BY_KEYWORD = frozenset({"declaration_command", "unset_command", "test_command"})
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_QUOTED = frozenset({"raw_string", "string_content", "ansi_c_string"})
_ARITHMETIC = frozenset({"$((", "((", "$["})


class Line(Struct):
    commands: list[list[Word]] = field(default_factory=list)
    incomplete: bool = False  # it may run commands that are not listed
    altered: bool = False  # it writes a file or sets a variable, so a command may do more than its name says


def read_line(text: str, deadline: float) -> Line:
    """`deadline` is in this thread's CPU time: recovering from syntax errors can take the parser minutes."""
    source = text.encode()
    operators = len(source) - len(source.translate(None, b"|&;({[<>`$"))
    if b"\0" in source or operators > _MAX_OPERATORS or source.count(b"<<") > _MAX_HEREDOCS:
        return Line(incomplete=True)
    ascii_only = source.translate(_ASCII)

    def chunk(offset: int, _point: object) -> bytes:
        return ascii_only[offset : offset + _CHUNK] if time.thread_time() < deadline else b""

    return _Walk(source, deadline).line(Parser(_BASH).parse(chunk).root_node)


class _Walk:
    def __init__(self, source: bytes, deadline: float) -> None:
        self._source = source
        self._deadline = deadline
        self._line = Line(incomplete=_SPLIT_WORD.search(source) is not None)
        self._covered = 0  # how far the source is accounted for
        self._ending_at: dict[int, list[Word]] = {}  # the words of each command, by where it ends so far

    def line(self, root: Node) -> Line:
        self._require(not root.has_error)
        waiting = [(root, "")]
        while waiting and time.thread_time() < self._deadline:
            node, within = waiting.pop()
            kind, children = node.type, node.children
            self._visit(node, kind, children)
            if kind == "heredoc_body":
                self._require(_BLANKS.fullmatch(self._source, self._covered, node.start_byte))
                self._covered = node.end_byte
                children = [child for child in children if child.type != "heredoc_content"]
            elif not children:
                self._token(node, kind, within)
            if kind not in ("string", "concatenation"):
                within = kind
            for child in reversed(children):
                waiting.append((child, within))
        self._require(time.thread_time() < self._deadline and _BLANKS.fullmatch(self._source, self._covered))
        return self._line

    def _require(self, expected: object) -> None:
        if not expected:
            self._line.incomplete = True

    def _text(self, node: Node) -> bytes:
        return self._source[node.start_byte : node.end_byte]

    def _visit(self, node: Node, kind: str, children: list[Node]) -> None:
        if kind == "command":
            self._command(node, children)
        elif kind in _NAMED_BY_KEYWORD:
            self._line.commands.append([children[0].type, *map(self._word, children[1:])])
            self._line.altered |= kind != "test_command" or b"$" in self._text(node)
        elif kind in ("concatenation", "simple_expansion"):
            self._require(all(left.end_byte == right.start_byte for left, right in pairwise(children)))
        elif kind == "file_redirect":
            self._redirect(node, children)
        elif kind == "heredoc_redirect":
            self._heredoc(node, children)
        elif kind == "command_substitution" and children[0].type != "$(":
            inner = self._text(node).lstrip(b" $")[1:-1]
            self._require(b"`" not in inner and b"\\" not in inner)
        elif kind in ("variable_assignment", "for_statement"):
            name = node.child_by_field_name("name" if kind == "variable_assignment" else "variable")
            self._line.altered |= not (name and _HARMLESS_VARIABLE.fullmatch(self._text(name)))
        elif kind == "expansion":  # the other forms assign, or evaluate a variable as code
            self._line.altered |= not _PLAIN_EXPANSION.match(self._source, self._source.find(b"$", node.start_byte))
        elif children and not _ARITHMETIC.isdisjoint([child.type for child in children[:2]]):
            self._line.altered |= re.search(rb"[A-Za-z_]", self._text(node)) is not None

    def _token(self, node: Node, kind: str, within: str) -> None:
        start, end = node.byte_range
        text = self._source[start:end]
        if end <= self._covered:  # inside a here-document
            self._require(not node.is_named or not _RUNS_CODE.search(text))
            return
        self._require(_BLANKS.fullmatch(self._source, self._covered, start))
        self._covered = end
        if kind == "comment":
            self._require(self._source[max(0, start - 1) : start] in b" \t\n;" or not start)
        elif kind in _QUOTED and within in ("command", "herestring_redirect"):  # elsewhere bash may evaluate it
            bare = _ESCAPE.sub(b"", text)
            self._require(kind != "string_content" or not re.search(rb'`|\$[(\[]|"', bare))
            self._require(kind != "ansi_c_string" or bare.count(b"'") == 2)
        elif node.is_named and kind not in ("heredoc_start", "heredoc_end"):
            self._require(not _RUNS_CODE.search(text))
            self._require(kind != "word" or within == "expansion" or not _NOT_ONE_WORD.search(_ESCAPE.sub(b"", text)))
            self._require(kind != "file_descriptor" or text.isdigit())
            self._require(b"\n" not in text or kind in _QUOTED)
        else:
            self._require(kind != "``")

    def _command(self, node: Node, children: list[Node]) -> None:
        words: list[Word] = []
        end = node.start_byte
        for child in children:
            self._require(_BETWEEN_WORDS.fullmatch(self._source, end, child.start_byte))
            if child.type == "variable_assignment":
                self._line.altered = True
            elif child.type not in _REDIRECTS:
                self._require(not words or child.start_byte > end)
                words.append(self._word(child))
            end = child.end_byte
        self._line.commands.append(words)
        self._ending_at[node.end_byte] = words

    def _word(self, node: Node) -> Word:
        while node.type == "command_name" and node.child_count:
            node = node.children[0]
        parts = node.children if node.type == "concatenation" else [node]
        pieces, unquoted = [], bytearray()
        for part in parts:
            text, kind = self._text(part), part.type
            if kind == "raw_string":
                pieces.append(text[1:-1])
            elif kind == "string" and all(inner.type == "string_content" for inner in part.named_children):
                pieces.append(re.sub(rb'\\([$`"\\])|\\\n', rb"\1", text[1:-1]))
            elif kind in ("word", "number") and not part.child_count:
                unquoted += _ESCAPE.sub(b"_", text)
                pieces.append(_ESCAPE.sub(lambda escape: escape[0][1:], text))
            else:
                return None
        return None if _EXPANDS.search(unquoted) else b"".join(pieces).decode(errors="replace")

    def _redirect(self, node: Node, children: list[Node]) -> None:
        operator = next((child.type for child in children if not child.is_named), "")
        target, *arguments = [*map(self._word, node.children_by_field_name("destination"))] or [""]
        self._require(b"\n" not in self._text(node))
        if operator in (">&-", "<&-"):
            arguments = [target, *arguments] if target != "" else []
        elif operator == "<":
            self._line.altered |= target is None or target.startswith(("/dev/tcp/", "/dev/udp/"))
        else:
            is_descriptor = operator in (">&", "<&") and target is not None and target.isdigit()
            self._line.altered |= not is_descriptor and target != "/dev/null"
        self._give_back(node, arguments)

    def _give_back(self, redirect: Node, arguments: list[Word]) -> None:
        """The grammar takes `push` in `git >log push` for a part of the redirection."""
        if self._covered in self._ending_at:
            words = self._ending_at[redirect.end_byte] = self._ending_at[self._covered]
            words += arguments
        else:
            self._require(not arguments)

    def _heredoc(self, node: Node, children: list[Node]) -> None:
        self._give_back(node, [*map(self._word, node.children_by_field_name("argument"))])
        parts = {child.type: child for child in children}
        start, body, end = (parts.get(f"heredoc_{part}") for part in ("start", "body", "end"))
        delimiter = start and _DELIMITER.fullmatch(self._text(start))
        if not (start and body and end and delimiter):
            self._line.incomplete = True
            return
        self._require(self._source[start.end_byte : start.end_byte + 1] in b" \t\n;&|<>)")
        word = delimiter[delimiter.lastindex or 0]
        first = self._source.find(b"\n", start.end_byte) + 1
        last = self._source.find(b"\n", end.end_byte)
        lines = self._source[first : last if last >= 0 else None].split(b"\n")
        if "<<-" in parts:
            lines = [line.lstrip(b"\t") for line in lines]
        self._require(word in lines and lines.index(word) == len(lines) - 1)
        self._require(all(child.end_byte <= first for child in children if child not in (body, end)))
        if delimiter[0] == word:  # unquoted, so the shell expands the text
            text = b"\n".join(lines)
            parsed = sum(self._text(child).count(b"$(") for child in body.children if child.type != "heredoc_content")
            self._require(not re.search(rb"`|\\\n|\$\[", text) and text.count(b"$(") == parsed)
