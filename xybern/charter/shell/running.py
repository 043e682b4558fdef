"""This module records one command, and the commands that it runs in turn."""

import re
import shlex
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from xybern.charter.shell import builtins, code, finding, outputs, programs
from xybern.charter.shell.invocation import Outcome, Setup
from xybern.charter.shell.model import Command, Line, Option
from xybern.charter.shell.state import State
from xybern.charter.shell.syntax import NotReadable
from xybern.charter.shell.tracking import FileTracker
from xybern.charter.shell.words import ANY, BELOW, MANY, STAR, is_computed, is_literal

_MAX_LAYERS = 16
_NEAR = 100  # Past this many words, one that looks like a file is not guessed to start a command.
_LINE_OPTIONS = ("-c", "--command", "--cmd", "--run", "--exec", "--shell")
# After an unknown program, these words are far more often its own than the start of a command.
_NEVER_GUESSED = frozenset(
    {".", "source", "eval", "cd", "trap", "set", "export", "declare", "local", "install", "patch", "at"}
)
_DATA = r".*/[^/]*\.(?:json|ya?ml|toml|xml|html?|csv|tsv|txt|md|log|pem|key|crt|pdf|png|jpe?g|svg|zip|t?gz|whl|db)"
_EVALUATE_NAMES = frozenset(
    {"[", "[[", "test", "let", "mapfile", "printf", "read", "wait", "unset", "declare", "local"}
)


def _implied_option(command: Command) -> str | None:
    """Removing all that is in a folder, or files all over a tree, is `rm -r`. A setting with no value is only read."""
    if command.program == "rm" and any(BELOW in path or path.rpartition("/")[2] == STAR for path in command.arguments):
        return "-r"
    is_lookup = command.words[:2] == ["git", "config"] and len(command.words) == 3 and is_literal(command.words[2])
    return "--get" if is_lookup and "." in command.words[2] else None


class Runner:
    """`follow` reads a nested shell line."""

    def __init__(
        self,
        line: Line,
        files: FileTracker,
        follow: Callable[[str, State, Setup], Outcome],
        deadline: float,
        exported: tuple[str, ...],
    ) -> None:
        self._line, self._files, self._follow = line, files, follow
        self._deadline, self._exported = deadline, exported
        self.escapes: list[State] = []  # These are the states at each `break`, `continue` and `return`.
        self.traps: list[tuple[str, State, Setup]] = []

    def check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise NotReadable

    def check_subscripts(self, words: Iterable[str]) -> None:
        """Bash runs what is in the subscript of a text that it takes for a variable's name."""
        if any("[" in word and re.search(r"\w\[[^]]{0,200}(?:`|\$\()", word) for word in words):
            self._line.commands.append(Command([ANY], ANY))

    def run(self, words: list[str], state: State, context: Setup) -> Outcome:
        self.check_time()
        if context.layer > _MAX_LAYERS:
            raise NotReadable
        command, first = programs.split(words), len(self._line.commands)
        if MANY in words[0] or not is_literal(command.program):
            if context.is_guessed:
                return Outcome(state, state)
            command.program, command.code_from = ANY, context.sources
        if "://" in words[0] and not context.is_guessed:
            self._runs_download(words[0], state, context)
        if (implied := _implied_option(command)) and not command.has(implied):
            command.options.append(Option(implied, None, "", len(command.operands)))
        command.variables, command.wrapper = context.variables, context.wrapper
        command.is_guess, command.is_doubtful = context.is_launched, context.is_doubtful
        command.is_inert = builtins.is_inert(command) and command.program == words[0]
        self._line.commands.append(command)
        inside = state
        for option in command.options:
            inside = inside.inside(option.value) if option.role == "folder" and option.value else inside
        if "/" in words[0]:
            self._files.use("read", words[0], state, context)
            self._runs_file(command, words[0], state, context)
        if not (context.is_guessed and "unknown" in command.traits and not programs.is_known(words[0])):
            self._files.use_files(command, inside, context, first)
            inner = replace(context, wrapper=None, layer=context.layer + 1)
            if command.program != words[0]:
                inner = replace(inner, is_doubtful=True)
            if outcome := self._builtin(command, state, inner) or self._unwrap(command, inside, inner):
                return outcome
        given = context.given
        return Outcome(state, state, outputs.printed(command, given, inside.value("PWD")))

    # The shell's own commands

    def _builtin(self, command: Command, state: State, context: Setup) -> Outcome | None:
        name, arguments = command.words[0], command.arguments
        if name in _EVALUATE_NAMES:
            self.check_subscripts(command.words)
            command.is_doubtful |= name == "let" or ("-v" in command.words and not is_literal("".join(arguments)))
            command.is_doubtful |= name == "printf" and is_computed("".join(command.words[1:2])[:1])
        if name in ("cd", "pushd", "popd"):
            return self._change_folder(name, arguments, state)
        if name in ("break", "continue", "return"):
            self.escapes.append(state)
        elif name == "eval":
            return self._nested(command, " ".join(command.rest), state, context)
        elif name == "trap" and arguments[1:] and arguments[0] != "-":
            self.traps.append((arguments[0], state, replace(context, is_launched=True)))
            if is_computed(arguments[0]):
                self._unknown(context)
        elif name == "alias":
            for word in arguments:
                self._guess_line(word.partition("=")[2], state, context)
        elif variables := builtins.assigned(command, context.given):
            self._line.variables += [(each, ANY) for each in variables if each != "@"]
            state = state.setting(variables)
            return Outcome(state, state, [])
        return None

    def _change_folder(self, name: str, arguments: list[str], state: State) -> Outcome:
        folder = arguments[0] if arguments else state.value("HOME") if name == "cd" else ANY
        stack = state.variables.get("DIRSTACK", ())
        if name == "popd":
            folder, stack = stack[-1] if stack and not arguments else ANY, stack[:-1]
        elif name == "pushd":
            stack += (state.value("PWD"),)
        if folder == "-" or "CDPATH" in state.variables:
            folder = state.value("OLDPWD") if folder == "-" else ANY
        moved = state.inside(folder).setting({"DIRSTACK": stack} if name != "cd" else {})
        is_there = self._files.was_made(moved.value("PWD")) or folder == ".."
        return Outcome(moved, moved if is_there else state.failing_to_enter(folder), [])

    # Commands that run others

    def _unwrap(self, command: Command, state: State, context: Setup) -> Outcome | None:
        traits = command.traits
        if "launcher" in traits:
            context = replace(context, is_launched=True, is_remote=context.is_remote or "remote" in traits)
        for option in command.options:
            if option.role == "line" and option.value:
                self._nested(command, " ".join([option.value, *command.rest]), self._child(state, context), context)
        if "shell" in traits and command.program != "set":
            self._shell(command, state, context)
        elif "interpreter" in traits or command.program in ("source", "."):
            self._interpreter(command, state, context)
        elif command.program == "find":
            command.is_doubtful |= any(word.startswith((ANY, MANY)) for word in command.words)
            for words in finding.commands(command.words):
                for path in finding.found(command.words):
                    self.run([word.replace("{}", path) for word in words], state, context)
        elif command.program in ("awk", "gawk", "mawk"):
            self._code("".join(command.arguments[:1]), state, context)
        elif command.program == "xargs":
            self._xargs(command, state, context)
        elif command.rest and not (command.program == "command" and command.has("-v", "-V")):
            return self._wrapped(command, command.rest, state, context)
        elif "unknown" in traits or ("/" in command.words[0] and "bin/" not in command.words[0]):
            self._guess(command, state, context)
        elif command.has("-i", "-s") and command.program in ("sudo", "doas"):
            self._unknown(context)
        if "shell" not in traits and command.program in ("env", "command", "xargs") and not command.rest:
            command.is_inert = False
        return None

    def _wrapped(self, command: Command, words: list[str], state: State, context: Setup) -> Outcome | None:
        own = command.words[: len(command.words) - len(command.rest)]
        is_misread = any(option.role is None for option in command.options)
        if is_misread or (MANY in "".join(own) and "launcher" not in command.traits):
            command.is_inert = False
            self._guess(command, state, context)
            context = replace(context, is_guessed=True, is_launched=True) if is_misread else context
        if "inert" not in command.traits:
            context = replace(context, is_doubtful=True)
        if command.operands[-1:] and command.operands[-1].role == "words":
            self._nested(command, " ".join(words), self._child(state, context), context)
            return None
        while words and re.match(r"[^=/]+=|-$", words[0]):
            name, _, value = words[0].partition("=")
            context, words = replace(context, variables=context.variables | {name: value}), words[1:]
            command.rest = command.rest[1:]
        if not words:
            command.is_inert = False
            return None
        outcome = self.run(words, state, replace(context, wrapper=command))
        return outcome if command.program in ("builtin", "command", "time") else None

    def _xargs(self, command: Command, state: State, context: Setup) -> None:
        given = None if command.has("-a") else context.given
        if given and any(map(is_literal, given)):
            text = " ".join(given)
            is_split = re.search(r"""['"\\]""", text) or (command.options and re.search(r"\s", text.strip()))
            given = None if is_split else text.split()
        words, marks = command.rest or ["echo"], [mark or "{}" for mark in command.values("-I", "-i")]
        context = replace(context, sources=context.sources + self._files.feeding(context, state), input=None)
        if not marks:
            self._wrapped(command, words + [word.replace(ANY, MANY) for word in given or [MANY]], state, context)
        for item in given or [ANY] if marks else ():
            self._wrapped(command, [word.replace(marks[-1], item) for word in words], state, context)

    def _shell(self, command: Command, state: State, context: Setup) -> None:
        arguments = command.arguments
        context = replace(context, is_doubtful=context.is_doubtful or "inert" not in command.traits)
        if any(option.role is None or option.role == "read" for option in command.options):
            command.is_inert = False
            if not command.has("-c"):
                self._unknown(context)
        if command.has("-c") and arguments:
            given = {
                "@": (ANY,) if MANY in "".join(arguments) else tuple(arguments[2:]),
                "0": tuple(arguments[1:2] or [ANY]),
            }
            self._nested(command, arguments[0], self._child(state, context).setting(given), context)
            return
        command.is_inert = False
        if not command.has("-n", "--version", "--help"):
            self._interpreter(command, state, context)

    def _interpreter(self, command: Command, state: State, context: Setup) -> None:
        is_shell = "interpreter" not in command.traits
        script = next((operand.word for operand in command.operands if operand.role == "script"), "-")
        if modules := command.values("-m") if command.program in ("python", "pypy", "py") else []:
            launched = replace(context, is_launched=True, is_guessed=context.is_guessed or is_computed(modules[0]))
            self.run([re.sub(r"\.(?:cli|__main__)$", "", modules[0]), *command.arguments], state, launched)
        elif texts := [option.value or "" for option in command.options if option.role == "code"]:
            command.code_from = context.sources if any(map(is_computed, texts)) else []
            if re.search(r"\b(?:exec|eval) ?\(", " ".join(texts)):
                command.code_from = command.code_from + self._files.feeding(context, state)
            self._code(" ".join(texts), state, context)
        elif command.program in ("node", "nodejs") and command.has("-c"):
            return  # It only checks the syntax.
        elif "://" in script:
            self._runs_download(script, state, context)
        elif script.startswith("/dev/fd/") or (is_computed(script.rpartition("/")[2]) and context.sources):
            command.code_from = context.sources
            if is_shell:
                self._unknown(context)
        elif script != "-" and not re.search(r"(?:^|/)(?:dev|proc)/", script) and not (is_shell and command.has("-s")):
            self._runs_file(command, script, state, context)
            self._guess(command, state, context, start=command.words.index(script) + 1)
        else:
            self._runs_its_input(command, is_shell, state, context)

    def _runs_file(self, command: Command, word: str, state: State, context: Setup) -> None:
        command.code_from = command.code_from + self._files.writers_of(word, state)
        text = self._files.take_contents(word, state)
        if "interpreter" in command.traits:
            self._code(text, state, context)
        elif text:
            arguments = command.words[command.words.index(word) + 1 :]
            given = {"0": (word,), "@": (ANY,) if MANY in "".join(arguments) else tuple(arguments)}
            self._guess_line(text, state.setting(given), context)

    def _runs_download(self, url: str, state: State, context: Setup) -> None:
        """A program that is given an address to run does the work of `curl` itself."""
        self._guess_line(f"curl {shlex.quote(url)} | python", state, context)

    def _runs_its_input(self, command: Command, is_shell: bool, state: State, context: Setup) -> None:
        given = context.input
        command.code_from = self._files.feeding(context, state)
        text = " ".join(given.words) if given and given.words else ""
        if not is_shell:
            self._code(text, state, context)
        elif given and given.is_exact:
            self._nested(
                command, text, self._child(state, context), replace(context, input=None, sources=command.code_from)
            )
        elif given or not (context.is_guessed or context.is_remote):
            self._line.commands.append(Command([ANY], ANY))
            self._guess_line(text, state, replace(context, input=None))

    def _code(self, text: str, state: State, context: Setup) -> None:
        for effect in code.effects(text):
            if isinstance(effect, code.Download):
                self._runs_download(effect.url, state, context)
            elif isinstance(effect, tuple):
                self._files.use(*effect, state, context)
            elif isinstance(effect, list):
                self.run(effect, state, replace(context, is_launched=True, is_guessed=True))
            else:
                self._guess_line(effect, state, context)

    def _nested(self, command: Command, text: str, state: State, context: Setup) -> Outcome:
        if is_computed(text):
            command.code_from = context.sources
            self._line.commands.append(Command([ANY], ANY))
        self._line.is_doubtful |= not is_literal(text)  # A file's name may hold a command.
        try:
            return self._follow(text, state, context)
        except NotReadable:
            self.check_time()
            self._unknown(context)
            return Outcome(state, state)

    def _child(self, state: State, context: Setup) -> State:
        return state.for_child((*self._exported, *context.variables))

    def _guess(self, command: Command, state: State, context: Setup, start: int = 1) -> None:
        """Any word of an unknown program may start a command. Quoted text is data, unless an option announces it."""
        if context.is_guessed:
            return
        words, guessed = command.words, replace(context, is_launched=True, is_guessed=True)
        for at in range(start, len(words)):
            word = words[at]
            option, _, value = word.partition("=")
            if option in _LINE_OPTIONS and value:
                self._guess_line(value, state, context)
            elif " " in word or "\n" in word:
                if words[at - 1] in (*_LINE_OPTIONS, "--", "exec") or "lines" in command.traits:
                    self._guess_line(word, state, context)
            elif word[:1] in "-" or word in _NEVER_GUESSED or re.fullmatch(_DATA, word):
                continue
            elif at < _NEAR or not re.search("[./]", word):
                self.run(words[at:], state, guessed)

    def _guess_line(self, text: str, state: State, context: Setup) -> None:
        with suppress(NotReadable):
            self._follow(text, state, replace(context, is_launched=True, is_guessed=True, layer=context.layer + 1))
        self.check_time()

    def _unknown(self, context: Setup) -> None:
        if not context.is_guessed:
            self._line.commands.append(Command([ANY], ANY, is_guess=context.is_launched))
