"""These read and write JSON that another program will read too."""

import json
from collections import Counter
from typing import Any


class RepeatedKey(ValueError):
    """Parsers disagree on which of its values counts. The argument is the key."""


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """This is an `object_pairs_hook`."""
    if len(members := dict(pairs)) != len(pairs):
        raise RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return members


def encode(value: Any) -> bytes:
    """Write it compactly and in ASCII, which also keeps a lone surrogate as it came."""
    return json.dumps(value, separators=(",", ":")).encode()
