"""Long arguments are cut before they are stored. What is cut becomes unreadable, so nothing takes it for whole."""

from typing import Any

from xybern.values.form import UNREADABLE, encode

MAX_STORED = 1 << 20
SHORTENED = "shortened"  # A shortened value's description begins with this.

_LEAST = 512  # A part gets at least this many bytes, or none.
_NOTE = 128  # The note of a cut may take this many bytes.
_DEEPEST = 8


def shortened(value: Any, room: int = MAX_STORED, depth: int = 0) -> Any:
    """Make a JSON value fit in `room` bytes. Its short parts stay whole."""
    room -= _NOTE
    if type(value) is dict and depth < _DEEPEST:
        return _fields(value, room, depth)
    if type(value) is list and depth < _DEEPEST:
        return _items(value, room, depth)
    text = value if type(value) is str else encode(value).decode()
    each = room // 2
    while len(encode(ends := {"begins": text[:each], "ends": text[-each:]})) > room:  # Escapes take more than a byte.
        each = each * 2 // 3
    return {UNREADABLE: f"{SHORTENED} from {len(text):,} characters", **ends}


def is_shortened(encoded: bytes) -> bool:
    return f'"{UNREADABLE}":"{SHORTENED} '.encode() in encoded


def _fields(fields: dict[str, Any], room: int, depth: int) -> dict[str, Any]:
    """The shortest come first, and the rest share what is left."""
    sizes = {name: len(encode(part)) for name, part in fields.items()}
    kept: dict[str, Any] = {}
    for name in sorted(sizes, key=lambda name: (sizes[name] + len(name), name)):
        label = len(encode(name)) + 2
        share = min(room, max(room // (len(fields) - len(kept)), 2 * _LEAST)) - label
        if sizes[name] > share < _LEAST:
            return kept | {UNREADABLE: f"{SHORTENED} by {len(fields) - len(kept):,} fields"}
        kept[name] = fields[name] if sizes[name] <= share else shortened(fields[name], share, depth + 1)
        room -= label + min(sizes[name], share)
    return kept


def _items(items: list[Any], room: int, depth: int) -> list[Any]:
    kept = []
    for item in items:
        size = len(encode(item)) + 1
        if size > room:
            if room >= _LEAST:
                kept.append(shortened(item, room - 1, depth + 1))
            break
        kept.append(item)
        room -= size
    left = len(items) - len(kept)
    return [*kept, {UNREADABLE: f"{SHORTENED} by {left:,} items"}] if left else kept
