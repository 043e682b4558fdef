"""Globs with `*` and `?` match in linear time, and an index finds which of many match a name."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from operator import methodcaller

Matcher = Callable[[str], bool]

_WILDCARD = re.compile(r"[*?]")


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


@lru_cache(maxsize=4096)  # Rules that share a glob share its matcher, which keeps a large Charter compact.
def matcher(pattern: str) -> Matcher:
    """Make a function that says whether a whole text matches. The caller deals with case."""
    core = pattern.strip("*")
    if is_glob(core):
        expression = cache(lambda: _expression(pattern))  # Compiling is slow, and most globs are never reached.
        return lambda text: expression().fullmatch(text) is not None
    if pattern.startswith("*"):
        return (lambda text: core in text) if pattern.endswith("*") else methodcaller("endswith", core)
    return methodcaller("startswith", core) if pattern.endswith("*") else core.__eq__


def any_matcher(patterns: Iterable[str]) -> Matcher:
    matchers = [matcher(pattern) for pattern in patterns]
    return matchers[0] if len(matchers) == 1 else lambda text: any(matches(text) for matches in matchers)


def name_matcher(globs: Iterable[str], key: Callable[[str], str]) -> Matcher:
    """Make a function that says whether a name fits any of the globs, once `key` has normalised both."""
    matches = any_matcher(map(key, globs))
    return lambda name: matches(key(name))


def _expression(pattern: str) -> re.Pattern[str]:
    first, *rest = (".".join(map(re.escape, part.split("?"))) for part in pattern.split("*"))
    # The earliest place for each part is always good enough, so atomic groups forbid backtracking.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


class GlobIndex:
    """This holds numbers filed under globs. A glob is only tried on names that hold the rarest of its literal parts."""

    def __init__(self) -> None:
        self._names: dict[str, set[int]] = {}
        self._globs: dict[str, set[int]] = {}
        self._by_literal: dict[str, list[tuple[Matcher, set[int]]]] = {}
        self._lengths: set[int] = set()

    def add(self, pattern: str, number: int) -> None:
        if not is_glob(pattern):
            self._names.setdefault(pattern, set()).add(number)
            return
        if pattern not in self._globs:
            numbers = self._globs[pattern] = set()
            literal = min(_WILDCARD.split(pattern), key=self._crowding)
            self._by_literal.setdefault(literal, []).append((matcher(pattern), numbers))
            self._lengths.add(len(literal))
        self._globs[pattern].add(number)

    def find(self, name: str) -> list[set[int]]:
        """Give the numbers under each pattern that matches."""
        found = [self._names[name]] if name in self._names else []
        for length in self._lengths:
            parts = {name[start : start + length] for start in range(len(name) - length + 1)} if length else {""}
            for literal in self._by_literal.keys() & parts:
                found += [numbers for matches, numbers in self._by_literal[literal] if matches(name)]
        return found

    def _crowding(self, literal: str) -> tuple[bool, int, int]:
        return not literal, len(self._by_literal.get(literal, ())), -len(literal)
