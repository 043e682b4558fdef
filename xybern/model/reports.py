"""The dashboard asks a workspace for these reports."""

from collections import Counter
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from xybern.decision import Decision
from xybern.model.admin import LogQuery
from xybern.model.evaluation import Verdict

HOUR, DAY = 3600, 86400
DestinationKind = Literal["webhook", "slack"]


class Search(NamedTuple):
    query: LogQuery
    text: str = ""  # It is sought in names, ids, reason, arguments and prompt, ignoring case.
    rule: str = ""
    user: str = ""
    is_part: bool = False  # The text may be part of a value. Otherwise it must be the whole of one.

    def before(self, id: str) -> "Search":
        return self._replace(query=replace(self.query, before=id))


class SearchResult(NamedTuple):
    decisions: list[Decision]
    reached: str | None  # The search stopped at this id. None means that there is no more.


class Tally(NamedTuple):
    verdict: Verdict
    enforced: bool
    rule: str
    agent: str  # This and `action` are empty for allowed tool calls.
    action: str
    target: str
    decisions: int


class PeriodCounts(NamedTuple):
    since: datetime
    over_time: dict[int, Counter[Verdict]]  # The key is the start of an hour or a day. The first and last are partial.
    totals: list[Tally]  # The largest is first.
