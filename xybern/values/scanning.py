"""RE2 scans any text in linear time. It is imported, and a pattern is compiled, only when first needed."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

_compiled: dict[object, Any] = {}
_of_parents: list[object] = []


def as_bytes(text: str) -> bytes:
    """Give one byte for each character, so that positions in it are positions in the text."""
    return text.encode("ascii", "replace")


def spans(pattern: str, data: bytes) -> Iterator[tuple[int, int]]:
    if pattern not in _compiled:
        import re2

        _compiled[pattern] = re2.compile(pattern.encode(), _options())
    return (found.span() for found in _compiled[pattern].finditer(data))


class Scanner:
    """This says in one pass which of several patterns occur."""

    def __init__(self, *patterns: str) -> None:
        self._patterns = patterns

    def which(self, data: bytes) -> list[int]:
        return (_compiled.get(self) or self._compile())(data) or []

    def _compile(self) -> Callable[[bytes], list[int] | None]:
        import re2

        patterns = re2.Set.SearchSet(_options())
        for pattern in self._patterns:
            patterns.Add(pattern.encode())
        patterns.Compile()
        _compiled[self] = patterns.Match
        return patterns.Match  # type: ignore[no-any-return]


def _options() -> Any:
    options = sys.modules["re2"].Options()
    options.encoding, options.never_capture, options.log_errors = options.Encoding.LATIN1, True, False
    return options


def _start_afresh() -> None:
    """A thread of the parent may have held a pattern's lock, so a child neither uses nor frees those patterns."""
    if _compiled:
        _of_parents.append(_compiled.copy())
        _compiled.clear()
        sys.modules["re2"].purge()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_start_afresh)
