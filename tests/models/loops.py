"""Hand-written tool loops on the real SDKs. Each is given a provider and a `Program`, and returns the last text."""

import asyncio
import inspect
import json
from functools import partial

import pytest

NAMES = ("block_ip", "export_logs")
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}}
FUNCTIONS = [{"name": name, "description": f"Does {name}.", "parameters": SCHEMA} for name in NAMES]
CHAT_TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
ANTHROPIC_TOOLS = [{"name": name, "description": f"Does {name}.", "input_schema": SCHEMA} for name in NAMES]


class Program:
    def __init__(self, prompt="Handle alert 1042.", result="It went well."):
        self.prompt, self.result, self.ran = prompt, result, []

    def run(self, name, arguments):
        self.ran.append((name, json.loads(arguments) if isinstance(arguments, str) else arguments))
        return self.result

    def functions(self):
        def block_ip(to: str) -> str:
            """Does block_ip."""
            return self.run("block_ip", {"to": to})

        def export_logs(to: str) -> str:
            """Does export_logs."""
            return self.run("export_logs", {"to": to})

        return [block_ip, export_logs]


async def _done(value):
    return await value if inspect.isawaitable(value) else value


async def _listed(stream):
    stream = await _done(stream)
    return [item async for item in stream] if hasattr(stream, "__aiter__") else list(stream)


async def _final(manager, method):
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            await _listed(stream)
            return await getattr(stream, method)()
    with manager as stream:
        list(stream)
        return getattr(stream, method)()


async def _chat_loop(program, ask):
    messages = [{"role": "system", "content": "Be careful."}, {"role": "user", "content": program.prompt}]
    while (message := (await ask(messages=messages, tools=CHAT_TOOLS)).choices[0].message).tool_calls:
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = program.run(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content


async def chat(client, how, provider, program):
    completions = getattr(pytest.importorskip("openai"), client)().chat.completions

    async def ask(**request):
        if how == "stream":
            return await _final(completions.stream(model="gpt-4o", **request), "get_final_completion")
        if how == "raw":
            return (await _done(completions.with_raw_response.create(model="gpt-4o", **request))).parse()
        return await _done(completions.create(model="gpt-4o", **request))

    return await _chat_loop(program, ask)


async def litellm(function, model, streams, provider, program):
    module = pytest.importorskip("litellm")

    async def ask(**request):
        base = {"gemini": f"{provider.url}/v1beta", "openai": f"{provider.url}/v1"}.get(
            model.split("/")[0], provider.url
        )
        reply = getattr(module, function)(model=model, api_base=base, stream=streams, **request)
        if not streams:
            return await _done(reply)
        return module.stream_chunk_builder(await _listed(reply) if function == "acompletion" else list(reply))

    return await _chat_loop(program, ask)


async def responses(client, how, provider, program):
    api = getattr(pytest.importorskip("openai"), client)().responses
    request = {"model": "gpt-4o", "input": [{"role": "user", "content": program.prompt}]}
    request["tools"] = [{"type": "function", **function} for function in FUNCTIONS]
    while True:
        reply = await (
            _final(api.stream(**request), "get_final_response") if "stream" in how else _done(api.create(**request))
        )
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text
        results = [
            {"type": "function_call_output", "call_id": call.call_id, "output": program.run(call.name, call.arguments)}
            for call in calls
        ]
        if "stored" in how:
            request |= {"input": results, "previous_response_id": reply.id}
        else:
            request["input"] += [*(item.to_dict() for item in reply.output), *results]


async def _messages_loop(program, ask):
    messages = [{"role": "user", "content": program.prompt}]
    while (reply := await ask(max_tokens=100, messages=messages, tools=ANTHROPIC_TOOLS))["stop_reason"] == "tool_use":
        results = [
            {"type": "tool_result", "tool_use_id": block["id"], "content": program.run(block["name"], block["input"])}
            for block in reply["content"]
            if block["type"] == "tool_use"
        ]
        messages += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]
    return "".join(block.get("text", "") for block in reply["content"])


async def messages(client, how, provider, program):
    api = getattr(pytest.importorskip("anthropic"), client)().messages

    async def ask(**request):
        if how == "stream":
            return (await _final(api.stream(model="claude", **request), "get_final_message")).to_dict()
        return (await _done(api.create(model="claude", **request))).to_dict()

    return await _messages_loop(program, ask)


async def tool_runner(streams, provider, program):
    anthropic = pytest.importorskip("anthropic")
    request = {"model": "claude", "max_tokens": 100, "messages": [{"role": "user", "content": program.prompt}]}
    tools = list(map(anthropic.beta_tool, program.functions()))
    reply = anthropic.Anthropic().beta.messages.tool_runner(tools=tools, stream=streams, **request).until_done()
    return "".join(getattr(block, "text", "") for block in reply.content)


async def gemini(is_async, streams, provider, program):
    client = pytest.importorskip("google.genai").Client()
    chat = (client.aio if is_async else client).chats.create(model="gemini-3", config={"tools": program.functions()})
    try:
        if not streams:
            return (await _done(chat.send_message(program.prompt))).text
        chunks = await _listed(chat.send_message_stream(program.prompt))
        return "".join(part.text or "" for chunk in chunks for part in chunk.parts or () if not part.thought)
    finally:
        await client.aio.aclose()


def _bedrock(provider):
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "key-of-the-program"}
    return pytest.importorskip("boto3").client("bedrock-runtime", "us-east-1", endpoint_url=provider.url, **keys)


async def invoke_model(provider, program):
    client = _bedrock(provider)

    async def ask(**request):
        body = json.dumps(request | {"anthropic_version": "bedrock-2023-05-31"})
        return json.loads(client.invoke_model(modelId="anthropic.claude:0", body=body)["body"].read())

    return await _messages_loop(program, ask)


async def converse(streams, provider, program):
    client, messages = _bedrock(provider), [{"role": "user", "content": [{"text": program.prompt}]}]
    tools = {"tools": [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}} for name in NAMES]}
    while True:
        request = {"modelId": "amazon.nova:0", "messages": messages, "toolConfig": tools}
        if streams:
            content = _assembled(client.converse_stream(**request)["stream"])
        else:
            content = client.converse(**request)["output"]["message"]["content"]
        uses = [block["toolUse"] for block in content if "toolUse" in block]
        if not uses:
            return "".join(block.get("text", "") for block in content)
        results = [
            {
                "toolResult": {
                    "toolUseId": use["toolUseId"],
                    "content": [{"text": program.run(use["name"], use["input"])}],
                }
            }
            for use in uses
        ]
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


def _assembled(events):
    blocks = []
    for event in events:
        if start := event.get("contentBlockStart"):
            blocks.append({"toolUse": start["start"]["toolUse"] | {"input": ""}})
        elif piece := event.get("contentBlockDelta"):
            blocks += [{"text": ""}] if piece["contentBlockIndex"] == len(blocks) else []
            block = blocks[piece["contentBlockIndex"]]
            if "toolUse" in block:
                block["toolUse"]["input"] += piece["delta"]["toolUse"]["input"]
            else:
                block["text"] += piece["delta"].get("text", "")
    for use in (block["toolUse"] for block in blocks if "toolUse" in block):
        use["input"] = json.loads(use["input"])
    return blocks


async def by_hand(library, provider, program):
    """No SDK, only an HTTP client."""
    module, url = pytest.importorskip(library), f"{provider.url}/v1/messages"

    async def ask(**request):
        if library != "aiohttp":
            return module.post(url, json=request | {"model": "claude"}).json()
        async with module.ClientSession() as session, session.post(url, json=request | {"model": "claude"}) as response:
            return await response.json()

    return await _messages_loop(program, ask)


_LOOPS = {
    **{
        f"chat-{c}-{how}": partial(chat, c, how)
        for c in ("OpenAI", "AsyncOpenAI")
        for how in ("whole", "stream", "raw")
    },
    **{f"responses-{how}": partial(responses, "OpenAI", how) for how in ("whole", "stream", "stored", "stored-stream")},
    "responses-async-stream": partial(responses, "AsyncOpenAI", "stream"),
    **{
        f"messages-{c}-{how}": partial(messages, c, how)
        for c in ("Anthropic", "AsyncAnthropic")
        for how in ("whole", "stream")
    },
    "tool-runner": partial(tool_runner, False),
    "tool-runner-stream": partial(tool_runner, True),
    "gemini": partial(gemini, False, False),
    "gemini-stream": partial(gemini, False, True),
    "gemini-async": partial(gemini, True, False),
    "gemini-async-stream": partial(gemini, True, True),
    "converse": partial(converse, False),
    "converse-stream": partial(converse, True),
    "invoke-model": invoke_model,
    "litellm-openai": partial(litellm, "completion", "openai/gpt-4o", False),
    "litellm-openai-async-stream": partial(litellm, "acompletion", "openai/gpt-4o", True),
    "litellm-anthropic-stream": partial(litellm, "completion", "anthropic/claude-sonnet-4-5", True),
    "litellm-anthropic-async": partial(litellm, "acompletion", "anthropic/claude-sonnet-4-5", False),
    **{library: partial(by_hand, library) for library in ("httpx", "httpx2", "requests", "aiohttp")},
}
LOOPS = {name: lambda *given, loop=loop: asyncio.run(loop(*given)) for name, loop in _LOOPS.items()}
