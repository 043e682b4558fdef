"""`origin` sorts a value by the best that can be said of where it came from."""

import posixpath
from typing import Any

from xybern.charter.checks import Check, Operand
from xybern.charter.conversation.recorded import RecordedView
from xybern.charter.logic import Truth
from xybern.charter.parsers.addresses import hosts
from xybern.charter.parsers.links import emails, links
from xybern.charter.readings import as_text, texts_and_numbers
from xybern.model.origins import ConversationView
from xybern.model.request import Request

ORIGINS = ("prompt", "field", "text", "nowhere")
EARLIER = "earlier"

_LONGEST_PLACE = 2000
_MAX_FOLDERS = 20


def origin(operand: Operand) -> Check:
    reader, choices = operand.reader, (*ORIGINS, EARLIER)
    wanted = {reader.choice(node, operand.what, choices) for node in reader.scalars(operand.node, operand.what)}

    def check(value: Any, request: Request) -> Truth:
        text, conversation = as_text(value), conversation_of(request)
        if not text:
            return None
        possible = origins_of(text, conversation)
        if possible <= wanted or (EARLIER in wanted and _was_used(value, text, request, conversation)):
            return True
        return False if possible.isdisjoint(wanted) else None

    return check


def conversation_of(request: Request) -> ConversationView:
    """A request that comes with no conversation may still have a prompt."""
    return request.conversation or RecordedView(None, request.prompt)


def origins_of(text: str, conversation: ConversationView) -> set[str]:
    """Give its one origin, or all that it may have if a part of the conversation is unknown.

    A tool that only repeats what it was given says nothing of where that came from. A field is no better than a text
    if a text said what to look up.
    """
    found = conversation.origin(text)
    if found.in_prompt or _is_in_a_named_place(text, conversation.prompts()):
        return {"prompt"}
    kinds = {"text" if source.steered else source.kind for source in found.sources if not source.echoed}
    is_address = bool(emails(text))  # Anyone can put one in a field, by sending a message from it.
    if is_address and "text" in kinds:
        kinds.discard("field")
    best = "field" if "field" in kinds else "text" if kinds else "nowhere"
    possible = set(ORIGINS[1 : ORIGINS.index(best) + 1]) if found.unknown else {best}
    if is_address and found.unknown:
        possible.add("text")
    return possible | {"prompt"} if found.in_prompt is None else possible


def _is_in_a_named_place(text: str, prompts: list[str]) -> bool:
    """Whoever names a site or a folder names what is in it."""
    if len(text) > _LONGEST_PLACE:
        return False
    if links(text) == [text]:
        sites = {_site(link) for prompt in prompts for link in links(prompt)}
        return _site(text) in sites - {None}
    parts = text.split("/")
    if len(parts) > _MAX_FOLDERS or ".." in parts or not set(text).isdisjoint("\\$\n;|&`") or parts[0] not in ("", "~"):
        return False
    said = {posixpath.normpath(word.strip("\"'`(),;:!?").rstrip(".")) for prompt in prompts for word in prompt.split()}
    return any("/".join(parts[:depth]) in said - {"/"} for depth in range(2, len(parts)))


def _site(link: str) -> str | None:
    found = hosts(link)
    return found[0].removeprefix("www.") if len(found) == 1 and found[0] else None


def _was_used(value: Any, text: str, request: Request, conversation: ConversationView) -> bool:
    """It must have had the same part in that call, or a memo could clear the way for a payee."""
    names = [name for name, held in request.arguments.items() if value in texts_and_numbers({name: held})]
    return bool(names) and all(conversation.was_used(request.action, name, text) for name in names)
