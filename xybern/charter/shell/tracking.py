"""This module records the files that a line uses, and remembers which of its commands wrote each."""

from xybern.charter.shell import files
from xybern.charter.shell.invocation import Setup
from xybern.charter.shell.model import Command, FileUse, Line, Use
from xybern.charter.shell.state import State, normal
from xybern.charter.shell.words import ANY, joined

_DEVICES: tuple[str, ...] = (
    "/dev/null",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/stdin",
    "/dev/tty",
    "/dev/zero",
    "/dev/urandom",
)
_DEVICES += ("/dev/random", "/dev/full")
_OWN_PORTS = ("/dev/tcp/localhost/", "/dev/tcp/127.0.0.1/")


class FileTracker:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._writers: dict[str, list[Command]] = {}
        self._contents: dict[str, str] = {}  # The line itself writes these texts to files.
        self._links: dict[str, str] = {}
        self._made: set[str] = set()

    def use(self, use: Use, word: str, state: State, context: Setup, by: Command | None = None) -> bool:
        """Records the use, and says whether it is of a file at all."""
        if word in _DEVICES or (word.startswith(("/dev/fd/", *_OWN_PORTS)) and ".." not in word):
            return False
        if context.is_remote and use not in ("read", "given"):
            return False
        for folder, unless in state.folders:
            path = joined(folder, word)
            self._line.files.append(FileUse(use, path, unless if path != word else "", by))
            for link, target in self._links.items():
                if f"{normal(path)}/".startswith(f"{link}/"):
                    self._line.files.append(FileUse(use, target + normal(path)[len(link) :], by=by))
        return True

    def saved(self, targets: list[str], state: State, context: Setup, first: int, printed: list[str] | None) -> None:
        """Notes which commands these files come from, in case the line goes on to run one."""
        for target in targets:
            path = self._path(target, state)
            self._writers.setdefault(path, []).extend(self._line.commands[first:] + self.feeding(context, state))
            if printed:
                self._contents[path] = " ".join(printed)

    def use_files(self, command: Command, state: State, context: Setup, first: int) -> None:
        written, origins = [], list[Command]()
        if command.program in ("apply_patch", "patch") or command.words[:2] == ["git", "apply"]:
            for path in files.patched("\n".join([*command.arguments, *(context.given or ())])):
                self.use("write", path, state, context)
        for use, word in files.uses(command):
            self.use(use, word, state, context, command)
            if use == "write":
                written.append(word)
            elif use == "read":
                origins += self._writers.get(self._path(word, state), ())
            elif use == "make":
                self._made.add(self._path(word, state))
        if context.is_remote and command.program == "rm" and command.has("-r"):
            self._line.files.append(FileUse("delete", ANY, by=command))  # The other machine's folders are not known.
        self.saved(written, state, context, first, context.given)
        for word in written if origins else ():  # A copy comes from wherever its original did.
            self._writers[self._path(word, state)] += dict.fromkeys(origins)
        if command.program == "ln" and len(command.arguments) == 2:
            target, link = command.arguments[0], self._path(command.arguments[1], state)
            self._links[link] = joined(link.rpartition("/")[0] if command.has("-s") else state.value("PWD"), target)

    def feeding(self, context: Setup, state: State) -> list[Command]:
        if not (given := context.input):
            return []
        feeding = self._line.commands[given.sources.start : given.sources.stop]
        words = [given.file, *(word for command in feeding if command.program == "cat" for word in command.arguments)]
        return feeding + [writer for word in words if word for writer in self._writers.get(self._path(word, state), ())]

    def writers_of(self, word: str, state: State) -> list[Command]:
        """Returns the commands that wrote this file, or unpacked into a folder above it."""
        path = self._path(word, state)
        written = self._writers.items() if "/" in word.removeprefix("./") else ()
        unpacked = [each for folder, writers in written if path.startswith(f"{folder}/") for each in writers]
        return self._writers.get(path, []) + unpacked

    def take_contents(self, word: str, state: State) -> str:
        """Returns what the line wrote to this file, once, since a script may run itself."""
        return self._contents.pop(self._path(word, state), "")

    def was_made(self, folder: str) -> bool:
        return folder in self._made

    def _path(self, word: str, state: State) -> str:
        return normal(joined(state.value("PWD"), word))
