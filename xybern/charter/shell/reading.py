"""This module follows a line's statements in order, keeping track of its variables and its folder."""

import re
import time
from functools import lru_cache

from msgspec.structs import replace

from xybern.charter.shell import syntax, tree
from xybern.charter.shell.expansion import Expander
from xybern.charter.shell.invocation import Input, Outcome, Setup
from xybern.charter.shell.model import Command, Line
from xybern.charter.shell.running import Runner
from xybern.charter.shell.state import State
from xybern.charter.shell.tracking import FileTracker
from xybern.charter.shell.words import ANY, MANY, NAME, START, common, is_computed, is_literal

Environment = tuple[tuple[str, str], ...]

_CPU_SECONDS = 1.0
_MAX_UNROLLED = 30  # A loop over more words than this is followed once for them all.
_SHORT = 200  # characters
_USUAL: Environment = (("HOME", "~"), ("PWD", START), ("TMPDIR", "/tmp"), ("USER", NAME))
_COMPARES_NUMBERS = frozenset({"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"})


def read(text: str, environment: Environment = ()) -> Line:
    """Returns what the line does. The result is shared, so callers must not change it."""
    return (_read_short if len(text) <= _SHORT else _read_long)(text, environment)


def _read(text: str, environment: Environment) -> Line:
    reader = _LineReader(time.thread_time() + _CPU_SECONDS, _USUAL + environment)
    try:
        reader.whole(text)
    except (syntax.NotReadable, RecursionError):
        reader.line.is_unreadable = True
    if reader.line.is_unreadable or ANY in text:
        reader.line.is_unreadable = True
        reader.line.commands.append(Command([ANY], ANY))
    return reader.line


# Several rules ask about the same line, and agents run the same short ones again and again.
_read_short, _read_long = lru_cache(maxsize=256)(_read), lru_cache(maxsize=4)(_read)


class _LineReader:
    def __init__(self, deadline: float, environment: Environment) -> None:
        self.line = Line()
        self._start = State({name: (value,) for name, value in environment})
        self._files = FileTracker(self.line)
        self._runner = Runner(self.line, self._files, self._script, deadline, tuple(self._start.variables))
        self._functions: dict[str, list[tree.Statement]] = {}
        self._uncalled: dict[int, tuple[tree.Statement, Setup]] = {}
        self._calling: list[str] = []
        self._converting: set[str] = set()  # These variables change what is put in them, as after `declare -l`.
        self._sources: dict[str, list[Command]] = {}  # These commands computed each variable.

    def whole(self, text: str) -> None:
        ended = self._script(text, self._start, Setup()).either
        self._spring_traps(0, ended)
        while self._uncalled:
            body, context = self._uncalled.pop(next(iter(self._uncalled)))
            self._subshell(body, ended.setting({"@": (ANY,)}), context)

    def _subshell(self, node: tree.Statement, state: State, context: Setup) -> list[str] | None:
        """Returns what it prints, which is all that outlasts it."""
        first = len(self._runner.traps)
        outcome = self._follow(node, state, context)
        self._spring_traps(first, outcome.either)
        return outcome.printed

    def _spring_traps(self, first: int, ended: State) -> None:
        while len(self._runner.traps) > first:
            trap, state, context = self._runner.traps.pop()
            self._script(trap, state.either(ended), context)

    def _script(self, text: str, state: State, context: Setup) -> Outcome:
        outcome = Outcome(state, state)
        for statement in syntax.parse(text):
            outcome = self._follow(statement, outcome.either, context)
        return Outcome(outcome.succeeded, outcome.failed)

    def _follow(self, node: tree.Statement, state: State, context: Setup) -> Outcome:
        self._runner.check_time()
        match node:
            case tree.Simple():
                return self._simple(node, state, context)
            case tree.CommandChain():
                return self._chain(node, state, context)
            case tree.ShellPipeline():
                return self._pipeline(node, state, context)
            case tree.Subshell():
                return Outcome(state, state, self._subshell(node.body, state, context))
            case tree.Redirected():
                expander = self._expander(state, context)
                context = self._redirect(node.redirections, expander, state, context, len(self.line.commands))[0]
                return replace(self._follow(node.body, state.setting(expander.assigned), context), printed=None)
            case tree.Choice():
                return self._choice(node, state, context)
            case tree.Loop():
                return self._loop(node, state, context)
            case tree.Function():
                self._functions[node.name] = [*self._functions.get(node.name, []), node.body][-10:]
                self._uncalled[id(node.body)] = node.body, context
                return Outcome(state, state)

    def _chain(self, node: tree.CommandChain, state: State, context: Setup) -> Outcome:
        outcome, printing = Outcome(state, state, []), 0
        for operator, link in node.links:
            printing += outcome.printed != []
            if operator == "&&":
                then = self._follow(link, outcome.succeeded, context)
                outcome = Outcome(then.succeeded, outcome.failed.either(then.failed), then.printed)
            elif operator == "||":
                then = self._follow(link, outcome.failed, context)
                exits = (
                    isinstance(link, tree.Simple) and link.words[:1] == [[tree.Text("exit")]] and not self._functions
                )
                succeeded = outcome.succeeded if exits else outcome.succeeded.either(then.succeeded)
                outcome = Outcome(succeeded, succeeded if exits else then.failed)
            else:
                outcome = self._follow(link, outcome.either, context)
        return Outcome(outcome.succeeded, outcome.failed) if printing else outcome

    def _pipeline(self, node: tree.ShellPipeline, state: State, context: Setup) -> Outcome:
        if len(node.stages) == 1:
            outcome = self._follow(node.stages[0], state, context)
            return Outcome(outcome.failed, outcome.succeeded)
        first, printed = len(self.line.commands), None
        for stage in node.stages:
            printed = self._subshell(stage, state, context)
            context = replace(context, input=Input(printed, range(first, len(self.line.commands))))
        return Outcome(state, state, printed)

    def _choice(self, node: tree.Choice, state: State, context: Setup) -> Outcome:
        ends = []
        for condition, body in node.branches:
            outcome = self._follow(condition, state, context)
            ends.append(self._follow(body, outcome.succeeded, context).either)
            state = outcome.failed
        state = self._follow(node.otherwise, state, context).either
        for end in ends:
            state = state.either(end)
        return Outcome(state, state)

    def _loop(self, node: tree.Loop, state: State, context: Setup) -> Outcome:
        expander, first = self._expander(state, context), len(self.line.commands)
        items = [word for item in node.items for word in expander.words(item)]
        state = state.setting(expander.assigned)
        self._sources[node.variable] = self.line.commands[first:]
        if len(items) > _MAX_UNROLLED:
            items = [common(items)]
        for item in items or [ANY]:
            value: dict[str, tuple[str, ...]] = {node.variable: (item.replace(MANY, ANY),)} if node.variable else {}
            self.line.variables += [(name, item) for name in value]
            before = state.setting(value)
            state = self._turn(node.body, before, context)
            if not is_literal(item):  # It stands for any number of turns, so go on until one teaches nothing new.
                state = before.either(state)
                while before != state.setting(value):
                    before = state.setting(value)
                    state = before.after_repeating(self._turn(node.body, before, context))
        if len(items) > 1 and self._runner.escapes:
            state = state.setting({node.variable: (common(items),)})
        return Outcome(state, state)

    def _turn(self, body: tree.Statement, state: State, context: Setup) -> State:
        """Follows a body that `break`, `continue` or `return` may leave at any point."""
        first = len(self._runner.escapes)
        state = self._follow(body, state, context).either
        for escape in self._runner.escapes[first:]:
            state = state.either(escape)
        return state

    def _expander(self, state: State, context: Setup) -> Expander:
        def substitute(body: tree.Statement) -> list[str]:
            printed = self._subshell(body, state, context)
            return [word.rstrip("\n") for word in printed] if printed else [ANY]

        return Expander(self.line, state.variables, substitute)

    def _simple(self, node: tree.Simple, state: State, context: Setup) -> Outcome:
        expander, first = self._expander(state, context), len(self.line.commands)
        if node.words[:1] in ([[tree.Text("[[", True)]], [[tree.Text("((", True)]]):
            words = [expander.text(word) for word in node.words]
            if not _COMPARES_NUMBERS.isdisjoint(words):
                self.line.is_doubtful |= not all(re.fullmatch(rf"\W+|-\w+|[0-9{NAME}]+", word) for word in words)
                self.line.is_doubtful |= any(map(is_computed, words))
        else:
            words = [word for parts in node.words for word in expander.words(parts)]
        context, targets = self._redirect(node.redirections, expander, state, context, first)
        state = before = state.setting(expander.assigned)
        if words and words[0] in syntax.DECLARING and any(re.match("-[a-zA-Z]*[ilu]", word) for word in words[1:]):
            self._converting.update(words[1:], (assignment.name for assignment in node.declared))
        for assignment in node.declared:
            state = state.setting(self._assignment(assignment, before, context))
        if words[:1] == ["local"] and not self._calling:  # It fails outside a function.
            state = before.either(state)
        for assignment in node.assignments:
            state = state.setting(self._assignment(assignment, state, context, is_for_line=not words))
        if not words:
            return Outcome(state, state, [])
        sources = self.line.commands[first:] + [each for name in expander.names for each in self._sources.get(name, ())]
        variables = {assignment.name: state.value(assignment.name) for assignment in node.assignments}
        context = replace(context, variables=context.variables | variables, sources=sources)
        outcome = self._runner.run(words, state, context)
        if words[0] in self._functions:
            outcome = self._call(words, state, context)
        self._files.saved(targets, state, context, first, outcome.printed)
        if variables:  # They last only for the command.
            succeeded, failed = (each.restoring(variables, before) for each in (outcome.succeeded, outcome.failed))
            outcome = Outcome(succeeded, failed, outcome.printed)
        return replace(outcome, printed=None) if targets else outcome

    def _assignment(
        self, node: tree.Assignment, state: State, context: Setup, is_for_line: bool = True
    ) -> dict[str, tuple[str, ...]]:
        expander, first = self._expander(state, context), len(self.line.commands)
        if node.is_array:
            values = tuple(word for value in node.values for word in expander.words(value))
        else:
            values = (expander.text(node.values[0]),)
        self._runner.check_subscripts(values)
        self._sources[node.name] = self.line.commands[first:]
        if (
            node.is_partial
            or node.name in self._converting
            or any(value.startswith("[") for value in values if node.is_array)
        ):
            values = (ANY,)
        if is_for_line:
            self.line.variables.append((node.name, " ".join(values)))
        return expander.assigned | {node.name: values}

    def _call(self, words: list[str], state: State, context: Setup) -> Outcome:
        """The function may not have been defined, and its variables may be local, so the old state stays possible."""
        name, after = words[0], state
        if self._calling.count(name) > 1:
            return Outcome(state, state)
        arguments = (ANY,) if name in self._calling or MANY in "".join(words) else tuple(words[1:])
        self._calling.append(name)
        for body in self._functions[name]:
            self._uncalled.pop(id(body), None)
            after = after.either(self._turn(body, state.setting({"@": arguments}), context))
        self._calling.pop()
        after = after.setting({"@": state.variables.get("@", (ANY,))})
        return Outcome(after, after)

    def _redirect(
        self, nodes: list[tree.Redirection], expander: Expander, state: State, context: Setup, first: int
    ) -> tuple[Setup, list[str]]:
        """Returns the context with its new input, and the files that the output goes to."""
        targets = []
        for node in nodes:
            is_text = node.operator.startswith("<<")
            words = [expander.text(node.target)] if is_text else expander.words(node.target)
            sources = range(first, len(self.line.commands))
            if node.descriptor.startswith("{"):
                expander.assigned[node.descriptor[1:-1]] = (NAME,)
                self.line.variables.append((node.descriptor[1:-1], NAME))
            if node.operator[0] == "<" and node.descriptor in ("", "0"):
                given = Input(words, sources, is_exact=True) if is_text else Input(None, sources, "".join(words[:1]))
                context = replace(context, input=given)
            for word in () if is_text else words:
                if node.operator in (">&", "<&") and (word.rstrip("-").isdigit() or word == "-"):
                    continue
                self.line.is_doubtful |= is_computed(word) or word.startswith(("/dev/tcp/", "/dev/udp/"))
                if node.operator[0] == "<":
                    self._files.use("read", word, state, context)
                if ">" in node.operator and self._files.use("write", word, state, context):
                    self.line.redirects = True
                    targets += [word] if node.descriptor in ("", "1") else []
        return context, targets
