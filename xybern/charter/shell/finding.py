"""This module reads the words of `find`, which are a small language of their own."""

from itertools import pairwise, takewhile

from xybern.charter.shell.words import BELOW, NAME, WILDCARDS

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_ACTIONS = (*_RUNS, "-delete", "-print", "-print0")


def found(words: list[str]) -> list[str]:
    """Returns patterns for the paths that it finds."""
    given = [word for word in words[1:] if word not in ("-H", "-L", "-P", "-E")]
    roots = list(takewhile(lambda word: not word.startswith("-") and word not in ("(", "!"), given))
    names: list[str] = []
    for branch in _branches(given[len(roots) :]):
        tests = list(takewhile(lambda word: word not in _ACTIONS, branch))
        if "-prune" in branch and tests == branch:
            continue
        sought = (
            name.rpartition("/")[2].translate(WILDCARDS)
            for before, test, name in zip(["", *tests], tests, tests[1:], strict=False)
            if test in ("-name", "-iname", "-path", "-ipath") and before not in ("!", "-not")
        )
        names.append(next(sought, NAME))
    if any(word in ("!", "-not") and after == "(" for word, after in pairwise(given)):
        names = [NAME]
    return [f"{root.rstrip('/')}/{BELOW}/{name}" for root in roots or ["."] for name in dict.fromkeys(names or [NAME])]


def finds_only_empty(words: list[str]) -> bool:
    tests = list(takewhile(lambda word: word not in _ACTIONS, words))
    return "-empty" in tests and {"-o", "-or", ",", "!", "-not"}.isdisjoint(words)


def _branches(expression: list[str]) -> list[list[str]]:
    branches: list[list[str]] = [[]]
    for word in expression:
        if word in ("-o", "-or", ","):
            branches.append([])
        else:
            branches[-1].append(word)
    return branches


def commands(words: list[str]) -> list[list[str]]:
    """Returns what it runs, with `{}` left in."""
    runs: list[list[str]] = []
    running = False
    for word in words:
        if not running and word in _RUNS:
            runs.append([])
            running = True
        elif running and (word == ";" or (word == "+" and runs[-1][-1:] == ["{}"])):
            running = False
        elif running:
            runs[-1].append(word)
    return [run for run in runs if run]
