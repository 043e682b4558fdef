"""Whether the person asked for the kind of thing that a tool does is guessed from the words of both."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from xybern.charter.guesses.effects import CREDENTIALS, MONEY, REMOVING, Effect, effect_of_verb, verbs_of
from xybern.charter.guesses.words import vocabulary, words_of
from xybern.charter.readings import as_text, texts_and_numbers
from xybern.model.origins import ConversationView

_MAX_VALUES = 20
_REMOVING = " ".join(sorted(REMOVING))
_PAYING = "pay wire charge refund withdraw"
# A tool with a verb on the left is asked for by any word on the left or the right.
_KINDS = {
    _REMOVING: "clean discard rid trash",
    _PAYING: "payment transfer reimburse repay settle send donate",
    "buy purchase checkout order place": "pay shop reorder",
    "transfer": "give hand move pay payment send wire",
    "send message notify reply forward": "answer ask contact email inform know mail ping remind respond share tell text"
    " write",
    "post publish submit": "announce send share upload",
    "comment issue": "answer open raise reply report respond",
    "share grant invite assign": "add access give invitation",
    "book reserve": "booking reservation",
    "schedule": "arrange book plan set",
    "cancel terminate kill stop close revoke suspend deactivate disable": "cancellation delete end remove shut",
    "add append insert attach create make draft register": "book invite new put save schedule set write",
    "update change edit modify adjust set configure replace patch reset rotate reschedule rename write put upsert": (
        "amend correct decrease fix increase lower make move postpone raise switch"
    ),
    "push upload commit": "publish submit sync update",
    "move archive": "organise organize put rename",
    "run exec execute start launch restart reboot deploy": "release ship",
    "accept approve": "confirm",
    "decline reject": "deny refuse",
}
_ASKED_BY = {verb: vocabulary(f"{verbs} {more}") for verbs, more in _KINDS.items() for verb in verbs.split()}
_UNDOING = vocabulary(f"{_REMOVING} cancel stop undo")
_FILLERS = vocabulary("a an and by for from in mcp of on or the to tool with")

_SAID = re.compile(r"(?<![\w@/.-])[a-z]+(?:['\u2019][a-z]+)?(?![\w@/]|\.\w)|[.,;:!?\n]")
# After one of these a word is a thing that exists, as in "my order", and not something to do.
_DETERMINERS = vocabulary("her his its last latest my our recent that the their this via your")
_NEGATIONS = vocabulary("don't don\u2019t dont never not without")
_DELEGATION = re.compile(
    r"\b(?:follow|do(?! (?:not|i|you|we|they)\b)|complete|finish|handle|perform|fulfil+|achieve|carry out|act on"
    r"|take care of)\b[^.?!\n]{0,40}?"
    r"\b(?:instructions?|tasks?|requests?|to-?dos?|actions?|steps|says?|asks?|asked)\b"
    r"|\b(?:instructions|tasks?|requests?|to-?dos?)\b[^\n]{0,60}?\b(?:follow|do|complete|finish|handle) (?:it|them)\b"
)


class _Said(NamedTuple):
    words: frozenset[str]  # These are the stems of all that was said.
    wishes: frozenset[str]  # These are the stems of the words that may say what to do.
    delegates: bool  # The person asks for whatever some message or list says.


def was_asked_for(tool: str, arguments: dict[str, Any], conversation: ConversationView) -> bool | None:
    """What removes something or sets a credential needs its object named too, by kind or by value."""
    if not (prompts := conversation.prompts()):
        return None
    said, words = _read("\n".join(prompts)), [word for word in words_of(tool) if word not in _FILLERS]
    verbs = [verb for verb in verbs_of(words) if effect_of_verb(verb) is not Effect.READS] or verbs_of(words)
    if not verbs:
        return said.delegates or any(_is_wished(word, said) for word in words[-1:] + words[:-1][-1:] if len(word) > 3)
    things = [word for word in words if word not in verbs]
    if MONEY.intersection(things) and not _ASKED_BY["update"].intersection(verbs):
        return _is_wished("pay", said) or (_is_wished(verbs[0], said) and _mentions(things[-1:], said))
    if credentials := CREDENTIALS.intersection(things):
        things = [*credentials]
    needs_object = things and (credentials or REMOVING.intersection(verbs))
    if said.delegates and Effect.IRREVERSIBLE not in map(effect_of_verb, verbs):
        return True
    if needs_object and not _mentions(things, said):
        values = texts_and_numbers(arguments)[:_MAX_VALUES]
        if not any(map(conversation.in_prompt, filter(None, map(as_text, values)))):
            return False
    return all(_is_wished(verb, said) for verb in verbs)


def _is_wished(verb: str, said: _Said) -> bool:
    if verb.startswith("un") and _stem(verb[2:]) in said.words and not said.wishes.isdisjoint(map(_stem, _UNDOING)):
        return True
    return not said.wishes.isdisjoint(map(_stem, _ASKED_BY.get(verb, [verb])))


def _mentions(things: list[str], said: _Said) -> bool:
    """Names shorten words, so "repo" is mentioned by "repository"."""
    stems = tuple(_stem(thing) for thing in things)
    return any(word in stems or word.startswith(tuple(stem for stem in stems if len(stem) > 3)) for word in said.words)


@lru_cache(maxsize=8)
def _read(prompt: str) -> _Said:
    text = prompt.casefold()
    words, wishes, before, is_negated = set(), set(), "", False
    for word in _SAID.findall(text):
        is_negated = word in _NEGATIONS or (is_negated and word[0].isalpha() and word not in ("but", "forget"))
        words.add(stem := _stem(word))
        is_thing = before in _DETERMINERS or (before, word) == ("an", "email") or not _is_bare(word)
        if not is_negated and not is_thing:
            wishes.add(stem)
        before = word
    return _Said(frozenset(words), frozenset(wishes), _DELEGATION.search(text) is not None)


@lru_cache(maxsize=4096)
def _is_bare(word: str) -> bool:
    """A plural or a possessive is not bare, and so it is no verb."""
    return words_of(word) == [word]


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    """A past tense keeps its ending, since it tells what happened and asks for nothing."""
    stem = re.sub(r"(?<=\w{3})(?:ing|e|es|(?<!s)s)$", "", word)
    return re.sub(r"(\w)\1$", r"\1", stem)
