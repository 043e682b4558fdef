"""`command`."""

import shlex
from typing import Any

from xybern.charter.checks import Check, Operand, on_text
from xybern.charter.logic import Truth, every, some
from xybern.charter.parsers.bash import Word
from xybern.charter.parsers.commands import Command, commands, program


def command(operand: Operand) -> Check:
    prefixes = []
    for typed in operand.texts():
        if set(typed).isdisjoint("*;&|<>$`\"'\n"):
            prefixes.append(typed.split())
        else:
            operand.reject(typed, "write the plain words that one command starts with, as `git push`")
    judge, across = _permitted if operand.strict else _suspected, operand.across
    return on_text(lambda text: across(judge(found, prefixes) for found in commands(text)))


def as_arguments(operand: Operand) -> Check:
    """A list of texts may be the words of one command, as well as several lines."""
    check = command(operand)

    def suspect(value: Any) -> Truth:
        return type(value) is list and all(type(word) is str for word in value) and check(shlex.join(value))

    return suspect


def _suspected(found: Command, prefixes: list[list[str]]) -> Truth:
    return some([_is_listed(found, prefixes), *(_suspected(inner, prefixes) for inner in found.inner + found.guesses)])


def _permitted(found: Command, prefixes: list[list[str]]) -> Truth:
    if found.inner_at and _is_listed(found, [prefix for prefix in prefixes if len(prefix) > found.inner_at]):
        return True  # the Charter spells out both the wrapper and what it runs
    truths = [_permitted(inner, prefixes) for inner in found.inner]
    return every(truths if found.transparent else [_is_listed(found, prefixes), *truths])


def _is_listed(found: Command, prefixes: list[list[str]]) -> Truth:
    truth = some(_starts_with(found.words, prefix) for prefix in prefixes)
    return None if truth and found.doubtful else truth


def _starts_with(words: list[Word], prefix: list[str]) -> Truth:
    if words[: len(prefix)] == prefix:
        return True
    if words[0] is None:
        return None
    if program(words[0]) != program(prefix[0]):
        return False
    for at, wanted in enumerate(prefix[1:], start=1):
        word = words[at] if at < len(words) else ""
        if word != wanted:
            return None if word is None or (word.startswith(("-", "+")) and _follow(words[at:], prefix[at:])) else False
    return None


def _follow(words: list[Word], wanted: list[str]) -> bool:
    """Whether the wanted words may come, in order, after options whose values we cannot tell apart."""
    remaining = iter(words)
    return None in words or all(word in remaining for word in wanted)
