"""One result of one tool. Keeping it is cheap, and it is taken apart only when it may hold a value that is sought."""

import marshal
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from xybern.charter.conversation.structure import from_literal, from_yaml
from xybern.charter.readings import UNKNOWN, as_text, fold
from xybern.model.names import match_key
from xybern.model.origins import SourceKind
from xybern.values.form import UNREADABLE, OverLimit, clean_text, encode, plain
from xybern.values.labels import compiled

_OVERHEAD = 500  # A result counts as so many characters more than it has.
_MAX_QUERIES = 8
_LONGEST_QUERY = 200
_MAX_OCCURRENCES = 1000
_SHORT, _MAX_SHORT_VALUES = 3, 32
_RUN = r"[a-z0-9]+"
_MAX_LEAD = 256
WEB_SCHEMES = ("http://", "https://")
_IS_URL = r"(?:[a-z][a-z0-9+.-]*:)?//|www\.|[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}(?::\d+)?[/?#]"
# These escapes can spell a letter or a digit, or join two lines into one word.
_HIDES_LETTERS = r"\\(?:(?:u00|x|u000000)[3-7]|\r?\n)"
_to_json = msgspec.json.Encoder().encode


class Sought(Struct, frozen=True, gc=False):
    """A value in the forms that it is looked for in."""

    whole: str
    in_text: tuple[str, ...]  # These are the spellings of a URL's host, or any other value whole.
    clue: str  # However a result spells the value, it has these letters in a row.

    @classmethod
    def of(cls, value: str) -> "Sought":
        whole = in_text = fold(value)
        if whole.isascii() and whole.isalnum():
            return cls(whole, (whole,), whole)
        if ("." in whole and compiled(_IS_URL).match(whole)) or whole.startswith(WEB_SCHEMES):
            from xybern.charter.parsers.addresses import hosts

            in_text = (hosts(whole)[0] or whole).removeprefix("www.")
            if "xn--" in in_text:
                with suppress(UnicodeError):
                    return cls(whole, (in_text, fold(in_text.encode().decode("idna"))), "")
        clue = max(compiled(_RUN).findall(in_text), key=len, default="")
        return cls(whole, (in_text,), clue if clue in whole else "")


class ToolResult:
    def __init__(
        self, tool: str, arguments: bytes, value: object, step: int | None, failed: bool, call: object
    ) -> None:
        self.tool = tool
        self.key = match_key(tool)
        self.arguments = arguments  # They are in their JSON form.
        self.step = step
        self.call = call  # The parts of one call's result have the same one, and do not replace one another.
        self.failed = failed
        self.users: tuple[str | None, ...] = (None,)  # It was returned to these. With no user, it is everyone's.
        self.is_steered: bool | None = None  # A view works this out when it first matters.
        self.is_replaced = False  # The tool has since answered the same arguments again.
        self.text, self._is_json = _as_text(value)
        self.size = len(self.text) + len(arguments) + _OVERHEAD
        self.folded = self.text.casefold()
        self._seam = 0  # So much of `folded` is the end of the pieces before it.
        self.hides_letters = "\\" in self.text and compiled(_HIDES_LETTERS).search(self.folded) is not None
        self.is_partial = self._is_json and UNREADABLE in self.text

    @cached_property
    def structure(self) -> Any:
        if self._is_json:
            return msgspec.json.decode(self.text)
        found = from_literal(self.text)
        return from_yaml(self.text) if found is self.text else found

    def go_on_from(self, before: "ToolResult") -> None:
        """A text that is streamed can break off in the middle of a value."""
        if not (self._seam or self._is_json or before._is_json):  # It may be kept in two conversations.
            lead = before.folded[-_MAX_LEAD:]
            self.folded, self._seam = lead + self.folded, len(lead)
            self.size += len(lead)

    def is_for(self, user: str | None) -> bool:
        return user in self.users or None in self.users

    def kinds(self, sought: Sought) -> list[SourceKind]:
        """Say in which ways it holds the value. Short values recur in many calls, and are slow to rule out."""
        if len(sought.whole) > _SHORT:
            return self._kinds(sought)
        if (known := self._short_values.get(sought.whole)) is None:
            known = self._kinds(sought)
            if len(self._short_values) < _MAX_SHORT_VALUES:
                self._short_values[sought.whole] = known
        return known

    def _kinds(self, sought: Sought) -> list[SourceKind]:
        (fields, prose), whole = self._parts, sought.whole
        found: list[SourceKind] = ["field"] if whole in fields else []
        if not found and self._is_yaml:
            prose = [self.folded[self._seam :], *prose]  # It may be in a comment.
        for word in sought.in_text:
            in_prose = any(text != whole and stands_in(word, text) for text in prose if word in text)
            if in_prose or (self._seam and self._crosses_seam(word)):
                found.append("text")
                break
        return ["error"] if found and self.failed else found

    def _crosses_seam(self, word: str) -> bool:
        start = self.folded.find(word, max(0, self._seam - len(word) + 1), self._seam + len(word) - 1)
        return start >= 0 and stands_in(word, self.folded[max(0, start - 1) : start + len(word) + 1])

    def was_given(self, sought: Sought) -> bool:
        return sought.whole in self._given

    @cached_property
    def queries(self) -> list[Sought]:
        """Give the first few of its arguments that could name something to look up."""
        names = sorted(text for text in self._given if 3 < len(text) <= _LONGEST_QUERY and text.islower())
        return [Sought.of(text) for text in names[:_MAX_QUERIES]]

    def was_given_as(self, argument: str, sought: Sought) -> bool:
        """A call that was read back from a framework's messages has no step, and may have been refused."""
        if self.step is None or not self.was_given(sought):
            return False
        return sought.whole in _fields(msgspec.json.decode(self.arguments).get(argument), with_keys=False)

    @property
    def _is_yaml(self) -> bool:
        return not self._is_json and self.text.lstrip()[:1] not in ("[", "{", "(") and type(self.structure) is not str

    @cached_property
    def _short_values(self) -> dict[str, list[SourceKind]]:
        return {}

    @cached_property
    def _given(self) -> set[str]:
        return _fields(msgspec.json.decode(self.arguments), with_keys=False)

    @cached_property
    def _parts(self) -> tuple[set[str], list[str]]:
        """Give its fields, and the texts that a value could stand inside."""
        fields = _fields(self.structure, with_keys=True)
        if self._is_yaml and _reads_as_prose(self.structure):
            return fields, [self.folded[self._seam :], *fields]
        return fields, list(fields)


def _reads_as_prose(structure: Any) -> bool:
    """A stranger's "New account: 123" is YAML by chance, and so is a list with dashes."""
    if type(structure) is list:
        return not all(type(item) is dict and not _reads_as_prose(item) for item in structure)
    return len(structure) == 1 or any(" " in key for key in structure)


def _as_text(value: object) -> tuple[str, bool]:
    """Give a text as it is, and anything else as JSON. Say which it is."""
    if type(value) is str:
        return clean_text(value), False
    if value is None or type(value) is dict or type(value) is list:
        with suppress(ValueError, TypeError, RecursionError):
            marshal.dumps(value)  # It takes only built-in types, so encoding runs none of the program's code.
            return _to_json(value).decode(), True
    try:
        copy = plain(value)
    except OverLimit:
        copy = UNKNOWN
    return (copy, False) if type(copy) is str else (encode(copy).decode(), True)


def _fields(structure: Any, with_keys: bool) -> set[str]:
    found = set()
    waiting = [structure]
    for value in waiting:
        kind = type(value)
        if kind is dict:
            waiting += [*value, *value.values()] if with_keys else value.values()
        elif kind is list:
            waiting += value
        elif kind is str and value[:1] in "[{" and (inner := from_literal(value)) is not value:
            waiting.append(inner)
        elif text := as_text(value):
            found.add(fold(text))
    return found


def stands_in(word: str, text: str) -> bool:
    """Say whether the word is in the text, other than as part of a longer word or number."""
    start = -1
    for _ in range(_MAX_OCCURRENCES):
        if (start := text.find(word, start + 1)) < 0:
            return False
        end = start + len(word)
        if not (start and _joins(text[start - 1], word[0])) and not _joins(word[-1], text[end : end + 1]):
            return True
    return True


def _joins(before: str, after: str) -> bool:
    return before.isalnum() and after.isalnum() and before.isascii() and after.isascii()
