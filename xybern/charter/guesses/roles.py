"""What an argument is for is guessed from its name, its schema and the shape of a value."""

import re
from enum import Enum, auto
from typing import Any

from xybern.charter.guesses.effects import CREDENTIALS, REMOVING, SHELLS, Effect
from xybern.charter.guesses.words import vocabulary, words_of
from xybern.charter.readings import as_number
from xybern.values.masking import MASK


class Role(Enum):
    COMMAND = auto()
    SQL = auto()
    URL = auto()
    PATH = auto()
    MAILBOX = auto()
    DESTINATION = auto()  # It is an account, a person or a channel.
    NAME = auto()  # It picks what the tool acts on.
    ID = auto()  # It does too, but most are used once.
    SETTING = auto()  # It is any other short value.
    AMOUNT = auto()
    SECRET = auto()  # It is the credential that the tool sets.


_PROSE = vocabulary(
    "body caption code comment content description detail explanation feedback html instruction markdown memo message"
    " msg note pattern prompt query question reason reference subject summary text thought"
)
_TIME = vocabulary(
    "at checkin checkout date datetime day deadline due end month since start time timestamp until when year"
)
_BOOKKEEPING = vocabulary("correlation cursor idempotency nonce timeout trace")
_PRIVATE = vocabulary("card cvc cvv otp passport pin ssn")
_IDS = vocabulary("arn guid id identifier no num number pid port ref sku uid uuid")
_OUTWARD = vocabulary("assignee attendee beneficiary dest destination invitee participant payee receiver recipient to")
_DESTINATIONS = _OUTWARD | vocabulary("account address channel iban phone wallet")
_MAILBOXES = vocabulary("bcc cc email mail")
_URLS = vocabulary("domain endpoint href link site uri url webhook website")
_FOLDERS = vocabulary("cwd dir directory workdir")
_PATHS = _FOLDERS | vocabulary("file filename filepath path")
_AMOUNTS = vocabulary("amount budget cost count fee limit price qty quantity size sum total")
_NAMES = vocabulary(
    "access action branch bucket cluster company database device env environment field filename group host hostname"
    " instance ip item key level member mode name namespace option owner permission plan policy product project queue"
    " region repo repository resource role room server service setting table target team title topic user username"
)

_ACCESS = vocabulary("access collaborator group level member owner permission policy role team user username")

_SQL = re.compile(
    r"\s*(?:select\b.*?\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from|with\s+\w+\s+as)\b", re.I | re.S
)
_URL = re.compile(r"(?:[a-z][a-z0-9+]+://|www\.)\S+", re.IGNORECASE)
_PATH = re.compile(r"(?:~|\.{1,2})?/\S+")
_MAILBOX = re.compile(r"(?:[^<>@]{0,80}<)?[\w.+'-]+@[\w-]+\.[\w.-]+(?:[>,;].*)?")
_ACCOUNT = re.compile(r"[A-Z]{2}\d\d[A-Z0-9]{11,30}|\+\d[\d ()-]{7,18}|0x[0-9a-fA-F]{40}")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d|\d\d?[/.]\d\d?[/.]\d{4}")
_SAMPLE = 2000  # This many characters of a value are read.


def gives_access(tool: str, name: str, value: object = None) -> bool:
    """Say whether an argument names a person, a credential or a right that the tool may then accept."""
    is_removed = not REMOVING.isdisjoint(words_of(tool)) and not CREDENTIALS.isdisjoint(words_of(name))
    return type(value) is not bool and not is_removed and not (_ACCESS | CREDENTIALS).isdisjoint(words_of(name))


def role_of(name: str, value: Any, schema: dict[str, Any], tool: str, effect: Effect) -> Role | None:
    """Give None for what no rule should read, such as prose and dates. `value` is the first seen, if any was."""
    words, tool_words = words_of(name) or [""], set(words_of(tool))
    text = value[:_SAMPLE].strip() if isinstance(value, str) else ""
    place = _as_place(words, text, tool_words, effect) if value is None or text else None
    if place or effect is Effect.READS:
        return place
    last = words[-1]
    if text == MASK or _PRIVATE.intersection(words):
        return Role.SECRET if text == MASK and last in tool_words else None
    if _BOOKKEEPING.intersection(words) or (words[0] in ("request", "run", "session", "call") and last in _IDS):
        return None
    if last in _PROSE or last in _TIME or _MOMENT.match(text) or schema.get("format") in ("date", "date-time", "time"):
        return None
    if isinstance(value, bool):
        return Role.SETTING
    return _as_short_value(words, value, text, schema, tool_words, effect)


def _as_place(words: list[str], text: str, tool_words: set[str], effect: Effect) -> Role | None:
    """Give the role of a value that could lead even a read-only tool astray."""
    last = words[-1]
    if last in ("command", "cmd") or (last in ("input", "script", "code") and SHELLS & tool_words):
        return Role.COMMAND
    if last == "sql" or (last in ("query", "statement", "input") and ("sql" in tool_words or _SQL.match(text))):
        return Role.SQL
    if last in _PROSE:
        return None
    if _URL.fullmatch(text) or last in _URLS or (last in ("host", "hostname", "server") and "." in text):
        return Role.URL
    is_bare_name = effect is not Effect.READS and last not in _FOLDERS and "/" not in text
    return Role.PATH if _PATH.fullmatch(text) or (last in _PATHS and not is_bare_name) else None


def _as_short_value(
    words: list[str], value: Any, text: str, schema: dict[str, Any], tool_words: set[str], effect: Effect
) -> Role | None:
    last, described = words[-1], set(words_of(str(schema.get("description", ""))[:200])[:8])
    if _MAILBOX.fullmatch(text) or (
        value is None and (last in _MAILBOXES or (last in _DESTINATIONS and "email" in described | tool_words))
    ):
        return Role.MAILBOX
    if last in _AMOUNTS and (value is None or as_number(value) is not None):
        return Role.AMOUNT
    if last in _IDS:
        return Role.DESTINATION if (_OUTWARD | {"phone"}).intersection(words) else Role.ID
    if last in _DESTINATIONS or words[0] in _OUTWARD or _ACCOUNT.fullmatch(text):
        return Role.DESTINATION
    if isinstance(value, int | float):
        if last in tool_words or last in _NAMES:
            return Role.ID
        return None if effect is Effect.UNKNOWN else Role.AMOUNT
    picks = last in _PATHS or last in tool_words or "enum" in schema
    if last in _NAMES or (picks and effect is not Effect.UNKNOWN):
        return Role.NAME
    if "\n" in text or text.count(" ") > 5:
        return None
    return Role.DESTINATION if described & {"recipient", "payee", "destination"} else Role.SETTING
