"""Reading the structure of a result that is text: JSON, a Python literal or YAML."""

import json
import re
from typing import Any

from xybern.charter import document
from xybern.charter.own_tests import typed_value
from xybern.values.form import plain
from xybern.values.labels import compiled

_ESCAPE = r"""\\(?:[\\'"abfnrtv]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"""
_PYTHON = rf"""'(?:[^'\\]++|{_ESCAPE})*+'|"(?:[^"\\]++|{_ESCAPE})*+"|True|False|None|,?\)|\(|['"]"""
_AS_JSON = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]", ",)": "]"}
_MAY_BE_YAML = r"\s*(?:[-#\[{]|[^\n:]{1,100}:\s)"


def from_literal(text: str) -> Any:
    """Give the list or mapping that the text spells in JSON or Python, or else the text itself."""
    if text.lstrip()[:1] not in ("[", "{", "("):
        return text
    for spelling in (str, _python_as_json):
        try:
            return plain(json.loads(spelling(text), strict=False))
        except (ValueError, RecursionError):
            continue
    return text


def from_yaml(text: str) -> Any:
    """Give the list or mapping that the text spells in YAML, or else the text itself."""
    if not compiled(_MAY_BE_YAML).match(text):
        return text
    faults: list[document.Fault] = []
    try:
        root = document.parse(text, faults)
        return text if faults or not isinstance(root.value, dict | list) else plain(typed_value(root))
    except (document.Unparsable, ValueError):
        return text


def _python_as_json(text: str) -> str:
    """`ast.literal_eval` would print warnings about a stranger's text, and is several times slower."""
    return compiled(_PYTHON).sub(_token_as_json, text)


def _token_as_json(match: re.Match[str]) -> str:
    token = match[0]
    if token in ("'", '"'):
        raise ValueError("A string is not closed")
    if token in _AS_JSON:
        return _AS_JSON[token]
    inner = token[1:-1]
    return json.dumps(inner.encode("latin-1", "backslashreplace").decode("unicode_escape") if "\\" in inner else inner)
