import asyncio
from pathlib import Path

from agents import Agent, RunConfig, Runner, RunState, function_tool

from tests.adapters.openai_agents.driver import Scripted
from tests.adapters.pausing import CALLS, Pausing, mail, pay

UNTRACED = RunConfig(tracing_disabled=True)


class TestInterruptions(Pausing):
    def agent(self, turns):
        return Agent(name="clerk", model=Scripted(turns), tools=[function_tool(pay), function_tool(mail)])

    async def run(self, agent, given):
        return await Runner.run(agent, given, run_config=UNTRACED)

    def save(self, result):
        if result.interruptions:
            Path("state").write_text(result.to_state().to_string())
        return [item.escalation_id for item in result.interruptions]

    def approve(self, state):
        for item in state.get_interruptions():
            state.approve(item, always_approve=True)

    def start(self):
        return self.save(asyncio.run(self.run(self.agent([CALLS]), "Settle up")))

    def resume(self):
        agent = self.agent([])
        state = asyncio.run(RunState.from_string(agent, Path("state").read_text()))
        self.approve(state)
        return self.save(asyncio.run(self.run(agent, state)))


class TestStreamedInterruptions(TestInterruptions):
    async def run(self, agent, given):
        result = Runner.run_streamed(agent, given, run_config=UNTRACED)
        async for _ in result.stream_events():
            pass
        return result

    def approve(self, state):
        for item in state.get_interruptions():
            state.approve(item)
