"""This module says what a few programs print, so that `rm $(ls *.log)` is not taken for `rm` of anything."""

import posixpath
import re

from xybern.charter.shell import finding
from xybern.charter.shell.model import Command
from xybern.charter.shell.words import BELOW, NAME, START, is_computed, is_literal, joined

_PRINT_NAMES = frozenset({"basename", "hostname", "id", "nproc", "pgrep", "seq", "uname", "uuidgen", "wc", "whoami"})
_SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg"})
_FILTERS = _SEARCHERS | {"cat", "head", "sort", "tail", "uniq"}
_PRINTS_A_FOLDER = (
    r"go env GO(?:PATH|BIN|ROOT)|p?npm (?:bin|root|prefix)(?: -g)?|brew --prefix.*|poetry env info (?:-p|--path)"
)
# These print settings for the shell to `eval`, which is much like reading a profile with `source`.
_SETTING_UP = frozenset(
    {"pyenv init", "pyenv virtualenv-init", "rbenv init", "nodenv init", "jenv init", "ssh-agent", "brew shellenv"}
    | {"direnv export", "direnv hook", "conda shell", "mamba shell", "micromamba shell", "fnm env", "opam env"}
    | {"mise activate", "mise env", "minikube docker-env", "poetry env", "dircolors"}
)


def printed(command: Command, given: list[str] | None, folder: str) -> list[str] | None:
    """Returns the words that it prints when it is `given` these as input, or None if they are not known."""
    program, arguments = command.program, command.arguments
    if program == "echo" or (program == "printf" and len(arguments) == 1 and "%" not in arguments[0]):
        text = " ".join(arguments)
        return None if "\\" in text or text.startswith("-") else [text]
    if program == "cat" and not command.words[1:]:
        return given
    if program in _PRINT_NAMES or (program == "date" and re.fullmatch(r"\+%[\w%:.+-]+", "".join(command.words[1:]))):
        return [NAME]
    if program == "pwd":
        return [folder]
    if program == "mktemp" and not command.has("-p", "--tmpdir"):
        return [
            f"{posixpath.dirname(arguments[0]) or '.'}/{NAME}"
            if arguments and not command.has("-t")
            else f"/tmp/{NAME}"
        ]
    if program in ("dirname", "realpath", "readlink") and len(arguments) == 1 and not is_computed(arguments[0]):
        return [posixpath.dirname(arguments[0]) or "." if program == "dirname" else joined(folder, arguments[0])]
    if (program == "which" or (program == "command" and command.has("-v"))) and len(arguments) == 1:
        return [f"/{BELOW}/{arguments[0]}"]
    if re.fullmatch(_PRINTS_A_FOLDER, " ".join(command.words)):
        return [f"/{BELOW}/{NAME}"]
    if program == "find":
        return (
            None if finding.commands(command.words) or command.has("-printf", "-ls") else finding.found(command.words)
        )
    if program == "ls" and not command.has("-l"):
        return arguments if arguments and not any(map(is_literal, arguments)) else [*arguments, NAME]
    if program == "git":
        return _of_git(command)
    if program in _SEARCHERS and command.has("-l", "-L", "--files"):
        places = arguments[not command.has("-e", "--files") :] or ["."]
        return [f"{place}/{BELOW}/{NAME}" if is_literal(place) else place for place in places]
    if program in _FILTERS and len(arguments) <= (program in _SEARCHERS) and not command.has("-o"):
        return given if given and not any(map(is_literal, given)) else None
    return [f": {NAME}"] if f"{program} {''.join(arguments[:1]).partition('.')[0]}".strip() in _SETTING_UP else None


def _of_git(command: Command) -> list[str] | None:
    subcommand = command.arguments[:1]
    if command.has("-C", "-c", "--git-dir", "--work-tree"):
        return None
    if command.has("--show-toplevel"):
        return [START]
    if subcommand == ["ls-files"] or command.has("--name-only") or (subcommand == ["grep"] and command.has("-l")):
        return [f"{BELOW}/{NAME}"]
    is_revision = subcommand in (["rev-parse"], ["merge-base"], ["describe"], ["rev-list"])
    return [NAME] if is_revision or command.has("--show-current") else None
