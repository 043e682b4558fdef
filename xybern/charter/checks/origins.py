"""`from` and `from_text`, which ask where a value came from."""

from typing import Any

from xybern.charter.checks import Check, Operand
from xybern.charter.conversation.result import WEB_SCHEMES
from xybern.charter.logic import Truth
from xybern.charter.readings import as_text
from xybern.model.names import match_key
from xybern.model.origins import ANY_TOOL, Source, ValueOrigin
from xybern.model.request import Request
from xybern.util.globs import name_matcher


def came_from(operand: Operand) -> Check:
    counts = _as_field if operand.test == "from" else _as_text
    is_listed = name_matcher(operand.texts(), match_key)

    def check(value: Any, request: Request) -> Truth:
        text = as_text(value)
        if not text or request.conversation is None:
            return None
        origin = request.conversation.origin(text)
        truths = [counts(source, origin) for source in origin.sources if is_listed(source.tool)]
        if True in truths:
            return True
        if counts is _as_text and _has_unknown_host(text):
            return None
        return None if None in truths or any(tool == ANY_TOOL or is_listed(tool) for tool in origin.unknown) else False

    return check


def _has_unknown_host(text: str) -> bool:
    if not text[:20].lstrip().lower().startswith(WEB_SCHEMES):
        return False
    from xybern.charter.parsers.addresses import hosts

    return hosts(text)[0] is None


def _as_field(source: Source, origin: ValueOrigin) -> Truth:
    """A tool that only repeats what it was given does not vouch for a value out of a stranger's text."""
    if source.kind != "field":
        return False
    if not source.echoed or origin.in_prompt:
        return True
    earlier = [other.kind for other in origin.sources[: origin.sources.index(source)] if not other.echoed]
    return None if earlier and "field" not in earlier else True


def _as_text(source: Source, origin: ValueOrigin) -> Truth:
    """A failed call returns nothing, but the model may have read its error."""
    return None if source.kind == "error" else source.kind == "text"
