"""`judge`: a sentence about a value, which a model decides. This module says what to ask, and asks nothing."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

from msgspec import Struct

from xybern.charter.clauses import Answer, Clause
from xybern.charter.document import Node
from xybern.charter.identity import digest
from xybern.charter.paths import MISSHAPEN, Path, is_empty
from xybern.charter.reader import Reader
from xybern.model.request import Context, Request
from xybern.values.form import UNREADABLE, encode
from xybern.values.masking import mask

MAX_VALUE = 100_000  # A value of more bytes is unknown, since the part that was cut off could matter most.
_MAX_WEIGHED = 6  # Weighing questions doubles in cost with each, so more than these are simply asked.
_DEFAULT_TIMEOUT = 10.0


class JudgeEndpoint(Struct, frozen=True):
    """This is an OpenAI-compatible API, and the model there that answers."""

    url: str
    model: str
    timeout: float  # All the questions about one call share these seconds.


class JudgedClause(Clause, frozen=True, gc=False):
    sentence: str = ""
    key: str = ""  # The answer is stored under this name, which outlives edits to the rest of the Charter.

    @property
    def asks(self) -> bool:
        return True

    def holds(self, request: Request, context: Context) -> Answer:
        if self.path.optional and all(map(is_empty, self._values(request))):
            return self.strict
        answer = (context.judged or {}).get(self.key)
        return answer if type(answer) is bool else f"the judge's answer on {self.path.name}"

    def subject(self, request: Request) -> str | None:
        """Give the masked value as JSON, or None if there is nothing that a model could judge."""
        values = self._values(request)
        if any(value is MISSHAPEN for value in values) or all(value is None for value in values):
            return None
        if self.path.optional and all(map(is_empty, values)):
            return None
        # Some secrets are known only by the name that they are under.
        text = encode(mask({self.path.name.rpartition(".")[2]: values[0] if len(values) == 1 else values}))
        return None if len(text) > MAX_VALUE or UNREADABLE.encode() in text else text.decode()

    def _values(self, request: Request) -> list[Any]:
        return [request.arguments] if self.path.name == "args" else self.path.find(request)


def judged_clauses(path: Path, node: Node, reader: Reader, strict: bool) -> list[Clause]:
    return [
        JudgedClause(
            node.line, path, {"judge": Node(node.line, text)}, strict, sentence=text, key=digest(path.name, text)
        )
        for text in reader.texts(node, "`judge`")
    ]


def deciding(keys: list[str], outcome: Callable[[Mapping[str, bool]], object]) -> str | None:
    """Give the first of these questions whose answer could change the outcome, whatever the others' answers are."""
    if len(keys) > _MAX_WEIGHED:
        return keys[0]
    outcomes = {row: outcome(dict(zip(keys, row, strict=True))) for row in product((False, True), repeat=len(keys))}
    for at, key in enumerate(keys):
        if any(result != outcomes[*row[:at], True, *row[at + 1 :]] for row, result in outcomes.items()):
            return key
    return None


def read_endpoint(nodes: list[Node], reader: Reader) -> JudgeEndpoint | None:
    """Only one file may name it, or an including file could choose a judge that passes everything."""
    for node in nodes[1:]:
        reader.fault(node, f"`judge` is also set on line {nodes[0].line}; keep one")
    if not nodes:
        return None
    fields = reader.fields(nodes[0], "`judge`", ("url", "model", "timeout"), ("url", "model"))
    url, model = (reader.optional_text(fields, key) or "" for key in ("url", "model"))
    if url and not _is_plain_url(url):
        advice = "write the API's base, as `https://models.corp.example/v1`, and put its key in XYBERN_JUDGE_API_KEY"
        reader.fault(fields["url"], f"the judge's `url` is not a plain http or https address; {advice}")
    timeout = reader.duration(fields["timeout"], "`timeout`") if "timeout" in fields else _DEFAULT_TIMEOUT
    return JudgeEndpoint(url.rstrip("/"), model, timeout)


def _is_plain_url(url: str) -> bool:
    from urllib.parse import urlsplit  # Few Charters have a judge, and every hook loads one.

    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not set(url) & set("@?# ")
