"""This module finds links and e-mail addresses in free text, as a chat or mail program would."""

import re
from typing import Any

from xybern.charter.readings import texts_and_numbers
from xybern.values.scanning import as_bytes, spans

# These can end a bare host name. Those that more often end a file's name (.py, .sh, .md, .zip) are left out.
_TOP_LEVEL = (
    "com|org|net|edu|gov|mil|biz|info|io|co|ai|app|dev|xyz|me|ly|gg|tv|cloud|online|site|website|top|tech|shop|club|icu"
    "|example|invalid|onion|us|uk|eu|de|fr|nl|be|ch|se|dk|fi|es|pt|cz|ro|ua|ru|su|cn|hk|tw|jp|kr|sg|vn|ir|br|mx|ca|au"
    "|nz|za|tk|ga|cf|gq|pw|ws"
)
_LABELS = r"(?:[\w-]++\.(?=\w))++"
_REST = r"""[^\s<>"`]"""
_LINK = re.compile(
    rf"[a-z][a-z0-9+]{{1,15}}+://{_REST}++"
    rf"|(?<![\w@-])(?<![\w-]\.)(?:www\.{_REST}++"
    rf"|{_LABELS}(?:(?:{_TOP_LEVEL})(?![\w(@-])|[a-z]{{2,24}}+(?=/\w))(?:[:/?#]{_REST}*+)?)",
    re.IGNORECASE,
)
# Only words with this in them are searched. In it, `?` is any character beyond ASCII, which may fold to a letter.
_MAY_LINK = rf"(?i)://|www\.|\.(?:(?:{_TOP_LEVEL})\b|[a-z]{{2,24}}/|[a-z]{{0,24}}\?)"
_NEXT_LINK = re.compile(r"\]\(|\|")  # This matches [shown](followed) and <followed|shown>.
_EMAIL = re.compile(rf"(?<![\w.%+-])[\w.%+-]++@{_LABELS}[^\W\d_][\w-]++")
_LOGIN = re.compile(r"://[^\s/@]*+@")  # A login in a URL is no mailbox.
_CLOSING = ".,;:!?)]}'*_"


def text_of(arguments: dict[str, Any]) -> tuple[str, list[Any]]:
    """Give all their texts as one, and the unreadable values, which might hold anything."""
    texts, unreadable = [], []
    for value in texts_and_numbers(arguments):
        if type(value) is str:
            texts.append(value)
        elif type(value) is dict:
            unreadable.append(value)
    return "\n".join(texts), unreadable


def links(text: str) -> list[str]:
    if "." not in text and "://" not in text:
        return []
    text = _words_with(_MAY_LINK, text)
    if "](" in text or "|" in text:
        text = _NEXT_LINK.sub(" ", text)
    return [link.rstrip(_CLOSING) for link in _LINK.findall(text)]


def emails(text: str) -> list[str]:
    if "@" not in text:
        return []
    return _EMAIL.findall(_LOGIN.sub("://", _words_with(r"\S@", text)))


def _words_with(pattern: str, text: str) -> str:
    return " ".join([text[start:end] for start, end in spans(rf"\S*(?:{pattern})\S*", as_bytes(text))])
