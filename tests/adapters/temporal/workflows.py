from datetime import timedelta

from temporalio import activity, workflow

import xybern

with workflow.unsafe.imports_passed_through():
    from agents import Agent, Runner
    from temporalio.openai_agents.workflow import activity_as_tool

RAN = []


@activity.defn
async def block_ip(ip: str) -> str:
    """Block an address at the firewall."""
    RAN.append(ip)
    return "blocked"


@workflow.defn
class Alert:
    @workflow.run
    async def run(self) -> str:
        tool = activity_as_tool(block_ip, start_to_close_timeout=timedelta(seconds=60))
        responder = Agent("responder", model="scripted", tools=[tool])
        with xybern.session(user="ana"):
            return (await Runner.run(Agent("lead", model="scripted", handoffs=[responder]), "Go.")).final_output
