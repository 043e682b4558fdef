"""What a tool does is guessed from its name, its description and its server's annotations."""

from enum import IntEnum, auto
from typing import Any

from xybern.charter.guesses.words import vocabulary, words_of
from xybern.model.agents import Tool


class Effect(IntEnum):
    READS = auto()
    ADDS = auto()  # It makes something new, which reaches nobody else and replaces nothing.
    UNKNOWN = auto()
    CHANGES = auto()
    IRREVERSIBLE = auto()


_VERBS = {
    Effect.READS: vocabulary(
        "analyse analyze browse calculate cat check compare compute convert count describe diff estimate"
        " explain extract fetch find get glob grep inspect list load look lookup ls parse peek preview query read"
        " retrieve scan scrape search see select show stat summarise summarize think translate validate verify view"
        " visit"
    ),
    Effect.ADDS: vocabulary("add append clone copy create download draft duplicate insert make mkdir pull save"),
    Effect.CHANGES: vocabulary(
        "accept activate adjust apply approve archive assign attach ban block book cancel change clear close commit"
        " configure deactivate decline deploy detach disable edit empty enable exec execute export follow forward grant"
        " import install invite isolate issue launch lock mark merge message modify move notify order patch place post"
        " publish push put quarantine reboot register reject rename replace reply reschedule reserve reset resize"
        " restart restore revoke rollback rotate run scale schedule send set share start stop submit subscribe suspend"
        " switch toggle turn unblock unlock unsubscribe update upload upsert write"
    ),
    Effect.IRREVERSIBLE: vocabulary(
        "buy charge checkout delete destroy drop erase kill pay purchase purge refund remove rm sell terminate transfer"
        " truncate wipe wire withdraw"
    ),
}
_EFFECTS = {verb: effect for effect, verbs in _VERBS.items() for verb in verbs}
_ALSO_NOUNS = vocabulary("book checkout issue message order post")
_NEVER_NOUNS = vocabulary("add create delete destroy erase insert modify remove send terminate wipe")

REMOVING = vocabulary("clear delete destroy drop empty erase purge remove rm truncate wipe")
SHELLS = vocabulary("bash shell terminal sh")
MONEY = vocabulary("money payment fund cash payout transaction transfer")
CREDENTIALS = vocabulary("credential key passcode password secret token")
# To add one of these lets someone in, speaks to someone, or commits the person to something.
_REACHING = CREDENTIALS | vocabulary(
    "access account admin attendee booking collaborator comment deployment grant guest hook instance invitation invite"
    " issue job member message order owner participant permission policy post release reply request reservation review"
    " role rule subscription user webhook"
)


def effect_of(tool: Tool) -> Effect:
    """A server's annotations are its own word, so they may raise what the name suggests but never lower it."""
    effects = {_as_named(tool.name, tool.description), _as_annotated(tool.annotations or {})} - {Effect.UNKNOWN}
    return max(effects, default=Effect.UNKNOWN)


def verbs_of(words: list[str]) -> list[str]:
    """Give the leading verb of a name, and any later word that must be one too."""
    if words[-1:] in (["get"], ["list"], ["lookup"], ["search"]) and words[0] in _ALSO_NOUNS:
        return words[-1:]
    places = [at for at, word in enumerate(words) if word in _EFFECTS]
    return [
        words[at]
        for at in places
        if at == places[0] or words[at - 1] in ("and", "or", "then") or words[at] in _NEVER_NOUNS
    ]


def effect_of_verb(verb: str) -> Effect:
    return _EFFECTS.get(verb, Effect.UNKNOWN)


def _as_annotated(hints: dict[str, Any]) -> Effect:
    only_reads, destroys = hints.get("readOnlyHint"), hints.get("destructiveHint")
    if only_reads is True:
        return Effect.READS
    if destroys is True:
        return Effect.IRREVERSIBLE
    return Effect.CHANGES if False in (only_reads, destroys) else Effect.UNKNOWN


def _as_named(name: str, description: str | None) -> Effect:
    words = words_of(name)
    verbs = verbs_of(words) or words_of((description or "")[:40])[:1]
    effect = max(map(effect_of_verb, verbs), default=Effect.UNKNOWN)
    if effect is Effect.READS:
        return effect
    if SHELLS.intersection(words) or (effect is not Effect.UNKNOWN and MONEY.intersection(words)):
        return Effect.IRREVERSIBLE
    return Effect.CHANGES if effect is Effect.ADDS and _REACHING.intersection(words) else effect
