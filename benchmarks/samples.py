"""Arguments of the kinds that agents send, at any size. Each is cut from a different place in Python's own files."""

import base64
import json
import os
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics


def prose(size: int, chance: random.Random) -> str:
    return _cut("".join(topics.values()), size, chance)


def code(size: int, chance: random.Random) -> str:
    return _cut(_library(), size, chance)


def rows(size: int, chance: random.Random) -> list[dict[str, object]]:
    return [
        {"sku": f"A-{chance.randrange(9999)}", "quantity": chance.randrange(9), "price": chance.randrange(999) / 4}
        for _ in range(max(1, size // 46))
    ]


def json_text(size: int, chance: random.Random) -> str:
    return json.dumps(rows(size * 3 // 4, chance))


def base64_text(size: int, chance: random.Random) -> str:
    return base64.b64encode(chance.randbytes(size * 3 // 4)).decode()


KINDS: dict[str, Callable[[int, random.Random], object]] = {
    "prose": prose,
    "code": code,
    "JSON": json_text,
    "base64": base64_text,
    "rows": rows,
}


@cache
def _library() -> str:
    return "".join(path.read_text("utf-8") for path in sorted(Path(os.__file__).parent.glob("*.py")))


def _cut(text: str, size: int, chance: random.Random) -> str:
    start, length = chance.randrange(len(text)), size * 9 // 10  # Escapes take up the rest.
    return (text * (length // len(text) + 2))[start : start + length]
