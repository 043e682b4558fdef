"""This module lists the values in a call as a person would look for them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import msgspec


def comparable(text: str) -> str:
    """Ignore case, and how an accent is encoded."""
    return normalize("NFC", normalize("NFD", text).casefold())


def texts_in(value: Any, with_names: bool = True) -> Iterator[str]:
    """Yield each value as comparable text, also from within strings that hold JSON."""
    pending = [value]
    while pending:
        match part := pending.pop():
            case dict():
                pending += [*part.values(), *(part if with_names else ())]
            case list() | tuple():
                pending += part
            case str():
                yield comparable(part.strip())
                if part.lstrip().startswith(("{", "[", '"')):
                    with suppress(ValueError, msgspec.DecodeError, RecursionError):
                        pending.append(msgspec.json.decode(part))
            case _ if part is not None:
                yield msgspec.json.encode(part).decode()
