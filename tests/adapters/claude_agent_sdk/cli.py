"""A scripted stand-in for the CLI, which speaks its control protocol and treats hooks as its manual says."""

import asyncio
import json
from itertools import count
from uuid import uuid4

from claude_agent_sdk import Transport

RESULT = {"type": "result", "subtype": "success", "duration_ms": 1, "duration_api_ms": 1, "is_error": False}


class Cli(Transport):
    """Plays one agent for each prompt. A tool named `mcp__soc__*` is asked of the SDK's own server."""

    def __init__(self, *agents, asks_permission=False):
        self.agents, self.asks_permission = list(agents), asks_permission
        self.out, self.answers, self.ids, self.turns = asyncio.Queue(), {}, count(), []
        self.hooks, self.stopped, self.serving = {}, False, False
        self.session_id = str(uuid4())

    async def connect(self):
        pass

    def is_ready(self):
        return True

    async def end_input(self):
        self.out.put_nowait(None)

    close = end_input

    async def read_messages(self):
        while (message := await self.out.get()) is not None:
            yield message

    async def write(self, data):
        message = json.loads(data)
        if message["type"] == "control_request":
            self.hooks = message["request"].get("hooks") or self.hooks
            response = {"subtype": "success", "request_id": message["request_id"], "response": {}}
            self.out.put_nowait({"type": "control_response", "response": response})
        elif message["type"] == "control_response":
            self.answers.pop(message["response"]["request_id"]).set_result(message["response"].get("response") or {})
        else:
            self.turns.append(asyncio.create_task(self.turn(message["message"]["content"])))

    async def ask(self, subtype, **request):
        id = str(next(self.ids))
        answer = self.answers[id] = asyncio.get_running_loop().create_future()
        self.out.put_nowait({"type": "control_request", "request_id": id, "request": {"subtype": subtype, **request}})
        return await answer

    async def fire(self, name, **event):
        """What the hooks said, which run side by side."""
        event |= {"hook_event_name": name, "session_id": self.session_id, "cwd": "/project"}
        ids = [id for matcher in self.hooks.get(name, []) for id in matcher["hookCallbackIds"]]
        asked = {"input": event, "tool_use_id": event.get("tool_use_id")}
        answers = await asyncio.gather(*(self.ask("hook_callback", callback_id=id, **asked) for id in ids))
        self.stopped |= any(answer.get("continue") is False for answer in answers)
        return [answer.get("hookSpecificOutput", {}) for answer in answers]

    async def turn(self, prompt):
        agent, self.stopped = self.agents.pop(0), False
        try:
            await self.fire("UserPromptSubmit", prompt=prompt)
            await self.play(agent, {"agent_type": agent.name} if agent.name else {})
        finally:
            self.out.put_nowait(RESULT | {"num_turns": 1, "session_id": self.session_id})

    async def play(self, agent, who):
        spawn = [("Agent", {"subagent_type": agent.hands_to.name, "prompt": "Contain it."})] if agent.hands_to else []
        for name, given in [*spawn, *agent.calls]:
            if not self.stopped:
                use = who | {"tool_name": name, "tool_input": given, "tool_use_id": f"use_{next(self.ids)}"}
                agent.told.append(str(await self.use(agent, use)))

    async def use(self, agent, use):
        for said in await self.fire("PreToolUse", **use):
            if said.get("permissionDecision") == "deny":
                return said["permissionDecisionReason"]
            use = use | {"tool_input": said.get("updatedInput", use["tool_input"])}
        if self.asks_permission:
            asked = {"tool_name": use["tool_name"], "input": use["tool_input"], "tool_use_id": use["tool_use_id"]}
            if (answer := await self.ask("can_use_tool", **asked))["behavior"] == "deny":
                return answer["message"]
            use = use | {"tool_input": answer["updatedInput"]}
        try:
            result = await self.run(agent, use["tool_name"], use["tool_input"])
        except Exception as error:
            await self.fire("PostToolUseFailure", error=str(error), **use)
            return None if self.stopped else error  # A CLI that is stopped asks the model nothing more.
        said = await self.fire("PostToolUse", tool_response=result, **use)
        return next((output["updatedToolOutput"] for output in said if "updatedToolOutput" in output), result)

    async def run(self, agent, name, given):
        if name == "Agent":
            return await self.play(agent.hands_to, {"agent_type": agent.hands_to.name, "agent_id": str(next(self.ids))})
        if name.startswith("mcp__soc__"):
            return await self.call_server(name.removeprefix("mcp__soc__"), given)
        return next(tool for tool in agent.tools if name.endswith(tool.__name__))(**given)

    async def call_server(self, name, arguments):
        async def send(method, **message):
            message |= {"jsonrpc": "2.0", "method": method}
            return await self.ask("mcp_message", server_name="soc", message=message)

        if not self.serving:
            hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "cli", "version": "1"}}
            await send("initialize", id=next(self.ids), params=hello)
            await send("notifications/initialized")
            self.serving = True
        answer = await send("tools/call", id=next(self.ids), params={"name": name, "arguments": arguments})
        return answer["mcp_response"]["result"]["content"]
