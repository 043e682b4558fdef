"""This module parses bash in one pass.

Grammars that are made for editors misread here-documents and redirections, where a wrong reading hides a command.
The tests hold this one to what bash itself does.
"""

import re
from collections.abc import Callable, Iterator

from xybern.charter.shell import tree
from xybern.charter.shell.tree import Parts, Statement, Text
from xybern.charter.shell.words import NAME

DECLARING = frozenset({"export", "declare", "typeset", "local", "readonly"})

_MAX_DEPTH = 40
_MAX_PARTS = 100_000
_CLOSERS = frozenset({"then", "elif", "else", "fi", "do", "done", "esac", "}"})
_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*+")
_PLAIN = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_OPERATOR = re.compile(r";;&|;;|;&|&&|\|\||\|&|&(?!>)|[;|()\n]")
_REDIRECTION = re.compile(r"([0-9]+|\{\w+\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|&>>?")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\[[^]\s;&|]*\])?(\+?)=")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_ENDS_WORD = " \t\n;&|<>()"


class NotReadable(Exception):
    """The text is not bash, or it is past a limit."""


def parse(text: str) -> Iterator[Statement]:
    """Yields the statements one at a time, since bash runs those that come before a syntax error."""
    return _Parser(text, 0).script()


class _Parser:
    def __init__(self, text: str, depth: int) -> None:
        self._text, self._at, self._depth = text, 0, depth
        self._parts = 0
        self._documents: list[tuple[tree.Redirection, str, bool]] = []  # These wait for the end of the line.

    def script(self) -> Iterator[Statement]:
        waiting = []
        for statement in self._statements():
            waiting.append(statement)
            if not self._documents:
                yield from waiting
                waiting.clear()
        yield from waiting
        self._require(self._at >= len(self._text))

    # Statements

    def _statements(self) -> Iterator[Statement]:
        while True:
            self._skip_lines()
            if self._at >= len(self._text) or self._keyword() in _CLOSERS or self._text[self._at] in ");":
                return
            statement = self._chain()
            if self._take("&"):
                yield tree.Subshell(statement)
            elif self._take(";") or self._operator() == "\n":
                yield statement
            else:
                yield statement
                return

    def _block(self, closer: str = "") -> Statement:
        self._descend()
        block = tree.CommandChain([(";", statement) for statement in self._statements()])
        self._depth -= 1
        self._require(not closer or self._take(closer) or self._take_keyword(closer))
        return block

    def _chain(self) -> Statement:
        links = [(";", self._pipeline())]
        while (operator := self._operator()) in ("&&", "||"):
            self._at += 2
            self._skip_lines()
            links.append((operator, self._pipeline()))
        return tree.CommandChain(links) if links[1:] else links[0][1]

    def _pipeline(self) -> Statement:
        negations = 0
        while (keyword := self._keyword()) == "!" or (keyword == "time" and self._times_a_compound()):
            self._at += len(keyword)
            negations += keyword == "!"
            self._take_keyword("-p")
        stages = [self._command()]
        while self._take("|") or self._take("|&"):
            self._skip_lines()
            stages.append(self._command())
        return tree.ShellPipeline(stages) if negations % 2 or stages[1:] else stages[0]

    def _times_a_compound(self) -> bool:
        """Before a simple command, `time` is read as the program of that name, which a rule can name."""
        opening = r"time\s+(?:-p\s+)?(?:\(|(?:[{!]|\[\[|if|for|while|until|case|time)\s|\w+=)"
        return re.compile(opening).match(self._text, self._at) is not None

    def _command(self) -> Statement:
        keyword = self._keyword()
        self._require(keyword not in _CLOSERS and keyword not in ("coproc", "!"))
        if read := _COMPOUNDS.get(keyword):
            self._at += len(keyword)
            body = read(self)
        elif (expression := self._arithmetic()) is not None:
            body = tree.Simple([[Text("((", True)], [expression]])
        elif self._take("("):
            body = tree.Subshell(self._block(")"))
        else:
            return self._simple()
        redirections = []
        while redirection := self._redirection():
            redirections.append(redirection)
        return tree.Redirected(body, redirections) if redirections else body

    def _group(self) -> Statement:
        return self._block("}")

    def _if(self) -> Statement:
        branches = [(self._block("then"), self._block())]
        while self._take_keyword("elif"):
            branches.append((self._block("then"), self._block()))
        self._take_keyword("else")
        return tree.Choice(branches, self._block("fi"))

    def _while(self, operator: str = "&&") -> Statement:
        return tree.Loop(tree.CommandChain([(";", self._block("do")), (operator, self._block("done"))]))

    def _until(self) -> Statement:
        return self._while("||")

    def _for(self) -> Statement:
        self._skip()
        if (expression := self._arithmetic()) is not None:
            counting = tree.Simple([[Text("((", True)], [expression]])
            return tree.Loop(tree.CommandChain([(";", counting), ("&&", self._loop_body())]))
        variable = self._keyword()
        self._require(variable.isidentifier() and self._take_keyword(variable))
        self._skip_lines()
        items: list[Parts] = [[tree.ShellParameter("@", True)]]
        if self._take_keyword("in"):
            items = list(iter(self._next_word, []))
        return tree.Loop(self._loop_body(), variable, items)

    def _loop_body(self) -> Statement:
        self._take(";")
        self._skip_lines()
        if self._take_keyword("{"):
            return self._block("}")
        self._require(self._take_keyword("do"))
        return self._block("done")

    def _case(self) -> Statement:
        """Any arm may run after those above it, which covers falling through."""
        links: list[tuple[str, Statement]] = [(";", _test([self._next_word()]))]
        self._skip_lines()
        self._require(self._take_keyword("in"))
        self._skip_lines()
        while not self._take_keyword("esac"):
            self._take("(")
            patterns = [self._next_word()]
            while self._take("|"):
                patterns.append(self._next_word())
            self._require(all(patterns) and self._take(")"))
            links.append((";", tree.Choice([(_test(patterns), self._block())], tree.CommandChain([]))))
            self._require(self._take(";;") or self._take(";&") or self._take(";;&") or self._keyword() == "esac")
            self._skip_lines()
        return tree.CommandChain(links)

    def _conditional(self) -> Statement:
        words = []
        while not self._take_keyword("]]", comments=False):
            if word := self._word():
                words.append(word)
            else:
                self._require(self._text[self._at : self._at + 1] not in ("", ";") and not self._documents)
                self._at += 1
        return _test(words)

    def _function(self, name: str = "") -> Statement:
        if not name:
            self._require(self._take_keyword(name := self._keyword()) and name)
        self._require(not self._take("(") or self._take(")"))
        self._skip_lines()
        self._descend()
        body = self._command()
        self._depth -= 1
        self._require(
            not isinstance(body, tree.Simple) or body.words[:1] in ([[Text("[[", True)]], [[Text("((", True)]])
        )
        return tree.Function(name, body)

    def _simple(self) -> Statement:
        command, name = tree.Simple([]), ""
        while True:
            if redirection := self._redirection():
                command.redirections.append(redirection)
            elif (not command.words or name in DECLARING) and (assignment := self._assignment()):
                (command.declared if command.words else command.assignments).append(assignment)
            elif word := self._word():
                if not command.words and len(word) == 1 and isinstance(word[0], Text) and not word[0].quoted:
                    name = word[0].text
                command.words.append(word)
            elif name and len(command.words) == 1 and self._operator() == "(":
                return self._function(name)
            else:
                self._require(command.words or command.assignments or command.redirections)
                return command

    def _assignment(self) -> tree.Assignment | None:
        if not (found := _ASSIGNMENT.match(self._text, self._at)):
            return None
        self._at = found.end()
        subscript: Parts = [tree.Arithmetic(self._inner(found[2])._quoted(""))] if found[2] else []
        is_partial = bool(found[2] or found[3])
        if not self._text.startswith("(", self._at):
            return tree.Assignment(found[1], [self._word() + subscript], False, is_partial)
        self._at += 1
        values = []
        while self._skip_lines() or not self._take(")"):
            values.append(self._word())
            self._require(values[-1])
        self._require(self._text[self._at : self._at + 1] in _ENDS_WORD and not subscript)
        return tree.Assignment(found[1], values, True, is_partial)

    # Redirections

    def _redirection(self) -> tree.Redirection | None:
        self._skip()
        if not (found := _REDIRECTION.match(self._text, self._at)):
            return None
        self._at = found.end()
        self._require(not self._text.startswith("\\\n", self._at))
        redirection = tree.Redirection(found[2] or found[0], [], found[1] or "")
        self._skip()
        start = self._at
        if redirection.operator in ("<&", ">&") and self._text.startswith("-", start):
            self._at += 1  # Whatever follows the dash is the next word.
            return tree.Redirection(redirection.operator, [Text("-")], redirection.descriptor)
        target = self._word()
        self._require(target)
        if redirection.operator in ("<<", "<<-"):
            texts = [part for part in target if isinstance(part, Text)]
            self._require(texts == target and not {"$", "\n"} & set(self._text[start : self._at]))
            delimiter = "".join(part.text for part in texts)
            self._documents.append((redirection, delimiter, any(part.quoted for part in texts)))
        else:
            redirection.target = target
        return redirection

    def _document(self, redirection: tree.Redirection, delimiter: str, is_quoted: bool) -> None:
        lines = []
        while self._at < len(self._text):
            pieces = [self._line()]
            while not is_quoted and (len(pieces[-1]) - len(pieces[-1].rstrip("\\"))) % 2:
                pieces[-1:] = pieces[-1][:-1], self._line()
            line = "".join(pieces).lstrip("\t" if redirection.operator == "<<-" else "")
            if line == delimiter:
                break
            # Inside `$(`, some versions of bash end the document here and others do not.
            self._require(not (self._depth and line.startswith(delimiter) and ")" in line))
            lines.append(line + "\n")
        body = "".join(lines)
        redirection.target = [Text(body, True)] if is_quoted else self._inner(body)._quoted("")

    def _line(self) -> str:
        start, end = self._at, self._text.find("\n", self._at)
        self._at = len(self._text) if end < 0 else end + 1
        return self._text[start : self._at].removesuffix("\n")

    # Words

    def _next_word(self) -> Parts:
        self._skip()
        return self._word()

    def _word(self) -> Parts:
        parts: Parts = []
        text = self._text
        while self._at < len(text):
            self._count()
            if plain := _PLAIN.match(text, self._at):
                self._at = plain.end()
                parts.append(Text(plain[0]))
                if text.startswith("(", self._at) and plain[0][-1] in "?*+@!":
                    parts[-1:] = self._extended_glob(plain[0])
            elif text.startswith(("<(", ">("), self._at):
                parts.append(tree.Substitution(self._substituted(), True, is_file=True))
            elif text[self._at] in _ENDS_WORD:
                break
            else:
                parts += self._special()
        return parts

    def _extended_glob(self, before: str) -> Parts:
        if not (found := re.compile(r"\([\w.*?|,+-]+\)").match(self._text, self._at)):
            return [Text(before)]
        self._at = found.end()
        return [Text(before[:-1] + NAME)]

    def _special(self) -> Parts:
        """Reads what starts with a quote, a backslash, a backquote or a dollar sign, outside double quotes."""
        text, at = self._text, self._at
        if text[at] == "'":
            end = text.find("'", at + 1)
            self._require(end >= 0)
            self._at = end + 1
            return [Text(text[at + 1 : end], True)]
        if text.startswith(('"', '$"'), at):
            self._at = text.index('"', at) + 1
            return self._quoted('"') or [Text("", True)]
        if text[at] == "\\":
            self._at += 2
            self._require(self._at <= len(text))  # Bash keeps a last backslash in some places, and drops it in others.
            return [] if text[at + 1] == "\n" else [Text(text[at + 1], True)]
        if text.startswith("$'", at):
            found = self._expect(r"(?s)\$'((?:[^'\\]|\\.)*+)'")
            return [Text(unescaped(found[1]), True)]
        return [self._expansion(quoted=False)]

    def _quoted(self, closer: str) -> Parts:
        """Reads text in which only expansions and a few backslashes count, up to `closer` or else to the end."""
        parts: Parts = []
        text, plain = self._text, re.compile(rf"[^{closer}\\$`]+")
        while (character := text[self._at : self._at + 1]) != closer:
            self._require(character)
            self._count()
            if character in "$`":
                parts.append(self._expansion(quoted=True, in_string=closer == '"'))
            elif character == "\\" and (escaped := text[self._at + 1 : self._at + 2]) in ("$", "`", "\\", "\n", closer):
                self._at += 1 + len(escaped)
                parts.append(Text(escaped.strip("\n"), True))
            else:
                run = found[0] if (found := plain.match(text, self._at)) else character
                self._at += len(run)
                parts.append(Text(run, True))
        self._at += len(closer)
        return parts

    def _expansion(
        self, quoted: bool, in_string: bool = False
    ) -> Text | tree.ShellParameter | tree.Substitution | tree.Arithmetic:
        text, at = self._text, self._at
        if text[at] == "`":
            found = self._expect(r"(?s)`((?:[^`\\]|\\.)*+)`")
            inner = re.sub(r'\\([$`\\"])' if in_string else r"\\([$`\\])", r"\1", found[1])
            return tree.Substitution(tree.CommandChain([(";", each) for each in self._inner(inner).script()]), quoted)
        self._at += 1
        if (expression := self._arithmetic()) is not None:
            return expression
        if text.startswith("(", self._at):
            self._at = at
            return tree.Substitution(self._substituted(), quoted)
        if text.startswith("{", self._at):
            return self._braced(quoted)
        if text.startswith("[", self._at):
            self._at += 1
            return tree.Arithmetic(self._until_closer("]", quoted=True))
        if name := _VARIABLE.match(text, self._at):
            self._at = name.end()
        # A line break or a brace expansion here would change which variable is meant.
        runs_on = r"\\\n[\w({\[]" if quoted else r"\\\n[\w({\['\"]|\{[^\s}]{0,99},|(?:,[^\s}]{0,99})?\}\w"
        self._require(text[self._at : self._at + 1] not in "\\{,}" or re.compile(runs_on).match(text, self._at) is None)
        return tree.ShellParameter(name[0], quoted) if name else Text("$", quoted)

    def _substituted(self) -> Statement:
        self._at += 2
        outer, self._documents = self._documents, []
        body = self._block(")")
        self._require(not self._documents)
        self._documents = outer
        return body

    def _braced(self, quoted: bool) -> tree.ShellParameter:
        found = self._expect(r"\{([#!](?=[\w@*]))?(\w+|[@*#?$!-])(\[)?")
        subscript = self._until_closer("]", quoted=True) if found[3] else []
        operator = self._expect(r":?[-=+?]|##?|%%?|[/^,:@]|")
        argument = self._until_closer("}", quoted)
        self._require(operator[0] or not argument or found[1] == "!")
        kind = {"#": "length", "!": "indirect"}.get(found[1], operator[0])
        return tree.ShellParameter(found[2], quoted, kind, argument, subscript)

    def _until_closer(self, closer: str, quoted: bool) -> Parts:
        self._descend()
        parts: Parts = []
        while (character := self._text[self._at : self._at + 1]) != closer:
            self._require(character)
            self._count()
            if character in "$`" and not self._text.startswith("$'", self._at):
                parts.append(self._expansion(quoted))
            elif character in "$'\"\\":
                special = self._special()
                if quoted and character in "$'" and isinstance(special[0], Text):  # Bash may expand what is inside.
                    special = [Text("'", True), *self._inner(special[0].text)._quoted(""), Text("'", True)]
                parts += special
            else:
                run = found[0] if (found := re.compile(r"""[^"'\\$`}\]]+""").match(self._text, self._at)) else character
                self._require("<(" not in run and ">(" not in run)
                self._at += len(run)
                parts.append(Text(run, quoted))
        self._at += 1
        self._depth -= 1
        return parts

    def _arithmetic(self) -> tree.Arithmetic | None:
        """Reads `((…))`, unless the parentheses turn out to be two subshells."""
        if not self._text.startswith("((", self._at):
            return None
        start, depth = self._at + 2, 1
        for found in re.compile("[()]").finditer(self._text, start):
            self._count()
            depth += 1 if found[0] == "(" else -1
            if not depth:
                if not self._text.startswith(")", found.end()):
                    return None
                self._at = found.end() + 1
                return tree.Arithmetic(self._inner(self._text[start : found.start()])._quoted(""))
        raise NotReadable

    # Tokens

    def _skip(self, comments: bool = True) -> None:
        blanks = _BLANKS.match(self._text, self._at)
        assert blanks is not None
        self._at = blanks.end()
        if comments and self._text.startswith("#", self._at):
            end = self._text.find("\n", self._at)
            self._at = len(self._text) if end < 0 else end

    def _skip_lines(self) -> bool:
        while self._take("\n"):
            for document in self._documents:
                self._document(*document)
            self._documents.clear()
        return False

    def _operator(self) -> str:
        self._skip()
        return found[0] if (found := _OPERATOR.match(self._text, self._at)) else ""

    def _take(self, operator: str) -> bool:
        if taken := self._operator() == operator:
            self._at += len(operator)
        return taken

    def _keyword(self, comments: bool = True) -> str:
        """Returns the next word if it is plain and whole, and does not move past it."""
        self._skip(comments)
        found = _PLAIN.match(self._text, self._at)
        if not found:
            return ""
        after = self._text[found.end() : found.end() + 3].removeprefix("\\\n")
        return found[0] if after[:1] in _ENDS_WORD else ""

    def _take_keyword(self, keyword: str, comments: bool = True) -> bool:
        if taken := self._keyword(comments) == keyword:
            self._at += len(keyword)
        return taken

    def _expect(self, pattern: str) -> re.Match[str]:
        if not (found := re.compile(pattern).match(self._text, self._at)):
            raise NotReadable
        self._at = found.end()
        return found

    def _inner(self, text: str) -> "_Parser":
        self._require(self._depth < _MAX_DEPTH)
        return _Parser(text, self._depth + 1)

    def _descend(self) -> None:
        self._depth += 1
        self._require(self._depth <= _MAX_DEPTH)

    def _count(self) -> None:
        self._parts += 1
        self._require(self._parts <= _MAX_PARTS)

    def _require(self, expected: object) -> None:
        if not expected:
            raise NotReadable


_COMPOUNDS: dict[str, Callable[[_Parser], Statement]] = {
    "{": _Parser._group,
    "[[": _Parser._conditional,
    "case": _Parser._case,
    "for": _Parser._for,
    "function": _Parser._function,
    "if": _Parser._if,
    "select": _Parser._for,
    "until": _Parser._until,
    "while": _Parser._while,
}


def _test(words: list[Parts]) -> tree.Simple:
    return tree.Simple([[Text("[[", True)], *words])


def unescaped(text: str) -> str:
    """Returns what `$'text'` stands for."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if code[0] in "01234567":
            return chr(int(code, 8) & 255)
        if code[0] == "c" and code[1:]:
            return chr(ord(code[1]) & 31)
        if code[1:]:
            return chr(min(int(code[1:], 16), 0x10FFFF))
        return dict(zip("abeEfnrtv\\'\"?", "\a\b\33\33\f\n\r\t\v\\'\"?", strict=True)).get(code, escape[0])

    escapes = r"\\([0-7]{1,3}|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|c?.)"
    return re.sub(escapes, character, text, flags=re.DOTALL).partition("\0")[0]
