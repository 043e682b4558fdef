"""Where a value came from, and what else rules can ask of a conversation."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from xybern.util.globs import Matcher

ANY_TOOL = "*"  # In a list of tools whose results are unknown, this stands for all of them.

SourceKind = Literal["field", "text", "error"]


class Source(Struct, frozen=True, omit_defaults=True, gc=False):
    """A result held the value: as the whole of a field, inside a longer text, or in the error of a failed call."""

    tool: str
    kind: SourceKind
    step: int | None = None  # It has none if it was read back from a framework's messages.
    echoed: bool = False  # The value was among that call's own arguments.
    steered: bool = False  # That call looked up something that only an earlier text had named.


class ValueOrigin(Struct, frozen=True, omit_defaults=True, gc=False):
    value: str  # A record leaves it empty where it is masked, or the arguments are not kept.
    in_prompt: bool | None = None
    sources: tuple[Source, ...] = ()  # These are the first of each tool and kind, oldest first.
    unknown: tuple[str, ...] = ()  # Some results of these tools were dropped, or are in another process.
    flagged: bool = False  # A rule asked where this value came from.


class Returned(Struct, frozen=True, gc=False):
    """What some tools have returned, in JSON form."""

    results: Sequence[Any] = ()
    is_whole: bool = False


class ConversationView(Protocol):
    """This is a conversation as one request sees it. Tools are matched by their `match_key`."""

    def in_prompt(self, value: str) -> bool | None: ...

    def origin(self, value: str) -> ValueOrigin: ...

    def returned(self, tools: Matcher) -> Returned: ...

    def prompts(self) -> list[str]:
        """Give what the person has said, oldest first."""

    def was_used(self, tool: str, argument: str, value: str) -> bool:
        """Say whether this tool has already run with this value in this argument."""


def described(origins: Iterable[ValueOrigin]) -> Iterator[str]:
    """Give an approver one sentence for each value that a rule asked about, or that stood in a stranger's text."""
    for origin in origins:
        in_text = not origin.in_prompt and any(source.kind != "field" for source in origin.sources)
        if origin.flagged or in_text:
            yield describe(origin)


def describe(origin: ValueOrigin) -> str:
    text = " ".join(origin.value.replace("”", '"').split())  # A value must not end its own quotation or line.
    value = f"“{text if len(text) <= 80 else text[:79] + '…'}”" if text else "A value"
    places = ["what the person said"] * bool(origin.in_prompt) + list(map(_place, origin.sources[:3]))
    is_sure = origin.in_prompt is not None and not origin.unknown
    if places:
        only = "only " if is_sure and len(origin.sources) + bool(origin.in_prompt) == 1 else ""
        return f"{value} appears {only}in {', and in '.join(places)}."
    if is_sure:
        return f"{value} appears neither in what the person said nor in anything that a tool returned."
    return f"{value} appears nowhere in the part of the conversation that is known."


def _place(source: Source) -> str:
    step = "earlier" if source.step is None else f"in step {source.step}"
    if source.kind == "error":
        return f"the error that {source.tool} gave {step}"
    what = "a field" if source.kind == "field" else "the text"
    place = f"{what} that {source.tool} returned {step}"
    if source.echoed:
        return f"{place}, after being given it"
    return f"{place}, when asked for something that only an earlier text had named" if source.steered else place
