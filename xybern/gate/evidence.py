"""A record also keeps what else its verdict rested on, for approvers, the learner and replay."""

import time

from msgspec.structs import replace

from xybern.charter.conversation.view import View
from xybern.gate.shadow import ShadowPolicy
from xybern.model import inputs, record
from xybern.model.evaluation import Evaluation
from xybern.model.request import Request


def with_origins(request: Request, view: View, evaluation: Evaluation) -> Request:
    """Learning and approvers need the origin of every value. Otherwise, those that the rules asked about do."""
    assert request.content is not None
    wants_all = request.target is None and (not request.enforced or evaluation.may_hold)
    origins = view.traced(request.arguments if wants_all else None)
    return replace(request, content=record.with_origins(request.content, origins)) if origins else request


def with_inputs(
    request: Request, judged: dict[str, bool | None] | None, shadow: ShadowPolicy | None, keeps_values: bool
) -> Request:
    assert request.content is not None
    attributes = request.attributes if keeps_values else None
    given = inputs.Inputs(attributes, judged, shadow.judge(request, judged) if shadow else None, request.server)
    began = time.time() if judged else request.time  # The judge's wait must not use up the server's.
    return replace(request, time=began, content=inputs.with_inputs(request.content, given))
