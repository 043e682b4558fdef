"""The dashboard's templates show values through these filters."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from markupsafe import Markup
from msgspec import json

from xybern.server.web.text import has_hidden, prose, whole
from xybern.util.text import counted, duration
from xybern.values.masking import MASK
from xybern.values.shortening import is_shortened

_MIXED_ALPHABETS = re.compile(r"[A-Za-z][\u0370-\u052f]|[\u0370-\u052f][A-Za-z]")
_MAX_PARTS = 400  # Arguments with more parts than this are shown as JSON.
_DEEPEST = 4
_PREVIEW = 160


def cautions(text: str) -> list[str]:
    """List what a quick reader would miss."""
    lines = text.count("\n") + 1
    found = {
        "has hidden characters": has_hidden(text),
        "a credential is masked": MASK in text,
        "mixes alphabets within a word": _MIXED_ALPHABETS.search(text),
        f"{lines:,} lines, {len(text):,} characters": lines > 12 or len(text) > 1200,
    }
    return [caution for caution, applies in found.items() if applies]


def is_cut(arguments: Any) -> bool:
    return is_shortened(json.encode(arguments))


def is_small(arguments: Any) -> bool:
    level, parts = [arguments], 0
    for _ in range(_DEEPEST + 1):
        containers = (value for value in level if isinstance(value, dict | list))
        level = [part for value in containers for part in (value.values() if isinstance(value, dict) else value)]
        parts += len(level)
    return not level and parts <= _MAX_PARTS


def as_json(value: Any) -> str:
    return json.format(json.encode(value), indent=2).decode()


def preview(arguments: dict[str, Any] | None) -> str:
    """Shorten a value for a list, from which nothing can be approved."""
    text = ""
    for name, value in (arguments or {}).items():
        text += f"{', ' if text else ''}{name}: {value if isinstance(value, str) else json.encode(value).decode()}"
        if len(text) > _PREVIEW:
            text = text[:_PREVIEW] + "…"
            break
    return text.replace("\n", " ")


def line_by_line(difference: str) -> str:
    """Show the reason for holding a changed tool, with the old and the new under each other."""
    return difference.replace(" pinned: ", " pinned:\n\n", 1).replace(" and is now ", "\n\nand is now ")


def moment(time: datetime, style: str = "relative") -> Markup:
    """Show a time in UTC, which the script rewrites for the reader's own clock."""
    time = time.astimezone(UTC)
    element = Markup('<time datetime="{}" data-style="{}">{} UTC</time>')
    return element.format(time.isoformat(timespec="seconds"), style, f"{time:%d %b %Y, %H:%M:%S}")


def number(value: int | Decimal) -> str:
    return f"{value:,f}" if isinstance(value, Decimal) else f"{value:,}"


_FOR_TEXT = (whole, cautions, line_by_line, prose)
_FOR_ARGUMENTS = (is_cut, is_small, as_json, preview)
_FOR_FIGURES = (moment, number, counted, duration)
FILTERS = {function.__name__: function for function in (*_FOR_TEXT, *_FOR_ARGUMENTS, *_FOR_FIGURES)}
