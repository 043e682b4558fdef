"""A process judges each call by the shadow Charter too. It only notes the verdict, and never acts on it."""

from msgspec import Struct

from xybern.charter import Charter
from xybern.exceptions import CharterError
from xybern.gate import faults
from xybern.model.inputs import ShadowVerdict
from xybern.model.request import Context, Request


class ShadowPolicy(Struct, frozen=True):
    charter: Charter
    since: str

    def judge(self, request: Request, judged: dict[str, bool | None] | None) -> ShadowVerdict | None:
        """Budgets and history span processes, so the workspace applies those when the differences are read."""
        try:
            facts = self.charter.facts(request)
            if self.charter.reads_history(request):
                return ShadowVerdict(self.since, facts)
            evaluation = self.charter.evaluate(request, Context(None, facts, judged))
        except Exception as error:
            faults.note(error, "A call could not be judged by the shadow Charter")
            return None
        return ShadowVerdict(self.since, facts, evaluation.verdict, evaluation.rule, evaluation.reason)


def shadow_policy(text: str | None, since: str) -> ShadowPolicy | None:
    try:
        return None if text is None else ShadowPolicy(Charter.parse(text, "the shadow Charter"), since)
    except CharterError as error:
        faults.note(error, "The shadow Charter does not load in this process")
        return None
