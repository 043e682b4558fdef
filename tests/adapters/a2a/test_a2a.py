"""The receiver is a real A2A server on a thread of its own, which the sender's scope cannot reach."""

import asyncio
import json
import socket
import threading
from contextvars import Context

import httpx
import pytest
import uvicorn
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Role, SendMessageRequest
from starlette.applications import Starlette

import xybern
from tests.support import rules
from xybern.adapters import AgentRun
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded

GRANT = rules("handoffs: [{to: responder, from: [lead], lend: {actions: [block_ip], max_actions: 1}}]")


def as_agent(name, work):
    return guarded(work, InterceptionPoint(lambda: AgentRun(name)))()


class Responder(AgentExecutor):
    """It calls each tool that a message names."""

    def __init__(self):
        self.ran, self.marks = [], []

    async def execute(self, context, event_queue):
        async def work():
            for name in context.get_user_input().split():
                await asyncio.to_thread(self._try, name)

        self.marks.append(context.metadata.get("xybern"))
        try:
            await as_agent("responder", work)
        finally:
            await event_queue.enqueue_event(new_text_message("Done."))

    def _try(self, name):
        try:
            xybern.protected(name)(lambda: self.ran.append(name))()
        except xybern.PolicyBlocked:
            return

    async def cancel(self, context, event_queue):
        pass

    async def ask(self, text, streaming=False, metadata=None):
        async with httpx.AsyncClient(timeout=60, trust_env=False) as http:
            client = await create_client(self.card, ClientConfig(streaming=streaming, httpx_client=http))
            request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER), metadata=metadata)
            return [reply async for reply in client.send_message(request)]

    def asked_by(self, agent, *texts, **options):
        async def work():
            for text in texts:
                await self.ask(text, **options)

        asyncio.run(as_agent(agent, work))

    def sent(self, text, mark):
        """Send as a program that is not governed would."""
        message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": text}]}
        body = {"message": message, "metadata": {"xybern": mark}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": body}
        url = self.card.supported_interfaces[0].url
        httpx.post(url, json=request, headers={"A2A-Version": "1.0"}, timeout=60, trust_env=False)


@pytest.fixture
def responder():
    executor, listener = Responder(), socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    where = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    executor.card = AgentCard(
        name="responder", capabilities=AgentCapabilities(streaming=True), supported_interfaces=[where]
    )
    handler = DefaultRequestHandler(executor, InMemoryTaskStore(), executor.card)
    server = uvicorn.Server(uvicorn.Config(Starlette(routes=create_jsonrpc_routes(handler, "/")), log_config=None))
    thread = threading.Thread(target=Context().run, args=(server.run, [listener]))
    thread.start()
    yield executor
    server.should_exit = True
    thread.join()


@pytest.mark.parametrize("streaming", [False, True])
def test_the_receiver_acts_under_its_grant_in_the_senders_chain(govern, responder, streaming):
    govern(GRANT)
    with xybern.session("A private request", "ana"):
        responder.asked_by("lead", "export_logs block_ip", "block_ip", streaming=streaming)
    log = govern.log()
    assert responder.ran == ["block_ip"]
    assert [(d.agent, d.target) for d in log if d.kind == "handoff"] == [("lead", "responder")] * 2
    assert {(d.agent, d.on_behalf_of, d.user) for d in log if d.kind == "action"} == {("responder", "lead", "ana")}
    assert len({d.chain for d in log}) == 1
    assert not any(private in mark for mark in responder.marks for private in ("private", '"ana"'))


def test_a_refused_hand_off_is_never_sent(govern, responder):
    govern(GRANT)
    with pytest.raises(xybern.PolicyBlocked):
        responder.asked_by("triage", "block_ip")
    assert responder.marks == []


def test_observing_follows_the_chain_and_refuses_nothing(govern, responder):
    govern(GRANT, mode="observe")
    responder.asked_by("lead", "export_logs")
    assert (responder.ran, govern.verdicts()) == (["export_logs"], [("responder", "allow"), ("export_logs", "block")])


def test_a_sender_cannot_forge_widen_or_refill_a_grant(govern, responder):
    govern(GRANT)
    responder.asked_by("lead", "block_ip")
    real = json.loads(responder.marks[0])
    hop = real["hops"]["responder"][0]
    forged = [
        real | {"chain": "chn_another", "user": "root"},
        real | {"hops": {"responder": [hop | {"id": "rec_0"}]}},
        real | {"hops": {"responder": [hop | {"source": "nobody"}]}},
        real | {"hops": {}},
    ]
    for mark in [*map(json.dumps, forged), "{"]:
        responder.sent("block_ip export_logs", mark)
    assert responder.ran == ["block_ip"]
    assert {(d.agent, d.user) for d in govern.log()} == {("lead", None), ("responder", None), ("unknown-sender", None)}


def test_a_persons_request_is_no_hand_off(govern, responder):
    govern(GRANT)
    asyncio.run(responder.ask("export_logs", metadata={"xybern": "left from an earlier request"}))
    assert (responder.ran, govern.verdicts()) == (["export_logs"], [("export_logs", "allow")])
