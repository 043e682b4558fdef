"""A tool's risk, for people to read. Rules see only what a Charter declares, so a guess never allows anything."""

from typing import NamedTuple

from xybern.charter import Charter
from xybern.learning.roles import Effect, effect_of
from xybern.model.agents import Tool

_BY_EFFECT = {Effect.READS: "low", Effect.CHANGES: "medium", Effect.IRREVERSIBLE: "high"}


class Risk(NamedTuple):
    level: str | None
    declared: bool

    def __str__(self) -> str:
        return "unknown" if self.level is None else self.level if self.declared else f"{self.level}, inferred"


def risk_of(tool: Tool, charter: Charter | None) -> Risk:
    if charter is not None and (level := charter.contents.risk_of(tool.name)):
        return Risk(level, declared=True)
    # A server's annotations are its own word, so they may raise what the name suggests but never lower it.
    effects = [effect_of(tool.name, tool.description), _annotated(tool.annotations or {})]
    known = [effect for effect in effects if effect is not Effect.UNKNOWN]
    return Risk(_BY_EFFECT[max(known, key=lambda effect: effect.value)] if known else None, declared=False)


def _annotated(annotations: dict[str, object]) -> Effect:
    if annotations.get("readOnlyHint") is True:
        return Effect.READS
    if annotations.get("destructiveHint") is True:
        return Effect.IRREVERSIBLE
    return (
        Effect.CHANGES
        if False in (annotations.get("readOnlyHint"), annotations.get("destructiveHint"))
        else Effect.UNKNOWN
    )
