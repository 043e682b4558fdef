"""This module finds the files and commands that a script in Python, JavaScript or the like plainly uses.

It looks only at texts that are handed to well-known functions, so a script can do much that it does not find.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from xybern.charter.shell.model import Use

_TEXT = r"""'{3}.*?'{3}|"{3}.*?"{3}|'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_MAX_ARGUMENTS = 60  # This many tokens after a function's name are looked at.
_FUNCTIONS: dict[str, Use] = {
    **dict.fromkeys(("open", "Path", "read", "readFile", "readFileSync", "readlines", "file_get_contents"), "read"),
    **dict.fromkeys(("dotenv_values", "createReadStream"), "read"),
    **dict.fromkeys(("writeFile", "writeFileSync", "appendFile", "appendFileSync", "file_put_contents"), "write"),
    **dict.fromkeys(("rmtree", "rm_rf", "unlink", "unlinkSync", "rmSync", "os.remove"), "delete"),
    **dict.fromkeys(("connect", "copy", "copy2", "copyfile", "copytree", "move", "rename", "chmod"), "given"),
    **dict.fromkeys(("expanduser", "os.replace", "symlink", "truncate"), "given"),
}
_METHODS: dict[str, Use] = {"write_text": "write", "write_bytes": "write", "unlink": "delete"}
_JOINING = ("/", ",", "(", "joinpath")
_FETCHERS = frozenset({"urlopen", "get", "fetch"})
_RUNNERS = frozenset({"system", "popen", "Popen", "execSync", "spawnSync", "check_call", "check_output", "getoutput"})
_RUNNERS |= {"subprocess.run", "subprocess.call"}


class Download(NamedTuple):
    """The script runs what it fetches from here."""

    url: str


@cache
def _tokens() -> re.Pattern[str]:
    return re.compile(rf"{_TEXT}|#[^\n]*|\w+|[][()=/,\n]", re.DOTALL)


def effects(code: str) -> Iterator[tuple[Use, str] | list[str] | str | Download]:
    """Yields each use of a file, and each command, as a list of words or as a shell line."""
    tokens = _tokens().findall(code)
    texts: dict[str, str] = {}  # These are the variables that hold a plain text.
    for at, token in enumerate(tokens[:-2]):
        following, before = tokens[at + 1], tokens[at - 1]
        if following == "=" and _is_text(tokens[at + 2]):
            texts[token] = tokens[at + 2]
        elif token in ("home", "homedir") and tokens[at + 1 : at + 3] == ["(", ")"]:
            rest = tokens[at + 3 : at + _MAX_ARGUMENTS]
            parts = list(takewhile(lambda each: each in _JOINING or _is_text(each), rest))
            if names := [part.strip("'\"/") for part in parts if _is_text(part)]:
                method = rest[len(parts) + 1 : len(parts) + 2]
                yield _METHODS.get("".join(method), "given"), "/".join(["~", *names])
        elif token in ("exec", "eval") and following == "(":
            arguments = _arguments([texts.get(each, each) for each in tokens[at + 2 : at + _MAX_ARGUMENTS]])[0]
            if not _FETCHERS.isdisjoint(arguments):
                yield from (Download(each[1:-1]) for each in arguments if _is_text(each) and "://" in each)
        elif following == "(" and (name := _function(before, token)):
            arguments, after = _arguments([texts.get(each, each) for each in tokens[at + 2 : at + _MAX_ARGUMENTS]])
            given = [each.strip(each[0]) for each in arguments if _is_text(each)]
            if name in _RUNNERS and given:
                yield given if "[" in arguments[:3] else given[0]
            elif given and _is_text(arguments[0]) and name in ("rmtree", "rm_rf", "rmSync"):
                yield ["rm", "-r", given[0]]
            elif given and _is_text(arguments[0]):
                writes = name == "open" and any(re.fullmatch(r"[wax][bt+]*|r[bt]?\+|>>?", mode) for mode in given[1:2])
                use = "write" if writes else _METHODS.get(after, _FUNCTIONS[name])
                yield from ((use, path) for path in given[: 2 if use == "given" else 1] if path)


def _function(module: str, name: str) -> str:
    return next((each for each in (name, f"{module}.{name}") if each in _FUNCTIONS or each in _RUNNERS), "")


def _arguments(tokens: list[str]) -> tuple[list[str], str]:
    """Returns the tokens up to the closing parenthesis, and the one after that."""
    depth = 1
    for at, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if not depth:
            return [each for each in tokens[:at] if each != "\n"], "".join(tokens[at + 1 : at + 2])
    return [each for each in tokens if each != "\n"], ""


def _is_text(token: str) -> bool:
    return token[0] in "'\""
