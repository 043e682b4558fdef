"""What the dashboard asks of a workspace, and is told."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from xybern.decision import Decision
from xybern.model.admin import LogQuery
from xybern.model.evaluation import Verdict

HOUR, DAY = 3600, 86400
DestinationKind = Literal["webhook", "slack"]


class Search(NamedTuple):
    query: LogQuery
    text: str = ""  # anywhere in the names, ids, reason, arguments or request, in any case
    rule: str = ""

    def before(self, id: str) -> "Search":
        return self._replace(query=replace(self.query, before=id))


class SearchResult(NamedTuple):
    decisions: list[Decision]
    reached: str | None  # the id before which nothing has been looked at; None when there is no more


class Tally(NamedTuple):
    verdict: Verdict
    enforced: bool
    rule: str
    agent: str  # this and `action` are empty for allowed tool calls
    action: str
    target: str
    decisions: int
