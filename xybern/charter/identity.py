"""Budgets and marks get names that stay the same when the Charter is edited."""

from xybern.model.record import sha256
from xybern.values.form import clean_text, encode


def digest(*parts: object) -> str:
    return sha256(encode(parts))[:20]


def counter(*parts: str | None) -> str:
    """Name a counter in JSON, so that one name cannot be made to look like two."""
    return encode([part and clean_text(part) for part in parts]).decode()
