"""Which format an HTTP request is in. Providers serve each format at many hosts, so the path and the body decide."""

import re
from contextlib import suppress
from urllib.parse import unquote

from xybern.formats.anthropic import AnthropicRequest
from xybern.formats.bedrock import ConverseRequest
from xybern.formats.chat import ChatRequest
from xybern.formats.gemini import GeminiRequest
from xybern.formats.request import ModelRequest, Outline, outline_of
from xybern.formats.responses import ResponsesRequest
from xybern.formats.values import UnreadableBody, reading

_POSTED = re.compile(
    r"/(?:(?:deployments/(?P<deployment>[^/]+)/)?(?P<chat>chat/completions)|(?P<responses>responses)|(?P<messages>messages)"
    r"|(?P<named>[^/]+):(?:(?P<gemini>generateContent|streamGenerateContent)|rawPredict|streamRawPredict)"
    r"|model/(?P<model>.+)/(?:(?P<converse>converse(?:-stream)?)|invoke(?:-with-response-stream)?))/*$",
    re.IGNORECASE,
)
_FETCHED = re.compile(r"/responses/(resp_[^/]+)/*$")  # A response that ran in the background is fetched later.


def may_be_model_call(method: str, path: str) -> bool:
    """This needs no body, and is false for nearly all other traffic."""
    pattern = {"POST": _POSTED, "GET": _FETCHED}.get(method.upper())
    return pattern is not None and pattern.search(unquote(path)) is not None


def read_request(method: str, path: str, body: bytes) -> ModelRequest | None:
    path = unquote(path)
    if method.upper() == "GET":
        fetched = _FETCHED.search(path)
        return fetched and ResponsesRequest(b"", Outline(previous_response_id=fetched[1]))
    if (route := _POSTED.search(path)) is None:
        return None
    if route["chat"] or route["gemini"] or route["converse"]:
        outline = _outline(body)
        if route["chat"]:
            return ChatRequest(body, outline, route["deployment"])
        return (
            GeminiRequest(body, outline, route["named"])
            if route["gemini"]
            else ConverseRequest(body, outline, route["model"])
        )
    # Services that have nothing to do with models use the remaining paths too.
    with suppress(UnreadableBody):
        outline = _outline(body)
        if route["responses"]:
            asks = outline.model or outline.previous_response_id or outline.conversation or outline.input
            return ResponsesRequest(body, outline) if asks or path.endswith("/v1/responses") else None
        if outline.messages is None:
            return None
        model = route["named"] or route["model"]
        if outline.anthropic_version or (route["messages"] and outline.model):
            return AnthropicRequest(body, outline, model)
        if route["model"] and (b'"inferenceConfig"' in body or b'"toolConfig"' in body):
            return ConverseRequest(body, outline, model)  # Amazon's own models take this format at `invoke` too.
        if model:
            return ChatRequest(body, outline, model)
    return None


def _outline(body: bytes) -> Outline:
    with reading("The request to the model"):
        return outline_of(body)
