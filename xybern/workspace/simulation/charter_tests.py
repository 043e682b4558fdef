"""Running a Charter's own tests, through the code that settles real actions, on a workspace in memory."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from xybern.charter import Charter, CharterTest, Step
from xybern.model.decision import Decision
from xybern.model.names import chain_id, random_id, record_id
from xybern.model.record import Content
from xybern.model.request import Hop, Request
from xybern.workspace.commit import settle
from xybern.workspace.state import history
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace


class Result(NamedTuple):
    step: Step
    decision: Decision

    @property
    def passed(self) -> bool:
        return self.decision.verdict == self.step.expect


def run_tests(charter: Charter) -> Iterator[Result]:
    for test in charter.tests:
        workspace = Workspace.in_memory()  # no test spends another's budget
        for step, action in zip(test.steps, _actions(test), strict=True):
            with workspace.writing() as tx:
                decision = decide(workspace, tx, charter, action)
            yield Result(step, decision)


def decide(workspace: Workspace, tx: Transaction, charter: Charter, action: Request) -> Decision:
    history.fill_in(tx, charter, action)
    return settle(tx, workspace.state(tx), action, Content(), charter.match(action))


def _actions(test: CharterTest) -> Iterator[Request]:
    session, chain, now = random_id("ses"), chain_id(), time.time()
    for number, step in enumerate(test.steps, 1):
        hops = (Hop("", step.on_behalf_of, step.agent, now),) if step.on_behalf_of else ()
        yield Request(
            *(step.agent, step.action, step.arguments, record_id(), now, session, chain, number),
            user=test.user,
            hops=hops,
            target=step.target,
            prompt=test.prompt,
        )
