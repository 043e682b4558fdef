"""A scripted model provider on loopback, in every format. Like a real one, it rejects a call that has no result.

A turn is a list of texts, `Thought`s and (tool, arguments). Arguments that are text are sent as they are.
"""

import base64
import gzip
import json
import secrets
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from zlib import crc32

INPUT_TOKENS, OUTPUT_TOKENS = 90, 10


class Thought(str):
    pass


def pieces(text):
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def written(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def new_id(prefix):
    return f"{prefix}_0{secrets.token_hex(11)}"


def sse(data, name=None):
    return ((f"event: {name}\n" if name else "") + f"data: {written(data)}\n\n").encode()


def frame(name, data):
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in fields.items()
    )
    payload = json.dumps(data).encode()
    start = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    start += struct.pack(">I", crc32(start)) + headers + payload
    return start + struct.pack(">I", crc32(start))


class Chat:
    path = "/v1/chat/completions"

    def whole(self, turn):
        calls = [
            {"id": new_id("call"), "type": "function", "function": {"name": part[0], "arguments": written(part[1])}}
            for part in turn
            if isinstance(part, tuple)
        ]
        message = {"role": "assistant", "content": "".join(part for part in turn if type(part) is str) or None}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        message |= {"tool_calls": calls} if calls else {}
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 100}
        reply = {"id": new_id("chatcmpl"), "object": "chat.completion", "created": 1, "model": "gpt-4o"}
        return reply | {"choices": [choice], "usage": usage}

    def events(self, reply, request):
        envelope = reply | {"object": "chat.completion.chunk", "usage": None}
        for choice in reply["choices"]:
            message = choice["message"]
            deltas = [{"role": "assistant", "content": ""}, *({"content": p} for p in pieces(message["content"] or ""))]
            for index, call in enumerate(message.get("tool_calls", [])):
                function = call["function"]
                deltas.append({"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]})
                deltas += [
                    {"tool_calls": [{"index": index, "function": {"arguments": p}}]}
                    for p in pieces(function["arguments"])
                ]
            for delta, end in [*((delta, None) for delta in deltas), ({}, choice["finish_reason"])]:
                yield sse(envelope | {"choices": [{"index": choice["index"], "delta": delta, "finish_reason": end}]})
        if request.get("stream_options", {}).get("include_usage"):
            yield sse(envelope | {"choices": [], "usage": reply["usage"]})
        yield sse("[DONE]")

    def unanswered(self, request, stored):
        messages = request["messages"]
        calls = {call["id"] for message in messages for call in message.get("tool_calls") or ()}
        return calls ^ {message["tool_call_id"] for message in messages if message["role"] == "tool"}


class Responses:
    path = "/v1/responses"

    def whole(self, turn):
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": 100}
        usage |= {
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        reply = {"id": new_id("resp"), "object": "response", "created_at": 1, "model": "gpt-4o", "status": "completed"}
        options = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return reply | options | {"output": list(map(self.item, turn)), "usage": usage}

    def item(self, part):
        if isinstance(part, dict):
            return part
        if isinstance(part, Thought):
            return {"type": "reasoning", "id": new_id("rs"), "summary": [], "encrypted_content": part}
        if isinstance(part, str):
            content = [{"type": "output_text", "text": part, "annotations": []}]
            return {
                "type": "message",
                "id": new_id("msg"),
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        ids = {"id": new_id("fc"), "call_id": new_id("call")}
        return {"type": "function_call", **ids, "name": part[0], "arguments": written(part[1]), "status": "completed"}

    def events(self, reply, request):
        events = [("created", {"response": reply | {"output": [], "status": "in_progress", "usage": None}})]
        for index, item in enumerate(reply["output"]):
            at = {"output_index": index}
            inside, empty, middle = at | {"item_id": item["id"]}, {}, []
            if item["type"] == "function_call":
                empty = {"arguments": ""}
                middle = [("function_call_arguments.delta", {"delta": p}) for p in pieces(item["arguments"])]
                middle.append(("function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}))
            elif item["type"] == "message":
                (part,), empty, inside["content_index"] = item["content"], {"content": []}, 0
                middle = [("content_part.added", {"part": part | {"text": ""}})]
                middle += [("output_text.delta", {"delta": p, "logprobs": []}) for p in pieces(part["text"])]
                middle += [
                    ("output_text.done", {"text": part["text"], "logprobs": []}),
                    ("content_part.done", {"part": part}),
                ]
            events.append(("output_item.added", at | {"item": item | empty}))
            events += [(kind, inside | fields) for kind, fields in middle]
            events.append(("output_item.done", at | {"item": item}))
        for number, (kind, fields) in enumerate([*events, ("completed", {"response": reply})]):
            yield sse({"type": f"response.{kind}", **fields, "sequence_number": number}, f"response.{kind}")

    def unanswered(self, request, stored):
        items = request["input"] if isinstance(request.get("input"), list) else []
        for item, following in zip(items, [*items[1:], {}], strict=False):
            if item.get("type") == "reasoning" and following.get("id") != stored[item["id"]]:
                return {item["id"]}
        items = [stored[item["id"], "item"] if item.get("type") == "item_reference" else item for item in items]
        items = [*stored.get(request.get("previous_response_id"), []), *items]
        calls = {item["call_id"] for item in items if item.get("type", "").endswith("_call")}
        return calls ^ {item["call_id"] for item in items if item.get("type", "").endswith("_call_output")}


class Messages:
    path = "/v1/messages"

    def whole(self, turn):
        stop = "tool_use" if any(isinstance(part, tuple) for part in turn) else "end_turn"
        reply = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "claude", "stop_sequence": None}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        return reply | {"content": list(map(self.block, turn)), "stop_reason": stop, "usage": usage}

    def block(self, part):
        if isinstance(part, Thought):
            return {"type": "thinking", "thinking": part, "signature": f"signed {part}"}
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "tool_use", "id": new_id("toolu"), "name": part[0], "input": part[1]}

    def events(self, reply, request):
        opening = {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
        events = [("message_start", {"message": reply | opening}), ("ping", {})]
        for index, block in enumerate(reply["content"]):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(written(block["input"]))]
            else:
                fields = [field for field in block if field != "type"]
                empty = dict.fromkeys(fields, "")
                deltas = [{"type": f"{field}_delta", field: block[field]} for field in fields]
            events.append(("content_block_start", {"index": index, "content_block": block | empty}))
            events += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
            events.append(("content_block_stop", {"index": index}))
        ending = {"delta": {"stop_reason": reply["stop_reason"], "stop_sequence": None}}
        events += [("message_delta", ending | {"usage": {"output_tokens": OUTPUT_TOKENS}}), ("message_stop", {})]
        for kind, fields in events:
            data = {"type": kind, **fields}
            if "anthropic_version" in request:
                yield frame("chunk", {"bytes": base64.b64encode(json.dumps(data).encode()).decode()})
            else:
                yield sse(data, kind)

    def history(self, request, stored):
        return [*stored.get(request.get("thread", {}).get("previous_message_id"), []), *request["messages"]]

    def unanswered(self, request, stored):
        blocks = [
            block
            for each in self.history(request, stored)
            if isinstance(each["content"], list)
            for block in each["content"]
        ]
        if any(block["signature"] != f"signed {block['thinking']}" for block in blocks if block["type"] == "thinking"):
            return {"a signature"}
        calls = {block["id"] for block in blocks if block["type"] == "tool_use"}
        return calls ^ {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}


class Gemini:
    path = "/v1beta/models/gemini-3:generateContent"

    def whole(self, turn):
        parts = [
            {"functionCall": {"name": part[0], "args": part[1]}}
            if isinstance(part, tuple)
            else {"text": part} | ({"thought": True} if isinstance(part, Thought) else {})
            for part in turn
        ]
        next((part for part in parts if "functionCall" in part), {})["thoughtSignature"] = "c2lnbmVk"
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": 100}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
        return {"candidates": [candidate], "usageMetadata": usage}

    def events(self, reply, request):
        (candidate,) = reply["candidates"]
        *earlier, last = candidate["content"]["parts"]
        for part in earlier:
            yield sse({"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]})
        yield sse(reply | {"candidates": [candidate | {"content": {"role": "model", "parts": [last]}}]})

    def unanswered(self, request, stored):
        waiting = []
        for part in (part for content in request["contents"] for part in content["parts"]):
            if call := part.get("functionCall") or part.get("function_call"):
                if not waiting and "thoughtSignature" not in part:
                    return {"a signature"}
                waiting.append(call["name"])
            elif (result := part.get("functionResponse") or part.get("function_response")) and (
                not waiting or waiting.pop(0) != result["name"]
            ):
                return {result["name"]}
        return set(waiting)


class Converse:
    path = "/model/nova/converse"

    def whole(self, turn):
        stop = "tool_use" if any(isinstance(part, tuple) for part in turn) else "end_turn"
        usage = {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": 100}
        message = {"role": "assistant", "content": list(map(self.block, turn))}
        return {"output": {"message": message}, "stopReason": stop, "usage": usage, "metrics": {"latencyMs": 1}}

    def block(self, part):
        if isinstance(part, Thought):
            return {"reasoningContent": {"reasoningText": {"text": part, "signature": f"signed {part}"}}}
        if isinstance(part, str):
            return {"text": part}
        return {"toolUse": {"toolUseId": new_id("tooluse"), "name": part[0], "input": part[1]}}

    def events(self, reply, request):
        yield frame("messageStart", {"role": "assistant"})
        for index, block in enumerate(reply["output"]["message"]["content"]):
            at = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                yield frame(
                    "contentBlockStart", at | {"start": {"toolUse": {k: use[k] for k in ("toolUseId", "name")}}}
                )
                deltas = [{"toolUse": {"input": piece}} for piece in pieces(written(use["input"]))]
            elif "text" in block:
                deltas = [{"text": piece} for piece in pieces(block["text"])]
            else:
                deltas = [{"reasoningContent": {k: v}} for k, v in block["reasoningContent"]["reasoningText"].items()]
            yield from (frame("contentBlockDelta", at | {"delta": delta}) for delta in deltas)
            yield frame("contentBlockStop", at)
        yield frame("messageStop", {"stopReason": reply["stopReason"]})
        yield frame("metadata", {"usage": reply["usage"], "metrics": reply["metrics"]})

    def unanswered(self, request, stored):
        blocks = [block for message in request["messages"] for block in message["content"]]
        calls = {block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block}
        return calls ^ {block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block}


FORMATS = {"chat": Chat(), "responses": Responses(), "messages": Messages(), "gemini": Gemini(), "converse": Converse()}
_BY_PATH = {
    "/chat/": "chat",
    "/responses": "responses",
    "/messages": "messages",
    "/invoke": "messages",
    "Content": "gemini",
    "/converse": "converse",
}


class Provider(ThreadingHTTPServer):
    """A turn may also be an HTTP status, or the bytes of a whole body. With no turn left, the model says "Done."."""

    def __init__(self, turns=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns = list(turns)
        self.requests, self.heads, self.sent, self.rejected = [], [], [], []
        self.stored = {}
        self.compresses = self.hung_up = False
        self.before_event = lambda event: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def environment(self):
        keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], "key-of-the-program")
        return keys | {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_BASE": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
        }

    def heard(self, text, request=-1):
        return text in json.dumps(self.requests[request])

    def handle_error(self, request, client_address):
        self.hung_up = True

    def answer(self, path, request):
        format = next((FORMATS[name] for part, name in _BY_PATH.items() if part in path), None)
        if format is None:
            return 200, "application/json", [b'{"object": "list", "data": []}']
        if problem := format.unanswered(request, self.stored):
            self.rejected.append(problem)
            return 400, "application/json", [json.dumps({"error": {"message": f"Wrong: {problem}"}}).encode()]
        turn = self.turns.pop(0) if self.turns else ["Done."]
        if isinstance(turn, int):
            return turn, "application/json", [b'{"error": {"message": "It failed."}}']
        streams = request.get("stream") or "stream" in path
        kind = "application/vnd.amazon.eventstream" if path.startswith("/model/") else "text/event-stream"
        if isinstance(turn, bytes):
            return 200, kind if streams else "application/json", [turn]
        reply = format.whole(turn)
        if format is FORMATS["messages"]:
            self.stored[reply["id"]] = [*format.history(request, self.stored), reply]
        elif format is FORMATS["responses"]:
            given = request["input"] if isinstance(request["input"], list) else []
            output = reply["output"]
            self.stored[reply["id"]] = [*self.stored.get(request.get("previous_response_id"), []), *given, *output]
            self.stored |= {(item["id"], "item"): item for item in output}
            self.stored |= {item["id"]: following["id"] for item, following in pairwise(output)}
        return (
            (200, kind, list(format.events(reply, request)))
            if streams
            else (200, "application/json", [json.dumps(reply).encode()])
        )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        provider.requests.append(json.loads(body or "{}"))
        provider.heads.append((self.path, self.headers, body))
        status, kind, chunks = provider.answer(self.path, provider.requests[-1])
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if provider.compresses and "gzip" in self.headers.get("Accept-Encoding", ""):
            self.send_header("Content-Encoding", "gzip")
            chunks = [gzip.compress(b"".join(chunks))]
        provider.sent.append(b"".join(chunks))
        if len(chunks) == 1:
            self.send_header("Content-Length", str(len(chunks[0])))
            self.end_headers()
            self.wfile.write(chunks[0])
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in [*chunks, b""]:
            provider.before_event(chunk)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    do_GET = do_POST

    def log_message(self, *args):
        pass
