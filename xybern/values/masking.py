"""This module hides the credentials in what is stored or shown, by their keys' names and by their shapes."""

from functools import partial
from typing import Any

from xybern.values.credentials import clues_in, mask_text
from xybern.values.form import encode
from xybern.values.labels import MASK, Secrecy, secrecy_of
from xybern.values.results import Filter, map_texts

__all__ = ["MASK", "mask", "mask_encoded", "mask_schema", "mask_text"]

_CREDENTIALS = Filter(mask_text, by_name=True)
_LONG = 2000


def mask(value: Any) -> Any:
    """Give a JSON value with its credentials hidden. It is `value` itself if that has none."""
    return map_texts(value, _CREDENTIALS)


def mask_encoded(arguments: dict[str, Any], encoded: bytes) -> tuple[dict[str, Any], bytes]:
    """Mask and encode `arguments`, which `encoded` encodes. Most hold no credential, and are not walked."""
    if not (clues := clues_in(encoded)):
        return arguments, encoded
    masked = map_texts(arguments, Filter(partial(_mask_part, clues, len(encoded)), by_name=True))
    return masked, encoded if masked is arguments else encode(masked)


def _mask_part(clues: list[int], size: int, text: str) -> str:
    """A long text that is most of the arguments is not scanned for its clues again."""
    return mask_text(text, clues if len(text) > max(size // 2, _LONG) else None)


def mask_schema(schema: Any, name: str = "") -> Any:
    """Give a JSON Schema that keeps its shape, with the credentials among its defaults and examples hidden."""
    if isinstance(schema, list):
        return [mask_schema(part, name) for part in schema]
    if not isinstance(schema, dict):
        return mask(schema)
    masked = {}
    for key, part in schema.items():
        if key == "properties" and isinstance(part, dict):
            masked[key] = {field: mask_schema(one, _more_secret(field, name)) for field, one in part.items()}
        elif key in ("default", "const", "enum", "examples"):
            (masked[key],) = mask({name: part}).values()
        else:
            masked[key] = mask_schema(part, name)
    return masked


def _more_secret(field: str, parent: str) -> str:
    around: Secrecy = secrecy_of(parent)
    return parent if secrecy_of(field, around) > secrecy_of(field) else field
