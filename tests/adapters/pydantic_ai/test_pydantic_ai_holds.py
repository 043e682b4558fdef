import json
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelMessagesTypeAdapter

from tests.adapters.pausing import CALLS, Pausing, mail, pay
from tests.adapters.pydantic_ai.driver import scripted


class TestDeferredCalls(Pausing):
    def run(self, turns, prompt=None, **options):
        agent = Agent(scripted(turns, []), name="clerk", tools=[pay, mail], output_type=[str, DeferredToolRequests])
        result = agent.run_sync(prompt, **options)
        waiting = result.output.metadata if isinstance(result.output, DeferredToolRequests) else {}
        Path("messages").write_bytes(result.all_messages_json())
        Path("waiting").write_text(json.dumps(list(waiting)))
        return [each["xybern"]["escalation_id"] for each in waiting.values()]

    def start(self):
        return self.run([CALLS], "Settle up")

    def resume(self):
        history = ModelMessagesTypeAdapter.validate_json(Path("messages").read_bytes())
        approvals = dict.fromkeys(json.loads(Path("waiting").read_text()), True)
        return self.run([], message_history=history, deferred_tool_results=DeferredToolResults(approvals=approvals))
