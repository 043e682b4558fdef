"""These are the nodes of a parsed shell line."""

from msgspec import Struct


class Text(Struct):
    text: str
    quoted: bool = False


class ShellParameter(Struct):
    """This is `$name`, or `${name[subscript]<operator><argument>}`."""

    name: str
    quoted: bool
    operator: str = ""
    argument: "Parts" = []
    subscript: "Parts" = []


class Substitution(Struct):
    """This is `$(body)`, or with `is_file`, `<(body)` or `>(body)`."""

    body: "Statement"
    quoted: bool
    is_file: bool = False


class Arithmetic(Struct):
    expression: "Parts"


Parts = list[Text | ShellParameter | Substitution | Arithmetic]  # They make up one word.


class Assignment(Struct):
    name: str
    values: list[Parts]
    is_array: bool = False
    is_partial: bool = False  # It appends, or sets one element.


class Redirection(Struct):
    operator: str
    target: Parts  # For a here-document, this is its text.
    descriptor: str = ""


class Simple(Struct):
    words: list[Parts]
    assignments: list[Assignment] = []
    redirections: list[Redirection] = []
    declared: list[Assignment] = []  # These are the arguments of `export` and its kin.


class Redirected(Struct):
    body: "Statement"
    redirections: list[Redirection]


class ShellPipeline(Struct):
    """One with a single stage stands for `! stage`."""

    stages: "list[Statement]"


class CommandChain(Struct):
    """Each link has the operator that comes before it: `&&`, `||` or `;`."""

    links: "list[tuple[str, Statement]]"


class Subshell(Struct):
    body: "Statement"


class Choice(Struct):
    """At most one branch runs: the first whose condition succeeds."""

    branches: "list[tuple[Statement, Statement]]"
    otherwise: "Statement"


class Loop(Struct):
    body: "Statement"
    variable: str = ""
    items: list[Parts] = []


class Function(Struct):
    name: str
    body: "Statement"


Statement = Simple | Redirected | ShellPipeline | CommandChain | Subshell | Choice | Loop | Function
