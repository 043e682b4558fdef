from datetime import UTC, datetime, timedelta

from msgspec import Raw
from msgspec.structs import replace

from xybern.charter import Charter
from xybern.charter.conversation.store import Transcript
from xybern.charter.conversation.view import View
from xybern.learning.draft import learn
from xybern.model.agents import Agent
from xybern.model.record import Record
from xybern.model.replay import PastCall
from xybern.model.request import Request
from xybern.values.form import encode, snapshot
from xybern.values.masking import mask
from xybern.workspace.simulation.charter_tests import run_tests

START = datetime(2026, 3, 1, tzinfo=UTC)


def conversation(prompt, results=()):
    """Each result is a tool, its arguments, and what it returned."""
    transcript = Transcript()
    transcript.add_prompt(prompt or "")
    for step, result in enumerate(results, 1):
        transcript.add_result(*result, step)
    return View([transcript])


def call(tool, arguments=None, prompt=None, agent="bot", results=None, **fields):
    """Without `results`, its record has no origins."""
    traced = () if results is None else conversation(prompt, results).traced(arguments)
    record = Record("", START, "action", agent, tool, "allow", **fields)
    return PastCall(
        record, Raw(encode(mask(snapshot(arguments)[0]))), prompt, origins={o.value: o for o in traced} or None
    )


class Learned:
    """A draft, which has loaded and passed its own tests. Each call is a request of its own."""

    def __init__(self, calls, tools=()):
        calls = list(calls)
        for number, past in enumerate(calls):
            past.record.chain = f"chain {number}"
            past.record.session = past.record.session or f"session {number}"
            past.record.time = START + timedelta(seconds=number)
        self.draft = learn(calls, [Agent("bot", "custom", list(tools), [], START, START, False)])
        self.text = self.draft.text
        self.charter = Charter.parse(self.text)
        results = list(run_tests(self.charter))
        assert results and all(result.passed for result in results), self.text

    def __call__(self, tool, arguments=None, prompt=None, agent="bot", to=None, results=(), **fields):
        request = Request(agent, tool, snapshot(arguments)[0], prompt=prompt, target=to, **fields)
        return self.charter.evaluate(replace(request, conversation=conversation(prompt, results))).verdict
