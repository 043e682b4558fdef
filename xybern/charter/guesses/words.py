"""This module reads the words in the name of a tool or an argument."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


def words_of(name: str) -> list[str]:
    """Give them in lower case and the singular."""
    words = map(str.lower, _WORD.findall(name))
    return [word[:-1] if len(word) > 2 and word.endswith("s") and not word.endswith("ss") else word for word in words]
