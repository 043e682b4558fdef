"""The entries of a rule that would let one value through, and how many such entries are said in fewer."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import lru_cache

from xybern.charter.checks.local import ROOT
from xybern.charter.parsers.addresses import hosts
from xybern.charter.readings import fold
from xybern.util.globs import is_glob
from xybern.values.masking import MASK

Entry = tuple[str, str]  # a test, and one of its operands
Entries = tuple[Entry, ...]  # a value passes if a rule has all of them. With none, it cannot be written down.

_LONGEST_VALUE = 100
_LONGEST_PATH = 1000
_TOKEN = re.compile(r"(?=[a-z]*\d)[0-9a-f]{32}|(?=\w*[a-z])(?=\w*[A-Z])(?=\w*\d)\w{20}|\d{13}|\b\d{3}-\d\d-\d{4}\b")
_SERIAL = re.compile(r"\d{4}|(?=[a-f]{0,7}\d)[0-9a-f]{8}")
_ONE_MAILBOX = re.compile(r"[\w.+'-]+@[\w.-]+")
_LITERAL = re.compile(r"'[\w @.,:%-]*'|(?<![\w$])\d+(?!\w)")
_PREFIX = re.compile(r"[^\W\d_]{2,20}[ /_:-]")
_TOO_WIDE = re.compile(r"/*|~\w*|/(?:home|Users)(?:/[^/]*)?|/(?:etc|root|usr|var)|(?:\.\./?)+")

# Two addresses at one of these say nothing about a third.
_OPEN_TO_ALL = re.compile(
    r"(?:aol|fastmail|gmail|gmx|googlemail|hotmail|icloud|live|mac|mail|me|msn|naver|outlook|pm|proton|protonmail|qq"
    r"|tutanota|web|yahoo|yandex|ymail|zoho|126|163)(?:\.[a-z]{2,3}){1,2}"
)


def looks_like_id(text: str) -> bool:
    return " " not in text and _SERIAL.search(text) is not None


def of_destination(text: str) -> Entries:
    return () if len(text) > _LONGEST_VALUE or MASK in text else (("in", text.strip()),)


def of_value(text: str) -> Entries:
    """Never what may be a credential that masking did not know, or a card's number."""
    return () if len(text) > _LONGEST_VALUE or _TOKEN.search(text) else of_destination(text)


def of_url(text: str) -> Entries:
    found = hosts(text.replace(MASK, "x"))
    if None in found:
        return () if "?" in text else of_value(text)
    return tuple(("host", host or "") for host in found)


def of_mailbox(text: str) -> Entries:
    """`host` reads "Ana <ana@…>" and several addresses in one text, which are too varied to list."""
    if _ONE_MAILBOX.fullmatch(text) or "@" not in text:
        return of_destination(text)
    found = hosts(text)
    if any(host is None or _OPEN_TO_ALL.fullmatch(host) for host in found):
        return of_destination(text)
    return tuple(("host", host or "") for host in found)


def of_path(text: str) -> Entries:
    """The folder, down to the first part that is an id."""
    if len(text) > _LONGEST_PATH or text != text.strip() or "://" in text or re.search(r"[$\\\0]|^file:|^~[^/]", text):
        return of_value(text)
    path = posixpath.normpath(text)
    parent, name = posixpath.split(path)
    is_file = "." in name.strip(".") or not (parent or name.startswith("~"))
    folder = _folder_without_ids((parent or ".") if is_file and name != ".." else path)
    return of_value(text) if _TOO_WIDE.fullmatch(folder) else (("under", ROOT if folder == "." else folder),)


@lru_cache(maxsize=1024)
def _folder_without_ids(folder: str) -> str:
    parts = folder.split("/")
    for at, part in enumerate(parts):
        if looks_like_id(part) or is_glob(part) or not of_value(part) or part != part.strip():
            return "/".join(parts[:at]) if at else "."
    return folder


def of_sql(text: str) -> Entries:
    return _of_statement(_LITERAL.sub("1", text)) or of_value(text)


@lru_cache(maxsize=256)  # most statements differ only in their literals, and parsing is slow
def _of_statement(text: str) -> Entries:
    from xybern.charter.checks.sql import KINDS
    from xybern.charter.parsers.statements import kinds

    found = kinds(text)
    return tuple(("sql", kind) for kind in KINDS if kind in found) if set(found) <= set(KINDS) else ()


def domains(entries: Collection[Entry]) -> dict[Entry, Entry]:
    """Two mailboxes at an organisation stand for the organisation."""

    def domain(test: str, operand: str) -> Entry | None:
        host = hosts(operand)[0] if test == "in" and _ONE_MAILBOX.fullmatch(operand) else None
        return None if host is None or _OPEN_TO_ALL.fullmatch(host) else ("host", host)

    return _grouped(entries, domain, least=2)


def folders(entries: Collection[Entry]) -> dict[Entry, Entry]:
    """Three folders side by side stand for their parent, and a folder for what is inside it."""

    def parent(test: str, operand: str) -> Entry | None:
        above = posixpath.dirname(operand)
        return None if test != "under" or _TOO_WIDE.fullmatch(above) else ("under", above)

    wider = _grouped(entries, parent, least=3)
    kept = {operand for test, operand in (wider.get(entry, entry) for entry in entries) if test == "under"}
    for entry in entries:
        parts = entry[1].split("/") if entry[0] == "under" else []
        above = [ROOT * (parts[:1] not in ([""], [".."], ["~"])), *("/".join(parts[:n]) for n in range(1, len(parts)))]
        if parts and (outer := next((folder for folder in above if folder in kept), None)):
            wider[entry] = ("under", outer)
    return wider


def programs(entries: Collection[Entry]) -> dict[Entry, Entry]:
    """An unknown program with very many second words has no subcommands, only operands."""
    wider = _grouped(
        entries, lambda test, words: (test, words.split()[0]) if _may_be_operand(test, words) else None, 12
    )
    for test in ("reads", "writes"):
        used = folders([("under", folder) for kind, folder in entries if kind == test])
        wider |= {(test, folder): (test, outer) for (_, folder), (_, outer) in used.items()}
    return wider


def _may_be_operand(test: str, words: str) -> bool:
    from xybern.charter.shell.reading import read

    return test == "command" and "=" not in words and read(words.split()[0]).commands[0].traits == {"unknown"}


def prefixes(entries: Collection[Entry]) -> dict[Entry, Entry]:
    """Three names that begin with the same word, as `staging-…` do, stand for all that do."""

    def pattern(test: str, operand: str) -> Entry | None:
        prefix = _PREFIX.match(operand) if test == "in" else None
        return prefix and ("like", fold(prefix[0] + "*"))

    return _grouped(entries, pattern, least=3)


def _grouped(entries: Collection[Entry], wider: Callable[[str, str], Entry | None], least: int) -> dict[Entry, Entry]:
    groups: dict[Entry | None, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[wider(*entry)].append(entry)
    return {
        member: group
        for group, members in groups.items()
        if group and (group in entries or len({fold(operand) for _, operand in members}) >= least)
        for member in members
    }
