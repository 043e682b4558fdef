"""A Charter's own tests run through the real decision procedure, on a workspace in memory."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from xybern.charter import Charter, CharterTest, Step
from xybern.charter.conversation.store import Transcript
from xybern.charter.conversation.view import View
from xybern.decision import Decision
from xybern.model.names import chain_id, random_id, record_id
from xybern.model.request import Context, Hop, Request
from xybern.procedure import decide
from xybern.util.steps import drive
from xybern.workspace.simulation.stages import SimulatedStages
from xybern.workspace.workspace import Workspace


class Result(NamedTuple):
    step: Step
    decision: Decision

    @property
    def passed(self) -> bool:
        return self.decision.verdict == self.step.expect


def run_tests(charter: Charter) -> Iterator[Result]:
    for test in charter.tests:
        workspace = Workspace.in_memory()  # No test spends another's budget.
        with workspace.writing() as tx:
            transcript = Transcript()
            stages = SimulatedStages(charter, tx)
            for step, request in zip(test.steps, _requests(test), strict=True):
                stages.state = workspace.state(tx)
                for text in filter(None, (test.prompt, *step.prompts)):
                    transcript.add_prompt(text)
                request = replace(request, conversation=View([transcript]))
                stages.given = Context(judged=dict.fromkeys(charter.questions(request), step.judge))
                decision = drive(decide(request, stages)).decision
                if decision.verdict == "allow" and step.target is None:
                    transcript.add_result(step.action, step.arguments, step.result, request.step, step.fails)
                yield Result(step, decision)


def _requests(test: CharterTest) -> Iterator[Request]:
    session, chain, now = random_id("ses"), chain_id(), test.at or time.time()
    for number, step in enumerate(test.steps, 1):
        now = step.at or now
        hops = (Hop("", step.on_behalf_of, step.agent, now),) if step.on_behalf_of else ()
        yield Request(
            *(step.agent, step.action, step.arguments, record_id(), now, session, chain, number),
            user=test.user,
            attributes=test.attributes,
            server=step.server,
            hops=hops,
            target=step.target,
            prompt=test.prompt,
        )
