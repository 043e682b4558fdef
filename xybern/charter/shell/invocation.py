"""This module describes how a command comes to be run, and what it leaves behind."""

from msgspec import Struct

from xybern.charter.shell.model import Command
from xybern.charter.shell.state import State


class Input(Struct, frozen=True):
    words: list[str] | None  # This is what it holds, if that is known.
    sources: range  # These are the places, in the line's commands, of those that produce it.
    file: str = ""
    is_exact: bool = False  # It is written in the line, and is no program's output.


class Setup(Struct, frozen=True):
    """This is how a command comes to be run."""

    input: Input | None = None
    variables: dict[str, str] = {}
    sources: list[Command] = []  # These computed its words.
    wrapper: Command | None = None
    layer: int = 0
    is_doubtful: bool = False
    is_launched: bool = False  # A program runs it that answers for it.
    is_guessed: bool = False  # Its words may well be only data.
    is_remote: bool = False

    @property
    def given(self) -> list[str] | None:
        """These are the words of its input, if they are known."""
        return self.input.words if self.input else None


class Outcome(Struct, frozen=True):
    succeeded: State
    failed: State
    printed: list[str] | None = None

    @property
    def either(self) -> State:
        return self.succeeded.either(self.failed)
