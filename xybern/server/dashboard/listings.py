"""This module shows a Charter's lines: coloured, compared with another's, or with remarks."""

import re
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from markupsafe import Markup

from xybern.server.web.text import whole

ORIGIN = "charter"  # Faults and warnings call the text this.

_CONTEXT = 3
_REMARK = re.compile(rf"{ORIGIN}:(\d+): (.*)", re.DOTALL)
_TOKEN = re.compile(
    r"""(?P<quoted>"(?:\\.|[^"\\])*+"|(?<!\w)'[^']*+')|(?P<comment>(?<!\S)#.*)"""
    r"|(?P<key>(?<![^\s{,])[\w.?*-]++(?=:(?:\s|$)))|(?<=: )(?P<verdict>allow|escalate|block|terminate)(?=$|[\s,}])"
)


class ListingLine(NamedTuple):
    change: Literal["kept", "removed", "added"]
    number: int
    text: str


class Remark(NamedTuple):
    line: int
    message: str

    @classmethod
    def parse(cls, text: str) -> "Remark":
        found = _REMARK.fullmatch(text)
        return cls(int(found[1]), found[2]) if found else cls(1, text)


def lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def highlighted(line: str) -> Markup:
    parts, end = [], 0
    for token in _TOKEN.finditer(line):
        kind = token["verdict"] or token.lastgroup
        parts += [whole(line[end : token.start()]), f'<span class="{kind}">{whole(token[0])}</span>']
        end = token.end()
    return Markup("".join(parts)) + whole(line[end:])


def difference(before: str, after: str) -> list[list[ListingLine]]:
    """Give each run of changes, with a few lines around it."""
    old, new, runs = lines(before), lines(after), []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        run = []
        for change, old_start, old_end, new_start, new_end in group:
            if change != "equal":
                run += [ListingLine("removed", n + 1, old[n]) for n in range(old_start, old_end)]
            run += [
                ListingLine("kept" if change == "equal" else "added", n + 1, new[n]) for n in range(new_start, new_end)
            ]
        runs.append(run)
    return runs
