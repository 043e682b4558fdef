"""These need Temporal's own server, the `temporal` program."""

import asyncio
import json
import shutil

import pytest
from temporalio.openai_agents import OpenAIAgentsPlugin
from temporalio.openai_agents.testing import ResponseBuilders, TestModel, TestModelProvider
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Replayer, Worker

from tests.adapters.temporal.workflows import RAN, Alert, block_ip
from tests.support import rules

SERVER = shutil.which("temporal")
pytestmark = pytest.mark.skipif(SERVER is None, reason="the temporal program is not installed")

LIMITS = {
    "budget": "budgets: [{action: block_ip, max: 2}]",
    "grant": "handoffs: [{to: responder, from: [lead], lend: {actions: [block_ip], max_actions: 2}}]",
    "hold": "rules: [{action: block_ip, when: {args.ip: c}, then: escalate}]",
}


async def run_and_replay(cached):
    calls = [("transfer_to_responder", {}), *(("block_ip", {"ip": ip}) for ip in "abc")]
    replies = [ResponseBuilders.tool_call(json.dumps(given), name) for name, given in calls]
    for number, reply in enumerate(replies):
        reply.output[0].call_id = f"call_{number}"
    model = TestModel.returning_responses([*replies, ResponseBuilders.output_message("Done.")])
    plugins = [OpenAIAgentsPlugin(model_provider=TestModelProvider(model))]
    quiet = ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    local = WorkflowEnvironment.start_local(
        dev_server_existing_path=SERVER, dev_server_extra_args=quiet, plugins=plugins
    )
    options = {"task_queue": "q", "workflows": [Alert], "activities": [block_ip], "max_cached_workflows": cached}
    async with await local as server, Worker(server.client, debug_mode=True, **options):
        handle = await server.client.start_workflow(Alert.run, id="alert-1042", task_queue="q")
        assert await handle.result() == "Done."
        await Replayer(workflows=[Alert], plugins=plugins, debug_mode=True).replay_workflow(
            await handle.fetch_history()
        )


@pytest.mark.parametrize("cached", [0, 10])
@pytest.mark.parametrize(("mode", "limit"), [*(("enforce", limit) for limit in LIMITS), ("observe", "budget")])
def test_each_call_is_decided_once_however_often_it_is_replayed(govern, monkeypatch, mode, limit, cached):
    monkeypatch.setenv("TEMPORAL_VERSION_CHECK_DISABLED", "1")
    RAN.clear()
    govern(rules(LIMITS[limit]), mode=mode, on_refusal="tell", escalation_wait=600)
    asyncio.run(run_and_replay(cached))
    handoff, *calls = log = govern.log()
    assert "".join(RAN) == ("ab" if mode == "enforce" else "abc")
    assert (handoff.target, [d.verdict == "allow" for d in calls]) == ("responder", [True, True, False])
    assert [d.outcome for d in calls[:2]] == ["ran", "ran"]
    assert {(d.session, d.user, d.chain) for d in log} == {("alert-1042", "ana", handoff.chain)}
