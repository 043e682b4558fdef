"""This module says which files a command uses, as its words give them."""

import posixpath
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from xybern.charter.shell import finding
from xybern.charter.shell.model import Command, Use
from xybern.charter.shell.words import BELOW, NAME, STAR, WILDCARDS, is_computed

Uses = Iterator[tuple[Use, str]]

_USES: dict[str | None, tuple[Use, ...]] = {
    "read": ("read",),
    "script": ("read",),
    "write": ("write",),
    "delete": ("delete",),
    "make": ("make",),
    "given": ("given",),
    "edit": ("read", "write"),
    "move": ("read", "delete"),
}
# A program that we do not know keeps to custom: these options name what it skips, or settings that it keeps to itself.
_UNSHOWN = ("exclude", "ignore", "env-file", "envfile", "dotenv", "kubeconfig", "key", "identity", "message", "pattern")
_OUTPUTS = ("-o", "-out", "--out", "--output", "--outfile", "--output-file", "--out-dir", "--outdir", "--output-dir")
# A search for one of these words, or for no word at all, would print what a file of credentials holds.
_SOUGHT_SECRETS = (
    r"(?<![A-Z])(?:KEY|SECRET|TOKEN|PASS(?:WORD|WD)?)S?(?![A-Z])|AKIA|ghp_|\bsk[-_]|^\W{0,3}$"
    r"|(?i:(?<![\w(. ])(?:api.?key|key|secret|token|passw(?:or)?d|credential)s?(?![\w( ]))"
)
_GREPS = ("grep", "egrep", "fgrep", "rg")
_WRITTEN_BY_SCRIPT = {
    "awk": r'\bprintf?\b[^;}>]{0,200}>>? ?"([^"]+)"',
    "sed": r"(?:^|[;\n0-9$]|/[gp]?)w +([/~.][^\n]*)",
}


def uses(command: Command) -> Uses:
    for option in command.options:
        if option.value is not None:
            is_free = option.role is None and ("unknown" in command.traits or "interpreter" in command.traits)
            yield from _of_word(_custom(option.name, option.value) if is_free else option.role, option.value)
    if any(option.role == "module" for option in command.options):
        return  # The operands are the module's own.
    subcommand = [operand.word for operand in command.operands[:1] if operand.role == "subcommand"]
    special = _SPECIAL.get(" ".join([command.program, *subcommand])) or _SPECIAL.get(command.program)
    yield from (special or _of_operands)(command)


def patched(patch: str) -> list[str]:
    """Returns the files that a unified diff changes, or a patch in the format of OpenAI's models."""
    headers = (
        r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)|^--- (?:a/)?([^\t\n]+).*\n\+\+\+ (?:b/)?([^\t\n]+)"
    )
    paths = (path.strip() for found in re.findall(headers, patch, re.MULTILINE) for path in found)
    return [path for path in dict.fromkeys(paths) if path not in ("", "/dev/null")]


def _of_operands(command: Command, instead: str = "") -> Uses:
    before = {option.place: option.name for option in command.options}
    for place, operand in enumerate(command.operands):
        role = operand.role
        if role == "given" and operand.may_be_value:
            role = _custom(before[place], operand.word)
        yield from _of_word(instead if instead and role in ("read", "given", "edit") else role, operand.word)


def _custom(option: str, value: str) -> str:
    if option in _OUTPUTS and ("/" in value or "." in value):
        return "write"
    return "text" if option == "-m" or any(part in option.lower() for part in _UNSHOWN) else "given"


def _of_word(role: str | None, word: str) -> Uses:
    if role == "at" and (found := re.match(r"(?:[\w.\[\]-]*=?@|[\w-]+=<)([^;]+)", word)):
        role, word = "read", found[1]
    elif role == "mount":
        role, word = "given", word.partition(":")[0]
    elif role == "given":
        word = re.sub(r"^(?:[\w-]+=)?(?:@|fileb?://|sqlite:///)?", "", word) if re.search("[=@:]", word) else word
    if word not in ("", "-") and "://" not in word and "\n" not in word:
        for use in _USES.get(role, ()):
            yield use, word
    if role == "read" and word in ("~", "~/"):
        yield from _hidden_in("~")


def _hidden_in(folder: str) -> Uses:
    return (("search", f"{folder}/{below}.{STAR}") for below in ("", f"{STAR}/"))


def _seeks_secrets(command: Command, patterns: list[str]) -> bool:
    """Say whether it goes through a whole tree, hidden files included, and prints lines that may be credentials."""
    is_whole = (
        command.has("--hidden") or len(command.values("-u")) > 1 if command.program == "rg" else command.has("-r")
    )
    is_narrowed = command.has("-l", "-L", "-q", "-c", "--files", "-t", "--include") or "env" in "".join(
        command.values("--exclude")
    )
    return is_whole and not is_narrowed and any(re.search(_SOUGHT_SECRETS, each) for each in patterns)


def _searching(command: Command) -> Uses:
    """`grep`, `sed` and their kin take a pattern first, unless an option gives it."""
    words = [operand.word for operand in command.operands if operand.role != "subcommand"]
    in_place = (command.has("-i") and command.program in ("sed", "gsed", "yq")) or "inplace" in command.values("-i")
    words = words[in_place and words[:1] == [""] :]  # On macOS, `-i` takes a suffix.
    has_pattern = not command.has("-f", "--files") and not any(command.values("-e"))
    if writing := _WRITTEN_BY_SCRIPT.get(command.program.lstrip("gm")):
        for script in words[:has_pattern] + command.values("-e"):
            yield from (("write", path) for path in re.findall(writing, script))
    if command.program in _GREPS and _seeks_secrets(command, words[:has_pattern] + command.values("-e")):
        yield from (use for folder in words[has_pattern:] or ["."] for use in _hidden_in(folder))
    words = words[has_pattern + len(command.values("--arg")) :]
    for word in words:
        yield from _of_word("edit" if in_place else "read", word)
    for option in command.options:
        if option.role == "named" and option.value and not option.value.startswith("!"):
            yield from (("read", f"{word}/{BELOW}/{option.value.translate(WILDCARDS)}") for word in words or ["."])


def _copying(command: Command) -> Uses:
    operands = [operand for operand in command.operands if operand.role != "subcommand"]
    folders = command.values("-t") if command.program not in ("rsync", "scp") else []
    if command.program == "install" and command.has("-d"):
        yield from (("make", operand.word) for operand in operands)
        return
    target = folders[0] if folders else operands.pop().word if operands[1:] else "."
    is_remote = re.compile(r"[^/]+:").match if command.program not in ("cp", "mv", "ln", "install") else lambda _: None
    for source in operands:
        if not is_remote(source.word):
            role = "move" if command.has("--remove-source-files") else source.role
            yield from _of_word("given" if command.program == "cp" and command.has("-s", "-l") else role, source.word)
        if not is_remote(target) and target != "/dev/null":
            name = posixpath.basename(source.word.rstrip("/").rpartition(":")[2])
            name = "." if command.program == "rsync" and source.word.endswith("/") else name
            yield "write", f"{target}/{NAME if is_computed(name) else name}"
    is_folder = folders or operands[1:] or target.endswith("/") or posixpath.basename(target) in (".", "..", "~")
    if not is_remote(target) and not is_folder:
        yield "write", target
    if command.has("--delete") and not command.has("-n") and not is_remote(target):
        yield "delete", f"{target}/{NAME}"


def _tar(command: Command) -> Uses:
    folder = "".join(f"{folder}/" for folder in command.values("-C")[:1])
    packs = command.has("-c", "-r", "-u")
    for archive in command.values("-f"):
        yield from _of_word("write" if packs else "read", archive)
    if packs:
        for word in command.arguments:
            role = "move" if command.has("--remove-files") else "read"
            yield from _of_word(role, word if word.startswith(("/", "~")) else folder + word)
    elif command.has("-x") and not command.has("-O"):
        yield from (("write", folder + word) for word in command.arguments)
        yield "write", folder or "."


def _unzip(command: Command) -> Uses:
    yield from _of_operands(command)
    if not command.has("-l", "-p", "-t"):
        yield "write", (command.values("-d") or ["."])[0]


def _dd(command: Command) -> Uses:
    for word in command.arguments:
        key, _, path = word.partition("=")
        yield from _of_word({"if": "read", "of": "write"}.get(key), path)


def _download(command: Command) -> Uses:
    keeps_name = command.has("-O") if command.program == "curl" else not command.has("-O", "--spider")
    for url in command.arguments + command.values("--url"):
        if url.startswith("file://"):
            yield "read", url.removeprefix("file://")
        elif keeps_name:
            yield "write", posixpath.basename(url.partition("?")[0]) or "index.html"


def _find(command: Command) -> Uses:
    words = command.words
    if "-delete" in words and not finding.finds_only_empty(words):
        yield from (("delete", path) for path in finding.found(words))
    for word, following in pairwise(words):
        if word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            yield "write", following


def _git_showing(command: Command) -> Uses:
    if not command.has("--stat", "--name-only", "--name-status", "--quiet") and (
        command.arguments[0] != "log" or command.has("-p")
    ):
        for word in command.arguments[1:]:
            yield from _of_word("read", word.rpartition(":")[2])


def _git_restoring(command: Command) -> Uses:
    is_checkout = command.arguments[0] == "checkout"
    if command.has("--") if is_checkout else command.has("-W") or not command.has("-S"):
        yield from (("write", word) for word in command.arguments[1:])


def _git_cleaning(command: Command) -> Uses:
    """With no path, only `-x` and `-X` are taken to reach the files that a project keeps out of git."""
    if not command.has("-n"):
        yield from (("delete", word) for word in command.arguments[1:] or ["." if command.has("-x", "-X") else NAME])


def _git_stashing(command: Command) -> Uses:
    if command.arguments[1:2] == ["push"] or command.has("--"):
        yield from (("write", word) for word in command.arguments[1:] if word != "push")


def _git_config(command: Command) -> Uses:
    sets = command.has("--unset") or (command.arguments[2:] and not command.has("--get") and "get" not in command.words)
    for option, path in (("--global", "~/.gitconfig"), ("--system", "/etc/gitconfig")):
        if sets and command.has(option):
            yield "write", path


def _changing_mode(command: Command) -> Uses:
    """In `chmod -x file`, the mode looks like an option."""
    return (("write", word) for word in command.arguments[1:] or command.arguments)


def _in_place_with(*options: str) -> Callable[[Command], Uses]:
    return lambda command: _of_operands(command, "edit" if command.has(*options) else "")


_SPECIAL: dict[str, Callable[[Command], Uses]] = {
    **dict.fromkeys((*_GREPS, "zgrep", "ag", "ack", "git grep"), _searching),
    **dict.fromkeys(("sed", "gsed", "awk", "gawk", "mawk", "jq", "gojq", "yq"), _searching),
    **dict.fromkeys(("cp", "mv", "ln", "install", "rsync", "scp", "git mv"), _copying),
    **dict.fromkeys(("docker cp", "podman cp", "kubectl cp"), _copying),
    **dict.fromkeys(("tar", "gtar", "bsdtar"), _tar),
    **dict.fromkeys(("curl", "wget"), _download),
    **dict.fromkeys(("git show", "git diff", "git log", "git cat-file"), _git_showing),
    **dict.fromkeys(("git checkout", "git restore"), _git_restoring),
    **dict.fromkeys(("perl", "ruby"), _in_place_with("-i")),
    **dict.fromkeys(("prettier", "eslint", "gofmt"), _in_place_with("--write", "--fix")),
    **dict.fromkeys(
        ("gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz", "zstd"),
        lambda command: _of_operands(command, "read" if command.has("-c", "-l", "-t") else ""),
    ),
    "chmod": _changing_mode,
    "dd": _dd,
    "find": _find,
    "git clean": _git_cleaning,
    "git stash": _git_stashing,
    "git config": _git_config,
    "git rm": lambda command: iter(()) if command.has("--cached", "-n") else _of_operands(command),
    "unzip": _unzip,
}
