import dspy
from dspy.utils import DummyLM

WAYS = ["sync", "async"]
HANDOFFS = []
HAS = {"prompt", "model", "raising", "validators"}


def build(agent, way, handoff=None):
    class Listening(dspy.ReAct):
        def _execute_tool_calls(self, calls):
            return self._heard(super()._execute_tool_calls(calls))

        async def _aexecute_tool_calls(self, calls):
            return self._heard(await super()._aexecute_tool_calls(calls))

        def _heard(self, outcome):
            agent.told.extend(str(each.value) for each in outcome[0].tool_call_results if each.name != "submit")
            return outcome

    calls = [*agent.calls, ("submit", {"answer": "Done."})]
    turns = [{"next_thought": "Go on.", "tool_calls": {"tool_calls": [{"name": n, "args": a}]}} for n, a in calls]
    program = Listening("alert -> answer", tools=agent.tools)
    program.set_lm(DummyLM(turns))
    return lambda prompt: (program.acall if way == "async" else program)(alert=prompt)
