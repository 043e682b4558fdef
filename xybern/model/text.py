"""Text from models and users, made safe to show."""

import sys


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


def say(text: str) -> None:
    """Write a line to stderr in one piece. A closed or missing stderr is no reason to fail."""
    try:
        sys.stderr.write(text + "\n")
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass


def warn(message: str) -> None:
    say(f"xybern  warning: {message}")
