"""A tool's risk, for people to read. Rules see only what a Charter declares, so a guess never allows anything."""

from xybern.charter import Charter
from xybern.charter.guesses.effects import Effect, effect_of
from xybern.model.agents import Tool

_BY_EFFECT = {Effect.READS: "low", Effect.ADDS: "medium", Effect.CHANGES: "medium", Effect.IRREVERSIBLE: "high"}


def risk_of(tool: Tool, charter: Charter | None) -> str:
    if charter is not None and (level := charter.contents.risk_of(tool.name)):
        return level
    level = _BY_EFFECT.get(effect_of(tool))
    return f"{level}, inferred" if level else "unknown"
