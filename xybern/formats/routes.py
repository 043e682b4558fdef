"""Which format an HTTP request is in. Providers serve each format at many hosts, so the path and the body decide."""

import re
from collections.abc import Iterable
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
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd")  # gzip and Zstandard begin so.
_FETCHED = re.compile(r"/responses/(resp_[^/]+)/*$")  # A response that ran in the background is fetched later.


def may_be_model_call(method: str, path: str) -> bool:
    """This needs no body, and is false for nearly all other traffic."""
    pattern = {"POST": _POSTED, "GET": _FETCHED}.get(method.upper())
    return pattern is not None and pattern.search(unquote(path)) is not None


def read_request(method: str, path: str, body: bytes, headers: Iterable[str] = ()) -> ModelRequest | None:
    """`headers` are the names of the request's headers."""
    path = unquote(path)
    if method.upper() == "GET":
        fetched = _FETCHED.search(path)
        return fetched and ResponsesRequest(b"", Outline(previous_response_id=fetched[1]))
    if (route := _POSTED.search(path)) is None:
        return None
    try:
        with reading("The request to the model"):
            outline = outline_of(body)
    except UnreadableBody:
        # Services that have nothing to do with models use some of these paths too.
        is_certain = route["chat"] or route["gemini"] or route["converse"] or path.endswith("/v1/responses")
        if is_certain or body.startswith(_COMPRESSED) or "anthropic-version" in map(str.lower, headers):
            raise
        return None
    kind = _kind(route, outline, body)
    return kind(body, outline, route["deployment"] or route["named"] or route["model"]) if kind else None


def _kind(route: re.Match[str], outline: Outline, body: bytes) -> type[ModelRequest] | None:
    for name, kind in (("chat", ChatRequest), ("gemini", GeminiRequest), ("converse", ConverseRequest)):
        if route[name]:
            return kind
    if route["responses"]:
        asks = outline.model or outline.previous_response_id or outline.conversation or outline.input
        return ResponsesRequest if asks or route.string.endswith("/v1/responses") else None
    if outline.messages is None:
        return None
    if outline.anthropic_version or (route["messages"] and outline.model):
        return AnthropicRequest
    if route["model"] and (b'"inferenceConfig"' in body or b'"toolConfig"' in body):
        return ConverseRequest  # Amazon's own models take this format at `invoke` too.
    return None if route["messages"] else ChatRequest
