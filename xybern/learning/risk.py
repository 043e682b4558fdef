"""A tool's risk, for people to read. Rules see only what a Charter declares, so a guess never allows anything."""

from typing import NamedTuple

from xybern.charter import Charter
from xybern.charter.guesses.effects import Effect, effect_of
from xybern.model.agents import Tool

_BY_EFFECT = {Effect.READS: "low", Effect.ADDS: "medium", Effect.CHANGES: "medium", Effect.IRREVERSIBLE: "high"}


class Risk(NamedTuple):
    level: str | None
    declared: bool

    def __str__(self) -> str:
        return "unknown" if self.level is None else self.level if self.declared else f"{self.level}, inferred"


def risk_of(tool: Tool, charter: Charter | None) -> Risk:
    if charter is not None and (level := charter.contents.risk_of(tool.name)):
        return Risk(level, declared=True)
    return Risk(_BY_EFFECT.get(effect_of(tool)), declared=False)
