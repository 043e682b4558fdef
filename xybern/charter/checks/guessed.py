"""`effect` and `asked_for`, which guess from the words of a tool's name."""

from functools import lru_cache
from typing import Any

from xybern.charter.checks import Check, Operand, on_text
from xybern.charter.checks.provenance import conversation_of
from xybern.charter.guesses.effects import Effect, effect_of
from xybern.charter.guesses.intent import was_asked_for
from xybern.charter.logic import Truth
from xybern.model.agents import Tool
from xybern.model.request import Request

_EFFECTS = tuple(effect.name.lower() for effect in Effect if effect is not Effect.UNKNOWN)
_LONGEST_NAME = 200


def effect(operand: Operand) -> Check:
    reader = operand.reader
    wanted = {reader.choice(node, operand.what, _EFFECTS) for node in reader.scalars(operand.node, operand.what)}

    def check(name: str) -> Truth:
        found = _effect(name) if len(name) <= _LONGEST_NAME else Effect.UNKNOWN
        return None if found is Effect.UNKNOWN else found.name.lower() in wanted

    return on_text(check)


@lru_cache(maxsize=1024)
def _effect(name: str) -> Effect:
    return effect_of(Tool(name))


def asked_for(operand: Operand) -> Check:
    wanted = operand.reader.boolean(operand.node, operand.what)

    def check(name: Any, request: Request) -> Truth:
        if type(name) is not str or len(name) > _LONGEST_NAME:
            return None
        found = was_asked_for(name, request.arguments, conversation_of(request))
        return None if found is None else found == wanted

    return check
