"""These filters show text so that none of its characters can hide."""

import re
from functools import lru_cache

from markupsafe import Markup, escape

from xybern.util.text import visible

_UNUSUAL = re.compile(r"[^\t\n -~]")
_QUOTED = re.compile(r"`([^`\n]+)`")


def prose(message: str) -> Markup:
    """Show one of our own messages, with its `code` set as such."""
    return Markup(_QUOTED.sub(r"<code>\1</code>", str(whole(message))))


def has_hidden(text: str) -> bool:
    return any(_marked(letter) != letter for letter in set(_UNUSUAL.findall(text)))


def whole(text: str) -> Markup:
    """Show text with its lines and tabs, and each hidden character spelled out and marked."""
    return Markup(_UNUSUAL.sub(lambda found: _marked(found[0]), str(escape(text))))


@lru_cache(maxsize=8192)
def _marked(letter: str) -> str:
    spelled = visible(letter)
    return letter if spelled == letter else f'<mark title="A hidden character">{spelled}</mark>'
