"""These functions prepare text for people, and write it to stderr."""

import sys
from collections.abc import Iterable

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def visible(text: str) -> str:
    """Spell out control, invisible and direction-changing characters, so that they stay text."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(ascii(letter)[1:-1] if _is_hidden(letter) else letter for letter in text)


def _is_hidden(letter: str) -> bool:
    # Python counts fillers and variation selectors as printable, but they show nothing.
    return (
        not letter.isprintable()
        or letter in "\u034f\u115f\u1160\u2800\u3164\uffa0"
        or "\ufe00" <= letter <= "\ufe0e"
        or "\U000e0100" <= letter <= "\U000e01ef"
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    """Write a duration in the largest unit that divides it."""
    unit, length = next((unit for unit in _UNITS if seconds % unit[1] == 0), _UNITS[-1])
    return f"{seconds / length:,.10g} {unit}{'s' * (seconds != length)}"


def clipped(text: str, length: int, mark: str = "…") -> str:
    return text if len(text) <= length else text[: length - len(mark)] + mark


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, list(known), 1, cutoff)), None)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    return f" Did you mean {near}?" if (near := closest(word, known, cutoff)) else ""


def say(text: str) -> None:
    """Write a line to stderr in one piece. A closed or missing stderr is no reason to fail."""
    try:
        sys.stderr.write(text + "\n")
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass


def warn(message: str) -> None:
    say(f"xybern  warning: {message}")
