"""This is the model of a shell line: the commands that it runs, and the files that they use."""

from typing import Literal

from msgspec import Struct

# A program that we do not know may read or write a file that it is `given`. To `make` is to create a folder.
# To `search` is to read those files that a wildcard matches now, without having named them.
Use = Literal["read", "write", "delete", "make", "given", "search"]


class FileUse(Struct, frozen=True):
    use: Use
    path: str  # This is a word that starts from `/`, `~`, the line's first folder, or something computed.
    unless_folder: str = ""  # The use happens only if this folder is missing, so that a `cd` to it fails.
    by: "Command | None" = None  # This command's words name the file.


class Option(Struct, frozen=True):
    name: str  # This is the first of its spellings, where the program is known.
    value: str | None = None
    role: str | None = None  # This is None for an option that is not known, and empty for one with no value.
    place: int = 0  # This many operands come before it.


class Positional(Struct, frozen=True):
    word: str
    role: str
    may_be_value: bool = False  # It follows an option that is not known, and may belong to that.


class Command(Struct, eq=False):
    words: list[str]
    program: str  # This is its name with no folder, and it is not literal if the program is not known.
    options: list[Option] = []
    operands: list[Positional] = []
    traits: frozenset[str] = frozenset()
    spellings: dict[str, tuple[str, str]] = {}  # Each of its program's options has a name and a role here.
    rest: list[str] = []  # These words are the command that it runs in turn.
    variables: dict[str, str] = {}  # These are set for it alone.
    wrapper: "Command | None" = None  # That command runs this one, which is its `rest`.
    is_guess: bool = False  # Another program may run it, or may take these words for data.
    is_inert: bool = False  # It does nothing by itself, like `true` or `timeout`, and so needs no permission.
    is_doubtful: bool = False  # It may do more than its words say.
    code_from: "list[Command]" = []  # It runs what these commands print or save.

    def values(self, *names: str) -> list[str]:
        return [option.value or "" for option in self.options if option.name in names]

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    @property
    def arguments(self) -> list[str]:
        return [operand.word for operand in self.operands]


class Line(Struct):
    commands: list[Command] = []
    files: list[FileUse] = []
    variables: list[tuple[str, str]] = []  # These are set in the shell, where any command may see them.
    redirects: bool = False  # The shell itself writes a file.
    is_doubtful: bool = False  # It evaluates a variable, or opens a socket, so it may do more than its commands say.
    is_unreadable: bool = False  # It is not bash, or is past a limit, so all that is listed is only its start.
