"""This module expands a word's variables, braces and wildcards, as far as the line itself tells their values."""

import re
from collections.abc import Callable, Mapping
from itertools import pairwise

from xybern.charter.shell import tree
from xybern.charter.shell.model import Line
from xybern.charter.shell.syntax import NotReadable
from xybern.charter.shell.words import ANY, BELOW, MANY, NAME, SET, STAR, WILDCARDS, common, is_computed, is_literal

Variables = Mapping[str, tuple[str, ...]]  # A plain variable is an array of one. One that is absent is not known.

_MAX_WORDS = 1000  # One word's braces may make this many.
_LONGEST_VALUE = 100_000
_BREAK, _KEEP, _OPEN, _COMMA, _CLOSE = "\17\20\21\22\23"
_UNQUOTED = WILDCARDS | str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_SPLIT = WILDCARDS | str.maketrans(" \t\n" + ANY, _BREAK * 3 + MANY)
_FINISHED = str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}", _KEEP)
_DISARMED = str.maketrans(_BREAK + _KEEP + _OPEN + _COMMA + _CLOSE, NAME * 5)
_NUMBERS = frozenset(
    {"$", "?", "#", "!", "RANDOM", "SECONDS", "LINENO", "UID", "EUID", "PPID", "BASHPID", "PIPESTATUS"}
)


class Expander:
    """It expands the words of one command. `substitute` follows a substitution, and returns what that prints."""

    def __init__(self, line: Line, variables: Variables, substitute: Callable[[tree.Statement], list[str]]) -> None:
        self._line, self._variables, self._substitute = line, variables, substitute
        self.assigned: dict[str, tuple[str, ...]] = {}  # Expansions such as `${a:=1}` set these.
        self.names: list[str] = []  # These variables were read.

    def words(self, parts: tree.Parts) -> list[str]:
        first = parts[0]
        if len(parts) == 1 and type(first) is tree.Text and (first.quoted or first.text.isalnum()):
            return [first.text]
        text = self._joined(parts, splits=True)
        fields = [field for choice in _braces(text) for field in self._home(choice).split(_BREAK) if field]
        return [_wildcards(field.translate(_FINISHED)) for field in fields]

    def text(self, parts: tree.Parts) -> str:
        """Returns the word as an assignment takes it, with no splitting and no wildcards."""
        text = self._home(self._joined(parts, splits=False)).replace(_BREAK, " ").replace(_KEEP, "")
        return text if len(text) <= _LONGEST_VALUE or (is_literal(text) and len(parts) == 1) else ANY

    def _home(self, text: str) -> str:
        if not text.startswith("~"):
            return text
        user, slash, rest = text.partition("/")
        variable = {"~": "HOME", "~+": "PWD", "~-": "OLDPWD"}.get(user)
        return self._variables.get(variable, (ANY,))[0] + slash + rest if variable else text

    def _joined(self, parts: tree.Parts, splits: bool) -> str:
        pieces = []
        for part, following in zip(parts, [*parts[1:], None], strict=False):
            if isinstance(part, tree.Text):
                text = part.text.translate(_DISARMED)
                pieces.append(_KEEP + text if part.quoted else text.translate(_UNQUOTED) if splits else text)
                continue
            if isinstance(part, tree.Arithmetic):
                self._evaluate(part.expression)
                pieces.append(NAME)
                continue
            if isinstance(part, tree.Substitution):
                values = self._substitute(part.body)
                values = [f"/dev/fd/{NAME}"] if part.is_file else [common(values)] if part.quoted else values
            else:
                values = self._parameter(part, splits)
            if part.quoted or not splits or self._is_folder(part, following):
                pieces.append(_BREAK.join(_KEEP + value for value in values))
            else:
                pieces.append(MANY if "IFS" in self._variables else " ".join(values).translate(_SPLIT))
        if sum(map(len, pieces)) > _LONGEST_VALUE * 20:
            raise NotReadable
        return "".join(pieces)

    def _is_folder(self, part: tree.ShellParameter | tree.Substitution, following: object) -> bool:
        """In `$JAVA_HOME/bin/java`, a variable from the environment is taken to be one word."""
        from_outside = isinstance(part, tree.ShellParameter) and not part.operator and part.name not in self._variables
        return from_outside and isinstance(following, tree.Text) and following.text.startswith("/")

    def _parameter(self, part: tree.ShellParameter, splits: bool) -> list[str]:
        name, operator = part.name, part.operator
        self.names.append(name)
        values, is_list = self._values(part)
        argument = self.text(part.argument)
        if not operator or operator in ("?", ":?"):
            return values
        if operator == "length":
            return [NAME]
        if operator == ":":
            self._evaluate([tree.Text(argument)])
        if operator.endswith("="):
            self.assigned[name] = (ANY,)
            self._line.variables.append((name, argument))
        if operator in ("indirect", "@"):
            self._line.is_doubtful = True
            if any("$(" in value or "`" in value for value in values):
                raise NotReadable
        if not is_list and operator in ("-", ":-", "=", ":=") and values[0] and not is_computed(values[0]):
            return values
        if not is_list and operator in ("%", "%%", "#", "##"):
            return [_trimmed(values[0], operator, argument, any(getattr(each, "quoted", 0) for each in part.argument))]
        return [MANY if is_list and splits else ANY]

    def _values(self, part: tree.ShellParameter) -> tuple[list[str], bool]:
        name, subscript = part.name, self.text(part.subscript)
        if name in _NUMBERS:
            return [NAME], False
        if name.isdigit() and int(name):
            name, subscript = "@", str(int(name) - 1)
        elif name in ("@", "*"):
            name, subscript = "@", name
        values = self._variables.get(name, (ANY,))
        if subscript in ("@", "*"):
            is_known = not is_computed("".join(values))
            return [MANY] if not is_known else list(values) if subscript == "@" else [" ".join(values)], True
        if subscript and not subscript.isdigit():
            self._evaluate([tree.Text(subscript)])
            return [ANY], False
        index = int(subscript[:9] or 0)
        if len(values) == 1 and not index:
            return [values[0]], False
        if not is_literal("".join(values[: index + 1])):  # A wildcard stands for any number of elements.
            return [common(values)], False
        return [values[index] if index < len(values) else ""], False

    def _evaluate(self, expression: tree.Parts) -> None:
        """Arithmetic evaluates the text of each variable that it names, and that text can run a command."""
        text = self.text(expression)
        assigns = re.search(r"(?<![=!<>])=(?!=)|\+\+|--|<<=|>>=", text)
        names = re.findall(r"(?<![0-9])[A-Za-z_]\w*", text)
        if "$(" in text or "`" in text:
            raise NotReadable
        for name in names:
            value = "".join(self._variables.get(name, (NAME if name in _NUMBERS else ANY,)))
            self._line.is_doubtful |= not value.replace(NAME, "0").isdigit()
            if assigns:
                self.assigned[name] = (common([value, NAME]) if name in self._variables else NAME,)
                self._line.variables.append((name, NAME))
        self._line.is_doubtful |= is_computed(text)


def _trimmed(value: str, operator: str, pattern: str, is_quoted: bool) -> str:
    """Covers the usual ways to take a file's extension or folder off its name."""
    if is_computed(value + pattern):
        return ANY
    if is_literal(value + pattern) and not set(pattern) & set("*?[\\"):
        return value.removesuffix(pattern) if operator[0] == "%" else value.removeprefix(pattern)
    if operator == "##" and pattern in ("*/", "*."):
        return NAME if not is_quoted or "/" not in value else common([value, NAME])
    folder, slash, name = value.rpartition("/")
    if operator == "%" and pattern.startswith(".") and "/" not in pattern and ("." in name or "." not in folder[1:]):
        return folder + slash + NAME if not value.startswith("-") else ANY
    return ANY


def _wildcards(word: str) -> str:
    if SET in word:
        last = word.rfind("]") + 1
        word = word[:last] + word[last:].replace(SET, "[")
    return "/".join(BELOW if part == STAR * 2 else part for part in word.split("/")) if STAR * 2 in word else word


def _braces(text: str) -> list[str]:
    if _OPEN not in text:
        return [text]
    if text.count(_OPEN) > 50:
        raise NotReadable
    made, waiting = [], [text]
    while waiting:
        word = waiting.pop()
        if (choices := _first_choices(word)) is None:
            made.append(word)
        else:
            waiting += reversed(choices)
        if len(made) + len(waiting) > _MAX_WORDS:
            raise NotReadable
    return made


def _first_choices(word: str) -> list[str] | None:
    """Expands the leftmost outermost braces that hold a list or a range."""
    opened: list[list[int]] = []
    found: list[list[int]] = []
    for mark in re.finditer(f"[{_OPEN}{_COMMA}{_CLOSE}]", word):
        if mark[0] == _OPEN:
            opened.append([mark.start()])
        elif opened:
            opened[-1].append(mark.start())
            if mark[0] == _CLOSE:
                found.append(opened.pop())
    for marks in sorted(found):
        choices = [word[start + 1 : end] for start, end in pairwise(marks)]
        if len(choices) > 1 or (choices := _range(choices[0])):
            return [word[: marks[0]] + choice + word[marks[-1] + 1 :] for choice in choices]
    return None


def _range(text: str) -> list[str]:
    if re.fullmatch(r"-?[0-9]+\.\.-?[0-9]+(?:\.\.-?[0-9]+)?", text):
        return [NAME]
    if letters := re.fullmatch(r"([A-Za-z])\.\.([A-Za-z])(\.\.-?[0-9]+)?", text):
        low, high = sorted(map(ord, letters.group(1, 2)))
        run = [chr(code) for code in range(low, high + 1)]
        return [MANY] if letters[3] else run if letters[1] <= letters[2] else run[::-1]
    return []
