"""The wire formats of model providers. Nothing here does I/O or knows the gate.

values        What requests and replies are read into
framing       Server-sent events and Amazon's event stream
request       `ModelRequest`: the messages, the tools, and changes to what is sent
reply         `ModelReply`: passes text on, holds calls back, and drops those that are refused
chat, responses, anthropic, gemini, bedrock     One format each
routes        Which format an HTTP request is in
"""

from xybern.formats.request import ModelRequest
from xybern.formats.routes import may_be_model_call, read_request
from xybern.formats.values import ModelMessage, RequestedCall, Round, UnreadableBody

__all__ = [
    "ModelMessage",
    "ModelRequest",
    "RequestedCall",
    "Round",
    "UnreadableBody",
    "may_be_model_call",
    "read_request",
]
