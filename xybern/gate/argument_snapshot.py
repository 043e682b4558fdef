"""What was judged is what runs, even if the caller's objects change while the call waits."""

import copy
from collections.abc import Mapping
from typing import Any

from xybern.gate.calls import Call, Parameters, ToolCall
from xybern.values.form import UNREADABLE, OverLimit, encode, snapshot


class Changed(Exception):
    """The arguments are no longer those that were judged, and cannot be put back."""


def keep(live: Any, judged: dict[str, Any]) -> dict[str, Any]:
    """Copy each argument that could change, except one with no JSON form, which may not be safe to copy."""
    if not isinstance(live, Mapping):
        return {}
    kept = dict(live)
    for name, value in kept.items():
        if isinstance(judged.get(name), dict | list) and UNREADABLE.encode() not in encode(judged[name]):
            try:
                kept[name] = copy.deepcopy(value)
            except Exception:
                kept[name] = value
    return kept


def parameters_as_judged(now: Call | None, kept: dict[str, Any], encoded: bytes) -> Parameters | None:
    """Give the parameters that restore the judged arguments, or None if the call is unchanged."""
    if not isinstance(now, ToolCall):
        raise Changed
    if _encodes_as(now.arguments, encoded):
        return None
    if now.rebuild is None or not _encodes_as(kept, encoded):
        raise Changed
    return now.rebuild(kept)


def _encodes_as(arguments: Any, encoded: bytes) -> bool:
    try:
        return snapshot(arguments)[1] == encoded
    except OverLimit:
        return False
