"""The values that say where a call reaches, for a tool that no rule describes."""

from collections.abc import Iterator
from typing import Any

from xybern.charter.guesses.effects import Effect, effect_of
from xybern.charter.guesses.roles import Role, gives_access, role_of
from xybern.charter.guesses.words import vocabulary, words_of
from xybern.charter.parsers import links
from xybern.charter.readings import UNKNOWN, elements, is_unreadable
from xybern.model.agents import Tool

_PROGRAMS = vocabulary("code script")


def paths(tool: str, arguments: dict[str, Any]) -> list[Any]:
    return [value for role, _, value in _with_roles(tool, arguments) if role in (Role.PATH, None)]


def targets(tool: str, arguments: dict[str, Any]) -> list[Any]:
    """Give whom or what it sends to, or lets in. What a program or a payment amounts to is unknown."""
    effect = effect_of(Tool(tool))
    found: list[Any] = []
    for role, name, value in _with_roles(tool, arguments):
        if role in (Role.COMMAND, Role.SQL) or (role is Role.AMOUNT and effect is Effect.IRREVERSIBLE):
            found.append(UNKNOWN)
        elif role in (None, Role.URL, Role.MAILBOX, Role.DESTINATION) or gives_access(tool, name, value):
            found.append(value)
    if effect is not Effect.READS:
        text, _ = links.text_of(arguments)
        found += links.links(text) + links.emails(text)
    return found


def _with_roles(tool: str, arguments: dict[str, Any]) -> Iterator[tuple[Role | None, str, Any]]:
    """Give each value that has a role. An unreadable one comes with None, since it might have any."""
    effect = effect_of(Tool(tool))
    waiting: list[tuple[str, Any]] = [("", arguments)]
    for name, held in waiting:
        for value in elements([held]):
            if is_unreadable(value):
                yield None, name, value
            elif type(value) is dict:
                waiting += value.items()
            elif value not in (None, "") and (role := _role(name, value, tool, effect)):
                yield role, name, value


def _role(name: str, value: Any, tool: str, effect: Effect) -> Role | None:
    last = words_of(name)[-1:]
    if effect > Effect.ADDS and _PROGRAMS.intersection(last) and type(value) is str and not value.isalnum():
        return Role.COMMAND
    return role_of(name, value, {}, tool, Effect.CHANGES if effect is Effect.UNKNOWN else effect)
