"""What the requests and replies of every format are read into."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from xybern.exceptions import XybernError
from xybern.util.json_text import without_repeats

Json = dict[str, Any]

MAX_BODY = 128 << 20  # A reply may hold generated images.


class UnreadableBody(XybernError):
    """A request or reply does not follow its format. The message repeats none of its values."""


class RequestedCall(Struct, eq=False):
    """A tool call that a model asks for."""

    id: str | None
    name: str
    arguments: Json | None  # This is None if the model wrote anything but a JSON object.
    item: Json  # This is the call as its format writes it.
    after: str | None = None  # This is the id of the item before it, in formats that need that one.
    refusal: str | None = None  # Whoever is handed the call sets this to keep it from the program.

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.id, str | None):
            raise UnreadableBody("A tool call's name or id is not text")

    def is_same(self, other: "RequestedCall") -> bool:
        return (self.id or None, self.name, self.arguments) == (other.id or None, other.name, other.arguments)


class SentResult(Struct):
    """What a program sends back for a call. Its content is `holder[key]`, where it can also be replaced."""

    id: str | None
    holder: Json
    key: str
    name: str | None = None  # Only formats whose calls may have no id give this.
    failed: bool = False

    @property
    def content(self) -> Any:
        return self.holder.get(self.key)

    def answers(self, call: RequestedCall) -> bool:
        return self.id == call.id if self.id and call.id else self.name == call.name


class ModelMessage(Struct):
    """One message of a request's history. Instructions and attached files are left out."""

    from_model: bool = False
    text: str = ""  # The person said this, unless the model did.
    calls: list[RequestedCall] = []
    results: list[SentResult] = []


class ToolSchema(Struct):
    name: str
    description: str | None = None
    parameters: Json | None = None


class Round(Struct, eq=False):
    """One answer of the provider's. A reply takes several when the model is told of a refusal."""

    id: str | None = None
    shown_id: str | None = None  # The program knows it by this id, which is that of the first round of a stream.
    calls: list[RequestedCall] = []
    parts: list[Json] = []  # These are all that the model said, refused calls too, as the format writes them.
    usage: Json = {}

    @property
    def refused(self) -> list[RequestedCall]:
        return [call for call in self.calls if call.refusal is not None]

    @property
    def allowed(self) -> list[RequestedCall]:
        return [call for call in self.calls if call.refusal is None]


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Readers take a body's shape for granted, and this turns the errors of any other shape into one."""
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UnreadableBody(f"{what} does not follow its format ({type(error).__name__})") from None


def arguments_of(written: Any) -> Json | None:
    """Text that programs could read in different ways, or might repair, gives None."""
    if written is None or written == "":
        return {}
    if isinstance(written, str):
        try:
            written = json.loads(written, object_pairs_hook=without_repeats)
        except (ValueError, RecursionError):
            return None
    return written if isinstance(written, dict) else None


def text_of(content: Any) -> str:
    """Content is text, or a list of parts of which some are text."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))


def count(usage: Json, names: Iterable[str]) -> int:
    return sum(max(number, 0) for name in names if type(number := usage.get(name)) is int)
