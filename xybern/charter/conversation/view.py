"""A conversation as one request sees it."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from xybern.charter.checks.local import is_named_in
from xybern.charter.conversation.result import Sought, ToolResult
from xybern.charter.conversation.store import Transcript
from xybern.charter.readings import UNKNOWN, as_text, texts_and_numbers
from xybern.model.names import match_key
from xybern.model.origins import ANY_TOOL, Returned, Source, ValueOrigin
from xybern.model.record import MAX_ORIGINS, MAX_TRACED
from xybern.model.request import Request
from xybern.util.globs import Matcher

_MAX_SEARCHED = 20_000  # Links are traced unasked in so many characters of each argument.
_NOTHING_KNOWN = Transcript()
_NOTHING_KNOWN.has_gap = True


class View:
    """Data can pass between the runs in one `session()` block, so a request can be in more than one conversation."""

    __slots__ = ("_asked", "_origins", "_parts", "_user", "_writes_to")

    def __init__(self, parts: Sequence[Transcript], user: str | None = None, is_blind: bool = False) -> None:
        self._parts = [_NOTHING_KNOWN] if is_blind else parts
        self._writes_to = parts
        self._user = user
        self._origins: dict[str, ValueOrigin] = {}
        self._asked: dict[str, None] = {}

    def prompts(self) -> list[str]:
        said = (prompt for part in self._parts for prompt in part.prompts if prompt.user in (None, self._user))
        return list({prompt.text: None for prompt in said})

    def in_prompt(self, value: str) -> bool | None:
        self._asked[value] = None
        return self._in_prompt(value)

    def origin(self, value: str) -> ValueOrigin:
        self._asked[value] = None
        return self._origin(value)

    def returned(self, tools: Matcher) -> Returned:
        found = [each for each in self._results() if not each.is_replaced and not each.failed and tools(each.key)]
        own = [result.structure for result in found if result.is_for(self._user)]
        is_whole = len(own) == len(found) and not any(tool == ANY_TOOL or tools(tool) for tool in self._unknown())
        return Returned(own, is_whole)

    def was_used(self, tool: str, argument: str, value: str) -> bool:
        key, sought = match_key(tool), Sought.of(value)
        own = (result for result in self._results() if result.key == key and result.is_for(self._user))
        return any(result.was_given_as(argument, sought) for result in own)

    def add_result(self, request: Request, value: object, failed: bool = False) -> None:
        """A result that may be another person's is kept as unknown."""
        value = value if self._parts is self._writes_to else UNKNOWN
        result = ToolResult(request.action, request.encoded, value, request.step, failed, request.id)
        result.users = (self._user,)
        for part in self._writes_to:
            part.keep(result)

    def traced(self, arguments: dict[str, Any] | None) -> tuple[ValueOrigin, ...]:
        """Give the origin of each value that a rule asked about, and then of those in these arguments."""
        values = self._asked if arguments is None else self._asked | dict.fromkeys(values_in(arguments))
        if not values:
            return ()
        short = [value for value in values if 0 < len(value) <= MAX_TRACED][:MAX_ORIGINS]
        return (*[replace(self._origin(value), flagged=value in self._asked) for value in short],)

    def _in_prompt(self, value: str) -> bool | None:
        said = [prompt.folded for part in self._parts for prompt in part.prompts if prompt.user in (None, self._user)]
        found = is_named_in(value, said) if said else None
        return None if found is False and any(part.lacks_prompts or part.has_gap for part in self._parts) else found

    def _origin(self, value: str) -> ValueOrigin:
        origin = self._origins.get(value)
        if origin is None:
            sources, others = self._sources(Sought.of(value))
            origin = ValueOrigin(value, self._in_prompt(value), sources, (*self._unknown(), *others))
            self._origins[value] = origin
        return origin

    def _sources(self, sought: Sought) -> tuple[tuple[Source, ...], dict[str, None]]:
        """Also name the tools that gave it in a field to another user, which vouches for nothing here."""
        clue = sought.clue
        found: dict[object, Source] = {}
        others: dict[str, None] = {}
        for result in self._results() if sought.whole else ():
            if clue in result.folded or result.hides_letters:
                for kind in result.kinds(sought):
                    echoed = result.was_given(sought)
                    if kind == "field" and not result.is_for(self._user):
                        others[result.key] = None
                    elif (result.key, kind, echoed, False) not in found:
                        steered = kind == "field" and not echoed and self._was_steered(result)
                        source = Source(result.tool, kind, result.step, echoed, steered)
                        found.setdefault((result.key, kind, echoed, steered), source)
        return tuple(found.values()), others

    def _was_steered(self, lookup: ToolResult) -> bool:
        """A stranger who cannot write a field can still have the model look up the record that has it."""
        if lookup.is_steered is None:
            results = self._results()
            earlier = results[: results.index(lookup)] if lookup in results else results
            lookup.is_steered = any(
                _kinds_in(earlier, query) == {"text"} and not self._in_prompt(query.whole) for query in lookup.queries
            )
        return lookup.is_steered

    def _results(self) -> list[ToolResult]:
        if len(self._parts) == 1:
            return self._parts[0].results
        return list({result: None for part in self._parts for result in part.results})

    def _unknown(self) -> tuple[str, ...]:
        return self._parts[0].unknown if len(self._parts) == 1 else sum((part.unknown for part in self._parts), ())


def supposed(prompt: str | None, returned: Mapping[str, object] | None) -> View:
    """Give a conversation in which the person has said this, and each of these tools has returned once."""
    transcript = Transcript()
    transcript.add_prompt(prompt or "")
    for step, (tool, result) in enumerate((returned or {}).items(), 1):
        transcript.add_result(tool, None, result, step)
    return View([transcript])


def _kinds_in(results: list[ToolResult], sought: Sought) -> set[str]:
    holding = (result for result in results if sought.clue in result.folded or result.hides_letters)
    kinds = {kind for result in holding if not result.was_given(sought) for kind in result.kinds(sought)}
    return {"field" if kind == "field" else "text" for kind in kinds}


def values_in(arguments: dict[str, Any]) -> list[str]:
    """Give the texts and numbers at any depth, and the links and e-mail addresses inside them."""
    from xybern.charter.parsers import links

    starts = {name: value[:_MAX_SEARCHED] if type(value) is str else value for name, value in arguments.items()}
    texts = [text for value in texts_and_numbers(starts, MAX_ORIGINS)[:MAX_ORIGINS] if (text := as_text(value))]
    prose = "\n".join(text[:_MAX_SEARCHED] for text in texts)
    return [*texts, *links.links(prose), *links.emails(prose)]
